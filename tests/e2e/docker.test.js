// Nested Docker: how it starts, fails, heals and stops, and how it fits the network around it.

import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { after, before, describe, test } from 'node:test';

import { IMPORT_TINY_IMAGE } from './support/berth.js';
import { docker, eventually } from './support/host.js';
import { Machine, PRIVILEGED } from './support/machine.js';

const IDLE = `tiny sh -c 'trap exit TERM; sleep 6000 & wait'`;

// dockerd is started again, and reads its configuration again, whenever it ends.
const END_DOCKERD = `pid=$(pidof dockerd) && kill $pid && while [ -e /proc/$pid ]; do sleep 0.02; done`;

const dockerState = async (machine) => (await machine.status()).docker;

function untilState(machine, state) {
  return eventually(async () => {
    const now = await dockerState(machine);
    assert.equal(now.state, state, now.reason);
    return now;
  });
}

async function runningNames(machine) {
  await untilState(machine, 'running');
  return machine.sh('docker ps --format {{.Names}} | sort | xargs');
}

// Stands in for a kernel that lacks some kinds of tables. Takes effect at the next boot.
function breakIptables(machine, ...kinds) {
  return machine.sh(`cd /usr/sbin
    for kind in nft legacy; do ln -sf xtables-$kind-multi iptables-$kind; done
    for kind in ${kinds.join(' ')}; do ln -sf /bin/false iptables-$kind; done`);
}

