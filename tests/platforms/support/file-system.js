// Berth with both its data folder and the engine's on one file system, in a guest.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import { after, before, test } from 'node:test';
import { fileURLToPath } from 'node:url';

import { boot } from '../../vm/support/vm.js';
import { MIB, RUN_NESTED, Workspace, checkNestedDocker, checkUndo } from './workspace.js';

const SHOW_STATE = `cat /etc/kept; stat -c '%a %u' /usr/bin/tac; test ! -e /usr/bin/nl; cksum <large; ${RUN_NESTED}`;

export function testFileSystem(disk, type, { mountOptions, makeFolder, limitedBy }) {
  const folder = fs.mkdtempSync(`${os.tmpdir()}/${type}-`);
  let guest, shop, state;

  const free = async () => +(await guest.sh('sync -f /disk; echo $(($(stat -f -c "%a * %S" /disk)))'));
  const configure = (settings) => guest.sh(`echo ${settings} >~/.local/share/berth/berth.env`);

  before(async () => {
    fs.writeFileSync(`${folder}/disk`, '');
    fs.truncateSync(`${folder}/disk`, 3072 * MIB);
    execFileSync('cc', ['-static', '-o', `${folder}/mapper`, fileURLToPath(new URL('mapper.c', import.meta.url))]);
    guest = await boot({ disk, drives: [`${folder}/disk`], files: { mapper: `${folder}/mapper` } });
    await guest.sh(`
      mkfs.${type} -q /dev/vdb
      mkdir -p /disk ~/.local/share/berth
      mount -t ${type} -o ${mountOptions} /dev/vdb /disk
      cp -a /var/lib/docker /disk/
      ${makeFolder} /disk/berth
      chmod 700 /disk/berth
      mount --bind /disk/docker /var/lib/docker
      mount --bind /disk/berth ~/.local/share/berth`);
    await guest.startEngine();
    shop = await Workspace.create(guest, 'shop');
  });
  after(async () => {
    await guest?.stop();
    fs.rmSync(folder, { recursive: true });
  });

  test('a workstation runs behind the boundary', async () => {
    assert.match(await shop.sh('stat -f -c %T /workspace /var/lib/docker; cat /proc/self/uid_map'),
      new RegExp(`^${type}\n${type}\n +0 1000000000 `));
    assert.match(await guest.sh('docker info --format {{.DriverStatus}}'), new RegExp(`Backing Filesystem ${type}`));
  });

  test('undo', () => checkUndo(shop));

  test('a write through a mapping is found under another path too, as a nested container has', async () => {
    await guest.sh(`cp /mnt/mapper ${await shop.folder()}/home/`);
    await shop.sh('echo - >mapped; mkfifo /tmp/in /tmp/out; mount --bind /workspace /mnt');
    await shop.call('service_start', { name: 'mapper', command: '~/mapper /mnt/mapped <>/tmp/in 1<>/tmp/out' });
    const write = (letter) => shop.exec(`echo ${letter} >/tmp/in; read </tmp/out`);
    await write('a');
    const { changed } = await write('b');
    await shop.call('service_stop', { name: 'mapper', remove: true });
    assert.deepEqual(changed?.paths, ['mapped']);
  });

  test('the system and Docker\'s data last', async () => {
    await checkNestedDocker(shop);
    const sum = await shop.sh(`
      echo kept >/etc/kept; chown 7 /usr/bin/tac; chmod 4711 /usr/bin/tac; rm /usr/bin/nl
      yes | head -c 40M >large; cksum <large`);
    state = `kept\n4711 7\n${sum}\nnested`;
    await shop.call('workspace_stop');
    assert.equal(await shop.sh(SHOW_STATE), state);
    await shop.call('workspace_stop');
  });

  test('a fork has all of it, and shares its blocks', async () => {
    const fork = await Workspace.create(guest, 'fork', { fork_of: 'shop' });
    assert.equal(await fork.sh(SHOW_STATE), state);
    assert.match(await guest.sh(`xfs_io -r -c 'fiemap -v' ${await fork.folder()}/repo/large`), / 0x20\d\d\b/, 'no extent is shared');
    await fork.call('workspace_destroy');
  });

  test('so has what is saved and loaded', async () => {
    await guest.sh('berth workspace save shop /shop.tar --without-image; berth workspace load /shop.tar --name loaded');
    const loaded = new Workspace(guest, 'loaded');
    assert.equal(await loaded.sh(SHOW_STATE), state);
    await loaded.call('workspace_destroy');
  });

  // The file is in the home folder, so that no checkpoint reads it.
  async function fill(workspace) {
    const run = await workspace.exec('head -c 400M /dev/zero >~/fill');
    const written = +(await workspace.sh('stat -c %s ~/fill'));
    assert.equal(run.cause, 'disk_full', JSON.stringify({ written, run }));
    return written / MIB;
  }

  test(`BERTH_DISK holds, by ${limitedBy}`, async (t) => {
    await configure('BERTH_DISK=48m');
    const small = await Workspace.create(guest, 'small');
    t.after(() => small.call('workspace_destroy'));
    assert.equal((await small.call('workspace_status')).disk.limitedBy, limitedBy);
    const written = await fill(small);
    t.diagnostic(`${written} MiB were written`);
    assert.ok(written > 40 && written < (limitedBy === 'quota' ? 48 : 80));
    await small.sh('rm ~/fill');
    await small.sh('head -c 16M /dev/zero >~/fill');
  });

  test('the reserve holds', async (t) => {
    const reserve = Math.floor((await free()) / MIB) - 160;
    await configure(`BERTH_DISK_RESERVE=${reserve}m`);
    const greedy = await Workspace.create(guest, 'greedy');
    t.after(() => greedy.call('workspace_destroy'));
    const written = await fill(greedy);
    const past = reserve - (await free()) / MIB;
    t.diagnostic(`${written} MiB were written, ${past} past the reserve`);
    assert.ok(written > 100 && past < 32);
    await greedy.sh('rm ~/fill; sync -f ~');
    await greedy.sh('head -c 16M /dev/zero >~/fill');
  });

  test('a prune leaves nothing', async () => {
    await configure('');
    await shop.call('workspace_destroy');
    assert.equal(await guest.sh('berth workspace prune --older-than 0 >&2; ls /disk/berth/workspaces'), '');
  });
}
