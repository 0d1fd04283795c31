// What was done in a workspace, the latest first: the audit trail, joined to the checkpoints.
import { announce, call, poll, Refusal } from './api.js';
import { drawChanges } from './diff.js';
import { ago, ask, badge, button, draw, empty, h, loading, plural, problem, sentence } from './dom.js';
import { jobActions } from './jobs.js';

const PAGE = 50;
const FOLLOW_MS = 300;
const CHECKPOINTS_MS = 2000;
const NO_CHECKPOINT_IS_LATER = 2 ** 31 - 1;
const DIFF = { diff: true, limit: 200, max_bytes: 256 * 1024 };
const UNDO_NAMES = 8;

/**
 * A call; or what changed outside any, as in a terminal. `end` is of a job that outlived its call.
 * @typedef {{ key: string, at: string, entry?: AuditEntry, end?: AuditEntry, checkpoints: Checkpoint[] }} Step
 */

/** @param {AuditEntry[]} entries @param {Checkpoint[]} checkpoints @param {boolean} hasOlder @returns {Step[]} */
function joinSteps(entries, checkpoints, hasOlder) {
  const isEnd = (/** @type {AuditEntry} */ { tool }) => tool === 'job_ended';
  const ends = new Map(entries.filter(isEnd).map((end) => [end.jobId, end]));
  const begun = new Set(entries.filter(({ outcome }) => outcome === 'background').map(({ jobId }) => jobId));
  const causes = new Set(entries.map(({ changeId }) => changeId ?? ''));
  const from = hasOlder ? entries[0].startedAt : '';

  const calls = entries.filter((entry) => !(isEnd(entry) && begun.has(entry.jobId))).map((entry) => ({
    key: `call ${entry.id}`,
    at: entry.startedAt,
    entry,
    end: entry.outcome === 'background' ? ends.get(entry.jobId) : undefined,
    checkpoints: checkpoints.filter(({ changeId }) => changeId && changeId === entry.changeId),
  }));
  const others = checkpoints
    .filter(({ checkpoint, changeId, at }) => checkpoint > 1 && at >= from && !(changeId && causes.has(changeId)))
    .map((each) => ({ key: `checkpoint ${each.checkpoint}`, at: each.at, checkpoints: [each] }));
  return [...calls, ...others].sort((a, b) => Date.parse(a.at) - Date.parse(b.at)).reverse();
}

/** @type {Record<string, string>} */
const WORDS = {
  admin_create: 'Created', workspace_create: 'Created or opened', admin_start: 'Started', workspace_stop: 'Stopped',
  workspace_destroy: 'Destroyed', admin_restore: 'Restored', workspace_undo: 'Undid changes', job_stop: 'Stopped a job',
  'berth/exec': 'Opened a terminal', 'berth/logs': 'Read a job’s output', admin_network: 'Network rules',
  port_expose: 'Exposed a port', port_close: 'Closed a port',
};

/** The argument that says most about a call. */
function subjectOf(/** @type {Step} */ { entry, checkpoints }) {
  const args = entry?.arguments ?? {};
  const telling = entry ? [args.command, args.code, args.path, args.pattern, args.message] : [checkpoints[0].command];
  return /** @type {string | undefined} */ (telling.find((value) => typeof value === 'string' && value));
}

/** @param {Step} step @param {boolean} isJobRunning @returns {[tone: string, words: string]} */
function outcomeOf({ entry, end }, isJobRunning) {
  const { outcome, exitCode, cause } = end ?? entry ?? { outcome: 'ok' };
  if (outcome === 'running' || (outcome === 'background' && isJobRunning)) return ['busy', 'running'];
  if (outcome === 'background') return ['', 'job'];
  if (cause || exitCode) return ['bad', cause ?? `exit ${exitCode}`];
  return outcome === 'ok' ? ['good', ''] : ['bad', outcome];
}

