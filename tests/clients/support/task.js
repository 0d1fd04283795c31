// One task, which every assistant must be able to do, over stdio and over HTTP.
import assert from 'node:assert/strict';
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { describe, test } from 'node:test';
import { newBerth } from '../../e2e/support/berth.js';
import { output, run } from '../../e2e/support/host.js';
import { ScriptedModel } from './model.js';

const PROMPT = 'Correct the greeting.';
const CLOSING_WORDS = 'The greeting is correct.';

// Noise, of 150 by 9,000 pixels and 4 MB: too tall for a model, and too large for a client.
const DRAW = `import os, struct, zlib
def chunk(kind, data): return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
def draw(name, w, h):
    rows = b"".join(b"\\0" + os.urandom(3 * w) for _ in range(h))
    open(name, "wb").write(b"\\x89PNG\\r\\n\\x1a\\n" + chunk(b"IHDR", struct.pack(">IIBBBBB", w, h, 8, 2, 0, 0, 0))
                           + chunk(b"IDAT", zlib.compress(rows, 1)) + chunk(b"IEND", b""))
draw("small.png", 40, 30); draw("tall.png", 150, 9000)`;

/** Berth's result, out of whatever the client wrote around it. */
export function resultIn({ text }) {
  const found = /^\{.*\}$/m.exec(text);
  assert.ok(found, `the model is shown no result: ${text}`);
  return JSON.parse(found[0]);
}

async function listsTools(model, berth) {
  const { tools } = await (await berth.connect()).client.listTools();
  assert.ok(tools.length > 30);
  for (const { name, description, inputSchema } of tools) {
    const shown = model.tool(name);
    assert.ok(shown.description.includes(description), name);
    for (const [argument, { type }] of Object.entries(inputSchema.properties ?? {})) {
      assert.equal(shown.schema.properties[argument]?.type, type, `${name}'s ${argument}`);
    }
    assert.deepEqual(shown.schema.required ?? [], inputSchema.required ?? [], name);
  }
}

async function edits(call, berth) {
  await call('file_write', { path: 'greet.sh', content: 'echo "Helo, 世界"\n' });
  const edit = resultIn(await call('file_edit', { path: 'greet.sh', old_text: 'Helo', new_text: 'Hello' }));
  assert.match(edit.diff, /^-echo "Helo, 世界"\n\+echo "Hello, 世界"$/m);
  const ran = resultIn(await call('workspace_exec', { command: 'sh greet.sh; cat /proc/1/comm' }));
  assert.deepEqual([ran.stdout, ran.exitCode], ['Hello, 世界\nberth-init\n', 0]);
  assert.equal(await berth.output('exec', 'default', '--', 'sh', 'greet.sh'), 'Hello, 世界');
}

// With the default wait, which must end before the client's own timeout does.
async function outlastsOneCall(call, berth) {
  const command = 'mkfifo gate; echo begun; cat gate; exit 3';
  const first = resultIn(await call('workspace_exec', { command }));
  assert.deepEqual([first.running, first.stdout], [true, 'begun\n']);
  await berth.output('exec', 'default', '--', 'sh', '-c', 'echo ended >gate');
  const last = resultIn(await call('job_wait', { job_id: first.jobId }));
  assert.deepEqual([last.stdout, last.exitCode], ['ended\n', 3]);
}

async function seesBothEndsOfLongOutput(call) {
  const { stdout, truncated } = resultIn(await call('workspace_exec', { command: 'seq 200000' }));
  assert.ok(truncated);
  assert.match(stdout, /^1\n2\n3\n.*\n199999\n200000\n$/s);
}

async function seesPictures(call, berth) {
  assert.equal(resultIn(await call('workspace_exec', { command: 'python3 -', stdin: DRAW })).exitCode, 0);
  const small = await call('file_read', { path: 'small.png' });
  const bytes = Buffer.from(await berth.output('exec', 'default', '--', 'base64', '-w0', 'small.png'), 'base64');
  assert.deepEqual(small.images.map((image) => [image.mimeType, image.bytes.equals(bytes)]), [['image/png', true]], small.text);

  const tall = await call('file_read', { path: 'tall.png' });
  const { width, height, shownHeight } = resultIn(tall);
  assert.deepEqual([width, height, tall.images.length], [150, 9000, 1]);
  assert.ok(shownHeight <= 8000 && tall.images[0].bytes.length < 750_000);
}

async function readsAnError(call, assistant) {
  const shown = await call('file_edit', { path: 'greet.sh', old_text: 'Goodbye', new_text: 'Hello' });
  assert.match(shown.text, /greet\.sh was not changed: old_text is not in the file/);
  assert.equal(shown.failed, assistant.marksErrors || undefined);
}

/** A user's own shell: a new home, the assistants on PATH, and nothing of Berth's. */
export function newUser(t) {
  // Codex makes no helpers of its own in a home under /tmp.
  const parent = join(homedir(), '.cache', 'berth', 'homes');
  mkdirSync(parent, { recursive: true });
  const home = mkdtempSync(join(parent, 'home-'));
  t.after(() => rmSync(home, { recursive: true, force: true }));
  const PATH = [process.env.BERTH_TEST_ASSISTANTS, dirname(process.execPath), '/usr/bin', '/bin'].join(':');
  return { cwd: home, env: { HOME: home, PATH, LANG: 'C.UTF-8' } };
}

async function work(model, berth, assistant) {
  const call = (name, args) => model.call(name, { ...args, ...assistant.addedArguments?.(model.tool(name)) });
  await model.turn();
  assert.ok(model.prompt.includes(PROMPT));
  assert.match(model.prompt, /Berth gives you three places to work/, "the server's instructions");
  await listsTools(model, berth);
  await edits(call, berth);
  await outlastsOneCall(call, berth);
  await seesBothEndsOfLongOutput(call);
  await seesPictures(call, berth);
  await readsAnError(call, assistant);
  model.say(CLOSING_WORDS);
}

/**
 * `assistant` has its `name` for `berth connect`, its `api`, and `start(user, url, prompt)`, which
 * gives { command, env } for one run against the model at `url`.
 */
export function testAssistant(assistant) {
  describe(assistant.name, { concurrency: true }, () => {
    for (const options of [[], ['--http']]) {
      test(`is set up by \`${['berth connect', assistant.name, ...options].join(' ')}\`, and does a task`, async (t) => {
        const berth = newBerth({}, t);
        const user = newUser(t);
        const model = new ScriptedModel(assistant.api);
        const { command, env } = assistant.start(user, await model.listen(), PROMPT);
        t.after(() => model.close());

        await output('sh', ['-ec', await berth.output('connect', assistant.name, ...options)], user);
        const running = run(command[0], command.slice(1), { ...user, env: { ...user.env, ...env }, signal: t.signal });
        const answered = running.then(({ code, stdout, stderr }) => {
          assert.equal(code, 0, stdout + stderr);
          assert.ok(stdout.includes(CLOSING_WORDS), stdout + stderr);
        });
        await Promise.all([work(model, berth, assistant), answered]);
        assert.match(await berth.output('audit', '--client', assistant.name), /file_write/);
      });
    }
  });
}
