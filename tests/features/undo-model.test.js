// Random changes, undos and kills, with the tree compared byte for byte against plain copies.
// UNDO_STEPS=3000 UNDO_SEED=7 runs it longer, or otherwise. The seed fixes all but the timing.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { newBerth } from '../e2e/support/berth.js';
import { eventually, run, until } from '../e2e/support/host.js';
import { describe, kill } from '../e2e/support/processes.js';
import { assertSameCopy, differences, Workspace } from './support/undo.js';

const STEPS = Number(process.env.UNDO_STEPS ?? 60);
const SEED = Number(process.env.UNDO_SEED ?? 1);
const COPIES_KEPT = 40;
const MUTATE = new URL('support/mutate.py', import.meta.url).pathname;
const QUEUE = Number(fs.readFileSync('/proc/sys/fs/inotify/max_queued_events', 'utf8'));

// Which names share an inode is restored for a whole tree, but is no part of any one path.
const OF_ONE_PATH = ['linkedTo'];

// Only a file that was deleted gets its old time back.
const AFTER_UNDO = [...OF_ONE_PATH, 'mtime'];

const berth = newBerth();
const shop = await Workspace.create(berth, 'shop');
fs.copyFileSync(MUTATE, join(shop.folder, '../home/mutate.py'));

let state = SEED;
const random = (below) => Math.floor(((state = (state * 48271) % 0x7fffffff) / 0x7fffffff) * below);
const pick = (list) => list[random(list.length)];
const mutation = () => `python3 -S ~/mutate.py ${random(1e9)}`;

/** The model: a copy for each recent checkpoint, and for the last call, those before and after. */
const copies = new Map();
let lastCall;
let now = shop.copy();

/** Notes the tree under the latest checkpoint. One that was noted before must still be true. */
async function settle() {
  const { checkpoint } = await eventually(() => shop.latest());
  now = shop.copy();
  if (copies.has(checkpoint)) assertSameCopy(now, copies.get(checkpoint), { ignored: OF_ONE_PATH, message: 'a change was missed' });
  else copies.set(checkpoint, now);
  if (copies.size > COPIES_KEPT) copies.delete(pick([...copies.keys()].slice(0, -1)));
  return checkpoint;
}

/** For what a call did: it is the last call now, if it left a checkpoint. */
async function settleCall() {
  const [before, latest] = [now, Math.max(...copies.keys())];
  if ((await settle()) !== latest) lastCall = { before, after: now };
}

async function change(wrap = (command) => command) {
  const before = now;
  const changed = await shop.changed(wrap(mutation()));
  await settleCall();
  const isFile = (entry) => entry && !/^4\d{4}$/.test(entry.mode);
  const files = differences(before, now, OF_ONE_PATH).filter((path) => isFile(before.get(path)) || isFile(now.get(path)));
  assert.equal((changed?.added ?? 0) + (changed?.modified ?? 0) + (changed?.deleted ?? 0), files.length, JSON.stringify([changed, files]));
}

async function changeOnHost() {
  assert.equal((await run('python3', [MUTATE, random(1e9)], { cwd: shop.folder })).code, 0);
  lastCall = undefined; // what undoing it does to the owner's work is not modelled
}

async function goBack() {
  const [checkpoint, expected] = pick([...copies]);
  assert.equal((await shop.undo({ checkpoint })).notUndone, undefined);
  await settleCall();
  assertSameCopy(now, expected, { ignored: AFTER_UNDO, message: `back to ${checkpoint}` });
}

const KILLS = {
  agent: async () => {
    const agent = await until(() => shop.agent());
    return () => kill(agent, () => true);
  },
  controller: async () => {
    const controller = describe((await berth.json('status')).pid);
    return () => kill(controller, () => true);
  },
};

