// A token for each client: what it opens, what it does not, and revoking it.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { newBerth } from '../e2e/support/berth.js';
import { docker, output, until } from '../e2e/support/host.js';
import { Session } from '../e2e/support/session.js';

// Every name that a client must not learn has this in it.
const HIDDEN = 'zqx';
const VAULT = `vault-${HIDDEN}`;

const berth = newBerth({ BERTH_SCRATCH_IMAGE: process.env.BERTH_TEST_IMAGE, BERTH_MAX_ACTIVE: '2', ENABLE_GIT_PUSH: 'true' });
const master = await berth.connect();
const [, vault] = await Promise.all(['shop', VAULT].map((name) => master.finish('workspace_create', { name })));
const vaultJob = await master.in(VAULT).exec('sleep 600', { wait_seconds: 0 });
const { tools } = await master.client.listTools();

async function newClient(name, ...options) {
  const token = await berth.output('token', 'create', name, ...options);
  return Object.assign(await connectWith(token), { token });
}

async function connectWith(token, era) {
  berth.sessions.push(await Session.connect({ url: berth.endpoint, headers: { Authorization: `Bearer ${token}` } }, era));
  return berth.sessions.at(-1);
}

const commandOf = async (client, ...options) => JSON.parse(await berth.output('connect', client, ...options)).mcpServers.berth.args;
const overStdio = (args, era) => berth.connect({ transport: 'stdio', args: args.slice(1), era });
const processesIn = async (workspace) => (await master.in(workspace).sh("cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\\0' ' '")).match(/sleep 7\d\d/g)?.sort() ?? [];

const post = (path, token, message = { jsonrpc: '2.0', id: 1, method: 'ping' }) =>
  fetch(new URL(path, berth.endpoint), { method: 'POST', headers: token && { Authorization: `Bearer ${token}` }, body: JSON.stringify(message) });

const guest = await newClient('guest', '--workspace', 'shop');
const reader = await newClient('reader', '--read-only');
const everywhere = await newClient('everywhere');

function sampleOf(schema) {
  return schema.enum?.[0] ?? { string: 'x', integer: 1, number: 1, boolean: true, array: [], object: {} }[schema.type];
}

const requiredOf = ({ inputSchema: { required = [], properties } }) =>
  Object.fromEntries(required.map((name) => [name, sampleOf(properties[name])]));

test('a token opens /mcp in a header or in the path, and nothing else; only its hash is stored', async () => {
  const { token } = guest;
  const responses = await Promise.all([post('/mcp', token), post(`/mcp/${token}`), post('/mcp', `${token}0`), post('/mcp', 'berth_')]);
  assert.deepEqual(responses.map(({ status }) => status), [200, 200, 401, 401]);
  assert.equal((await fetch(new URL('/metrics', berth.endpoint), { headers: { Authorization: `Bearer ${everywhere.token}` } })).status, 401);

  await guest.sh(`: ${token}`);
  await berth.output('audit');
  for (const name of fs.readdirSync(berth.dataDir).filter((each) => /^(berth\.db|berth\.log|audit)/.test(each))) {
    assert.ok(!fs.readFileSync(join(berth.dataDir, name)).includes(token.slice(-40)), name);
  }
});

test('`token ls` says what each was given, and mistakes are refused', async () => {
  const listed = await berth.json('token', 'ls');
  assert.deepEqual(listed.map(({ name, workspaces, readOnly }) => [name, workspaces, readOnly]), [
    ['guest', ['shop'], false], ['reader', null, true], ['everywhere', null, false],
  ]);
  assert.ok(Date.parse(listed[0].lastUsedAt) >= Date.parse(listed[0].createdAt));
  assert.match(await berth.output('token', 'ls'), /^reader +\(all\) +read +- /m);
  for (const [args, message] of [
    [['create', 'GUEST'], /called GUEST already/],
    [['create', '../x'], /cannot name a client/],
    [['create', 'x', '--workspace', '*'], /cannot name a workspace/],
    [['create', 'x', '--workspace', 'scratch'], /reserved/],
    [['create', 'x', '--workspace', ''], /from 1 to 32 workspaces/],
    [['rm', 'absent'], /no client is called "absent"/],
  ]) {
    const { code, stderr } = await berth.cli(['token', ...args]);
    assert.equal(code, 1, args.join(' '));
    assert.match(stderr, message);
  }
  assert.equal((await berth.json('token', 'ls')).length, 3);
});

