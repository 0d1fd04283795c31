// berth workspace save and load: between machines, when cut short, and with archives that are hostile.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after, describe, test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { hasImage, importBusybox, removeImages } from '../boundary/support/images.js';
import { Berth, IMPORT_TINY_IMAGE, newBerth } from '../e2e/support/berth.js';
import { docker, output, run, until } from '../e2e/support/host.js';
import * as copies from './support/copies.js';

const { CHANGED_BUSYBOX, CHANGE_BUSYBOX, ROOT_OUTSIDE, SHOW_BUSYBOX, folder, makeArchive, untilOnly } = copies;
const image = `archive-test:${randomUUID()}`;
const imageId = await importBusybox(tmpdir(), image);
after(() => removeImages(imageId));

const MANIFEST = { ...copies.MANIFEST, profile: 'workstation', hasSystem: true, image: { name: image, ids: [imageId] } };

const load = (berth, input, ...args) => berth.cli(['workspace', 'load', '-', ...args], { input });
const found = (file, pattern) => fs.readFileSync(file, 'latin1').match(new RegExp(`[ -~]{0,80}(${pattern})`, 'g')) ?? [];
const manifestOf = async (file) => JSON.parse(await output('tar', ['-xOf', file, 'manifest.json']));

async function loaded(berth, input, ...args) {
  const { code, stdout, stderr } = await load(berth, input, '--json', ...args);
  assert.equal(code, 0, stderr);
  return JSON.parse(stdout);
}

async function refused(berth, input, words, ...args) {
  const { code, stderr } = await load(berth, input, ...args);
  assert.match(stderr, words);
  assert.equal(code, 1);
}

/** A controller that is not root, and whose way to the engine is a socket of the test's own. */
async function newUsersBerth(t, settings) {
  const berth = new Berth(settings);
  const server = net.createServer({ allowHalfOpen: true }, (client) => {
    const engine = net.connect({ path: process.env.DOCKER_HOST.replace('unix://', ''), allowHalfOpen: true });
    for (const [from, to] of [[client, engine], [engine, client]]) from.on('error', () => to.destroy()).pipe(to);
  });
  t.after(() => berth.close().finally(() => server.close()));
  const [socket, program] = [join(berth.root, 'engine.sock'), join(berth.root, 'berth')];
  await once(server.listen(socket), 'listening');
  fs.copyFileSync(berth.program, `${program}.real`);
  fs.writeFileSync(program, `#!/bin/sh\nexec setpriv --reuid 1234 --regid 1234 --clear-groups ${program}.real "$@"`, { mode: 0o755 });
  fs.chmodSync(tmpdir(), fs.statSync(tmpdir()).mode | 0o001);
  await output('chown', ['-R', '1234:1234', berth.root]);
  Object.assign(berth.env, { DOCKER_HOST: `unix://${socket}`, HOME: berth.root });
  return Object.assign(berth, { program });
}

