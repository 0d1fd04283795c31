// Engines of other versions, and engines that fail.
import assert from 'node:assert/strict';
import { createHash, randomUUID } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { test } from 'node:test';
import { newBerth } from './support/berth.js';
import { askEngine, proxyEngine, sendJson } from './support/engine-proxy.js';
import { docker, run, until } from './support/host.js';

async function behindProxy(t, options) {
  const berth = newBerth({}, t);
  const path = join(berth.root, 'engine.sock');
  berth.env.DOCKER_HOST = `unix://${path}`;
  const { used } = await proxyEngine(t, { path }, options);
  return { berth, used, session: await berth.connect() };
}

for (const [min, max, expected] of [[44, 52, 44], [24, 41, 41]]) {
  test(`an engine that offers API 1.${min} to 1.${max} works`, async (t) => {
    const { session, used } = await behindProxy(t, { min, max });
    assert.equal(await session.sh('echo hello'), 'hello');
    assert.deepEqual([...used], [expected]);
  });
}

test('an engine that is too old is named as such', async (t) => {
  const { session } = await behindProxy(t, { min: 12, max: 40 });
  assert.match(await session.refusal('workspace_create'), /too old; Berth needs 20\.10/);
});

test('Podman is refused by name', async (t) => {
  const components = [{ Name: 'Podman Engine', Version: '4.3.1' }, { Name: 'Conmon' }]; // as 4.3.1 answers
  const { berth, session } = await behindProxy(t, { max: 41, components });
  assert.match(await session.refusal('workspace_create'), /engine\.sock is Podman, which Berth does not support; .*DOCKER_HOST/);
  assert.match((await berth.cli(['doctor'])).stdout, /is Podman/);
});

test('a stopped workspace starts, with its system, after its network was pruned', async (t) => {
  // The network "berth" is every test's, so this controller's is given another name on the way.
  const network = `berth-${randomUUID()}`;
  const rename = async (request, response) => {
    const body = (await text(request)).replace(/("(?:Name|NetworkMode)":)"berth"/, `$1"${network}"`);
    const url = request.url.replace('/networks/berth', `/networks/${network}`);
    const reply = await askEngine({ method: request.method, url }, body ? JSON.parse(body) : undefined);
    sendJson(response, reply.status, reply.body);
  };
  const intercept = (request, response) => /\/networks\/|\/containers\/create/.test(request.url) && rename(request, response);
  const { session } = await behindProxy(t, { intercept });
  t.after(() => run('docker', ['network', 'rm', network]));
  await session.sh('echo system >/etc/note');
  await session.finish('workspace_stop');
  await docker('network', 'rm', network);

  assert.equal(await session.sh('cat /etc/note; ls /sys/class/net | grep ^eth'), 'system\neth0');
  assert.match(await docker('network', 'inspect', '--format', '{{len .Containers}} {{.Options}}', network), /^1 .*enable_icc:false/);
});

test('status describes the container that was made, whatever BERTH_RUNTIME is or becomes', async (t) => {
  // The engine has only runc, which here stands in for the runtime that is asked for.
  const withRunc = async (request, response) => {
    const config = JSON.parse(await text(request));
    delete config.HostConfig.Runtime;
    const { status, body } = await askEngine(request, config);
    sendJson(response, status, body);
  };
  const intercept = (request, response) => request.url.includes('/containers/create') && withRunc(request, response);
  const { berth, session } = await behindProxy(t, { intercept });
  const change = async (runtime) => {
    await berth.output('stop');
    berth.env.BERTH_RUNTIME = runtime;
    await berth.restart();
  };
  await change('unheard-of');
  const status = await session.finish('workspace_create');
  assert.equal(await docker('inspect', '--format', '{{.HostConfig.Privileged}}', await berth.container(status)), 'true');
  assert.match(status.workspace.boundary, /a user namespace.*whose kernel it shares$/);

  await change('sysbox-runc');
  assert.equal((await session.call('workspace_status')).workspace.boundary, status.workspace.boundary);
  assert.match((await berth.json('status')).boundary, /root in an unprivileged container.*sysbox-runc/);
  const refusal = /under the runtime sysbox-runc, nothing could keep it from the host.*BERTH_FENCE=false/;
  for (const profile of ['workstation', 'hardened'])
    assert.match(await session.refusal('workspace_create', { name: 'unfenced', profile }), refusal);
  await change('unheard-of');
  assert.match((await berth.json('status')).boundary, /a user namespace.*whatever the runtime unheard-of adds/);
  await session.finish('workspace_stop');
  const { workspace } = await berth.json('workspace', 'set', 'default', '--profile', 'privileged');
  assert.match(workspace.boundary, /a privileged container.*reach the host, unless the runtime unheard-of/);
});

