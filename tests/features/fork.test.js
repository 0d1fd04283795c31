// workspace_create with fork_of: what a fork has, what it may not have, and what a kill leaves.
import assert from 'node:assert/strict';
import { randomBytes, randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after, describe, test } from 'node:test';
import { importBusybox, removeImages } from '../boundary/support/images.js';
import { Berth, IMPORT_TINY_IMAGE, newBerth } from '../e2e/support/berth.js';
import { docker, output, until } from '../e2e/support/host.js';
import { CHANGED_BUSYBOX, CHANGE_BUSYBOX, ROOT_OUTSIDE, SHOW_BUSYBOX, furnish, survey, untilOnly } from './support/copies.js';

const image = `fork-test:${randomUUID()}`;
const imageId = await importBusybox(tmpdir(), image);
after(() => removeImages(imageId));

async function startBusybox(berth, args = {}) {
  const session = await berth.connect();
  const status = await session.finish('workspace_create', { name: 'shop', image, ...args });
  return { session, status, shop: session.in('shop') };
}

describe('forks', { concurrency: 2 }, () => {
  test('a fork has the whole machine and none of its grants, and the source works on', async (t) => {
    const berth = newBerth({}, t);
    const session = await berth.connect();
    await berth.json('workspace', 'create', 'shop', '--memory', '1g', '--static-mcp', 'none');
    const [shop, fork] = [session.in('shop'), session.in('shop-fork')];
    const before = await furnish(shop);
    await shop.sh(`${IMPORT_TINY_IMAGE}; docker run --name old -v data:/data tiny sh -c 'echo stored >/data/note; rm /bin/vi'; docker commit old less`);
    await shop.call('service_start', { name: 'web', command: 'touch /run/web; exec sleep 600' });
    await shop.call('port_expose', { port: 3000 });
    await berth.json('network', 'allow', 'shop', '10.9.9.9:80');
    const shell = await shop.exec('bash --norc -i', { tty: true, wait_seconds: 0 });
    await session.call('job_input', { job_id: shell.jobId, text: 'sh -c "touch /run/waits; read line"; echo status=$?; exit\n', wait_seconds: 0 });
    await until(async () => (await shop.exec('test -e /run/waits')).exitCode === 0);

    const { workspace, notes, ...status } = await session.finish('workspace_create', { fork_of: 'shop' });
    assert.deepEqual([workspace.name, workspace.profile, workspace.memory], ['shop-fork', 'workstation', '1 GiB']);
    assert.match(notes.join(' '), /secrets and MCP servers are not copied.*can attach none itself/);
    assert.equal(await survey(fork), before);
    assert.equal(await fork.sh('docker run --rm -v data:/data less sh -c "cat /data/note; test ! -e /bin/vi"'), 'stored');
    await until(async () => (await fork.exec('test -e /run/web')).exitCode === 0);
    assert.doesNotMatch(JSON.stringify([status, await berth.json('network', 'ls', 'shop-fork')]), /:3000|10\.9\.9\.9/);

    const ended = await session.finish('job_input', { job_id: shell.jobId, text: 'go\n' });
    assert.match(JSON.stringify(ended), /status=0/, 'its shell never saw the job stop');
    await fork.sh('echo changed | tee /srv/odd/large >odd/large; rm -r ~/odd');
    assert.equal(await survey(shop), before);
    assert.equal((await session.finish('workspace_create', { fork_of: 'shop' })).workspace.id, workspace.id);
    assert.match(await session.refusal('workspace_create', { name: 'shop', fork_of: 'shop-fork' }), /different fork_of/);
  });

  test('a fork gets no more than its source or the ceilings, on volumes too', async (t) => {
    const berth = newBerth({ BERTH_STORAGE: 'volume' }, t);
    const { session, shop } = await startBusybox(berth, { network: 'none', memory: '512m', cpus: 0.5 });
    const refusal = (args) => session.refusal('workspace_create', { name: 'more', fork_of: 'shop', ...args });
    await shop.sh(CHANGE_BUSYBOX);
    await shop.finish('workspace_stop');

    const { workspace } = await berth.json('workspace', 'create', 'second', '--fork-of', 'shop');
    assert.deepEqual([workspace.network, workspace.memory, workspace.cpus, workspace.storage], ['none', '512 MiB', 0.5, 'volume']);
    assert.equal(await session.in('second').sh(SHOW_BUSYBOX), CHANGED_BUSYBOX);
    assert.equal((await shop.call('workspace_status')).workspace.state, 'stopped');

    for (const more of [{ network: 'bridge' }, { network: 'allowlist' }, { memory: '1g' }, { cpus: 1 }]) assert.match(await refusal(more), /no more than shop has/);
    for (const other of [{ image }, { repository_url: 'github.com/acme/shop' }, { static_mcp: ['none'] }])
      assert.match(await refusal(other), /does not go with fork_of/);
    assert.match(await refusal({ fork_of: 'absent' }), /no workspace "absent"/);
    assert.match((await berth.cli(['workspace', 'create', 'more', '--fork-of', 'shop', '--profile', 'privileged'])).stderr, /never privileged/);
    const confined = await berth.connect({ transport: 'stdio', args: ['--workspace', 'mine'] });
    assert.match(await confined.refusal('workspace_create', { fork_of: 'shop' }), /mine/);

    await session.finish('workspace_create', { name: 'tight', fork_of: 'second', profile: 'hardened' });
    assert.equal(await session.in('tight').sh('echo more >>note; cat note; id -u'), 'work\nmore\n1000');
    assert.match(await refusal({ fork_of: 'tight', profile: 'workstation' }), /no more than tight has/);
    assert.equal((await session.finish('workspace_create', { fork_of: 'tight' })).workspace.profile, 'hardened');

    await berth.output('stop');
    const ceilings = { BERTH_MEMORY: '256m', BERTH_ALLOWED_IMAGES: 'other' };
    Object.assign(berth.env, ceilings);
    assert.match((await berth.cli(['workspace', 'create', 'more', '--fork-of', 'shop'])).stderr, /BERTH_ALLOWED_IMAGES/);
    await berth.output('stop');
    berth.env.BERTH_ALLOWED_IMAGES = 'fork-test';
    assert.equal((await berth.json('workspace', 'create', 'less', '--fork-of', 'shop')).workspace.memory, '256 MiB');
    await untilOnly(berth, 'shop', 'second', 'tight', 'tight-fork', 'less');
  });

  test("a privileged workspace's fork is behind the boundary, with its system and without its devices", async (t) => {
    const berth = newBerth({}, t);
    await berth.json('workspace', 'create', 'shop', '--image', image, '--profile', 'privileged');
    const session = await berth.connect();
    await session.in('shop').sh(`${CHANGE_BUSYBOX}; mknod null c 1 3; mknod /etc/null c 1 3`);

    const { workspace, notes } = await session.finish('workspace_create', { fork_of: 'shop' });
    assert.equal(workspace.profile, 'workstation');
    assert.ok(notes.includes('Left out workspace/null: a device node.'), notes.join(' '));
    const seen = await session.in('shop-fork').sh(`set -e; ${ROOT_OUTSIDE}; ${SHOW_BUSYBOX}; test ! -e null; test ! -e /etc/null`);
    assert.equal(seen, `1000000000\n${CHANGED_BUSYBOX}`);
  });

  test('a kill of the controller leaves nothing of a fork that is not whole', async (t) => {
    const berth = newBerth({}, t);
    const { shop, status } = await startBusybox(berth);
    await shop.sh(CHANGE_BUSYBOX);

    // The copy cannot get past its pause while the source's agent does not answer.
    const container = await berth.container(status);
    await docker('pause', container);
    const creation = berth.cli(['workspace', 'create', '--fork-of', 'shop']);
    const running = ['ps', '--quiet', '--filter', `label=berth.controller=${await berth.instance()}`, '--filter', 'status=running'];
    await until(() => docker(...running));
    process.kill(berth.pid, 'SIGKILL');
    assert.notEqual((await creation).code, 0);
    await until(async () => !(await docker(...running)), 'the copier ends by itself');
    await docker('unpause', container);

    await untilOnly(berth, 'shop');
    await berth.json('workspace', 'create', '--fork-of', 'shop');
    assert.equal(await berth.output('exec', 'shop-fork', SHOW_BUSYBOX), CHANGED_BUSYBOX);
  });

  test('a fork shares blocks where the file system can, and keeps to the limit and the reserve', async (t) => {
    const MIB = 1024 * 1024;
    const disk = fs.mkdtempSync(join(tmpdir(), 'xfs-'));
    await output('sh', ['-ec', `truncate -s 400M ${disk}.img; mkfs.xfs -q ${disk}.img; mount -o loop ${disk}.img ${disk}; rm ${disk}.img`]);
    const berth = new Berth({ BERTH_DATA_DIR: join(disk, 'data') });
    t.after(() => berth.close().finally(() => output('umount', ['--lazy', disk])));
    const free = () => fs.statfsSync(disk).bavail * fs.statfsSync(disk).bsize;
    const { session, shop, status } = await startBusybox(berth);
    await shop.sh(CHANGE_BUSYBOX);
    fs.writeFileSync(join(berth.dataDir, 'workspaces', status.workspace.id, 'repo/large'), randomBytes(80 * MIB), { flush: true });

    const before = free();
    await session.finish('workspace_create', { fork_of: 'shop' });
    assert.ok(before - free() < 20 * MIB, `it took ${before - free()} bytes`);
    assert.equal(await session.in('shop-fork').sh('md5sum large'), await shop.sh('md5sum large'));

    for (const [setting, value] of [['BERTH_DISK', '70m'], ['BERTH_DISK_RESERVE', '390m']]) {
      await berth.output('stop');
      const refused = await berth.cli(['workspace', 'create', 'more', '--fork-of', 'shop'], { env: { [setting]: value } });
      assert.match(refused.stderr, new RegExp(`${setting}\\b`));
    }
    await berth.output('stop');
    await untilOnly(berth, 'shop', 'shop-fork');
  });
});
