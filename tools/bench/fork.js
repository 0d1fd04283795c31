// A fork and an archive of a workspace with many files, beside what cp and tar need for the same folder.
import { join } from 'node:path';
import { output } from '../../tests/e2e/support/host.js';
import { milliseconds } from './support/measure.js';

const FILES = Number(process.env.BERTH_BENCH_FILES ?? 50_000);
const FILL = `import os
for i in range(${FILES}):
    os.makedirs(f'{i // 100}', exist_ok=True)
    with open(f'{i // 100}/{i}', 'wb') as file: file.write(os.urandom(16_000))`;

export default async function ({ newBerth, report }) {
  const berth = newBerth({ BERTH_STORAGE: 'bind' });
  const session = await berth.connect({ transport: 'stdio' });
  const { workspace } = await session.finish('workspace_create', { name: 'source' });
  await session.sh(`python3 <<'END'\n${FILL}\nEND\nsync -f .`);

  const source = join(berth.dataDir, 'workspaces', workspace.id);
  const shell = (script) => output('sh', ['-ec', `${script}; sync -f .`, source], { cwd: berth.root });
  const create = (name) => session.finish('workspace_create', { name });
  const rows = [
    ['Fork', ['create', '--fork-of', 'source'], '`cp -a`, `sync` and a creation', () => shell('cp -a --reflink=auto "$0" copy').then(() => create('one'))],
    ['Save', ['save', 'source', join(berth.root, 'ours.tar'), '--without-image'], '`tar -c` and `sync`', () => shell('tar --xattrs -S -C "$0" -cf theirs.tar .')],
    ['Load', ['load', join(berth.root, 'ours.tar'), '--name', 'loaded'], '`tar -x`, `sync` and a creation', () => shell('mkdir out; tar --xattrs -C out -xf theirs.tar').then(() => create('two'))],
  ];
  for (const [verb, args, beside, theirs] of rows) {
    const ours = await milliseconds(() => berth.output('workspace', ...args));
    report({ work: `${verb}, ${FILES.toLocaleString('en')} files`, ours, beside, reference: await milliseconds(theirs), unit: 'ms' });
  }
}
