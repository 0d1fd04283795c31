// Seeded pairs of trees, full of what confuses a reader of diffs, and the real tools that compare them.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { dirname, join } from 'node:path';

// prettier-ignore
const LINES = [
  '', '', ' ', '   ', '\t', 'same', 'same', 'same ', '-', '+', '- ', '-- ', '2.47.0', '-- a/x', '++ b/x', '-- x', '++ y',
  '--- a/x', '+++ b/x', '@@', '@@ -1 +1 @@', '\\ No newline at end of file', ' No newline', 'diff --git a/x b/x',
  '*** Begin Patch', '*** Update File: x', '*** End Patch', '```', '```diff', 'GIT binary patch', 'From x',
  'Binary files a and b differ', 'lone\rcr', '\r', '\ufeff', '\ufeffmark', 'é表😀', '\f',
];
// prettier-ignore
const NAMES = [
  'x', 'y', 'a', 'b', 'a/x', 'b/x', 'b/b/y', 'x/inner', 'old/x', 'two words', 'd e/f g', 'x b/x', ' lead', 'trail ',
  'tab\there', 'new\nline', 'cr\r', '"quoted"', 'back\\slash', 'byte\\xff', 'é表', '~/x', '-rf', '@@', 'dev/null',
];

export class Dice {
  constructor(seed) {
    this.state = seed;
  }

  below(limit) {
    this.state = (Math.imul(this.state, 1664525) + 1013904223) >>> 0;
    return Math.floor(((Math.imul(this.state ^ (this.state >>> 15), 0x2c1b3c6d) >>> 0) / 2 ** 32) * limit);
  }

  pick(choices) {
    return choices[this.below(choices.length)];
  }
}

function someLines(dice, count) {
  const endings = dice.pick([['\n'], ['\n'], ['\r\n'], ['\n', '\r\n']]);
  const line = () => (dice.below(3) ? dice.pick(LINES) : `line ${dice.below(1e9)} of many`);
  return Array.from({ length: count }, () => line() + dice.pick(endings));
}

const ending = (dice, text) => (dice.below(4) ? text : text.replace(/\n$/, ''));

function someFile(dice, plain) {
  if (!plain && !dice.below(8)) return { link: dice.pick(['.', 'nowhere', 'to a b', 'é']) };
  const text = ending(dice, someLines(dice, dice.pick([0, 1, 3, 12, 30])).join(''));
  return { text, executable: !plain && !dice.below(4) };
}

function edited(dice, file) {
  if (file.link) return file;
  const lines = file.text.split(/(?<=\n)/);
  for (let edits = dice.below(4); edits; edits--) {
    const at = dice.below(lines.length + 1);
    // In a diff, these become a line of "--- " before one of "+++ ".
    if (lines[at]?.startsWith('-- ')) lines[at] = `++ ${lines[at].slice(3).replace('a/', 'b/')}`;
    else lines.splice(at, dice.below(3), ...someLines(dice, dice.below(3)));
  }
  return { ...file, text: ending(dice, lines.join('')) };
}

const clashes = (tree, name) =>
  [...tree.keys()].some((other) => other.startsWith(`${name}/`) || name.startsWith(`${other}/`));

/** Two maps from names to files. `plain` keeps to what diff -ruN can express. */
export function someTrees(dice, plain) {
  const [before, after] = [new Map(), new Map()];
  const put = (tree, name, file) => {
    if (clashes(tree, name) || (plain && clashes(before, name))) return;
    tree.set(name, file);
  };
  for (let i = 0; i < 8; i++) put(before, dice.pick(NAMES), someFile(dice, plain));
  const names = [...before.keys()];
  for (const [name, file] of before) {
    const elsewhere = () => put(after, dice.pick([...NAMES, ...names]), edited(dice, file));
    const edit = () => put(after, name, edited(dice, file));
    const flip = () => put(after, name, { ...edited(dice, file), executable: !plain && !file.executable });
    const replace = () => put(after, name, someFile(dice, plain));
    dice.pick([[edit], [edit], [edit], [flip], [replace], [], [elsewhere], [edit, elsewhere]]).forEach((step) => step());
  }
  put(after, dice.pick(NAMES), someFile(dice, plain));
  // To diff -N, an empty file is the same as none.
  for (const [name, file] of plain ? [...before, ...after] : []) {
    if (!file.text && before.has(name) !== after.has(name)) (before.has(name) ? before : after).set(name, { text: 'x' });
  }
  return [before, after];
}

