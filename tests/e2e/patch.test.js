// Where file_apply_patch puts a hunk, and that it repeats whatever git and diff write.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { newWorkstation } from './support/berth.js';
import { Dice, gitApplies, gitDiff, plainDiff, readTree, someTrees, writeTree } from './support/diffs.js';

const SEEDS = Number(process.env.PATCH_SEEDS ?? 40);

const { berth, session, status } = await newWorkstation();
const workspace = join(berth.dataDir, 'workspaces', status.workspace.id, 'repo');

const put = (name, bytes) => fs.writeFileSync(join(workspace, name), bytes);
const get = (name, encoding = 'utf8') => fs.readFileSync(join(workspace, name), encoding);
const unified = (hunks) => `--- a/f\n+++ b/f\n${hunks}`;
const update = (hunks) => `*** Begin Patch\n*** Update File: f\n${hunks}*** End Patch\n`;

/** Patches the file f, checks what it becomes, and gives the reply's note. */
async function applied(before, patch, after) {
  put('f', before);
  const { note } = await session.call('file_apply_patch', { patch });
  assert.equal(get('f'), after);
  return note;
}

async function refused(before, patch, words, more) {
  put('f', before);
  assert.match(await session.refusal('file_apply_patch', { patch, ...more }), words);
  assert.deepEqual(get('f', null), Buffer.from(before));
}

describe('placing a hunk', () => {
  test('lines to add past the end of the file are refused', async () => {
    await refused('a\nb\nc\n', unified('@@ -40,0 +41,1 @@\n+z\n'), /after line 40, but the file has 3 lines/);
    await refused('a\nb\nc\n', unified('@@ -0,0 +1 @@\n+y\n@@ -4,0 +6 @@\n+z\n'), /hunk 2 of 2.*after line 4/);
    await refused('a\nb\nc\n', update('@@ -40,0 +41,1 @@\n+z\n'), /after line 40/);
    await applied('a\nb\nc\n', unified('@@ -3,0 +4 @@\n+z\n'), 'a\nb\nc\nz\n');
    await applied('a\nb\nc\n', update('@@ -1,0 +2 @@\n+z\n'), 'a\nz\nb\nc\n');
  });

  test('one that fits twice is refused, unless its number is one of the two', async () => {
    const both = /fits at both line 2 and line 5/;
    await refused('a\nx\nb\nc\nx\n', unified('@@ -3 +3 @@\n-x\n+X\n'), both);
    await refused('a\nx \nb\nc\nx\t\n', unified('@@ -3 +3 @@\n-x\n+X\n'), both);
    await refused('a\nx\nb\nc\nx\n', unified('@@ -1 +1,3 @@\n-a\n+A\n+A\n+A\n@@ -40 +42 @@\n-x\n+X\n'), both);
    await applied('a\nx\nb\nc\nx \n', unified('@@ -5 +5 @@\n-x\n+X\n'), 'a\nx\nb\nc\nX\n');
  });

  test('one without a number must be told apart by its anchors or its turn', async () => {
    const text = 'class A\ndef f\nx\nclass B\ndef f\nx\nend\n';
    const both = /fits at both line 3 and line 6/;
    await refused(text, update('@@\n-x\n+X\n@@\n-end\n+END\n'), both);
    await refused(text, update('@@ def f\n-x\n+X\n'), both);
    await refused(text, update('@@ def f\n+X\n'), both);
    await refused(text, update('@@\n-x\n+X\n*** End of File\n'), both);
    await applied(text, update('@@ class A\n@@ def f\n-x\n+1\n'), text.replace('x', '1'));
    await applied(text, update('@@\n-x\n+1\n@@\n-x\n+2\n'), text.replace('x', '1').replace('x', '2'));
  });

  test('one that lands away from its number says where', async () => {
    assert.equal(
      await applied('a\nb\nc\nd\n', unified('@@ -1 +1,2 @@\n-a\n+A\n+A\n@@ -40 +41 @@\n-c\n+C\n'), 'A\nA\nb\nC\nd\n'),
      'Hunk 2 of f was applied at line 3, not 40.',
    );
    assert.equal(await applied('a \nb\n', unified('@@ -1 +1 @@\n-a\n+A\n'), 'A\nb\n'), undefined);
  });
});

