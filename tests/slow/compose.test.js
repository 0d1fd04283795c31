// The controller in a container, driven as its owner would: through ./berth and published ports.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { bringOut, Project } from '../e2e/support/compose.js';
import { docker, until } from '../e2e/support/host.js';
import { exchange } from '../e2e/support/tcp.js';

const IMAGES = {
  controller: process.env.BERTH_TEST_CONTROLLER_IMAGE,
  workstation: process.env.BERTH_TEST_IMAGE,
};
const USER = 1234;
const DOCKER_GROUP = 4321;

async function withNothingButDocker(t) {
  const project = await Project.make(t, IMAGES);
  const created = JSON.parse(await project.berth('workspace', 'create', 'shop', '--json'));
  const { endpoint, token } = JSON.parse(await project.berth('status', '--json'));
  const url = `http://127.0.0.1:${await bringOut(project.port)}/mcp`;
  const session = await project.connect({ url, headers: { Authorization: `Bearer ${token}` } });

  await t.test('MCP is published on loopback, behind the token', async () => {
    assert.equal(created.workspace.storage, 'volume');
    assert.equal(endpoint, `http://127.0.0.1:${project.port}/mcp`);
    assert.equal((await fetch(url, { method: 'POST' })).status, 401);
    assert.equal(await session.sh('hostname'), 'shop');

    const { Publishers } = JSON.parse(await project.compose('ps', '--format', 'json', 'mcp'));
    assert.deepEqual([...new Set(Publishers.map(({ URL }) => URL))], ['127.0.0.1']);
  });

  await t.test('the wrapper passes words, input and the exit status on', async () => {
    const words = ['exec', 'shop', '--', 'sh', '-c', 'cat; echo "$0"; exit 7', 'a  $b'];
    const { code, stdout } = await project.cli(words, { input: 'typed\n' });
    assert.deepEqual([code, stdout], [7, 'typed\na  $b\n']);
  });

  await t.test('`connect` gives a command that works outside the container', async () => {
    const { command, args } = JSON.parse(await project.berth('connect', 'cursor')).mcpServers.berth;
    const client = await project.connect({ command, args, env: project.env, cwd: '/' });
    assert.equal(await client.sh('hostname'), 'shop');
  });

  await t.test("files go in and out under the owner's own paths", async () => {
    const input = join(project.home, 'Berth/input');
    const exported = join(project.home, 'Berth/output/shop/loud.txt');
    fs.writeFileSync(join(input, 'quiet.txt'), 'hello');
    assert.ok((await session.refusal('file_import', { source: 'absent' })).includes(`${input},`));
    await session.call('file_import', { source: join(input, 'quiet.txt') });
    await session.sh('tr a-z A-Z <quiet.txt >/output/loud.txt');
    assert.deepEqual((await session.call('file_export')).files, [exported]);
    assert.equal(fs.readFileSync(exported, 'utf8'), 'HELLO');
  });

  await t.test('a folder goes in and comes back, though the controller cannot see it', async () => {
    const cwd = join(project.home, 'my site');
    fs.mkdirSync(cwd);
    fs.writeFileSync(join(cwd, 'page'), 'mine\n');
    assert.match((await project.cli(['workspace', 'create', '--folder', '..'], { cwd })).stderr, /home folder/);
    for (const words of [['workspace', 'create', 'site', '--folder', '.'], ['run', 'shell', '--', '-c', 'echo theirs >>page'], ['pull', '--apply'], ['workspace', 'destroy', 'site']]) {
      const { code, stderr } = await project.cli(words, { cwd });
      assert.equal(code, 0, stderr);
    }
    assert.equal(fs.readFileSync(join(cwd, 'page'), 'utf8'), 'mine\ntheirs\n');
  });

  await t.test('an exposed port is a published one, also in the next container', async () => {
    const command = 'socat -t 60 TCP-LISTEN:3000,bind=127.0.0.1,fork EXEC:cat';
    await session.call('service_start', { name: 'echo', command, ready_port: 3000 });
    const place = await session.call('port_expose', { port: 3000 });
    assert.equal(place.url, `http://127.0.0.1:${project.port + 1}`);
    const outside = { hostPort: await bringOut(place.hostPort) };
    assert.equal(String(await exchange(outside, 'first')), 'first');
    const refusal = (args) => session.refusal('port_expose', { port: 3000, ...args });
    assert.match(await refusal({ host: '127.0.0.2' }), /appear on 127.0.0.1 only/);
    assert.match(await refusal({ host_port: 3000 }), /BERTH_PORT_RANGE/);

    await project.compose('down');
    const stdio = await project.connect({ command: project.wrapper, args: ['stdio'], env: project.env });
    assert.equal(await stdio.sh('cat quiet.txt'), 'hello');
    assert.equal(String(await exchange(outside, 'second')), 'second');
  });

  await t.test('a bad setting is shown, and not retried for ever', async () => {
    await project.berth('stop');
    project.configure({ BERTH_MEMORY: 'plenty' });
    const { code, stderr } = await project.cli(['status']);
    project.configure({ BERTH_MEMORY: '' });
    assert.equal(code, 1);
    assert.match(stderr, /BERTH_MEMORY.*plenty[^]*did not start/);
  });
}

