// The power fails the moment that Berth has said something is saved. QEMU is killed, and all that the
// guest's kernel had not written is lost. Left alone, that kernel writes nothing for ten minutes.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import { after, before, test } from 'node:test';

import { boot } from '../vm/support/vm.js';
import { Workspace } from './support/workspace.js';

const LAZY = 'rootflags=commit=600 sysctl.vm.dirty_expire_centisecs=60000 sysctl.vm.dirty_background_ratio=50';
const SUM = 'cat tree/* | cksum';
const ROUNDS_BEFORE_CUT = 3;

const disk = fs.mkdtempSync(`${os.tmpdir()}/power-`);
let guest;

// They outlast each guest.
const owner = { sh: (script) => guest.sh(script) };
const shop = new Workspace(owner, 'shop');
const rewrite = (mark) => `rm -rf tree; mkdir tree; seq -f "${mark} %.0f" 20000 | split -l 1000 - tree/; ${SUM}`;

async function switchOn() {
  guest = await boot({ disk, keepsRoot: true, kernelArguments: LAZY });
  await guest.startEngine();
}

async function cutPower() {
  await guest.stop();
  await switchOn();
}

before(async () => {
  const from = process.env.BERTH_TEST_SMALL_GUEST;
  execFileSync('cp', ['--sparse=always', `${from}/kernel`, `${from}/root.img`, disk]);
  execFileSync('tune2fs', ['-O', 'has_journal', `${disk}/root.img`]);
  await switchOn();
  await guest.sh('sync');
});
after(async () => {
  await guest?.stop();
  fs.rmSync(disk, { recursive: true });
});

test("a first workspace, its checkpoint and the owner's records", async () => {
  await Workspace.create(owner, 'shop');
  await shop.sh('echo before >in-place; sync in-place; echo before >edited');
  await shop.call('file_edit', { path: 'edited', old_text: 'before', new_text: 'after' });
  await shop.call('service_start', { name: 'greeter', command: 'echo hello >/run/greeted; exec sleep 9999' });
  await guest.sh('berth token create laptop; echo key | berth secret set mcp:docs:KEY; berth network allow shop 192.168.9.9:80');
  const sum = await shop.sh(`echo later. | dd of=in-place conv=notrunc; ${rewrite('first')}`);
  await guest.sh('berth checkpoint first shop');
  await cutPower();

  assert.match(await guest.sh('berth token ls; berth secret ls; berth network ls shop; berth audit'), /laptop[^]*mcp:docs:KEY[^]*192\.168\.9\.9:80[^]*file_edit/);
  assert.equal(await shop.sh('until [ -s /run/greeted ]; do sleep 0.1; done; cat /run/greeted edited'), 'hello\nafter');
  // What a command wrote is lost, as on any machine. This file even has the size and times of what it lost.
  assert.equal(await shop.sh('cat in-place'), 'before');
  assert.notEqual(await shop.sh(`${SUM} || true`), sum);

  await shop.call('workspace_undo', { checkpoint: 'first' });
  assert.equal(await shop.sh(`cat in-place; ${SUM}`), `later.\n${sum}`);
});

test('a fork, an archive and an undo', async () => {
  const sum = await shop.sh(rewrite('second'));
  await Workspace.create(owner, 'fork', { fork_of: 'shop' });
  await guest.sh('berth workspace save shop /shop.tar --without-image');
  await shop.sh('rm -r tree');
  await shop.call('workspace_undo');
  await cutPower();

  await guest.sh('berth workspace load /shop.tar --name loaded');
  for (const name of ['shop', 'fork', 'loaded']) assert.equal(await new Workspace(owner, name).sh(SUM), sum, name);
});

test('checkpoints and undos that are under way', async () => {
  const sums = new Map();
  const rounds = [];
  const work = async () => {
    for (let round = 0; ; round++) {
      const sum = await shop.sh(rewrite(`round ${round}`));
      await guest.sh(`berth checkpoint round-${round} shop`);
      sums.set(`round-${round}`, sum);
      rounds[round]?.();
      await shop.call('workspace_undo');
    }
  };
  const enough = new Promise((resolve) => (rounds[ROUNDS_BEFORE_CUT - 1] = resolve));
  const working = work();
  await Promise.race([enough, working]);
  await guest.sh(`cd ${await shop.folder()}/repo; first=$(stat -c %i.%Z tree/aa); while [ "$(stat -c %i.%Z tree/aa)" = $first ]; do :; done`);
  await Promise.all([cutPower(), assert.rejects(working, /the guest ended/)]);

  for (const [checkpoint, sum] of sums) {
    await shop.call('workspace_undo', { checkpoint });
    assert.equal(await shop.sh(SUM), sum, checkpoint);
  }
  const findings = JSON.parse((await guest.run('berth doctor --json')).stdout);
  assert.deepEqual(findings.filter(({ check }) => check === 'checkpoints').map(({ outcome }) => outcome), ['ok']);
});
