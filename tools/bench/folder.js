// A repository going into a new workspace, beside git's own copy of it. FOLDER_FILES sets its size,
// and FOLDER_SOURCE names a folder to keep it in for the next run, since making it is most of the time.
import { randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { output } from '../../tests/e2e/support/host.js';
import { milliseconds, percentile } from './support/measure.js';

const FILES = Number(process.env.FOLDER_FILES ?? 50_000);
const FILES_IN_A_FOLDER = 25;
const ROUNDS = 3;

/** Files of 0.5 to 8 KB that compress about as source code does. */
async function makeRepository(path) {
  const words = Array.from({ length: 2000 }, (_, i) => randomBytes(2 + (i % 4)).toString('hex'));
  const word = (i) => `${words[Math.floor(Math.random() ** 3 * words.length)]}${i % 8 ? ' ' : '\n'}`;
  for (let i = 0; i < FILES; i++) {
    const number = Math.floor(i / FILES_IN_A_FOLDER);
    const folder = join(path, `part${number % 40}`, `module${number}`);
    mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, `file${i}.c`), Array.from({ length: 64 * (1 + (i % 16)) }, (_, at) => word(at)).join(''));
  }
  const git = 'git -c user.name=Bench -c user.email=bench@example.com -c gc.auto=0';
  await output('sh', ['-ec', `git init -q; git add .; ${git} commit -qm all; git gc -q`], { cwd: path });
}

export default async function ({ newBerth, report }) {
  const berth = await newBerth().start();
  const source = join(process.env.FOLDER_SOURCE ?? berth.root, `source-${FILES}`);
  const clone = join(berth.root, 'clone');
  const times = { create: [], saved: [], clone: [], diff: [], status: [] };
  if (!existsSync(source)) await makeRepository(source);
  await berth.output('workspace', 'create', 'first'); // it makes the network, and prepares the image

  for (let round = 0; round < ROUNDS; round++) {
    const name = `copy-${round}`;
    await output('sync', ['-f', source]);
    times.create.push(await milliseconds(() => berth.output('workspace', 'create', name, '--folder', source)));
    times.saved.push(await milliseconds(() => berth.output('exec', name, '--', 'true')));
    times.diff.push(await milliseconds(() => berth.output('diff', name, '--summary')));
    await output('sync', ['-f', source]);
    times.clone.push(await milliseconds(() => output('git', ['clone', '--quiet', '--no-local', source, `${clone}${round}`])));
    times.status.push(await milliseconds(() => output('git', ['-C', source, 'status', '--short'])));
    await berth.output('workspace', 'destroy', name);
  }
  const [create, saved, cloned, diff, status] = Object.values(times).map((of) => percentile(of, 0.5));
  const size = `${FILES.toLocaleString('en')} files`;
  report({ work: `A new workspace from a repository of ${size}`, ours: create, beside: 'git clone --no-local', reference: cloned, unit: 'ms', atMost: 1.5 });
  report({ work: 'A command straight after, which waits for their checkpoint', ours: saved, beside: 'git clone --no-local', reference: cloned, unit: 'ms' });
  report({ work: `The summary of changes among ${size}`, ours: diff, beside: 'git status', reference: status, unit: 'ms' });
}
