// The limits of size, depth and count, from the far side. Both programs run under memory caps, so
// that a refusal which came only after the work would end them.
import assert from 'node:assert/strict';
import { truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { Berth, newBerth } from './support/berth.js';
import { textsOf } from './support/code.js';
import { output } from './support/host.js';
import { CONTROLLER_CAP, many, MIB, startRelease, x } from './support/limits.js';

const berth = await startRelease(Berth, { bin: process.env.BERTH_TEST_RELEASE_BIN, image: process.env.BERTH_TEST_RELEASE_IMAGE });
const session = await berth.connect();
await output('prlimit', ['--pid', berth.pid, `--data=${CONTROLLER_CAP}`]);
await session.finish('workspace_create');
const { jobId: witness } = await session.exec('sleep 3000', { wait_seconds: 0 });

const call = (args) => `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"workspace_exec","arguments":${args}}}`;
const ping = (id) => JSON.stringify({ jsonrpc: '2.0', id, method: 'ping' });

/** A job ends with its agent, so this one shows that neither program has died. */
async function assertUnharmed() {
  assert.equal((await session.call('job_wait', { job_id: witness, wait_seconds: 0 })).running, true);
  assert.equal((await berth.json('status')).pid, berth.pid);
}

const MESSAGES = {
  'a message of 49 MiB': [() => call(`{"command":"${x(49 * MIB)}"}`), /48 MiB/],
  'JSON nested a million deep': [() => call('['.repeat(1e6)), /128/],
  'JSON of 20 million values': [() => call(`{"env":[${'0,'.repeat(2e7)}0]}`), /1048576/],
  'a batch of 100,000': [() => `[${many(1e5, ping)}]`, /1 to 64 requests/],
  'an id of 1 MiB': [() => ping(x(MIB)), /\bid\b/],
};
for (const [what, [make, words]] of Object.entries(MESSAGES)) {
  test(what, async () => {
    const { stdout } = await berth.cli(['stdio'], { input: `${make()}\n` });
    assert.match(JSON.parse(stdout).error.message, words);
    await assertUnharmed();
  });
}

const addFile = (i) => `*** Add File: many/${i}\n+x\n`;
const patchOf = (body) => ({ patch: `*** Begin Patch\n${body}*** End Patch\n` });

/** [a command that prepares it, tool, arguments, the refusal] */
const CALLS = {
  'half a million arguments': ['', 'workspace_exec', () => Object.fromEntries(many(5e5, (i) => [`a${i}`, 0])), /unknown argument "a0"/],
  'a variable of 40 MiB': ['', 'workspace_exec', () => ({ command: 'true', env: { A: x(40 * MIB) } }), /environment|variable/],
  '300,000 variables': ['', 'workspace_exec', () => ({ command: 'true', env: Object.fromEntries(many(3e5, (i) => [`A${i}`, 'x'])) }), /environment|variable/],
  'a wait of an hour': ['', 'workspace_exec', () => ({ command: 'true', wait_seconds: 3600 }), /900/],
  'a timeout of two years': ['', 'workspace_exec', () => ({ command: 'true', timeout_seconds: 63e6 }), /31536000/],
  'a long request key': ['', 'workspace_exec', () => ({ command: 'true', request_key: x(257) }), /256 bytes/],
  'a pattern of 10 MiB': ['', 'workspace_exec', () => ({ command: 'true', until_output: x(10 * MIB) }), /too large|too long/],
  'a path of 10 MiB': ['', 'file_read', () => ({ path: x(10 * MIB) }), /4095 bytes/],
  'a chain of 41 links': ['mkdir chain; cd chain; for i in $(seq 41); do ln -s $((i + 1)) $i; done', 'file_write', () => ({ path: 'chain/1', content: '' }), /levels of symbolic links/],
  'reading 100 GB': ['truncate -s 100G huge', 'file_read', () => ({ path: 'huge', encoding: 'base64' }), /MAX_FILE_BYTES/],
  'editing 100 GB': ['', 'file_edit', () => ({ path: 'huge', old_text: 'a', new_text: 'b' }), /MAX_FILE_BYTES/],
  'exporting 100 GB': ['', 'file_export', () => ({ path: 'huge' }), /BERTH_MAX_TRANSFER/],
  'writing 40 MiB': ['', 'file_write', () => ({ path: 'new', content: x(40 * MIB) }), /MAX_FILE_BYTES/],
  'an edit that makes 10 GB': ['yes a | head -n 1000000 >as', 'file_edit', () => ({ path: 'as', old_text: 'a', new_text: x(1e4), replace_all: true }), /MAX_FILE_BYTES/],
  'a picture of 5 MB of zeros': ["printf '\\211PNG\\r\\n\\32\\n' >big.png; truncate -s 5M big.png", 'file_read', () => ({ path: 'big.png' }), /cut short or damaged/],
  'a patch of 100,000 files': ['', 'file_apply_patch', () => patchOf(many(1e5, addFile).join('')), /at most 1000 files/],
  'a patch of a million hunks': ['', 'file_apply_patch', () => patchOf(`*** Update File: as\n${'@@\n-a\n+b\n'.repeat(1e6)}`), /100000/],
  'a patch to 16 million lines': ["yes '' | head -n 16000000 >lines", 'file_apply_patch', () => patchOf('*** Update File: lines\n@@\n+x\n'), /2097152 lines/],
  'a patch to 1 GB of files': [
    'mkdir fat; for i in $(seq 64); do echo a >fat/$i; truncate -s 15M fat/$i; done',
    'file_apply_patch',
    () => patchOf(many(64, (i) => `*** Delete File: fat/${i + 1}\n`).join('')),
    /over 128 MiB/,
  ],
  'listing by 2^40 alternatives': ['', 'file_list', () => ({ glob: '{a,b}'.repeat(40) }), /over 256 alternatives/],
  'searching by as many': ['', 'file_search', () => ({ query: 'a', glob: '{a,b}'.repeat(40) }), /over 256 alternatives/],
  'a million search results': ['', 'file_search', () => ({ query: 'a', max_results: 1e6 }), /5000/],
  'a thousand lines of context': ['', 'file_search', () => ({ query: 'a', context: 1000 }), /20/],
  'a listing of a million': ['', 'file_list', () => ({ max_entries: 1e6 }), /20000/],
  'a history of a million': ['', 'workspace_history', () => ({ limit: 1e6 }), /200/],
  'a service of 1 MiB': ['', 'service_start', () => ({ name: 'big', command: x(MIB) }), /98304 bytes/],
  'a long session id': ['', 'execute_code', () => ({ workspace_id: 'default', language: 'bash', code: '', session_id: x(129) }), /128/],
  'a snippet of 40 MiB': ['', 'execute_code', () => ({ workspace_id: 'default', language: 'bash', code: x(40 * MIB) }), /MAX_FILE_BYTES/],
  'a snippet for a week': ['', 'execute_code', () => ({ workspace_id: 'default', language: 'bash', code: '', timeout_seconds: 6e5 }), /86400/],
  'a task for a week': ['', 'task_run', () => ({ command: 'true', timeout_seconds: 6e5 }), /86400/],
  'a long branch': ['', 'git_fetch', () => ({ branch: x(251) }), /250 bytes/],
  'a long repository path': ['', 'workspace_create', () => ({ repository_url: `github.com/${x(512)}` }), /511 bytes/],
  'a long workspace name': ['', 'workspace_create', () => ({ name: x(65) }), /64/],
};
for (const [what, [preparation, tool, make, words]] of Object.entries(CALLS)) {
  test(what, async () => {
    if (preparation) await session.sh(preparation);
    const refusal = await session.refusal(tool, make());
    assert.match(refusal, words);
    assert.ok(refusal.length < 2048);
    await assertUnharmed();
  });
}

test('a pattern that backtracks without end', async () => {
  const args = { command: `echo ${'a'.repeat(60)}b; sleep 600`, until_output: '^(a|aa)+$', timeout_seconds: 60 };
  assert.match(await session.refusal('workspace_exec', args), /until_output/);
  await assertUnharmed();
});

test('an archive of 500,001 entries', async () => {
  await output('python3', ['-c', `import gzip, sys, tarfile
entry = tarfile.TarInfo("folder"); entry.type = tarfile.DIRTYPE
with gzip.open(sys.argv[1], "wb", 1) as out:
    for _ in range(501): out.write(entry.tobuf() * 1000)`, join(berth.root, 'input/crowd.tgz')]);
  assert.match(await session.refusal('file_import', { source: 'crowd.tgz', path: 'crowd', extract: true }), /over 500000 files/);
  await assertUnharmed();
});

test('what lies 200 folders deep is left out of a copy, and named', async () => {
  await session.sh(`mkdir -p deep/${'d/'.repeat(200)}; touch deep/top`);
  const { files, skipped } = await session.call('file_export', { path: 'deep' });
  assert.deepEqual([files.length, skipped.map(({ reason }) => reason)], [1, ['it is nested too deeply']]);
});

test('figures past 16, or past 16 MiB, are counted and left out', async () => {
  for (const [count, size, kept] of [[100, 10, 16], [3, 6 * MIB, 2]]) {
    const code = `import base64, berth_driver, struct, zlib
def chunk(body): return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))
chunks = b"IHDR" + struct.pack(">IIB4x", 1, 1, 8), b"paDd" + bytes(${size}), b"IDAT" + zlib.compress(bytes(2)), b"IEND"
png = b"\\x89PNG\\r\\n\\x1a\\n" + b"".join(map(chunk, chunks))
for _ in range(${count}): berth_driver.reply("image " + base64.b64encode(png).decode())`;
    const result = await session.raw('execute_code', { workspace_id: 'default', language: 'python', code });
    assert.equal(result.content.filter(({ type }) => type === 'image').length, kept);
    assert.match(textsOf(result).join(), new RegExp(`${count - kept} figures did not fit`));
  }
  await session.raw('reset_session', { workspace_id: 'default' });
});

test("the owner's files, at 100 GB each", async (t) => {
  const huge = (path) => {
    writeFileSync(path, x(MIB));
    truncateSync(path, 1e11);
    return path;
  };
  huge(join(berth.dataDir, 'AGENTS.md'));
  const { instructions, instructionsProblem } = await session.call('workspace_status');
  assert.deepEqual([instructions.length, /limit of 32768 bytes/.test(instructionsProblem)], [32 * 1024, true], instructionsProblem);

  const file = huge(join(berth.root, 'huge'));
  assert.match((await berth.cli(['--env-file', file, 'status'])).stderr, /huge .*limit of 1048576 bytes/);
  assert.match((await newBerth({ BERTH_CA_FILE: file }, t).cli(['workspace', 'create'])).stderr, /BERTH_CA_FILE.*limit of 4194304 bytes/);
  assert.match((await berth.cli(['audit', '--limit', '1001'])).stderr, /1000/);
  await assertUnharmed();
});

/** Resolves to how many succeeded, and the first refusal. */
async function untilRefused(tool, make) {
  for (let count = 0; ; count++) {
    const result = await session.raw(tool, make(count));
    if (result.isError) return [count, result.content[0].text];
  }
}

test('the 65th port', async () => {
  const [count, refusal] = await untilRefused('port_expose', (i) => ({ port: 1000 + i, host_port: 0 }));
  assert.deepEqual([count, /64.*port_close/.test(refusal)], [64, true], refusal);
});

test('the 65th service', async () => {
  const results = await Promise.all(many(65, (i) => session.raw('service_start', { name: `s${i}`, command: 'true' })));
  const refusals = results.filter(({ isError }) => isError).map(({ content }) => content[0].text);
  assert.deepEqual([refusals.length, /64 services already; remove one/.test(refusals[0])], [1, true], refusals[0]);
  assert.equal((await session.call('workspace_status')).services.length, 64);
});

test('input that a job does not read', async () => {
  const { jobId } = await session.exec('sleep 600', { tty: true, wait_seconds: 0 });
  const [count, refusal] = await untilRefused('job_input', () => ({ job_id: jobId, text: `${x(1000)}\n`.repeat(500), wait_seconds: 0 }));
  assert.ok(count < 8 && /read/.test(refusal), refusal);
  await session.call('job_stop', { job_id: jobId });
});

test('large input waits its turn while other jobs hold 64 MiB of it, and small input does not', async () => {
  const start = (command, size) => session.exec(command, { stdin: x(size), wait_seconds: 0 });
  const deaf = [await start('sleep 600', 30 * MIB), await start('sleep 600', 30 * MIB)];
  const late = session.exec('test -e released && wc -c', { stdin: x(5 * MIB) });
  assert.equal(await session.sh('wc -c', { stdin: x(1000) }), '1000');
  await assert.rejects(session.raw('workspace_exec', { command: 'true', stdin: x(5 * MIB) }, { timeout: 1000 }), /timed out/i);
  await session.sh('touch released');
  for (const { jobId } of deaf) await session.call('job_stop', { job_id: jobId });
  assert.equal((await late).stdout, `${5 * MIB}\n`);
});

test('the 513th job', async () => {
  const [, refusal] = await untilRefused('workspace_exec', () => ({ command: 'exec sleep 600', wait_seconds: 0 }));
  const { jobs, jobsNotShown } = await session.call('workspace_status');
  assert.deepEqual([jobs.length + jobsNotShown, /512 jobs are running.*job_stop/.test(refusal)], [512, true], refusal);
  await assertUnharmed();
});
