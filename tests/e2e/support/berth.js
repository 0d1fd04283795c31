// A controller of a test's own: its own data folder and port, on the shared test engine.
import assert from 'node:assert/strict';
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after } from 'node:test';
import { docker, output, run } from './host.js';
import { describe, kill } from './processes.js';
import { Session } from './session.js';

/** Makes an image named "tiny" in a workstation's own Docker, with no registry. */
export const IMPORT_TINY_IMAGE = `mkdir -p /tmp/tiny/bin && cp /bin/busybox /tmp/tiny/bin/ &&
  chroot /tmp/tiny /bin/busybox --install /bin && tar -C /tmp/tiny -c . | docker import - tiny`;

/** The tags by which a controller keeps its workspaces' images. */
export async function pinsOf(instance) {
  const tags = await docker('images', '--format', '{{.Repository}}:{{.Tag}}', `berth-pinned:${instance}-*`);
  return tags.split('\n').filter((tag) => tag.startsWith(`berth-pinned:${instance}-`));
}

export async function removePins(instance) {
  const pins = await pinsOf(instance);
  if (pins.length) await run('docker', ['image', 'rm', ...pins]);
}

export class Berth {
  /** `settings` are environment variables; undefined removes one. Nothing runs until it is used. */
  constructor(settings = {}) {
    this.root = mkdtempSync(join(tmpdir(), 'berth-'));
    this.program = join(process.env.BERTH_TEST_BIN, 'berth');
    this.env = {
      ...process.env,
      BERTH_DATA_DIR: join(this.root, 'data'),
      BERTH_INPUT_DIR: join(this.root, 'input'),
      BERTH_OUTPUT_DIR: join(this.root, 'output'),
      BERTH_IMAGE: process.env.BERTH_TEST_IMAGE,
      BERTH_PORT: '0',
      ...settings,
    };
    this.dataDir = this.env.BERTH_DATA_DIR;
    this.sessions = [];
    mkdirSync(join(this.root, 'input'));
  }

  /** Resolves to { code, stdout, stderr }. `options.env` adds to the settings. */
  cli(args, options = {}) {
    return run(this.program, args, { ...options, env: { ...this.env, ...options.env } });
  }

  /** The trimmed output of a verb that must succeed. */
  output(...args) {
    return output(this.program, args, { env: this.env });
  }

  async json(...args) {
    return JSON.parse(await this.output(...args, '--json'));
  }

  /** Starts the daemon if it is not running, and sets url, endpoint, token and pid. */
  async start() {
    const status = JSON.parse(await this.output('call', 'controller_status'));
    const { url, endpoint, token, pid } = status;
    Object.assign(this, { url, endpoint, token, pid });
    return this;
  }

  /** Starts a daemon again on the port that it had. */
  async restart() {
    this.env.BERTH_PORT = new URL(this.endpoint).port;
    return this.start();
  }

  async kill() {
    const { pid } = await this.json('status');
    await kill(describe(pid), () => true);
  }

  async connect({ transport = 'http', era = 'modern', args = [] } = {}) {
    if (!this.url) await this.start();
    const env = Object.fromEntries(Object.entries(this.env).filter(([, value]) => value));
    const server =
      transport === 'http'
        ? { url: this.endpoint, headers: { Authorization: `Bearer ${this.token}` } }
        : { command: this.program, args: ['stdio', ...args], env };
    const session = await Session.connect(server, era);
    this.sessions.push(session);
    return session;
  }

  /** The id of a workspace's container, from the result of workspace_status or workspace_create. */
  async container(status) {
    const filter = `label=berth.workspace=${status.workspace.id}`;
    const ids = await docker('ps', '--all', '--quiet', '--filter', filter);
    assert.match(ids, /^\w+$/, 'a workspace has one container');
    return ids;
  }

  /** What its runtimes are labelled with. */
  instance() {
    return output('sqlite3', ['-cmd', '.timeout 60000', join(this.dataDir, 'berth.db'), 'SELECT instance FROM controller']);
  }

  /** Stops the daemon in good order, so that it checks for leaks, and removes all that it made. */
  async close() {
    await Promise.all(this.sessions.splice(0).map((session) => session.close()));
    await this.cli(['stop']);
    const sql = "SELECT instance FROM controller; SELECT id FROM workspaces WHERE storage = 'volume'";
    const found = await run('sqlite3', [join(this.dataDir, 'berth.db'), sql]);
    const [instance, ...withVolumes] = found.stdout.split('\n').filter(Boolean);
    if (!instance) return;

    const filter = `label=berth.controller=${instance}`;
    const containers = await docker('ps', '--all', '--quiet', '--filter', filter);
    if (containers) await run('docker', ['rm', '--force', '--volumes', ...containers.split('\n')]);
    for (const id of withVolumes) {
      const names = ['repo', 'home', 'docker', 'system'].map((folder) => `berth-${id}-${folder}`);
      await docker('volume', 'rm', '--force', ...names);
    }
    await removePins(instance);
  }

  /** Closes it, and deletes its folders too. */
  async remove() {
    await this.close();
    rmSync(this.root, { recursive: true, force: true });
  }
}

/** A controller that is closed after the test `t`, or with no `t`, after the file's tests. */
export function newBerth(settings, t) {
  const berth = new Berth(settings);
  (t ? t.after.bind(t) : after)(() => berth.close());
  return berth;
}

/** For a file whose tests share one workstation: `const { session } = await newWorkstation()`. */
export async function newWorkstation(createArgs = {}, settings = {}) {
  const berth = newBerth(settings);
  const session = await berth.connect();
  const status = await session.finish('workspace_create', createArgs);
  return { berth, session, status, container: await berth.container(status) };
}
