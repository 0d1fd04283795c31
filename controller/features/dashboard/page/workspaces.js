// All workspaces, and what can be done to one as a whole.
import { call, poll } from './api.js';
import { ago, ask, badge, button, code, draw, empty, h, heading, item, loading, plural, problem, size } from './dom.js';

export const LIST_MS = 2500;
const FILTER_FROM = 8;

/** The record says what was last asked for, and the engine what is so. */
export const stateOf = (/** @type {Workspace} */ { state, container_status: runtime }) =>
  state === 'running' || runtime === 'running' ? runtime : state;

export function stateBadge(/** @type {Workspace} */ workspace) {
  const state = stateOf(workspace);
  return badge(state, `dot ${state === 'running' ? 'good' : state === 'stopped' || state === 'destroyed' ? '' : 'warn'}`);
}

async function start(/** @type {Workspace} */ { id, name }) {
  await call('admin_start', { workspace_id: id });
  return `Started ${name}.`;
}

async function stop(/** @type {Workspace} */ { id, name, jobs }) {
  const body = `${jobs ? `This ends ${plural(jobs, 'running job')}, and its services.` : 'This ends its jobs and services.'} Files stay, and the next call starts it again.`;
  if (!(await ask({ title: `Stop ${name}?`, body, verb: 'Stop', isDangerous: true }))) return;
  return `Stopped ${name}. ${(await call('workspace_stop', { workspace_id: id })).notice ?? ''}`;
}

async function fork(/** @type {Workspace} */ { id, name }) {
  const body = 'The fork gets a copy of its files, its system and its Docker data. The original is paused while they are copied.';
  const chosen = await ask({ title: `Fork ${name}`, body, verb: 'Fork', field: { label: 'Name of the fork', value: `${name}-fork` } });
  if (!chosen) return;
  return `Forked ${name} as ${(await call('workspace_create', { name: chosen, fork_of: id })).workspace.name}.`;
}

async function destroy(/** @type {Workspace} */ { id, name }) {
  const body = ['This ends all that runs in it. You can restore it until ', code('berth workspace prune'), ' deletes its files.'];
  if (!(await ask({ title: `Destroy ${name}?`, body, verb: 'Destroy', isDangerous: true }))) return;
  await call('workspace_destroy', { workspace_id: id });
  return `Destroyed ${name}.`;
}

async function restore(/** @type {Workspace} */ { id, name }) {
  const body = 'It comes back with its files. Give it another name if a newer workspace has this one.';
  const chosen = await ask({ title: `Restore ${name}`, body, verb: 'Restore', field: { label: 'Name', value: name } });
  if (!chosen) return;
  await call('admin_restore', { workspace_id: id, name: chosen });
  return `Restored ${chosen}.`;
}

export function actionsOf(/** @type {Workspace} */ workspace) {
  /** @param {string} label @param {(workspace: Workspace) => Promise<string | void>} action @param {object} [props] */
  const offer = (label, action, props) => button(label, () => action(workspace), { 'aria-label': `${label} ${workspace.name}`, ...props });
  if (workspace.state === 'destroyed') return [offer('Restore', restore)];
  return [
    stateOf(workspace) === 'running' ? offer('Stop', stop, { key: 'power' }) : offer('Start', start, { key: 'power' }),
    offer('Fork', fork),
    offer('Destroy', destroy, { class: 'danger' }),
  ];
}

const nothing = () => h('span.faint', null, '–');

function gauge(/** @type {Usage | undefined} */ usage) {
  if (usage?.usedBytes === undefined) return usage?.freeBytes === undefined ? nothing() : [size(usage.freeBytes), h('span.muted', null, ' free')];
  const { usedBytes, limitBytes } = usage;
  return [size(usedBytes), !!limitBytes && [
    h('span.muted', null, ` of ${size(limitBytes)}`),
    h('progress', { value: usedBytes, max: limitBytes, class: usedBytes > 0.9 * limitBytes && 'bad', 'aria-hidden': 'true' }),
  ]];
}

