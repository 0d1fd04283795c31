// BERTH_DISK and the host's reserve. Whatever fills a disk here fills a small one in a file.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { join } from 'node:path';
import { after, afterEach, before, describe, test } from 'node:test';
import { setTimeout } from 'node:timers/promises';
import { Berth, IMPORT_TINY_IMAGE, newBerth } from '../e2e/support/berth.js';
import { docker, eventually, output, until } from '../e2e/support/host.js';
import { importBusybox, removeImages } from './support/images.js';
import { mountSmallDisk } from './support/small-disk.js';

const MIB = 1 << 20;
const LIMIT = 48 * MIB;
const RESERVE = 256 * MIB;
const OVER_LIMIT = /out of disk space.* its limit is 48 MiB \(BERTH_DISK\)\. Delete files/;
const INTO_RESERVE = /out of disk space.* Berth keeps 256 MiB free \(BERTH_DISK_RESERVE\)/;
const LONGER_THAN_ANY_PAUSE_MS = 2500;

/** Writes 400 MiB to standard output, at a speed that a busy test machine can follow. */
const FLOOD = 'for i in $(seq 400); do head -c 1048576 /dev/zero || exit; sleep 0.01; done';
const LITTER = 'for i in $(seq 2000); do mkdir $i; touch $i/{1..20}; sleep 0.01; done';
const SMALL_WRITE = 'head -c 2M /dev/zero >small && rm small';
const WITH_VOLUMES = { script: 'mkdir -m 777 one two', changes: ['VOLUME /one /two'] };

const run = (shop, command) => shop.finish('workspace_exec', { command });
const diskOf = async (shop) => (await shop.call('workspace_status')).disk;
const isFull = async (shop) => (await diskOf(shop)).freeBytes === 0;

function assertRefused(result, words) {
  assert.equal(result.cause, 'disk_full', JSON.stringify(result));
  assert.match(result.note, words);
}

/** A controller whose data folder is a disk of its own, for the tests of one suite. */
function onSmallDisk(settings, options) {
  const suite = {
    async create(name, profile = 'workstation') {
      const status = await suite.berth.json('workspace', 'create', name, '--profile', profile);
      const container = await suite.berth.container(status);
      const repo = join(suite.berth.dataDir, 'workspaces', status.workspace.id, 'repo');
      return Object.assign(suite.session.in(name), { status, container, repo });
    },
  };
  before(async () => {
    // The log of checkpoints comes and goes, and these tests count on what is free.
    suite.berth = new Berth({ BERTH_CHECKPOINTS: 'false', ...settings });
    suite.disk = await mountSmallDisk(suite.berth.dataDir, options);
    suite.session = await suite.berth.connect();
  });
  after(async () => {
    await suite.berth.close();
    await suite.disk.remove();
  });
  return suite;
}

const processesOf = async (container) =>
  (await docker('top', container, '-o', 'pid,comm')).split('\n').slice(1).map((line) => line.trim().split(/\s+/));

/** Waits for a stretch in which no thread of the container leaves a CPU, as each that woke would. */
async function untilNothingWakes(container) {
  const switches = async () => (await output('sh', ['-c', `cd /proc; for pid in $*; do grep -hs ctxt $pid/task/*/status; done; true`,
    'sh', ...(await processesOf(container)).map(([pid]) => pid)]));
  await until(async () => {
    const earlier = await switches();
    assert.match(earlier, /switches/);
    await setTimeout(LONGER_THAN_ANY_PAUSE_MS);
    return earlier === await switches();
  }, 'nothing wakes');
}

