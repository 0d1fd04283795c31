// The hosts that secrets are for: HTTPS under a private authority, plain HTTP, and an owner's proxy.
// They listen on Unix sockets, which forward.js brings into a network namespace.
import { createHash } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setImmediate } from 'node:timers/promises';
import tls from 'node:tls';
import { fileURLToPath } from 'node:url';
import zlib from 'node:zlib';
import { output } from '../../e2e/support/host.js';

export const FORWARD = fileURLToPath(new URL('forward.js', import.meta.url));
const WEBSOCKET_GUID = '258EAFA5-E914-47DA-95CA-C5AB0DC85B11';

/** Resolves to { key, cert }, which are also in FOLDER/NAME.key and .crt. */
async function certificate(folder, name, ...options) {
  const [key, cert] = ['key', 'crt'].map((kind) => join(folder, `${name}.${kind}`));
  await output('openssl', [
    ...['req', '-x509', '-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-subj', `/CN=${name}`],
    ...['-keyout', key, '-out', cert, ...options],
  ]);
  return { key: fs.readFileSync(key), cert: fs.readFileSync(cert) };
}

const frame = (first, payload) => Buffer.concat([Buffer.from([first, payload.length]), Buffer.from(payload)]);

/** Answers each short message with that and the Authorization header, in two frames around a ping. */
function serveWebSocket({ headers }, socket) {
  const accept = createHash('sha1').update(headers['sec-websocket-key'] + WEBSOCKET_GUID).digest('base64');
  socket.write(`HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: ${accept}\r\n\r\n`);
  const answer = (opcode, message) => {
    const said = `${message} ${headers.authorization}`;
    if (opcode === 1) socket.write(Buffer.concat([frame(0x01, said.slice(0, -9)), frame(0x89, ''), frame(0x80, said.slice(-9))]));
    if (opcode === 8) socket.end(frame(0x88, ''));
  };
  let unread = Buffer.alloc(0);
  socket.on('error', () => {}).on('data', (bytes) => {
    unread = Buffer.concat([unread, bytes]);
    for (let end; unread.length >= (end = 6 + (unread[1] & 0x7f)); unread = unread.subarray(end)) {
      const mask = unread.subarray(2, 6);
      answer(unread[0] & 0xf, unread.subarray(6, end).map((byte, i) => byte ^ mask[i % 4]));
    }
  });
}

/** Each gets the request, the response and the Api. */
const ROUTES = {
  ok: (_, response) => response.end('ok'),
  echo: ({ headers }, response) => response.setHeader('X-Echo', headers.authorization ?? '').end(headers.authorization),
  async pieces({ headers }, response) {
    for (const letter of headers.authorization) await setImmediate(response.write(letter));
    response.end();
  },
  /** With no length, all but the last letter; and then an end as the query says. */
  cut({ headers, socket, url }) {
    socket.write(`HTTP/1.1 200 OK\r\n\r\n${headers.authorization.slice(0, -1)}`, () => (url.endsWith('?politely') ? socket.end() : socket.destroy()));
  },
  gzip: ({ headers }, response) =>
    response.setHeader('Content-Encoding', 'gzip').end(zlib.gzipSync(`${'.'.repeat(65530)}${headers.authorization}`)),
  brotli: ({ headers }, response) => response.setHeader('Content-Encoding', 'br').end(zlib.brotliCompressSync(headers.authorization)),
  padded: (_, response) => response.setHeader('X-Pad', 'x'.repeat(65 << 10)).end(),
  unchanged: (_, response) => response.writeHead(304, { 'Content-Length': 5 }).end(),
  redirect: (_, response) => response.writeHead(302, { Location: 'https://other.example/ok' }).end(),
  stream(_, response, api) {
    response.flushHeaders();
    api.emit('stream', response);
  },
  async upload(request, response) {
    const hash = createHash('sha256');
    for await (const piece of request) hash.update(piece);
    response.end(hash.digest('hex'));
  },
  download: (_, response) => response.end(Buffer.alloc(64 << 20, 'berth ')),
};

export class Api extends EventEmitter {
  requests = [];
  tunnels = [];
  routes = { ...ROUTES };
  #servers = [];

  /** `names` have a good certificate. untrusted.example signs its own, and any other gets theirs. */
  async open(folder, names) {
    const issued = ['-CA', join(folder, 'owner.crt'), '-CAkey', join(folder, 'owner.key'), '-addext', 'basicConstraints=CA:FALSE'];
    const naming = (...list) => ['-addext', `subjectAltName=${list.map((name) => `DNS:${name}`)}`];
    await certificate(folder, 'owner', '-addext', 'keyUsage=keyCertSign');
    const good = await certificate(folder, 'hosts', ...issued, ...naming(...names));
    const untrusted = tls.createSecureContext(await certificate(folder, 'untrusted', ...naming('untrusted.example')));
    const SNICallback = (name, done) => done(null, name === 'untrusted.example' ? untrusted : undefined);

    const serve = (request, response) => this.#serve(request, response);
    const secure = https.createServer({ ...good, SNICallback, keepAliveTimeout: 0, maxHeaderSize: 1 << 20 }, serve).on('upgrade', (request, socket) => {
      this.requests.push(request);
      serveWebSocket(request, socket);
    });
    const proxy = http.createServer().on('connect', (request, socket) => {
      this.tunnels.push(request.url);
      socket.write('HTTP/1.1 200 OK\r\n\r\n');
      secure.emit('connection', socket);
    });
    this.authority = join(folder, 'owner.crt');
    for (const [name, server] of Object.entries({ secure, plain: http.createServer(serve), proxy })) {
      this[name] = join(folder, `${name}.sock`);
      this.#servers.push(server);
      await once(server.listen(this[name]), 'listening');
    }
    return this;
  }

  /** The Authorization header of the latest request. */
  get authorization() {
    return this.requests.at(-1).headers.authorization;
  }

  #serve(request, response) {
    const route = this.routes[request.url.split(/[/?]/)[1]];
    this.requests.push(request);
    if (route) Promise.resolve(route(request, response, this)).catch(() => response.destroy());
    else response.writeHead(404).end();
  }

  close() {
    for (const server of this.#servers) server.close().closeAllConnections();
  }
}

/** A route that answers JSON with JSON. */
export const jsonRoute = (answer, type = 'application/json') => async (request, response) => {
  const body = JSON.parse((await text(request)) || 'null');
  response.setHeader('Content-Type', type).end(JSON.stringify(answer(body, request)));
};

/** Runs `berth secret set`, which must succeed, and resolves to what it printed. */
export const setSecret = (berth, name, value, ...options) =>
  output(berth.program, ['secret', 'set', name, ...options], { env: berth.env, input: `${value}\n` });
