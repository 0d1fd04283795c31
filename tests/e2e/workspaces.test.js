// Choosing, limiting, stopping and destroying workspaces, and what never enters one.
import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { newBerth } from './support/berth.js';
import { docker, until } from './support/host.js';

const SECRET = 'only-the-controller-knows';
const berth = newBerth({ BERTH_MEMORY: '1g', BERTH_PIDS: '500', AWS_SECRET: SECRET, BERTH_TOKEN: SECRET });
const session = await berth.connect();
const [first, second] = [session.in('default'), session.in('second')];
const inspect = async (status) => JSON.parse(await docker('inspect', await berth.container(status)))[0];

test('with no workspace, calls at once make one called default', async () => {
  const runs = await Promise.all([1, 2, 3].map((n) => session.exec(`echo ${n}`)));
  assert.deepEqual(runs.map(({ stdout }) => stdout), ['1\n', '2\n', '3\n']);
  assert.deepEqual(runs.flatMap(({ notice }) => notice ?? []), ['The workspace default was created.']);

  const [{ id, created_at, updated_at, ...rest }, ...others] = await session.call('workspace_list');
  assert.match(id, /^[\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}$/);
  assert.ok(Date.parse(created_at) <= Date.parse(updated_at));
  assert.deepEqual([rest, ...others], [
    { name: 'default', repository_url: null, branch: null, state: 'running', container_status: 'running', profile: 'workstation', image: berth.env.BERTH_IMAGE },
  ]);
  assert.equal(await session.in(id).sh('hostname'), 'default');
});

test("the host's socket, environment and folders stay outside", async () => {
  const status = await first.call('workspace_status');
  const details = await inspect(status);
  const folder = join(berth.dataDir, 'workspaces', status.workspace.id);
  assert.deepEqual(details.Mounts.filter(({ Type }) => Type === 'bind').map(({ Source }) => Source).sort(), [
    join(berth.dataDir, 'sockets', details.Name),
    ...['docker', 'home', 'repo', 'system'].map((name) => join(folder, name)),
  ]);
  assert.deepEqual(details.Mounts.flatMap(({ Name }) => Name?.replace(/-\w+$/, '') ?? []).sort(), ['berth-bundle', 'berth-owners']);
  const environments = await first.sh("cat /proc/[0-9]*/environ 2>/dev/null | tr '\\0' '\\n' | sort -u");
  assert.match(environments, /^HOME=\/home\/agent$/m);
  for (const text of [JSON.stringify(details), environments]) {
    assert.ok(!text.includes(SECRET) && !text.includes(process.env.DOCKER_HOST.slice('unix://'.length)));
  }
});

test('a workspace gets the limits that it asks for', async () => {
  const args = { name: 'second', memory: '512m', cpus: '0.5' };
  const [one, again] = await Promise.all([args, args].map((same) => session.finish('workspace_create', same)));
  assert.equal(again.workspace.id, one.workspace.id);
  const { Memory, MemorySwap, NanoCpus, PidsLimit } = (await inspect(one)).HostConfig;
  assert.deepEqual([Memory, MemorySwap, NanoCpus, PidsLimit], [2 ** 29, 2 ** 29, 5e8, 500]);
});

