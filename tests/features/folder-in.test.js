// A folder goes into a workspace as it stands, less its keys, and is not touched.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { newBerth } from '../e2e/support/berth.js';
import { byPath, Folder, KEY, numbered, ownersGit } from './support/folder.js';

const berth = newBerth();
Object.assign(berth.env, ownersGit(berth.root));
await berth.start();

const STATE = 'git status --porcelain=v2 --branch; git ls-files --stage; git for-each-ref refs/heads refs/tags refs/remotes';
const FILES = "find . -name .git -prune -o -type l -printf '%p %l\\n' -o -type f -printf '%p %m ' -exec md5sum {} \\; | LC_ALL=C sort";

describe('a folder goes in', { concurrency: 3 }, () => {
  test('with its history and its uncommitted work, and without keys, hooks or credentials', async () => {
    const shop = new Folder(berth, 'shop').commit({ '.gitignore': 'node_modules/\ndist/\n', 'a.txt': 'a\n', 'b.txt': 'b\n', gone: 'x', 'fixtures/test.key': KEY });
    shop.write({ '.env': 'TOKEN=in-the-stash\n' }).sh(`
      git stash -qu; git stash apply -q; git hash-object -w .env
      git tag -am one v1; git branch other; git switch -qc work
      git worktree add -q ../shop-other other; echo TOKEN=in-a-worktree >../shop-other/.env; git -C ../shop-other add .env
      git remote add origin https://me:hunter2@example.com/shop.git?token=hunter2
      git remote add ssh ssh://git@example.com/shop.git
      git remote add at https://example.com:8443/@team/shop.git; git remote set-url --push at https://me:hunter2@example.com/@team/shop.git
      git remote add slash https://me:x/hunter2@example.com/shop.git
      git update-ref refs/remotes/origin/main HEAD; git remote set-head origin main
      git config http.extraHeader 'Authorization: hunter2'; git config core.fsmonitor 'touch ran; false'
      echo 'touch ran' >.git/hooks/post-index-change; chmod +x .git/hooks/post-index-change
      git() { command git -c core.fsmonitor= -c core.hooksPath=/dev/null "$@"; }
      echo staged >>a.txt; git add a.txt; echo unstaged >>a.txt; rm gone; git mv b.txt c.txt
      echo soon >soon; git add -N soon; git write-tree
      printf '#!/bin/sh\n' >run; chmod +x run; ln -s /etc/passwd out; ln -s a.txt in
      touch -- -rf 'two
lines' $'\\xff"\\\\.txt' '*' 表`);
    shop.write({ 'node_modules/x/index.js': '', 'dist/app.js': 'built', 'dist/id_rsa': KEY, 'deploy/notes.txt': KEY, '.env.test': 'A=1\n', big: Buffer.alloc(3 << 20, 'big') });

    const copied = await shop.create('--include', './dist/', '--include', join(shop.path, '.env.test'));
    assert.deepEqual(byPath(copied.leftOut), {
      '.git/config': 'the credentials in it',
      '.git/hooks/': 'hooks',
      '.env': 'holds a key',
      'deploy/notes.txt': 'holds a key',
      'dist/id_rsa': 'holds a key',
      'node_modules/': 'ignored',
    });
    shop.sh('git config --unset core.fsmonitor; rm -r .git/hooks .env deploy dist/id_rsa node_modules');
    await shop.same(STATE);
    await shop.same(FILES);
    assert.equal(await shop.inside('git remote get-url origin; git remote get-url ssh; git config user.name'), 'https://example.com/shop.git\nssh://git@example.com/shop.git\nOwner');
    assert.equal(await shop.inside('git remote get-url at; git remote get-url --push at'), 'https://example.com:8443/@team/shop.git\nhttps://example.com/@team/shop.git');
    assert.doesNotMatch(await shop.inside('git fsck --full >&2; git cat-file --batch-all-objects --batch | tr -cd [:print:]; cat .git/config; ls .git'), /TOKEN=|hunter2|hooks/);
    assert.deepEqual((await shop.json(['diff'])).changes, []);

    assert.match((await shop.cli('workspace', 'create', 'shop', '--folder', '.')).stdout, /has the folder already.*berth sync/);
    assert.match((await shop.cli('workspace', 'create', 'shop', '--folder', '../shop-other')).stderr, /folder/);
    assert.equal((await berth.json('workspace', 'list')).find(({ name }) => name === 'shop').folder, shop.path);
  });

  test('without what git-crypt has unlocked, until that is named', async () => {
    const crypt = new Folder(berth, 'crypt').commit({ '.gitattributes': '*.conf filter=git-crypt\napp/live/* filter=git-crypt-live\n' });
    crypt.sh('git-crypt init 2>&1; git-crypt init --key-name live 2>&1');
    crypt.commit({ 'top.conf': 'hunter2\n', 'app/a.conf': 'hunter2\n', 'app/live/b': 'hunter2\n', 'app/main.c': '' }).write({ 'app/new/c.conf': 'hunter2\n' });
    const app = new Folder(berth, 'crypt/app');

    for (const [folder, keys] of [[app, ['a.conf', 'live/b', 'new/c.conf']], [crypt, ['app/a.conf', 'app/live/b', 'app/new/c.conf', 'top.conf']]]) {
      assert.deepEqual(byPath((await folder.create()).leftOut), Object.fromEntries(keys.map((path) => [path, 'holds a key'])));
      await folder.json(['sync', folder.name]);
      assert.equal(await folder.inside('grep -rlE "hunter2|GITCRYPTKEY" . || true; git status --porcelain'), '');
      assert.deepEqual((await folder.json(['diff', folder.name])).changes, []);
    }
    crypt.commit({ 'later.conf': 'hunter2\n' });
    await crypt.json(['sync', 'crypt', '--include', 'top.conf']);
    assert.equal(await crypt.inside('grep -rl hunter2 .; git status --porcelain; git ls-files later.conf'), './top.conf\nlater.conf');

    const untracked = new Folder(berth, 'crypt/untracked').write({ 'c.conf': 'hunter2\n', 'notes': '' });
    assert.deepEqual(byPath((await untracked.create()).leftOut), { 'c.conf': 'holds a key' });
  });

  test('and git reads back what is kept of each file, of any size', async () => {
    const sizes = [0, 15, 16, 2047, 2048, 65_535, 65_536, 131_071, 1 << 20, (1 << 20) + 1];
    const files = Object.fromEntries(sizes.map((size) => [`of-${size}`, randomBytes(size)]));
    const sized = new Folder(berth, 'sized').write({ ...files, twin: files['of-16'] });
    const before = sized.sh('md5sum *');
    await sized.create();
    await sized.inside('rm ./*');

    const [, store, ref] = (await sized.json(['pull', '--apply'])).notes[0].match(/git -C (.*) archive (\S+)/);
    assert.equal(sized.sh(`ls; git -C ${store} fsck --full --no-dangling; git -C ${store} archive ${ref} | tar -x; md5sum *`), before);
  });

  test('with submodules, and repositories in every state', async () => {
    const origin = new Folder(berth, 'origin').commit({ 'a/one': 'old\n', 'b/two': 'old\n' }).commit({ 'a/one': '1\n', 'b/two': '2\n' });
    origin.sh('git config uploadpack.allowFilter true');
    const all = new Folder(berth, 'all').commit({ top: '' });
    all.sh(`
      from=file://${origin.path}
      for name in sub absent; do git submodule -q add $from $name; done; git commit -qm subs; git submodule -q deinit absent
      echo dirty >>sub/a/one; echo new >sub/new
      clone() { name=$1; shift; git clone -q "$@" $from $name; }
      diverge() { clone $1; cd $1; git switch -qc side HEAD~; echo side >a/one; git commit -qam side; }
      git init -q unborn; echo x >unborn/x; git -C unborn add x
      clone detached; (cd detached; git switch -q --detach; git commit -q --allow-empty -m loose)
      (diverge merging; git switch -q main; ! git merge side; git branch -D side)
      (diverge rebasing; ! git rebase main)
      clone shallow --depth 1
      clone sparse --filter=blob:none --sparse; git -C sparse sparse-checkout set --sparse-index a
      clone treeless --filter=tree:0
      git clone -q --shared ${origin.path} borrowing
      clone split; git -C split update-index --split-index
      clone crlf -c core.autocrlf=true
      git init -q --object-format=sha256 long; (cd long; echo x >x; git add x; git commit -qm x)`);
    assert.equal(all.read('crlf/a/one'), '1\r\n');

    assert.equal((await all.create()).leftOut, undefined);
    await all.same(FILES);
    const each = (script) => `for name in . sub unborn detached merging rebasing shallow sparse treeless borrowing split crlf long; do (cd $name; echo $name; ${script}); done`;
    await all.same(each(`${STATE}; git log --format=%H --all`));
    await all.inside(each('git fsck --no-dangling'));
    assert.equal(await all.inside('cd merging; git commit -qam merged; git log -1 --format=%s HEAD^2'), 'side');
    assert.equal(await all.inside('cd rebasing; git add .; GIT_EDITOR=true git rebase --continue >&2; git branch --show-current'), 'side');

    await all.inside('for name in sub unborn shallow sparse treeless long; do (cd $name; echo more >more; git add more; git commit -qm more); done');
    const { branches } = await all.json(['pull']);
    assert.deepEqual(branches.map(({ repository }) => repository.split('/').at(-1)).sort(), ['long', 'merging', 'rebasing', 'shallow', 'sparse', 'sub', 'treeless', 'unborn']);
    for (const { repository } of branches) all.sh(`cd ${repository}; git fsck --no-dangling; git log berth/all`);
    assert.equal(all.sh('git -C sub show berth/all:more'), 'more');

    all.sh('for name in shallow sparse crlf; do (cd $name; echo newer >a/newer; git add a/newer; git commit -qm newer); done');
    await all.json(['sync']);
    assert.equal(await all.inside('for name in shallow sparse crlf; do git -C $name log -1 --format=%s folder/HEAD; done'), 'newer\nnewer\nnewer');
  });

  test('from a subfolder of a linked worktree, with what filters have made of its files', async () => {
    const main = new Folder(berth, 'mono').commit({ 'package.json': '{}\n', '.gitignore': '*.log\n', '.gitattributes': '*.bin filter=lfs\n', 'apps/web/app.js': numbered(3), 'apps/web/a.bin': 'POINTER\n' });
    main.sh(`git config filter.lfs.smudge 'echo content'; git config filter.lfs.clean 'touch ${main.path}/ran; echo POINTER'
      git worktree add -qb feature ../linked; rm -f ran`);
    const web = new Folder(berth, 'linked/apps/web').write({ 'new.js': 'new\n', 'debug.log': '', '../../private.txt': 'mine\n' });
    const before = main.fingerprint();

    const copied = await web.create();
    assert.deepEqual(main.fingerprint(), before);
    assert.match(copied.notes.join('\n'), /no git-lfs[^]*The folder is \/workspace\/apps\/web/);
    assert.equal(await web.inside('git branch --show-current; cat apps/web/a.bin; ls . apps/web | xargs'), 'feature\ncontent\n.: apps package.json apps/web: a.bin app.js new.js');

    await web.inside('echo changed >package.json; echo changed >apps/web/app.js; touch apps/web/b.log');
    assert.deepEqual(byPath((await web.json(['pull', '--apply'])).changes), { 'app.js': 'changed' });
    assert.equal(web.read('../../package.json'), '{}\n');
    assert.deepEqual(main.fingerprint(), before);
  });

  test('with files in Git LFS', async () => {
    const art = new Folder(berth, 'art');
    const clean = 'file=$(mktemp); cat >$file; printf "version https://git-lfs.github.com/spec/v1\\noid sha256:%.64s\\nsize %s\\n" "$(sha256sum <$file)" $(wc -c <$file); rm $file';
    art.sh(`git init -q; git config filter.lfs.clean '${clean}'`);
    await art.commit({ '.gitattributes': '*.png filter=lfs\n', 'a.png': 'picture' }).create('--image', process.env.BERTH_TEST_FULL_IMAGE);

    assert.equal(await art.inside('git status --short; git show :a.png | tail -1; rm a.png; git restore a.png; cat a.png'), 'size 7\npicture');
    await art.inside('echo redrawn >a.png; git commit -qam redrawn');
    await art.json(['pull', '--apply']);
    assert.equal(art.read('a.png'), 'redrawn\n');
  });

  test('with no git, even inside a repository that does not track it', async () => {
    new Folder(berth, 'dotfiles').commit({ history: 'private' });
    const notes = new Folder(berth, 'dotfiles/notes').write({ '.gitignore': '*.tmp\n', 'a.md': 'a\n', 'b.tmp': '', 'node_modules/x': '' });

    assert.deepEqual(byPath((await notes.create('--profile', 'hardened')).leftOut), { 'b.tmp': 'ignored', 'node_modules/': 'ignored' });
    assert.equal(await notes.inside('ls -A | xargs; echo b >>a.md; git init -q; git init -q new; echo c >new/c'), '.berth-base .gitignore a.md');
    assert.match((await notes.cli('pull')).stderr, /has no git.*--apply/);
    await notes.json(['pull', '--apply']);
    assert.equal(notes.sh('cat a.md new/c; find . -name .git'), 'a\nb\nc');
  });

  test('for an assistant, only from the input folder', async () => {
    const session = await berth.connect();
    const given = new Folder(berth, 'input/given').commit({ a: 'a\n' }).write({ '.env': 'A=1\n' });
    const secret = new Folder(berth, 'secret').commit({ secret: 'secret' });
    secret.sh(`git worktree add -q --no-checkout ${given.path}/pointer; ln -s $PWD ${berth.root}/input/link`);

    for (const folder of [secret.path, '../secret', 'link']) assert.match(await session.refusal('workspace_create', { folder }), /outside|only/);
    assert.match(await session.refusal('workspace_create', { streamed_folder: secret.path }), /for the command line/);
    assert.match(await session.refusal('workspace_create', { folder: 'given', repository_url: 'https://github.com/a/b' }), /not from both/);

    const { workspace, copied } = await session.finish('workspace_create', { folder: 'given' });
    assert.equal(workspace.name, 'given');
    assert.deepEqual(byPath(copied.leftOut), { '.env': 'holds a key', 'pointer/.git': 'the history lies outside the input folder' });
    assert.equal(await given.inside('git log --format=%s; ls -A | xargs; echo b >>a'), 'commit\n.git a');
    await given.json(['pull', '--apply']);
    assert.equal(given.read('a'), 'a\nb\n');
  });

  test('unless it is too much, or is mistyped', async () => {
    const home = new Folder(berth, 'users/me').write({ 'project/a': '', 'project/.git/x/y': '' });
    fs.symlinkSync(home.path, join(berth.root, 'alias'));
    const refusal = async (...args) => {
      const { code, stderr } = await berth.cli(['workspace', 'create', 'refused', ...args], { cwd: home.path, env: { HOME: home.path } });
      assert.notEqual(code, 0);
      return stderr;
    };

    assert.match(await refusal('--folder', '/'), /whole machine/);
    for (const folder of ['.', '~', '..', '../../alias/']) assert.match(await refusal('--folder', folder), /home folder/);
    assert.match(await refusal('--folder', berth.dataDir), /Berth's own data/);
    assert.match(await refusal('--folder', join(berth.dataDir, 'temporary')), /Berth's own data/);
    assert.match((await berth.cli(['workspace', 'create', 'refused', '--folder', berth.root])).stderr, /holds Berth's own data/);
    assert.match(await refusal('--folder', 'project/.git/x'), /part of a .git/);
    assert.match(await refusal('--folder', 'project/a'), /not a folder/);
    for (const folder of ['projcet', '']) assert.match(await refusal('--folder', folder), /cannot open the folder/);
    assert.match(await refusal('--include', 'a'), /needs --folder/);
    assert.match(await refusal('--folder', '~/project', '--include', 'b'), /cannot find "b"/);
    for (const path of ['..', '.', '../project/.git/x', home.path]) assert.match(await refusal('--folder', 'project', '--include', path), /takes a path below/);
    assert.ok(!(await berth.json('workspace', 'list', '--all')).some(({ name }) => name === 'refused'));
    assert.match((await home.cli('diff')).stderr, /no workspace was made from/);
  });
});
