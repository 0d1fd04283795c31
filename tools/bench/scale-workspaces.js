// One controller as it grows to many workspaces, some of them running. BERTH_BENCH_WORKSPACES and
// BERTH_BENCH_RUNNING choose how many; it is measured at a tenth of each, and at the whole.
import assert from 'node:assert/strict';
import { setTimeout } from 'node:timers/promises';
import { compare, megabytes, milliseconds, percentile } from './support/measure.js';

const WORKSPACES = Number(process.env.BERTH_BENCH_WORKSPACES ?? 100);
const RUNNING = Number(process.env.BERTH_BENCH_RUNNING ?? WORKSPACES);
const GROWTH = 10;
const CREATIONS_AT_ONCE = 4;
const STARTS = 3;
const REST_MS = 6000;

const runningAmong = (count) => Math.floor((count * RUNNING) / WORKSPACES);

/** Makes the workspaces after number `made`, up to `count`. The newest is left running. */
export async function grow(berth, made, count) {
  const session = await berth.connect({ transport: 'stdio' });
  const keepMaking = async () => {
    while (made < count) {
      const number = ++made;
      await session.finish('workspace_create', { name: `w${number}` });
      if (runningAmong(number) === runningAmong(number - 1)) await session.in(`w${number}`).finish('workspace_stop');
    }
  };
  await Promise.all(Array.from({ length: CREATIONS_AT_ONCE }, keepMaking));
}

async function status(berth, count) {
  const { workspaces } = await berth.json('status');
  assert.equal(workspaces.length, count);
  assert.equal(workspaces.filter(({ agentVersion }) => agentVersion).length, runningAmong(count));
}

/** The newest workspace is the one that a search from the oldest would reach last. */
export async function measure(berth, count) {
  const session = await berth.connect({ transport: 'stdio' });
  const figures = {};

  await setTimeout(REST_MS);
  const memory = megabytes('Anonymous', berth.pid);
  const times = await compare({
    '`workspace_list`': async () => assert.equal((await session.call('workspace_list')).length, count),
    '`workspace_status`': () => session.in(`w${count}`).call('workspace_status'),
    '`berth status`': () => status(berth, count),
  }, { rounds: 5, each: 1 });
  for (const [work, { p50 }] of Object.entries(times)) figures[work] = p50;

  const starts = { "The controller's start, to a command's end": [], 'The same, until every workstation has answered': [] };
  for (let round = 0; round < STARTS; round++) {
    await berth.output('stop');
    const first = await milliseconds(() => berth.output('call', 'workspace_exec', JSON.stringify({ workspace_id: `w${count}`, command: 'true' })));
    const rest = await milliseconds(() => status(berth, count));
    Object.values(starts).forEach((samples, i) => samples.push(first + i * rest));
  }
  for (const [work, samples] of Object.entries(starts)) figures[work] = percentile(samples, 0.5);
  await berth.start();
  return { figures, memory };
}

/** Takes turns with a controller that has one workspace. */
export async function compareCalls(berth, count, lone) {
  const [ours, one] = [await berth.connect({ transport: 'stdio' }), await lone.connect({ transport: 'stdio' })];
  await one.finish('workspace_create', { name: 'w1' });
  await setTimeout(REST_MS);
  return compare({ ours: () => ours.in(`w${count}`).sh('true'), one: () => one.in('w1').sh('true') }, { rounds: 20, each: 50 });
}

export default async function ({ newBerth, report }) {
  const berth = newBerth();
  const few = WORKSPACES / GROWTH;
  const among = (count) => `${count.toLocaleString('en')} workspaces, ${runningAmong(count)} running`;
  const row = (work, ours, reference, unit) =>
    report({ work: `${work}, with ${among(WORKSPACES)}`, ours, beside: among(few), reference, unit, atMost: GROWTH });

  assert.ok(Number.isInteger(few) && RUNNING % GROWTH === 0 && RUNNING > 0 && RUNNING <= WORKSPACES,
    `BERTH_BENCH_WORKSPACES and BERTH_BENCH_RUNNING must be multiples of ${GROWTH}, and the second no larger than the first`);
  await grow(berth, 0, few);
  const small = await measure(berth, few);
  await grow(berth, few, WORKSPACES);
  const large = await measure(berth, WORKSPACES);

  const { ours, one } = await compareCalls(berth, WORKSPACES, newBerth());
  report({ work: `exec of \`true\`, with ${among(WORKSPACES)}`, ours: ours.p50, beside: 'one', reference: one.p50, unit: 'ms', atMost: 1.2 });
  for (const work of Object.keys(large.figures)) row(work, large.figures[work], small.figures[work], 'ms');
  row("The controller's own memory", large.memory, small.memory, 'MB');
}