test('bad requests name what is wrong, and make nothing', async () => {
  const cases = [
    ['workspace_create', { name: 'second', memory: '256m' }, /exists with a different memory/],
    ['workspace_create', { name: '../x' }, /cannot name a workspace/],
    ['workspace_create', { name: 'Scratch' }, /reserved/],
    ['workspace_create', { name: 'x', memory: '2g' }, /owner's limit of 1 GiB/],
    ['workspace_create', { name: 'x', image: 'a/../../containers' }, /not an image name/],
    ['workspace_create', { nmae: 'x' }, /did you mean "name"/],
    ['workspace_exec', { command: 'true' }, /2 workspaces, so pass workspace_id: default, second/],
    ['workspace_exec', { command: 'true', workspace_id: 'third' }, /no workspace "third"; choose from: default, second/],
    ['workspace_destroy', {}, /workspace_id is required/],
    ['job_wait', { job_id: 'nonsense' }, /no workspace has a job "nonsense"/],
  ];
  for (const [tool, args, message] of cases) assert.match(await session.refusal(tool, args), message);
  assert.equal((await session.call('workspace_list')).length, 2);
});

test('a confined client sees and reaches one workspace', async () => {
  const confined = await berth.connect({ transport: 'stdio', args: ['--workspace', 'second'] });
  assert.equal(await confined.sh('hostname'), 'second');
  assert.deepEqual((await confined.call('workspace_list')).map(({ name }) => name), ['second']);
  const { jobId } = await first.exec('echo private');
  assert.match(await confined.refusal('job_wait', { job_id: jobId }), /no workspace has a job/);
  assert.match(await confined.in('default').refusal('workspace_destroy'), /only the workspace second/);
  assert.match(await confined.refusal('workspace_create', { name: 'more' }), /only the workspace second/);
});

test('recreation waits for running jobs unless forced', async () => {
  const { jobId } = await second.exec('sleep 600', { wait_seconds: 0 });
  assert.match(await second.refusal('workspace_recreate_runtime'), /1 running job.*force=true/);
  await second.finish('workspace_recreate_runtime', { force: true });
  assert.equal((await session.call('job_wait', { job_id: jobId })).cause, 'lost');
});

test('a stopped workspace is started by work, and not by questions', async () => {
  const { jobId } = await second.exec('echo kept > note; sleep 600', { wait_seconds: 0 });
  await second.sh('until test -s note; do sleep 0.01; done');
  await second.finish('workspace_stop');
  assert.equal((await session.call('job_wait', { job_id: jobId })).cause, 'lost');
  const stopped = await second.call('workspace_status');
  assert.deepEqual([stopped.workspace.state, stopped.container], ['stopped', { running: false, status: 'exited' }]);

  const read = await second.call('file_read', { path: 'note' });
  assert.equal(read.content, 'kept\n');
  assert.match(read.notice, /was stopped and has been started/);
});

test('a runtime that was removed behind its back is made again', async () => {
  await docker('rm', '--force', await berth.container(await second.call('workspace_status')));
  await until(async () => (await second.call('workspace_status')).container.status === 'missing');
  const run = await second.exec('cat note');
  assert.equal(run.stdout, 'kept\n');
  assert.match(run.notice, /had no runtime/);
});

test("a restart removes this controller's stray containers, and no others", async () => {
  const status = await second.call('workspace_status');
  const { Id, Config } = await inspect(status);
  const create = (labels) => {
    const flags = Object.entries({ ...Config.Labels, ...labels }).map(([key, value]) => `--label=${key}=${value}`);
    return docker('create', '--name', `berth-${status.workspace.id.slice(0, 13)}-${labels['berth.generation']}`, ...flags, Config.Image);
  };
  const stray = await create({ 'berth.generation': 98 });
  const foreign = await create({ 'berth.generation': 99, 'berth.controller': 'another' });
  await berth.kill();
  await berth.restart();

  const all = () => docker('ps', '--all', '--quiet', '--no-trunc');
  await until(async () => !(await all()).includes(stray));
  assert.ok((await all()).includes(Id));
  await docker('rm', foreign);
});

test('destroy keeps the files, restore brings them back, and only prune deletes', async () => {
  const { id } = (await second.call('workspace_status')).workspace;
  const folder = join(berth.dataDir, 'workspaces', id);
  assert.deepEqual(await second.finish('workspace_destroy'), { destroyed: true, workspace_id: id });
  assert.equal(await docker('ps', '--all', '--quiet', '--filter', `label=berth.workspace=${id}`), '');
  assert.match(await second.refusal('workspace_status'), /no workspace "second"/);
  assert.match(await berth.output('sandbox', 'ls', '--all'), /second .* destroyed/);
  assert.deepEqual(await berth.json('workspace', 'prune'), []);

  assert.match((await berth.cli(['workspace', 'restore', 'second', '--name', 'default'])).stderr, /another workspace/);
  await berth.output('workspace', 'restore', 'second');
  assert.equal(await second.sh('cat note'), 'kept');

  await berth.output('workspace', 'destroy', 'second');
  const prune = (...args) => berth.json('workspace', 'prune', '--older-than', '0', ...args);
  assert.deepEqual(await prune('--dry-run'), [{ id, name: 'second', outcome: 'would delete' }]);
  assert.ok(existsSync(join(folder, 'repo/note')));
  assert.deepEqual(await prune(), [{ id, name: 'second', outcome: 'deleted' }]);
  assert.ok(!existsSync(folder));
  assert.equal(await first.sh('echo unharmed'), 'unharmed');
});
