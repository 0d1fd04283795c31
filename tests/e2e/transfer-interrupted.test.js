// Copies that cannot finish: one of their programs is killed, or has no thread for them.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { newWorkstation } from './support/berth.js';
import { docker, eventually, output } from './support/host.js';

const { berth, session, container } = await newWorkstation({ name: 'shop' }, { BERTH_MAX_TRANSFER: '900g' });
const onHost = (...parts) => join(berth.root, ...parts);

// It takes no room, and minutes to copy.
const MAKE_ENDLESS = 'mkdir tree; truncate -s 800G tree/endless';
await session.sh(MAKE_ENDLESS);

// The same for an export, which refuses a single file that the disk could not hold.
await session.sh('mkdir parts; truncate -s 100M parts/{1..2000}');
await output('sh', ['-ec', MAKE_ENDLESS], { cwd: onHost('input') });

async function agentPid() {
  const processes = await docker('top', container, '-o', 'pid,args');
  return Number(processes.match(/^(\d+) .*berth-agent serve/m)[1]);
}

/** Resolves once the process has a file open for writing below the folder. */
const writesIn = (pid, folder) =>
  eventually(() => {
    const fds = fs.readdirSync(`/proc/${pid}/fd`).map((fd) => `/proc/${pid}/fd/${fd}`);
    assert.ok(fds.some((fd) => fs.readlinkSync(fd).includes(`${folder}/`) && fs.lstatSync(fd).mode & 0o200));
  });

test('a killed berth cp leaves no part of a file, and the old one whole', async () => {
  fs.mkdirSync(onHost('here'));
  fs.writeFileSync(onHost('here/endless'), 'old');
  const cp = spawn(berth.program, ['cp', 'shop:tree/endless', onHost('here')], { env: berth.env });
  await writesIn(cp.pid, onHost('here'));
  cp.kill('SIGKILL');
  await once(cp, 'close');
  assert.deepEqual(fs.readdirSync(onHost('here')), ['endless']);
  assert.equal(fs.readFileSync(onHost('here/endless'), 'utf8'), 'old');
});

test('an agent that is killed during an import leaves nothing inside', async () => {
  await session.sh('mkdir in');
  const refusal = session.refusal('file_import', { source: 'tree/endless', path: 'in' });
  const pid = await agentPid();
  await writesIn(pid, '/workspace/in');
  process.kill(pid, 'SIGKILL');
  assert.match(await refusal, /cut short/);
  assert.equal(await eventually(() => session.sh('ls -A in')), '');
});

test('an agent that is killed during an export leaves no part of the folder outside', async () => {
  fs.mkdirSync(onHost('output/shop'), { recursive: true });
  const refusal = session.refusal('file_export', { path: 'parts' });
  await writesIn(berth.pid, onHost('output/shop'));
  process.kill(await agentPid(), 'SIGKILL');
  assert.match(await refusal, /cut short/);
  assert.deepEqual(fs.readdirSync(onHost('output/shop')), []);
  await eventually(() => session.sh('true'));
});

test('at the limit on processes a copy is refused, and files can still be read', async (t) => {
  fs.writeFileSync(onHost('input/note'), 'from outside');
  await session.sh('echo inside >note');
  await docker('update', '--pids-limit', '1', container);
  t.after(() => docker('update', '--pids-limit', '4096', container));
  assert.match(await session.refusal('file_import', { source: 'note', path: 'new' }), /limit on processes/);
  assert.match(await session.refusal('file_export', { path: 'note' }), /limit on processes/);
  assert.match(JSON.stringify(await session.raw('file_read', { path: 'note' })), /inside/);
});

test('what a killed controller had exported of a folder is gone once it is back', async () => {
  const call = session.raw('file_export', { path: 'parts' }).catch(() => {});
  await writesIn(berth.pid, onHost('output/shop'));
  await berth.kill();
  await call;
  assert.ok(!fs.existsSync(onHost('output/shop/parts')));
  await berth.restart();
  assert.deepEqual(fs.readdirSync(onHost('output/shop')), []);
});
