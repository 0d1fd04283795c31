// Forks in a cluster, and archives between it and Docker.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { importBusybox, removeImages } from '../boundary/support/images.js';
import { newBerth } from '../e2e/support/berth.js';
import { output, until } from '../e2e/support/host.js';
import { CHANGED_BUSYBOX, CHANGE_BUSYBOX, SHOW_BUSYBOX } from '../features/support/copies.js';
import { start } from './support/cluster.js';

describe('copies in a cluster', { concurrency: 2 }, () => {
  test('an archive goes from Docker to the cluster and back, and a fork leaves its source at work', async (t) => {
    const { namespace, berth, session } = await start(t);
    const laptop = newBerth({}, t);
    const [image, file] = [`berth-copy:${namespace.name}`, join(laptop.root, 'shop.tar')];
    const images = [await importBusybox(laptop.root, image)];
    t.after(() => removeImages(...images));
    await laptop.json('workspace', 'create', 'shop', '--image', image);
    await laptop.output('exec', 'shop', CHANGE_BUSYBOX);
    await laptop.output('workspace', 'save', 'shop', file);

    // The node has only a later image of that name.
    images.push(await importBusybox(laptop.root, image, { script: 'touch later' }));
    await output('tools/cluster', ['load', image]);
    assert.match(await berth.output('workspace', 'load', file), /has the archive's copy/);
    const { jobId } = await session.in('shop').exec('read -r word; echo $word', { tty: true, wait_seconds: 0 });
    await session.finish('workspace_create', { fork_of: 'shop' });
    assert.equal(await session.in('shop-fork').sh(`set -e; ${SHOW_BUSYBOX}; test ! -e /later`), CHANGED_BUSYBOX);
    assert.equal((await session.finish('job_input', { job_id: jobId, text: 'still\n' })).exitCode, 0);

    await session.finish('workspace_create', { name: 'later', image });
    await session.in('later').sh(CHANGE_BUSYBOX);
    assert.match(await berth.output('workspace', 'save', 'later', file, '--force'), /The image is not in the archive/);
    for (const machine of [berth, laptop]) {
      assert.equal((await machine.json('workspace', 'load', file, '--name', 'back')).notes, undefined);
      assert.equal(await machine.output('exec', 'back', `set -e; ${SHOW_BUSYBOX}; test -e /later`), CHANGED_BUSYBOX);
    }
    await until(async () => (await namespace.list('pods')).length === 4, 'no helper is left');
  });

  test('a hardened workspace is forked where no root is admitted', async (t) => {
    const { namespace, session } = await start(t, { BERTH_PROFILE: 'hardened', BERTH_FENCE: 'false' });
    await namespace.enforce('restricted');
    await session.sh('mkdir -m 700 private; echo work >private/note; ln private/note same');
    await session.finish('workspace_create', { fork_of: 'default' });
    assert.equal(await session.in('default-fork').sh('echo more >>same; cat private/note'), 'work\nmore');
  });
});
