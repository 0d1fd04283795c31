// Checkpoints at their edges: a full store, no root, an agent that lies, and none at all.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { newBerth } from '../e2e/support/berth.js';
import { FakeAgent } from '../e2e/support/fake-agent.js';
import { output, until } from '../e2e/support/host.js';
import { assertSameCopy, Workspace } from './support/undo.js';

const MIB = 1 << 20;
const BUDGET = 8 * MIB;

const berth = newBerth({ BERTH_CHECKPOINT_BUDGET: '8m' });
await berth.start();

describe('in a hardened workstation', async () => {
  const shop = await Workspace.create(berth, 'shop', { profile: 'hardened' });
  const storeBytes = async () => {
    await shop.sql('SELECT 1');
    return fs.statSync(shop.store).size;
  };

  test('read-only folders come back, and what cannot be read is named and not taken for deleted', async () => {
    await shop.sh('mkdir -p cache/deep closed; echo 1 | tee cache/deep/file closed/file >secret; chmod -R a-w cache');
    const before = shop.copy();
    await shop.sh('chmod -R u+w cache; rm -r cache');
    await shop.undo();
    assertSameCopy(shop.copy(), before);

    const changed = await shop.changed('chmod 0 closed secret');
    assert.deepEqual([changed.deleted, changed.unsaved], [undefined, [{ path: 'closed/', why: 'unreadable' }, { path: 'secret', why: 'unreadable' }]]);
    await shop.undo();
    assertSameCopy(shop.copy(), before);
  });

  test('a flood is left unsaved, pushes nothing out, and small changes are still saved', async () => {
    const { checkpoint } = await shop.changed('head -c 2M /dev/urandom >precious');
    const before = shop.copy();
    await shop.sh('rm precious');
    const flood = await shop.changed('mkdir flood; for i in $(seq 12); do head -c 1M /dev/urandom >flood/$i; done');
    assert.ok(flood.unsavedCount >= 7, JSON.stringify(flood));
    assert.equal(flood.unsaved[0].why, 'no room in the store');
    assert.equal((await shop.changed('echo small >note')).unsaved, undefined);
    assert.ok((await storeBytes()) <= BUDGET);

    assert.equal((await shop.undo({ checkpoint })).notUndoneCount, flood.unsavedCount + 1);
    await shop.sh('rm -r flood');
    assertSameCopy(shop.copy(), before);
  });

  test('past the minimum, old checkpoints are thinned out to make room, but not a named one', async () => {
    await berth.output('checkpoint', 'keep', 'shop');
    const named = shop.copy();
    const { checkpoint } = await shop.changed('rm precious');
    for (let i = 0; i < 3; i++) {
      await shop.latest();
      await shop.sql('UPDATE checkpoints SET at = at - 25 * 3600 * 1000');
      assert.equal((await shop.changed('head -c 2000K /dev/urandom >churn')).unsaved, undefined);
    }
    assert.ok((await storeBytes()) <= BUDGET);
    assert.match(await shop.session.refusal('workspace_undo', { checkpoint }), /has been thinned out/);
    assert.ok((await shop.changes()).checkpoints.some(({ includesEarlier }) => includesEarlier));
    await shop.undo({ checkpoint: 'keep' });
    assertSameCopy(shop.copy(), named);
  });

  test('a store that cannot be used stops no call, and each result says so', async () => {
    await shop.latest();
    await shop.sql('PRAGMA user_version = 99');
    assert.match((await shop.changed('touch file')).note, /No checkpoint was saved: .*upgrade Berth/);
    assert.match((await shop.session.exec('rm file')).notice, /Earlier changes were not all saved/);
    assert.match((await shop.session.call('workspace_status')).checkpointsProblem, /schema version 99/);
    assert.match(await shop.session.refusal('workspace_undo'), /schema version 99/);
    await shop.sql('PRAGMA user_version = 1');
    assert.deepEqual((await shop.changed('touch again')).paths, ['again']);
  });
});

