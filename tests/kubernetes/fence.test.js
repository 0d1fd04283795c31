// The fence on a cluster that enforces no NetworkPolicy, and whose node and pods have public addresses.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { IMPORT_TINY_IMAGE, newBerth } from '../e2e/support/berth.js';
import { until } from '../e2e/support/host.js';
import { Api, FORWARD, setSecret } from '../features/support/api.js';
import { apply, assertRefused, kubectl, start } from './support/cluster.js';
import { HOSTS, PORT, serveHttp, startHosts } from './support/hosts.js';

/** A second node, which never comes up, and a second range for services. */
async function enlargeCluster(t) {
  const metadata = { name: `other-${process.pid}` };
  const status = { addresses: [{ type: 'ExternalIP', address: HOSTS.otherNode }, { type: 'Hostname', address: 'other' }] };
  await apply({ apiVersion: 'v1', kind: 'Node', metadata, spec: { unschedulable: true, podCIDRs: ['198.51.100.128/25'] }, status });
  await apply({ apiVersion: 'networking.k8s.io/v1', kind: 'ServiceCIDR', metadata, spec: { cidrs: ['198.19.0.0/24'] } });
  t.after(() => kubectl('delete', 'node,servicecidr', metadata.name, '--wait=false'));
}

test('the fence', async (t) => {
  await Promise.all([startHosts(t), enlargeCluster(t)]);
  const { namespace, berth, session } = await start(t, { BERTH_KUBE_RANGES: HOSTS.namedByOwner });
  const create = (name, ...options) => berth.output('workspace', 'create', name, ...options);
  await Promise.all([create('open', '--profile', 'privileged'), create('usual'), create('safe', '--profile', 'hardened')]);
  const statusOf = async (name) => (await namespace.list('pods')).find(({ spec }) => spec.hostname === name).status;

  const { hostIP, podIP } = await statusOf('open');
  const server = serveHttp(hostIP);
  t.after(() => server.close());
  await session.in('open').exec(`python3 -m http.server ${PORT}`, { until_port: PORT });
  const targets = { ...HOSTS, node: hostIP, pod: podIP, byName: 'internet.test.' };

  // Prints the name of each target that answers. One that is dropped in silence is not refused.
  const probe = Object.entries(targets)
    .map(([name, address]) => `curl -so /dev/null -m 20 http://${address}:${PORT}; case $? in 0) echo ${name};; 28) echo ${name} hangs;; esac`)
    .join('\n');
  const names = (printed) => printed.split('\n').filter(Boolean);
  const reached = async (name) => names(await session.in(name).sh(probe));

  await t.test('with none, every host is reached', async () => {
    assert.deepEqual(await reached('open'), Object.keys(targets));
  });

  await t.test('a workstation, its containers, a hardened one and a task reach only the internet and DNS', async () => {
    assert.deepEqual(await reached('usual'), ['internet', 'byName']);
    assert.deepEqual(await reached('safe'), ['internet', 'byName']);
    const task = await session.finish('task_run', { command: probe, network: 'bridge' });
    assert.deepEqual(names(task.stdout), ['internet', 'byName']);

    const nested = `for host in internet.test. ${hostIP} ${HOSTS.lan}; do wget -qO- $host:${PORT} || echo -n ' refused'; done`;
    assert.equal(await session.in('usual').sh(`(${IMPORT_TINY_IMAGE}) >/dev/null; docker run --rm tiny sh -c "$NESTED"`, { env: { NESTED: nested } }),
      `${HOSTS.internet} refused refused`);
  });

  await t.test('nothing in the cluster connects to either, and a result says what was refused', async () => {
    for (const name of ['usual', 'safe']) {
      await session.in(name).exec(`python3 -m http.server ${PORT}`, { until_port: PORT });
      assert.notEqual((await session.in('open').exec(`curl -sm 1 ${(await statusOf(name)).podIP}:${PORT}`)).exitCode, 0);
      const run = await session.in(name).exec(`curl -s ${HOSTS.lan}:${PORT}`);
      assert.match(JSON.stringify(run), new RegExp(`berth network allow ${name} ${HOSTS.lan}`));
    }
  });

  await t.test('what the owner allows is open at once', async () => {
    const allow = (name) => berth.output('network', 'allow', name, HOSTS.lan, `host:${PORT}`);
    assert.doesNotMatch(await allow('usual'), /stop/);
    assert.deepEqual(await reached('usual'), ['internet', 'lan', 'node', 'byName']);
    await berth.output('network', 'deny', 'usual', HOSTS.lan);
    assert.deepEqual(await reached('usual'), ['internet', 'node', 'byName']);

    await allow('safe');
    assert.deepEqual(await reached('safe'), ['internet', 'lan', 'node', 'byName']);
    await berth.output('network', 'deny', 'safe', HOSTS.lan);
    assert.deepEqual(await reached('safe'), ['internet', 'node', 'byName']);
  });

  await t.test('an allow-list holds in both profiles, and changes at once', async () => {
    const listed = async (name) => {
      const visit = () => session.in(name).exec(`curl -s internet.test:${PORT}`);
      await berth.output('network', 'deny', name, 'all');
      await berth.output('workspace', 'set', name, '--network', 'allowlist', '--force');
      assert.match((await visit()).refused, /^Berth refused internet\.test: /);
      await berth.output('network', 'allow', name, 'internet.test');
      assert.deepEqual(await visit().then(({ stdout, refused }) => [stdout, refused]), [HOSTS.internet, undefined]);
      assert.deepEqual(await reached(name), ['byName']);
      assert.match(await berth.output('network', 'log', name), /^internet\.test +8080 +reached +2 /m);
      await berth.output('network', 'deny', name, 'internet.test');
      assert.deepEqual(await reached(name), []);
    };
    await Promise.all(['usual', 'safe'].map(listed));
    const task = await session.finish('task_run', { command: `curl -s internet.test:${PORT}`, network: 'allowlist' });
    assert.match(task.refused, /BERTH_ALLOW `internet\.test`/);
    assert.match((await berth.cli(['workspace', 'set', 'open', '--network', 'allowlist', '--force'])).stderr, /an allow-list needs the fence/);
  });

  await t.test('with no network, no profile reaches anything, nor does the scratch sandbox', async () => {
    const offline = async (profile) => {
      await create(profile, '--profile', profile, '--network', 'none');
      assert.deepEqual(await reached(profile), [], profile);
    };
    await Promise.all(['workstation', 'hardened', 'privileged'].map(offline));
    const { content } = await session.raw('execute_code', { language: 'bash', code: `${probe}\necho all tried` });
    assert.match(content[0].text, /all tried/);
    assert.doesNotMatch(content[0].text, /internet|byName/);
  });

  await t.test('without the ClusterRole it takes the owner\'s ranges, and BERTH_ALLOW opens within them', async (t) => {
    const it = await start(t);
    await kubectl('delete', 'clusterrolebinding', it.namespace.name);
    const account = `system:serviceaccount:${it.namespace.name}:berth`;
    await until(() => kubectl('auth', 'can-i', '--as', account, 'list', 'nodes').then(() => false, () => true));
    await assertRefused(it, {}, /may not list the cluster's nodes.*BERTH_KUBE_RANGES/);

    const connect = (settings) => newBerth({ ...it.namespace.settings, ...settings }, t).connect();
    assert.match(await (await connect({ BERTH_KUBE_RANGES: 'pods' })).refusal('workspace_create'), /has "pods", which is not an address/);
    const other = await connect({ BERTH_KUBE_RANGES: '198.51.100.0/24, 198.19.0.0/24', BERTH_ALLOW: HOSTS.otherNode });
    const task = await other.finish('task_run', { command: probe, network: 'bridge' });
    assert.deepEqual(names(task.stdout), ['otherNode']);
  });

  await t.test('no fenced pod starts where the cluster\'s policies would overrule what is allowed', async (t) => {
    const it = await start(t);
    await it.namespace.kubectl('delete', 'networkpolicy', 'berth-fenced');
    await assertRefused(it, {}, /berth-fenced .* is missing, so the cluster would drop what the owner allows/);
  });
});

// It is in this file because the hosts have fixed addresses, and files run side by side.
test('a secret reaches its host from both profiles, and no pod holds it', async (t) => {
  const KEY = 'sk-a-key-for-the-cluster-0123456789';
  const api = await new Api().open(mkdtempSync(join(tmpdir(), 'api-')), ['api.example', 'other.example']);
  const words = ['--net', `--target=${await startHosts(t)}`, process.execPath, FORWARD, '0.0.0.0', `443=${api.secure}`];
  const forwarder = spawn('nsenter', words, { stdio: ['pipe', 'pipe', 'inherit'] });
  t.after(() => Promise.all([forwarder.stdin.end(), api.close()]));
  await once(forwarder.stdout, 'data');

  const { namespace, berth, session } = await start(t, { BERTH_CA_FILE: api.authority, BERTH_SECRET_STORE: 'file' });
  const echo = (name, host) => session.in(name).sh(`curl -sS -H "Authorization: $KEY" https://${host}/echo`);
  await berth.output('workspace', 'create', 'earlier', '--profile', 'hardened');
  await setSecret(berth, 'KEY', KEY, '--host', 'api.example', '--all');
  await berth.output('workspace', 'create', 'later');
  for (const name of ['earlier', 'later']) {
    assert.equal(await echo(name, 'api.example'), '*'.repeat(KEY.length));
    assert.equal(api.authorization, KEY);
    assert.match(await echo(name, 'other.example'), /^berth-placeholder-/);
  }
  const decoded = (await namespace.list('secrets')).flatMap(({ data = {} }) => Object.values(data).map((value) => atob(value)));
  assert.ok(!JSON.stringify([await namespace.list('pods,configmaps'), decoded]).includes(KEY));

  await berth.output('secret', 'rm', 'KEY');
  for (const name of ['earlier', 'later']) assert.equal(await session.in(name).sh('echo -n $KEY; curl -sS https://api.example/ok'), 'ok');
});
