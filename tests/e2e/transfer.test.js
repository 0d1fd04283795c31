// Trees between a workstation and the host: file_export, file_import and berth cp.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { newWorkstation } from './support/berth.js';
import { FakeAgent } from './support/fake-agent.js';
import { output, run } from './support/host.js';

const { berth, session, status } = await newWorkstation({ name: 'shop' }, { BERTH_MAX_TRANSFER: '16m' });
const onHost = (...parts) => join(berth.root, ...parts);
const hostShell = (script, cwd = berth.root) => output('bash', ['-ec', script], { cwd });
const reasons = ({ skipped }) =>
  Object.fromEntries(skipped.map(({ path, reason }) => [path, reason]));

const MAKE_TREE = String.raw`mkdir -p tree/{sub/empty,$(printf 'd%.0s' {1..200})}; cd tree
  head -c 3000000 /dev/urandom >big; echo run >script; chmod 750 script; : >sub/nothing; truncate -s 1M holes
  for name in $'byte\xff' $'two\nlines' -rf 字; do echo "$name" >"./$name"; done; (cd ddd*; echo deep >x)
  ln -s ../big sub/link; touch -d @1000000000 script sub`;
const DESCRIBE_TREE = String.raw`export LC_ALL=C; { find . -mindepth 1 -printf '%p %y %m %l\n'; find . -type f -exec sha256sum {} +
  stat -c %Y script sub; } | sort | sha256sum`;

describe('berth cp', () => {
  test('a tree goes in and comes out the same', async () => {
    await hostShell(MAKE_TREE);
    const original = await hostShell(DESCRIBE_TREE, onHost('tree'));
    assert.equal((await berth.json('cp', onHost('tree'), 'shop:')).fileCount, 10);
    assert.equal(await session.sh(DESCRIBE_TREE, { cwd: 'tree' }), original);
    await berth.output('cp', 'shop:tree', onHost('back'));
    assert.equal(await hostShell(DESCRIBE_TREE, onHost('back')), original);
  });

  test('the destination is chosen as cp would, and no limit applies', async () => {
    fs.writeFileSync(onHost('large'), randomBytes(20 << 20));
    await berth.output('cp', onHost('large'), ':renamed');
    await berth.output('cp', onHost('tree/script'), 'shop:new/folder/');
    await berth.output('cp', onHost('tree/-rf'), 'shop:new/folder/script');
    await berth.output('cp', `${onHost('tree/sub')}/.`, 'shop:new');
    assert.equal(
      await session.sh('ls new | xargs; cat new/folder/script'),
      'empty folder link nothing\n-rf',
    );
    assert.equal(
      (await berth.cli(['cp', 'shop:/workspace/renamed', '.'], { cwd: onHost('back') })).code,
      0,
    );
    assert.ok(fs.readFileSync(onHost('back/renamed')).equals(fs.readFileSync(onHost('large'))));
  });

  test('links that lead outside come out only when asked for', async () => {
    await session.sh('mkdir venv; ln -s /usr/bin/python3 venv/python; touch venv/cfg');
    const careful = await berth.cli(['cp', 'shop:venv', berth.root]);
    assert.equal(careful.code, 1);
    assert.match(careful.stderr, /left out python: it is a link that leads outside\n.*--all-links/);
    assert.deepEqual(fs.readdirSync(onHost('venv')), ['cfg']);
    await berth.output('cp', '--all-links', 'shop:venv', berth.root);
    assert.equal(fs.readlinkSync(onHost('venv/python')), '/usr/bin/python3');
  });

  test('a terminal is shown progress', async () => {
    const onTerminal = 'import pty, sys; pty.spawn(sys.argv[1:])';
    const { stdout } = await run(
      'python3',
      ['-c', onTerminal, berth.program, 'cp', onHost('large'), 'shop:'],
      { env: berth.env },
    );
    assert.match(stdout, /\r[\d.]+ \w+ copied, .*\/s.*Copied 1 file, 20(\.0)? MiB/s);
  });

  test('mistakes and a full disk are named, and lose nothing', async () => {
    const fail = async (code, ...args) => {
      const result = await berth.cli(['cp', ...args]);
      assert.equal(result.code, code, result.stderr);
      return result.stderr;
    };
    assert.match(await fail(2, 'a', 'b'), /WORKSPACE:PATH/);
    assert.match(await fail(1, onHost('absent'), 'shop:'), /No such file/);
    assert.match(await fail(1, 'shop:tre', berth.root), /did you mean "tree"/);
    assert.match(
      await fail(1, 'shop:tree', onHost('large')),
      /a file or link is where its folder should be/,
    );
    await session.sh('mkdir /full; mount -t tmpfs -o size=1m tmpfs /full; echo old >/full/large');
    assert.match(await fail(1, onHost('large'), 'shop:/full'), /\/full\/large: No space left/);
    assert.equal(await session.sh('ls -A /full; cat /full/large'), 'large\nold');
  });
});

