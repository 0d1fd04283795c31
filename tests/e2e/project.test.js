// From a failing test to a commit, and the git and verification tools along the way.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { newWorkstation } from './support/berth.js';
import { until } from './support/host.js';

const { session } = await newWorkstation(
  {},
  { GIT_AUTHOR_NAME: "Ada O'Hara", GIT_AUTHOR_EMAIL: 'ada@example.invalid' },
);

async function write(files, mode) {
  for (const [path, content] of Object.entries(files))
    await session.call('file_write', { path, content, mode });
}

test('without a repository or a project, the tools say so', async () => {
  assert.equal((await session.call('workspace_status')).git.available, false);
  assert.match(await session.refusal('git_diff'), /not a git repository.*git init/);
  assert.match(await session.refusal('project_verify'), /nothing to verify/);
});

test('a bug is fixed through MCP alone: search, read, edit, verify, commit', async () => {
  await write({
    '.gitignore': '__pycache__/\n',
    Makefile:
      'PYTHON := python3 -B\n\nlint:\n\t$(PYTHON) -m tabnanny .\n\ntest:\n\t$(PYTHON) -m unittest\n',
    'cart.py': 'def total(prices, discount):\r\n    return sum(prices) * discount\r\n',
    'test_cart.py': `import unittest
from cart import total

class Cart(unittest.TestCase):
    def test_discount(self):
        self.assertEqual(total([60, 40], 0.25), 75)
`,
  });
  await session.sh('git init -qb main');
  assert.equal((await session.call('git_commit', { message: 'Add the cart' })).exitCode, 0);

  const failing = await session.finish('project_verify');
  assert.equal(failing.success, false);
  assert.deepEqual(
    failing.results.map(({ name, command, exitCode }) => [name, command, exitCode]),
    [
      ['lint', 'make lint', 0],
      ['test', 'make test', 2],
    ],
  );
  assert.match(failing.results[1].stderr, /25.0 != 75/);

  const [{ path }] = (await session.call('file_search', { query: 'def total' })).matches;
  const { sha256, content } = await session.call('file_read', { path });
  assert.match(content, /\* discount/);
  await session.call('file_edit', {
    path,
    old_text: '* discount\n',
    new_text: '* (1 - discount)\n',
    expected_sha256: sha256,
  });
  await write({ 'NOTES é.md': 'fixed\n' });
  assert.equal((await session.finish('project_verify', { checks: ['test'] })).success, true);

  const diff = await session.call('git_diff');
  assert.match(diff.stdout, /^\+ {4}return sum\(prices\) \* \(1 - discount\)/m);
  assert.deepEqual(diff.untracked, ['NOTES é.md']);
  assert.equal((await session.call('git_diff', { staged: true })).stdout, '');

  const message = '--amend "$(touch pwned)" `x`\n\n# Kept, ünchanged';
  assert.equal((await session.call('git_commit', { message })).exitCode, 0);
  assert.equal(
    await session.sh('git log -1 --format="%an <%ae>%n%B"'),
    `Ada O'Hara <ada@example.invalid>\n${message}`,
  );
  assert.equal(
    await session.sh('git status --short; git show --shortstat --format='),
    '2 files changed, 2 insertions(+), 1 deletion(-)',
  );
});

test('status has the branch, the changes and the commits that no remote has', async () => {
  const head = await session.sh(
    'git update-ref refs/remotes/origin/main HEAD~; touch new; git rev-parse HEAD',
  );
  const { unpushed, ...git } = (await session.call('workspace_status')).git;
  assert.deepEqual(git, {
    available: true,
    status: '## main\n?? new\n',
    head,
    branch: 'main',
    unpushedCount: 1,
  });
  assert.match(unpushed.join(), /^\w+ --amend/);
});

test('a commit keeps the identity of a repository, and never takes an unresolved conflict', async () => {
  await session.sh(`git init -qb main other; cd other; git config user.name Own; git config user.email own@example.invalid
    echo base >f; git add f; git commit -qm base; git checkout -qb side; echo side >f; git commit -qam side
    git checkout -q main; echo main >f; git commit -qam main; ! git merge side`);
  const refused = await session.call('git_commit', { message: 'Merge', cwd: 'other' });
  assert.equal(refused.exitCode, 1);
  assert.match(refused.stderr, /f:1: leftover conflict marker/);

  await write({ 'other/f': 'both\n' });
  assert.equal((await session.call('git_commit', { message: 'Merge', cwd: 'other' })).exitCode, 0);
  assert.equal(await session.sh('git -C other log -1 --format=%an'), 'Own');
  assert.match(
    (await session.call('git_commit', { message: 'Again', cwd: 'other' })).stdout,
    /nothing to commit/,
  );
});

test('a check is chosen by name, and one that is not there is refused with those that are', async () => {
  const many = Array.from({ length: 300 }, (_, i) => `target-${i}:\n`).join('');
  await write({
    'node/package.json': '\ufeff{"scripts": {"test": "t", "lint": "l", "e2e:ci": "e", "a; b": "x"}}',
    'many/Makefile': many,
  });
  const refusal = (cwd) => session.refusal('project_verify', { cwd, checks: ['a; b'] });
  assert.match(await refusal('node'), /checks may be: test, lint, e2e:ci$/);
  const [, shown, more] = (await refusal('many')).match(/may be: (.*) and (\d+) more$/);
  assert.equal(shown.split(', ').length + Number(more), 300);
});

test('a manifest that cannot be read is not passed over', async () => {
  await write({ 'huge/Makefile': 'lint:\n' });
  await session.sh('truncate -s 5M huge/package.json');
  assert.match(await session.refusal('project_verify', { cwd: 'huge' }), /package\.json/);
});

test('a toolchain that is missing is named', async () => {
  await write({ 'rust/Cargo.toml': '' });
  const { success, note } = await session.finish('project_verify', { cwd: 'rust' });
  assert.deepEqual([success, note], [false, 'cargo is not installed in this workstation; install it first.']);
});

test('a check that lacks a dependency says how to install it', async () => {
  await write({ 'lacks/test_a.py': '', 'no-install/Makefile': 'test:\n\tsh -c absent\n' });
  const note = async (cwd) => (await session.finish('project_verify', { cwd })).note;
  assert.match(await note('lacks'), /pass install_dependencies=true/);
  assert.equal(await note('no-install'), undefined);
});

test('slow checks go on as a job, which gives the same result or can be stopped', async () => {
  await write({ 'slow/Makefile': 'test:\n\t@echo waiting; cat gate\n' });
  await session.sh('mkfifo slow/gate');
  async function startAndHangUp() {
    const hangUp = new AbortController();
    const call = session.raw('project_verify', { cwd: 'slow' }, { signal: hangUp.signal });
    const running = async () =>
      (await session.call('workspace_status')).jobs.find(
        ({ command }) => command === 'project_verify',
      );
    const { jobId } = await until(running);
    hangUp.abort();
    await assert.rejects(call);
    await session.call('job_wait', { job_id: jobId, until_output: 'waiting' });
    return jobId;
  }

  const finished = await startAndHangUp();
  await session.sh('echo opened >slow/gate');
  const { success, results } = await session.finish('job_wait', { job_id: finished });
  assert.deepEqual([success, results[0].stdout], [true, 'waiting\nopened\n']);

  assert.equal(
    (await session.finish('job_stop', { job_id: await startAndHangUp() })).cause,
    'stopped',
  );
  await until(async () => (await session.exec('pgrep -x make')).exitCode === 1);
});
