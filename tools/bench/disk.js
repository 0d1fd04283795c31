// How far the fastest writer gets past BERTH_DISK on a file system that has no quota, and what
// watching costs a command.
import assert from 'node:assert/strict';
import { compare } from './support/measure.js';

const MIB = 1 << 20;
const LIMIT_MIB = 256;
const ROUNDS = 5;
const FILES = 50_000;

const write = (name, mib) => `dd if=/dev/zero of=${name} bs=1M count=${mib} status=none`;
const WRITERS = {
  'one `dd`': write('big', 4 * LIMIT_MIB),
  'four at once': `for i in 1 2 3 4; do ${write('big$i', LIMIT_MIB)} & done; wait $!; failed=$?; wait; exit $failed`,
  '`fallocate`, 16 MiB at a time': 'for i in $(seq 64); do fallocate -l 16M big$i || exit; done',
};

async function worstOvershoot(session, command) {
  let worst = 0;
  for (let round = 0; round < ROUNDS; round++) {
    assert.equal((await session.finish('workspace_exec', { command })).cause, 'disk_full');
    const used = Number.parseInt(await session.sh('du -sB1 /workspace'), 10);
    worst = Math.max(worst, used / MIB - LIMIT_MIB);
    await session.sh('rm big*');
  }
  return worst;
}

export default async function ({ newBerth, report }) {
  const session = await newBerth({ BERTH_DISK: `${LIMIT_MIB}m` }).connect();
  const row = async (work, command) => report({
    work: `Written past \`BERTH_DISK\`, the most in ${ROUNDS} tries: ${work}`,
    ours: await worstOvershoot(session, command),
    beside: 'the limit',
    reference: LIMIT_MIB,
    unit: 'MiB',
  });

  const unwatched = await newBerth({ BERTH_DISK_RESERVE: '0' }).connect();
  const { ours, without } = await compare({ ours: () => session.sh('true'), without: () => unwatched.sh('true') }, { each: 20 });
  report({ work: '`true`, with a limit', ours: ours.p50, beside: 'no limit and no reserve', reference: without.p50, unit: 'ms', atMost: 1.05 });

  for (const [name, command] of Object.entries(WRITERS)) await row(name, command);
  await session.sh(`mkdir tree && cd tree && seq ${FILES} | split --lines 1 --suffix-length 4`);
  await row(`one \`dd\`, beside ${FILES.toLocaleString('en')} files`, WRITERS['one `dd`']);
}
