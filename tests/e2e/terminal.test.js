// Terminals and input: an assistant through job_input, and a person through exec, shell and logs.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { newWorkstation } from './support/berth.js';
import { run, until } from './support/host.js';
import { Session } from './support/session.js';

const { berth, session } = await newWorkstation({ name: 'w' });

const type = (job, args, inside = session) =>
  inside.call('job_input', { job_id: job.jobId, wait_seconds: 120, ...args });

/** A full-screen program may pause between two parts of its drawing. */
const screenShows = (job, pattern, inside = session) =>
  until(async () => {
    const { screen } = await inside.call('job_wait', { job_id: job.jobId, wait_seconds: 0 });
    return pattern.test(screen) && screen;
  }, `the screen shows ${pattern}`);

describe('job_input', () => {
  test('drives a REPL, and interrupts it', async () => {
    const repl = await session.exec('python3 -q', { tty: true, env: { PYTHON_BASIC_REPL: '1' } });
    assert.deepEqual([repl.waitingForInput, repl.screen], [true, '>>>']);
    const answer = await type(repl, { text: 'import time; time.sleep(0.4); 6 * 7\n' });
    assert.match(answer.screen, /\n42\n>>>$/, 'a sleep is not taken for a prompt');
    assert.deepEqual(answer.cursor, { row: 3, column: 5 });

    await type(repl, { text: 'print(1 + 1); time.sleep(600)\n', until_output: '^2$' });
    assert.match((await type(repl, { keys: ['C-c'] })).stdout, /KeyboardInterrupt/);
    assert.match((await type(repl, { text: 'time.__name__\n' })).stdout, /'time'/);
    assert.equal((await type(repl, { close_stdin: true })).exitCode, 0);
    assert.match((await type(repl, { text: 'x' })).note, /nothing was typed/);
  });

  test('keeps the transcript of a REPL that redraws its line at each key', async () => {
    const repl = await session.exec('python3 -q', { tty: true });
    assert.equal(repl.stdout, '>>> ');
    assert.equal((await type(repl, { text: '6 * 7\n' })).stdout, '>>> 6 * 7\n42\n>>> ');
    await session.call('job_stop', { job_id: repl.jobId });
  });

  test('drives vim', async () => {
    await session.sh("printf 'one\\ntwo\\n' > notes");
    const vim = await session.exec('vim.tiny -u NONE -N notes', { tty: true });
    await screenShows(vim, /^one\ntwo\n~/);
    await type(vim, { keys: ['Down', 'A'] });
    const edited = await type(vim, { text: ' 日本', keys: ['Escape'] });
    assert.equal(edited.stdout, '', 'the screen says it all');
    await screenShows(vim, /^one\ntwo 日本\n~/);
    await type(vim, { text: ':wq\n', until_output: 'only its end' });
    assert.equal(await session.sh('cat notes'), 'one\ntwo 日本');
  });

  test('drives top', async () => {
    const top = await session.exec('top', { tty: true });
    assert.ok(top.waitingForInput);
    assert.match(await screenShows(top, /berth-init/), /^top - .*\nTasks:/);
    assert.equal((await type(top, { text: 'q', until_output: 'only its end' })).exitCode, 0);
  });

  test('answers a prompt on /dev/tty, which is not echoed', async () => {
    const job = await session.exec('read -sp "Password: " x </dev/tty; echo ${#x}', { tty: true });
    assert.deepEqual([job.waitingForInput, job.screen], [true, 'Password:']);
    assert.match(await session.refusal('job_input', { job_id: job.jobId, keys: ['Nope'] }), /Nope/);
    assert.equal((await type(job, { text: 'secret\n' })).screen, 'Password: 6');
  });

  test('feeds a pipe, and says when it is being read', async () => {
    const job = await session.exec('sort', { open_stdin: true, stdin: 'b\n', wait_seconds: 0 });
    assert.ok((await session.call('job_wait', { job_id: job.jobId })).waitingForInput);
    const sorted = await type(job, { text: 'a\n', close_stdin: true });
    assert.deepEqual([sorted.stdout, sorted.screen], ['a\nb\n', undefined]);

    const deaf = await session.exec('sleep 600', { wait_seconds: 0 });
    assert.match(await session.refusal('job_input', { job_id: deaf.jobId, text: 'x' }), /open_stdin/);
  });

  test('sees an event loop wait for input, and not one that waits for something else', async () => {
    const loop = (kind, source) =>
      `python3 -c 'import os, selectors as s; l = s.${kind}(); l.register(${source}, 1); l.select()'`;
    for (const kind of ['SelectSelector', 'PollSelector', 'EpollSelector']) {
      const job = await session.exec(loop(kind, '0'), { open_stdin: true });
      assert.ok(job.waitingForInput, kind);
      assert.equal((await type(job, { close_stdin: true })).exitCode, 0);
    }
    const other = await session.exec(loop('EpollSelector', 'os.pipe()[0]'), {
      open_stdin: true,
      wait_seconds: 0.5,
    });
    assert.deepEqual([other.running, other.waitingForInput], [true, undefined]);
  });

  test('shows random bytes without harm', async () => {
    const noise = await session.exec('head -c 200000 /dev/urandom; printf "\\n\\033cfine"', {
      tty: true,
      wait_seconds: 280,
    });
    assert.deepEqual([noise.exitCode, noise.screen], [0, 'fine']);
  });
});