describe('archives', { concurrency: 2 }, () => {
  test('an archive brings the whole machine to other storage, without logins or secrets', async (t) => {
    const [here, there] = [newBerth({ BERTH_SHARE_PROXY_PASSWORD: 'true' }, t), newBerth({ BERTH_STORAGE: 'volume' }, t)];
    here.env.DOCKER_CONFIG = here.root;
    fs.writeFileSync(join(here.root, 'config.json'), JSON.stringify({ proxies: { default: { httpProxy: 'https://me:proxy-secret@127.0.0.1:1' } } }));
    const shop = await here.connect();
    const before = await copies.furnish(shop);
    await shop.sh(`set -e; ${IMPORT_TINY_IMAGE}; docker run --name old -v data:/data tiny sh -c 'echo stored >/data/note'; cd
      mkdir -p .ssh .config/gcloud/deep .local/lib/python3/x/tests; echo Host x >.ssh/config; touch .local/lib/python3/x/tests/test.key
      echo login-secret | tee .ssh/id_ed25519 >.config/gcloud/deep/tokens.db; ln .ssh/id_ed25519 .ssh/id_rsa
      mkdir -p /workspace/node_modules/x; echo TOKEN=x | tee /workspace/{.env,.env.example,node_modules/x/.env}
      grep -rl proxy-secret .docker /var/lib/docker/containers`);

    const file = join(here.root, 'shop.tar');
    const said = await here.output('workspace', 'save', 'default', file, '--without-image');
    const leftOut = [...said.matchAll(/Left out home\/(.*): a login/g)].map(([, path]) => path).sort();
    assert.deepEqual(leftOut, ['.config/gcloud', '.ssh/id_ed25519', '.ssh/id_rsa']);
    assert.match(said, /hold keys, and are in the archive.*\n {2}workspace\/\.env$/);
    assert.equal(fs.statSync(file).mode & 0o777, 0o600);
    assert.deepEqual(found(file, `login-secret|proxy-secret|${here.token}`), []);
    const names = (await output('tar', ['-tf', file], { env: { ...process.env, LC_ALL: 'C.UTF-8' } })).split('\n');
    assert.deepEqual([names[0], names.at(-1)], ['manifest.json', 'summary.json']);
    for (const name of ['workspace/.env', 'workspace/odd/café', 'home/.ssh/config', 'home/.local/lib/python3/x/tests/test.key', 'system/srv/odd/sparse']) assert.ok(names.includes(name), name);

    assert.match(await there.output('workspace', 'load', file), /^default \(.*\) is running\.$/);
    const copy = await there.connect();
    assert.equal(await copies.survey(copy), before);
    assert.equal(await copy.sh('docker run --rm -v data:/data tiny cat /data/note; docker ps -a --format {{.Names}}'), 'stored\nold');
    assert.match((await there.cli(['workspace', 'load', file])).stderr, /another workspace is called default.*--name/);

    const again = ['workspace', 'save', 'default', file, '--without-image', '--with-logins'];
    assert.match((await here.cli(again)).stderr, /exists.*--force/);
    assert.deepEqual((await here.json(...again, '--force')).leftOut, []);
    assert.equal(await output('tar', ['-xOf', file, 'home/.config/gcloud/deep/tokens.db']), 'login-secret');
    assert.deepEqual(found(file, 'proxy-secret'), []);
  });

  test('a machine that lacks the image gets the system all the same, and keeps its own images', async (t) => {
    const [here, there] = [newBerth({}, t), await newUsersBerth(t)];
    const tag = `archive-test:${randomUUID()}`;
    const first = await importBusybox(here.root, tag, { script: 'mknod etc/null c 1 3; chmod u+s bin/busybox' });
    await here.json('workspace', 'create', 'shop', '--image', tag);
    await here.output('exec', 'shop', CHANGE_BUSYBOX);
    const [whole, bare] = [join(here.root, 'whole.tar'), join(here.root, 'bare.tar')];
    await here.output('workspace', 'save', 'shop', whole);
    assert.match(await here.output('workspace', 'save', 'shop', bare, '--without-image'), new RegExp(`must have ${first}`));
    await here.close();
    await removeImages(first);
    const second = await importBusybox(here.root, tag, { release: '2', script: 'touch newer' });
    t.after(() => removeImages(second));

    const { notes } = await loaded(there, fs.readFileSync(whole));
    assert.match(notes.join(' '), /has the archive's copy/);
    const SHOW = `set -e; ${SHOW_BUSYBOX}; test ! -e /newer; test ! -e /etc/null; stat -c %u:%a /bin/busybox`;
    assert.equal(await there.output('exec', 'shop', SHOW), `${CHANGED_BUSYBOX}\n0:4755`);
    assert.deepEqual([await docker('inspect', '--format', '{{.Id}}', tag), await hasImage(first)], [second, false]);

    // It goes on having that copy, in a fork and in any archive, and needs no image of that name.
    await there.json('workspace', 'create', '--fork-of', 'shop');
    const onward = join(there.root, 'onward.tar');
    await there.output('workspace', 'save', 'shop-fork', onward, '--without-image');
    assert.deepEqual((await manifestOf(onward)).image, { name: tag, isDefault: false, ids: [], isIncluded: true });
    const renamed = fs.readFileSync(onward, 'latin1').replace(tag, `berth-absent${tag.slice('berth-absent'.length)}`);
    const third = await loaded(there, Buffer.from(renamed, 'latin1'), '--name', 'third');
    assert.equal(third.workspace.image, there.env.BERTH_IMAGE);
    assert.equal(await there.output('exec', 'third', SHOW), `${CHANGED_BUSYBOX}\n0:4755`);

    await refused(there, fs.readFileSync(bare), /neither here nor in the archive.*--fresh-system/, '--name', 'fresh');
    await loaded(there, fs.readFileSync(bare), '--name', 'fresh', '--fresh-system');
    assert.equal(await there.output('exec', 'fresh', 'cat /release note /run/berth/old-systems/*/etc/note'), '2\nwork\nmine');
  });

  test('whatever dies during a save or a load, the source goes on and nothing is half made', async (t) => {
    const berth = await newBerth({}, t).start();
    const container = await berth.container(await berth.json('workspace', 'create', 'shop', '--image', image));
    await berth.output('exec', 'shop', 'head -c 30000000 /dev/urandom >large');
    await berth.output('call', 'service_start', JSON.stringify({ name: 'waits', command: 'exec sleep 600' }));
    const processes = async () => (await docker('top', container, '-o', 'pid,stat,args')).split('\n').map((line) => line.trim().split(/\s+/));
    const untilService = (state) => until(async () => (await processes()).some(([, stat, name]) => name === 'sleep' && stat[0] === state));

    const killers = {
      command: (save) => save.child.kill('SIGKILL'),
      agent: async () => process.kill(Number((await processes()).find(([, , name, verb]) => /berth-agent/.test(name) && verb === 'serve')[0]), 'SIGKILL'),
      controller: () => process.kill(berth.pid, 'SIGKILL'),
    };
    for (const [victim, kill] of Object.entries(killers)) {
      const save = copies.stallSave(berth, 'shop');
      await untilService('T');
      await kill(save);
      await untilService('S');
      const { code, stderr } = await save.finish();
      assert.notEqual(code, 0, victim);
      if (victim === 'agent') assert.match(stderr, /did not stay paused/);
    }

    const file = join(berth.root, 'shop.tar');
    await berth.start();
    await berth.output('workspace', 'save', 'shop', file);
    const half = fs.readFileSync(file).subarray(0, 20_000_000);
    for (const victim of ['command', 'controller']) {
      const child = spawn(berth.program, ['workspace', 'load', '-', '--name', 'half'], { env: berth.env, stdio: ['pipe', 'ignore', 'ignore'] });
      await new Promise((resolve) => child.stdin.write(half, resolve));
      assert.equal((await berth.json('workspace', 'list')).length, 2);
      process.kill(victim === 'command' ? child.pid : berth.pid, 'SIGKILL');
      child.stdin.end();
      await once(child, 'close');
      await untilOnly(berth, 'shop');
    }

    const names = fs.readdirSync(berth.root);
    await berth.output('stop');
    const full = await berth.cli(['workspace', 'save', 'shop', file, '--force'], { env: { BERTH_DISK_RESERVE: '1000t' } });
    assert.match(full.stderr, /BERTH_DISK_RESERVE/);
    assert.deepEqual([fs.readdirSync(berth.root), (await run('tar', ['-tf', file])).code], [names, 0]);
  });

  test('a hostile archive is refused, and leaves nothing', async (t) => {
    const berth = newBerth({ BERTH_DISK: '100m', BERTH_ALLOWED_IMAGES: 'archive-test' }, t);
    const other = await importBusybox(berth.root, `forbidden-test:${randomUUID()}`);
    t.after(() => removeImages(other));
    const top = folder('workspace');
    const archive = (...members) => makeArchive(MANIFEST, [top, ...members]);
    const manifest = (changes) => makeArchive({ ...MANIFEST, ...changes }, [top]);

    // Each way out leads to the archive's own home folder, which its workspace folder must not reach.
    const home = [folder('home'), { name: 'home/mine', data: 'mine' }];
    const escape = (...members) => makeArchive(MANIFEST, [...home, top, ...members]);
    const link = { name: 'workspace/link', type: '2', link: '../home' };
    const scattered = Array.from({ length: 30_000 }, (_, i) => `${i * 8192},1`).join();
    const good = archive({ name: 'workspace/file', data: 'some text' });
    const cases = [
      [escape({ name: 'workspace/../home/new' }), /not in a folder that comes right before it/],
      [escape({ name: '/to/home/new' }), /in no part of a workspace/],
      [escape(link, { name: 'workspace/link/new' }), /not in a folder that comes right before it/],
      [escape({ ...link, link: '../home/mine' }, { name: 'workspace/link', data: 'over' }), /File exists/],
      [escape({ name: 'workspace/same', type: '1', link: 'home/mine' }), /leads out of its part/],
      [escape({ name: 'workspace/same', type: '1', link: 'workspace/../home/mine' }), /hard link to no earlier file/],
      [escape(link, { name: 'workspace/same', type: '1', link: 'workspace/link/mine' }), /hard link to no earlier file/],
      [escape({ name: 'system', type: '2', link: '/to/home' }), /must be a folder/],
      [archive({ name: 'workspace/bomb', data: 'x'.repeat(30_000), pax: { 'GNU.sparse.size': String(2 ** 30), 'GNU.sparse.numblocks': '30000', 'GNU.sparse.map': scattered } }), /BERTH_DISK\b/],
      [Buffer.from(good.toString('latin1').replace('some text', 'same text'), 'latin1'), /checksum is wrong/],
      [good.subarray(0, good.indexOf('summary.json')), /cut short/],
      [gzipSync(good), /gzip -dc/],
      [Buffer.from('hello'), /no archive of `berth workspace save`/],
      [manifest({ version: 2 }), /a later Berth wrote it/],
      [manifest({ name: '../up' }), /cannot name a workspace/],
      [manifest({ storageDriver: 'vfs\nPATH=/' }), /"storageDriver" in its manifest/],
      [manifest({ architecture: 'vax' }), /its system is for vax/],
      [manifest({ image: { name: 'forbidden-test', ids: [other] } }), /BERTH_ALLOWED_IMAGES/],
      [manifest({ image: { name: image, ids: [other] } }), /neither here nor in the archive/],
      [manifest({ image: { name: image, ids: [], isIncluded: true } }), /lacks the image that its manifest promises/],
      [manifest({ features: { git: { url: 'ext::true' } } }), /its repository/],
    ];
    for (const [input, words] of cases) await refused(berth, input, words);
    await untilOnly(berth);
  });

  test('what an archive may not have is dropped, and it gets no rights', async (t) => {
    const berth = newBerth({ BERTH_MEMORY: '256m', ALLOWED_GIT_HOSTS: 'git.test', GITHUB_TOKEN: 'owners-token', BERTH_GIT_REPOS: 'acme/private' }, t);
    const attributes = (values) => ({ pax: Object.fromEntries(Object.entries(values).map(([name, value]) => [`SCHILY.xattr.${name}`, value])) });
    const capability = Buffer.from('0100000200200000000000000000000000000000', 'hex');
    const members = [
      folder('workspace'),
      { name: 'workspace/null', type: '3', device: [1, 3] },
      { name: 'workspace/beyond', mode: 0o4755, pax: { uid: '1000000000' } },
      folder('workspace/marked', attributes({ 'trusted.overlay.opaque': 'y' })),
      folder('docker'),
      folder('docker/layer', attributes({ 'trusted.overlay.opaque': 'y' })),
      folder('system'),
      { name: 'system/null', type: '3', device: [1, 3] },
      { name: 'system/setuid', mode: 0o4755, ...attributes({ 'security.capability': capability }) },
      { name: 'system/wrapped', mode: 0o4755, pax: { uid: String(2 ** 32 - 1e9) } },
      folder('system/up', attributes({ 'trusted.overlay.redirect': '/../etc', 'trusted.overlay.origin': 'handle', 'trusted.other': 'x' })),
    ];
    const remote = (path) => ({ features: { git: { url: `https://git.test/${path}`, branch: 'main' } } });

    const { workspace, notes } = await loaded(berth, makeArchive({ ...MANIFEST, profile: 'privileged', ...remote('acme/private') }, members));
    assert.deepEqual([workspace.profile, workspace.memory, workspace.repository_url], ['workstation', '256 MiB', null]);
    assert.equal(await berth.output('exec', 'made', ROOT_OUTSIDE), '1000000000');
    assert.match(notes.at(-1), /would use the owner's token.*set-remote made https:\/\/git.test\/acme\/private/);
    assert.equal(notes.filter((note) => /^Left out .*(a device node|attribute trusted\.)/.test(note)).length, 6, notes.join(' '));

    const look = `import os, sys
for name in sys.argv[1:]: st = os.lstat(name); print(os.path.basename(name), st.st_uid, oct(st.st_mode)[-4:], *(os.getxattr(name, key)[20:].hex() for key in os.listxattr(name)))`;
    const cwd = join(berth.dataDir, 'workspaces', workspace.id);
    const made = await output('sh', ['-c', 'python3 -c "$0" repo/* $(find system -name null -o -name setuid -o -name up -o -name wrapped | sort)', look], { cwd });
    const rootInside = Buffer.from(new Uint32Array([1e9]).buffer).toString('hex');
    assert.equal(made, `beyond 65534 0755\nmarked 0 0755\nsetuid 1000000000 4755 ${rootInside}\nup 1000000000 0755\nwrapped 1000065534 0755`);
    assert.equal(await output('python3', ['-c', 'import os; print(*os.listxattr("docker/layer"))'], { cwd }), 'user.overlay.opaque');
    assert.equal(fs.statSync(berth.dataDir).mode & 0o077, 0, 'no other user of the host reaches a set-uid file');

    // A repository that takes no token is kept, by a load and by a fork.
    await loaded(berth, makeArchive({ ...MANIFEST, name: 'open', ...remote('acme/public') }, [folder('workspace')]));
    const fork = await berth.json('workspace', 'create', '--fork-of', 'open');
    assert.deepEqual([fork.workspace.repository_url, fork.workspace.branch], ['https://git.test/acme/public', 'main']);
  });
});
