// Timing and memory readings for the benchmarks.
import { readdirSync, readFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';

export function percentile(values, fraction) {
  return values.toSorted((a, b) => a - b)[Math.ceil(values.length * fraction) - 1];
}

export async function milliseconds(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/**
 * Times each of `works` ({ name: async function }) `rounds` × `each` times. They take turns, so
 * that a change in the machine's load falls on all alike, and a first round warms them up.
 * Resolves to { name: { p50, p99 } } in milliseconds.
 */
export async function compare(works, { rounds = 10, each = 20, pauseMs = 0 } = {}) {
  const samples = Object.fromEntries(Object.keys(works).map((name) => [name, []]));
  for (let round = 0; round <= rounds; round++) {
    for (const [name, work] of Object.entries(works)) {
      for (let i = 0; i < each; i++) {
        if (pauseMs) await setTimeout(pauseMs);
        const time = await milliseconds(work);
        if (round > 0) samples[name].push(time);
      }
    }
  }
  const summary = (times) => ({ p50: percentile(times, 0.5), p99: percentile(times, 0.99) });
  return Object.fromEntries(Object.entries(samples).map(([name, times]) => [name, summary(times)]));
}

/** A field of smaps_rollup, such as 'Rss' or 'Pss', summed over processes, in MB. */
export function megabytes(field, ...pids) {
  const pattern = new RegExp(`^${field}:\\s+(\\d+) kB`, 'm');
  const read = (pid) => Number(pattern.exec(readFileSync(`/proc/${pid}/smaps_rollup`, 'utf8'))[1]);
  return (pids.reduce((sum, pid) => sum + read(pid), 0) * 1024) / 1e6;
}

/** How often the threads of these processes have left a CPU, which every wake-up ends with. */
export function switches(...pids) {
  const counts = pids.flatMap((pid) =>
    readdirSync(`/proc/${pid}/task`).flatMap((thread) => [
      ...readFileSync(`/proc/${pid}/task/${thread}/status`, 'utf8').matchAll(/switches:\s+(\d+)/g),
    ]),
  );
  return counts.reduce((sum, [, count]) => sum + Number(count), 0);
}
