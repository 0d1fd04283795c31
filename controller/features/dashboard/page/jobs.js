// What runs in a workspace now: jobs, services and exposed ports.
import { call, openStream } from './api.js';
import { ago, ask, badge, button, draw, empty, h, item, loading, visible } from './dom.js';
import { portLink, stateOf } from './workspaces.js';

const LOG_KEPT = 200_000;
const COLOURS_AND_MOVES = /\x1b\[[0-?]*[ -/]*[@-~]/g;

/** Follows a log in a dialog, until that is closed. @param {string} id @param {string} job @param {string} title */
async function showOutput(id, job, title) {
  const life = new AbortController();
  const stream = await openStream(id, 'berth/logs', { job, follow: true }, life.signal);
  const dialog = document.body.appendChild(Object.assign(document.createElement('dialog'), { className: 'log', ariaLabel: 'Output' }));
  const output = Object.assign(document.createElement('pre'), { className: 'output', tabIndex: 0 });
  const show = (/** @type {string} */ state) => draw(dialog,
    h('h2.mono.clip', null, title), output,
    h('div.footer', null, h('span.muted', null, state), h('button', { onclick: () => dialog.close() }, 'Close')));
  const decoder = new TextDecoder();
  let text = '';

  dialog.addEventListener('close', () => {
    life.abort();
    dialog.remove();
  });
  show('Following…');
  dialog.showModal();
  stream.read((bytes) => {
    const isAtEnd = output.scrollTop + output.clientHeight >= output.scrollHeight - 4;
    text = (text + decoder.decode(bytes, { stream: true })).slice(-LOG_KEPT);
    output.textContent = visible(text.replace(COLOURS_AND_MOVES, '').replace(/\r\n?/g, '\n'));
    if (isAtEnd) output.scrollTop = output.scrollHeight;
    return new Promise(requestAnimationFrame);
  }).then((hasEnded) => show(hasEnded ? 'It has ended.' : 'The connection was lost.'));
}

/** @param {string} id @param {string} jobId @param {string} command */
async function stopJob(id, jobId, command) {
  // Calls go by a job's id, and a workstation could list one of another's.
  if (!jobId.startsWith(id.slice(0, 8))) throw new Error('that is no job of this workspace');
  const body = [h('pre.command', null, command), 'This ends it and all that it started.'];
  if (!(await ask({ title: 'Stop this job?', body, verb: 'Stop job', isDangerous: true }))) return;
  await call('job_stop', { job_id: jobId });
  return 'Stopped the job.';
}

/** @param {string} id @param {string} jobId @param {string} command */
export const jobActions = (id, jobId, command) => [
  button('Follow output', () => showOutput(id, jobId, command)),
  button('Stop job', () => stopJob(id, jobId, command), { class: 'danger' }),
];

/** @param {string} title @param {import('./dom.js').Child[]} rows */
const section = (title, rows) => rows.length > 0 && h('section', { key: title }, h('h2', null, title), h('ul.card', null, rows));

function sections(/** @type {Workspace} */ workspace) {
  const { id, runningJobs = [], serviceStates = [], ports = [] } = workspace;
  if (!runningJobs.length && !serviceStates.length && !ports.length) {
    return stateOf(workspace) === 'running'
      ? empty('Nothing is running', 'Commands, services and exposed ports appear here while they last.')
      : empty('The workstation is not running', 'Start it, and its services start too.');
  }
  return [
    section('Jobs', runningJobs.map(({ jobId, command, startedAt }) =>
      item(jobId, h('div.mono.clip', null, command || 'a shell'), ['Started ', ago(startedAt), ` · ${jobId}`], jobActions(id, jobId, command || 'a shell')))),
    section('Services', serviceStates.map(({ name, state, reason }) =>
      item(name, [name, ' ', badge(state, `dot ${state === 'running' ? 'good' : state === 'stopped' ? '' : 'warn'}`)], reason,
        button('Follow output', () => showOutput(id, name, name))))),
    section('Ports', ports.map((port) => item(String(port.port), portLink(port), port.problem ?? port.url))),
  ];
}

/** @param {HTMLElement} root @param {AbortSignal} signal @param {import('./workspace.js').Subject} subject */
export function showJobs(root, signal, subject) {
  const redraw = () => draw(root, subject.workspace ? sections(subject.workspace) : loading());
  subject.changes.addEventListener('change', redraw, { signal });
  redraw();
}
