// The MCP gateway from a real workstation that has no network, and with a server in a container.
import assert from 'node:assert/strict';
import { cpSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { after, test } from 'node:test';
import { Gateway, textOf } from './support/gateway.js';
import { docker, run, until } from './support/host.js';
import { childrenOf, describe, kill } from './support/processes.js';
import { Remote } from './support/remote.js';

const EVERYTHING = resolve('node_modules/@modelcontextprotocol/server-everything/dist/index.js');
const SECRETS = { header: 'header-secret-4f1c', variable: 'variable-secret-9b2e' };

const PROGRAM = `
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
const client = new Client({ name: 'inside', version: '1' }, { versionNegotiation: { mode: process.argv[2] } });
await client.connect(new StreamableHTTPClientTransport(new URL(process.env.MCP_GATEWAY_URL)));
const say = async (name, args, options) => (await client.callTool({ name, arguments: args }, options)).content[0].text;
const steps = [];
await say('trigger-long-running-operation', { duration: 0.3, steps: 3 }, { onprogress: (step) => steps.push(step.progress) });
const { uri } = (await client.listResources()).resources.find((each) => each.uri.startsWith('demo:'));
console.log(JSON.stringify({
  tools: (await client.listTools()).tools.map(({ name }) => name),
  echo: await say('echo', { message: 'héllo' }),
  environment: await say('get-env', {}),
  counts: [await say('keyed__count', {}), await say('granted__count', {})],
  resource: (await client.readResource({ uri })).contents[0].uri === uri,
  prompt: (await client.getPrompt({ name: 'simple-prompt' })).messages[0].role,
  steps,
}));
await client.close();`;

const berth = new Gateway({ BERTH_IMAGE: process.env.BERTH_TEST_FULL_IMAGE });
const keyed = await Remote.start({ era: 'modern', key: SECRETS.header });
const granted = await Remote.start({ oauth: true });
after(() => berth.close().finally(() => [keyed, granted].map((remote) => remote.close())));

await berth.output(
  'mcp',
  'add',
  'everything',
  '--yes',
  '--command',
  process.execPath,
  '--args',
  EVERYTHING,
  '--env',
  'API_TOKEN=${token}',
);
await berth.setSecret('mcp:everything:token', SECRETS.variable);
await berth.addRemote('keyed', keyed.url, '--header', 'X-Api-Key: ${api-key}');
await berth.setSecret('mcp:keyed:api-key', SECRETS.header);
await berth.addRemote('granted', granted.url);
assert.equal((await berth.authorize(['mcp', 'auth', 'granted'])).code, 0);
const { workspace } = await berth.json(
  'workspace',
  'create',
  'main',
  '--network',
  'none',
  '--static-mcp',
  'everything,keyed,granted',
);
const session = await berth.connect();
const repo = join(berth.dataDir, 'workspaces', workspace.id, 'repo');

function install(name) {
  const from = join('node_modules', name);
  cpSync(from, join(repo, from), { recursive: true });
  Object.keys(
    JSON.parse(readFileSync(join(from, 'package.json'), 'utf8')).dependencies ?? {},
  ).forEach(install);
}

test('the official client uses three kinds of server from inside, where no secret is', async () => {
  install('@modelcontextprotocol/client');
  writeFileSync(join(repo, 'use.mjs'), PROGRAM);
  for (const [round, mode] of ['auto', 'legacy'].entries()) {
    const seen = JSON.parse(await session.sh(`node use.mjs ${mode} | tee ${mode}.json`));
    assert.equal(seen.echo, 'Echo: héllo');
    assert.deepEqual(seen.counts, [`${round + 1}`, `${round + 1}`]);
    assert.deepEqual([seen.resource, seen.prompt, seen.steps.slice(0, 2)], [true, 'user', [1, 2]]);
    assert.match(seen.environment, /"API_TOKEN": "\*+"/);
    assert.deepEqual(
      seen.tools.filter((name) => /^(mcp-|workspace_|file_|job_)/.test(name)),
      ['mcp-tools', 'mcp-exec'],
    );
  }

  const container = await berth.container({ workspace });
  const everything =
    'cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; tar -c /workspace/*.json /home /etc /run /tmp';
  const { stdout } = await run('docker', ['exec', container, 'sh', '-c', everything]);
  const found = stdout + (await docker('inspect', container));
  assert.match(found, /MCP_GATEWAY_URL|Echo: héllo/);
  for (const secret of [...Object.values(SECRETS), ...granted.issued])
    assert.ok(!found.includes(secret));
});

test('a static workspace has no discovery, also after the last unload and a restart', async () => {
  assert.match(
    await session.refusal('workspace_create', { name: 'other', static_mcp: ['absent'] }),
    /no MCP server "absent"/,
  );
  assert.match(
    await session.refusal('workspace_create', { name: 'main', static_mcp: [] }),
    /different static_mcp/,
  );
  for (const name of ['everything', 'keyed', 'granted']) await berth.output('mcp', 'unload', name);

  const request = '{"jsonrpc":"2.0","id":1,"method":"tools/list"}';
  const list = `curl -s $MCP_GATEWAY_URL -d '${request}'`;
  await berth.output('stop');
  const container = await berth.container({ workspace });
  await until(async () =>
    /controller is not connected/.test(
      await docker('exec', container, 'sh', '-c', 'curl -s http://127.0.0.1:18789/mcp'),
    ),
  );
  await berth.restart();
  assert.deepEqual(
    JSON.parse(await session.sh(list)).result.tools.map(({ name }) => name),
    ['mcp-tools', 'mcp-exec'],
  );
  assert.match(await session.refusal('mcp-add', { name: 'keyed' }), /fixed when it was created/);
  assert.match(await session.refusal('mcp-find', { query: '*' }), /fixed when it was created/);
});

test('a call that waits for a server outlasts a recreation', async () => {
  await berth.output('mcp', 'add', 'mute', '--yes', '--command', 'sleep', '--args', '600');
  for (const name of ['keyed', 'mute']) await berth.output('mcp', 'load', name);
  const listing = session.refusal('mcp-tools', { server: 'mute' });
  await until(async () => /starting/.test(await berth.output('mcp', 'inspect', 'mute')));
  await session.finish('workspace_recreate_runtime');
  await berth.output('mcp', 'rm', 'mute');
  assert.match(await listing, /mute is not attached/);
  await berth.output('mcp', 'unload', 'keyed');
});

test('a server that is used during the shutdown still stops with the workspace', async (t) => {
  await berth.addStdio('late');
  t.after(() => berth.cli(['mcp', 'rm', 'late']));
  await berth.output('mcp', 'load', 'late');
  const script = `import http.client, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
gateway = http.client.HTTPConnection('127.0.0.1', 18789)
def call():
    gateway.request('POST', '/mcp', '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"pid"}}')
    return gateway.getresponse().read()
call()
open('ready', 'w')
signal.sigwait([signal.SIGTERM])
open('answer', 'wb').write(call())`;
  writeFileSync(join(repo, 'late.py'), script);
  await session.exec('exec python3 late.py', { wait_seconds: 0 });
  await until(() => existsSync(join(repo, 'ready')));
  await session.finish('workspace_stop');
  const pid = textOf(JSON.parse(readFileSync(join(repo, 'answer'), 'utf8')).result);
  assert.match(await berth.output('mcp', 'inspect', 'late'), /state +idle/);
  await until(() => !existsSync(`/proc/${pid}`));
  await session.sh('true');
});

test('--local runs the image of a server.json on the engine, until the workspace stops', async (t) => {
  const name = `berth-mcp-${workspace.id}`;
  const script = `import { createInterface as lines } from 'node:readline';
    console.error('started with', process.env.DB_PASS);
    const capabilities = { tools: {} }, tools = [{ name: 'where', inputSchema: { type: 'object' } }];
    const content = [{ type: 'text', text: process.env.GREETING + ' ' + process.env.HOSTNAME }];
    const result = { supportedVersions: ['2026-07-28'], capabilities, tools, content };
    for await (const line of lines(process.stdin)) console.log(JSON.stringify({ jsonrpc: '2.0', id: JSON.parse(line).id, result }));`;
  await docker('create', '--name', name, '--entrypoint', 'node', process.env.BERTH_TEST_FULL_IMAGE);
  await docker('commit', name, `${name}:1.0`);
  t.after(() => docker('rm', name).then(() => docker('rmi', `${name}:1.0`)));
  const oci = {
    registryType: 'oci',
    identifier: name,
    version: '1.0',
    environmentVariables: [{ name: 'GREETING', default: 'hello from' }, { name: 'DB_PASS' }],
    packageArguments: [
      { name: '--input-type', value: 'module' },
      { name: '--eval', value: script },
    ],
  };
  const manifest = join(berth.root, 'server.json');
  writeFileSync(
    manifest,
    JSON.stringify({ packages: [{ registryType: 'npm', identifier: 'x' }, oci] }),
  );
  await berth.output('mcp', 'add', 'boxed', '--local', '--url', manifest, '--yes');
  await berth.setSecret('mcp:boxed:DB_PASS', 'not-for-the-log');
  await berth.output('mcp', 'load', 'boxed');

  const where = async () => /^hello from (\w{12})$/.exec(textOf(await session.raw('mcp-exec', { name: 'where' })))[1];
  const first = await where();
  const gateway = childrenOf(berth.pid).map(Number).map(describe).find((child) => child?.name === 'berth-gateway');
  await kill(gateway, ({ parent }) => parent === berth.pid);
  const id = await where();
  assert.notEqual((await run('docker', ['inspect', first])).code, 0, "a container ends with the gateway's process");
  assert.equal(
    await docker('inspect', '--format', '{{.HostConfig.Privileged}} {{.State.Running}}', id),
    'false true',
  );
  const logged = await until(() => /started with.*/.exec(readFileSync(join(berth.dataDir, 'berth.log'), 'utf8')));
  assert.equal(logged[0], 'started with ***');
  await session.finish('workspace_stop');
  await until(async () => (await run('docker', ['inspect', id])).code !== 0);
});
