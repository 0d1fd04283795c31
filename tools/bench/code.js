// A call to a live interpreter in the scratch sandbox, from the official client and back.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { outputOf } from '../../tests/e2e/support/code.js';
import { compare, milliseconds, percentile } from './support/measure.js';

const QUICK = { python: 'print(42)', javascript: 'console.log(42)', bash: 'echo 42' };
const JVM = {
  java: 'System.out.println(42);',
  clojure: '(println 42)',
  kotlin: 'println(42)',
  groovy: 'println 42',
  scala: 'println(42)',
};
const WARM_JVM_CALLS = 7;
const FIRST_JVM_CALLS = 3;

// Back to back, calls would use up half a CPU's quota and measure the wait for the next.
const PAUSE_MS = 2;

export default async function ({ newBerth, report }) {
  const berth = newBerth({ BERTH_SCRATCH_IMAGE: process.env.BERTH_TEST_SANDBOX_IMAGE });
  const session = await berth.connect({ transport: 'stdio' });
  const call = (language, code) => async () =>
    assert.equal(await outputOf(session, language, code), '42\n');

  const works = Object.fromEntries(
    Object.entries(QUICK).map(([name, code]) => [name, call(name, code)]),
  );
  const warm = await compare(works, { rounds: 30, pauseMs: PAUSE_MS });
  const start = () => session.in('scratch').sh('python3 -c "print(42)"');
  const { cold } = await compare({ cold: start }, { each: 3, pauseMs: 100 });
  for (const language of Object.keys(QUICK)) {
    report({
      work: `A warm ${language} call`,
      ours: warm[language].p50,
      beside: 'starting `python3` in the same sandbox',
      reference: cold.p50,
      unit: 'ms',
      timesFaster: 10,
    });
  }

  const old = newBerth({ BERTH_IMAGE: process.env.BERTH_TEST_OLD_IMAGE, BERTH_SCRATCH_IMAGE: process.env.BERTH_TEST_OLD_IMAGE });
  old.program = join(process.env.BERTH_TEST_OLD_BIN, 'berth');
  const sessions = [await old.connect({ transport: 'stdio' }), session];
  await outputOf(sessions[0], 'bash', QUICK.bash);

  for (const [language, code] of Object.entries(JVM)) {
    const firsts = sessions.map(() => []);
    for (let round = 0; round < FIRST_JVM_CALLS; round++) {
      for (const [i, each] of sessions.entries()) {
        await each.raw('reset_session');
        firsts[i].push(await milliseconds(async () => assert.equal(await outputOf(each, language, code), '42\n')));
      }
    }
    const [reference, first] = firsts.map((times) => percentile(times, 0.5));
    report({ work: `The first ${language} call`, ours: first, beside: 'that of 0.1.0', reference, unit: 'ms', atMost: 0.5 });

    const times = [];
    while (times.length < WARM_JVM_CALLS) times.push(await milliseconds(call(language, code)));
    const ours = percentile(times, 0.5);
    report({
      work: `A warm ${language} call`,
      ours,
      beside: 'its cold call',
      reference: first,
      unit: 'ms',
      timesFaster: 5,
    });
  }
}
