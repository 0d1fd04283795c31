// The daemon, its settings and the command line. No workstation is needed.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { mkdirSync, readdirSync, readlinkSync, statSync, writeFileSync } from 'node:fs';
import net from 'node:net';
import { join } from 'node:path';
import { test } from 'node:test';
import { newBerth } from './support/berth.js';
import { output } from './support/host.js';

const listWorkspaces = (berth, options) => berth.cli(['call', 'workspace_list'], options);

test('commands that race to start the daemon get one, detached and private', async (t) => {
  const berth = newBerth({}, t);
  assert.deepEqual(await berth.cli(['status', '--json']), { code: 1, stdout: '{"running":false}\n', stderr: '' });
  const statuses = await Promise.all(Array.from({ length: 6 }, () => berth.output('call', 'controller_status')));
  const pids = new Set(statuses.map((status) => JSON.parse(status).pid));
  assert.equal(pids.size, 1);

  const [pid] = pids;
  assert.equal(await output('ps', ['-o', 'sid=', '-p', pid]), String(pid));
  assert.equal(readlinkSync(`/proc/${pid}/fd/0`), '/dev/null');
  const mode = (name) => statSync(join(berth.dataDir, name)).mode & 0o777;
  assert.deepEqual([mode('.'), mode('token'), mode('berth.sock')], [0o700, 0o600, 0o600]);
  assert.match((await berth.cli(['serve'])).stderr, /already running.*`berth stop`/);

  const { token } = await berth.start();
  assert.match(await berth.output('stop'), /^Stopped/);
  assert.match(await berth.output('stop'), /not running/);
  assert.equal((await berth.restart()).token, token);
});

test('a port in use names the fix, also when the daemon starts in the background', async (t) => {
  const squatter = net.createServer().listen(0, '127.0.0.1');
  await once(squatter, 'listening');
  t.after(() => squatter.close());
  const berth = newBerth({ BERTH_PORT: String(squatter.address().port) }, t);
  for (const args of [['serve'], ['stdio']]) {
    const { code, stderr } = await berth.cli(args);
    assert.equal(code, 1);
    assert.match(stderr, /port \d+ on 127\.0\.0\.1 is in use.*--port or BERTH_PORT/);
  }
});

test('a client whose settings differ is refused, and an equal one is not', async (t) => {
  const berth = await newBerth({ BERTH_MEMORY: '2g' }, t).start();
  assert.equal((await listWorkspaces(berth, { env: { BERTH_MEMORY: '2048m' } })).code, 0);
  assert.equal((await listWorkspaces(berth, { env: { BERTH_MEMORY: '' } })).code, 0);
  assert.match((await listWorkspaces(berth, { env: { SANDBOX_NETWORK: 'none' } })).stderr, /BERTH_NETWORK is none here, but bridge/);

  const { stderr } = await listWorkspaces(berth, { env: { BERTH_TOKEN: 'another-long-secret' } });
  assert.match(stderr, /BERTH_TOKEN/);
  assert.doesNotMatch(stderr, /another-long-secret/);
});

test("Cloud Sandbox's .env works as Notepad saves it, below the environment and flags", async (t) => {
  const berth = newBerth({ BERTH_DATA_DIR: undefined, BERTH_PORT: undefined, PORT: 'ignored' }, t);
  const file = join(berth.root, '.env');
  const lines = ['\ufeff# settings', 'export MCP_PATH_SECRET="from-the-file-0123456789"', 'MCP_DATA_DIR=./data', 'PORT=0 # any', 'UNRELATED=1'];
  writeFileSync(file, lines.join('\r\n'));
  berth.dataDir = join(berth.root, 'data');
  const status = async (args, env) => {
    const { stdout, stderr } = await berth.cli(['--env-file', '.env', 'call', 'controller_status', ...args], { cwd: berth.root, env });
    await berth.output('stop', '--data-dir', JSON.parse(stdout || assert.fail(stderr)).dataDir);
    return JSON.parse(stdout);
  };

  const fromFile = await status([]);
  assert.deepEqual([fromFile.token, fromFile.dataDir], ['from-the-file-0123456789', berth.dataDir]);
  const env = { BERTH_TOKEN: 'from-the-environment', BERTH_DATA_DIR: 'from-environment' };
  const overridden = await status(['--data-dir', 'from-flag'], env);
  assert.deepEqual([overridden.token, overridden.dataDir], [env.BERTH_TOKEN, join(berth.root, 'from-flag')]);
  berth.env.BERTH_DATA_DIR = berth.dataDir;
});

