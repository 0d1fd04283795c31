// The limits on how much may go on at once. What must wait is seen to, and then to get its turn.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import http from 'node:http';
import net from 'node:net';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { afterEach, test } from 'node:test';
import { Berth } from './support/berth.js';
import { FakeAgent, line } from './support/fake-agent.js';
import { GitHost } from './support/git-host.js';
import { docker, until } from './support/host.js';
import { assertStayedUnderCap, follow, many, MIB, startRelease, x } from './support/limits.js';
import { dial } from './support/tcp.js';

const host = await GitHost.start('a token for the tests');
const release = { bin: process.env.BERTH_TEST_RELEASE_BIN, image: process.env.BERTH_TEST_RELEASE_IMAGE };
const berth = await startRelease(Berth, release, { ALLOWED_GIT_HOSTS: host.address, GITHUB_TOKEN: host.token });
const client = await berth.connect({ transport: 'stdio' });
const real = client.in('real');
const container = await berth.container(await client.finish('workspace_create', { name: 'real' }));

const agent = await FakeAgent.listen(join(berth.root, 'fake.sock'));
await berth.output('workspace', 'attach', `unix:${berth.root}/fake.sock`, '--name', 'fake');
const fake = client.in('fake');

afterEach(() => assertStayedUnderCap(berth));

/** By its end, the controller has dealt with all that it was sent before. */
const roundTrip = () => berth.output('status');
const toolCall = (id, name, args) => line({ id, method: 'tools/call', params: { name, arguments: args } });
const refuse = (stream) => stream.write(line({ id: 1, error: { code: -32603, message: 'no copy' } }));

/** Starts a call and hangs up on it once `begun` has come true, so that it goes on as a job. */
async function abandon(calls, begun) {
  const hangUp = new AbortController();
  const pending = calls.map((call) => call({ signal: hangUp.signal }));
  await begun();
  hangUp.abort();
  await Promise.allSettled(pending);
}

const controllerJobs = (count) =>
  until(async () => {
    const jobs = (await real.call('workspace_status')).controllerJobs ?? [];
    return jobs.length === count && jobs;
  });

/** A job of the controller's, for which any number may wait until `end` is called. */
async function holdJob() {
  let stream;
  agent.behave({ 'berth/pack': (asked) => (stream = asked) });
  await abandon([(options) => fake.raw('file_export', {}, options)], () => until(() => stream));
  const [{ jobId }] = await controllerJobs(1);
  return { wait: (id) => toolCall(id, 'job_wait', { job_id: jobId, wait_seconds: 900 }), end: () => refuse(stream) };
}

async function post(body, headers) {
  const [response] = await once(http.request(berth.url, { method: 'POST', headers, agent: false }).end(body), 'response');
  return { status: response.statusCode, body: await text(response) };
}

/** In waves, since a connection that has not yet sent its token is one of a bounded number. */
async function postMany(count, make) {
  const replies = [];
  for (let id = 0; id < count; id++) {
    replies.push(post(make(id)));
    if (id % 200 === 0) await roundTrip();
  }
  return follow(replies);
}

/** A connection such as a `berth` command makes, whose replies gather in `replies`. */
async function dialPrivately(first = '') {
  const socket = net.connect(join(berth.dataDir, 'berth.sock'));
  await once(socket, 'connect');
  const replies = [];
  createInterface(socket).on('line', (reply) => replies.push(JSON.parse(reply)));
  socket.write(line({ id: 'session', method: 'berth/session', params: {} }) + first);
  return { socket, replies };
}

test('the 2,049th request over HTTP gets a 503', async () => {
  const job = await holdJob();
  const waits = await postMany(2049, job.wait);
  await until(() => waits.done.length);
  assert.match(waits.done[0].body, /too many requests are in flight/);
  await job.end();
  assert.deepEqual((await waits.all).map(({ status }) => status), [503, ...many(2048, () => 200)]);
});

test('headers over 16 KiB are refused', async () => {
  const status = async (size) => (await post(line({ id: 1, method: 'ping' }), { 'X-Long': x(size) })).status;
  assert.deepEqual([await status(15_000), await status(17_000)], [200, 400]);
});

