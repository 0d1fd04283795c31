// Runs the benchmarks in this folder, or those whose names hold one of the arguments. Each exports
// a function of { newBerth, report }, and measures Berth beside a reference in the same run.
import { readdirSync } from 'node:fs';
import { cpus, release } from 'node:os';
import { Berth } from '../../tests/e2e/support/berth.js';

const ONLY_BY_NAME = ['kubernetes.js', 'up.js'];
const words = process.argv.slice(2);
const names = readdirSync(new URL('.', import.meta.url))
  .filter((name) => name.endsWith('.js') && name !== 'main.js')
  .filter((name) => (words.length ? words.some((word) => name.includes(word)) : !ONLY_BY_NAME.includes(name)));
let misses = 0;

const figure = (value) => Number(value.toPrecision(3)).toLocaleString('en');

/**
 * One row. `ours` and `reference` are costs in the same `unit`. The goal, if any, is `atMost` (a
 * multiple of the reference), `timesFaster`, or `never` for a cost that should be none.
 */
function report({ work, ours, beside, reference, unit, atMost, timesFaster, never }) {
  const ratio = timesFaster
    ? `${figure(reference / ours)}× faster`
    : (reference && `${figure(ours / reference)}×`) || '';
  const [goal, met] = (never && ['none', ours === 0]) ||
    (timesFaster && [`${timesFaster}× faster`, reference / ours >= timesFaster]) ||
    (atMost && [`at most ${atMost}×`, ours / reference <= atMost]) || [null, true];
  const verdict = goal ? `${goal}: ${met ? 'met' : 'MISSED'}` : '';
  misses += !met;
  console.log(
    `| ${work} | ${figure(ours)} ${unit} | ${beside} | ${figure(reference)} ${unit} | ${ratio} | ${verdict} |`,
  );
}

console.log(`${cpus().length} × ${cpus()[0].model}, Linux ${release()}\n`);
console.log('| Work | Berth | Beside | Reference | Ratio | Goal |\n|---|---|---|---|---|---|');
for (const name of names) {
  const controllers = [];
  const newBerth = (settings) => controllers[controllers.push(new Berth(settings)) - 1];
  try {
    await (await import(`./${name}`)).default({ newBerth, report });
  } finally {
    for (const berth of controllers) await berth.remove();
  }
}
console.log(`\nGoals missed: ${misses}`);
