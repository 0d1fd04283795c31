// berth-init: as a subreaper on this machine, and as PID 1 of real containers.

import assert from 'node:assert/strict';
import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { after, before, describe, test } from 'node:test';

import { docker, eventually } from './support/host.js';
import { HARDENED, Machine, PRIVILEGED } from './support/machine.js';

const INIT = `${process.env.BERTH_TEST_BIN}/berth-init`;
const MIB = 1024 * 1024;

const init = (args, options) => spawnSync(INIT, args, { encoding: 'utf8', ...options });
const degraded = (status, part) => status.degraded.find((entry) => entry.part === part)?.reason;

async function assertJobsEndWithAgent(machine) {
  await machine.sh('setsid sh -c \'trap "" TERM HUP; exec sleep 4001\' >/dev/null 2>&1 &');
  await machine.call('workspace_exec', { command: 'sleep 4002', wait_seconds: 0 });
  await eventually(async () => assert.equal(await machine.beside('pgrep -xc sleep'), '2'));
  await machine.killAgent();
  assert.equal(await machine.sh('pgrep -f "^sleep 400" || echo none'), 'none');
}

test("the soft limit on open files is raised from Docker's 1,024 to the hard one", async (t) => {
  const machine = await Machine.startFor(t, [...HARDENED, '--ulimit', 'nofile=1024:8192']);
  assert.equal(await machine.sh('ulimit -Sn; ulimit -Hn'), '8192\n8192');
});

describe('with a command', () => {
  test('passes stdio through and exits with the status', () => {
    const { status, stdout, stderr } = init(['sh', '-c', 'cat; echo oh >&2; exit 7'], {
      input: 'in',
    });
    assert.deepEqual({ status, stdout, stderr }, { status: 7, stdout: 'in', stderr: 'oh\n' });
    assert.equal(init(['--', 'sh', '-c', 'kill -SEGV $$']).status, 139);
  });

  test('names a command that cannot run, and an option that it does not know', () => {
    const missing = init(['no-such-program']);
    assert.equal(missing.status, 127);
    assert.match(missing.stderr, /cannot run no-such-program: No such file/);
    assert.equal(init(['/etc/passwd']).status, 126);

    const misuse = init(['--frobnicate']);
    assert.equal(misuse.status, 2);
    assert.match(misuse.stderr, /unknown option --frobnicate\nUsage:/);
  });

  test('starts it with default signals, whatever it inherited', () => {
    const script = 'trap "" PIPE CHLD; exec "$0" grep -E "^Sig(Blk|Ign)" /proc/self/status';
    const masks = execFileSync('bash', ['-c', script, INIT], { encoding: 'utf8' });
    assert.match(masks, /^SigBlk:\t0+\nSigIgn:\t0+\n$/);
  });

  for (const signal of ['TERM', 'HUP', 'USR1', 'WINCH']) {
    test(`forwards SIG${signal}`, async () => {
      const script = `trap 'exit 42' ${signal}; echo up; sleep 600 & wait`;
      const child = spawn(INIT, ['sh', '-c', script]);
      await once(child.stdout, 'data');
      child.kill(`SIG${signal}`);
      assert.deepEqual(await once(child, 'exit'), [42, null]);
    });
  }

  test('adopts orphans, and ends them gently when the command is done', () => {
    const orphan = 'trap "echo gently; exit" TERM; echo $$ >&3; sleep 600 3>&- & exec 3>&-; wait';
    const script = `exec 4>&1; pid=$(setsid sh -c '${orphan}' 3>&1 >&4 &); ps -o ppid= -p $pid`;
    const { pid, stdout } = init(['sh', '-c', script]);
    assert.deepEqual(stdout.trim().split(/\s+/), [String(pid), 'gently']);
  });

  test('gives the terminal to the command, and prints nothing of its own', async () => {
    const groups = await docker(
      ...['run', '--rm', '--tty', process.env.BERTH_TEST_IMAGE],
      ...['sh', '-c', 'echo $$ $(ps -o tpgid= -p $$)'],
    );
    assert.match(groups, /^(\d+) \1$/);
  });
});

