// Signing in: the official clients' OAuth, the protocol's guards, and the consent page in Chromium.
import assert from 'node:assert/strict';
import { createHash, randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import http from 'node:http';
import { join } from 'node:path';
import { test } from 'node:test';
import * as modern from '@modelcontextprotocol/client';
import { Client as LegacyClient } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport as LegacyHttp } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { newBerth } from '../e2e/support/berth.js';
import { output, until } from '../e2e/support/host.js';
import { launchBrowser, openPage } from './support/browser.js';
import { consent } from './support/consent.js';
import { listen, newWeb, openTunnel } from './support/web.js';

const PUBLISHER = '203.0.113.9';
const CLAUDE_CALLBACK = 'https://claude.ai/api/mcp/auth_callback';

const web = await newWeb(PUBLISHER, 'berth.test');
const berth = newBerth(web.settings);
const origin = await openTunnel(berth);
const resource = `${origin}/mcp`;
await Promise.all(['shop', 'blog'].map((name) => berth.output('workspace', 'create', name)));

const sql = (text) => output('sqlite3', ['-cmd', '.timeout 60000', join(berth.dataDir, 'berth.db'), text]);
const formOf = (fields) => new URLSearchParams(Object.entries(fields).filter(([, value]) => value !== undefined));
const post = (url, fields, headers) => fetch(new URL(url, origin), { method: 'POST', body: formOf(fields), headers, redirect: 'manual' });
const names = async () => (await berth.json('token', 'ls')).map(({ name }) => name);

async function statusWith(token, path = '/mcp') {
  const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'ping' });
  return (await fetch(new URL(path, berth.endpoint), { method: 'POST', headers: { Authorization: `Bearer ${token}` }, body })).status;
}

async function register(metadata) {
  const response = await fetch(new URL('/oauth/register', berth.endpoint), { method: 'POST', body: JSON.stringify(metadata) });
  return { status: response.status, ...(await response.json()) };
}

/** An authorization request, and the fields with which its code is exchanged. */
function newRequest(client_id, redirect_uri, changes = {}, server = origin) {
  const code_verifier = randomBytes(32).toString('base64url');
  const code_challenge = createHash('sha256').update(code_verifier).digest('base64url');
  const common = { client_id, redirect_uri, resource: `${server}/mcp` };
  const query = formOf({ ...common, response_type: 'code', state: 'a b&c', code_challenge, code_challenge_method: 'S256', ...changes });
  return { url: `${server}/oauth/authorize?${query}`, exchange: { ...common, grant_type: 'authorization_code', code_verifier } };
}

async function askForTokens(fields) {
  const response = await post('/oauth/token', fields);
  assert.equal(response.headers.get('cache-control'), 'no-store');
  return response.json();
}

async function signIn(client_name) {
  const { client_id } = await register({ client_name, redirect_uris: [CLAUDE_CALLBACK] });
  const { url, exchange } = newRequest(client_id, CLAUDE_CALLBACK);
  const tokens = await askForTokens({ ...exchange, code: (await consent(berth, url)).searchParams.get('code') });
  const refresh = (refresh_token, changes) => askForTokens({ grant_type: 'refresh_token', client_id, refresh_token, resource, ...changes });
  return { ...tokens, refresh };
}

function publish(path, changes = {}, headers = {}) {
  const client_id = `https://${PUBLISHER}${path}`;
  const document = { client_id, client_name: 'Published', redirect_uris: ['http://localhost/callback'], ...changes };
  web.pages[client_id] = (response) => response.writeHead(200, headers).end(JSON.stringify(document));
  return client_id;
}

async function refusal(url, status = 400) {
  const response = await fetch(url, { redirect: 'manual' });
  assert.equal(response.status, status, url);
  return /role=alert>(.*)<\/p>/.exec(await response.text())[1];
}

/** The SDKs' OAuthClientProvider, in memory. */
function newProvider(client_name, clientMetadataUrl) {
  const kept = {};
  const provider = { kept, clientMetadataUrl, redirectUrl: 'http://localhost:27999/callback', redirectToAuthorization: (url) => (kept.url = url) };
  provider.clientMetadata = { client_name, redirect_uris: [provider.redirectUrl], token_endpoint_auth_method: 'client_secret_post' };
  for (const name of ['clientInformation', 'tokens', 'codeVerifier', 'discoveryState']) {
    provider[name] = () => kept[name];
    provider[`save${name[0].toUpperCase()}${name.slice(1)}`] = (value) => (kept[name] = value);
  }
  return provider;
}

