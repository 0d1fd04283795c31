// Secrets, on an engine with no uplink: what hosts get, what comes back, and what is nowhere inside.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import { join } from 'node:path';
import test, { after } from 'node:test';
import { fileURLToPath } from 'node:url';
import { Berth, IMPORT_TINY_IMAGE } from '../e2e/support/berth.js';
import { execute } from '../e2e/support/code.js';
import { output, run, until } from '../e2e/support/host.js';
import { EXACT_MEMORY, allProcesses, kill, peakGrowth, procFile } from '../e2e/support/processes.js';
import { LOCAL, PUBLIC, Site } from '../boundary/support/site.js';
import { Api, FORWARD, setSecret } from './support/api.js';

const SEARCH_MEMORY = fileURLToPath(new URL('support/search_memory.py', import.meta.url));
const newKey = () => `sk-${randomBytes(18).toString('hex')}`;
const KEY = newKey();
const MASKED = `Bearer ${'*'.repeat(KEY.length)}`;
const CURL = 'curl -sS -H "Authorization: Bearer $KEY"';

const site = new Site('secrets');
const berth = new Berth({ BERTH_SECRET_STORE: 'file', ...EXACT_MEMORY });
const api = await new Api().open(berth.root, ['api.example', 'other.example', '*.many.example', 'local.example']);
after(() => berth.close().finally(() => Promise.all([api.close(), site.close()])));
await site.open(process.env.BERTH_TEST_IMAGE);
await site.start('nsenter', ...site.onOthers, process.execPath, FORWARD, '0.0.0.0', `443=${api.secure}`, `8443=${api.secure}`, `8080=${api.plain}`);
Object.assign(berth.env, { DOCKER_HOST: site.engine.host, DOCKER_CONFIG: berth.root, BERTH_CA_FILE: api.authority });

const session = await berth.connect();
const status = await session.finish('workspace_create', { name: 'shop' });
const bareStatus = await session.finish('workspace_create', { name: 'bare', profile: 'hardened' });
const [shop, bare] = [session.in('shop'), session.in('bare')];

const set = (name, value, hosts, ...scope) => setSecret(berth, name, value, '--host', hosts, ...(scope.length ? scope : ['--workspace', 'shop']));
const injectors = () => allProcesses().filter(({ name, parent, zombie }) => name === 'berth-secrets' && parent === berth.pid && !zombie);

/** What the command printed, given that no host got any request from it. */
async function unsent(command) {
  const before = api.requests.length;
  const result = await shop.exec(command, { wait_seconds: 280 });
  assert.equal(api.requests.length, before);
  return result;
}

/** How many of the fence's rules lead to the name filter, by asking nftables for all of them. */
async function divertingRules(of) {
  const pid = await site.engine.docker('inspect', '--format={{.State.Pid}}', await berth.container(of));
  return Number(await output('nsenter', ['--net', `--target=${pid}`, 'python3', '-c', `import socket, struct
NETFILTER, GET_RULES, DUMP, DONE = 12, 0xa07, 0x301, b'\\3\\0'
link, rules = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETFILTER), b''
link.send(struct.pack('=IHH12x', 20, GET_RULES, DUMP))
while rules[-16:-14] != DONE: rules += link.recv(1 << 16)
print(rules.count(b'redir'))`]));
}

/** All that a secret or an allow-list adds to a workspace. */
const additions = async (where, of) => ({
  filter: site.engine.processesInside().some(({ pid }) => /^Uid:\s+65533\s/m.test(procFile(pid, 'status'))),
  rules: (await divertingRules(of)) > 0,
  standIn: (await where.sh('getent ahostsv4 api.example')).startsWith('250.98.'),
  variables: /placeholder|JAVA_TOOL_OPTIONS/.test(await where.sh('env')),
});

test('with no secret there is no authority, no process, no rule and no variable', async () => {
  for (const each of [[shop, status], [bare, bareStatus]]) assert.deepEqual(await additions(...each), { filter: false, rules: false, standIn: false, variables: false });
  assert.equal(await shop.sh('curl -sS https://api.example/ok; ls /usr/local/share/ca-certificates /usr/local/sbin | grep -c "secrets\\|runc"; echo $JAVA_TOOL_OPTIONS'), 'ok0');
  assert.ok(!fs.existsSync(join(berth.dataDir, 'authority.pem')));
  assert.deepEqual(injectors(), []);
  assert.deepEqual(await berth.json('secret', 'ls'), []);
});