test('every tool refuses a workspace or a job that was not given, as if it did not exist', async () => {
  // A new tool that takes neither belongs here only once a test below covers it.
  const withNeither = ['image_list', 'task_run', 'workspace_create', 'workspace_list'];
  const found = [];
  fs.mkdirSync(join(berth.root, 'input/shop'));
  for (const tool of tools) {
    const { properties = {} } = tool.inputSchema;
    const ask = (args) => guest.refusal(tool.name, { ...requiredOf(tool), ...args });
    if (properties.job_id) {
      assert.match(await ask({ job_id: vaultJob.jobId }), /no workspace has a job/, tool.name);
    } else if (properties.workspace_id) {
      const source = tool.name === 'file_import' && { source: 'shop' };
      for (const workspace_id of [VAULT, VAULT.toUpperCase(), vault.workspace.id, 'absent', 'shop,absent']) {
        assert.equal(await ask({ ...source, workspace_id }), 'this client may use only the workspace shop', tool.name);
      }
    } else {
      found.push(tool.name);
    }
  }
  assert.deepEqual(found.sort(), withNeither);
  assert.ok((await master.call('job_wait', { job_id: vaultJob.jobId, wait_seconds: 0 })).running);
});

test('no tool that reads shows a trace of what was not given', async () => {
  await master.in(VAULT).call('port_expose', { port: 8123, host_port: 27123 });
  for (const tool of tools.filter(({ annotations }) => annotations.readOnlyHint)) {
    const reply = JSON.stringify(await guest.raw(tool.name, requiredOf(tool)));
    for (const trace of [HIDDEN, vault.workspace.id.slice(0, 8), ':27123']) assert.ok(!reply.includes(trace), `${tool.name}: ${reply}`);
  }
  assert.deepEqual((await guest.call('workspace_list')).map(({ name }) => name), ['shop']);
  assert.doesNotMatch(await guest.refusal('port_expose', { port: 9000, host_port: 27123 }), /8123/);
  assert.equal((await guest.call('port_close', { port: 8123 })).closed, false);
});

test('a confined client makes only workspaces of its own names and files, and destroys none', async () => {
  const two = await newClient('two', '--workspace', 'shop,later');
  assert.equal(await two.sh('hostname'), 'shop');
  assert.match(await two.refusal('workspace_create', { name: VAULT }), /only the workspaces shop,later$/);
  assert.match(await two.refusal('workspace_destroy', { workspace_id: 'shop' }), /only the owner may destroy/);

  const { properties } = tools.find(({ name }) => name === 'workspace_create').inputSchema;
  for (const [name, schema] of Object.entries(properties)) {
    if (['name', 'profile', 'network', 'memory', 'cpus'].includes(name)) continue;
    const value = schema.type === 'string' ? VAULT : sampleOf(schema);
    assert.match(await two.refusal('workspace_create', { name: 'later', [name]: value }), /^this client may/, name);
  }
  const full = await two.refusal('workspace_create', { name: 'later' });
  assert.match(full, /BERTH_MAX_ACTIVE/);
  assert.ok(!full.includes(HIDDEN), full);
  assert.match(await two.refusal('workspace_create', { name: 'later', fork_of: 'shop' }), /BERTH_MAX_ACTIVE/, 'only that stops a fork of its own');
});

test("a confined client has the default image, and none of the engine's others", async () => {
  const image = process.env.BERTH_TEST_BASE_IMAGE;
  assert.deepEqual((await guest.call('image_list')).map(({ name }) => name), [process.env.BERTH_TEST_IMAGE]);
  assert.ok((await everywhere.call('image_list')).length > 1);
  for (const tool of tools.filter(({ inputSchema }) => inputSchema.properties?.image)) {
    for (const wanted of [image, 12]) {
      assert.match(await guest.refusal(tool.name, { ...requiredOf(tool), image: wanted }), /only the default image/, tool.name);
    }
  }
});

test("a confined client's task has no wider network than its workspace", async () => {
  await berth.output('workspace', 'set', 'shop', '--network', 'allowlist');
  assert.match(await guest.refusal('task_run', { command: 'true', network: 'bridge' }), /no workspace with network bridge/);
  await berth.output('workspace', 'set', 'shop', '--network', 'bridge');
  assert.equal((await guest.finish('task_run', { command: 'true', network: 'bridge' })).exitCode, 0);
});

