// The soak's data folder: a tmpfs in a mount namespace of its own, which it can make full in an instant.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { output, run, until } from '../e2e/support/host.js';

const SIZE = '4g';

export const hasOwnMounts = () => fs.readlinkSync('/proc/self/ns/mnt') !== fs.readlinkSync(`/proc/${process.ppid}/ns/mnt`);

export class Disk {
  async open(folder) {
    assert.ok(hasOwnMounts(), 'the soak needs a mount namespace of its own');
    this.folder = folder;
    fs.mkdirSync(folder);
    await output('mount', ['-t', 'tmpfs', '-o', `size=${SIZE},mode=0700`, 'soak', folder]);
    return this;
  }

  /** Shrinks it to what is in use and `spare` bytes. That is refused if more is in use by then. */
  fill(spare) {
    return until(async () => {
      const { blocks, bfree, bsize } = fs.statfsSync(this.folder);
      return (await this.#resize((blocks - bfree) * bsize + spare)).code === 0;
    });
  }

  async release() {
    assert.equal((await this.#resize(SIZE)).code, 0);
  }

  #resize(size) {
    return run('mount', ['-o', `remount,size=${size}`, this.folder]);
  }

  close() {
    return output('umount', ['--lazy', this.folder]);
  }
}
