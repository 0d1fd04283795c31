// Workspaces of the release move behind the boundary at their next start, with all that they had.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { hasImage, hasVolume, importBusybox, removeImages, volumeOf } from '../boundary/support/images.js';
import { IMPORT_TINY_IMAGE, pinsOf } from '../e2e/support/berth.js';
import { docker, eventually, output, run, until } from '../e2e/support/host.js';
import { GIVE_CAPABILITY, installPackage, Upgradable } from './support/versions.js';

const PLACES = '/workspace/files /home/agent/files /usr/local/files';
const CHANGE_ALL = `set -e
for place in ${PLACES}; do
  mkdir -p $place/shared; cd $place; cp /bin/busybox id; cp /bin/cat capable; echo private >private; ln private also; ln -s private link
  chown 70:71 id; chmod 6755 id; chown 100000:100000 private; chmod 600 private; chown -h 1000 link; chmod 3777 shared
  ${GIVE_CAPABILITY} capable
done
echo changed >>/etc/issue; rm /etc/issue.net; echo changed >/usr/share/base-files/motd; rm /usr/bin/yes
rm -r /usr/share/common-licenses; mkdir /usr/share/common-licenses; touch /usr/share/common-licenses/new
echo 'echo ran >>~/runs' >~/.config/berth/setup.sh`;
const DESCRIBE_ALL = `find ${PLACES} /etc/issue* /usr/share/common-licenses /usr/bin/y* -printf '%p %y %U:%G %m %l\\n' | sort
cat /etc/issue /usr/share/base-files/motd /usr/share/hello
for place in ${PLACES}; do
  cat $place/also; stat -c %Y $place/private
  setpriv --reuid 1000 --regid 1000 --clear-groups sh -c "$place/capable /proc/self/status | grep CapEff"
done`;
const SMALL_CHANGE = 'echo work >note; echo system >/etc/note';

const berth = new Upgradable();
const SMALL = `small:${randomUUID()}`;
const small = await importBusybox(berth.root, SMALL, { script: 'mkdir -p var/data', changes: ['ENV OWN=value', 'VOLUME /var/data'] });
const covered = [];
after(async () => {
  for (const folder of covered) await run('umount', [folder]);
  await removeImages(small);
});

berth.env.BERTH_STORAGE = 'volume';
await berth.output('workspace', 'create', 'volume', '--image', SMALL);
await berth.output('stop');
delete berth.env.BERTH_STORAGE;

const adoptedId = randomUUID();
const adoptedFolder = join(berth.root, 'earlier', 'workspaces', adoptedId);
for (const name of ['repo', 'home', 'docker']) fs.mkdirSync(join(adoptedFolder, name), { recursive: true });
fs.writeFileSync(join(adoptedFolder, 'workspace.json'), JSON.stringify({ id: adoptedId }));
await berth.output('workspace', 'import', join(berth.root, 'earlier'));

const client = await berth.connect();
const shop = client.in('shop');
await berth.output('workspace', 'create', 'shop');
await berth.output('workspace', 'create', 'hardened', '--profile', 'hardened');
for (const name of ['running', 'removed', 'destroyed', 'refused']) await berth.output('workspace', 'create', name, '--image', SMALL);
for (const name of ['imported', 'volume', 'running', 'removed', 'destroyed', 'refused']) await client.in(name).sh(SMALL_CHANGE);
await client.in('hardened').sh('echo work >note');
await client.in('volume').sh('echo declared >/var/data/file; chown 70 /var/data/file');
await client.in('imported').sh(IMPORT_TINY_IMAGE);
await shop.sh(installPackage('hello'));
await until(async () => (await shop.exec('grep -x hello ~/.config/berth/packages')).exitCode === 0);
await shop.sh(CHANGE_ALL);
await shop.finish('service_start', { name: 'web', command: 'busybox httpd -f -p 8080 -h /etc', ready_port: 8080 });
const before = await shop.sh(DESCRIBE_ALL);

