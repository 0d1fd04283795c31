// A controller and an agent go on only if they share a version of the protocol.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { newBerth } from './support/berth.js';
import { FakeAgent, toolResult } from './support/fake-agent.js';
import { output } from './support/host.js';

const FAR_AHEAD = 1000;
const UPGRADE_AGENT = /share no protocol version.*berth workspace upgrade/;
const UPGRADE_CONTROLLER = /share no protocol version.*upgrade the controller/;
const berth = newBerth();
const client = await berth.connect();

/** Attaches an agent that says `hello`. Resolves to the verb's outcome, and the tools that the agent is asked for. */
async function attach(name, hello) {
  const path = join(berth.root, `${name}.sock`);
  const calls = [];
  (await FakeAgent.listen(path)).behave({
    'berth/hello': (stream) => stream.reply(hello),
    'tools/call': (stream, params) => calls.push(params.arguments) && stream.reply(toolResult({})),
  });
  return { ...(await berth.cli(['workspace', 'attach', `unix:${path}`, '--name', name])), calls };
}

test('an agent that is too old or too new is refused, with the side to upgrade', async () => {
  for (const [name, hello, advice] of [
    ['old', { protocol: 0 }, UPGRADE_AGENT],
    ['silent', {}, UPGRADE_AGENT],
    ['garbled', { protocol: 'two' }, UPGRADE_AGENT],
    ['new', { protocol: FAR_AHEAD, oldestProtocol: FAR_AHEAD }, UPGRADE_CONTROLLER],
  ]) {
    const { code, stderr } = await attach(name, hello);
    assert.equal(code, 1, name);
    assert.match(stderr, advice);
  }
  assert.deepEqual(await berth.json('workspace', 'list', '--all'), []);
});

test('an older agent is sent nothing that it does not know, and a newer one everything', async () => {
  const [plain, newer] = [{ path: 'a' }, { path: 'a', charset: 'latin1' }];
  const sent = ({ calls }) => calls.map(({ charset }) => charset);

  const older = await attach('older', { protocol: 1 });
  await client.in('older').call('file_read', plain);
  assert.match(await client.in('older').refusal('file_read', newer), /too old for charset/);
  assert.deepEqual(sent(older), [undefined]);

  const later = await attach('later', { protocol: FAR_AHEAD, oldestProtocol: 1 });
  await client.in('later').call('file_read', newer);
  assert.deepEqual(sent(later), ['latin1']);
});

test('the agent refuses a controller that is too old or too new', async () => {
  const hello = async (params) => {
    const input = `${JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'berth/hello', params: { settings: {}, ...params } })}\n`;
    const env = { ...process.env, HOME: berth.root, BERTH_WORKSPACE_DIR: berth.root };
    return JSON.parse(await output(join(process.env.BERTH_TEST_BIN, 'berth-agent'), ['stdio'], { input, env }));
  };
  assert.match((await hello({ protocol: 0 })).error.message, UPGRADE_CONTROLLER);
  assert.match((await hello({ protocol: FAR_AHEAD, oldestProtocol: FAR_AHEAD })).error.message, UPGRADE_AGENT);
  for (const params of [{ protocol: 1 }, { protocol: FAR_AHEAD, oldestProtocol: 1 }]) {
    assert.equal((await hello(params)).result.oldestProtocol, 1);
  }
});