for (const [era, Client, Http, options, document] of [
  ['modern', modern.Client, modern.StreamableHTTPClientTransport, { versionNegotiation: { mode: 'auto' } }, publish('/sdk.json', { client_name: 'SDK modern' })],
  ['legacy', LegacyClient, LegacyHttp],
]) {
  test(`the ${era} SDK signs in by ${document ? 'its metadata document' : 'registering'}, works, and refreshes`, async (t) => {
    const authProvider = newProvider(`SDK ${era}`, document);
    const newTransport = () => new Http(new URL(resource), { authProvider });
    const newClient = () => new Client({ name: 'berth-tests', version: '1' }, options);
    const first = newTransport();
    await assert.rejects(newClient().connect(first));
    assert.equal(authProvider.kept.url.searchParams.get('client_id').startsWith('https:'), Boolean(document));
    const { searchParams } = await consent(berth, authProvider.kept.url, { 'workspace:shop': '1', may: 'change' });
    await first.finishAuth(era === 'modern' ? searchParams : searchParams.get('code'));

    const client = newClient();
    t.after(() => client.close());
    await client.connect(newTransport());
    const run = async (args) => (await client.callTool({ name: 'workspace_exec', arguments: { command: 'hostname', ...args } })).content[0].text;
    assert.match(await run(), /"stdout":"shop\\n"/);
    assert.match(await run({ workspace_id: 'blog' }), /only the workspace shop/);

    const { refresh_token } = authProvider.kept.tokens;
    authProvider.kept.tokens.access_token = 'ended';
    assert.match(await run(), /"stdout":"shop\\n"/);
    assert.notEqual(authProvider.kept.tokens.refresh_token, refresh_token);
    assert.match(await berth.output('audit', '--client', `sdk-${era}`), /sign_in .*"workspaces":\["shop"\].*workspace_exec/s);
  });
}

test('a 401 leads to the metadata, whose resource is the URL as typed', async () => {
  for (const url of [resource, `${resource}/`]) {
    const challenge = (await fetch(url, { method: 'POST' })).headers.get('www-authenticate');
    const metadata = await (await fetch(/^Bearer resource_metadata="(.*?)"/.exec(challenge)[1])).json();
    assert.deepEqual([metadata.resource, metadata.authorization_servers], [url, [origin]]);
  }
  const server = await (await fetch(`${origin}/.well-known/oauth-authorization-server`)).json();
  assert.deepEqual([server.issuer, server.authorization_response_iss_parameter_supported], [origin, true]);
});

test('a request that is amiss is explained, and never redirected', async () => {
  const { client_id } = await register({ redirect_uris: [CLAUDE_CALLBACK, 'http://127.0.0.1:1/cb'] });
  for (const [changes, message] of [
    [{ client_id: 'mine' }, /does not know this client_id/],
    [{ padding: 'x'.repeat(8192) }, /a query of at most 8192 bytes/],
    [{ response_type: 'token' }, /response_type code/],
    [{ code_challenge: undefined }, /PKCE/],
    [{ code_challenge_method: 'plain' }, /PKCE/],
    [{ resource: 'https://other.example/mcp' }, /another server/],
    ...[undefined, `${CLAUDE_CALLBACK}/`, `${CLAUDE_CALLBACK}?a`, 'https://claude.ai:444/api/mcp/auth_callback', 'http://localhost:1/cb', 'http://127.0.0.1:1/cb/x']
      .map((redirect_uri) => [{ redirect_uri }, /redirect_uri is not one/]),
  ]) assert.match(await refusal(newRequest(client_id, CLAUDE_CALLBACK, changes).url), message);
  assert.equal((await fetch(newRequest(client_id, 'http://127.0.0.1:27998/cb').url)).status, 200);

  for (const uri of ['http://example.com/cb', 'javascript:alert(1)', 'https://a.example/#b', 'https://claude.ai@a.example/', 'https://a.example\\.claude.ai/', 'https://a%2eexample/', 7]) {
    assert.equal((await register({ redirect_uris: [uri] })).error, 'invalid_redirect_uri', uri);
  }
});

