// A stranger's machine: Debian with git, make, sudo and an ordinary user. It is a container on an
// engine that can reach the package mirror. To save ten minutes, its BERTH_IMAGE is berth-slim.
import { writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after } from 'node:test';
import { docker, output } from '../../e2e/support/host.js';
import { Engine } from '../../e2e/support/own-engine.js';

const DEBIAN = process.env.BERTH_TEST_BASE_IMAGE;
export const shared = join(tmpdir(), 'shared');

export const APT = 'DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends';

/** Starts the engine, and fills /shared: this checkout as a git repository, and Debian in place of a pull. */
export async function prepareMachines(name, t = { after }) {
  const engine = new Engine(name, { online: true });
  await engine.open(DEBIAN);
  t.after(() => engine.close());
  await output('sh', ['-ec', `mkdir -m 1777 "$0"; git init -q "$0/berth"
    tar -c --exclude=./.git --exclude=./build --exclude=./node_modules . | tar -x -C "$0/berth"
    cd "$0/berth"; git add -A; git -c user.name=Test -c user.email=test@example.invalid commit -qm Snapshot
    docker save -o ../debian.tar "$1"; chown -R 1000 "$0"`, shared, DEBIAN]);
  writeFileSync(join(shared, 'apt.conf'), 'APT::Get::Assume-Yes "true";\nDpkg::Options { "--force-unsafe-io"; };\n');
}

export class Machine {
  /** `first` is the script of its first process, and `last` runs before it is removed. */
  static async boot(t, { options = [], first = 'sleep infinity & wait', last }) {
    const mounts = ['--volume', `${shared}:/shared`, '--volume', '/home'];
    const id = await docker('run', '--detach', '--privileged', ...mounts, ...options, DEBIAN, 'bash', '-ec', first);
    const machine = Object.assign(new this(), { id });
    t.after(() => machine.root(`${last}; true`).finally(() => docker('rm', '--force', '--volumes', id)));
    await machine.root(`rm -f /etc/dpkg/dpkg.cfg.d/*; cp /shared/apt.conf /etc/apt/apt.conf.d/
      apt-get -qq update; ${APT} git make procps sudo
      useradd --create-home --uid 1000 --shell /bin/bash user
      echo 'user ALL=(ALL) NOPASSWD:SETENV: ALL' >/etc/sudoers.d/user`);
    return machine;
  }

  /** For a dockerd, where there is no systemd to move this container's processes out of the way. */
  freeCgroups() {
    return this.root(`cd /sys/fs/cgroup; if [ -f cgroup.controllers ]; then
        mkdir rest; xargs -n 1 <cgroup.procs >rest/cgroup.procs || true
        sed 's/[^ ]*/+&/g' cgroup.controllers >cgroup.subtree_control; fi`);
  }

  root(script) {
    return docker('exec', this.id, 'bash', '-ec', script);
  }

  /** The arguments of `docker` for a fresh login. */
  login(script) {
    return ['exec', '--interactive', this.id, 'su', '--login', 'user', '--command', `set -e; export BERTH_IMAGE=berth-slim\n${script}`];
  }

  sh(script) {
    return docker(...this.login(script));
  }
}
