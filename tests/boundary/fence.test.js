// The fence, on an engine with no uplink. Every address here belongs to a server of this test, so
// whatever is refused was refused by Berth.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { join } from 'node:path';
import test, { after } from 'node:test';
import { Berth, IMPORT_TINY_IMAGE } from '../e2e/support/berth.js';
import { docker, output, until } from '../e2e/support/host.js';
import { allProcesses, procFile } from '../e2e/support/processes.js';
import { HOST, LOCAL, PUBLIC, RESOLVER, Site } from './support/site.js';

const site = new Site();
const berth = new Berth();
after(() => berth.close().finally(() => site.close()));
await site.open(process.env.BERTH_TEST_IMAGE);

const dockerConfig = join(berth.root, 'docker');
fs.mkdirSync(dockerConfig);
fs.mkdirSync(berth.dataDir, { mode: 0o700 });
Object.assign(berth.env, { DOCKER_HOST: site.engine.host, DOCKER_CONFIG: dockerConfig, HOST_DATA_DIR: berth.dataDir });
const session = await berth.connect();
const containers = {};
for (const profile of ['workstation', 'hardened']) {
  containers[profile] = await berth.container(await session.finish('workspace_create', { name: profile, profile }));
}
const workstation = session.in('workstation');
const hardened = session.in('hardened');

const NEW_HOST_ADDRESS = '198.19.1.1';
await site.ip(site.onHost, [`address add ${NEW_HOST_ADDRESS} dev lo`]);

const at = (address, port = 80) => (address.includes(':') ? `[${address}]:${port}` : `${address}:${port}`);
const setAllow = (value) => fs.writeFileSync(join(berth.dataDir, 'berth.env'), `BERTH_ALLOW=${value}\n`);

/** Prints "open" or "refused" for each target. Anything else, such as silence, fails. */
const probe = (targets, type = 'STREAM', bytes = 1) => `python3 - <<'END'
import errno, socket
for target in ${JSON.stringify(targets)}:
    host, port = target.rsplit(':', 1)
    family, _, _, _, address = socket.getaddrinfo(host.strip('[]'), port)[0]
    with socket.socket(family, socket.SOCK_${type}) as s:
        s.settimeout(60)
        try:
            s.connect(address)
            s.send(b'x' * ${bytes})
            print('open' if s.recv(65536) else 'closed')
        except OSError as e:
            print('refused' if e.errno in (errno.ECONNREFUSED, errno.EHOSTUNREACH, errno.EACCES, errno.EPERM) else e)
END`;

async function expect(outcome, where, targets, ...how) {
  const seen = (await where.sh(probe(targets, ...how))).split('\n');
  const table = (value) => Object.fromEntries(targets.map((target, i) => [target, value(i)]));
  assert.deepEqual(table((i) => seen[i]), table(() => outcome));
}

