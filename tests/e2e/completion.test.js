// What Tab offers. tests/install has the three shells press it.
import assert from 'node:assert/strict';
import { existsSync, readFileSync } from 'node:fs';
import { test } from 'node:test';
import { newBerth } from './support/berth.js';

const idle = newBerth();

async function complete(line, berth = idle) {
  const { code, stdout, stderr } = await berth.cli(['complete', '--', ...line.split(' ')]);
  assert.deepEqual([code, stderr], [0, ''], line);
  return stdout.split('\n').filter(Boolean).map((answer) => answer.split('\t')[0]);
}

test('verbs, options and their values', async () => {
  const cases = {
    'workspace re': ['restore', 'recreate'],
    '--port 9 sandbox --json pr': ['prune'],
    'logs --f': ['--follow'],
    'workspace create --profile ': ['workstation', 'hardened', 'privileged'],
    'workspace create --network=n': ['--network=none'],
    'mcp auth ': ['login', 'status', 'rm'],
    'mcp import ': [':files'],
    'workspace import ': [':folders'],
    '--env-file=': [':files'],
    'audit -n ': [],
    'audit --json=': [],
    'exec shop -- ls -': [],
    'mcp import one.json ': [],
    'nonsense ': [],
    '--nonsense=': [],
    compl: [],
  };
  for (const [line, offered] of Object.entries(cases)) assert.deepEqual(await complete(line), offered, line);
});

test('every command in the reference completes', async () => {
  const commands = [...readFileSync('docs/reference/cli.md', 'utf8').matchAll(/^### berth((?: [a-z-]+(?= |$))+)/gm)];
  assert.ok(commands.length > 30);
  for (const [, command] of commands) {
    const words = command.trim().split(' ');
    assert.ok((await complete(words.join(' '))).includes(words.at(-1)), command);
  }
});

test('names come from a running controller, and Tab starts none', async (t) => {
  assert.deepEqual(await complete('shell '), []);
  assert.ok(!existsSync(idle.dataDir));

  const berth = newBerth({}, t);
  await berth.output('workspace', 'create', 'shop');
  await berth.output('mcp', 'add', 'acme', '--command', '/bin/cat', '--yes');
  for (const line of ['shell ', 'audit -w s', 'logs -f ', 'mcp load acme --sandbox ']) {
    assert.deepEqual(await complete(line, berth), ['shop'], line);
  }
  assert.deepEqual(await complete('mcp auth status ', berth), ['acme']);
  assert.deepEqual(await complete('call workspace_ex', berth), ['workspace_exec']);
  assert.deepEqual(await complete(`--data-dir ${berth.dataDir} shell `), ['shop']);

  const { pid } = await berth.json('status');
  process.kill(pid, 'SIGSTOP');
  const whileStuck = await complete('shell ', berth).finally(() => process.kill(pid, 'SIGCONT'));
  assert.deepEqual(whileStuck, []);
});
