// The features' limits of size, depth and count, from the far side. The controller, each command and
// the workstation run under caps on memory, so a refusal which came only after the work would end them.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { importBusybox, removeImages } from '../boundary/support/images.js';
import { Berth } from '../e2e/support/berth.js';
import { output, run } from '../e2e/support/host.js';
import { CONTROLLER_CAP, many, MIB, startRelease, x } from '../e2e/support/limits.js';
import { folder, makeArchive, MANIFEST } from './support/copies.js';

const QUICK = { timeout: 60_000 };
const COMMAND_CAP = 64 * MIB;

const bin = process.env.BERTH_TEST_RELEASE_BIN;
const berth = await startRelease(Berth, { bin, image: process.env.BERTH_TEST_RELEASE_IMAGE }, { BERTH_SECRET_STORE: 'file' });
const session = await berth.connect();
await output('prlimit', ['--pid', berth.pid, `--data=${CONTROLLER_CAP}`]);
await session.finish('workspace_create');

const capped = (program, args, input) => run('prlimit', [`--data=${COMMAND_CAP}`, program, ...args], { env: berth.env, input });

async function assertRefusal(refusal, words) {
  assert.match(refusal, words);
  assert.ok(refusal.length < 2048);
  assert.equal((await berth.json('status')).pid, berth.pid);
}

/** Makes a file of 100 GB. */
function huge(path) {
  fs.mkdirSync(dirname(path), { recursive: true });
  fs.writeFileSync(path, x(MIB));
  fs.truncateSync(path, 1e11);
  return path;
}

const NO_FILE = '0'.repeat(40);
const binaryPatch = (kind) => `diff --git a/vast b/vast\nnew file mode 100644\nindex ${NO_FILE}..${'1'.repeat(40)}\nGIT binary patch\n${kind} 100000000000\nHcmV?d00001\n\n`;