describe('file_export', () => {
  test('it gives real paths and overwrites nothing', async () => {
    assert.deepEqual((await session.call('file_export')).files, []);
    await session.sh(
      'echo first >/output/report.txt; mkdir /output/img; echo a >/output/img/a.svg',
    );
    const first = await session.call('file_export');
    assert.deepEqual(first.files.sort(), [
      onHost('output/shop/img/a.svg'),
      onHost('output/shop/report.txt'),
    ]);

    await session.sh('echo second >/output/report.txt');
    const second = await session.call('file_export');
    assert.deepEqual(second.files.sort(), [
      onHost('output/shop/img/a.svg'),
      onHost('output/shop/report-2.txt'),
    ]);
    assert.equal(await hostShell('cat output/shop/report{,-2}.txt'), 'first\nsecond');
    assert.deepEqual((await session.call('file_export', { path: 'tree/byte\\xff' })).files, [
      onHost('output/shop/byte\\xff'),
    ]);
  });

  test('each export of a folder is one whole, true copy', async () => {
    const exported = async (args) => (await session.call('file_export', args)).files.sort();
    const contents = (folder) => hostShell('grep -r . | LC_ALL=C sort | xargs', onHost('output/shop', folder));
    await session.sh('mkdir -p site/css; cd site; echo 1 | tee index gone css/same');
    await exported({ path: 'site' });
    await session.sh('cd site; echo 2 >index; rm gone');
    const second = [onHost('output/shop/site-2/css/same'), onHost('output/shop/site-2/index')];
    assert.deepEqual(await exported({ path: 'site' }), second);
    assert.deepEqual(await exported({ path: 'site' }), second);
    assert.equal(await contents('site'), 'css/same:1 gone:1 index:1');
    assert.equal(await contents('site-2'), 'css/same:1 index:2');

    await hostShell('echo mine >output/shop/site-2/index');
    await session.sh('mv site /output/');
    assert.ok((await exported({})).includes(onHost('output/shop/site-3/index')));
    assert.equal(await contents('site-2'), 'css/same:1 index:mine');
    assert.equal(await contents('site-3'), 'css/same:1 index:2');
    await session.sh('rm /output/site/index');
    await exported({});
    assert.equal(await contents('site-4'), 'css/same:1');
    assert.equal(await hostShell('find output -name ".*"'), '');
  });

  test('so is a folder that is named with a dot', async () => {
    const fresh = session.in('dots');
    const exported = async (path) => (await fresh.call('file_export', { path })).files.sort();
    const inOutput = (...names) => names.map((name) => onHost('output/dots', name));
    await session.finish('workspace_create', { name: 'dots' });
    try {
      await fresh.sh('mkdir sub; echo 1 | tee index gone sub/file');
      assert.deepEqual(await exported('.'), inOutput('workspace/gone', 'workspace/index', 'workspace/sub/file'));
      await fresh.sh('echo 2 >index; rm gone');
      assert.deepEqual(await exported('./'), inOutput('workspace-2/index', 'workspace-2/sub/file'));
      assert.deepEqual(await exported('sub/.'), inOutput('sub/file'));
      assert.deepEqual(await exported('sub/..'), inOutput('folder/index', 'folder/sub/file'));
    } finally {
      await berth.output('workspace', 'destroy', 'dots');
    }
  });

  test("so is each folder that the scratch sandbox hands over, which may grow", async () => {
    const execute = (code) => session.raw('execute_code', { language: 'bash', code });
    await execute('mkdir /output/plots; cd /output/plots; echo 1 | tee a b');
    await execute('echo 1 >c');
    await execute('echo 2 >a; rm b');
    assert.equal(
      await hostShell('grep -r . | LC_ALL=C sort | xargs', onHost('output/scratch')),
      'plots-2/a:2 plots-2/c:1 plots/a:1 plots/b:1 plots/c:1',
    );
  });

  test('a list that is cut says so', async () => {
    await session.sh('mkdir crowd; cd crowd; touch $(seq 500); mkfifo $(seq -f pipe%g 25)');
    const { files, fileCount, skipped, skippedCount, truncated } = await session.call('file_export', { path: 'crowd' });
    assert.ok(files.length < 500);
    assert.deepEqual([fileCount, skipped.length, skippedCount, truncated], [500, 20, 25, true]);
    assert.match((await berth.cli(['cp', 'shop:crowd', berth.root])).stderr, /left out 5 more\n/);
  });

  test('outward links, devices, setuid bits and a 10 GB sparse file stay behind', async () => {
    await session.sh(`mkdir bad; cd bad; ln -s ${berth.root} absolute; ln -s ../.. up; mkfifo pipe
      truncate -s 10G sparse; echo x >suid; chmod 4755 suid; ln -s suid inward`);
    await hostShell(`mknod data/workspaces/${status.workspace.id}/repo/bad/null c 1 3`);
    const result = await session.call('file_export', { path: 'bad' });
    assert.deepEqual(Object.keys(reasons(result)).sort(), [
      'absolute',
      'null',
      'pipe',
      'sparse',
      'up',
    ]);
    assert.match(reasons(result).sparse, /10(\.0)? GiB would pass BERTH_MAX_TRANSFER/);
    assert.equal(
      await hostShell('cd output/shop/bad; ls -A | xargs; stat -c %a suid'),
      'inward suid\n755',
    );
    assert.match(
      await session.refusal('file_export', { path: 'bad/sparse' }),
      /BERTH_MAX_TRANSFER/,
    );
  });

  test('a link in the output folder is not written through', async () => {
    await hostShell('mkdir private; ln -s "$PWD/private" output/shop/trap');
    await session.sh('mkdir trap; echo x >trap/file');
    assert.deepEqual((await session.call('file_export', { path: 'trap' })).files, [
      onHost('output/shop/trap-2/file'),
    ]);
    assert.deepEqual(fs.readdirSync(onHost('private')), []);
  });
});

