// Pull and sync in any order, against seeded edits on both sides. FOLDER_SEEDS=100 tries more.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { newBerth } from '../e2e/support/berth.js';
import { Folder, ownersGit } from './support/folder.js';

const SEEDS = Number(process.env.FOLDER_SEEDS ?? 6);
const ROUNDS = 8;
const LINES = 12;
const FILES = ['a', 'b', 'c', 'd/e', 'd/f'];
const ALL = "find . -name .git -prune -o -type f -printf '%p %m ' -exec md5sum {} \\; | LC_ALL=C sort";

const berth = newBerth();
Object.assign(berth.env, ownersGit(berth.root));
const folder = new Folder(berth, 'shared').commit({ README: '' });
await folder.create();

function generator(seed) {
  let state = seed * 2654435761;
  return (count) => (state = (Math.imul(state, 1664525) + 1013904223) >>> 0, (state >>> 8) % count);
}

/** Each seed has a folder of its own, and all take their turns together, so that one command serves them all. */
const seeds = Array.from({ length: SEEDS }, (_, i) => ({ name: `seed${i + 1}`, pick: generator(i + 1) }));
const sides = { folder: (script) => folder.sh(script), workspace: (script) => folder.inside(script) };
const merge = async (from, code) => {
  const result = await folder.cli(...(from === 'folder' ? ['sync'] : ['pull', '--apply']));
  assert.ok(code.includes(result.code) && !result.stderr, result.stdout + result.stderr);
};
const edit = (side, change) => sides[side](seeds.map((seed) => `(mkdir -p ${seed.name}; cd ${seed.name}; ${change(seed)})`).join('\n'));

test('edits that do not touch merge cleanly, into what a model says', async () => {
  const start = (file) => Array.from({ length: LINES }, (_, line) => `${file} ${line}`);
  for (const seed of seeds) seed.model = Object.fromEntries(FILES.map((file) => [file, start(file)]));
  await edit('folder', ({ model }) => `mkdir d; ${FILES.map((file) => `printf '%s\\n' '${model[file].join("' '")}' >${file}`).join('; ')}`);
  await merge('folder', [0]);

  // Each side has lines of its own, and may put one back as it was, which only the right base tells from no change.
  const order = generator(SEEDS);
  for (let round = 0; round < ROUNDS; round++) {
    for (const [side, first] of [['folder', 0], ['workspace', LINES - 3]]) {
      await edit(side, ({ pick, model }) => {
        const [file, line] = [FILES[pick(2)], first + pick(2)];
        model[file][line] = pick(3) ? `${side} ${round}` : start(file)[line];
        return `sed -i '${line + 1}c${model[file][line]}' ${file}`;
      });
    }
    await merge(order(2) ? 'folder' : 'workspace', [0]);
  }
  await merge('workspace', [0]);
  await merge('folder', [0]);
  await folder.same(ALL);
  for (const { name, model } of seeds) {
    for (const file of FILES) assert.equal(folder.read(`${name}/${file}`), `${model[file].join('\n')}\n`, `${name}/${file}`);
  }
});

test('whatever the edits, a merge loses no new line of either side, and both end alike', async () => {
  const order = generator(SEEDS + 1);
  const marksIn = async (side) => new Set((await sides[side]("grep -rhao 'mark-[a-z0-9-]*' seed* || :")).split('\n').filter(Boolean));
  const shared = new Set();

  for (let round = 0; round < ROUNDS; round++) {
    for (const side of Object.keys(sides)) {
      await edit(side, ({ name, pick }) => [0, 1].map((turn) => {
        const [file, other, mark] = [FILES[pick(5)], FILES[pick(5)], `mark-${name}-${side}-${round}-${turn}`];
        const edits = [
          `echo ${mark} >>${file}`,
          `sed -i '${1 + pick(LINES)}c${mark}' ${file}`,
          `printf '\\0${mark}\\n' >>${file}`,
          `rm -r ${file}`,
          `mv -T ${file} ${other}`,
          `mv -T ${file} moved-${round}`,
          `chmod +x ${file}`,
          `rm -r d; echo ${mark} >d`,
          `rm -r ${file}; mkdir -p ${file}; echo ${mark} >${file}/inner`,
        ];
        return `{ ${edits[pick(edits.length)]}; } 2>/dev/null || :`;
      }).join('; '));
    }
    const [from, into] = order(2) ? ['folder', 'workspace'] : ['workspace', 'folder'];
    const [theirs, ours, giver] = [await marksIn(from), await marksIn(into), await sides[from](ALL)];
    await merge(from, [0, 1]);

    const merged = await marksIn(into);
    assert.deepEqual([...theirs, ...ours].filter((mark) => !shared.has(mark) && !merged.has(mark)), [], `round ${round}`);
    assert.equal(await sides[from](ALL), giver);
    for (const mark of theirs) shared.add(mark);
  }
  await merge('workspace', [0, 1]);
  await merge('folder', [0]);
  await folder.same(ALL);
  assert.deepEqual((await folder.json(['diff'])).changes, []);
});