for (const name of ['workstation', 'hardened']) {
  const where = session.in(name);
  const network = (verb, ...targets) => berth.json('network', verb, name, ...targets);
  const closed = [...LOCAL, ...HOST, 'host.docker.internal'].map((address) => at(address));

  test(`${name}: only the public internet and the resolver are open`, async () => {
    await expect('open', where, [...PUBLIC, 'some.example'].map((address) => at(address)));
    await expect('open', where, PUBLIC.map((address) => at(address)), 'DGRAM');
    await expect('refused', where, [...closed, at(RESOLVER), at(LOCAL[0], 53)]);
    await expect('refused', where, LOCAL.map((address) => at(address)), 'DGRAM');
    await expect('refused', where, [at(LOCAL[0])], 'DGRAM', 5000); // in fragments
    assert.match(await where.sh('RES_OPTIONS=use-vc getent ahostsv4 by-tcp.example'), /^198\.51\.100\.9 /);
    assert.equal(await where.sh('cat /sys/class/net/eth0/mtu'), '1400');
  });

  test(`${name}: a thousand refusals in a row all come`, async () => {
    assert.equal(await where.sh(`(${probe(Array(1000).fill(at(LOCAL[0])))}\n) | uniq -c`), '1000 refused');
  });

  test(`${name}: what is allowed opens at once, and no more than that`, async () => {
    await network('allow', ...LOCAL, 'host');
    await expect('open', where, closed);
    await expect('open', where, LOCAL.map((address) => at(address)), 'DGRAM');
    await expect('open', where, [at(LOCAL[0])], 'DGRAM', 5000);
    await expect('refused', session.in(name === 'hardened' ? 'workstation' : 'hardened'), closed);

    await network('deny', 'all');
    await network('allow', '10.9.0.0/16:80', 'http://[fd09::9]/path', 'host:81');
    await expect('open', where, ['10.9.9.9:80', '[fd09::9]:80', 'host.docker.internal:81', at(HOST[1], 81)]);
    await expect('refused', where, ['10.9.9.9:81', '[fd09::9]:81', 'host.docker.internal:80', '192.168.9.9:80']);
    assert.deepEqual((await network('deny', 'all')).allowed, []);
    await expect('refused', where, closed);
  });

  test(`${name}: the result names what Berth refused, and the command that opens it`, async () => {
    const targets = ['10.9.9.9:80', '[fd09::9]:81'];
    const { refused } = await where.exec(probe([...targets, ...targets]));
    assert.match(refused, /^Berth refused 10\.9\.9\.9:80, \[fd09::9\]:81: /);
    const [, command] = /`(berth network allow .*)`/.exec(refused);
    await output('sh', ['-c', command.replace('berth', berth.program)], { env: berth.env });
    await expect('open', where, targets);

    // Nothing listens on port 9, so the far end refuses.
    await network('allow', '10.9.9.9:9');
    const far = await where.exec(probe(['10.9.9.9:9', at(PUBLIC[0], 9), at(PUBLIC[3], 9), '127.0.0.1:9']));
    assert.equal(far.stdout, 'refused\n'.repeat(4));
    assert.equal(far.refused, undefined);
    await network('deny', 'all');

    const many = await where.exec(probe(LOCAL.toReversed().map((address) => at(address)), 'DGRAM'));
    assert.match(many.refused, /^Berth refused \[fc00::9\]:80, \[fd09::9\]:80, 169\.254\.9\.9:80 and more: /);
    assert.equal((await where.exec('true')).refused, undefined);
    assert.match((await berth.cli(['exec', name, probe([targets[0]])])).stderr, /Berth refused 10\.9\.9\.9:80: /);
  });

  test(`${name}: denying cuts a connection that is open`, async () => {
    await network('allow', LOCAL[0]);
    const { jobId } = await where.exec(
      `exec 3<>/dev/tcp/${LOCAL[0]}/80; mkfifo /tmp/go; read </tmp/go; echo again >&3; head -1 <&3`,
      { wait_seconds: 0 },
    );
    await where.sh('until [ -p /tmp/go ]; do sleep 0.05; done');
    await network('deny', LOCAL[0]);
    await where.sh('echo >/tmp/go');
    assert.match((await session.finish('job_wait', { job_id: jobId })).stderr, /Connection reset/);
  });

  test(`${name}: each start has the rules of that day`, async () => {
    await network('allow', LOCAL[0]);
    await where.finish('workspace_stop');
    await network('deny', LOCAL[0]);
    await network('allow', LOCAL[1]);
    await expect('refused', where, [at(LOCAL[0])]);
    await expect('open', where, [at(LOCAL[1])]);
    await network('deny', 'all');
  });

  test(`${name}: its own name, loopback, ping and low ports work for a plain user`, async () => {
    const user = name === 'hardened' ? '' : 'setpriv --reuid=1000 --regid=1000 --clear-groups';
    await where.sh(`${user} python3 -c "
import socket
server = socket.create_server((socket.gethostname(), 80))
socket.create_connection((socket.gethostname(), 80))
ping = socket.socket(type=socket.SOCK_DGRAM, proto=socket.IPPROTO_ICMP)
ping.settimeout(60)
ping.sendto(bytes([8, 0, 0, 0, 0, 0, 0, 0]), ('${PUBLIC[0]}', 0))
ping.recv(64)"`);
  });
}

const addressesOf = async (container) =>
  (await docker('inspect', '--format={{range .NetworkSettings.Networks}}{{.IPAddress}} {{.GlobalIPv6Address}}{{end}}', container)).split(' ');

test('no workstation reaches another container, or the outer half of its own', async () => {
  const neighbour = await docker(
    ...['run', '--detach', '--network=berth', '--entrypoint=socat', process.env.BERTH_TEST_IMAGE],
    ...['TCP6-LISTEN:80,fork', 'PIPE'],
  );
  const theirs = await addressesOf(neighbour);
  const own = await addressesOf(containers.workstation);
  for (const where of [workstation, hardened]) await expect('refused', where, theirs.map((address) => at(address)));
  await expect('refused', hardened, own.map((address) => at(address)));

  // This engine's bridge keeps containers apart only over IPv4.
  await berth.json('network', 'allow', 'workstation', 'all');
  await until(async () => (await workstation.sh(probe([at(theirs[1])]))) === 'open');
  const { refused } = await workstation.exec(probe(own.map((address) => at(address))));
  assert.ok(own.every((address) => refused.includes(at(address))), refused);
  await berth.json('network', 'deny', 'workstation', 'all');
  await docker('rm', '--force', neighbour);
});

