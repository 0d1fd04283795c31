// An ext4 file system in a sparse file, which a test may fill.
import fs from 'node:fs';
import { join } from 'node:path';
import { output } from '../../e2e/support/host.js';

export async function mountSmallDisk(folder, { size = '1G', inodes = 65536 } = {}) {
  const image = `${folder}.img`;
  const ballast = join(folder, 'ballast');
  fs.mkdirSync(folder, { recursive: true });
  await output('mke2fs', ['-q', '-t', 'ext4', '-m', '0', '-N', String(inodes), image, size]);
  await output('mount', ['-o', 'loop,noinit_itable', image, folder]);
  fs.rmSync(image);

  const figures = () => fs.statfsSync(folder);
  const free = () => figures().bavail * figures().bsize;
  return {
    free,
    freeInodes: () => figures().ffree,
    /** Something else on the host takes all but this many bytes. */
    leave: (bytes) => {
      const taken = fs.statSync(ballast, { throwIfNoEntry: false })?.size ?? 0;
      return output('fallocate', ['-l', String(taken + free() - bytes), ballast]);
    },
    leaveInodes: (count) => {
      fs.mkdirSync(ballast);
      for (let left = figures().ffree; left > count; left--) fs.writeFileSync(join(ballast, String(left)), '');
    },
    release: () => fs.rmSync(ballast, { recursive: true, force: true }),
    remove: () => output('umount', ['--lazy', folder]),
  };
}
