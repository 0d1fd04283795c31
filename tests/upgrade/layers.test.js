// What the release's nested Docker stored shows the same files behind the boundary, and back again.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { IMPORT_TINY_IMAGE } from '../e2e/support/berth.js';
import { eventually, output } from '../e2e/support/host.js';
import { GIVE_CAPABILITY, Upgradable } from './support/versions.js';

const RUN = 'docker run --network none';
const replace = (folder, file) => `rm -r ${folder} && mkdir ${folder} && touch ${folder}/${file}`;

const MAKE_IMAGES = `set -e; mkdir -p /tmp/tiny/data; cd /tmp/tiny/data
mkdir -p a/deep b c d e tree/inner/most tree/replaced other/pair
for file in a/old a/deep/old b/old c/old d/old e/old tree/{1,2,3,gone,replaced/old,inner/gone,inner/most/file} other/pair/file owned program
do echo $file >$file; done
echo latin >tree/$'\\xe9'; ln -s 1 tree/link; mkfifo tree/fifo; chown -h 70:71 tree/2 tree/link tree/inner; chmod 4755 tree/2
mkdir devices; mknod devices/null c 1 3; ${GIVE_CAPABILITY} program tree/3
cd /workspace; ${IMPORT_TINY_IMAGE.replace('tar ', 'tar --xattrs ')}
${RUN} --name maker tiny sh -c '${replace('/data/a', 'new')}'; docker commit maker replaced
${RUN} --name stopped replaced sh -c '${['b', 'c', 'd'].map((name) => replace(`/data/${name}`, 'new')).join(' && ')}'
${RUN} --name running -d --stop-timeout 0 -v kept:/kept replaced sleep 1d
docker exec running sh -c '${replace('/data/b', 'live')} && echo kept >/kept/file && chown 70:71 /kept/file'
${RUN} --name device -d --stop-timeout 0 --device /dev/kmsg tiny sleep 1d
mkdir context; printf 'FROM tiny\\nRUN %s\\n' '${replace('/data/e', 'built')} && head -c 9 /dev/urandom >/data/e/built' >context/Dockerfile`;

// By the API, since this image has no buildx.
const build = (tag) => `tar -C context -c . |
  curl -sSf --unix-socket /run/docker.sock --data-binary @- 'http://docker/build?version=2&networkmode=none&t=${tag}' >/dev/null`;

// What a host does whose kernel has redirects and metacopy on by default, in a container's layer.
// It lists the result, which a Docker on this host could not.
const changeWithReferences = (name, script) => `set -e; docker create --network none --name ${name} replaced true >/dev/null
eval "$(docker inspect -f '{{with .GraphDriver.Data}}lower={{.LowerDir}} upper={{.UpperDir}} work={{.WorkDir}}{{end}}' ${name})"
mkdir -p /run/merged; LIBMOUNT_FORCE_MOUNT2=always mount -t overlay -o lowerdir=$lower,upperdir=$upper,workdir=$work,metacopy=on,index=off overlay /run/merged
(cd /run/merged/data; ${script})
tar -C /run/merged --xattrs --sort=name -c data | python3 list-tar.py; umount /run/merged`;
const REFER = `mv tree renamed; rm renamed/gone renamed/inner/gone; ${replace('renamed/replaced', 'new')}; chmod 600 renamed/1
mv other/pair renamed/inner/moved; mv a b/a; chown 72:73 owned; chmod 6755 owned; ln owned also; mv program c/program`;

const berth = new Upgradable();
const client = await berth.connect();
const { workspace } = await client.finish('workspace_create');
const onHost = (path) => path.replace('/var/lib', join(berth.dataDir, 'workspaces', workspace.id));
const layerOf = async (name) => onHost(await client.sh(`docker inspect -f '{{.GraphDriver.Data.UpperDir}}' ${name}`));
const marksOf = (...paths) => output('python3', ['-c', 'import os, sys; print(*(m for p in sys.argv[1:] for m in sorted(os.listxattr(p)) if m.endswith(("opaque", "redirect", "metacopy"))))', ...paths]);

await client.call('file_write', { path: 'list-tar.py', content: fs.readFileSync('tests/upgrade/support/list-tar.py', 'utf8') });
await client.sh(`${MAKE_IMAGES}\n${build('built')}`);
const referred = (await client.sh(changeWithReferences('referring', REFER))).split('\n');
const referring = await layerOf('referring');
const replacedFolders = await layerOf('stopped').then((layer) => ['b', 'c', 'd'].map((name) => `${layer}/data/${name}`));
const lowerFiles = await layerOf('tiny').then((layer) => ['2', '3', 'inner/most/file'].map((name) => `${layer}/data/tree/${name}`));

async function contents(...containers) {
  const list = async (name) => [name, (await client.sh(`set -o pipefail; docker cp ${name}:/data - | python3 list-tar.py`)).split('\n')];
  return Object.fromEntries(await Promise.all(containers.map(list)));
}
const inImage = (image, command) => client.sh(`${RUN} --rm ${image} sh -c '${command}'`);
const CONTAINERS = ['stopped', 'running', 'referring'];
const before = { ...(await contents('stopped', 'running')), referring: referred };
const built = await inImage('built', 'ls /data/e; md5sum /data/e/*');
const marksBefore = await marksOf(replacedFolders[0], `${referring}/data/renamed`, `${referring}/data/owned`);
await berth.output('workspace', 'stop', workspace.name);
await berth.output('stop');
berth.install();
await berth.restart();