const CALLS = {
  'a binary patch of 100 GB': ['file_apply_patch', () => ({ patch: binaryPatch('literal') }), /limit|MAX_FILE_BYTES/],
  'a delta of 100 GB': ['file_apply_patch', () => ({ patch: binaryPatch('delta') }), /limit|MAX_FILE_BYTES/],
  'an undo of 500,000 paths': ['workspace_undo', () => ({ paths: many(5e5, String) }), /more than 256/],
  "an undo's key of 10 MiB": ['workspace_undo', () => ({ request_key: x(10 * MIB) }), /256 bytes/],
  'names of ignored arguments past 1 KiB': ['workspace_changes', () => Object.fromEntries(many(200, (i) => [`unheard_of_${i}`, true])), /unknown argument "unheard_of_/],
  'a billion changes': ['workspace_changes', () => ({ limit: 1e9 }), /100000/],
};
for (const [what, [tool, make, words]] of Object.entries(CALLS)) {
  test(what, QUICK, async () => assertRefusal(await session.refusal(tool, make()), words));
}

const load = (...members) => [['workspace', 'load', '-'], makeArchive({ ...MANIFEST, image: { name: berth.env.BERTH_IMAGE, ids: [] } }, [folder('workspace'), ...members])];
const withPax = (pax, type) => ({ name: 'workspace/a', type, pax });
const repeat = (option, count) => many(count, (i) => [option, `a${i}.example`]).flat();
const setSecret = (name, hosts = 1) => ['secret', 'set', name, '--all', ...repeat('--host', hosts)];

/** [what gives the arguments and the input, the refusal] */
const COMMANDS = {
  'a manifest of 8 GB': [() => [['workspace', 'load', '-'], Buffer.from(load()[1]).fill('7', 124, 135)], /over 262144 bytes/],
  'a path of 500 KB in an archive': [() => load(withPax({ path: `workspace/${x(5e5)}` })), /path or link of over 32768 bytes/],
  'attributes of 500 KB in an archive': [() => load(withPax(Object.fromEntries(many(10, (i) => [`SCHILY.xattr.user.${i}`, x(5e4)])))), /attributes of over 262144 bytes/],
  'an archive 1,100 folders deep': [() => load(...many(1100, (i) => withPax({ path: `workspace${'/a'.repeat(i + 1)}` }, '5'))), /more than 1024 folders deep/],
  '10,000 targets': [() => [['network', 'allow', 'default', many(1e4, (i) => `a${i}.test`).join()]], /more than 100 targets/],
  'a secret of 100 MiB': [() => [setSecret('KEY'), Buffer.alloc(100 * MIB, 'x')], /limit of 65536 bytes/],
  'a secret of 17 KiB for a host': [() => [setSecret('KEY'), x(17 * 1024)], /16384 bytes/],
  'a secret for 17 hosts': [() => [setSecret('KEY', 17), 'value'], /1 to 16 hosts/],
  'a client of 33 workspaces': [() => [['token', 'create', 'many', ...repeat('--workspace', 33)]], /1 to 32 workspaces/],
  "a client's long name": [() => [['token', 'create', x(1e5)]], /\b40\b/],
  "a checkpoint's long name": [() => [['checkpoint', x(1e5)]], /\b64\b/],
  "a client's file of 100 GB": [() => [['mcp', 'import', huge(join(berth.root, 'mcp.json'))]], /limit of 33554432 bytes/],
  "an assistant's definition of 100 GB": [() => huge(join(berth.dataDir, 'assistants/vast.json')) && [['run', 'vast', berth.root]], /limit of 65536 bytes/],
};
for (const [what, [make, words]] of Object.entries(COMMANDS)) {
  test(what, QUICK, async () => {
    const { code, stderr } = await capped(berth.program, ...make());
    await assertRefusal(stderr, words);
    assert.ok(code > 0);
  });
}

test('saving what lies 1,100 folders deep', QUICK, async () => {
  await session.sh(`mkdir -p ~${'/a'.repeat(1100)}`);
  const { stderr } = await capped(berth.program, ['workspace', 'save', 'default', join(berth.root, 'deep.tar'), '--without-image']);
  await assertRefusal(stderr, /at most 1024 folders/);
});

test('large code is refused while 64 MiB of other code waits, and small code runs', QUICK, async () => {
  const execute = async (session_id, code) => {
    const { content } = await session.raw('execute_code', { workspace_id: 'default', language: 'bash', session_id, code, timeout_seconds: 600 });
    return content.map(({ text }) => text).join('\n');
  };
  const large = many(5, () => execute('queue', `until [ -e /tmp/go ]; do sleep 0.1; done #${x(15 * MIB)}`));
  await assertRefusal(await Promise.race(large), /other calls were using all the memory for code/);
  assert.match(await execute('other', 'touch /tmp/go'), /Exit code: 0/);
  assert.equal((await Promise.all(large)).filter((text) => /Exit code: 0|Call job_wait/.test(text)).length, 4);
});

test('an image 513 folders deep, and a hardened one with 33 volumes', QUICK, async (t) => {
  const volumes = many(33, (i) => `/v${i}`).join(' ');
  for (const [profile, contents, words] of [
    ['workstation', { script: `mkdir -p ${'d/'.repeat(513)}` }, /folders more than 512 deep/],
    ['hardened', { script: `mkdir -m 777 ${volumes.replaceAll('/', '')}`, changes: [`VOLUME ${volumes}`] }, /more than 32 volumes/],
  ]) {
    const image = `berth-test-excess-${profile}:${process.pid}`;
    const id = await importBusybox(berth.root, image, contents);
    t.after(() => removeImages(id));
    await assertRefusal((await berth.cli(['workspace', 'create', 'excess', '--image', image, '--profile', profile])).stderr, words);
    assert.deepEqual((await berth.json('workspace', 'list')).map(({ name }) => name), ['default']);
  }
});

test('a body of 17 KiB for the dashboard', QUICK, async () => {
  const { status } = await fetch(new URL('/dashboard/api/call', berth.url), { method: 'POST', body: x(17 * 1024) });
  assert.equal(status, 413);
});

/** A GIF's frame of one colour. Each code stands for one pixel more than the one before. */
function plainFrame(side) {
  const [CLEAR, FIRST_FREE] = [4, 6];
  const bits = [];
  const put = (code, width) => bits.push(...many(width, (i) => (code >> i) & 1));
  put(CLEAR, 3);
  put(0, 3);
  for (let code = FIRST_FREE, pixels = 1; pixels < side * side; pixels += code++ - CLEAR) put(code, 32 - Math.clz32(code));
  const bytes = many(Math.ceil(bits.length / 8), (i) => bits.slice(8 * i, 8 * i + 8).reduce((byte, bit, at) => byte | (bit << at), 0));
  const blocks = many(Math.ceil(bytes.length / 255), (i) => bytes.slice(255 * i, 255 * i + 255));
  return [0x2c, 0, 0, 0, 0, side & 255, side >> 8, side & 255, side >> 8, 0, 2, ...blocks.flatMap((block) => [block.length, ...block]), 0];
}

test("a GIF's frames are not held, however many and large", QUICK, async () => {
  const frames = many(32, () => Buffer.from(plainFrame(2000)));
  const gif = Buffer.concat([Buffer.from('GIF89a\x01\0\x01\0\x81\0\0', 'latin1'), Buffer.alloc(12), ...frames, Buffer.from(';')]);
  const { stdout } = await capped(join(bin, 'berth-picture'), ['700000'], gif);
  assert.deepEqual(JSON.parse(stdout.split('\n')[0]), { width: 1, height: 1 });
});