test('bad input is refused with the fix, and stores nothing', async () => {
  for (const [words, input, advice] of [
    ['KEY --all', KEY, /--host api\.example\.com/],
    ['KEY --host api.example', KEY, /--workspace NAME, or --all/],
    ['KEY --host api.example --all --workspace shop', KEY, /not both/],
    ['KEY --host api.example --workspace shop --workspace bare', KEY, /once for each/],
    ['KEY --host api.example --workspace nowhere', KEY, /no workspace "nowhere"/],
    ['KEY --host http://api.example --all', KEY, /only over HTTPS/],
    ['KEY --host 192.0.2.9 --all', KEY, /write a name/],
    ['KEY --host *.com --all', KEY, /anybody could/],
    ['KEY --host *.* --all', KEY, /anybody could/],
    [`KEY=${KEY} --host api.example --all`, '', /named like a variable/],
    ['PATH --host api.example --all', KEY, /choose another name/],
    ['KEY --host api.example --all', '', /text of 1 to/],
    ['KEY --host api.example --all', `${KEY}\r\nHost: other.example`, /line break/],
    ['mcp:acme:key --host api.example', KEY, /takes no --host/],
  ]) {
    const { code, stderr } = await berth.cli(['secret', 'set', ...words.split(' ')], { input });
    assert.ok(code && !stderr.includes(KEY), words);
    assert.match(stderr, advice);
  }
  assert.deepEqual(await berth.json('secret', 'ls'), []);
  assert.match((await berth.cli(['secret', 'rm', 'KEY'])).stderr, /no such secret KEY/);
});

test('the host gets the value in any header, also from a shell that was there before', async () => {
  const { jobId } = await shop.exec('mkfifo /tmp/go; read key </tmp/go; curl -sS -H "Authorization: $key" https://api.example/ok', { wait_seconds: 0 });
  assert.match(await set('KEY', KEY, 'https://API.example/v1,*.many.example:8443'), /for api\.example, \*\.many\.example:8443\.\n.* in shop .*\$KEY/);
  assert.match(await shop.sh('until [ -p /tmp/go ]; do sleep 0.05; done; echo $KEY | tee /tmp/go'), /^berth-placeholder-[\da-f]{32}$/);
  assert.equal((await session.finish('job_wait', { job_id: jobId })).stdout, 'ok');
  assert.equal(api.authorization, KEY);
  assert.deepEqual(await additions(shop, status), { filter: true, rules: true, standIn: true, variables: true });

  await shop.sh('curl -sSf --http2 -u "me:$KEY" -H "X-Both: $KEY;$KEY" -H "Empty;" -d $KEY "https://one.many.example:8443/ok?$KEY"');
  const { headers, url } = api.requests.at(-1);
  assert.deepEqual([headers.authorization, headers['x-both'], headers.empty], [`Basic ${btoa(`me:${KEY}`)}`, `${KEY};${KEY}`, '']);
  assert.match(url, /\?berth-placeholder/);

  await shop.sh(`python3 -c "
import os, sys, urllib.request
assert sys.version_info >= (3, 13)
urllib.request.urlopen(urllib.request.Request('https://api.example/ok', headers={'Authorization': 'Python ' + os.environ['KEY']}))"`);
  assert.equal(api.authorization, `Python ${KEY}`);
  assert.match(await berth.output('secret', 'ls'), /KEY +file +api\.example, \*\.many\.example:8443 +shop/);
  assert.deepEqual((await shop.call('workspace_status')).secrets, { KEY: ['api.example:443', '*.many.example:8443'] });
});

test('anywhere else it stays a placeholder', async () => {
  const placeholder = await shop.sh('echo $KEY');
  await set('SECOND', newKey(), 'other.example');
  for (const command of [
    `${CURL} https://other.example/ok`,
    `${CURL} https://api.example:8443/ok`,
    `${CURL} https://one.many.example/ok`,
    `${CURL} http://api.example:8080/ok`,
    `${CURL} --insecure -H 'Host: api.example' https://${PUBLIC[0]}/ok`,
    `${CURL} --location-trusted https://api.example/redirect`,
  ]) {
    assert.equal(await shop.sh(command), 'ok', command);
    assert.equal(api.authorization, `Bearer ${placeholder}`, command);
  }
  assert.equal(await bare.sh(`echo -n $KEY; KEY=${placeholder}; ${CURL} https://api.example/echo`), `Bearer ${placeholder}`);
  await berth.output('secret', 'rm', 'SECOND');
});

