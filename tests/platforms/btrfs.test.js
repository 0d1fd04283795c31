// The data folder is a subvolume of its own, as home folders are on Fedora and openSUSE.

import { testFileSystem } from './support/file-system.js';

testFileSystem(process.env.BERTH_TEST_SMALL_GUEST, 'btrfs', {
  mountOptions: 'defaults',
  makeFolder: 'btrfs subvolume create',
  limitedBy: 'watching',
});