describe('a workspace with a limit', () => {
  const suite = onSmallDisk({ BERTH_DISK: '48m' });
  let shop;
  before(async () => (shop = await suite.create('shop')));
  afterEach(() => shop.sh('rm -rf /workspace/* ~/big /big /var/lib/docker/big'));

  test('its status counts all four folders, and each file once', async () => {
    await shop.sh('for at in /workspace ~ /var/lib/docker ""; do head -c 4M /dev/zero >$at/big; done; ln big again');
    const { usedBytes, freeBytes, ...rest } = await eventually(async () => {
      const disk = await diskOf(shop);
      assert.equal(Math.floor(disk.usedBytes / MIB), 16);
      return disk;
    });
    assert.equal(usedBytes + freeBytes, LIMIT);
    assert.deepEqual(rest, { totalBytes: LIMIT, limitBytes: LIMIT, limitedBy: 'watching' });
    assert.match(await suite.berth.output('status'), / 1\d(\.\d)? MiB of 48 MiB /);
  });

  test('the writer is stopped and told why, the rest goes on, and deleting gives the room back', async () => {
    const nap = await shop.exec('sleep 600', { wait_seconds: 0 });
    assertRefused(await run(shop, `{ ${FLOOD}; } >/big`), OVER_LIMIT);
    assert.equal((await shop.call('job_wait', { job_id: nap.jobId, wait_seconds: 0 })).running, true);
    await shop.call('job_stop', { job_id: nap.jobId });
    assert.match(await suite.berth.output('status'), /shop: disk: The workspace is out of disk space/);

    const unrelated = await run(shop, 'exit 3');
    assert.equal(unrelated.cause, undefined);
    assert.match(unrelated.note, OVER_LIMIT);

    assert.match(await shop.refusal('file_write', { path: 'note', content: 'x'.repeat(MIB) }), OVER_LIMIT);
    fs.writeFileSync(join(suite.berth.root, 'input', 'parcel'), Buffer.alloc(MIB, 1));
    assert.match(await shop.refusal('file_import', { source: 'parcel' }), OVER_LIMIT);
    assert.equal(await shop.sh('ls'), '');

    await shop.sh('rm /big');
    await shop.sh(SMALL_WRITE);
  });

  test('neither trying again, nor lifting the limit on a file, nor a new start lets it grow', async () => {
    assertRefused(await run(shop, `{ ${FLOOD}; } >big`), OVER_LIMIT);
    const size = async () => Number.parseInt(await output('du', ['-sB1', shop.repo]), 10);
    const earlier = await size();
    for (let round = 0; round < 6; round++) {
      if (round % 3 === 2) await shop.call('workspace_stop');
      assertRefused(await run(shop, `ulimit -f unlimited; head -c 20M /dev/zero >more${round}`), OVER_LIMIT);
    }
    assert.ok(await size() - earlier < MIB / 8);
  });

  test('what lies over 900 folders deep could be any amount, so it counts as full', async () => {
    await run(shop, `mkdir -p ${'d/'.repeat(901)}`);
    await until(() => isFull(shop));
    await shop.sh('rm -r d');
    await until(async () => !(await isFull(shop)));
  });

  test('fallocate gets what fits, at once after a deletion, and no more', async () => {
    assertRefused(await run(shop, 'fallocate -l 500M big'), /has room for only 4\d(\.\d)? MiB/);
    assertRefused(await run(shop, 'for i in $(seq 50); do fallocate -n -l 10M big || exit; mv big $i; : >big; done'), /has room for only/);
    assert.ok((await diskOf(shop)).usedBytes <= LIMIT);
    await shop.sh('rm ./*; fallocate -l 40M big');
  });

  test('allocations in memory do not add up to a refusal, however long they go on', async () => {
    await shop.sh('for i in $(seq 12); do fallocate -l 6M /dev/shm/a || exit; rm /dev/shm/a; sleep 0.4; done');
    await shop.sh('for i in 1 2; do fallocate -l 30M /dev/shm/a || exit; rm /dev/shm/a; done');
  });

  test('a file that is deleted but open counts, and one in memory does not', async () => {
    await shop.sh('exec 3>/dev/shm/held; rm /dev/shm/held; head -c 100M /dev/zero >&3; sleep 600 >/dev/null 2>&1 &');
    assert.equal(await isFull(shop), false);
    assertRefused(await run(shop, `exec 3>held; rm held; { ${FLOOD}; } >&3`), /BERTH_DISK\)/);
    await shop.sh(SMALL_WRITE);
  });

  test('empty files count, and whoever goes on making them is killed', async () => {
    const result = await run(shop, `fallocate -l 44M big; ${LITTER}`);
    assertRefused(result, OVER_LIMIT);
    assert.equal(result.exitCode, 137);
  });

  test('a nested container is stopped, and `docker system prune` works after a new start', async () => {
    await shop.sh(`${IMPORT_TINY_IMAGE} && rm -r /tmp/tiny`);
    assertRefused(await run(shop, `docker run --network none tiny sh -c '{ ${FLOOD}; } >/big'`), OVER_LIMIT);
    await shop.call('workspace_stop');
    assertRefused(await run(shop, SMALL_WRITE), OVER_LIMIT);
    await shop.sh('docker system prune --force');
    await shop.sh(SMALL_WRITE);
  });

  test('idle, nothing wakes; and a service that then writes is stopped with no agent and no controller', async () => {
    await shop.call('workspace_stop'); // dockerd is never idle
    await shop.sh('mkfifo go');
    await shop.call('service_start', { name: 'late', command: `read <go; ({ ${FLOOD}; } >big); echo $? >status; sleep 600` });
    const [agent] = (await processesOf(shop.container)).find(([, name]) => name === 'berth-agent');
    await suite.session.close();
    await suite.berth.output('stop');
    process.kill(Number(agent), 'SIGSTOP');
    await untilNothingWakes(shop.container);

    fs.writeFileSync(join(shop.repo, 'go'), '\n');
    const status = join(shop.repo, 'status');
    const code = await until(() => fs.existsSync(status) && fs.readFileSync(status, 'utf8'));
    process.kill(Number(agent), 'SIGCONT');
    await suite.berth.restart();
    suite.session = await suite.berth.connect();
    shop = Object.assign(shop, suite.session.in('shop'));
    await shop.call('service_stop', { name: 'late' });
    assert.equal(code, '153\n');
  });

  test('the workstation does not outlive its watcher, which has none of the host\'s privilege', async () => {
    const [watcher] = (await processesOf(shop.container)).find(([, name]) => name === 'berth-disk');
    assert.match(fs.readFileSync(`/proc/${watcher}/status`, 'utf8'), /^Uid:(\s+1000000000){4}$/m);
    assert.doesNotMatch(await shop.sh('cat /proc/[0-9]*/comm; true'), /berth-disk/);
    process.kill(Number(watcher), 'SIGKILL');
    await docker('wait', shop.container);
    await until(async () => !(await shop.call('workspace_status')).container.running);
  });

  test('hardened, it sleeps too, and holds for a closed folder and after everything was killed', async () => {
    const safe = await suite.create('safe', 'hardened');
    await untilNothingWakes(safe.container);
    assertRefused(await run(safe, `mkdir closed; exec >closed/big; chmod 0 closed; ${FLOOD}`), OVER_LIMIT);
    await safe.raw('workspace_exec', { command: 'kill -KILL 1; kill -STOP 1; kill -KILL -1' });
    await until(async () => !(await safe.raw('workspace_exec', { command: 'true' })).isError);
    assertRefused(await run(safe, `ulimit -f unlimited; ${SMALL_WRITE}`), OVER_LIMIT);
    await safe.sh('chmod 700 closed; rm -r closed');
    await safe.sh(SMALL_WRITE);
    assertRefused(await run(safe, 'fallocate -l 500M big'), /has room for only/);
  });

  test('hardened and offline, it holds for an image that claims to have an outer half', async (t) => {
    const image = `berth-test-claiming:${process.pid}`;
    const id = await importBusybox(suite.berth.root, image, { changes: ['ENV BERTH_INSIDE=1'] });
    t.after(() => removeImages(id));
    await suite.session.finish('workspace_create', { name: 'claiming', image, profile: 'hardened', network: 'none' });
    const claiming = suite.session.in('claiming');
    assertRefused(await run(claiming, `{ ${FLOOD}; } >big`), OVER_LIMIT);
    await claiming.sh('rm big');
    await claiming.finish('workspace_destroy');
  });

  test("hardened, its image's volumes count", async (t) => {
    const image = `berth-test-volumes:${process.pid}`;
    const id = await importBusybox(suite.berth.root, image, WITH_VOLUMES);
    t.after(() => removeImages(id));
    await suite.session.finish('workspace_create', { name: 'volumes', image, profile: 'hardened', network: 'none' });
    const volumes = suite.session.in('volumes');
    await volumes.sh('head -c 20000000 /dev/zero >/one/big');
    assertRefused(await run(volumes, 'head -c 20000000 /dev/zero >/two/big; for i in $(seq 400); do head -c 500000 /dev/zero >/two/$i || exit; sleep 0.01; done'), OVER_LIMIT);
    await volumes.finish('workspace_destroy');
  });

  test('io_uring, whose allocations no filter sees, is missing', async () => {
    const SET_UP_A_RING = `python3 -c 'import ctypes, errno; c = ctypes.CDLL(None, use_errno=True)
c.syscall(425, 1, None); print(errno.errorcode[ctypes.get_errno()])'`;
    for (const where of [shop, suite.session.in('safe')]) assert.equal(await where.sh(SET_UP_A_RING), 'ENOSYS');
  });

  test('privileged, it holds for the folders', async () => {
    const open = await suite.create('open', 'privileged');
    assertRefused(await run(open, `{ ${FLOOD}; } >~/big`), OVER_LIMIT);
    await open.sh('rm ~/big');
    await open.sh(SMALL_WRITE);
  });
});

