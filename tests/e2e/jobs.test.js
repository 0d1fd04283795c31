// Jobs: waiting, stopping and the causes of an end, under a workspace's limits and without cgroups.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { describe, test } from 'node:test';
import { newWorkstation } from './support/berth.js';
import { docker, until } from './support/host.js';

const { berth, session: connection, container } = await newWorkstation(
  { name: 'main', memory: '512m' },
  { BERTH_PIDS: '400' },
);
await connection.finish('workspace_create', { name: 'bare', profile: 'hardened', memory: '512m' });
const session = connection.in('main');

const start = (command, args) => session.exec(command, { wait_seconds: 0, ...args });
const wait = (job, args) => session.call('job_wait', { job_id: job.jobId, ...args });
const stop = (job, args) => session.call('job_stop', { job_id: job.jobId, ...args });

test('the end of a wait kills nothing, and each output is returned once', async () => {
  const job = await session.exec('mkfifo a; echo one; cat a; exit 7', { until_output: 'one' });
  assert.deepEqual([job.running, job.exitCode, job.stdout], [true, null, 'one\n']);
  const early = await wait(job, { wait_seconds: 0.05, until_output: 'one' });
  assert.deepEqual([early.running, early.stdout, early.matched], [true, '', null]);
  await session.sh('echo two >a');
  const ended = await wait(job);
  assert.deepEqual([ended.running, ended.exitCode, ended.stdout], [false, 7, 'two\n']);
});

test('a wait ends on a pattern, even one that a long tail has buried', async () => {
  const job = await start("printf 'is \\033[1mready\\033[m on 81\\n' >&2; seq 99999 >&2; sleep 600");
  assert.equal((await wait(job, { until_output: 'ready on \\d+$' })).matched, 'is ready on 81');
  await stop(job);

  const long = await start('seq 99999; sleep 600');
  const seen = await wait(long, { until_output: '^99999$' });
  assert.ok(seen.running && seen.truncated && seen.stdout.length <= 4096);
  assert.match(seen.stdout, /\n99999\n$/);
  await stop(long);
});

test('a wait ends when a port opens', async () => {
  const job = await start('mkfifo b; cat b; socat TCP-LISTEN:8123,bind=127.0.0.1 SYSTEM:"echo hi"');
  assert.equal((await wait(job, { until_port: 8123, wait_seconds: 0.1 })).portOpen, false);
  const waiting = wait(job, { until_port: 8123 });
  await session.sh('until test -p b; do sleep 0.01; done; echo >b');
  assert.equal((await waiting).portOpen, true);
  assert.equal(await session.sh('socat -u TCP:127.0.0.1:8123 -'), 'hi', 'its one connection is left');
});

for (const place of ['main', 'bare']) {
  test(`an older listener does not count, and is named (${place})`, async () => {
    const inside = connection.in(place);
    const serve = 'socat TCP-LISTEN:8000,reuseaddr,fork EXEC:true';
    const first = await inside.exec(serve, { until_port: 8000 });
    assert.deepEqual([first.portOpen, first.note], [true, undefined]);
    const named = RegExp(`older listener on port 8000.* process \\d+ \\(${serve}\\) of job ${first.jobId}`);
    const assertRefused = ({ portOpen, note }) => {
      assert.equal(portOpen, false);
      assert.match(note, named);
    };

    const second = await inside.exec(serve, { until_port: 8000 });
    assertRefused(second);
    assert.match(second.stderr, /Address already in use/);
    const shell = await inside.exec('bash', { open_stdin: true });
    const briefly = { job_id: shell.jobId, until_port: 8000, wait_seconds: 0.1 };
    assertRefused(await inside.call('job_wait', briefly));
    assertRefused(await inside.call('job_input', { ...briefly, text: 'true\n' }));
    assert.equal((await wait(first, { until_port: 8000 })).portOpen, true);

    const service = await inside.call('service_start', { name: 's', command: serve, ready_port: 8000, restart: 'never' });
    assert.equal(service.state, 'failed');
    assert.match(service.note, named);
    await inside.call('service_stop', { name: 's', remove: true });

    await stop(first);
    const daemon = await inside.exec(`setsid -f ${serve} >&- 2>&-; until ss -Hltn | grep :8000; do :; done`);
    assert.equal((await wait(daemon, { until_port: 8000 })).portOpen, true);
    const replace = `pkill -fx '${serve}'; while ss -Hltn | grep -q :8000; do :; done; ${serve}`;
    const third = await inside.exec(replace, { until_port: 8000 });
    assert.deepEqual([third.portOpen, third.note], [true, undefined]);
    await Promise.all([stop(third), stop(shell)]);
  });
}

