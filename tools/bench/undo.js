// What checkpoints cost, beside a shadow git repository and restic, which run on the host over the
// same files. UNDO_FILES sets the smaller tree; the larger has ten times as many.
// UNDO_PEERS=small spares the peers the larger, on which they take ten minutes.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { output } from '../../tests/e2e/support/host.js';
import { Workspace } from '../../tests/features/support/undo.js';
import { berthProcesses } from './support/engine.js';
import { compare, megabytes, milliseconds, percentile, switches } from './support/measure.js';

const FILES = Number(process.env.UNDO_FILES ?? 100_000);
const PER_FOLDER = 50;
const REMOVED = FILES / 10;
const EDITS = Math.min(FILES, 1000);
const SETTLE_MS = 8000;
const WATCH_SECONDS = FILES < 10_000 ? 2 : 20;
const LINES = Array.from({ length: 400 }, (_, i) => `    total += weigh(items[${i}], ${(i * 7919) % 1000}); /* a line of code */\n`);

const count = (number) => number.toLocaleString('en');
const pathOf = (i) => `${i < REMOVED ? 'src' : `lib/${Math.floor(i / 5000)}`}/${Math.floor(i / PER_FOLDER)}/file${i}.c`;

/** Files that all differ, of 0.2 to 4 KB. */
function plant(root, files) {
  for (let i = 0; i < files; i++) {
    if (i % PER_FOLDER === 0 || i === REMOVED) fs.mkdirSync(join(root, pathOf(i), '..'), { recursive: true });
    const first = (i * 31) % 300;
    fs.writeFileSync(join(root, pathOf(i)), `/* ${i} */\n${LINES.slice(first, first + 3 + (i % 70)).join('')}`);
  }
}

function peers(root, tree) {
  const env = { ...process.env, RESTIC_REPOSITORY: join(root, 'restic'), RESTIC_PASSWORD: 'bench', RESTIC_CACHE_DIR: join(root, 'cache') };
  const git = (...args) => output('git', ['--git-dir', join(root, 'shadow'), '--work-tree', tree, '-c', 'gc.auto=0',
    '-c', 'user.name=Bench', '-c', 'user.email=bench@example.invalid', ...args], { cwd: tree });
  return {
    begin: () => Promise.all([git('init', '-q'), output('restic', ['init'], { env })]),
    git: () => git('add', '-A').then(() => git('commit', '-q', '-m', 'checkpoint')),
    restic: () => output('restic', ['backup', '-q', tree], { env }),
  };
}

/** The time of `work`, with nothing of earlier work still to be written. */
async function alone(work) {
  await output('sync', []);
  return milliseconds(work);
}

/** The files are put there while it is stopped, so the first checkpoint is all that its start adds. */
async function firstCheckpoint(shop, files) {
  await shop.latest();
  await shop.session.call('workspace_stop');
  await shop.sql('SELECT 1');
  fs.rmSync(shop.store);
  plant(shop.folder, files);
  await output('sync', []);
  await shop.session.call('file_list');
  return milliseconds(async () => {
    while (/still/.test((await shop.changes({ limit: 1 })).note)); // for longer than a test may wait
    assert.equal((await shop.latest()).changed.added, files);
  });
}

const edited = (shop, save) => () => {
  fs.appendFileSync(join(shop.folder, pathOf(0)), '/* edited */\n');
  return save();
};

/** From the change to its being on disk. `workspace_changes` answers only then. */
const savedChange = (shop) => edited(shop, () => shop.latest());

async function besidePeers(shop, firstSeconds, size, report) {
  const peer = peers(shop.berth.root, shop.folder);
  await peer.begin();
  const first = { work: `The first checkpoint, ${size}`, ours: firstSeconds, unit: 's' };
  report({ ...first, beside: 'restic', reference: await alone(peer.restic) / 1000, atMost: 1 });
  report({ ...first, beside: 'shadow git', reference: await alone(peer.git) / 1000 });

  await output('sync', []);
  const { ours } = await compare({ ours: savedChange(shop) });
  const { git, restic } = await compare({ git: edited(shop, peer.git), restic: edited(shop, peer.restic) }, { rounds: 2, each: 1 });
  const saving = { work: `Saving a change to one file, ${size}`, ours: ours.p50, unit: 'ms' };
  report({ ...saving, beside: 'shadow git', reference: git.p50, timesFaster: 10 });
  report({ ...saving, beside: 'restic', reference: restic.p50, timesFaster: 10 });
}

