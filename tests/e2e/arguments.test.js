// Arguments that a tool does not take: a client's own, remarks, and mistakes.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { newWorkstation } from './support/berth.js';

const { session } = await newWorkstation({ name: 'shop' });

test("a client's own arguments are passed over in silence, by every tool", async () => {
  const own = { wait_for_previous: true, task_progress: '- [x] look', toolCallId: 'call_1' };
  const { stdout, notice } = await session.call('workspace_exec', { ...own, command: 'echo ran' });
  assert.deepEqual([stdout, notice], ['ran\n', undefined]);
  const { content } = await session.raw('workspace_list', own);
  assert.deepEqual(content.map(({ text }) => JSON.parse(text)[0].name), ['shop']);

  for (const { name } of (await session.client.listTools()).tools) {
    const target = name.startsWith('job_') ? { job_id: 'absent' } : { workspace_id: 'absent' };
    const [plain, added] = [await session.raw(name, target), await session.raw(name, { ...own, ...target })];
    assert.deepEqual(added, plain, name);
  }
});

test('a remark is ignored and named, as is what cannot matter to a read', async () => {
  const run = await session.exec('echo ran | tee note', { description: 'Greet', explanation: 'To try it' });
  assert.deepEqual([run.stdout, run.notice], ['ran\n', 'Ignored "description", "explanation", which this tool does not take.']);
  const status = await session.call('workspace_status', { verbose: true });
  assert.deepEqual([status.workspace.name, status.notice], ['shop', 'Ignored "verbose", which this tool does not take.']);
});

test('a near miss is refused, and so is whatever could change what a call does', async () => {
  const touch = { command: 'touch made', wait_for_previous: false };
  for (const [tool, args, message] of [
    ['workspace_exec', { ...touch, waitSeconds: 1 }, /"waitSeconds"; did you mean "wait_seconds"/],
    ['workspace_exec', { ...touch, dry_run: true }, /unknown argument "dry_run"/],
    ['workspace_exec', { ...touch, workdir: '/tmp' }, /unknown argument "workdir"/],
    ['workspace_exec', { ...touch, sandbox_id: 'other' }, /unknown argument "sandbox_id"/],
    ['workspace_destroy', { workspace_id: 'shop', confirm: false }, /unknown argument "confirm"/],
    ['workspace_status', { sandbox: 'other' }, /unknown argument "sandbox"/],
    ['workspace_history', { limt: 1 }, /"limt"; did you mean "limit"/],
    ['mcp-exec', { name: 'create_issue', description: 'The body' }, /unknown argument "description"/],
  ]) {
    assert.match(await session.refusal(tool, args), message);
  }
  assert.equal(await session.sh('test -e made || echo absent'), 'absent');
});
