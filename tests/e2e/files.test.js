// Reading, writing, editing, patching, listing and searching, in a real workstation.
import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { describe, test } from 'node:test';
import { newWorkstation } from './support/berth.js';

const { session } = await newWorkstation({}, { MAX_FILE_BYTES: '4m' });

const sha256 = (bytes) => createHash('sha256').update(bytes).digest('hex');
const put = (path, bytes) =>
  session.call('file_write', {
    path,
    content: Buffer.from(bytes).toString('base64'),
    encoding: 'base64',
  });
const get = async (path) =>
  Buffer.from((await session.call('file_read', { path, encoding: 'base64' })).content, 'base64');
const text = async (path) => (await session.call('file_read', { path })).content;
const edit = (path, old_text, new_text, more) =>
  session.call('file_edit', { path, old_text, new_text, ...more });
const list = async (args) =>
  (await session.call('file_list', args)).entries.map(({ path }) => path);
const envelope = (body) => `*** Begin Patch\n${body}*** End Patch\n`;

describe('file_read', () => {
  test('a long file is cut between lines, and its parts add up', async () => {
    const whole = Array.from({ length: 9000 }, (_, i) => `línea ${i}\n`).join('');
    await put('long.txt', whole);
    const parts = [await session.call('file_read', { path: 'long.txt' })];
    while (parts.at(-1).truncated) {
      parts.push(
        await session.call('file_read', { path: 'long.txt', start_line: parts.at(-1).nextLine }),
      );
    }
    assert.ok(Buffer.byteLength(parts[0].content) <= 24 * 1024);
    assert.deepEqual([parts[0].totalLines, parts[0].sha256], [9000, sha256(whole)]);
    assert.equal(parts.map(({ content }) => content).join(''), whole);
    assert.equal(
      (await session.call('file_read', { path: 'long.txt', max_bytes: 1e6 })).content,
      whole,
    );
    const range = await session.call('file_read', { path: 'long.txt', start_line: 3, end_line: 4 });
    assert.equal(range.content, 'línea 2\nlínea 3\n');
    assert.match(
      await session.refusal('file_read', { path: 'long.txt', start_line: 9001 }),
      /has 9000 lines/,
    );
  });

  test('one endless line is cut between characters', async () => {
    await put('line.txt', `a${'字'.repeat(12000)}`);
    const first = await session.call('file_read', { path: 'line.txt' });
    const rest = await session.call('file_read', { path: 'line.txt', offset: first.nextOffset });
    assert.equal(first.content + rest.content, `a${'字'.repeat(12000)}`);
  });

  test('what is not a regular file is refused by type, and /proc is read whole', async () => {
    await session.sh('mkfifo pipe; truncate -s 5M big');
    assert.match(await session.refusal('file_read', { path: 'pipe' }), /is a FIFO/);
    assert.match(await session.refusal('file_write', { path: 'pipe', content: '' }), /is a FIFO/);
    assert.match(await session.refusal('file_search', { path: 'pipe', query: 'x' }), /is a FIFO/);
    assert.match(await session.refusal('file_read', { path: '/dev/zero' }), /is a device/);
    assert.match(await session.refusal('file_read', { path: '/etc' }), /directory; file_list/);
    assert.match(await session.refusal('file_read', { path: 'big', encoding: 'base64' }), /MAX_FILE_BYTES.*offset/);
    const { content } = await session.call('file_read', { path: '/proc/cpuinfo', max_bytes: 4e6 });
    assert.equal(content.split('\n').length - 1, Number(await session.sh('wc -l </proc/cpuinfo')));
  });

  test('a picture is an image block, and other binary needs base64', async () => {
    const png = Buffer.from('iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC', 'base64');
    await put('shot', png);
    const { content } = await session.raw('file_read', { path: 'shot' });
    assert.deepEqual(content[1], {
      type: 'image',
      data: png.toString('base64'),
      mimeType: 'image/png',
    });

    const bytes = Buffer.from(Array.from({ length: 100_000 }, (_, i) => i % 256));
    await put('blob', bytes);
    assert.match(await session.refusal('file_read', { path: 'blob' }), /binary.*base64/);
    assert.deepEqual(await get('blob'), bytes);
  });
});

