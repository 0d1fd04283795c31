// `make soak S="--seed 7 --kills 1000"`. tools/test does the set-up; docs/internals/development.md has the method.
import { spawnSync } from 'node:child_process';
import { parseArgs } from 'node:util';
import { hasOwnMounts } from './disk.js';
import { KILLS } from './kills.js';
import { Outside } from './outside.js';
import { PROOFS } from './proofs.js';
import { Soak, shuffledKinds } from './soak.js';
import { MOMENTS, OPERATIONS, Steps } from './steps.js';

const KILLS_BETWEEN_CHECKS = 250;
const WHOLE = { steps: true, proofs: true, kills: 10_000, calls: 100_000 };

/** With no part named, it does them all. */
function readOptions() {
  const [number, flag] = [{ type: 'string' }, { type: 'boolean' }];
  const { values } = parseArgs({ options: { seed: number, only: number, kills: number, calls: number, steps: flag, proofs: flag, short: flag } });
  for (const name of ['seed', 'kills', 'calls'].filter((each) => each in values)) {
    if (!/^\d+$/.test(values[name])) throw new Error(`--${name} takes a whole number, not "${values[name]}"`);
    values[name] = Number(values[name]);
  }
  if (values.only && !Object.keys(KILLS).some((name) => name.includes(values.only))) throw new Error(`--only takes a word from one of: ${Object.keys(KILLS).join('; ')}`);
  return { seed: 1, only: '', ...([...Object.keys(WHOLE), 'short'].some((part) => part in values) ? {} : WHOLE), ...values };
}

const say = (text) => console.log(`${new Date().toISOString().slice(11, 19)}  ${text}`);

async function crashAtEveryStep(steps) {
  await steps.rehearse('create'); // the first also fills the image's volumes
  for (const name of Object.keys(OPERATIONS)) {
    for (const [index, request] of (await steps.rehearse(name)).entries()) {
      for (const moment of request.startsWith('GET') ? ['before'] : MOMENTS) {
        say(`${name}, request ${index + 1} (${request}): ${moment}`);
        await steps.crash(name, (requests) => requests.length > index, moment);
      }
    }
  }
}

async function crashAtFourSteps(steps) {
  const at = (action, times = 1) => (requests) => requests.filter((request) => request.endsWith(action)).length === times;
  await steps.crash('create', at('/create'), 'before');
  await steps.crash('recreate', at('/stop'), 'during');
  await steps.crash('upgrade', at('/stop', 2), 'before');
  await steps.crash('destroy', at('/stop'), 'after');
  say('Four changes that the controller died in were finished or undone');
}

function chooseKinds({ short, seed, only, kills = 0 }) {
  const chosen = short ? Object.keys(KILLS) : [];
  for (const name of shuffledKinds(seed)) {
    if (chosen.length >= kills) break;
    if (name.includes(only)) chosen.push(name);
  }
  return chosen;
}

async function killAndCheck(soak, kinds) {
  const began = Date.now();
  for (let done = 0; done < kinds.length; ) {
    await soak.deal(kinds.slice(done, (done += KILLS_BETWEEN_CHECKS)));
    await soak.check();
    const kills = Math.min(done, kinds.length);
    say(`${kills} kills, ${soak.calls} calls, ${((Date.now() - began) / kills / 1000).toFixed(3)} s a kill`);
  }
}

function report({ kills, counts }) {
  for (const name of Object.keys(KILLS).filter((each) => kills.has(each))) {
    const { count, ms } = kills.get(name);
    say(`${String(count).padStart(6)}  ${name} (${Math.round(ms / count)} ms each)`);
  }
  for (const [what, count] of [...counts].sort()) say(`${String(count).padStart(6)}  ${what}`);
}

async function run(soak, options) {
  if (options.steps || options.short) {
    const steps = await new Steps().start();
    await (options.steps ? crashAtEveryStep : crashAtFourSteps)(steps).finally(() => steps.close());
  }
  const kinds = chooseKinds(options);
  if (!options.proofs && !kinds.length && !options.calls) return;

  await soak.start();
  say('The workstations are at work');
  for (const [wrong, prove] of options.proofs ? Object.entries(PROOFS) : []) {
    await prove(soak.actor(soak.stations.find(({ name }) => name === 'listed'), wrong));
    say(`It notices ${wrong}`);
  }
  await killAndCheck(soak, kinds);
  if (options.calls) {
    const progress = (made, kib) => say(`${made} calls with no kill; the controller has ${kib} KiB`);
    (await soak.endure(options.calls, progress)).forEach(say);
  }
  if (options.calls || !kinds.length) await soak.check();
  await soak.finish();
}

const options = readOptions();
// The engine is started in there too, so it sees the soak's disk, and the machine does not.
if (!hasOwnMounts()) process.exit(spawnSync('unshare', ['--mount', '--propagation', 'slave', ...process.argv], { stdio: 'inherit' }).status ?? 1);

const outside = new Outside(options.short ? 'short' : 'soak');
const soak = new Soak(outside, options.seed);
const interrupted = new Promise((_, reject) => ['SIGINT', 'SIGTERM'].forEach((signal) => process.on(signal, () => reject(new Error(signal)))));
try {
  await outside.open(process.env.BERTH_TEST_IMAGE, soak.berth.root);
  await Promise.race([run(soak, options), interrupted]);
} catch (error) {
  console.error(soak.abandon(error), `\nThe controller's files are in ${soak.berth.root}/kept. ${soak.failedIn ?? ''}`);
  process.exitCode = 1;
}
report(soak);
await soak.close({ keep: process.exitCode }).finally(() => outside.close());
say(`${process.exitCode ? 'Failed' : 'Passed'}, with seed ${options.seed}`);
process.exit();
