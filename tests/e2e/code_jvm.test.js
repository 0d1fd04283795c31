// The JVM languages, one after another in a scratch sandbox of the default size.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { newBerth } from './support/berth.js';
import { execute, outputOf, validate } from './support/code.js';
import { testLanguage } from './support/languages.js';

const berth = newBerth({ BERTH_SCRATCH_IMAGE: process.env.BERTH_TEST_SANDBOX_IMAGE });
const session = await berth.connect();

// Each begins in the interpreter that its language's table then goes on in.
const PECULIARITIES = {
  async java() {
    const threaded = `new Thread(() -> {
      for (long end = System.nanoTime() + 200_000_000; System.nanoTime() < end; ) {}
      System.out.println("late");
    }).start();`;
    assert.equal(await outputOf(session, 'java', threaded), 'late\n');
    const incomplete =
      'class Lacking {\n  public static void main(String[] a) {\n    absent();\n  }\n}';
    const { output, exitCode } = await execute(session, 'java', incomplete);
    assert.equal(exitCode, 1);
    assert.match(output, /\.java:3: error: cannot find symbol.*absent/s);
    assert.match(
      (await execute(session, 'java', '\nint typed = "";')).output,
      /:2: error: incompatible/,
    );
  },
  async groovy() {
    assert.equal(
      await outputOf(session, 'groovy', 'BigDecimal price = 2\nprice.class.simpleName'),
      'BigDecimal\n',
    );
  },
  async scala() {
    const awaited = `import scala.concurrent.*, duration.*, ExecutionContext.Implicits.global
      |val base = 41
      |Await.result(Future(base + 1), 1.minute)`.replace(/^ +\|/gm, '');
    assert.equal(await outputOf(session, 'scala', awaited), '42\n');
    assert.equal(await outputOf(session, 'scala', '@main def go() = println("went")'), 'went\n');
  },
};

for (const name of ['java', 'clojure', 'kotlin', 'groovy', 'scala']) {
  if (PECULIARITIES[name])
    describe(name, () => test('runs code as people write it', PECULIARITIES[name]));
  testLanguage(session, name);
}

test('a fresh session is given only the last 256 modules that were saved', async () => {
  const save = (language, filename, code) => validate(session, language, code, { filename, save: true });
  await save('java', 'Oldest', 'class Oldest {}');
  await save('java', 'Next', 'class Next {}');
  for (let i = 0; i < 255; i++) await save('bash', `filler${i}`, 'true');
  await outputOf(session, 'java', 'new Next()', { reset_session: true });
  assert.match((await execute(session, 'java', 'new Oldest()')).output, /cannot find symbol/);
});
