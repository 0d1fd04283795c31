// `berth status`.
import assert from 'node:assert/strict';
import { rmSync, statfsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { newBerth, newWorkstation } from './support/berth.js';
import { docker, until } from './support/host.js';

const MIB = 1024 * 1024;

/** The table as { NAME: { HEADING: cell } }, and the lines below it. */
async function glance(berth) {
  const [, table, notes = ''] = (await berth.output('status')).split('\n\n');
  const [headings, ...rows] = table.split('\n').map((line) => line.split(/ {2,}/));
  const cells = (row) => Object.fromEntries(headings.map((heading, i) => [heading, row[i]]));
  return { notes, ...Object.fromEntries(rows.map((row) => [row[0], cells(row)])) };
}

const { berth, session, container } = await newWorkstation({ name: 'shop', memory: '1g' });
const shop = session.in('shop');

test("it shows each workstation's state, memory, disk, jobs and ports, and starts none", async () => {
  await session.finish('workspace_create', { name: 'blog' });
  await session.finish('workspace_stop', { workspace_id: 'blog' });
  const before = (await berth.json('status')).workspaces[0].memory.usedBytes;
  await shop.sh('head -c 200M /dev/zero >/dev/shm/ballast');
  await shop.exec('sleep 600', { wait_seconds: 0 });
  await shop.exec('sleep 601', { wait_seconds: 0 });
  await shop.call('service_start', { name: 'web', command: 'sleep 600' });
  const { hostPort } = await shop.call('port_expose', { port: 3000 });

  const shown = await glance(berth);
  const { MEMORY, DISK, 'DISK FREE': free, ...counts } = shown.shop;
  assert.match(MEMORY, /^\d{3} MiB of 1 GiB$/);
  assert.match(DISK, /^[\d.]+ [KM]iB$/);
  assert.match(free, /^[\d.]+ [MGT]iB$/);
  assert.deepEqual(Object.values(counts), ['shop', 'running', '2', '1', 'idle', `${hostPort}->3000`]);
  assert.deepEqual(Object.values(shown.blog), ['blog', 'stopped', '-', '-', '-', '-', '-', '-', '-']);
  assert.equal(shown.notes, '');

  const [{ memory, disk }, blog] = (await berth.json('status')).workspaces;
  const { blocks, bsize } = statfsSync(berth.dataDir);
  assert.ok(memory.usedBytes - before > 150 * MIB, JSON.stringify({ before, memory }));
  assert.equal(disk.totalBytes, blocks * bsize);
  assert.equal(blog.container_status, 'exited');
});

test('a workstation whose boundary is not that of the settings is named', async (t) => {
  const file = join(berth.dataDir, 'berth.env');
  assert.doesNotMatch(await berth.output('status'), /but for/);
  writeFileSync(file, 'BERTH_PROFILE=hardened\n');
  t.after(() => rmSync(file));
  assert.match(await berth.output('status'), /^Boundary +hardened.*\n +but for shop, workstation: a user namespace/m);
});

test('a service that has failed is named below the table', async () => {
  await shop.raw('service_start', { name: 'db', command: 'exit 3', restart: 'never' });
  await until(async () => (await glance(berth)).notes === 'shop: service db: failed');
});

test('a workstation that does not answer keeps its line, and holds nothing up', async (t) => {
  await docker('exec', container, 'sh', '-c', 'kill -STOP $(cat /proc/1/task/1/children)');
  t.after(() => docker('exec', container, 'sh', '-c', 'kill -CONT $(cat /proc/1/task/1/children)'));
  const shown = await glance(berth);
  assert.deepEqual([shown.shop.STATE, shown.shop.MEMORY, shown.blog.STATE], ['running', '-', 'stopped']);
  assert.match(shown.notes, /^shop: agent: no answer in 3 s/);
});

test('watching it does not keep a workstation from its idle stop', async (t) => {
  const watched = newBerth({ BERTH_IDLE_STOP: '1s' }, t);
  await watched.output('workspace', 'create', 'idle');
  await until(async () => (await glance(watched)).idle.STATE === 'stopped');
});
