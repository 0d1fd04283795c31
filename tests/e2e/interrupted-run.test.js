// A test run that is cut short leaves nothing that could disturb the next, and harms no other.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import os from 'node:os';
import { test } from 'node:test';
import { newWorkstation } from './support/berth.js';
import { docker, output, until } from './support/host.js';
import { isAlive } from './support/processes.js';

const { session: bystander } = await newWorkstation();
const folder = fs.mkdtempSync(`${os.tmpdir()}/r`);
const support = new URL('./support/', import.meta.url);

fs.writeFileSync(`${folder}/passes.mjs`, "import { test } from 'node:test'; test('passes', () => {});");
fs.writeFileSync(
  `${folder}/hangs.mjs`,
  `import fs from 'node:fs';
   import { newWorkstation } from '${support}berth.js';
   import { docker, output } from '${support}host.js';

   const { berth, container, status } = await newWorkstation({}, { BERTH_STORAGE: 'volume' });
   const network = await docker('network', 'create', 'test-' + status.workspace.id);
   const plain = await docker('run', '--detach', process.env.BERTH_TEST_BASE_IMAGE, 'sleep', 'infinity');
   await output('mount', ['-t', 'tmpfs', 'small', berth.env.BERTH_INPUT_DIR]);
   const made = { pids: [process.pid, berth.pid], containers: [container, plain], network, id: status.workspace.id };
   fs.writeFileSync('${folder}/new', JSON.stringify({ ...made, root: berth.root }));
   fs.renameSync('${folder}/new', '${folder}/made');
   setInterval(() => {}, 1000);`,
);

const options = { env: { ...process.env, TMPDIR: folder }, stdio: 'ignore' };
const start = (file) => spawn(process.execPath, ['tools/runner/main.js', `${folder}/${file}`], options);

async function interrupt(signal) {
  fs.rmSync(`${folder}/made`, { force: true });
  const runner = start('hangs.mjs');
  await until(() => fs.existsSync(`${folder}/made`));
  const made = JSON.parse(fs.readFileSync(`${folder}/made`, 'utf8'));

  try {
    assert.deepEqual(await once(start('passes.mjs'), 'exit'), [0, null]);
    assert.deepEqual(await leftOf(made), EVERYTHING, 'a run that is alive is left alone');
  } finally {
    runner.kill(signal);
    await once(runner, 'exit');
  }
  return made;
}

const EVERYTHING = { processes: 2, containers: 2, volumes: 4, networks: 1, mounts: 1, folders: 1 };
const NOTHING = { processes: 0, containers: 0, volumes: 0, networks: 0, mounts: 0, folders: 0 };

async function leftOf({ pids, containers, network, id, root }) {
  const count = (listing, words) => listing.split('\n').filter((line) => words.some((word) => line.includes(word))).length;
  return {
    processes: pids.filter(isAlive).length,
    containers: count(await docker('ps', '--all', '--quiet', '--no-trunc'), containers),
    volumes: count(await docker('volume', 'ls', '--quiet'), [id]),
    networks: count(await docker('network', 'ls', '--quiet', '--no-trunc'), [network]),
    mounts: count(await output('findmnt', ['--list']), [root]),
    folders: Number(fs.existsSync(root)),
  };
}

test('after Ctrl-C nothing is left', async () => {
  assert.deepEqual(await leftOf(await interrupt('SIGINT')), NOTHING);
});

test('what a killed run left is gone before the next one starts', async () => {
  const made = await interrupt('SIGKILL');
  assert.deepEqual(await leftOf(made), EVERYTHING);
  assert.deepEqual(await once(start('passes.mjs'), 'exit'), [0, null]);
  assert.deepEqual(await leftOf(made), NOTHING);
});

test("another run's workstation has not noticed", async () => {
  const { stdout, notice } = await bystander.exec('echo here');
  assert.deepEqual([stdout, notice], ['here\n', undefined]);
});
