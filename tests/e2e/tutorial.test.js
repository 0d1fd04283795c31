// The commands of the tutorial and of the README's exchange print what those pages show.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { newBerth } from './support/berth.js';
import { run } from './support/host.js';
import { freePorts } from './support/tcp.js';

const SHOWN_HOME = '/home/you';
const SHOWN_PORT = /\b8000\b/g;

/** All that may differ from one run to another. */
const VARYING = [
  /[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/g,
  /(?<="jobId":")[\w-]+/g,
  /(?<=old-systems\/)[\w-]+/g,
  /(?<="durationMs":)\d+/g,
  /(?<=^Execution time: )[\d.]+/gm,
  /^\d{4}-\d\d-\d\dT[\d:]+Z/gm,
];

const comparable = (text) => VARYING.reduce((result, pattern) => result.replace(pattern, '…'), text);

/** In a `console` block, a line that begins with "$ " is a command, and what follows is its output. */
function stepsOf(markdown) {
  const blocks = [...markdown.matchAll(/^```console\n(.*?)^```$/gms)].map(([, block]) => block);
  return blocks.flatMap((block) => {
    assert.match(block, /^\$ /);
    return [...block.matchAll(/^\$ (.*)\n((?:(?!\$ ).*\n)*)/gm)].map(([, command, shown]) => ({ command, shown }));
  });
}

/** One shell runs them all, as a reader's does, with a home folder and a controller of its own. */
async function follow(t, page) {
  const steps = stepsOf(readFileSync(page, 'utf8').replace(SHOWN_PORT, await freePorts()));
  assert.notEqual(steps.length, 0);

  const berth = newBerth({ BERTH_OUTPUT_DIR: undefined, BERTH_SPARES: undefined, no_proxy: '127.0.0.1' }, t);
  Object.assign(berth.env, { HOME: berth.root, PATH: `${process.env.BERTH_TEST_BIN}:${process.env.PATH}` });
  const script = ['set -o pipefail', 'exec 2>&1', ...steps.flatMap(({ command }) => [command, String.raw`printf '\0%d\0' $?`])];
  const { stdout } = await run('bash', ['-c', script.join('\n')], { env: berth.env, cwd: berth.root });

  const results = stdout.replaceAll(berth.root, SHOWN_HOME).split('\0');
  for (const { command, shown } of steps) {
    const [printed, status] = results.splice(0, 2);
    assert.deepEqual({ command, output: comparable(printed), status }, { command, output: comparable(shown), status: '0' });
  }
}

test("the README's exchange is real", (t) => follow(t, 'README.md'));

test('the tutorial can be followed', (t) => follow(t, 'docs/guides/tutorial.md'));
