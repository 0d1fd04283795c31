// Ten times the jobs and audit entries. Two controllers, one of each size, take turns.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { output } from '../../tests/e2e/support/host.js';
import { berthProcesses } from './support/engine.js';
import { compare, megabytes } from './support/measure.js';

const REST_MS = 6000;
const times = (count, make) => Promise.all(Array.from({ length: count }, (_, i) => make(i)));

async function start(newBerth) {
  const berth = newBerth();
  const session = await berth.connect({ transport: 'stdio' });
  const container = await berth.container(await session.finish('workspace_create', { name: 'first' }));
  return { berth, session, first: session.in('first'), agent: (await berthProcesses(container)).agent };
}

/** Each grows a controller to `count`, and names the process whose memory that takes. */
const GROWTHS = {
  jobs: {
    sizes: [20, 200],
    holder: 'agent',
    grow: ({ first }, count) => times(count, () => first.exec('echo started; exec sleep 3000', { until_output: 'started' })),
  },
  'audit entries': {
    sizes: [10_000, 100_000],
    holder: 'controller',
    async grow({ berth, first }, count) {
      for (let made = 0; made < count; made += 100) await times(100, () => first.call('file_list'));
      await berth.output('audit', '--limit', '1'); // which commits them
      assert.ok((await output('sqlite3', [join(berth.dataDir, 'audit.db'), 'SELECT count(*) FROM audit'])) >= count);
    },
    also: { workspace_history: ({ first }) => first.call('workspace_history') },
  },
};

export default async function ({ newBerth, report }) {
  for (const [what, { sizes, holder, grow, also }] of Object.entries(GROWTHS)) {
    const sides = [await start(newBerth), await start(newBerth)];
    for (const [i, side] of sides.entries()) await grow(side, sizes[i]);
    const [few, many] = sizes.map((size) => size.toLocaleString('en'));
    const row = (work, [reference, ours], unit, atMost) => report({ work: `${work} with ${many} ${what}`, ours, beside: few, reference, unit, atMost });

    await setTimeout(REST_MS);
    const memory = sides.map(({ berth, agent }) => megabytes('Anonymous', holder === 'agent' ? agent : berth.pid));
    row(`The ${holder}'s own memory`, memory, 'MB', sizes[1] / sizes[0]);
    for (const [name, work] of Object.entries({ 'exec of `true`': ({ first }) => first.sh('true'), ...also })) {
      const results = await compare(sides.map((side) => () => work(side)), { rounds: 20 });
      row(name, Object.values(results).map(({ p50 }) => p50), 'ms', 1.2);
    }
    for (const { berth } of sides) await berth.close();
  }
}
