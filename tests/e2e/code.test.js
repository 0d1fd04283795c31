// Code sessions in the scratch sandbox, and the sandbox image with no controller.
import assert from 'node:assert/strict';
import { existsSync, readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { newBerth } from './support/berth.js';
import { EXAMPLE_OUTPUT, example, execute, outputOf, saveAll, textsOf } from './support/code.js';
import { docker, output, run } from './support/host.js';
import { testLanguage } from './support/languages.js';
import { Session } from './support/session.js';

const IMAGE = process.env.BERTH_TEST_SANDBOX_IMAGE;
const berth = newBerth({ BERTH_SCRATCH_IMAGE: IMAGE });
const session = await berth.connect();
const scratch = session.in('scratch');
const python = (code, args) => execute(session, 'python', code, args);

for (const name of ['python', 'javascript', 'typescript', 'ruby', 'bash', 'zsh', 'fish']) {
  testLanguage(session, name);
}

describe('the scratch sandbox', () => {
  test('is hardened, small, offline and not listed', async () => {
    const container = await berth.container(await scratch.call('workspace_status'));
    const [{ HostConfig: host, Mounts }] = JSON.parse(await docker('inspect', container));
    assert.deepEqual(
      [host.Privileged, host.ReadonlyRootfs, host.CapDrop, host.NetworkMode],
      [false, true, ['ALL'], 'none'],
    );
    const mounts = Mounts.map(({ Destination, RW }) => [Destination.replace(/-[0-9a-f]{16}$/, ''), RW]).sort();
    assert.deepEqual(mounts, [['/.fence', false], ['/opt/berth', false], ['/run/berth-host', false]]);
    assert.deepEqual([host.Memory, host.NanoCpus], [512 * 2 ** 20, 0.5e9]);
    assert.notEqual(await scratch.sh('id -u'), '0');
    assert.deepEqual(await session.call('workspace_list'), []);
  });

  test('hands over what is written to /output, once, overwriting nothing', async () => {
    const folder = join(berth.env.BERTH_OUTPUT_DIR, 'scratch');
    const { notes } = await python(
      `import docx, openpyxl, os, pandas
os.makedirs('/output/für dich')
pandas.DataFrame({'n': [1]}).to_excel('/output/für dich/table.xlsx')
report = docx.Document(); report.add_heading('Sales'); report.save('/output/report.docx')`,
      { timeout_seconds: 200 },
    );
    assert.ok(existsSync(join(folder, 'für dich/table.xlsx')), notes);
    const [hash] = (await output('sha256sum', [join(folder, 'report.docx')])).split(' ');
    assert.equal(await scratch.sh('sha256sum </output/report.docx'), `${hash}  -`);

    const write = (text) => execute(session, 'bash', `echo ${text} >/output/note.txt; false`);
    assert.equal((await write('one')).notes, `Handed over to the user:\n${folder}/note.txt`);
    assert.equal((await python('1')).notes, '');
    assert.match((await write('other')).notes, /note-2\.txt$/);
    assert.equal(readFileSync(join(folder, 'note.txt'), 'utf8'), 'one\n');

    await scratch.sh('mkdir /output/many && cd /output/many && touch $(seq 100)');
    assert.equal(readdirSync(join(folder, 'many')).length, 100);
  });

  test('leaves a file alone while a command is writing it', async () => {
    const handed = join(berth.env.BERTH_OUTPUT_DIR, 'scratch/slow.txt');
    const { jobId } = await scratch.exec(
      '{ echo half; echo ready >&2; read -r; echo whole; } >/output/slow.txt',
      {
        open_stdin: true,
        wait_seconds: 0,
      },
    );
    await session.call('job_wait', { job_id: jobId, until_output: 'ready', wait_seconds: 5 });
    assert.ok(!existsSync(handed));
    await session.finish('job_input', { job_id: jobId, text: '\n' });
    assert.equal(readFileSync(handed, 'utf8'), 'half\nwhole\n');
  });

  test('can use in the next call what pip and npm have installed', async () => {
    const fresh = { reset_session: true };
    assert.match((await python('import homemade', fresh)).output, /ModuleNotFoundError/);
    assert.match(
      (await execute(session, 'javascript', "require('local')", fresh)).output,
      /Cannot find module/,
    );
    await scratch.sh(`mkdir -p /tmp/p/homemade-1.dist-info /tmp/local /tmp/global && cd /tmp/p
      echo 'answer = 42' >homemade.py
      printf 'Metadata-Version: 2.1\\nName: homemade\\nVersion: 1\\n' >homemade-1.dist-info/METADATA
      printf 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n' >homemade-1.dist-info/WHEEL
      touch homemade-1.dist-info/RECORD && zip -qr ../homemade-1-py3-none-any.whl .
      pip install --quiet --no-index ../homemade-1-py3-none-any.whl
      for name in local global; do
        echo '{"name":"'$name'","version":"1.0.0","main":"main.js"}' >/tmp/$name/package.json
        echo 'exports.half = 21' >/tmp/$name/main.js
      done
      cd /workspace && npm install --offline --install-links /tmp/local && npm install --offline --install-links -g /tmp/global`);
    assert.equal((await python('import homemade; homemade.answer')).output, '42\n');
    const both = "import { half } from 'global'; half + require('local').half";
    assert.equal(await outputOf(session, 'javascript', both), '42\n');
  });
});

describe('as people write it', () => {
  test('Matplotlib figures come back as images, one for each show', async () => {
    const code =
      'import matplotlib.pyplot as plt\nplt.plot([1, 2]); plt.show()\nplt.bar([1], [2]);';
    const { images, output, notes } = await python(code, { timeout_seconds: 200 });
    assert.equal(images.length || notes.match(/A figure is in/g).length, 2, output);
    for (const { data, mimeType } of images) {
      assert.equal(mimeType, 'image/png');
      assert.equal(Buffer.from(data, 'base64').toString('latin1', 1, 4), 'PNG');
    }
    assert.deepEqual((await python('1')).images, []);
  });

  test('a data frame shows all of its columns', async () => {
    const names = Array.from({ length: 24 }, (_, i) => `column_${i}`);
    const code = `import pandas\npandas.DataFrame([range(24)], columns=${JSON.stringify(names)})`;
    const [header, row] = (await outputOf(session, 'python', code, { timeout_seconds: 200 })).split('\n');
    assert.deepEqual(header.trim().split(/ +/), names);
    assert.match(row, /^0 +0 +1 .* 23$/);
  });

  test('chart labels may be Japanese, Chinese or Korean, whatever the style', async () => {
    const code = `import io, matplotlib.pyplot as plt
def draw(text):
    figure, pixels = plt.figure(figsize=(1, 1)), io.BytesIO()
    figure.text(0, 0, text); figure.savefig(pixels, format='raw'); plt.close(figure)
    return pixels.getvalue()
for reset in (tuple, lambda: plt.style.use('seaborn-v0_8'), lambda: plt.rc('font', family='serif'), plt.rcdefaults):
    reset()
    print(len({draw(letter) for letter in '売あカ销量한글'}))`;
    assert.equal(await outputOf(session, 'python', code, { timeout_seconds: 200 }), '7\n'.repeat(4));
    assert.match(await scratch.sh('python3 - 2>/dev/null', { stdin: code }), /^7\n/, 'in a program too');
  });

  const js = (code, args) => outputOf(session, 'javascript', code, args);

  test('JavaScript may declare a name again in any way, but not assign to a constant', async () => {
    await js("import fs from 'fs'; const a = 1; function b() {} class C {}");
    const again =
      "const fs = require('fs'); let a = 2; a++; const b = 4; function C() { return 5 }";
    assert.equal(await js(`${again}\n;[a, b, C()]`), '[ 3, 4, 5 ]\n');
    const { output } = await execute(session, 'javascript', 'const fixed = 1; fixed = 2');
    assert.match(output, /Assignment to constant/);
  });

  test('a JavaScript call waits for its timers, but not for a server or a timed-out interval', async () => {
    assert.equal(await js("setTimeout(() => console.log('later'), 20)"), 'later\n');
    await js("require('http').createServer((_, reply) => reply.end('up')).listen(8123)");
    const endless = await execute(session, 'javascript', 'setInterval(() => {}, 10)', {
      timeout_seconds: 0.5,
    });
    assert.match(endless.notes, /state is kept/);
    assert.equal(await js('1'), '1\n');
    assert.equal(await scratch.sh('curl -s localhost:8123'), 'up');
    const late = await execute(
      session,
      'javascript',
      "setTimeout(() => { throw new Error('late') })",
    );
    assert.deepEqual([late.exitCode, late.output.split('\n')[0]], [1, 'Error: late']);
  });

  test('a module that is saved again is imported anew', async () => {
    for (const version of [1, 2]) {
      await js(`export default ${version}`, { filename: 'twice.mjs', save: true });
      assert.equal(await js("import version from './twice.mjs'; version"), `${version}\n`);
      await python(`version = ${version}`, { filename: 'twice', save: true });
      assert.equal((await python('import twice; twice.version')).output, `${version}\n`);
    }
  });
});

describe('code with a filename', () => {
  const SIBLINGS = {
    bash: ['echo 42', 'source "$(dirname "$0")/sibling.sh"; source "${BASH_SOURCE%/*}/sibling.sh"'],
    zsh: ['echo 42', 'source ${0:A:h}/sibling.zsh; source "$(dirname "$0")/sibling.zsh"'],
    fish: ['echo 42', 'source (status dirname)/sibling.fish; source (dirname (status filename))/sibling.fish'],
    python: ['print(42)', "import sibling; exec(open(__file__.replace('main', 'sibling')).read())"],
    ruby: ['puts 42', "require_relative 'sibling'; load File.join(__dir__, 'sibling.rb')"],
    javascript: [
      'module.exports = 42',
      "import n from './sibling.js'; console.log(n); require(`${__dirname}/sibling`)",
    ],
    typescript: [
      'export const n: number = 42',
      "console.log(require('./sibling').n); require(`${import.meta.dirname}/sibling.ts`).n",
    ],
  };
  for (const [language, [sibling, main]] of Object.entries(SIBLINGS)) {
    test(`finds a sibling by its own path in ${language}`, async () => {
      const folder = `my ${language}/bin`;
      await saveAll(session, language, { [`${folder}/sibling`]: sibling });
      assert.equal(await outputOf(session, language, main, { filename: `${folder}/main`, save: true }), '42\n42\n');
    });
  }

  test('TypeScript imports the .ts before the .js, and JavaScript the .js', async () => {
    const use = "import { kind } from './utils'; [kind, require('./utils').kind].join()";
    const valueOf = (language, code) => outputOf(session, language, code);
    await saveAll(session, 'javascript', { utils: "exports.kind = 'js'", 'kit/index': "exports.kind = 'js'" });
    assert.equal(await valueOf('typescript', use), "'js,js'\n");
    await saveAll(session, 'typescript', {
      utils: "export const kind: string = 'ts'",
      'kit/index': "export { kind } from '../utils'",
      only: "export { kind } from './kit'",
    });
    assert.equal(await valueOf('typescript', use), "'ts,ts'\n");
    assert.equal(await valueOf('typescript', "(await import('./only.js')).kind"), "'ts'\n");
    assert.equal(await valueOf('typescript', "require('./utils.js').kind"), "'js'\n");
    assert.equal(await valueOf('javascript', use), "'js,js'\n");
  });
});

describe("the user's names leave the driver alone", () => {
  const apart = { session_id: 'names', reset_session: true };

  test('in Python, where a file hides a package but no standard module', async (t) => {
    t.after(() => scratch.sh('xargs rm <planted'));
    await scratch.sh(`python3 -Ic 'import sys; print(*sys.stdlib_module_names, "pandas", sep=".py\\n", end=".py")' >planted
      for file in $(cat planted); do echo 'mine = 1; print("imported", __name__)' >$file; done`);
    const run = async (code) => (await python(code, { session_id: 'names' })).output;
    assert.equal((await python('import json, random; json.dumps(random.randint(1, 1))', apart)).output, "'1'\n");
    assert.equal(await run('import pandas; pandas.mine'), 'imported pandas\n1\n');
    for (const code of ['random.mine', 'from random import mine'])
      assert.match(await run(code), /\/workspace\/random\.py is hidden by the standard module/);

    assert.equal(await run("import sys; sys.path.insert(0, '/workspace')"), '');
    assert.match(await run("'世界' + 1"), /^Traceback(?!.*imported).*TypeError/s);
    assert.equal(await run('async def one(): return 1\nawait one()'), '1\n');
  });

  for (const [language, define, use] of [
    ['ruby', 'def trap(heights) = heights.first + heights.last', 'trap([40, 2])'],
    ['bash', 'trap() { echo $(($1 + 2)); }; source() { :; }', 'trap 40'],
    ['zsh', 'source() { echo 41 }', 'echo $(($(source) + 1))'],
    ['fish', 'function source; echo 41; end', 'math (source) + 1'],
  ]) {
    test(`in ${language}, where a function may hide one of the language's`, async () => {
      assert.equal(await outputOf(session, language, define, apart), '');
      assert.equal(await outputOf(session, language, use, { session_id: 'names' }), '42\n');
    });
  }

  test('in TypeScript, where another compiler may be installed', async (t) => {
    t.after(() => scratch.sh('rm ~/.local/lib/node_modules/typescript.js'));
    await scratch.sh('mkdir -p ~/.local/lib/node_modules; echo >~/.local/lib/node_modules/typescript.js');
    assert.equal(await outputOf(session, 'typescript', '42 as number', apart), '42\n');
  });
});

describe('with no controller', () => {
  const PLAIN = ['run', '--rm', '-i', '--network', 'none'];
  const STRICT = [...PLAIN, '--read-only', '--tmpfs', '/tmp', '--cap-drop', 'ALL'].concat([
    '--security-opt',
    'no-new-privileges',
    '--memory',
    '512m',
    '--cpus',
    '0.5',
  ]);

  test('one piped call with no handshake gets its answer', async () => {
    const reply = await output('docker', [...PLAIN, IMAGE], { input: example('python') });
    assert.equal(textsOf(JSON.parse(reply).result)[0], EXAMPLE_OUTPUT);
  });

  test('piped calls run in their order, resets included', async () => {
    const calls = [{ code: 'x = 1' }, { code: 'x = 2', reset_session: true }, { code: 'x' }];
    const lines = calls.map((args, id) => {
      const params = { name: 'execute_code', arguments: { language: 'python', ...args } };
      return `${JSON.stringify({ jsonrpc: '2.0', id, method: 'tools/call', params })}\n`;
    });
    const replies = await output('docker', [...PLAIN, IMAGE], { input: lines.join('') });
    const last = replies
      .split('\n')
      .map((line) => JSON.parse(line))
      .find(({ id }) => id === 2);
    assert.equal(textsOf(last.result)[0], '2\n');
  });

  test('a command in place of the server gives a shell, and not as root', async () => {
    const { code, stdout } = await run('docker', [...PLAIN, IMAGE, 'bash'], {
      input: 'id -un; exit 7',
    });
    assert.deepEqual([code, stdout], [7, 'agent\n']);
  });

  test('it serves a client from a read-only container with no privileges', async (t) => {
    const alone = await Session.connect({
      command: 'docker',
      args: [...STRICT, IMAGE],
      env: process.env,
    });
    t.after(() => alone.close());
    assert.match(alone.client.getInstructions(), /execute_code/);
    await alone.call('file_write', { path: 'shared.py', content: 'answer = 42' });
    assert.equal(await outputOf(alone, 'python', 'import shared; shared.answer'), '42\n');
    await alone.sh('touch ~/writable');
    for (const language of ['javascript', 'clojure']) {
      const { code } = JSON.parse(example(language)).params.arguments;
      assert.equal(await outputOf(alone, language, code), EXAMPLE_OUTPUT);
    }
  });
});

test("JavaScript is interrupted while it spins or waits, whatever listens for the signal", async () => {
  const run = (code, args) => execute(session, 'javascript', code, { session_id: 'signals', ...args });
  await run("let n = 1; process.on('SIGINT', () => console.log('heard'))");
  for (const [code, output] of [
    ['n++; for (;;);', ''],
    ['let spun = n++; for (;;);', ''],
    ['n++; await new Promise((resolve) => setTimeout(resolve, 1e6))', 'heard\n'],
  ]) {
    const ended = await run(code, { timeout_seconds: 1 });
    assert.deepEqual([ended.exitCode, ended.output], [124, output], code);
    assert.match(ended.notes, /state is kept/);
  }
  assert.equal((await run('n')).output, '4\n');
  await run('let n = 10');
  assert.equal((await run('[n, import.meta.filename.endsWith(".js")]')).output, '[ 10, true ]\n');
});
