// What would end jobs or files goes ahead only when it is known that there are none.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { newBerth } from './support/berth.js';
import { FakeAgent, line } from './support/fake-agent.js';
import { docker, until } from './support/host.js';

const logOf = (berth) => fs.readFileSync(join(berth.dataDir, 'berth.log'), 'utf8');

/** A workstation with a job, whose agent is stopped for as long as `meanwhile` takes. */
async function assertJobOutlasts(berth, meanwhile) {
  const session = await berth.connect();
  const { jobId } = await session.exec('sleep 600', { wait_seconds: 0 });
  const container = await berth.container(await session.call('workspace_status'));
  const signalAgent = (signal) => docker('exec', container, 'sh', '-c', `kill -${signal} $(pgrep -f '^/opt/berth/berth-agent serve')`);
  await signalAgent('STOP');
  await meanwhile(session);
  await signalAgent('CONT');
  assert.equal((await session.call('job_wait', { job_id: jobId, wait_seconds: 0 })).running, true);
}

describe('with no answer', { concurrency: true }, () => {
  test('recreation and upgrade leave the jobs of a slow agent alone', async (t) => {
    const berth = newBerth({}, t);
    await assertJobOutlasts(berth, async (session) => {
      const [refusal, upgrade] = await Promise.all([session.refusal('workspace_recreate_runtime'), berth.cli(['workspace', 'upgrade'])]);
      assert.match(refusal, /cannot tell whether default has running jobs.*force=true.*did not answer in time/);
      assert.match(upgrade.stdout, /failed +cannot tell whether default has running jobs.*--force/);
    });
  });

  test('so does the idle stop', async (t) => {
    const berth = newBerth({ BERTH_IDLE_STOP: '2s' }, t);
    await assertJobOutlasts(berth, () => until(() => /leaving default running|which was idle/.test(logOf(berth))));
  });

  test('a paused container is not taken for a stopped one', async (t) => {
    const berth = newBerth({}, t);
    const session = await berth.connect();
    const { jobId } = await session.exec('sleep 600', { wait_seconds: 0 });
    const container = await berth.container(await session.call('workspace_status'));
    await berth.output('stop');
    await docker('pause', container);
    await berth.restart();

    assert.match(await session.refusal('workspace_recreate_runtime'), /cannot tell whether default has running jobs.*paused/);
    await docker('unpause', container);
    assert.equal((await session.call('job_wait', { job_id: jobId, wait_seconds: 0 })).running, true);
  });

  test('an error, or an answer that lists no jobs, is not "none"', async (t) => {
    const berth = newBerth({}, t);
    const socket = join(berth.root, 'agent.sock');
    const agent = await FakeAgent.listen(socket);
    await berth.output('workspace', 'attach', `unix:${socket}`);
    const session = await berth.connect();
    for (const answer of [{ error: { code: -32603, message: 'out of memory' } }, { result: {} }]) {
      agent.behave({ 'berth/status': (stream) => stream.write(line({ id: 1, ...answer })) });
      assert.match(await session.refusal('workspace_recreate_runtime'), /cannot tell whether attached has running jobs/);
    }
  });

  test('the scratch sandbox stays until its files have been handed over', async (t) => {
    const berth = newBerth({ BERTH_SESSION_IDLE: '2s' }, t);
    const output = berth.env.BERTH_OUTPUT_DIR;
    const session = await berth.connect();
    fs.mkdirSync(output, { recursive: true });
    fs.writeFileSync(join(output, 'scratch'), 'in the way');
    await session.raw('execute_code', { language: 'bash', code: 'echo result >/output/report' });
    await until(() => /cannot stop scratch|stopped scratch/.test(logOf(berth)));

    fs.rmSync(join(output, 'scratch'));
    await until(() => /stopped scratch/.test(logOf(berth)));
    assert.equal(fs.readFileSync(join(output, 'scratch/report'), 'utf8'), 'result\n');
  });
});
