// What must go on working behind the boundary, and under the privileged profile's guard. What they
// deny is tried only in tests/vm.

import assert from 'node:assert/strict';
import { statSync } from 'node:fs';
import { before, describe, test } from 'node:test';

import { IMPORT_TINY_IMAGE, newBerth } from '../e2e/support/berth.js';
import { docker, output } from '../e2e/support/host.js';

const AS_AGENT = 'setpriv --reuid agent --regid agent --init-groups';
const FUSE_INIT = 26;
const MEMORY = 2 * 1024 ** 3;

const berth = newBerth({ BERTH_IMAGE: process.env.BERTH_TEST_FULL_IMAGE, BERTH_MEMORY: '2g' });
const session = await berth.connect();

for (const profile of ['workstation', 'privileged']) {
  describe(`under the ${profile} profile`, () => {
    const sh = (script) => session.in(profile).sh(`set -e\n${script}`);
    before(() => berth.output('workspace', 'create', profile, '--profile', profile));

    test("root is the host's only if it is privileged", async () => {
      const first = profile === 'privileged' ? 0 : 1_000_000_000;
      assert.equal(await sh("id -u; awk '{ print $2 }' /proc/self/uid_map"), `0\n${first}`);
    });

    test('init leads a session of its own, so no signal to its group leaves', async () => {
      assert.equal(await sh('ps -o sid= -o pgid= -p 1 | xargs'), '1 1');
    });

    test('sudo', async () => {
      await sh('echo "agent ALL=(ALL) NOPASSWD: ALL" >/etc/sudoers.d/test');
      assert.equal(await sh(`${AS_AGENT} sudo id -u`), '0');
    });

    test('apt', async () => {
      const installed = await sh(`cd /tmp; mkdir -p made/DEBIAN made/opt; echo here >made/opt/made
        printf 'Package: made\\nVersion: 1\\nArchitecture: all\\nMaintainer: a\\nDescription: a\\n' \\
          >made/DEBIAN/control
        dpkg-deb --build made >&2; apt-get install --yes ./made.deb >&2; cat /opt/made`);
      assert.equal(installed, 'here');
    });

    test('a debugger, also on a process of another user', async () => {
      assert.match(await sh('strace -f -e trace=execve sh -c /bin/true 2>&1'), /"\/bin\/true".* = 0/);
      const attached = await sh(`cd /tmp; ${AS_AGENT} sh -c 'until [ -s traced ]; do :; done' &
        strace -o traced -p $! 2>&1`);
      assert.match(attached, /attached/);
    });

    test('Chromium, with its own sandbox', async () => {
      const page = 'data:text/html,<script>document.write(6*7)</script>';
      assert.match(await sh(`HOME=/tmp ${AS_AGENT} chromium --headless --dump-dom '${page}'`), /42/);
    });

    test('FUSE', async () => {
      const request = await sh(`mkdir /tmp/fuse; exec 7<>/dev/fuse
        mount -i -t fuse -o fd=7,rootmode=40000,user_id=0,group_id=0 test /tmp/fuse
        dd bs=1M count=1 status=none <&7 | od -An -j4 -N4 -tu4; exec 7<&-; umount /tmp/fuse`);
      assert.equal(Number(request), FUSE_INIT);
    });

    test('a user namespace with a /proc of its own, as bubblewrap makes', async () => {
      const unshare = 'unshare --user --map-root-user --pid --fork --mount-proc';
      assert.equal(await sh(`${AS_AGENT} ${unshare} readlink /proc/self`), '1');
    });

    test('files keep their owners on the disk, large ones too', async () => {
      await sh('touch root user large; chown 1000:1001 user; chown 900000000 large');
      const { id } = (await session.in(profile).call('workspace_status')).workspace;
      const owner = (name) => statSync(`${berth.dataDir}/workspaces/${id}/repo/${name}`).uid;
      assert.deepEqual(['root', 'user', 'large'].map(owner), [0, 1000, 900_000_000]);
    });

    test("status gives the workspace's memory limit, and not the machine's", async () => {
      assert.equal((await session.in(profile).call('workspace_status')).memory.limitBytes, MEMORY);
    });

    test('nested Docker builds, runs Compose with a published port, and gives --privileged', async () => {
      const answers = await sh(`${IMPORT_TINY_IMAGE} >&2; mkdir /tmp/app; cd /tmp/app
        printf 'FROM tiny\\nRUN mkdir /www && echo built >/www/index.html\\n' >Dockerfile
        echo 'services: {web: {build: ., command: httpd -f -h /www, ports: ["8080:80"], init: true}}' >compose.yaml
        docker compose up --detach >&2
        curl --silent --retry 20 --retry-all-errors --retry-delay 1 localhost:8080
        docker compose down >&2
        docker run --rm -v /workspace:/w:ro -v /etc:/e:ro -v /etc/hosts:/h:ro tiny ls /w/root /e/passwd /h >&2
        docker run --rm --privileged tiny sh -c 'mount -t tmpfs none /etc && echo mounted'`);
      assert.equal(answers, 'built\nmounted');
    });
  });
}

