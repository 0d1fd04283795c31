// `make up` on a machine where no engine answers, so that it must start one; and `make down`.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { run, until } from '../e2e/support/host.js';
import { APT, Machine, prepareMachines } from './support/machine.js';

const PRIVATE_SOCKET = '/run/berth-engine/docker.sock';

// The kernel is shared with the real machine, so this systemd gets no devices, no unit but those
// that are asked for, and no setting that is not the container's own.
const BOOT_SYSTEMD = `mkfifo /boot-now; read -r </boot-now
  find /dev '(' -type b -o -name 'tty?*' -o -name kmsg -o -name 'rtc*' -o -name 'watchdog*' ')' -delete
  rm -r /usr/lib/systemd/system/*.target.wants /etc/systemd/system/*.wants /usr/lib/systemd/system-generators
  for own in /proc/sys/{fs,kernel,vm}; do mount --bind -o ro $own $own; done
  container=docker exec /usr/lib/systemd/systemd --unit=basic.target SYSTEMD_CGROUP_ENABLE_LEGACY_FORCE=1`;

await prepareMachines('up');

test('on a machine with no engine running', async (t) => {
  const machine = await Machine.boot(t, {
    options: ['--cgroupns=private', '--tmpfs=/run:exec', '--volume=/var/lib/docker', '--volume=/var/lib/berth-engine'],
    first: BOOT_SYSTEMD,
    last: 'su --login user --command "make -C berth down"',
  });
  const make = (target) => machine.sh(`cd berth; make ${target} 2>&1`);
  const inside = (command) => machine.sh(`berth/build/berth exec default '${command}'`);
  const service = () => machine.root('systemctl is-active docker.service || true');
  const daemons = () => machine.root("ps -eo stat=,comm= | awk '$1 !~ /^Z/ && /docker|containerd-|slirp|berth/ { print $2 }'");

  await machine.root(`${APT} systemd; echo >/boot-now`);
  await until(async () => (await run('docker', ['exec', machine.id, 'systemctl', 'is-active', 'basic.target'])).code === 0, 'systemd is up');
  await machine.sh('git clone -q file:///shared/berth');

  await t.test('with no Docker at all, make up installs packages and starts a private engine', async () => {
    const shown = await make('up');
    for (const words of [/Installing .*gcc/, /Starting a private Docker engine/, /It runs as root.*only user may/, /^Hello from a nested container$/m]) {
      assert.match(shown, words);
    }
    assert.equal(await machine.root(`stat -c '%a %U' ${PRIVATE_SOCKET}`), '600 user');
    await inside('echo kept >work.txt');
  });

  await t.test('make down stops that engine', async () => {
    assert.match(await daemons(), /dockerd/);
    await make('down');
    assert.equal(await daemons(), '');
    assert.equal(await machine.root(`ip netns list; test ! -e ${PRIVATE_SOCKET}`), '');
  });

  await machine.root(`${APT} docker.io docker-cli; systemctl stop docker.socket docker.service; systemctl daemon-reload`);
  await t.test('a service that the user may not use is left stopped, and the private engine serves', async () => {
    assert.match(await make('up'), /joining the group 'docker' would allow it[^]*Starting a private Docker engine/);
    assert.equal(await service(), 'inactive');
    assert.equal(await inside('cat work.txt'), 'kept');
    await make('down');
  });

  await machine.root('usermod -aG docker user');
  await t.test('in the group docker, make up starts the service, and says how to move the work there', async () => {
    await assert.rejects(make('up'), /Starting the Docker service[^]*`berth workspace recreate --move default`/);
    await machine.sh('berth/build/berth workspace recreate --move default');
    assert.match(await make('up'), /^Hello from a nested container$/m);
    await machine.root(`test ! -e ${PRIVATE_SOCKET}`);
    assert.equal(await inside('cat work.txt'), 'kept');
  });

  await t.test('make down stops the service, and is safe to repeat', async () => {
    assert.equal(await service(), 'active');
    for (const target of ['down', 'down']) await make(target);
    assert.equal(await service(), 'inactive');
    assert.equal(await daemons(), '');
  });
});