test('a bad setting is named', async (t) => {
  const berth = newBerth({}, t);
  const cases = [
    [{ BERTH_MEMORY: 'lots' }, /BERTH_MEMORY: "lots" is not a size/],
    [{ BERTH_PORT: '70000' }, /BERTH_PORT: 70000 is out of range; the most is 65535/],
    [{ BERTH_PROFILE: 'safe' }, /BERTH_PROFILE: "safe" is not one of: workstation, hardened/],
    [{ BERTH_TOOLS: 'files,fils' }, /BERTH_TOOLS: "fils" is not one of: all, workspaces/],
    [{ BERTH_TOKEN: 'short' }, /BERTH_TOKEN must be 16 to 256/],
  ];
  for (const [env, message] of cases) {
    const { code, stderr } = await listWorkspaces(berth, { env });
    assert.equal(code, 1);
    assert.match(stderr, message);
  }
});

test('BERTH_TOOLS hides the other groups, from the list and from calls', async (t) => {
  const session = await newBerth({ BERTH_TOOLS: 'files' }, t).connect();
  const { tools } = await session.client.listTools();
  assert.ok(tools.length > 0 && tools.every(({ name }) => name.startsWith('file_')));
  await assert.rejects(session.raw('workspace_exec', { command: 'true' }), /unknown tool/);
});

test('a database from a later version is refused and left as it is', async (t) => {
  const berth = await newBerth({}, t).start();
  await berth.output('stop');
  const database = join(berth.dataDir, 'berth.db');
  assert.ok(Number(await output('sqlite3', [database, 'PRAGMA user_version'])) >= 1);
  await output('sqlite3', [database, 'PRAGMA user_version = 999']);
  assert.match((await listWorkspaces(berth)).stderr, /schema version 999.*upgrade Berth/);
  assert.equal(await output('sqlite3', [database, 'PRAGMA user_version']), '999');
});

test('a data folder too deep for a socket address works', async (t) => {
  const berth = newBerth({}, t);
  berth.dataDir = berth.env.BERTH_DATA_DIR = join(berth.root, 'é '.repeat(60));
  mkdirSync(berth.dataDir, { mode: 0o755 });
  assert.equal((await listWorkspaces(berth)).stdout, '[]\n');
  assert.ok(readdirSync(berth.dataDir).includes('berth.sock'));
  assert.equal(statSync(berth.dataDir).mode & 0o777, 0o700);
});

test('every verb has help with an example, and misuse exits with 2', async (t) => {
  const berth = newBerth({}, t);
  const visit = async (path) => {
    const help = await berth.output(...path, '--help');
    assert.match(help, /\nExample:\n {2}.*berth /, path.join(' '));
    const commands = /\nCommands:\n(.*?)\n\n/s.exec(help)?.[1].split('\n') ?? [];
    for (const line of commands) await visit([...path, line.trim().split(' ')[0]]);
  };
  await visit([]);

  const cases = [
    [['stats'], /did you mean "status"/],
    [['status', '--jason'], /unknown option --jason/],
    [['sandbox', 'destroy'], /expected WORKSPACE/],
    [['stop', 'now'], /unexpected "now"/],
    [['call', 'workspace_list', '{oops'], /must be one JSON object/],
  ];
  for (const [args, message] of cases) {
    const { code, stderr } = await berth.cli(args);
    assert.equal(code, 2, stderr);
    assert.match(stderr, message);
  }
});

test('setup names the boundary, or what is missing', async (t) => {
  const berth = newBerth({ BERTH_PROFILE: 'hardened' }, t);
  assert.match(await berth.output('setup'), /Boundary +hardened[^]*\/mcp\/\w+$/);
  assert.ok(statSync(berth.env.BERTH_OUTPUT_DIR).isDirectory());
  const { code, stderr } = await newBerth({ BERTH_IMAGE: 'berth-never-built' }, t).cli(['setup']);
  assert.equal(code, 1);
  assert.match(stderr, /lacks the image berth-never-built; .*unset BERTH_IMAGE/);
});

test('settings are listed without their secrets', async (t) => {
  const berth = newBerth({ MCP_PATH_SECRET: 'a-secret-of-some-length', SANDBOX_CPUS: '0.50' }, t);
  const listed = await berth.output('settings');
  assert.match(listed, /^BERTH_TOKEN +\(set\) /m);
  assert.match(listed, /^BERTH_CPUS +0\.5 /m);
});

test('berth stdio starts although the daemon dies as it is greeted', async (t) => {
  const berth = newBerth({}, t);
  mkdirSync(berth.dataDir, { mode: 0o700 });
  const dying = net.createServer((socket) => socket.once('data', () => dying.close() && socket.destroy()));
  await once(dying.listen(join(berth.dataDir, 'berth.sock')), 'listening');
  const { stdout, stderr } = await berth.cli(['stdio'], { input: '{"jsonrpc":"2.0","id":1,"method":"ping"}\n' });
  assert.match(stdout, /"result"/, stderr);
});