// Libraries read files and variables before main runs, and the outer half starts in the image.
test('the outer half opens nothing, and heeds no variable, as it starts', async () => {
  const variables = 'LD_PRELOAD=/none.so GLIBC_TUNABLES=glibc.malloc.hugetlb=1 NLCB=wrong';
  const trace = (program) =>
    session.in('workstation').sh(`strace -e trace=open,openat,openat2 -E ${variables.replaceAll(' ', ' -E ')} ${program} 2>&1 | head -n -1`);
  assert.match(await trace('/bin/true'), /openat.*none\.so/);
  assert.equal(await trace('/opt/berth/berth-outer'), "berth-outer: this program is for Berth's controller to start");
});

// The halves are one program, and the inner one would run its arguments.
test('no link to or by the name of the outer half leads to the inner one', async () => {
  const output = await session.in('workstation').sh(`cd $(mktemp -d); ln -s /opt/berth/berth-outer berth-init; ln -s /opt/berth/berth-init berth-outer
    ln -s /opt/berth/berth-init other; for name in berth-init berth-outer other; do ./$name echo ran 2>&1; done`);
  assert.match(output, /^(.*this program is for Berth's controller to start\n){2}ran$/);
});

test('any image keeps its owners, set-id bits and capabilities, and loses its devices', async (t) => {
  const image = `berth-test-odd:${process.pid}`;
  const python = `import os; os.setxattr('bin/capable', 'security.capability', bytes([1, 0, 0, 2, 2] + [0] * 15))`;
  const script = `mkdir -p /odd/bin /odd/etc /odd/real; cd /odd; mkdir -p dev/net; mknod dev/net/tun c 1 5
    cp /bin/busybox bin/; cp /bin/busybox bin/capable; ln -s busybox bin/sh; ln -s /real opt
    install -m 6755 -o 5 -g 6 /dev/null set-id; install -m 600 -o 7 /dev/null private
    python3 -c "${python}"; mknod -m 666 device c 1 5; echo >workspace
    tar --xattrs --xattrs-include='*' -c .`;
  const volumes = '-c "VOLUME /dev/net /sys/fs/cgroup"';
  const make = `docker run --rm --entrypoint sh "$0" -ec "$1" | docker import ${volumes} -c "$2" - "$3"`;
  const variables = 'ENV KEPT=yes';
  await output('sh', ['-c', make, process.env.BERTH_TEST_IMAGE, script, variables, image]);
  t.after(async () => {
    await berth.output('workspace', 'destroy', 'odd');
    await berth.output('workspace', 'prune', '--older-than', '0s');
    await docker('image', 'rm', '--force', image);
  });

  await session.finish('workspace_create', { name: 'odd', image });
  const seen = await session.in('odd').sh(`echo $KEPT; busybox stat -c '%a %u %g' /set-id /private
    busybox stat -c %t:%T /dev/net/tun 2>&1 | busybox grep -x 1:5; [ ! -e /device ] || echo device
    echo 'user:x:9:9::/:/bin/sh' >/etc/passwd; busybox mkdir /tmp
    busybox su user -c 'exec -a grep /bin/capable CapEff /proc/self/status'`);
  assert.equal(seen, 'yes\n6755 5 6\n600 7 0\nCapEff:\t0000000000000002');
});

// An assistant picks the image, so a bad one must not earn the owner the advice to give it privilege.
for (const [what, script, change, words] of [
  ['a volume on /dev', 'mkdir dev; mknod dev/null c 1 3', 'VOLUME /dev', /cannot use the image/],
  ['a link in place of /opt/berth', 'mkdir opt; ln -s /etc opt/berth', 'ENV A=b', /image or its system is broken/],
]) {
  test(`an image with ${what} is blamed, and not the boundary`, async (t) => {
    const image = `berth-test-bad:${process.pid}`;
    const make = `cd "$(mktemp -d)"; mkdir etc; ${script}; tar -c . | docker import -c '${change}' - ${image}`;
    await output('sh', ['-ec', make]);
    t.after(() => docker('image', 'rm', '--force', image));
    const { code, stderr } = await berth.cli(['workspace', 'create', 'bad', '--image', image]);
    assert.equal(code, 1);
    assert.match(stderr, words);
    assert.doesNotMatch(stderr, /privileged/);
  });
}
