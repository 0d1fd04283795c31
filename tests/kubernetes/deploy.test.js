// The shipped manifests, with only the images changed: a controller with in-cluster credentials.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { run, until } from '../e2e/support/host.js';
import { Session } from '../e2e/support/session.js';
import { kubectl } from './support/cluster.js';

const folder = join(tmpdir(), 'kubernetes');
fs.cpSync('deploy/kubernetes', folder, { recursive: true });
const [name, tag] = process.env.BERTH_TEST_CONTROLLER_IMAGE.split(':');
const file = join(folder, 'kustomization.yaml');
fs.writeFileSync(
  file,
  fs
    .readFileSync(file, 'utf8')
    .replace(/newName: .*/, `newName: ${name}\n    newTag: ${tag}`)
    .replace(/BERTH_IMAGE=.*/, `BERTH_IMAGE=${process.env.BERTH_TEST_IMAGE}`)
    .replace(/ALLOWED_HOSTS=/, '$&198.18.*,'),
);
await kubectl('apply', '--kustomize', folder);
after(() => kubectl('delete', '--kustomize', folder));

const inBerth = (...args) => kubectl('--namespace', 'berth', ...args);

async function connect() {
  await until(async () => (await inBerth('get', 'pods', '--output', 'name')) !== '');
  await inBerth('wait', '--for', 'condition=Ready', '--timeout', '180s', 'pod/berth-0');
  const address = await inBerth('get', 'pod', 'berth-0', '--output', 'jsonpath={.status.podIP}');
  const { token } = JSON.parse(await inBerth('exec', 'berth-0', '--', 'berth', 'status', '--json'));
  const [origin, headers] = [`http://${address}:18788`, { Authorization: `Bearer ${token}` }];
  return { origin, headers, session: await Session.connect({ url: `${origin}/mcp`, headers }) };
}

test('it makes a workstation, reports it in /metrics, and is replaced without ending a job', async () => {
  const { origin, headers, session } = await connect();
  await session.finish('workspace_create');
  await session.sh('mkfifo /tmp/go');
  const { jobId } = await session.exec('cat /tmp/go', { wait_seconds: 0 });
  assert.match(await (await fetch(`${origin}/metrics`, { headers })).text(), /^berth_workstations\{state="running"\} 1$/m);
  await session.close();

  await inBerth('delete', 'pod', 'berth-0');
  const next = await connect();
  await next.session.sh('echo still running >/tmp/go');
  assert.equal((await next.session.finish('job_wait', { job_id: jobId })).stdout, 'still running\n');
  await next.session.close();
});

test('its account may read no secret, and outside the workstations\' namespace only list addresses', async () => {
  const may = async (words) => (await run('kubectl', ['auth', 'can-i', '--as', 'system:serviceaccount:berth:berth', ...words.split(' ')])).stdout.trim();
  assert.equal(await may('create pods --namespace berth-workstations'), 'yes');
  for (const words of [
    'get secrets --namespace berth-workstations',
    'delete networkpolicies --namespace berth-workstations',
    'patch namespaces/berth-workstations --namespace berth-workstations',
    'create pods --namespace berth',
    'list pods --all-namespaces',
    'patch nodes',
    'get nodes --subresource proxy',
  ]) {
    assert.equal(await may(words), 'no', words);
  }
});
