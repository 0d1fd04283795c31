// `make up` and `make down`, on the test engine, with a scratch data folder and port. The names below
// have the runner prepare what is slow: BERTH_TEST_RELEASE_BIN, BERTH_TEST_FULL_IMAGE.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';
import { newBerth } from '../e2e/support/berth.js';
import { docker, run } from '../e2e/support/host.js';
import { Session } from '../e2e/support/session.js';

const berth = newBerth({ BERTH_IMAGE: undefined });

async function make(target, settings = {}) {
  const { code, stdout, stderr } = await run('make', [target], { env: { ...berth.env, ...settings } });
  return { code, stdout, output: stdout + stderr };
}

// Connects as the output says to.
async function exec(stdout, command) {
  const session = await Session.connect({ url: stdout.match(/http:\S+\/mcp\S*/)[0] });
  return session.sh(command).finally(() => session.close());
}

let hostname;

test('make up shows a workstation at work, and how to connect', async () => {
  await run('docker', ['image', 'rm', '--force', 'berth-workstation']);
  const { code, stdout, output } = await make('up');
  assert.equal(code, 0, output);
  for (const shown of [
    /^uid=0\(root\)/m,
    /^Linux .* GNU\/Linux$/m,
    /^v22\./m,
    /^Python 3\./m,
    /^uv \d/m,
    /^Server:/m,
    /^Docker Compose version/m,
    /^Hello from a nested container$/m,
    /^\$ apt-get update/m,
  ]) {
    assert.match(stdout, shown);
  }
  assert.match(output, /trying the boundary\n +workstation: a user namespace/);
  assert.match(output, /Kubernetes tools follow in the background/);
  assert.ok(output.split('\n').filter((line) => /^(#\d|==>)/.test(line)).length < 15, output);
  const stdio = JSON.parse(stdout.match(/\{"mcpServers".*/)).mcpServers.berth;
  assert.equal(stdio.env.BERTH_DATA_DIR, berth.dataDir);
  assert.deepEqual(stdio.args, ['stdio']);
  fs.accessSync(stdio.command, fs.constants.X_OK);
  hostname = await exec(stdout, 'hostname | tee work.txt');
  assert.notEqual(hostname, '');
});

test("the controller completes the image, and that workstation gets the heavy parts", async () => {
  assert.match(await berth.output('exec', 'default', 'javac -version'), /^javac 21\./m);
  assert.equal(await docker('image', 'inspect', '--format', '{{index .Config.Labels "berth.starter"}}', 'berth-workstation'), '');
});

test('make down stops the workstation and the controller, but no engine that it found', async () => {
  const running = async () =>
    (await docker('ps', '--no-trunc', '--format', '{{.Mounts}}')).includes(berth.dataDir);
  assert.ok(await running());
  for (const { code, output } of [await make('down'), await make('down')]) {
    assert.equal(code, 0, output);
  }
  assert.ok(!(await running()));
  assert.equal((await berth.cli(['status', '--json'])).stdout.trim(), '{"running":false}');
});

test('make up again finds the work where it was', async () => {
  const { code, stdout, output } = await make('up');
  assert.equal(code, 0, output);
  assert.equal(await exec(stdout, 'cat work.txt'), hostname);
});

test('a DOCKER_HOST where nothing answers is named, with the fix', async () => {
  const { code, output } = await make('up', { DOCKER_HOST: `unix://${berth.root}/absent.sock` });
  assert.notEqual(code, 0);
  assert.match(output, /absent\.sock: start it, or unset DOCKER_HOST/);
});

test("the private engine's socket is its owner's alone", () => {
  const { mode } = fs.statSync(process.env.DOCKER_HOST.replace('unix://', ''));
  assert.equal(mode & 0o777, 0o600);
});
