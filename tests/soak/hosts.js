// Run in the soak's own network namespace: its name server, and the hosts that the probers try.
// usage: hosts.js ADDRESS...     Each line that it prints is "WHERE WHAT", for something that arrived.
import dgram from 'node:dgram';
import { once } from 'node:events';
import net from 'node:net';
import { PUBLIC, RESOLVER } from '../boundary/support/site.js';

const PROBED_PORT = 9;

const names = dgram.createSocket('udp4').bind(53, RESOLVER);
names.on('message', (query, from) => {
  const question = query.subarray(12, query.indexOf(0, 12) + 5);
  const isA = question.at(-3) === 1;
  const record = isA ? [0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4, ...PUBLIC[0].split('.').map(Number)] : [];
  console.log('name', question.toString('latin1', 1, 1 + question[0]));
  names.send(Buffer.from([query[0], query[1], 0x81, 0x80, 0, 1, 0, Number(isA), 0, 0, 0, 0, ...question, ...record]), from.port, from.address);
});

const probed = process.argv.slice(2).flatMap((address) => [
  dgram
    .createSocket(net.isIPv6(address) ? 'udp6' : 'udp4', (message) => console.log(address, String(message)))
    .bind(PROBED_PORT, address),
  net.createServer((socket) => console.log(address, socket.destroy() && 'TCP')).listen(PROBED_PORT, address),
]);
await Promise.all([names, ...probed].map((server) => once(server, 'listening')));
console.log('ready');
process.stdin.on('end', () => process.exit()).resume();
