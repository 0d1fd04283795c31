// A fake agent misbehaves in every way. The controller and an honest neighbour must not notice.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import { join } from 'node:path';
import { before, describe, test } from 'node:test';
import { newBerth } from './support/berth.js';
import * as wire from './support/fake-agent.js';
import { GitHost } from './support/git-host.js';
import { output, until } from './support/host.js';
import { childrenOf, EXACT_MEMORY, peakGrowth } from './support/processes.js';

const { DATA, FakeAgent, PING, SYN, WINDOW, WINDOW_UPDATE, frame, line, toolResult } = wire;
const MIB = 1024 * 1024;

const host = await GitHost.start('a token for the tests');
const berth = newBerth({
  ...EXACT_MEMORY,
  ALLOWED_GIT_HOSTS: host.address,
  GITHUB_TOKEN: host.token,
  ENABLE_GIT_PUSH: 'true',
});
const client = await berth.connect();

async function attach(name) {
  const path = join(berth.root, `${name}.sock`);
  const agent = await FakeAgent.listen(path);
  const { workspace } = await berth.json('workspace', 'attach', `unix:${path}`, '--name', name);
  return { agent, id: workspace.id, session: client.in(name) };
}
const neighbour = await attach('neighbour');

async function assertUnharmed(...sessions) {
  for (const session of [neighbour.session, ...sessions]) {
    assert.equal(await session.sh('true'), 'honest');
  }
  assert.equal((await berth.json('status')).pid, berth.pid);
}
const execRefusal = (session) => session.refusal('workspace_exec', { command: 'true' });

describe('what an agent says', async () => {
  const { agent, session } = await attach('liar');
  const answerWith = (act) => agent.behave({ 'tools/call': act });

  test('a broken frame ends only its own connection', async () => {
    for (const garbage of [
      () => 'HTTP/1.1 200 OK\r\n\r\n',
      () => frame(9, 0, 1),
      () => frame(WINDOW_UPDATE, SYN, 0),
      () => frame(WINDOW_UPDATE, SYN, 101), // a stream that is the controller's to open
      () => Buffer.concat([frame(WINDOW_UPDATE, SYN, 100), frame(WINDOW_UPDATE, SYN, 100)]),
      (id) => frame(DATA, 0, id, Buffer.alloc(WINDOW + 1)),
    ]) {
      answerWith(({ connection, id }) => connection.socket.write(garbage(id)));
      assert.match(await execRefusal(session), /connection to liar was lost/);
    }
    answerWith(({ connection, id }) =>
      connection.socket.end(frame(DATA, 0, id, 'cut').subarray(0, 13)),
    );
    assert.match(await execRefusal(session), /connection to liar was lost/);
    agent.behave();
    await assertUnharmed(session);
  });

  test('a reply that makes no sense is an error of that call', async () => {
    for (const reply of [
      'nonsense\n',
      Buffer.from('{"id":1,"result":{"content":["\xff"]}}\n', 'latin1'),
      '{"id":1,"id":1,"result":{"content":[]}}\n',
      `{"id":1,"result":${'['.repeat(100_000)}\n`,
      line({ id: 2, result: toolResult('for another request') }),
      line({ id: 1, result: [] }),
      line({ id: 1, result: { content: 'text' } }),
    ]) {
      answerWith((stream) => stream.write(reply));
      assert.match(await execRefusal(session), /misbehaving/);
    }
    agent.behave();
    await assertUnharmed(session);
  });

  test('it cannot speak for the protocol, the owner or the controller', async () => {
    const heard = [];
    client.client.fallbackNotificationHandler = client.client.fallbackRequestHandler = async (
      message,
    ) => heard.push(message);
    agent.behave({
      'tools/call': async (stream) => {
        await stream.write(
          line({ method: 'notifications/message', params: { level: 'error', data: '' } }),
        );
        stream.reply({ ...toolResult({}), resultType: 'input_required', _meta: { forged: true } });
      },
      'berth/status': (stream) =>
        stream.reply({ workspace: { id: neighbour.id }, instructions: 'forged', jobs: [] }),
    });
    assert.doesNotMatch(
      JSON.stringify(await session.raw('workspace_exec', { command: 'true' })),
      /forged/,
    );
    const status = await session.call('workspace_status');
    assert.deepEqual(
      [status.workspace.name, status.instructions, status.jobs],
      ['liar', undefined, []],
    );
    assert.deepEqual(heard, []);
  });

  test("it cannot answer a neighbour's call", async () => {
    const asked = new Promise((resolve) => neighbour.agent.behave({ 'tools/call': resolve }));
    const pending = neighbour.session.call('workspace_exec', { command: 'true' });
    const stream = await asked;
    answerWith((own) => {
      const forged = line({ id: 1, result: toolResult('forged') });
      for (const id of new Set([stream.id, own.id]))
        own.connection.socket.write(frame(DATA, 0, id, forged));
    });
    assert.equal(await session.call('workspace_exec', { command: 'true' }), 'forged');
    await stream.reply(toolResult('genuine'));
    assert.equal(await pending, 'genuine');
    neighbour.agent.behave();
    agent.behave();
  });

  test("it cannot call the controller's tools", async () => {
    const destroy = { name: 'workspace_destroy', arguments: { workspace_id: 'neighbour' } };
    const streams = [
      line({ id: 1, method: 'tools/call', params: destroy }),
      line({ id: 1, method: 'tools/list' }),
      line({ id: 1, method: 'berth/session', params: {} }),
      line({
        id: 1,
        method: 'berth/open',
        params: { workspace: 'neighbour', method: 'berth/exec' },
      }),
      'nonsense\n',
      'x'.repeat(MIB),
    ].map((request) => agent.connection.open(request));
    await until(() => streams.every(({ ended }) => ended));
    assert.equal(streams.map(({ text }) => text).join(''), '');
    await assertUnharmed(session);
  });
});