test("the owner's code works once; guesses at it are limited, and a stranger's do not hold it up", async () => {
  const { url } = newRequest((await register({ redirect_uris: [CLAUDE_CALLBACK] })).client_id, CLAUDE_CALLBACK);
  const statusOf = async (code, headers) => (await post(url, { code }, headers)).status;
  const answers = new Set();
  async function guess(codeOf, count) {
    for (let i = 0; i < count; i += 10) {
      const responses = await Promise.all(Array.from({ length: 10 }, (_, j) => post(url, { code: codeOf(String(i + j).padStart(12, '0')) })));
      for (const response of responses) answers.add(`${response.status} ${(await response.text()).split('</style>')[1]}`);
    }
  }

  // The limit is for each minute, which a slow machine may outlast.
  await until(async () => {
    const hunted = await berth.output('sign-in');
    await guess((rest) => hunted.slice(0, 5) + rest, 300);
    return (await statusOf(hunted)) === 403;
  });

  const code = await berth.output('sign-in');
  assert.equal(await statusOf(code, { Origin: 'http://localhost:3000' }), 403);
  await guess((rest) => (code[0] === '0' ? '1111' : '0000') + rest, 400);
  await guess((rest) => code.slice(0, 5) + rest, 10);
  await guess(() => '', 10);
  assert.deepEqual([...answers].map((answer) => answer.slice(0, 3)), ['403'], 'no answer says how near a guess was');
  assert.deepEqual([await statusOf(` ${code.toUpperCase()}`), await statusOf(code)], [200, 403]);
  assert.equal((await post(url, { ticket: '', reach: 'all' })).status, 403);
  assert.doesNotMatch(await (await fetch(url)).text(), /shop|blog/);
});

test('an authorization code needs its verifier, client and redirect, and a second use revokes its grant', async () => {
  const { client_id } = await register({ client_name: 'Twice', redirect_uris: [`${CLAUDE_CALLBACK}?own=1`] });
  const { url, exchange } = newRequest(client_id, `${CLAUDE_CALLBACK}?own=1`);
  const { code, ...rest } = Object.fromEntries((await consent(berth, url)).searchParams);
  assert.deepEqual(rest, { own: '1', state: 'a b&c', iss: origin });
  for (const [changes, error] of [
    [{ code_verifier: 'x'.repeat(43) }, 'invalid_grant'],
    [{ code_verifier: undefined }, 'invalid_grant'],
    [{ client_id: 'other' }, 'invalid_grant'],
    [{ redirect_uri: CLAUDE_CALLBACK }, 'invalid_grant'],
    [{ resource: 'https://other.example/mcp' }, 'invalid_target'],
    [{ grant_type: 'client_credentials' }, 'unsupported_grant_type'],
  ]) assert.equal((await askForTokens({ ...exchange, code, ...changes })).error, error, JSON.stringify(changes));

  const { access_token, expires_in } = await askForTokens({ ...exchange, code });
  assert.deepEqual([await statusWith(access_token), expires_in], [200, 3600]);
  assert.equal((await askForTokens({ ...exchange, code })).error, 'invalid_grant');
  assert.equal(await statusWith(access_token), 401);
});

test('the 17th sign-in that waits ends the oldest, and a form of over 8 KiB is refused', async () => {
  const { client_id } = await register({ client_name: 'Crowd', redirect_uris: [CLAUDE_CALLBACK] });
  const { url, exchange } = newRequest(client_id, CLAUDE_CALLBACK);
  const codes = [];
  while (codes.length < 17) codes.push((await consent(berth, url)).searchParams.get('code'));
  assert.equal((await askForTokens({ ...exchange, code: codes[0] })).error, 'invalid_grant');
  assert.equal((await post('/oauth/token', { ...exchange, code: codes[1], padding: 'x'.repeat(8192) })).status, 413);
  assert.equal(await statusWith((await askForTokens({ ...exchange, code: codes[1] })).access_token), 200);
});

test("a client's 17th access token ends its oldest", async () => {
  const issued = [await signIn('Eager')];
  const refresh = async () => issued.push(await issued[0].refresh(issued.at(-1).refresh_token));
  const statuses = () => Promise.all([0, 1].map((i) => statusWith(issued[i].access_token)));
  while (issued.length < 16) await refresh();
  assert.deepEqual(await statuses(), [200, 200]);
  await refresh();
  assert.deepEqual(await statuses(), [401, 200]);
});

test('each token serves one purpose, and is stored only as a hash', async () => {
  const { access_token, refresh_token, refresh } = await signIn('Purposes');
  assert.deepEqual([await statusWith(refresh_token), await statusWith('', `/mcp/${access_token}`)], [401, 401]);
  assert.equal((await refresh(access_token)).error, 'invalid_grant');
  assert.equal((await refresh(refresh_token, { client_id: 'other' })).error, 'invalid_grant');
  assert.equal(await statusWith(access_token), 200);
  const stored = Buffer.concat(['berth.db', 'berth.db-wal', 'berth.log'].map((name) => readFileSync(join(berth.dataDir, name))));
  for (const part of [access_token, refresh_token].flatMap((token) => [token.slice(6, 30), token.slice(-24)])) assert.ok(!stored.includes(part));
});

