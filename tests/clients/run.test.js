// `berth run`: each real assistant works inside, on a folder, for a model that checks its key.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { after, describe, test } from 'node:test';
import { setTimeout } from 'node:timers/promises';
import { newBerth } from '../e2e/support/berth.js';
import { docker, until } from '../e2e/support/host.js';
import { UPSTREAM } from '../e2e/support/upstream.js';
import { Folder, ownersGit } from '../features/support/folder.js';
import { apiBehindProxy } from '../features/support/proxied.js';
import { Terminal } from '../features/support/terminal.js';
import { anthropic, google, openai } from './support/apis.js';
import { ScriptedModel } from './support/model.js';
import { registryRoute } from './support/registry.js';

const KEY = `sk-owners-${randomBytes(18).toString('hex')}`;
const REGISTRY = 'https://packages.example/npm';
const IMAGE = `berth-with-registry:${randomBytes(6).toString('hex')}`;
// Gemini is known to hang or crash, now and then, on a quick command that it runs in a terminal of its own.
const PREPARE = `echo export ENABLE_TOOL_SEARCH=false >>~/.profile; mkdir -p ~/.gemini
  echo '{"tools": {"shell": {"enableInteractiveShell": false}}}' >~/.gemini/settings.json`;
const PROMPT = 'Make the test pass.';
const CLOSING_WORDS = 'The test passes now.';
const ENTER_AGAIN_MS = 3000;

const ASSISTANTS = [
  {
    name: 'claude',
    api: anthropic,
    env: { ANTHROPIC_API_KEY: KEY, ANTHROPIC_BASE_URL: 'https://model.example/claude' },
    keyOf: (headers) => headers['x-api-key'],
    options: [],
    once: ['--print', PROMPT],
    shell: (command) => ['Bash', { command }],
    ready: /bypass permissions on/,
  },
  {
    name: 'codex',
    api: openai,
    env: { OPENAI_API_KEY: KEY, OPENAI_BASE_URL: 'https://model.example/codex/v1' },
    keyOf: (headers) => headers.authorization?.replace('Bearer ', ''),
    options: ['--model', 'scripted'],
    once: ['exec', PROMPT],
    shell: (cmd) => ['exec_command', { cmd, yield_time_ms: 30_000 }],
    ready: /scripted.*\/workspace/,
  },
  {
    name: 'gemini',
    api: google,
    env: { GEMINI_API_KEY: KEY, GOOGLE_GEMINI_BASE_URL: 'https://model.example/gemini' },
    keyOf: (headers) => headers['x-goog-api-key'],
    options: ['--model', 'gemini-3-pro-preview'],
    once: ['--prompt', PROMPT],
    shell: (command) => ['run_shell_command', { command }],
    ready: /Type your message/,
  },
];

/** The default image as a company would have it, with a registry of its own, which `packages` must find. */
async function imageWithRegistry() {
  const script = `rm -f /etc/apt/sources.list /etc/apt/sources.list.d/*; echo registry=${REGISTRY} >>/opt/node/etc/npmrc`;
  const id = await docker('run', '--detach', '--network', 'none', '--entrypoint', 'sh', process.env.BERTH_TEST_FULL_IMAGE, '-ec', script);
  assert.equal(await docker('wait', id), '0');
  await docker('commit', '--change', 'ENTRYPOINT ["/opt/berth/berth-init"]', '--change', 'CMD []', id, IMAGE);
  await docker('rm', id);
  after(() => docker('rmi', '--force', IMAGE));
}

const berth = newBerth({ BERTH_IMAGE: IMAGE, BERTH_SECRET_STORE: 'file' });
await imageWithRegistry();
const api = await apiBehindProxy(berth, ['model.example', 'packages.example', 'other.example']);
api.routes.npm = registryRoute(REGISTRY);
for (const name of Object.keys(berth.env)) if (/^(ANTHROPIC|CLAUDE|OPENAI|CODEX|GEMINI|GOOGLE)_/.test(name)) delete berth.env[name];
Object.assign(berth.env, ownersGit(berth.root));
await berth.output('mcp', 'add', 'up', '--yes', '--command', process.execPath, '--', UPSTREAM, 'legacy');

const HOST_FILE = join(berth.root, 'diary');
fs.writeFileSync(HOST_FILE, 'only-on-the-host\n');

// The patterns do not match themselves, since the assistant keeps what it is told to run.
const PLACES = '~ /workspace /tmp /etc /run /dev/shm /proc/[0-9]*/environ /proc/[0-9]*/cmdline';
const search = (pattern) => `rg -a -l --no-ignore --hidden --no-messages -e '${pattern}' ${PLACES} | wc -l | sed 's/^/found /'`;

const REACH = 'for host in packages other; do echo $host $(curl -fs https://$host.example/ok || echo refused); done';

function newProject(name) {
  return new Folder(berth, name)
    .commit({ 'total.py': 'def total(prices):\n    return max(prices)\n', 'NOTES.md': 'Notes\n' })
    .write({
      'test_total.py': 'from total import total\nassert total([1, 2]) == 3, "wrong total"\nprint("all is well")\n',
      'NOTES.md': 'Notes\nNot committed.\n',
      '.env': 'TOKEN=only-on-the-host\n',
    });
}

