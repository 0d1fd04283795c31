// workspace_exec: what a command is given, and what becomes of its output.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { newWorkstation } from './support/berth.js';
import { until } from './support/host.js';
import { Session } from './support/session.js';

const { session, container } = await newWorkstation();
const REPLY_MAX = 24 * 1024;

test('a command gives its streams and exit code, and nothing carries over', async () => {
  const { jobId, durationMs, ...run } = await session.exec(
    'cd /tmp; export A=1; echo out; echo err >&2; exit 3',
  );
  assert.deepEqual(run, {
    exitCode: 3,
    timedOut: false,
    stdout: 'out\n',
    stderr: 'err\n',
    running: false,
  });
  assert.ok(jobId && durationMs >= 0);
  assert.equal(await session.sh('echo "$PWD:$A"'), '/workspace:');
  assert.match((await session.exec('\nnope')).stderr, /^bash: line 2: nope: command not found/);
});

test('cwd, env and stdin arrive as text', async () => {
  await session.sh('mkdir -p "a b"');
  const value = '$(touch x) \'"\né';
  const run = await session.exec('pwd; echo "$V"; od -An -c', {
    cwd: 'a b',
    env: { V: value },
    stdin: 'a\0b',
  });
  assert.equal(run.stdout, `/workspace/a b\n${value}\n   a  \\0   b\n`);
  assert.equal(await session.sh('pwd', { cwd: '~' }), '/home/agent');
  assert.equal(await session.sh('wc -c', { stdin: 'x'.repeat(3e6) }), '3000000');
  assert.equal(await session.sh('echo unread', { stdin: 'x'.repeat(3e6) }), 'unread');
});

test('bad arguments name their cause, and run nothing', async () => {
  const refusal = (args) => session.refusal('workspace_exec', { command: 'touch ran', ...args });
  assert.match(await refusal({ cwd: 'missing' }), /\/workspace\/missing.*No such file/);
  assert.match(await refusal({ env: { 'A=B': '1' } }), /A=B/);
  assert.match(await refusal({ env: { A: 'x'.repeat(200_000) } }), /too large/);
  assert.match(await refusal({ until_output: '(' }), /not a regular expression/);
  assert.match(await refusal({ wait_seconds: 901 }), /wait_seconds/);
  assert.equal((await session.exec('test -e ran')).exitCode, 1);
});

test('nothing waits for a keyboard', async () => {
  assert.equal(await session.sh('cat'), '');
  assert.match((await session.exec('read x </dev/tty')).stderr, /No such device/);
  await session.sh(`git init -q repo && cd repo && echo needle > file &&
    git config user.name a && git config user.email a@example.invalid && git config core.pager less
    for i in $(seq 300); do
      printf 'commit refs/heads/many\\ncommitter a <a> 1 +0000\\ndata 2\\nc\\n\\n'
    done | git fast-import --quiet`);
  const cwd = 'repo';
  assert.equal((await session.sh('git log --oneline many', { cwd })).split('\n').length, 300);
  assert.equal(await session.sh('rg needle', { cwd }), 'file:needle');
  const commit = await session.exec('git commit --allow-empty', { cwd });
  assert.match(commit.stderr, /empty commit message/);
});

test('a script runs unchanged, and is not in argv', async () => {
  assert.equal(await session.sh("cat <<'END'\n$a \\ `b`\nEND"), '$a \\ `b`');
  assert.equal(await session.sh('echo a # note'), 'a');
  assert.equal(await session.sh(`x=${'é'.repeat(100_000)}; echo \${#x}`), '100000');
  assert.equal(await session.sh('printf %s "\x01\x7f\\\\" | od -An -tx1'), '01 7f 5c');
  assert.equal(await session.sh('pkill -f a-word-in-this-script; echo alive'), 'alive');
});

test('children start with default signals and no stray descriptors', async () => {
  assert.equal(await session.sh('while :; do echo y; done | head -1'), 'y');
  const signals = await session.sh("grep -E '^Sig(Blk|Ign)' /proc/self/status");
  assert.match(signals, /^SigBlk:\s0+\nSigIgn:\s0+$/);
  assert.equal(await session.sh('ls /proc/$$/fd; true'), '0\n1\n2');
  assert.equal((await session.exec('env | grep ^BERTH_.*FD')).exitCode, 1);
});