const STEP_KINDS = {
  change,
  async 'change on the host, and harm it at once'() {
    await changeOnHost();
    const owners = shop.copy();
    if (!(await shop.changed('find . -mindepth 1 -delete'))) return settle();
    await shop.undo();
    await settle();
    return assertSameCopy(now, owners, { ignored: OF_ONE_PATH });
  },
  async 'undo the last call'() {
    if (!lastCall) return change();
    const { before } = lastCall;
    assert.equal((await shop.undo()).notUndone, undefined);
    await settleCall();
    return assertSameCopy(now, before, { ignored: AFTER_UNDO });
  },
  'go back to a checkpoint': goBack,
  async 'put one folder back'() {
    const [checkpoint, before, top] = [pick([...copies.keys()]), now, pick(['a', 'b', 'c', '.git'])];
    const isChosen = ([path]) => path.split('/')[0] === top;
    const expected = new Map([...[...before].filter((each) => !isChosen(each)), ...[...copies.get(checkpoint)].filter(isChosen)]);
    assert.equal((await shop.undo({ checkpoint, paths: [top] })).notUndone, undefined);
    await settleCall();
    assertSameCopy(now, expected, { ignored: AFTER_UNDO });
  },
  // With the agent stopped, the queue fills before the real changes are made.
  'overflow the queue': () => change((command) => `kill -STOP $PPID
    python3 -Sc 'import os\nfor i in range(${QUEUE}): os.mkdir("flood") if i % 2 == 0 else os.rmdir("flood")'; ${command}; kill -CONT $PPID`),
  async 'run out of watches'() {
    const limit = '/proc/sys/user/max_inotify_watches';
    await change((command) => `cp ${limit} /tmp/limit && echo 1 >${limit} && mkdir -p unwatched/deep && ${command}`);
    await change((command) => `cd unwatched/deep 2>/dev/null; ${command}`);
    await change((command) => `cat /tmp/limit >${limit} && ${command} && rm -rf unwatched`);
  },
  ...Object.fromEntries(Object.entries(KILLS).flatMap(([victim, aim]) => [
    [`kill the ${victim} as it saves, and change more meanwhile`, async () => {
      const strike = await aim();
      await shop.sh(`${mutation()}; head -c 20M /dev/zero | tr '\\0' x >bulk`);
      await strike();
      await changeOnHost();
      fs.rmSync(join(shop.folder, 'bulk'), { force: true });
      await settle();
    }],
    [`kill the ${victim} in an undo`, async () => {
      const [checkpoint, expected] = pick([...copies]);
      const many = `many${random(1e9)}`;
      await change((command) => `${command}; mkdir ${many}; cd ${many}; seq 400 | split -l 1`);
      const strike = await aim();
      const isUnderWay = () => !fs.existsSync(join(shop.folder, many, 'xpj')); // the last goes first
      const args = { checkpoint, request_key: `key-${random(1e9)}` };
      const undoing = shop.undo(args).catch(() => {});
      while (!isUnderWay()) await new Promise(setImmediate);
      await Promise.all([strike(), undoing]);
      await eventually(() => shop.sh('true')); // it is finished with no retry
      assertSameCopy(shop.copy(), expected, { ignored: AFTER_UNDO });
      assert.equal((await shop.undo(args)).notUndone, undefined);
      await settleCall();
    }],
  ])),
};

// Each kind comes once, and then the usual ones are more likely.
const kinds = Object.keys(STEP_KINDS);
const LIKELY = [...Array(12).fill('change'), ...Array(4).fill(kinds.slice(1, 5)).flat()];

test(`${STEPS} steps from seed ${SEED}`, async () => {
  await settle();
  for (let step = 0; step < STEPS; step++) {
    const kind = step % 4 === 3 && step < 4 * kinds.length ? kinds[step >> 2] : pick(step < 60 ? LIKELY : [...LIKELY, ...LIKELY, ...kinds]);
    await STEP_KINDS[kind]().catch((error) => {
      throw new Error(`step ${step}: ${kind}`, { cause: error });
    });
  }
  for (const [checkpoint, copy] of copies) {
    await shop.undo({ checkpoint });
    assertSameCopy(shop.copy(), copy, { ignored: AFTER_UNDO, message: `at the end, back to ${checkpoint}` });
  }
});
