// What only a cluster does to a workstation, and how its refusals reach the assistant.
import assert from 'node:assert/strict';
import { mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { output, until } from '../e2e/support/host.js';
import { childrenOf, procFile } from '../e2e/support/processes.js';
import { Namespace, apply, assertRefused, start } from './support/cluster.js';

describe('a cluster', { concurrency: 2 }, () => {
  test('an evicted pod comes back on the next call', async (t) => {
    const { namespace, session } = await start(t);
    await session.finish('workspace_create');
    const { jobId } = await session.exec('echo kept >note; echo ready; sleep 600', { until_output: 'ready' });
    const [{ metadata: { name, uid } }] = await namespace.list('pods');
    const eviction = JSON.stringify({ apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name } });
    const path = `/api/v1/namespaces/${namespace.name}/pods/${name}/eviction`;
    await output('kubectl', ['create', '--raw', path, '--filename', '-'], { input: eviction });

    await until(async () => (await session.call('job_wait', { job_id: jobId })).cause === 'lost');
    assert.equal(await session.sh('cat note'), 'kept');
    assert.notEqual((await namespace.list('pods'))[0].metadata.uid, uid);
  });

  test('a privileged pod\'s stop says what it loses, and a claim that was deleted is named and not made again', async (t) => {
    const { namespace, berth, session } = await start(t);
    const { tools } = await session.client.listTools();
    assert.doesNotMatch(tools.find(({ name }) => name === 'workspace_stop').description, /All files/);
    await berth.output('workspace', 'create', 'default', '--profile', 'privileged');
    await session.sh('touch note /etc/note');
    assert.match((await session.finish('workspace_stop')).notice, /^Files outside \/workspace.* are gone/);
    const run = await session.exec('ls note /etc/note');
    assert.equal(run.stdout, 'note\n');
    assert.match(run.notice, /other files .*are gone/);

    const [{ metadata: { name } }] = await namespace.list('persistentvolumeclaims');
    await namespace.kubectl('delete', 'persistentvolumeclaim', name, '--wait=false');
    assert.match(await session.refusal('workspace_recreate_runtime'), /someone has deleted that/);
    assert.match((await session.finish('workspace_stop')).warning, /files of default are missing/);
    await until(async () => !(await namespace.list('persistentvolumeclaims')).length);
    const words = new RegExp(`should be in the claim ${name} of the namespace ${namespace.name}\\. `);
    assert.match(await session.refusal('workspace_exec', { command: 'true' }), words);
    assert.deepEqual(await namespace.list('pods,persistentvolumeclaims'), []);
    await berth.output('workspace', 'recreate', '--make-missing');
    assert.equal(await session.sh('ls'), '');
  });

  test('a claim that was deleted while its workspace was stopped is an error', async (t) => {
    const { namespace, session } = await start(t);
    await session.finish('workspace_create');
    await session.finish('workspace_stop');
    await namespace.kubectl('delete', 'persistentvolumeclaims', '--all');
    assert.match(await session.refusal('workspace_exec', { command: 'true' }), /should be in the claim berth-/);
  });

  test('files are their user\'s own after each change of profile', async (t) => {
    const { berth, session } = await start(t);
    for (const name of ['first', 'second']) {
      await session.sh(`umask 077; mkdir ${name}; touch ${name}/file ~/key`);
      await berth.output('workspace', 'recreate', '--profile', 'hardened');
      assert.equal(await session.sh(`echo more >>${name}/file; stat -c '%u %a' ${name}/file ~/key`), '1000 600\n1000 600');
      await berth.output('workspace', 'recreate', '--profile', 'workstation');
      assert.equal(await session.sh('id -u; stat -c %u ~/key'), '0\n0');
    }
  });

  test('a hardened pod that the kernel ends for lack of memory says so in every reply', async (t) => {
    const limits = { BERTH_MEMORY: '256m', BERTH_KUBE_MEMORY_REQUEST: '256m', BERTH_CPUS: '0.5', BERTH_KUBE_CPU_REQUEST: '0.5' };
    const { namespace, session } = await start(t, { BERTH_PROFILE: 'hardened', ...limits });
    await session.finish('workspace_create');
    const { jobId } = await session.exec('echo kept >note; echo ready; sleep 600', { until_output: 'ready' });

    // On cgroup v2 the whole container is killed with the hog. On v1 that takes init as the victim.
    const [{ metadata: { uid } }] = await namespace.list('pods');
    const inits = (await output('pgrep', ['--exact', 'berth-init'])).split('\n');
    writeFileSync(`/proc/${inits.find((pid) => procFile(pid, 'cgroup').includes(uid))}/oom_score_adj`, '1000');
    const hog = 'cat /dev/zero >/dev/shm/hog';
    const words = /ran out of memory, and the kernel ended all of it/;
    assert.match(await session.refusal('workspace_exec', { command: hog }), words);
    const lost = await session.call('job_wait', { job_id: jobId });
    assert.equal(lost.cause, 'lost');
    assert.match(lost.notice, words);
    assert.match((await session.call('workspace_status')).notice, words);
    const run = await session.exec('cat note');
    assert.equal(run.stdout, 'kept\n');
    assert.match(run.notice, words);
  });

  test('a pod has the limits, classes and policies that were asked for, and no token', async (t) => {
    await apply({ apiVersion: 'node.k8s.io/v1', kind: 'RuntimeClass', metadata: { name: 'plain' }, handler: 'runc' });
    const settings = { BERTH_RUNTIME: 'plain', BERTH_KUBE_STORAGE_CLASS: 'local', BERTH_KUBE_STORAGE_SIZE: '3g' };
    const { namespace, session } = await start(t, settings);
    await session.finish('workspace_create', { name: 'offline', network: 'none', memory: '700m', cpus: 1.5 });
    await session.finish('workspace_create', { name: 'online' });
    const pod = (await namespace.list('pods')).find(({ spec }) => spec.hostname === 'offline');
    assert.deepEqual([pod.spec.runtimeClassName, pod.spec.automountServiceAccountToken], ['plain', false]);
    assert.deepEqual(pod.spec.containers[0].resources.limits, { cpu: '1500m', memory: '700Mi' });
    assert.equal((await session.in('offline').call('workspace_status')).memory.limitBytes, 700 * 2 ** 20);
    const [{ spec }] = await namespace.list('persistentvolumeclaims');
    assert.deepEqual([spec.storageClassName, Number(spec.resources.requests.storage)], ['local', 3 * 2 ** 30]);

    // This cluster's network plugin enforces nothing, so only whom each policy selects is shown.
    const selected = {};
    for (const policy of await namespace.list('networkpolicies')) {
      const selector = Object.entries(policy.spec.podSelector.matchLabels).map((pair) => pair.join('=')).join();
      const names = await namespace.kubectl('get', 'pods', '--selector', selector, '--output', 'jsonpath={..hostname}');
      selected[policy.metadata.name] = names.split(' ').sort();
    }
    assert.deepEqual(selected, { 'berth-isolation': ['offline', 'online'], 'berth-fenced': ['online'], 'berth-internet': ['online'] });
  });

  test('BERTH_DISK limits what a workstation writes to its claim', async (t) => {
    const { session } = await start(t, { BERTH_DISK: '64m' });
    await session.finish('workspace_create');
    const flood = 'for piece in $(seq 2000); do head -c 1M /dev/zero >>big || exit; done';
    assert.equal((await session.finish('workspace_exec', { command: flood })).cause, 'disk_full');
    await session.sh('rm big');
  });

  test('a pod that no node can take says so while it waits, and at the end', async (t) => {
    const it = await start(t, { BERTH_CPUS: '900', BERTH_KUBE_CPU_REQUEST: '900', BERTH_KUBE_START_TIMEOUT: '4s' });
    const progress = [];
    await it.session.raw('workspace_create', {}, { onprogress: ({ message }) => progress.push(message) });
    assert.match(progress.at(-1), /No node can take its pod: .*Insufficient cpu/);
    await assertRefused(it, {}, /has not started it in time .*Insufficient cpu/);
  });

  test('a storage class that does not exist', async (t) => {
    const it = await start(t, { BERTH_KUBE_STORAGE_CLASS: 'gold', BERTH_KUBE_START_TIMEOUT: '4s' });
    await assertRefused(it, {}, /unbound .* Its volume: .*"gold" not found/);
  });

  test('an image that cannot be had', async (t) => {
    const it = await start(t);
    await assertRefused(it, { image: '127.0.0.1:9/absent' }, /cannot pull the image 127.0.0.1:9\/absent.*connection refused/);
    await assertRefused(it, { image: 'berth-absent' }, /the node has no image berth-absent; .*push it to a registry/);
  });

  test('a quota that is used up', async (t) => {
    const it = await start(t);
    await it.namespace.kubectl('create', 'quota', 'small', '--hard', 'limits.memory=1Gi');
    await until(async () => (await it.namespace.list('quota'))[0].status.used);
    await assertRefused(it, {}, /quota is used up .*limits.memory=8Gi.*ask for less/);
    await it.session.finish('workspace_create', { memory: '512m' });
  });

  test('a permission that is lacking, which doctor names too', async (t) => {
    const it = await start(t);
    const findings = async () => JSON.parse((await it.berth.cli(['doctor', '--json'])).stdout).filter(({ outcome }) => outcome === 'failed');
    assert.deepEqual(await findings(), []);

    const patch = JSON.stringify([{ op: 'replace', path: '/rules/0/verbs', value: ['get', 'list', 'watch', 'delete'] }]);
    await it.namespace.kubectl('patch', 'role', 'berth', '--type', 'json', '--patch', patch);
    await assertRefused(it, {}, /lacks a permission .*cannot create resource "pods".*the owner must grant/);
    assert.match((await findings())[0].detail, /Berth may not create pods$/);
  });

  test('no pod starts where nothing would isolate it', async (t) => {
    const it = await start(t);
    await it.namespace.kubectl('patch', 'networkpolicy', 'berth-isolation', '--patch', '{"spec":{"ingress":[{}]}}');
    await assertRefused(it, {}, /berth-isolation .* has been loosened/);
    await it.namespace.kubectl('delete', 'networkpolicy', 'berth-isolation');
    await assertRefused(it, {}, /berth-isolation .* is missing/);
  });

  test('settings that lead to no cluster', async (t) => {
    for (const [settings, words] of [
      [{ BERTH_KUBE_CONTEXT: undefined }, /cannot use the Kubernetes cluster .*logged in/],
      [{ BERTH_KUBE_CONTEXT: 'absent' }, /cannot use the Kubernetes cluster .*absent/],
      [{ BERTH_KUBE_CONTEXT: undefined, BERTH_KUBECONFIG: '/dev/null' }, /no Kubernetes cluster is configured/],
      [{ BERTH_KUBE_NAMESPACE: '../x' }, /BERTH_KUBE_NAMESPACE must be/],
      [{ PATH: '/nowhere' }, /kubectl, which is not on its PATH/],
    ]) {
      await assertRefused(await start(t, settings), {}, words);
    }
  });

  test('the 33rd kubectl waits for another to end', async (t) => {
    const bin = mkdtempSync(join(tmpdir(), 'bin-'));
    const real = await output('sh', ['-c', 'command -v kubectl']);
    const gated = `#!/bin/sh\n[ ! -e ${bin}/closed ] || { echo >>${bin}/waiting; until [ -e ${bin}/open ]; do sleep 0.2; done; }\nexec ${real} "$@"`;
    writeFileSync(join(bin, 'kubectl'), gated, { mode: 0o755 });
    const { berth, session } = await start(t, { PATH: `${bin}:${process.env.PATH}` });
    await session.finish('workspace_create');
    await session.finish('workspace_stop');

    for (const name of ['waiting', 'closed']) writeFileSync(join(bin, name), '');
    const lists = Promise.all(Array.from({ length: 40 }, () => session.finish('workspace_list')));
    await until(() => readFileSync(join(bin, 'waiting')).length >= 32);
    await session.client.listTools();
    assert.equal(childrenOf(berth.pid).length, 32);
    writeFileSync(join(bin, 'open'), '');
    for (const [{ container_status }] of await lists) assert.notEqual(container_status, 'unknown');
  });

  test('a workspace is never made afresh in another namespace', async (t) => {
    const { berth } = await start(t);
    await berth.output('workspace', 'create', 'shop');
    await berth.output('stop');
    const other = await Namespace.create();
    t.after(() => other.remove());
    Object.assign(berth.env, other.settings);
    assert.match((await berth.cli(['exec', 'shop', 'true'])).stderr, /made in another cluster or namespace/);
    assert.deepEqual(await other.list('pods,persistentvolumeclaims'), []);
  });
});
