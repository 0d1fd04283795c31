// A workspace of the controller in a guest, and what every platform must do with one.

import assert from 'node:assert/strict';

import { call } from '../../vm/support/calls.js';
import { quote } from '../../vm/support/vm.js';

export const MIB = 1 << 20;

export class Workspace {
  // `owner` runs scripts as the user of the controller: a guest, or anything with its sh().
  constructor(owner, name) {
    Object.assign(this, { owner, name });
  }

  static async create(owner, name, options = {}) {
    await call(owner, 'workspace_create', { name, ...options });
    return new Workspace(owner, name);
  }

  call(tool, args = {}) {
    return call(this.owner, tool, { workspace_id: this.name, ...args });
  }

  exec(command) {
    return this.call('workspace_exec', { command, wait_seconds: 280 });
  }

  // The trimmed output of commands that must all succeed.
  async sh(command) {
    const run = await this.exec(`set -e\n${command}`);
    assert.equal(run.exitCode, 0, `${command}\n${JSON.stringify(run)}`);
    return run.stdout.trim();
  }

  // As the owner sees it.
  async folder() {
    return `~/.local/share/berth/workspaces/${(await this.call('workspace_status')).workspace.id}`;
  }
}

export async function checkUndo(workspace) {
  const list = 'find tree -printf "%p %m %U %n %l\\n" | sort; cat tree/a/*';
  const before = await workspace.sh(`
    mkdir -p tree/a; echo één >tree/a/one; ln tree/a/one tree/a/two; ln -s one tree/a/link; chmod 640 tree/a/one
    ${list}`);
  const { changed } = await workspace.exec('rm -r tree/a; echo new >tree/new');
  assert.deepEqual([changed.deleted, changed.added], [3, 1]);
  await workspace.call('workspace_undo');
  assert.equal(await workspace.sh(list), before);
}

// Leaves the image `nested`, whose upper layer deletes a file of the lower.
export async function checkNestedDocker(workspace) {
  const driver = await workspace.sh(`
    tar -c -C / usr/bin/busybox etc/passwd | docker import - lower >/dev/null
    docker run --name step lower busybox rm /etc/passwd
    docker commit step nested >/dev/null
    docker info --format '{{.Driver}}'`);
  assert.equal(driver, 'overlay2');
}

export const RUN_NESTED = `docker run --rm --network none nested busybox sh -c ${quote('test ! -e /etc/passwd && echo nested')}`;
