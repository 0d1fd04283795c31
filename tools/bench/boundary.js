// What the boundary costs: the default profile beside `privileged`, on the default image.
import { join } from 'node:path';
import { docker, output } from '../../tests/e2e/support/host.js';
import { compare, megabytes, milliseconds, percentile } from './support/measure.js';

const PROFILES = ['workstation', 'privileged'];
const CREATIONS = 15;
const beside = '`privileged`';

// Berth's own source, on the system layer, where the boundary costs the most.
const BUILD = `rm -rf /tmp/source; mkdir /tmp/source; cd /tmp/source; tar -xf /workspace/source.tar
  cc -O1 -D_GNU_SOURCE -I. -c $(grep -L 'include <nettle' lib/base/*.c)`;

const forBoth = (work) => Object.fromEntries(PROFILES.map((profile) => [profile, () => work(profile)]));

async function timeCreations(berth, session) {
  const times = { workstation: [], privileged: [] };
  for (let round = 0; round < CREATIONS; round++) {
    for (const profile of PROFILES) {
      const name = `${profile}-${round}`;
      const create = () => berth.output('workspace', 'create', name, '--profile', profile);
      times[profile].push(await milliseconds(() => create().then(() => session.in(name).sh('echo up'))));
      await session.in(name).finish('workspace_destroy');
    }
  }
  return Object.fromEntries(PROFILES.map((profile) => [profile, { p50: percentile(times[profile], 0.5) }]));
}

/** Of every process in the container but the shell that waits. */
async function memory(container, field) {
  const lines = (await docker('top', container, '-o', 'pid,comm')).split('\n').slice(1);
  return megabytes(field, ...lines.filter((line) => !/ bash$/.test(line)).map((line) => Number.parseInt(line, 10)));
}

export default async function ({ newBerth, report }) {
  const berth = newBerth({ BERTH_IMAGE: process.env.BERTH_TEST_FULL_IMAGE, BERTH_SPARES: 'false' });
  const session = await berth.connect({ transport: 'stdio' });
  const source = join(berth.root, 'source.tar');
  const row = (work, { workstation, privileged }, atMost) =>
    report({ work, ours: workstation.p50, beside, reference: privileged.p50, unit: 'ms', atMost });
  const containers = {};

  await output('tar', ['-cf', source, 'agent', 'controller', 'docs', 'init', 'lib', 'tests']);
  for (const profile of PROFILES) {
    containers[profile] = await berth.container(await berth.json('workspace', 'create', profile, '--profile', profile));
    await berth.output('cp', source, `${profile}:/workspace/`);
  }

  row('Behind the boundary: exec of `true`', await compare(forBoth((name) => session.in(name).exec('true')), { rounds: 40, each: 50 }), 1.05);
  row('Unpacking and compiling a source tree', await compare(forBoth((name) => session.in(name).sh(BUILD)), { rounds: 7, each: 1 }), 1.1);

  for (const [work, field] of [['Memory (PSS) of a workstation', 'Pss'], ['Of that, what workstations do not share', 'Pss_Anon']]) {
    const [ours, reference] = [await memory(containers.workstation, field), await memory(containers.privileged, field)];
    const oneMore = Number((1 + 1 / reference).toFixed(2));
    report({ work: `${work}, to be under 1 MB more`, ours, beside, reference, unit: 'MB', atMost: oneMore });
  }
  row('Creation to first output', await timeCreations(berth, session), 1.2);
}
