// The servers of one of the fence test's hosts, on all of its addresses. Prints a line when ready.
import dgram from 'node:dgram';
import { once } from 'node:events';
import net from 'node:net';

const [named, ...own] = process.argv.slice(2);
const servers = [];

function serveTcp(port, host, serve) {
  servers.push(net.createServer((socket) => serve(socket.on('error', () => {}))).listen(port, host));
}

function serveUdp(port, address, answer) {
  const socket = dgram.createSocket(net.isIPv6(address) ? 'udp6' : 'udp4');
  socket.on('message', (message, from) => socket.send(answer(message), from.port, from.address));
  servers.push(socket.bind(port, address));
}

/** Every name has the one IPv4 address `named`, but for local.*, which has the first of `own`. */
function resolve(query) {
  const question = query.subarray(12, query.indexOf(0, 12) + 5);
  const isA = question.at(-3) === 1;
  const address = question.toString('latin1').startsWith('\x05local') ? own[0] : named;
  const record = isA ? [0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4, ...(address ?? named).split('.').map(Number)] : [];
  return Buffer.from([query[0], query[1], 0x81, 0x80, 0, 1, 0, Number(isA), 0, 0, 0, 0, ...question, ...record]);
}

for (const port of [80, 81, 3128]) serveTcp(port, '::', (socket) => socket.pipe(socket));
serveTcp(53, '::', (socket) =>
  socket.on('data', (query) => {
    const answer = resolve(query.subarray(2));
    socket.write(Buffer.from([0, answer.length, ...answer]));
  }),
);
for (const address of own) {
  serveUdp(80, address, (message) => message);
  serveUdp(53, address, resolve);
}
await Promise.all(servers.map((server) => once(server, 'listening')));
console.log('ready');
