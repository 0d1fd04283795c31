// Programs on the test machine, and waiting for a condition.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout } from 'node:timers/promises';

const TIMEOUT_MS = 120_000;
const POLL_MS = 25;

/** Resolves to { code, stdout, stderr } whatever the exit status. */
export async function run(program, args, { input = '', ...options } = {}) {
  const child = spawn(program, args, options);
  const stdout = [];
  const stderr = [];
  child.stdout.on('data', (chunk) => stdout.push(chunk));
  child.stderr.on('data', (chunk) => stderr.push(chunk));
  child.stdin.on('error', () => {}); // it may exit without reading
  child.stdin.end(input);
  const [code] = await once(child, 'close');
  return {
    code,
    stdout: Buffer.concat(stdout).toString(),
    stderr: Buffer.concat(stderr).toString(),
  };
}

/** The trimmed output of a program that must succeed. */
export async function output(program, args, options) {
  const { code, stdout, stderr } = await run(program, args, options);
  assert.equal(code, 0, `${program} ${args.join(' ')}: ${stderr}${stdout}`);
  return stdout.trim();
}

/** The Docker CLI, on the test engine. */
export const docker = (...args) => (args.includes('prune') ? prune(args) : output('docker', args));

/** An engine does one at a time, and refuses the others. */
async function prune(args) {
  const isBusy = (error) => (/a prune operation is already running/.test(error.message) ? false : Promise.reject(error));
  const [printed] = await until(() => output('docker', args).then((text) => [text], isBusy));
  return printed;
}

/** Resolves to the first truthy value of `probe`. */
export async function until(probe, what = String(probe)) {
  for (const deadline = Date.now() + TIMEOUT_MS; Date.now() < deadline; ) {
    const value = await probe();
    if (value) return value;
    await setTimeout(POLL_MS);
  }
  throw new Error(`this never came true: ${what}`);
}

/** Repeats `attempt` until it does not throw, and gives its value. */
export async function eventually(attempt) {
  let value, failure;
  const succeeds = async () => {
    try {
      value = await attempt();
      return true;
    } catch (error) {
      failure = error;
      return false;
    }
  };
  await until(succeeds).catch(() => Promise.reject(failure));
  return value;
}
