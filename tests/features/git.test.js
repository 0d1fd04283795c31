// Plain git and git-lfs in a workstation that has no network, against hosts on loopback.
import assert from 'node:assert/strict';
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { after, describe, test } from 'node:test';
import { newBerth } from '../e2e/support/berth.js';
import { GitHost, basic, newCertificate } from '../e2e/support/git-host.js';
import { output, until } from '../e2e/support/host.js';

const newToken = () => `secret-${randomBytes(16).toString('hex')}`;
const tls = await newCertificate();
const host = await GitHost.start(newToken());
const second = await GitHost.start(newToken(), tls);

// Another host, where an LFS server keeps its objects.
const stored = [];
const store = http.createServer(async (request, response) => {
  const oid = request.url.split('/').at(-1);
  stored.push(request.headers);
  if (request.method === 'PUT') host.lfs.set(oid, await buffer(request));
  if (request.url.startsWith('/moved/')) response.writeHead(302, { Location: `${second.url('acme/app')}/info/lfs/objects/${oid}` });
  response.end(request.url.startsWith('/files/') && request.method === 'GET' ? host.lfs.get(oid) : '');
});
await once(store.listen(0, '127.0.0.1'), 'listening');
after(() => store.close().closeAllConnections());
const storeAddress = `127.0.0.1:${store.address().port}`;

const berth = newBerth({ BERTH_NETWORK: 'none', BERTH_CA_FILE: tls.file, GITHUB_TOKEN: undefined });
const USUAL = {
  ENABLE_GIT_PUSH: 'true',
  ALLOWED_GIT_HOSTS: `${host.address},${second.address},127.0.0.1:*`,
  GITHUB_TOKEN: host.token,
  BERTH_GIT_TOKENS: `${second.address}=me:${second.token}`,
  BERTH_GIT_REPOS: 'acme/*,!acme/payroll',
  BERTH_GIT_BRANCHES: '!release/*',
  BERTH_GIT_FORCE: 'wip/*,refs/tags/nightly',
  BERTH_GIT_MAX_PUSH: '2m',
};
second.authorization = `Basic ${basic(second.token, 'me')}`;

/** With a test, the change lasts as long as that does. */
function configure(changes, t) {
  const lines = Object.entries({ ...USUAL, ...changes }).map(([name, value]) => `${name}=${value}\n`);
  fs.writeFileSync(join(berth.dataDir, 'berth.env'), lines.join(''));
  t?.after(() => configure({}));
}
const mirrors = join(berth.dataDir, 'git');
fs.mkdirSync(mirrors, { recursive: true, mode: 0o700 });
await output('mount', ['-t', 'tmpfs', '-o', 'size=64m', 'small', mirrors]);
after(() => output('umount', ['--lazy', mirrors]));
configure({});

const oidOf = (content) => createHash('sha256').update(content).digest('hex');
function inLfs(content, server = host) {
  server.lfs.set(oidOf(content), content);
  return `version https://git-lfs.github.com/spec/v1\noid sha256:${oidOf(content)}\nsize ${content.length}\n`;
}
const ATTRIBUTES = { '.gitattributes': '*.mov filter=lfs -text\n' };

await Promise.all([...['shop', 'lib', 'art', 'payroll'].map((name) => host.create(`acme/${name}`)), second.create('acme/app')]);
await host.commit('acme/shop', {
  ...ATTRIBUTES,
  'intro.mov': inLfs('intro'),
  '.gitmodules': '[submodule "art"]\npath = art\nurl = ../art.git\n',
  art: { commit: await host.commit('acme/art', { ...ATTRIBUTES, 'logo.mov': inLfs('logo') }) },
});
await host.commit('acme/lib', { name: 'lib' });
await second.commit('acme/app', { ...ATTRIBUTES, 'app.mov': inLfs('app', second) });
await host.git('acme/shop', 'config', 'receive.advertisePushOptions', 'true');

const client = await berth.connect();
const image = process.env.BERTH_TEST_FULL_IMAGE;
const created = await client.finish('workspace_create', { repository_url: host.url('acme/shop'), image });
const shop = client.in('shop');
await shop.sh('git config --global user.name Tester && git config --global user.email t@example.invalid');

const tip = (name) => host.git('acme/shop', 'for-each-ref', '--format=%(objectname)', `refs/heads/${name}`, `refs/tags/${name}`);
const commitOn = (branch, script = 'date +%N >>work') =>
  shop.sh(`git switch -q --no-track -C ${branch} origin/main && ${script} && git add -A && git commit -qm Work && git rev-parse HEAD`);
