// Berth as an ordinary user, on that user's rootless Docker, in a guest.

import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';

import { call } from '../vm/support/calls.js';
import { boot, quote } from '../vm/support/vm.js';
import { checkFence, checkSecret, startSite } from './support/site.js';
import { MIB, RUN_NESTED, Workspace, checkNestedDocker, checkUndo } from './support/workspace.js';

const UID = 1500;
const FIRST_SUBORDINATE = 100000;
const HARDENED_ON_HOST = FIRST_SUBORDINATE + 1000 - 1;

let guest, shop;

const asOwner = (script) => `
  cd /home/owner
  export HOME=$PWD XDG_RUNTIME_DIR=/run/user/${UID} DOCKER_HOST=unix:///run/user/${UID}/docker.sock
  export DBUS_SESSION_BUS_ADDRESS=unix:path=$XDG_RUNTIME_DIR/bus
  exec setpriv --reuid ${UID} --regid ${UID} --clear-groups bash -ec ${quote(script)}`;
const owner = { sh: (script) => guest.sh(asOwner(script)), run: (script) => guest.run(asOwner(script)) };

// What logging in does on a machine that systemd runs. The engine's limits need the user's manager.
async function logIn() {
  const slice = `/sys/fs/cgroup/user.slice/user-${UID}.slice`;
  await guest.sh(`
    modprobe -a overlay br_netfilter veth tun nft_compat nft_chain_nat
    chmod 666 /dev/net/tun
    echo owner:x:${UID}:${UID}::/home/owner:/bin/bash >>/etc/passwd
    echo owner:x:${UID}: >>/etc/group
    echo owner:${FIRST_SUBORDINATE}:65536 | tee /etc/subuid >/etc/subgid
    echo 0123456789abcdef0123456789abcdef >/etc/machine-id
    mkdir -p /run/systemd/system /run/user/${UID} /home/owner/.local/share/berth ${slice}/user@${UID}.service
    mv /var/lib/docker /home/owner/.local/share/
    chown -Rh owner: /home/owner /run/user/${UID}
    chmod 700 /run/user/${UID} /home/owner/.local/share/berth
    for group in /sys/fs/cgroup{,/user.slice} ${slice}; do echo +cpu +memory +pids >$group/cgroup.subtree_control; done
    chown -R owner: ${slice}/user@${UID}.service
    (echo $BASHPID >${slice}/user@${UID}.service/cgroup.procs
    ${asOwner('exec /usr/lib/systemd/systemd --user --log-target=console')}) &>/var/log/systemd.log &
    until [ -S /run/user/${UID}/bus ]; do kill -0 $! || { cat /var/log/systemd.log; false; }; sleep 0.2; done`);
}

// As Docker's own unit does it. dockerd gives containerd only 15 s to start, so it may take two tries.
const startEngine = () => owner.sh(`
  start() {
    systemd-run --user --collect --setenv PATH -p Type=notify -p NotifyAccess=all -p Delegate=yes \\
      -p TimeoutSec=infinity -p StandardOutput=append:$PWD/dockerd.log /usr/share/docker.io/contrib/dockerd-rootless.sh
  }
  start || start || { tail -n 30 dockerd.log /var/log/systemd.log >&2; false; }
  container=$(docker create berth-packages)
  docker cp /opt/berth $container:/opt
  docker commit $container berth-workstation
  docker rm $container`);

async function doctor() {
  const { stdout } = await owner.run('berth doctor --json');
  return JSON.parse(stdout).filter(({ outcome, check }) => outcome !== 'ok' && !/(disk|^git)$/.test(check))
    .map(({ outcome, check, detail, fix }) => `${outcome} ${check}: ${detail} => ${fix}`);
}

before(async () => {
  guest = await boot({ disk: process.env.BERTH_TEST_SMALL_GUEST });
  await startSite(guest);
  await logIn();
  await startEngine();
});
after(() => guest?.stop());

test('the default profile is refused with the reason and the choices, and the doctor says the same', async () => {
  const { status, stderr } = await owner.run('berth workspace create shop');
  assert.notEqual(status, 0);
  assert.match(stderr, /cannot build the boundary: .*rootless.*--profile hardened.*--profile privileged/);
  assert.equal(await owner.sh('docker ps --all --quiet; ls .local/share/berth/workspaces'), '');
  assert.match((await doctor())[0], /^failed rootless: .*boundary.* => .*BERTH_PROFILE=hardened/);
});

test('a hardened workspace can write to its folders, within its limits', async () => {
  shop = await Workspace.create(owner, 'shop', { profile: 'hardened', memory: '256m' });
  assert.equal(await shop.sh('id -u; echo one | tee file >~/file; cat /sys/fs/cgroup/memory.max'), `1000\n${256 * MIB}`);
  assert.equal(await owner.sh(`cd ${await shop.folder()}; stat -c %u repo/file; cat home/file`), `${HARDENED_ON_HOST}\none`);
});

test('undo', () => checkUndo(shop));
test("the fence closes the machine's own address too, which the engine does not know", () => checkFence(shop));
test('a secret', () => checkSecret(shop));

test('a task and the scratch sandbox', async () => {
  const task = await call(owner, 'task_run', { command: 'cat given; id -u', files: [{ path: 'given', content: 'text\n' }] });
  assert.equal(task.stdout, 'text\n1000\n', JSON.stringify(task));
  const code = await owner.sh(`berth call execute_code '{"language": "bash", "code": "echo $((6 * 7)) >f; cat f", "timeout_seconds": 120}'`);
  assert.match(code, /\b42\b/);
});

test('a fork has the files, and can write to them', async () => {
  const fork = await Workspace.create(owner, 'fork', { fork_of: 'shop' });
  assert.equal(await fork.sh('echo two >>file; cat file'), 'one\ntwo');
  await fork.call('workspace_destroy');
});

test('privileged has root, who is the owner outside, and a Docker of its own', async () => {
  await owner.sh('berth workspace set shop --profile privileged');
  assert.equal(await shop.sh('id -u; echo two >>file; touch by-root'), '0');
  assert.equal(await owner.sh(`stat -c %u ${await shop.folder()}/repo/by-root`), `${UID}`);
  await checkNestedDocker(shop);
  assert.equal(await shop.sh(RUN_NESTED), 'nested');
});

test('a prune leaves nothing, though the files are of other users', async () => {
  await shop.call('workspace_destroy');
  assert.equal(await owner.sh('berth workspace prune --older-than 0 >&2; ls .local/share/berth/workspaces'), '');
});

test('with BERTH_PROFILE=hardened the doctor finds nothing', async () => {
  await owner.sh('berth stop; echo BERTH_PROFILE=hardened >>.local/share/berth/berth.env');
  assert.deepEqual(await doctor(), []);
});
