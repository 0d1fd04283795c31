// The released Berth makes workspaces of every kind and is killed. This one takes over, and upgrades them.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { IMPORT_TINY_IMAGE } from '../e2e/support/berth.js';
import { textOf } from '../e2e/support/gateway.js';
import { GitHost } from '../e2e/support/git-host.js';
import { docker, eventually, run } from '../e2e/support/host.js';
import { freePorts } from '../e2e/support/tcp.js';
import { installPackage, OLD_PROGRAM, Upgradable } from './support/versions.js';

const SECRET = 'a-secret-of-the-release';
const MASKED = '*'.repeat(SECRET.length); // how the gateway shows the secret, and nothing else
const NAMES = ['volume', 'shop', 'hardened', 'stopped', 'destroyed'];

const host = await GitHost.start('a token for the tests');
const url = await host.create('acme/shop');
await host.commit('acme/shop', { README: 'main' });
await host.commit('acme/shop', { README: 'next' }, 'next');

const berth = new Upgradable(host);
berth.env.BERTH_STORAGE = 'volume';
await berth.output('workspace', 'create', 'volume', '--memory', '1g');
await berth.output('stop');
delete berth.env.BERTH_STORAGE;

const client = await berth.connect();
const shop = client.in('shop');
for (const name of ['fixed', 'loaded', 'added']) {
  await berth.addStdio(name, ['legacy', `from_${name}`], '--env', 'KEY=${key}');
  await berth.setSecret(`mcp:${name}:key`, SECRET);
}
await berth.output('workspace', 'create', 'shop', '--repository-url', url, '--branch', 'next', '--static-mcp', 'fixed');
await berth.output('workspace', 'create', 'hardened', '--profile', 'hardened', '--network', 'none');
for (const name of ['stopped', 'destroyed']) await berth.output('workspace', 'create', name);
for (const name of NAMES) await client.in(name).sh(`echo ${name} | tee note ~/note`);
await berth.output('workspace', 'stop', 'stopped');
await berth.output('workspace', 'destroy', 'destroyed');
await berth.output('mcp', 'load', 'loaded', '--sandbox', 'volume', '--tools', 'from_*');
await client.in('hardened').call('mcp-add', { name: 'added' });

await shop.sh(installPackage('hello'));
await shop.sh(`${IMPORT_TINY_IMAGE} && docker run --rm --network none -v kept:/kept tiny sh -c 'echo nested >/kept/file'`);
await shop.finish('service_start', { name: 'web', command: 'busybox httpd -f -p 8080 -h /workspace', ready_port: 8080 });
const hostPort = await freePorts();
await shop.call('port_expose', { port: 8080, host_port: hostPort });
const job = await shop.exec('echo before; read word; echo "after $word"', { open_stdin: true, until_output: 'before' });

const containers = async () => docker('ps', '--all', '--filter', `label=berth.controller=${await berth.instance()}`, '--format', '{{.ID}} {{.State}}');
const stored = async () => ({
  workspaces: await berth.json('workspace', 'list', '--all'),
  ports: await berth.json('ports', 'shop'),
  secrets: await berth.json('secret', 'ls'),
  containers: await containers(),
  token: (await berth.json('status')).token,
});
const before = await stored();
const trailBefore = await berth.trail();
await berth.killWithSpool(client);
berth.install();
await berth.restart();

const page = async () => (await fetch(`http://127.0.0.1:${hostPort}/note`)).text();
const readNotes = (name) => client.in(name).sh('cat note ~/note');
const nestedFile = () => shop.sh('docker run --rm --network none -v kept:/kept tiny cat /kept/file');
const agents = async () => JSON.parse((await berth.cli(['doctor', '--json'])).stdout).find(({ check }) => check === 'agents');

async function secretSeenFromInside() {
  const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name: 'environment', arguments: {} } });
  const reply = await shop.sh('curl -sS -H "Content-Type: application/json" -H "Accept: application/json, text/event-stream" -d @- $MCP_GATEWAY_URL', { stdin: body });
  return JSON.parse(textOf(JSON.parse(/\{.*\}/.exec(reply)[0]).result)).env.KEY;
}

test('every record is as it was, and no container is touched', async () => {
  assert.deepEqual(before.workspaces.map(({ name }) => name).sort(), NAMES.toSorted());
  // The release's list has no profile. What it left running has no boundary yet.
  const profiles = { volume: 'privileged', shop: 'privileged', hardened: 'hardened', stopped: 'workstation', destroyed: 'workstation' };
  for (const workspace of before.workspaces) workspace.profile = profiles[workspace.name];
  assert.deepEqual(await stored(), before);
});

test('the audit trail is whole, with what was only in the spool', async () => {
  const trail = await berth.trail();
  assert.deepEqual(trail.slice(0, trailBefore.length), trailBefore);
  assert.ok(trail.slice(trailBefore.length).some(({ tool, who }) => tool === 'workspace_list' && who === 'http'));
});

