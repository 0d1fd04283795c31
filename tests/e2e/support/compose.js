// A copy of compose.yaml and its wrapper, as a project of its own on the shared test engine.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import * as fs from 'node:fs';
import net from 'node:net';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { removePins } from './berth.js';
import { docker, output, run } from './host.js';
import { Session } from './session.js';
import { freePorts } from './tcp.js';

const CHECKOUT = new URL('../../../', import.meta.url);
const PUBLISHED_PORTS = 3;

/** The engine publishes inside its own network namespace. This brings one port out to ours. */
export async function bringOut(port) {
  const inside = [`--net=${process.env.BERTH_TEST_NETNS}`, 'socat', '-t', '60', '-'];
  const server = net.createServer({ allowHalfOpen: true }, (socket) => {
    const relay = spawn('nsenter', [...inside, `TCP:127.0.0.1:${port}`]);
    socket.on('error', () => {}).on('close', () => relay.kill());
    relay.stdin.on('error', () => {});
    socket.pipe(relay.stdin);
    relay.stdout.pipe(socket);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return server.unref().address().port;
}

export class Project {
  /** `images` names the controller's and the workstation's. It is removed after the test `t`. */
  static async make(t, images) {
    const project = new Project(images, await freePorts(1 + PUBLISHED_PORTS));
    await project.installPlugin();
    t.after(() => project.remove());
    return project;
  }

  constructor(images, port) {
    this.root = fs.mkdtempSync(join(tmpdir(), 'berth-compose-'));
    this.home = join(this.root, 'my home');
    this.port = port;
    this.sessions = [];
    this.env = { PATH: process.env.PATH, DOCKER_HOST: process.env.DOCKER_HOST, HOME: this.home };
    this.settings = {
      COMPOSE_PROJECT_NAME: basename(this.root).toLowerCase(),
      COMPOSE_FILE: 'compose.yaml:images.json',
      BERTH_IMAGE: images.workstation,
      BERTH_SPARES: 'false',
      BERTH_PORT: port,
      BERTH_PORT_RANGE: `${port + 1}-${port + PUBLISHED_PORTS}`,
    };
    for (const name of ['berth', 'compose.yaml', 'compose.bind.yaml']) {
      fs.copyFileSync(new URL(name, CHECKOUT), join(this.root, name));
    }
    const services = { mcp: { image: images.controller }, workstation: { image: images.workstation } };
    fs.writeFileSync(join(this.root, 'images.json'), JSON.stringify({ services }));
    this.configure({});

    this.wrapper = join(this.home, 'berth');
    fs.mkdirSync(this.home);
    fs.symlinkSync(join(this.root, 'berth'), this.wrapper);
  }

  async installPlugin() {
    const plugins = join(this.home, '.docker/cli-plugins');
    const program = await output('sh', ['-c', 'command -v docker-compose']);
    fs.mkdirSync(plugins, { recursive: true });
    fs.symlinkSync(program, join(plugins, 'docker-compose'));
  }

  /** Adds to .env. */
  configure(settings) {
    Object.assign(this.settings, settings);
    const lines = Object.entries(this.settings).map(([name, value]) => `${name}=${value}\n`);
    fs.writeFileSync(join(this.root, '.env'), lines.join(''));
  }

  cli(args, options) {
    return run(this.wrapper, args, { env: this.env, ...options });
  }

  berth(...args) {
    return output(this.wrapper, args, { env: this.env });
  }

  async call(tool, args = {}) {
    return JSON.parse(await this.berth('call', tool, JSON.stringify(args)));
  }

  compose(...args) {
    return output('docker', ['compose', ...args], { env: this.env, cwd: this.root });
  }

  /** An MCP client of `server`, as for Session.connect. */
  async connect(server) {
    this.sessions.push(await Session.connect(server));
    return this.sessions.at(-1);
  }

  /** Leaves nothing on the engine, even after a test that failed half-way. */
  async remove() {
    await Promise.all(this.sessions.map((session) => session.close()));
    const { code, stdout } = await this.cli(['workspace', 'list', '--all', '--json']);
    await this.compose('down', '--volumes');
    for (const { id } of code === 0 ? JSON.parse(stdout) : []) {
      const container = await docker('ps', '--all', '--quiet', '--filter', `label=berth.workspace=${id}`);
      const instance = container && (await docker('inspect', '--format', '{{index .Config.Labels "berth.controller"}}', container));
      if (container) await docker('rm', '--force', container).then(() => removePins(instance));
      await docker('volume', 'rm', '--force', ...['repo', 'home', 'docker', 'system'].map((v) => `berth-${id}-${v}`));
    }
  }
}