function tally(/** @type {Checkpoint[]} */ checkpoints) {
  const signs = /** @type {const} */ ([['added', '+'], ['modified', '~'], ['deleted', '−']]);
  return h('span.tally', null, signs.map(([kind, sign]) => {
    const count = checkpoints.reduce((sum, { changed }) => sum + (changed?.[kind] ?? 0), 0);
    return count > 0 && h('span', { class: kind, title: `${plural(count, 'file')} ${kind}` }, `${sign}${count}`);
  }));
}

function transcript(/** @type {Step} */ step) {
  const { entry, end } = step;
  const { stdout, stderr, error } = end ?? entry ?? {};
  const { command, ...rest } = entry?.arguments ?? {};
  delete rest.workspace_id;
  return [
    typeof command !== 'string' && Object.keys(rest).length > 0 && h('pre.command', { tabindex: 0 }, JSON.stringify(rest, null, 2)),
    stdout || stderr || error
      ? h('pre.output', { tabindex: 0, 'aria-label': 'Output' }, stdout, h('span.stderr', null, stderr, error))
      : entry && h('p.muted', null, entry.outcome === 'running' ? 'It is still running. Its output is under Jobs meanwhile.' : 'No output was recorded.'),
  ];
}

/** @param {string} id @param {number} since @param {number} latest */
async function undo(id, since, latest) {
  const { files, count } = await call('workspace_changes', { workspace_id: id, since: String(since), until: String(latest), limit: UNDO_NAMES });
  const body = [
    h('p', null, 'The files in /workspace go back to how they were just before this step. Every later change is taken back too. The undo is itself a step that you can undo.'),
    h('ul.paths', null, files.map(({ path }) => h('li', null, path)), count > files.length && h('li', null, `and ${count - files.length} more`)),
  ];
  if (!(await ask({ title: 'Undo to here?', body, verb: 'Undo', isDangerous: true }))) return;
  const { restored = 0, removed = 0, notUndoneCount } = await call('workspace_undo', { workspace_id: id, checkpoint: String(since) });
  const done = `Restored ${restored} and removed ${removed}.`;
  if (notUndoneCount) throw new Refusal(`${done} But ${plural(notUndoneCount, 'file')} could not be put back; \`berth changes\` says which have no copy.`);
  return done;
}

