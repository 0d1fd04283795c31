import { testFileSystem } from './support/file-system.js';

testFileSystem(process.env.BERTH_TEST_SMALL_GUEST, 'xfs', {
  mountOptions: 'prjquota',
  makeFolder: 'mkdir',
  limitedBy: 'quota',
});
