// A short run of what `make soak` does at length, on an engine of its own.
import { after, test } from 'node:test';
import { Soak, VICTIMS } from '../soak/soak.js';
import { Steps } from '../soak/steps.js';
import { Engine } from '../e2e/support/own-engine.js';

const engine = new Engine('short');
await engine.open(process.env.BERTH_TEST_IMAGE);
after(() => engine.close());

test('a change that the controller dies in is finished or undone by the next', async (t) => {
  const steps = await new Steps().start();
  t.after(() => steps.close());
  const at = (action, times = 1) => (requests) => requests.filter((request) => request.endsWith(action)).length === times;
  await steps.crash('create', at('/create'), 'before');
  await steps.crash('recreate', at('/stop'), 'during');
  await steps.crash('upgrade', at('/stop', 2), 'before');
  await steps.crash('destroy', at('/stop'), 'after');
});

test('one kill of each kind loses no write or audit entry, and leaks nothing', async (t) => {
  const soak = new Soak(engine, 1);
  t.after(() => soak.berth.remove());
  await soak.start();
  for (const [, victim] of VICTIMS) await soak.round(victim);
  await soak.check();
  await soak.finish();
});