test('a limit holds on volumes, and the owner can raise it and keep the system', async (t) => {
  const berth = newBerth({ BERTH_STORAGE: 'volume' }, t);
  const settings = join(berth.dataDir, 'berth.env');
  fs.mkdirSync(berth.dataDir);
  fs.writeFileSync(settings, 'BERTH_DISK=48m\n');
  const shop = (await berth.connect()).in('shop');
  await berth.output('workspace', 'create', 'shop');
  assertRefused(await run(shop, `{ ${FLOOD}; } >/big`), OVER_LIMIT);

  fs.writeFileSync(settings, 'BERTH_DISK=1g\n');
  await berth.output('workspace', 'upgrade', 'shop');
  await shop.sh(`test -s /big && ${SMALL_WRITE}`);
});

describe('the reserve', () => {
  const suite = onSmallDisk({ BERTH_DISK_RESERVE: '256m' }, { inodes: 16384 });
  let shop, blog;
  before(async () => ([shop, blog] = [await suite.create('shop'), await suite.create('blog')]));
  afterEach(async () => {
    suite.disk.release();
    await shop.sh('rm -rf /workspace/*');
  });

  const tick = () => blog.exec('head -c 1M /dev/zero >log; while echo tick >>log; do sleep 0.01; done', { wait_seconds: 0 });
  async function assertStillRuns({ jobId }) {
    assert.equal((await blog.call('job_wait', { job_id: jobId, wait_seconds: 0 })).running, true);
    await blog.call('job_stop', { job_id: jobId });
  }

  test('stops the workspace that fills the disk, and not its neighbour', async () => {
    await suite.disk.leave(RESERVE + 64 * MIB);
    const ticking = await tick();
    assertRefused(await run(shop, `{ ${FLOOD}; } >big`), INTO_RESERVE);
    assert.ok(suite.disk.free() > RESERVE / 2, `${suite.disk.free()} is free`);
    await blog.sh(SMALL_WRITE);
    await assertStillRuns(ticking);

    await shop.call('workspace_stop');
    assertRefused(await run(shop, SMALL_WRITE), INTO_RESERVE);
    await shop.sh('rm big');
    await shop.sh(SMALL_WRITE);
  });

  test('stops nobody when something else has taken from it, and says so', async () => {
    const ticking = await tick();
    await suite.disk.leave(RESERVE * 3 / 4);
    await blog.sh(SMALL_WRITE);
    await assertStillRuns(ticking);

    const { status } = await suite.create('late');
    assert.match(status.degraded.find(({ part }) => part === 'disk').reason, /room for only 1\d(\.\d)? MiB.*BERTH_DISK_RESERVE/);
    await suite.berth.output('workspace', 'destroy', 'late');
  });

  for (const profile of ['workstation', 'hardened']) {
    test(`${profile}: a new start gives no new share of it`, async () => {
      const again = await suite.create(`again-${profile}`, profile);
      await suite.disk.leave(RESERVE * 7 / 8);
      await again.call('workspace_stop');
      await again.sh('head -c 10M /dev/zero >first');
      await until(async () => (await diskOf(again)).freeBytes < 7 * MIB);
      await again.call('workspace_stop');
      assertRefused(await run(again, 'fallocate -l 10M second'), /room for only [56](\.\d)? MiB/);
      await again.sh('rm first; fallocate -l 10M second; rm second');
      await again.finish('workspace_destroy');
    });
  }

  test('keeps its second half from everyone, who can still start, read and delete', async () => {
    await shop.sh('echo kept >note');
    await shop.call('workspace_stop');
    await suite.disk.leave(RESERVE / 4);
    assertRefused(await run(shop, SMALL_WRITE), INTO_RESERVE);
    assert.equal(await shop.sh('cat note && rm note'), 'kept');
    const { stdout } = await suite.berth.cli(['doctor', '--json'], { env: { DOCKER_HOST: `unix://${suite.berth.root}/no-engine` } });
    assert.match(stdout, /has 6\d(\.\d)? MiB free, and Berth keeps 256 MiB free/);

    suite.disk.release();
    await shop.sh(SMALL_WRITE);
  });

  test('keeps inodes too', async () => {
    suite.disk.leaveInodes(4500);
    assertRefused(await run(shop, LITTER), INTO_RESERVE);
    assert.ok(suite.disk.freeInodes() > 0);
  });
});