describe('file_import', () => {
  test('files and folders come from the input folder, and from nowhere else', async () => {
    await hostShell(`echo secret >secret; cd input; mkdir data; echo 1,2 >'data/a b.csv'
      ln -s ../secret out; ln -s "$PWD/../secret" data/out; mkdir ../input-other`);
    assert.deepEqual((await session.call('file_import', { source: 'data/a b.csv' })).files, [
      '/workspace/a b.csv',
    ]);
    await session.call('file_import', { source: onHost('input/data'), path: 'in' });
    assert.equal(await session.sh('cat in/*.csv; test ! -e in/out'), '1,2');
    for (const source of [
      '../secret',
      onHost('secret'),
      onHost('input-other'),
      'out',
      '/no/such',
    ]) {
      assert.match(
        await session.refusal('file_import', { source }),
        /outside the input folder/,
        source,
      );
    }
    assert.match(await session.refusal('file_import', { source: 'date' }), /which has: .*data\//);
  });

  test('what was changed inside is kept and named, unless overwrite is set', async () => {
    await hostShell(`cd input; mkdir book; cd book; echo theirs | tee same edited linked folder
      ln -s same link; ln -s same moved; ln edited twin; tar -cf ../book.tar edited twin`);
    await session.call('file_import', { source: 'book' });
    await session.sh(`cd book; echo ours >edited; ln -sf same linked; ln -sf edited moved
      rm folder twin; mkdir folder`);
    const state = () => session.sh('cd book; cat edited; stat -c %F linked folder; readlink moved; ls -A | wc -l');
    const inBook = (...names) => names.map((name) => `/workspace/book/${name}`);

    const archive = await session.call('file_import', { source: 'book.tar', path: 'book', extract: true });
    assert.deepEqual(archive.kept, inBook('edited'));
    assert.deepEqual(reasons(archive), { twin: 'it is a hard link to a file that was kept' });
    const again = await session.call('file_import', { source: 'book' });
    assert.deepEqual(again.kept.sort(), inBook('edited', 'linked', 'moved'));
    assert.deepEqual(again.files.sort(), inBook('link', 'same', 'twin'));
    assert.deepEqual(reasons(again), { folder: 'a folder has its name' });
    assert.match(again.note, /set overwrite/);
    const one = await session.call('file_import', { source: 'book/edited', path: 'book/edited' });
    assert.deepEqual([one.files, one.kept], [[], inBook('edited')]);
    assert.equal(await state(), 'ours\nsymbolic link\ndirectory\nedited\n7');

    assert.equal((await session.call('file_import', { source: 'book', overwrite: true })).kept, undefined);
    assert.equal(await state(), 'theirs\nregular file\ndirectory\nsame\n7');
  });

  test('a miss counts the names that it does not list', async () => {
    await hostShell('cd input; touch $(seq -f a-name-of-some-length-%g 100)');
    assert.match(await session.refusal('file_import', { source: 'absent' }), /, and \d+ more$/);
    await hostShell('rm input/a-name-*');
  });

  test('zip and compressed tar archives are unpacked', async () => {
    await hostShell(`mkdir -p pack/dir; cd pack; echo hi >dir/é字.txt; ln dir/é字.txt twin; truncate -s 2M holes
      tar -cSzf ../input/a.tgz .; tar -cJf ../input/a.tar.xz --format=pax .
      python3 -m zipfile -c ../input/a.zip *; head -c 150 ../input/a.tgz >../input/cut.tgz`);
    for (const source of ['a.tgz', 'a.tar.xz', 'a.zip']) {
      await session.call('file_import', { source, path: source, extract: true });
      assert.equal(
        await session.sh('cat dir/é字.txt twin; wc -c <holes', { cwd: source }),
        'hi\nhi\n2097152',
      );
    }
    for (const source of ['cut.tgz', 'data/a b.csv']) {
      assert.match(
        await session.refusal('file_import', { source, path: 'cut', extract: true }),
        /cannot extract it/,
      );
    }
  });

  test('nothing in an archive lands outside the target', async () => {
    await hostShell(`python3 - <<'END'
import tarfile
with tarfile.open("input/bad.tar", "w") as tar:
    for name, kind, link in [
        ("../up", tarfile.REGTYPE, ""), ("/tmp/absolute", tarfile.REGTYPE, ""),
        ("out", tarfile.SYMTYPE, ".."), ("out/through", tarfile.REGTYPE, ""),
        ("hard", tarfile.LNKTYPE, "../kept"), ("device", tarfile.CHRTYPE, ""),
    ]:
        entry = tarfile.TarInfo(name)
        entry.type, entry.linkname = kind, link
        tar.addfile(entry)
END
      truncate -s 10G sparse; tar -cSf input/sparse.tar sparse; rm sparse`);
    await session.sh('mkdir jail; touch jail/kept');
    const bad = await session.call('file_import', {
      source: 'bad.tar',
      path: 'jail/cell',
      extract: true,
    });
    assert.deepEqual(Object.keys(reasons(bad)).sort(), ['../up', 'device', 'hard', 'out']);
    const sparse = await session.call('file_import', {
      source: 'sparse.tar',
      path: 'jail/cell',
      extract: true,
    });
    assert.match(reasons(sparse).sparse, /BERTH_MAX_TRANSFER/);
    assert.equal(
      await session.sh('test ! -e /tmp/absolute && find jail ! -type d | sort | xargs'),
      'jail/cell/out/through jail/cell/tmp/absolute jail/kept',
    );
  });
});

test('an agent that cannot keep files is not sent one whose name is taken', async () => {
  const agent = await FakeAgent.listen(onHost('old.sock'));
  await berth.output('workspace', 'attach', `unix:${onHost('old.sock')}`, '--name', 'old');
  const accept = (stream) => stream.reply({});
  agent.behave({ 'berth/unpack': accept, 'berth/pack': accept });
  fs.writeFileSync(onHost('input/taken'), 'theirs');
  assert.match(await session.in('old').refusal('file_import', { source: 'taken' }), /too old to keep files/);
});
