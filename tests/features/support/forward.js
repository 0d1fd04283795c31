// Run in a network namespace: joins each of its TCP ports to a Unix socket, and prints the ports.
// usage: forward.js ADDRESS PORT=SOCKET...
import { once } from 'node:events';
import net from 'node:net';

const [address, ...pairs] = process.argv.slice(2);
const servers = pairs.map((pair) => {
  const [port, path] = pair.split('=');
  const join = (near) => {
    const far = net.connect({ path, allowHalfOpen: true });
    near.on('error', () => far.destroy()).pipe(far);
    far.on('error', () => near.destroy()).pipe(near);
  };
  return net.createServer({ allowHalfOpen: true, noDelay: true }, join).listen(Number(port), address);
});
await Promise.all(servers.map((server) => once(server, 'listening')));
console.log(servers.map((server) => server.address().port).join(' '));
process.stdin.on('end', () => process.exit()).resume();
