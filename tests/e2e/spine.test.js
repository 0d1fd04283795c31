// The main job, through the official clients: in both eras, over both transports.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { IMPORT_TINY_IMAGE, newBerth } from './support/berth.js';
import { docker, until } from './support/host.js';

const hostEngineId = await docker('info', '--format', '{{.ID}}');

async function persistsAcrossRecreation(berth, session) {
  const created = await session.finish('workspace_create', { name: 'main' });
  assert.equal(created.workspace.state, 'running');
  assert.deepEqual(created.container, { running: true, status: 'running' });
  assert.equal((await session.exec('pgrep -x dockerd')).exitCode, 1, 'dockerd waits for its first use');

  await session.call('file_write', { path: 'hello.sh', content: 'echo "héllo from $PWD"\n' });
  assert.equal(await session.sh('sh hello.sh'), 'héllo from /workspace');
  await session.sh(`echo kept > ~/note; echo lost > /etc/note; ${IMPORT_TINY_IMAGE}`);
  assert.equal(await session.sh('docker run --rm tiny echo nested'), 'nested');
  const nestedId = await session.sh('docker info --format {{.ID}}');
  assert.match(nestedId, /^[\w:-]{20,}$/);
  assert.notEqual(nestedId, hostEngineId);

  const before = await berth.container(created);
  const recreated = await session.finish('workspace_recreate_runtime');
  assert.equal(recreated.workspace.id, created.workspace.id);
  assert.notEqual(await berth.container(recreated), before);
  assert.equal(await session.sh('sh hello.sh; cat ~/note'), 'héllo from /workspace\nkept');
  assert.equal((await session.exec('test -e /etc/note')).exitCode, 1);
  assert.equal(await session.sh('docker run --rm tiny echo still here'), 'still here');
}

async function survivesTheController(berth, session) {
  const container = await berth.container(await session.call('workspace_status'));
  await session.sh('mkfifo /tmp/go');
  const job = await session.exec('echo before; read line </tmp/go; echo $line; exit 7', {
    wait_seconds: 0,
  });
  await session.call('job_wait', { job_id: job.jobId, until_output: 'before' });

  await berth.kill();
  await docker('exec', container, 'sh', '-c', 'echo meanwhile >/tmp/go');
  await berth.restart();

  const ended = await session.call('job_wait', { job_id: job.jobId });
  assert.equal(ended.exitCode, 7);
  assert.match(ended.stdout, /meanwhile/);
  assert.equal(await berth.container(await session.call('workspace_status')), container);
}

async function healsItself(berth, session) {
  const container = await berth.container(await session.call('workspace_status'));
  const job = await session.exec('sleep 600', { wait_seconds: 0 });
  const waiting = session.call('job_wait', { job_id: job.jobId });
  await docker('exec', container, 'sh', '-c', "pkill -KILL --parent 1 -f 'berth-agent serve'");
  const lost = await waiting;
  assert.deepEqual([lost.cause, lost.exitCode], ['lost', null]);
  assert.equal(await session.sh('echo again'), 'again');

  const first = await session.sh('pgrep -x dockerd');
  await session.sh(`kill -KILL ${first}; while test -e /proc/${first}; do sleep 0.01; done`);
  await until(async () => (await session.exec('docker run --rm tiny true')).exitCode === 0);
  assert.notEqual(await session.sh('pgrep -x dockerd'), first);
}

describe('a workstation', { concurrency: 2 }, () => {
  for (const era of ['modern', 'legacy']) {
    for (const transport of ['http', 'stdio']) {
      test(`${era} era over ${transport}`, async (t) => {
        const berth = newBerth({}, t);
        const session = await berth.connect({ era, transport });
        for (const step of [persistsAcrossRecreation, survivesTheController, healsItself]) {
          await t.test(step.name, () => step(berth, session));
        }
      });
    }
  }
});
