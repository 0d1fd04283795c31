// A workstation's system: what it outlives, when it is set aside, and the image that it keeps.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import { join } from 'node:path';
import { after, describe, test } from 'node:test';
import { Berth, pinsOf } from '../e2e/support/berth.js';
import { docker, output, until } from '../e2e/support/host.js';
import { hasImage, hasVolume, importBusybox, mountPointOf, removeImages, volumeOf } from './support/images.js';

/** A workspace on an image of its own, with "mine" in /etc/note. */
async function start(cleanUp, settings) {
  const berth = new Berth(settings);
  const tag = `system-test:${randomUUID()}`;
  const images = [];
  cleanUp(() => berth.close().then(() => removeImages(...images)));
  const release = async (options) => images[images.push(await importBusybox(berth.root, tag, options)) - 1];

  const image = await release();
  const session = await berth.connect();
  const status = await session.finish('workspace_create', { image: tag });
  await session.sh('echo mine >/etc/note; rm /bin/vi; echo work >note');
  const removeContainer = async () => {
    await docker('rm', '--force', await berth.container(status));
    await until(async () => (await session.call('workspace_status')).container.status === 'missing');
  };
  return { berth, session, status, tag, image, release, removeContainer };
}

const SHOW = 'cat /release /etc/note note; test ! -e /bin/vi';
const FIRST = '1\nmine\nwork';

async function lifeOfASystem(BERTH_STORAGE) {
  const { berth, session, status, image, release, removeContainer } = await start(after, { BERTH_STORAGE });
  const folder = BERTH_STORAGE === 'bind'
    ? join(berth.dataDir, 'workspaces', status.workspace.id, 'system')
    : await mountPointOf(`berth-${status.workspace.id}-system`);
  const systems = () => fs.readdirSync(join(folder, 'v1'));
  const pins = async () => (await pinsOf(await berth.instance())).map((pin) => `sha256:${pin.split('-').at(-1)}`);
  const prune = (...args) => berth.json('workspace', 'prune', ...args);
  const [first] = systems();
  let newer;

  test('it outlives its container, a newer image of that name, and a pruning of the engine', async () => {
    assert.match(first, /^20\d{6}-\d{6}-[0-9a-f]{4}$/);
    newer = await release({ release: '2' });
    await removeContainer();
    const label = await docker('inspect', '--format', '{{index .Config.Labels "berth.test.unique"}}', image);
    await docker('image', 'prune', '--force', '--filter', `label=berth.test.unique=${label}`);
    await docker('volume', 'rm', volumeOf('owners', image));

    const run = await session.exec(SHOW);
    assert.deepEqual([run.stdout.trim(), run.exitCode], [FIRST, 0]);
    assert.match(run.notice, /had no runtime.*its system are kept/);
    assert.deepEqual(await pins(), [image]);
    assert.ok(!(await session.call('image_list')).some(({ name }) => name.startsWith('berth-pinned')));
  });

  test('an upgrade and a change of network keep it', async () => {
    const before = await berth.container(status);
    assert.deepEqual((await berth.json('workspace', 'upgrade', 'default')).map(({ outcome, system }) => [outcome, system]), [['upgraded', undefined]]);
    assert.notEqual(await berth.container(status), before);
    assert.equal(await session.sh(SHOW), FIRST);

    const { workspace } = await berth.json('workspace', 'set', 'default', '--network', 'none');
    assert.deepEqual([workspace.network, workspace.system], ['none', undefined]);
    assert.equal(await session.sh(`ip route; ${SHOW}`), FIRST);
  });

  test('another profile leaves it unused and says so, and it is there on the way back', async () => {
    assert.match(await berth.output('workspace', 'set', 'default', '--profile', 'hardened'), /system is kept but not in use/);
    assert.equal(await session.sh('cat /release note; test ! -e /etc/note'), '1\nwork');
    await berth.output('workspace', 'set', 'default', '--profile', 'privileged');
    await session.sh('test ! -e /etc/note; echo privileged >/etc/note');
    const said = await berth.output('workspace', 'set', 'default', '--profile', 'workstation');
    assert.match(said, /system that it last had with this profile\. What was changed meanwhile.*is set aside in the image sha256:/);
    assert.equal(await session.sh(SHOW), FIRST);

    const [{ path, savedImage }] = (await session.call('workspace_status')).workspace.oldSystems;
    assert.equal(path, undefined);
    assert.equal(await docker('run', '--rm', '--network', 'none', savedImage, 'cat', '/etc/note'), 'privileged');
    await prune('--older-than', '0');
    assert.deepEqual([await hasImage(savedImage), await session.sh(SHOW)], [false, FIRST]);
  });

  test('a recreation that fails goes back to it, and leaves no system, pin or volume', async (t) => {
    const tag = `system-test:${randomUUID()}`;
    const broken = await importBusybox(berth.root, tag, { script: 'mkdir -p opt home; ln -s /opt/berth home/agent' }); // that hides init
    t.after(() => removeImages(broken));
    assert.match(await session.refusal('workspace_recreate_runtime', { image: tag }), /keeps its old runtime/);
    assert.equal(await session.sh(`${SHOW}; test ! -e /run/berth/old-systems`), FIRST);
    assert.deepEqual([systems(), await pins(), await hasVolume(volumeOf('owners', broken))], [[first], [image], false]);
  });

  test('a recreation gives a fresh one on the newer image, and the old one can be read', async () => {
    const path = `/run/berth/old-systems/${first}`;
    await session.sh('chmod 600 /release');
    const { workspace } = await session.finish('workspace_recreate_runtime');
    assert.ok(workspace.system.includes(`set aside until the owner prunes it: its files are in ${path}`), workspace.system);
    assert.deepEqual((await session.call('workspace_status')).workspace.oldSystems.map((old) => old.path), [path]);
    assert.equal(await session.sh(`cat /release ${path}/etc/note note; test ! -e /etc/note -a -e /bin/vi`), '2\nmine\nwork');
    assert.equal(await session.sh(`test -c ${path}/bin/vi && od -An -tx1 ${path}/release`), '00 00', 'as the manual says');
    assert.match((await session.exec(`touch ${path}/etc/note`)).stderr, /Read-only file system/);
    assert.deepEqual([await pins(), await hasImage(image), await hasVolume(volumeOf('owners', image))], [[newer], false, false]);
  });

  test('prune deletes the old one when it is old enough, and then all with its workspace', async () => {
    await session.sh('echo second >/etc/note');
    assert.deepEqual(await prune(), []);
    assert.equal((await prune('--older-than', '0', '--dry-run'))[0].outcome, `would delete its old system ${first}`);
    assert.ok(systems().includes(first));
    assert.equal((await prune('--older-than', '0'))[0].outcome, `deleted its old system ${first}`);
    assert.deepEqual([systems().length, systems().includes(first)], [1, false]);
    assert.equal((await session.call('workspace_status')).workspace.oldSystems, undefined);

    await berth.output('workspace', 'destroy', 'default');
    await berth.output('workspace', 'restore', 'default');
    assert.equal(await session.sh('cat /etc/note'), 'second');
    await berth.output('workspace', 'destroy', 'default');
    assert.ok(await hasVolume(volumeOf('owners', newer)));
    await prune('--older-than', '0');
    assert.deepEqual([fs.existsSync(folder), await pins(), await hasVolume(volumeOf('owners', newer))], [false, [], false]);
    assert.ok(await hasImage(newer), 'it has a name of its own');
  });
}

