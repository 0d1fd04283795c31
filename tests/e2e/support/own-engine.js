// An engine for one run alone, which it may kill or give a way out to the package mirror.
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import { fileURLToPath } from 'node:url';
import { docker, output, until } from './host.js';
import { allProcesses, describe, kill, procFile } from './processes.js';

const TOOL = fileURLToPath(new URL('../../../tools/engine', import.meta.url));
const CGROUPS = '/sys/fs/cgroup';

export const words = (text) => text.split(/\s+/).filter(Boolean);

function foldersBelow(path) {
  try {
    const names = fs.readdirSync(path, { withFileTypes: true }).filter((entry) => entry.isDirectory());
    return names.flatMap(({ name }) => [name, ...foldersBelow(`${path}/${name}`).map((rest) => `${name}/${rest}`)]);
  } catch {
    return [];
  }
}

export class Engine {
  #lock = net.createServer().unref();

  /** With `data`, it keeps its images in that folder. */
  constructor(name, { online = false, data = '' } = {}) {
    Object.assign(this, { name, online, data });
    this.group = `berth-engine-${name}`;
    this.folder = `/run/${this.group}`;
    this.host = `unix://${this.folder}/docker.sock`;
  }

  /** Starts it afresh, with `image` from the current engine, and points DOCKER_HOST at it. */
  async open(image) {
    const source = process.env.DOCKER_HOST;
    const id = await docker('image', 'inspect', '--format', '{{.Id}}', image);

    // The kernel frees an abstract socket's name however its holder ends.
    const take = () => once(this.#lock.listen(`\0${this.group}`), 'listening').then(() => true, () => false);
    await until(take, `no other run uses the engine ${this.name}`);
    await this.#tool('stop');
    await this.start();
    process.env.DOCKER_HOST = this.host;
    const listed = async (...args) => [...new Set(words(await this.docker(...args, '--quiet', '--no-trunc')))];
    const [containers, images] = [await listed('ps', '--all'), await listed('images')];
    if (containers.length) await this.docker('rm', '--force', ...containers);
    await this.docker('volume', 'prune', '--all', '--force');

    const copy = 'docker --host "$1" save "$0" | docker --host "$2" load';
    if (images.includes(id)) await this.docker('tag', id, image);
    else await output('bash', ['-o', 'pipefail', '-c', copy, image, source, this.host]);
    for (const older of images) if (older !== id) await this.docker('rmi', '--force', older);
  }

  docker(...args) {
    return docker('--host', this.host, ...args);
  }

  async close() {
    await this.#tool('stop');
    this.#lock.close();
  }

  #tool(...args) {
    return output(TOOL, ['--name', this.name, ...args], { env: { ...process.env, ENGINE_DATA: this.data } });
  }

  start() {
    return this.#tool('start', ...(this.online ? [] : ['--offline']));
  }

  /** `daemon` is dockerd or containerd. */
  find(daemon) {
    return describe(Number(fs.readFileSync(`${this.folder}/${daemon}.pid`, 'utf8')));
  }

  isDaemon({ name, command }) {
    return ['dockerd', 'containerd'].includes(name) && command.includes(` ${this.folder}/`);
  }

  kill(daemon) {
    return kill(this.find(daemon), (victim) => this.isDaemon(victim));
  }

  /** The id of the container of this engine that a process is in, at whatever depth. */
  containerOf(pid) {
    return new RegExp(`:/${this.group}/([\\da-f]{64})`).exec(procFile(pid, 'cgroup'))?.[1];
  }

  /** Each with its `container`. A zombie has left its cgroup, so its parent speaks for it. */
  processesInside() {
    return allProcesses()
      .map((each) => ({ ...each, container: this.containerOf(each.zombie ? each.parent : each.pid) }))
      .filter(({ container }) => container);
  }

  /** The top of each hierarchy that has its containers: one on cgroup v2, several on v1. */
  cgroupRoots() {
    const hierarchies = fs.readdirSync(CGROUPS, { withFileTypes: true }).filter((entry) => entry.isDirectory());
    return ['.', ...hierarchies.map(({ name }) => name)]
      .map((name) => `${CGROUPS}/${name}/${this.group}`)
      .filter(fs.existsSync);
  }

  cgroups() {
    return [...new Set(this.cgroupRoots().flatMap(foldersBelow))];
  }
}