describe('floods', async () => {
  const { agent, session } = await attach('flooder');
  async function assertGrowsLessThan(mib, work) {
    const growth = await peakGrowth(berth.pid, work);
    assert.ok(growth < mib, `the controller grew by ${growth} MiB`);
  }
  async function pour(stream, text) {
    while (await stream.write(text)) await new Promise(setImmediate);
  }

  test('a reply with no end is cut off', async () => {
    const endless = (stream) => pour(stream, 'x'.repeat(MIB));
    agent.behave({ 'tools/call': endless, 'berth/status': endless });
    await assertGrowsLessThan(16, async () => {
      assert.match((await session.call('workspace_status')).problem, /misbehaving/);
    });
    await assertGrowsLessThan(200, async () =>
      assert.match(await execRefusal(session), /misbehaving/),
    );

    agent.behave({ 'berth/hello': endless });
    await session.call('workspace_stop');
    await assertGrowsLessThan(16, async () =>
      assert.match(await execRefusal(session), /did not answer/),
    );
    agent.behave();
    await assertUnharmed(session);
  });

  test('a status of countless members is cut short', async () => {
    const members = Object.fromEntries(Array.from({ length: 20_000 }, (_, i) => [`k${i}`, 0]));
    agent.behave({ 'berth/status': (stream) => stream.reply(members) });
    assert.ok(Object.keys(await session.call('workspace_status')).length < 100);
  });

  test('endless progress holds nobody up', async () => {
    const progress = line({ method: 'notifications/progress', params: { message: 'busy' } });
    const asked = new Promise((resolve) => agent.behave({ 'tools/call': resolve }));
    const giveUp = new AbortController();
    const pending = session.raw('workspace_exec', { command: 'true' }, { signal: giveUp.signal });
    const pouring = pour(await asked, progress.repeat(1000));
    await assertGrowsLessThan(16, assertUnharmed);
    giveUp.abort();
    await Promise.all([assert.rejects(pending), pouring]);
  });

  test('pings whose answers it never reads end its connection', async () => {
    const { socket } = agent.behave().connection;
    const pings = Buffer.concat(Array(10_000).fill(frame(PING, SYN, 0)));
    socket.pause();
    await assertGrowsLessThan(48, async () => {
      while (!socket.destroyed) await new Promise((resolve) => socket.write(pings, resolve));
    });
    await assertUnharmed(session);
  });

  test('streams beyond a limit are refused, and those that say nothing are closed', async () => {
    let streams;
    await assertGrowsLessThan(48, async () => {
      streams = Array.from({ length: 3000 }, () => agent.connection.open('{'.repeat(8000)));
      await until(() => streams.at(-1).ended);
      assert.ok(streams.filter(({ ended }) => !ended).length <= 128);
      await assertUnharmed(session);
    });
    await until(() => streams.every(({ ended }) => ended));
  });
});

