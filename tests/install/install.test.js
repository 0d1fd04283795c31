// A stranger's first hour: the README's commands, on machines that each run a Docker of their own.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { IMPORT_TINY_IMAGE } from '../e2e/support/berth.js';
import { run, until } from '../e2e/support/host.js';
import { Session } from '../e2e/support/session.js';
import { APT, Machine, prepareMachines } from './support/machine.js';

const readme = readFileSync('README.md', 'utf8');
const [EXAMPLE, FROM_CHECKOUT, PACKAGE, FIRST_RUN, LOOK_AROUND, ...others] = [...readme.matchAll(/```sh\n(.*?)```/gs)].map(([, block]) =>
  block.replace(/ +#.*/g, '').trim().split('\n'),
);

await prepareMachines('install');

class Desktop extends Machine {
  terminals = 0;

  /** Its Docker's folder is a volume, so that the second machine finds the first one's layers. */
  static boot(t) {
    return super.boot(t, { options: ['--volume', 'layers:/var/lib/docker'], last: 'pkill -x dockerd; pidwait -x dockerd' });
  }

  /** There is no systemd to start it. */
  async startDocker() {
    await this.freeCgroups();
    await this.root('setsid --fork dockerd >/var/log/dockerd.log 2>&1');
    await until(async () => (await run('docker', ['exec', this.id, 'docker', 'version'])).code === 0, 'dockerd answers');
    await this.root('docker load -i /shared/debian.tar; docker rmi --force berth-slim');
  }

  async assertMainJob() {
    const { command, args } = JSON.parse(await this.sh('berth connect cursor 2>/dev/null')).mcpServers.berth;
    const session = await Session.connect({ command: 'docker', args: this.login(`exec ${command} ${args.join(' ')}`), env: process.env });
    await session.finish('workspace_create', { name: 'main' });
    const main = session.in('main');
    assert.equal(await main.sh(`id -u; ${IMPORT_TINY_IMAGE} >/dev/null; docker run --rm tiny echo nested`), '0\nnested');
    assert.match(await main.sh('cat /opt/berth/licences/berth /opt/berth/licences/libseccomp'), /^MIT License[^]*LGPL/);

    // The workstation's files are root's, and the controller's user must still be able to delete them.
    await main.finish('workspace_destroy');
    await session.close();
    assert.equal(await this.sh('berth workspace prune --older-than 0 >/dev/null; berth workspace list --all --json | grep -c \'"main"\' || true'), '0');
  }

  /** Waits until pressing Tab has put `expected` on the screen. */
  async complete(shell, typed, expected) {
    const socket = `socket-${this.terminals++}`;
    const tmux = (words) => this.sh(`tmux -L ${socket} ${words}`);
    await tmux(`new-session -d -x 200 ${shell}`);
    await until(() => tmux('capture-pane -p'), `${shell} prompts`);
    await tmux(`send-keys '${typed}' Tab`);
    await until(async () => (await tmux('capture-pane -p')).includes(expected), `${shell} completes to ${expected}`);
    await tmux('kill-server');
  }
}

test('the README has no commands but those that are run here, and by up.test.js, run.test.js and connect.test.js', () => {
  assert.deepEqual(EXAMPLE, ['cd ~/src/shop && berth run claude', 'berth diff', 'berth pull --apply', '', 'berth connect chatgpt']);
  assert.deepEqual([FROM_CHECKOUT, others], [['make up', 'make down', 'make test'], []]);
});

test('installed from a clone that is then deleted', async (t) => {
  const machine = await Desktop.boot(t);
  await machine.sh(`git clone -q file:///shared/berth; cd berth; ${PACKAGE[0]}; cp build/*.deb /shared/`);

  await t.test('DESTDIR holds it all, and uninstall leaves no file', async () => {
    const staged = await machine.sh('cd berth; make install PREFIX="/opt/a b" DESTDIR=/tmp/stage; cd "/tmp/stage/opt/a b"; grep -r ^ExecStart= share');
    assert.equal(staged, 'share/systemd/user/berth.service:ExecStart="/opt/a b/bin/berth" serve');
    assert.equal(await machine.sh('cd berth; make uninstall PREFIX="/opt/a b" DESTDIR=/tmp/stage; find /tmp/stage /opt ! -type d'), '');
    assert.match((await run('docker', machine.login('cd berth; make install'))).stderr, /cannot write to \/usr\/local\/bin: use sudo/);
  });

  await machine.sh('cd berth; make install PREFIX=~/.local; cd; rm -rf berth');
  await t.test('with no engine, and then with one that is not theirs, it says what to do', async () => {
    const complaint = async () => (await run('docker', machine.login('berth setup'))).stderr;
    assert.match(await complaint(), /no Docker engine answers.*start Docker/);
    await machine.root(`${APT} docker.io docker-cli`);
    await machine.startDocker();
    assert.match(await complaint(), /join the docker group.*`berth stop`/);
  });

  await t.test('in the group docker, setup builds the image and the main job runs', async () => {
    await machine.root('usermod -aG docker user; rm /etc/sudoers.d/user');
    assert.match(await machine.sh('berth stop; berth setup'), /Berth is ready/);
    assert.equal(await machine.sh("grep -c '^#[0-9]* .compile ' .cache/berth/image.log || true"), '0', 'nothing is compiled again');
    await machine.assertMainJob();
  });
});

test('installed from the package', async (t) => {
  const machine = await Desktop.boot(t);
  await machine.sh(`mkdir build; cp /shared/*.deb build/; ${PACKAGE.slice(1).join('\n')}`);
  await machine.startDocker();

  await t.test("the README's commands work", async () => {
    assert.match(await machine.sh(FIRST_RUN.join('\n')), /Berth is ready[^]*claude mcp add .* -- \/usr\/bin\/berth stdio --client claude-code:/);
    const shown = await machine.sh(LOOK_AROUND.join('\n'));
    for (const words of [/^Linux .* GNU\/Linux$/m, /^shop +running/m, /^ok +inner docker/m, /workspace_create/]) assert.match(shown, words);
  });

  await t.test('the main job runs', () => machine.assertMainJob());

  await machine.root(`${APT} bash-completion curl fish man-db systemd tmux zsh`);
  await t.test('the dashboard is served with no Node', async () => {
    const page = await machine.sh('! command -v node nodejs && curl --silent --fail --noproxy "*" "$(berth open --print)"');
    assert.match(page, /<title>Berth/);
  });

  await t.test('the man page and the unit are sound', async () => {
    assert.match(await machine.sh('MANWIDTH=200 man --warnings berth 2>&1'), /^BERTH\(1\)[^]*berth workspace create[^]*BERTH_MEMORY/);
    assert.equal(await machine.sh('XDG_RUNTIME_DIR=$(mktemp -d) systemd-analyze --user verify berth.service 2>&1'), '');
  });

  await t.test('bash, zsh and fish complete verbs, options and names', async () => {
    await machine.sh("echo 'autoload compinit; compinit' >.zshrc");
    for (const shell of ['bash', 'zsh', 'fish']) {
      await machine.complete(shell, 'berth workspace upg', 'berth workspace upgrade');
      await machine.complete(shell, 'berth workspace create --profile=h', '--profile=hardened');
      await machine.complete(shell, 'berth shell sh', 'berth shell shop');
    }
  });
});