const onDisk = async (tool) =>
  JSON.parse(await output('sqlite3', ['-cmd', '.timeout 60000', join(berth.dataDir, 'audit.db'), `SELECT json_group_array(json(entry)) FROM (SELECT entry FROM audit WHERE tool = '${tool}' ORDER BY id)`]));
// Reading the trail writes out what is still in its spool.
const trail = (tool) => berth.output('audit', '--limit', '1').then(() => onDisk(tool));

/** All that a command prints, which must end with that code. */
async function said(command, code = 0) {
  const { exitCode, stdout, stderr } = await shop.exec(command, { wait_seconds: 280 });
  assert.equal(exitCode, code, `${command}: ${stdout}${stderr}`);
  return stdout + stderr;
}

function hook(t, name, script) {
  const path = join(host.path('acme/shop'), 'hooks', name);
  fs.writeFileSync(path, `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  t.after(() => fs.rmSync(path));
}

describe('git push', () => {
  test("prints as usual, with the remote's messages, and is recorded before it is sent", async (t) => {
    hook(t, 'post-receive', `echo "  Total: open a request, ${host.token}"`);
    const head = await commitOn('fix');
    assert.match(await said('git push --dry-run origin fix'), /\* \[new branch\] +fix -> fix/);
    assert.equal(await tip('fix'), '');

    let recorded;
    t.after(() => (host.before = async () => {}));
    host.before = async ({ url }) => url.includes('receive-pack') && (recorded ??= await onDisk('push'));
    const printed = await said('git push -u origin fix');
    assert.match(printed, /remote: {3}Total: open a request, \*+ *\n/);
    assert.ok(printed.includes(`To ${host.url('acme/shop')}\n`), printed);
    assert.equal(await tip('fix'), head);
    assert.deepEqual(recorded.map(({ detail }) => detail), [{ remote: host.url('acme/shop'), ref: 'refs/heads/fix', old: null, new: head }]);
    assert.equal((await trail('git_push')).length, 1);
    assert.match(await said('git status -sb; git push'), /## fix\.\.\.origin\/fix\n[^]*Everything up-to-date/);
    assert.match(await said('git commit -q --allow-empty -m More && git push'), /\w+\.\.\w+ +fix -> fix/);
  });

  test('sends tags, and several refs that each get their own verdict', async () => {
    const head = await commitOn('tagged');
    await said('git tag -am One v1 && git tag light && git push --follow-tags origin tagged');
    assert.deepEqual([await tip('v1'), await tip('light')], [await shop.sh('git rev-parse v1'), '']);
    await said('git push --tags');
    assert.equal(await tip('light'), head);

    const refs = 'HEAD:refs/heads/one HEAD:refs/heads/release/1';
    assert.match(await said(`git push --atomic origin ${refs}`, 1), /one \(atomic push failure\)/);
    assert.equal(await tip('one'), '');
    assert.match(await said(`git push origin ${refs}`, 1), /berth: .*BERTH_GIT_BRANCHES[^]*new branch.*one[^]*release\/1 \(not allowed\)/);
    assert.deepEqual([await tip('one'), await tip('release/1')], [head, '']);
    assert.match((await trail('git_push')).at(-1).error, /BERTH_GIT_BRANCHES/);

    const odd = await said(`git push origin HEAD:refs/notes/x HEAD:refs/tags/release/2 HEAD:refs/heads/${head}`, 1);
    for (const why of [/only branches and tags/, /BERTH_GIT_TAGS/, /could misread/]) assert.match(odd, why);
  });

  test('a pattern may spell the whole ref', async (t) => {
    configure({ BERTH_GIT_BRANCHES: '!refs/heads/kept', BERTH_GIT_TAGS: '!refs/tags/v9*' }, t);
    const head = await commitOn('spelt');
    await said('git push origin spelt spelt:refs/heads/kept spelt:refs/tags/v9', 1);
    assert.deepEqual([await tip('spelt'), await tip('kept'), await tip('v9')], [head, '', '']);
  });

  test('forces and deletes only where the owner allows it', async () => {
    const old = await commitOn('kept');
    await said('git push origin kept kept:wip/a kept:refs/tags/fixed kept:refs/tags/nightly');
    const head = await commitOn('kept');
    assert.match(await said('git push origin kept', 1), /non-fast-forward/);
    const refused = await said('git push -f origin kept kept:refs/tags/fixed', 1) + await said('git push origin :kept :refs/tags/fixed', 1);
    assert.equal(refused.match(/BERTH_GIT_FORCE/g).length, 4);
    assert.deepEqual([await tip('kept'), await tip('fixed')], [old, old]);

    assert.match(await said(`git push --force-with-lease=wip/a:${head} origin kept:wip/a`, 1), /stale info/);
    assert.match(await said('git push --force-with-lease origin kept:wip/a && git push -f origin kept:refs/tags/nightly'), /forced update/);
    assert.deepEqual([await tip('wip/a'), await tip('nightly')], [head, head]);
    assert.match(await said('git push --delete origin wip/a'), /\[deleted\]/);
    assert.equal(await tip('wip/a'), '');
    assert.deepEqual((await trail('push')).at(-1).detail, { remote: host.url('acme/shop'), ref: 'refs/heads/wip/a', old: head, new: null, forced: true });
  });

  test("a forced push does not overwrite what arrives meanwhile; a hook may fetch", async (t) => {
    await commitOn('wip/race');
    await said('git push origin wip/race');
    await commitOn('wip/race');
    let theirs;
    t.after(() => (host.before = async () => {}));
    host.before = async ({ url }) => url.includes('receive-pack') && (theirs ??= await host.commit('acme/shop', { theirs: '1' }, 'wip/race'));
    await shop.sh(`mkdir /tmp/hooks; printf '#!/bin/sh\\ngit fetch origin main' >/tmp/hooks/pre-push; chmod +x /tmp/hooks/*`);
    assert.match(await said('git -c core.hooksPath=/tmp/hooks push -f origin wip/race', 1), /FETCH_HEAD[^]*stale info/);
    assert.equal(await tip('wip/race'), theirs);
  });

  test("passes back the remote's refusal, and passes on only harmless options", async (t) => {
    hook(t, 'pre-receive', 'echo "got $GIT_PUSH_OPTION_0"; exit 1');
    await commitOn('declined');
    assert.match(await said('git push -o ci.skip origin declined', 1), /remote: got ci.skip[^]*remote rejected.*\(pre-receive hook declined\)/);
    const refused = await said('git push -o merge_request.auto_merge origin declined', 1);
    assert.match(refused, /BERTH_GIT_PUSH_OPTIONS/);
    assert.doesNotMatch(refused, /remote: got/);
  });

  test('refuses too much, a malformed object, and anything while pushing is off', async (t) => {
    await commitOn('huge', 'head -c 5M /dev/urandom >huge');
    assert.match(await said('git push origin huge', 1), /limit of 2 MiB \(BERTH_GIT_MAX_PUSH\)/);
    assert.match(await said('git push origin huge:release/huge', 1), /BERTH_GIT_BRANCHES/);
    assert.match(await said(`git push origin $(git cat-file commit origin/main | sed 's/^author .*/author nobody/' |
      git hash-object -t commit -w --literally --stdin):refs/heads/malformed`, 1), /missingEmail/);
    configure({ ENABLE_GIT_PUSH: 'false' }, t);
    assert.match(await said('git push origin origin/main:refs/heads/off', 128), /remote error: pushing is off.*ENABLE_GIT_PUSH=true/);
    assert.deepEqual([await tip('huge'), await tip('malformed'), await tip('off')], ['', '', '']);
  });

  test('believes nothing that a forged request says of the remote', async () => {
    const [main, kept, zero] = [await tip('main'), await tip('kept'), '0'.repeat(40)];
    const forge = (command) => {
      const packet = `${(command.length + 4).toString(16).padStart(4, '0')}${command}0000`;
      return said(`{ printf 'connect git-receive-pack\\n${packet}'; git pack-objects -q --stdout </dev/null; } |
        git remote-berth origin ${host.url('acme/shop')} | tr -d '\\0'`);
    };
    assert.match(await forge(`${zero} ${main} refs/heads/kept`), /ng refs\/heads\/kept it changed meanwhile/);
    assert.match(await forge(`${zero} ${'1'.repeat(40)} refs/heads/void`), /do not rest on the remote's/);
    assert.match(await forge(`${zero} --mirror refs/heads/void`), /not git's protocol/);
    assert.deepEqual([await tip('kept'), await tip('void')], [kept, '']);
  });
});

describe('Git LFS', () => {
  test('comes with a clone and its submodules, a pull and a change of branch', async () => {
    assert.equal(created.warning, undefined);
    await host.commit('acme/shop', { 'news.mov': inLfs('news') });
    await host.commit('acme/shop', { ...ATTRIBUTES, 'other.mov': inLfs('other') }, 'other');
    assert.equal(await shop.sh('git switch -q main && git pull -q && cat intro.mov art/logo.mov news.mov'), 'intrologonews');
    assert.equal(await shop.sh('git switch -q other && cat other.mov'), 'other');
    assert.equal((await trail('lfs_download'))[0].detail.remote, host.url('acme/shop'));
  });

  test('goes up with git push and with git_push', async () => {
    const upload = async (branch) => {
      await commitOn(branch, `head -c 700K /dev/urandom >${branch}.mov`);
      return shop.sh(`sha256sum <${branch}.mov | cut -c-64`);
    };
    const plain = await upload('plain');
    assert.doesNotMatch(await said('git push origin plain'), /lock|warning/i);
    const tool = await upload('tool');
    assert.equal((await shop.finish('git_push')).exitCode, 0);
    for (const oid of [plain, tool]) assert.equal(oidOf(host.lfs.get(oid)), oid);
    assert.deepEqual(host.verified, [plain, tool]);
    assert.deepEqual((await trail('lfs_upload')).map(({ detail }) => detail.oid), [plain, tool]);
  });

  test('refuses a pointer without its file, a file that is not its own, and one too large', async () => {
    const count = host.lfs.size;
    await commitOn('bare', 'echo bare >bare.mov');
    assert.match(await said('git push --no-verify origin bare', 1), /bare.mov is in Git LFS.*git lfs push/);
    await shop.sh(`f=$(find .git/lfs/objects -name ${oidOf('bare\n')}) && rm $f && echo fake >$f`);
    assert.match(await said('git push origin bare', 1), /does not match its id/);
    await commitOn('large', 'head -c 3M /dev/urandom >large.mov');
    assert.match(await said('git push origin large', 1), /BERTH_GIT_MAX_PUSH/);
    assert.deepEqual([await tip('bare'), await tip('large'), host.lfs.size], ['', '', count]);
  });

  test('follows a link to a local host only if the owner names it, and never with the token', async (t) => {
    t.after(() => (host.link = undefined));
    const header = { Authorization: `Basic ${basic(host.token)}`, 'X-Signature': 'signed' };
    host.link = (oid) => ({ href: `http://${storeAddress}/files/${oid}`, header });
    const fetchAgain = (code) => said(`find .git/lfs/objects -name ${oidOf('intro')} -delete; git lfs fetch origin main`, code);
    assert.match(await fetchAgain(2), /not a public address.*ALLOWED_GIT_HOSTS/);
    assert.deepEqual(stored, []);

    configure({ ALLOWED_GIT_HOSTS: `${USUAL.ALLOWED_GIT_HOSTS},${storeAddress}` }, t);
    await fetchAgain(0);
    await commitOn('linked', 'echo linked >linked.mov');
    await said('git push origin linked');
    assert.equal(String(host.lfs.get(oidOf('linked\n'))), 'linked\n');
    assert.deepEqual(stored.map((each) => [each.authorization, each['x-signature']]), [[undefined, 'signed'], [undefined, 'signed']]);

    host.link = (oid) => ({ href: `http://${storeAddress}/moved/${oid}`, header: { Authorization: 'for the store' } });
    assert.match(await fetchAgain(2), /answered 401/);
    assert.deepEqual(second.requests.splice(0).map(({ authorization }) => authorization), [undefined]);
    host.link = (oid) => ({ href: `http://${storeAddress}/files/${host.token}/${oid}` });
    assert.match(await fetchAgain(2), /would take the token/);
    host.link = undefined;
    await fetchAgain(0);
  });
});

