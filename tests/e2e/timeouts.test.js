// The time that it takes to reach a workstation comes out of a call's 45 s, and is not added to it.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { setTimeout } from 'node:timers/promises';
import { newBerth } from './support/berth.js';
import { FakeAgent, toolResult } from './support/fake-agent.js';
import { Session } from './support/session.js';

const SPENT = 'berth/spentMs';
const SLOW_START_MS = 500;
const berth = newBerth();

test('the agent is told how long its start took', async () => {
  const path = join(berth.root, 'slow.sock');
  const agent = await FakeAgent.listen(path);
  const session = await berth.connect();
  await berth.json('workspace', 'attach', `unix:${path}`, '--name', 'slow');
  await session.call('workspace_stop');

  agent.behave({
    'berth/hello': (stream) => setTimeout(SLOW_START_MS).then(() => stream.reply({ protocol: 1 })),
    'tools/call': (stream, { _meta }) => stream.reply(toolResult({ ..._meta })),
  });
  const meta = await session.exec('true');
  assert.ok(meta[SPENT] >= SLOW_START_MS - 1, JSON.stringify(meta));
});

test('the agent waits only for what is left', async (t) => {
  const { client } = await Session.connect({
    command: join(process.env.BERTH_TEST_BIN, 'berth-agent'),
    args: ['stdio'],
    env: { ...process.env, BERTH_WORKSPACE_DIR: berth.root, HOME: berth.root },
  });
  t.after(() => client.close());
  const exec = async (spent, args) => {
    const request = { name: 'workspace_exec', arguments: args, _meta: { [SPENT]: spent } };
    return JSON.parse((await client.callTool(request)).content[0].text);
  };

  // The first call also reads the user's profile. Its own wait is longer than what was spent.
  assert.equal((await exec(44_000, { command: 'sleep 1.5', wait_seconds: 200 })).exitCode, 0);
  const runs = await Promise.all([
    exec(44_000, { command: 'sleep 30' }),
    exec(44_000, { command: 'sleep 30', wait_seconds: 40 }),
    exec(1e300, { command: 'sleep 30' }),
  ]);
  for (const { running, jobId } of runs) {
    assert.equal(running, true);
    await client.callTool({ name: 'job_stop', arguments: { job_id: jobId } });
  }
});
