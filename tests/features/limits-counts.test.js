// The features' limits on how many: the last that fits works, the next is refused, and nothing is lost.
// The controller and the workstation run under the same caps on memory as in limits.test.js.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { Gateway } from '../e2e/support/gateway.js';
import { GitHost } from '../e2e/support/git-host.js';
import { eventually, output, run, until } from '../e2e/support/host.js';
import { CONTROLLER_CAP, many, MIB, startRelease, x } from '../e2e/support/limits.js';
import { Session } from '../e2e/support/session.js';
import { setSecret } from './support/api.js';
import { Folder, ownersGit } from './support/folder.js';
import { Workspace } from './support/undo.js';
import { openTunnel } from './support/web.js';

const QUICK = { timeout: 120_000 };

const host = await GitHost.start('secret-of-the-host');
const release = { bin: process.env.BERTH_TEST_RELEASE_BIN, image: process.env.BERTH_TEST_RELEASE_IMAGE };
const berth = await startRelease(Gateway, release, {
  ...ownersGit(host.root),
  BERTH_NETWORK: 'none',
  ENABLE_GIT_PUSH: 'true',
  ALLOWED_GIT_HOSTS: host.address,
  GITHUB_TOKEN: host.token,
});
await output('prlimit', ['--pid', berth.pid, `--data=${CONTROLLER_CAP}`]);
await host.create('shop');
await host.commit('shop', { first: '' });
const shop = await Workspace.create(berth, 'shop', { repository_url: host.url('shop') });

const post = (path, body, headers) => fetch(new URL(path, berth.endpoint), { method: 'POST', body: JSON.stringify(body), headers });
const bearer = (token) => ({ Authorization: `Bearer ${token}` });
const tipOf = (branch) => host.git('shop', 'for-each-ref', '--format=%(objectname)', `refs/heads/${branch}`);

/** Pushes a new commit, whose files are those of `files`: Python for pairs of a path and a content. */
async function push(branch, files) {
  await shop.sh(String.raw`python3 - <<'END' | git fast-import --quiet
print('commit refs/heads/${branch}\ncommitter A <a@example.invalid> 0 +0000\ndata 0')
for path, content in ${files}: print(f'M 644 inline {path}\ndata {len(content)}\n{content}')
END`);
  return shop.session.finish('workspace_exec', { command: `git push origin ${branch}` });
}

test('the 1,001st submodule of a push', QUICK, async () => {
  const modules = (count) => String.raw`[('.gitmodules', ''.join(f'[submodule "m{i}"]\nurl = ../m{i}.git\n' for i in range(${count})))]`;
  assert.match((await push('over', modules(1001))).stderr, /at most 1000 submodules; push fewer/);
  assert.equal(await tipOf('over'), '');
  await push('under', modules(1000));
  assert.equal(await tipOf('under'), await shop.sh('git rev-parse under'));
});

test('the 100,001st file in Git LFS of a push', QUICK, async () => {
  const pointer = String.raw`f'version https://git-lfs.github.com/spec/v1\noid sha256:{i:064x}\nsize 1\n'`;
  const { stderr } = await push('pointers', `((f'{i // 300}/{i}', ${pointer}) for i in range(100_001))`);
  assert.match(stderr, /at most 100000 files in Git LFS; push fewer/);
  assert.equal(await tipOf('pointers'), '');
});

test('a repository within 16 others', QUICK, async () => {
  const deepest = many(17, () => 'r').join('/');
  const nest = new Folder(berth, 'nest').write({ [`${deepest}/file`]: 'kept' });
  nest.sh('for level in $(seq 17); do cd r; git init -q --template=; done');
  const before = nest.fingerprint();
  assert.match(await berth.refusal('workspace', 'create', 'nest', '--folder', nest.path), /r\/r lies more than 16 repositories deep; move it/);
  assert.deepEqual(nest.fingerprint(), before);

  nest.sh(`rm -r ${deepest}/.git`);
  await nest.create();
  assert.equal(await nest.inside(`cat ${deepest}/file`), 'kept');
});

