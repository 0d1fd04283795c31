// Files that are not UTF-8, on an image that is not Berth's and whose own iconv modules are a trap.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { newWorkstation } from './support/berth.js';

const image = process.env.BERTH_TEST_BASE_IMAGE;
const { session } = await newWorkstation({ image }, { BERTH_ALLOWED_IMAGES: image });
await session.sh('for module in /usr/lib/*/gconv/*.so; do : >"$module"; done');

const hex = (digits) => Buffer.from(digits, 'hex');
const join = (...parts) => Buffer.concat(parts.map((part) => Buffer.from(part)));
const put = (path, bytes) =>
  session.call('file_write', { path, content: Buffer.from(bytes).toString('base64'), encoding: 'base64' });
const get = async (path) =>
  Buffer.from((await session.call('file_read', { path, encoding: 'base64' })).content, 'base64');
const read = (path, more) => session.call('file_read', { path, ...more });

test('half of a Shift-JIS character is never replaced', async () => {
  const bytes = join(hex('955c'), ' = "a\\b"\n');
  await put('sjis', bytes);
  const change = { path: 'sjis', old_text: '\\', new_text: '/', replace_all: true };
  assert.match(await session.refusal('file_edit', change), /line 1 follows a byte above 127.*charset/);
  assert.deepEqual(await get('sjis'), bytes);

  assert.equal((await read('sjis', { charset: 'shift-jis' })).content, '表 = "a\\b"\n');
  assert.equal((await session.call('file_edit', { ...change, charset: 'Shift_JIS' })).replacements, 1);
  assert.deepEqual(await get('sjis'), join(hex('955c'), ' = "a/b"\n'));
});

test('with no charset, other bytes are shown as \\xNN and only ASCII can be changed', async () => {
  const quoted = join(hex('84'), 'Gru', hex('df93'));
  await put('ansi', join(quoted, '\ntea\n'));
  const { content, encoding, note } = await read('ansi');
  assert.deepEqual([content, encoding], ['\\x84Gru\\xdf\\x93\ntea\n', 'unknown']);
  assert.match(note, /charset/);
  assert.equal((await read('ansi', { max_bytes: 10 })).nextOffset, 4);

  const change = { path: 'ansi', old_text: 'tea', new_text: 'thé' };
  const patch = '--- a/ansi\n+++ b/ansi\n@@\n-tea\n+thé\n';
  assert.match(await session.refusal('file_edit', change), /not ASCII.*charset/);
  assert.match(await session.refusal('file_apply_patch', { patch }), /not ASCII.*charset/);
  assert.match(await session.refusal('file_write', { path: 'ansi', content: 'é' }), /not ASCII.*charset/);
  assert.match(await session.refusal('file_write', { path: 'ansi', content }), /\\xNN.*charset/);
  assert.match(await session.refusal('file_edit', { ...change, old_text: '\\x84Gru', new_text: '' }), /\\xNN.*charset/);

  const { diff } = await session.call('file_edit', { ...change, new_text: 'tea, tea' });
  assert.equal(diff, '@@ -1,2 +1,2 @@\n \\x84Gru\\xdf\\x93\n-tea\n+tea, tea\n');
  await session.call('file_edit', { ...change, old_text: ', tea', new_text: '', charset: 'cp1252' });
  await session.call('file_apply_patch', { patch, charset: 'windows-1252' });
  assert.deepEqual(await get('ansi'), join(quoted, '\nth', hex('e9'), '\n'));
});

test('what is written or edited in a charset has the bytes that another decoder expects', async () => {
  for (const [charset, word] of [
    ['windows-1251', 'привет'],
    ['KOI8-R', 'привет'],
    ['ISO-8859-2', 'żółć'],
    ['windows-874', 'ไทย'],
    ['macintosh', 'café'],
    ['EUC-JP', '日本語'],
    ['ISO-2022-JP', '日本語'],
    ['GBK', '中文'],
    ['GB18030', '中🙂'],
    ['Big5', '許功蓋'],
    ['EUC-KR', '한국어'],
    ['UTF-16BE', '字🙂'],
  ]) {
    const path = `saved/${charset}`;
    await session.call('file_write', { path, content: `a ${word} b\n`, charset });
    await session.call('file_edit', { path, old_text: 'b', new_text: word, charset });
    assert.equal(new TextDecoder(charset).decode(await get(path)), `a ${word} ${word}\n`, charset);
    assert.equal((await read(path, { charset })).content, `a ${word} ${word}\n`, charset);
  }
});

test('what a charset cannot hold or give back is refused, and nothing is lost', async () => {
  // Shift-JIS has this character at both ED40 and FA5C.
  const bytes = join('one\n', hex('ed40'), '\n');
  await put('twice', bytes);
  const refuse = (charset, new_text = 'two') =>
    session.refusal('file_edit', { path: 'twice', old_text: 'one', new_text, charset });
  assert.match(await refuse('Shift_JIS'), /would alter other bytes, first on line 2/);
  assert.match(await refuse('EUC-JP'), /not valid EUC-JP at byte 4, on line 2/);
  assert.match(await refuse('latin1', 'é€'), /has no U\+20AC/);
  for (const charset of ['UTF-8//IGNORE', 'latin1//TRANSLIT', '../x', 'klingon', 'IBM1399'])
    assert.match(await refuse(charset), /is not known/, charset);
  assert.deepEqual(await get('twice'), bytes);
  assert.equal((await read('twice', { charset: 'EUC-JP' })).content, 'one\n\\xed@\n');

  // iconv would write a backslash for it.
  assert.match(await session.refusal('file_write', { path: 'yen', content: '¥', charset: 'Shift_JIS' }), /has no U\+00A5/);
  assert.match(await session.refusal('file_write', { path: 'yen', content: '', charset: 'latin1', encoding: 'base64' }), /leave out charset/);
});

test('a Unicode file stays what it is, unless file_write is told otherwise', async () => {
  await put('plain', 'café\n');
  const change = { path: 'plain', old_text: 'caf', new_text: 'éclat', charset: 'latin1' };
  assert.match(await session.refusal('file_edit', change), /valid UTF-8/);
  assert.equal((await read('plain', { charset: 'latin1' })).content, 'café\n');

  await put('wide', hex('fffe00006100000062000000'));
  await session.call('file_edit', { ...change, path: 'wide', old_text: 'a', new_text: '🙂' });
  assert.deepEqual(await get('wide'), hex('fffe000042f6010062000000'));

  await put('wide', hex('feff0061'));
  await session.call('file_write', { path: 'wide', content: 'é' });
  assert.deepEqual(await get('wide'), hex('feff00e9'));
  await session.call('file_write', { path: 'wide', content: 'é', charset: 'UTF-8' });
  assert.deepEqual(await get('wide'), hex('c3a9'));
});

test("the bundle's modules are the only ones loaded, and commands are not told of them", async () => {
  await session.call('file_write', { path: 'greek', content: 'αβ', charset: 'ISO-8859-7' });
  const loaded = await session.sh("cat /proc/[0-9]*/maps | grep -o '/.*/gconv/.*[.]so' | xargs dirname | sort -u");
  assert.equal(loaded, '/opt/berth/lib/gconv');
  assert.equal(await session.sh('echo "${GCONV_PATH-unset}"'), 'unset');
});