test('a request whose Host is not that of its handshake is refused, as is one that is ambiguous', async () => {
  const raw = (head) => `printf '${head}\\r\\nX-Key: %s\\r\\n\\r\\n' $KEY | openssl s_client -quiet -connect api.example:443`;
  for (const [command, answer] of [
    [`${CURL} -i -H 'Host: other.example' https://api.example/ok`, /^HTTP\/1\.1 421 .*Host header is not api\.example/s],
    [`${CURL} -i --request-target https://other.example/ok https://api.example`, /^HTTP\/1\.1 421 /],
    [raw('GET /ok HTTP/1.1\\r\\nHost: api.example\\r\\nHost: other.example'), /^HTTP\/1\.1 421 /],
    [raw('POST /ok HTTP/1.1\\r\\nHost: api.example\\r\\nContent-Length: 3\\r\\nTransfer-Encoding: chunked'), /^HTTP\/1\.1 400 /],
    [raw('GET /ok HTTP/1.1\\r\\nHost: api.example\\r\\nHost : other.example'), /^HTTP\/1\.1 400 /],
  ]) {
    assert.match((await unsent(command)).stdout, answer);
  }
});

test('headers of over 64 KiB are refused, in a request and in a reply', async () => {
  const padded = (kib) => `${CURL} -i -H "X-Pad: $(printf %0${kib * 1024}d 0)" https://api.example/ok`;
  assert.match((await unsent(padded(65))).stdout, /^HTTP\/1\.1 431 .*larger than 64 KiB/s);
  assert.match(await shop.sh(`${CURL} -i https://api.example/padded`), /^HTTP\/1\.1 502 .*larger than 64 KiB/s);
  assert.match(await shop.sh(padded(63)), /^HTTP\/1\.1 200 /);
  assert.deepEqual([api.authorization, api.requests.at(-1).headers['x-pad'].length], [`Bearer ${KEY}`, 63 * 1024]);
});

test('a host with a bad certificate or a private address gets nothing', async () => {
  await set('BAD', KEY, 'untrusted.example,misnamed.example,local.example');
  const curl = (host) => `curl -sS -i -H "Authorization: $BAD" https://${host}/ok`;
  assert.match((await unsent(curl('untrusted.example'))).stdout, /^HTTP\/1\.1 502 .*self-signed certificate.*BERTH_CA_FILE/s);
  assert.match((await unsent(curl('misnamed.example'))).stdout, /^HTTP\/1\.1 502 .*hostname mismatch/s);
  assert.ok((await unsent(curl('local.example'))).refused.includes(LOCAL[0]));

  await berth.json('network', 'allow', 'shop', `${LOCAL[0]}:443`);
  await shop.sh(curl('local.example'));
  assert.equal(api.authorization, KEY);
  await berth.json('network', 'deny', 'shop', 'all');
  await berth.output('secret', 'rm', 'BAD');
});

test('a reply that repeats the value is masked', async () => {
  assert.match(await shop.sh(`${CURL} -i https://api.example/echo`), /X-Echo: Bearer \*{39}\n.*\n\nBearer \*{39}$/s);
  for (const options of ['', '--http1.0', "-H 'Connection: close'"]) {
    assert.equal(await shop.sh(`${CURL} ${options} https://api.example/pieces`), MASKED);
    assert.equal(api.requests.at(-1).headers.connection, undefined, 'a host that is asked to close may give no length');
  }
  for (const options of ['', '--compressed']) assert.equal(await shop.sh(`${CURL} ${options} https://api.example/gzip | tr -d .`), MASKED);
  for (const user of ['', 'a', 'me']) assert.match(await shop.sh(`curl -sS -u "${user}:$KEY" https://api.example/echo`), /^Basic \w{0,4}\*{51,52}[\w=]{0,4}$/);
  assert.match(await shop.sh(`${CURL} --compressed https://api.example/brotli`), /could not be masked/);
});