describe('file_write', () => {
  test('it makes folders, sets a mode and keeps a NUL', async () => {
    const written = await session.call('file_write', {
      path: 'a/b/c',
      content: 'x\0y',
      mode: '750',
    });
    assert.deepEqual(written, { path: 'a/b/c', bytes: 3, sha256: sha256('x\0y') });
    assert.equal(await session.sh('stat -c %a a/b/c; ls -A a/b'), '750\nc');
  });

  test('bad arguments and a stale hash lose nothing', async () => {
    await put('kept', 'one');
    const refuse = (args) =>
      session.refusal('file_write', { path: 'kept', content: 'two!', ...args });
    assert.match(await refuse({ expected_sha256: sha256('other') }), /has changed/);
    assert.match(await refuse({ encoding: 'base64' }), /not valid base64/);
    assert.match(await refuse({ mode: 'rwx' }), /octal/);
    assert.match(await refuse({ path: 'kept/below' }), /Not a directory/);
    assert.equal(await text('kept'), 'one');
    await session.call('file_write', { path: 'kept', content: '', expected_sha256: sha256('one') });
    assert.equal(await text('kept'), '');
  });

  test('a reader never sees part of a write', async () => {
    const versions = ['a', 'b'].map((letter) => letter.repeat(300_000));
    await put('swap', versions[0]);
    const reader = await session.exec(
      'while sha256sum <swap; [ ! -e swap.done ]; do :; done | sort -u',
      { wait_seconds: 0 },
    );
    for (let i = 1; i < 12; i++)
      await session.call('file_write', { path: 'swap', content: versions[i % 2] });
    await put('swap.done', '');
    const { stdout } = await session.finish('job_wait', { job_id: reader.jobId });
    for (const seen of stdout.match(/\w{64}/g)) assert.ok(versions.map(sha256).includes(seen));
  });
});

