// The MCP gateway with stdio servers: registering, attaching, names, relaying and revoking.
import assert from 'node:assert/strict';
import { mkdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, test } from 'node:test';
import {
  ResourceUpdatedNotificationSchema,
  ToolListChangedNotificationSchema,
} from '@modelcontextprotocol/sdk/types.js';
import { Gateway, textOf } from './support/gateway.js';
import { output, until } from './support/host.js';
import { childrenOf, isAlive } from './support/processes.js';

const OWN_TOOLS = ['mcp-find', 'mcp-add', 'mcp-config-set', 'mcp-tools', 'mcp-exec'];
const berth = new Gateway({ GITHUB_TOKEN: 'the-owners-own-token' });
after(() => berth.close());
const url = await berth.addAgent('main');
const outside = (await berth.connect()).in('main');
const inside = await berth.connectInside(url);

const namesIn = async (session) => (await session.client.listTools()).tools.map(({ name }) => name);
const say = async (name, session = inside) => textOf(await session.raw(name));
const post = (body, headers) => fetch(url, { method: 'POST', body, headers });

/** Resolves, once the server has a call that never ends, to { result }: a promise of that call's. */
function startHanging(options) {
  return new Promise((resolve) => {
    const result = inside.raw('hang', {}, { ...options, onprogress: () => resolve({ result }) });
  });
}

test('registering exposes nothing, until an assistant finds and adds the server', async (t) => {
  await berth.addStdio('notes', ['modern'], '--description', 'Counts things', '--dynamic');
  t.after(() => berth.cli(['mcp', 'rm', 'notes']));
  assert.deepEqual(await namesIn(inside), OWN_TOOLS);
  await assert.rejects(inside.raw('workspace_list'), /no attached server offers/);

  const { servers } = await outside.call('mcp-find', { query: 'counts' });
  assert.deepEqual(servers, [{ name: 'notes', description: 'Counts things', attached: false }]);
  assert.match(await outside.refusal('mcp-add', { name: 'note' }), /the nearest is notes/);
  assert.ok((await inside.call('mcp-add', { name: 'notes' })).tools.includes('count'));
  assert.equal(textOf(await outside.raw('mcp-exec', { name: 'count' })), '1');
  assert.equal(await say('count'), '2');
  const { tools } = await outside.call('mcp-tools', { name: 'count' });
  assert.deepEqual(tools[0].inputSchema, { type: 'object' });

  assert.deepEqual((await outside.call('workspace_status')).mcp, {
    mode: 'dynamic',
    attached: ['notes'],
  });

  const other = await berth.connectInside(await berth.addAgent('other'));
  assert.deepEqual(await namesIn(other), OWN_TOOLS);
  assert.match(await other.refusal('mcp-tools', { workspace_id: 'main' }), /may use only/);
  await other.call('mcp-add', { name: 'notes' });
  assert.equal(await say('count', other), '1', 'each attachment has a process of its own');
  assert.match(await berth.output('audit', '--json'), /workstation.*count/);
});

test('a registration that is unsafe or unclear is refused', async () => {
  const add = (...args) => berth.refusal('mcp', 'add', ...args);
  assert.match(await add('none', '--command', 'sh', '--yes'), /reserved/);
  assert.match(await add('a b', '--command', 'sh', '--yes'), /cannot name a server/);
  assert.match(
    await add('x', '--command', 'sh', '--args', '-c,true'),
    /: \/\S+\/sh -c true\n.*--yes/,
  );
  assert.match(await add('x', '--command', 'npx thing', '--yes'), /--args/);
  assert.match(await add('x', '--command', 'sh', '--env', 'API_KEY=abc', '--yes'), /placeholder/);
  assert.match(await add('x', '--command', 'sh', '--args', '${key}', '--yes'), /with --env/);

  const repo = join(berth.dataDir, 'workspaces', 'some', 'repo');
  mkdirSync(repo, { recursive: true });
  writeFileSync(join(repo, 'server'), '#!/bin/sh\n', { mode: 0o755 });
  symlinkSync('/bin/sh', join(repo, 'outward'));
  symlinkSync(join(repo, 'server'), join(berth.root, 'inward'));
  for (const how of [
    [`${repo}/server`],
    [`${repo}/outward`],
    [`${berth.root}/inward`],
    ['sh', '--args', `${repo}/server`],
    ['sh', '--dir', repo],
  ])
    assert.match(
      await add('x', '--yes', '--command', ...how),
      /a workstation can write/,
      how.join(' '),
    );
  assert.deepEqual(await berth.json('mcp', 'ls'), []);
});