describe('workstations', { concurrency: true }, () => {
  describe('privileged', { concurrency: false }, () => {
    let machine;
    before(async () => {
      machine = await Machine.start([...PRIVILEGED, '--memory', '1g', '--pids-limit', '512']);
    });
    after(() => machine.remove());

    test('reports a whole machine, and its limit', async () => {
      const status = await machine.status();
      assert.deepEqual(status.degraded, []);
      assert.deepEqual(status.services, []);
      assert.equal(status.memory.limitBytes, 1024 * MIB);
      assert.ok(status.memory.usedBytes > 0 && status.memory.usedBytes < 1024 * MIB);
      assert.ok(status.disk.freeBytes > 0 && status.disk.freeBytes <= status.disk.totalBytes);
    });

    test('keeps a reserve for itself and the agent', async () => {
      const limits = await machine.sh(`cd /sys/fs/cgroup
        cat memory/work/memory.limit_in_bytes pids/work/pids.max 2>/dev/null ||
          cat work/memory.max work/pids.max`);
      assert.deepEqual(limits.split('\n'), [String(896 * MIB), '448']);
      assert.match(await machine.sh('cat /proc/1/cgroup'), /(memory|0:):.*\/system$/m);
      assert.match(await machine.sh('cat /proc/self/cgroup'), /(memory|0:):.*\/work\/jobs\//m);
    });

    test('reaps 300 orphans', async () => {
      await machine.sh('for i in $(seq 300); do (true &); done');
      await eventually(async () => assert.doesNotMatch(await machine.sh('ps -eo stat='), /Z/));
    });

    test('does not wake while nothing happens', async () => {
      const switches = 'grep ctxt_switches /proc/1/status';
      await eventually(() =>
        machine.sh(`a=$(${switches}); sleep 1.5; [ "$a" = "$(${switches})" ]`),
      );
    });

    test('ignores the signals that do not mean stop', async () => {
      assert.equal(await machine.sh('kill -HUP 1; kill -USR1 1; kill -PIPE 1; echo on'), 'on');
      assert.equal(await machine.sh('echo still'), 'still');
    });

    test('a second init leaves the first one alone', async () => {
      const { exitCode, stderr } = await machine.exec('/opt/berth/berth-init');
      assert.equal(exitCode, 1);
      assert.match(stderr, /another program is listening on \/run\/berth\/agent.sock/);
      assert.equal((await machine.status()).docker.state, 'idle');
    });

    test('restarts a killed agent, whose jobs end with it', () => assertJobsEndWithAgent(machine));

    test('queues clients, and backs off, while the agent cannot start', async () => {
      await machine.beside('cp /opt/berth/berth-agent /tmp; chmod -x /opt/berth/berth-agent');
      await machine.killAgent();
      const answer = await machine.beside(`/tmp/berth-agent status &
        sleep 1; chmod +x /opt/berth/berth-agent; wait $!`);
      assert.equal(JSON.parse(answer).docker.state, 'idle');

      const { stderr } = spawnSync('docker', ['logs', machine.id], { encoding: 'utf8' });
      const tries = stderr.match(/the agent exited with status 126; starting it again/g).length;
      assert.ok(tries < 30, `${tries} tries`);
    });

    test('lets a job finish at shutdown, and kills one that will not', async () => {
      await machine.sh(`
        sh -c 'trap "sleep 0.5; echo bye && echo saved >/var/tmp/job; exit" TERM; touch /tmp/a; sleep 600 & wait' &
        sh -c 'trap "" TERM; touch /tmp/b; sleep 600' &
        until [ -e /tmp/a ] && [ -e /tmp/b ]; do sleep 0.02; done`);
      assert.equal(await machine.reboot('stop'), 0);
      assert.equal(await machine.sh('cat /var/tmp/job'), 'saved');
    });

    test('starts no command once the shutdown has begun', async () => {
      const { jobId } = await machine.exec('trap "echo ending" TERM; echo ready; while :; do sleep 600 & wait; done', { until_output: 'ready' });
      await machine.beside('kill -TERM 1');
      assert.equal((await machine.call('job_wait', { job_id: jobId, until_output: 'ending' })).matched, 'ending');
      await assert.rejects(machine.exec('touch /var/tmp/late'), /shutting down, so nothing was run/);
      await machine.reboot('stop');
      await machine.sh('test ! -e /var/tmp/late');
    });
  });

  test('works with no privileges and a read-only root, and says what is missing', async (t) => {
    const machine = await Machine.startFor(t, [...HARDENED, '--memory', '512m']);
    const status = await machine.status();
    assert.equal(status.docker.state, 'absent');
    assert.match(status.docker.reason, /hardened profile has no Docker/);
    assert.match(degraded(status, 'cgroups'), /read-only/);
    assert.equal(status.memory.limitBytes, 512 * MIB);
    assert.match((await machine.exec('docker ps')).stderr, /hardened profile has no Docker/);

    const { pid } = await machine.call('service_start', {
      name: 'a',
      command: 'tail -f /dev/null',
    });
    await assertJobsEndWithAgent(machine);
    assert.equal((await machine.status()).services[0].pid, pid);
    assert.equal(await machine.halt('stop'), 0);
  });

  test('works in an image that has only busybox, and mounts /run itself', async (t) => {
    const image = execFileSync('bash', [
      ...['-ec', 'docker run --rm --entrypoint sh "$0" -ec "$1" | docker import -'],
      process.env.BERTH_TEST_RELEASE_IMAGE,
      `mkdir -p /r/bin /r/opt /r/workspace; cp -r /opt/berth /r/opt; cp /usr/bin/busybox /r/bin
       chroot /r /bin/busybox --install -s /bin; tar -C /r -c .`,
    ])
      .toString()
      .trim();
    const machine = await Machine.startFor(t, ['--privileged'], image, '/opt/berth/berth-init');
    t.after(() => docker('image', 'rm', image));

    assert.equal(await machine.sh('stat -f -c %T /run'), 'tmpfs');
    const status = await machine.status();
    assert.deepEqual(status.degraded, []);
    assert.equal(status.docker.state, 'absent');
    assert.match(status.docker.reason, /this image has no dockerd/);
    const { log } = await machine.call('service_start', { name: 'a', command: 'echo $0' });
    assert.equal(log, '/bin/sh\n');
  });

  test('runs a workstation below another PID 1', async (t) => {
    const machine = await Machine.startFor(
      t,
      [...PRIVILEGED, '--entrypoint', 'sh'],
      process.env.BERTH_TEST_IMAGE,
      ...['-c', '/opt/berth/berth-init & trap "kill $!" TERM; wait; wait $!'],
    );
    const parent = await machine.sh('ps -o ppid= -p $(sleep 600 >/dev/null 2>&1 & echo $!)');
    assert.equal(await machine.sh(`cat /proc/${parent}/comm; pkill -x sleep`), 'berth-init');
    assert.match(degraded(await machine.status(), 'guard'), /not PID 1/);
    assert.equal(await machine.halt('stop'), 0);
  });
});