test('so is a part of it before a cut, in a reply that has no length', async () => {
  for (const end of ['abruptly', 'politely']) {
    assert.equal(await shop.sh(`${CURL} https://api.example/cut?${end}`), MASKED.slice(0, -1));
    assert.equal(await shop.sh(`curl -sS -H 'Authorization: sk-not-the-key-at-all.' https://api.example/cut?${end}`), 'sk-not-the-key-at-all');
  }
});

test('a client that speaks only HTTP/2, as gRPC does, is told why it fails', async () => {
  const { exitCode, refused } = await unsent('openssl s_client -alpn grpc-exp,h2 -connect api.example:443 </dev/null');
  assert.notEqual(exitCode, 0);
  assert.match(refused, /^api\.example:443 has a secret, so only HTTP\/1\.1 passes to it, and not gRPC/);
});

test('one connection serves many requests, and a stream comes as it is sent', async () => {
  const urls = ['ok', 'unchanged', 'pieces', 'ok'].map((path) => `-o /dev/null https://api.example/${path}`).join(' ');
  assert.equal(await shop.sh(`${CURL} -w '%{http_code}:%{num_connects} ' ${urls} --next -I -w '%{num_connects}' -o /dev/null https://api.example/ok`), '200:1 304:0 200:0 200:0 0');

  const opened = once(api, 'stream');
  const { jobId } = await shop.exec(`${CURL} -N https://api.example/stream >/tmp/events`, { wait_seconds: 0 });
  const [response] = await opened;
  for (const piece of ['data: first\n\n', '{"second":2}', ' word']) {
    response.write(piece);
    await until(async () => (await shop.sh('cat /tmp/events')).endsWith(piece.trim()));
  }

  // A pause within the value gives none of it away.
  response.write(` before ${KEY.slice(0, -1)}`);
  await until(async () => (await shop.sh('cat /tmp/events')).includes('before'));
  assert.match(await shop.sh('sleep 0.3; cat /tmp/events'), /before$/);
  response.end(KEY.slice(-1));
  assert.equal((await session.finish('job_wait', { job_id: jobId })).exitCode, 0);
  assert.match(await shop.sh('cat /tmp/events'), /before \*{39}$/);
});

test('large bodies pass in bounded memory', async () => {
  const [sum] = (await shop.sh('head -c 64M /dev/urandom | tee /tmp/large | sha256sum')).split(' ');
  await shop.sh(`${CURL} https://api.example/ok`);
  const [injector] = injectors();
  const growth = await peakGrowth(injector.pid, async () => {
    assert.equal(await shop.sh(`${CURL} -T /tmp/large https://api.example/upload`), sum);
    assert.equal(await shop.sh(`${CURL} -T - https://api.example/upload </tmp/large; rm /tmp/large`), sum);
    assert.equal(await shop.sh(`${CURL} https://api.example/download | wc -c`), String(64 << 20));
  });
  assert.ok(growth < 32, `it grew by ${growth} MiB`);
});

test('a reply reaches a client that is still sending, though the host reads no more', async () => {
  const unread = [];
  api.routes.early = ({ socket }) => unread.push(socket) && socket.write('HTTP/1.1 413 Too Large\r\nContent-Length: 8\r\n\r\ntoo much');
  assert.equal(await shop.sh(`truncate -s 100G /tmp/vast; ${CURL} -H Expect: -T /tmp/vast https://api.example/early; rm /tmp/vast`), 'too much');
  for (const socket of unread) socket.destroy();
});

test("the 97th connection waits, and one fails that would be the 129th with the gateway's", async () => {
  const python = (script) => shop.exec(`python3 - <<'END'
import http.client, os, ssl
context, gateway = ssl.create_default_context(), os.environ['MCP_GATEWAY_URL'].split('/')[2]
def ask(connection, *request):
    connection.request(*request); assert connection.getresponse().read(); return connection
def to_host(timeout=None):
    return ask(http.client.HTTPSConnection('api.example', context=context, timeout=timeout), 'GET', '/ok')
def to_gateway():
    return ask(http.client.HTTPConnection(gateway), 'POST', '/mcp', '{"jsonrpc":"2.0","id":1,"method":"ping"}')
${script}
END`, { wait_seconds: 280 });

  const waited = await python(`held = [to_host() for _ in range(96)]
try: to_host(timeout=1)
except TimeoutError: held.pop().close(); to_host(); print('waited')`);
  assert.equal(waited.stdout, 'waited\n', waited.stderr);

  // Those of the script before may take a moment to end.
  const { refused } = await until(async () => {
    const result = await python(`held = [to_gateway() for _ in range(96)]
try:
    while len(held) < 140: held.append(to_host())
except OSError: print(len(held))`);
    assert.ok(result.exitCode || Number(result.stdout || Infinity) <= 128, JSON.stringify(result));
    return result.stdout === '128\n' && result;
  });
  assert.match(refused, /could not pass a connection to api\.example.* 128 calls and connections are already open/);
  await until(async () => (await shop.exec(`${CURL} https://api.example/ok`)).stdout === 'ok');
});

