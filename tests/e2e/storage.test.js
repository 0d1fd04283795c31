// A workspace's folders: when one goes missing, and when the profile changes under them.
import assert from 'node:assert/strict';
import { existsSync, renameSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { newBerth } from './support/berth.js';
import { docker, run } from './support/host.js';

const FOLDERS = { repo: '/workspace', home: '/home/agent', docker: '/var/lib/docker', system: 'its system' };

async function start(t, settings) {
  const berth = newBerth(settings, t);
  const session = await berth.connect();
  const status = await session.finish('workspace_create');
  await session.sh('echo work >note; echo home >~/note');
  return { berth, session, status, id: status.workspace.id };
}

/** All that a verb which must fail prints. */
async function failure(berth, ...args) {
  const { code, stdout, stderr } = await berth.cli(['workspace', ...args]);
  assert.equal(code, 1, stdout);
  return stdout + stderr;
}

const assertHas = (text, part) => assert.ok(text?.includes(part), `${text} lacks: ${part}`);

describe('storage', { concurrency: 2 }, () => {
  test('a folder that was moved is named by every reply, and never made again unasked', async (t) => {
    const { berth, session, status, id } = await start(t);
    const path = (name) => join(berth.dataDir, 'workspaces', id, name);
    const moveAway = (name) => renameSync(path(name), path('elsewhere'));
    const putBack = (name) => renameSync(path('elsewhere'), path(name));
    const words = (name) => `missing: ${FOLDERS[name]} should be the folder ${path(name)}. The owner must put that back`;

    moveAway('repo');
    assertHas((await session.call('workspace_status')).problem, words('repo'));
    assertHas((await session.finish('workspace_stop')).warning, words('repo'));
    putBack('repo');

    for (const name of Object.keys(FOLDERS)) {
      moveAway(name);
      assertHas(await session.refusal('workspace_exec', { command: 'true' }), words(name));
      assertHas(await session.refusal('workspace_recreate_runtime', { force: true }), words(name));
      for (const args of [['upgrade'], ['upgrade', '--dry-run']]) assertHas(await failure(berth, ...args), words(name));
      const { problem, notice } = await session.call('workspace_status');
      assertHas(problem, words(name));
      assert.equal(notice, 'It is stopped.');
      assert.equal((await run('docker', ['start', await berth.container(status)])).code, 1);
      assert.ok(!existsSync(path(name)));
      putBack(name);
    }

    moveAway('home');
    assertHas(await berth.output('workspace', 'destroy', 'default'), words('home'));
    assertHas(await failure(berth, 'restore', 'default'), '`berth workspace restore default --make-missing`');
    assert.ok(!existsSync(path('home')));
    await berth.output('workspace', 'restore', 'default', '--make-missing');
    assert.equal(await session.sh('cat note; test ! -e ~/note'), 'work');
  });

  test('a volume that was removed is named, also after a restart, until the owner asks for a new one', async (t) => {
    const { berth, session, status, id } = await start(t, { BERTH_STORAGE: 'volume' });
    const volume = `berth-${id}-repo`;
    await berth.output('stop');
    await docker('rm', '--force', await berth.container(status));
    await docker('volume', 'rm', volume);
    await berth.restart();

    const error = await session.refusal('workspace_exec', { command: 'true' });
    assertHas(error, `/workspace should be the Docker volume ${volume}. `);
    assertHas(error, '`berth workspace recreate default --make-missing`');
    assertHas(await failure(berth, 'recreate'), volume);
    assert.equal(await docker('volume', 'ls', '--quiet', '--filter', `name=${volume}`), '');

    await berth.output('workspace', 'recreate', '--make-missing');
    assert.equal(await session.sh('ls; cat ~/note'), 'home');
  });

  for (const BERTH_STORAGE of ['bind', 'volume']) {
    test(`files in ${BERTH_STORAGE} storage can be written after a switch to hardened, and back`, async (t) => {
      const { berth, session, status } = await start(t, { BERTH_STORAGE });
      const outside = join(berth.root, 'outside');
      writeFileSync(outside, '');
      await session.sh(`mkdir -m 700 private ~/.ssh; touch private/file ~/.ssh/config; ln -s ${outside} link; ln -s /absent broken`);
      await session.call('service_start', { name: 'last', command: 'trap "touch /workspace/private/late; exit" TERM; touch /tmp/up; sleep 600 & wait' });
      await session.sh('until [ -e /tmp/up ]; do sleep 0.01; done');

      // A recreation changes the profile, and so does making a runtime that has gone.
      if (BERTH_STORAGE === 'volume') await session.finish('workspace_stop');
      await berth.output('stop');
      berth.env.BERTH_PROFILE = 'hardened';
      if (BERTH_STORAGE === 'volume') await docker('rm', await berth.container(status));
      await berth.restart();
      if (BERTH_STORAGE === 'bind') await berth.output('workspace', 'upgrade');
      const writeAll = 'ls private/late >/dev/null && echo more | tee -a note ~/note private/{file,late,new} ~/.ssh/config >/dev/null && id -u';
      assert.equal(await session.sh(writeAll), '1000');
      assert.equal(statSync(outside).uid, 0);
      assert.match(await failure(berth, 'recreate', '--profile', 'workstation'), /allows only "hardened"/);

      await berth.output('stop');
      delete berth.env.BERTH_PROFILE;
      await berth.restart();
      await berth.output('workspace', 'recreate', '--profile', 'workstation');
      assert.equal(await session.sh(`${writeAll}; stat -c %u ~/.ssh/config; cat note`), '0\n0\nwork\nmore\nmore');
    });
  }
});
