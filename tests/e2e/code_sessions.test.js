// How sessions begin, queue and end. Python and Bash are enough, so this runs the sanitized agent.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { newBerth } from './support/berth.js';
import { execute, jobOf, outputOf, textsOf, validate } from './support/code.js';
import { docker, until } from './support/host.js';

const SLIM = { BERTH_SCRATCH_IMAGE: process.env.BERTH_TEST_IMAGE, BERTH_SCRATCH_CPUS: '2' };
const session = await newBerth(SLIM).connect();
const scratch = session.in('scratch');
const python = (code, args) => execute(session, 'python', code, args);
const valueOf = async (code, args) => (await outputOf(session, 'python', code, args)).trim();
const bash = (code, args) => execute(session, 'bash', code, args);

describe('a session', () => {
  test('answers with stdout, stderr and then the exit code, and does not echo the code', async () => {
    const result = await session.raw('execute_code', {
      language: 'bash',
      code: 'echo out; echo err >&2; (exit 5)',
    });
    assert.ok(!result.isError);
    assert.match(
      textsOf(result).join('|'),
      /^out\n\|err\n\|Exit code: 5\nExecution time: \d+\.\d\ds$/,
    );
  });

  test('says truthfully whether state survived a timeout', async () => {
    await python('x = 1');
    assert.match((await python('while True: pass', { timeout_seconds: 2 })).notes, /state is kept/);
    assert.equal(await valueOf('x'), '1');

    const deaf =
      "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)\nprint('so far')\nwhile True: pass";
    const ended = await python(deaf, { timeout_seconds: 2 });
    assert.deepEqual([ended.exitCode, ended.output], [124, 'so far\n']);
    assert.match(ended.notes, /state is lost/);
    assert.match((await python('x')).output, /NameError/);
  });

  test('gives code and its children no input, and none of its own descriptors', async () => {
    const { output } = await python("import os; y = 2; os.system('echo hi; cat'); input()");
    assert.match(output, /^hi\n.*EOFError/s);
    assert.equal(await valueOf('y'), '2');
    assert.equal(await valueOf("os.system('ls /proc/self/fd');"), '0\n1\n2\n3');
    assert.equal(
      (await bash('exec 3>/dev/null 4>&3; ls /proc/self/fd')).output,
      '0\n1\n2\n3\n4\n5\n',
    );
  });

  test('replays nothing', async () => {
    await python("with open('once', 'a') as file: file.write('x')");
    for (const code of ['1', 'a = 2', '1 / 0']) await python(code);
    assert.equal(await scratch.sh('cat once'), 'x');
  });

  test('is apart from those with other ids, also in a reset', async () => {
    await python("who = 'first'", { session_id: 'one' });
    await python("who = 'second'", { session_id: 'two' });
    assert.match(
      textsOf(await session.raw('reset_session'))[0],
      /^All sessions reset\. .*\(2\) are kept/,
    );
    await session.raw('reset_session', { session_id: 'two' });
    assert.equal(await valueOf('who', { session_id: 'one' }), "'first'");
    assert.match((await python('who', { session_id: 'two' })).output, /NameError/);
    assert.match(
      (await python('who', { session_id: 'one', reset_session: true })).output,
      /NameError/,
    );
  });

  test('takes simultaneous calls one at a time, each with its own output', async () => {
    await python('count = 0');
    const counts = await Promise.all(
      Array.from({ length: 30 }, () => valueOf('count += 1; count')),
    );
    assert.deepEqual(
      counts.map(Number).sort((a, b) => a - b),
      Array.from({ length: 30 }, (_, i) => i + 1),
    );
  });

  test('ends what it started when it is reset', async () => {
    const pid = (await bash('sleep 600 & echo $!')).output.trim();
    await session.raw('reset_session', { language: 'bash' });
    await until(async () => (await scratch.exec(`kill -0 ${pid}`)).exitCode);
  });

  test('tells of an exit, a crash, and an end between calls', async () => {
    assert.match((await bash('exit 3')).notes, /exited; the session's state is lost/);
    const crashed = await python('import os; os.abort()');
    assert.equal(crashed.exitCode, 134);
    assert.match(crashed.notes, /killed by a signal/);
    const pid = await valueOf('import os; os.getpid()');
    await scratch.sh(`kill -9 ${pid}; while kill -0 ${pid}; do :; done`);
    assert.match((await python('1')).notes, /earlier Python session ended between calls/);
  });

  test("confines a script's strict mode and EXIT trap to that script", async () => {
    assert.equal(
      (await bash("set -eu; kept=1; trap 'echo bye' EXIT; echo hello")).output,
      'hello\nbye\n',
    );
    assert.equal((await bash('false; echo $kept$unset; break')).output, '1\n');
  });

  test('cuts long output, and keeps all of it under a job', async () => {
    const { output, notes } = await python('for n in range(50000): print(n)');
    assert.ok(output.length < 26_000 && output.endsWith('49999\n'));
    const job_id = /job_id "(.+?)"/.exec(notes)[1];
    const exact = await session.call('job_wait', { job_id, stream: 'stdout', offset: 48890 });
    assert.match(exact.stdout, /^10000\n/);
  });

  test("sees a change to the profile's PATH", async () => {
    await python('1');
    await scratch.sh("echo 'PATH=/new/bin:$PATH' >>~/.profile");
    assert.match(await valueOf("import os; os.environ['PATH']"), /\/new\/bin:/);
  });

  test('goes first, if least recently used, when memory is short', async () => {
    await session.raw('reset_session');
    // In small steps, as data is loaded; one sudden allocation leaves the choice to the kernel.
    const fill = (megabytes) =>
      `import time\nheld = []\nfor _ in range(${megabytes} // 4): held.append(b'x' * (4 << 20)); time.sleep(0.01)`;
    await python(fill(160), { session_id: 'old' });
    await python('kept = 1', { session_id: 'recent' });
    assert.equal((await python(fill(320), { session_id: 'new' })).exitCode, 0);
    assert.equal(await valueOf('kept', { session_id: 'recent' }), '1');
    assert.match((await python('1', { session_id: 'old' })).notes, /ended to free memory/);

    const hog = await python("held = [b'x' * (8 << 20) for _ in range(200)]", {
      session_id: 'new',
    });
    assert.match(hog.notes, /ran out of memory/);
    assert.equal(await valueOf('1 + 1'), '2');
  });

  test('refuses bad arguments by name, and saves nothing that does not parse', async () => {
    const refusal = (args) =>
      session.refusal('execute_code', { language: 'python', code: '1', ...args });
    assert.match(await refusal({ language: 'cobol' }), /python/);
    assert.match(await refusal({ save: true }), /needs a filename/);
    assert.match(await refusal({ filename: 'a\nb' }), /control character/);
    assert.match(await refusal({ filename: 'folder/' }), /names a folder/);
    assert.match(await refusal({ language: 'ruby' }), /ruby is not installed/);
    assert.equal(
      (await validate(session, 'python', '(', { filename: 'bad', save: true })).valid,
      false,
    );
    await scratch.sh('test ! -e bad.py');
    assert.equal((await bash('echo $0', { filename: '$(touch hacked) "x".sh' })).exitCode, 0);
    await scratch.sh('test ! -e hacked');
  });
});

test('a call that outlasts its wait goes on as a job, which can be stopped', async (t) => {
  const hasty = await newBerth({ ...SLIM, BERTH_CODE_WAIT: '1' }, t).connect();
  const begin = async (code) =>
    jobOf(await hasty.raw('execute_code', { language: 'python', code, timeout_seconds: 600 }));
  const gated = await begin(
    "import os, time\nx = 42\nwhile not os.path.exists('go'): time.sleep(0.01)\nprint('through')",
  );
  const queued = await begin('x');
  await hasty.in('scratch').sh('touch go');
  assert.equal((await hasty.finish('job_wait', { job_id: gated })).stdout, 'through\n');
  assert.equal((await hasty.finish('job_wait', { job_id: queued })).stdout, '42\n');

  const stopped = await hasty.finish('job_stop', { job_id: await begin('while True: pass') });
  assert.equal(stopped.cause, 'stopped');
  assert.match(stopped.stderr, /state is kept/);
  assert.equal(await outputOf(hasty, 'python', 'x'), '42\n');

  const stuck = await begin('while True: pass');
  await hasty.raw('reset_session');
  assert.equal((await hasty.finish('job_wait', { job_id: stuck })).cause, 'stopped');
});

test('an unused session or sandbox expires, and the next reply says so', async (t) => {
  const berth = newBerth({ ...SLIM, BERTH_SESSION_IDLE: '2s', BERTH_SCRATCH_NETWORK: 'bridge' }, t);
  const brief = await berth.connect();
  const kept = brief.in(
    (await brief.finish('workspace_create', { profile: 'hardened' })).workspace.id,
  );
  const exists = (id) =>
    docker('ps', '--all', '--quiet', '--filter', `label=berth.workspace=${id}`);
  const scratchId = async () => (await brief.in('scratch').call('workspace_status')).workspace.id;

  const pid = (await outputOf(kept, 'bash', 'echo $$')).trim();
  assert.match(await outputOf(brief, 'bash', 'ls /sys/class/net'), /eth0/);
  const first = await scratchId();
  await until(async () => (await kept.exec(`kill -0 ${pid}`)).exitCode);
  assert.match((await execute(kept, 'bash', 'true')).notes, /earlier Bash session expired/);
  await until(async () => !(await exists(first)));
  assert.match((await execute(brief, 'bash', 'true')).notes, /scratch sandbox expired/);

  const second = await scratchId();
  await berth.cli(['stop']);
  assert.equal(await exists(second), '');
});

test("a confined client's code runs in its own workspace", async (t) => {
  const berth = newBerth({ ...SLIM, BERTH_PROFILE: 'hardened' }, t);
  const confined = await berth.connect({ transport: 'stdio', args: ['--workspace', 'mine'] });
  assert.equal(await outputOf(confined, 'bash', 'echo $HOSTNAME'), 'mine\n');
  assert.match(
    await confined.in('scratch').refusal('workspace_exec', { command: 'true' }),
    /only the workspace mine/,
  );
});