test('a confined client imports only from the folders of its workspaces', async () => {
  const input = join(berth.root, 'input');
  fs.writeFileSync(join(input, 'shop/prices.csv'), 'ours');
  fs.writeFileSync(join(input, `taxes-${HIDDEN}`), 'private');
  fs.symlinkSync(`../taxes-${HIDDEN}`, join(input, 'shop/link'));
  for (const source of ['.', 'absent', input, 'shop/..', 'shop/absent', 'shop/link', './shop/../x']) {
    assert.ok(!(await guest.refusal('file_import', { source })).includes(HIDDEN), source);
    assert.ok(!(await guest.refusal('task_run', { command: 'true', inputs: [source] })).includes(HIDDEN), source);
  }
  assert.match(await guest.refusal('file_import', { source: `taxes-${HIDDEN}` }), /put the file in .*input\/shop, and pass shop\/NAME/);
  await guest.call('file_import', { source: 'shop/prices.csv' });
  await everywhere.in('shop').call('file_import', { source: `taxes-${HIDDEN}`, path: '/tmp/given' });
  assert.equal(await guest.sh('cat prices.csv /tmp/given'), 'oursprivate');
});

test('a read-only client is offered the tools that read, and is refused every other', async () => {
  const names = (list) => list.map(({ name }) => name);
  const reading = tools.filter(({ annotations }) => annotations.readOnlyHint);
  assert.deepEqual(names((await reader.client.listTools()).tools), names(reading));
  for (const tool of [...tools, { name: 'sandbox_expose', inputSchema: {} }].filter((each) => !reading.includes(each))) {
    assert.match(await reader.in('shop').refusal(tool.name, requiredOf(tool)), /only read/, tool.name);
  }
  await guest.sh('echo seen >note');
  assert.equal((await reader.in('shop').call('file_read', { path: 'note' })).content, 'seen\n');
});

test('reading makes no workspace and no sandbox', async () => {
  const early = await newClient('early', '--read-only', '--workspace', 'unmade');
  for (const tool of tools.filter(({ annotations, inputSchema }) => annotations.readOnlyHint && inputSchema.properties?.workspace_id)) {
    assert.match(await early.refusal(tool.name, requiredOf(tool)), /unmade does not exist/, tool.name);
    assert.match(await early.in('scratch').refusal(tool.name, requiredOf(tool)), /not running/, tool.name);
  }
});

test("one client's request key is not another's", async () => {
  const call = { command: 'echo x >>keyed; wc -l <keyed', request_key: 'first' };
  const outputs = [];
  for (const client of [guest, guest, everywhere, master]) outputs.push((await client.in('shop').call('workspace_exec', call)).stdout);
  assert.deepEqual(outputs, ['1\n', '1\n', '2\n', '3\n']);

  // The second undo that runs takes back the first.
  for (const [client, lines] of [[guest, '2'], [guest, '2'], [everywhere, '3']]) {
    await client.in('shop').finish('workspace_undo', { request_key: 'first' });
    assert.equal(await guest.sh('wc -l <keyed'), lines);
  }
});

test('each client has a scratch sandbox that no other can reach', async () => {
  const code = (text) => ({ language: 'python', code: text });
  await Promise.all([[guest, 'guest'], [everywhere, 'everywhere']].map(([client, name]) =>
    client.raw('execute_code', code(`who = "${name}"; open("/output/who", "w").write(who)`))));
  assert.match(JSON.stringify(await guest.raw('execute_code', code('print(who)'))), /guest/);
  for (const name of ['guest', 'everywhere']) assert.equal(fs.readFileSync(join(berth.root, `output/scratch@${name}/who`), 'utf8'), name);

  const { workspace } = await guest.in('scratch').call('workspace_status');
  const { jobId } = await guest.in('scratch').exec('sleep 600', { wait_seconds: 0 });
  for (const other of [everywhere, master]) {
    for (const name of [workspace.id, workspace.name]) assert.match(await other.in(name).refusal('file_list'), /there is no workspace/);
    assert.match(await other.refusal('job_stop', { job_id: jobId }), /no workspace has a job/);
  }
  assert.match(await master.in('scratch').refusal('workspace_history'), /not running/);
});

