// The audit trail: what is recorded, what is not, and what it survives.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { test } from 'node:test';
import { newBerth, newWorkstation } from './support/berth.js';
import { run, until } from './support/host.js';

const { berth, session, status } = await newWorkstation();

async function trail(controller, ...filters) {
  const lines = await controller.output('audit', '--json', ...filters);
  return lines ? lines.split('\n').map((line) => JSON.parse(line)) : [];
}
const latest = async (...filters) => (await trail(berth, '--limit', '1', ...filters))[0];

test('a call is recorded with who, when, arguments and outcome', async () => {
  const command = 'echo out; echo err >&2; exit 3';
  const before = Date.now();
  const { jobId } = await session.exec(command, { cwd: '/tmp' });
  await session.refusal('file_read', { path: 'absent' });

  const { id, sequence, startedAt, finishedAt, ...entry } = await latest('--changes');
  assert.ok(id > 0 && sequence > 0 && before <= Date.parse(startedAt) && startedAt <= finishedAt);
  assert.deepEqual(entry, {
    who: 'http', tool: 'workspace_exec', arguments: { command, cwd: '/tmp' },
    workspace: 'default', workspaceId: status.workspace.id,
    outcome: 'ok', exitCode: 3, timedOut: false, stdout: 'out\n', stderr: 'err\n', jobId,
  });
  assert.match((await latest('--tool', 'file_*')).error, /absent/);

  const history = await session.call('workspace_history');
  assert.deepEqual(history.map(({ tool }) => tool), ['workspace_create', 'workspace_exec']);
  assert.deepEqual(history[1], {
    id, workspaceId: status.workspace.id, tool: 'workspace_exec', command, startedAt, finishedAt,
    outcome: 'ok', exitCode: 3, timedOut: false, stdout: 'out\n', stderr: 'err\n', jobId,
  });
  const withReads = await session.call('workspace_history', { all: true, limit: 2 });
  assert.deepEqual(withReads.map(({ tool }) => tool), ['file_read', 'workspace_history']);
});

test("refusals and the owner's own changes are recorded", async () => {
  await fetch(berth.endpoint, { method: 'POST', body: '{}' });
  await assert.rejects(session.raw('admin_prune'));
  await session.refusal('workspace_create', { memory: '1t' });
  await berth.output('workspace', 'prune');
  await berth.output('exec', 'default', '--', 'echo', 'by hand');

  const entries = (await trail(berth)).filter(({ who }) => who !== 'workstation').slice(-5);
  assert.deepEqual(entries.map(({ who, outcome }) => `${who} ${outcome}`), ['http refused', 'http refused', 'http error', 'cli ok', 'cli ok']);
  assert.match(JSON.stringify(entries[4].arguments), /by hand/);
  assert.equal((await trail(berth, '--failed', '--who', 'cli')).length, 0);
});

test('secrets are masked, and sizes bounded', async () => {
  await session.exec(`echo ${berth.token}`, { env: { NPM_TOKEN: 'registry-credential' }, stdin: 'x'.repeat(100_000) });
  const entry = await latest();
  assert.deepEqual([entry.arguments.command, entry.arguments.env, entry.stdout], ['echo ***', { NPM_TOKEN: '***' }, '***\n']);
  assert.ok(JSON.stringify(entry).length < 20_000);

  const found = await run('grep', ['-rl', '-e', berth.token, '-e', 'registry-credential', berth.dataDir]);
  assert.equal(found.stdout, `${berth.dataDir}/token\n`);
});

test("a workstation's text reaches the owner with no control code and on one line", async () => {
  await session.exec('echo "\x1b]0;title\x07\u009b2J"\n2026-01-01T00:00:00Z  cli  forged');
  const shown = await berth.output('audit', '--limit', '1');
  assert.match(shown, /echo "\?\]0;title\?\?\?2J"\?2026/);
  assert.doesNotMatch(shown, /[\x00-\x1f\x7f-\x9f]/);
});

test('-f prints calls as they end', async (t) => {
  const follower = spawn(berth.program, ['audit', '-f', '--tool', 'workspace_exec', '-n', '1'], { env: berth.env });
  t.after(() => follower.kill() && once(follower, 'exit'));
  let printed = '';
  follower.stdout.on('data', (chunk) => (printed += chunk));
  await until(() => printed);
  await Promise.all([1, 2, 3].map((n) => session.sh(`echo followed ${n}`)));
  await until(() => printed.match(/exit 0 +echo followed \d\n/g)?.length === 3);
});

test('a killed controller loses no entry, and the end of a job outlives its workstation', async () => {
  await session.sh('mkfifo /tmp/go');
  const command = 'read line </tmp/go; echo last words; exit 7';
  session.raw('workspace_exec', { command }).catch(() => {});
  await until(async () => (await session.call('workspace_status')).jobs.length);
  await session.sh('echo acknowledged');
  await berth.kill();
  await berth.restart();
  const [interrupted, acknowledged] = await trail(berth, '--tool', 'workspace_exec', '--limit', '2');
  assert.deepEqual([interrupted.arguments.command, interrupted.outcome], [command, 'interrupted']);
  assert.equal(acknowledged.stdout, 'acknowledged\n');

  await session.sh('echo >/tmp/go');
  await until(async () => (await latest('--tool', 'job_ended')).exitCode === 7);
  await berth.output('stop'); // the agent tells the next controller again
  await berth.restart();
  await session.sh('true');
  await session.finish('workspace_destroy', { workspace_id: 'default' });
  const ends = await trail(berth, '--workspace', 'default', '--tool', 'job_ended');
  assert.deepEqual(ends.map(({ arguments: args, exitCode, stdout }) => [args.command, exitCode, stdout]), [["echo 'by hand'", 0, 'by hand\n'], [command, 7, 'last words\n']]);
});

test('old entries go, by count and by age', async (t) => {
  const small = newBerth({ BERTH_AUDIT_MAX_ROWS: '3' }, t);
  const client = await small.connect();
  for (let i = 0; i < 6; i++) await client.call('workspace_list');
  await small.output('stop');
  assert.deepEqual((await trail(small)).map(({ id }) => id), [4, 5, 6]);
  assert.deepEqual(await trail(small, '--since', '2999-01-01'), []);

  await small.output('stop');
  small.env.BERTH_AUDIT_RETENTION = '1ms';
  assert.deepEqual((await trail(small, '--since', '1h')).map(({ id }) => id), [6]);
});

test('a list that is cut says so, and a time may have a space or a zone', async () => {
  for (const word of ['older', 'first', 'second']) await session.sh(`echo ${word}`);
  const [first, second] = await trail(berth, '--tool', 'workspace_exec', '--limit', '2');
  assert.equal((await berth.cli(['audit', '--tool', 'workspace_exec', '-n', '1'])).stderr, `berth: there are older entries; for those, add --before ${second.id}\n`);
  assert.equal((await berth.cli(['audit', '-n', '1000'])).stderr, '');
  const marks = async (limit) => (await session.call('workspace_history', { limit })).map((item) => item.olderOmitted);
  assert.deepEqual(await marks(2), [true, undefined]);
  assert.ok(!(await marks(200)).includes(true));

  const twoHoursEast = new Date(Date.parse(first.startedAt) + 7200_000).toISOString().replace('Z', '+02:00');
  for (const since of [first.startedAt.replace('T', ' '), twoHoursEast]) {
    assert.deepEqual(await trail(berth, '--tool', 'workspace_exec', '--since', since), [first, second], since);
  }
});