test('a refresh may be retried for a minute; later, a spent token revokes its grant', async () => {
  const { refresh_token, refresh } = await signIn('Retry');
  const [lost, kept] = await Promise.all([refresh(refresh_token), refresh(refresh_token)]);
  const next = await refresh(kept.refresh_token);
  assert.equal(await statusWith(next.access_token), 200);

  await sql('UPDATE oauth_refresh_tokens SET spent_at = spent_at - 61000');
  assert.match((await refresh(lost.refresh_token)).error_description, /spent refresh token was used again/);
  assert.deepEqual([await statusWith(next.access_token), (await refresh(next.refresh_token)).error], [401, 'invalid_grant']);
  assert.match(await berth.output('audit', '--client', 'retry'), /revoke .*spent refresh token/);
});

test('a thief who refreshes until the spent token is forgotten is found out all the same', async () => {
  const { refresh_token, refresh } = await signIn('Stolen');
  let thief = { refresh_token };
  for (let i = 0; i < 20; i++) thief = await refresh(thief.refresh_token);
  assert.equal(await statusWith(thief.access_token), 200);
  assert.equal((await refresh(refresh_token)).error, 'invalid_grant');
  assert.equal(await statusWith(thief.access_token), 401);
});

test('the owner or the client ends a grant, and so does disuse', async () => {
  const [removed, signedOut, unused] = [await signIn('Same'), await signIn('Same'), await signIn('Unused')];
  assert.equal((await berth.json('token', 'ls')).find(({ name }) => name === 'same-2').signedInFrom, 'https://claude.ai');
  await berth.output('token', 'rm', 'same');
  assert.equal(await statusWith(signedOut.access_token), 200);
  for (const token of [signedOut.refresh_token, 'unknown', '']) assert.equal((await post('/oauth/revoke', { token })).status, 200);
  await sql("UPDATE oauth_grants SET expires_at = 1 WHERE grant_id = (SELECT id FROM grants WHERE name = 'unused')");
  for (const { refresh, refresh_token } of [removed, signedOut, unused]) assert.equal((await refresh(refresh_token)).error, 'invalid_grant');
  await signIn('Later');
  assert.deepEqual((await names()).filter((name) => /^(same|unused|later)/.test(name)), ['later']);
});

test('a grant outlasts the controller, and an access token does not outlast its hour', async () => {
  const [fresh, old] = [await signIn('Fresh'), await signIn('Old')];
  await berth.output('stop');
  await sql("UPDATE grant_tokens SET expires_at = expires_at - 3600000 WHERE grant_id = (SELECT id FROM grants WHERE name = 'old')");
  await berth.restart();
  assert.deepEqual([await statusWith(fresh.access_token), await statusWith(old.access_token)], [200, 401]);
  assert.equal(await statusWith((await old.refresh(old.refresh_token)).access_token), 200);
});