test('the audit trail names the client', async () => {
  const entries = (await berth.output('audit', '--client', 'reader', '--json')).split('\n').map((line) => JSON.parse(line));
  assert.ok(entries.length > 10 && entries.every(({ who, client }) => who === 'http' && client === 'reader'));
  assert.match(await berth.output('audit', '--client', 'guest', '--tool', 'execute_code'), / http:guest +scratch@guest +execute_code /);
});

test("revoking ends a client's calls, tasks and sandbox, and nobody else's", async () => {
  const containers = async () => (await docker('ps', '--quiet', '--filter', `label=berth.controller=${await berth.instance()}`)).split('\n').length;
  const before = await containers();
  const wait = (client, mark) => client.in('shop').raw('workspace_exec', { command: `touch ${mark}; until [ -e go ]; do sleep 0.1; done`, wait_seconds: 280 });
  const legacy = await connectWith(guest.token, 'legacy');
  const calls = [wait(guest, 'a'), wait(legacy, 'b'), guest.raw('task_run', { command: 'sleep 600' })];
  const bystander = wait(everywhere, 'c');
  await master.in('shop').sh('until [ -e a -a -e b -a -e c ]; do sleep 0.1; done');
  await until(async () => (await containers()) === before + 1);

  assert.match(await berth.output('token', 'rm', 'guest'), /^Revoked guest/);
  for (const { isError, content } of await Promise.all(calls)) {
    // On a slow machine the task has been answered with a job by now.
    assert.match(content[0].text, isError ? /the owner has revoked this client's access/ : /task_run is still at work/);
  }
  assert.equal((await post('/mcp', guest.token)).status, 401);
  await until(async () => (await containers()) === before - 1);
  await until(async () => (await master.in('shop').call('workspace_status')).jobs.length === 1, 'only the bystander has a command');
  await master.in('shop').sh('touch go');
  assert.equal(JSON.parse((await bystander).content[0].text).exitCode, 0);
});

test('revoking stops all its commands, with what they left behind; services and the commands of others go on', async () => {
  const leaving = (await newClient('leaving')).in('shop');
  const { jobId } = await leaving.exec('sleep 701', { wait_seconds: 0 });
  await leaving.sh('setsid nohup sleep 702 >/dev/null 2>&1 &');
  await leaving.exec("trap '' TERM; sleep 703", { wait_seconds: 0 });
  await leaving.in(VAULT).exec('sleep 704', { wait_seconds: 0 });
  await leaving.call('service_start', { name: 'web', command: 'sleep 711' });
  await everywhere.in('shop').exec('sleep 712', { wait_seconds: 0 });
  await master.in('shop').exec('sleep 713', { wait_seconds: 0 });
  const code = leaving.raw('execute_code', { language: 'python', code: 'import subprocess; subprocess.run(["sleep", "705"])' });
  await until(async () => new Set(await processesIn('shop')).size === 7);

  assert.deepEqual(await berth.json('token', 'rm', 'leaving'), { revoked: 'leaving', unreached: [] });
  await code;
  await until(async () => !/70\d/.test([await processesIn('shop'), await processesIn(VAULT)].join()));
  assert.deepEqual([...new Set(await processesIn('shop'))], ['sleep 711', 'sleep 712', 'sleep 713']);
  const ended = await master.call('job_wait', { job_id: jobId });
  assert.equal(ended.cause, 'stopped');
  assert.match(ended.note, /revoked the client/);
});

test('revoking names a workspace that does not answer', async (t) => {
  await berth.output('token', 'create', 'unheard');
  const container = await berth.container(vault);
  await docker('pause', container);
  t.after(() => docker('unpause', container));
  assert.deepEqual((await berth.output('token', 'rm', 'unheard')).split('\n').slice(1), [
    `Its commands in ${VAULT} may still run; \`berth workspace stop ${VAULT}\` ends them.`]);
});

test('`berth connect` gives a client on stdio a grant: its name, its limits and its own sandbox', async () => {
  const options = ['--workspace', 'shop', '--workspace', 'later', '--read-only'];
  const [full, limited] = [await commandOf('cursor'), await commandOf('cursor', ...options)];
  assert.deepEqual([await commandOf('cursor'), await commandOf('cursor', ...options)], [full, limited], 'asking again makes no more');
  const [cursor, onlooker] = [await overStdio(full), await overStdio(limited, 'legacy')];
  assert.deepEqual((await onlooker.call('workspace_list')).map(({ name }) => name), ['shop']);
  assert.match(await onlooker.refusal('workspace_exec', { command: 'true' }), /only read/);
  await cursor.raw('execute_code', { language: 'python', code: 'open("/output/who", "w").write("cursor")' });
  assert.equal(fs.readFileSync(join(berth.root, 'output/scratch@cursor/who'), 'utf8'), 'cursor');
  assert.match(await berth.output('audit', '--client', 'cursor'), / stdio:cursor +scratch@cursor +execute_code /);
  assert.match(await berth.output('token', 'ls'), /^cursor +\(all\) +read, change +stdio +\d.*\ncursor-2 +shop,later +read +stdio +\d/m);
  assert.equal((await post('/mcp', full.at(-1))).status, 401, 'what a command line shows is no token');
});

test('a client on stdio is revoked like any other, and for good', async () => {
  const args = await commandOf('claude-desktop');
  const desktop = (await overStdio(args)).in('shop');
  const call = desktop.refusal('workspace_exec', { command: 'sleep 706', wait_seconds: 280 });
  await until(async () => (await processesIn('shop')).includes('sleep 706'));
  await berth.output('token', 'rm', 'claude-desktop');
  for (const refusal of [await call, await desktop.refusal('file_list')]) assert.match(refusal, /the owner has revoked/);
  await until(async () => !(await processesIn('shop')).includes('sleep 706'));

  assert.match((await commandOf('claude-desktop')).at(-1), /^claude-desktop:/);
  for (const [words, code, message] of [
    [args, 1, /claude-desktop has been revoked.*run `berth connect`/],
    [['stdio', '--client', 'claude-desktop'], 1, /takes the NAME:ID/],
    [['stdio', '--client', ''], 1, /takes the NAME:ID/],
    [[...args, '--workspace', 'shop'], 2, /give --workspace to `berth connect`/],
  ]) {
    const result = await berth.cli(words, { input: '' });
    assert.equal(result.code, code, words.join(' '));
    assert.match(result.stderr, message);
  }
});

test('a bare `berth stdio` is audited under the name that its client gives, which is marked and opens nothing', async () => {
  const lastClient = async () => (await berth.json('audit', '-n', '1', '--who', 'stdio')).client;
  for (const era of ['modern', 'legacy']) {
    await (await overStdio(['stdio'], era)).call('workspace_list');
    assert.equal(await lastClient(), '~berth-tests', era);
  }
  for (const [name, shown] of [['cursor', '~cursor'], ['a b\x1b[2J', '~a-b-2J'], ['x'.repeat(200), `~${'x'.repeat(39)}`], [7, undefined]]) {
    const input = [['initialize', { clientInfo: { name } }], ['tools/call', { name: 'file_list', arguments: { workspace_id: 'scratch@cursor' } }]]
      .map(([method, params], id) => `${JSON.stringify({ jsonrpc: '2.0', id, method, params })}\n`).join('');
    assert.match((await berth.cli(['stdio'], { input })).stdout, /"serverInfo".*\n.*there is no workspace/);
    assert.equal(await lastClient(), shown);
  }
});

test("a job in the controller is its own client's", async () => {
  const { jobId } = await everywhere.finish('task_run', { command: 'echo private' });
  assert.equal((await everywhere.call('job_wait', { job_id: jobId })).stdout, 'private\n');
  for (const other of [reader, master]) assert.equal((await other.call('job_wait', { job_id: jobId })).cause, 'lost');
});

test('tokens and revocations outlast the controller, and so does no sandbox', async () => {
  const instance = await berth.instance();
  const named = await overStdio(['stdio'], 'legacy');
  await berth.output('stop');
  assert.equal((await docker('ps', '--all', '--quiet', '--filter', `label=berth.controller=${instance}`)).split('\n').length, 2);
  await berth.restart();
  const statuses = [reader.token, guest.token, berth.token].map(async (token) => (await post('/mcp', token)).status);
  assert.deepEqual(await Promise.all(statuses), [200, 401, 200]);
  assert.equal(await output('sqlite3', [join(berth.dataDir, 'berth.db'), 'SELECT count(*) FROM grant_tokens']), '4');
  await named.call('workspace_list');
  assert.equal((await berth.json('audit', '-n', '1')).client, '~berth-tests');

  await berth.output('token', 'rm', 'everywhere');
  await until(async () => !(await processesIn('shop')).includes('sleep 712'), 'a command from before the restart is stopped');
});
