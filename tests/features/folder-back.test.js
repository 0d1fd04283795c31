// What comes back from a workspace is reviewed, merged with care, and never trusted.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { newBerth } from '../e2e/support/berth.js';
import { output, run } from '../e2e/support/host.js';
import { byPath, Folder, numbered, ownersGit } from './support/folder.js';

const berth = newBerth();
Object.assign(berth.env, ownersGit(berth.root));
await berth.start();

const paths = (list = []) => list.map(({ path }) => path).sort();
const setLine = (file, number, text) => `sed -i '${number + 1}s/.*/${text}/' ${file}`;

describe('work comes back', { concurrency: 3 }, () => {
  test('merged three ways, with neither side lost', async (t) => {
    const text = (name) => numbered(20).replaceAll('line', name);
    const names = ['both', 'clash', 'deleted', 'kept', 'mode', 'moved-here', 'moved-there', 'removed', 'old/only', 'shape'];
    const shop = new Folder(berth, 'shop').commit({ ...Object.fromEntries(names.map((name) => [name, text(name.replace('/', ''))])), '.gitignore': '*.log\n', picture: '\0base' });
    shop.write({ '.env.production': 'TOKEN=mine\n', 'build.log': 'mine\n', draft: 'never committed\n' }).sh('chmod 600 both');
    await shop.create();

    await shop.inside(`${setLine('both', 1, 'theirs')}; ${setLine('clash', 5, 'theirs')}; git commit -qam edits
      echo theirs | tee -a deleted moved-here new twin .env.production build.log picture; git add -f build.log
      rm -r kept removed old draft shape; mkdir shape; echo theirs >shape/inner; chmod +x mode; mv moved-there renamed-there; ln -s both link`);
    shop.sh(`${setLine('both', 18, 'mine')}; ${setLine('clash', 5, 'mine')}; echo mine | tee -a kept mode moved-there twin picture shape
      rm deleted; mv moved-here renamed-here`);

    await t.test('`diff` shows only what the workspace did', async () => {
      const { stdout } = await new Folder(berth, 'shop/old').cli('diff');
      assert.match(stdout, /^-both 1\n\+theirs$/m);
      assert.match(stdout, /^rename to renamed-there$/m);
      assert.doesNotMatch(stdout, /mine/);
      assert.match((await berth.cli(['diff', 'shop', '--stat'])).stdout, /both +\| +2 /);
      assert.match((await shop.cli('diff', '--summary')).stdout, /^Changes:\n[^]* {2}draft \(deleted\)\n[^]*and \d+ more\n.*berth pull --apply shop/);
    });

    await t.test('`pull --apply` leaves .git alone, and keeps what it replaces', async () => {
      const git = shop.fingerprint('.git');
      const report = await shop.json(['pull', '--apply'], 1);
      assert.deepEqual(shop.fingerprint('.git'), git);
      assert.deepEqual(paths(report.conflicts), ['.env.production', 'build.log', 'clash', 'deleted', 'kept', 'picture', 'shape', 'shape/inner', 'twin']);

      assert.equal(shop.read('both'), text('both').replace('both 1\n', 'theirs\n').replace('both 18', 'mine'));
      assert.match(shop.read('clash'), /<{7} folder\nmine\n={7}\ntheirs\n>{7} workspace\n/);
      for (const name of ['.env.production', 'build.log', 'picture', 'twin']) {
        assert.match(shop.read(name), /mine\n$/);
        assert.match(shop.read(`${name}~workspace`), /theirs\n$/);
      }
      assert.equal(shop.sh('tail -qn1 kept shape shape~workspace/inner deleted~workspace renamed-here renamed-there mode new | xargs'), 'mine mine theirs theirs theirs mine mine theirs');
      assert.equal(shop.sh('stat -c %a both mode | xargs; readlink link'), '600 755\nboth');
      assert.deepEqual(['removed', 'old', 'draft', 'deleted', 'moved-here', 'moved-there'].filter((name) => shop.has(name)), []);
      assert.equal(shop.sh(`${report.notes[0].match(/git -C .* archive \S+/)} | tar -xO draft`), 'never committed');
    });

    await t.test('the next merges start from there, and a key still stays out', async () => {
      shop.sh("rm -r ./*~workspace .env.production~workspace; sed -i '/^[<=>]/d' clash");
      assert.match((await shop.cli('pull', '--apply')).stdout, /has all of the workspace's changes/);
      await shop.inside(setLine('both', 1, 'again'));
      assert.deepEqual(byPath((await shop.json(['sync'])).leftOut), { '.env.production': 'holds a key', 'build.log': 'ignored' });
      await shop.json(['pull', '--apply']);
      assert.match(await shop.same('cat both clash kept shape renamed-*; ls'), /again[^]*mine/);
      assert.equal(await shop.inside('cat .env.production build.log'), 'theirs\ntheirs');

      await shop.json(['sync', '--include', 'build.log']);
      await shop.same('cat build.log');
    });

    await t.test('with two workspaces, one must be named', async () => {
      await shop.json(['workspace', 'create', 'second', '--folder', '.']);
      assert.match((await shop.cli('sync')).stderr, /name one: shop, second/);
      const { workspace } = await berth.json('workspace', 'create', 'plain');
      assert.match((await shop.cli('sync', workspace.id)).stderr, /not made from a folder/);
    });
  });

  test('as a branch', async (t) => {
    const app = new Folder(berth, 'app').commit({ a: 'a\n' });
    await app.create();
    const outsideObjects = () => app.sh("find . -path ./.git/objects -prune -o -type f ! -path '*/berth/app' -exec md5sum {} + | sort");

    await t.test('with nothing else in .git, and with no hook run', async () => {
      assert.match((await app.cli('pull')).stdout, /no new commits/);
      await app.inside("echo b >>a; git commit -qam one; touch .envrc; git add .; git commit -qm two; git tag v9; echo c >>a; git config core.pager 'touch ran'");
      app.sh(`for hook in reference-transaction post-index-change; do echo 'touch ran' >.git/hooks/$hook; chmod +x .git/hooks/$hook; done`);
      const before = outsideObjects();
      const { branches, review } = await app.json(['pull']);
      assert.deepEqual([branches[0].branch, branches[0].commits, paths(review)], ['berth/app', 2, ['.envrc']]);
      assert.equal(outsideObjects(), before);
      assert.equal(app.sh('rm -r .git/hooks; git fsck; git show berth/app:a'), 'a\nb');
    });

    await t.test("that follows a rewrite, but never drops the owner's commits", async () => {
      await app.inside('git commit -qa --amend -m amended');
      await app.json(['pull']);
      assert.equal(app.sh('git switch -q berth/app; git log -1 --format=%s; git commit -q --allow-empty -m mine'), 'amended');
      await app.inside('git commit -q --allow-empty -m three');
      assert.match((await app.json(['pull'], 1)).refused[0].why, /is checked out/);
      app.sh('git switch -q main');
      assert.match((await app.json(['pull'], 1)).refused[0].why, /commits of your own/);
      app.sh('git branch -m berth/app kept');
      await app.json(['pull']);
    });

    await t.test("and the owner's commits go the other way", async () => {
      app.sh('git merge -q berth/app; echo d >d; git add d; git commit -qm owners; echo e >>d');
      await app.inside('echo staged >staged; git add staged');
      await app.json(['sync']);
      assert.equal(await app.inside('git log -1 --format=%s; git status --short'), 'owners\n M d\nA  staged');
    });

    await t.test('unless git finds fault with its objects', async () => {
      await app.inside(`inner=$(printf '100644 blob %s\tconfig\n' $(git rev-parse HEAD:a) | git mktree)
        git update-ref HEAD $(git commit-tree -p HEAD -m bad $(printf '40000 tree %s\t.GIT\n' $inner | git mktree))`);
      const before = app.fingerprint();
      assert.match((await app.json(['pull'], 1)).refused[0].why, /hasDotgit/);
      assert.deepEqual(app.fingerprint(), before);
    });
  });

  test('as data, however hostile', async (t) => {
    const outside = new Folder(berth, 'outside').write({ file: 'untouched' });
    const site = new Folder(berth, 'site').commit({ '.gitignore': 'vendor\nmirror.git\n', a: numbered(9), 'scripts/check': '', 'half/HEAD': 'ref: refs/heads/main\n' });
    site.sh(`ln -s ${outside.path} vendor; ln -s ${outside.path}/file pointer; git init -q --bare mirror.git; git init -q nested
      ln -s ../../scripts/check .git/hooks/pre-commit; git config core.hooksPath tools/hooks
      for key in filter.x.clean filter.x.smudge diff.x.textconv diff.x.command merge.x.driver core.fsmonitor core.pager; do
        git config $key 'touch ${outside.path}/ran; cat'; done`);
    await site.create();
    const untouched = () => [outside.fingerprint(), site.fingerprint('.git mirror.git nested/.git')];
    const before = untouched();

    await t.test('terminal codes in names and lines stay text', async () => {
      await site.inside("printf 'x\\033]0;title\\007\\rhidden\\342\\200\\256\\302\\233\\n' >$'\\033[2Jname\\n  fake'");
      for (const args of [['diff'], ['diff', '--stat'], ['diff', '--summary'], ['pull', '--apply']]) {
        const { stdout, stderr } = await site.cli(...args);
        assert.match(stdout, /\[2Jname/);
        assert.doesNotMatch(stdout + stderr, /[^\n\t -~]|^ {2}fake/m);
      }
    });

    await t.test('files that run unasked are pointed out, and nothing is applied until the owner agrees', async () => {
      await site.inside(`mkdir -p .VSCode sub/.claude tools/hooks; touch .envrc .VSCode/tasks.json sub/.claude/settings.json tools/hooks/pre-push plain
        echo x >scripts/check; echo '* filter=x diff=x merge=x' >.gitattributes; ${setLine('a', 0, 'theirs')}`);
      site.sh(setLine('a', 8, 'mine'));
      const risky = ['.VSCode/tasks.json', '.envrc', '.gitattributes', 'scripts/check', 'sub/.claude/settings.json', 'tools/hooks/pre-push'];
      const folder = site.fingerprint();
      assert.deepEqual(paths((await site.json(['diff'])).review), risky);
      const { code, stderr } = await site.cli('pull', '--apply');
      assert.equal(code, 1);
      assert.match(stderr, /Read these first[^]*\.envrc \(shells\)[^]*nothing was applied/);

      const answer = (input) => run('script', ['-qec', `${berth.program} pull --apply`, '/dev/null'], { cwd: site.path, env: berth.env, input });
      assert.match((await answer('\n')).stdout, /Apply them too\?[^]*nothing was applied/);
      assert.deepEqual(site.fingerprint(), folder);
      assert.equal((await answer('y\n')).code, 0);
      assert.equal(site.read('a'), numbered(9, { 0: 'theirs', 8: 'mine' }));
      await site.cli('diff');
      await site.json(['sync']);
      assert.deepEqual(untouched(), before);
    });

    await t.test('nothing lands in a repository, or beyond a link', async () => {
      await site.inside(`rm .gitignore pointer; echo theirs >pointer
        for name in vendor mirror.git/hooks .GIT 'sub/.git.' git~1 $'.g\\342\\200\\214it' .git:x half/objects half/refs bare/objects bare/refs; do
          mkdir -p "$name"; echo theirs >"$name/config"; done
        echo 'ref: refs/heads/main' >bare/HEAD; echo theirs | tee -a .git/description nested/.git/description
        ln -s /etc absolute; ln -s ../x up; ln -s . self; ln -s self/.. sly; ln -s .git/hooks hooks; ln -s ../a sub/fine`);
      const report = await site.json(['pull', '--apply', '--yes'], 1);
      assert.deepEqual(paths(report.refused), ['absolute', 'bare/refs/config', 'half/refs/config', 'hooks', 'mirror.git/hooks/config', 'sly', 'up']);
      assert.equal(report.leftOut.length, 5);
      assert.deepEqual(untouched(), before);
      assert.equal(site.sh('cat pointer vendor~workspace/config; readlink sub/fine'), 'theirs\ntheirs\n../a');
      assert.equal(site.sh('git -C bare rev-parse --absolute-git-dir'), join(site.path, '.git'));
    });
  });

  test("and an undo of a sync does not revert the owner's work", async () => {
    const blog = new Folder(berth, 'blog').commit({ post: numbered(9) });
    await blog.create();
    await blog.inside(setLine('post', 0, 'theirs'));
    blog.sh(`${setLine('post', 8, 'mine')}; echo mine >new`);
    await blog.json(['sync']);
    await berth.output('undo', 'blog');
    assert.equal(await blog.inside('cat ./*'), numbered(9, { 0: 'theirs' }).trim());

    assert.deepEqual(paths((await blog.json(['pull', '--apply'])).changes), ['post']);
    await blog.json(['sync']);
    assert.equal(await blog.same('cat post new'), `${numbered(9, { 0: 'theirs', 8: 'mine' })}mine`);

    await berth.output('undo', 'blog', '--path', 'post', '--path', 'new');
    assert.deepEqual(paths((await blog.json(['pull', '--apply'], 1)).conflicts), ['new', 'post']);
    assert.equal(blog.read('post~workspace'), numbered(9, { 0: 'theirs' }));
    blog.sh('rm post~workspace');
    await blog.json(['sync']);
    assert.equal(await blog.same('cat post new'), `${numbered(9, { 0: 'theirs', 8: 'mine' })}mine`);

    await blog.inside('find . -mindepth 1 -delete');
    assert.match((await blog.cli('pull', '--apply')).stdout, /none is replaced or deleted/);
    await blog.json(['sync']);
    assert.equal(await blog.same('ls'), 'new\npost');
  });

  test('never unasked into a file that is obeyed, and with no file from a link in .git', async () => {
    const elsewhere = new Folder(berth, 'elsewhere').write({ private: 'mine\n' });
    const tool = new Folder(berth, 'tool').commit({ sample: numbered(9), '.gitignore': 'dump.sql\n' });
    tool.sh(`ln -s ${elsewhere.path} .git/sequencer`);
    await tool.create();
    assert.equal(await tool.inside(`find . -name private; ${setLine('sample', 0, 'theirs')}`), '');

    tool.sh('mv sample .envrc');
    assert.deepEqual(paths((await tool.json(['pull', '--apply'], 1)).conflicts), ['sample']);
    assert.equal(tool.read('.envrc'), numbered(9));

    await tool.inside(': >.gitignore');
    assert.match((await tool.cli('pull', '--apply')).stderr, /\.gitignore .*no longer ignored/);
    assert.equal(tool.read('.gitignore'), 'dump.sql\n');
  });

  test('as a patch for git apply, with binary files and in a subfolder', async () => {
    new Folder(berth, 'mono').commit({ 'web/text': 'a\r\n\n', 'web/picture': '\0a', 'web/gone': '\0gone', 'web/old': numbered(9) });
    const web = new Folder(berth, 'mono/web');
    await web.create();
    await web.inside("cd web; printf 'caf\\351' >>text; printf '\\0b' | tee new >picture; rm gone; mv old moved");
    web.sh(`${berth.program} diff --raw | git apply`);
    assert.equal(web.sh('md5sum ./*'), await web.inside('cd web; md5sum ./*'));
  });

  test('around a file that the owner saves at the last instant', async () => {
    const saver = join(berth.root, 'save_at_rename.so');
    await output('cc', ['-D_GNU_SOURCE', '-shared', '-fPIC', '-o', saver, 'tests/features/support/save_at_rename.c']);
    const desk = new Folder(berth, 'desk');
    for (const kind of ['local', 'nfs']) for (const name of ['saved-changed', 'saved-deleted', 'changed', 'deleted']) desk.write({ [`${kind}/${name}`]: 'base\n' });
    await desk.create();

    for (const kind of ['local', 'nfs']) {
      await desk.inside(`cd ${kind}; rm ./*deleted; echo theirs | tee saved-changed saved-new changed new`);
      const env = { ...berth.env, LD_PRELOAD: saver, FILE_SYSTEM: kind };
      const { stdout, stderr } = await run(berth.program, ['pull', '--apply', '--json'], { cwd: desk.path, env });
      const theirs = ['changed', 'new', 'saved-changed~workspace', 'saved-new~workspace'];
      const mine = ['saved-changed', 'saved-deleted', 'saved-new'];
      assert.deepEqual(
        Object.fromEntries(fs.readdirSync(join(desk.path, kind)).map((name) => [name, desk.read(`${kind}/${name}`)])),
        Object.fromEntries([...theirs.map((name) => [name, 'theirs\n']), ...mine.map((name) => [name, 'mine\n'])]),
        stderr,
      );
      assert.deepEqual(paths(JSON.parse(stdout).conflicts), mine.map((name) => `${kind}/${name}`));
    }
  });

  test('whole, after a kill in the middle', async () => {
    const names = Array.from({ length: 150 }, (_, i) => `f${String(i).padStart(3, '0')}`);
    const many = new Folder(berth, 'many').write(Object.fromEntries(names.map((name) => [name, numbered(9)])));
    await many.create();
    await many.inside(setLine('f*', 0, 'theirs'));
    many.sh(setLine('f?[05]0', 8, 'mine'));
    const expected = (name, first) => numbered(9, { 0: first, 8: /[05]0$/.test(name) ? 'mine' : undefined });

    const pull = spawn(berth.program, ['pull', '--apply'], { cwd: many.path, env: berth.env, stdio: 'ignore' });
    const watcher = fs.watch(many.path, (_, name) => name === 'f001' && pull.kill('SIGKILL'));
    await once(pull, 'exit');
    watcher.close();
    for (const name of names) assert.ok([expected(name), expected(name, 'theirs')].includes(many.read(name)), name);

    await many.json(['pull', '--apply']);
    assert.deepEqual(fs.readdirSync(many.path), names);
    for (const name of names) assert.equal(many.read(name), expected(name, 'theirs'));
  });
});
