// Registering from a client's file or a server.json, and where the values in them end up.
import assert from 'node:assert/strict';
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { after, test } from 'node:test';
import { Gateway, textOf } from './support/gateway.js';
import { Remote } from './support/remote.js';
import { UPSTREAM } from './support/upstream.js';

const berth = new Gateway();
const remote = await Remote.start();
after(() => berth.close().finally(() => remote.close()));
await berth.addAgent('main');
const session = await berth.connect();

const program = (args = [], more = {}) => ({ command: process.execPath, args: [UPSTREAM, 'legacy', ...args], ...more });
const use = async (server, tool) => textOf(await session.raw('mcp-exec', { name: `${server}__${tool}` }));
const registered = async () => Object.fromEntries((await berth.json('mcp', 'ls')).map((server) => [server.name, server]));

function write(name, content) {
  const path = join(berth.root, name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, typeof content === 'string' || Buffer.isBuffer(content) ? content : JSON.stringify(content));
  return path;
}

/** Resolves to { outcomes by name, code, stdout, stderr }. */
async function importFile(name, content, env = {}, options = ['--yes']) {
  const result = await berth.cli(['mcp', 'import', write(name, content), '--skip-ssrf-check', '--json', ...options], { env, cwd: berth.root });
  const rows = JSON.parse(result.stdout || '[]');
  return { ...result, outcomes: Object.fromEntries(rows.map((row) => [row.name, row.outcome])) };
}

/** What the server's process really has, as opposed to what it may repeat. */
async function started(server) {
  await berth.output('mcp', 'load', server);
  const pid = await use(server, 'pid');
  const read = (file) => readFileSync(`/proc/${pid}/${file}`, 'utf8').split('\0').slice(0, -1);
  return { args: read('cmdline').slice(3), env: Object.fromEntries(read('environ').map((entry) => entry.split(/=(.*)/s, 2))) };
}

/** All that is stored, shown or recorded, but for the secrets' own file. */
async function allButSecrets() {
  const shown = await Promise.all(['mcp ls', 'secret ls', 'audit'].map((verb) => berth.output(...verb.split(' '), '--json')));
  const files = readdirSync(berth.dataDir, { withFileTypes: true }).filter((file) => file.isFile() && file.name !== 'secrets.json');
  return { shown: shown.join(), stored: files.map(({ name }) => readFileSync(join(berth.dataDir, name), 'latin1')).join() };
}

test('every imported value is kept privately, and only credentials are masked', async () => {
  const env = { DB_PASS: 'hush-hush', DATABASE_URL: 'postgres://u:hush/two@h/db', ODD: 'hush9f8e7d6c5b4a3f2e', PGPASSWORD: 'hush42', QUOTED_SECRET: 'hush"\\quoted', NODE_ENV: 'production', EMPTY: '' };
  const args = ['--api-key', 'hush-three', '--token=hush four', 'postgres://u:hush@h/db', 'Server=h;Password=hush-five;Port=1', '--header', 'Authorization: Bearer hush-six', '--port', '8080'];
  args.push('root:hush-go@tcp(h:3306)/db', 'jdbc:oracle:thin:u/hush-oracle@h:1521/db', 'Server=h;Pwd=one&hush, hush;Port=1', '"{\\"apiKey\\":\\"hush-nested\\"}"');
  const web = { url: `${remote.url}?team=blue&api_key=hush%2Bseven`, headers: { 'X-Org': 'org-of-the-owner', Authorization: 'Basic aHVzaDpodXNo' } };
  const { outcomes, stdout, stderr } = await importFile('private.json', { mcpServers: { db: program(args, { env }), web, bad: { url: 'htp://u:hush@h/hush' } } });
  assert.deepEqual([outcomes.db, outcomes.web], ['registered', 'registered']);

  const real = await started('db');
  assert.deepEqual([real.args, real.env], [args, { ...real.env, ...env }]);
  const repeated = await use('db', 'environment');
  assert.match(repeated, /"NODE_ENV":"production".*"--port","8080"/);
  await berth.output('mcp', 'load', 'web');
  assert.equal(await use('web', 'count'), '1');
  const { url, headers } = remote.requests.at(-1);
  assert.deepEqual([remote.origin + url, headers['x-org'], headers.authorization], [web.url, ...Object.values(web.headers)]);

  const { shown, stored } = await allButSecrets();
  const found = JSON.stringify(await session.call('mcp-find', { query: '*' }));
  assert.equal([stdout, stderr, repeated, found, shown, stored].join().match(/.{0,40}(hush|aHVzaD).{0,40}/)?.[0], undefined);
  assert.equal(stored.match(/NODE_ENV":"production|org-of-the-owner/)?.[0], undefined);
  assert.equal((await registered()).db.env.NODE_ENV, 'production');

  await berth.setSecret('mcp:db:NODE_ENV', 'now-a-credential');
  assert.match(await use('db', 'environment'), /"NODE_ENV":"\*{16}"/);
});

