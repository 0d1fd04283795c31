// This machine's processes, as /proc shows them.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { until } from './host.js';

/** Empty once the process has gone. */
export function procFile(pid, name) {
  try {
    return fs.readFileSync(`/proc/${pid}/${name}`, 'utf8');
  } catch {
    return '';
  }
}

/** An id can be used again, but not with the same `born`. */
export function describe(pid) {
  const [, name, rest] = /^\d+ \((.*)\) (.*)/s.exec(procFile(pid, 'stat')) ?? [];
  if (!rest) return undefined;
  const fields = rest.split(' ');
  const command = procFile(pid, 'cmdline').replaceAll('\0', ' ').trim();
  return { pid, name, command, zombie: fields[0] === 'Z', parent: Number(fields[1]), born: fields[19] };
}

export const allProcesses = () =>
  fs.readdirSync('/proc').filter(Number).map(Number).map(describe).filter(Boolean);

export const isAlive = (pid) => describe(pid)?.zombie === false;

export const childrenOf = (pid) => procFile(pid, `task/${pid}/children`).split(' ').filter(Boolean);

export const isSame = (one, other) => one?.pid === other?.pid && one?.born === other?.born;

/** Its first thread is a zombie before the others have ended and let go of its files. */
export function hasEnded(victim) {
  const now = describe(victim.pid);
  return !isSame(now, victim) || (now.zombie && /^Threads:\s1$/m.test(procFile(victim.pid, 'status')));
}

/** Sends the signal before it returns. `isOurs` gets the last word, with no wait in between. */
export function kill(victim, isOurs, signal = 'SIGKILL') {
  assert.ok(victim && !hasEnded(victim), 'what was to be killed has died by itself');
  assert.ok(isOurs(victim), `this test did not start ${victim.pid}: ${victim.command}`);
  process.kill(victim.pid, signal);
  return until(() => hasEnded(victim));
}

/** What each open descriptor leads to, without the numbers that differ from run to run. */
export function descriptorsOf(pid) {
  return fs.readdirSync(`/proc/${pid}/fd`).flatMap((fd) => {
    try {
      return fs.readlinkSync(`/proc/${pid}/fd/${fd}`).replace(/[\da-f]*\d[\da-f]*/g, 'N');
    } catch {
      return [];
    }
  });
}

/** Heap and stacks: unlike mapped files, nothing but the process changes this. */
export const ownMemoryKib = (pid) => Number(/^RssAnon:\s*(\d+)/m.exec(procFile(pid, 'status'))[1]);

export const peakMib = (pid) => /^VmHWM:\s*(\d+)/m.exec(procFile(pid, 'status'))[1] / 1024;

/** By how many MiB the process's memory rose, at its highest, during `work`. */
export async function peakGrowth(pid, work) {
  fs.writeFileSync(`/proc/${pid}/clear_refs`, '5');
  const before = peakMib(pid);
  await work();
  return peakMib(pid) - before;
}

/** For peakGrowth. Without this, ASan keeps freed memory back, and it would count. */
export const EXACT_MEMORY = { ASAN_OPTIONS: `${process.env.ASAN_OPTIONS ?? ''}:quarantine_size_mb=1` };
