// The git broker, against git http-backend on loopback. The workstations have no network at all.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { newBerth } from './support/berth.js';
import { GitHost, basic, newCertificate } from './support/git-host.js';
import { output, run, until } from './support/host.js';

const newToken = () => `secret-${randomBytes(16).toString('hex')}`;
const host = await GitHost.start(newToken());
const other = await GitHost.start('a token of its own');
const stranger = await GitHost.start('not an allowed host');
const tokens = [host.token];

const berth = newBerth({
  BERTH_NETWORK: 'none',
  GITHUB_TOKEN: undefined,
  ENABLE_GIT_PUSH: 'true',
  ALLOWED_GIT_HOSTS: `${host.address}, ${other.address}`,
  BERTH_GIT_REPOS: 'acme/*,!acme/payroll',
  BERTH_GIT_BRANCHES: '!release/*',
  BERTH_GIT_MAX_PUSH: '2m',
});
function giveToken(token) {
  fs.mkdirSync(berth.dataDir, { recursive: true, mode: 0o700 });
  fs.writeFileSync(join(berth.dataDir, 'berth.env'), `GITHUB_TOKEN=${token}\r\n`);
}
giveToken(host.token);

// Begun first, so that the other tests run during their 45 s.
const slow = await GitHost.start('unused');
const patient = await newBerth({
  ALLOWED_GIT_HOSTS: slow.address,
  GITHUB_TOKEN: undefined,
}).connect();
const slowUrl = await slow.create('public/big');
const slowHead = await slow.commit('public/big', { README: 'big' });
const released = new Promise((resolve) => (slow.release = resolve));
slow.before = () => released;
const slowClones = ['finished', 'stopped', 'destroyed'].map((name) =>
  patient.call('workspace_create', { name, repository_url: slowUrl }),
);

const modules = (urls) =>
  Object.entries(urls)
    .map(([path, url]) => `[submodule "${path}"]\npath = ${path}\nurl = ${url}\n`)
    .join('');
const names = ['shop', 'lib', 'deep', 'late', 'payroll', 'empty'];
await Promise.all(names.map((name) => host.create(`acme/${name}`)));
const [deep, late] = await Promise.all(
  ['deep', 'late', 'payroll'].map((name) => host.commit(`acme/${name}`, { name })),
);
const lib = await host.commit('acme/lib', {
  '.gitmodules': modules({ deep: host.url('acme/deep') }),
  deep: { commit: deep },
});
await host.commit('acme/shop', { README: 'shop\n' });
await host.commit('acme/shop', {
  '.gitmodules': modules({ lib: '../lib.git' }),
  lib: { commit: lib },
});

const client = await berth.connect();
const created = await client.finish('workspace_create', { repository_url: host.url('acme/shop') });
const shop = client.in('shop');
const tip = (branch) =>
  host.git('acme/shop', 'for-each-ref', '--format=%(objectname)', `refs/heads/${branch}`);
const startBranch = (name) => shop.sh(`git switch -q --no-track -C '${name}' origin/main`);
const commit = (script = 'date +%N >>work') =>
  shop.sh(`${script} && git add -A && git commit -qm Work && git rev-parse HEAD`);
const pointer = (digit) =>
  `version https://git-lfs.github.com/spec/v1\noid sha256:${digit.repeat(64)}\nsize 9\n`;
const mirrors = () => fs.readdirSync(join(berth.dataDir, 'git'));
const listed = async () => (await client.call('workspace_list')).map(({ name }) => name);