test('the value is in no file, variable or memory of the workstation, and in no record', async () => {
  const container = await berth.container(status);
  const pids = site.engine.processesInside().filter((each) => each.container.startsWith(container) && !each.zombie).map(({ pid }) => pid);
  const agent = pids.find((pid) => procFile(pid, 'cmdline').includes('berth-agent\0serve'));
  const folders = [join(berth.dataDir, 'workspaces'), ...['run', 'tmp', 'etc'].map((name) => `/proc/${agent}/root/${name}/`)];
  const inFiles = async (text) => (await run('grep', ['-rlF', '--devices=skip', '-e', text, ...folders])).stdout;
  const inMemory = (text) => output('python3', [SEARCH_MEMORY, ...pids], { input: text });
  const [certificate, authoritysKey] = fs.readFileSync(join(berth.dataDir, 'authority.pem'), 'utf8').split(/BEGIN .*\n/).slice(1).map((pem) => pem.split('\n')[1]);

  assert.ok((await inFiles(certificate)) && (await inMemory(await shop.sh('echo $KEY'))), 'the searches find what is there');
  for (const text of [KEY, authoritysKey]) assert.deepEqual([await inFiles(text), await inMemory(text)], ['', '']);

  assert.ok(!(await berth.output('audit', '--json', '--limit', '1000')).includes(KEY));
  assert.equal((await run('grep', ['-rlF', KEY, berth.dataDir])).stdout.trim(), join(berth.dataDir, 'secrets.json'));
  const entries = (await berth.output('audit', '--json', '--tool', 'secret_use', '--limit', '1000')).split('\n').map((line) => JSON.parse(line));
  assert.deepEqual(entries.find((entry) => entry.arguments.port === 8443).arguments, { secrets: ['KEY'], method: 'POST', path: '/ok', host: 'one.many.example', port: 8443 });
  assert.ok(entries.some(({ error, workspace }) => /Host header/.test(error) && workspace === 'shop'));
});

test('the process that holds the keys is confined, has only what it needs, and comes back', async () => {
  const unused = newKey();
  await set('UNUSED', unused, 'other.example');
  const opened = once(api, 'stream');
  const { jobId } = await shop.exec(`${CURL} https://api.example/stream`, { wait_seconds: 0 });
  await opened;
  const [injector] = injectors();
  const holds = async (text) => Boolean(await output('python3', [SEARCH_MEMORY, injector.pid], { input: text }));
  assert.deepEqual([await holds(KEY), await holds(unused)], [true, false]);
  assert.match(procFile(injector.pid, 'status'), /^NoNewPrivs:\s+1\nSeccomp:\s+2$/m);

  await kill(injector, ({ parent }) => parent === berth.pid);
  assert.notEqual((await session.finish('job_wait', { job_id: jobId })).exitCode, 0);
  assert.equal(await shop.sh(`${CURL} https://api.example/echo`), MASKED);
  await berth.output('secret', 'rm', 'UNUSED');
});

test('a change or a removal holds at once, on open connections too', async () => {
  const [first, second] = [newKey(), newKey()];
  const python = (code) => execute(shop, 'python', code);
  const ask = async () => (await python('link.request("GET", "/echo", headers={"Authorization": os.environ["TURNS"]})\nprint(link.getresponse().read().decode())')).output;
  await python('import http.client, os');
  await set('TURNS', first, 'other.example');
  await python('link = http.client.HTTPSConnection("other.example")');
  await ask();
  const { socket, headers } = api.requests.at(-1);
  assert.equal(headers.authorization, first);

  const opened = once(api, 'stream');
  const { jobId } = await shop.exec('curl -sS -H "Authorization: $TURNS" https://other.example/stream', { wait_seconds: 0 });
  const [response] = await opened;
  await set('TURNS', first, 'other.example');
  await ask();
  assert.ok(!response.destroyed, 'the same value again cuts nothing');

  await set('TURNS', second, 'other.example');
  assert.match(await ask(), /^\*{39}$/m);
  assert.ok(api.authorization === second && api.requests.at(-1).socket === socket);
  assert.notEqual((await session.finish('job_wait', { job_id: jobId })).exitCode, 0);

  await berth.output('secret', 'rm', 'TURNS');
  const before = api.requests.length;
  assert.match(await ask(), /Error|Disconnected/);
  assert.equal(api.requests.length, before);
  assert.equal(await shop.sh('echo $TURNS'), '');
});

