// User services, through service_start and service_stop and through their files.

import assert from 'node:assert/strict';
import { after, afterEach, before, describe, test } from 'node:test';

import { IMPORT_TINY_IMAGE, newBerth } from './support/berth.js';
import { eventually } from './support/host.js';
import { Machine } from './support/machine.js';

const FOLDER = '/home/agent/.config/berth/services';
const listener = (port) => `exec socat TCP-LISTEN:${port},reuseaddr,fork EXEC:true`;

async function services(machine) {
  return Object.fromEntries((await machine.status()).services.map((entry) => [entry.name, entry]));
}

function untilState(machine, name, state) {
  return eventually(async () => {
    const service = (await services(machine))[name];
    assert.equal(service.state, state, service.reason);
    return service;
  });
}

async function untilLogged(machine, { jobId }, pattern) {
  await eventually(async () => {
    const { stdout } = await machine.call('job_wait', {
      job_id: jobId,
      wait_seconds: 0,
      stream: 'stdout',
      offset: 0,
    });
    assert.match(stdout, pattern);
  });
}

describe('services', { concurrency: true }, () => {
  describe('in one workstation', { concurrency: false }, () => {
    let machine;
    const start = (name, command, more) =>
      machine.call('service_start', { name, command, ...more });
    const stop = (name, more) => machine.call('service_stop', { name, ...more });
    const refusal = (args) => machine.refusal('service_start', args);

    before(async () => (machine = await Machine.start()));
    after(() => machine.remove());
    afterEach(async () => {
      for (const name of Object.keys(await services(machine))) await stop(name, { remove: true });
    });

    test('runs in its folder and environment, and is answered for once it listens', async () => {
      await machine.sh('mkdir -p "my app"; echo "export FROM_PROFILE=yes" >>~/.profile');
      const web = await start('web', `echo "$PWD|$A|$FROM_PROFILE"\nsleep 1\n${listener(3000)}`, {
        cwd: 'my app',
        env: { A: ' "quoted" $HOME\\n' },
        ready_port: 3000,
      });
      assert.equal(web.state, 'running');
      assert.equal(web.log, '/workspace/my app| "quoted" $HOME\\n|yes\n');
      await machine.sh('socat -u /dev/null TCP:127.0.0.1:3000');
      assert.equal(await machine.sh(`ps -o ppid= -p ${web.pid}`), '1');
      assert.equal(await machine.sh(`stat -c %a ${FOLDER}/web.conf`), '600');

      assert.equal((await stop('web')).state, 'stopped');
      assert.equal((await machine.call('job_wait', { job_id: web.jobId })).cause, 'stopped');
      assert.equal((await start('web')).log, web.log);
    });

    test('the same definition again changes nothing, and another one restarts it', async () => {
      const first = await start('a', 'sleep 600');
      const again = await start('a', 'sleep 600');
      assert.deepEqual([again.pid, again.jobId], [first.pid, first.jobId]);
      assert.match(again.note, /running already/);

      const changed = await start('a', undefined, { env: { B: 'c' } });
      assert.equal(changed.command, 'sleep 600');
      assert.equal(await machine.sh('pgrep -f "^sleep 600"'), String(changed.pid));
      assert.notEqual(changed.pid, first.pid);
    });

    test('what a list leaves out is marked', async () => {
      await machine.sh(`mkdir -p ${FOLDER}; cd ${FOLDER}
        for n in $(seq 130); do echo 'command = ${'x'.repeat(300)}' >many-$n.conf; done`);
      const stored = Number(await machine.sh(`ls ${FOLDER}/*.conf | wc -l`));
      const listed = (await machine.status()).services;
      const unknown = await refusal({ name: 'absent' });
      await machine.sh(`rm ${FOLDER}/many-*`);
      assert.equal(listed.length - 1 + listed.at(-1).notShown, stored);
      assert.match(listed.find(({ name }) => name === 'many-1').command, /^x+\.\.\.$/);
      assert.match(unknown, /many-\d+ and \d+ more\)/);
    });

    test('each restart policy holds', async () => {
      const counted = (name, status) => `echo >>/tmp/${name}; exit ${status}`;
      const [, , always] = await Promise.all([
        start('clean', counted('clean', 0)),
        start('never', counted('never', 3), { restart: 'never' }),
        start('always', counted('always', 0), { restart: 'always' }),
        start('flaky', 'echo >>/tmp/flaky; [ $(wc -l </tmp/flaky) = 3 ] && exec sleep 600'),
      ]);
      await untilState(machine, 'clean', 'exited');
      const never = await untilState(machine, 'never', 'failed');
      assert.equal(never.reason, 'its last run exited with status 3');
      assert.equal((await machine.call('job_wait', { job_id: never.jobId })).exitCode, 3);
      await untilLogged(machine, always, /(\[berth: always exited with status 0; .*\n){3}/);
      await eventually(async () => assert.equal((await services(machine)).flaky.restarts, 2));
      assert.equal(await machine.sh('cat /tmp/clean /tmp/never | wc -l'), '2');
    });

    test('a mistyped command is answered with its error', async () => {
      const { state, log } = await start('typo', 'nmp start', {
        ready_port: 3001,
        restart: 'never',
      });
      assert.equal(state, 'failed');
      assert.match(log, /nmp: command not found/);
    });

    test('a daemon that forks stays a service, and is stopped whole', async () => {
      await start('forks', 'setsid sleep 601 & setsid sleep 602 &');
      await eventually(() => machine.sh('[ $(pgrep -fc "^sleep 60[12]") = 2 ]'));
      assert.equal((await services(machine)).forks.state, 'running');
      await stop('forks');
      assert.equal((await machine.exec('pgrep -f "^sleep 60"')).stdout, '');
    });

    test('a crash takes the rest of the run with it', async () => {
      await start('crash', 'setsid sleep 603 & exit 1', { restart: 'never' });
      await untilState(machine, 'crash', 'failed');
      assert.equal((await machine.exec('pgrep -f "^sleep 603"')).stdout, '');
    });

    test('job_stop reaches a service', async () => {
      const service = await start(
        'a',
        'trap "echo reloaded" HUP; echo up; while :; do sleep 1 & wait; done',
      );
      await untilLogged(machine, service, /up/);
      await machine.call('job_stop', { job_id: service.jobId, signal: 'HUP' });
      await untilLogged(machine, service, /reloaded/);
      assert.equal((await machine.call('job_stop', { job_id: service.jobId })).cause, 'stopped');
      assert.equal((await services(machine)).a.state, 'stopped');
    });

    test('its log is bounded, and keeps the end', async () => {
      const { jobId } = await start(
        'loud',
        'until [ -e /tmp/l ]; do sleep 0.05; done; seq 3000000',
      );
      await machine.sh('touch /tmp/l');
      assert.match((await machine.call('job_wait', { job_id: jobId })).stdout, /\n3000000\n$/);
      const middle = await machine.call('job_wait', {
        job_id: jobId,
        stream: 'stdout',
        offset: 1e6,
      });
      assert.match(middle.stdout, /^2\d{6}$/m);
    });

    test('it outlives the agent, with what it wrote meanwhile', async () => {
      const agentIsGone = 'until [ -e /tmp/go ]; do sleep 0.05; done; echo meanwhile; sleep 600';
      const { pid } = await start('a', agentIsGone);
      await start('once', 'echo >>/tmp/once');
      await untilState(machine, 'once', 'exited');
      await machine.beside('pkill -STOP -f "berth-agent [s]erve"; touch /tmp/go');
      await eventually(() => machine.beside('pgrep -f "^sleep 600"'));
      await machine.killAgent();

      const { a, once } = await services(machine);
      assert.deepEqual([a.state, a.pid, once.state], ['running', pid, 'exited']);
      await untilLogged(machine, a, /meanwhile/);
      assert.equal(await machine.sh('wc -l </tmp/once'), '1');
    });

    test('what it comes after is started, and is ready first', async () => {
      await start('db', `sleep 0.7; ${listener(5432)}`, { ready_port: 5432 });
      await stop('db');
      const app = await start('app', 'socat -u /dev/null TCP:127.0.0.1:5432', {
        after: ['db'],
        restart: 'never',
      });
      assert.equal((await machine.call('job_wait', { job_id: app.jobId })).exitCode, 0);
      assert.match(await refusal({ name: 'db', after: ['app'] }), /goes in a circle/);
      assert.equal((await services(machine)).db.state, 'running');
    });

    test('bad arguments are refused, and nothing is stored', async () => {
      const command = 'sleep 600';
      assert.match(await refusal({ name: '../up', command }), /cannot name a service/);
      assert.match(await refusal({ name: 'a'.repeat(64), command }), /up to 63/);
      assert.match(await refusal({ name: 'a' }), /there is no service a/);
      assert.match(
        await refusal({ name: 'a', command, cwd: 'no' }),
        /\/workspace\/no is not a folder/,
      );
      assert.match(await refusal({ name: 'a', command, after: ['b'] }), /there is no service b/);
      assert.match(await refusal({ name: 'a', command, after: ['a'] }), /goes in a circle/);
      assert.match(
        await refusal({ name: 'a', command, env: { 'A\nB': '' } }),
        /environment variable/,
      );
      assert.match(
        await refusal({ name: 'a', command: 'x'.repeat(100_000) }),
        /put the command in a script/,
      );
      assert.match(await machine.refusal('service_stop', { name: 'a' }), /there is no service a/);
      assert.deepEqual(await services(machine), {});
    });

    test('a name that the kernel uses in cgroups is a name like any other', async () => {
      const { pid } = await start('tasks', 'sleep 600');
      await eventually(() => machine.sh(`grep work/services/tasks /proc/${pid}/cgroup`));
    });

    test('a file that someone wrote is started as it is, and keeps its comments', async () => {
      const content =
        '\ufeff# mine\r\nCommand=echo "$A" # said\r\nenv = A="b c"\r\nrestart = Never';
      await machine.call('file_write', { path: `${FOLDER}/mine.conf`, content });
      const { jobId } = await start('mine');
      await untilLogged(machine, { jobId }, /^b c\n$/);
      await stop('mine');
      assert.equal(await machine.sh(`grep -c '# mine' ${FOLDER}/mine.conf`), '1');
    });

    test('calls that race leave one process', async () => {
      await start('race', 'sleep 700');
      await Promise.all([1, 2, 3, 4].flatMap((n) => [start('race', `sleep 70${n}`), stop('race')]));
      await start('race', 'sleep 709');
      assert.equal(await machine.sh('pgrep -fa "^sleep 70" | cut -d" " -f2-'), 'sleep 709');
    });
  });

  test('one that ignores SIGTERM is killed', async (t) => {
    const machine = await Machine.startFor(t);
    const command = 'trap "" TERM; setsid sleep 600 & echo up; wait';
    await untilLogged(
      machine,
      await machine.call('service_start', { name: 'deaf', command }),
      /up/,
    );
    assert.equal((await machine.call('service_stop', { name: 'deaf' })).state, 'stopped');
    assert.equal((await machine.exec('pgrep -x sleep')).stdout, '');
  });

  test('they stop and come back in order, and a bad definition affects only itself', async (t) => {
    const machine = await Machine.startFor(t);
    const logged = (name, port, delay) => `trap 'sleep ${delay}; echo -${name} >>~/order; exit' TERM
      sleep ${0.5 - delay}; echo +${name} >>~/order; (${listener(port)}) & wait`;
    const start = (args) => machine.call('service_start', args);
    await start({ name: 'db', command: logged('db', 5432, 0), ready_port: 5432 });
    await start({ name: 'app', command: logged('app', 80, 0.5), ready_port: 80, after: ['db'] });
    await start({ name: 'off', command: 'sleep 600' });
    await machine.call('service_stop', { name: 'off' });
    await machine.sh(`cd ${FOLDER}; mkfifo fifo.conf; cp off.conf 'Bad Name.conf'
      printf 'command = true\\nrestart = often\\n' >bad.conf
      printf 'version = 2\\n' >future.conf
      printf 'command = true\\nafter = loop\\n' >loop.conf
      printf 'command = sleep 600\\nafter = bad\\n' >needy.conf`);

    async function assertBack() {
      await untilState(machine, 'app', 'running');
      await untilState(machine, 'needy', 'running');
      const found = await services(machine);
      assert.equal(found.off.state, 'stopped');
      for (const [name, reason] of Object.entries({
        bad: /bad.conf: line 2: restart must be always, on-failure or never, not "often"/,
        future: /reads version 1, not "2"/,
        loop: /goes in a circle/,
        fifo: /not a regular file/,
        'Bad Name': /cannot name a service/,
      })) {
        assert.equal(found[name].state, 'invalid');
        assert.match(found[name].reason, reason);
      }
    }

    assert.equal(await machine.reboot('stop'), 0);
    await assertBack();
    assert.equal(await machine.sh('xargs <~/order'), '+db +app -app -db +db +app');
    await machine.reboot('kill');
    await assertBack();
  });

  test('they, and the containers that were running, come back after a recreation', async (t) => {
    const berth = newBerth({}, t);
    const session = await berth.connect();
    await session.finish('workspace_create', {});
    await session.sh(`${IMPORT_TINY_IMAGE} && echo rows >data &&
      docker run -d --init -p 8080:80 -v /workspace:/www tiny httpd -f -h /www`);
    const command = 'curl -fsS localhost:8080/data && exec sleep 600';
    await session.call('service_start', { name: 'client', command });

    await session.finish('workspace_recreate_runtime', {});
    await eventually(async () => {
      const [client] = (await session.call('workspace_status')).services;
      assert.equal(client.state, 'running');
      await untilLogged(session, client, /^rows$/m);
    });
    assert.match(await berth.output('logs', 'default', 'client'), /^rows$/m);
  });
});
