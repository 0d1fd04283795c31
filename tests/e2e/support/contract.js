// What every back end must do. tests/e2e and tests/kubernetes each run this on theirs.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { IMPORT_TINY_IMAGE } from './berth.js';
import { Gateway, textOf } from './gateway.js';
import { GitHost } from './git-host.js';
import { until } from './host.js';

const TOKEN = `secret-${randomBytes(16).toString('hex')}`;
const IMAGE_SERVER = `import json, os, sys
result = {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}},
  "tools": [{"name": "greet", "inputSchema": {"type": "object"}}],
  "content": [{"type": "text", "text": os.environ["GREETING"] + " " + sys.argv[1]}]}
for line in sys.stdin:
    print(json.dumps({"jsonrpc": "2.0", "id": json.loads(line).get("id"), "result": result}), flush=True)`;

/**
 * `backend` has `settings`, and looks behind Berth's back with:
 * - runtimes(berth): the workspace ids of those that run
 * - removeRuntime(id)
 * - hasStorage(berth, id)
 * - cleanUp(berth), which also closes it
 */
export async function backendContract(backend) {
  const host = await GitHost.start(TOKEN);
  const berth = new Gateway({
    ...backend.settings,
    GITHUB_TOKEN: TOKEN,
    ENABLE_GIT_PUSH: 'true',
    ALLOWED_GIT_HOSTS: host.address,
  });
  const session = await berth.connect({ transport: 'stdio' });
  const shop = session.in('shop');
  const repository_url = await host.create('acme/shop');
  await host.commit('acme/shop', { README: 'shop\n' });
  let id;

  const page = async (url) => (await fetch(`${url}/README`)).text();
  const runsOnly = (...ids) => until(async () => `${await backend.runtimes(berth)}` === `${ids}`);

  async function assertWorkIsKept() {
    assert.equal(await shop.sh('cat README ~/note'), 'shop\nkept');
    assert.equal(await shop.sh('docker run --rm tiny echo still here'), 'still here');
  }

  await test('the back-end contract', async (t) => {
    t.after(() => backend.cleanUp(berth));

    await t.test('a workspace is made from a private repository, under init, with no secret', async () => {
      ({ id } = (await session.finish('workspace_create', { name: 'shop', repository_url })).workspace);
      assert.equal(await shop.sh('cat README; hostname; id -u; cat /proc/1/comm'), 'shop\nshop\n0\nberth-init');
      const found = await shop.exec(`grep -rls ${TOKEN} /workspace /home /run /proc/1/environ; ls /run/secrets`);
      assert.equal(found.stdout, '');
      await runsOnly(id);
    });

    await t.test('a removal is told of, and undone', async () => {
      const { changed } = await shop.exec('rm -rf README .git');
      assert.ok(changed.deleted > 1, JSON.stringify(changed));
      assert.equal((await shop.finish('workspace_undo')).restored, changed.deleted);
      assert.equal(await shop.sh('cat README; git status --short'), 'shop');
    });

    await t.test('its own Docker runs containers', async () => {
      await shop.sh(`echo kept >~/note; ${IMPORT_TINY_IMAGE}`);
      await shop.sh('docker run -d --init --name web -p 8080:80 -v /workspace:/www tiny httpd -f -h /www');
      await shop.exec('true', { until_port: 8080 });
      await assertWorkIsKept();
    });

    await t.test('a port is reached from the host', async () => {
      assert.equal(await page((await shop.call('port_expose', { port: 8080, host_port: 0 })).url), 'shop\n');
    });

    await t.test('a terminal is driven', async () => {
      const { jobId } = await shop.exec('python3 -q', { tty: true });
      const typed = await shop.call('job_input', { job_id: jobId, text: '6 * 7', keys: ['Enter'], until_output: '42' });
      assert.match(typed.screen, /^42$/m);
      assert.equal(typed.matched, '42');
      await shop.call('job_stop', { job_id: jobId });
    });

    await t.test('large files go in and come out whole', async () => {
      const bytes = randomBytes(20 * 2 ** 20);
      fs.writeFileSync(join(berth.root, 'in.bin'), bytes);
      await berth.output('cp', join(berth.root, 'in.bin'), 'shop:/output/big.bin');
      const { files } = await shop.finish('file_export');
      assert.ok(fs.readFileSync(files[0]).equals(bytes));
    });

    await t.test('a commit is pushed, and a plain pull works', async () => {
      await shop.call('file_write', { path: 'new.txt', content: 'é\n' });
      await shop.finish('git_commit', { message: 'Add a file' });
      await shop.finish('git_push');
      assert.equal(await host.git('acme/shop', 'show', 'main:new.txt'), 'é');
      const theirs = await host.commit('acme/shop', { theirs: '' });
      assert.equal(await shop.sh('git pull -q && git rev-parse HEAD'), theirs);
    });

    await t.test('the gateway serves a host program, and one from an image', async () => {
      const [identifier, version] = berth.env.BERTH_IMAGE.split(':');
      const oci = {
        registryType: 'oci',
        identifier,
        version,
        environmentVariables: [{ name: 'GREETING', default: 'hello' }],
        packageArguments: ['python3', '-c', IMAGE_SERVER, '$(GREETING) $$'].map((value) => ({ type: 'positional', value })),
      };
      const manifest = join(berth.root, 'server.json');
      fs.writeFileSync(manifest, JSON.stringify({ packages: [oci] }));
      await berth.output('mcp', 'add', 'boxed', '--local', '--url', manifest, '--yes');
      await berth.addStdio('local');
      for (const name of ['boxed', 'local']) await berth.output('mcp', 'load', name, '--sandbox', 'shop');

      assert.equal(textOf(await shop.raw('mcp-exec', { name: 'greet' })), 'hello $(GREETING) $$');
      const call = JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name: 'count' } });
      const reply = await shop.sh('curl -sf --json "$CALL" "$MCP_GATEWAY_URL"', { env: { CALL: call } });
      assert.equal(textOf(JSON.parse(reply).result), '1');
      for (const name of ['boxed', 'local']) await berth.output('mcp', 'rm', name);
      await runsOnly(id);
    });

    await t.test('a task hands over its files, and leaves nothing', async () => {
      const task = await session.finish('task_run', { command: 'id -u >/output/who; exit 3' });
      assert.deepEqual([task.exitCode, fs.readFileSync(task.files[0], 'utf8')], [3, '1000\n']);
      await runsOnly(id);
    });

    await t.test('the scratch sandbox keeps state', async () => {
      await session.raw('execute_code', { language: 'python', code: 'x = 6' });
      assert.match(textOf(await session.raw('execute_code', { language: 'python', code: 'x * 7' })), /42/);
      await session.finish('workspace_stop', { workspace_id: 'scratch' });
      await runsOnly(id);
    });

    await t.test('a job outlives the controller', async () => {
      await shop.sh('mkfifo /tmp/go');
      const { jobId } = await shop.exec('cat /tmp/go; exit 7', { wait_seconds: 0 });
      await berth.kill();
      await berth.restart();
      await shop.sh('echo meanwhile >/tmp/go');
      const { exitCode, stdout } = await session.finish('job_wait', { job_id: jobId });
      assert.deepEqual([exitCode, stdout], [7, 'meanwhile\n']);
    });

    await t.test('a runtime that is deleted comes back with its files and its system, and its jobs read lost', async () => {
      await shop.call('service_start', { name: 'nap', command: 'sleep 600' });
      await shop.sh('echo kept >/etc/note');
      const { jobId } = await shop.exec('sleep 600', { wait_seconds: 0 });
      await backend.removeRuntime(id);
      const lost = await session.finish('job_wait', { job_id: jobId });
      assert.deepEqual([lost.cause, lost.exitCode], ['lost', null]);

      const run = await shop.exec('cat /etc/note');
      assert.equal(run.stdout, 'kept\n');
      assert.match(run.notice, /had no runtime/);
      await assertWorkIsKept();
      await until(async () => (await shop.call('workspace_status')).services[0].state === 'running');
    });

    await t.test('a stop ends the runtime and keeps the storage, and a connection starts it', async () => {
      await shop.sh('docker start web');
      const { url } = await shop.call('port_expose', { port: 8080, host_port: 0 });
      await shop.finish('workspace_stop');
      assert.deepEqual([await backend.runtimes(berth), await backend.hasStorage(berth, id)], [[], true]);
      assert.equal(await until(() => page(url).catch(() => {})), 'shop\n');
    });

    await t.test('a recreation that fails changes nothing, and one that works keeps the files', async () => {
      await shop.sh('echo old >/etc/note');
      assert.match(await shop.refusal('workspace_recreate_runtime', { image: 'berth-absent' }), /keeps its old runtime/);
      assert.equal(await shop.sh('cat /etc/note'), 'old');

      await shop.finish('workspace_recreate_runtime', { image: process.env.BERTH_TEST_BASE_IMAGE });
      assert.equal(await shop.sh('! test -e /etc/note && ! touch /opt/berth/x && ! which git && cat ~/note'), 'kept');
      await shop.finish('workspace_recreate_runtime', { image: berth.env.BERTH_IMAGE });
      await assertWorkIsKept();
    });

    await t.test('a hardened workspace has no root, no powers and a read-only system', async () => {
      const safe = session.in('safe');
      await session.finish('workspace_create', { name: 'safe', profile: 'hardened', network: 'none' });
      const powers = await safe.sh("id -u; awk '/^(CapEff|NoNewPrivs)/ { print $2 + 0 }' /proc/$$/status");
      assert.equal(powers, '1000\n0\n1');
      assert.match((await safe.exec('touch /opt/x')).stderr, /Read-only file system/);
      await safe.sh('echo own | tee note ~/note /output/note /tmp/note; test ! -e /run/secrets');
      await safe.finish('workspace_stop');
      assert.equal(await safe.sh('cat note /output/note'), 'own\nown');
      await safe.finish('workspace_destroy');
    });

    await t.test('destroy keeps the storage, restore brings it back, and prune deletes it', async () => {
      await shop.finish('workspace_destroy');
      await runsOnly();
      await berth.output('workspace', 'restore', 'shop');
      await assertWorkIsKept();
      await shop.finish('workspace_destroy');
      assert.equal(await backend.hasStorage(berth, id), true);
      await berth.output('workspace', 'prune', '--older-than', '0');
      await until(async () => !(await backend.hasStorage(berth, id)));
    });
  });
}
