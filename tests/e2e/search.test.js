// What file_list and file_search find, and what they say of all that they pass over.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { newWorkstation } from './support/berth.js';

const { session } = await newWorkstation();

const search = (args) => session.call('file_search', { query: 'needle', ...args });
const list = (args) => session.call('file_list', args);
const paths = (items) => items.filter(({ type }) => type !== 'directory').map(({ path }) => path);
const plant = (folder, names) =>
  session.sh(`for f in ${names.map((name) => `'${folder}/${name}'`).join(' ')}; do
    mkdir -p "$(dirname "$f")"; echo needle >"$f"; done`);

describe('globs', () => {
  test('brackets, parentheses and braces also stand for themselves', async () => {
    const globs = {
      'app/[id]/*.tsx': ['app/[id]/page.tsx'],
      'app/\\[id\\]/*.tsx': ['app/[id]/page.tsx'],
      'app/[id]/*.[jt]s': ['app/[id]/route.ts'],
      'app/[...slug]/**': ['app/[...slug]/page.tsx'],
      '**/[[...all]]/*': ['app/(shop)/[[...all]]/page.tsx'],
      'app/(shop)/*.{ts,tsx}': ['app/(shop)/layout.tsx'],
      '[post-id].vue': ['pages/[post-id].vue'],
      '{{name}}/*.{py,txt}': ['{{name}}/main.py'],
      '{a,b}/*': ['a/x', '{a,b}/x'],
      '?é w/[!a-w]': ['dé w/x'],
      '!{app,pages}/**': ['a/x', 'dé w/x', '{a,b}/x', '{{name}}/main.py'],
    };
    await plant('site', Object.values(globs).flat());
    for (const [glob, names] of Object.entries(globs)) {
      const expected = names.map((name) => `site/${name}`);
      assert.deepEqual(paths((await list({ path: 'site', glob })).entries), expected, glob);
      assert.deepEqual(paths((await search({ path: 'site', glob })).matches), expected, glob);
    }
  });

  test('what a glob leaves out is not read', async () => {
    // Reading a file moves its access time, which starts out older than its content.
    const names = ['d1/a.c', 'd7/a.c', 'd7/in/b.c', 'd7/ignored.c'];
    await session.sh('mkdir /read; mount -t tmpfs -o strictatime tmpfs /read; echo ignored.c >/read/.gitignore');
    await plant('/read', names);
    for (const glob of ['d7/**', '**/d7/**', '{d7,d8}/**/*.[ch]', '!d1/**']) {
      await session.sh('cd /read; touch -a -d 2000-01-01 $(find . -name "*.c")');
      const found = paths((await search({ path: '/read', glob })).matches);
      assert.deepEqual(found, ['/read/d7/a.c', '/read/d7/in/b.c'], glob);
      assert.equal(await session.sh('find /read -name "*.c" -atime -1 | sort'), found.join('\n'), glob);
    }
  });
});

describe('what is passed over', () => {
  test('links that were not followed are named', async () => {
    await plant('outside', ['lib/a.c']);
    await session.sh(`mkdir linked; cd linked; ln -s ../outside/lib lib; ln -s lib/a.c file.c
      ln -s nowhere dangling; ln -s lib ignored; echo ignored >.gitignore`);
    assert.deepEqual((await search({ path: 'linked' })).skippedLinks?.sort(), ['linked/file.c', 'linked/lib']);
    assert.deepEqual((await search({ path: 'linked', glob: 'lib/**' })).skippedLinks, ['linked/lib']);
    assert.deepEqual((await list({ path: 'linked', glob: '*.c' })).skippedLinks, ['linked/lib']);
    assert.deepEqual(paths((await search({ path: 'linked/lib' })).matches), ['linked/lib/a.c']);

    await session.sh('for i in $(seq 30); do ln -s lib linked/$i; done');
    const many = await search({ path: 'linked' });
    assert.deepEqual([many.skippedLinks.length, many.moreSkippedLinks], [20, 12]);
  });

  test('hidden, ignored and binary files are accounted for', async () => {
    await plant('quiet', ['.github/ci.yml', 'plain']);
    await session.sh(String.raw`cd quiet; echo plain >.ignore; printf 'thread\0' >early
      { echo needle; seq 100000; printf '\0needle\n'; } >late`);
    assert.equal((await list({ path: 'quiet', glob: '*.yml' })).hidden, 1);
    const found = await search({ path: 'quiet' });
    assert.deepEqual(paths(found.matches), ['quiet/.github/ci.yml', 'quiet/late', 'quiet/plain']);
    assert.deepEqual(found.binaryFiles, ['quiet/late']);
    assert.match((await search({ path: 'quiet', query: 'thread' })).note, /Binary files were not searched, nor ignored/);
    assert.equal((await search({ path: 'quiet/early', query: 'thread' })).matches.length, 1);
  });
});

describe('long lines', () => {
  test('a match in a line of 10 MB has its line, its offset and the text around it', async () => {
    await session.sh(String.raw`mkdir long; cd long; python3 -c '
text = "\ufeff[\n" + "\"é\", " * 1700000 + "\"needle\", " + "1, " * 1000 + "\"needle\"]\r\nend\n"
for name in "utf-8", "utf-16le": open(name, "w", encoding=name, newline="").write(text)'`);
    for (const path of ['long/utf-8', 'long/utf-16le']) {
      const { matches } = await search({ path, context: 1 });
      assert.deepEqual(matches.map(({ line, offset }) => [line, offset]), [[2, 10_200_006], [2, 10_203_016]]);
      assert.match(matches[0].text, /^\.\.\..*"é", "needle", 1, 1.*\.\.\.$/);
      assert.match(matches[1].text, /^\.\.\..*1, "needle"\]$/);
      assert.deepEqual([matches[0].before, matches[1].after], [['['], ['end']]);
      const read = await session.call('file_read', { path, offset: matches[0].offset, max_bytes: 6 });
      assert.equal(read.content, 'needle');
    }
    const [next] = (await search({ path: 'long/utf-8', query: 'end', context: 1 })).matches;
    assert.match(next.before[0], /^"é", "é".*\.\.\.$/);
  });

  test('matches beyond those shown are counted', async () => {
    await session.sh(`for i in $(seq 12); do printf 'needle%994s' ''; done >spread`);
    const { matches } = await search({ path: 'spread' });
    assert.deepEqual(matches.map(({ offset }) => offset), [0, 1000, 2000, 3000, 4000]);
    assert.equal(matches.at(-1).moreInLine, 7);
  });
});

test('a file that is not Unicode is searched in its charset, or shown as bytes', async () => {
  await session.sh(String.raw`mkdir legacy; printf '\x95\x5c = needle\n' >legacy/a`);
  const bytes = await search({ path: 'legacy' });
  assert.equal(bytes.matches[0].text, '\\x95\\ = needle');
  assert.match(bytes.note, /charset/);
  assert.match((await search({ path: 'legacy', query: '表' })).note, /charset/);
  for (const charset of ['Shift_JIS', 'cp932']) {
    assert.equal((await search({ path: 'legacy', query: '表', charset })).matches[0].text, '表 = needle');
  }
  assert.match(await session.refusal('file_search', { query: 'a', charset: 'elvish' }), /not known/);
});
