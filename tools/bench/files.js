// Reading beside the reference filesystem server, searching beside rg, and copying beside docker cp.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { docker } from '../../tests/e2e/support/host.js';
import { Session } from '../../tests/e2e/support/session.js';
import { compare, milliseconds, percentile } from './support/measure.js';

const MIB = 1 << 20;
const LARGE_FILE_MIB = 1024;
const SMALL_FILES = 20_000;
const FILES_PER_FOLDER = 100;
const COPY_ROUNDS = 3;
const SEARCHED_FOLDERS = 100;
const SEARCHED_PER_FOLDER = 1000;

async function reading({ berth, session, report }) {
  const line = '    const total = prices.reduce((sum, price) => sum + price, 0); // "net"\n';
  const content = line.repeat(MIB / line.length + 1).slice(0, MIB);
  const path = join(berth.root, 'input/source.js');
  fs.writeFileSync(path, content);
  await session.call('file_import', { source: 'source.js' });

  const server = createRequire(import.meta.url).resolve(
    '@modelcontextprotocol/server-filesystem/dist/index.js',
  );
  const args = [server, join(berth.root, 'input')];
  const peer = await Session.connect(
    { command: process.execPath, args, stderr: 'ignore' },
    'legacy',
  );
  const read = (more) => session.call('file_read', { path: 'source.js', ...more });
  const { whole, cut, reference } = await compare(
    {
      whole: async () => assert.equal((await read({ max_bytes: MIB })).content.length, MIB),
      cut: async () => assert.ok((await read()).truncated),
      reference: async () =>
        assert.equal((await peer.raw('read_text_file', { path })).content[0].text.length, MIB),
    },
    { each: 5 },
  );
  await peer.close();

  const row = { beside: 'server-filesystem', reference: reference.p50, unit: 'ms', timesFaster: 2 };
  report({ work: 'file_read of all of 1 MiB', ours: whole.p50, ...row });
  report({ work: 'The same, cut as by default', ours: cut.p50, ...row });
}

async function searching({ session, report }) {
  await session.sh(`mkdir tree; cd tree; for d in $(seq ${SEARCHED_FOLDERS}); do
    mkdir d$d; seq -f 'line %g.' ${SEARCHED_PER_FOLDER} | split -l 1 -a 3 - d$d/; done`);
  const query = 'line 777.';
  for (const [glob, found] of [['d7/**', 1], [undefined, SEARCHED_FOLDERS]]) {
    // Ripgrep is timed inside, so only Berth's figure includes the call.
    const inside = [];
    const command = `cd tree; TIMEFORMAT=%R; time rg -F '${query}' ${glob ? `-g '${glob}'` : ''} .`;
    const search = () => session.call('file_search', { query, path: 'tree', glob });
    const { ours } = await compare(
      {
        ours: async () => assert.equal((await search()).matches.length, found),
        rg: async () => inside.push((await session.exec(command)).stderr * 1000),
      },
      { each: 2 },
    );
    report({
      work: `file_search of 100,000 files${glob ? `, with the glob ${glob}` : ''}`,
      ours: ours.p50,
      beside: 'rg',
      reference: percentile(inside, 0.5),
      unit: 'ms',
      atMost: 1.5,
    });
  }
  await session.sh('rm -r tree');
}

function makeLargeFile(folder) {
  const block = randomBytes(MIB);
  for (let i = 0; i < LARGE_FILE_MIB; i++) fs.appendFileSync(join(folder, 'large'), block);
}

function makeSmallFiles(folder) {
  for (let i = 0; i < SMALL_FILES; i++) {
    const parent = join(folder, String(Math.floor(i / FILES_PER_FOLDER)));
    fs.mkdirSync(parent, { recursive: true });
    fs.writeFileSync(join(parent, `${i}.js`), randomBytes(200 + (i % 2000)));
  }
}

async function copying({ berth, session, container, report }, what, make) {
  const [source, back] = [join(berth.root, 'source'), join(berth.root, 'back')];
  const tools = {
    berth: { cp: (...args) => berth.output('cp', ...args), inside: ':/workspace/copy' },
    docker: { cp: (...args) => docker('cp', ...args), inside: `${container}:/workspace/copy` },
  };
  const times = { berth: { in: [], out: [] }, docker: { in: [], out: [] } };
  fs.mkdirSync(source);
  make(source);

  for (let round = 0; round < COPY_ROUNDS; round++) {
    for (const [name, { cp, inside }] of Object.entries(tools)) {
      times[name].in.push(await milliseconds(() => cp(source, inside)));
      times[name].out.push(await milliseconds(() => cp(inside, back)));
      fs.rmSync(back, { recursive: true });
    }
    await session.sh('rm -r copy');
    await docker('exec', container, 'rm', '-r', '/workspace/copy');
  }
  fs.rmSync(source, { recursive: true });

  for (const way of ['in', 'out']) {
    const [ours, reference] = [times.berth, times.docker].map((of) => percentile(of[way], 0.5));
    report({
      work: `berth cp of ${what}, ${way}`,
      ours,
      beside: 'docker cp',
      reference,
      unit: 'ms',
      timesFaster: 1,
    });
  }
}

export default async function ({ newBerth, report }) {
  const berth = newBerth();
  const session = await berth.connect({ transport: 'stdio', era: 'legacy' });
  await session.finish('workspace_create');
  // `docker cp` does not reach behind the boundary.
  const other = newBerth();
  const container = await other.container(await other.json('workspace', 'create', 'plain', '--profile', 'privileged'));
  const bench = { berth, session, container, report };

  await reading(bench);
  await searching(bench);
  await copying(bench, '1 GiB', makeLargeFile);
  await copying(bench, '20,000 small files', makeSmallFiles);
}
