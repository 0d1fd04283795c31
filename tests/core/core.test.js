// The controller with no features: nothing of theirs is in it, and it leaves their data alone.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { newBerth } from '../e2e/support/berth.js';
import { Gateway } from '../e2e/support/gateway.js';
import { GitHost } from '../e2e/support/git-host.js';
import { output } from '../e2e/support/host.js';
import { freePorts } from '../e2e/support/tcp.js';

const CORE = join(process.env.BERTH_TEST_BIN, 'berth');
const WHOLE = join(process.env.BERTH_TEST_WHOLE_BIN, 'berth');
const host = await GitHost.start('a token for the tests');
const berth = newBerth();
const session = await berth.connect();

const sql = ({ dataDir }, ...commands) => output('sqlite3', ['-cmd', '.timeout 60000', join(dataDir, 'berth.db'), ...commands]);
const verbs = async (...group) => (await berth.output(...group, '--help')).match(/(?<=^ {2})[a-z][a-z-]*/gm).filter((word) => word !== 'berth');

test("its tools are the core's and the agent's", async () => {
  const agents = new Set((await output(join(process.env.BERTH_TEST_BIN, 'berth-agent'), ['tools'])).match(/(?<="name":\s*")\w+/g));
  const { tools } = await session.client.listTools();
  assert.deepEqual(tools.map(({ name }) => name).filter((name) => !agents.has(name)), [
    'workspace_create', 'workspace_list', 'workspace_status', 'workspace_recreate_runtime', 'workspace_stop', 'workspace_destroy', 'image_list',
  ]);
  assert.deepEqual(Object.keys(tools[0].inputSchema.properties), ['name', 'image', 'profile', 'network', 'memory', 'cpus']);
  assert.match(await session.refusal('workspace_create', { repository_url: host.url('acme/shop') }), /repository_url/);
});

test("its verbs are the core's", async () => {
  assert.deepEqual((await verbs()).sort(), ['call', 'connect', 'exec', 'logs', 'serve', 'settings', 'setup', 'shell', 'ssh', 'status', 'stdio', 'stop', 'token', 'workspace']);
  assert.deepEqual((await verbs('workspace')).sort(), ['attach', 'create', 'destroy', 'list', 'prune', 'recreate', 'restore', 'set', 'start', 'stop', 'upgrade']);
});

test("it has no feature's setting, page or table", async () => {
  const names = async (program) => JSON.parse(await output(program, ['settings', '--json'], { env: berth.env })).map(({ name }) => name);
  const ofFeatures = (name) => /GIT(?!_AUTHOR)|MCP|SECRET_STORE|SCRATCH|METRICS|TASK|EXPOSE/.test(name);
  assert.ok((await names(WHOLE)).some(ofFeatures));
  assert.deepEqual((await names(CORE)).filter(ofFeatures), []);

  const metrics = await fetch(new URL('/metrics', berth.endpoint), { headers: { Authorization: `Bearer ${berth.token}` } });
  assert.equal(metrics.status, 404);
  assert.equal(await sql(berth, "SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY name", 'SELECT * FROM features'), 'controller\nfeatures\ngrant_tokens\ngrants\nworkspaces');
});

test('a data folder goes back and forth between the two builds', async (t) => {
  const shared = new Gateway({ ALLOWED_GIT_HOSTS: host.address, GITHUB_TOKEN: host.token });
  t.after(() => shared.close());
  const switchTo = async (program) => {
    await shared.output('stop');
    shared.program = program;
  };
  const sh = (name, command) => shared.output('exec', name, '--', 'sh', '-c', command);
  const url = await host.create('acme/shop');
  await host.commit('acme/shop', { README: 'shop' }, 'next');
  await shared.output('workspace', 'create', 'plain');
  await sh('plain', 'echo core >note');

  await switchTo(WHOLE);
  await shared.addStdio('fixed');
  await shared.output('workspace', 'create', 'shop', '--repository-url', url, '--branch', 'next', '--static-mcp', 'fixed');
  await shared.output('ports', 'shop', '--expose', '80', '--host-port', String(await freePorts()));
  const ofFeatures = async () => {
    const { workspace, mcp } = JSON.parse(await shared.output('call', 'workspace_status', '{"workspace_id": "shop"}'));
    return [workspace.repository_url, workspace.branch, mcp, await shared.json('ports', 'shop')];
  };
  const before = await ofFeatures();
  assert.deepEqual(before.slice(0, 3), [url, 'next', { mode: 'static', attached: ['fixed'] }]);

  await switchTo(CORE);
  await shared.output('workspace', 'recreate', 'shop');
  assert.equal(await sh('shop', 'cat README'), 'shop');

  await switchTo(WHOLE);
  assert.deepEqual(await ofFeatures(), before);
  await host.commit('acme/shop', { later: 'later' }, 'next');
  assert.equal(await sh('shop', 'git pull -q && cat later'), 'later');
  assert.equal(await sh('plain', 'cat note'), 'core');
});
