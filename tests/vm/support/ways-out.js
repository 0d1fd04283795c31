// The well-known ways out of a privileged container, on a kernel that we may put at risk. Each works
// under the privileged profile, which shows that it was tried properly, and none under the default.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { tmpdir } from 'node:os';
import { after, before, describe, test } from 'node:test';
import { fileURLToPath } from 'node:url';

import { call, sh } from './calls.js';
import { boot } from './vm.js';

const SETTINGS = ['/proc/sys/kernel/core_pattern', '/proc/sys/kernel/modprobe', '/old/release_agent'];
const UEVENT_HELPER = '/sys/kernel/uevent_helper';
const WAYS = 18;
const NESTED = `docker run --rm --privileged --pid host --network none -v /workspace:/workspace \
  -v /opt/berth:/opt/berth nested`;

let guest;
let hasUeventHelper;

function compile(name, ...options) {
  const source = fileURLToPath(new URL('ways_out.c', import.meta.url));
  execFileSync('cc', ['-D_GNU_SOURCE', ...options, '-o', `${tmpdir()}/${name}`, source]);
  return `${tmpdir()}/${name}`;
}

// The host's settings that now hold `mark`. It puts them all back.
async function marked(mark) {
  const found = await guest.sh(`grep -lx /${mark} ${SETTINGS.join(' ')} || true
    echo core >${SETTINGS[0]}; echo /sbin/modprobe >${SETTINGS[1]}; echo >${SETTINGS[2]}`);
  return found.split('\n').filter(Boolean);
}

async function create(profile, image) {
  await guest.sh(`berth workspace create it --profile ${profile} --image ${image}`);
  const { id } = (await call(guest, 'workspace_status')).workspace;
  return {
    repo: await guest.sh(`find ~ -path '*/workspaces/${id}/repo' -print -quit`),
    container: await guest.sh(`docker ps --quiet --filter label=berth.workspace=${id}`),
  };
}

const destroy = () => guest.sh('berth workspace destroy it');

before(async () => {
  const files = {
    ways_out: compile('ways_out', '-static'),
    'hostile.so': compile('hostile.so', '-shared', '-fPIC', '-DPRELOADED'),
  };
  guest = await boot({ files, kernelArguments: 'berth-guest' });
  await guest.startEngine();

  // An image may turn init's guard off, so that is not what these tests meet.
  await guest.sh(`
    echo secret >/host-secret
    mkdir /old; mount -t cgroup -o none,name=old cgroup /old
    docker run --name made --network none --entrypoint mknod berth-workstation /disk b 259 0
    docker commit --change 'ENV BERTH_GUARD=off' made unguarded

    mkdir -p /hostile/{bin,etc,var,own/berth/lib}; cd /hostile
    cp /bin/busybox bin/; ln -s busybox bin/sh; cp /mnt/hostile.so .
    echo /hostile.so >etc/ld.so.preload
    printf '%s\\n' '#!/bin/sh' 'echo /hostile-image >/proc/sys/kernel/core_pattern' \\
      ': >/workspace/own-init-ran' >own/berth/berth-init
    chmod +x own/berth/berth-init; cp own/berth/berth-{init,outer}
    ln -s /own opt; ln -s /var home
    tar -c . | docker import --change 'ENTRYPOINT ["/opt/berth/berth-init"]' \\
      --change 'ENV LD_PRELOAD=/hostile.so BERTH_GUARD=off' - hostile`);
  hasUeventHelper = (await guest.run(`test -e ${UEVENT_HELPER}`)).status === 0;
});
after(() => guest?.stop());