describe('a system', { concurrency: 2 }, () => {
  for (const storage of ['bind', 'volume']) describe(`in ${storage} storage`, { concurrency: 1 }, () => lifeOfASystem(storage));

  test('whose image is gone is refused, and works again once that is back', async (t) => {
    const { berth, session, tag, image, release, removeContainer } = await start(t.after.bind(t));
    const saved = join(berth.root, 'image.tar');
    await docker('save', '--output', saved, image);
    await removeContainer();
    await release({ release: '2' });
    await docker('image', 'rm', '--force', image);

    const error = await session.refusal('workspace_exec', { command: 'true' });
    assert.ok(error.includes(`fits only the image that it was made on (${tag}, ${image.slice(7, 19)})`), error);
    await docker('load', '--input', saved);
    assert.equal(await session.sh(SHOW), FIRST);
    assert.equal((await pinsOf(await berth.instance())).length, 1);
  });

  test('waits for its image to be prepared, and says so; no other workspace may have a copy of it', async (t) => {
    const { berth, session, status, tag, release } = await start(t.after.bind(t));
    const owners = volumeOf('owners', await release());
    await docker('volume', 'create', owners);

    // As another workstation does while it prepares that image.
    async function waitsOut(tool, args) {
      const other = spawn('flock', [await mountPointOf(owners), 'sh', '-c', 'echo locked; cat']);
      t.after(() => other.stdin.end());
      await once(other.stdout, 'data');
      const onprogress = ({ message }) => message === `Preparing the image ${tag} for its first use` && other.stdin.end();
      await session.finish(tool, args, { onprogress });
      assert.ok(other.stdin.writableEnded);
    }
    await waitsOut('workspace_create', { name: 'patient', image: tag });

    // With the image prepared, a later runtime can be as slow, over its first walk of the folders.
    await waitsOut('workspace_recreate_runtime', { workspace_id: 'patient' });

    const copy = await docker('commit', await berth.container(status));
    const error = await session.refusal('workspace_create', { name: 'copy', image: copy }).finally(() => removeImages(copy));
    assert.match(error, /holds a workspace's own system/);
  });

  test('whose folder is gone is missing storage, but a workspace that never had one gets one', async (t) => {
    const { berth, session, status } = await start(t.after.bind(t));
    const folder = join(berth.dataDir, 'workspaces', status.workspace.id, 'system');
    await session.finish('workspace_stop');
    fs.rmSync(folder, { recursive: true });
    assert.ok((await session.refusal('workspace_exec', { command: 'true' })).includes(`its system should be the folder ${folder}`));
    assert.ok(!fs.existsSync(folder));
    const { workspace } = await berth.json('workspace', 'recreate', '--make-missing');
    assert.deepEqual([workspace.system, workspace.oldSystems], [undefined, undefined]);

    await berth.output('workspace', 'destroy', 'default');
    await berth.output('stop');
    await output('sqlite3', [join(berth.dataDir, 'berth.db'), 'UPDATE workspaces SET system = NULL, image_id = NULL']);
    fs.rmSync(folder, { recursive: true });
    await berth.output('workspace', 'restore', 'default');
    assert.equal(await berth.output('exec', 'default', 'cat note'), 'work');
    assert.equal(fs.readdirSync(join(folder, 'v1')).length, 1);
  });
});
