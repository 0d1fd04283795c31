// MCP on the wire: both eras, bad input, progress, cancellation, and who is let in.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import http from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { test } from 'node:test';
import { newWorkstation } from './support/berth.js';
import { docker, run, until } from './support/host.js';
import { Session } from './support/session.js';

const { berth, session, container } = await newWorkstation();
const agent = join(process.env.BERTH_TEST_BIN, 'berth-agent');
const OVER_THE_LIMIT = 49 * 1024 * 1024;

const request = (id, method, params = '{}') =>
  `{"method":"${method}","params":${params},"jsonrpc":"2.0","id":${id}}`;
const toolCall = (id, name, args) => request(id, 'tools/call', `{"name":"${name}","arguments":${args}}`);
const toolResult = (reply) => JSON.parse(JSON.parse(reply).result.content[0].text);

async function post(body, { url = berth.url, headers = {}, method = 'POST' } = {}) {
  const sent = http.request(url, { method, headers, agent: false });
  const [response] = await once(sent.end(body), 'response');
  return { status: response.statusCode, body: await text(response) };
}

/** Each sends a message and then a ping, and gives the reply to the message. */
const pipeTo = (send) => async (message) => {
  const { stdout, code } = await send(`${message}\n${request('"next"', 'ping')}\n`);
  const replies = stdout.trim().split('\n');
  const pong = '{"jsonrpc":"2.0","id":"next","result":{}}';
  assert.deepEqual([code, replies.length, replies.includes(pong)], [0, 2, true], stdout);
  return replies.find((reply) => reply !== pong);
};
const transports = {
  'berth stdio': pipeTo((input) => berth.cli(['stdio'], { input })),
  'berth-agent stdio': pipeTo((input) =>
    run(agent, ['stdio'], { input, env: { ...process.env, BERTH_WORKSPACE_DIR: berth.root } }),
  ),
  HTTP: async (message) => {
    const { body } = await post(message);
    assert.equal((await post(request(1, 'ping'))).status, 200);
    return body;
  },
};

for (const [name, send] of Object.entries(transports)) {
  test(`${name} answers bad input and goes on`, async () => {
    const failure = async (message) => {
      const { id, error } = JSON.parse(await send(message));
      return [id, error.code, error.message];
    };
    assert.deepEqual(await failure('{"jsonrpc":"2.0",'), [
      null, -32700, 'invalid JSON at byte 17: it ends too early',
    ]);
    assert.deepEqual(await failure(request(5, 'ping', `{"a":${'['.repeat(1e5)}${']'.repeat(1e5)}}`)), [
      5, -32700, 'the JSON is nested deeper than the limit of 128 levels',
    ]);
    assert.deepEqual(await failure(request('{}', 'ping')).then((f) => f.slice(0, 2)), [null, -32600]);
    assert.deepEqual(await failure(request(6, 'nothing')), [6, -32601, 'unknown method "nothing"']);
    assert.match((await failure(toolCall(7, 'file_reed', '{}')))[2], /did you mean "file_read"/);
  });

  test(`${name} returns a 64-bit id as it came`, async () => {
    for (const id of ['18446744073709551615', '5000000000000001', '"a\\u0000b"']) {
      assert.equal(await send(request(id, 'ping')), `{"jsonrpc":"2.0","id":${id},"result":{}}`);
    }
  });

  test(`${name} keeps a NUL where it can, and refuses it where it cannot`, async () => {
    const written = await send(toolCall(1, 'file_write', '{"path":"nul","content":"l\\u0000r"}'));
    assert.equal(toolResult(written).bytes, 3);
    const refused = await send(toolCall(1, 'file_read', '{"path":"nul\\u0000.txt"}'));
    assert.match(toolResult(refused).error, /path.*NUL/);
  });

  test(`${name} refuses an oversized message`, async () => {
    const reply = await send(toolCall(9, 'file_write', `{"content":"${'x'.repeat(OVER_THE_LIMIT)}"}`));
    const { id, error } = JSON.parse(reply);
    assert.match(error.message, /48 MiB/);
    assert.equal(id, name === 'HTTP' ? null : 9);
  });

  test(`${name} serves a batch`, async () => {
    const notification = '{"jsonrpc":"2.0","method":"notifications/initialized"}';
    const replies = await send(`[${request(1, 'ping')},${notification},${request(2, 'ping')}]`);
    assert.deepEqual(JSON.parse(replies).map(({ id }) => id).sort(), [1, 2]);
  });
}

test('each legacy version is agreed to, and an unknown one gets the latest', async () => {
  const agreed = async (version) =>
    JSON.parse((await post(request(1, 'initialize', `{"protocolVersion":"${version}"}`))).body).result
      .protocolVersion;
  for (const version of ['2024-11-05', '2025-03-26', '2025-06-18', '2025-11-25']) {
    assert.equal(await agreed(version), version);
  }
  assert.equal(await agreed('1999-01-01'), '2025-11-25');
});