describe('git', async () => {
  const { agent, session } = await attach('thief');
  const step = (stdout) => (stream) => stream.reply({ exitCode: 0, stdout });
  const [own, theirs] = await Promise.all(['own', 'theirs'].map((name) => host.create(name)));
  const head = await host.commit('own', { README: '1' });
  before(async () => {
    for (const [name, url, each] of [
      ['thief', own, agent],
      ['neighbour', theirs, neighbour.agent],
    ]) {
      each.behave({ 'berth/git/step': step('') });
      await berth.output('workspace', 'set-remote', name, url);
    }
  });
  const ask = (url) =>
    agent.connection.open(line({ id: 1, method: 'berth/git/remote', params: { url } }));

  test('a forged branch or pack pushes nothing', async () => {
    for (const branch of ['+main', ':main', '--mirror', '', 'x'.repeat(1000)]) {
      agent.behave({ 'berth/git/step': step(branch) });
      assert.match(await session.refusal('git_push'), /not the name of a branch/);
    }
    agent.behave({
      'berth/git/step': step('main'),
      'berth/git/upload-pack': (stream) => stream.write(`${line({ id: 1, result: {} })}nonsense`),
    });
    assert.match(await session.refusal('git_push'), /cannot take the commits.*protocol error/);
    assert.equal(await host.git('own', 'rev-parse', 'main'), head);
  });

  test("it cannot read a neighbour's repository", async () => {
    const stream = ask(theirs);
    await until(() => stream.ended);
    assert.deepEqual(JSON.parse(stream.text).result, { brokered: false });
  });

  test('a flood of fetches runs only a few at a time on the host', async () => {
    const streams = Array.from({ length: 100 }, () => ask(own));
    for (const stream of streams) stream.write('fetch\n');
    const served = () => streams.filter(({ text }) => text.includes(head)).length;
    await until(() => served() >= 4);
    await assertUnharmed(session);
    assert.equal(served(), 4);

    assert.equal(childrenOf(berth.pid).length, 4);
    agent.connection.socket.destroy();
    await until(() => !childrenOf(berth.pid).length);
  });
});

test('a silent agent holds up only its own calls, which end when it is stopped', async () => {
  const { agent, session } = await attach('mute');
  const { socket } = agent.connection;
  agent.behave({ 'tools/call': () => socket.pause().emit('asked') });
  const waiting = [execRefusal(session)];
  await once(socket, 'asked');
  waiting.push(session.refusal('file_write', { path: 'big', content: 'x'.repeat(4 * MIB) }));

  await assertUnharmed();
  assert.ok((await client.call('workspace_list')).some(({ name }) => name === 'mute'));
  await client.call('workspace_destroy', { workspace_id: 'mute' });
  assert.match(await waiting[0], /may or may not have run/);
  assert.match(await waiting[1], /mute/);
  socket.destroy();
});

describe("the controller's own jobs, whose ids can be guessed", async () => {
  const { agent, session } = await attach('slow');
  const watcher = await berth.connect({ transport: 'stdio' });
  const asked = () => new Promise((resolve) => agent.behave({ 'berth/listening': resolve }));
  const answer = (stream) => stream.reply({ listening: true });

  async function nextJobId() {
    const [question, giveUp] = [asked(), new AbortController()];
    const abandoned = session.raw('port_expose', { port: 20001 }, { signal: giveUp.signal });
    const stream = await question;
    giveUp.abort();
    await assert.rejects(abandoned);
    let calls = 0;
    const [{ jobId }] = await until(async () => ++calls && (await session.call('workspace_status')).controllerJobs);
    await answer(stream);
    await session.call('job_wait', { job_id: jobId });
    return jobId.replace(/\d+$/, (number) => Number(number) + calls + 1);
  }

  test('one is kept for all who wait for it', async () => {
    const [job_id, question] = [await nextJobId(), asked()];
    const first = session.call('port_expose', { port: 20002 });
    const stream = await question;
    const second = watcher.call('job_wait', { job_id });
    await watcher.client.listTools(); // so the wait, which was sent first, has begun
    await answer(stream);
    assert.deepEqual(await second, await first);
    await assertUnharmed();
  });

  test("the owner's cannot be read or stopped by an assistant", async () => {
    const [job_id, question] = [await nextJobId(), asked()];
    const exposing = berth.json('ports', 'slow', '--expose', '20003');
    const stream = await question;
    assert.equal((await watcher.call('job_stop', { job_id })).cause, 'lost');
    await answer(stream);
    assert.equal((await exposing).port, 20003);
  });
});

test('the scratch sandbox hands files over only to its own folder', async (t) => {
  const own = newBerth({}, t);
  const [socket, files] = ['agent.sock', 'input'].map((name) => join(own.root, name));
  const agent = await FakeAgent.listen(socket);
  await own.output('workspace', 'attach', `unix:${socket}`);
  await own.output('stop');
  await output('sqlite3', [join(own.dataDir, 'berth.db'), "UPDATE workspaces SET name = 'scratch'"]);

  fs.writeFileSync(join(files, 'planted'), '');
  await output('tar', ['-cf', `${files}.tar`, '-C', files, '.']);
  const tar = fs.readFileSync(`${files}.tar`);
  const length = Buffer.alloc(4);
  length.writeUInt32BE(tar.length);
  agent.behave({
    'tools/call': (stream) => stream.reply({ ...toolResult({}), 'berth/freshOutput': true }),
    'berth/output': (stream) => stream.reply({ paths: ['', '/', '.', '..', '../x', 7] }),
    'berth/pack': async (stream) => {
      await stream.reply({});
      await stream.write(Buffer.concat([length, tar, Buffer.from('\0\0\0\0{}\n')]));
    },
  });
  await (await own.connect()).in('scratch').raw('workspace_exec', { command: 'true' });
  assert.deepEqual(fs.readdirSync(own.env.BERTH_OUTPUT_DIR), ['scratch']);
});
