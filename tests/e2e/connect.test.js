// `berth connect`. What it prints is read by each client's documented rules, and the official MCP
// client then connects with the result.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { parseArgs } from 'node:util';
import { newBerth } from './support/berth.js';
import { output } from './support/host.js';
import { Session } from './support/session.js';

const TUNNEL_ID = `tunnel_${'0'.repeat(32)}`;
const ONE = { type: 'string' };
const MANY = { type: 'string', multiple: true };

// Every path has characters that a shell, JSON or an option parser could take for its own.
const berth = newBerth({ BERTH_OUTPUT_DIR: '/out/a=b' });
const awkward = join(berth.root, `it's "a" \`b\` \\ ; * é`);
fs.mkdirSync(awkward);
fs.copyFileSync(berth.program, (berth.program = join(awkward, 'berth')));
berth.dataDir = berth.env.BERTH_DATA_DIR = join(awkward, 'data');

// Stand-ins for the clients' programs, which print the words and the environment that they got.
const programs = join(berth.root, 'bin');
fs.mkdirSync(programs);
for (const name of ['claude', 'codex', 'gemini', 'code', 'tunnel-client']) {
  const report = `console.log(JSON.stringify({ words: ['${name}', ...process.argv.slice(2)], env: process.env }))`;
  fs.writeFileSync(join(programs, name), `#!${process.execPath}\n${report}`, { mode: 0o755 });
}

async function inShell(script) {
  const env = { PATH: `${programs}:/usr/bin:/bin`, CONTROL_PLANE_TUNNEL_ID: TUNNEL_ID };
  return (await output('sh', ['-ec', script], { env })).split('\n').map((line) => JSON.parse(line));
}

/** Reads a command that must begin with `start`, and has no option but these. */
function parse({ words }, start, options) {
  assert.deepEqual(words.slice(0, start.length), start);
  return parseArgs({ args: words.slice(start.length), options, allowPositionals: true });
}

const pairs = (list = [], separator) =>
  Object.fromEntries(list.map((item) => item.split(new RegExp(`${separator}(.*)`), 2)));

/** `PROGRAM mcp add [OPTIONS] NAME (URL | COMMAND ARG...)` */
async function mcpAdd(printed, program, options, scope) {
  const [call] = await inShell(printed);
  const { values, positionals } = parse(call, [program, 'mcp', 'add'], options);
  const [name, command, ...args] = positionals;
  assert.deepEqual([name, values.scope], ['berth', scope]);
  if (values.transport === 'http') return { url: command, headers: pairs(values.header, ': ') };
  return values.url ? { url: values.url } : { command, args, env: pairs(values.env, '=') };
}

const READERS = {
  'claude-code': (printed) => mcpAdd(printed, 'claude', { scope: ONE, transport: ONE, header: MANY, env: MANY }, 'user'),
  'claude-desktop': (printed) => JSON.parse(printed).mcpServers.berth,
  codex: (printed) => mcpAdd(printed, 'codex', { url: ONE, env: MANY }),
  cursor: (printed) => JSON.parse(printed).mcpServers.berth,
  gemini: (printed) => mcpAdd(printed, 'gemini', { scope: ONE, transport: ONE, header: MANY }, 'user'),

  async vscode(printed) {
    const { values } = parse((await inShell(printed))[0], ['code'], { 'add-mcp': ONE });
    const { name, type, ...server } = JSON.parse(values['add-mcp']);
    assert.deepEqual([name, type], ['berth', server.url ? 'http' : 'stdio']);
    return server;
  },

  async chatgpt(printed) {
    const [init, run] = await inShell(printed);
    const options = { profile: ONE, 'tunnel-id': ONE, sample: ONE, 'mcp-server-url': ONE };
    const { values } = parse(init, ['tunnel-client', 'init'], options);
    assert.equal(values['tunnel-id'], TUNNEL_ID);
    assert.deepEqual(run.words, ['tunnel-client', 'run', '--profile', values.profile]);
    assert.equal(values.sample, 'sample_mcp_remote_no_auth');
    return { url: values['mcp-server-url'] };
  },
};

/** The client has none of the test's settings but those that were printed. */
async function connectAs(client, printed) {
  const server = await READERS[client](printed);
  const sanitizers = Object.entries(process.env).filter(([name]) => /SAN_OPTIONS$/.test(name));
  const env = { HOME: berth.root, ...Object.fromEntries(sanitizers), ...server.env };
  berth.sessions.push(await Session.connect({ ...server, env }));
  return berth.sessions.at(-1);
}

const connect = async (client, ...options) => connectAs(client, await berth.output('connect', client, ...options));

test('a client that starts the controller gives it the settings that `connect` had', async () => {
  const printed = await berth.output('connect', 'gemini');
  await berth.output('stop');
  const session = await connectAs('gemini', printed);
  await session.finish('workspace_create', { name: 'shop' });
  assert.equal((await berth.json('status')).dataDir, berth.dataDir);
  await berth.output('workspace', 'list'); // which is refused if any setting differs
});

