// Who chooses a profile, what status says is in force, and what happens where no boundary can be built.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { Berth, newBerth, pinsOf } from '../e2e/support/berth.js';
import { proxyEngine } from '../e2e/support/engine-proxy.js';
import { docker, output, run } from '../e2e/support/host.js';
import { deriveImage, importBusybox, mountPointOf, removeImages, volumeOf } from './support/images.js';

/** Whom root inside is outside. */
const ROOT_OUTSIDE = 'read -r inside outside count </proc/self/uid_map; echo $outside';

/** All that a verb which must fail prints. */
async function failure(berth, ...args) {
  const { code, stdout, stderr } = await berth.cli(args);
  assert.notEqual(code, 0, stdout);
  return stdout + stderr;
}

async function choosing() {
  const berth = newBerth();
  const session = await berth.connect();
  const open = await berth.json('workspace', 'create', 'open', '--profile', 'privileged');

  test('the owner makes a privileged workspace, and the next one is not', async () => {
    assert.equal(open.workspace.profile, 'privileged');
    assert.match(open.workspace.boundary, /^privileged: .*root in it can reach the host$/);
    assert.equal(await session.in('open').sh(ROOT_OUTSIDE), '0');

    const { workspace } = await session.finish('workspace_create', { name: 'usual' });
    assert.equal(workspace.profile, 'workstation');
    assert.match(workspace.boundary, /^workstation: a user namespace/);
    assert.equal(await session.in('usual').sh(ROOT_OUTSIDE), '1000000000');
    assert.match(await berth.output('status'), /^Boundary +workstation: a user namespace.*\n +but for open, privileged: .*\n\n/m);
  });

  test("no assistant's tool does, over any transport", async () => {
    const args = { name: 'more', profile: 'privileged' };
    for (const client of [session, await berth.connect({ transport: 'stdio' })]) {
      assert.match(await client.refusal('workspace_create', args), /workstation, hardened/);
      for (const tool of ['admin_create', 'admin_set', 'admin_recreate']) {
        await assert.rejects(client.raw(tool, { workspace_id: 'usual', profile: 'privileged' }), /unknown tool/);
      }
    }
    assert.match(await failure(berth, 'call', 'workspace_create', JSON.stringify(args)), /workstation, hardened/);
    assert.deepEqual((await session.call('workspace_list')).map(({ name, profile }) => [name, profile]), [['open', 'privileged'], ['usual', 'workstation']]);
  });

  test("a change of profile runs nothing from the home folder, though that is first on the image's PATH", async () => {
    await session.finish('workspace_create', { name: 'planted' });
    const planted = session.in('planted');
    await planted.sh(`mkdir -p ~/.local/bin; printf '#!/bin/sh\\ntouch /workspace/ran\\n' >~/.local/bin/chown
      chmod +x ~/.local/bin/chown; touch file`);
    await berth.output('workspace', 'set', 'planted', '--profile', 'hardened');
    assert.equal(await planted.sh('find . -type f -printf "%f %U"'), 'file 1000');
  });

  test('an upgrade keeps what was changed since a workstation became privileged', async () => {
    await session.finish('workspace_create', { name: 'turned' });
    await berth.output('workspace', 'set', 'turned', '--profile', 'privileged');
    await session.in('turned').sh('echo kept >/etc/note');
    await berth.output('workspace', 'upgrade', 'turned');
    assert.equal(await session.in('turned').sh('cat /etc/note'), 'kept');
  });

  test('bad requests to set and upgrade are refused in words', async () => {
    assert.match(await failure(berth, 'workspace', 'set', 'usual'), /--profile or --network/);
    assert.match(await failure(berth, 'workspace', 'set', 'usual', '--profile', 'root'), /workstation, hardened, privileged/);
    const { jobId } = await session.in('usual').exec('sleep 600', { wait_seconds: 0 });
    assert.match(await failure(berth, 'workspace', 'set', 'usual', '--network', 'none'), /1 running job.*--force/);
    await session.call('job_stop', { job_id: jobId });
    assert.match(await failure(berth, 'workspace', 'upgrade', 'absent'), /no workspace "absent"/);
    assert.deepEqual((await berth.json('workspace', 'upgrade', 'open', '--dry-run')).map(({ name }) => name), ['open']);
  });

  test('no setting makes it the default, and hardened is a ceiling for the owner too', async (t) => {
    const mistaken = newBerth({ BERTH_PROFILE: 'privileged' }, t);
    assert.match(await failure(mistaken, 'workspace', 'list'), /BERTH_PROFILE.*`berth workspace set NAME --profile privileged`/);

    const file = join(berth.dataDir, 'berth.env');
    fs.writeFileSync(file, 'BERTH_PROFILE=hardened\n');
    t.after(() => fs.rmSync(file));
    for (const verb of [['create', 'more'], ['set', 'usual'], ['recreate', 'usual']]) {
      assert.match(await failure(berth, 'workspace', ...verb, '--profile', 'privileged'), /allows only "hardened"/);
    }
  });

  test('status goes by the container, and not by the record', async () => {
    await berth.output('stop');
    await output('sqlite3', [join(berth.dataDir, 'berth.db'), "UPDATE workspaces SET profile = 'workstation'"]);
    await berth.restart();
    const { workspace } = await session.in('open').call('workspace_status');
    assert.equal(workspace.profile, 'privileged');
    assert.match(workspace.boundary, /^privileged: .*`berth workspace upgrade` moves it/);
    assert.match(await berth.output('status'), /but for open, privileged: .*`berth workspace upgrade` moves it/);
  });
}