test('a wait outlasts the shell only while what it left behind can end it', async () => {
  const later = (command) => `(while kill -0 $$; do sleep 0.01; done; ${command}) 2>/dev/null &`;
  const daemon = await session.exec(later('exec socat TCP-LISTEN:8124 - >&-'), { until_port: 8124 });
  assert.deepEqual([daemon.exitCode, daemon.portOpen], [0, true]);
  await stop(daemon);
  assert.equal((await session.exec(later('echo up'), { until_output: 'up' })).matched, 'up');

  const patient = { until_port: 8125, until_output: 'never', wait_seconds: 900 };
  for (const command of ['true', later('true'), 'sleep 600 & exit 1']) {
    const run = await session.exec(command, patient);
    assert.deepEqual([run.portOpen, run.matched], [false, null]);
    await stop(run);
  }
});

test('a retry with the same key joins the first run', async () => {
  const command = 'echo x >> count; wc -l < count';
  const once = () => session.exec(command, { request_key: 'k' });
  const runs = [...(await Promise.all([once(), once(), once()])), await once()];
  assert.equal(new Set(runs.map((run) => run.jobId)).size, 1);
  assert.deepEqual(new Set(runs.map((run) => run.stdout)), new Set(['1\n']));
  const other = { command: 'true', request_key: 'k' };
  assert.match(await session.refusal('workspace_exec', other), /different command/);
});

test('a waiting call sends progress; cancelled, it leaves its job findable', async () => {
  const cancel = new AbortController();
  const command = 'echo halfway; sleep 602';
  const messages = [];
  const onprogress = ({ message }) => {
    messages.push(message);
    cancel.abort();
  };
  await assert.rejects(
    session.call('workspace_exec', { command }, { signal: cancel.signal, onprogress }),
  );
  assert.match(messages[0], /has run for \d+ s: halfway/);
  const job = (await session.call('workspace_status')).jobs.find((it) => it.command === command);
  const stopped = await stop(job);
  assert.deepEqual([stopped.cause, stopped.stdout], ['stopped', 'halfway\n']);
});

test('a crash and a plain kill are named', async () => {
  const cause = async (command) => (await session.exec(command)).cause;
  assert.equal(await cause("sh -c 'kill -SEGV $$'"), 'signal:SIGSEGV');
  assert.equal(await cause("cd /tmp && sh -c 'kill -ABRT $$'"), 'signal:SIGABRT');
  assert.equal(await cause('kill -KILL $$'), 'signal:SIGKILL');
  assert.equal(await cause('git status --no-such-option; exit 129'), undefined);
});

test('job_stop sends a chosen signal and no other', async () => {
  const job = await session.exec(
    `python3 -c 'import signal as s
s.pthread_sigmask(s.SIG_BLOCK, [s.SIGHUP])
print("up")
while s.sigwait([s.SIGHUP]): print("reloaded")'`,
    { until_output: 'up' },
  );
  assert.match(await session.refusal('job_stop', { job_id: job.jobId, signal: 'NOPE' }), /NOPE/);
  const hungUp = await stop(job, { signal: 'sighup' });
  assert.ok(hungUp.running);
  assert.ok(hungUp.stdout || (await wait(job, { until_output: 'reloaded' })).matched);
  const killed = await stop(job, { signal: 'KILL' });
  assert.deepEqual([killed.exitCode, killed.cause], [137, 'stopped']);
});

for (const name of ['main', 'bare']) {
  describe(name === 'main' ? 'with cgroups' : 'where cgroups are read-only', () => {
    const inside = connection.in(name);
    const survivors = async () => (await inside.exec('pgrep -fx "sleep 603"')).stdout;

    test('a time limit reaches what detached and ignores SIGTERM, and keeps the output', async () => {
      const run = await inside.exec(
        `echo earlier; setsid sh -c 'trap "" TERM; sleep 603; touch late' & wait`,
        { timeout_seconds: 1 },
      );
      assert.deepEqual([run.timedOut, run.cause, run.stdout], [true, 'timeout', 'earlier\n']);
      assert.equal(await survivors(), '');
      assert.equal((await inside.exec('test -e late')).exitCode, 1);
    });

    test('a stop reaches an orphan with no session or environment in common', async () => {
      const job = await inside.exec(
        `(env -i setsid sh -c 'trap "" TERM; echo up; exec sleep 603' &); sleep 600`,
        { until_output: 'up' },
      );
      const bystander = await inside.exec('sleep 604', { wait_seconds: 0 });
      assert.equal((await stop(job)).cause, 'stopped');
      assert.equal(await survivors(), '');
      assert.ok((await wait(bystander, { wait_seconds: 0 })).running);
      await stop(bystander);
    });

    test('a stop reaches what an ended command left behind', async () => {
      const job = await inside.exec('setsid sleep 603 >/dev/null 2>&1 &');
      await until(survivors);
      await stop(job);
      assert.equal(await survivors(), '');
    });

    test('a memory hog is named, and the next kill is not blamed on memory', async () => {
      const hog = await inside.exec('tail /dev/zero', { wait_seconds: 280 });
      assert.deepEqual([hog.exitCode, hog.cause], [137, 'out_of_memory']);
      assert.match(hog.note, /512 MiB/);
      assert.equal((await inside.exec('kill -KILL $$')).cause, 'signal:SIGKILL');
    });
  });
}

