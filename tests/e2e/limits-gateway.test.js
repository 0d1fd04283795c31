// The gateway's rows of docs/reference/limits.md. Those of message sizes are in gateway.test.js.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import net from 'node:net';
import { join } from 'node:path';
import { afterEach, test } from 'node:test';
import { Gateway, textOf } from './support/gateway.js';
import { until } from './support/host.js';
import { assertStayedUnderCap, many, MIB, startRelease, x } from './support/limits.js';
import { Remote } from './support/remote.js';

const berth = await startRelease(Gateway, { bin: process.env.BERTH_TEST_RELEASE_BIN });
const url = await berth.addAgent('main');
const outside = await berth.connect();

afterEach(() => assertStayedUnderCap(berth));

/** A connection that sends a ping and `padding` spaces, all but the last `withheld` of them. */
async function ping(padding = 0, withheld = 0) {
  const socket = net.connect(new URL(url).port, '127.0.0.1');
  const peer = { socket, sent: false, answered: false };
  const body = `{"jsonrpc":"2.0","id":1,"method":"ping"}${' '.repeat(padding)}`;
  await once(socket, 'connect');
  socket.on('data', (chunk) => (peer.answered ||= /"result"/.test(chunk)));
  const head = `POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Length: ${body.length}\r\n\r\n`;
  socket.write(head + body.slice(0, body.length - withheld), () => (peer.sent = true));
  return peer;
}

// A large request is more than the kernel would hold, so once it is sent it is being read.
for (const [what, places, sizes, served] of [['connection', 96, [], 'answered'], ['large request', 4, [15 * MIB, 1], 'sent']]) {
  test(`after ${places}, the next ${what} waits`, async () => {
    const early = await Promise.all(many(places, () => ping(...sizes)));
    await until(() => early.every((peer) => peer[served]));
    const late = await ping(...sizes);
    await outside.call('file_write', { path: 'meanwhile', content: x(15 * MIB) });
    assert.equal(late[served], false);
    early.pop().socket.destroy();
    await until(() => late[served]);
    for (const { socket } of [...early, late]) socket.destroy();
  });
}

test('the 65th call to one server is refused', async (t) => {
  await berth.loadFor(t, 'busy');
  const inside = await berth.connectInside(url);
  const giveUp = new AbortController();
  const hang = () => new Promise((onprogress) => void inside.raw('hang', {}, { signal: giveUp.signal, onprogress }).catch(() => {}));
  await Promise.all(many(64, hang));
  assert.match(await inside.refusal('count'), /64 calls in flight; let some finish/);
  giveUp.abort();
  await until(async () => textOf(await inside.raw('cancelled')) === '64');
});

test('large calls to all servers share 64 MiB', async (t) => {
  for (const name of ['left', 'right']) await berth.loadFor(t, name);
  const inside = await berth.connectInside(url);
  const giveUp = new AbortController();
  t.after(() => giveUp.abort());
  for (const name of many(4, (i) => (i % 2 ? 'left__hang' : 'right__hang')))
    await new Promise((onprogress, reject) => void inside.raw(name, { filler: x(15 * MIB) }, { signal: giveUp.signal, onprogress }).then(reject, reject));
  const count = (size) => ({ name: 'left__count', arguments: { filler: x(size) } });
  assert.match(await outside.refusal('mcp-exec', count(5 * MIB)), /60 MiB of large calls are in flight/);
  assert.equal(textOf(await outside.raw('mcp-exec', count(3 * MIB))), '1');
});

test("a server's tools past 4,096 are left out, and the list says so", async (t) => {
  await berth.loadFor(t, 'vast', ['legacy', ...many(5000, (i) => `t${i}`)]);
  const { tools } = await (await berth.connectInside(url)).client.listTools();
  assert.equal(tools.filter(({ name }) => !name.startsWith('mcp-')).length, 4096);
  assert.match((await outside.call('mcp-tools')).servers[0].notice, /Only its first 4096 tools/);
});

test('mcp-find counts the servers past its limit', async (t) => {
  for (const name of ['one', 'two']) await berth.loadFor(t, name);
  assert.match((await outside.call('mcp-find', { query: '*', limit: 1 })).notice, /^1 more/);
});

test('a list does not wait for a server that never answers', async (t) => {
  await berth.loadFor(t, 'quick');
  await berth.output('mcp', 'add', 'mute', '--yes', '--command', 'sleep', '--args', '600');
  t.after(() => berth.output('mcp', 'rm', 'mute'));
  await berth.output('mcp', 'load', 'mute');
  const { tools } = await (await berth.connectInside(url)).client.listTools();
  assert.ok(tools.some(({ name }) => name === 'count'));
  assert.match(await berth.output('mcp', 'inspect', 'mute'), /starting/);
});

test('a long name, config value or secret is refused', async (t) => {
  assert.match(await berth.refusal('mcp', 'add', x(65), '--yes', '--command', 'sh'), /64/);
  await berth.loadFor(t, 'set', ['legacy'], '--config', 'region');
  assert.match(await outside.refusal('mcp-config-set', { server: 'set', config: { region: x(4097) } }), /4096|4 KiB/);
  const { code, stderr } = await berth.cli(['secret', 'set', 'mcp:set:key'], { input: x(65 * 1024) });
  assert.deepEqual([code, /64 KiB|65536/.test(stderr)], [1, true], stderr);
  assert.deepEqual(await berth.json('secret', 'ls'), []);
});

test('a secret that a keyring would cut is refused', async (t) => {
  const desktop = new Gateway({ BERTH_SECRET_STORE: 'keyring' });
  t.after(() => desktop.close());
  const bin = join(desktop.root, 'bin');
  mkdirSync(bin);
  writeFileSync(join(bin, 'secret-tool'), '#!/bin/sh\ncat >/dev/null', { mode: 0o755 });
  desktop.env.PATH = `${bin}:${process.env.PATH}`;
  await desktop.setSecret('mcp:acme:key', x(8191));
  assert.match((await desktop.cli(['secret', 'set', 'mcp:acme:key'], { input: x(8192) })).stderr, /too long for the keyring.*BERTH_SECRET_STORE/);
});

test('a server that redirects in a circle', async (t) => {
  const remote = await Remote.start();
  t.after(() => berth.output('mcp', 'rm', 'circle').then(() => remote.close()));
  remote.redirect = '/moved';
  await berth.addRemote('circle', `${remote.origin}/moved`, '--dynamic');
  assert.match(await outside.refusal('mcp-add', { name: 'circle' }), /redirects more than 5 times/);
});