test('an old workstation serves commands, files and the job that it was running', async () => {
  for (const name of ['volume', 'shop', 'hardened']) assert.equal(await readNotes(name), `${name}\n${name}`);
  assert.equal(await client.in('hardened').sh('id -u'), '1000');
  await shop.call('file_write', { path: 'new.txt', content: 'one\n' });
  await shop.call('file_edit', { path: 'new.txt', old_text: 'one', new_text: 'two' });
  assert.equal((await shop.call('file_read', { path: 'new.txt' })).content, 'two\n');

  const { jobId } = job;
  await shop.call('job_input', { job_id: jobId, text: 'upgrade\n' });
  assert.equal((await shop.finish('job_wait', { job_id: jobId })).exitCode, 0);
  assert.equal(await berth.output('logs', 'shop', jobId), 'before\nafter upgrade');
});

test('files are copied into an old workstation and out of it', async () => {
  fs.writeFileSync(join(berth.root, 'input', 'given'), 'given');
  await berth.output('cp', join(berth.root, 'input', 'given'), 'shop:/tmp/copied');
  await shop.finish('file_import', { source: 'given', path: '/tmp/imported', overwrite: true });
  assert.equal(await shop.sh('cat /tmp/copied /tmp/imported'), 'givengiven');
  await shop.finish('file_export', { path: 'note' });
  await berth.output('cp', 'shop:note', join(berth.root, 'copied'));
  assert.equal(fs.readFileSync(join(berth.root, 'copied'), 'utf8'), 'shop\n');
});

test('an old workstation pulls and pushes its branch', async () => {
  await host.commit('acme/shop', { theirs: 'theirs' }, 'next');
  await shop.finish('git_fetch');
  assert.equal(await shop.sh('git pull -q && cat theirs'), 'theirs');
  await shop.finish('git_commit', { message: 'After the upgrade' });
  await shop.finish('git_push');
  assert.equal(await host.git('acme/shop', 'show', 'next:note'), 'shop');
});

test("an old workstation's port and MCP servers answer", async () => {
  assert.equal(await page(), 'shop\n');
  assert.equal(await secretSeenFromInside(), MASKED);
  assert.match(await shop.refusal('mcp-add', { name: 'loaded' }), /were fixed when it was created/);

  const volume = client.in('volume');
  assert.deepEqual((await volume.call('workspace_status')).mcp, { mode: 'dynamic', attached: ['loaded'] });
  assert.match(textOf(await volume.raw('mcp-exec', { name: 'from_loaded' })), /^from_loaded of \d+$/);
  assert.match(await volume.refusal('mcp-exec', { name: 'environment' }), /environment/);
});

test("a server that an assistant attached stays, and to attach it elsewhere takes the owner's consent", async () => {
  assert.match(textOf(await client.in('hardened').raw('mcp-exec', { name: 'from_added' })), /^from_added of \d+$/);
  assert.match(await client.in('volume').refusal('mcp-add', { name: 'added' }), /berth mcp set added --dynamic/);
});

test('what an old agent does not know is refused by its version, and not sent', async () => {
  const tooOld = (what) => `the agent in shop is too old for ${what}; the owner must run \`berth workspace upgrade\`, or use workspace_recreate_runtime for a fresh system`;
  assert.equal(await shop.refusal('file_write', { path: 'latin', content: 'é', charset: 'latin1' }), tooOld('charset'));
  assert.equal(await shop.refusal('git_commit', { message: 'Some', paths: ['note'] }), tooOld('paths'));
  assert.equal(await shop.refusal('git_diff', { base: 'HEAD' }), tooOld('base'));
  await shop.sh('test ! -e latin');
});

test('doctor names the old agents', async () => {
  assert.match(JSON.stringify(await agents()), /volume \(0\.1\.0\), shop \(0\.1\.0\), hardened \(0\.1\.0\).*berth workspace upgrade/);
});

test('an upgrade brings the new agent, and keeps files, packages, services and Docker data', async () => {
  const states = async () => (await berth.json('workspace', 'list', '--all')).map(({ name, status }) => `${name} ${status}`);
  const statesBefore = await states();
  await berth.output('workspace', 'upgrade');
  assert.deepEqual(await states(), statesBefore);

  await berth.output('workspace', 'restore', 'destroyed');
  for (const name of NAMES) {
    assert.equal(await readNotes(name), `${name}\n${name}`);
    await client.in(name).call('file_write', { path: 'latin', content: 'é', charset: 'latin1' });
  }
  assert.match(JSON.stringify(await agents()), /5 running, of version/);
  assert.equal(await eventually(page), 'shop\n');
  assert.equal(await shop.sh('cat /usr/share/hello'), 'installed');
  assert.equal(await nestedFile(), 'nested');
  assert.equal(await secretSeenFromInside(), MASKED);
});

test('the release refuses the migrated database, and leaves it and the workstations alone', async () => {
  await berth.output('stop');
  const state = async () => [fs.readFileSync(join(berth.dataDir, 'berth.db')), await containers()];
  const migrated = await state();
  const { code, stderr } = await run(OLD_PROGRAM, ['serve'], { env: berth.env });
  assert.equal(code, 1);
  assert.match(stderr, /berth\.db has schema version \d+, and this Berth knows up to 6; upgrade Berth/);
  assert.deepEqual(await state(), migrated);
});
