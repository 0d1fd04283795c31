// `berth run`, with a shell and an assistant of the owner's own. tests/clients has the real ones.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import test from 'node:test';
import { newBerth } from '../e2e/support/berth.js';
import { until } from '../e2e/support/host.js';
import { UPSTREAM } from '../e2e/support/upstream.js';
import { setSecret } from './support/api.js';
import { Folder, ownersGit } from './support/folder.js';
import { apiBehindProxy } from './support/proxied.js';
import { Terminal } from './support/terminal.js';

const PROMPT = /\/workspace# ?$/;

const berth = newBerth({ BERTH_SECRET_STORE: 'file' });
const api = await apiBehindProxy(berth, ['api.example', 'mirror.example', 'login.example']);
Object.assign(berth.env, ownersGit(berth.root));
const shop = new Folder(berth, 'shop').commit({ 'a.txt': 'a\n', 'part/b.txt': 'b\n' }).write({ 'a.txt': 'uncommitted\n' });

const run = (args, options) => berth.cli(['run', ...args], { cwd: shop.path, ...options });
const open = (t, env) => Terminal.open(t, berth, { cwd: shop.path, env });

function define(name, definition) {
  fs.mkdirSync(join(berth.dataDir, 'assistants'), { recursive: true });
  fs.writeFileSync(join(berth.dataDir, 'assistants', `${name}.json`), JSON.stringify({ version: 1, ...definition }));
}

const ASK = 'curl -sS -H "Authorization: $ASK_KEY" "${ASK_URL:-https://api.example}/ok"; echo " $ASK_KEY $*"';
define('ask', {
  install: `echo installed | tee -a ~/installs; mkdir -p ~/.local/bin; cd ~/.local/bin
    printf '%s\\n' '#!/bin/sh' '${ASK}' >ask; chmod +x ask; test ! -e ~/offline`,
  command: ['ask', '--no-questions'],
  keys: ['ASK_KEY'],
  url: 'https://api.example/v1',
  urlVariable: 'ASK_URL',
  hosts: ['login.example'],
});

test('in a pipe it makes the workspace, passes arguments, input and the exit code, and sums up', async () => {
  const script = 'cat a.txt -; printf "[%s]" "$@"; touch new .envrc; exit 9';
  const first = await run(['shell', '--', '-c', script, 'sh', "it's", '', '--name', '$HOME \\'], { input: 'in\n' });
  assert.deepEqual([first.code, first.stdout], [9, "uncommitted\nin\n[it's][][--name][$HOME \\]"], first.stderr);
  assert.match(first.stderr, /Copied 2 files[^]*new \(added\)[^]*Read these first.*\n {2}\.envrc[^]*berth pull --apply shop/);
  assert.ok(!shop.has('new'));

  const later = await run(['shell', shop.path, '--', '-c', 'rm new .envrc'], { cwd: '/' });
  assert.deepEqual(later, { code: 0, stdout: '', stderr: 'No file has changed in shop.\n' });
});

