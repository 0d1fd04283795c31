// BERTH_DISK on a file system with project quotas, which not every build machine's kernel has.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { call } from './support/calls.js';
import { boot } from './support/vm.js';

const MIB = 1 << 20;

test('the kernel holds the limit, for files from before it too, and root inside cannot leave it', async (t) => {
  const guest = await boot();
  t.after(() => guest.stop());
  const exec = (command) => call(guest, 'workspace_exec', { command, wait_seconds: 280 });
  const disk = async () => (await call(guest, 'workspace_status', {})).disk;
  const setLimit = (limit) => guest.sh(`echo BERTH_DISK=${limit} >~/.local/share/berth/berth.env; berth workspace upgrade`);

  await guest.startEngine();
  await guest.sh(`
    modprobe -a loop quota_v2
    mke2fs -q -t ext4 -I 256 -b 4096 -O quota,project /small.img 512M
    mkdir -p ~/.local/share/berth
    mount -o loop,prjquota /small.img ~/.local/share/berth`);
  await call(guest, 'workspace_create', { name: 'default' });
  assert.equal((await exec('mkdir old; head -c 4M /dev/zero | tee old/file >/etc/file')).exitCode, 0);

  await setLimit('24m');
  const { limitedBy, usedBytes } = await disk();
  assert.equal(limitedBy, 'quota');
  assert.equal(Math.floor(usedBytes / MIB), 8);

  // With the watcher stopped, only the kernel can be what refuses.
  const watcher = await guest.sh(`
    cp -L /usr/bin/chattr /usr/lib/*/libe2p.so.2 /usr/lib/*/libcom_err.so.2 ~/.local/share/berth/workspaces/*/repo
    pid=$(pgrep -x berth-disk); kill -STOP $pid; echo $pid`);
  const filled = await exec('LD_LIBRARY_PATH=. ./chattr -p 0 old; head -c 200M /dev/zero >old/big');
  await guest.sh(`kill -CONT ${watcher}`);
  assert.match(filled.stderr, /chattr: Invalid argument[^]*Disk quota exceeded/);
  assert.equal(filled.cause, 'disk_full', JSON.stringify(filled));
  const full = await disk();
  assert.ok(full.usedBytes > 22 * MIB && full.usedBytes <= 24 * MIB + 64 * 1024, JSON.stringify(full));

  await call(guest, 'workspace_stop', {});
  assert.equal((await exec('rm old/big /etc/file /etc/debian_version')).exitCode, 0);
  assert.equal((await exec('head -c 16M /dev/zero >new')).exitCode, 0);
});
