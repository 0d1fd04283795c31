// The released controller is killed in the middle of a clone, and this one takes over.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { GitHost } from '../e2e/support/git-host.js';
import { output } from '../e2e/support/host.js';
import { Upgradable } from './support/versions.js';

const host = await GitHost.start('a token for the tests');
await host.create('acme/lib');
const commit = await host.commit('acme/lib', { name: 'lib' });
const url = await host.create('acme/shop');
await host.commit('acme/shop', { README: 'shop', lib: { commit }, '.gitmodules': `[submodule "lib"]\npath = lib\nurl = ${host.url('acme/lib')}\n` }, 'next');
const create = ['workspace', 'create', 'shop', '--repository-url', url, '--branch', 'next'];

async function killedWhileFetching(repository) {
  const berth = new Upgradable(host);
  let killed;
  host.before = (request) => request.url.includes(repository) && (killed ??= berth.kill());
  assert.equal((await berth.cli(create)).code, 1);
  await killed;
  host.before = () => {};
  berth.install();
  return berth;
}
const unfinished = (berth) => output('sqlite3', [`${berth.dataDir}/berth.db`, 'SELECT name FROM workspaces WHERE cloning']);
const CHECK = ['exec', 'shop', '--', 'sh', '-c', 'git branch --show-current; cat README lib/name; git status -s'];

const early = await killedWhileFetching('acme/shop');
const late = await killedWhileFetching('acme/lib');

test('a clone that had no workstation yet leaves nothing, and can be asked for again', async () => {
  assert.deepEqual(await early.json('workspace', 'list', '--all'), []);
  await early.output(...create);
  assert.equal(await early.output(...CHECK), 'next\nshoplib');
});

test('a clone that was half checked out is finished, in the old workstation', async () => {
  assert.equal(await unfinished(late), 'shop');
  assert.equal(await late.output(...CHECK), 'next\nshoplib');
  assert.deepEqual((await late.json('workspace', 'list')).map(({ repository_url, branch }) => [repository_url, branch]), [[url, 'next']]);
});
