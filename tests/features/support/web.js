// Stand-ins, all on loopback, for the owner's tunnel and for the public web.
import { once } from 'node:events';
import { appendFileSync, mkdirSync, mkdtempSync, readFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after } from 'node:test';
import { output } from '../../e2e/support/host.js';

/** A certificate for these hosts, and the file of the authority that signed it. */
export async function newCertificate(...hosts) {
  const cwd = mkdtempSync(join(tmpdir(), 'certificate-'));
  const request = (words) => output('openssl', `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes ${words}`.split(' '), { cwd });
  const names = hosts.map((host) => `${net.isIP(host) ? 'IP' : 'DNS'}:${host}`).join(',');
  await request('-subj /CN=authority -keyout ca.key -out ca.pem');
  await request(`-subj /CN=server -keyout key -out cert -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=${names}`);
  return { key: readFileSync(join(cwd, 'key')), cert: readFileSync(join(cwd, 'cert')), authority: join(cwd, 'ca.pem') };
}

export async function listen(server, t) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  (t ? t.after.bind(t) : after)(() => server.close().closeAllConnections());
  return server.address().port;
}

/** Starts `berth` behind a proxy, which is its BERTH_PUBLIC_URL. Resolves to that. */
export async function openTunnel(berth, { host = 'localhost', certificate, t } = {}) {
  const relay = (request, response) => {
    const headers = { ...request.headers, 'x-forwarded-for': '198.51.100.7' };
    const onward = http.request(new URL(request.url, berth.endpoint), { method: request.method, headers, agent: false }, (answer) => {
      answer.on('error', () => response.destroy()).pipe(response.writeHead(answer.statusCode, answer.headers));
    });
    request.pipe(onward.on('error', () => response.destroy()));
  };
  const port = await listen(certificate ? https.createServer(certificate, relay) : http.createServer(relay), t);
  const origin = `${certificate ? 'https' : 'http'}://${host}:${port}`;
  await setSetting(berth, 'BERTH_PUBLIC_URL', origin);
  return origin;
}

/** Puts a setting in the env file, and in force. */
export async function setSetting(berth, name, value) {
  mkdirSync(berth.dataDir, { recursive: true, mode: 0o700 });
  appendFileSync(join(berth.dataDir, 'berth.env'), `${name}=${value}\n`);
  await berth.start();
}

/**
 * HTTPS sites, which a controller with `settings` reaches through a proxy that connects nowhere else.
 * `pages` has a handler for each URL. A host that is an address of TEST-NET needs no name server.
 */
export async function newWeb(...hosts) {
  const web = { pages: {}, requests: [], tunnels: [], certificate: await newCertificate(...hosts) };
  const sites = https.createServer(web.certificate, (request, response) => {
    const url = `https://${request.headers.host}${request.url}`;
    web.requests.push(url);
    response.setHeader('Connection', 'close');
    (web.pages[url] ?? (() => response.writeHead(404).end()))(response);
  });
  const proxy = http.createServer().on('connect', (request, socket) => {
    web.tunnels.push(request.url);
    socket.on('error', () => {}).write('HTTP/1.1 200 OK\r\n\r\n', () => sites.emit('connection', socket));
  });
  const https_proxy = `http://127.0.0.1:${await listen(proxy)}`;
  web.settings = { https_proxy, no_proxy: undefined, NO_PROXY: undefined, BERTH_CA_FILE: web.certificate.authority };
  return web;
}