/** @param {HTMLElement} root @param {AbortSignal} signal @param {import('./workspace.js').Subject} subject */
export function showTimeline(root, signal, subject) {
  const { id } = subject;
  /** @type {AuditEntry[] | undefined} oldest first */
  let entries;
  /** @type {Checkpoint[]} */
  let checkpoints = [];
  /** @type {Map<string, { upTo?: number, since?: number, files: HTMLElement }>} by the keys of the open steps */
  const opened = new Map();
  let following = new AbortController();
  let [wanted, hasOlder, withReads, failure] = [PAGE, false, false, ''];

  /** Fetches the diff of an open step, and again when its job has changed more. @param {Step} step */
  async function loadChanges({ key, entry, checkpoints: own }) {
    const state = opened.get(key);
    const upTo = own.at(-1)?.checkpoint;
    if (!state || state.upTo === upTo) return;
    state.upTo = upTo;
    try {
      const which = entry ? { change_id: entry.changeId } : { until: String(upTo) };
      const changes = await call('workspace_changes', { workspace_id: id, ...which, ...DIFF }, signal);
      state.since = changes.since;
      drawChanges(state.files, id, changes);
      redraw();
    } catch (error) {
      if (error instanceof Refusal) draw(state.files, problem(error.message));
      else state.upTo = undefined;
    }
  }

  /** @param {Step} step @param {boolean} isJobRunning */
  function details(step, isJobRunning) {
    const { since, files } = opened.get(step.key) ?? {};
    const latest = checkpoints.at(-1)?.checkpoint;
    loadChanges(step);
    return h('div.details', null, transcript(step), files, h('div.actions', null,
      isJobRunning && jobActions(id, step.entry?.jobId ?? '', subjectOf(step) ?? ''),
      !!since && !!latest && button('Undo to here', () => undo(id, since, latest))));
  }

  function row(/** @type {Step} */ step) {
    const { key, entry } = step;
    const isJobRunning = !step.end && entry?.outcome === 'background' && !!subject.workspace?.runningJobs?.some(({ jobId }) => jobId === entry.jobId);
    const [tone, words] = outcomeOf(step, isJobRunning);
    const text = subjectOf(step);
    function onclick() {
      if (!opened.delete(key)) opened.set(key, { files: document.createElement('div') });
      redraw();
    }
    return h('li.step', { key },
      h('button.line', { onclick, 'aria-expanded': String(opened.has(key)) },
        h('span.mark', { class: tone }),
        h('span.what', null,
          h('span.clip', { class: text && 'mono' }, text ?? (entry ? WORDS[entry.tool] ?? sentence(entry.tool.replaceAll('_', ' ')) : 'Files changed')),
          h('span.muted.clip', null, entry ? `${entry.client ?? entry.who} · ${entry.tool}` : 'files changed outside a listed call')),
        words && badge(words, tone), tally(step.checkpoints), ago(step.at)),
      opened.has(key) && details(step, isJobRunning));
  }

  function onchange() {
    withReads = !withReads;
    following.abort();
    announce('refresh');
  }

  async function showOlder() {
    const older = await query({ before: entries?.[0].id, limit: PAGE });
    wanted += PAGE;
    hasOlder = older.olderOmitted;
    merge(older.entries);
  }

  function redraw() {
    const steps = entries && joinSteps(entries, checkpoints, hasOlder);
    draw(root,
      problem(failure),
      !steps ? loading()
      : steps.length ? h('ol.card.timeline', { key: 'steps' }, steps.map(row))
      : empty('Nothing has happened here yet', 'Give an assistant a task in this workspace. Its calls appear here as it makes them.'),
      h('div.footer', { key: 'footer' },
        h('label.muted', null, h('input', { type: 'checkbox', onchange }), 'Show calls that only read'),
        hasOlder && button('Show older', showOlder)));
  }

  /** A newer account of an entry replaces the older. The oldest give way, unless one is being read. @param {AuditEntry[]} more */
  function merge(more) {
    entries = [...new Map([...(entries ?? []), ...more].map((entry) => [entry.id, entry])).values()].sort((a, b) => a.id - b.id);
    while (entries.length > wanted && !opened.has(`call ${entries[0].id}`)) hasOlder = !!entries.shift();
    failure = '';
    redraw();
  }

  /** @param {object} args */
  const query = (args) => call('audit_query', { workspace: id, changes: !withReads, ...args }, AbortSignal.any([signal, following.signal]));

  // After any break it starts afresh, since a restart settles entries without telling of them.
  /** @type {number | undefined} */
  let after;
  async function follow() {
    const from = following.signal.aborted ? undefined : after;
    following = new AbortController();
    after = undefined;
    const news = await query(from === undefined ? { limit: Math.min(wanted, 1000) } : { after: from, running: true, limit: PAGE });
    if (from === undefined) [entries, hasOlder] = [[], news.olderOmitted];
    if (from === undefined || news.entries.length < PAGE) after = news.sequence;
    merge(news.entries.filter((entry) => !hasOlder || entry.id >= (entries?.[0]?.id ?? 0)));
  }

  // A browser has few connections to one host, and a tab that nobody sees should not hold one.
  document.addEventListener('visibilitychange', () => document.hidden && following.abort(), { signal });
  subject.changes.addEventListener('change', redraw, { signal });
  redraw();
  poll(FOLLOW_MS, signal, follow, (message) => {
    failure = message;
    redraw();
  });

  // It is refused while there is no checkpoint, which leaves the list empty.
  poll(CHECKPOINTS_MS, signal, async () => {
    ({ checkpoints } = await call('workspace_changes', { workspace_id: id, before: NO_CHECKPOINT_IS_LATER, limit: 4 * wanted }, signal));
    redraw();
  });
}
