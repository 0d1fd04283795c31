// What a workstation costs the controller on Kubernetes, beside Docker. Only `B=kubernetes` runs it.
import { readFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { childrenOf } from '../../tests/e2e/support/processes.js';
import { Namespace } from '../../tests/kubernetes/support/cluster.js';
import { compare, megabytes, milliseconds, percentile } from './support/measure.js';

const WORKSTATIONS = 20;
const REST_MS = 6000;
const WATCH_SECONDS = 30;

const withChildren = (pid) => [pid, ...childrenOf(pid)];

function cpuMilliseconds(pid) {
  const ticks = (each) => readFileSync(`/proc/${each}/stat`, 'utf8').split(') ')[1].split(' ').slice(11, 13);
  return withChildren(pid).flatMap(ticks).reduce((sum, count) => sum + count * 10, 0);
}

async function measure(berth) {
  const session = await berth.connect({ transport: 'stdio' });
  const create = (name) => milliseconds(() => session.finish('workspace_create', { name }).then(() => session.in(name).sh('true')));
  const memory = () => setTimeout(REST_MS).then(() => megabytes('Pss', ...withChildren(berth.pid)));

  await create('first');
  const withOne = await memory();
  const creations = [];
  while (creations.length < WORKSTATIONS) creations.push(await create(`more-${creations.length}`));
  const added = ((await memory()) - withOne) / WORKSTATIONS;
  const before = cpuMilliseconds(berth.pid);
  await setTimeout(WATCH_SECONDS * 1000);
  const idle = (cpuMilliseconds(berth.pid) - before) / WATCH_SECONDS / (WORKSTATIONS + 1);
  const { exec } = await compare({ exec: () => session.in('first').sh('true') }, { pauseMs: 20, each: 10 });
  await berth.close();
  return [
    ["The controller's memory (PSS) for each workstation, with its helpers", added, 'MB'],
    ['Their CPU time each second, for an idle workstation', idle, 'ms'],
    ['workspace_create to first output', percentile(creations, 0.5), 'ms'],
    ['exec of `true`, 20 ms apart', exec.p50, 'ms'],
  ];
}

export default async function ({ newBerth, report }) {
  const namespace = await Namespace.create();
  const onDocker = await measure(newBerth());
  const rows = await measure(newBerth(namespace.settings)).finally(() => namespace.remove());
  rows.forEach(([work, ours, unit], i) => report({ work, ours, beside: 'on Docker', reference: onDocker[i][1], unit }));
}