test("past 512 MiB, the files of a folder's first copy are compressed, and none is lost", QUICK, async (t) => {
  const wide = new Folder(berth, 'wide');
  wide.sh('for i in $(seq 1000 1514); do echo $i >$i; done; truncate -s 1M *');
  await berth.output('workspace', 'create', 'wide', '--folder', wide.path);
  const { id } = (await shop.session.in('wide').call('workspace_status')).workspace;
  const store = join(berth.dataDir, 'folders', id, 'store.git');
  t.after(() => berth.output('call', 'workspace_destroy', '{"workspace_id": "wide"}'));
  const kept = wide.sh(`git -C ${store} cat-file --batch-all-objects --batch-check='%(objectsize) %(objectsize:disk)'`).split('\n');
  const onDisk = kept.map((line) => line.split(' ').map(Number)).filter(([size]) => size === MIB).map(([, size]) => size);
  assert.deepEqual([onDisk.length, onDisk.filter((size) => size > MIB).length], [515, 512]);
  for (const name of ['1000', '1511', '1512', '1514']) wide.sh(`git -C ${store} cat-file blob $(git -C ${store} hash-object $PWD/${name}) | cmp - ${name}`);
});

test('names of hard links that would fill the memory of a copy', QUICK, async (t) => {
  t.after(() => shop.sh('rm -r ~/linked'));
  // A copy keeps the name that it meets first, so only that one need be long.
  await shop.sh(`mkdir -p ~/linked/{a,b}; cd ~/linked; python3 -c "
import os
first, second = os.listdir()
near = os.open(second, os.O_RDONLY); os.chdir(first)
for _ in range(125): os.mkdir('d' * 255); os.chdir('d' * 255)
for i in range(13_000): os.mknod(str(i)); os.link(str(i), str(i), dst_dir_fd=near)"`);
  const { stderr } = await run('sh', ['-c', '"$0" workspace save shop - --without-image >/dev/null', berth.program], { env: berth.env });
  assert.match(stderr, /hard links in home take more than 384 MiB; delete some/);
  assert.equal(await shop.sh('find ~/linked -type f -printf . | wc -c'), '26000');
});

test('a list has 5,000 checkpoints, and says where the next begins', QUICK, async () => {
  const notes = await Workspace.create(berth, 'notes');
  const { checkpoint } = await notes.latest();
  await notes.sql(`INSERT INTO checkpoints (id, at) SELECT ${checkpoint} + value, unixepoch() * 1000 FROM generate_series(1, 5000)`);
  const latest = await notes.changes({ limit: 100_000 });
  assert.deepEqual([latest.checkpoints.length, latest.olderThan], [5000, checkpoint + 1]);
  const older = await notes.changes({ limit: 100_000, before: latest.olderThan });
  assert.deepEqual([older.checkpoints.at(-1).checkpoint, older.olderThan], [checkpoint, undefined]);
});

test('a checkpoint names what lies over 256 folders deep, and an undo leaves it', QUICK, async () => {
  const [fits, beyond] = [255, 256].map((depth) => `${'d/'.repeat(depth)}file`);
  const { unsaved } = await shop.changed(`mkdir -p ${'d/'.repeat(256)}; echo kept | tee ${fits} >${beyond}`);
  assert.deepEqual(unsaved.map(({ why }) => why), ['too deep']);
  await shop.sh(`rm ${fits}`);
  await shop.undo();
  assert.equal(await shop.sh(`cat ${fits} ${beyond}`), 'kept\nkept');
});

test('a checkpoint names a folder with over 64 MiB of names, and saves the rest', QUICK, async (t) => {
  const [aside, inside] = [berth.root, shop.folder].map((folder) => join(folder, 'packed'));
  await output('python3', ['-c', `import os
os.mkdir('${aside}'); os.chdir('${aside}')
for i in range(2 ** 18 + 1):
    if i % 1000: os.link(first, f'{i:0255}')
    else: os.mknod(first := f'{i:0255}')`]);
  fs.renameSync(aside, inside);
  t.after(() => fs.renameSync(inside, aside));
  assert.deepEqual((await shop.latest()).changed.unsaved, [{ path: 'packed/', why: 'too large' }]);
  assert.deepEqual((await shop.changed('touch beside')).paths, ['beside']);
});

test('the 257th undo takes the place of the oldest key', QUICK, async () => {
  await shop.sh('touch undone');
  const [oldest, second] = [await shop.undo({ request_key: 'oldest' }), await shop.undo({ request_key: 'second' })];
  await shop.latest();
  await shop.sql("INSERT INTO undos (state, attempts) SELECT state, attempts FROM undos, generate_series(1, 253) WHERE request_key = 'second'");
  await shop.undo();
  assert.deepEqual(await shop.undo({ request_key: 'oldest' }), oldest);
  await shop.undo();
  assert.deepEqual(await shop.undo({ request_key: 'second' }), second);
  assert.ok((await shop.undo({ request_key: 'oldest' })).before > oldest.before);
});