describe('file_edit', () => {
  const utf16 = (chars) => Buffer.from(chars, 'utf16le');
  const savedAs = {
    CRLF: (chars) => chars.replaceAll('\n', '\r\n'),
    'a BOM and CRLF': (chars) => `\ufeff${chars.replaceAll('\n', '\r\n')}`,
    'no final newline': (chars) => chars.trimEnd(),
    'other scripts': (chars) => `مرحبا 🙂 e\u0301\n${chars}日本語\n`,
    'Latin-1': (chars) => Buffer.from(chars, 'latin1'),
    'UTF-16LE': (chars) => utf16(`\ufeff${chars.replaceAll('\n', '\r\n')}`),
    'UTF-16BE': (chars) => utf16(`\ufeff${chars}`).swap16(),
    'UTF-16 with no BOM': utf16,
    'a stray byte': (chars) => Buffer.concat([Buffer.from([0xff, 0x0a]), Buffer.from(chars)]),
  };
  const charsets = { 'Latin-1': 'latin1', 'UTF-16 with no BOM': 'utf-16le', 'a stray byte': 'utf8' };
  for (const [form, save] of Object.entries(savedAs)) {
    const charset = charsets[form];
    test(`an edit and a patch keep every other byte of a file with ${form}`, async () => {
      await put('saved', save('größe = 1\n\tcafé = 2\nend \n'));
      assert.match((await session.call('file_read', { path: 'saved', charset })).content, /größe = 1/);
      await edit('saved', '= 1\n\tcafé', '= $$\\1$&\n\tnew\n\tthé', { charset });
      assert.deepEqual(
        await get('saved'),
        Buffer.from(save('größe = $$\\1$&\n\tnew\n\tthé = 2\nend \n')),
      );
      await session.call('file_apply_patch', {
        patch: '--- a/saved\n+++ b/saved\n@@\n-\tnew\n+ñ\n+ü\n \tthé = 2\n',
        charset,
      });
      assert.deepEqual(
        await get('saved'),
        Buffer.from(save('größe = $$\\1$&\nñ\nü\n\tthé = 2\nend \n')),
      );
    });
  }

  test('mixed endings stay as they are, and the reply has the diff', async () => {
    await put('mixed', 'a\r\nb\r\nc\n');
    assert.deepEqual(await edit('mixed', 'a\nb', 'a\nB'), {
      path: 'mixed',
      replacements: 1,
      sha256: sha256('a\r\nB\r\nc\n'),
      diff: '@@ -1,3 +1,3 @@\n a\r\n-b\r\n+B\r\n c\n',
    });
    assert.equal(await text('mixed'), 'a\r\nB\r\nc\n');
  });

  test('in a file of one long line, the diff has the text around the place, and its offset', async () => {
    const items = Array.from({ length: 150_000 }, (_, id) => ({ id, name: 'é' }));
    const whole = Buffer.from(JSON.stringify(items));
    await put('one.json', whole);
    const result = await edit('one.json', '"id":90000,', '"id":"changed",');
    const offset = whole.indexOf('"id":90000,');
    assert.equal(result.offset, offset);
    const [header, before, after] = result.diff.split('\n');
    assert.equal(header, `@@ -1 +1 @@ offset ${offset}`);
    assert.match(before, /^-\.\.\..*"id":89999,.*"id":90000,.*"id":90001,.*\.\.\.$/);
    assert.equal(after, `+${before.slice(1).replace('90000', '"changed"')}`);
    const there = await session.call('file_read', { path: 'one.json', offset, max_bytes: 15 });
    assert.equal(there.content, '"id":"changed",');

    const refuse = (old_text) => session.refusal('file_edit', { path: 'one.json', old_text, new_text: '' });
    assert.match(await refuse('"id":8999'), new RegExp(`offsets ${whole.indexOf('"id":8999,')}, `));
    assert.match(await refuse('{"id": "changed"'), /line 1, \d+ bytes in.*\n\.\.\..*"changed".*\.\.\.$/);
  });

  test('a refusal says where, or names the encoding', async () => {
    await put('twice', Buffer.from('café = 1\nother\ncafé = 1\n', 'latin1'));
    const refuse = (old_text, new_text = 'X', more) =>
      session.refusal('file_edit', { path: 'twice', old_text, new_text, charset: 'latin1', ...more });
    assert.match(await refuse('café'), /2 times, at lines 1, 3/);
    assert.match(await refuse('others'), /nearest text is at line 2:\nother/);
    assert.match(await refuse('other', '字'), /ISO-8859-1.*U\+5B57/);
    assert.match(await refuse('other', 'x', { expected_sha256: sha256('') }), /has changed/);
    assert.equal((await edit('twice', '1', '2', { replace_all: true })).replacements, 2);
  });

  test('links, modes and owners survive', async () => {
    await session.sh(`mkdir links; cd links; echo one two | tee real hard >/dev/null
      ln -s real soft; ln hard twin; chown 123:456 real hard; chmod 750 real; chmod 4711 hard
      python3 -c 'import os; os.setxattr("real", "user.note", b"kept")'; ln -s new dangling`);
    await edit('links/soft', 'one', 'three');
    await edit('links/hard', 'one ', '');
    await put('links/dangling', 'made\n');
    assert.equal(
      await session.sh(`cd links; cat real twin new; stat -c '%F %a %u:%g %h' real hard; readlink soft dangling
        python3 -c 'import os; print(os.getxattr("real", "user.note"))'`),
      "three two\ntwo\nmade\nregular file 750 123:456 1\nregular file 4711 123:456 2\nreal\nnew\nb'kept'",
    );
  });

  test('/etc/hosts, a mount point, can be edited', async () => {
    await edit('/etc/hosts', '127.0.0.1\tlocalhost', '127.0.0.1\tlocalhost shop.test');
    assert.match(
      await session.sh('getent hosts shop.test; mountpoint /etc/hosts'),
      /^127\.0\.0\.1.*\n.*is a mountpoint/,
    );
    assert.equal(await session.sh('ls -A /etc | grep -c berth- || true'), '0');
  });

  test('a user who is not root keeps the owner of a shared file, and respects a read-only one', async () => {
    await session.sh(
      'mkdir -m 777 /shared; cd /shared; echo old | tee open locked; chmod 666 open; chown 1000 locked; chmod 444 locked',
    );
    const editAsUser = (path) => {
      const params = { name: 'file_edit', arguments: { path, old_text: 'old', new_text: 'new' } };
      const stdin = `${JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/call', params })}\n`;
      return session.sh('setpriv --reuid 1000 --regid 1000 --clear-groups berth-agent stdio', {
        stdin,
      });
    };
    assert.match(await editAsUser('/shared/open'), /replacements/);
    assert.match(await editAsUser('/shared/locked'), /Permission denied; nothing was changed/);
    assert.equal(
      await session.sh('cd /shared; ls -A; cat open locked; stat -c %u open'),
      'locked\nopen\nnew\nold\n0',
    );
  });

  test('edits of one file at once all take effect', async () => {
    const numbers = Array.from({ length: 30 }, (_, i) => i);
    await put('busy', numbers.map((i) => `<${i}>\n`).join(''));
    await Promise.all(numbers.map((i) => edit('busy', `<${i}>`, `[${i}]`)));
    assert.equal(await text('busy'), numbers.map((i) => `[${i}]\n`).join(''));
  });
});

