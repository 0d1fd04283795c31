// Checkpoints and undo, as an assistant and the owner use them.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { join } from 'node:path';
import { beforeEach, test } from 'node:test';
import { newBerth } from '../e2e/support/berth.js';
import { output, until } from '../e2e/support/host.js';
import { assertSameCopy, Workspace } from './support/undo.js';

const berth = newBerth({ BERTH_CHECKPOINT_MAX_FILE: '8m' });
const shop = await Workspace.create(berth, 'shop');
const { session } = shop;
const onHost = (path) => join(shop.folder, path);
const whys = (list) => Object.fromEntries(list.map(({ path, why }) => [path, why]));

beforeEach(() => shop.sh('find . -mindepth 1 -delete'));

test('a command says what it changed, and undo brings back all that rm -rf took', async () => {
  await shop.sh(`git init -q . && git init -q src/nested && echo '*.log' >.gitignore && cd src &&
    mkdir -p empty deep/er && for i in $(seq 300); do echo $i >deep/f$i; done && echo kept >x.log &&
    printf odd >$'caf\\xe9 \\n-*' && head -c 700000 /dev/urandom >large && ln large deep/hard &&
    ln -s ../nowhere link && mkfifo pipe && : >nothing && chown -h 1234:77 x.log link deep/er &&
    chmod 4751 x.log && chmod 2500 deep/er && touch -d '1960-01-02 03:04:05.678' nothing`);
  const before = shop.copy();
  const files = [...before].filter(([path, { mode }]) => path.startsWith('src/') && !/^4\d{4}$/.test(mode)).length;

  const changed = await shop.changed('rm -rf src');
  assert.deepEqual([changed.deleted, changed.added, changed.incomplete, changed.paths.length], [files, undefined, undefined, 5]);
  assert.equal(changed.paths[0], 'src/caf\\xe9 \n-*');
  assert.equal(await shop.changed('ls -lR; cat .gitignore; touch /tmp/elsewhere; : >>.gitignore'), undefined);

  const undone = await shop.undo();
  assert.deepEqual([undone.undid.command, undone.restored, undone.removed, undone.notUndone], ['rm -rf src', files, 0, undefined]);
  assertSameCopy(shop.copy(), before);

  assert.equal((await shop.undo()).undid.tool, 'workspace_undo');
  assert.ok(!fs.existsSync(onHost('src')));
});

test('every way of writing leaves a checkpoint that names it', async () => {
  fs.writeFileSync(join(berth.root, 'input/given.txt'), 'given');
  const { checkpoint } = await shop.latest();
  await session.call('file_write', { path: 'a.txt', content: 'one\n' });
  await session.call('file_edit', { path: 'a.txt', old_text: 'one', new_text: 'two' });
  const code = await session.raw('execute_code', { language: 'python', code: 'open("/workspace/b", "w").close()' });
  assert.deepEqual(JSON.parse(code.content.at(-1).text).changed.paths, ['b']);
  await session.call('file_import', { source: 'given.txt' });
  await berth.output('exec', 'shop', '--', 'rm', 'b');
  await shop.latest();
  fs.writeFileSync(onHost('by-owner'), 'x');

  const made = (await shop.changes()).checkpoints.filter((each) => each.checkpoint > checkpoint);
  assert.deepEqual(made.map(({ tool, changed }) => [tool, ...changed.paths]), [
    ['file_write', 'a.txt'], ['file_edit', 'a.txt'], ['execute_code', 'b'], ['copy', 'given.txt'], ['berth exec', 'b'], [undefined, 'by-owner'],
  ]);

  const edit = (await berth.output('audit', '--json', '--tool', 'file_edit')).split('\n').map(JSON.parse).at(-1);
  const ofEdit = await shop.changes({ change_id: edit.changeId, diff: true });
  assert.equal(ofEdit.diff, '--- a/a.txt\n+++ b/a.txt\n@@ -1,1 +1,1 @@\n-one\n+two\n');
});

test('what the owner wrote a moment ago is saved before a call can harm it, and an undo leaves it alone', async () => {
  await shop.sh('echo 1 >call; echo 1 >both');
  fs.writeFileSync(onHost('notes'), 'precious');
  await shop.sh('rm notes; echo 2 >call; echo 2 >both');
  await shop.latest();
  fs.writeFileSync(onHost('later'), 'mine');
  fs.writeFileSync(onHost('both'), 'mine');

  const undone = await shop.undo();
  assert.deepEqual(undone.alsoChangedSince, ['both']);
  assert.equal(await shop.sh('cat notes later call both'), 'preciousmine1\n1');
  await shop.undo({ checkpoint: undone.before, paths: ['/workspace/both'] });
  assert.equal(await shop.sh('cat call both'), '1\nmine');
});