test('colliding, illegal and long names become stable legal ones', async (t) => {
  const long = 'l'.repeat(70);
  await berth.loadFor(t, 'one', [
    'legacy',
    'search',
    'a.b:c',
    long,
    'only',
    'mcp-exec',
    'bare_array',
    'choice',
  ]);
  await berth.loadFor(t, 'two', ['modern', 'search']);
  const { tools } = await inside.client.listTools();
  const names = tools.map(({ name }) => name);
  for (const name of names) assert.match(name, /^[\w-]{1,60}$/);
  assert.equal(new Set(names).size, names.length);
  for (const name of ['one__search', 'two__search', 'only', 'one__mcp-exec'])
    assert.ok(names.includes(name), name);
  assert.match(await say(names.find((name) => name.startsWith('a_b_c_'))), /^a\.b:c of/);
  assert.ok((await say(names.find((name) => name.startsWith('lll')))).startsWith(`${long} of`));
  assert.notEqual(await say('one__search'), await say('two__search'));
  await assert.rejects(inside.raw('search'), /one__search or two__search/);

  assert.deepEqual(tools.find(({ name }) => name === 'bare_array').inputSchema.properties.list, {
    type: 'array',
    items: {},
  });
  assert.ok(!names.includes('choice'));
  assert.match((await outside.call('mcp-tools', { name: 'choice' })).tools[0].omitted, /anyOf/);

  await berth.output('stop');
  await berth.restart();
  await berth.output('exec', 'main', '--', 'true');
  assert.deepEqual(await namesIn(inside), names, 'attachments and names outlast a restart');
});

test('50 parallel calls count to 50, and unloading leaves no process', async (t) => {
  await berth.loadFor(t, 'counter', ['fragile']);
  const counts = await Promise.all(Array.from({ length: 50 }, () => say('count')));
  assert.deepEqual(
    counts.map(Number).sort((a, b) => a - b),
    Array.from({ length: 50 }, (_, i) => i + 1),
  );
  const pids = [await say('pid'), await say('stubborn')];
  await berth.output('mcp', 'unload', 'counter', '--sandbox', 'main');
  assert.ok(!isAlive(pids[0]));
  await until(() => !isAlive(pids[1]));
  assert.deepEqual(await namesIn(inside), OWN_TOOLS);
});

test('payloads keep their bytes, and large ones pass or are refused alone', async (t) => {
  await berth.loadFor(t, 'exact');
  const exact = '{"id":18446744073709551615,"f":1.10,"s":"\\u0000"}';
  const call = (params) =>
    `{"jsonrpc":"2.0","id":9007199254740995,"method":"tools/call","params":${params}}`;
  const replies = [
    await post(call(`{"name":"raw","arguments":${exact}}`)),
    await fetch(berth.url, {
      method: 'POST',
      body: call(
        `{"name":"mcp-exec","arguments":{"workspace_id":"main","name":"raw","arguments":${exact}}}`,
      ),
    }),
  ];
  for (const reply of await Promise.all(replies.map((response) => response.text()))) {
    assert.match(reply, /"id":9007199254740995,.*"n":9007199254740993/);
    assert.ok(textOf(JSON.parse(reply).result).includes(exact));
  }
  const sent = JSON.parse(textOf(await inside.raw('raw', { a: 1, wait_for_previous: true })));
  assert.deepEqual(sent.params.arguments, { a: 1 }, 'but for what a client adds to every tool');
  const big = { big: 'y'.repeat(1 << 20) };
  for (const result of await Promise.all(Array.from({ length: 5 }, () => inside.raw('raw', big))))
    assert.ok(textOf(result).includes(big.big));
  assert.match(await inside.refusal('huge'), /larger than the limit of 16 MiB/);
  // Python sends all of a request before it reads the answer.
  const large = `import http.client as h; c = h.HTTPConnection('${new URL(url).host}'); c.request('POST', '/mcp', b'x' * (17 << 20)); print(c.getresponse().status)`;
  assert.equal(await output('python3', ['-c', large]), '413');
  assert.equal((await post(call('{}'), { Origin: 'http://elsewhere.example' })).status, 403);
  assert.equal(await say('count'), '1');
});

test('a workstation that does not read its replies loses them, and nothing else', async (t) => {
  await berth.loadFor(t, 'wordy');
  const body = JSON.stringify({
    jsonrpc: '2.0',
    id: 1,
    method: 'tools/call',
    params: { name: 'huge', arguments: { megabytes: 15 } },
  });
  const unread = [];
  while (unread.length < 12) unread.push(await post(body).catch(() => undefined));
  assert.equal(await say('count'), '1');
  const read = await Promise.allSettled(unread.map(async (response) => response.arrayBuffer()));
  assert.equal(read[0].status, 'fulfilled');
  assert.ok(read.some(({ status }) => status === 'rejected'));
});

