// The JVM languages, one after another in a scratch sandbox of the default size.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { newBerth } from '../e2e/support/berth.js';
import { execute, outputOf, saveAll, validate } from '../e2e/support/code.js';
import { testLanguage } from '../e2e/support/languages.js';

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
    await saveAll(session, 'java', { 'lib/Unit': 'package lib;\npublic class Unit { public static int ONE = 1; }' });
    assert.match((await execute(session, 'java', 'import static lib.Unit.ONE;')).output, /write Unit\.NAME/);
    await saveAll(session, 'java', {
      'p/Outer': 'package p; import q.Inner; public class Outer { public static int N = Inner.N; }',
      'q/Inner': 'package q;\n@SuppressWarnings("all") public class Inner { public static int N = 7; }',
    });
    assert.equal(await outputOf(session, 'java', 'p.Outer.N + q.Inner.N'), '14\n');
  },
  async clojure() {
    await session.in('scratch').sh(`echo '(throw (Exception.))' >user.clj
      echo '{up/case clojure.string/upper-case}' >data_readers.clj`);
    assert.equal(await outputOf(session, 'clojure', '#up/case "a"'), '"A"\n');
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

// A module, then the one that it imports, which is saved twice; and code that uses the first.
const OUT_OF_ORDER = {
  java: {
    user: ['app/Cart', `package app;
import shop.Price;
public class Cart {
  public static int total() { return 2 * Price.of() - shop.Price.of() + "shop.Price".length() - 8; }
}`],
    used: (n) => ['shop/Price', `package shop;\npublic class Price { public static int of() { return ${n}; } }`],
    use: 'import app.Cart;\nCart.total()',
  },
  kotlin: {
    user: ['app/Cart', 'package app\nimport shop.price\nfun total() = price() + 2'],
    used: (n) => ['shop/Price', `package shop\nfun price() = ${n}`],
    use: 'import app.total\ntotal()',
  },
  scala: {
    user: ['app/Cart', 'package app\nimport shop.Price\nobject Cart { def total = Price.of + 2 }'],
    used: (n) => ['shop/Price', `package shop\nobject Price { def of = ${n} }`],
    use: 'import app.Cart\nCart.total',
  },
  groovy: {
    user: ['app/Cart', 'package app\nimport shop.Price\nclass Cart { static total() { Price.of() + 2 } }'],
    used: (n) => ['shop/Price', `package shop\nclass Price { static of() { ${n} } }`],
    use: 'import app.Cart\nCart.total()',
  },
  clojure: {
    user: ['app/cart', '(ns app.cart (:require [shop.price :as price])) (defn total [] (+ (price/of) 2))'],
    used: (n) => ['shop/price', `(ns shop.price) (defn of [] ${n})`],
    use: "(require 'app.cart) (app.cart/total)",
  },
};

// Two modules that use each other, a script, and code that uses each.
const TANGLED = {
  kotlin: {
    even: 'import kotlin.math.abs\nfun even(n: Int): Boolean = n == 0 || odd(abs(n) - 1)',
    odd: 'import kotlin.math.abs\nfun odd(n: Int): Boolean = n != 0 && even(abs(n) - 1)',
    script: 'fun scripted() = 1\nprintln("ran")',
  },
  scala: {
    even: 'def even(n: Int): Boolean = n == 0 || odd(n - 1)',
    odd: 'def odd(n: Int): Boolean = n != 0 && even(n - 1)',
    script: 'def scripted() = 1\nprintln("ran")',
  },
};

function testModules(name) {
  const { user, used, use } = OUT_OF_ORDER[name];
  test('takes modules in any order, and a new version of one that another uses', async () => {
    await saveAll(session, name, Object.fromEntries([user]));
    assert.equal((await execute(session, name, use)).exitCode, 1);
    for (const n of [40, 50]) {
      await saveAll(session, name, Object.fromEntries([used(n)]));
      assert.equal(await outputOf(session, name, use), `${n + 2}\n`);
    }
  });
  if (!TANGLED[name]) return;
  test('takes modules that use each other, and names a script that it cannot take', async () => {
    await saveAll(session, name, TANGLED[name]);
    assert.equal(await outputOf(session, name, 'even(10)'), 'true\n');
    assert.match(
      (await execute(session, name, 'scripted()')).output,
      /^(?!.*\bran\b).*\/workspace\/script\.\w+ is saved but not loaded: it has a top-level statement/s,
    );
  });
}

for (const name of ['java', 'clojure', 'kotlin', 'groovy', 'scala']) {
  if (PECULIARITIES[name])
    describe(name, () => test('runs code as people write it', PECULIARITIES[name]));
  describe(`${name}'s session`, () => testModules(name));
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
