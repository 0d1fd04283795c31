// Spares: a workstation, a task's container and a scratch sandbox that were started ahead of need.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { test } from 'node:test';
import { newBerth, pinsOf } from '../e2e/support/berth.js';
import { outputOf, textsOf } from '../e2e/support/code.js';
import { proxyEngine, sendJson } from '../e2e/support/engine-proxy.js';
import { docker, output, until } from '../e2e/support/host.js';
import { Session } from '../e2e/support/session.js';

const { BERTH_TEST_IMAGE, BERTH_TEST_BASE_IMAGE } = process.env;
const MIB = 2 ** 20;

/** With spares on, as by default, for these groups of tools. */
const withSpares = (t, groups, settings) =>
  newBerth({ BERTH_SPARES: undefined, BERTH_SCRATCH_IMAGE: BERTH_TEST_IMAGE, BERTH_TOOLS: groups, ...settings }, t);

/** Once none is being made: { kind: id }. */
async function sparesOf(berth) {
  const spares = Object.entries(JSON.parse(await berth.output('call', 'admin_spares')));
  return Object.fromEntries(spares.map(([kind, { id, problem }]) => [kind, id ?? assert.fail(problem)]));
}

async function arrive(berth) {
  const session = await berth.connect();
  await session.client.listTools();
  return session;
}

const containerOf = (id) => docker('ps', '--all', '--quiet', '--filter', `label=berth.workspace=${id}`);
const create = async (session, args) => (await session.finish('workspace_create', args)).workspace.id;
const editSettings = (berth, text) => fs.writeFileSync(join(berth.dataDir, 'berth.env'), text);

/** The ids that have a container, a folder, checkpoints or a row. */
async function tracesOf(berth) {
  const filter = `label=berth.controller=${await berth.instance()}`;
  const labels = await docker('ps', '--all', '--filter', filter, '--format', '{{.Label "berth.workspace"}}');
  const rows = await output('sqlite3', ['-cmd', '.timeout 60000', join(berth.dataDir, 'berth.db'), 'SELECT id FROM workspaces']);
  const folders = ['workspaces', 'checkpoints'].map((name) => join(berth.dataDir, name)).filter(fs.existsSync);
  const files = folders.flatMap((folder) => fs.readdirSync(folder)).map((name) => name.split('.')[0]);
  return [...new Set([...labels.split('\n'), ...rows.split('\n'), ...files])].filter(Boolean).sort();
}

test('spares come with an assistant, are seen by nobody, and go with the controller', async (t) => {
  const berth = withSpares(t, 'all', { BERTH_METRICS_TOKEN: 'only-for-prometheus' });
  await berth.output('workspace', 'list');
  assert.deepEqual(await sparesOf(berth), {});

  const session = await arrive(berth);
  const spares = await sparesOf(berth);
  assert.deepEqual(Object.keys(spares), ['workstation', 'task', 'scratch']);
  assert.deepEqual(await tracesOf(berth), Object.values(spares).sort());

  const metrics = await (await fetch(new URL('/metrics', berth.endpoint), { headers: { Authorization: 'Bearer only-for-prometheus' } })).text();
  assert.deepEqual([...new Set(metrics.match(/(?<=^berth_(workstations|sandboxes)\S* )\d+$/gm))], ['0']);
  assert.deepEqual(await session.call('workspace_list'), []);
  assert.deepEqual(await berth.json('workspace', 'list', '--all'), []);
  assert.deepEqual((await berth.json('status')).workspaces, []);
  assert.doesNotMatch(await berth.output('audit'), /spare/);
  for (const [kind, id] of Object.entries(spares)) {
    for (const workspace_id of [id, `${kind}+spare`]) {
      assert.match(await session.refusal('workspace_exec', { workspace_id, command: 'true' }), /there is no workspace/);
      assert.match((await berth.cli(['workspace', 'stop', workspace_id])).stderr, /there is no workspace/);
    }
    assert.match(await session.refusal('job_wait', { job_id: `${id.slice(0, 8)}-1` }), /no workspace has a job/);
  }

  await berth.output('stop');
  assert.deepEqual(await tracesOf(berth), []);
  assert.deepEqual(await pinsOf(await berth.instance()), []);
});

