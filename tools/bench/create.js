// The first output of a new workstation, task or sandbox, beside the least that the engine needs for a container's.
import assert from 'node:assert/strict';
import { setTimeout } from 'node:timers/promises';
import { outputOf } from '../../tests/e2e/support/code.js';
import { docker } from '../../tests/e2e/support/host.js';
import { ownMemoryKib } from '../../tests/e2e/support/processes.js';
import { engine, engineExec } from './support/engine.js';
import { megabytes, milliseconds, percentile, switches } from './support/measure.js';

const { BERTH_TEST_IMAGE, BERTH_TEST_SANDBOX_IMAGE } = process.env;
const ROUNDS = Number(process.env.BERTH_BENCH_ROUNDS ?? 15);
const IDLE_MS = 5000;

async function timeEngine() {
  const config = { Image: BERTH_TEST_IMAGE, Entrypoint: ['sleep', 'infinity'], HostConfig: { Privileged: true } };
  let id;
  const time = await milliseconds(async () => {
    ({ Id: id } = await engine('POST', '/containers/create', config));
    await engine('POST', `/containers/${id}/start`);
    await engineExec(id, 'echo up');
  });
  await engine('DELETE', `/containers/${id}?force=true`);
  return time;
}

// With no network, as the sandboxes have: that is the quicker way to run it.
const timeRun = (image, program, ...args) =>
  milliseconds(async () => assert.equal(await docker('run', '--rm', '--network=none', '--entrypoint', program, image, ...args), '42'));

async function timeCreation(session, name, limits) {
  const time = await milliseconds(() => session.finish('workspace_create', { name, ...limits }).then(() => session.in(name).sh('echo up')));
  await session.in(name).finish('workspace_destroy');
  return time;
}

const timeTask = (session) =>
  milliseconds(async () => assert.equal((await session.finish('task_run', { command: 'echo 42' })).stdout, '42\n'));

async function timeCode(session) {
  const time = await milliseconds(async () => assert.equal(await outputOf(session, 'python', 'print(42)'), '42\n'));
  await session.in('scratch').finish('workspace_stop');
  return time;
}

/** With the engine's shim, which is the parent of a container's first process. */
async function processesOf(spares) {
  const pids = { own: [], shims: [] };
  for (const { id } of Object.values(spares)) {
    const container = await docker('ps', '--quiet', '--filter', `label=berth.workspace=${id}`);
    const rows = (await docker('top', container, '-o', 'pid,ppid')).split('\n').slice(1).map((line) => line.trim().split(/\s+/));
    pids.own.push(...rows.map(([pid]) => pid));
    pids.shims.push(rows.find(([, parent]) => !pids.own.includes(parent))[1]);
  }
  return pids;
}

export default async function ({ newBerth, report }) {
  const berth = newBerth({ BERTH_SPARES: 'true', BERTH_SCRATCH_IMAGE: BERTH_TEST_SANDBOX_IMAGE });
  const session = await berth.connect({ transport: 'stdio' });
  const cold = await newBerth({ BERTH_SPARES: 'false' }).connect({ transport: 'stdio' });
  const spares = async () => JSON.parse(await berth.output('call', 'admin_spares'));
  const works = {
    spare: (round) => timeCreation(session, `spare-${round}`),
    limited: (round) => timeCreation(session, `limited-${round}`, { memory: '1g', cpus: 1 }),
    task: () => timeTask(session),
    code: () => timeCode(session),
    cold: (round) => timeCreation(cold, `cold-${round}`),
    engine: timeEngine,
    shell: () => timeRun(BERTH_TEST_IMAGE, 'bash', '-c', 'echo 42'),
    python: () => timeRun(BERTH_TEST_SANDBOX_IMAGE, 'python3', '-c', 'print(42)'),
  };
  const times = Object.fromEntries(Object.keys(works).map((name) => [name, []]));

  await session.client.listTools();
  for (let round = 0; round <= ROUNDS; round++) {
    for (const [name, work] of Object.entries(works)) {
      await spares(); // so that nothing is measured while one is being made
      const time = await work(round);
      if (round > 0) times[name].push(time);
    }
  }
  const row = (work, ours, beside, reference, atMost) =>
    report({ work, ours: percentile(times[ours], 0.5), beside, reference: percentile(times[reference], 0.5), unit: 'ms', atMost });
  row('workspace_create to first output', 'spare', 'Engine create, start and one exec', 'engine', 0.1);
  row('The same with `memory` and `cpus`', 'limited', 'The same', 'engine');
  row('The same with no spare', 'cold', 'The same', 'engine', 1.2);
  row('task_run of `echo`', 'task', '`docker run --rm`', 'shell', 0.2);
  row('The first execute_code in Python', 'code', '`docker run --rm`', 'python', 0.2);

  const { own, shims } = await processesOf(await spares());
  await setTimeout(IDLE_MS);
  const before = switches(...own);
  await setTimeout(IDLE_MS);
  const shimMemory = (shims.reduce((sum, pid) => sum + ownMemoryKib(pid), 0) * 1024) / 1e6;
  report({ work: 'Memory (PSS) of the three spares', ours: megabytes('Pss', ...own), beside: "the engine's shims for them, unshared", reference: shimMemory, unit: 'MB' });
  report({ work: 'Their wake-ups in 5 s', ours: switches(...own) - before, beside: '', reference: 0, unit: '', never: true });
}