export const portLink = (/** @type {NonNullable<Workspace['ports']>[0]} */ { port, url, problem: why }) =>
  why ? h('s.port', { title: why }, String(port)) : h('a.port', { href: url, target: '_blank', rel: 'noreferrer', title: url }, String(port));

/** @type {[string, (workspace: Workspace) => import('./dom.js').Child][]} */
export const FACTS = [
  ['Memory', ({ memory }) => gauge(memory)],
  ['Disk', ({ disk }) => gauge(disk)],
  ['Jobs', ({ jobs }) => (jobs ? String(jobs) : nothing())],
  ['Services', ({ services }) => (services ? String(services) : nothing())],
  ['Ports', ({ ports }) => (ports?.length ? ports.map(portLink) : nothing())],
];

function row(/** @type {Workspace} */ workspace) {
  const { id, name, boundary = '', problems = [] } = workspace;
  return h('tr', { key: id },
    h('th', { scope: 'row' },
      h('a.title', { href: `#/w/${id}` }, name),
      problems.length > 0 && h('span', { title: problems.join('\n') }, ' ', badge(plural(problems.length, 'problem'), 'warn')),
      h('div.muted.clip', { title: boundary }, boundary || '\xa0')),
    h('td.state', null, stateBadge(workspace)),
    FACTS.map(([label, value]) => h('td', { 'data-label': label }, value(workspace))),
    h('td.last', null, h('div.actions', null, actionsOf(workspace))));
}

const table = (/** @type {Workspace[]} */ list) =>
  h('div.card', { key: 'table' }, h('table.workspaces', null,
    h('thead', null, h('tr', null,
      ['Workspace and boundary', 'State', ...FACTS.map(([label]) => label)].map((label) => h('th', { scope: 'col' }, label)),
      h('th', { scope: 'col', 'aria-label': 'Actions' }))),
    h('tbody', null, list.map(row))));

const destroyedList = (/** @type {Workspace[]} */ list) =>
  h('section', { key: 'destroyed' }, h('h2', null, 'Destroyed'), h('ul.card', null, list.map((each) =>
    item(each.id, h('a', { href: `#/w/${each.id}` }, each.name), ['Destroyed ', ago(each.updated_at)], actionsOf(each)))));

/** @param {HTMLElement} root @param {AbortSignal} signal */
export function showWorkspaces(root, signal) {
  /** @type {Workspace[] | undefined} */
  let list;
  let filter = '';
  let failure = '';

  function oninput(/** @type {Event} */ event) {
    filter = /** @type {HTMLInputElement} */ (event.target).value.toLowerCase();
    redraw();
  }

  function redraw() {
    const all = list ?? [];
    const isDestroyed = (/** @type {Workspace} */ { state }) => state === 'destroyed';
    const shown = all.filter(({ name }) => name.toLowerCase().includes(filter));
    const kept = shown.filter((each) => !isDestroyed(each));
    const count = all.length - all.filter(isDestroyed).length;
    const running = all.filter((each) => stateOf(each) === 'running').length;
    draw(root,
      heading('Workspaces', count ? `${running} of ${count} running` : 'Where assistants do their work',
        all.length >= FILTER_FROM && h('input', { type: 'search', placeholder: 'Filter by name', 'aria-label': 'Filter by name', oninput })),
      problem(failure),
      !list ? loading()
      : kept.length ? table(kept)
      : filter ? empty('No workspace has that name', 'Try fewer letters.')
      : empty('No workspaces yet', 'Connect an assistant with ', code('berth connect'), ' and give it a task, or make one with ', code('berth workspace create NAME'), '.'),
      shown.some(isDestroyed) && destroyedList(shown.filter(isDestroyed)));
  }

  // The list is drawn first, since asking every workstation for its figures takes longer.
  async function load() {
    const usage = list !== undefined;
    list = await call('admin_list', { all: true, usage }, signal);
    failure = '';
    redraw();
    if (!usage) await load();
  }

  redraw();
  poll(LIST_MS, signal, load, (message) => {
    failure = message;
    redraw();
  });
}