/** An overlay cannot hold another. This one shows what `folder` held. */
async function coverWithOverlay(berth, folder) {
  const [upper, work] = ['upper', 'work'].map((name) => fs.mkdtempSync(join(berth.root, name)));
  await output('mount', ['-t', 'overlay', '-o', `lowerdir=${folder},upperdir=${upper},workdir=${work}`, 'overlay', folder]);
}

async function refusing(t) {
  const berth = new Berth();
  const folder = join(berth.dataDir, 'workspaces');
  t.after(() => berth.close().then(() => run('umount', [folder])));
  const session = await berth.connect();
  const old = await session.finish('workspace_create', { name: 'old' });
  await session.sh('echo work >note');
  await session.finish('workspace_stop');
  await coverWithOverlay(berth, folder);
  const REASON = /cannot build the boundary: the file system of the folder \S+ cannot (map its owners|hold an overlay)/;

  await t.test('creation is refused with the reason and the choices, and leaves nothing', async () => {
    const error = await session.refusal('workspace_create', { name: 'new' });
    assert.match(error, REASON);
    assert.match(error, /BERTH_STORAGE=volume.*`berth workspace create new`.*`--profile hardened`.*`--profile privileged`/);
    assert.deepEqual((await berth.json('workspace', 'list', '--all')).map(({ name }) => name), ['old']);
    assert.deepEqual(fs.readdirSync(folder), [old.workspace.id]);
    assert.match(await docker('ps', '--all', '--quiet', '--filter', `label=berth.controller=${await berth.instance()}`), /^\w+$/);
  });

  await t.test('doctor and setup try it, and say the same', async () => {
    const findings = JSON.parse((await berth.cli(['doctor', '--json'])).stdout);
    const { outcome, detail, fix } = findings.find(({ check }) => check === 'boundary');
    assert.equal(outcome, 'failed');
    assert.match(detail, new RegExp(`^${REASON.source}`));
    assert.match(fix, /BERTH_STORAGE=volume/);
    const said = await failure(berth, 'setup');
    assert.match(said, /^Boundary +none was built$/m);
    assert.match(said, REASON);
  });

  await t.test('a workspace that exists runs nothing, until its owner chooses another profile', async () => {
    const error = await session.refusal('workspace_exec', { command: 'touch ran' });
    assert.match(error, REASON);
    assert.match(error, /`berth workspace set old`/);
    await berth.output('workspace', 'set', 'old', '--profile', 'privileged');
    assert.equal(await session.sh('ls; cat note'), 'note\nwork');

    assert.match(await failure(berth, 'workspace', 'set', 'old', '--profile', 'workstation'), /keeps its old runtime.*cannot build the boundary/);
    await berth.output('workspace', 'set', 'old', '--profile', 'hardened');
    assert.equal(await session.sh('id -u; cat note'), '1000\nwork');
  });
}

async function programs(t) {
  const [own, other] = [`berth-own:${randomUUID()}`, `other:${randomUUID()}`];
  const berth = new Berth({ BERTH_IMAGE: own });
  const images = [await deriveImage(own, 'true')];
  t.after(() => berth.close().then(() => removeImages(...images)));
  const bundle = volumeOf('bundle', images[0]);
  images.push(await importBusybox(berth.root, other, {
    script: "mkdir -p opt/berth; printf '#!/bin/sh\\ntouch /workspace/theirs' >opt/berth/berth-init; chmod +x opt/berth/berth-init",
    changes: ['ENTRYPOINT ["/opt/berth/berth-init"]'],
  }));

  let created = 0;
  const socket = join(berth.root, 'engine.sock');
  await proxyEngine(t, socket, { intercept: ({ url }) => void (created += url.includes('/containers/create')) });
  berth.env.DOCKER_HOST = `unix://${socket}`;
  const create = async (name, profile = 'workstation') => {
    await berth.output('workspace', 'create', name, '--image', other, '--profile', profile);
    assert.equal(await berth.output('exec', name, 'ls; cat /proc/1/comm'), 'berth-init');
  };

  await t.test("an image's own copy is never run, and only the first creation checks the bundle", async () => {
    await create('first', 'hardened');
    created = 0;
    for (const profile of ['workstation', 'privileged']) await create(profile, profile);
    assert.equal(created, 2);
  });

  await t.test('a bundle that was pruned, or left half filled, is filled again', async () => {
    const containers = await docker('ps', '--quiet', '--filter', `volume=${bundle}`);
    await docker('rm', '--force', ...containers.split('\n'));
    await docker('volume', 'rm', bundle);
    await docker('volume', 'create', bundle);
    fs.writeFileSync(join(await mountPointOf(bundle), 'berth-agent'), 'half');
    await create('again');
  });

  await t.test('setup prepares the image, and keeps that when its trial is gone', async () => {
    assert.match(await berth.output('setup'), /^Berth is ready[^]*^Boundary +workstation: a user namespace/m);
    assert.deepEqual(fs.readdirSync(await mountPointOf(volumeOf('owners', images[0]))), ['v1']);
  });

  await t.test('an image from before the boundary is named, with the fix', async () => {
    images.push(await deriveImage(own, 'rm /opt/berth/berth-outer'));
    assert.match(await failure(berth, 'workspace', 'create', 'late', '--image', other), /from an older version.*`berth setup`/);
    assert.equal((await pinsOf(await berth.instance())).length, 1);
  });
}

describe('profiles', { concurrency: 2 }, () => {
  describe('choosing one', { concurrency: 1 }, choosing);
  test('where the boundary cannot be built', refusing);
  test("Berth's own programs", programs);
});
