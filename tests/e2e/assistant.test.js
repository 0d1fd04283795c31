// Three everyday tasks on the default image, each in the fewest calls that tools/list leads to.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { IMPORT_TINY_IMAGE, newWorkstation } from './support/berth.js';

const image = process.env.BERTH_TEST_FULL_IMAGE;
const { berth, session } = await newWorkstation(
  {},
  { BERTH_IMAGE: image, BERTH_SCRATCH_IMAGE: image },
);
const { tools } = await session.client.listTools();
const listed = (name) => tools.find((tool) => tool.name === name);

test('a Python repository is fixed, verified and committed, less its by-products', async () => {
  await session.sh('git init -q py && echo "def test_sum(): assert 1 + 1 == 3" >py/test_sum.py');
  const failing = await session.finish('project_verify', { cwd: 'py' });
  assert.match(failing.results[0].stdout, /FAILED test_sum.py::test_sum/);
  assert.equal(failing.note, undefined);

  // Of another length, since Python's cache misses a change of the same size within one second.
  await session.call('file_edit', { path: 'py/test_sum.py', old_text: '3', new_text: '2.0' });
  assert.equal((await session.finish('project_verify', { cwd: 'py' })).success, true);
  await session.finish('git_commit', { cwd: 'py', message: 'Correct the sum' });
  assert.equal(await session.sh('test -d py/__pycache__ && git -C py ls-files'), 'test_sum.py');
});

test("project_verify's package managers are there, and fetch themselves", async () => {
  for (const manager of ['pnpm', 'yarn']) {
    const { stderr } = await session.exec(manager, { env: { COREPACK_ENABLE_NETWORK: '0' } });
    assert.match(stderr, /Network access disabled/);
  }
});

test('a published port is ready only once the server in its container listens', async () => {
  await session.sh(`${IMPORT_TINY_IMAGE} && mkdir -p /tmp/db && mkfifo /tmp/db/gate &&
    sqlite3 /tmp/db/rows.db 'CREATE TABLE t AS SELECT 6'`);
  const other = await session.exec('docker run -d --stop-timeout 0 -p 5001:80 tiny httpd -f');
  const slow = 'sh -c "echo waiting; cat /db/gate; httpd -f -h /db"';
  const command = `docker run --rm --init -v /tmp/db:/db -p 5000:80 tiny ${slow}`;
  const starting = session.call('service_start', { name: 'db', command, ready_port: 5000 });
  const watcher = await session.exec('until ss -Hltn sport 5000 | grep .; do sleep 0.02; done');

  const portOpen = async (job, port, seconds) =>
    (await session.call('job_wait', { job_id: job.jobId, until_port: port, wait_seconds: seconds }))
      .portOpen;
  assert.equal(await portOpen(other, 5001, 45), true, 'another container listens on the same inner port');
  assert.equal(await portOpen(other, 5000, 0), false);
  assert.equal(await portOpen(watcher, 5001, 0), false, 'it is older than this job');
  assert.equal((await session.call('workspace_status')).services[0].state, 'starting');

  await session.sh('echo >/tmp/db/gate');
  assert.equal((await starting).state, 'running');
  assert.equal(await session.sh('curl -fsO 127.0.0.1:5000/rows.db; sqlite3 rows.db "SELECT * FROM t"'), '6');
});

test('a page is pictured as workspace_exec describes, with the reasons why it is broken', async () => {
  const content = '<img src="gone.png"><script>console.error("no\\n data"); draw()</script>';
  await session.call('file_write', { path: 'broken.html', content });
  const [, usage] = listed('workspace_exec').description.match(/`(screenshot .*)`/);
  const { exitCode, stderr } = await session.exec(usage.replace('URL', 'broken.html'));
  assert.equal(exitCode, 0);
  assert.deepEqual(stderr.trim().split('\n').sort(), [
    'page: Failed to load resource: net::ERR_FILE_NOT_FOUND (file:///workspace/gone.png)',
    'page: no data (file:///workspace/broken.html)',
    'page: uncaught ReferenceError: draw is not defined',
  ]);
  assert.equal((await session.raw('file_read', { path: 'FILE.png' })).content[1].type, 'image');
  await session.sh('for lang in ja ko zh-cn; do fc-list :lang=$lang | grep -q . || exit; done');
});

test("a chart of the user's file takes two calls, although a workspace exists", async () => {
  writeFileSync(join(berth.root, 'input', 'Sales 2025.csv'), 'month,revenue\nJan,10\nFeb,12\n');
  const [, sandbox] = listed('file_import').description.match(/execute_code.*workspace_id "(\w+)"/);
  await session.finish('file_import', { workspace_id: sandbox, source: 'Sales 2025.csv' });
  const code = `import pandas
pandas.read_csv("Sales 2025.csv").plot.bar(x="month").figure.savefig("/output/sales.png")`;
  const { content } = await session.raw('execute_code', { language: 'python', code });
  assert.ok(content.some(({ type }) => type === 'image'));
  const [, path] = content.at(-1).text.match(/Handed over to the user:\n(.*)/);
  assert.equal(readFileSync(path).toString('latin1', 1, 4), 'PNG');
});

test("a job's tools do not ask for its workspace, and do not mind being told", async () => {
  const { jobId } = await session.exec('exit 3');
  for (const name of ['job_wait', 'job_input', 'job_stop']) {
    assert.ok(!('workspace_id' in listed(name).inputSchema.properties));
    assert.equal((await session.call(name, { job_id: jobId, workspace_id: 'default' })).exitCode, 3);
  }
});