test('a pull that fails inside a 200 shows its error, and leaves no workspace', async (t) => {
  const intercept = ({ url }, response) =>
    url.includes('/images/create?fromImage=example.invalid%2Fapp&tag=latest') &&
    response.end('{"status":"Pulling fs layer"}\r\n{"errorDetail":{"message":"layer 3 is corrupt"}}\r\n');
  const { session } = await behindProxy(t, { intercept });
  const error = await session.refusal('workspace_create', { image: 'example.invalid/app' });
  assert.match(error, /cannot pull the image example\.invalid\/app \(layer 3 is corrupt\)/);
  assert.deepEqual(await session.call('workspace_list'), []);
});

test('work that its caller gave up on goes on under a jobId', async (t) => {
  let finishPull;
  const intercept = ({ url }, response) => {
    if (!url.includes('/images/create')) return false;
    response.write('{"status":"Downloading","progressDetail":{"current":1024,"total":4096}}\n');
    finishPull = () => response.end('{"error":"the registry gave up"}\n');
    return true;
  };
  const { session } = await behindProxy(t, { intercept });
  await session.call('workspace_create', { name: 'other' });

  const controller = new AbortController();
  const options = { signal: controller.signal, onprogress: () => controller.abort() };
  await assert.rejects(session.raw('workspace_create', { image: 'example.invalid/slow' }, options));
  const [job] = await until(
    async () => (await session.call('workspace_status', { workspace_id: 'other' })).controllerJobs,
  );
  assert.equal(job.progress, 'Pulling example.invalid/slow: Downloading 1 KiB of 4 KiB');
  assert.equal((await session.call('job_wait', { job_id: job.jobId, wait_seconds: 0 })).running, true);
  finishPull();
  assert.match(await session.refusal('job_wait', { job_id: job.jobId }), /the registry gave up/);
  assert.equal((await session.call('job_wait', { job_id: 'host-000000-1' })).cause, 'lost');
});

test('with no engine, the error names the fix, and a later engine is picked up', async (t) => {
  const berth = newBerth({}, t);
  const path = join(berth.root, 'engine.sock');
  berth.env.DOCKER_HOST = `unix://${path}`;
  const session = await berth.connect();
  assert.match(
    await session.refusal('workspace_exec', { command: 'true' }),
    /no Docker engine answers at unix:.*engine\.sock; .*start Docker.*`make up`/,
  );
  assert.deepEqual(await session.call('workspace_list'), []);
  await proxyEngine(t, { path });
  assert.equal(await session.sh('echo hello'), 'hello');
});

test('with no image, the error names the fix', async (t) => {
  const session = await newBerth({ BERTH_IMAGE: 'berth-never-built' }, t).connect();
  assert.match(await session.refusal('workspace_create'), /berth-never-built has not been built.*`berth setup`/);
});

test("a remote engine is found through Docker's context, and gets volumes", async (t) => {
  const berth = newBerth({ DOCKER_HOST: undefined }, t);
  const { server } = await proxyEngine(t, { host: '127.0.0.1', port: 0 });
  const config = (berth.env.DOCKER_CONFIG = join(berth.root, 'docker'));
  const meta = join(config, 'contexts/meta', createHash('sha256').update('far').digest('hex'));
  const Endpoints = { docker: { Host: `tcp://127.0.0.1:${server.address().port}` } };
  mkdirSync(meta, { recursive: true });
  writeFileSync(join(meta, 'meta.json'), JSON.stringify({ Name: 'far', Metadata: {}, Endpoints }));
  writeFileSync(join(config, 'config.json'), '{"currentContext": "far"}');

  const session = await berth.connect();
  assert.equal((await session.finish('workspace_create')).workspace.storage, 'volume');
  assert.equal(await session.sh('echo hello'), 'hello');
});

test("another engine never gets a workspace's runtime unless the owner moves it", async (t) => {
  let id = 'first';
  const intercept = ({ url }, response) =>
    url.endsWith('/info') && !sendJson(response, 200, { ID: id, NCPU: 1 });
  const { berth, session } = await behindProxy(t, { intercept });
  await session.sh('echo kept > note');
  await berth.output('stop');
  id = 'second';
  await berth.restart();
  assert.match(await session.refusal('file_read', { path: 'note' }), /another Docker engine \(first\)/);
  await berth.output('workspace', 'recreate', '--move');
  assert.equal(await session.sh('cat note'), 'kept');
});