test('the relay of names has no privilege, keeps no process for a query that is over, and comes back if it is killed', async () => {
  await workstation.sh('for i in $(seq 40); do getent hosts name$i.example & done >/tmp/found; wait; test $(wc -l </tmp/found) = 40');
  const outer = await docker('inspect', '--format={{.State.Pid}}', containers.workstation);
  const children = (pid) => allProcesses().filter(({ parent }) => parent === Number(pid)).map((each) => each.pid);
  const relays = () => children(outer).filter((pid) => /^Uid:\s+999999999\s/m.test(procFile(pid, 'status')));
  await until(() => children(relays()[0]).length === 0);
  process.kill(relays()[0], 'SIGKILL');
  await workstation.sh('getent hosts again.example');
  const relay = relays().at(-1);
  assert.match(procFile(relay, 'status'), /^CapPrm:\s+0+$/m);
  assert.deepEqual(fs.readdirSync(`/proc/${relay}/root`), []);
  await until(() => children(relay).length === 0);
});

test("a hardened one cannot use its link's own addresses or multicast", async () => {
  await site.ip(site.onHost, ['address add fe80::99/64 dev berth nodad']);
  await expect('refused', hardened, ['[fe80::99%eth0]:80']);
  await expect('refused', hardened, ['239.9.9.9:80', '[ff02::1%eth0]:80'], 'DGRAM');
  await berth.json('network', 'allow', 'hardened', 'fe80::99');
  await expect('open', hardened, ['[fe80::99%eth0]:80']);
  await berth.json('network', 'deny', 'hardened', 'all');
});

