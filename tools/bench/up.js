// `make up` on a clean machine, beside the released commit's on another. Each is a container with
// Debian, git, make and sudo: no compiler or its cache, no Docker and no image. A quarter of an hour.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, rmSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { output } from '../../tests/e2e/support/host.js';
import { Machine, prepareMachines, shared } from '../../tests/install/support/machine.js';

const [, RELEASED] = /^RELEASED_COMMIT=(\w+)/m.exec(readFileSync('tools/test', 'utf8'));

// Where no registry answers or a proxy has its own authority, the machines need what this one has.
const SHARE = `git archive --prefix=released/ "$1" | tar -x -C "$0"
  mkdir "$0/bin"; if command -v micromamba; then cp -L "$(command -v micromamba)" "$0/bin"; fi
  if [ -n "$SSL_CERT_FILE" ]; then cp "$SSL_CERT_FILE" "$0/ca.pem"; fi`;
const SETTINGS = `unset BERTH_IMAGE; PATH=$PATH:/shared/bin; export BERTH_DISK_RESERVE=1m
  if [ -e /shared/ca.pem ]; then export SSL_CERT_FILE=/shared/ca.pem; fi`;

/** Runs `work` with a stand-in for a test's context, and then what that was given to do after. */
async function withCleanups(work) {
  const cleanups = [];
  try {
    return await work({ after: (cleanup) => cleanups.unshift(cleanup) });
  } finally {
    for (const cleanup of cleanups) await cleanup();
  }
}

/** Seconds until the demonstration's first command has answered, `make up` has ended, and Java runs. */
async function timeUp(t, sources) {
  const machine = await Machine.boot(t, { options: ['--volume=/var/lib/berth-engine'], last: 'su --login user --command "make -C berth down"' });
  await machine.freeCgroups();
  await machine.sh(`cp -r /shared/${sources} berth`);

  const began = performance.now();
  const seconds = () => (performance.now() - began) / 1000;
  const up = spawn('docker', machine.login(`${SETTINGS}; make -C berth up 2>&1`), { stdio: ['ignore', 'pipe', 'inherit'] });
  const closed = once(up, 'close');
  let first;
  for await (const line of createInterface(up.stdout)) {
    if (line.startsWith('uid=0(root)')) first ??= seconds();
    console.error(`${seconds().toFixed().padStart(4)} s  ${line}`);
  }
  assert.deepEqual([(await closed)[0], typeof first], [0, 'number']);
  const ended = seconds();
  assert.match(await machine.sh(`${SETTINGS}; berth/build/berth exec default 'javac -version'`), /^javac 21/m);
  return { first, ended, whole: seconds() };
}

export default function ({ report }) {
  return withCleanups(async (t) => {
    const engine = process.env.DOCKER_HOST;
    t.after(() => rmSync(shared, { recursive: true, force: true }));
    t.after(() => (process.env.DOCKER_HOST = engine));
    await prepareMachines('up', t);
    await output('sh', ['-ec', SHARE, shared, RELEASED]);

    const ours = await withCleanups((each) => timeUp(each, 'berth'));
    const released = await withCleanups((each) => timeUp(each, 'released'));
    for (const [moment, work, atMost] of [
      ['first', '`make up`, to the first command', 0.5],
      ['ended', '`make up`, to its end'],
      ['whole', '`make up`, until Java runs'],
    ]) {
      report({ work, ours: ours[moment], beside: 'that of 0.1.0', reference: released[moment], unit: 's', atMost });
    }
  });
}
