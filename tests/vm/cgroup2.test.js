// The whole stack on cgroup v2, which most users have and some build machines do not.

import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';
import { call } from './support/calls.js';
import { boot, quote } from './support/vm.js';

const MEMORY_LIMIT = 32 * 1024 * 1024;
const EARLY_EXECS = 3;

let guest;

const exec = (command) => call(guest, 'workspace_exec', { command, wait_seconds: 280 });

before(async () => {
  guest = await boot();
  await guest.startEngine();
});
after(() => guest?.stop());

// On v2 a cgroup with a process in it cannot delegate controllers, and the engine puts each exec
// in the container's root cgroup, where init has to make its tree.
test('a workstation boots while execs arrive', async () => {
  assert.equal(await guest.sh('stat --file-system --format %T /sys/fs/cgroup'), 'cgroup2fs');
  const intruders = guest.sh(`
    read -r id < <(docker events --since 0 --filter event=start --filter label=berth.generation=1 --format '{{.Actor.ID}}')
    kill $!
    outer=$(docker inspect --format '{{.Path}}' $id)
    seq ${EARLY_EXECS} | xargs -P 0 -I _ docker exec --detach $id $outer enter sleep infinity`);
  await call(guest, 'workspace_create', { name: 'default', memory: '1g' });
  const early = await Promise.all(Array.from({ length: EARLY_EXECS }, (_, n) => exec(`echo ${n}`)));
  await intruders;

  early.forEach((run, n) => assert.equal(run.stdout, `${n}\n`));
  const { stdout } = await exec(`
    pgrep --count --exact sleep
    cat /proc/self/cgroup /sys/fs/cgroup/work/cgroup.subtree_control`);
  const [sleepers, cgroup, controllers] = stdout.split('\n');
  assert.equal(+sleepers, EARLY_EXECS);
  assert.match(cgroup, /^0::\/work\/jobs\//);
  assert.match(controllers, /\bmemory\b.*\bpids\b/);
});

test("a nested container's memory limit holds", async () => {
  const allocate = (size) => `busybox dd if=/dev/zero of=/dev/null count=1 bs=${size}; echo $?`;
  const inside = `busybox cat /sys/fs/cgroup/memory.max; ${allocate('8M')}; ${allocate('64M')}`;
  const run = await exec(`
    tar -c -C / bin/busybox | docker import - nested >/dev/null
    docker run --rm --memory 32m --ulimit memlock=-1 nested busybox sh -c ${quote(inside)}`);

  assert.equal(run.stdout, `${MEMORY_LIMIT}\n0\n137\n`, run.stderr);
  assert.equal((await exec('echo alive')).stdout, 'alive\n');
});

test("a workstation that uses up its inotify instances takes none of the host's", async () => {
  const follow = 'touch /dev/shm/followed; { tail -f /dev/shm/followed 2>>/tmp/refused & }; until ls -l /proc/$!/fd | grep -q inotify || [ -s /tmp/refused ]; do sleep 0.1; done';
  await guest.sh('echo 24 >/proc/sys/fs/inotify/max_user_instances');
  assert.match((await exec(`for _ in {1..30}; do ${follow}; done; cat /tmp/refused`)).stdout, /inotify cannot be used/);
  assert.equal(await guest.sh(`${follow}; touch /tmp/refused; cat /tmp/refused`), '');
});
