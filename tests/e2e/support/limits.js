// What the tests of docs/reference/limits.md share. They run release builds, since they count memory.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { after } from 'node:test';
import { peakMib } from './processes.js';

export const MIB = 2 ** 20;
export const CONTROLLER_CAP = 320 * MIB;

export const many = (count, make) => Array.from({ length: count }, (_, i) => make(i));
export const x = (count) => 'x'.repeat(count);

/** A running controller of the class `Kind`, which is closed after the file's tests. */
export async function startRelease(Kind, { bin, image }, settings) {
  const berth = new Kind({ BERTH_IMAGE: image, BERTH_MEMORY: '512m', ...settings });
  berth.program = join(bin, 'berth');
  after(() => berth.close());
  return berth.start();
}

/** A crowd's stacks are mostly untouched, so a cap on address space would count what is not used. */
export function assertStayedUnderCap({ pid }) {
  assert.ok(peakMib(pid) < CONTROLLER_CAP / MIB, `the controller's peak is ${peakMib(pid)} MiB`);
}

/** Follows promises, so that a test can see how many have settled so far. */
export function follow(promises) {
  const done = [];
  const all = Promise.all(promises.map((promise) => promise.then((value) => void done.push(value))));
  return { done, all: all.then(() => done) };
}
