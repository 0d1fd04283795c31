// git_commit, git_diff and the status of a repository: all that needs no remote.
import assert from 'node:assert/strict';
import { generateKeyPairSync } from 'node:crypto';
import { describe, test } from 'node:test';
import { newWorkstation } from './support/berth.js';
import { until } from './support/host.js';

const { session } = await newWorkstation();
await session.sh('git config --global user.name A; git config --global user.email a@example.invalid');

const pem = (type) => ({ type, format: 'pem' });
const { privateKey, publicKey } = generateKeyPairSync('ec', {
  namedCurve: 'P-256',
  privateKeyEncoding: pem('pkcs8'),
  publicKeyEncoding: pem('spki'),
});

/** Makes /workspace a repository whose one commit has the file f, and then runs `script` there. */
const begin = (script = '') =>
  session.sh(`set -e; find . -mindepth 1 -delete; git init -qb main
    echo base >f; git add f; git commit -qm Base; ${script}`);

async function write(files) {
  for (const [path, content] of Object.entries(files))
    await session.call('file_write', { path, content });
}

const commit = (args) => session.finish('git_commit', { message: 'Work', ...args });
const lastChanged = async () =>
  JSON.parse(
    await session.sh(`git show --name-only --no-renames --format= -z |
      python3 -c 'import json, sys; print(json.dumps(sys.stdin.read().split("\\0")[:-1]))'`),
  );
const short = () => session.sh('echo .; git status --short');
const CONFLICT = `git checkout -qb side; echo side >f; git commit -qam Side
  git checkout -q main; echo main >f; git commit -qam Main`;

describe('git_commit', () => {
  test('leaves out new secrets and names them, but takes their ordinary kin', async () => {
    const secrets = {
      '.aws/credentials': '[default]\naws_secret_access_key = abc\n',
      '.env': 'A=1\n',
      '.env.local': 'A=1\n',
      '.netrc': 'machine h login me password abc\n',
      '.npmrc': '//h/:_authToken=abc\n',
      'a/b/.env': 'A=1\n',
      'account.json': JSON.stringify({ private_key: privateKey }),
      deploy: privateKey,
      id_ed25519: 'abc\n',
      'prod.env': 'A=1\n',
    };
    const ordinary = {
      '.env.example': 'A=\n',
      'a/.npmrc': '//h/:_authToken=${TOKEN}\nalways-auth=true\n',
      f: 'changed\n',
      'id_ed25519.pub': 'ssh-ed25519 AAAA\n',
      'parse.js': "const START = '-----BEGIN PRIVATE KEY-----';\n",
      'public.key': publicKey,
    };
    await begin();
    await write({ ...secrets, ...ordinary });
    const { exitCode, leftOut, note } = await commit();
    assert.deepEqual(await lastChanged(), Object.keys(ordinary));
    assert.deepEqual([exitCode, leftOut], [0, Object.keys(secrets)]);
    assert.match(note, /name it in paths/);
    assert.equal(await session.sh('git diff --name-only HEAD; git diff --staged'), '');
    assert.notEqual((await session.exec('git cat-file -e $(git hash-object deploy)')).exitCode, 0);

    const again = await commit();
    assert.deepEqual([again.exitCode, again.leftOut], [1, Object.keys(secrets)]);
  });

  test('takes only what paths names, and a secret only by its own name', async () => {
    await begin('mkdir d; echo 1 | tee f .env d/.env d/new other staged; git add staged');
    await session.sh('ln -s /workspace/d ~/link');
    assert.deepEqual((await commit({ cwd: '~/link', paths: ['.'] })).leftOut, ['.env']);
    assert.deepEqual(await lastChanged(), ['d/new']);
    assert.equal((await commit({ cwd: 'd', paths: ['../.env', '/workspace/f'] })).leftOut, undefined);
    assert.deepEqual(await lastChanged(), ['.env', 'f']);
    assert.equal(await short(), '.\nA  staged\n?? d/.env\n?? other');

    await session.sh('echo 2 >.env; rm f');
    assert.deepEqual((await commit({ cwd: 'd' })).leftOut, ['.env']);
    assert.deepEqual(await lastChanged(), ['.env', 'f', 'other', 'staged']);
  });

  test('with staged, commits the index and no more', async () => {
    await begin('echo one >f; git add f; echo two >f; touch new');
    assert.equal((await commit({ staged: true })).exitCode, 0);
    assert.equal(await session.sh('git show HEAD:f'), 'one');
    assert.equal(await short(), '.\n M f\n?? new');
    const both = { message: 'Work', staged: true, paths: ['f'] };
    assert.match(await session.refusal('git_commit', both), /pass it or paths/);
  });

  test('reads names as they are, never as patterns or options', async () => {
    const names = ['*', '--all', ':(top)', '[f]', 'line\nbreak', 'é "q" $(id)'];
    await begin("echo 2 >f; touch '*.env' $'\\xff.env' x.env.md");
    await write(Object.fromEntries(names.map((name) => [name, ''])));
    assert.equal((await commit({ paths: names })).exitCode, 0);
    assert.deepEqual(await lastChanged(), names);

    const { leftOut } = await commit();
    assert.deepEqual(leftOut, ['*.env', '\\xff.env']);
    assert.deepEqual(await lastChanged(), ['f', 'x.env.md']);
    assert.equal((await commit({ paths: leftOut })).exitCode, 0);
    assert.equal(await short(), '.');
    assert.match((await commit({ paths: ['f*'] })).note, /not a pattern/);
  });

  test('counts the secrets that it does not list, and takes none that was only announced', async () => {
    await begin('touch {10..34}.env new; git add --intent-to-add .');
    const { leftOut, leftOutCount } = await commit();
    assert.deepEqual([leftOut?.length, leftOutCount], [20, 25]);
    assert.deepEqual(await lastChanged(), ['new']);
  });

  test('takes a folder that replaced a file, and says that a nested repository is only a link', async () => {
    await begin('rm f; mkdir f; touch f/a; git init -q inner; git -C inner commit -qm A --allow-empty');
    assert.deepEqual((await commit()).embedded, ['inner']);
    assert.deepEqual(await lastChanged(), ['f', 'f/a', 'inner']);
  });

  test('that fails or is stopped leaves the index as it was', async () => {
    await begin('echo one >f; git add f; echo two >f; touch new; mkfifo .git/gate');
    const hook = (script) =>
      session.call('file_write', { path: '.git/hooks/pre-commit', content: `#!/bin/sh\n${script}\n`, mode: '755' });
    const index = () => session.sh('cksum .git/index*');
    const before = await index();

    await hook('git diff --staged --name-only; exit 1');
    const { exitCode, stderr } = await commit();
    assert.deepEqual([exitCode, stderr, await index()], [1, 'f\nnew\n', before]);
    assert.deepEqual([(await commit({ paths: ['new'] })).stderr, await index()], ['new\n', before]);

    await hook('touch .git/waiting; cat .git/gate');
    const waiting = commit();
    await until(async () => (await session.exec('test -e .git/waiting')).exitCode === 0);
    assert.match((await commit()).stderr, /Another git command is at work/);
    const { jobs } = await session.call('workspace_status');
    await session.finish('job_stop', { job_id: jobs.find(({ command }) => command === 'git commit').jobId });
    assert.deepEqual([(await waiting).cause, await index()], ['stopped', before]);
  });

  test('concludes a merge, less the secrets', async () => {
    await begin(`${CONFLICT}; git merge side || echo both >f; touch .env`);
    assert.match((await commit({ paths: ['f'] })).note, /Leave out paths/);
    assert.equal(await short(), '.\nUU f\n?? .env');
    assert.deepEqual((await commit()).leftOut, ['.env']);
    assert.equal(await session.sh('git show HEAD:f; git log -1 --format=%s HEAD^2'), 'both\nSide');
    assert.equal(await short(), '.\n?? .env');
  });

  test('does not settle a conflict that has no markers', async () => {
    for (const theirs of ['git rm -q f', "printf 'side\\0' >f"]) {
      await begin(`${CONFLICT.replace('echo side >f', theirs)}; ! git merge side`);
      const { exitCode, stderr } = await commit();
      assert.equal(exitCode, 1);
      assert.match(stderr, /^f\n.*Settle it with git add or git rm/);
      await session.sh('git add f');
      assert.equal((await commit()).exitCode, 0);
    }
  });
});