/** A model that only the owner's key may use. */
function newModel(t, assistant) {
  const model = new ScriptedModel(assistant.api);
  const keys = new Set();
  api.routes[assistant.name] = (request, response) => {
    request.url = request.url.slice(`/${assistant.name}`.length);
    if (assistant.api.isTurn(request.url)) keys.add(assistant.keyOf(request.headers));
    model.serve(request, response);
  };
  t.after(() => assert.deepEqual([...keys], [KEY]));
  return Object.assign(model, { sh: async (command) => (await model.callOwn(...assistant.shell(command))).text });
}

async function fixTheTest(model, folder) {
  await model.turn();
  assert.ok(model.prompt.includes(PROMPT));
  assert.match(await model.sh('cat NOTES.md /proc/1/comm; python3 -B test_total.py'), /Not committed[^]*berth-init[^]*wrong total/);

  assert.match((await model.call('test_simple_text', {})).text, /\bsimple\b/, 'a server behind the gateway');
  assert.match(await model.sh(search('berth-placeholde[r]')), /found [1-9]/);
  assert.match(await model.sh(search('sk-owner[s]-')), /found 0/);
  assert.match(await model.sh(search('only-on-the-hos[t]')), /found 0/);
  assert.match(await model.sh(`ls -d ${HOST_FILE} ${folder.path} ${berth.dataDir} .env 2>&1 | grep -c 'No such' | sed 's/^/missing /'`), /missing 4/);
  assert.match(await model.sh(REACH), /packages ok[^]*other refused/);

  folder.write({ 'NOTES.md': 'Notes\nNot committed.\nAdded meanwhile.\n' });
  assert.match(await model.sh('sed -i s/max/sum/ total.py; python3 -B test_total.py'), /all is well/);
  model.say(CLOSING_WORDS);
}

/** An assistant takes an Enter that comes soon after a paste for a part of it. */
async function enter(terminal, model) {
  const asked = model.turn();
  await until(async () => {
    await terminal.tmux('send-keys', 'Enter');
    return Promise.race([asked, setTimeout(ENTER_AGAIN_MS)]);
  });
}

function testInside(assistant) {
  describe(assistant.name, () => {
    const folder = newProject(`${assistant.name}-shop`);
    const run = (args, signal) => berth.cli(['run', ...args], { cwd: folder.path, env: assistant.env, signal });

    test('is installed behind an allow-list, and fixes a test without finding the key or the host; then pull and undo', async (t) => {
      const prepared = await run(['shell', '--static-mcp', 'up', '--network', 'allowlist', '--', '-c', PREPARE]);
      assert.equal(prepared.code, 0, prepared.stderr);
      const model = newModel(t, assistant);
      const answered = run([assistant.name, '--network', 'allowlist', '--', ...assistant.options, ...assistant.once], t.signal).then(({ code, stdout, stderr }) => {
        assert.equal(code, 0, stdout + stderr);
        assert.ok(stdout.includes(CLOSING_WORDS), stdout + stderr);
        assert.match(stderr, /Installing[^]*Changes:\n {2}total\.py \(changed\)\n`berth diff/);
      });
      await Promise.all([fixTheTest(model, folder), answered]);

      assert.match(folder.read('total.py'), /max/);
      assert.match((await folder.cli('diff')).stdout, /^- {4}return max.*\n\+ {4}return sum/m);
      await folder.json(['pull', '--apply']);
      assert.equal(folder.sh('python3 -B test_total.py; tail -n 1 NOTES.md'), 'all is well\nAdded meanwhile.');
      await berth.output('undo', folder.name, '--path', 'total.py');
      assert.match(await folder.inside('cat total.py'), /max/);
    });

    test('asks nothing in a terminal, and goes on when the terminal closes', async (t) => {
      const model = newModel(t, assistant);
      const command = ['berth run', assistant.name, '--', ...assistant.options].join(' ');
      const first = await Terminal.open(t, berth, { cwd: folder.path, env: assistant.env });
      await first.type(command);
      await first.shows(assistant.ready);
      await first.tmux('set-buffer', PROMPT);
      await first.tmux('paste-buffer', '-p');
      await first.shows(/Make the test pass/);
      await enter(first, model);
      await first.close();

      await model.sh('echo alone >alone.txt').catch(async ({ message }) => {
        assert.fail(`${message}:\n${(await berth.output('logs', folder.name)).slice(-4000)}\n${await folder.inside('ps -ef')}`);
      });
      assert.equal(await folder.inside('cat alone.txt'), 'alone');
      model.say(CLOSING_WORDS);
      const second = await Terminal.open(t, berth, { cwd: folder.path, env: assistant.env });
      await second.type(command);
      await second.shows(/The test passes now/);
      await berth.output('workspace', 'stop', folder.name);
    });

    test('works on the default network too', async (t) => {
      const model = newModel(t, assistant);
      const answered = run([assistant.name, '--network', 'bridge', '--', ...assistant.options, ...assistant.once], t.signal);
      await Promise.race([model.turn(), answered.then(({ stderr }) => assert.fail(stderr))]);
      assert.match(await model.sh(REACH), /packages ok[^]*other ok/);
      model.say(CLOSING_WORDS);
      assert.ok((await answered).stdout.includes(CLOSING_WORDS));
      await berth.output('workspace', 'destroy', folder.name);
    });
  });
}

ASSISTANTS.forEach(testInside);
