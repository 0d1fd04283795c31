// Hosts beyond the test cluster's node, in a network namespace of their own. Each answers HTTP with
// its address, and DNS with the address of `internet`.
import { spawn } from 'node:child_process';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { output } from '../../e2e/support/host.js';

export const PORT = 8080;
export const HOSTS = {
  internet: '198.51.100.7',
  lan: '192.168.77.7',
  clusterDns: '10.201.0.10',
  otherNode: '198.51.100.9',
  podOfOtherNode: '198.51.100.129',
  service: '198.19.0.5',
  namedByOwner: '198.51.100.11',
};

export const serveHttp = (address) =>
  createServer((request, response) => response.end(request.socket.localAddress)).listen(PORT, address);

/** The question has one name, and an answer only if it is for an IPv4 address. */
function answer(query) {
  const question = query.subarray(12, query.indexOf(0, 12) + 5);
  const found = question.readUInt16BE(question.length - 4) === 1;
  const header = [query[0], query[1], 0x81, 0x80, 0, 1, 0, Number(found), 0, 0, 0, 0];
  const record = [0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4, ...HOSTS.internet.split('.').map(Number)];
  return Buffer.from([...header, ...question, ...(found ? record : [])]);
}

/** In the new namespace, until standard input ends. */
export async function serve() {
  console.log('started');
  await once(process.stdin, 'data');
  const dns = createSocket('udp4', (query, { port, address }) => dns.send(answer(query), port, address));
  await Promise.all([once(dns.bind(53, HOSTS.clusterDns), 'listening'), once(serveHttp('0.0.0.0'), 'listening')]);
  console.log('listening');
  process.stdin.on('end', () => process.exit()).resume();
}

/** They last until the test `t` ends. Resolves to the id of a process in their network. */
export async function startHosts(t) {
  const script = `import(${JSON.stringify(import.meta.url)}).then(({ serve }) => serve())`;
  const child = spawn('unshare', ['--net', process.execPath, '--eval', script], { stdio: ['pipe', 'pipe', 'inherit'] });
  t.after(() => child.stdin.end());
  await once(child.stdout, 'data');

  const addresses = Object.values(HOSTS);
  const link = `hosts${child.pid}`;
  const here = [`link add ${link} type veth peer name eth0 netns ${child.pid}`, `link set ${link} up`];
  const there = ['link set eth0 up', ...addresses.map((address) => `address add ${address}/32 dev eth0`)];
  here.push(`address add 192.168.77.1/32 dev ${link}`, ...addresses.map((address) => `route replace ${address} dev ${link}`));
  there.push('route add default via 192.168.77.1 dev eth0 onlink');
  await output('ip', ['-batch', '-'], { input: here.join('\n') });
  await output('nsenter', ['--net', '--target', `${child.pid}`, 'ip', '-batch', '-'], { input: there.join('\n') });
  child.stdin.write('\n');
  await once(child.stdout, 'data');
  return child.pid;
}