describe('what the controller stores', () => {
  const suite = onSmallDisk({ BERTH_DISK_RESERVE: '64m', BERTH_STORAGE: 'volume', BERTH_MAX_TRANSFER: '100g' }, { inodes: 4096 });
  const KEPT = 64 * MIB;
  const NO_ROOM = /no room.*Berth keeps 64 MiB free.*BERTH_DISK_RESERVE/;
  let shop, exported;
  before(async () => {
    exported = join(suite.berth.dataDir, 'exported');
    fs.mkdirSync(exported);
    fs.symlinkSync(exported, suite.berth.env.BERTH_OUTPUT_DIR);
    shop = await suite.create('shop', 'hardened');
  });
  afterEach(() => suite.disk.release());

  test('an export stops at the reserve, by size, by holes or by count, and leaves nothing', async () => {
    await shop.sh('mkdir parts many; for i in $(seq 30); do head -c 1M /dev/urandom >parts/$i; done; truncate -s 1G holes; touch many/{1..4000}');
    assert.match(await shop.refusal('file_export', { path: 'many' }), NO_ROOM);
    await suite.disk.leave(KEPT + 16 * MIB);
    for (const path of ['parts', 'holes']) assert.match(await shop.refusal('file_export', { path }), NO_ROOM);
    assert.deepEqual(fs.readdirSync(exported), []);
    assert.equal((await shop.call('file_export', { path: 'parts/1' })).fileCount, 1);
  });

  test('the audit trail gets a share, and then calls are refused and no entry is lost', async () => {
    await shop.sh('echo earliest');
    await suite.disk.leave(KEPT - MIB);
    const call = () => shop.raw('job_stop', { job_id: 'none', ...Object.fromEntries([...'abcdefgh'].map((key) => [key, key.repeat(2000)])) });
    for (let calls = 0; !NO_ROOM.test((await call()).content[0].text); calls++) assert.ok(calls < 2000);
    assert.ok(suite.disk.free() > KEPT / 2);
    assert.match(await shop.refusal('workspace_exec', { command: 'touch unrecorded' }), NO_ROOM);
    assert.match(await suite.berth.output('audit', '--tool', 'workspace_exec'), /echo earliest/);
    assert.equal((await suite.berth.output('audit', '--json', '--tool', 'tools/call')).match(/has no room/g).length, 1);

    suite.disk.release();
    await shop.sh('test ! -e unrecorded');
  });
});

describe('with no setting', () => {
  const suite = onSmallDisk({ BERTH_DISK_RESERVE: undefined });

  test('a tenth of a small disk is kept free', async () => {
    const { status } = await suite.create('shop');
    const { totalBytes, freeBytes, limitBytes } = status.disk;
    assert.equal(limitBytes, undefined);
    assert.ok(Math.abs(suite.disk.free() - totalBytes / 10 - freeBytes) < 8 * MIB, JSON.stringify(status.disk));
  });
});
