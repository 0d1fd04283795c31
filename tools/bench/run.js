// A later `berth run shell` in a terminal, until its prompt. RUN_ROUNDS sets how often.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { percentile } from './support/measure.js';

const ROUNDS = Number(process.env.RUN_ROUNDS ?? 30);
const GOAL_MS = 100;

/** script(1) is the terminal, and its own start is counted too. */
async function untilPrompt(command, options) {
  const start = performance.now();
  const terminal = spawn('script', ['--quiet', '--command', `exec ${command}`, '/dev/null'], options);
  const closed = once(terminal, 'close');
  let shown = '';
  for await (const piece of terminal.stdout.iterator({ destroyOnReturn: false })) {
    if ((shown += piece).includes('/workspace# ')) break;
  }
  const time = performance.now() - start;
  if (!shown.includes('/workspace# ')) throw new Error(`${command} gave no prompt: ${shown}`);
  terminal.stdout.resume();
  terminal.stdin.write('exit\n');
  await closed;
  return time;
}

export default async function ({ newBerth, report }) {
  const berth = await newBerth().start();
  const options = { cwd: join(berth.root, 'shop'), env: berth.env };
  const times = { run: [], shell: [] };
  mkdirSync(options.cwd);
  writeFileSync(join(options.cwd, 'README'), 'A project\n');

  await untilPrompt(`${berth.program} run shell`, options); // it makes the workspace
  for (let round = 0; round < ROUNDS; round++) {
    times.run.push(await untilPrompt(`${berth.program} run shell`, options));
    times.shell.push(await untilPrompt(`${berth.program} shell shop`, options));
  }
  const [ours, shell] = Object.values(times).map((of) => percentile(of, 0.5));
  const work = 'A later berth run shell, to its prompt';
  report({ work, ours, beside: 'A tenth of a second', reference: GOAL_MS, unit: 'ms', atMost: 1 });
  report({ work, ours, beside: 'berth shell', reference: shell, unit: 'ms' });
}