describe('a kill in the middle of a change', () => {
  // The kernel kills the agent as soon as it makes a name in the folder.
  const trap = (folder) => `exec python3 -c 'import fcntl, os, signal, sys
fd = os.open("${folder}", os.O_RDONLY)
fcntl.fcntl(fd, fcntl.F_SETSIG, signal.SIGKILL)
fcntl.fcntl(fd, fcntl.F_NOTIFY, fcntl.DN_CREATE)
fcntl.fcntl(fd, fcntl.F_SETOWN, int(sys.argv[1]))
print("armed", flush=True)
signal.pause()' $(pgrep -of 'berth-agent serve')`;

  for (const [tool, args] of [
    ['file_write', { path: 'killed/file', content: 'new\n' }],
    ['file_apply_patch', { patch: envelope('*** Delete File: killed/file\n') }],
  ]) {
    test(`${tool} leaves the old file and nothing else`, async () => {
      await session.sh('rm -rf killed; mkdir killed; echo old >killed/file');
      await session.exec(trap('killed'), { until_output: 'armed' });
      await session.refusal(tool, args);
      assert.equal(await session.sh('ls -A killed; cat killed/file'), 'file\nold');
    });
  }
});

describe('a full disk', () => {
  test('every change fails with the originals whole, and rm still runs', async () => {
    await session.sh(`mkdir /full; mount -t tmpfs -o size=256k tmpfs /full; cd /full
      echo plain >plain; echo linked >linked; ln linked twin; echo doomed >doomed
      cat /dev/zero >filler 2>/dev/null || true`);
    const long = 'x'.repeat(50_000);
    for (const name of ['plain', 'linked']) {
      const path = `/full/${name}`;
      assert.match(
        await session.refusal('file_edit', { path, old_text: name, new_text: long }),
        /No space left.*nothing was changed/,
      );
      assert.match(await session.refusal('file_write', { path, content: long }), /No space left/);
    }
    const patch = envelope(
      `*** Delete File: /full/doomed\n*** Add File: elsewhere/new\n+new\n*** Update File: /full/linked\n+${long}\n`,
    );
    assert.match(await session.refusal('file_apply_patch', { patch }), /No space left/);
    assert.equal(
      await session.sh(
        'test ! -e elsewhere && cd /full && cat plain twin doomed && rm filler && ls -A | xargs',
      ),
      'plain\nlinked\ndoomed\ndoomed linked plain twin',
    );
    await edit('/full/plain', 'plain', long);
  });
});

