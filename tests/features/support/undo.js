// For the tests of checkpoints: a workspace whose files the test can see from the host.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { join } from 'node:path';
import { docker, output, until } from '../../e2e/support/host.js';
import { describe, kill } from '../../e2e/support/processes.js';

/**
 * A plain copy of a folder, by path. Names and bytes are in latin1, which loses none. A file's
 * `linkedTo` is the first path that has its inode.
 */
export function copyOf(root) {
  const copy = new Map();
  const firstNames = new Map();
  const walk = (folder) => {
    const real = (path) => Buffer.from(`${root}/${path}`, 'latin1');
    for (const name of fs.readdirSync(real(folder), 'latin1').sort()) {
      const path = folder + name;
      const st = fs.lstatSync(real(path), { bigint: true });
      const entry = { mode: st.mode.toString(8), owner: `${st.uid}:${st.gid}` };
      if (st.isSocket()) continue;
      copy.set(path, entry);
      if (st.isDirectory()) walk(`${path}/`);
      if (st.isSymbolicLink()) Object.assign(entry, { target: fs.readlinkSync(real(path), 'latin1'), mtime: st.mtimeNs });
      if (!st.isFile()) continue;
      if (!firstNames.has(st.ino)) firstNames.set(st.ino, path);
      Object.assign(entry, { bytes: fs.readFileSync(real(path), 'latin1'), mtime: st.mtimeNs, linkedTo: firstNames.get(st.ino) });
    }
  };
  walk('');
  return copy;
}

/** The paths at which two copies differ, in anything but the fields that are `ignored`. */
export function differences(one, other, ignored = []) {
  const same = (a, b) => a && b && Object.keys({ ...a, ...b }).every((key) => ignored.includes(key) || a[key] === b[key]);
  return [...new Set([...one.keys(), ...other.keys()])].filter((path) => !same(one.get(path), other.get(path)));
}

export function assertSameCopy(actual, expected, { ignored, message = '' } = {}) {
  const brief = (entry) => entry && { ...entry, bytes: entry.bytes && `${entry.bytes.length}: ${entry.bytes.slice(0, 40)}` };
  const wrong = differences(actual, expected, ignored).map((path) => [path, brief(actual.get(path)), brief(expected.get(path))]);
  assert.equal(wrong.length, 0, wrong.length ? `${message}: [path, is, should be] ${JSON.stringify(wrong.slice(0, 5), (_, v) => (typeof v === 'bigint' ? `${v}` : v))}` : undefined);
}

export class Workspace {
  static async create(berth, name, args = {}) {
    const client = await berth.connect({ transport: 'stdio' });
    const status = await client.finish('workspace_create', { name, ...args });
    const { id } = status.workspace;
    return Object.assign(new Workspace(), {
      berth,
      name,
      status,
      session: client.in(name),
      folder: join(berth.dataDir, 'workspaces', id, 'repo'),
      store: join(berth.dataDir, 'checkpoints', `${id}.db`),
    });
  }

  sh(command) {
    return this.session.sh(command);
  }

  /** The `changed` of a command that must succeed. */
  async changed(command) {
    const run = await this.session.finish('workspace_exec', { command });
    assert.equal(run.exitCode, 0, JSON.stringify(run));
    return run.changed;
  }

  changes(args) {
    return this.session.finish('workspace_changes', args);
  }

  undo(args) {
    return this.session.finish('workspace_undo', args);
  }

  /** The latest checkpoint, once all that has happened is in it. */
  async latest() {
    return until(async () => {
      const { checkpoints, note } = await this.changes({ limit: 1 });
      assert.doesNotMatch(note ?? '', /not saved/);
      return !note && checkpoints.at(-1);
    });
  }

  copy() {
    return copyOf(this.folder);
  }

  async agent() {
    const lines = (await docker('top', await this.berth.container(this.status), '-o', 'pid,args')).split('\n');
    return describe(Number.parseInt(lines.find((line) => /berth-agent serve/.test(line)), 10));
  }

  async killAgent() {
    await kill(await until(() => this.agent()), () => true);
  }

  /** Runs SQL on its store, which the controller closes soon after each use. */
  sql(statements) {
    return output('sqlite3', ['-cmd', '.timeout 60000', this.store, statements]);
  }
}