test('a call is refused rather than run over what is still being saved', async () => {
  const { pid } = await berth.json('status');
  const relay = ['exec', '-i', await berth.container(shop.status), '/opt/berth/berth-agent', 'relay'];
  const params = { name: 'workspace_exec', arguments: { command: 'rm notes' }, _meta: { 'berth/spentMs': 45_000 } };
  await shop.latest();
  process.kill(pid, 'SIGSTOP');
  try {
    fs.writeFileSync(onHost('notes'), 'precious');
    const reply = await output('docker', relay, { input: `${JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/call', params })}\n` });
    assert.match(reply, /nothing was run: Berth is still saving the files; call again/);
  } finally {
    process.kill(pid, 'SIGCONT');
  }
  assert.equal((await shop.changed('rm notes')).deleted, 1);
  await shop.undo();
  assert.equal(await shop.sh('cat notes'), 'precious');
});

test('checkpoint and paths choose what goes back, and a retry undoes no more', async () => {
  const { checkpoint } = await shop.changed('mkdir -p a/b c; echo 1 | tee a/b/x a/y c/z; chmod 700 a');
  await shop.sh('rm -r a');
  await shop.sh('echo 2 >c/z');
  assert.deepEqual((await shop.undo({ paths: ['a/b'] })).paths, ['a/b/x']);
  assert.equal(await shop.sh('stat -c %a a; find a -type f; cat c/z'), '700\na/b/x\n2');

  const args = { checkpoint, request_key: 'once' };
  const [first, second] = await Promise.all([shop.undo(args), shop.undo(args)]);
  assert.deepEqual([first.restored, second], [2, first]);
  await shop.sh('echo 3 >c/z');
  assert.deepEqual(await shop.undo(args), first);
  assert.equal(await shop.sh('cat c/z'), '3');

  assert.match(await session.refusal('workspace_undo', { request_key: 'once' }), /used for a different undo/);
  assert.match(await session.refusal('workspace_undo', { checkpoint: 'nope' }), /no checkpoint "nope"/);
  assert.match(await session.refusal('workspace_undo', { paths: ['never'] }), /no call has changed those paths/);
  for (const path of ['/etc', '../etc', '']) assert.match(await session.refusal('workspace_undo', { paths: [path] }), /no path in \/workspace/);
});

test('make rebuilds from a file whose edit was undone', async () => {
  await shop.sh(`echo good >source; printf 'built: source\\n\\tcp source built\\n' >Makefile; make -s`);
  const { checkpoint } = await shop.changed('touch -d "2 hours ago" source');
  await shop.sh('echo bad >source; make -sB; touch -d "1 hour ago" built');
  await shop.undo({ paths: ['source'] });
  await shop.undo({ checkpoint, paths: ['source'] }); // nor does this put the old time back
  assert.equal(await shop.sh('make -s; cat built'), 'good');
  assert.deepEqual((await shop.changes({ since: checkpoint, paths: ['source'] })).files, [{ path: 'source', change: 'touched' }]);
});

test('the diff since a checkpoint is one that patch applies', async () => {
  const { checkpoint } = await shop.changed('seq 100 >n; printf a >bare; echo x >gone; printf "\\0" >binary');
  await shop.sh(`rm -rf /tmp/old; cp -r . /tmp/old; sed -i '1d; 20s/$/!/; 26d; 60,62s/./x/; $a end' n; printf b >bare; rm gone`);
  await shop.sh('echo y >new; printf "\\0\\0" >binary; chmod 755 n');
  const { files, diff } = await shop.changes({ since: checkpoint, diff: true });
  assert.deepEqual(files, [
    { path: 'bare', change: 'modified' },
    { path: 'binary', change: 'modified', noDiff: 'binary' },
    { path: 'gone', change: 'deleted' },
    { path: 'n', change: 'modified', mode: '100644 -> 100755' },
    { path: 'new', change: 'added' },
  ]);
  await session.sh('patch -F0 -p1 -d /tmp/old && diff -r -x binary . /tmp/old', { stdin: diff });
  const cut = await shop.changes({ since: checkpoint, limit: 2 });
  assert.deepEqual([cut.files.length, cut.count, cut.truncated], [2, 5, true]);
});

test('a diff shows text that is not UTF-8, so that one stray byte hides no change', async () => {
  const write = (word) => String.raw`printf 'caf\351\n${word}\n' >latin; printf '\357\273\277café\n${word}\n' | iconv -f UTF-8 -t UTF-16LE >wide`;
  const { checkpoint } = await shop.changed(write('old'));
  await shop.sh(write('new'));
  const { files, diff } = await shop.changes({ since: checkpoint, diff: true });
  assert.deepEqual(files, ['latin', 'wide'].map((path) => ({ path, change: 'modified', notUtf8: true })));
  const shown = (path, first) => `--- a/${path}\n+++ b/${path}\n@@ -1,2 +1,2 @@\n ${first}\n-old\n+new\n`;
  assert.equal(diff, shown('latin', 'caf\\xe9') + shown('wide', 'café'));
});

