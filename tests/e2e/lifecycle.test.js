// Workstations over time: idling, upgrades, adoption, other images and other storage.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { IMPORT_TINY_IMAGE, newBerth } from './support/berth.js';
import { docker, output, run, until } from './support/host.js';

const stateOf = async (session, name) =>
  (await session.call('workspace_list')).find((workspace) => workspace.name === name).state;

function write(path, content) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
}

/** An image of busybox alone, whose own user, entry point and stop signal must be overridden. */
async function importBusybox(t, root, tag) {
  const changes = ['USER 405', 'ENTRYPOINT ["/bin/false"]', 'STOPSIGNAL SIGWINCH'].map((change) => `--change '${change}'`);
  await output('sh', ['-ec', `mkdir -p busybox/bin; cp /bin/busybox busybox/bin; chroot busybox /bin/busybox --install /bin
    tar -C busybox -c . | docker import ${changes.join(' ')} - ${tag}`], { cwd: root });
  t.after(() => run('docker', ['rmi', tag]));
}

test('an idle workstation stops, a busy one does not, and only so many run', async (t) => {
  const session = await newBerth({ BERTH_IDLE_STOP: '2s', BERTH_MAX_ACTIVE: '2' }, t).connect();
  const { jobId } = await session.exec('sleep 600', { wait_seconds: 0 });
  await session.finish('workspace_create', { name: 'idle' });
  const keptBusy = await session.in('idle').exec('sleep 600', { wait_seconds: 0 });
  assert.match(await session.refusal('workspace_create', { name: 'third' }), /allows 2 running.*default, idle/);

  await session.call('job_stop', { job_id: keptBusy.jobId });
  await until(async () => (await stateOf(session, 'idle')) === 'stopped');
  assert.equal((await session.call('job_wait', { job_id: jobId, wait_seconds: 0 })).running, true);
  assert.match((await session.in('idle').exec('true')).notice, /has been started/);
});

test("an upgrade replaces Berth's programs alone, and a failed one keeps the old runtime", async (t) => {
  const tag = `berth-upgrade:${randomUUID()}`;
  const berth = newBerth({ BERTH_IMAGE: tag, BERTH_STORAGE: 'volume' }, t);
  const release = async (script) => {
    const id = await docker('create', process.env.BERTH_TEST_IMAGE, 'sh', '-c', script);
    await docker('start', '--attach', id);
    const image = await docker('commit', '--change', 'CMD []', id, tag);
    await docker('rm', id);
    t.after(() => run('docker', ['rmi', '--force', image]));
  };
  await docker('tag', process.env.BERTH_TEST_IMAGE, tag);
  const session = await berth.connect();
  await session.sh('echo kept > note; echo home > ~/note; echo old > /etc/runtime');
  assert.ok(!existsSync(join(berth.dataDir, 'workspaces')));
  assert.equal((await berth.json('workspace', 'upgrade', '--dry-run'))[0].outcome, 'would upgrade');

  await release('rm /opt/berth/berth-init');
  const failed = await berth.cli(['workspace', 'upgrade']);
  assert.equal(failed.code, 1);
  assert.match(failed.stdout, /failed +default keeps its old runtime/);
  assert.equal(await session.sh('cat /etc/runtime'), 'old');

  await release('echo 2 | tee /opt/berth/release /etc/release');
  await session.finish('workspace_stop');
  assert.equal((await berth.json('workspace', 'upgrade'))[0].outcome, 'upgraded');
  assert.equal(await stateOf(session, 'default'), 'stopped');
  assert.equal(await session.sh('cat /opt/berth/release note ~/note /etc/runtime; test ! -e /etc/release'), '2\nkept\nhome\nold');

  const { workspace_id: id } = await session.finish('workspace_destroy', { workspace_id: 'default' });
  await berth.output('workspace', 'prune', '--older-than', '0');
  assert.equal(await docker('volume', 'ls', '--quiet', '--filter', `name=${id}`), '');
});

test('any Linux image is a workstation', async (t) => {
  const tag = `busybox-only:${randomUUID()}`;
  const debian = process.env.BERTH_TEST_BASE_IMAGE;
  const berth = newBerth({ BERTH_ALLOWED_IMAGES: `busybox-only, ${debian}` }, t);
  await importBusybox(t, berth.root, tag);
  const session = await berth.connect();
  const images = await session.call('image_list');
  assert.ok(images.every(({ name, bytes }) => bytes > 0 && /^busybox-only:|^berth-(test|debian):/.test(name)));
  assert.deepEqual(images.filter((image) => image.default).map(({ name }) => name), [berth.env.BERTH_IMAGE]);
  assert.ok(images.some(({ name }) => name === tag));

  const status = await session.finish('workspace_create', { image: tag });
  assert.equal(status.docker.state, 'absent');
  await session.call('file_write', { path: 'note', content: 'kept\n' });
  assert.equal(await session.sh('id -u; cat note; test ! -e /bin/bash'), '0\nkept');
  assert.match(await session.refusal('git_diff'), /git/);

  await session.finish('workspace_recreate_runtime', { image: debian });
  assert.equal(await session.sh('cat note; . /etc/os-release; echo $ID'), 'kept\ndebian');
  assert.notEqual((await session.exec('touch /opt/berth/x')).exitCode, 0);
});