describe('what git diff and diff -u write', () => {
  for (const [tool, compare] of Object.entries({ git: gitDiff, diff: plainDiff })) {
    test(`seeded trees compared by ${tool} are rebuilt byte for byte`, async () => {
      for (let seed = 1; seed <= SEEDS; seed++) {
        const dice = new Dice(seed);
        const [before, after] = someTrees(dice, tool === 'diff');
        const cwd = `${tool}-${seed}`;
        const folder = join(berth.root, cwd);
        writeTree(join(folder, 'old'), before);
        writeTree(join(folder, 'new'), after);
        writeTree(join(workspace, cwd), before);

        const patch = compare(dice, folder);
        const reply = await session.raw('file_apply_patch', { patch, cwd });
        const story = `seed ${seed}: ${reply.content[0].text}\n${patch}`;
        // With -B, git renames onto a file that it does not say is gone, and will not apply that.
        const refuses = /already exists/.test(story) && !gitApplies(join(folder, 'old'), patch);
        assert.deepEqual(readTree(join(workspace, cwd)), readTree(join(folder, refuses ? 'old' : 'new')), story);
      }
    });
  }

  test('renames may swap files, and a series of commits applies in turn', async () => {
    await session.sh(`set -e; mkdir series; cd series; git init -q
      commit() { git add -A; git -c user.name=n -c user.email=e commit -qm "$1"; }
      seq 1000 >one; seq 2000 3000 >two; chmod +x two; commit first; mkdir ../replay; cp -p * ../replay
      mv one t; mv two one; mv t two; commit swap
      echo more >>one; commit $'edit\\n\\n*** Begin Patch'; cp one three; commit copy`);
    const patch = await session.sh('cd series; git log -3 -p --reverse -B -C -C');
    assert.match(patch, /^rename from one$.*^copy from one$/ms);
    await session.call('file_apply_patch', { patch, cwd: 'replay' });
    await session.sh('rm -r series/.git');
    assert.deepEqual(readTree(join(workspace, 'replay')), readTree(join(workspace, 'series')));
  });

  test('what git would not apply changes nothing', async () => {
    put('g', 'g\n');
    await refused('a\n', 'diff --git a/f b/f\ndeleted file mode 100644\nindex e69de29..0000000\n', /more in it/);
    await refused('a\n', 'diff --git a/g b/f\nrename from g\nrename to f\n', /f already exists/);
    await refused('a\n', `diff --cc f\n${unified('@@@ -1,1 -1,1 +1,2 @@@\n++b\n')}`, /combined diff/);
    await session.sh('mkdir -p held/in; touch held/gone held/in/kept');
    const patch = '*** Delete File: held/gone\n*** Add File: held\n+x\n';
    assert.match(await session.refusal('file_apply_patch', { patch }), /held is a directory/);
    assert.equal(await session.sh('find held -type f | sort'), 'held/gone\nheld/in/kept');
  });

  test('binary patches add, change and delete, and only the file that they were made from', async () => {
    for (const format of ['sha1', 'sha256']) {
      const git = `cd ${format}; git --git-dir ../${format}.git --work-tree .`;
      const patch = await session.sh(`set -e; mkdir ${format}; (${git} init -q --object-format ${format})
        (cd ${format}; head -c 200000 /dev/urandom >large; printf '\\0a' >small; printf '\\0' | tee gone >emptied)
        cp -r ${format} ${format}.copy; (${git} add -A)
        (cd ${format}; sed -i '400s/^/new/' large; printf '\\0\\377' | tee small >'new one'; rm gone; : >emptied)
        (${git} add -N 'new one'); ${git} diff --binary`);
      assert.match(patch, /^delta .*^literal /ms);
      const cwd = `${format}.copy`;
      const damaged = patch.replace(/^(delta \d+\n.{9})(.)/m, (_, kept, digit) => kept + (digit === '0' ? 1 : 0));
      assert.match(await session.refusal('file_apply_patch', { patch: damaged, cwd }), /large: .*damaged/);
      await session.call('file_apply_patch', { patch, cwd });
      assert.deepEqual(readTree(join(workspace, cwd)), readTree(join(workspace, format)));
      assert.match(await session.refusal('file_apply_patch', { patch, cwd }), /not the file that/);
    }
  });

  test('a diff of two folders finds the one that is here', async () => {
    const patch = await session.sh(`mkdir -p pair/{app,app.orig}; cd pair; echo 1 >app.orig/x; echo 2 >app/x; echo 3 >app/y
      diff -ruN app.orig app; rm -r app; mv app.orig app`);
    await session.call('file_apply_patch', { patch, cwd: 'pair' });
    assert.deepEqual(readTree(join(workspace, 'pair')), { app: { x: 'file 2\n', y: 'file 3\n' } });
  });

  test('counts that run into the next file do not swallow it', async () => {
    const patch = unified('@@ -1,2 +1,2 @@\n-a\n+A\n--- /dev/null\n+++ b/next\n@@ -0,0 +1 @@\n+n\n');
    await applied('a\n', patch, 'A\n');
    assert.equal(get('next'), 'n\n');
  });
});

describe('the Begin Patch form', () => {
  test('its markers may be indented, and so may all of it', async () => {
    const plain = update('@@\n a\n-b\n+B\n');
    await applied('a\nb\n', plain.replace(/^\*\*\* (Begin|End)/gm, '  $&'), 'a\nB\n');
    await applied('a\nb\n', plain.replace(/^\*\*\*.*/gm, ' $& '), 'a\nB\n');
    await applied('a\nb\n', plain.replace(/^./gm, '    $&'), 'a\nB\n');
    const several = update('-b\n+B\n*** End of File\n*** Add File: added\n+1\n*** Update File: added\n*** Move to: moved\n-1\n+2\n');
    await applied('a\nb\n', several.replace(/^\*/gm, '\t*'), 'a\nB\n');
    assert.equal(get('moved'), '2\n');
  });

  test('a marker that is a line of the file is context', async () => {
    const quoted = '*** Update File: x\n*** End Patch\n';
    await applied(`${quoted}a\n`, update(`@@\n${quoted.replace(/^\*/gm, ' *')}-a\n+A\n`), `${quoted}A\n`);
  });
});

test('a file that is not Unicode takes ASCII, or any text with its charset', async () => {
  const legacy = Buffer.from('\x84Gru\xdf\x93\nend\n', 'latin1');
  await refused(legacy, update(' end\n+é\n'), /charset/);
  await refused(legacy, update(' end\n+表\n'), /表|U\+8868/, { charset: 'windows-1252' });
  await session.call('file_apply_patch', { patch: update('-end\n+END\n') });
  await session.call('file_apply_patch', { patch: update(' „Gruß“\n+é\n'), charset: 'windows-1252' });
  assert.equal(get('f', 'latin1'), '\x84Gru\xdf\x93\n\xe9\nEND\n');
});