test('the owner lists, names and undoes at the command line', async () => {
  await shop.sh('echo good >file');
  assert.match(await berth.output('checkpoint', 'good', 'shop'), /^Checkpoint \d+ is kept as good\.$/);
  await shop.sh('echo bad >file; touch $\'\\e[31m\'');
  assert.match(await berth.output('changes', 'shop'), /\d+ good .* \+1 .*echo good >file\n.* \+1 ~1 +workspace_exec: echo bad/);
  assert.equal(await berth.output('changes', '--since', 'good'), 'added     ?[31m\nmodified  file');
  assert.match(await berth.output('changes', '--diff'), /^-good\n\+bad$/m);
  assert.match(await berth.output('undo', '--checkpoint', 'good'), /Files restored: 1\. Removed: 1\./);
  assert.equal(await shop.sh('cat *'), 'good');
  assert.match((await berth.cli(['checkpoint', 'good'])).stderr, /is named good/);
  assert.match((await berth.cli(['checkpoint', '12'])).stderr, /is not a number/);
  await berth.output('checkpoint', 'good', '--remove');
  assert.match((await berth.cli(['undo', '-c', 'good'])).stderr, /no checkpoint "good"/);
});

test('a long job is saved as it works, is told of as a whole, and blocks an undo while it writes', async () => {
  const script = 'touch one; until [ -e ~/go ]; do sleep 0.1; done; until [ -e ~/end ]; do date +%N >two; sleep 0.1; done';
  const { checkpoint } = await shop.latest();
  const { jobId } = await session.exec(`until [ -e ~/begin ]; do sleep 0.1; done; ${script}`, { wait_seconds: 0 });
  const signal = (name) => fs.writeFileSync(onHost(`../home/${name}`), '');
  signal('begin');
  await until(async () => (await shop.sql('SELECT max(id) FROM checkpoints')) > checkpoint); // with no call at all

  signal('go');
  await until(() => fs.existsSync(onHost('two')));
  assert.match(await session.refusal('workspace_undo'), new RegExp(`job ${jobId} .* is writing.*use force`));
  signal('end');
  assert.deepEqual((await session.finish('job_wait', { job_id: jobId })).changed.paths, ['one', 'two']);
  assert.equal((await shop.undo()).removed, 2);

  const writer = await session.exec('while :; do touch busy; echo on; sleep 0.1; done', { until_output: 'on' });
  assert.equal((await shop.undo({ force: true })).undid.jobId, writer.jobId);
  await session.call('job_stop', { job_id: writer.jobId });
});

test('a write through a mapping that stays open is found, though it raises no event', async () => {
  await shop.sh('echo aaaa >mapped');
  const python = async (code) => (await session.raw('execute_code', { language: 'python', code })).content.at(-1).text;
  await python('import mmap; file = open("/workspace/mapped", "r+b"); memory = mmap.mmap(file.fileno(), 0); file.close(); memory[0] = 98');
  assert.match(await python('memory[1] = 99'), /"modified":1/); // the page is dirty already, so no time changes
  await shop.undo();
  assert.equal(await shop.sh('cat mapped'), 'baaa');
  await session.raw('reset_session');
});

test('a write through a hard link that is gone again is found', async () => {
  await shop.sh('echo one >kept; echo one >linked; ln linked second');
  await shop.sh('touch settled');
  const before = shop.copy();
  for (const [path, script] of [['kept', 'ln kept brief; echo two >>brief; rm brief'], ['linked', 'echo two >>second; rm second']]) {
    assert.ok((await shop.changed(script)).paths.includes(path), script);
    await shop.undo();
    assertSameCopy(shop.copy(), before, { ignored: ['mtime'] });
  }

  await shop.sh('mkdir many; cd many; seq 5000 | xargs touch; rm 1');
  const { checkpoint } = await shop.latest();
  await shop.sh('ln kept brief; echo two >>brief; rm brief');
  await shop.undo({ checkpoint });
  assert.equal(await shop.sh('cat kept; rm -r many; touch brief; rm brief'), 'one');
});