test("a client's document is checked, cached as it asks, and never fetched from a private address", async (t) => {
  const urlOf = (id) => newRequest(id, 'http://localhost:27997/callback').url;
  const likeChatGpt = { token_endpoint_auth_method: 'private_key_jwt', token_endpoint_auth_methods_supported: ['none', 'private_key_jwt'] };
  for (const [id, fetches] of [[publish('/kept', likeChatGpt), 1], [publish('/unkept', {}, { 'Cache-Control': 'no-store' }), 2]]) {
    for (let i = 0; i < 2; i++) assert.match(await (await fetch(urlOf(id))).text(), /Connect <bdi>Published<.*<b>203\.0\.113\.9</);
    assert.equal(web.requests.filter((url) => url === id).length, fetches);
  }

  let connections = 0;
  const port = await listen(http.createServer().on('connection', () => connections++), t);
  web.pages[`https://${PUBLISHER}/moved`] = (response) => response.writeHead(302, { Location: `https://${PUBLISHER}/kept` }).end();
  for (const [id, message] of [
    [publish('/other', { client_id: `https://${PUBLISHER}/kept` }), /not the document&#39;s own address/],
    [publish('/signed', { token_endpoint_auth_method: 'private_key_jwt' }), /lacks the token_endpoint_auth_method none/],
    [publish('/large', { padding: 'x'.repeat(20_000) }), /cannot fetch/],
    [`https://${PUBLISHER}/moved`, /cannot fetch/],
    [`https://127.0.0.1:${port}/client.json`, /cannot fetch/],
    [`https://localhost:${port}/client.json`, /cannot fetch/],
    [`http://127.0.0.1:${port}/client.json`, /does not know this client_id/],
  ]) assert.match(await refusal(urlOf(id)), message);
  assert.equal(connections, 0);
  assert.deepEqual([...new Set(web.tunnels)], [`${PUBLISHER}:443`]);
});

test('registrations and fetches of documents are limited', async (t) => {
  const own = newBerth(web.settings, t);
  const server = await openTunnel(own, { t });
  const body = JSON.stringify({ redirect_uris: [CLAUDE_CALLBACK] });
  const repeat = async (count, ask) => (await Promise.all(Array.from({ length: count }, ask))).map(({ status }) => status);
  assert.ok((await repeat(130, () => fetch(`${server}/oauth/register`, { method: 'POST', body }))).includes(429));
  assert.ok((await repeat(70, () => fetch(newRequest(`https://${PUBLISHER}/absent`, CLAUDE_CALLBACK, {}, server).url))).includes(429));
  assert.equal((await fetch(`${server}/oauth/token`, { method: 'POST', body: 'x'.repeat(9000) })).status, 413);
});

test('with no public URL there is no signing in', async (t) => {
  const own = await newBerth({}, t).start();
  for (const path of ['/.well-known/oauth-protected-resource', '/.well-known/oauth-authorization-server', '/oauth/authorize']) {
    assert.equal((await fetch(new URL(path, own.endpoint))).status, 404);
  }
  assert.equal((await fetch(own.endpoint)).headers.get('www-authenticate'), 'Bearer');
  assert.match((await own.cli(['sign-in'])).stderr, /BERTH_PUBLIC_URL/);
});

test('the consent page, in a browser, behind a new tunnel', async (t) => {
  const earlier = await signIn('Earlier');
  const server = await openTunnel(berth, { host: 'berth.test', certificate: web.certificate, t });
  assert.equal(await statusWith(earlier.access_token), 401, 'a token is for the address that issued it');
  assert.equal((await earlier.refresh(earlier.refresh_token, { resource: undefined })).error, 'invalid_grant');

  const browser = await launchBrowser({ names: ['berth.test'] });
  t.after(() => browser.close());
  const page = await openPage(browser, { ignoreHTTPSErrors: true });
  const site = http.createServer((request, response) => response.writeHead(200, { 'Content-Type': 'text/html' }).end('<p>The client'));
  const callback = `http://localhost:${await listen(site, t)}/callback`;
  const name = '<img src=x onerror=alert(1)> "Q" & \'co\'';
  const { client_id } = await register({ client_name: name, redirect_uris: [callback] });
  const { url, exchange } = newRequest(client_id, callback, {}, server);
  const answer = async () => {
    await page.waitForURL(`${callback}?*`);
    return Object.fromEntries(new URL(page.url()).searchParams);
  };
  const typeCode = async (code) => {
    await page.getByLabel('Sign-in code').fill(code);
    await page.keyboard.press('Enter');
  };

  await t.test('names the client and its redirect as text, and Deny needs no code', async () => {
    await page.goto(url);
    assert.equal(await page.getByRole('heading').textContent(), `Connect ${name}?`);
    assert.ok((await page.locator('dl').textContent()).includes(callback));
    assert.match(await page.locator('.note').textContent(), /program on the computer/);
    await page.getByRole('button', { name: 'Deny' }).click();
    assert.deepEqual(await answer(), { error: 'access_denied', state: 'a b&c', iss: server });
  });

  await t.test('cannot be framed', async () => {
    const failed = page.waitForEvent('requestfailed');
    await page.setContent(`<iframe src="${url}"></iframe>`);
    assert.match((await failed).failure().errorText, /BLOCKED_BY_RESPONSE/);
    page.problems.length = 0;
  });

  await t.test('grants what the owner chooses', async () => {
    await page.goto(url);
    await typeCode('0000-0000-0000');
    assert.match(await page.getByRole('alert').textContent(), /code is wrong/);
    await typeCode(await berth.output('sign-in'));
    await page.getByLabel('Only read').check();
    await page.getByRole('button', { name: 'Allow' }).click();
    assert.match(await page.getByRole('alert').textContent(), /Choose from 1 to 32 workspaces/);
    await page.getByLabel('blog').check();
    await page.getByLabel('Name of a new workspace').fill('notes ');
    await page.keyboard.press('Enter');

    const { access_token } = await askForTokens({ ...exchange, code: (await answer()).code });
    assert.equal(await statusWith(access_token), 200);
    const { workspaces, readOnly } = (await berth.json('token', 'ls')).at(-1);
    assert.deepEqual([workspaces, readOnly, page.problems, await page.context().cookies()], [['blog', 'notes'], true, [], []]);
  });
});