test('a spare workstation', async (t) => {
  const berth = withSpares(t, 'all');
  const session = await arrive(berth);
  const shop = session.in('my.shop');
  const spare = async () => (await sparesOf(berth)).workstation;
  const NAMES = 'hostname; cat /etc/hostname; printenv HOSTNAME; getent hosts my-shop | wc -l; grep -c spare /etc/hosts || true';
  const NAMED = 'my-shop\nmy-shop\nmy-shop\n1\n0';

  await t.test("takes the caller's name and limits, and has undo", async () => {
    const id = await spare();
    const container = await containerOf(id);
    const before = new Date().toISOString().slice(0, 19);
    const status = await session.finish('workspace_create', { name: 'my.shop', memory: '512m', cpus: 0.5 });
    assert.deepEqual([status.workspace.id, status.workspace.cpus, status.memory.limitBytes], [id, 0.5, 512 * MIB]);
    assert.ok(status.workspace.created_at >= before);
    assert.doesNotMatch(JSON.stringify(status), /spare/);
    assert.equal(await docker('inspect', '--format', '{{.HostConfig.Memory}} {{.HostConfig.NanoCpus}}', container), `${512 * MIB} 500000000`);
    const limits = 'cd /sys/fs/cgroup; cat cpu/cpu.cfs_quota_us memory/work/memory.limit_in_bytes || cut -d" " -f1 cpu.max work/memory.max';
    assert.equal(await shop.sh(limits), `50000\n${448 * MIB}`);
    assert.equal(await shop.sh(NAMES), NAMED);

    await shop.sh('echo kept >file');
    await shop.sh('rm file');
    await shop.finish('workspace_undo');
    assert.equal(await shop.sh('cat file'), 'kept');
  });

  await t.test('keeps that name from the first moment of each start', async () => {
    await shop.call('service_start', { name: 'early', command: 'echo $(hostname) $(printenv HOSTNAME) >/run/early; exec sleep 600' });
    await shop.finish('workspace_stop');
    assert.equal(await shop.sh('until [ -s /run/early ]; do sleep 0.05; done; cat /run/early'), 'my-shop my-shop');
    assert.equal(await shop.sh(NAMES), NAMED);
  });

  await t.test('is left alone by a request that it cannot serve', async () => {
    const id = await spare();
    for (const [name, args] of Object.entries({ offline: { network: 'none' }, hardened: { profile: 'hardened' }, fork: { fork_of: 'my.shop' } }))
      assert.notEqual(await create(session, { name, ...args }), id);
    assert.equal(await session.in('fork').sh('hostname; cat file'), 'fork\nkept');
    assert.equal(await spare(), id);
  });

  await t.test('goes to one of several creations at once', async () => {
    const id = await spare();
    const ids = await Promise.all(['one', 'one', 'two'].map((name) => create(session, { name })));
    assert.deepEqual([ids[0] === ids[1], ids[0] === ids[2], ids.includes(id)], [true, false, true]);
    for (const name of ['one', 'two']) assert.equal(await session.in(name).sh('hostname'), name);
  });

  await t.test('is not handed out dead, or frozen', async () => {
    for (const verb of ['kill', 'pause']) {
      const container = await containerOf(await spare());
      await docker(verb, container);
      const id = await create(session, { name: verb });
      assert.equal(await session.in(verb).sh('hostname'), verb);
      assert.notEqual(await containerOf(id), container);
    }
  });
});

test('a spare does not count as active, is not stopped when idle, and is both once taken', async (t) => {
  const berth = withSpares(t, 'workspaces', { BERTH_MAX_ACTIVE: '1' });
  const session = await arrive(berth);
  const container = await containerOf((await sparesOf(berth)).workstation);
  assert.equal(await containerOf(await create(session, { name: 'one' })), container);
  const next = await sparesOf(berth);
  assert.match(await session.refusal('workspace_create', { name: 'two' }), /allows 1 running at once.*: one$/);
  assert.deepEqual(await sparesOf(berth), next);

  const idle = withSpares(t, 'workspaces', { BERTH_IDLE_STOP: '1s' });
  const client = await arrive(idle);
  const first = await sparesOf(idle);
  await create(client, { name: 'cold', network: 'none' });
  const states = async () => (await client.call('workspace_list')).map(({ state }) => state).join();
  await until(async () => (await states()) === 'stopped');
  assert.equal(await create(client, { name: 'taken' }), first.workstation);
  await until(async () => (await states()) === 'stopped,stopped');
});

