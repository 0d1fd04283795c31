// The gateway's own process: what it holds, and what its death or the controller's leaves behind.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { after, test } from 'node:test';
import { Gateway, textOf } from './support/gateway.js';
import { eventually, until } from './support/host.js';
import { childrenOf, describe, isAlive, kill, procFile } from './support/processes.js';
import { Remote } from './support/remote.js';

const TOKENS = { GITHUB_TOKEN: 'git-token-5d1e77c0', BERTH_TOKEN: 'http-token-0b9a41f6e2c83d57' };
const berth = new Gateway(TOKENS);
after(() => berth.close());
const url = await berth.addAgent('main');
const outside = await berth.connect();
const inside = await berth.connectInside(url);

const gatewayOf = ({ pid }) =>
  childrenOf(pid).map(Number).map(describe).find((child) => child?.name === 'berth-gateway');
const killGateway = () => kill(gatewayOf(berth), ({ parent }) => parent === berth.pid);

const callers = {
  'from outside': (name, options) => outside.raw('mcp-exec', { name }, options),
  'from a workstation': (name, options) => inside.raw(name, {}, options),
};
const say = async (name) => textOf(await callers['from outside'](name));

/** Each of `words` that is in the process's heap, stacks or other written memory. */
function foundInMemory(pid, words) {
  const memory = fs.openSync(`/proc/${pid}/mem`);
  const found = new Set();
  for (const [, from, to] of procFile(pid, 'maps').matchAll(/^(\w+)-(\w+) rw/gm)) {
    const size = Number(BigInt(`0x${to}`) - BigInt(`0x${from}`));
    if (size > 2 ** 27) continue; // a sanitizer's shadow
    const bytes = Buffer.alloc(size);
    fs.readSync(memory, bytes, 0, size, BigInt(`0x${from}`));
    for (const word of words) if (bytes.includes(word)) found.add(word);
  }
  fs.closeSync(memory);
  return words.filter((word) => found.has(word));
}

/** Past the standard three. One may be closed while they are being read. */
const socketsOf = (pid) =>
  fs.readdirSync(`/proc/${pid}/fd`).filter((fd) => fd > 2).flatMap((fd) => {
    try {
      return fs.readlinkSync(`/proc/${pid}/fd/${fd}`);
    } catch {
      return [];
    }
  });

test('it runs only while a server is in use', async () => {
  await berth.addStdio('first');
  await berth.output('mcp', 'load', 'first');
  assert.deepEqual((await outside.call('workspace_status')).mcp.attached, ['first']);
  assert.deepEqual(childrenOf(berth.pid), []);
  const server = describe(Number(await say('pid')));
  assert.equal(server.parent, gatewayOf(berth).pid);
  await berth.output('mcp', 'rm', 'first');
  assert.deepEqual(childrenOf(berth.pid), []);
});

for (const [where, call] of Object.entries(callers)) {
  test(`killed during a call ${where}, only that call fails`, async (t) => {
    await berth.loadFor(t, 'victim');
    for (let round = 0; round < 4; round++) {
      const left = [await say('pid'), await say('stubborn')];
      const command = outside.sh(`until rm go 2>/dev/null; do sleep 0.01; done; echo unhindered`);
      let hanging;
      await new Promise((onprogress) => (hanging = call('hang', { onprogress })));
      await killGateway();

      const result = await hanging;
      assert.equal(result.isError, true);
      assert.match(textOf(result), /the MCP server victim: the gateway's process died, so the call may or may not have run/);
      assert.deepEqual((await outside.call('workspace_status')).mcp.attached, ['victim']);
      await outside.sh('touch go');
      assert.equal(await command, 'unhindered');
      await until(() => !left.some(isAlive));
      assert.equal(textOf(await call('count')), '1');
    }
  });
}

test('a call that a dying process never read is made again', async (t) => {
  await berth.loadFor(t, 'unread');
  await say('count');
  const before = socketsOf(berth.pid);
  process.kill(gatewayOf(berth).pid, 'SIGSTOP');
  const call = callers['from outside']('count');
  await until(() => socketsOf(berth.pid).some((target) => target.startsWith('socket:') && !before.includes(target)));
  await killGateway();
  assert.equal(textOf(await call), '1');
});

test("a server's question during mcp-exec is refused, since a job has no client to ask", async (t) => {
  await berth.loadFor(t, 'curious');
  assert.match(await say('test_elicitation'), /cannot be asked/);
});

test('an OAuth grant outlasts it', async (t) => {
  const remote = await Remote.start({ oauth: true });
  t.after(() => berth.output('mcp', 'rm', 'granted').then(() => remote.close()));
  await berth.addRemote('granted', remote.url);
  assert.equal((await berth.authorize(['mcp', 'auth', 'granted'])).code, 0);
  await berth.output('mcp', 'load', 'granted');
  assert.match(await say('count'), /^\d+$/);
  await killGateway();
  assert.match(await say('count'), /^\d+$/);
});

test("it has no token, no other server's secret and none of the controller's descriptors", async (t) => {
  const secrets = ['used-secret-7c2f90', 'unused-secret-41be6d'];
  await berth.loadFor(t, 'used', ['legacy'], '--env', 'API_KEY=${key}');
  await berth.setSecret('mcp:used:key', secrets[0]);
  await berth.setSecret('mcp:unused:key', secrets[1]);
  await berth.output('doctor').catch(() => {}); // so that the controller has been to the engine
  await say('count');
  const { pid } = gatewayOf(berth);

  const words = [...Object.values(TOKENS), ...secrets];
  assert.deepEqual(foundInMemory(berth.pid, words), words);
  assert.deepEqual(foundInMemory(pid, words), [secrets[0]]);
  assert.doesNotMatch(procFile(pid, 'environ'), /(^|\0)(BERTH_|DOCKER_|KUBE|HOME=)/);

  // What is left are its link to the controller, that of its one server, and its event loop.
  // It closes the socket of a call only after the reply.
  const held = () => socketsOf(pid).filter((target) => !/^(anon_inode|pipe):/.test(target));
  await eventually(() => assert.deepEqual(held().map((target) => target.split(':')[0]), ['socket', 'socket']));
  assert.deepEqual(held().filter((target) => socketsOf(berth.pid).includes(target)), []);
});

test('nothing is left after the controller is killed', async (t) => {
  const doomed = new Gateway();
  t.after(() => doomed.close());
  await doomed.start();
  const session = await doomed.connectInside(await doomed.addAgent('main'));
  await doomed.addStdio('stubborn');
  await doomed.output('mcp', 'load', 'stubborn');
  const left = [textOf(await session.raw('pid')), textOf(await session.raw('stubborn')), gatewayOf(doomed).pid];
  assert.ok(left.every(isAlive));
  await kill(describe(doomed.pid), ({ pid }) => pid === doomed.pid);
  await until(() => !left.some(isAlive));
});
