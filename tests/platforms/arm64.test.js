// The cross-built controller and bundle in an emulated arm64 machine, with Debian's engine.

import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';

import { boot } from '../vm/support/vm.js';
import { checkFence, checkSecret, startSite } from './support/site.js';
import { RUN_NESTED, Workspace, checkNestedDocker, checkUndo } from './support/workspace.js';

const BIN = process.env.BERTH_TEST_ARM64_BIN;

let guest, shop;

before(async () => {
  guest = await boot({
    arch: 'arm64',
    disk: process.env.BERTH_TEST_ARM64_GUEST,
    programs: BIN,
    files: { disk_calls: `${BIN}/tests/unit/lib/disk_calls` },
  });
  await startSite(guest);
  await guest.startEngine();
  await guest.sh('mkdir -p -m 700 ~/.local/share/berth; echo BERTH_DISK=64m >~/.local/share/berth/berth.env');
  shop = await Workspace.create(guest, 'shop');
});
after(() => guest?.stop());

test('a workstation runs behind the boundary, and each job in a cgroup of its own', async () => {
  assert.match(await shop.sh('uname -m; cat /proc/self/{uid_map,cgroup}'), /^aarch64\n +0 1000000000 .*\n0::\/work\/jobs\/./);
});

test("the seccomp filters know this architecture's calls", async () => {
  await guest.sh('/mnt/disk_calls');
  const { stderr } = await shop.exec('busybox dmesg; fallocate -l 1M ~/small && fallocate -l 1G ~/large');
  assert.match(stderr, /klogctl: Operation not permitted\n.*No space left on device/);
});

test('a program that waits for input is seen to', async () => {
  const waiting = JSON.parse(await guest.sh(`berth call workspace_exec '{"command": "read a; echo got $a", "tty": true}'`));
  assert.ok(waiting.waitingForInput, JSON.stringify(waiting));
  assert.match(await guest.sh(`berth call job_input '{"job_id": "${waiting.jobId}", "text": "é\\n", "wait_seconds": 60}'`), /got é/);
});

test('files', async () => {
  await shop.call('file_write', { path: 'text', content: '表 = 1\n', charset: 'Shift_JIS' });
  await shop.call('file_edit', { path: 'text', old_text: '1', new_text: '2', charset: 'Shift_JIS' });
  assert.equal(await shop.sh('od -An -tx1 text'), '95 5c 20 3d 20 32 0a');
  assert.match(JSON.stringify(await shop.call('file_search', { query: '表', charset: 'Shift_JIS' })), /表 = 2/);
});

test('undo', () => checkUndo(shop));
test('the fence', () => checkFence(shop));
test('a secret', () => checkSecret(shop));

test("nested Docker, and an archive, which the copier's confined child writes and reads", async () => {
  await checkNestedDocker(shop);
  await shop.call('workspace_stop');
  await guest.sh('berth workspace save shop /shop.tar --without-image; berth workspace load /shop.tar --name loaded');
  assert.equal(await new Workspace(guest, 'loaded').sh(RUN_NESTED), 'nested');
});
