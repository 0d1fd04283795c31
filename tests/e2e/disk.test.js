// A data folder that is full or read-only.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { Gateway, textOf } from './support/gateway.js';
import { output } from './support/host.js';
import { Remote } from './support/remote.js';

async function onSmallDisk(t) {
  const berth = new Gateway({ BERTH_STORAGE: 'volume' });
  t.after(() => berth.close());
  fs.mkdirSync(berth.dataDir);
  await output('mount', ['-t', 'tmpfs', '-o', 'size=8m', 'small', berth.dataDir]);
  t.after(() => output('umount', ['--lazy', berth.dataDir]));
  await berth.output('workspace', 'create', 'shop');
  await berth.output('exec', 'shop', 'echo kept >note');
  return berth;
}

async function assertWhole(berth, commands) {
  assert.equal(await berth.output('exec', 'shop', 'cat note'), 'kept');
  assert.deepEqual((await berth.json('workspace', 'list', '--all')).map(({ name }) => name), ['shop']);
  const trail = await berth.output('audit', '--json', '--limit', '100');
  for (const command of commands) assert.ok(trail.includes(command), command);
  await berth.output('stop');
  for (const name of ['berth.db', 'audit.db']) {
    assert.equal(await output('sqlite3', [join(berth.dataDir, name), 'PRAGMA integrity_check']), 'ok');
  }
}

const fill = (berth) => assert.throws(() => fs.writeFileSync(join(berth.dataDir, 'ballast'), Buffer.alloc(8 << 20)), { code: 'ENOSPC' });
const empty = (berth) => fs.rmSync(join(berth.dataDir, 'ballast'));

test('when it fills, changes are refused whole, commands go on, and no entry is lost', async (t) => {
  const berth = await onSmallDisk(t);
  const session = await berth.connect();
  const shop = session.in('shop');
  await shop.sh('echo old >/etc/runtime');
  fill(berth);

  const advice = /berth\.db: database or disk is full; .*has free space/;
  assert.match(await session.refusal('workspace_create', { name: 'more' }), advice);
  assert.match(await shop.refusal('workspace_recreate_runtime'), advice);
  assert.match(await shop.refusal('workspace_destroy'), advice);
  assert.match(await shop.refusal('port_expose', { port: 3000, host_port: 0 }), advice);
  assert.equal(await shop.sh('cat /etc/runtime # while full'), 'old');
  assert.deepEqual((await shop.call('workspace_status')).ports, []);

  empty(berth);
  await assertWhole(berth, ['echo kept', 'while full']);
});

for (const [how, end] of Object.entries({ stopped: (berth) => berth.output('stop'), killed: (berth) => berth.kill() })) {
  test(`a controller that finds it full, after the last was ${how}, starts, says so, and prunes`, async (t) => {
    const berth = await onSmallDisk(t);
    await berth.output('workspace', 'create', 'old');
    await berth.output('workspace', 'destroy', 'old');
    await end(berth);
    fill(berth);

    const { stdout, stderr } = await berth.cli(['exec', 'shop', 'cat note # while full']);
    assert.equal(stdout, 'kept\n', stderr);
    assert.match(stderr, /^berth: the disk of .* is full, .*`berth workspace prune`\nberth: Earlier changes were not all saved.*\n$/);
    const trail = await berth.cli(['audit']);
    assert.match(trail.stderr, /the latest entries are missing/);
    assert.equal(trail.code, 0);
    const pruned = await berth.json('workspace', 'prune', '--older-than', '0');
    assert.deepEqual(pruned.map(({ name, outcome }) => [name, outcome]), [['old', 'deleted']]);

    empty(berth);
    assert.equal((await berth.cli(['workspace', 'list'])).stderr, '');
    await assertWhole(berth, ['echo kept', 'while full', 'workspace_destroy', 'admin_prune']);
  });
}

test('when it is read-only, the error names it, and nothing changes', async (t) => {
  const berth = await onSmallDisk(t);
  await berth.kill();
  await output('mount', ['-o', 'remount,ro', berth.dataDir]);
  for (const args of [['workspace', 'list'], ['serve']]) {
    const { code, stderr } = await berth.cli(args);
    assert.equal(code, 1);
    assert.match(stderr, /cannot write to the data folder \(BERTH_DATA_DIR\): .*Read-only file system/);
  }
  await output('mount', ['-o', 'remount,rw', berth.dataDir]);
  await assertWhole(berth, ['echo kept']);
});

test("another server's token that is renewed while it is full outlasts a kill", async (t) => {
  const berth = await onSmallDisk(t);
  const remote = await Remote.start({ oauth: true });
  t.after(() => remote.close());
  await berth.addRemote('acme', remote.url);
  await berth.output('mcp', 'load', 'acme', '--sandbox', 'shop');
  assert.equal((await berth.authorize(['mcp', 'auth', 'acme'])).code, 0);
  async function countAfterRefresh() {
    remote.accessToken = undefined;
    return textOf(await (await berth.connect()).raw('mcp-exec', { name: 'count' }));
  }
  fill(berth);
  assert.equal(await countAfterRefresh(), '1');
  await berth.kill();
  await berth.restart();
  assert.equal(await countAfterRefresh(), '2');
  empty(berth);
});
