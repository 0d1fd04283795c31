// What the profiles, the owner's settings and the HTTP server hold back.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import net from 'node:net';
import { describe, test } from 'node:test';
import { newBerth } from './support/berth.js';
import { docker, until } from './support/host.js';
import { descriptorsOf, EXACT_MEMORY, peakGrowth } from './support/processes.js';

const MIB = 1024 * 1024;
const PING = JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'ping' });

async function strangers() {
  const berth = await newBerth(EXACT_MEMORY).start();
  const bearer = `Authorization: Bearer ${berth.token}\r\n`;
  const head = (headers) =>
    `POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n${headers}\r\n`;
  const ping = (headers) => head(`${headers}Content-Length: ${PING.length}\r\n`) + PING;

  async function dial(text) {
    const port = new URL(berth.endpoint).port;
    const socket = net.connect({ port, host: '127.0.0.1', allowHalfOpen: true });
    const peer = { socket, text: '', ended: false };
    socket.on('data', (chunk) => (peer.text += chunk));
    for (const event of ['end', 'error']) socket.on(event, () => (peer.ended = true));
    await once(socket.unref(), 'connect');
    socket.write(text);
    return peer;
  }
  async function pour({ socket }, mib, wrap = (bytes) => bytes) {
    const chunk = wrap(' '.repeat(MIB));
    for (let i = 0; i < mib; i++) await new Promise((resolve) => socket.write(chunk, resolve));
  }
  const statuses = ({ text }) => text.match(/(?<=HTTP\/1.1 )\d+/g) ?? [];
  const asChunk = (bytes) => `${bytes.length.toString(16)}\r\n${bytes}\r\n`;

  test('a large body with no token is refused, not kept, even after a request with one', async () => {
    const large = head(`Content-Length: ${40 * MIB}\r\n`);
    const growth = await peakGrowth(berth.pid, async () => {
      const [plain, chunked, tunnel] = await Promise.all(
        [large, head('Transfer-Encoding: chunked\r\n'), ping(bearer)].map(dial),
      );
      await until(() => statuses(tunnel).length);
      tunnel.socket.write(large);
      await Promise.all([pour(plain, 39), pour(chunked, 39, asChunk), pour(tunnel, 39)]);
      await until(() => plain.ended && chunked.ended && tunnel.ended);
      assert.deepEqual([plain, chunked, tunnel].map(statuses), [['401'], ['401'], ['200', '401']]);
      assert.match(plain.text, /the token is missing or wrong/);
    });
    assert.ok(growth < 16, `the controller grew by ${growth} MiB`);
  });

  test('with the token a large body is read, and an oversized one gets a JSON-RPC error', async () => {
    for (const [url, headers] of [
      [berth.url, {}],
      [berth.endpoint, { authorization: `Bearer ${berth.token}` }],
    ]) {
      const response = await fetch(url, { method: 'POST', headers, body: PING + ' '.repeat(MIB) });
      assert.deepEqual((await response.json()).result, {});
    }
    for (const [header, wrap] of [
      [`Content-Length: ${200 * MIB}`],
      ['Transfer-Encoding: chunked', asChunk],
    ]) {
      const peer = await dial(head(`${bearer}${header}\r\n`));
      await pour(peer, 49, wrap);
      await until(() => peer.ended);
      assert.deepEqual(statuses(peer), ['413']);
      const { error } = JSON.parse(peer.text.split('\r\n\r\n')[1]);
      assert.equal(error.code, -32600);
      assert.match(error.message, /limit of 48 MiB/);
    }
  });

  test('slow strangers are bounded in number and time, and keep no client out', async () => {
    const resting = await dial(ping(bearer) + ping(bearer));
    await until(() => statuses(resting).length === 2);
    const before = descriptorsOf(berth.pid).length;

    const slow = [];
    while (slow.length < 1200) slow.push(await dial('POST /mcp HTTP/1.1\r\nX-Slow: '));
    const drip = setInterval(() => slow.at(-1).socket.write('x'), 100).unref();
    const client = await dial(ping(bearer));
    await until(() => statuses(client).length);
    assert.deepEqual(statuses(client), ['200']);
    assert.ok(descriptorsOf(berth.pid).length <= before + 1025);

    await until(() => slow.every(({ ended }) => ended));
    clearInterval(drip);
    resting.socket.write(ping(bearer));
    await until(() => statuses(resting).length === 3);
  });
}

const fails = async (session, command) =>
  assert.notEqual((await session.exec(command)).exitCode, 0, command);

