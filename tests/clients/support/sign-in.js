// An assistant signs in through an HTTPS tunnel, and then works with what the owner gave it.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { test } from 'node:test';
import { stripVTControlCharacters } from 'node:util';
import { newBerth } from '../../e2e/support/berth.js';
import { output, run, until } from '../../e2e/support/host.js';
import { consent } from '../../features/support/consent.js';
import { listen, newWeb, openTunnel } from '../../features/support/web.js';
import { ScriptedModel } from './model.js';
import { newUser, resultIn } from './task.js';

const CLOSING_WORDS = 'Signed in, and done.';

/** Gives the user a browser that only notes its address, and returns a wait for that. */
function addBrowser(user) {
  const [folder, noted] = ['browser', 'opened'].map((name) => join(user.cwd, name));
  mkdirSync(folder);
  writeFileSync(join(folder, 'xdg-open'), `#!/bin/sh\nprintf %s "$1" >${noted}.new && mv ${noted}.new ${noted}\n`, { mode: 0o755 });
  Object.assign(user.env, { PATH: `${folder}:${user.env.PATH}`, BROWSER: join(folder, 'xdg-open'), DISPLAY: ':none' });
  return () => until(() => existsSync(noted) && readFileSync(noted, 'utf8'), 'the assistant opens a browser');
}

/** Runs shell commands in a terminal. For each of `dialogue`, it waits for the pattern and then types the keys. */
async function inTerminal(script, dialogue, options) {
  const child = spawn('script', ['--quiet', '--return', '--command', `stty rows 50 cols 200; ${script}`, '/dev/null'], options);
  const closed = once(child, 'close');
  let shown = '';
  child.stdout.on('data', (bytes) => (shown += bytes));
  for (const [pattern, keys] of dialogue) {
    await until(() => pattern.test(stripVTControlCharacters(shown))).catch(() => assert.fail(`no ${pattern} in ${shown.slice(-4000)}`));
    child.stdin.write(keys);
  }
  assert.equal((await closed)[0], 0, shown);
}

/**
 * `assistant` is as for testAssistant. Its `signIn` has `script(url)`, the shell commands that add Berth and sign
 * in; perhaps a `dialogue`; and perhaps the `document` that its maker publishes, which a stand-in serves here.
 */
export function testSignIn(assistant) {
  test(`${assistant.name} signs in, works, and refreshes its token`, async (t) => {
    const { script, document, dialogue = [] } = assistant.signIn;
    const web = await newWeb('localhost', 'claude.ai', 'chatgpt.com');
    Object.assign(web.pages, document && { [document.client_id]: (response) => response.end(JSON.stringify(document)) });
    const berth = newBerth(web.settings, t);
    const origin = await openTunnel(berth, { certificate: web.certificate, t });
    const user = newUser(t);
    const opened = addBrowser(user);
    const model = new ScriptedModel(assistant.api);
    const modelUrl = await model.listen();
    const { command, env = {} } = assistant.start(user, modelUrl, 'Where are you?');
    t.after(() => model.close());

    // While it signs in, there is no model to answer it.
    const absent = `http://127.0.0.1:${await listen(createServer((request, response) => response.writeHead(404).end()), t)}`;
    for (const [name, value] of Object.entries(env)) user.env[name] = value.replace(modelUrl, absent);
    Object.assign(user.env, { TERM: 'xterm', NODE_EXTRA_CA_CERTS: web.certificate.authority, SSL_CERT_FILE: web.certificate.authority });

    const approve = async () => fetch(await consent(berth, await opened(), { new: 'shop', may: 'change' }), { redirect: 'manual' });
    await Promise.all([inTerminal(script(`${origin}/mcp`), dialogue, { ...user, signal: t.signal }), approve()]);
    const [{ name, workspaces }, ...others] = await berth.json('token', 'ls');
    assert.deepEqual([workspaces, others], [['shop'], []]);

    await berth.output('stop');
    await output('sqlite3', [join(berth.dataDir, 'berth.db'), 'UPDATE grant_tokens SET expires_at = 1']);
    await berth.restart();
    assistant.signIn.noteExpiry?.(user);
    const work = async () => {
      await model.turn();
      assert.equal(resultIn(await model.call('workspace_exec', { command: 'hostname' })).stdout, 'shop\n');
      model.say(CLOSING_WORDS);
    };
    const answered = run(command[0], command.slice(1), { ...user, env: { ...user.env, ...env }, signal: t.signal }).then(({ stdout, stderr }) =>
      assert.ok(stdout.includes(CLOSING_WORDS), stdout + stderr));
    await Promise.all([work(), answered]);
    assert.match(await berth.output('audit', '--client', name), /sign_in.*workspace_exec/s);
  });
}
