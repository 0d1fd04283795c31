// What must hold when a soak is at rest. Each failure's message begins with the name of its kind.
import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { docker } from '../e2e/support/host.js';
import { words } from '../e2e/support/own-engine.js';
import { childrenOf, descriptorsOf, ownMemoryKib } from '../e2e/support/processes.js';
import { auditKey } from './station.js';
import { EXIT_NO_ROOM } from './work.js';

const AUDIT_PAGE = 1000;
const LOG_CHUNK_MAX = 1024 * 1024;
const RECOUNT_MS = 500;
const IDLE_GROUPS = 5; // an agent keeps four for reuse, and one for the shell that waits
const REST_MS = 10_000;
const GROWTH_MAX_KIB = 1024;

const digest = (text) => text && createHash('sha256').update(text).digest('hex');

export function tally(items, counts = new Map(), step = 1) {
  for (const item of items) counts.set(item, (counts.get(item) ?? 0) + step);
  return counts;
}

const surplus = (counts) => [...counts].filter(([, n]) => n > 0).map(([item, n]) => `${item} (${n})`);

/** Every file is whole and as acknowledged, and no command ran twice. */
export async function checkWrites(station) {
  const whole = { max_output_bytes: LOG_CHUNK_MAX };
  const sums = await station.sh('find files -type f -exec sha256sum {} +', whole);
  const found = new Map(sums.split('\n').filter(Boolean).map((line) => words(line).reverse()));
  for (const [path, contents] of station.files) {
    assert.ok(contents.map(digest).includes(found.get(path)), `lost write: ${station.name} ${path}`);
    found.delete(path);
  }
  assert.ok(!found.size, `leak: file in ${station.name}: ${[...found.keys()]}`);

  const logged = tally((await station.sh('cat log', whole)).match(/t\d+x/g) ?? []);
  for (const mark of station.appended) assert.ok(logged.has(mark), `lost write: ${station.name} log ${mark}`);
  for (const [mark, times] of logged) assert.equal(times, 1, `repeated call: ${station.name} ${mark}`);
  await station.sh(': >log');
  station.appended.clear();
}

async function* auditTrail(berth) {
  for (let older = []; ; ) {
    const page = await berth.output('audit', '--json', '--limit', AUDIT_PAGE, ...older);
    if (!page) return;
    const entries = page.split('\n').map((line) => JSON.parse(line));
    yield* entries;
    older = ['--before', entries[0].id];
  }
}

/** Every acknowledged call has its entry, with the same exit status. */
export async function checkAudit({ berth, acknowledged }) {
  const missing = new Map(acknowledged);
  for await (const entry of auditTrail(berth)) {
    const { tool, arguments: args, exitCode, cause, outcome } = entry;
    const due = tool === 'job_ended' && !cause && /; exit (\d+)$/.exec(args.command);
    assert.ok(!due || [Number(due[1]), EXIT_NO_ROOM].includes(exitCode), `false exit: ${JSON.stringify(entry)}`);
    if (outcome === 'ok' || outcome === 'background')
      tally([auditKey(tool, args, tool === 'workspace_exec' ? entry : {})], missing, -1);
  }
  assert.ok(!surplus(missing).length, `lost audit entry: ${surplus(missing).slice(0, 10).join(', ')}`);
}

const namesIn = (folder) => (fs.existsSync(folder) ? fs.readdirSync(folder) : []);
const withoutNumbers = (text) => text.replace(/[\da-f-]*\d[\da-f-]*/g, 'N');

function withoutIdleGroups(lines) {
  const seen = new Map();
  return lines.filter((line) => !line.endsWith('/jobs/N') || tally([line], seen).get(line) > IDLE_GROUPS);
}

/** All that could leak, a line each, in words that stay the same across restarts. */
export async function census(soak) {
  const { berth, engine } = soak;
  const spares = Object.entries(await soak.spares());
  const nameSpares = (line) => spares.reduce((named, [kind, id]) => named.replace(RegExp(`${id.slice(0, 13)}(${id.slice(13)})?`), `spare-${kind}`), line);
  const listed = (await docker('ps', '--all', '--no-trunc', '--format', '{{.ID}} {{.Names}}')).split('\n').filter(Boolean);
  const names = new Map(listed.map(words));
  const containers = [...names.keys()];
  const nameOf = (id) => names.get(id) ?? id;
  // A killed engine may forget a container's cgroup, and a runc that never got to start Berth's init.
  const inside = engine.processesInside().filter(({ container, name }) => containers.includes(container) || !name.startsWith('runc'));
  const groups = engine.cgroups().filter((path) => containers.includes(path.slice(0, 64)));
  return [
    ...containers.map((id) => `container ${nameOf(id)}`),
    ...words(await docker('volume', 'ls', '--quiet')).map((name) => `volume ${name}`),
    ...words(await docker('images', '--format', '{{.Repository}}')).map((name) => `image ${name}`),
    ...['.', 'sockets', 'workspaces', 'checkpoints', 'temporary'].flatMap((folder) =>
      namesIn(join(berth.dataDir, folder)).filter((name) => !name.endsWith('.db-wal')).map((name) => `file ${folder}/${name}`),
    ),
    ...namesIn(soak.archives).map((name) => `file ${name}`),
    ...withoutIdleGroups(groups.map((path) => `cgroup ${nameOf(path.slice(0, 64))}${withoutNumbers(path.slice(64))}`)),
    ...inside.map(({ container, name, zombie }) => `process ${nameOf(container)} ${zombie ? 'zombie ' : ''}${name}`),
    // A bridge may have started the controller, and one before it whose end it has yet to collect.
    ...soak.stations.flatMap(({ name, bridge }) => childrenOf(bridge).slice(2).map(() => `process ${name} zombie controller`)),
    ...soak.hostProcesses().map(({ name, command }) => `process host ${name} ${words(command)[1]}`),
    ...[...soak.ownPrograms()].flatMap(([name, { pid }]) => descriptorsOf(pid).map((target) => `descriptor ${name} ${target}`)),
  ].map(nameSpares);
}

/** Nothing exists beyond `baseline`, once what is on its way out has had `patience` to go. */
export async function checkLeaks(soak, baseline, patienceMs) {
  for (const deadline = Date.now() + patienceMs; ; await setTimeout(RECOUNT_MS)) {
    const leaks = surplus(tally(baseline, tally(await census(soak)), -1));
    if (!leaks.length) return;
    assert.ok(Date.now() < deadline, `leak: ${leaks.join(', ')}`);
  }
}

/** Each program's least memory over a few idle seconds, in which it gives back its buffers. */
export async function memoryAtRest(programs) {
  const floors = new Map();
  for (const deadline = Date.now() + REST_MS; Date.now() < deadline; await setTimeout(RECOUNT_MS))
    for (const [name, { pid }] of programs) floors.set(name, Math.min(floors.get(name) ?? Infinity, ownMemoryKib(pid)));
  return floors;
}

/** Takes two results of memoryAtRest, and returns a line for each program. */
export function checkMemory(early, late) {
  return [...early].map(([name, before]) => {
    const line = `${name} went from ${before} to ${late.get(name)} KiB`;
    assert.ok(late.get(name) - before <= GROWTH_MAX_KIB, `growing memory: ${line}`);
    return line;
  });
}