test('what is typed after mcp add is kept privately too', async () => {
  await berth.addStdio('typed', ['legacy', '--password', 'typed-in-1'], '-e', 'REDIS=redis://:typed-in-2@h', '-e', 'TEAM=typed-in-plain');
  await berth.addRemote('typed-web', `${remote.url}?token=typed-in-3`, '--header', 'X-Key-Id: typed-in-4');
  for (const option of [['-e', 'DB_PASS=typed-in-5'], ['--config', 'token=typed-in-6']])
    assert.match(await berth.refusal('mcp', 'add', 'x', '--yes', '--command', 'sh', ...option), /berth secret set/);
  assert.equal((await started('typed')).env.REDIS, 'redis://:typed-in-2@h');
  const { shown, stored } = await allButSecrets();
  assert.doesNotMatch(shown, /typed-in-\d/);
  assert.ok(!stored.includes('typed-in'));
  assert.doesNotMatch(await berth.output('mcp', 'rm', 'typed'), /TEAM/);
  assert.ok(!readFileSync(join(berth.dataDir, 'secrets.json'), 'utf8').includes('typed-in-plain'));
});

test('variables are read as each client reads them', async () => {
  const written = ['$ONE', '${ONE}', '${UNSET:-two}', '${env:ONE}', 'pa$word'];
  const cases = {
    'p/.mcp.json': ['$ONE', 'one', 'two', '${env:ONE}', 'pa$word'],
    'p/.cursor/mcp.json': ['$ONE', '${ONE}', '${UNSET:-two}', 'one', 'pa$word'],
    'p/.gemini/settings.json': ['one', 'one', 'two', '${env:ONE}', 'pass'],
    'claude_desktop_config.json': written,
    'unknown.json': ['$ONE', 'one', 'two', 'one', 'pa$word'],
  };
  for (const [n, [file, read]] of Object.entries(cases).entries()) {
    const env = { ALL: written.join(' ') };
    const { outcomes } = await importFile(file, { mcpServers: { [`c${n}`]: program(written, { env }) } }, { ONE: 'one', word: 'ss' });
    assert.match(outcomes[`c${n}`], /^registered.*is passed on as written/, file);
    const real = await started(`c${n}`);
    assert.deepEqual([real.args, real.env.ALL], [read, read.join(' ')], file);
  }
});