test('a spare never has old settings, authorities, proxies or secrets', async (t) => {
  const berth = withSpares(t, 'workspaces');
  const [authority, config] = [join(berth.root, 'ca.pem'), join(berth.root, 'config.json')];
  const newAuthority = () =>
    output('openssl', ['req', '-x509', '-newkey', 'ed25519', '-nodes', '-subj', '/CN=test', '-keyout', '/dev/null', '-out', authority]);
  const inside = (name, command) => berth.output('exec', name, '--', 'sh', '-c', command);
  Object.assign(berth.env, { BERTH_CA_FILE: authority, DOCKER_CONFIG: berth.root });
  await newAuthority();
  const session = await arrive(berth);

  await sparesOf(berth);
  await newAuthority();
  await create(session, { name: 'trusting' });
  assert.equal(await inside('trusting', 'cat /usr/local/share/ca-certificates/berth.crt'), fs.readFileSync(authority, 'utf8').trim());

  await sparesOf(berth);
  fs.writeFileSync(config, JSON.stringify({ proxies: { default: { httpProxy: 'http://127.0.0.1:3128' } } }));
  await create(session, { name: 'proxied' });
  assert.equal(await inside('proxied', 'echo $http_proxy'), 'http://127.0.0.1:3128');

  const old = await sparesOf(berth);
  editSettings(berth, 'BERTH_PIDS=777\n');
  const { workstation } = await sparesOf(berth);
  assert.equal(await containerOf(old.workstation), '');
  assert.equal(await create(session, { name: 'limited' }), workstation);
  assert.equal(await docker('inspect', '--format', '{{.HostConfig.PidsLimit}}', await containerOf(workstation)), '777');

  await sparesOf(berth);
  const set = await berth.cli(['secret', 'set', 'KEY', '--all', '--host', 'api.example.test'], { input: 'a-long-enough-value' });
  assert.equal(set.code, 0, set.stderr);
  await create(session, { name: 'keyed' });
  assert.match(await inside('keyed', 'echo $KEY'), /^berth-placeholder-/);

  editSettings(berth, 'BERTH_SPARES=false\n');
  assert.deepEqual(await sparesOf(berth), {});
  assert.deepEqual(await tracesOf(berth), (await session.call('workspace_list')).map(({ id }) => id).sort());
});

test('each task and each client gets a spare that nobody has used, of the image as it is now', async (t) => {
  const image = `berth-test:spare-${process.pid}`;
  await docker('tag', BERTH_TEST_IMAGE, image);
  const berth = withSpares(t, 'code,tasks', { BERTH_SCRATCH_IMAGE: image });
  t.after(() => docker('image', 'rm', image));
  const master = await arrive(berth);
  const token = await berth.output('token', 'create', 'guest');
  const guest = await Session.connect({ url: berth.endpoint, headers: { Authorization: `Bearer ${token}` } });
  berth.sessions.push(guest);

  for (const client of [master, guest]) {
    const { task, scratch } = await sparesOf(berth);
    const container = await containerOf(scratch);
    const { stdout, files } = await client.finish('task_run', { command: 'hostname; ls -A /workspace; touch used /output/made' });
    assert.equal(stdout, 'task\n');
    assert.match(basename(dirname(files[0])), /^task-\d{8}-\d{6}-/);
    await until(async () => (await containerOf(task)) === '');

    const code = 'import os; print(os.uname().nodename, os.listdir(), "mine" in globals()); mine = open("used", "w")';
    const result = await client.raw('execute_code', { language: 'python', code });
    assert.match(textsOf(result).join(''), /^scratch \[\] False\nExit code: 0\nExecution time: \S+$/);
    assert.equal(await outputOf(client, 'python', 'print(mine.name)'), 'used\n');
    const status = JSON.parse(await berth.output('call', 'workspace_status', JSON.stringify({ workspace_id: scratch })));
    assert.equal(status.workspace.name, client === guest ? 'scratch@guest' : 'scratch');
    assert.equal(await containerOf(scratch), container);
    const other = client === guest ? master : guest;
    assert.match(await other.refusal('execute_code', { language: 'python', code: '1', workspace_id: scratch }), /there is no workspace/);
  }

  assert.doesNotMatch(fs.readFileSync(join(berth.dataDir, 'berth.log'), 'utf8'), /made afresh/);

  await sparesOf(berth);
  await berth.output('workspace', 'stop', 'scratch');
  await docker('tag', BERTH_TEST_BASE_IMAGE, image);
  assert.match(await outputOf(master, 'bash', 'command -v git || echo no git'), /no git/);
});

