// The Dockerfile's own compile stage, which Compose and `make image` use.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { docker, output, run } from '../e2e/support/host.js';

test('with no bundle from the host, the image compiles one', async (t) => {
  const image = (await output('tools/image', ['slim', '--quiet'])).split('\n').at(-1);
  t.after(() => run('docker', ['image', 'rm', image]));
  const version = (name) => docker('run', '--rm', '--network', 'none', '--entrypoint', 'berth-agent', name, '--version');
  assert.equal(await version(image), await version(process.env.BERTH_TEST_IMAGE));
});
