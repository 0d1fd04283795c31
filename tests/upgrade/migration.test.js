// The controller is killed at each write of its first start on what the release stored.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { GitHost } from '../e2e/support/git-host.js';
import { output } from '../e2e/support/host.js';
import { freePorts } from '../e2e/support/tcp.js';
import { Upgradable } from './support/versions.js';

const host = await GitHost.start('a token for the tests');
const repository_url = await host.create('acme/shop');
await host.commit('acme/shop', { README: 'shop' }, 'next');

const berth = new Upgradable(host);
const old = await berth.connect();
await berth.addStdio('fixed');
await berth.output('workspace', 'create', 'shop', '--repository-url', repository_url, '--branch', 'next', '--static-mcp', 'fixed');
await old.call('port_expose', { port: 80, host_port: await freePorts() });
await old.finish('workspace_stop');
await old.finish('workspace_create', { name: 'gone', static_mcp: ['none'] });
await old.finish('workspace_destroy', { workspace_id: 'gone' });
const before = {
  workspaces: await berth.json('workspace', 'list', '--all'),
  ports: await berth.json('ports', 'shop'),
  trail: await berth.trail(),
};
await berth.killWithSpool(old);
berth.install();

const databaseFiles = (folder) => fs.readdirSync(folder).filter((name) => /^(berth\.db|audit)/.test(name));
function copyDatabases(from, to) {
  fs.mkdirSync(to, { recursive: true });
  for (const name of databaseFiles(to)) fs.rmSync(join(to, name));
  for (const name of databaseFiles(from)) fs.copyFileSync(join(from, name), join(to, name));
}
const [released, copy, killer] = ['released', 'copy', 'kill_at.so'].map((name) => join(berth.root, name));
copyDatabases(berth.dataDir, released);
await output('cc', ['-D_GNU_SOURCE', '-shared', '-fPIC', '-o', killer, 'tests/upgrade/support/kill_at.c']);

/** On a copy, since opening a database recovers it, and that is the controller's to do. */
function query(database, ...commands) {
  copyDatabases(berth.dataDir, copy);
  return output('sqlite3', [join(copy, database), ...commands]);
}
const contents = async () => [
  await query('berth.db', 'PRAGMA integrity_check', 'PRAGMA user_version', '.dump'),
  await query('audit.db', 'PRAGMA integrity_check', '.dump'),
];

/** How many steps are done: the core's, and then one for each feature. */
async function stepsDone() {
  if (!(await query('berth.db', '.tables features'))) return 0;
  return 1 + Number(await query('berth.db', 'SELECT count(*) FROM features'));
}

/** Runs the controller until it serves or dies. Resolves to whether it served. */
async function serve(env = {}) {
  const child = spawn(berth.program, ['serve'], { env: { ...berth.env, ...env }, stdio: ['ignore', 'ignore', 'pipe'] });
  let said = '';
  child.stderr.on('data', (chunk) => (said += chunk).includes('serving ') && !child.killed && child.kill());
  const [code, signal] = await once(child, 'close');
  const served = said.includes('serving ');
  assert.ok(served ? !code : env.KILL_AT && signal === 'SIGKILL', said);
  return served;
}

test('a kill at any write of the migration loses nothing, and the next start finishes it', async () => {
  await serve();
  const whole = await contents();
  const steps = await stepsDone();

  const killedAfter = new Set();
  for (let write = 1; ; write++) {
    copyDatabases(released, berth.dataDir);
    if (await serve({ LD_PRELOAD: killer, KILL_AT: String(write) })) break;
    killedAfter.add(await stepsDone());
    await serve();
    assert.deepEqual(await contents(), whole, `after a kill at write ${write}`);
  }
  assert.ok(steps >= 4, 'the core, ports, the gateway and git each have a step');
  assert.deepEqual([...killedAfter], Array.from({ length: steps + 1 }, (_, done) => done));
});

test('what every such start ends with is what the release stored', async () => {
  assert.deepEqual(await berth.json('workspace', 'list', '--all'), before.workspaces.map((each) => ({ ...each, profile: 'workstation' })));
  assert.deepEqual(await berth.json('ports', 'shop'), before.ports);
  const trail = await berth.trail();
  assert.deepEqual(trail.slice(0, before.trail.length), before.trail);
  assert.equal(trail[before.trail.length].tool, 'workspace_list');

  const session = await (await berth.start()).connect();
  await berth.output('workspace', 'restore', 'gone');
  assert.deepEqual((await session.in('shop').call('workspace_status')).mcp, { mode: 'static', attached: ['fixed'] });
  assert.deepEqual((await session.in('gone').call('workspace_status')).mcp, { mode: 'static', attached: [] });
});