test('a restored database in which a workspace is still a spare', async (t) => {
  const berth = withSpares(t, 'all');
  const [database, backup, path] = [join(berth.dataDir, 'berth.db'), join(berth.root, 'backup.db'), join(berth.root, 'engine.sock')];
  const sqlite = (command) => output('sqlite3', ['-cmd', '.timeout 60000', database, command]);
  let refusesStarts = false;
  const intercept = ({ url }, response) => refusesStarts && url.endsWith('/start') && !sendJson(response, 500, { message: 'not now' });
  berth.env.DOCKER_HOST = `unix://${path}`;
  await proxyEngine(t, { path }, { intercept });

  const session = await arrive(berth);
  const { workstation } = await sparesOf(berth);
  const name = `recovered-${workstation.slice(0, 8)}`;
  await sqlite(`.backup ${backup}`);
  assert.equal(await create(session, { name: 'shop' }), workstation);
  await session.in('shop').sh('echo work >file');

  async function restore() {
    await berth.output('stop');
    await sqlite(`.restore ${backup}`);
    await berth.start();
  }

  for (const [when, refuses] of Object.entries({ 'when it says that it was used': false, 'when it will not start': true })) {
    await t.test(`keeps it ${when}`, async () => {
      await berth.output('workspace', 'stop', refuses ? name : 'shop');
      refusesStarts = refuses;
      await restore();
      assert.equal((await until(async () => (await berth.json('workspace', 'list'))[0])).name, name);
      refusesStarts = false;
      assert.equal(await berth.output('exec', name, 'cat file'), 'work');
    });
  }

  await t.test('forgets it when nothing of it is left', async () => {
    await berth.output('workspace', 'destroy', name);
    await berth.output('workspace', 'prune', '--older-than', '0');
    await restore();
    await until(async () => (await tracesOf(berth)).length === 0);
  });
});

test('a controller that is killed while it makes, gives or removes a spare leaves nothing to the next', { timeout: 240_000 }, async (t) => {
  const berth = withSpares(t, 'workspaces');
  const path = join(berth.root, 'engine.sock');
  let fatal;
  const intercept = ({ method, url }) => {
    if (!fatal?.pattern.test(`${method} ${url}`)) return false;
    fatal.resolve(berth.kill());
    fatal = undefined;
    return true;
  };
  const killAt = (pattern) => new Promise((resolve) => (fatal = { pattern, resolve }));
  berth.env.DOCKER_HOST = `unix://${path}`;
  await proxyEngine(t, { path }, { intercept });
  await berth.start();

  const steps = [
    [/^POST \S+\/containers\/berth-[\da-f-]+-1\/start/],
    [/^POST \S+\/containers\/berth-[\da-f-]+-1\/exec/],
    [/^POST \S+\/update/, () => berth.cli(['workspace', 'create', 'half', '--memory', '256m'])],
    [/^DELETE \S+\/containers\/berth-[\da-f-]+-1\b/, () => (editSettings(berth, 'BERTH_PIDS=777\n'), berth.cli(['workspace', 'list']))],
  ];
  for (const [pattern, provoke] of steps) {
    const killed = provoke ? undefined : killAt(pattern);
    await arrive(berth);
    await (killed ?? sparesOf(berth).then(() => Promise.all([killAt(pattern), provoke()])));
    assert.equal((await tracesOf(berth)).length, 1);
    await berth.restart();
    await until(async () => (await tracesOf(berth)).length === 0, `nothing is left after ${pattern}`);
    assert.deepEqual(await berth.json('workspace', 'list', '--all'), []);
  }
});
