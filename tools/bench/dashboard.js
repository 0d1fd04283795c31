// How long each view of the dashboard takes to be drawn with many workspaces and a long audit trail,
// beside its time with one workspace and a short one.
/* global document */
import { join } from 'node:path';
import { output } from '../../tests/e2e/support/host.js';
import { launchBrowser, openPage } from '../../tests/features/support/browser.js';
import { percentile } from './support/measure.js';

const WORKSPACES = Number(process.env.BERTH_BENCH_WORKSPACES ?? 100);
const RUNNING = Number(process.env.BERTH_BENCH_RUNNING ?? 10);
const ENTRIES = Number(process.env.BERTH_BENCH_ENTRIES ?? 500_000);
const ROUNDS = Number(process.env.BERTH_BENCH_ROUNDS ?? 9);
const OWN_ENTRIES = 100;

/** The first workspace's calls are the oldest, which is the worst for finding them. */
const fillSql = (list, entries) => `
  WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ${entries}),
    last AS (SELECT max(id) AS id, max(sequence) AS sequence FROM audit),
    made AS (SELECT last.id + i AS id, last.sequence + i AS sequence, strftime('%Y-%m-%dT%H:%M:%fZ') AS at,
      json_extract('${JSON.stringify(list.map(({ id }) => id))}',
        '$[' || iif(i <= ${OWN_ENTRIES}, 0, ${Math.min(list.length - 1, 1)} + i % ${Math.max(list.length - 1, 1)}) || ']') AS workspace FROM n, last)
  INSERT INTO audit SELECT id, sequence, at, workspace, NULL, 'http', 'workspace_exec', 0, 'ok', NULL,
    json_object('id', id, 'sequence', sequence, 'startedAt', at, 'who', 'http', 'tool', 'workspace_exec', 'workspaceId', workspace,
      'outcome', 'ok', 'exitCode', 0, 'arguments', json_object('command', 'make test'), 'stdout', printf('%.200c', 'x')) FROM made`;

async function prepare(berth, browser, workspaces, entries) {
  const session = await berth.connect();
  for (let i = 0; i < workspaces; i++) {
    const name = `w${i}`;
    await session.finish('workspace_create', { name, network: 'allowlist' });
    await session.in(name).exec('echo a >file; getent hosts blocked.test');
    if (i >= RUNNING) await session.call('workspace_stop', { workspace_id: name });
  }
  await berth.output('token', 'create', 'client');
  await berth.output('network', 'blocked');
  const list = await berth.json('workspace', 'list');
  await berth.output('stop');
  await output('sqlite3', [join(berth.dataDir, 'audit.db')], { input: `${fillSql(list, entries)};` });

  await berth.output('call', 'workspace_exec', JSON.stringify({ workspace_id: 'w0', command: 'echo b >file' }));
  const page = await openPage(browser);
  const link = await berth.output('open', '--print');
  await page.goto(link);
  await page.getByText('Sign out').waitFor();
  await page.goto('about:blank');
  return { page, base: link.split('#')[0], id: list[0].id };
}

/** From the start of the navigation to the frame after the one in which `selector` has appeared. */
async function timeView({ page, base, id }, path, selector, toClick) {
  await page.goto(`${base}#/${path.replace('ID', id)}`, { waitUntil: 'commit' });
  const time = await page.evaluate(async ([wanted, first]) => {
    const frame = () => new Promise(globalThis.requestAnimationFrame);
    while (first && !document.querySelector(first)) await frame();
    if (first) document.querySelector(first).click();
    while (!document.querySelector(wanted)) await frame();
    await frame();
    return performance.now();
  }, [selector, toClick]);
  await page.goto('about:blank');
  return time;
}

export default async function ({ newBerth, report }) {
  const browser = await launchBrowser();
  try {
    const small = await prepare(newBerth(), browser, 1, OWN_ENTRIES);
    const large = await prepare(newBerth({ BERTH_AUDIT_MAX_ROWS: String(2 * ENTRIES + 10_000) }), browser, WORKSPACES, ENTRIES);
    for (const [view, ...how] of [
      ['workspaces, with their figures', '', 'progress'],
      ['a timeline', 'w/ID', 'main:has(.facts) .step'],
      ["a call's diff", 'w/ID', '.step .lines', '.step .line'],
      ['jobs', 'w/ID/jobs', 'main:has(.facts) .empty'],
      ['blocked hosts', 'blocked', '.item'],
      ['clients', 'clients', '.item'],
      ['a terminal', 'w/ID/terminal', '.xterm-rows', '.empty .solid'],
    ]) {
      const [ours, reference] = [[], []];
      for (let round = 0; round < ROUNDS; round++) {
        ours.push(await timeView(large, ...how));
        reference.push(await timeView(small, ...how));
      }
      report({
        work: `Dashboard: ${view}; ${WORKSPACES} workspaces, ${ENTRIES.toLocaleString('en')} entries`,
        ours: percentile(ours, 0.5), beside: '1 workspace, 100 entries', reference: percentile(reference, 0.5), unit: 'ms', atMost: 3,
      });
    }
  } finally {
    await browser.close();
  }
}
