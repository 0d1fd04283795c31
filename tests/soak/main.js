// `make soak S="--seed 7 --kills 50"`. tools/test does the set-up; docs/internals/development.md has the method.
import { parseArgs } from 'node:util';
import { Engine } from '../e2e/support/own-engine.js';
import { checkAudit } from './checks.js';
import { Soak } from './soak.js';
import { MOMENTS, OPERATIONS, Steps } from './steps.js';

const KILLS_BETWEEN_CHECKS = 10;
const DEFAULTS = { seed: 1, kills: 500, calls: 100_000, steps: 1 };

function readOptions() {
  const options = Object.fromEntries(Object.keys(DEFAULTS).map((name) => [name, { type: 'string' }]));
  const given = Object.entries(parseArgs({ options }).values).map(([name, text]) => {
    if (!/^\d+$/.test(text)) throw new Error(`--${name} takes a whole number, not "${text}"`);
    return [name, Number(text)];
  });
  return { ...DEFAULTS, ...Object.fromEntries(given) };
}

const say = (text) => console.log(`${new Date().toISOString().slice(11, 19)}  ${text}`);

async function crashAtEveryStep() {
  const steps = await new Steps().start();
  await steps.rehearse('create'); // the first makes the network too
  for (const name of Object.keys(OPERATIONS)) {
    for (const [index, request] of (await steps.rehearse(name)).entries()) {
      for (const moment of request.startsWith('GET') ? ['before'] : MOMENTS) {
        say(`${name}, request ${index + 1} (${request}): ${moment}`);
        await steps.crash(name, (requests) => requests.length > index, moment);
      }
    }
  }
  await steps.close();
}

async function soakAndKill(soak, { kills, calls }) {
  await soak.start();
  say(`The data folder is ${soak.berth.dataDir}, and is kept if a check fails`);
  for (let kill = 1; kill <= kills; kill++) {
    await soak.round();
    if (kill % KILLS_BETWEEN_CHECKS && kill < kills) continue;
    await soak.check();
    say(`${kill} kills, ${soak.calls} calls`);
  }
  await checkAudit(soak);
  say('Every acknowledged call has its audit entry');
  if (calls) {
    const report = (made, kib) => say(`${made} calls with no kill; the controller has ${kib} KiB`);
    (await soak.endure(calls, report)).forEach(say);
    await soak.check();
  }
  await soak.finish();
  for (const [what, count] of [...soak.counts].sort()) say(`${count} ${what}`);
  await soak.berth.remove();
}

const options = readOptions();
const engine = new Engine('soak');
const soak = new Soak(engine, options.seed);
await engine.open(process.env.BERTH_TEST_IMAGE);
try {
  if (options.steps) await crashAtEveryStep();
  if (options.kills || options.calls) await soakAndKill(soak, options);
  say(`Passed, with seed ${options.seed}`);
} catch (error) {
  console.error(error, `\nFailed, with seed ${options.seed}`);
  await soak.berth?.cli(['stop']);
  process.exitCode = 1;
}
await engine.close();
process.exit();
