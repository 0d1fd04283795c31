// project_verify with the real npm, pnpm, Yarn, uv, pytest, cargo and go, and no network.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { newWorkstation } from '../e2e/support/berth.js';

const image = process.env.BERTH_TEST_TOOLCHAINS_IMAGE;
const { session } = await newWorkstation({ image, network: 'none' });

// Or Go would drop the image's compiled library once that is a few days old.
await session.sh('date +%s >"$GOCACHE/trim.txt"');

const node = (fields = {}) => ({
  'package.json': JSON.stringify({ name: 'tiny', scripts: { test: 'node test.js' }, ...fields }),
  'test.js': "if (1 + 1 !== SUM) throw Error('wrong sum');\n",
});
const python = { 'test_sum.py': "def test_sum():\n    assert 1 + 1 == SUM, 'wrong sum'\n" };

// Each test of a project holds when SUM is 2. `prepare` makes the lockfile, as its author would.
const projects = {
  npm: {
    files: node(),
    prepare: 'npm install --package-lock-only --no-audit',
    commands: ['npm ci', 'npm run test'],
  },
  pnpm: {
    files: node(),
    prepare: 'pnpm install --lockfile-only',
    commands: ['pnpm install --frozen-lockfile', 'pnpm run test'],
  },
  yarn: {
    files: node(),
    prepare: 'yarn install',
    commands: ['yarn install --frozen-lockfile', 'yarn run test'],
  },
  'yarn 4 with no lockfile': {
    files: {
      ...node({ packageManager: 'yarn@4.9.2' }),
      '.yarnrc.yml': 'yarnPath: /opt/managers/node_modules/@yarnpkg/cli-dist/bin/yarn.js\n',
    },
    commands: ['YARN_ENABLE_IMMUTABLE_INSTALLS=false yarn install', 'yarn run test'],
  },
  uv: {
    files: {
      ...python,
      'pyproject.toml': '[project]\nname = "tiny"\nversion = "1"\nrequires-python = ">=3.11"\n',
    },
    prepare: 'uv lock',
    commands: ['uv sync --frozen', 'uv run --with pytest python -m pytest'],
  },
  pytest: { files: python, install: false, commands: ['python3 -m pytest'] },
  cargo: {
    files: {
      'Cargo.toml': '[package]\nname = "tiny"\nversion = "0.1.0"\nedition = "2021"\n',
      'src/lib.rs': '#[test]\nfn sum() {\n    assert_eq!(1 + 1, SUM, "wrong sum");\n}\n',
    },
    commands: ['cargo fetch', 'cargo test', 'cargo build'],
  },
  go: {
    files: {
      'go.mod': 'module tiny\n\ngo 1.24\n',
      'main.go': 'package main\n\nfunc main() {}\n',
      'main_test.go': `package main
import "testing"
func TestSum(t *testing.T) { if 1+1 != SUM { t.Fatal("wrong sum") } }
`,
    },
    commands: ['go mod download', 'go vet ./...', 'go test ./...', 'go build -o /dev/null ./...'],
    leaves: 'go.mod\nmain.go\nmain_test.go',
  },
};

for (const [cwd, { files, prepare, install = true, commands, leaves }] of Object.entries(projects)) {
  async function write(sum) {
    for (const [name, text] of Object.entries(files))
      await session.call('file_write', { path: `${cwd}/${name}`, content: text.replace('SUM', sum) });
  }

  test(`${cwd}: a right project passes, and a wrong one fails with its test's words`, async () => {
    await write('2');
    if (prepare) await session.sh(prepare, { cwd });
    const right = await session.finish('project_verify', { cwd, install_dependencies: install });
    assert.equal(right.success, true, JSON.stringify(right));
    if (leaves) assert.equal(await session.sh('ls', { cwd }), leaves);
    assert.deepEqual(
      right.results.map(({ command }) => command),
      commands,
    );

    await write('22');
    const { success, results, note } = await session.finish('project_verify', { cwd, checks: ['test'] });
    assert.deepEqual([success, results.length, note], [false, 1, undefined]);
    assert.match(results[0].stdout + results[0].stderr, /wrong sum/);
  });
}

test('Yarn 4 runs nothing before an install, and the note says so', async () => {
  const cwd = 'yarn 4 with no lockfile';
  await session.sh('rm -r .yarn .pnp.*; echo >yarn.lock', { cwd });
  const result = await session.finish('project_verify', { cwd });
  assert.match(result.note ?? JSON.stringify(result), /pass install_dependencies=true/);
});

test('an install that fails ends the run', async () => {
  await session.sh('echo broken >npm/package-lock.json');
  const { success, results } = await session.finish('project_verify', {
    cwd: 'npm',
    install_dependencies: true,
  });
  assert.deepEqual([success, ...results.map(({ command }) => command)], [false, 'npm ci']);
});