test('variables in a command, a folder, a URL and a header; inputs; an envFile', async () => {
  write('v/.env', '# mine\r\nFROM_FILE="a ${b}"\r\nBOTH=file\r\n');
  const servers = {
    editor: { type: 'stdio', command: '${env:NODE}', args: [UPSTREAM, 'legacy', '${input:region}', '${input:key}'], cwd: '${workspaceFolder}/.vscode', envFile: '${workspaceFolder}/.env', env: { BOTH: 'env', PORT: 80 } },
    site: { type: 'http', url: '${env:SITE}/mcp?k=${env:SITE_TOKEN}', headers: { Authorization: 'Bearer ${env:SITE_TOKEN}' } },
    nowhere: { url: '${env:UNSET}/mcp' },
    lost: program([], { envFile: 'absent.env' }),
  };
  const file = { inputs: [{ id: 'region', default: 'eu' }, { id: 'key', password: true }], servers };
  const shell = { NODE: process.execPath, SITE: remote.origin, SITE_TOKEN: 'from-the-shell' };
  assert.match((await importFile('v/.vscode/mcp.json', file, shell, [])).outcomes.site, /needs confirmation/);
  const { outcomes } = await importFile('v/.vscode/mcp.json', file, shell);
  assert.match(outcomes.editor, /^registered.*berth secret set mcp:editor:key$/);
  assert.match(outcomes.nowhere, /^failed: url: UNSET has no value/);
  assert.match(outcomes.lost, /^failed: envFile.*v\/absent.env/);

  await berth.setSecret('mcp:editor:key', 'later');
  const { args, env } = await started('editor');
  assert.deepEqual([args, env.FROM_FILE, env.BOTH, env.PORT], [['eu', 'later'], 'a ${b}', 'env', '80']);
  const { editor, site } = await registered();
  assert.deepEqual([editor.dir, site.url], [join(berth.root, 'v/.vscode'), `${remote.url}?k=\${SITE_TOKEN}`]);
  await berth.output('mcp', 'load', 'site');
  await use('site', 'count');
  assert.equal(remote.requests.at(-1).headers.authorization, 'Bearer from-the-shell');
});

test('no key and no server is dropped in silence', async () => {
  const mcpServers = {
    off: program([], { enabled: false }),
    off2: program([], { disabled: true }),
    off3: program(),
    unsure: program([], { disabled: 'true' }),
    blank: { command: '' },
    line: { command: 'node', args: '-y server' },
    extra: program([], { timeout: 5, headers: {}, includeTools: ['pid', 'count'], excludeTools: ['count'] }),
    login: { url: remote.url, oauth: { clientId: 'mine', clientSecret: 'the-clients', scopes: ['a', 'b'], audience: 'x' } },
    berth: { command: 'berth', args: ['stdio'] },
    old: { type: 'sse', url: remote.url },
  };
  const projects = { [berth.root]: { mcpServers: { here: program() } }, '/elsewhere': { mcpServers: { there: program() } } };
  const { outcomes, code } = await importFile('keys.json', { mcpServers, projects, mcp: { excluded: ['off3'] } });
  assert.equal(code, 1);
  assert.deepEqual(outcomes, {
    ...Object.fromEntries(['off', 'off2', 'off3'].map((name) => [name, 'skipped: it is disabled'])),
    unsure: 'failed: disabled must be true or false, without quotes',
    blank: 'failed: command is empty',
    line: 'failed: args must be a list with a string for each argument, as in ["-y", "server"]',
    extra: 'registered; not used: timeout; not used: headers',
    login: 'registered; not used: oauth.audience',
    berth: 'skipped: it is Berth itself',
    old: 'failed: it uses the old SSE transport; add its Streamable HTTP URL',
    here: 'registered',
    there: 'skipped: it belongs to a project; to import it, run this in /elsewhere',
  });
  await berth.output('mcp', 'load', 'extra');
  assert.deepEqual((await session.call('mcp-tools', { server: 'extra' })).tools.map(({ name }) => name.replace('extra__', '')), ['pid']);
  const { login } = await registered();
  assert.deepEqual([login.clientId, login.scope], ['mine', 'a b']);
});

test("Codex's list is read, and its TOML is answered with the way to get that", async () => {
  const list = [
    { name: 'cx', enabled: true, auth_status: 'unsupported', tool_timeout_sec: null, transport: { type: 'stdio', ...program(['${ONE}']), env: null, env_vars: ['ONE'], cwd: null } },
    { name: 'cx-web', transport: { type: 'streamable_http', url: remote.url, bearer_token_env_var: 'CX', http_headers: { A: 'b' }, env_http_headers: { C: 'ONE' } } },
  ];
  await importFile('codex.json', list, { ONE: 'one' });
  const servers = await registered();
  assert.deepEqual([servers.cx.env, (await started('cx')).args], [{ ONE: 'one' }, ['${ONE}']]);
  assert.deepEqual(servers['cx-web'].headers, { A: 'b', C: 'one', Authorization: 'Bearer ${CX}' });
  assert.match((await importFile('config.toml', '[mcp_servers.a]')).stderr, /codex mcp list --json/);
});

