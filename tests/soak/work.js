// What the soak does in its workstations. Each kind checks its replies, and notes what must last.
// Work that a kill is to interrupt calls `trip(ms)` when it is under way, and the kill lands within that time.
import assert from 'node:assert/strict';
import { docker } from '../e2e/support/host.js';
import { Interrupted } from './station.js';

const FILES_EACH = 8;
const FILE_LINES_MAX = 2000;
const CALLS_BEFORE_KILL_MAX = 6;
export const SERVICE_PORT = 8000;
/** The status of a job that could not append to the log. */
export const EXIT_NO_ROOM = 2;

/** A worker has files of its own, so no two changes to one overlap. */
function pickFile({ station, random, id, paths }) {
  const slot = random.below(FILES_EACH);
  // An interrupted change may yet land, so its file is left for the final check.
  if (!paths[slot] || station.files.get(paths[slot]).length > 1) {
    paths[slot] = `files/${id}-${station.files.size}`;
    station.files.set(paths[slot], [undefined]);
  }
  return [paths[slot], station.files.get(paths[slot])[0]];
}

async function change(station, tool, args, content) {
  station.files.get(args.path).push(content);
  await station.call(tool, args);
  station.files.set(args.path, [content]);
}

function write(worker) {
  const [path] = pickFile(worker);
  const content = `${worker.token()}\n${'filler\n'.repeat(worker.random.below(FILE_LINES_MAX))}`;
  return change(worker.station, 'file_write', { path, content }, content);
}

function edit(worker) {
  const [path, old] = pickFile(worker);
  if (!old) return write(worker);
  const args = { path, new_text: worker.token(), old_text: old.split('\n')[0] };
  return change(worker.station, 'file_edit', args, old.replace(args.old_text, args.new_text));
}

async function read(worker) {
  const [path, expected] = pickFile(worker);
  if (!expected) return write(worker);
  const { content } = await worker.station.call('file_read', { path });
  assert.ok(content === expected, `lost write: ${worker.station.name} ${path}`);
}

/** Runs `script`, then appends to the log and exits with a status that nothing else would give. */
export async function runJob({ station, random, token }, script, args = {}) {
  const [mark, code] = [token(), 3 + random.below(100)];
  const [died, wasShort] = [station.watch('death'), station.watch('shortage')];
  const command = `${script}; (echo " ${mark}" >>log) || exit ${EXIT_NO_ROOM}; exit ${code}`;
  const run = await station.finish(await station.call('workspace_exec', { command, ...args }));
  // A workstation that shuts down ends its jobs with SIGTERM, and what is left with SIGKILL.
  const cutShort = run.exitCode === { lost: null, 'signal:SIGTERM': 143, 'signal:SIGKILL': 137 }[run.cause];

  if (cutShort && died()) return station.soak.count('jobs cut short');
  if (run.exitCode === EXIT_NO_ROOM && wasShort()) return station.soak.count('jobs that had no room');
  const isPlain = !run.cause || (run.cause === 'disk_full' && wasShort());
  assert.ok(run.exitCode === code && isPlain, `false exit: ${station.name} ${command}: ${JSON.stringify(run)}`);
  station.appended.add(mark);
  return run;
}

async function stop({ station, token }) {
  const died = station.watch('death');
  const command = `setsid sleep 600 & echo ${token()}; wait`;
  const { jobId } = await station.call('workspace_exec', { command, until_output: 'x' });
  const run = await station.finish(await station.call('job_stop', { job_id: jobId }));
  assert.ok(run.cause === 'stopped' || (run.cause && died()), `false exit: ${JSON.stringify(run)}`);
}

async function browse({ station }) {
  const disturbed = station.watch('outage');
  const { url } = await station.call('port_expose', { port: SERVICE_PORT, host_port: 0 });
  if (disturbed()) return; // the port may be someone else's by now
  const page = await fetch(`${url}/page`).then((response) => response.text()).catch(String);
  assert.ok(page === station.name || disturbed(), `failed call: ${station.name} serves ${page}`);
}

