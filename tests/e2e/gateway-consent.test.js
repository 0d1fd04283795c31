// Who may attach a server that has the owner's credentials, or runs on the host.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { Gateway, textOf } from './support/gateway.js';
import { output } from './support/host.js';
import { childrenOf } from './support/processes.js';
import { Remote } from './support/remote.js';
import { UPSTREAM } from './support/upstream.js';

const berth = new Gateway();
const remote = await Remote.start();
after(() => berth.close().finally(() => remote.close()));
const inside = await berth.connectInside(await berth.addAgent('main'));
const everywhere = await berth.connect();
const outside = everywhere.in('main');

const say = async (name) => textOf(await inside.raw(name));
const commandsIn = (refusal) => [...refusal.matchAll(/`berth (.*?)`/g)].map(([, words]) => words.split(' '));
const removeAfter = (t, ...names) => t.after(() => Promise.all(names.map((name) => berth.cli(['mcp', 'rm', name]))));

async function whileStopped(sql, more) {
  await berth.output('stop');
  await output('sqlite3', [join(berth.dataDir, 'berth.db'), sql]);
  more?.();
  await berth.restart();
  await berth.output('exec', 'main', '--', 'true');
}

test('only the owner lets a workspace have a program on the host, by any way', async (t) => {
  removeAfter(t, 'host');
  await berth.addStdio('host', ['legacy', '${region}'], '--config', 'region=eu');
  const refusal = await inside.refusal('mcp-add', { name: 'host' });
  assert.match(refusal, /host runs on the owner's machine/);
  assert.equal(await outside.refusal('mcp-add', { name: 'host' }), refusal);
  assert.equal(await inside.refusal('mcp-config-set', { server: 'host', config: { region: 'x' } }), refusal);
  assert.match(await everywhere.refusal('workspace_create', { name: 'side', static_mcp: ['host'] }), /mcp set host --dynamic/);
  assert.match(await outside.refusal('mcp-exec', { name: 'host__count' }), /no attached server/);
  assert.equal((await inside.call('mcp-find', { query: 'host' })).servers[0].needsOwner, true);
  assert.deepEqual(childrenOf(berth.pid), []);

  const [forAll, forOne] = commandsIn(refusal);
  await berth.output(...forAll);
  await inside.call('mcp-add', { name: 'host' });
  await whileStopped('SELECT 1');
  assert.equal(await say('count'), '1');

  await berth.output('mcp', 'set', 'host', '--no-dynamic');
  assert.match(await inside.refusal('count'), /the owner must allow it/);
  assert.match(await berth.output('mcp', 'ls'), /owner +main \(not allowed\)/);
  await berth.output(...forOne);
  await inside.call('mcp-add', { name: 'host' });
  assert.equal(await say('count'), '1');
});

test('a header, a query or a private address needs consent, and so does a later login', async (t) => {
  removeAfter(t, 'keyed', 'query', 'near', 'open');
  await berth.addRemote('keyed', remote.url, '--header', 'X-Team: blue');
  await berth.addRemote('query', `${remote.url}?team=blue`);
  await berth.addRemote('near', remote.url);
  await berth.addRemote('open', remote.url);
  for (const name of ['keyed', 'query']) assert.match(await inside.refusal('mcp-add', { name }), /has the owner's credentials/);
  assert.match(await inside.refusal('mcp-add', { name: 'near' }), /private network/);

  // As if it were on the Internet, where no test goes.
  await whileStopped("UPDATE mcp_servers SET spec = json_remove(spec, '$.skipSsrfCheck') WHERE name = 'open'");
  assert.match(await inside.refusal('mcp-add', { name: 'open' }), /open is attached, but.*loopback/);
  const secrets = { 'oauth:open': { endpoint: remote.url, value: '{"version":1,"accessToken":"the-owners-login"}' } };
  await whileStopped("UPDATE mcp_servers SET spec = json_patch(spec, '{\"skipSsrfCheck\":true}')", () =>
    writeFileSync(join(berth.dataDir, 'secrets.json'), JSON.stringify({ version: 1, secrets })));
  assert.match(await inside.refusal('count'), /open has the owner's credentials/);
  assert.deepEqual(remote.requests, []);
});

test('adding a server asks, at a terminal', async (t) => {
  removeAfter(t, 'y', 'n');
  for (const answer of ['y', 'n']) {
    await berth.atTerminal(['mcp', 'add', answer, '--command', process.execPath, '--', UPSTREAM], [/Register it\?/, 'y'], [/attach it without you\?/, answer]);
    assert.equal(!(await inside.raw('mcp-add', { name: answer })).isError, answer === 'y');
  }
});

test('a server stored with its values in the clear stays attached, and they are masked', async (t) => {
  removeAfter(t, 'stored');
  const args = [UPSTREAM, 'legacy', '--api-key', 'written-in-an-argument'];
  const spec = { command: process.execPath, args, env: { DB_PASS: 'written-in-a-variable', MODE: 'production', KEY: '${key}' }, path: '/usr/bin' };
  const secrets = { 'mcp:stored:key': { endpoint: [spec.command, ...args].join(' '), value: 'set-by-the-owner' } };
  await whileStopped(
    `INSERT INTO mcp_servers VALUES ('stored', '${JSON.stringify(spec)}');
     INSERT INTO mcp_attachments SELECT id, 'stored', 1, '["environment"]', '{}' FROM workspaces`,
    () => writeFileSync(join(berth.dataDir, 'secrets.json'), JSON.stringify({ version: 1, secrets })),
  );
  const { env, argv } = JSON.parse(await say('environment'));
  assert.deepEqual([env.DB_PASS, env.MODE, env.KEY, argv[2]], ['*'.repeat(21), 'production', '*'.repeat(16), '*'.repeat(22)]);
  for (const verb of ['mcp ls', 'mcp inspect stored', 'secret ls']) assert.doesNotMatch(await berth.output(...verb.split(' ')), /written-in/, verb);
});