test('a nested container trusts the authority: when it is run, entered and built', async () => {
  const get = `curl -sSf -H "Authorization: Nested $KEY" https://api.example/ok`;
  await shop.sh(`${IMPORT_TINY_IMAGE} && cp --parents -L /usr/bin/curl $(ldd /usr/bin/curl | grep -o '/[^ ]*') /tmp/tiny && tar -C /tmp/tiny -c . | docker import - curl`);
  for (const command of [
    `docker run --rm --read-only --user 7 -e KEY curl sh -c '${get}'`,
    `docker run -d --name kept curl sleep 999 && docker exec -e KEY kept sh -c '${get}'; docker rm -f kept`,
    `printf 'FROM curl\\nARG KEY\\nRUN ${get}' | docker build --build-arg KEY -t built -`,
  ]) {
    api.requests.length = 0;
    await shop.sh(command);
    assert.equal(api.authorization, `Nested ${KEY}`, command);
  }
  assert.doesNotMatch(await shop.sh('docker inspect built; docker export $(docker create built true) | tar -t'), /berth-trust/);
});

test('a service has it from its start, though it was set while the workstation was stopped', async () => {
  const late = newKey();
  await shop.call('service_start', { name: 'caller', command: 'curl -sS -H "Authorization: Service $LATE" https://api.example/ok; sleep 999' });
  await shop.finish('workspace_stop');
  await until(() => !injectors().length);
  await set('LATE', late, 'api.example');
  await shop.sh('true');
  await until(() => api.authorization === `Service ${late}`);
  await shop.call('service_stop', { name: 'caller' });
  await berth.output('secret', 'rm', 'LATE');
});

test('--all reaches a hardened workstation and a task with an allow-list, and gives way to a secret of its own', async () => {
  const common = newKey();
  await set('KEY', common, 'api.example', '--all');
  assert.equal(await bare.sh(`${CURL} https://api.example/echo`), MASKED);
  assert.equal(api.authorization, `Bearer ${common}`);
  await shop.sh(`${CURL} https://api.example/ok`);
  assert.equal(api.authorization, `Bearer ${KEY}`);
  const both = `${CURL} https://api.example/ok; ${CURL} https://other.example/ok`;
  assert.equal((await session.finish('task_run', { network: 'allowlist', command: both })).stdout, 'ok');
  assert.equal(api.authorization, `Bearer ${common}`);
  assert.equal((await session.finish('task_run', { command: 'echo -n $KEY' })).stdout, '');

  assert.match((await berth.cli(['secret', 'rm', 'KEY'])).stderr, /several secrets KEY/);
  await berth.output('secret', 'rm', 'KEY', '--all');
  assert.equal(await bare.sh('echo -n $KEY; curl -sS https://api.example/ok'), 'ok');
});

test('a fork has neither the secret nor the authority, and a pruned workspace leaves none', async () => {
  const authority = fs.readFileSync(join(berth.dataDir, 'authority.pem'), 'utf8').split('\n')[3];
  const traces = `echo -n $KEY; grep -lF '${authority}' /etc/ssl/certs/ca-certificates.crt /usr/local/share/ca-certificates/*; ls /usr/local/sbin | grep runc; true`;
  assert.match(await shop.sh(traces), /^berth-placeholder.*ca-certificates\.crt\n.*berth-secrets\.crt\nrunc$/);
  await session.finish('workspace_create', { name: 'copy', fork_of: 'shop' });
  assert.equal(await session.in('copy').sh(traces), '');

  await shop.finish('workspace_destroy');
  await berth.output('workspace', 'prune', '--older-than', '0');
  assert.deepEqual(await berth.json('secret', 'ls'), []);
  assert.equal((await run('grep', ['-rlF', KEY, berth.dataDir])).stdout, '');
});
