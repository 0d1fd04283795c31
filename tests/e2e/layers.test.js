// tools/layers.py, on a small tree with one fault of each kind.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { run } from './support/host.js';

const SOUND = {
  'controller/features.c': ['controller/base/feature.h'],
  'controller/features/git/git.c': ['controller/features/git/url.h', 'controller/workspace/workspace.h'],
  'controller/workspace/workspace.h': ['controller/base/feature.h', 'lib/base/buf.h'],
  'agent/main.c': ['lib/protocol/handshake.h'],
};

/** `files` gives what each file includes. */
function check(files) {
  const root = fs.mkdtempSync(join(tmpdir(), 'layers-'));
  for (const [file, headers] of Object.entries(files)) {
    fs.mkdirSync(dirname(join(root, file)), { recursive: true });
    fs.writeFileSync(join(root, file), headers.map((header) => `#include "${header}"\n`).join(''));
  }
  return run('tools/layers.py', [root]);
}

test('includes that point down pass', async () => {
  assert.deepEqual(await check(SOUND), { code: 0, stdout: '', stderr: '' });
});

for (const [fault, file, header, reason] of [
  ['an upward include', 'lib/base/buf.c', 'lib/json/json.h', 'is in a higher layer'],
  ['a feature that includes another', 'controller/features/ports/ports.c', 'controller/features/git/url.h', 'is beside it'],
  ['a sideways include in the library', 'lib/io/net.c', 'lib/json/json.h', 'is beside it'],
  ['a router that names a feature', 'controller/serve/router.c', 'controller/features/git/url.h', 'is in a higher layer'],
  ['a verb that names a feature', 'controller/cli/status.c', 'controller/features/git/url.h', "is a feature's"],
  ["an include of another program's", 'controller/base/store.c', 'agent/tools.h', 'belongs to another program'],
  ['a folder with no layer', 'controller/other/other.c', 'lib/base/buf.h', 'is in no layer'],
]) {
  test(`${fault} fails`, async () => {
    const { code, stderr } = await check({ ...SOUND, [file]: [header] });
    assert.equal(code, 1);
    assert.ok(stderr.startsWith(`${file}: includes ${header}, which ${reason}`), stderr);
  });
}

test('a cycle within a folder fails', async () => {
  const { code, stderr } = await check({ ...SOUND, 'lib/base/a.h': ['lib/base/b.h'], 'lib/base/b.h': ['lib/base/a.h'] });
  assert.equal(code, 1);
  assert.match(stderr, /^a cycle: .*lib\/base\/a\.h/);
});
