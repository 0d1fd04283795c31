// The servers of an allow-list's tests, for a Site's other host. usage: internet.js FOLDER
// FOLDER has key.pem, cert.pem and the files to serve. Whatever arrives is noted in FOLDER/seen.
import dgram from 'node:dgram';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import { join } from 'node:path';
import { LOCAL, PUBLIC, RESOLVER } from '../../boundary/support/site.js';

const folder = process.argv[2];
const note = (line) => fs.appendFileSync(join(folder, 'seen'), `${line}\n`);
const [A, TXT, AAAA] = [1, 16, 28];
const PROXY_CREDENTIALS = `Basic ${btoa('owner:pass word')}`;

/** A name's first label chooses its address. */
function recordOf(name, type) {
  const [first] = name.split('.');
  if (type === TXT) return [5, ...Buffer.from('hello')];
  if (first === 'six') return type === AAAA && [0x20, 1, 0x0d, 0xb8, 0, 9, ...Array(9).fill(0), 9];
  const address = { local: LOCAL[0], proxy: LOCAL[0], loop: '127.0.0.1', missing: '', behind: '' }[first] ?? PUBLIC[0];
  return type === A && address && address.split('.').map(Number);
}

function resolve(query) {
  const question = query.subarray(12, query.indexOf(0, 12) + 5);
  const labels = [];
  for (let at = 0; question[at]; at += question[at] + 1) labels.push(question.toString('latin1', at + 1, at + 1 + question[at]));
  const type = question.at(-3);
  note(`query ${labels.join('.')} ${query.subarray(12 + question.length).toString('latin1')}`);
  const data = recordOf(labels.join('.'), type);
  const record = data ? [0xc0, 12, 0, type, 0, 1, 0, 0, 0, 0, 0, data.length, ...data] : [];
  return Buffer.from([query[0], query[1], 0x81, 0x80, 0, 1, 0, data ? 1 : 0, 0, 0, 0, 0, ...question, ...record]);
}

function serveWeb(request, response) {
  const { host, upgrade } = request.headers;
  const { pathname, searchParams } = new URL(request.url, 'http://unused');
  const file = join(folder, 'files', pathname);
  let bytes = 0;
  note(`request ${host} ${request.url}`);
  request.on('data', (chunk) => (bytes += chunk.length)).on('end', () => {
    if (searchParams.has('to')) response.writeHead(302, { location: searchParams.get('to') }).end();
    else if (host === 'mirror.test' && pathname.endsWith('.deb')) response.writeHead(302, { location: `http://cdn.test${pathname}` }).end();
    else if (pathname === '/') response.end(`hello ${host}${bytes ? ` ${bytes}` : ''}${upgrade ?? ''}\n`);
    else if (fs.existsSync(join(file, 'index.html'))) response.setHeader('Content-Type', 'text/html').end(fs.readFileSync(join(file, 'index.html')));
    else if (fs.statSync(file, { throwIfNoEntry: false })?.isFile()) response.end(fs.readFileSync(file));
    else response.writeHead(404).end();
  });
}

const plain = () =>
  http.createServer(serveWeb).on('upgrade', (request, socket) => {
    note(`upgrade ${request.headers.upgrade}`);
    if (request.url === '/no') return socket.on('error', () => {}).on('data', (bytes) => note(`after ${bytes}`)).write('HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n');
    socket.on('error', () => {}).write('HTTP/1.1 101 Switching Protocols\r\n\r\n');
    socket.pipe(socket);
  });

const secure = () =>
  https
    .createServer({ key: fs.readFileSync(join(folder, 'key.pem')), cert: fs.readFileSync(join(folder, 'cert.pem')) }, serveWeb)
    .on('secureConnection', (socket) => note(`handshake ${socket.servername}`));

/** It knows every name, and wants a password. */
const proxy = http
  .createServer((request, response) => {
    note(`proxied ${request.url}`);
    if (request.headers['proxy-authorization'] === PROXY_CREDENTIALS) serveWeb(request, response);
    else response.writeHead(407).end();
  })
  .on('connect', (request, client) => {
    note(`tunnel ${request.url}`);
    client.on('error', () => {});
    if (request.headers['proxy-authorization'] !== PROXY_CREDENTIALS) return client.end('HTTP/1.1 407 No\r\n\r\n');
    if (request.url.includes('.banned.')) return client.end('HTTP/1.1 403 No\r\n\r\n');
    client.write('HTTP/1.1 200 OK\r\n\r\n');
    client.pipe(net.connect(request.url.split(':')[1], PUBLIC[0]).on('error', () => client.destroy())).pipe(client);
  });

const greeter = net.createServer((socket) => socket.on('error', () => {}).pipe(socket).write('greetings\n'));
const names = net.createServer((socket) =>
  socket.on('error', () => {}).on('data', (query) => {
    const answer = resolve(query.subarray(2));
    socket.write(Buffer.from([0, answer.length, ...answer]));
  }),
);

function serveUdp(port, address, answer) {
  const socket = dgram.createSocket('udp4');
  return socket.on('message', (message, from) => socket.send(answer(message), from.port, from.address)).bind(port, address);
}

const servers = [
  ...Object.entries({ 22: greeter, 53: names, 80: plain(), 443: secure(), 3128: proxy, 8443: secure() }).map(([port, server]) => server.listen(port, '::')),
  ...[RESOLVER, PUBLIC[0]].map((address) => serveUdp(53, address, resolve)),
  serveUdp(443, PUBLIC[0], (message) => (note('datagram'), message)),
];
await Promise.all(servers.map((server) => once(server, 'listening')));
console.log('ready');