describe('other repositories', () => {
  const COMMIT = 'date +%N >>work && git add -A && git commit -qm Work';

  test('a listed one is cloned, pulled and pushed, under its real address', async () => {
    const url = `${host.origin}/acme/lib`;
    assert.equal(await shop.sh(`cd ~ && git clone -q --depth 1 ${url} && git -C lib remote get-url origin`), url);
    await host.commit('acme/lib', { news: 'news' });
    const head = await shop.sh(`cd ~/lib && git pull -q && test -f news && ${COMMIT} && git push -q && git rev-parse HEAD`);
    assert.equal(await host.git('acme/lib', 'rev-parse', 'main'), head);
    assert.match(await shop.sh(`cd / && git ls-remote ${url} main`), new RegExp(head));
    assert.equal(await shop.sh('git remote get-url origin'), host.url('acme/shop'));
  });

  test('the tools can be pointed at it, and at a second remote', async () => {
    const cwd = '~/lib/deep';
    const news = await host.commit('acme/lib', { news: 'more' });
    await shop.sh(`mkdir ${cwd}`);
    assert.equal((await shop.finish('git_fetch', { cwd })).exitCode, 0);
    assert.equal(await shop.sh('git -C ~/lib rev-parse origin/main'), news);

    await shop.sh(`cd ~/lib && git remote add fork ${await host.create('acme/fork')} && git fetch -q --unshallow && git switch -qc next && ${COMMIT}`);
    const { commit } = await shop.finish('git_push', { cwd, remote: 'fork' });
    assert.equal(await host.git('acme/fork', 'rev-parse', 'next'), commit);
    assert.equal(await shop.sh('git -C ~/lib status -sb'), '## next...fork/next');
  });

  test('git-lfs reaches a remote that git has not used yet', async () => {
    await shop.sh(`git remote add copy ${await host.create('acme/copy')} && git lfs push copy origin/other && git remote remove copy`);
    assert.ok(host.requests.some(({ url }) => url === '/acme/copy.git/info/lfs/objects/batch'));
  });

  test('each host gets its own token, and no other', async () => {
    await shop.sh(`cd ~ && git clone -q ${second.url('acme/app')} && cd app && [ $(cat app.mov) = app ] && echo new >new.mov && ${COMMIT} && git push -q`);
    assert.ok(second.lfs.has(oidOf('new\n')));
    const sent = (server) => [...new Set(server.requests.map(({ authorization }) => authorization))];
    assert.deepEqual([sent(host), sent(second)], [[`Basic ${basic(host.token)}`], [second.authorization]]);
    const files = await shop.exec(`grep -rlF -e ${host.token} -e ${second.token} /workspace ~`);
    assert.equal(files.exitCode, 1, files.stdout);
  });

  test('an unlisted one gets neither the token nor a request from the controller', async (t) => {
    const url = host.url('acme/payroll');
    const before = [host.requests.length, stored.length];
    assert.match(await said(`git clone ${url} /tmp/payroll`, 128), /owner can add the repository to BERTH_GIT_REPOS/);
    await shop.sh(`git -C ~/lib remote add payroll ${url}`);
    assert.match(await said('git -C ~/lib push payroll next', 128), /BERTH_GIT_REPOS/);
    assert.match(await shop.refusal('git_push', { cwd: '~/lib', remote: 'payroll' }), /BERTH_GIT_REPOS/);
    assert.match(await said(`git ls-remote berth::http://${storeAddress}/acme/wildcard`, 128), /by itself/);
    const events = [{ event: 'init', remote: url }, { event: 'download', oid: oidOf('intro'), size: 5 }];
    assert.match(await said(`printf '%s\\n' '${events.map((event) => JSON.stringify(event)).join("' '")}' | berth-agent git-lfs`), /BERTH_GIT_REPOS/);

    configure({ BERTH_GIT_REPOS: '' }, t);
    assert.match(await said('git -C ~/lib fetch origin', 128), /BERTH_GIT_REPOS/);
    assert.deepEqual([host.requests.length, stored.length], before);
  });

  test("naming a submodule on another host does not bring that host's token", async (t) => {
    configure({ BERTH_GIT_REPOS: '' }, t);
    const url = await second.create('boss/diary');
    await commitOn('curious', `git config -f .gitmodules submodule.diary.url ${url}`);
    await said('git push origin curious && git fetch');
    assert.match(await said(`git ls-remote berth::${url}`, 128), /went there by itself/);
    assert.deepEqual(second.requests.filter((request) => request.url.includes('diary')), []);
  });

  test('a submodule that a push was the first to name gets no token, in any workspace, until it is listed', async (t) => {
    configure({ BERTH_GIT_REPOS: '' }, t);
    const name = (repository) => `git config -f .gitmodules submodule.${repository}.url ../${repository}.git`;
    const read = (repository) => `git ls-remote berth::${host.url(`acme/${repository}`)}`;
    const hidden = ['by-git', 'by-tool', 'by-merge'];
    for (const each of [...hidden, 'theirs']) await host.create(`acme/${each}`);

    await commitOn('by-git', name('by-git'));
    await said('git push origin by-git');
    await commitOn('by-tool', name('by-tool'));
    assert.equal((await shop.finish('git_push')).exitCode, 0);
    const side = await commitOn('side', name('by-merge'));
    await commitOn('by-merge');
    await said(`git merge -q -s ours -m Merge side && git push origin by-merge && git push origin ${side}:refs/tags/side`);

    // A colleague's version has those names too.
    const modules = ['art', ...hidden, 'theirs'].map((each) => `[submodule "${each}"]\nurl = ../${each}.git\n`).join('');
    await host.commit('acme/shop', { '.gitmodules': modules }, 'colleague');
    await said(`git fetch && ${read('theirs')}`);
    await client.finish('workspace_create', { name: 'later', repository_url: host.url('acme/shop'), image });
    assert.equal(await client.in('later').sh('cat art/logo.mov'), 'logo');
    for (const where of [shop, client.in('later')]) {
      for (const each of hidden) assert.match((await where.exec(read(each))).stderr, /without the owner's token.*BERTH_GIT_REPOS/);
    }
    assert.deepEqual(host.requests.filter(({ url }) => url.startsWith('/acme/by-')), []);
    await client.in('later').finish('workspace_destroy');

    configure({});
    await said(read('by-git'));
  });

  test('git still goes to a public one by itself, until the owner lists it', async (t) => {
    // The workstation's own loopback stands in for the internet.
    const port = host.address.split(':')[1];
    await shop.sh(`for name in public/tool acme/payroll; do
      git clone -q --bare ~/lib /tmp/www/$name.git && git -C /tmp/www/$name.git update-server-info; done`);
    await shop.call('service_start', { name: 'www', command: `python3 -m http.server -d /tmp/www -b 127.0.0.1 ${port}`, ready_port: Number(port) });
    assert.equal(await shop.sh(`cd /tmp && git clone -q ${host.url('public/tool')} && git clone -q ${host.url('acme/payroll')} && cat tool/name payroll/name`), 'liblib');
    assert.doesNotMatch(await shop.sh('cat /tmp/tool/.git/config'), /berth/);

    await host.create('public/tool');
    const theirs = await host.commit('public/tool', { name: 'tool' });
    configure({ BERTH_GIT_REPOS: 'public/tool' }, t);
    assert.equal(await shop.sh('cd /tmp/tool && git fetch -q && git rev-parse origin/main && git remote get-url origin'), `${theirs}\n${host.url('public/tool')}`);
  });
});

test("a fetch, a push and an upload stop before they take the disk's reserve", async (t) => {
  configure({ BERTH_GIT_MAX_PUSH: '1g' }, t);
  await said('git fetch');
  const free = () => fs.statfsSync(mirrors).bavail * fs.statfsSync(mirrors).bsize;
  fs.writeFileSync(join(mirrors, 'ballast'), Buffer.alloc(free() - (18 << 20)));
  const before = free();
  let least = before;
  const meter = setInterval(() => (least = Math.min(least, free())), 5);
  t.after(() => clearInterval(meter));

  await commitOn('heavy', 'head -c 20M /dev/urandom >heavy');
  assert.match(await said('git -c core.compression=0 push origin heavy', 1), /BERTH_DISK_RESERVE/);
  assert.ok(least > 1 << 20, `only ${least} bytes were left`);
  await commitOn('film', 'head -c 4M /dev/urandom >film.mov');
  assert.match(await said('git push origin film', 1), /BERTH_DISK_RESERVE/);
  await host.commit('acme/shop', { heavy: randomBytes(20 << 20) }, 'heavy');
  assert.match(await said('git fetch', 128), /BERTH_DISK_RESERVE/);
  assert.equal(free(), before);

  fs.rmSync(join(mirrors, 'ballast'));
  await said('git fetch');
});

test("a workstation's other entries do not age out its pushes", async (t) => {
  await commitOn('remembered');
  await said('git push origin remembered && git fetch && git fetch');
  await berth.output('stop');
  configure({ BERTH_AUDIT_MAX_ROWS: '1' }, t);
  await until(async () => (await trail('fetch')).length <= 1);
  assert.deepEqual((await trail('push')).map(({ detail }) => detail.ref), ['refs/heads/remembered']);
});