test('paths longer than PATH_MAX, sparse files and a renamed folder cost little and come back', async () => {
  const name = 'd'.repeat(200);
  const atTheEnd = (command) => `python3 -c 'import os
for _ in range(30): os.makedirs("${name}", exist_ok=True); os.chdir("${name}")
os.system("${command}")'`;
  await shop.sh(`${atTheEnd('echo deep >f')}; truncate -s 200G sparse; echo middle | dd of=sparse bs=1G seek=100 conv=notrunc status=none
    mkdir old; head -c 3000000 /dev/urandom >old/random`);
  const { storeBytes } = await shop.changes();
  await shop.sh('mv old new; (echo inserted; cat new/random) >new/shifted');
  assert.ok((await shop.changes()).storeBytes - storeBytes < 300_000);

  await shop.sh('rm -rf ./*');
  assert.equal((await shop.undo()).restored, 4);
  assert.equal(await shop.sh(atTheEnd('cat f')), 'deep');
  assert.equal(await shop.sh('stat -c %s sparse; dd if=sparse bs=7 count=1 skip=100G iflag=skip_bytes status=none'), `${200 * 2 ** 30}\nmiddle`);
  assert.ok(fs.statSync(onHost('sparse')).blocks < 1000);
});

test('what has no copy is named at the time and on undo, and is never deleted', async () => {
  await shop.sh('echo small >grows; mkdir mounted; echo under >mounted/file');
  const changed = await shop.changed('mkdir out; head -c 9M /dev/urandom | tee out/huge >grows; touch out/note; mount -t tmpfs none mounted; touch mounted/inside');
  assert.deepEqual(whys(changed.unsaved), { grows: 'too large', 'mounted/': 'another mount', 'out/huge': 'too large' });
  assert.equal((await shop.changes()).unsavedCount, 3);

  const { code, stdout } = await berth.cli(['undo', '--json']);
  assert.deepEqual([code, whys(JSON.parse(stdout).notUndone)], [1, {
    grows: 'kept, as it has no copy: too large',
    'mounted/': 'it is in another mount',
    'out/': 'it holds files that stay',
    'out/huge': 'kept, as it has no copy: too large',
  }]);
  assert.equal(await shop.sh('find . -type f | sort | xargs; umount mounted'), './grows ./mounted/inside ./out/huge');

  await shop.sh('rm out/huge');
  assert.deepEqual(whys((await shop.undo()).notUndone), { 'out/huge': 'no copy from then: too large' });
});

test('an undo follows no link out of the workspace', async () => {
  await shop.sh('mkdir -p conf /tmp/outside; echo mine >conf/file; echo theirs >/tmp/outside/file');
  await shop.sh('echo edited >conf/file');
  await shop.latest();
  fs.rmSync(onHost('conf'), { recursive: true });
  fs.symlinkSync('/tmp/outside', onHost('conf'));
  const { notUndone, backTo } = await shop.undo();
  assert.deepEqual(whys(notUndone), { 'conf/file': 'a file or a link is in the place of its folder' });
  await shop.undo({ checkpoint: backTo });
  assert.equal(await shop.sh('cat conf/file /tmp/outside/file'), 'mine\ntheirs');
});

test('a damaged piece is reported, never restored, and saved again where the file still is', async () => {
  await shop.sh('head -c 5001 /dev/urandom >lost; head -c 5002 /dev/urandom >still; echo sound >sound');
  await shop.sh('rm lost sound');
  await shop.latest();
  await shop.sql("UPDATE pieces SET data = CAST(substr(data, 1, 99) || 'rotten' || substr(data, 106) AS BLOB) WHERE size IN (5001, 5002)");
  assert.deepEqual(whys((await shop.undo()).notUndone), { lost: 'no copy from then: damaged in the store' });
  assert.equal(await shop.sh('echo *'), 'sound still');

  const finding = JSON.parse((await berth.cli(['doctor', '--json'])).stdout).find(({ check }) => check === 'checkpoints');
  assert.deepEqual([finding.outcome, finding.detail], ['failed', 'shop has 2 damaged copies: lost, still']);
  const before = shop.copy();
  await shop.sh('rm still');
  await shop.undo();
  assertSameCopy(shop.copy(), before);
});

test('changes made while it was stopped are saved, and destroy, restore and prune cover the store', async () => {
  await shop.sh('echo 1 >file');
  await session.call('workspace_stop');
  assert.equal((await shop.changes({ limit: 1 })).checkpoints[0].command, 'echo 1 >file');
  assert.equal((await berth.json('workspace', 'list'))[0].container_status, 'exited');
  fs.writeFileSync(onHost('file'), '2');
  await shop.sh('rm file');

  await session.call('workspace_destroy');
  await berth.output('workspace', 'restore', shop.status.workspace.id);
  await shop.undo();
  assert.equal(await shop.sh('cat file'), '2');

  await session.call('workspace_destroy');
  await berth.output('workspace', 'prune', '--older-than', '0');
  assert.deepEqual(fs.readdirSync(join(berth.dataDir, 'checkpoints')), []);
});
