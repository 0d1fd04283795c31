// The frame around the views: signing in, the address, and the state of the connection.
import { call, events, isSignedIn, poll, signIn, signOut } from './api.js';
import { showBlocked } from './blocked.js';
import { showClients } from './clients.js';
import { badge, button, byId, code, draw, empty, h, problem } from './dom.js';
import { showWorkspace } from './workspace.js';
import { showWorkspaces } from './workspaces.js';

const BLOCKED_MS = 10_000;
const SECTIONS = [['', 'Workspaces'], ['blocked', 'Blocked hosts'], ['clients', 'Clients']];

let view = { name: '', life: new AbortController(), showTab: /** @type {((tab: string) => void) | void} */ (undefined) };
let blockedCount = 0;
let signInFailure = '';

const address = () => location.hash.replace(/^#\/?/, '').split('/');

function drawBar() {
  const [section] = address();
  const link = (/** @type {string[]} */ [name, label]) =>
    h('a', { href: `#/${name}`, 'aria-current': name === (section === 'w' ? '' : section) && 'page' },
      label, name === 'blocked' && blockedCount > 0 && badge(String(blockedCount), 'warn'));
  draw(byId('bar'),
    h('a.brand', { href: '#/', 'aria-label': 'Berth' }, h('img', { src: 'icon.svg', alt: '' }), h('span', null, 'Berth')),
    isSignedIn() && [h('nav', { 'aria-label': 'Sections' }, SECTIONS.map(link)), button('Sign out', signOut, { class: 'plain' })]);
}

/** @param {HTMLElement} root @param {AbortSignal} signal */
function showView(root, signal) {
  const [section, id] = address();
  if (!isSignedIn()) {
    return draw(root, problem(signInFailure), empty('You are not signed in', 'Run ', code('berth open'), ' on the machine where Berth runs.'));
  }
  document.title = `${SECTIONS.find(([name]) => name === section)?.[1] ?? 'Workspace'} · Berth`;
  if (section === 'w' && id) return showWorkspace(root, signal, id);
  return (section === 'blocked' ? showBlocked : section === 'clients' ? showClients : showWorkspaces)(root, signal);
}

// The code leaves the address first, so that the history does not keep it.
async function signInFromAddress() {
  const given = /^#code=(\w*)/.exec(location.hash)?.[1];
  if (given === undefined) return;
  history.replaceState(null, '', '#/');
  signInFailure = await signIn(given).then(() => '', (error) => error.message);
}

async function follow() {
  await signInFromAddress();
  const [section, id, tab = ''] = address();
  const name = isSignedIn() ? `${section}/${id}` : `signed out ${signInFailure}`;
  if (name !== view.name) {
    const root = document.createElement('div');
    const life = new AbortController();
    view.life.abort();
    draw(byId('view'), root);
    if (view.name) byId('view').focus();
    view = { name, life, showTab: showView(root, life.signal) };
    scrollTo(0, 0);
  }
  view.showTab?.(tab);
  drawBar();
}

events.addEventListener('lost', () =>
  draw(byId('connection'), h('p', null, 'The connection is lost, so this may be out of date. Trying again… If Berth has stopped, run ', code('berth open'), '.')));
events.addEventListener('connected', () => draw(byId('connection')));
events.addEventListener('signed-out', follow);
addEventListener('hashchange', follow);
addEventListener('storage', follow);
await follow();

poll(BLOCKED_MS, new AbortController().signal, async () => {
  blockedCount = isSignedIn() ? (await call('admin_network_blocked')).length : 0;
  drawBar();
});
