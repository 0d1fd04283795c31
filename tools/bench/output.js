// A gigabyte of output: what it costs the agent, and whether other calls are still answered.
import assert from 'node:assert/strict';
import { peakMib } from '../../tests/e2e/support/processes.js';
import { berthProcesses } from './support/engine.js';
import { milliseconds, percentile } from './support/measure.js';

const FLOOD = 'yes "a line of about the length that a build prints" | head -c 1000000000';
const PEAK_BUDGET_MB = 32;

export default async function ({ newBerth, report }) {
  const berth = newBerth();
  const session = await berth.connect({ transport: 'stdio' });
  const container = await berth.container(await session.call('workspace_create'));
  const call = () => milliseconds(() => session.sh('true'));

  const quiet = [];
  while (quiet.length < 200) quiet.push(await call());
  const piped = await milliseconds(() => session.sh(`${FLOOD} | cat >/dev/null`));
  const logged = await milliseconds(async () => {
    assert.match(await session.sh(`${FLOOD}; echo LAST`), /LAST$/);
  });

  const flood = await session.exec('yes', { wait_seconds: 0 });
  const during = [];
  while (during.length < 200) during.push(await call());
  assert.equal((await session.call('job_stop', { job_id: flood.jobId })).cause, 'stopped');

  report({
    work: '1 GB of output from a command',
    ours: logged,
    beside: 'a pipe to `cat >/dev/null`',
    reference: piped,
    unit: 'ms',
  });
  report({
    work: 'exec of `true` beside an endless `yes`',
    ours: percentile(during, 0.5),
    beside: 'the same with no flood',
    reference: percentile(quiet, 0.5),
    unit: 'ms',
  });
  report({
    work: 'Peak resident memory of the agent, through both',
    ours: (peakMib((await berthProcesses(container)).agent) * 2 ** 20) / 1e6,
    beside: 'the budget',
    reference: PEAK_BUDGET_MB,
    unit: 'MB',
    atMost: 1,
  });
}