/** The test engine's socket as a usual installation has it, for a group, in a folder of our own. */
async function groupSocket(t, project) {
  const path = join(project.root, 'docker.sock');
  const engine = process.env.DOCKER_HOST.replace('unix://', 'UNIX-CONNECT:');
  const listener = `UNIX-LISTEN:${path},fork,group=${DOCKER_GROUP},mode=660`;
  const relay = spawn('socat', ['-t', '60', listener, engine], { stdio: 'ignore' });
  t.after(() => relay.kill());
  await until(() => fs.statSync(path, { throwIfNoEntry: false })?.gid === DOCKER_GROUP);
  return path;
}

async function asAnotherUser(t) {
  const project = await Project.make(t, IMAGES);
  const data = join(project.root, 'data');
  for (const folder of [data, join(project.home, 'Berth/output')]) {
    fs.mkdirSync(folder, { recursive: true });
    fs.chownSync(folder, USER, USER);
  }
  project.env.BERTH_USER = `${USER}:${USER}`;
  project.env.BERTH_DOCKER_SOCKET = await groupSocket(t, project);
  const files = 'compose.yaml:compose.bind.yaml:images.json';
  project.configure({ COMPOSE_FILE: files, HOST_DATA_DIR: data });

  const { workspace } = await project.call('workspace_create');
  const folder = join(data, 'workspaces', workspace.id);
  const owner = (path) => fs.statSync(join(folder, path)).uid;
  const sh = (script) => project.berth('exec', 'default', '--', 'sh', '-ec', script);

  await t.test('git works inside, nothing is chowned, and exports are theirs', async () => {
    await sh('git init -q; echo a >root; echo b >other; chown 77 other; mkdir -m 700 ~/private');
    assert.equal((await project.call('git_commit', { message: 'First' })).exitCode, 0);
    await project.call('workspace_recreate_runtime');
    assert.equal(await sh('git clone -q . ~/private; git -C ~/private log --format=%s'), 'First');
    assert.deepEqual(['repo', 'repo/root', 'repo/other'].map(owner), [USER, 0, 77]);

    const { files: exported } = await project.call('file_export', { path: 'root' });
    assert.equal(fs.statSync(exported[0]).uid, USER);
  });

  await t.test('a wrong HOST_DATA_DIR is an error, never an empty workspace', async () => {
    await project.berth('stop');
    project.configure({ HOST_DATA_DIR: `${data}-typo` });
    assert.match((await project.cli(['workspace', 'list'])).stderr, /data-typo/);
    assert.equal(fs.existsSync(`${data}-typo`), false);

    // The right folder is mounted, but the engine is told of one that only looks like it.
    const lookalike = join(project.root, 'lookalike');
    for (const name of ['repo', 'home', 'docker', 'system']) {
      fs.mkdirSync(join(lookalike, 'workspaces', workspace.id, name), { recursive: true });
    }
    const services = { mcp: { environment: { HOST_DATA_DIR: lookalike } } };
    fs.writeFileSync(join(project.root, 'wrong.json'), JSON.stringify({ services }));
    project.configure({ COMPOSE_FILE: `${files}:wrong.json`, HOST_DATA_DIR: data });
    for (const verb of [['create', 'second'], ['recreate']]) {
      const { code, stderr } = await project.cli(['workspace', ...verb]);
      assert.equal(code, 1);
      assert.match(stderr, /set HOST_DATA_DIR/);
    }
    assert.equal(await sh('cat root'), 'a');
    await project.berth('stop');
    project.configure({ COMPOSE_FILE: files });
  });

  await t.test("prune removes root's files", async () => {
    await project.berth('workspace', 'destroy', 'default');
    await project.berth('workspace', 'prune', '--older-than', '0');
    assert.deepEqual(fs.readdirSync(join(data, 'workspaces')), []);
    assert.equal(await docker('ps', '-aq', '--filter', `label=berth.workspace=${workspace.id}`), '');
  });
}

describe('compose.yaml', { concurrency: 2 }, () => {
  test('with nothing but Docker', withNothingButDocker);
  test(`run by uid ${USER}, with workspaces in a folder`, asAnotherUser);
});
