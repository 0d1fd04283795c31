// What fills or empties the engine's own disk. That takes an engine of its own, on a disk in a file.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after, afterEach, test } from 'node:test';
import { Berth } from '../e2e/support/berth.js';
import { output, until } from '../e2e/support/host.js';
import { Engine } from '../e2e/support/own-engine.js';
import { importBusybox } from './support/images.js';
import { mountSmallDisk } from './support/small-disk.js';

const MIB = 1 << 20;
const RESERVE = 512 * MIB;
const OWN = process.env.BERTH_TEST_IMAGE;

const folder = join(tmpdir(), 'engine');
const disk = await mountSmallDisk(folder, { size: '3G', inodes: 200000 });
const engine = new Engine('prune', { data: join(folder, 'data') });
const berth = new Berth({ DOCKER_HOST: engine.host, BERTH_DISK_RESERVE: '512m', BERTH_KEEP_IMAGES: 'true' });
after(() => berth.close().finally(() => engine.close()).finally(() => disk.remove()));
afterEach(() => disk.release());
await engine.open(OWN);
const session = await berth.connect();

test("a task's or a hardened workstation's image cannot take the reserve through a volume", async () => {
  await importBusybox(berth.root, 'volumes', { script: 'mkdir -m 777 data', changes: ['VOLUME /data'] });
  const command = 'for i in $(seq 1000); do head -c 1048576 /dev/zero >/data/$i || exit; sleep 0.01; done';
  await session.finish('workspace_create', { name: 'safe', image: 'volumes', profile: 'hardened', network: 'none' });
  await disk.leave(RESERVE + 64 * MIB);

  assert.equal((await session.finish('task_run', { image: 'volumes', command })).cause, 'disk_full');
  assert.equal((await session.in('safe').finish('workspace_exec', { command })).cause, 'disk_full');
  assert.ok(disk.free() > RESERVE * 3 / 4, `${disk.free()} is free`);
  await session.in('safe').finish('workspace_destroy');
  await berth.output('workspace', 'prune', '--older-than', '0');
});

test('a pull is ended at the reserve, and leaves nothing', async (t) => {
  const config = join(berth.root, 'registry.yml');
  fs.writeFileSync(config, `version: 0.1\nstorage: {filesystem: {rootdirectory: ${berth.root}/registry}}\nhttp: {addr: "127.0.0.1:0"}\n`);
  const registry = spawn('nsenter', ['--net=/run/netns/berth-engine-prune', 'docker-registry', 'serve', config]);
  t.after(() => registry.kill() && once(registry, 'exit'));
  let log = '';
  registry.stderr.on('data', (chunk) => (log += chunk));
  const [, address] = await until(() => /listening on (127\.0\.0\.1:\d+)/.exec(log));

  // It is small to fetch, and large once it is unpacked.
  const image = `${address}/large`;
  await importBusybox(berth.root, image, { script: 'truncate -s 500M zeros' });
  await engine.docker('push', image);
  await engine.docker('rmi', image);

  const refusal = /cannot pull the image.*Docker engine has .* free, and Berth keeps 512 MiB free/;
  await disk.leave(RESERVE + 32 * MIB);
  log = '';
  assert.match(await session.refusal('workspace_create', { name: 'large', image }), refusal);
  assert.match(log, /GET.*\/blobs\//, 'it had begun');
  await until(() => disk.free() > RESERVE);
  assert.equal(await engine.docker('images', '--quiet', image), '');

  await disk.leave(RESERVE - 32 * MIB);
  assert.match(await session.refusal('task_run', { image, command: 'true' }), refusal);
});

test('a stopped workspace has its system after docker system prune, even with --all', async () => {
  const copies = join(berth.dataDir, 'images', 'v1');
  const copyOf = (id) => join(copies, id.replace('sha256:', ''));
  const derive = async (mark) => engine.docker('commit', '--change', `ENV MARK=${mark}`, await engine.docker('create', OWN), 'mine');
  const mine = session.in('mine');
  const SHOW = 'echo $MARK $(cat /usr/local/note); ls /usr/bin | grep -cx less; /usr/bin/env stat -c %a /usr/bin/env';

  const first = await derive('first');
  await session.finish('workspace_create', { name: 'mine', image: 'mine' });
  await mine.sh('echo kept >/usr/local/note; rm /usr/bin/less; chmod 700 /usr/bin/env');
  await mine.finish('workspace_stop');
  await derive('second');

  await engine.docker('system', 'prune', '--force', '--volumes');
  assert.equal(await mine.sh(SHOW), 'first kept\n0\n700');
  await mine.finish('workspace_stop');

  // The system of one that has moved is in an image that no registry or build can give again.
  await importBusybox(berth.root, 'small');
  await berth.output('workspace', 'create', 'moved', '--image', 'small', '--profile', 'privileged');
  await berth.output('exec', 'moved', 'echo saved >/etc/note');
  const moved = await berth.json('workspace', 'set', 'moved', '--profile', 'workstation');
  const saved = await engine.docker('inspect', '--format', '{{.Image}}', await berth.container(moved));
  await berth.output('workspace', 'stop', 'moved');

  await until(() => [first, saved].every((id) => fs.existsSync(copyOf(id))));
  const size = async (path) => Number.parseInt(await output('du', ['-sm', path]), 10);
  assert.ok(await size(copies) < await size(copyOf(first)) + 10, "the layers of Berth's own image are there once");
  await until(async () => !(await engine.docker('ps', '--quiet')));
  await engine.docker('system', 'prune', '--all', '--force', '--volumes');
  assert.equal(await engine.docker('images', '--all', '--quiet'), '');
  assert.equal(await mine.sh(SHOW), 'first kept\n0\n700');
  assert.equal(await berth.output('exec', 'moved', 'cat /etc/note'), 'saved');

  for (const name of ['mine', 'moved']) await berth.output('workspace', 'destroy', name);
  await berth.output('workspace', 'prune', '--older-than', '0');
  await until(() => fs.readdirSync(copies).length === 0);
});
