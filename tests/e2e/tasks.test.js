// task_run: a command in a container of its own, which hands back files and is always removed.
import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { test } from 'node:test';
import { newBerth } from './support/berth.js';
import { docker, output, run, until } from './support/host.js';

const { BERTH_TEST_BASE_IMAGE, BERTH_TEST_SANDBOX_IMAGE } = process.env;
const berth = newBerth({
  BERTH_ALLOWED_IMAGES: `${BERTH_TEST_BASE_IMAGE},${BERTH_TEST_SANDBOX_IMAGE}`,
});
const session = await berth.connect();
const instance = await output('sqlite3', [
  join(berth.dataDir, 'berth.db'),
  'SELECT instance FROM controller',
]);

const workstation = await berth.container(
  await session.finish('workspace_create', { profile: 'hardened' }),
);

/** The id of any container that a task has. */
async function containers() {
  const ids = await docker(
    'ps',
    '--all',
    '--quiet',
    '--filter',
    `label=berth.controller=${instance}`,
  );
  return ids.replace(workstation, '').trim();
}

/** A task's answer does not wait for this. */
const removed = () => until(async () => (await containers()) === '');
const contents = ({ files }) =>
  Object.fromEntries(files.map((path) => [basename(path), fs.readFileSync(path, 'utf8')]));

/** Resolves once a task's command has made /tmp/ready. */
const ready = () =>
  until(
    async () =>
      (await run('docker', ['exec', await containers(), 'test', '-e', '/tmp/ready'])).code === 0,
  );

test('a .docx report made from files and inputs arrives intact', async () => {
  fs.mkdirSync(join(berth.root, 'input/sales'));
  fs.writeFileSync(join(berth.root, 'input/sales/q1.csv'), 'Zürich,40\n東京,2\n');
  const script = `import csv, docx
rows = list(csv.reader(open("sales/q1.csv", encoding="utf-8")))
report = docx.Document()
report.add_paragraph(f"{rows[0][0]} and {rows[1][0]}: {sum(int(row[1]) for row in rows)}")
report.save("/output/report.docx")
`;
  const result = await session.finish('task_run', {
    command: 'python3 src/report.py && sha256sum </output/report.docx',
    image: BERTH_TEST_SANDBOX_IMAGE,
    files: [{ path: 'src/report.py', content: script }],
    inputs: ['sales/q1.csv'],
  });
  assert.equal(result.exitCode, 0, result.stderr);
  const [report] = result.files;
  assert.equal(dirname(dirname(report)), join(berth.root, 'output'));
  assert.equal(
    createHash('sha256').update(fs.readFileSync(report)).digest('hex'),
    result.stdout.slice(0, 64),
  );
  const read =
    'import sys, zipfile; sys.stdout.buffer.write(zipfile.ZipFile(sys.argv[1]).read("word/document.xml"))';
  assert.match(await output('python3', ['-c', read, report]), /Zürich and 東京: 42/);
  await removed();
  assert.equal((await session.call('workspace_list')).length, 1);
});

test('any allowed image runs unprivileged, offline, with no host folder, and a failure hands back files', async () => {
  const result = await session.finish('task_run', {
    image: BERTH_TEST_BASE_IMAGE,
    command: `id -u; grep -E 'CapEff|NoNewPrivs' /proc/self/status; ls /sys/class/net; touch /etc/x
      stat -f -c %T /output /workspace; echo partial >/output/log; ln -s /etc/passwd /output/link; exit 3`,
  });
  assert.equal(result.exitCode, 3);
  assert.match(result.stdout, /^[1-9]\d*\nCapEff:\t0+\nNoNewPrivs:\t1\nlo\ntmpfs\ntmpfs\n$/);
  assert.match(result.stderr, /Read-only file system/);
  assert.deepEqual(contents(result), { log: 'partial\n' });
  assert.equal(result.skipped[0].path, 'link');
});

test('a timeout hands back files, and two tasks do not share a folder', async () => {
  const slow = (word) =>
    session.finish('task_run', {
      command: 'echo begun; sleep 600',
      files: [{ path: '/output/same.txt', content: word }],
      timeout_seconds: 0.5,
    });
  const results = await Promise.all([slow('one'), slow('two')]);
  assert.deepEqual(results.map(contents), [{ 'same.txt': 'one' }, { 'same.txt': 'two' }]);
  for (const { timedOut, cause } of results) assert.deepEqual([timedOut, cause], [true, 'timeout']);
  await removed();
});

test('what the owner has not allowed is refused, and leaves nothing', async () => {
  const refuse = (args) => session.refusal('task_run', { command: 'true', ...args });
  assert.match(await refuse({ image: 'other:1' }), /BERTH_ALLOWED_IMAGES/);
  assert.match(await refuse({ inputs: ['../data/berth.db'] }), /outside the input folder/);
  assert.match(
    await refuse({ files: [{ path: '/etc/x', content: '' }] }),
    /command was not run.*Read-only/,
  );
  await removed();
});

test('a task outlives its call, is found by its job id, and hands back files when stopped', async () => {
  const hangUp = new AbortController();
  const command = 'echo early >/output/so-far; touch /tmp/ready; sleep 600';
  const call = session.raw('task_run', { command }, { signal: hangUp.signal });
  await ready();
  hangUp.abort();
  await assert.rejects(call);

  const { jobId } = await until(
    async () => (await session.call('workspace_status')).controllerJobs?.[0],
  );
  assert.equal((await session.call('job_wait', { job_id: jobId, wait_seconds: 0 })).running, true);
  const stopped = await session.finish('job_stop', { job_id: jobId });
  assert.equal(stopped.cause, 'stopped');
  assert.deepEqual(contents(stopped), { 'so-far': 'early\n' });
  await removed();
});

test('the container removes itself when the controller is killed', async () => {
  const call = berth.cli([
    'call',
    'task_run',
    JSON.stringify({ command: 'touch /tmp/ready; sleep 600' }),
  ]);
  await ready();
  await berth.kill();
  assert.equal((await call).code, 1);
  await removed();
});