test('every client has its reader here', async () => {
  const [names] = (await berth.output('connect', '--help')).match(/\S+\|\S+/);
  assert.deepEqual(names.split('|').sort(), [...Object.keys(READERS), 'claude-ai', 'ssh'].sort());
});

test('with a public URL, the web clients are given that and no token', async () => {
  for (const client of ['chatgpt', 'claude-ai']) {
    const { stdout, stderr } = await berth.cli(['connect', client], { env: { BERTH_PUBLIC_URL: 'https://Berth.example/mcp/' } });
    assert.equal(stdout, 'https://berth.example/mcp\n');
    assert.match(stderr, /berth sign-in/);
  }
});

for (const client of Object.keys(READERS)) {
  test(`${client} connects in its usual way, under its own name`, async () => {
    assert.equal(await (await connect(client)).sh('hostname'), 'shop');
    assert.equal((await berth.json('audit', '-n', '1')).client, client);
  });

  test(`${client} can be confined to a workspace`, async () => {
    const session = await connect(client, '--workspace', 'other');
    assert.deepEqual(await session.call('workspace_list'), []);
  });

  if (client === 'claude-desktop') continue;
  test(`${client} connects over HTTP`, async () => {
    assert.equal(await (await connect(client, '--http')).sh('hostname'), 'shop');
  });
}

test('each use of HTTP gets a token of its own, and never the master token', async () => {
  const { token } = await berth.start();
  for (const client of Object.keys(READERS)) {
    const { stdout, stderr } = await berth.cli(['connect', client, '--http']);
    assert.ok(!(stdout + stderr).includes(token), client);
  }
  const session = await connect('cursor', '--http', '--workspace', 'shop', '--workspace', 'other', '--read-only');
  assert.match(await session.refusal('workspace_exec', { command: 'true' }), /only read/);
  const { name, workspaces, readOnly } = (await berth.json('token', 'ls')).at(-1);
  assert.match(name, /^cursor-\d+$/);
  assert.deepEqual([workspaces, readOnly], [['shop', 'other'], true]);
});

test('an env file is named and not copied, and a secret is left out', async () => {
  const file = join(berth.root, 'my.env');
  fs.writeFileSync(file, 'BERTH_CPUS=1\n');
  const env = { https_proxy: undefined, GITHUB_TOKEN: 'not-for-the-client', DOCKER_CONTEXT: 'far', HTTPS_PROXY: 'http://me:not-for-the-client@127.0.0.1:9' };
  const { stdout, stderr } = await berth.cli(['--env-file', 'my.env', 'connect', 'cursor'], { env, cwd: berth.root });
  const server = JSON.parse(stdout).mcpServers.berth;
  assert.deepEqual(server.args.slice(0, -1), ['--env-file', file, 'stdio', '--client']);
  assert.equal(server.env.DOCKER_CONTEXT, 'far');
  assert.doesNotMatch(stdout + stderr, /BERTH_CPUS|not-for-the-client/);
  assert.ok(stderr.includes(`GITHUB_TOKEN is a secret, so it is left out: put it in ${file}.`), stderr);
  assert.match(stderr, /HTTPS_PROXY is a secret/);
});

test('what cannot work is refused, with the way out', async () => {
  for (const [args, env, code, message] of [
    [['claude'], {}, 2, /unknown client "claude".*claude-code\|claude-desktop/],
    [[], {}, 2, /expected claude-code\|/],
    [['claude-desktop', '--http'], {}, 2, /takes only commands; leave out --http/],
    [['claude-desktop', '--workspace', '*'], {}, 1, /cannot name a workspace/],
    [['claude-ai'], {}, 1, /needs an HTTPS tunnel or proxy.*BERTH_PUBLIC_URL/],
    [['claude-ai', '--read-only'], {}, 2, /on the consent page/],
    [['claude-ai'], { BERTH_PUBLIC_URL: 'http://berth.example' }, 1, /BERTH_PUBLIC_URL.*must begin with https/],
    [['claude-ai'], { BERTH_PUBLIC_URL: 'https://example.com/berth' }, 1, /write only https:\/\/example.com$/m],
    [['cursor'], { BERTH_INPUT_DIR: '/in/${userHome}' }, 1, /would take the "\$\{" in "\/in\/.*use --http/],
    [['gemini'], { BERTH_INPUT_DIR: '/in/$HOME' }, 1, /would take the "\$"/],
    [['codex'], { BERTH_INPUT_DIR: '/in/\x1b[2J' }, 1, /"\/in\/\?\[2J" has a byte that is not text/],
  ]) {
    const result = await berth.cli(['connect', ...args], { env });
    assert.deepEqual([result.code, result.stdout], [code, ''], args.join(' '));
    assert.match(result.stderr, message);
  }
});
