// The MCP gateway with HTTP servers: secrets, the address check and OAuth.
import assert from 'node:assert/strict';
import { existsSync, mkdirSync, readFileSync, rmdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { ResourceUpdatedNotificationSchema } from '@modelcontextprotocol/sdk/types.js';
import { Gateway, textOf } from './support/gateway.js';
import { output, until } from './support/host.js';
import { Remote } from './support/remote.js';
import { freePorts } from './support/tcp.js';

const KEY_HEADER = ['--header', 'X-Api-Key: ${api-key}'];
const berth = new Gateway();
after(() => berth.close());
const gatewayUrl = await berth.addAgent('main');
const session = await berth.connect();

const count = async () => textOf(await session.raw('mcp-exec', { name: 'count' }));
const whyNot = () => session.refusal('mcp-exec', { name: 'count' });

async function startRemote(t, options) {
  const remote = await Remote.start(options);
  t.after(async () => {
    await berth.cli(['mcp', 'rm', 'acme']);
    remote.close();
  });
  return remote;
}

async function load(url, ...options) {
  await berth.addRemote('acme', url, ...options);
  await berth.output('mcp', 'load', 'acme');
}

test('a header secret applies at once, is never shown, and stays with its endpoint', async (t) => {
  const remote = await startRemote(t, { era: 'modern', key: 'key-number-one' });
  const literal = ['--url', remote.url, '--header', 'Authorization: Bearer pasted-by-mistake'];
  assert.match(await berth.refusal('mcp', 'add', 'acme', ...literal), /must use a placeholder/);
  await load(remote.url, ...KEY_HEADER);
  assert.match(await whyNot(), /is not set; the owner must run: berth secret set mcp:acme:api-key/);
  await berth.setSecret('mcp:acme:api-key', remote.key);
  assert.equal(await count(), '1');
  remote.key = 'key-number-two';
  assert.match(await whyNot(), /refused its credentials.*berth secret set mcp:acme:api-key/);
  await berth.setSecret('mcp:acme:api-key', 'two\r\nInjected: lines');
  assert.match(await whyNot(), /control character/);
  await berth.setSecret('mcp:acme:api-key', remote.key);
  assert.equal(await count(), '2');

  assert.match(
    await berth.output('mcp', 'inspect', 'acme'),
    /\$\{api-key\}[^]*mcp:acme:api-key +set/,
  );
  for (const verb of ['mcp ls', 'mcp inspect acme', 'secret ls', 'audit'])
    assert.doesNotMatch(await berth.output(...verb.split(' '), '--json'), /key-number|pasted-by/);
  assert.equal(statSync(join(berth.dataDir, 'secrets.json')).mode & 0o777, 0o600);
  assert.match(
    await berth.output('mcp', 'rm', 'acme'),
    /berth secret rm mcp:acme:api-key\n.*at the provider remain/,
  );

  const impostor = await startRemote(t);
  await load(impostor.url, ...KEY_HEADER);
  assert.match(await whyNot(), /set for another endpoint/);
  assert.deepEqual(impostor.requests, []);
  await berth.output('secret', 'rm', 'mcp:acme:api-key');
  assert.deepEqual(await berth.json('secret', 'ls'), []);
});

test('a forgotten session is begun again, and a redirect stays on its site', async (t) => {
  const [remote, elsewhere] = [await startRemote(t), await startRemote(t)];
  remote.redirect = '/mcp';
  t.after(() => berth.cli(['secret', 'rm', 'mcp:acme:key']));
  await load(`${remote.origin}/moved?key=in-the-url`);
  assert.equal(await count(), '1');
  remote.session = 'another';
  assert.equal(await count(), '2');
  remote.redirect = `${elsewhere.url}/in-the-url`;
  assert.match(await whyNot(), /redirects to another site.*mcp\/\*+$/);
  assert.deepEqual(elsewhere.requests, []);
});

const failure = (id, message) => [400, { jsonrpc: '2.0', id, error: { code: -32000, message } }];

test('a session that is refused with 400 is begun again, and no call runs twice', async (t) => {
  const remote = await startRemote(t);
  await load(remote.url);
  assert.equal(await count(), '1');
  const refusals = [({ id }) => failure(id, 'Bad Request: No valid session ID provided'), () => failure(null, 'Bad Request'), () => [400, {}]];
  for (const [round, forgotten] of refusals.entries()) {
    Object.assign(remote, { session: `session-${round}`, forgotten });
    const counts = await Promise.all([count(), count(), count()]);
    assert.deepEqual(counts.map(Number).sort((a, b) => a - b), [2, 3, 4].map((n) => n + 3 * round));
  }
  remote.session = 'for-prompts';
  const inside = await berth.connectInside(gatewayUrl);
  assert.equal((await inside.client.listPrompts()).prompts.length, 4);
  await inside.close();

  // The tool runs and fails, with the session alive, and then taking the session with it.
  for (const session of [remote.session, 'lost-in-the-failure']) {
    let runs = 0;
    remote.intercept = ({ id, method }) => {
      if (method !== 'tools/call') return undefined;
      runs++;
      remote.session = session;
      return failure(id, 'the order was placed, but not confirmed: the browser session crashed');
    };
    assert.match(await whyNot(), /placed, but not confirmed/);
    assert.equal(runs, 1);
  }
  remote.intercept = undefined;
  assert.equal(await count(), '11');
});

/** For the mock to await: holds the first message with that method, until `release` is called. */
function holdFirst(wanted) {
  const hold = async ({ method }) => {
    if (method === wanted && !hold.release) await new Promise((resolve) => (hold.release = resolve));
  };
  return hold;
}

test('however late its answer, a call beside one that finds the session forgotten runs once', async (t) => {
  const remote = await startRemote(t);
  await load(remote.url);
  let counted = Number(await count());
  const forget = () => (remote.session += '-next');

  // The slow call's refusal, or that of its ping, comes when the other has run in a new session.
  for (const [held, status] of [['tools/call', 404], ['tools/call', 400], ['ping', 400]]) {
    const hold = holdFirst(held);
    remote.forgotten = (message) => hold(message).then(() => [status, {}]);
    forget();
    const slow = count();
    await until(() => hold.release);
    assert.equal(await count(), `${++counted}`);
    hold.release();
    assert.equal(await slow, `${++counted}`, `${held} ${status}`);
  }

  // The server took the slow call before it forgot.
  remote.intercept = holdFirst('tools/call');
  const taken = count();
  await until(() => remote.intercept.release);
  forget();
  assert.equal(await count(), `${++counted}`);
  remote.intercept.release();
  assert.equal(await taken, `${++counted}`);

  // A call comes in the middle of the new handshake, and waits for it.
  remote.intercept = holdFirst('initialize');
  forget();
  const first = count();
  await until(() => remote.intercept.release);
  const second = count();
  await session.call('workspace_list');
  remote.intercept.release();
  assert.deepEqual(new Set(await Promise.all([first, second])), new Set([`${counted + 1}`, `${counted + 2}`]));
});

test('an empty cursor is followed, and one that repeats ends the list', async (t) => {
  const remote = await startRemote(t);
  await load(remote.url);
  const list = async (next) => {
    const asked = [];
    remote.intercept = ({ id, method, params: { cursor = 'first' } = {} }) => {
      if (method !== 'tools/list') return undefined;
      asked.push(cursor);
      if (!(cursor in next)) return [200, failure(id, 'invalid cursor')[1]];
      const tools = [{ name: `from_${cursor}`, inputSchema: { type: 'object' } }];
      return [200, { jsonrpc: '2.0', id, result: { tools, nextCursor: next[cursor] } }];
    };
    for (const verb of ['unload', 'load']) await berth.output('mcp', verb, 'acme');
    return [(await session.call('mcp-tools')).tools.map(({ name }) => name), asked];
  };
  assert.deepEqual(await list({ first: '', '': 'z', z: null }), [['from_first', 'from_', 'from_z'], ['first', '', 'z']]);
  assert.deepEqual(await list({ first: 'a', a: 'b', b: 'a' }), [['from_first', 'from_a', 'from_b'], ['first', 'a', 'b']]);
  assert.deepEqual(await list({ first: '' }), [['from_first'], ['first', '']]);
});

test('a legacy client cancels and subscribes at a modern server', async (t) => {
  const remote = await startRemote(t, { era: 'modern' });
  await load(remote.url);
  const legacy = await berth.connectInside(gatewayUrl, 'legacy');
  const giveUp = new AbortController();
  await assert.rejects(
    legacy.raw('hang', {}, { signal: giveUp.signal, onprogress: () => giveUp.abort() }),
  );
  await until(() => remote.dropped.includes('tools/call'));

  const updated = new Promise((resolve) =>
    legacy.client.setNotificationHandler(ResourceUpdatedNotificationSchema, resolve),
  );
  await legacy.client.subscribeResource({ uri: 'test://watched-resource' });
  assert.deepEqual((await updated).params, { uri: 'test://watched-resource' });
  await legacy.close();
});

test('loopback is refused when registering, and again at each connection', async (t) => {
  const remote = await startRemote(t);
  const { port } = new URL(remote.url);
  for (const host of ['127.0.0.1', 'localhost', '2130706433', '[::1]', '[::ffff:127.0.0.1]'])
    assert.match(
      await berth.refusal('mcp', 'add', 'acme', '--url', `http://${host}:${port}/mcp`),
      /loopback address.*--skip-ssrf-check/,
    );
  assert.deepEqual(remote.requests, []);

  // As if the name had resolved elsewhere when it was registered.
  await load(remote.url);
  await berth.output('stop');
  await output('sqlite3', [
    join(berth.dataDir, 'berth.db'),
    "UPDATE mcp_servers SET spec = json_remove(spec, '$.skipSsrfCheck')",
  ]);
  await berth.restart();
  assert.match(await whyNot(), /loopback address/);
  assert.deepEqual(remote.requests, []);

  await berth.addRemote('exempt', remote.url, '--dynamic');
  t.after(() => berth.cli(['mcp', 'rm', 'exempt']));
  await session.call('mcp-add', { name: 'exempt' });
  assert.match(
    await session.refusal('mcp-add', { name: 'acme' }),
    /loopback address/,
    'nor by a connection that is already open',
  );
});

test('a certificate is verified, against BERTH_CA_FILE if that is set', async (t) => {
  const [key, cert] = ['key.pem', 'cert.pem'].map((name) => join(berth.root, name));
  const request =
    'req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1';
  await output('openssl', [...request.split(' '), '-keyout', key, '-out', cert]);
  const remote = await startRemote(t, {
    tls: { key: readFileSync(key), cert: readFileSync(cert) },
  });
  await load(remote.url);
  assert.match(await whyNot(), /certificate/);
  await berth.output('stop');
  berth.env.BERTH_CA_FILE = cert;
  await berth.restart();
  assert.equal(await count(), '1');
});

test("the controller's proxy is used, but for the domains of no_proxy", async (t) => {
  // libcurl takes these names for loopback. The mock is the proxy too, which is sent whole URLs.
  const remote = await Remote.start();
  const proxied = new Gateway({ http_proxy: remote.origin, no_proxy: 'other.test, .Direct.localhost' });
  t.after(() => proxied.close().finally(() => remote.close()));
  await proxied.addAgent('main');
  for (const [name, direct] of [['direct', true], ['mcp.direct', true], ['indirect', false]]) {
    const url = remote.url.replace('127.0.0.1', `${name}.localhost`);
    await proxied.addRemote(name, url);
    await proxied.output('call', 'mcp-add', JSON.stringify({ name }));
    assert.equal(remote.requests.at(-1).url, direct ? '/mcp' : url);
  }
});

test('OAuth: one refresh for ten calls, and a passing failure loses nothing', async (t) => {
  const remote = await startRemote(t, { oauth: true });
  const added = await berth.authorize([
    'mcp',
    'add',
    'acme',
    '--url',
    remote.url,
    '--skip-ssrf-check',
  ]);
  assert.equal(added.code, 0, added.stderr);
  assert.deepEqual([remote.asked.scope, remote.asked.resource], ['read', remote.url]);
  await berth.output('mcp', 'load', 'acme');
  assert.equal(await count(), '1');

  remote.accessToken = undefined;
  const counts = await Promise.all(Array.from({ length: 10 }, count));
  assert.equal(Math.max(...counts), 11);
  assert.equal(remote.refreshes, 1);

  Object.assign(remote, { accessToken: undefined, providerIsDown: true });
  assert.match(await whyNot(), /cannot refresh its authorization just now/);
  await berth.kill();
  await berth.restart();
  Object.assign(remote, { providerIsDown: false, lifetime: 0.001 });
  assert.equal(await count(), '12');
  Object.assign(remote, { lifetime: 3600, requests: [] });
  assert.equal(await count(), '13');
  assert.equal(remote.requests[0].pathname, '/token', 'a token known to have expired is not tried');

  Object.assign(remote, { accessToken: undefined, refreshToken: undefined });
  assert.match(await whyNot(), /the owner must run: berth mcp auth acme/);
  assert.equal((await berth.json('mcp', 'auth', 'status'))[0].state, 'expired');
  const pasted = await berth.authorize(['mcp', 'auth', 'acme'], { paste: true });
  assert.match(pasted.stderr, /not the answer to the latest[^]*acme is authorized/);
  assert.equal(await count(), '14');

  const shown =
    (await berth.output('audit', '--json')) + (await berth.output('mcp', 'ls', '--json'));
  for (const secret of [remote.code, ...remote.issued]) assert.ok(!shown.includes(secret));
  await berth.output('mcp', 'auth', 'rm', 'acme');
  assert.match(await whyNot(), /berth mcp auth acme/);
});

test('OAuth: tokens that cannot be saved still serve, and are saved when they can be', async (t) => {
  const remote = await startRemote(t, { oauth: true });
  const file = join(berth.dataDir, 'secrets.json');
  const isSaved = () => existsSync(file) && readFileSync(file, 'utf8').includes(remote.refreshToken);
  // The old file is not put back, since it could land on one that has just been saved.
  const whileJammed = async (work) => {
    rmSync(file);
    mkdirSync(file);
    await work().finally(() => rmdirSync(file));
  };
  const countAfterRefresh = () => Object.assign(remote, { accessToken: undefined }) && count();
  await berth.setSecret('mcp:other:key', 'so that the file exists');
  await berth.output('secret', 'rm', 'mcp:other:key');
  await load(remote.url);

  await whileJammed(async () => {
    const { code, stderr } = await berth.authorize(['mcp', 'auth', 'acme']);
    assert.deepEqual([code, /kept in memory until it can be saved.*secrets.json/.test(stderr)], [0, true], stderr);
    assert.deepEqual([await countAfterRefresh(), await countAfterRefresh()], ['1', '2']);
    assert.match((await berth.json('mcp', 'auth', 'status'))[0].unsaved, /secrets.json/);
  });
  await until(isSaved);

  await whileJammed(async () => assert.equal(await countAfterRefresh(), '3'));
  await berth.output('stop');
  assert.ok(isSaved());
  await berth.restart();
  assert.equal(await countAfterRefresh(), '4');
});

test("OAuth: the owner's provider, scopes and callback port are the ones used", async (t) => {
  const [remote, provider] = [await startRemote(t, { oauth: true }), await startRemote(t)];
  const port = await freePorts();
  remote.namesNoProvider = true;
  provider.url = remote.url; // the resource that it issues tokens for
  const flags = `--oauth-authorization-server ${provider.origin} --scope write --scope admin --callback-port ${port}`;
  await load(remote.url, ...flags.split(' '));
  const { code, stderr } = await berth.authorize(['mcp', 'auth', 'acme']);
  assert.equal(code, 0, stderr);
  assert.deepEqual(
    [provider.asked.scope, provider.asked.redirect_uri, remote.asked],
    ['write admin', `http://127.0.0.1:${port}/callback`, undefined],
  );
  remote.accessToken = provider.accessToken;
  assert.equal(await count(), '1');

  await berth.authorize(['mcp', 'auth', 'acme', '--scope', 'less']);
  assert.equal(provider.asked.scope, 'less');
  const misuse = await berth.cli(['mcp', 'add', 'x', '--url', remote.url, '--callback-port', '65536']);
  assert.match(misuse.stderr, /--callback-port needs a port number/);
});

test('OAuth: what a provider repeats in a complaint gives away no token or secret', async (t) => {
  const remote = await startRemote(t, { oauth: true });
  remote.takesSecretInForm = true;
  await load(remote.url, '--client-id', 'mine');
  await berth.setSecret('mcp:acme:client_secret', 'the/client+secret');
  t.after(() => berth.output('secret', 'rm', 'mcp:acme:client_secret'));
  assert.equal((await berth.authorize(['mcp', 'auth', 'acme'])).code, 0);
  Object.assign(remote, { accessToken: undefined, providerEchoes: true });
  const inside = await berth.connectInside(gatewayUrl);
  assert.match(await inside.refusal('count'), /refresh_token=\*+&.*client_secret=\*+$/);
  await inside.close();
});

test('where there is a keyring, values go there and not into the file', async (t) => {
  const desktop = new Gateway({
    BERTH_SECRET_STORE: 'auto',
    DBUS_SESSION_BUS_ADDRESS: 'disabled:',
  });
  const remote = await Remote.start({ key: 'kept-in-keyring' });
  t.after(() => desktop.close().then(() => remote.close()));
  const bin = join(desktop.root, 'bin');
  const standIn = `#!/bin/sh\ncd "${bin}"; [ ! -e locked ] || exit 1
    case $1 in store) cat >"$5" ;; lookup) cat "$5" ;; clear) rm "$5" ;; esac`;
  mkdirSync(bin);
  writeFileSync(join(bin, 'secret-tool'), standIn, { mode: 0o755 });
  desktop.env.PATH = `${bin}:${process.env.PATH}`;

  await desktop.setSecret('mcp:acme:api-key', remote.key);
  assert.ok(!readFileSync(join(desktop.dataDir, 'secrets.json'), 'utf8').includes(remote.key));
  await desktop.addRemote('acme', remote.url, ...KEY_HEADER);
  await desktop.output('stop');
  await desktop.addAgent('main');
  assert.match(await desktop.output('call', 'mcp-add', '{"name":"acme"}'), /count/);

  writeFileSync(join(bin, 'locked'), '');
  await desktop.setSecret('mcp:acme:other', 'kept-in-file');
  assert.deepEqual(
    (await desktop.json('secret', 'ls')).map(({ store }) => store),
    ['keyring', 'file'],
  );
});
