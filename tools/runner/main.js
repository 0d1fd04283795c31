// Runs test files, three at a time, and ends with "N passed, N failed". A file that crashes, hangs,
// skips, runs no test or causes a sanitizer report counts as a failure. tools/test does the set-up.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { labellingPath, newScratch, removeScratch } from './leftovers.js';
import { hostReports, watchContainers } from './sanitizers.js';

const FILES_AT_ONCE = 3;
const FILE_TIMEOUT_MINUTES = 25;

// These take longest. Begun last, each would keep the run going with a core idle.
const FIRST = /\/(up|docker|toolchains|spine|contract)\.test\.js$/;

const read = (file) => (fs.existsSync(file) ? fs.readFileSync(file, 'utf8') : '');

function countCmocka(output) {
  const count = (pattern) => output.match(pattern)?.length ?? 0;
  const [started, passed] = [count(/\[ RUN {6}\]/g), count(/\[ {7}OK \]/g)];
  return { passed, failed: started - passed };
}

function countTap(output) {
  const total = (name) => Number(output.match(new RegExp(`^# ${name} (\\d+)$`, 'm'))?.[1] ?? 0);
  // A skipped suite is in none of the totals.
  const skipped = output.match(/^ *(not )?ok \d+ .* # (SKIP|TODO)\b/gm)?.length ?? 0;
  return { passed: total('pass'), failed: total('fail') + total('cancelled'), skipped };
}

function commandFor(file, folder) {
  if (file.endsWith('.c')) return [path.join('build/asan', file.slice(0, -2))];
  return [
    process.execPath,
    ...['--test-reporter=spec', '--test-reporter-destination=stdout'],
    ...['--test-reporter=tap', `--test-reporter-destination=${folder}/tap`],
    file,
  ];
}

// Output goes to a file, not a pipe, so that a daemon left behind cannot hold the run open.
async function execute(file, folder, live) {
  const [program, ...args] = commandFor(file, folder);
  const output = live ? 'inherit' : fs.openSync(`${folder}/output`, 'a');
  const options = `log_path=${folder}/reports/host`;
  const child = spawn(program, args, {
    stdio: ['ignore', output, output],
    detached: true,
    env: { ...process.env, TMPDIR: folder, ASAN_OPTIONS: options, UBSAN_OPTIONS: options },
  });
  let late = false;
  const timer = setTimeout(() => {
    late = true;
    process.kill(-child.pid, 'SIGKILL');
  }, FILE_TIMEOUT_MINUTES * 60_000);
  const [code, signal] = await once(child, 'exit');
  clearTimeout(timer);
  if (!live) fs.closeSync(output);
  if (late) return `did not end in ${FILE_TIMEOUT_MINUTES} minutes`;
  return code === 0 ? null : `ended with ${signal ?? `status ${code}`}`;
}

async function runFile(file, folder, alone) {
  // Open to all, because some tests run Berth as another user.
  for (const open of [folder, `${folder}/reports`]) {
    fs.mkdirSync(open);
    fs.chmodSync(open, 0o1777);
  }
  const unit = file.endsWith('.c');
  const started = Date.now();
  const ending = await execute(file, folder, alone && !unit);
  const output = read(`${folder}/output`);
  const { passed, failed, skipped } = unit ? countCmocka(output) : countTap(read(`${folder}/tap`));

  const problems = hostReports(`${folder}/reports`);
  if (skipped) problems.push(`skipped ${skipped}: a test that cannot run must fail`);
  if (!failed && !problems.length && (ending || !passed)) problems.push(ending ?? 'ran no test');

  const bad = failed + problems.length;
  if (bad || !unit) process.stdout.write(output);
  for (const problem of problems) console.log(`${file}: ${problem}`);
  const seconds = ((Date.now() - started) / 1000).toFixed(1);
  console.log(`${bad ? 'FAIL' : 'ok  '}  ${file} (${passed} of ${passed + bad}, ${seconds} s)`);
  return { name: file, passed, failed: bad };
}

async function runAll(files, scratch) {
  const results = [];
  const queue = files.toSorted((one, other) => FIRST.test(other) - FIRST.test(one)).entries();
  const work = async () => {
    for (const [index, file] of queue) {
      results.push(await runFile(file, `${scratch}/${index}`, files.length === 1));
    }
  };
  await Promise.all(Array.from({ length: FILES_AT_ONCE }, work));
  return results;
}

const scratch = newScratch();
process.env.PATH = labellingPath(scratch);
process.on('exit', () => removeScratch(scratch));
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => process.exit(1));

const stopWatching = process.env.DOCKER_HOST ? await watchContainers(scratch) : async () => [];
const results = await runAll(process.argv.slice(2), scratch);
for (const { name, report } of await stopWatching()) {
  console.log(`sanitizer report in ${name}:\n${report}`);
  results.push({ name: `sanitizer report in ${name}`, passed: 0, failed: 1 });
}

const sum = (field) => results.reduce((total, result) => total + result[field], 0);
console.log();
for (const { name } of results.filter(({ failed }) => failed)) console.log(`failed: ${name}`);
console.log(`${sum('passed')} passed, ${sum('failed')} failed`);
process.exitCode = sum('failed') ? 1 : 0;
