// A real `docker system prune`, which takes an engine of its own.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { Berth } from '../e2e/support/berth.js';
import { Engine } from '../e2e/support/own-engine.js';

test('a stopped workspace has its system after docker system prune, even if its tag has moved on', async (t) => {
  const engine = new Engine('prune');
  await engine.open(process.env.BERTH_TEST_IMAGE);
  const berth = new Berth();
  t.after(() => berth.close().finally(() => engine.close()));
  const derive = async (mark) => {
    const container = await engine.docker('create', process.env.BERTH_TEST_IMAGE);
    await engine.docker('commit', '--change', `ENV MARK=${mark}`, container, 'mine');
  };

  await derive('first');
  const session = await berth.connect();
  await session.finish('workspace_create', { image: 'mine' });
  await session.sh('echo kept >/usr/local/note; rm /usr/bin/less');
  await session.finish('workspace_stop');
  await derive('second');

  await engine.docker('system', 'prune', '--force', '--volumes');
  assert.equal(await engine.docker('ps', '--all', '--quiet'), '');
  assert.equal(await session.sh('echo $MARK $(cat /usr/local/note); ls /usr/bin | grep -cx less || true'), 'first kept\n0');
});