test('a fork storm is refused forks, while the agent answers and can stop it', async () => {
  const storm = await session.exec('while :; do sleep 605 & done', { until_output: 'fork: retry' });
  await session.call('file_write', { path: 'during', content: 'x' });
  const stopped = await stop(storm);
  assert.equal(stopped.cause, 'stopped');
  assert.match(stopped.note, /limit of processes/);
  assert.equal((await session.exec('pgrep -fx "sleep 605"')).exitCode, 1);
});

test('commands run on a full disk', async () => {
  await session.sh('mount -t tmpfs -o size=64k full /tmp; ! cat /dev/zero >/tmp/filler');
  assert.equal(await session.sh('rm filler && echo removed', { cwd: '/tmp' }), 'removed');
  await session.sh('umount /tmp');
});

test('endless writers share a bounded memory, and a waited-for result is kept', async () => {
  const unread = await start('echo precious; exit 5');
  const writers = await Promise.all(Array.from({ length: 6 }, () => start('yes')));
  const readAll = (offset) =>
    Promise.all(writers.map((job) => wait(job, { offset, max_output_bytes: 1, wait_seconds: 0 })));
  await until(async () => (await readAll(0)).every((r) => r.totalBytes > 5e6));
  await Promise.all(writers.map((job) => stop(job)));
  const kept = (await readAll(40_000)).map((r) => r.totalBytes - r.offset);
  assert.ok(kept.reduce((sum, bytes) => sum + bytes) <= 16 * 1024 * 1024, `${kept}`);

  for (let i = 0; i < 26; i++) await Promise.all(Array.from({ length: 10 }, () => session.sh(':')));
  assert.equal((await wait(writers[0])).cause, 'lost');
  const result = await wait(unread);
  await session.sh(':');
  assert.equal((await wait(unread, { offset: 0 })).stdout, 'precious\n', 'it is young again');
  assert.deepEqual([result.exitCode, result.stdout], [5, 'precious\n']);
});

test('of many ended jobs, the one left alone for longest is forgotten first', async () => {
  const ask = ({ jobId }) => session.raw('job_wait', { job_id: jobId }).then(({ content }) => content[0].text);
  const endMore = async (count) => {
    for (let i = 0; i < count; i += 10) await Promise.all(Array.from({ length: 10 }, () => session.exec('true')));
  };
  const [asked, unasked] = [await session.exec('exit 3'), await session.exec('exit 4')];

  await endMore(130);
  await ask(asked);
  await endMore(130);
  assert.match(await ask(asked), /"exitCode":3/);
  assert.match(await ask(unasked), /no longer kept/);
});

test('berth/events tells of the jobs that outlive their calls, and of no others', async (t) => {
  const before = await start('sleep 606');
  const relay = spawn('docker', ['exec', '-i', container, 'berth-agent', 'relay']);
  t.after(() => relay.stdin.end());
  const events = [];
  createInterface(relay.stdout).on('line', (line) => events.push(JSON.parse(line)));
  relay.stdin.write('{"jsonrpc":"2.0","id":1,"method":"berth/events"}\n');
  const about = (job) => events.filter(({ jobId }) => jobId === job.jobId);

  await until(() => about(before).length);
  const quick = await session.exec('true');
  await stop(before);
  await until(() => about(before).length === 2);
  assert.deepEqual(
    about(before).map(({ event, command, cause }) => [event, command, cause]),
    [
      ['job_running', 'sleep 606', undefined],
      ['job_ended', 'sleep 606', 'stopped'],
    ],
  );
  assert.deepEqual(about(quick), []);
});

test('a job outlives the controller, and is lost with its workstation', async () => {
  await session.sh('mkfifo c');
  const job = await start('cat c; exit 7');
  const doomed = await start('sleep 600');
  await berth.kill();
  await docker('exec', container, 'sh', '-c', 'echo >/workspace/c');
  await berth.restart();
  assert.equal((await wait(job)).exitCode, 7);
  assert.match(await session.refusal('job_wait', { job_id: `${job.jobId}000` }), /no job/);

  await docker('kill', container);
  const lost = await wait(doomed);
  assert.deepEqual([lost.cause, lost.exitCode, lost.running], ['lost', null, false]);
});