test('batches that never end get only so many stacks', async (t) => {
  const greedy = await berth.addAgent('greedy');
  t.after(() => berth.output('workspace', 'destroy', 'greedy'));
  const mappings = () => readFileSync(`/proc/${berth.pid}/maps`, 'utf8').match(/ ---p /g).length;
  const before = mappings();
  const wait = (_, id) => ({ jsonrpc: '2.0', id, method: 'berth/notices' });
  const body = JSON.stringify(Array.from({ length: 64 }, wait));
  const responses = await Promise.all(Array.from({ length: 64 }, () => fetch(greedy, { method: 'POST', body })));
  assert.ok(mappings() - before < 2048, `${mappings() - before} stacks for 4096 requests`);
  await Promise.all(responses.map((response) => response.body.cancel()));
});

test('a workstation that outruns the audit trail waits for it, and no entry is lost', async () => {
  const sql = (text) => output('sqlite3', ['-cmd', '.timeout 60000', join(berth.dataDir, 'audit.db'), text]);
  const spooled = () => [0, 1].reduce((sum, n) => sum + statSync(join(berth.dataDir, `audit-v1-${n}.spool`)).size, 0) / 2 ** 20;
  await sql("CREATE TRIGGER jam BEFORE INSERT ON audit BEGIN SELECT RAISE(ABORT, 'jammed'); END");

  const params = { name: 'flood', arguments: { a: 'a'.repeat(8000), b: 'b'.repeat(8000) } };
  const call = (_, id) => ({ jsonrpc: '2.0', id, method: 'tools/call', params });
  const body = JSON.stringify(Array.from({ length: 64 }, call));
  let answered = 0;
  for (let i = 0; i < 8; i++) post(body).then((response) => response.text()).then(() => answered++);
  await until(() => spooled() >= 8 && /jammed/.test(readFileSync(join(berth.dataDir, 'berth.log'), 'utf8')));
  assert.equal(await outside.sh('echo unhindered'), 'unhindered');
  assert.ok(spooled() < 9, `${spooled()} MiB`);

  await sql('DROP TRIGGER jam');
  const commit = () => berth.output('audit', '--limit', '1');
  await until(async () => (await commit()) && answered === 8);
  await commit();
  assert.equal(await sql(`SELECT count(*) FROM audit WHERE entry ->> '$.arguments.name' = 'flood'`), '512');
});

test('a server that never answers holds up no other', async (t) => {
  await berth.loadFor(t, 'quick');
  assert.equal(await say('count'), '1');
  await berth.output('mcp', 'add', 'mute', '--yes', '--dynamic', '--command', 'sleep', '--args', '600');
  const adding = outside.refusal('mcp-add', { name: 'mute' });
  await until(async () => /starting/.test(await berth.output('mcp', 'inspect', 'mute')));
  assert.equal(await say('count'), '2');
  await berth.output('mcp', 'rm', 'mute');
  assert.match(await adding, /has just taken mute away/);
});

test('progress and cancellation reach the server, and a dead one harms no other', async (t) => {
  await berth.loadFor(t, 'frail');
  const giveUp = new AbortController();
  const { result } = await startHanging({ signal: giveUp.signal });
  assert.equal(await say('count'), '1');
  giveUp.abort();
  await assert.rejects(result);
  await until(async () => (await say('cancelled')) === '1');

  await berth.output(
    'mcp',
    'add',
    'broken',
    '--yes',
    '--dynamic',
    '--command',
    'sh',
    '--',
    '-c',
    'echo no, luck >&2',
  );
  t.after(() => berth.cli(['mcp', 'rm', 'broken']));
  assert.match(await outside.refusal('mcp-add', { name: 'broken' }), /exited, saying: no, luck/);
  assert.match(await berth.output('mcp', 'inspect', 'broken'), /state +failed/);
  assert.ok((await namesIn(inside)).includes('count'));
  assert.match(await inside.refusal('die'), /frail: it exited, saying: out of cheese/);
  assert.equal(await say('count'), '1', 'it has been started again');
});