describe('git_diff', () => {
  test('counts the untracked files that it does not list', async () => {
    await begin('touch $(printf %0240d 0){10..30}');
    const { untracked, untrackedCount, note } = await session.call('git_diff');
    assert.deepEqual([untracked.length, untrackedCount], [20, 21]);
    assert.match(note, /leaves out 1 more/);
  });

  test('writes nothing when the index is stale, and nor does status', async () => {
    await begin(`git init -q sub; echo 1 >sub/f; git -C sub add f; git -C sub commit -qm Sub
      printf '\\0' >binary; git add .; git commit -qm More; touch -d 2001-01-01 f binary sub/f`);
    const files = () => session.sh("find .git sub/.git -printf '%p %i %T@\\n' | cksum");
    const before = await files();
    for (const args of [{}, { staged: true }])
      assert.equal((await session.call('git_diff', args)).stdout, '');
    assert.equal((await session.call('workspace_status')).git.status, '## main\n');
    assert.equal(await files(), before);
    assert.equal((await session.call('git_diff', { base: 'HEAD' })).stdout, '');
    assert.equal(await files(), before);
  });

  test('compares with a base', async () => {
    await begin(`git switch -qc work; touch main; echo committed >>f; git commit -qam Work
      echo staged >>f; git add f; echo unstaged >>f`);
    const added = async (args) => (await session.call('git_diff', args)).stdout.match(/^\+\w+/gm);
    assert.deepEqual(await added({ base: 'main', path: 'f' }), ['+committed', '+staged', '+unstaged']);
    assert.deepEqual(await added({ base: 'main', staged: true }), ['+committed', '+staged']);
    assert.deepEqual(await added({ base: 'main...HEAD' }), ['+committed']);
    for (const base of ['nope', 'f', '--output=written'])
      assert.match(await session.refusal('git_diff', { base }), /is no branch, tag or commit/);
  });
});

describe('workspace_status', () => {
  const status = async () => (await session.call('workspace_status')).git;

  test('names the command that has stopped half-way', async () => {
    await begin(CONFLICT);
    for (const [operation, script, end = '--abort'] of [
      ['merge', 'git merge side'],
      ['rebase', 'git rebase side'],
      ['rebase', 'git rebase --apply side'],
      ['cherry-pick', 'git cherry-pick side'],
      ['cherry-pick', 'git cherry-pick side main; git commit -qam Between', '--quit'],
      ['revert', 'git revert side'],
      ['am', 'git format-patch -1 --stdout side | git am'],
      ['bisect', 'git bisect start', 'reset'],
    ]) {
      await session.exec(script);
      const git = await status();
      assert.equal(git.operation, operation, script);
      assert.match(git.note, new RegExp(`${operation} is in progress`));
      await session.sh(`git ${operation} ${end}`);
    }
    assert.equal((await status()).operation, undefined);
  });

  test('does so in a linked worktree', async () => {
    await begin(`${CONFLICT}; mkdir ~/first; mv .git f ~/first
      git -C ~/first worktree add -q /workspace side; ! git rebase main`);
    assert.equal((await status()).operation, 'rebase');
  });
});