test('an undo that was interrupted 10 times is given up, and says so', QUICK, async () => {
  await shop.sh('touch stubborn');
  await shop.undo({ request_key: 'stubborn' });
  for (const [attempts, words] of [[9, /interrupted and then finished/], [10, /interrupted 10 times and is only partly done/]]) {
    await shop.latest();
    await shop.sql(`UPDATE undos SET state = 0, attempts = ${attempts} WHERE request_key = 'stubborn'`);
    await shop.killAgent();
    await eventually(async () => assert.match((await shop.undo({ request_key: 'stubborn' })).note, words));
  }
  assert.deepEqual((await shop.changed('touch afterwards')).paths, ['afterwards']);
});

test('over 32 MiB of new names are not committed', QUICK, async (t) => {
  t.after(() => shop.sh('rm -r /tmp/crowd'));
  const folder = many(15, () => x(250)).join('/');
  await shop.sh(`git init -q /tmp/crowd; cd /tmp/crowd; mkdir -p ${folder}; cd ${folder}; touch $(seq 9000)`);
  assert.match(await shop.session.refusal('git_commit', { cwd: '/tmp/crowd', message: 'All' }), /limit of 33554432 bytes; nothing was staged.*git add/);
  assert.equal(await shop.sh('git -C /tmp/crowd ls-files'), '');
});

test('the 33rd stream of the dashboard', QUICK, async (t) => {
  const code = (await berth.output('open', '--print')).split('=')[1];
  const { token } = await (await post('/dashboard/api/sign-in', undefined, bearer(code))).json();
  const { jobId } = await shop.session.exec('sleep infinity', { wait_seconds: 0 });
  t.after(() => shop.session.call('job_stop', { job_id: jobId }));
  const open = () => post('/dashboard/api/open', { workspace: 'shop', method: 'berth/logs', params: { job: jobId, follow: true } }, bearer(token));

  const streams = await Promise.all(many(32, open));
  assert.deepEqual(streams.map(({ status }) => status), many(32, () => 200));
  assert.match(await (await open()).text(), /32 terminals and logs are open; close one/);
  await streams.pop().body.cancel();
  streams.push(await until(() => open().then((response) => response.ok && response)));
  await Promise.all(streams.map(({ body }) => body.cancel()));
});

test('the 17th download at once', QUICK, async () => {
  await shop.sh('head -c 64M /dev/zero >/tmp/large'); // more than the kernel holds for a client that does not read
  const { link, files } = await shop.session.finish('file_export', { path: '/tmp/large' });
  const downloads = await Promise.all(many(16, () => fetch(link)));
  assert.deepEqual(downloads.map(({ status }) => status), many(16, () => 200));
  const late = await fetch(link);
  assert.deepEqual([late.status, await late.text()], [503, 'Berth is busy. Try again in a moment.\n']);
  assert.equal((await downloads.pop().arrayBuffer()).byteLength, fs.statSync(files[0]).size);
  await until(async () => (await fetch(link, { method: 'HEAD' })).ok);
  await Promise.all(downloads.map(({ body }) => body.cancel()));
});

test('an export with over 2 MiB of paths arrives, with no link', QUICK, async () => {
  const folder = many(12, () => x(250)).join('/');
  await shop.sh(`mkdir -p /tmp/long/${folder}; cd /tmp/long/${folder}; touch $(seq 800)`);
  const { link, noLink } = await shop.session.finish('file_export', { path: '/tmp/long' });
  assert.deepEqual([link, noLink], [undefined, 'there are too many files; pack them, and export that']);
  assert.equal(await output('find', [join(berth.root, 'output'), '-path', '*/xxx*', '-type', 'f', '-printf', '.']), '.'.repeat(800));
});

test("a client's 257th link, or one past 12 MiB of paths, ends its oldest and no other's", QUICK, async (t) => {
  const guest = await Session.connect({ url: `${berth.endpoint}/${await berth.output('token', 'create', 'guest', '-w', 'shop')}` });
  t.after(() => guest.close().then(() => berth.output('token', 'rm', 'guest')));
  const folder = many(12, () => x(250)).join('/');
  await shop.sh(`touch /tmp/small; mkdir -p /tmp/fits/${folder}; cd /tmp/fits/${folder}; touch $(seq 630)`);
  const linkTo = async (path, client = guest) => (await client.finish('file_export', { path })).link;
  const statuses = (...links) => Promise.all(links.map(async (link) => (await fetch(link, { method: 'HEAD' })).status));
  const owners = await linkTo('/tmp/small', shop.session);

  for (const [path, count] of [['/tmp/small', 256], ['/tmp/fits', 6]]) {
    const links = [];
    while (links.length < count) links.push(await linkTo(path));
    assert.deepEqual(await statuses(links[0]), [200], path);
    const last = await linkTo(path);
    assert.deepEqual(await statuses(links[0], links[1], last, owners), [404, 200, 200, 200], path);
  }
});