describe('a clone', () => {
  test('is private, has nested submodules, and is named after the repository', async () => {
    assert.deepEqual([created.workspace.name, created.workspace.branch], ['shop', 'main']);
    assert.equal(created.warning, undefined);
    assert.equal(created.git.head, await tip('main'));
    assert.equal(await shop.sh('cat README lib/deep/name'), 'shop\ndeep');
    assert.equal(await shop.sh('git status -sb'), '## main...origin/main');
    assert.equal(await shop.sh('git remote get-url origin'), host.url('acme/shop'));
  });

  test('is found again, or the argument that differs is named', async () => {
    const repository_url = `${host.origin}/acme/shop/`;
    const again = await client.finish('workspace_create', { repository_url });
    assert.equal(again.workspace.id, created.workspace.id);
    const differing = (args) => client.refusal('workspace_create', { name: 'shop', ...args });
    assert.match(await differing({ repository_url, branch: 'next' }), /different branch/);
    assert.match(
      await differing({ repository_url: host.url('acme/lib') }),
      /different repository_url/,
    );
  });

  test('that fails says why, and leaves no workspace', async () => {
    for (const [args, why] of [
      [{ repository_url: host.url('acme/missing') }, /not found[^]*Check the address/],
      [{ repository_url: host.url('acme/lib'), branch: 'nope' }, /no branch nope[^]*main/],
      [
        { repository_url: host.url('acme/lib'), branch: '--upload-pack=x' },
        /not the name of a branch/,
      ],
      [{ repository_url: host.url('acme/payroll') }, /not in BERTH_GIT_REPOS/],
      [{ repository_url: other.url('acme/lib') }, /belongs to another host/],
      [{ repository_url: stranger.url('acme/lib') }, /ALLOWED_GIT_HOSTS/],
      [{ repository_url: host.path('acme/lib') }, /not a repository's address/],
      [{ repository_url: `http://me:pw@${host.address}/acme/lib` }, /no user name or password/],
      [{ name: 'lib', branch: 'main' }, /branch needs repository_url/],
    ]) {
      assert.match(await client.refusal('workspace_create', args), why);
    }
    assert.deepEqual(await listed(), ['shop']);
    assert.deepEqual(mirrors(), [created.workspace.id]);
    assert.deepEqual(stranger.requests, []);
  });
});

describe('fetching', () => {
  test('git_fetch brings commits and tags, and merges nothing', async () => {
    const news = await host.commit('acme/shop', { news: 'one' });
    await host.git('acme/shop', 'tag', 'v1', news);
    const fetched = await shop.finish('git_fetch');
    assert.equal(fetched.exitCode, 0, fetched.stderr);
    assert.equal(
      await shop.sh('git rev-parse origin/main v1 HEAD'),
      [news, news, created.git.head].join('\n'),
    );

    const absent = await shop.finish('git_fetch', { branch: 'nope' });
    assert.match(absent.stderr, /couldn't find remote ref/);
    assert.match(await shop.refusal('git_fetch', { remote: 'upstream' }), /has no remote upstream/);
  });

  test('plain git pulls, and clones a submodule that is new upstream', async () => {
    const news = await host.commit('acme/shop', {
      '.gitmodules': modules({ lib: '../lib.git', late: '../late' }),
      late: { commit: late },
    });
    await shop.sh('git pull -q && git submodule -q update --init && git -C lib/deep fetch');
    assert.equal(await shop.sh('git rev-parse HEAD; cat late/name'), `${news}\nlate`);
  });

  test('the token does not open unlisted repositories to the workstation', async () => {
    const url = await host.create('boss/diary');
    await shop.sh(`git config -f .gitmodules submodule.diary.url ${url}`);
    assert.notEqual((await shop.exec(`git ls-remote berth::${url}`)).exitCode, 0);
    await shop.sh('git checkout .gitmodules');
    assert.deepEqual(
      host.requests.filter((request) => request.url.includes('diary')),
      [],
    );
  });

  test('a token is replaced without a restart', async () => {
    tokens.push((host.token = newToken()));
    const refusals = [await shop.refusal('git_fetch'), (await shop.exec('git fetch')).stderr];
    for (const refusal of refusals) {
      assert.match(refusal, /refused the owner's token.*replace GITHUB_TOKEN/);
    }
    giveToken(host.token);
    assert.equal((await shop.finish('git_fetch')).exitCode, 0);
  });

  test('a lock that a crash left in the mirror does not stop it', async () => {
    const folder = join(berth.dataDir, 'git', created.workspace.id);
    for (const mirror of fs.readdirSync(folder)) {
      fs.writeFileSync(join(folder, mirror, 'refs/heads/main.lock'), '');
    }
    const news = await host.commit('acme/shop', { news: 'two' });
    assert.equal(await shop.sh('git pull -q && git rev-parse HEAD'), news);
  });

  test('a redirect is followed only to an allowed host, and never takes the token', async (t) => {
    t.after(() => (host.moved = {}));
    await other.create('public/shop');
    await host.git('acme/shop', 'push', '--quiet', '--mirror', other.path('public/shop'));
    host.moved['acme/shop'] = other.url('public/shop');
    assert.equal((await shop.finish('git_fetch')).exitCode, 0);
    assert.match(await shop.refusal('git_push'), /has moved.*set-remote shop/);
    assert.ok(other.requests.some(({ url }) => url.startsWith('/public/shop')));
    assert.deepEqual(
      other.requests.filter(({ authorization }) => authorization),
      [],
    );

    host.moved['acme/shop'] = stranger.url('public/shop');
    assert.match(await shop.refusal('git_fetch'), /redirect.*ALLOWED_GIT_HOSTS/);
    assert.deepEqual(stranger.requests, []);
  });
});

describe('pushing', () => {
  test('sends the current branch, with progress', async () => {
    const head = await commit('head -c 1M /dev/urandom >noise');
    const progress = [];
    const onprogress = ({ message }) => progress.push(message);
    const pushed = await shop.finish('git_push', {}, { onprogress });
    assert.deepEqual([pushed.exitCode, pushed.branch, pushed.commit], [0, 'main', head]);
    assert.equal(await tip('main'), head);
    assert.match(progress.join('\n'), /objects/);
    assert.equal(await shop.sh('git status -sb'), '## main...origin/main');
    assert.match((await shop.finish('git_push')).stdout, /up to date/);
  });

  test('is in the audit trail before anything is sent', async (t) => {
    const [old, head] = [await tip('main'), await commit()];
    let recorded;
    t.after(() => (host.before = async () => {}));
    host.before = async ({ url }) => {
      const sql = "SELECT entry FROM audit WHERE tool = 'push' ORDER BY id DESC LIMIT 1";
      if (url.includes('receive-pack'))
        recorded ??= await output('sqlite3', [join(berth.dataDir, 'audit.db'), sql]);
    };
    await shop.finish('git_push');
    const remote = host.url('acme/shop');
    assert.deepEqual(JSON.parse(recorded).detail, {
      remote,
      ref: 'refs/heads/main',
      old,
      new: head,
    });
  });

  test('a branch name stays text', async () => {
    const branch = 'fix/é$(id);`x`&"q"';
    await startBranch(branch);
    const head = await commit();
    await shop.sh('git switch -q main');
    assert.equal((await shop.finish('git_push', { branch })).exitCode, 0);
    assert.equal(await tip(branch), head);
    assert.equal(await shop.sh(`git rev-parse '${branch}@{upstream}'`), head);
  });

  test('never forces or deletes, and a rejection says what to do', async () => {
    const theirs = await host.commit('acme/shop', { news: 'three' });
    await commit();
    const rejected = await shop.finish('git_push');
    assert.equal(rejected.exitCode, 1);
    assert.match(rejected.note, /never forces.*git pull --rebase/);
    for (const branch of ['+main', ':main', 'main:other', '--force', '--delete']) {
      assert.match(await shop.refusal('git_push', { branch }), /not the name of a branch/);
    }
    assert.equal(await tip('main'), theirs);

    await shop.sh('git pull -q --rebase');
    assert.equal((await shop.finish('git_push')).exitCode, 0);
  });

  test("gives the remote's reason for declining, less any token in it", async (t) => {
    const hook = join(host.path('acme/shop'), 'hooks/pre-receive');
    const reason = `needs a review, ${host.token} ${basic(host.token)}`;
    fs.writeFileSync(hook, `#!/bin/sh\necho "${reason}"; exit 1\n`, { mode: 0o755 });
    t.after(() => fs.rmSync(hook));
    await startBranch('declined');
    const { exitCode, stderr, note } = await shop.finish('git_push');
    assert.equal(exitCode, 1);
    assert.match(stderr, /needs a review, \*+ \*+\n/);
    assert.match(note, /declined/);
  });

  test("refuses what the owner's patterns and size limit exclude, and a missing branch", async () => {
    await startBranch('release/1');
    assert.match(await shop.refusal('git_push'), /BERTH_GIT_BRANCHES/);
    await startBranch('huge');
    await commit('head -c 3M /dev/urandom >huge');
    assert.match(await shop.refusal('git_push'), /limit of 2 MiB \(BERTH_GIT_MAX_PUSH\)/);
    assert.match(await shop.refusal('git_push', { branch: 'nope' }), /no commit on a branch nope/);
    await shop.sh('git switch -q --detach main');
    assert.match(await shop.refusal('git_push'), /HEAD is on no branch/);
    assert.deepEqual([await tip('release/1'), await tip('huge')], ['', '']);
    assert.equal(await output('find', [join(berth.dataDir, 'git'), '-name', '*.push']), '');
  });

  test('refuses a malformed object', async () => {
    await shop.sh(`git update-ref refs/heads/malformed $(
      git cat-file commit main | sed 's/^author .*/author nobody/' |
        git hash-object -t commit -w --literally --stdin)`);
    assert.match(await shop.refusal('git_push', { branch: 'malformed' }), /missingEmail/);
    assert.equal(await tip('malformed'), '');
    await shop.sh('git branch -D malformed');
  });

  test('without git-lfs, refuses a file in Git LFS, even one that a later commit removed', async () => {
    await startBranch('lfs');
    await shop.call('file_write', { path: 'art/big film.mov', content: pointer('a') });
    await commit('touch empty');
    await commit('rm -r art');
    assert.match(await shop.refusal('git_push'), /art\/big film.mov is in Git LFS.*no git-lfs/);
    assert.equal(await tip('lfs'), '');
  });

  test('warns of a submodule commit that was never pushed', async () => {
    await startBranch('bumped');
    await commit('git -C lib -c user.name=a -c user.email=a@b commit -q --allow-empty -m Local');
    const { exitCode, warning } = await shop.finish('git_push');
    assert.equal(exitCode, 0);
    assert.match(warning, /submodule lib is at a commit that its own remote lacks/);
    await shop.sh('git switch -q main && git submodule -q update');
  });

  test("runs none of the repository's hooks or filters on the host, and ignores its URLs", async () => {
    await startBranch('configured');
    const head = await commit();
    const marker = join(berth.root, 'ran-on-the-host'); // a folder that only the host has
    await shop.sh(`cp .git/config /tmp/config
      printf '#!/bin/sh\\ntouch ${marker}\\n:\\n' >.git/mark && chmod +x .git/mark
      for hook in pre-push reference-transaction post-checkout; do cp .git/mark .git/hooks/$hook; done
      echo '* filter=mark' >.git/info/attributes
      for key in core.fsmonitor filter.mark.clean filter.mark.smudge credential.helper \\
        core.alternateRefsCommand uploadpack.packObjectsHook; do git config $key 'touch ${marker}'; done
      git config url.${stranger.origin}/.insteadOf ${host.origin}/
      git config url.${stranger.origin}/.pushInsteadOf ${host.origin}/
      git config remote.origin.pushurl ${stranger.url('public/shop')}`);
    assert.equal((await shop.finish('git_push')).exitCode, 0);
    assert.equal(await tip('configured'), head);
    assert.ok(!fs.existsSync(marker));
    assert.deepEqual(stranger.requests, []);
    await shop.sh('cp /tmp/config .git/config; rm -r .git/hooks .git/info/attributes');
  });

  test('works from a shallow clone', async () => {
    await shop.sh('git fetch -q --depth 1 origin main');
    assert.equal(await shop.sh('git rev-list --count origin/main'), '1');
    await startBranch('shallow');
    const head = await commit();
    assert.equal((await shop.finish('git_push')).exitCode, 0);
    assert.equal(await tip('shallow'), head);
    await host.git('acme/shop', 'fsck', '--connectivity-only');
  });
});

test('no trace of a token is in the workstation, nor in an argument or a record', async () => {
  // Base64 spells the same bytes in three ways, by their offset.
  const spellings = (token) => [
    token,
    basic(token),
    ...[0, 1, 2].map((skip) => Buffer.from(token.slice(skip)).toString('base64').slice(0, 40)),
  ];
  const patterns = join(berth.root, 'patterns');
  fs.writeFileSync(patterns, tokens.flatMap(spellings).join('\n'));
  const container = await berth.container(created);
  const found = async (script) => {
    const haystack = join(berth.root, 'haystack');
    await run('sh', ['-c', `{ ${script}; } >${haystack}`]);
    assert.ok(fs.statSync(haystack).size > 0, script);
    return (await run('rg', ['--text', '--quiet', '-Ff', patterns, haystack])).code === 1 ? 0 : 1;
  };
  const inside = (script) => `docker exec ${container} sh -c '${script}'`;

  let whilePushing;
  host.before = async ({ method }) => {
    if (method !== 'POST') return;
    whilePushing =
      (await found(inside('cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline'))) +
      (await found('cat /proc/[0-9]*/cmdline'));
  };
  await commit();
  assert.equal((await shop.finish('git_push')).exitCode, 0);
  host.before = async () => {};
  assert.equal(whilePushing, 0);

  // Every file that is not the image's own.
  const changed = `docker diff ${container} | cut -c3-`;
  assert.equal(
    await found(`${changed} | docker exec -i ${container} tar -c --no-recursion -T -`),
    0,
  );
  assert.equal(await found(inside('tar -c /workspace /home/agent /run /dev/shm')), 0);
  assert.equal(await found(inside('git cat-file --batch-all-objects --batch')), 0);
  assert.equal(await found(`docker inspect ${container} && docker logs ${container} 2>&1`), 0);
  assert.equal(await found(`tar -c --exclude berth.env ${berth.dataDir}`), 0);
  assert.equal(await found(`cat ${berth.dataDir}/berth.env`), 1, 'the search can find it');
});

test('the owner gives an empty workspace a remote, and prune takes its mirror', async () => {
  const { workspace } = await client.finish('workspace_create', {
    name: 'new',
    profile: 'hardened',
  });
  const session = client.in('new');
  assert.match(await session.refusal('git_push'), /berth workspace set-remote new URL/);
  await assert.rejects(
    client.call('admin_set_remote', { workspace_id: 'new', url: 'x' }),
    /unknown tool/,
  );

  await berth.output('workspace', 'set-remote', 'new', host.url('acme/empty'));
  await session.call('file_write', { path: 'first', content: '1' });
  await session.call('git_commit', { message: 'First' });
  const pushed = await session.finish('git_push');
  assert.equal(await host.git('acme/empty', 'rev-parse', pushed.branch), pushed.commit);

  await client.finish('workspace_destroy', { workspace_id: 'new' });
  assert.ok(mirrors().includes(workspace.id));
  await berth.output('workspace', 'prune', '--older-than', '0');
  assert.deepEqual(mirrors(), [created.workspace.id]);
});

test("a clone that the controller's death cut short is undone or finished", async () => {
  async function killAt(text, args) {
    let killed = false;
    host.before = async ({ url }) => {
      if (!url.includes(text)) return;
      host.before = async () => {};
      await berth.kill();
      killed = true;
    };
    assert.equal((await berth.cli(['workspace', 'create', ...args])).code, 1);
    await until(() => killed);
    await berth.restart();
  }
  const args = ['--repository-url', host.url('acme/lib'), '--branch', 'main'];

  await killAt('acme/lib', args);
  assert.deepEqual(await listed(), ['shop']);
  await until(() => mirrors().length === 1);

  await killAt('acme/deep', args);
  assert.equal(await client.in('lib-main').sh('cat deep/name; git status -s'), 'deep');
});

test("HTTPS is verified, with the owner's authority; pushing is off by default", async (t) => {
  const tls = await newCertificate();
  const secure = await GitHost.start(newToken(), tls);
  const repository_url = await secure.create('acme/app', 'trunk');
  const settings = { ALLOWED_GIT_HOSTS: secure.address, GITHUB_TOKEN: secure.token };

  const doubting = await newBerth(settings, t).connect();
  assert.match(await doubting.refusal('workspace_create', { repository_url }), /BERTH_CA_FILE/);
  assert.deepEqual(secure.requests, []);

  const trusting = await newBerth({ ...settings, BERTH_CA_FILE: tls.file }, t).connect();
  const { workspace } = await trusting.finish('workspace_create', { repository_url });
  assert.equal(workspace.branch, 'trunk');
  assert.equal(await trusting.sh('git branch --show-current'), 'trunk');
  assert.match(await trusting.refusal('git_push'), /ENABLE_GIT_PUSH=true/);
  assert.match((await trusting.exec('git push origin :trunk')).stderr, /ENABLE_GIT_PUSH=true/);
});

test('a clone warns of missing submodules and of LFS pointers', async () => {
  const repository_url = await host.create('acme/art');
  await host.commit('acme/art', {
    '.gitattributes': '*.mov filter=lfs -text\n',
    'a.mov': pointer('a'),
    '.gitmodules': modules({ payroll: '../payroll.git' }),
    payroll: { commit: deep },
  });
  const { warning } = await client.finish('workspace_create', { repository_url });
  assert.match(warning, /submodules are missing[^]*BERTH_GIT_REPOS[^]*only pointers/);
});

test('a slow clone becomes a job, which can be waited for or ended', async () => {
  const [finished, stopped] = await Promise.all(slowClones);
  assert.ok(finished.running);
  assert.match(await patient.refusal('job_stop', { job_id: stopped.jobId }), /clone was stopped/);
  await patient.call('workspace_destroy', { workspace_id: 'destroyed' });

  slow.release();
  const status = await patient.finish('job_wait', { job_id: finished.jobId });
  assert.equal(status.git.head, slowHead);
  assert.deepEqual(
    (await patient.call('workspace_list')).map(({ name }) => name),
    ['finished'],
  );
});