test('a detached child outlives the command, and may go on writing', async () => {
  const run = await session.exec(
    "mkfifo /tmp/go; setsid sh -c 'read x </tmp/go; echo late; exec sleep 601' & echo started",
  );
  assert.deepEqual([run.stdout, run.running], ['started\n', false]);
  await session.sh('echo >/tmp/go');
  const later = await session.call('job_wait', { job_id: run.jobId, until_output: 'late' });
  assert.equal(later.stdout, 'late\n');
  await until(async () => (await session.exec('pgrep -fx "sleep 601"')).exitCode === 0);

  assert.equal((await session.call('job_stop', { job_id: run.jobId })).exitCode, 0);
  assert.equal((await session.exec('pgrep -fx "sleep 601"')).exitCode, 1);
});

test('nothing queues behind a command', async () => {
  const slow = session.exec('mkfifo /tmp/slow; cat /tmp/slow');
  await session.sh('until test -p /tmp/slow; do sleep 0.01; done; echo ok >/tmp/slow');
  assert.equal((await slow).stdout, 'ok\n');
});

test('500 orphans beside 200 calls leave 200 threes and no zombie', async () => {
  const orphans = session.sh('for i in $(seq 500); do (sleep 0.1 &); done');
  const runs = await Promise.all(Array.from({ length: 200 }, () => session.exec('exit 3')));
  assert.deepEqual(new Set(runs.map((run) => run.exitCode)), new Set([3]));
  await orphans;
  await until(async () => !/^Z|sleep/m.test(await session.sh('ps -eo stat=,comm=')));
});

test('output is valid text, whatever was written', async () => {
  assert.equal(await session.sh("printf 'a\\377b'"), 'a\ufffdb');
  assert.equal(await session.sh("printf 'l\\0r'"), 'l\ufffdr');
  assert.equal(await session.sh("printf '\\033[31mred\\033[0m'"), 'red');

  const first = await session.exec("printf 'a\\346\\227'; read x; printf '\\245b'", {
    open_stdin: true,
  });
  const second = await session.call('job_input', { job_id: first.jobId, text: '\n' });
  assert.deepEqual([first.stdout, second.stdout], ['a', '日b']);

  const cut = await session.exec("printf '日%.0s' $(seq 50000)");
  assert.match(cut.stdout, /^日+\n\[\.\.\. \d+ bytes omitted \.\.\.\]\n日+$/);
});

test('50,000 redraws leave the last frame and the failure', async () => {
  for (const frame of ['\\rstep %d\\033[K', 'step %d\\r']) {
    const end = frame.endsWith('r') ? '' : '\\n';
    const run = await session.exec(`printf '${frame}' $(seq 50000); printf '${end}FAILED\\r\\n'`);
    assert.deepEqual([run.stdout, run.truncated], ['step 50000\nFAILED\n', undefined]);
  }
});

test('a cut reply says how to read the rest, exactly', async () => {
  const whole = Array.from({ length: 20_000 }, (_, i) => `${i + 1}\n`).join('');
  const run = await session.exec('seq 20000; echo warning >&2');
  assert.ok(run.truncated && run.stdout.length + run.stderr.length <= REPLY_MAX);
  assert.equal(run.stderr, 'warning\n');

  let text = run.stdout.slice(0, run.stdout.indexOf('[...'));
  let offset = Number(/offset (\d+)/.exec(run.note)[1]);
  while (offset < whole.length) {
    const part = await session.call('job_wait', { job_id: run.jobId, stream: 'stdout', offset });
    text += part.stdout;
    offset = part.nextOffset;
  }
  assert.equal(text, whole);
  assert.equal((await session.exec('seq 20000', { max_output_bytes: 200_000 })).stdout, whole);

  const { jobId } = await session.exec("printf '\\0\\377\\r\\033[m' >&2");
  const args = { job_id: jobId, stream: 'stderr', offset: 1 };
  const { stderr } = await session.call('job_wait', { ...args, encoding: 'base64' });
  assert.equal(Buffer.from(stderr, 'base64').toString('hex'), 'ff0d1b5b6d');
  assert.match(await session.refusal('job_wait', { ...args, offset: 7 }), /has 6 bytes/);
});