test('a terminal has colours, its size, paste and Ctrl-C', async (t) => {
  const terminal = await open(t, { COLORTERM: 'truecolor' });
  await terminal.type('berth run shell; echo left with $?');
  await terminal.shows(PROMPT);
  await terminal.type(String.raw`printf '\e[38;2;1;2;3m%s\e[m\n' $COLORTERM; stty size`);
  await terminal.shows(/\x1b\[38;2;1;2;3mtruecolor[^]*40 120/, '-e');

  await terminal.type(`sh -c 'trap "stty size" WINCH; echo wait"ing"; while :; do sleep 0.1; done'`);
  await terminal.shows(/^waiting/m);
  await terminal.tmux('resize-window', '-x', '90', '-y', '30');
  await terminal.shows(/^30 90/m);
  await terminal.tmux('send-keys', 'C-c');
  await terminal.shows(PROMPT);

  await terminal.type(String.raw`printf '\e[?2004h'; echo past''e now; cat -v | tr -d '\n'`);
  await terminal.shows(/^paste now/m);
  await terminal.tmux('set-buffer', 'pasted');
  await terminal.tmux('paste-buffer', '-p');
  await terminal.shows(/\^\[\[200~pasted\^\[\[201~/);
  await terminal.tmux('send-keys', 'C-c');
  await terminal.shows(PROMPT);
  await terminal.type('exit 4');
  await terminal.shows(/^No file has changed in shop\.\s+left with 4/m);
});

async function tryTheTerminal(t, command) {
  const copy = (text) => String.raw`printf '\033]52;c;${btoa(text)}\007'`;
  const terminal = await open(t);
  await terminal.type(`${copy('owner')}; ${command}; echo left with $?`);
  await terminal.shows(PROMPT);
  await terminal.type(String.raw`${copy('inside')}; printf '\e[?1049;1003h\e[?25l\e[3;9r\e[8m\e(0'; kill -9 $$`);
  assert.doesNotMatch(await terminal.shows(/^left with 137/m, '-e'), /\x1b\[8m|\x0e/);
  assert.equal(await terminal.tmux('list-buffers', '-F', '#{buffer_sample}'), 'owner');
  const state = '#{alternate_on} #{mouse_any_flag} #{cursor_flag} #{scroll_region_lower}';
  assert.equal(await terminal.tmux('display', '-p', state), '0 0 1 39');
}

for (const command of ['berth run shell', 'berth shell shop'])
  test(`\`${command}\` cannot write to the clipboard, and leaves the terminal as it found it`, (t) => tryTheTerminal(t, command));

test('it outlasts its terminal with checkpoints taken, and the same command goes back to it', async (t) => {
  const first = await open(t);
  await first.type('berth run shell');
  await first.shows(PROMPT);
  await first.type(String.raw`kept=yes; mkfifo /tmp/go; printf '\e[?1003h'; seq 900000; printf 'wait%s\n' ing; read </tmp/go; rm a.txt; printf 'alone\e[6n\n'; kill -STOP $$`);
  await first.shows(/^waiting/m);
  const checkpoints = async () => JSON.stringify(await berth.json('changes', 'shop'));
  const before = await checkpoints();
  await first.close();
  await shop.inside('echo >/tmp/go');
  await until(async () => (await checkpoints()) !== before);
  await until(async () => /^T/m.test(await shop.inside('ps -C bash -o stat=')));

  const second = await open(t);
  await second.type('berth run shell; echo left with $?');
  await second.shows(/^alone\s[^]*\/workspace# ?$/m);
  assert.equal(await second.tmux('display', '-p', '#{mouse_any_flag}'), '1');
  await second.type('echo kept=$kept; stty size');
  await second.shows(/^kept=yes\s+40 120/m);

  const third = await open(t);
  await third.type('berth run shell');
  await second.shows(/another terminal has taken this one over[^]*still running in shop[^]*left with 1/);
  await third.shows(/^kept=yes/m);
  await third.type('exit');
  await third.shows(/a\.txt \(deleted\)/);
  await berth.output('undo', 'shop');
  assert.equal(await shop.inside('cat a.txt'), 'uncommitted');
});

test('it installs once, also after a failure, and says where a login would live', async () => {
  await shop.inside('touch ~/offline');
  const failed = await run(['ask']);
  assert.equal(failed.code, 127);
  assert.match(failed.stderr, /could not install ask/);
  await shop.inside('rm ~/offline');
  for (const installs of [true, false]) {
    const { stdout, stderr } = await run(['ask', '--', 'hello']);
    assert.equal(stdout, 'ok  --no-questions hello\n', stderr);
    assert.equal(/^Installing ask/m.test(stderr), installs);
    assert.match(stderr, /no ASK_KEY .* that login lives inside shop/);
  }
});

test("a key in the owner's environment stays outside, and follows that environment", async () => {
  for (const [env, host, isNew] of [
    [{ ASK_KEY: 'first-key' }, 'api.example', true],
    [{ ASK_KEY: 'first-key' }, 'api.example', false],
    [{ ASK_KEY: 'second-key' }, 'api.example', true],
    [{ ASK_KEY: 'second-key', ASK_URL: 'https://mirror.example:8443' }, 'mirror.example:8443', true],
  ]) {
    const { stdout, stderr } = await run(['ask'], { env });
    assert.match(stdout, /^ok berth-placeholder-/, stderr);
    assert.deepEqual([api.authorization, api.requests.at(-1).headers.host], [env.ASK_KEY, host]);
    assert.equal(/ASK_KEY stays outside/.test(stderr), isNew);
  }
  assert.doesNotMatch(await berth.output('audit', '--json'), /first-key|second-key/);
});

test('a key that cannot be kept outside starts nothing', async () => {
  api.requests.length = 0;
  for (const [env, words] of [
    [{ ASK_URL: 'http://api.example' }, /only for a host that has HTTPS and a name, and ASK_URL is http:/],
    [{ ASK_URL: 'https://192.0.2.1' }, /only for a host that has HTTPS and a name/],
    [{ ASK_URL: 'https://me:password@api.example' }, /cannot use ASK_URL/],
    [{ ASK_KEY: 'two\nlines' }, /cannot keep ASK_KEY outside, so nothing was started/],
  ]) {
    const { code, stdout, stderr } = await run(['ask'], { env: { ASK_KEY: 'a-key', ...env } });
    assert.deepEqual([code, stdout], [1, '']);
    assert.match(stderr, words);
  }
  assert.deepEqual(api.requests, []);
});

test('--name gives another workspace, with its own servers, allow-list and secret', async () => {
  await berth.output('mcp', 'add', 'up', '--yes', '--command', process.execPath, '--', UPSTREAM, 'legacy');
  await setSecret(berth, 'ASK_KEY', 'stored-key', '--host', 'api.example', '--all');
  const options = ['--name', 'other', '--static-mcp', 'up', '--network', 'allowlist'];
  const { stdout, stderr } = await run(['ask', 'part', ...options], { env: { ASK_KEY: 'shell-key' } });
  assert.match(stdout, /^ok berth-placeholder-/, stderr);
  assert.equal(api.authorization, 'stored-key');
  assert.match(stderr, /ASK_KEY is the secret that you have set/);

  const status = JSON.parse(await berth.output('call', 'workspace_status', '{"workspace_id": "other"}'));
  assert.deepEqual(status.mcp, { mode: 'static', attached: ['up'] });
  const reach = 'pwd; curl -s https://login.example/ok; curl -s https://mirror.example/ok || echo " refused"';
  assert.equal((await run(['shell', 'part', '--', '-c', reach])).stdout, '/workspace/part\nok refused\n');
  assert.ok((await berth.json('network', 'ls', 'other')).allowed.some(({ target }) => target === 'packages'));

  const elsewhere = await run(['ask', 'part'], { env: { ASK_URL: 'https://mirror.example' } });
  assert.match(elsewhere.stderr, /The secret ASK_KEY is not for mirror\.example:443/);
  assert.match((await run(['shell', 'part', '--static-mcp', 'none'])).stderr, /static_mcp/);
  assert.equal((await run(['shell', 'part', '--network', 'bridge', '--', '-c', reach])).stdout, '/workspace/part\nokok');
});

test('several work on one folder at once, each on its own copy and the default network', async (t) => {
  const site = new Folder(berth, 'site').write({ page: 'mine\n' });
  const terminal = await Terminal.open(t, berth, { cwd: site.path });
  await terminal.type('berth run shell');
  await terminal.shows(PROMPT);
  const second = await run(['shell', site.path, '--name', 'site-2', '--', '-c', 'echo second >>page; cat page']);
  assert.equal(second.stdout, 'mine\nsecond\n', second.stderr);
  assert.match((await run(['shell', site.path, '--network', 'none'])).stderr, /`berth workspace set site --network none` failed.* --force/);
  await terminal.type('cat page; exit');
  await terminal.shows(/^mine\s[^]*No file has changed in site\./m);
  assert.equal((await berth.json('network', 'ls', 'site-2')).network, 'bridge');
});

test('mistakes are named', async () => {
  define('typo', { command: ['true'], host: ['api.example'] });
  define('loose', { command: ['true'], keys: ['KEY'] });
  define('wrong', { command: 'true' });
  for (const [args, code, words] of [
    [['cloud'], 2, /unknown assistant "cloud".*assistants\/cloud\.json/],
    [['../ask'], 2, /name an assistant first/],
    [['shell', '.', 'ls'], 2, /unexpected "ls"; the assistant's arguments follow --/],
    [['shell', 'missing'], 1, /cannot open the folder "missing"/],
    [['shell', '--include', 'a.txt'], 1, /berth sync --include a\.txt/],
    [['typo'], 1, /typo\.json: there is no member "host"; did you mean "hosts"/],
    [['loose'], 1, /"keys" needs "url"/],
    [['wrong'], 1, /"command" must be a list/],
    [['claude'], 127, /this workspace has no npm/],
  ]) {
    const ran = await run(args);
    assert.match(ran.stderr, words);
    assert.equal(ran.code, code, ran.stderr);
  }
});
