// One workspace: its figures, and a tab for each thing to see in it.
import { call, poll } from './api.js';
import { showBlocked } from './blocked.js';
import { download } from './diff.js';
import { ask, badge, button, draw, empty, h, loading, problem, sentence, visible } from './dom.js';
import { showJobs } from './jobs.js';
import { showTerminal } from './terminal.js';
import { showTimeline } from './timeline.js';
import { actionsOf, FACTS, LIST_MS, stateBadge } from './workspaces.js';

/**
 * What a tab is given. `changes` tells of each 'change' of `workspace`.
 * @typedef {{ id: string, workspace?: Workspace, changes: EventTarget }} Subject
 */

/** @type {Record<string, [string, (root: HTMLElement, signal: AbortSignal, subject: Subject) => void]>} */
const TABS = {
  '': ['Timeline', showTimeline],
  jobs: ['Jobs', showJobs],
  terminal: ['Terminal', showTerminal],
  blocked: ['Blocked hosts', showBlocked],
};

async function askAndDownload(/** @type {string} */ id) {
  const body = 'A folder comes as a zip. A copy stays in your output folder.';
  const path = await ask({ title: 'Download a file', body, verb: 'Download', field: { label: 'Path in the workspace', value: '/workspace/' } });
  if (path) await download(id, path);
}

function summary(/** @type {Workspace} */ workspace) {
  const { id, name, state, image, network, boundary, problems = [] } = workspace;
  return [
    h('div.heading', null,
      h('div', null, h('h1', null, name, stateBadge(workspace)), h('p.muted', null, [image, network && `network: ${network}`].filter(Boolean).join(' · '))),
      h('div.actions', null, state !== 'destroyed' && button('Download…', () => askAndDownload(id)), actionsOf(workspace))),
    h('div', null, problems.map(problem)),
    h('dl.card.facts', null,
      FACTS.map(([label, value]) => h('div', null, h('dt', null, label), h('dd', null, value(workspace)))),
      h('div.boundary', null, h('dt', null, 'Boundary'), h('dd', null, sentence(boundary ?? '')))),
  ];
}

/** Returns the function that changes the tab. @param {HTMLElement} root @param {AbortSignal} signal @param {string} id */
export function showWorkspace(root, signal, id) {
  /** @type {Subject} */
  const subject = { id, changes: new EventTarget() };
  const terminal = document.createElement('div');
  let tab = { name: '', root: document.createElement('div'), life: new AbortController() };
  let isMissing = false;
  let failure = '';

  function redraw() {
    const { workspace } = subject;
    const link = (/** @type {string} */ name) =>
      h('a', { href: `#/w/${id}/${name}`, 'aria-current': name === tab.name && 'page' },
        TABS[name][0], name === 'jobs' && !!workspace?.jobs && badge(String(workspace.jobs)));
    if (isMissing) return draw(root, empty('There is no such workspace', h('a', { href: '#/' }, 'See all workspaces')));
    draw(root,
      problem(failure),
      h('div.summary', null, workspace ? summary(workspace) : loading()),
      h('nav.tabs', { 'aria-label': 'This workspace' }, Object.keys(TABS).map(link)),
      tab.root);
  }

  poll(LIST_MS, signal, async () => {
    [subject.workspace] = await call('admin_list', { id, all: true, usage: true }, signal);
    isMissing = !subject.workspace;
    failure = '';
    if (subject.workspace) document.title = `${visible(subject.workspace.name)} · Berth`;
    subject.changes.dispatchEvent(new Event('change'));
    redraw();
  }, (message) => {
    failure = message;
    redraw();
  });

  // The terminal alone lasts while other tabs are shown.
  showTerminal(terminal, signal, subject);
  signal.addEventListener('abort', () => tab.life.abort());
  return (/** @type {string} */ wanted) => {
    const name = Object.hasOwn(TABS, wanted) ? wanted : '';
    tab.life.abort();
    tab = { name, root: name === 'terminal' ? terminal : document.createElement('div'), life: new AbortController() };
    if (name !== 'terminal') TABS[name][1](tab.root, tab.life.signal, subject);
    redraw();
  };
}
