// Files larger than a reply, and many large calls at once. Memory is measured, so this runs release builds.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { newBerth } from './support/berth.js';

const berth = newBerth({ BERTH_IMAGE: process.env.BERTH_TEST_RELEASE_IMAGE });
berth.program = join(process.env.BERTH_TEST_RELEASE_BIN, 'berth');
const session = await berth.connect();
await session.finish('workspace_create', { memory: '700m' });

const MB = 1e6;
const AT_ONCE = 12;
const agentStatus = () => session.sh('cat /proc/$(pgrep -of "berth-agent serve")/status');
async function assertPeakBelow(limit) {
  const peak = 1024 * Number((await agentStatus()).match(/VmHWM:\s*(\d+)/)[1]);
  assert.ok(peak < limit, `the agent grew to ${peak} bytes`);
}
const agentPid = async () => (await agentStatus()).match(/^Pid:\s*(\d+)/m)[1];
const read = (args) => session.call('file_read', { path: 'log', ...args });

// Each line has 100 bytes.
const line = (number) => `1${String(number).padStart(98, '0')}\n`;
const lines = (first, last) => Array.from({ length: last - first + 1 }, (_, i) => line(first + i)).join('');

test('any part of a 100 MB log is read in constant memory', async () => {
  await session.sh(`seq 1${'0'.repeat(92)}000001 1${'0'.repeat(91)}1000000 >log`);
  const range = await read({ start_line: 10, end_line: 20 });
  assert.deepEqual(range, { path: 'log', bytes: 100 * MB, startLine: 10, endLine: 20, totalLines: 1e6, content: lines(10, 20) });
  const first = await read({});
  assert.equal(first.content, lines(1, first.nextLine - 1));
  assert.equal((await read({ start_line: 999_998 })).content, lines(999_998, 1e6));
  const tail = await read({ offset: 100 * MB - 200 });
  assert.deepEqual([tail.content, tail.startLine], [lines(999_999, 1e6), 999_999]);
  const bytes = await read({ encoding: 'base64', offset: 50 * MB, max_bytes: 100 });
  assert.deepEqual([atob(bytes.content), bytes.nextOffset], [line(500_001), 50 * MB + 100]);
  assert.match(await session.refusal('file_read', { path: 'log', start_line: 1e6 + 1 }), /has 1000000 lines/);

  // With lines of five bytes, some characters lie across the pieces in which it is read.
  await session.sh(String.raw`python3 -c 'open("log", "wb").write("表示\n".encode("cp932") * 4000000)'`);
  const converted = await read({ charset: 'Shift_JIS', start_line: 3_999_999 });
  assert.deepEqual([converted.content, converted.note], ['表示\n表示\n', undefined]);
  assert.equal((await read({ start_line: 4e6 })).content, '\\x95\\\\x8e\\xa6\n');
  await assertPeakBelow(16 * MB);
});

test('the start and the end of a file too long to go through are read', async () => {
  await session.sh('yes start | head -c 20M >log; truncate -s 1T log; echo end >>log');
  assert.equal((await read({ end_line: 1 })).content, 'start\n');
  assert.deepEqual(await read({ offset: 2 ** 40 }), { path: 'log', bytes: 2 ** 40 + 4, content: 'end\n' });
  await session.sh('rm log');
});

test('many reads of 15 MB at once wait their turn, and a running job lives on', async () => {
  await session.sh('head -c 15000000 /dev/urandom >blob');
  const job = await session.exec('sleep infinity', { wait_seconds: 0 });
  const pid = await agentPid();
  const sizes = await Promise.all(
    Array.from({ length: AT_ONCE }, async () => (await read({ path: 'blob', encoding: 'base64' })).content.length),
  );
  assert.deepEqual(sizes, Array(AT_ONCE).fill(20 * MB));
  assert.equal(await agentPid(), pid);
  await assertPeakBelow(200 * MB);
  assert.equal((await session.call('job_wait', { job_id: job.jobId, wait_seconds: 0 })).running, true);
});

test('many writes of 15 MB at once do too', async () => {
  const pid = await agentPid();
  const content = 'x'.repeat(15 * MB);
  await Promise.all(Array.from({ length: 2 * AT_ONCE }, () => session.call('file_write', { path: 'written', content })));
  assert.equal(await agentPid(), pid);
  await assertPeakBelow(300 * MB);
});