test("a server's 257th variable", QUICK, async () => {
  const add = (count) => ['mcp', 'add', 'wordy', '--yes', '--command', 'true', ...many(count, (i) => ['--env', `V${i}=${i}`]).flat()];
  assert.match(await berth.refusal(...add(257)), /at most 256 variables, headers and keys/);
  assert.deepEqual(await berth.json('mcp', 'ls'), []);
});

test('the 65th resource that one request watches', QUICK, async () => {
  const url = await berth.addAgent('watcher');
  const [method, version] = ['subscriptions/listen', '2026-07-28'];
  const _meta = { 'io.modelcontextprotocol/protocolVersion': version, 'io.modelcontextprotocol/clientCapabilities': {} };
  async function firstAnswer(count) {
    const params = { _meta, notifications: { resourceSubscriptions: many(count, (i) => `test://${i}`) } };
    const { body } = await post(url, { jsonrpc: '2.0', id: 1, method, params }, { 'MCP-Protocol-Version': version, 'Mcp-Method': method });
    let text = '';
    for await (const chunk of body) if (/\}\r?\n/.test((text += Buffer.from(chunk)))) break;
    return text;
  }
  for (const count of [65, 100_000]) assert.match(await firstAnswer(count), /one request can watch at most 64 resources/);
  assert.match(await firstAnswer(64), /acknowledged.*test:\/\/63/);
});

test("a client's 17th redirect, a long one, and a long state", QUICK, async (t) => {
  const origin = await openTunnel(berth, { t });
  const register = async (redirect_uris) => (await post('/oauth/register', { redirect_uris })).json();
  const redirects = (count, length = 0) => many(count, (i) => `http://localhost/${i}`.padEnd(length, 'x'));
  assert.match((await register(redirects(17))).error_description, /at most 16 addresses/);
  assert.match((await register(redirects(1, 513))).error_description, /at most 512 bytes/);
  assert.match((await register(redirects(4, 512))).error_description, /too long; register fewer/);
  assert.deepEqual((await register(redirects(1, 512))).redirect_uris, redirects(1, 512));

  const { client_id } = await register(redirects(16));
  const query = { client_id, redirect_uri: redirects(16)[15], response_type: 'code', code_challenge: x(43), code_challenge_method: 'S256' };
  const authorize = (state) => fetch(`${origin}/oauth/authorize?${new URLSearchParams({ ...query, state })}`, { redirect: 'manual' });
  assert.equal((await authorize(x(2048))).status, 200);
  assert.match(await (await authorize(x(2049))).text(), /must send a state of at most 2048 bytes/);
});

test('the 257th client', QUICK, async () => {
  const create = (name) => berth.json('token', 'create', name);
  const earlier = "INSERT INTO grants SELECT printf('%016x', value), 'client-' || value, '', 0, NULL, 0, NULL FROM generate_series(1, 254)";
  await output('sqlite3', ['-cmd', '.timeout 60000', join(berth.dataDir, 'berth.db'), earlier]);
  const { token } = await create('first');
  await create('last');
  assert.match(await berth.refusal('token', 'create', 'late'), /there are 256 clients; remove one with `berth token rm`/);
  assert.equal((await berth.json('token', 'ls')).length, 256);
  assert.equal((await post('/mcp', { jsonrpc: '2.0', id: 1, method: 'ping' }, bearer(token))).status, 200);
  await berth.output('token', 'rm', 'last');
  await create('late');
});

test('the 65th secret of a workspace', QUICK, async () => {
  await berth.output('workspace', 'stop', 'shop');
  const options = ['--host', 'api.example', '--workspace', 'shop'];
  const set = (name) => setSecret(berth, name, `the-value-of-${name}`, ...options);
  for (let i = 0; i < 64; i++) await set(`KEY_${i}`);
  await assert.rejects(set('LATE'), /there are 64 such secrets already; remove one/);
  await set('KEY_0');
  assert.deepEqual((await berth.json('secret', 'ls')).map(({ name }) => name).sort(), many(64, (i) => `KEY_${i}`).sort());
  await berth.output('secret', 'rm', 'KEY_0');
  await set('LATE');
});
