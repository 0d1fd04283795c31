// The cross-built unit tests, fuzz seeds and agent under qemu-user. On arm64 a char has no sign.

import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import { test } from 'node:test';

const BIN = process.env.BERTH_TEST_ARM64_BIN;
// qemu-user lacks seccomp and sock_diag, and the guest runs the first.
const NEED_A_KERNEL = ['tests/unit/lib/disk_calls', 'tests/unit/lib/tcp_peer'];

const emulate = (program, args, options) =>
  spawnSync('qemu-aarch64', ['-L', `${process.env.BERTH_TEST_ARM64_GUEST}/root`, `${BIN}/${program}`, ...args],
    { encoding: 'utf8', ...options });

const folders = ['tests/fuzz', ...fs.readdirSync('tests/unit').filter((name) => !name.includes('.')).map((name) => `tests/unit/${name}`)];
const programs = folders.flatMap((folder) =>
  fs.readdirSync(folder).filter((name) => name.endsWith('.c')).map((name) => `${folder}/${name.slice(0, -2)}`));

for (const program of programs.filter((name) => !NEED_A_KERNEL.includes(name))) {
  test(program, () => {
    const { status, stdout, stderr } = emulate(program, []);
    assert.equal(status, 0, stdout + stderr);
    assert.match(stdout, /\[ {7}OK \]/);
  });
}

test('the agent serves MCP', (t) => {
  const folder = fs.mkdtempSync(`${os.tmpdir()}/arm64-`);
  t.after(() => fs.rmSync(folder, { recursive: true }));
  fs.writeFileSync(`${folder}/old`, Buffer.from('Gr\xfc\xdfe\n', 'latin1'));
  const params = { name: 'file_read', arguments: { path: `${folder}/old`, charset: 'ISO-8859-1' } };
  const { stdout, stderr } = emulate('berth-agent', ['stdio'], {
    input: `${JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/call', params })}\n`,
    env: { ...process.env, HOME: folder, BERTH_WORKSPACE_DIR: folder },
  });
  assert.match(stdout, /Grüße/, stderr);
});