const killer = join(berth.root, 'kill_at_open');
await output('cc', ['-D_GNU_SOURCE', '-o', killer, 'tests/upgrade/support/kill_at_open.c']);
async function killAtOpen(t, count, paths) {
  const child = spawn(killer, [count, ...paths], { stdio: ['ignore', 'pipe', 'inherit'] });
  t.after(() => child.kill());
  await once(child.stdout, 'data');
  return { done: once(child, 'close') };
}
const setProfile = (profile) => berth.output('workspace', 'set', workspace.name, '--profile', profile);
const configure = (options) => client.call('file_write', { path: '/home/agent/.config/docker/daemon.json', content: JSON.stringify(options) });
const refusal = async () => (await client.exec('docker images', { wait_seconds: 280 })).stderr;

test('a conversion that is killed outside, and then inside, is finished', async (t) => {
  assert.equal(marksBefore, 'trusted.overlay.opaque trusted.overlay.redirect trusted.overlay.metacopy trusted.overlay.redirect');
  const outside = await killAtOpen(t, 2, replacedFolders);
  assert.match(await client.refusal('workspace_exec', { command: 'true' }), /cannot start/);
  assert.deepEqual(await outside.done, [0, null]);
  assert.deepEqual((await marksOf(...replacedFolders)).split(' ').sort(), ['trusted.overlay.opaque', 'user.overlay.opaque', 'user.overlay.opaque']);

  const inside = await killAtOpen(t, 2, lowerFiles);
  assert.match(await client.sh('cat /proc/self/uid_map'), /^0\s+1000000000/);
  assert.deepEqual(await inside.done, [0, null]);
  assert.deepEqual(await contents(...CONTAINERS), before);
  assert.match(referred.join('\n'), /c\/program.*capable[^]*renamed\/2' 0 70:71 4755[^]*renamed\/3.*capable/);
});

test('a folder that a layer replaced stays replaced, in an image and in the build cache', async () => {
  assert.equal(await inImage('replaced', 'ls /data/a'), 'new');
  await client.sh(`docker save replaced >/tmp/saved.tar && docker load </tmp/saved.tar && ${build('again')}`);
  assert.equal(await inImage('again', 'ls /data/e; md5sum /data/e/*'), built);
  assert.match(built, /^built\n\w/);
});

test('a running container runs again with its volume, and status names one that cannot', async () => {
  assert.equal(await eventually(() => client.sh("docker exec running sh -c 'ls /data/b; cat /kept/file; stat -c %u:%g /kept/file'")), 'live\nkept\n70:71');
  await eventually(async () => assert.match(JSON.stringify((await client.call('workspace_status')).docker), /running.*could not be started again.*\/dev\/kmsg/));
});

test('a later start reads no layer', async (t) => {
  await berth.output('workspace', 'stop', workspace.name);
  await killAtOpen(t, 1, [`${referring}/data`]);
  await client.sh('docker info');
  assert.match(await output('ls', [`${referring}/data`]).catch(() => 'the first to open it'), /the first to open it/);
});

test('layers that were written on either side are right on the other', async () => {
  const writeLayers = (name, from, folder) => client.sh(`${RUN} --name ${name} ${from} sh -c '${replace(folder, name)} && touch /data/a/${name} /data/c/${name}' && docker commit ${name} ${name}`);
  const LIST = 'cd /data; echo a/* c/* d/*';

  await writeLayers('inside', 'replaced', '/data/c');
  const writtenInside = await contents('inside');
  await setProfile('privileged');
  assert.match(await client.sh('cat /proc/self/uid_map'), /^0\s+0/);
  assert.deepEqual(await contents(...CONTAINERS, 'inside'), { ...before, ...writtenInside });
  assert.equal(await inImage('inside', LIST), 'a/inside a/new c/inside d/old');

  await writeLayers('outside', 'inside', '/data/d');
  const writtenOutside = await contents('outside');
  await setProfile('workstation');
  assert.deepEqual(await contents(...CONTAINERS, 'inside', 'outside'), { ...before, ...writtenInside, ...writtenOutside });
  assert.equal(await inImage('outside', LIST), 'a/inside a/new a/outside c/inside c/outside d/outside');
});

test('Docker refuses layers that cannot be made right, and says why and what to do', async () => {
  await setProfile('privileged');
  await client.sh(changeWithReferences('hopeless', 'mv devices moved'));
  await client.sh('mkdir -p elsewhere/overlay2/layer && touch elsewhere/overlay2/layer/lower');
  await setProfile('workstation');
  assert.match(await refusal(), /would show wrong files.*data\/moved.*not permitted.*--profile privileged/);
  await configure({ 'data-root': '/workspace/elsewhere' });
  await eventually(async () => assert.match(await refusal(), /only those in \/var\/lib\/docker are converted, and data-root is \/workspace\/elsewhere/));

  await configure({});
  await setProfile('privileged');
  await client.sh('docker rm hopeless && docker save -o replaced.tar replaced');
});

test('the containerd image store is converted too, unless a layer of it refers to another', async () => {
  const mark = (call) => client.sh(`python3 -c 'import os, sys; os.${call}' $(ls -d /var/lib/docker/containerd/daemon/*.overlayfs/snapshots/1/fs/data/b)`);
  await configure({ features: { 'containerd-snapshotter': true }, 'storage-driver': 'overlayfs' });
  await client.sh('docker rm -f running device; old=$(pidof dockerd); kill $old; tail --pid $old -s 0.1 -f /dev/null');
  await eventually(() => client.sh('docker info | grep io.containerd.snapshotter'));
  await client.sh('docker load -i replaced.tar');
  await mark('setxattr(sys.argv[1], "trusted.overlay.redirect", b"c")');

  await setProfile('workstation');
  assert.match(await refusal(), /snapshots\/1\/fs\/data\/b refers to a lower layer/);
  await mark('removexattr(sys.argv[1], "user.overlay.redirect")');
  assert.equal(await eventually(() => inImage('replaced', 'ls /data/a')), 'new');
});
