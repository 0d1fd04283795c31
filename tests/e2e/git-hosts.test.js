// Remotes other than GitHub's usual: their tokens, SHA-256, and a change of remote.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { after, test } from 'node:test';
import { Berth } from './support/berth.js';
import { askEngine, proxyEngine, sendJson } from './support/engine-proxy.js';
import { GitHost, basic } from './support/git-host.js';
import { output, until } from './support/host.js';

const host = await GitHost.start('a-token');
const berth = new Berth({
  BERTH_NETWORK: 'none',
  GITHUB_TOKEN: undefined,
  ENABLE_GIT_PUSH: 'true',
  ALLOWED_GIT_HOSTS: host.address,
});
after(() => berth.close());

let beforeCreate = async () => {};
function intercept(request, response) {
  if (!request.url.includes('/containers/create')) return false;
  Promise.all([json(request), beforeCreate()])
    .then(([body]) => askEngine(request, body))
    .then(({ status, body }) => sendJson(response, status, body));
  return true;
}
const engine = join(berth.root, 'engine.sock');
await proxyEngine({ after }, engine, { intercept });
berth.env.DOCKER_HOST = `unix://${engine}`;

/** Gives Berth the token, and has the host accept only that header. */
function logIn(token, authorization, user = '') {
  host.authorization = authorization;
  fs.mkdirSync(berth.dataDir, { recursive: true, mode: 0o700 });
  const lines = `GITHUB_TOKEN=${token}\n${user && `BERTH_GIT_USER=${user}\n`}`;
  fs.writeFileSync(join(berth.dataDir, 'berth.env'), lines);
}
const logInAsUsual = () => logIn(host.token);
logInAsUsual();
const client = await berth.connect();

async function cloneWithSubmodule(name, format) {
  await host.create(`${name}/lib`, 'main', format);
  const repository_url = await host.create(`${name}/app`, 'main', format);
  await host.commit(`${name}/app`, {
    '.gitmodules': '[submodule "lib"]\npath = lib\nurl = ../lib.git\n',
    lib: { commit: await host.commit(`${name}/lib`, { name: 'lib' }) },
  });
  await client.finish('workspace_create', { name, repository_url });
  assert.equal(await client.in(name).sh('cat lib/name'), 'lib');
  return client.in(name);
}

async function commitAndPush(session, repository) {
  await session.sh('date +%N >>work; git add work; git commit -qm Work');
  const { exitCode, stderr, commit } = await session.finish('git_push');
  assert.equal(exitCode, 0, stderr);
  assert.equal(await host.git(repository, 'rev-parse', 'main'), commit);
  return commit;
}

test("each provider's token is presented as that provider asks", async (t) => {
  t.after(logInAsUsual);
  logIn('ATCTT3xFf-1', `Basic ${basic('ATCTT3xFf-1', 'x-token-auth')}`);
  const session = await cloneWithSubmodule('tokens', 'sha1');
  await commitAndPush(session, 'tokens/app');

  for (const [token, user] of [
    ['ATATT3xFf-1', 'x-bitbucket-api-token-auth'],
    ['glpat-abc-1', 'oauth2'],
    ['glcbt-abc-1', 'gitlab-ci-token'],
  ]) {
    logIn(token, `Basic ${basic(token, user)}`);
    assert.equal((await session.finish('git_fetch')).exitCode, 0);
  }
  logIn('BBDC-abc-1', 'Bearer BBDC-abc-1');
  await commitAndPush(session, 'tokens/app');

  const [token, user] = ['gldt-abc-1', 'gitlab+deploy-token-7'];
  logIn(token, `Basic ${basic(token, user)}`);
  assert.match(await session.refusal('git_fetch'), /set BERTH_GIT_USER/);
  logIn(token, host.authorization, 'a:b');
  assert.match(await session.refusal('git_fetch'), /BERTH_GIT_USER has a colon/);
  logIn(token, host.authorization, user);
  await session.sh('git fetch && git -C lib fetch');
});

test('a SHA-256 repository is cloned with its submodule, fetched and pushed', async () => {
  const session = await cloneWithSubmodule('long', 'sha256');
  const news = await host.commit('long/app', { news: '1' });
  assert.equal((await session.finish('git_fetch')).exitCode, 0);
  assert.equal(await session.sh('git pull -q && git rev-parse HEAD'), news);
  assert.match(await commitAndPush(session, 'long/app'), /^\w{64}$/);

  const other = await host.create('long/other');
  const { code, stderr } = await berth.cli(['workspace', 'set-remote', 'long', other]);
  assert.equal(code, 1);
  assert.match(stderr, /uses sha256 and that one sha1.*nothing was changed/);
  await commitAndPush(session, 'long/app');
});

test('an empty SHA-256 repository gets its first commit', async () => {
  const url = await host.create('first/empty', 'main', 'sha256');
  await client.finish('workspace_create', { name: 'first' });
  await berth.output('workspace', 'set-remote', 'first', url);
  await client.in('first').sh('git switch -qC main');
  assert.match(await commitAndPush(client.in('first'), 'first/empty'), /^\w{64}$/);
});

test('set-remote during a recreation: both land', async () => {
  const url = await host.create('race/app');
  const { workspace } = await client.finish('workspace_create', { name: 'race' });
  const stored = (column) =>
    output('sqlite3', [
      ...['-cmd', '.timeout 60000', join(berth.dataDir, 'berth.db')],
      `SELECT ${column} FROM workspaces LEFT JOIN git_repositories ON workspace_id = id WHERE name = 'race'`,
    ]);
  const generation = Number(await stored('generation'));

  // The recreation begins while set-remote fetches, and goes on once that is ready to save.
  const mirrors = join(berth.dataDir, 'git', workspace.id);
  const hasFetched = () => fs.readdirSync(mirrors).some((name) => name.endsWith('.git'));
  let recreating;
  host.before = () =>
    new Promise((resolve) => {
      host.before = async () => {};
      beforeCreate = () => (resolve(), until(hasFetched));
      recreating = berth.output('workspace', 'recreate', 'race');
    });
  const { code, stderr } = await berth.cli(['workspace', 'set-remote', 'race', url]);
  await recreating;
  assert.equal(await stored('url, generation'), `${url}|${generation + 1}`);
  assert.equal(code, 0, stderr);
  assert.equal(await client.in('race').sh('git remote get-url origin'), url);
});