test('the list of tools fits every client', async () => {
  const { body } = await post(request(1, 'tools/list'));
  const { tools } = JSON.parse(body).result;
  assert.ok(tools.length <= 42, `${tools.length} tools`);
  assert.ok(Buffer.byteLength(body) <= 28_000, `${Buffer.byteLength(body)} bytes`);
  assert.ok(tools.some(({ name }) => name === 'workspace_exec'));
  for (const { name, description, inputSchema, annotations } of tools) {
    assert.match(name, /^[\w-]{1,60}$/);
    assert.ok(description, name);
    assert.equal(inputSchema.type, 'object');
    assert.deepEqual(Object.values(annotations).map((hint) => typeof hint), Array(4).fill('boolean'));
    for (const { type, items } of Object.values(inputSchema.properties)) {
      assert.equal(type === 'array', items !== undefined, name);
    }
  }
});

async function cancelAtFirstProgress(era, transport) {
  const client = await berth.connect({ era, transport });
  const command = `sleep 600 # ${era} ${transport}`;
  const controller = new AbortController();
  const options = { signal: controller.signal, onprogress: () => controller.abort() };
  await assert.rejects(client.raw('workspace_exec', { command, wait_seconds: 280 }, options));
  assert.ok(controller.signal.aborted);

  // The audit trail gives a call its end when the controller stops waiting for it.
  await until(async () => {
    const history = await session.call('workspace_history');
    return history.find((entry) => entry.command === command).finishedAt;
  });
  const { jobs } = await client.call('workspace_status');
  const { jobId } = jobs.find((job) => job.command === command);
  assert.equal((await client.call('job_stop', { job_id: jobId })).cause, 'stopped');
}

test('waits side by side report progress, and cancelling one spares its job', async () => {
  const ways = ['modern', 'legacy'].flatMap((era) => [[era, 'http'], [era, 'stdio']]);
  await Promise.all(ways.map((way) => cancelAtFirstProgress(...way)));
});

test('HTTP needs the token, in a header or in the path', async () => {
  const status = async (options) => (await post(request(1, 'ping'), options)).status;
  const bearer = (token) => ({ url: berth.endpoint, headers: { Authorization: `bearer ${token}` } });
  assert.equal(await status(bearer(berth.token)), 200);
  assert.equal(await status({ url: berth.url }), 200);
  assert.equal(await status({ url: berth.endpoint }), 401);
  assert.equal(await status(bearer(berth.token.slice(0, -1))), 401);
  assert.equal(await status({ url: `${berth.url}0` }), 401);
  assert.equal((await post('', { method: 'GET' })).status, 405);
  assert.equal((await fetch(new URL('/healthz', berth.url))).status, 200);
});

test('a foreign Origin or Host is refused, token or not', async () => {
  const status = async (headers) => (await post(request(1, 'ping'), { headers })).status;
  assert.equal(await status({ Origin: 'http://localhost:3000', Host: '[::1]:80' }), 200);
  for (const Origin of ['https://evil.example', 'null', 'http://localhost.evil.example']) {
    assert.equal(await status({ Origin }), 403, Origin);
  }
  for (const Host of ['evil.example', '127.0.0.1.evil.example', 'localhost:1@evil.example']) {
    assert.equal(await status({ Host }), 403, Host);
  }
});

test("an assistant cannot reach the owner's tools or methods", async () => {
  for (const send of [transports.HTTP, transports['berth stdio']]) {
    assert.match(await send(toolCall(1, 'controller_status', '{}')), /unknown tool/);
    assert.match(await send(request(1, 'berth/open')), /unknown method/);
    assert.match(await send(request(1, 'berth/session', '{"owner":true}')), /unknown method/);
  }
});

test('inside the container, the agent answers socat, its own verbs and the official client', async () => {
  const inside = (...args) => docker('exec', container, ...args);
  const line = toolCall(1, 'workspace_exec', '{"command":"echo by socat"}');
  const socat = `echo '${line}' | socat -t 60 - UNIX-CONNECT:/run/berth/agent.sock`;
  assert.equal(toolResult(await inside('sh', '-c', socat)).stdout, 'by socat\n');
  const called = await inside('berth-agent', 'call', 'workspace_exec', '{"command":"echo by call"}');
  assert.equal(JSON.parse(called).stdout, 'by call\n');
  assert.equal(await inside('berth-agent', 'exec', '--', 'echo', 'by exec'), 'by exec');
  assert.equal(JSON.parse(await inside('berth-agent', 'status')).docker.state, 'idle');

  const args = ['exec', '--interactive', container, 'berth-agent', 'relay'];
  const direct = await Session.connect({ command: 'docker', args, env: process.env });
  assert.equal(await direct.sh('echo by client'), 'by client');
  await direct.close();
});