test('a missing image is pulled, with progress', async (t) => {
  const berth = newBerth({}, t);
  const config = join(berth.root, 'registry.yml');
  write(config, `version: 0.1\nstorage: {filesystem: {rootdirectory: ${berth.root}/registry}}\nhttp: {addr: "127.0.0.1:0"}\n`);
  const registry = spawn('nsenter', [`--net=${process.env.BERTH_TEST_NETNS}`, 'docker-registry', 'serve', config]);
  t.after(() => registry.kill() && once(registry, 'exit'));
  let log = '';
  registry.stderr.on('data', (chunk) => (log += chunk));
  const [, address] = await until(() => /listening on (127\.0\.0\.1:\d+)/.exec(log));

  const image = `${address}/busybox`;
  await importBusybox(t, berth.root, image);
  await docker('push', image);
  await docker('rmi', image);
  const session = await berth.connect();
  const progress = [];
  await session.finish('workspace_create', { image }, { onprogress: ({ message }) => progress.push(message) });
  assert.match(progress[0], /^Pulling 127\.0\.0\.1/);
  assert.equal(await session.sh('echo pulled'), 'pulled');
  assert.match(await session.refusal('workspace_create', { name: 'x', image: `${address}/none` }), /cannot pull.*manifest unknown/);
});

test("Cloud Sandbox's workspaces are adopted where they lie, with their images", async (t) => {
  // Its nested images lie in a vfs store, which is made here by a workstation set up the same way.
  const earlier = newBerth({ INNER_DOCKER_STORAGE_DRIVER: 'vfs' }, t);
  const maker = await earlier.connect();
  await maker.sh(`echo kept > note; mkdir ~/.kube; echo mine > ~/.kube/config; ${IMPORT_TINY_IMAGE}`);
  const { workspace_id: id } = await maker.finish('workspace_destroy', { workspace_id: 'default' });
  const [bare, broken] = [randomUUID(), randomUUID()];
  const file = (path, content) => write(join(earlier.dataDir, path), content);
  const repositoryUrl = 'https://example.invalid/acme/shop.git';
  const createdAt = '2025-03-01T10:00:00.000Z';
  file(`workspaces/${id}/workspace.json`, JSON.stringify({ id, repositoryUrl, requestedBranch: null, resolvedBranch: 'fix/cart', createdAt }));
  file(`workspaces/${bare}/workspace.json`, `\ufeff${JSON.stringify({ id: bare, repositoryUrl: null, profile: 'privileged', privileged: true })}\r\n`);
  file(`workspaces/${bare}/repo/note`, 'from 0.1');
  file(`workspaces/${broken}/workspace.json`, '{"id":');
  file('shared-auth/aws/config', 'aws');
  file('shared-auth/.kube/config', 'shared');

  const berth = newBerth({}, t);
  const adopt = async () => {
    const { code, stdout } = await berth.cli(['workspace', 'import', earlier.dataDir, '--logins', '--json']);
    assert.equal(code, 1, 'one of them is broken');
    return Object.fromEntries(JSON.parse(stdout).map((line) => [line.id, line.outcome]));
  };
  assert.match((await berth.cli(['workspace', 'import', earlier.dataDir, '--profile', 'privileged'])).stderr, /--profile/);
  const asked = await berth.cli(['call', 'admin_import', JSON.stringify({ folder: earlier.dataDir, profile: 'privileged' })]);
  assert.match(asked.stdout, /"error":.*profile/);
  assert.deepEqual(await adopt(), { [id]: 'adopted', [bare]: 'adopted', [broken]: 'failed' });
  assert.equal((await adopt())[id], 'adopted before');

  const session = await berth.connect();
  const shop = session.in('shop-fix-cart');
  assert.equal(await shop.sh('cat note ~/.kube/config ~/.aws/config'), 'kept\nmine\naws');
  assert.equal(await shop.sh('docker run --rm tiny echo still here'), 'still here');
  const { workspace } = await shop.call('workspace_status');
  assert.deepEqual([workspace.id, workspace.repository_url, workspace.created_at], [id, repositoryUrl, createdAt]);
  assert.equal(await session.in(bare).sh('cat note'), 'from 0.1');

  // That product ran each of them privileged, and one record says so.
  for (const adopted of [shop, session.in(bare)]) {
    assert.equal((await adopted.call('workspace_status')).workspace.profile, 'workstation');
    assert.equal(await adopted.sh('read -r _ outside _ </proc/self/uid_map; echo $outside'), '1000000000');
  }
});

test("an agent on a Unix socket is attached, and the owner's AGENTS.md reaches the assistant", async (t) => {
  const berth = newBerth({}, t);
  const socket = join(berth.root, 'agent.sock');
  const attach = () => berth.cli(['workspace', 'attach', `unix:${socket}`, '--name', 'machine']);
  assert.match((await attach()).stderr, /nothing answers at unix:/);

  const env = { ...process.env, HOME: berth.root, BERTH_WORKSPACE_DIR: berth.root };
  const agent = spawn(join(process.env.BERTH_TEST_BIN, 'berth-agent'), ['serve', '--socket', socket], { env });
  t.after(() => agent.kill() && once(agent, 'exit'));
  await until(async () => (await attach()).code === 0);
  write(join(berth.dataDir, 'AGENTS.md'), 'Use tabs.\n');

  const session = await berth.connect();
  assert.equal(await session.sh('pwd'), berth.root);
  assert.equal((await session.call('workspace_status')).instructions, 'Use tabs.\n');
  assert.match(await session.refusal('workspace_recreate_runtime'), /Berth did not make/);
  await session.call('workspace_destroy', { workspace_id: 'machine' });
  assert.equal(agent.exitCode, null);
});