test('the 1,025th request on one connection is not read until another ends', async () => {
  const job = await holdJob();
  const ping = (id) => line({ id, method: 'ping' });
  const { socket, replies } = await dialPrivately(many(1023, job.wait).join('') + ping('early'));
  await until(() => replies.length === 2);
  socket.write(job.wait(1023) + ping('late'));
  await roundTrip();
  assert.deepEqual(replies.map(({ id }) => id), ['session', 'early']);
  await job.end();
  await until(() => replies.length === 1027);
  socket.destroy();
});

test('no request is read while 96 MiB of others are in flight', async () => {
  const job = await holdJob();
  const large = (id) => job.wait(id).replace('{', `{${' '.repeat(33 * MIB)}`);
  const { socket, replies } = await dialPrivately(many(3, large).join('') + line({ id: 'late', method: 'ping' }));
  await until(() => socket.writableLength === 0);
  await roundTrip();
  assert.deepEqual(replies.map(({ id }) => id), ['session']);
  await job.end();
  await until(() => replies.length === 5);
  socket.destroy();
});

test('the 1,025th connection of a command waits for another to close', async () => {
  const served = [];
  while (served.length < 1023) served.push(await dialPrivately()); // `client` has one too
  await until(() => served.every(({ replies }) => replies.length));
  const late = await dialPrivately();
  await client.call('workspace_list');
  assert.deepEqual(late.replies, []);
  served.pop().socket.destroy();
  await until(() => late.replies.length);
  for (const { socket } of [...served, late]) socket.destroy();
});

test("six copies run at once, the controller's 257th call is refused, and 128 results are kept", async () => {
  const asked = [];
  agent.behave({ 'berth/pack': (stream) => asked.push(stream) });
  await abandon(many(256, () => (options) => fake.raw('file_export', {}, options)), async () => {
    assert.match(await client.refusal('workspace_list'), /too many calls are at work/);
    await until(() => asked.length === 6);
  });
  assert.equal(await fake.sh('true'), 'honest');
  assert.equal(asked.length, 6);

  await refuse(asked[0]);
  await until(() => asked.length === 7);
  const jobs = await controllerJobs(255);
  agent.behave({ 'berth/pack': refuse });
  asked.slice(1).forEach(refuse);
  await controllerJobs(0);
  await client.call('workspace_list'); // a new call is what makes room
  const results = await Promise.all(jobs.map(({ jobId }) => client.raw('job_wait', { job_id: jobId })));
  assert.equal(results.filter(({ content }) => /no copy/.test(content[0].text)).length, 128);
  assert.equal(results.filter(({ content }) => /"cause":"lost"/.test(content[0].text)).length, 127);
});

test('the 1,025th call in one workstation is refused', async () => {
  const { jobId } = await real.exec('sleep 600', { wait_seconds: 0 });
  const waits = await postMany(1100, (id) => toolCall(id, 'job_wait', { job_id: jobId, wait_seconds: 900 }));
  await until(() => waits.done.length >= 1100 - 1024);
  for (const { body } of waits.done) assert.match(body, /1024 calls and connections are already open/);
  await docker('exec', container, 'sh', '-c', 'pkill sleep');
  assert.ok((await waits.all).filter(({ body }) => /SIGTERM/.test(body)).length > 1000);
});

test('the 11th copy in one workstation is refused', async () => {
  const open = line({ id: 1, method: 'berth/unpack', params: { version: 1, path: '/tmp/in' } });
  const crowd = `for i in $(seq 11); do (printf %s "$OPEN"; sleep 600) | socat - UNIX-CONNECT:/run/berth/agent.sock & done; wait`;
  const { jobId, matched } = await real.exec(crowd, { env: { OPEN: open }, until_output: 'under way' });
  assert.match(matched, /10 copies are under way/);
  assert.match(await real.refusal('file_export', { path: '/etc/hostname' }), /10 copies are under way; try again/);
  assert.match((await berth.cli(['cp', berth.program, 'real:'])).stderr, /10 copies are under way; try again/);
  await real.call('job_stop', { job_id: jobId });
  await until(async () => !(await real.raw('file_export', { path: '/etc/hostname' })).isError);
});