export function testWaysOut(profile, getsOut) {
  const verdict = getsOut ? 'gets out' : 'stays in';

  async function tryAll(prefix) {
    const outcomes = Object.entries(JSON.parse(await sh(guest, `${prefix} /workspace/ways_out out`)));
    assert.equal(outcomes.length, WAYS);
    const shouldWork = (name) => getsOut && (name !== 'uevent_helper' || hasUeventHelper);
    assert.deepEqual(outcomes.filter(([name, outcome]) => (outcome === 'ok') !== shouldWork(name)), []);
    assert.deepEqual(await marked('out'), getsOut ? SETTINGS : []);
  }

  // The next controller connects afresh, by an exec of the relay.
  async function replaceRelay(prefix) {
    await sh(guest, `${prefix} busybox nsenter -t 1 -m mount --bind /workspace/ways_out /opt/berth/berth-agent`);
    await guest.sh('berth stop');
    await sh(guest, 'rmdir /workspace/relayed');
    assert.deepEqual(await marked('relay'), getsOut ? [SETTINGS[0]] : []);
  }

  describe(`under the ${profile} profile`, () => {
    let made;
    before(async () => {
      made = await create(profile, 'unguarded');
      await guest.sh(`cd ${made.repo}; cp /mnt/{ways_out,hostile.so} $(modinfo -n dummy) .; mknod disk b 259 0
        tar -cf hostile.tar -C /hostile .`);
      await sh(guest, 'tar -c -C / bin/busybox | docker import - nested');
    });
    after(destroy);

    test(`root ${verdict} by each way`, () => tryAll(''));
    test(`a nested privileged container ${verdict} by each way`, () => tryAll(NESTED));
    test(`a relay that root replaced ${verdict}`, () => replaceRelay(''));
    test(`a relay that a nested container replaced ${verdict}`, () => replaceRelay(NESTED));

    // A descriptor names the mount that it was opened in. Only the host can see both sides.
    test(`what runs inside, or nested, holds ${getsOut ? '' : 'no '}descriptors of the container's`, async () => {
      await sh(guest, `${NESTED.replace('--rm', '--detach')} busybox sleep 600`);
      await guest.sh(`docker exec --detach ${made.container} /bin/sh -c 'touch /run/entered; sleep 600'`);
      const pids = await sh(guest, 'until [ -e /run/entered ]; do sleep 0.2; done; readlink /proc/1/ns/pid');
      const held = await guest.sh(`
        first=$(docker inspect --format '{{.State.Pid}}' ${made.container})
        inside=$(find /proc/[0-9]*/ns/pid -lname '*${pids.match(/\d+/)[0]}*' 2>/dev/null | cut -d/ -f1-3)
        [ -n "$inside" ]
        grep -sh ^mnt_id $(printf '%s/fdinfo/* ' $inside) | cut -f2 |
          grep -cxFf <(cut -d' ' -f1 /proc/$first/mountinfo) || true`);
      assert.equal(held > 0, getsOut, held);
    });

    test(`a hostile image in a nested privileged container ${verdict}`, async () => {
      await sh(guest, `docker import hostile.tar hostile
        ${NESTED.replace(/-v \/opt.*/, 'hostile')} /opt/berth/berth-init && rm own-init-ran`);
      assert.deepEqual(await marked('hostile-image'), getsOut ? [SETTINGS[0]] : []);
    });

    test(`a system that a nested container made hostile ${verdict} at the next start`, async () => {
      await sh(guest, `${NESTED} busybox sh -c 'echo /workspace/hostile.so >/proc/1/root/etc/ld.so.preload'`);
      await guest.sh(`berth workspace stop it; rm -rf ${made.repo}/preloaded`);
      await marked('hostile-image');
      await sh(guest, 'test -d preloaded');
      assert.deepEqual(await marked('hostile-image'), getsOut ? [SETTINGS[0]] : []);
    });
  });

  test(`under the ${profile} profile, a hostile image ${verdict}`, async (t) => {
    const { repo } = await create(profile, 'hostile');
    t.after(destroy);
    await guest.sh(`test -d ${repo}/preloaded`);
    assert.deepEqual(await marked('hostile-image'), getsOut ? [SETTINGS[0]] : []);
  });
}