const ids = Object.fromEntries((await berth.json('workspace', 'list')).map(({ name, id }) => [name, id]));
const containerOf = (name) => berth.container({ workspace: { id: ids[name] } });
const inspect = async (what) => JSON.parse(await docker('inspect', what))[0];
const imageOf = async (name) => (await inspect(await containerOf(name))).Image;
for (const name of ['imported', 'volume', 'hardened', 'removed']) await berth.output('workspace', 'stop', name);
await berth.output('workspace', 'destroy', 'destroyed');
await berth.output('stop');
await docker('rm', '--volumes', await containerOf('removed'));
await docker('stop', await containerOf('shop')); // as a restart of the host does: its record says that it runs
berth.install();
berth.env.DOCKER_CONFIG = berth.root;
await berth.restart();

const isInside = async (name) => /^0\s+1000000000/.test(await client.in(name).sh('cat /proc/self/uid_map'));
const notes = (name) => client.in(name).sh('cat note /etc/note');
const set = (name, ...options) => berth.output('workspace', 'set', name, ...options);

test('the next call moves it, with its files, their owners, its system and its service', async () => {
  const old = await containerOf('shop');
  assert.match((await shop.finish('workspace_exec', { command: 'true' })).notice, /now behind Berth's boundary.*its system are kept/);
  assert.ok(await isInside('shop'));
  assert.notEqual(await containerOf('shop'), old);

  assert.equal(await shop.sh(DESCRIBE_ALL), before);
  assert.match(before, /\/usr\/local\/files\/id f 70:71 6755[^]*changed\nchanged\ninstalled\n(private\n\d+\nCapEff:\s0+400\n?){3}$/);
  assert.doesNotMatch(before, /issue\.net|bin\/yes|GPL/);
  assert.match(await eventually(() => shop.sh('curl -sSf localhost:8080/issue')), /changed/);
  assert.equal((await shop.call('workspace_status')).setup, undefined, 'nothing is installed again');
});

test('a package that was installed under one profile is put into the other, and setup.sh does not run', async () => {
  await shop.sh(installPackage('later'));
  await until(async () => (await shop.exec('grep -x later ~/.config/berth/packages')).exitCode === 0);
  await set('shop', '--profile', 'privileged');
  const { setup } = await shop.call('workspace_status');
  assert.equal((await shop.finish('job_wait', { job_id: setup.jobId })).exitCode, 0);
  assert.equal(await shop.sh('cat /usr/share/later; test ! -e ~/runs'), 'installed');

  await set('shop', '--profile', 'workstation');
  assert.equal((await shop.call('workspace_status')).setup, undefined);
});

test('before `berth setup` has built the new image, an upgrade stops nothing', async () => {
  await berth.output('stop');
  berth.env.BERTH_IMAGE = process.env.BERTH_TEST_OLD_IMAGE;
  assert.match((await berth.cli(['workspace', 'upgrade', 'running'])).stdout, /older version.*`berth setup`/);
  assert.ok((await inspect(await containerOf('running'))).State.Running);
  await berth.output('stop');
  berth.install();
  await berth.restart();
});

test('one that still runs is usable, says that it is privileged, and an upgrade moves it', async () => {
  const { workspace } = await client.in('running').call('workspace_status');
  assert.equal(workspace.profile, 'privileged');
  assert.match(workspace.boundary, /reach the host.*`berth workspace upgrade` moves it/);
  assert.ok(!(await isInside('running')));

  await berth.output('workspace', 'upgrade', 'running');
  assert.ok(await isInside('running'));
  assert.equal(await notes('running'), 'work\nsystem');
});

test('a recreation keeps what it had before the move until prune, and no other workspace can use that', async () => {
  const saved = await imageOf('running');
  assert.match(await client.refusal('workspace_create', { name: 'other', image: saved }), /workspace/);
  const { workspace } = await client.in('running').finish('workspace_recreate_runtime');
  await client.in('running').sh('test ! -e /etc/note');
  assert.equal(workspace.oldSystems[0].savedImage, saved);
  assert.equal(await docker('run', '--rm', '--network', 'none', saved, 'cat', '/etc/note'), 'system');

  await berth.output('workspace', 'restore', 'destroyed');
  await berth.output('workspace', 'prune', '--older-than', '0');
  assert.deepEqual([await hasImage(saved), await hasVolume(volumeOf('owners', saved))], [false, false]);
});

test('one with no container gets the image that its record names', async () => {
  for (const name of ['removed', 'destroyed']) {
    assert.ok(await isInside(name));
    assert.equal(await client.in(name).sh('cat note; test ! -e /etc/note'), 'work');
    assert.equal(await imageOf(name), small);
  }
});

test("volume storage moves too, and what was in its image's volume is kept", async () => {
  assert.match((await client.in('volume').finish('workspace_exec', { command: 'true' })).notice, /\(\/var\/data\) is now in \/home\/agent\/old-volumes/);
  assert.ok(await isInside('volume'));
  assert.equal(await notes('volume'), 'work\nsystem');
  assert.equal(await client.in('volume').sh('cd ~/old-volumes/var/data; cat file; stat -c %u file; echo $OWN'), 'declared\n70\nvalue');
});

test('an adopted one moves where it lies, with its nested images', async () => {
  assert.ok(await isInside('imported'));
  assert.equal(await notes('imported'), 'work\nsystem');
  assert.equal(await client.in('imported').sh('docker info -f {{.Driver}}; docker run --rm --network none tiny echo nested'), 'vfs\nnested');
});

test('a hardened one gets a container that has a fence', async () => {
  const old = await containerOf('hardened');
  assert.equal(await client.in('hardened').sh('id -u; cat note'), '1000\nwork');
  assert.notEqual(await containerOf('hardened'), old);
  assert.match((await inspect(await containerOf('hardened'))).Path, /^\/\.fence-/);
});

test('where the boundary cannot be built, its container is left alone, and privileged goes on with its system', async () => {
  // An overlay cannot hold another.
  const folder = join(berth.dataDir, 'workspaces', ids.refused);
  const [upper, work] = ['upper', 'work'].map((name) => fs.mkdtempSync(join(berth.root, name)));
  await output('mount', ['-t', 'overlay', '-o', `lowerdir=${folder},upperdir=${upper},workdir=${work}`, 'overlay', folder]);
  covered.push(folder);

  const old = await containerOf('refused');
  assert.match((await berth.cli(['workspace', 'upgrade', 'refused'])).stdout, /keeps its old runtime, which is stopped.*cannot build the boundary/);
  assert.equal(await containerOf('refused'), old);

  const state = async () => [(await inspect(await containerOf('refused'))).State, await pinsOf(await berth.instance())];
  const untouched = await state();
  const error = await client.in('refused').refusal('workspace_exec', { command: 'true' });
  assert.match(error, /cannot build the boundary.*`berth workspace set refused`.*`--profile privileged`/);
  assert.deepEqual(await state(), untouched);

  fs.writeFileSync(join(berth.root, 'config.json'), JSON.stringify({ proxies: { default: { httpProxy: 'http://me:a-password@127.0.0.1:1' } } }));
  await set('refused', '--profile', 'privileged');
  assert.equal(await notes('refused'), 'work\nsystem');
});

test("a saved system has its image's configuration, and neither Berth's variables nor a proxy's password", async () => {
  const valuesOf = async (image) => (await inspect(image)).Config.Env.filter((variable) => variable.includes('='));
  assert.deepEqual(await valuesOf(await imageOf('refused')), await valuesOf(small));
  assert.match(await client.in('refused').sh('echo more >>/etc/note; echo $http_proxy'), /me:.*@127/);

  fs.rmSync(join(berth.root, 'config.json'));
  await output('umount', ['--lazy', covered.pop()]);
  await set('refused', '--profile', 'workstation');
  assert.ok(await isInside('refused'));
  assert.equal(await client.in('refused').sh('cat /etc/note; env | grep -i proxy || true'), 'system\nmore');

  const saved = await imageOf('refused');
  assert.deepEqual(await valuesOf(saved), await valuesOf(small));
  assert.equal((await run('sh', ['-c', `docker save ${saved} | grep -ac a-password`])).stdout, '0\n');
  for (const pin of await pinsOf(await berth.instance())) assert.doesNotMatch(await output('sh', ['-c', `docker inspect ${pin}`]), /a-password/);
});