export function writeTree(root, tree) {
  fs.mkdirSync(root, { recursive: true });
  for (const [name, { text, link, executable }] of tree) {
    const path = join(root, name);
    fs.mkdirSync(dirname(path), { recursive: true });
    if (link) fs.symlinkSync(link, path);
    else fs.writeFileSync(path, text, { mode: executable ? 0o755 : 0o644 });
  }
}

/** Every file, link and folder under `root`, in a form to compare. */
export function readTree(root) {
  const read = (name) => {
    const path = join(root, name);
    const stat = fs.lstatSync(path);
    if (stat.isDirectory()) return readTree(path);
    if (stat.isSymbolicLink()) return `link to ${fs.readlinkSync(path)}`;
    return `${stat.mode & 0o100 ? 'program' : 'file'} ${fs.readFileSync(path, 'latin1')}`;
  };
  return Object.fromEntries(fs.readdirSync(root).map((name) => [name, read(name)]));
}

function run(cwd, env, ...[program, ...args]) {
  const isolated = { GIT_CONFIG_GLOBAL: '/dev/null', GIT_CONFIG_NOSYSTEM: '1', LC_ALL: 'C' };
  const result = spawnSync(program, args, { cwd, env: { PATH: process.env.PATH, ...isolated, ...env } });
  assert.ok(result.status <= (program === 'diff' ? 1 : 0), `${program}: ${result.error ?? result.stderr}`);
  return result.stdout.toString();
}

/** What git diff writes for the folders `old` and `new` in `folder`. */
export function gitDiff(dice, folder) {
  const git = (tree, ...args) => run(join(folder, tree), { GIT_DIR: join(folder, 'git'), GIT_WORK_TREE: '.' }, 'git', ...args);
  git('old', 'init', '-q', '--template=');
  git('old', 'add', '-A');
  const old = git('old', 'write-tree').trim();
  fs.rmSync(join(folder, 'git/index'), { force: true });
  git('new', 'add', '-A');
  const setting = dice.pick(['diff.mnemonicPrefix=true', 'core.quotePath=false', 'diff.suppressBlankEmpty=true', 'a.b=c']);
  const options = [
    dice.pick([['-U0'], ['-U0'], ['-U1'], ['-U3'], ['-U99'], ['-W']]),
    dice.pick([['--no-renames'], ['-M'], ['-C'], ['-C', '--find-copies-harder'], ['-B']]),
    dice.pick([[], [], ['--no-prefix'], ['--src-prefix=before/', '--dst-prefix=then/']]),
    dice.pick([[], [], ['--stat', '-p'], ['--full-index']]),
  ].flat();
  return git('new', '-c', setting, 'diff', '--cached', ...options, old);
}

/** What diff -ruN writes for the same. */
export function plainDiff(dice, folder) {
  const TZ = dice.pick(['UTC', 'EST5', 'IST-5:30']);
  const options = [dice.pick(['-U0', '-U0', '-U1', '-u', '-U99']), dice.pick(['-r', '-rp'])];
  return run(folder, { TZ }, 'diff', '-N', ...options, 'old', 'new');
}

export function gitApplies(cwd, input) {
  const strip = /^diff --git "?(a|c|before)\/.* "?(b|i|then)\//m.test(input) ? '-p1' : '-p0';
  return spawnSync('git', ['apply', '--check', '--unidiff-zero', strip], { cwd, input }).status === 0;
}