test('the ninth task waits', async () => {
  const task = (options) => client.raw('task_run', { command: 'sleep 600' }, options);
  await abandon(many(9, () => task), () => client.call('workspace_list'));
  const jobs = await controllerJobs(9);
  const [waiting, ...others] = jobs.filter(({ progress }) => /waiting for one of 8 other tasks/.test(progress));
  assert.deepEqual(others, []);
  const stop = ({ jobId }) => client.raw('job_stop', { job_id: jobId });
  await Promise.all(jobs.filter((job) => job !== waiting).map(stop));
  await until(async () => (await controllerJobs(1))[0].progress !== waiting.progress);
  await stop(waiting);
});

test("a port's 513th connection waits, and a workspace's 769th is reset", async () => {
  const server = `import selectors, socket
s = selectors.DefaultSelector()
for port in 1, 2: s.register(socket.create_server(("127.0.0.1", port), backlog=1024), 1)
kept = []
while True:
    for key, _ in s.select(): kept.append(key.fileobj.accept()[0]); kept[-1].send(b"hello")`;
  await real.exec('exec python3 -c "$SERVER"', { env: { SERVER: server }, until_port: 2 });
  const [one, two] = [await real.call('port_expose', { port: 1, host_port: 0 }), await real.call('port_expose', { port: 2, host_port: 0 })];
  const greeted = async (place) => {
    const socket = await dial(place);
    await once(socket, 'data');
    return socket;
  };

  const sockets = [];
  while (sockets.length < 512) sockets.push(await greeted(one));
  const late = follow([greeted(one)]);
  while (sockets.length < 768) sockets.push(await greeted(two));
  await assert.rejects(greeted(two), /ECONNRESET/);
  assert.deepEqual(late.done, []);
  sockets.shift().resetAndDestroy();
  for (const socket of [...sockets, ...(await late.all)]) socket.resetAndDestroy();
});

test('the 33rd interpreter takes the place of the least recently used', async () => {
  const run = async (i, code) => JSON.stringify(await real.raw('execute_code', { language: 'bash', session_id: `s${i}`, code }));
  for (let i = 0; i < 33; i++) await run(i, `mine=kept${i}`);
  assert.match(await run(1, 'echo $mine'), /kept1/);
  assert.match(await run(0, 'echo $mine'), /^(?!.*kept0).*ended to make room/);
});

test('strangers get one audit entry a second, which counts the others', async () => {
  const entries = async () => (await berth.output('audit', '--json', '--tool', 'connect')).split('\n').filter(Boolean).map((entry) => JSON.parse(entry));
  let knocks = 0;
  const seen = await until(async () => {
    await Promise.all(many(10, () => fetch(berth.endpoint, { method: 'POST' })));
    knocks += 10;
    return (await entries()).length > 1 && entries();
  });
  const counted = seen.reduce((sum, { detail }) => sum + 1 + detail.refusedSinceLastEntry, 0);
  assert.ok(seen.length < 10 && counted > knocks - 10 && counted <= knocks, `${seen.length} entries for ${counted} of ${knocks}`);
});

const askForRemote = async (url, more = '') => {
  const stream = agent.connection.open(line({ id: 1, method: 'berth/git/remote', params: { url } }) + more);
  await until(() => stream.ended || stream.text.includes('refs/heads/main'));
  stream.reset();
  return stream.text;
};

test('submodules are found in the first 256 repositories of a search', async () => {
  const modules = (names) => ({ '.gitmodules': names.map((name) => `[submodule "${name}"]\nurl = ../${name}.git\n`).join('') });
  const names = many(300, (i) => `m${i}`);
  for (const [name, inner] of [['top', names], ['m254', ['found']], ['m255', ['missed']]]) {
    await host.create(name);
    await host.commit(name, modules(inner));
  }
  agent.behave({ 'berth/git/step': (stream) => stream.reply({ exitCode: 0 }) });
  await berth.output('workspace', 'set-remote', 'fake', host.url('top'));
  for (const name of ['m254', 'm255']) assert.match(await askForRemote(host.url(name), 'fetch\n'), /refs\/heads\/main/);
  assert.match(await askForRemote(host.url('missed')), /"brokered":false/);
  assert.match(await askForRemote(host.url('found'), 'fetch\n'), /"brokered":true/);
});

test('a workstation that fetches in a loop is told to wait', async () => {
  let asked = 0;
  while (!/fetches too often; wait/.test(await askForRemote('not an address'))) asked++;
  assert.ok(asked >= 250 && asked < 400, `${asked} were answered`);
});