async function undoRemoval(shop, report) {
  const times = { ours: [], cp: [] };
  await shop.sh('cp -a src ~/copy');
  for (let round = 0; round < 5; round++) {
    await shop.sh('rm -rf src ~/again');
    await shop.latest();
    times.ours.push(await alone(async () => assert.equal((await shop.undo()).restored, REMOVED)));
    await shop.latest();
    times.cp.push(await alone(() => shop.sh('cp -a ~/copy ~/again')));
  }
  report({ work: `Undoing \`rm -rf\` of ${count(REMOVED)} files`, ours: percentile(times.ours, 0.5), beside: '`cp -a`', reference: percentile(times.cp, 0.5), unit: 'ms', atMost: 2 });
}

async function manyEdits(shop, report) {
  const onDisk = async () => {
    await shop.latest();
    await shop.sql('SELECT 1');
    return fs.statSync(shop.store).size / 1e6;
  };
  await shop.session.call('file_write', { path: 'edited.c', content: LINES.join('') });
  const before = await onDisk();
  for (let i = 0; i < EDITS; i++) {
    const line = `items[${i % LINES.length}]`;
    await shop.session.call('file_edit', { path: 'edited.c', old_text: line, new_text: `${line} + ${i}` });
  }
  report({ work: `Stored for ${count(EDITS)} one-line edits of a 400-line file`, ours: await onDisk() - before, beside: 'the goal', reference: EDITS / 50, unit: 'MB', atMost: 1 });
}

async function idle(shop, plain, size, report) {
  const agentOf = async (each) => (await berthProcesses(await each.berth.container(each.status))).agent;
  const pids = [await agentOf(shop), shop.berth.pid];
  await setTimeout(SETTLE_MS);
  report({ work: `The agent's own memory, ${size}`, ours: megabytes('Anonymous', pids[0]), beside: 'checkpoints off', reference: megabytes('Anonymous', await agentOf(plain)), unit: 'MB' });
  const before = switches(...pids);
  await setTimeout(WATCH_SECONDS * 1000);
  report({ work: `Wake-ups of agent and controller in ${WATCH_SECONDS} idle seconds, ${size}`, ours: switches(...pids) - before, beside: '', reference: 0, unit: 'times', never: true });
}

export default async function ({ newBerth, report }) {
  await output(fileURLToPath(new URL('../deps', import.meta.url)), ['bench']);
  const plain = await Workspace.create(newBerth({ BERTH_CHECKPOINTS: 'false' }), 'plain');
  const shops = [];

  for (const files of [FILES, 10 * FILES]) {
    const shop = await Workspace.create(newBerth(), 'shop');
    const size = `${count(files)} files`;
    const firstSeconds = await firstCheckpoint(shop, files) / 1000;
    if (files === FILES || process.env.UNDO_PEERS !== 'small') await besidePeers(shop, firstSeconds, size, report);

    await output('sync', []);
    const { on, off } = await compare({ on: () => shop.sh('true'), off: () => plain.sh('true') }, { each: 40, pauseMs: 5 });
    report({ work: `\`true\`, ${size}`, ours: on.p50, beside: 'checkpoints off', reference: off.p50, unit: 'ms', atMost: 1.1 });
    if (files === FILES) {
      await undoRemoval(shop, report);
      await manyEdits(shop, report);
    }
    await idle(shop, plain, size, report);
    shops.push(shop);
  }

  const { small, large } = await compare({ small: savedChange(shops[0]), large: savedChange(shops[1]) }, { rounds: 100, each: 10 });
  report({ work: `Saving a change to one file, ${count(10 * FILES)} files`, ours: large.p50, beside: `${count(FILES)} files`, reference: small.p50, unit: 'ms', atMost: 1.1 });
}
