// Folders and SSH through ./berth, for a controller in a container.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import test from 'node:test';
import { Project } from '../e2e/support/compose.js';
import { docker, output, run, until } from '../e2e/support/host.js';
import { byPath, Folder } from './support/folder.js';
import { Terminal } from './support/terminal.js';

const IMAGES = { controller: process.env.BERTH_TEST_CONTROLLER_IMAGE, workstation: process.env.BERTH_TEST_FULL_IMAGE };

/** What each running container has of `path`. */
async function mountsOf(path) {
  const ids = (await docker('ps', '--quiet', '--filter', `volume=${path}`)).split('\n').filter(Boolean);
  const { stdout } = await run('docker', ['inspect', ...ids]);
  return JSON.parse(stdout || '[]').map(({ Config, Mounts }) => ({
    isCommandLine: Config.Labels['com.docker.compose.oneoff'] === 'True',
    writes: Mounts.find(({ Destination }) => Destination === path).RW,
  }));
}

test('under Compose', async (t) => {
  const project = await Project.make(t, IMAGES);
  const { env, home } = project;
  const owner = { root: home, env, cli: (args, options) => project.cli(args, options) };
  fs.writeFileSync(join(home, '.gitconfig'), '[user]\nname = Owner\nemail = owner@example.com\n[include]\npath = more settings\n');
  fs.writeFileSync(join(home, 'more settings'), '[core]\nexcludesFile = ~/never\n');
  fs.writeFileSync(join(home, 'never'), 'diary\n');
  const main = new Folder(owner, 'src/main').commit({ a: 'a\n' });
  main.sh('git worktree add -qb work ../shop; ln -s src ~/link');
  const shop = new Folder(owner, 'src/shop').write({ a: 'uncommitted\n', diary: 'mine\n', '.env': 'TOKEN=mine\n' });

  await t.test('a linked worktree goes in by way of a link, without what the owner ignores', async () => {
    const { copied } = await main.json(['workspace', 'create', 'shop', '--folder', join(home, 'link/shop')]);
    assert.deepEqual(byPath(copied.leftOut), { '.env': 'holds a key', diary: 'ignored' });
    const { stdout, stderr } = await main.cli('run', 'shell', '../../link/shop', '--', '-c', 'git branch --show-current; cat a; git config user.name');
    assert.equal(stdout, 'work\nuncommitted\nOwner\n', stderr);
  });

  await t.test('only the command line sees the folder, only reads it, and ends', async (t) => {
    const open = () => Terminal.open(t, { root: project.root, env }, { cwd: shop.path });
    const first = await open();
    await first.type('~/berth run shell');
    await first.shows(/\/workspace# ?$/);
    await first.type('kept=yes; echo theirs >b; git add b; git commit -qm theirs; echo do""ne');
    await first.shows(/^done/m);
    assert.deepEqual(await mountsOf(shop.path), [{ isCommandLine: true, writes: false }]);
    await first.close();
    await until(async () => (await mountsOf(shop.path)).length === 0);

    const second = await open();
    await second.type('~/berth run shell; echo left with $?');
    await second.shows(/^done/m);
    await second.type('echo kept=$kept; exit 3');
    await second.shows(/^kept=yes[^]*b \(added\)[^]*^left with 3/m);
    assert.deepEqual(await mountsOf(shop.path), []);
  });

  await t.test("the owner's key is taken from their shell, and stays outside", async () => {
    const definition = { version: 1, command: ['printenv', 'ASK_KEY'], keys: ['ASK_KEY'], url: 'https://api.example' };
    await project.compose('exec', '-T', 'mcp', 'sh', '-ec', 'cd /berth/data; mkdir assistants; echo "$0" >assistants/ask.json', JSON.stringify(definition));
    const { stdout, stderr } = await project.cli(['run', 'ask'], { cwd: shop.path, env: { ...env, ASK_KEY: 'the-key' } });
    assert.match(stdout, /^berth-placeholder-/, stderr);
    assert.match(stderr, /ASK_KEY stays outside/);
  });

  await t.test('work comes back, and goes in', async () => {
    shop.write({ a: 'newer\n' });
    for (const words of [['pull'], ['pull', '--apply'], ['sync']]) await shop.json(words);
    assert.equal(main.sh('git log -1 --format=%s berth/shop'), 'theirs');
    assert.equal(await shop.same('cat a b'), 'newer\ntheirs');
  });

  await t.test('a folder that the engine cannot see is not taken for an empty one', async () => {
    const hidden = `mount -t tmpfs none . && cd "$PWD" && touch unseen && exec ~/berth sync`;
    const { code, stderr } = await run('unshare', ['--mount', 'sh', '-c', hidden], { cwd: shop.path, env });
    assert.equal(code, 1);
    assert.match(stderr, /Docker cannot see .*unseen/);
  });

  await t.test("the owner's own ssh and scp reach a workspace", async () => {
    const ran = await project.cli(['ssh', 'shop', '--', 'cat - /workspace/b; exit 7'], { input: 'in\n' });
    assert.deepEqual(ran, { code: 7, stdout: 'in\ntheirs\n', stderr: '' });

    const config = join(project.root, 'berth.conf');
    fs.writeFileSync(config, await project.berth('connect', 'ssh'));
    await project.berth('stop');
    await output('scp', ['-F', config, 'shop.berth:/workspace/b', join(project.root, 'copied')], { env });
    assert.equal(fs.readFileSync(join(project.root, 'copied'), 'utf8'), 'theirs\n');
    assert.match((await project.cli(['ssh', 'nowhere'])).stderr, /no workspace is called "nowhere"/);
    await assert.rejects(project.compose('exec', '-T', 'mcp', 'berth', 'connect', 'ssh'), /run this through `\.\/berth`/);
  });
});