async function strictOwner() {
  const berth = newBerth({
    BERTH_PROFILE: 'hardened',
    BERTH_NETWORK: 'none',
    BERTH_MEMORY: '512m',
    BERTH_CPUS: '1',
    BERTH_PIDS: '100',
    BERTH_ALLOWED_IMAGES: 'debian, acme/*',
  });
  const session = await berth.connect();
  const status = await session.finish('workspace_create', { memory: '400m', cpus: 0.9 });

  test('no tool can ask for more than the settings', async () => {
    for (const [tool, args, setting] of [
      ['workspace_create', { name: 'more', profile: 'workstation' }, /BERTH_PROFILE/],
      ['workspace_create', { name: 'more', network: 'bridge' }, /BERTH_NETWORK/],
      ['workspace_create', { name: 'more', memory: '513m' }, /BERTH_MEMORY/],
      ['workspace_create', { name: 'more', cpus: 1.5 }, /BERTH_CPUS/],
      ['workspace_create', { name: 'more', image: 'debian-evil:13' }, /BERTH_ALLOWED_IMAGES/],
      ['workspace_create', { name: 'more', image: 'acme/../evil' }, /not an image name/],
      ['workspace_recreate_runtime', { image: 'evil/debian' }, /BERTH_ALLOWED_IMAGES/],
      ['task_run', { command: 'true', image: 'evil' }, /BERTH_ALLOWED_IMAGES/],
      ['task_run', { command: 'true', network: 'bridge' }, /BERTH_NETWORK/],
    ]) {
      assert.match(await session.refusal(tool, args), setting);
    }
    assert.equal((await session.call('workspace_list')).length, 1);
  });

  test('hardened is not root, cannot become root, and cannot change its system', async () => {
    assert.notEqual(await session.sh('id -u'), '0');
    assert.match(
      await session.sh('cat /proc/self/status'),
      /CapEff:\s0+\nCapBnd:\s0+\n[^]*NoNewPrivs:\s1\nSeccomp:\s2\n/,
    );
    assert.match(await session.sh('grep " / " /proc/mounts'), / ro,/);
    for (const command of ['sudo -n true', 'touch /etc/x', 'touch /opt/berth/x', 'docker ps']) {
      await fails(session, command);
    }
    await session.sh('for d in /workspace ~ /tmp; do cp /bin/true $d/ && $d/true || exit; done');
  });

  test('status names the boundary', async () => {
    assert.match(status.workspace.boundary, /^hardened: an unprivileged container/);
    assert.match(await berth.output('status'), /^Boundary +hardened: an unprivileged container/m);
  });

  test('network none leaves only loopback', async () => {
    assert.equal(await session.sh('ip -o link show up | cut -d: -f2; ip route'), 'lo');
  });

  test('memory, processes and CPU are limited', async () => {
    const format =
      '{{with .HostConfig}}{{.Memory}} {{.MemorySwap}} {{.NanoCpus}} {{.PidsLimit}}{{end}}';
    assert.equal(
      await docker('inspect', '--format', format, await berth.container(status)),
      `${400 * MIB} ${400 * MIB} 900000000 100`,
    );
    const hog = await session.finish('workspace_exec', {
      command: `python3 -c 'b"x" * ${500 * MIB}'`,
    });
    assert.equal(hog.exitCode, 137);
    const threads = await session.sh(`python3 -c '
import threading
done = threading.Event()
try:
    for count in range(200): threading.Thread(target=done.wait).start()
except RuntimeError: pass
done.set(); print(count)'`);
    assert.ok(threads > 50 && threads < 100, threads);
  });

  test('a runtime that is made again is under the settings of the day', async (t) => {
    const own = newBerth({}, t);
    const old = await own.json('workspace', 'create');
    await own.output('workspace', 'destroy', 'default');
    await own.output('stop');
    Object.assign(own.env, { BERTH_PROFILE: 'hardened', BERTH_NETWORK: 'none', BERTH_MEMORY: '512m' });
    await own.output('workspace', 'restore', 'default');
    assert.notEqual(await own.output('exec', 'default', 'id -u'), '0');
    const format = '{{with .HostConfig}}{{.Privileged}} {{.NetworkMode}} {{.Memory}}{{end}}';
    assert.equal(await docker('inspect', '--format', format, await own.container(old)), `false none ${512 * MIB}`);
  });

  test("BERTH_RUNTIME is the engine's runtime, and there is no falling back", async (t) => {
    const other = await newBerth({ BERTH_RUNTIME: 'absent-runtime' }, t).connect();
    assert.match(await other.refusal('workspace_create'), /absent-runtime/);
    assert.deepEqual(await other.call('workspace_list'), []);
  });
}

async function neighbours() {
  const berth = newBerth();
  const client = await berth.connect();
  const [one, two] = ['one', 'two'].map((name) => client.in(name));
  // Only a privileged one listens on its container's own address.
  const [status] = await Promise.all([
    client.finish('workspace_create', { name: 'one' }),
    berth.output('workspace', 'create', 'two', '--profile', 'privileged'),
  ]);

  test('are said to be behind a boundary, on a shared kernel', () => {
    assert.match(status.workspace.boundary, /root in it is nobody on the host, whose kernel it shares/);
  });

  test('cannot reach one another', async () => {
    const address = await two.sh(`ip -o -4 address show eth0 | sed 's,.*inet ,,; s,/.*,,'`);
    const { jobId } = await two.exec("socat TCP-LISTEN:8000,fork SYSTEM:'echo reached'", {
      wait_seconds: 0,
    });
    await two.call('job_wait', { job_id: jobId, until_port: 8000 });
    const connect = `socat -u TCP:${address}:8000,connect-timeout=2 -`;
    assert.equal(await two.sh(connect), 'reached');
    assert.match((await one.exec(connect)).stderr, /Connection refused|No route to host|Permission denied/);
  });

  test("have neither the controller's tools nor its token, sockets or records", async () => {
    const { stdout, stderr } = await one.exec('berth-agent call workspace_list');
    assert.match(stdout + stderr, /unknown tool/);

    const inspected = await docker('inspect', await berth.container(status));
    assert.ok(!inspected.includes(berth.token));
    const own = `${berth.dataDir}/workspaces/${status.workspace.id}`;
    const writable = JSON.parse(inspected)[0].Mounts.filter(({ RW, Name }) => RW && !Name?.startsWith('berth-owners-'));
    assert.deepEqual(
      writable.map(({ Source }) => Source).sort(),
      ['docker', 'home', 'repo', 'system'].map((name) => `${own}/${name}`),
    );
    assert.ok(!(await one.sh('env; cat /proc/1/environ')).includes(berth.token));
  });
}

describe('the boundary', { concurrency: true }, () => {
  describe('strangers over HTTP', { concurrency: 1 }, strangers);
  describe('a strict owner', { concurrency: 1 }, strictOwner);
  describe('two workstations', { concurrency: 1 }, neighbours);
});