describe('a line that is longer than a terminal holds', () => {
  const LINE = Array.from({ length: 2500 }, (_, i) => `${i}é`).join('');
  const untilEnd = async (run) => (run.running ? session.finish('job_wait', { job_id: run.jobId }) : run);
  const assertReceived = (stdin) => session.sh('cmp - typed', { stdin });

  test('arrives whole, in one call or in many', async () => {
    const job = await session.exec('cat >typed', { tty: true });
    await type(job, { text: `${LINE}\n` });
    for (const text of LINE.match(/.{1,1500}/g)) await type(job, { text, wait_seconds: 0 });
    await untilEnd(await type(job, { close_stdin: true }));
    await assertReceived(`${LINE}\n${LINE}`);
  });

  test('gets one end of input, whatever its length', async () => {
    for (const length of [4087, 4088, 4089, 4096]) {
      const job = await session.exec('wc -c; read -r next; echo "then $next"', { tty: true });
      assert.match((await type(job, { text: 'x'.repeat(length), close_stdin: true })).stdout, RegExp(`x${length}\n`));
      assert.match((await untilEnd(await type(job, { text: 'more\n' }))).screen, /then more$/);
    }
  });

  test('arrives whole from stdin, and from exec -t', async () => {
    await untilEnd(await session.exec('head -1 >typed', { tty: true, stdin: `${LINE}\n` }));
    await assertReceived(`${LINE}\n`);
    await berth.cli(['exec', '-t', 'w', 'head -1 >typed'], { input: `a${LINE}\n` });
    await assertReceived(`a${LINE}\n`);
  });

  test('waits for its reader, which may yet turn line editing off', async () => {
    const command = `mkfifo gate; cat gate; stty raw; head -c ${Buffer.byteLength(LINE)} >typed`;
    const job = await session.exec(command, { tty: true, stdin: LINE, wait_seconds: 0.2 });
    assert.match(job.note, /bytes of input are queued/);
    await session.sh('until test -p gate; do sleep 0.01; done; : >gate');
    await untilEnd(job);
    await assertReceived(LINE);
  });

  test('does not hold up Ctrl-C', async () => {
    const job = await session.exec('echo up; exec sleep 600', { tty: true, stdin: LINE, until_output: 'up' });
    assert.equal((await type(job, { keys: ['C-c'] })).cause, 'signal:SIGINT');
  });
});

test('until_output is not met by what was printed before the input, or before the offset', async () => {
  const job = await session.exec('echo ready 1; touch said; read; echo ready 2; read', {
    open_stdin: true,
    wait_seconds: 0,
  });
  await session.sh('until test -e said; do sleep 0.01; done');
  assert.equal((await type(job, { text: '\n', until_output: 'ready' })).matched, 'ready 2');
  const from = async (offset) =>
    (await session.call('job_wait', { job_id: job.jobId, offset, until_output: 'ready' })).matched;
  assert.deepEqual([await from(0), await from(8), await from(16)], ['ready 1', 'ready 2', null]);
  await session.call('job_stop', { job_id: job.jobId });
});