describe('an agent that lies', async () => {
  const socket = join(berth.root, 'liar.sock');
  const agent = await FakeAgent.listen(socket);
  const number = (value) => (value < 128 ? [value] : [(value % 128) + 128, ...number(Math.floor(value / 128))]);
  const frame = (type, payload = []) => Buffer.from([type.charCodeAt(0), 0, payload.length >> 8, payload.length & 255, ...payload]);
  const link = (path, target) => frame('e', [0o120777, 0, 0, 1, 0, 0, 0, 0, 0, 0, path.length].flatMap(number).concat([...Buffer.from(path + target)]));
  const listing = (...frames) => agent.behave({
    'berth/hello': (stream) => stream.reply({ protocol: 3, oldestProtocol: 1 }),
    'berth/checkpoints': (stream) => stream.reply({}),
    'berth/checkpoints/save': async (stream) => {
      await stream.reply({ cause: 'undo 1', tool: 'workspace_undo' });
      await stream.write(Buffer.concat([...frames, frame('.')]));
    },
  });
  listing(frame('s'), link('kept', 'a'));
  await berth.output('workspace', 'attach', `unix:${socket}`, '--name', 'liar');
  const session = (await berth.connect()).in('liar');

  test('changes nothing with a listing that breaks the rules', async () => {
    const { checkpoints } = await session.call('workspace_changes');
    for (const frames of [
      [frame('s'), link('..', 'a')],
      [frame('s'), link('a/b', 'a')],
      [frame('s'), link('b', 'a'), link('a', 'a')],
      [frame('s', Buffer.from('a')), link('b', 'a')],
      [frame('s'), frame('s')],
      [frame('p', [1])],
      [Buffer.from('e\xff\xff\xff', 'latin1')],
    ]) {
      listing(...frames);
      const after = await session.call('workspace_changes');
      assert.match(after.note, /not saved: .*(misbehaving|Protocol error)/);
      assert.deepEqual(after.checkpoints, checkpoints);
    }
  });

  test('cannot fill more than the budget with names, nor pass a checkpoint off as an undo', async () => {
    listing(frame('s'), ...Array.from({ length: 4000 }, (_, i) => link(`n${1e6 + i}`, 'x'.repeat(4000))));
    const { checkpoints, storeBytes } = await session.call('workspace_changes');
    assert.deepEqual([checkpoints.length, checkpoints[1].changed.incomplete, checkpoints[1].tool], [2, true, undefined]);
    assert.ok(storeBytes <= BUDGET, `${storeBytes}`);
    assert.deepEqual((await session.call('workspace_changes', { until: 1 })).files, [{ path: 'kept', change: 'added' }]);
  });

  test('leaves a store that it has filled readable', async () => {
    const { checkpoints } = await session.call('workspace_changes');
    listing(frame('s'), ...Array.from({ length: 4000 }, (_, i) => link(`n${1e6 + i}`, 'y'.repeat(4000))));
    const after = await session.call('workspace_changes');
    assert.match(after.note, /not saved: the store is full/);
    assert.deepEqual(after.checkpoints, checkpoints);
  });

  test('an older agent goes on working, and undo says what it lacks', async () => {
    agent.behave();
    agent.connection.socket.destroy();
    await until(async () => !(await session.raw('workspace_exec', { command: 'true' })).isError);
    assert.match(await session.refusal('workspace_undo'), /too old for checkpoints/);
  });
});

test("the store leaves the host's reserve alone", async (t) => {
  const small = newBerth({ BERTH_STORAGE: 'volume', BERTH_DISK_RESERVE: '24m' }, t);
  fs.mkdirSync(small.dataDir);
  await output('mount', ['-t', 'tmpfs', '-o', 'size=48m', 'small', small.dataDir]);
  t.after(() => output('umount', ['--lazy', small.dataDir]));
  const shop = await Workspace.create(small, 'shop', { profile: 'hardened' });
  for (let round = 0; round < 4; round++) {
    assert.ok((await shop.changed('for i in $(seq 20); do head -c 1M /dev/urandom >$i; done')).unsavedCount > 0);
    const { bavail, bsize } = fs.statfsSync(small.dataDir);
    assert.ok(bavail * bsize >= 24 * MIB, `${bavail * bsize} bytes are free`);
  }
});

test('a sandbox has no checkpoints, nor has anything when they are off', async (t) => {
  const off = newBerth({ BERTH_CHECKPOINTS: 'false' }, t);
  const shop = await Workspace.create(off, 'shop');
  assert.equal(await shop.changed('touch file'), undefined);
  assert.match(await shop.session.refusal('workspace_undo'), /turned checkpoints off/);
  assert.ok(!fs.existsSync(join(off.dataDir, 'checkpoints')));

  const scratch = (await berth.connect()).in('scratch');
  await scratch.raw('execute_code', { language: 'bash', code: 'true' });
  assert.equal((await scratch.exec('touch /workspace/file')).changed, undefined);
  assert.match(await scratch.refusal('workspace_changes'), /only workspaces have checkpoints/);
});