describe('file_apply_patch', () => {
  test('what git diff writes gives the tree that git had, outside a repository', async () => {
    const patch = await session.sh(`set -e; mkdir source; cd source; git init -q
      seq 50 >edited; seq 100 150 >'old name'; echo bye >deleted; echo run >script; echo f >swapped
      printf 'a\\r\\nb' >é.txt; ln -s edited link; ln -s script unlinked; git add -A
      git -c user.name=n -c user.email=e commit -qm first; mkdir ../copy; cp -a * ../copy
      sed -i '2d; 40s/$/ more/' edited; mkdir sub; mv 'old name' 'sub/new name'; echo 151 >>'sub/new name'
      rm deleted unlinked swapped; mkdir swapped; echo inner >swapped/file; chmod +x script; : >empty
      printf 'a\\r\\nc\\r\\n' >é.txt; ln -sfn script link; ln -s ../edited sub/link
      git add -A; git diff --staged -M`);
    const result = await session.call('file_apply_patch', { patch, cwd: 'copy' });
    assert.equal(result.exitCode, 0);
    assert.ok(result.paths.includes('copy/sub/new name'));
    assert.match(result.stdout, /^D copy\/deleted$/m);
    await session.sh('diff -r --no-dereference -x .git source copy && test -x copy/script');
  });

  test('the Begin Patch form adds, moves and deletes', async () => {
    await session.sh('mkdir env; cd env; printf "a\\nb\\n" >moved; chmod 700 moved; echo x >gone');
    const patch = envelope(
      '*** Add File: d/new\n+hello\n*** Update File: moved\n*** Move to: d/there\n@@\n a\n-b\n+B\n*** Delete File: gone\n',
    );
    await session.call('file_apply_patch', { patch, cwd: 'env' });
    assert.equal(
      await session.sh('cd env; ls -A; cat d/*; stat -c %a d/there'),
      'd\nhello\na\nB\n700',
    );
  });

  test('if one file fails, none changes', async () => {
    await session.sh('mkdir all; cd all; echo one >first; echo second line >second');
    const first = '*** Update File: first\n-one\n+1\n*** Add File: third\n+3\n';
    const refuse = (rest) =>
      session.refusal('file_apply_patch', { patch: envelope(first + rest), cwd: 'all' });
    assert.match(
      await refuse('*** Update File: second\n-second lime\n+2\n'),
      /all\/second: hunk 1 of 1.*line 1/,
    );
    assert.match(await refuse('*** Add File: second\n+2\n'), /already exists/);
    assert.match(await refuse('*** Delete File: secnod\n'), /did you mean "all\/second"/);
    assert.match(
      await refuse('*** Add File: second/below\n+2\n'),
      /Not a directory; nothing was changed/,
    );
    assert.equal(await session.sh('cd all; ls -A; cat *'), 'first\nsecond\none\nsecond line');
  });
});

describe('names', () => {
  test('every listed or found name can be passed back', async () => {
    await session.sh(String.raw`mkdir names; cd names; i=0
      for name in $'1\u202fPM.txt' $'cafe\u0301' $'two\nlines' $'byte\xff' 'byte\xff' -rf '~' ' a*b '; do
        echo "needle $((i += 1))" >"./$name"
      done`);
    const paths = await list({ path: 'names' });
    const { matches } = await session.call('file_search', { query: 'needle', path: 'names' });
    assert.deepEqual(
      matches.map(({ path }) => path),
      paths,
    );
    assert.equal(new Set(await Promise.all(paths.map(text))).size, 8);
    for (const match of matches) assert.equal(await text(match.path), `${match.text}\n`);
  });

  test('a near miss suggests the real name', async () => {
    const refuse = (path) => session.refusal('file_read', { path });
    assert.match(
      await refuse('names/1 PM.txt'),
      /did you mean "names\/1\u202fPM.txt" \(it has the character U\+202F\)/,
    );
    assert.match(await refuse('Names/caf\u00e9'), /did you mean "names\/cafe\u0301"/);
    assert.match(await refuse('names/nothing-of-the-kind'), /does not exist; file_list/);
  });
});