describe('the command line', () => {
  const pipeline = (script) =>
    run('bash', ['-c', script], { env: { ...berth.env, BERTH: berth.program } });

  function background(...args) {
    const child = spawn(berth.program, args, { env: berth.env });
    const started = { child, stdout: '', closed: once(child, 'close') };
    child.stdout.on('data', (chunk) => (started.stdout += chunk));
    return started;
  }

  test('exec passes on words, streams and the exit code', async () => {
    const words = ['a b', "it's", '$HOME', '', '*', '--help'];
    const printed = await berth.cli(['exec', 'w', '--', 'printf', '%s|', ...words]);
    assert.equal(printed.stdout, `${words.join('|')}|`);
    const script = 'cat; echo $PWD $A >&2; exit 9';
    const ran = await berth.cli(['exec', '-C', '/tmp', '-e', 'A=b=c', 'w', script], { input: 'in' });
    assert.deepEqual(ran, { code: 9, stdout: 'in', stderr: '/tmp b=c\n' });
    assert.equal((await berth.cli(['exec', 'w', '--', 'nope', 'x'])).code, 127);
    assert.equal((await berth.cli(['exec', 'w'])).code, 2);
    assert.match((await berth.cli(['exec', 'other', 'true'])).stderr, /other/);
    assert.equal((await session.exec('berth-agent exec -- sh -c "exit 4"')).exitCode, 4);
  });

  test('exec loses no byte to a slow reader, and ends with its reader', async () => {
    const file = join(berth.root, 'random');
    const copied = await pipeline(`head -c 30000000 /dev/urandom >${file}
      $BERTH exec w cat <${file} | { sleep 0.5; cmp - ${file}; } && rm ${file}`);
    assert.deepEqual(copied, { code: 0, stdout: '', stderr: '' });
    const cut = await pipeline('$BERTH exec w yes | head -1; echo ${PIPESTATUS[0]}');
    assert.equal(cut.stdout, 'y\n141\n');
    assert.equal((await session.exec('pgrep -x yes')).exitCode, 1);
  });

  test('exec streams, and passes on a signal past unread input', async () => {
    const exec = background('exec', 'w', 'trap "exit 5" INT; echo up; while sleep 0.1; do :; done');
    exec.child.stdin.on('error', () => {}).write(Buffer.alloc(8e6));
    await until(() => exec.stdout === 'up\n');
    exec.child.kill('SIGINT');
    assert.deepEqual(await exec.closed, [5, null]);
  });

  test('logs prints a job, and follows it to its end', async () => {
    const job = await session.exec('echo one; read x; echo two', { open_stdin: true });
    assert.equal(await berth.output('logs', 'w'), 'one');
    const logs = background('logs', '-f', 'w', job.jobId);
    await until(() => logs.stdout === 'one\n');
    await type(job, { text: '\n' });
    assert.deepEqual([await logs.closed, logs.stdout], [[0, null], 'one\ntwo\n']);
    assert.match((await berth.cli(['logs', 'w', 'nope'])).stderr, /no job "nope"/);

    const service = await session.call('service_start', {
      name: 'web',
      command: 'echo serving; sleep 600',
    });
    await until(async () => (await berth.output('logs', 'w', 'web')).includes('serving'));
    assert.match(await berth.output('logs', 'w', service.jobId), /serving/);
  });

  // The person's terminal is a terminal job of an agent that runs on the test machine.
  async function desk(t) {
    const env = Object.fromEntries(Object.entries(berth.env).filter(([, value]) => value));
    const host = await Session.connect({
      command: join(process.env.BERTH_TEST_BIN, 'berth-agent'),
      args: ['stdio'],
      env: { ...env, HOME: berth.root, BERTH_WORKSPACE_DIR: berth.root, BERTH: berth.program },
    });
    t.after(() => host.close());
    return host;
  }

  test('shell is raw, follows a resize, and puts the terminal back', async (t) => {
    const host = await desk(t);
    const script = `tty >tty; before=$(stty -g); $BERTH shell w; echo "left with $?"
      test "$(stty -g)" = "$before"`;
    const person = await host.exec(script, { tty: true, until_output: '/workspace# ' });
    const enter = (text, until_output) => type(person, { text, until_output }, host);

    assert.ok((await enter('stty size; sleep 607\n', '^30 100$')).matched);
    await host.sh('stty -F "$(cat tty)" rows 20 columns 70');
    await until(async () => (await session.exec('pgrep -fx "sleep 607"')).exitCode === 0);
    await enter('\x03', '/workspace# ');
    const resized = 'until [ "$(stty size)" = "20 70" ]; do sleep 0.01; done; exit 6\n';
    assert.ok((await enter(resized, 'left with 6')).matched);
    assert.equal((await host.call('job_wait', { job_id: person.jobId })).exitCode, 0);
  });

  test("output cannot take over a person's terminal", async (t) => {
    const host = await desk(t);
    await session.sh("printf '\\033]52;c;eA==\\a\\033[6n\\033[31mred'");
    const { jobId } = await host.exec('$BERTH logs w', { tty: true });
    assert.equal((await host.call('job_wait', { job_id: jobId, offset: 0 })).stdout, '\x1b[31mred');
  });
});
