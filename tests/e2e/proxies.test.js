// The proxies in the Docker CLI's config.json reach all that Berth runs in a container.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { IMPORT_TINY_IMAGE, newBerth } from './support/berth.js';

const PASSWORD = 'proxy-password';
const HTTP = `http://me:${PASSWORD}@127.0.0.1:3128`;
const BARE = `me:${PASSWORD}@127.0.0.1:3128`;
const SHOW = 'env | grep -i _proxy= | LC_ALL=C sort';
const VARIABLES = { HTTPS_PROXY: '127.0.0.1:3128', HTTP_PROXY: 'http://127.0.0.1:3128', NO_PROXY: '.corp.test,localhost,127.0.0.1,::1' };
const EXPECTED = Object.entries(VARIABLES).flatMap(([name, value]) => [`${name}=${value}`, `${name.toLowerCase()}=${value}`]).sort().join('\n');
const SERVER = `import json, os, sys
result = {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}},
  "tools": [{"name": "show", "inputSchema": {"type": "object"}}],
  "content": [{"type": "text", "text": " ".join(os.environ.get(name, "-") for name in ["http_proxy", "HTTPS_PROXY", "ftp_proxy", "NO_PROXY"])}]}
for line in sys.stdin:
    print(json.dumps({"jsonrpc": "2.0", "id": json.loads(line).get("id"), "result": result}), flush=True)`;

const berth = newBerth();
berth.env.DOCKER_CONFIG = berth.root;
const configure = (proxies) => fs.writeFileSync(join(berth.root, 'config.json'), JSON.stringify({ proxies }));
configure({
  default: { httpProxy: 'http://127.0.0.1:1', ftpProxy: 'http://127.0.0.1:1' },
  [process.env.DOCKER_HOST]: { httpProxy: HTTP, HTTPSProxy: BARE, noProxy: '.corp.test,localhost', allProxy: '' },
});
const session = await berth.connect();

test("a workstation gets its engine's entry in both cases; only a privileged one gets the password, which is in no record", async () => {
  assert.equal(await session.sh(SHOW), EXPECTED);
  await berth.output('workspace', 'create', 'open', '--profile', 'privileged');
  assert.equal(await session.in('open').sh('printenv HTTP_PROXY; env | grep HTTPS_PROXY'), `${HTTP}\nHTTPS_PROXY=${BARE}`);
  await berth.output('workspace', 'destroy', 'open');
  const trail = await berth.output('audit', '--json');
  assert.match(trail, /HTTPS_PROXY=\*+@127/);
  assert.ok(!`${trail}${JSON.stringify(await session.call('workspace_status'))}`.includes(PASSWORD));
});

test('its own Docker pulls through them, and passes them on', async () => {
  await session.sh(IMPORT_TINY_IMAGE);
  assert.equal(await session.sh(`docker run --rm tiny ${SHOW}`), EXPECTED);
  assert.match(await session.sh('docker info --format {{.HTTPProxy}}'), /^http:..127\.0\.0\.1:3128$/);
});

test('a task gets them, unless it has no network', async () => {
  const shown = async (network) => (await session.finish('task_run', { command: SHOW, network })).stdout.trim();
  assert.deepEqual(await Promise.all(['bridge', 'none'].map(shown)), [EXPECTED, '']);
});

test('a server in an image gets those that it does not set itself, and that have no password', async () => {
  configure({ default: { httpProxy: HTTP, httpsProxy: BARE, ftpProxy: 'http://127.0.0.1:1' } });
  const [identifier, version] = berth.env.BERTH_IMAGE.split(':');
  const packageArguments = ['python3', '-c', SERVER].map((value) => ({ type: 'positional', value }));
  const oci = { registryType: 'oci', identifier, version, environmentVariables: [{ name: 'NO_PROXY', default: 'own' }], packageArguments };
  const manifest = join(berth.root, 'server.json');
  fs.writeFileSync(manifest, JSON.stringify({ packages: [oci] }));
  await berth.output('mcp', 'add', 'boxed', '--local', '--url', manifest, '--yes');
  await berth.output('mcp', 'load', 'boxed', '--sandbox', 'default');
  assert.equal((await session.raw('mcp-exec', { name: 'show' })).content[0].text, '- - http://127.0.0.1:1 own');
});

test('a password that Berth cannot add stays outside too, and the doctor says so', async () => {
  const bare = { httpProxy: 'http://[::1]:3128', httpsProxy: 'https://127.0.0.1:3129', allProxy: 'socks5://127.0.0.1:1080' };
  configure({ default: Object.fromEntries(Object.entries(bare).map(([key, url]) => [key, url.replace('//', `//me:${PASSWORD}@`)])) });
  const { stdout } = await session.finish('task_run', { command: 'echo $http_proxy $https_proxy $all_proxy', network: 'bridge' });
  assert.equal(stdout, `${Object.values(bare).join(' ')}\n`);
  const warnings = (await berth.cli(['doctor'])).stdout.matchAll(/^warning +proxy .*Docker's (\w+) without its password.*\n.*BERTH_SHARE_PROXY_PASSWORD/gm);
  assert.deepEqual([...warnings].map(([, key]) => key).sort(), Object.keys(bare).sort());
});

test("a recreation drops those that are gone, and keeps the rest of the user's config.json", async () => {
  await session.sh(`sed -i 's/^{/{"psFormat":"mine",/' ~/.docker/config.json`);
  configure({});
  await session.finish('workspace_recreate_runtime');
  assert.equal(await session.sh(`${SHOW}; cat ~/.docker/config.json`), '{"psFormat":"mine","proxies":{}}');
});