describe('file_list and file_search', () => {
  test('both leave out just what git does', async () => {
    const tracked = await session.sh(String.raw`mkdir repo; cd repo; git init -q
      printf '%s\r\n' '*.log' '!keep.log' /top 'build/' 'docs/**/draft*' '# note' '\#hash' 'cache/*' '!cache/pin' >.gitignore
      echo local >>.git/info/exclude
      for f in a.log keep.log top local '#hash' src/{top,b.log,c.log,build,main.c,main.h,.env} build/x lib/build/y \
        docs/{draft1,final,a/b/draft2} cache/{pin,tmp}; do mkdir -p "$(dirname "./$f")"; echo needle >"$f"; done
      echo '!c.log' >src/.gitignore; git ls-files --others --exclude-standard | grep -v gitignore`);
    const expected = tracked.split('\n').map((path) => `repo/${path}`);
    const { entries } = await session.call('file_list', {
      path: 'repo',
      depth: 9,
      include_hidden: true,
    });
    const files = entries.filter(
      ({ type, path }) => type === 'file' && !path.endsWith('.gitignore'),
    );
    assert.deepEqual(
      files.map(({ path }) => path),
      expected,
    );
    const { matches } = await session.call('file_search', { query: 'needle', path: 'repo' });
    assert.deepEqual(
      matches.map(({ path }) => path),
      expected,
    );
  });

  test('depth, globs and the rules of folders above', async () => {
    assert.deepEqual(
      await list({ path: 'repo' }),
      ['cache', 'docs', 'keep.log', 'lib', 'src'].map((name) => `repo/${name}`),
    );
    assert.deepEqual(await list({ path: 'repo/src', glob: '*.log' }), ['repo/src/c.log']);
    assert.equal((await list({ path: 'repo', glob: '*.log', include_ignored: true })).length, 4);
    for (const [glob, expected] of [
      ['*.{c,h}', ['src/main.c', 'src/main.h']],
      ['**/*.log', ['keep.log', 'src/c.log']],
      ['src/*.log', ['src/c.log']],
      ['docs/**', ['docs/final']],
      ['.env', ['src/.env']],
      ['*.none', []],
    ]) {
      const paths = expected.map((path) => `repo/${path}`);
      const { entries } = await session.call('file_list', { path: 'repo', glob });
      assert.deepEqual(
        entries.filter(({ type }) => type === 'file').map(({ path }) => path),
        paths,
        glob,
      );
      const { matches } = await session.call('file_search', {
        query: 'needle',
        path: 'repo',
        glob,
      });
      assert.deepEqual(
        matches.map(({ path }) => path),
        paths,
        glob,
      );
    }
  });

  test('queries are literal unless regex, with context and excerpts', async () => {
    await put(
      'find/a.txt',
      `one\r\n--a.b(\r\nthree\r\nfour\r\nAXB\r\n${'-'.repeat(9000)}far${'-'.repeat(9000)}\n`,
    );
    const search = async (args) =>
      (await session.call('file_search', { path: 'find', ...args })).matches;
    assert.deepEqual(await search({ query: '--a.b(', context: 1 }), [
      { path: 'find/a.txt', line: 2, text: '--a.b(', before: ['one'], after: ['three'] },
    ]);
    assert.deepEqual(
      (await search({ query: '^a.b$', regex: true, ignore_case: true })).map(({ line }) => line),
      [5],
    );
    assert.match((await search({ query: 'far' }))[0].text, /^\.\.\.-{100}far-{297}\.\.\.$/);
    assert.match(
      await session.refusal('file_search', { query: 'a(', regex: true }),
      /unclosed group/,
    );
  });

  test('a search that is stuck holds up no other call', async () => {
    await session.sh('mkfifo /tmp/begun /tmp/gate');
    const slowRipgrep = '#!/bin/sh\necho >/tmp/begun; cat /tmp/gate; exec /usr/bin/rg "$@"\n';
    await session.call('file_write', {
      path: '/usr/local/bin/rg',
      content: slowRipgrep,
      mode: '755',
    });
    const search = session.call('file_search', { query: 'three', path: 'find' });
    await session.sh('cat /tmp/begun');
    await edit('find/a.txt', 'four', 'three');
    await session.sh('rm /usr/local/bin/rg; : >/tmp/gate');
    assert.equal((await search).matches.length, 2);
  });

  test('a large tree is cut, and says so', async () => {
    await session.sh('mkdir -p many/deep; cd many/deep; seq 3000 | split -l 1 -a 4; touch ../zzz');
    const listing = await session.call('file_list', { path: 'many', depth: 2 });
    assert.equal(listing.truncated, true);
    assert.equal(listing.entries.at(-1).path, 'many/zzz');
    assert.ok(JSON.stringify(listing).length < 25_000);
    assert.equal((await list({ path: 'many', depth: 2, max_entries: 5000 })).length, 3002);
    const found = await session.call('file_search', { query: '1', path: 'many', max_results: 7 });
    assert.deepEqual([found.matches.length, found.truncated], [7, true]);
  });
});