test('a flood keeps its first and last lines, and counts what was dropped', async () => {
  const run = await session.exec('seq 50000000; echo LAST', { wait_seconds: 280 });
  assert.match(run.stdout, /^1\n2\n[^]*\n50000000\nLAST\n$/);
  const [, head, omitted, tail] = /^([^[]*)\[\.\.\. (\d+).*\n([^]*)$/.exec(run.stdout);
  assert.equal(head.length + Number(omitted) + tail.length, 438_888_902);
  assert.ok(run.droppedBytes > 430e6);
  const gap = await session.call('job_wait', { job_id: run.jobId, offset: 1e6 });
  assert.equal(gap.offset, 1e6 + gap.droppedBytes);
});

test('the next command sees what an installer added to the profile', async () => {
  await session.sh(`for name in one two; do
      mkdir -p ~/$name; printf '#!/bin/sh\\necho %s\\n' $name > ~/$name/$name; chmod +x ~/$name/$name
    done
    echo 'export PATH=$HOME/one:$PATH; echo noise; echo >> /tmp/readings' >> ~/.profile`);
  assert.equal(await session.sh('one'), 'one');
  await session.sh(`echo 'case $- in *i*) ;; *) return;; esac
    export PATH=$HOME/two:$PATH PAGER=less' >> ~/.bashrc`);
  assert.equal(await session.sh('one; two; echo $PAGER'), 'one\ntwo\ncat');
  assert.equal(await session.sh('wc -l </tmp/readings'), '2', 'it is read once for each change');

  await session.sh('echo exit >> ~/.bashrc');
  const broken = await session.exec('two; rm ~/.bashrc');
  assert.equal(broken.stdout, 'two\n');
  assert.match(broken.note, /not in effect/);
  assert.equal((await session.exec('one')).note, undefined);
});

/** A second agent in the same container, on stdio, after `setUp` in a mount namespace of its own. */
async function loneAgent(t, setUp) {
  const script = `${setUp}; exec berth-agent stdio`;
  const agent = await Session.connect({
    command: 'docker',
    args: ['exec', '-i', container, 'sh', '-c', 'exec unshare --mount sh -c "$0"', script],
    env: process.env,
  });
  t.after(() => agent.close());
  return agent;
}

test('a shell that was started ahead is as good as new, or is not used', async () => {
  const ahead = () => session.sh('until pgrep --parent $PPID -x bash | grep -m1 -vx $$; do :; done');
  // By way of a file, since a substitution's own pipe would be among the descriptors.
  const facts = 'ls /proc/$$/fd >/tmp/fds; echo $$ $SECONDS $PWD $(</tmp/fds) "$FRESH"; exit 3';
  const expect = async (pattern, args) => {
    const run = await session.exec(facts, args);
    assert.match(run.stdout, pattern);
    assert.equal(run.exitCode, 3);
    return run.stdout.split(' ')[0];
  };
  const plain = /^\d+ [01] \/workspace 0 1 2 \n$/;
  await session.sh('true');

  let pid = await ahead();
  assert.equal(await expect(plain), pid);
  pid = await ahead();
  assert.notEqual(await expect(/ yes\n$/, { env: { FRESH: 'yes' } }), pid);
  await expect(plain);

  for (const signal of ['KILL', 'STOP']) {
    pid = await ahead();
    const struck = `kill -${signal} ${pid}; while ps -o stat= -p ${pid} | grep -q "[RS]"; do :; done`;
    await session.sh(struck, { cwd: '/' });
    assert.notEqual(await expect(plain), pid);
  }
});

test('commands that come quickly each get a shell of their own, and leave one waiting', async () => {
  // In another folder, a command neither takes a shell nor starts one.
  const shells = async () => Number(await session.sh('pgrep --count --parent $PPID -x bash; true', { cwd: '/' })) - 1;

  const numbers = [...'01234567'];
  const replies = await Promise.all(numbers.map(async (number) => (await session.sh(`echo ${number} $$`)).split(' ')));
  assert.deepEqual(replies.map(([number]) => number), numbers);
  assert.equal(new Set(replies.map(([, pid]) => pid)).size, numbers.length);
  await until(async () => (await shells()) === 1);
});

test("the owner's limits are ceilings", async (t) => {
  const agent = await loneAgent(t, 'export COMMAND_MAX_TIMEOUT_SECONDS=2 MAX_OUTPUT_BYTES=1000');
  const greedy = { timeout_seconds: 600, max_output_bytes: 100_000 };
  const run = await agent.exec('seq 9999; sleep 600', greedy);
  assert.deepEqual([run.cause, run.truncated], ['timeout', true]);
  assert.ok(run.stdout.length <= 1000);
});

test('with no bash, commands run in /bin/sh, with its profile', async (t) => {
  const agent = await loneAgent(t, 'mount --bind /dev/null /bin/bash');
  const run = await agent.exec('echo "$0:$BASH"; one; ls /proc/$$/fd/3\nnope # note');
  assert.deepEqual([run.stdout, run.exitCode], ['sh:\none\n', 127]);
  assert.match(run.stderr, /No such file[^]*2: .*nope: not found/);
});