test('a file is read as editors and PowerShell save it', async () => {
  const text = (name) => `{ // mine\r\n "mcpServers": { "${name}": { "command": "sh", "args": ["a//b,]", "é",], /* a key */
    "env": { "NOTES_TOKEN": "imported-secret", "LEVEL": 3, }, }, }, }`;
  const variants = { 'with mark': (plain) => `\ufeff${plain}`, 'utf 16': (plain) => Buffer.from(`\ufeff${plain}`, 'utf16le'), 'old mac': (plain) => plain.replace(/\r?\n/g, '\r') };
  for (const [name, save] of Object.entries(variants)) {
    assert.equal((await importFile('saved.json', save(text(name)))).code, 0, name);
    const { args, env } = await berth.json('mcp', 'inspect', name.replace(' ', '-'));
    assert.deepEqual([args, env], [['a//b,]', 'é'], { NOTES_TOKEN: '${NOTES_TOKEN}', LEVEL: '3' }]);
  }
  assert.match((await importFile('saved.json', Buffer.from(text('x'), 'latin1'))).stderr, /saved.json is not Unicode at byte \d+; save it as UTF-8/);
  assert.match((await importFile('saved.json', text('x').replace('3', 'NaN'))).stderr, /saved.json, line 3: invalid JSON/);
  assert.match((await importFile('saved.json', '\n')).stderr, /saved.json is empty/);
});

test("a listing's variables and -e are asked for, and its other runtime arguments are not taken", async () => {
  const runtimeArguments = [
    { type: 'named', name: '-e', value: 'PAT={token}', variables: { token: { description: 'Your token', isSecret: true, isRequired: true } } },
    { type: 'positional', value: '-e' },
    { type: 'positional', value: 'HOME' },
    { type: 'named', name: '--mount', value: 'type=bind,src={src},dst=/x', variables: { src: { isRequired: true } } },
    { type: 'named', name: '--privileged' },
  ];
  const packageArguments = [{ type: 'named', name: '--at', value: '{host}:{port}/${x}', variables: { host: { isRequired: true }, port: { default: 80 } } }];
  const listing = write('server.json', { packages: [{ registryType: 'oci', identifier: 'image:1', runtimeArguments, packageArguments }] });
  const add = (name) => ['mcp', 'add', name, '--local', '--url', listing];

  const { stdout, stderr } = await berth.cli([...add('unasked'), '--yes']);
  assert.deepEqual(stdout.match(/secret set \S+/g), ['token', 'HOME', 'host'].map((key) => `secret set mcp:unasked:${key}`));
  assert.match(stderr, /--mount .* is ignored[^]*--privileged is ignored/);

  const shown = await berth.atTerminal(add('asked'), [/Your token\s+token \(not shown\): /, 'typed-token'], [/HOME: /, '/data'], [/host: /, 'db'], [/Register it/, 'y'], [/without you/, '']);
  assert.doesNotMatch(shown, /typed-token/);
  const { env, args, secrets, config } = (await registered()).asked;
  assert.deepEqual([env, args, secrets, config], [{ PAT: '${token}', HOME: '/data' }, ['--at', 'db:80/${x}'], { 'mcp:asked:token': 'set' }, undefined]);
});

test('an argument that may be a credential is kept privately, and the server still gets it', async (t) => {
  const args = ['-p', 'mum-one', '-u', 'name:mum-two', 'https://mum-three@h/repo', '--header', 'Cookie: a=mum-four; b=mum-five'];
  const { outcomes } = await importFile('doubtful.json', { mcpServers: { doubtful: program(args) } });
  assert.equal(outcomes.doubtful, 'registered');
  t.after(() => berth.cli(['mcp', 'rm', 'doubtful']));
  assert.deepEqual((await started('doubtful')).args, args);
  assert.equal((await allButSecrets()).stored.match(/.{0,40}mum-.{0,40}/)?.[0], undefined);
  assert.doesNotMatch(await berth.output('audit', '--json'), /mum-/);
});