/** The outcome is Docker's own, and is an error if its daemon is killed meanwhile. */
const useDocker = (worker) =>
  worker.station.hasDocker ? runJob(worker, 'docker exec resident true') : read(worker);

export const STEADY = [
  [250, read],
  [100, write],
  [50, edit],
  [200, (worker) => runJob(worker, 'true')],
  [10, (worker) => runJob(worker, 'seq 50000')],
  [10, (worker) => runJob(worker, 'tty', { tty: true })],
  [20, (worker) => runJob(worker, `sleep 0.0${worker.random.below(10)}`, { wait_seconds: 0 })],
  [10, stop],
  [10, browse],
  [10, ({ station }) => station.call('file_list', { path: '/etc' })],
  [5, ({ station, token }) => station.call('file_search', { path: '/opt/berth/drivers', query: token() })],
  [2, ({ station }) => station.call('workspace_status')],
  [2, ({ station }) => station.call('workspace_history')],
  [3, useDocker],
];

/** Keeps all of a station's workers busy, and lets the kill land among their calls. */
export async function mixed({ soak, station, random, trip }) {
  await soak.keepBusy([station], random.below(CALLS_BEFORE_KILL_MAX / 2));
  const calls = soak.keepBusy([station], CALLS_BEFORE_KILL_MAX / 2);
  trip(8);
  await calls;
}

/** A job that is itself the victim. Its result must say so. */
export async function doomed({ station, token, trip }) {
  const [died, command] = [station.watch('death'), `sleep 600.${token().slice(1, -1)}`];
  const running = station.call('workspace_exec', { command });
  station.doomed = command;
  trip(10);
  const run = await station.finish(await running);
  assert.ok((run.exitCode === 137 && run.cause === 'signal:SIGKILL') || (run.cause && died()), `false exit: ${station.name} ${command}: ${JSON.stringify(run)}`);
}

export const answers = ({ station }) => station.sh('true');

/** Its service and its container are back. */
export function serves({ station }) {
  const service = `until busybox wget -qO- http://127.0.0.1:${SERVICE_PORT}/page; do sleep 0.05; done`;
  const container = 'until docker exec resident true; do sleep 0.2; done';
  return station.sh(station.hasDocker ? `${service}; ${container}` : service, { timeout_seconds: 150 });
}

/** A workspace's whole life. What an outage interrupts is tried again, as a client would. */
export async function visit({ soak, station, random, token, trip }) {
  const guest = station.guest(token());
  const isListed = async () => (await guest.call('workspace_list', { workspace_id: undefined })).some(({ name }) => name === guest.name);
  const steps = [
    () => guest.call('workspace_create', { workspace_id: undefined, name: guest.name }),
    () => guest.call('file_write', { path: 'note', content: guest.name }),
    () => guest.call('workspace_recreate_runtime', { force: true }),
    async () => assert.equal(await guest.sh('cat note'), guest.name, `lost write: ${guest.name} note`),
    async () => (await isListed()) && guest.call('workspace_destroy'),
  ];
  const interrupted = random.one([0, 2, 4]);
  for (const [index, step] of steps.entries()) {
    if (index === interrupted) trip(600);
    await soak.insist(step);
  }
}

/** The same, with the kill as it is made from a spare, whose container becomes `station.spare`. */
export async function takeSpare(actor) {
  const { soak, station, trip } = actor;
  const { workstation } = await soak.spares((args) => station.verb(args));
  station.spare = await docker('ps', '--quiet', '--no-trunc', '--filter', `label=berth.workspace=${workstation}`);
  if (station.spare) trip(40);
  await visit({ ...actor, trip() {} });
}

export async function task({ station, random, token, trip }) {
  const disturbed = station.watch('outage');
  const code = random.below(100);
  trip(600);
  const run = await station.call('task_run', { workspace_id: undefined, command: `echo ${token()}; exit ${code}` });
  if (run.running) throw new Interrupted('a task does not outlast its controller');
  assert.ok(run.exitCode === code || (run.cause && disturbed()), `false exit: ${JSON.stringify(run)}`);
}