describe('nested Docker', { concurrency: true }, () => {
  describe('in one workstation', { concurrency: false }, () => {
    let machine;
    before(async () => (machine = await Machine.start()));
    after(() => machine.remove());

    test('starts on first use, and not for a status', async () => {
      assert.deepEqual(await dockerState(machine), { state: 'idle' });
      assert.equal((await machine.exec('pidof dockerd containerd')).stdout, '');

      const id = await machine.sh('docker info --format {{.ID}}');
      assert.match(id, /^[\da-f-]{36}$/);
      assert.notEqual(id, await docker('info', '--format', '{{.ID}}'));
      await untilState(machine, 'running');
    });

    test('puts containers under the workspace, with limits that hold', async () => {
      await machine.sh(IMPORT_TINY_IMAGE);
      const groups = await machine.sh('docker run --rm --cgroupns host tiny cat /proc/self/cgroup');
      assert.match(groups, /(memory|0:):.*\/work\/docker\/[\da-f]{64}$/m);
      const hog = 'docker run --rm -m 32m --memory-swap 32m tiny dd if=/dev/zero bs=100M count=1';
      assert.equal((await machine.exec(`${hog} of=/dev/null`)).exitCode, 137);
    });

    test('heals after kill -9, with its containers', async () => {
      await machine.sh(`docker run -d --name plain ${IDLE}
        docker run -d --name stopped ${IDLE}; docker stop stopped`);
      await machine.sh('pid=$(pidof dockerd); kill -9 $pid; while [ -e /proc/$pid ]; do :; done');
      await machine.sh('docker version');
      assert.equal(await runningNames(machine), 'plain');
    });

    test('gives a container its 8 s at shutdown, and brings back those that ran', async () => {
      const slow = 'trap "sleep 8; echo flushed >/data/slow; exit" TERM; sleep 6000 & wait';
      await machine.sh(`docker run -d --name slow -v /var/tmp:/data tiny sh -c '${slow}'
        docker run -d --name policy --restart unless-stopped ${IDLE}`);
      assert.equal(await machine.reboot('stop'), 0);
      assert.equal(await machine.sh('cat /var/tmp/slow'), 'flushed');
      assert.equal(await runningNames(machine), 'plain policy slow');
    });

    test('brings them back after a crash, but not one that the user stopped', async () => {
      await machine.sh('docker kill slow');
      await machine.reboot('kill');
      assert.equal(await runningNames(machine), 'plain policy');
    });

    test('refuses to share its data with a second workstation', async (t) => {
      const second = await Machine.startFor(t, ['--privileged', '--volumes-from', machine.id]);
      await untilState(second, 'failed');
      assert.match(
        (await second.exec('docker ps')).stderr,
        /another workstation's Docker is using/,
      );
      assert.equal(await runningNames(machine), 'plain policy');
    });
  });

  test('comes up after each of 20 kills of the workstation', async (t) => {
    const machine = await Machine.startFor(t, ['--privileged', '--volume', '/var/lib/docker']);
    await machine.beside(
      `until [ -S /run/docker.sock ]; do sleep 0.02; done; ${IMPORT_TINY_IMAGE}`,
    );
    for (let kills = 0; kills < 20; kills++) {
      await machine.reboot('kill');
      assert.equal(await machine.sh('docker images --format {{.Repository}}'), 'tiny');
    }
    assert.equal(await machine.sh('docker run --rm tiny echo up'), 'up');
  });

  test("runs under the user's daemon.json, and says what is wrong with it", async (t) => {
    const machine = await Machine.startFor(t);
    const configure = (text) =>
      machine.call('file_write', { path: '/etc/docker/daemon.json', content: text });

    await configure('{"labels": ["a=b"],}');
    assert.match((await machine.exec('docker ps')).stderr, /daemon.json is mended: .*JSON/);

    await configure('{"no-such-option": true}');
    await eventually(async () => {
      assert.match((await machine.exec('docker ps')).stderr, /dockerd exited.*no-such-option/);
    });
    const status = await machine.status();
    assert.equal(status.docker.state, 'failed');
    assert.deepEqual(status.degraded, [{ part: 'docker', reason: status.docker.reason }]);

    const mine =
      '{"hosts": ["unix:///run/docker.sock", "unix:///run/b.sock"], "bip": "10.9.0.1/24"}';
    await configure(mine);
    await machine.sh(
      `mkdir -p ~/.config/docker; echo '{"labels": ["a=b"]}' >~/.config/docker/daemon.json`,
    );
    await eventually(() => machine.sh('docker ps'));
    assert.equal(
      await machine.sh('docker -H unix:///run/b.sock info --format {{.Labels}}'),
      '[a=b]',
    );
    assert.match(await machine.sh('ip -4 address show docker0'), /inet 10\.9\.0\.1\/24/);
    assert.equal(await machine.sh('cat /etc/docker/daemon.json'), mine);

    await configure('{"labels": ["c=d"]}');
    assert.equal(await machine.sh(`${END_DOCKERD}; docker info --format {{.Labels}}`), '[c=d]');
  });

  test('finds the iptables that works at each boot, and says when none does', async (t) => {
    const machine = await Machine.startFor(t);
    const rulesIn = (kind) => machine.sh(`docker ps; xtables-${kind}-multi iptables -t nat -S`);

    await breakIptables(machine, 'nft');
    await machine.reboot('stop');
    assert.match(await rulesIn('legacy'), /MASQUERADE/);

    await breakIptables(machine, 'legacy');
    await machine.reboot('stop');
    assert.match(await rulesIn('nft'), /MASQUERADE/);

    await breakIptables(machine, 'nft', 'legacy');
    await machine.reboot('stop');
    const reason = /neither iptables-nft nor iptables-legacy works/;
    assert.match((await untilState(machine, 'failed')).reason, reason);
    const { exitCode, stderr } = await machine.exec('docker ps');
    assert.equal(exitCode, 1);
    assert.match(stderr, reason);

    await machine.sh(`mkdir -p /etc/docker; echo '{"iptables": false}' >/etc/docker/daemon.json`);
    await eventually(() => machine.sh('docker ps'));
  });

  describe('on a network with MTU 1300 and names of its own', { concurrency: false }, () => {
    const network = `test-${randomUUID()}`;
    let machine, address;
    before(async () => {
      await docker('network', 'create', '--opt', 'com.docker.network.driver.mtu=1300', network);
      machine = await Machine.start([
        ...PRIVILEGED,
        '--network',
        network,
        '--network-alias',
        'only.here',
      ]);
      address = await machine.sh('hostname -i');
      await machine.sh(`ip address add 172.18.0.250/24 dev eth0
        ip route add 172.30.7.0/24 dev eth0; ${IMPORT_TINY_IMAGE}`);
    });
    after(async () => {
      await machine.remove();
      await docker('network', 'rm', network);
    });

    test('the name resolves in containers and builds', async () => {
      const ping = 'ping -c 1 only.here';
      const answered = new RegExp(`bytes from ${address}:`);
      assert.match(await machine.sh(`docker run --rm tiny ${ping}`), answered);
      await machine.sh('docker network create own');
      assert.match(await machine.sh(`docker run --rm --network own tiny ${ping}`), answered);
      const build = `printf 'FROM tiny\\nRUN ${ping}\\n' | docker build - 2>&1`;
      assert.match(await machine.sh(build), answered);
    });

    test('the name resolves over TCP too', async () => {
      const answer = await machine.sh(`python3 - <<'END'
import json, socket
server = json.load(open("/run/berth/daemon.json"))["dns"][0]
query = bytes.fromhex("000701000001000000000000") + b"\\4only\\4here\\0\\0\\1\\0\\1"
with socket.create_connection((server, 53)) as link:
    link.sendall(len(query).to_bytes(2) + query)
    reply = link.makefile("rb")
    print(socket.inet_ntoa(reply.read(int.from_bytes(reply.read(2)))[-4:]))
END`);
      assert.equal(answer, address);
    });

    test('40 networks all have that MTU, and overlap nothing', async () => {
      await machine.sh('for i in $(seq 39); do docker network create n$i; done');
      const bridges = JSON.parse(await machine.sh('ip -json -4 address show type bridge')).filter(
        (link) => link.ifname,
      );
      assert.equal(bridges.length, 41);
      assert.deepEqual(new Set(bridges.map((link) => link.mtu)), new Set([1300]));

      const subnets = bridges.map(
        ({ addr_info: [{ local, prefixlen }] }) => `${local}/${prefixlen}`,
      );
      assert.equal(new Set(subnets).size, 41);
      const outer = address.split('.').slice(0, 2).join('.');
      for (const subnet of subnets) {
        assert.match(subnet, /^(?!172\.(18|30)\.)\d+\.\d+\.\d+\.1\/24$/);
        assert.ok(!subnet.startsWith(`${outer}.`), subnet);
      }
      const mtu = 'docker run --rm --network n39 tiny cat /sys/class/net/eth0/mtu';
      assert.equal(await machine.sh(mtu), '1300');
    });
  });
});