test('a nested container is fenced too', async () => {
  const nested = (host) => workstation.exec(`docker run --rm --privileged tiny sh -c 'echo hello | nc ${host} 80'`, { wait_seconds: 280 });
  await workstation.sh(IMPORT_TINY_IMAGE);
  assert.equal((await nested('some.example')).stdout, 'hello\n');
  const stopped = await nested(LOCAL[0]);
  assert.match(stopped.stderr, /Connection refused/);
  assert.match(stopped.refused, /berth network allow workstation 10\.9\.9\.9:80`/);
  await berth.json('network', 'allow', 'workstation', '10.9.9.9:80');
  assert.equal((await nested(LOCAL[0])).stdout, 'hello\n');
  await berth.json('network', 'deny', 'workstation', 'all');
});

test('root inside changes nothing by flushing its rules and routes', async () => {
  await workstation.sh(`for table in filter nat raw mangle; do iptables -t $table -F; ip6tables -t $table -F; done
    ip route flush all && ip route add default dev eth0 via 192.0.0.5 onlink`);
  await expect('open', workstation, [at(PUBLIC[0])]);
  await expect('refused', workstation, [...LOCAL, ...HOST].map((address) => at(address)));

  // A datagram from another source is sent first, and the answer to it never comes.
  const answered = await workstation.sh(`ip address add 10.1.1.1/32 dev eth0; python3 -c "
import socket
s = socket.socket(type=socket.SOCK_DGRAM)
s.settimeout(60)
for source in '10.1.1.1', '192.0.0.6':
    info = bytes(4) + socket.inet_aton(source) + bytes(4)
    s.sendmsg([source.encode()], [(socket.IPPROTO_IP, 8, info)], 0, ('${PUBLIC[0]}', 80))
print(s.recv(64).decode())"`);
  assert.equal(answered, '192.0.0.6');
  await workstation.finish('workspace_stop');
});

test('a task is fenced, and BERTH_ALLOW opens to all at once', async () => {
  const task = () => session.finish('task_run', { network: 'bridge', command: probe([at(PUBLIC[0]), at(LOCAL[2])]) });
  const before = await task();
  assert.equal(before.stdout, 'open\nrefused\n');
  assert.match(before.refused, /BERTH_ALLOW `192\.168\.9\.9:80`/);

  await workstation.sh('true');
  setAllow('192.168.9.*, host:81');
  assert.equal((await task()).stdout, 'open\nopen\n');
  for (const where of [workstation, hardened]) await expect('open', where, [at(LOCAL[2]), at(HOST[0], 81)]);
  assert.match(await berth.output('network', 'ls', 'hardened'), /192\.168\.9\.0\/24 +BERTH_ALLOW/);
  assert.match((await berth.cli(['network', 'deny', 'hardened', LOCAL[2]])).stderr, /would stay open.*out of BERTH_ALLOW/);

  setAllow('192.168.9.300');
  assert.match((await berth.cli(['network', 'ls', 'hardened'])).stderr, /BERTH_ALLOW.*cannot use "192\.168\.9\.300"/);
  setAllow('');
  for (const where of [workstation, hardened]) await expect('refused', where, [at(LOCAL[2])]);
});

test("the owner's proxy is open on its port", async () => {
  const proxies = { default: { httpProxy: 'http://10.9.9.9:3128', httpsProxy: 'host.docker.internal:3128' } };
  fs.writeFileSync(join(dockerConfig, 'config.json'), JSON.stringify({ proxies }));
  await workstation.finish('workspace_stop');
  await expect('open', workstation, ['10.9.9.9:3128', 'host.docker.internal:3128']);
  await expect('refused', workstation, ['10.9.9.9:80', 'host.docker.internal:80']);
  fs.rmSync(join(dockerConfig, 'config.json'));
});

test('a hardened container that is started by hand runs nothing until it is fenced', async () => {
  await hardened.finish('workspace_stop');
  await docker('start', containers.hardened);
  await until(async () => (await docker('exec', containers.hardened, 'cat', '/proc/net/unix')).includes('@berth-fence'));
  assert.doesNotMatch(await docker('top', containers.hardened), /berth-agent/);
  await expect('refused', hardened, [at(LOCAL[0])]);
  assert.match(await docker('top', containers.hardened), /berth-agent/);
});

test('with no network there is only loopback, and a privileged one has no fence', async () => {
  await session.finish('workspace_create', { name: 'offline', network: 'none' });
  assert.equal(await session.in('offline').sh('ls /sys/class/net | grep -x -e lo -e "eth.*"'), 'lo');
  assert.match(await berth.output('network', 'ls', 'offline'), /has no network/);

  await berth.json('workspace', 'create', 'open', '--profile', 'privileged');
  await expect('open', session.in('open'), [at(LOCAL[0])]);
  assert.match(await berth.output('network', 'allow', 'open', LOCAL[0]), /has no fence/);
});

test('only the owner opens the fence, and a bad target changes nothing', async () => {
  const call = session.raw('admin_network', { workspace_id: 'hardened', allow: ['all'] });
  assert.ok(await call.then((result) => result.isError, () => true));
  for (const [target, advice] of [
    ['localhost:5432', /write host:PORT/],
    ['5432', /write host:5432/],
    ['nas', /write the full name/],
    ['10.0.0.0/33', /no name, address or range/],
    ['10.0.0.1:0', /port from 1 to 65535/],
  ]) {
    const { code, stderr } = await berth.cli(['network', 'allow', 'hardened', LOCAL[0], target]);
    assert.equal(code, 1);
    assert.match(stderr, advice);
  }
  assert.equal(await berth.output('network', 'ls', 'hardened'), 'Only the public internet is open.');
});

test('an address that the host gains is closed at once, by a controller on its network', async (t) => {
  const local = new Berth({ DOCKER_HOST: site.engine.host, DOCKER_CONFIG: dockerConfig });
  t.after(() => local.close());
  await output('nsenter', [...site.onHost, local.program, 'workspace', 'create', 'local'], { env: local.env });
  await site.ip(site.onHost, ['address add 198.19.1.2 dev lo']);
  await until(async () => (await local.output('exec', 'local', probe([at('198.19.1.2')]))) === 'refused');
});

test("the controller's machine is closed too, where the engine has a network of its own", async (t) => {
  const apart = new Berth({ DOCKER_HOST: site.engine.host, DOCKER_CONFIG: dockerConfig });
  t.after(() => apart.close());
  await output('nsenter', [...site.onOthers, apart.program, 'workspace', 'create', 'apart'], { env: apart.env });
  await expect('open', workstation, [at(PUBLIC[1])]);
  assert.equal(await apart.output('exec', 'apart', probe([at(PUBLIC[1])])), 'refused');
});

test('any other controller asks again while workstations are used', async () => {
  await until(async () => (await hardened.sh(probe([at(NEW_HOST_ADDRESS)]))) === 'refused');
});