test('clients of both eras hear of changes', async (t) => {
  const heard = { legacy: 0, updated: [] };
  const legacy = await berth.connectInside(url, 'legacy');
  legacy.client.setNotificationHandler(ToolListChangedNotificationSchema, () => heard.legacy++);
  legacy.client.setNotificationHandler(ResourceUpdatedNotificationSchema, ({ params }) =>
    heard.updated.push(params.uri),
  );
  const _meta = {
    'io.modelcontextprotocol/protocolVersion': '2026-07-28',
    'io.modelcontextprotocol/clientCapabilities': {},
  };
  const method = 'subscriptions/listen';
  const listening = await post(
    JSON.stringify({
      jsonrpc: '2.0',
      id: 7,
      method,
      params: { _meta, notifications: { toolsListChanged: true } },
    }),
    { 'MCP-Protocol-Version': '2026-07-28', 'Mcp-Method': method },
  );

  await berth.loadFor(t, 'growing');
  let events = '';
  for await (const chunk of listening.body)
    if ((events += Buffer.from(chunk)).includes('tools/list_changed')) break;
  assert.match(events, /acknowledged[^]*list_changed.*subscriptionId":7/);
  assert.doesNotMatch(events, /prompts/);
  await until(() => heard.legacy === 1);
  await say('grow');
  await until(() => heard.legacy === 2);
  assert.ok((await namesIn(legacy)).includes('grown'));
  await legacy.client.subscribeResource({ uri: 'test://watched-resource' });
  await until(() => heard.updated.includes('test://watched-resource'));
  await legacy.close();
});

test('--tools limits the tools, and mcp-add does not lift that', async (t) => {
  await berth.loadFor(t, 'limited');
  assert.equal(await say('count'), '1');
  await berth.output('mcp', 'load', 'limited', '--sandbox', 'main', '--tools', 'pid,can*');
  assert.deepEqual((await inside.call('mcp-add', { name: 'limited' })).tools, ['pid', 'cancelled']);
  await assert.rejects(inside.raw('limited__count'), /no attached server offers/);
  assert.match(await outside.refusal('mcp-exec', { name: 'count' }), /no attached server offers/);
});

test('a server gets a clean environment, its config and its secrets, and cannot repeat them', async (t) => {
  await berth.loadFor(t, 'env', ['legacy', '${region}'], '--config', 'region', '--env', 'API_KEY=${key}');
  const configure = (config) => ({ server: 'env', config });
  assert.match(await inside.refusal('environment'), /needs a value for region/);
  assert.match(
    await inside.refusal('mcp-config-set', configure({ key: 'x' })),
    /only the owner sets/,
  );
  assert.match(await inside.refusal('mcp-config-set', configure({ region: '--evil' })), /dash/);
  await inside.call('mcp-config-set', configure({ region: '${key}' }));
  assert.match(await inside.refusal('environment'), /berth secret set mcp:env:key/);

  for (const secret of ['first-secret', 'the second secret']) {
    await berth.setSecret('mcp:env:key', secret);
    const { env, argv } = JSON.parse(await say('environment'));
    assert.deepEqual(argv, ['legacy', '${key}']);
    assert.equal(env.API_KEY, '*'.repeat(secret.length));
    assert.ok(
      readFileSync(`/proc/${await say('pid')}/environ`, 'utf8').includes(`API_KEY=${secret}\0`),
    );
    for (const name of Object.keys(env))
      assert.match(name, /^(PATH|HOME|USER|LOGNAME|LANG|TMPDIR|API_KEY)$/);
  }
});

test('a revocation ends calls in flight, and always wins against mcp-add', async () => {
  for (let round = 0; round < 6; round++) {
    await berth.addStdio('raced', ['legacy', berth.root], '--dynamic');
    let hanging;
    if (round % 2) {
      await inside.call('mcp-add', { name: 'raced' });
      hanging = await startHanging();
    }
    let revoked = false;
    const addAgain = async (session) => {
      while (!revoked) await session.raw('mcp-add', { name: 'raced' });
    };
    const racers = [inside, inside, outside].map(addAgain);
    await berth.output('mcp', 'rm', 'raced');
    revoked = true;
    await Promise.all(racers);
    if (hanging) assert.match(textOf(await hanging.result), /the owner has removed it/);
    assert.deepEqual(childrenOf(berth.pid), []);
    assert.deepEqual(await namesIn(inside), OWN_TOOLS);
  }
});

test('BERTH_STATIC_MCP and BERTH_MCP_PREFIX_NAMES apply to every new workspace', async (t) => {
  const strict = new Gateway({ BERTH_STATIC_MCP: 'fixed', BERTH_MCP_PREFIX_NAMES: 'true' });
  t.after(() => strict.close());
  await assert.rejects(strict.addAgent('early'), /no MCP server "fixed" is registered/);
  await strict.addStdio('fixed');
  await strict.addStdio('extra');
  const names = await namesIn(await strict.connectInside(await strict.addAgent('main')));
  assert.deepEqual(
    names.filter((name) => !name.startsWith('fixed__')),
    ['mcp-tools', 'mcp-exec'],
  );
  assert.ok(names.includes('fixed__count'));
  const session = await strict.connect();
  assert.match(
    await session.refusal('workspace_create', { name: 'x', static_mcp: ['extra'] }),
    /BERTH_STATIC_MCP/,
  );
});
