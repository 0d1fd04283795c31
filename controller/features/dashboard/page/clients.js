// The clients that have a token, and what each was given.
import { call, poll } from './api.js';
import { ago, ask, badge, button, code, draw, empty, h, heading, item, loading, problem } from './dom.js';

const CLIENTS_MS = 5000;

async function revoke(/** @type {string} */ name) {
  const body = 'Its tokens stop working at once, and its calls in flight end. To come back, it must be given access again.';
  if (!(await ask({ title: `Revoke ${name}?`, body, verb: 'Revoke', isDangerous: true }))) return;
  await call('admin_token_remove', { name });
  return `Revoked ${name}.`;
}

const row = (/** @type {Grant} */ { name, workspaces, readOnly, signedInFrom, lastUsedAt }) =>
  item(name,
    [name, ' ', badge(readOnly ? 'reads only' : 'reads and writes')],
    [workspaces ? `Only ${workspaces.join(', ')}` : 'All workspaces', signedInFrom && ` · signed in from ${signedInFrom}`,
      lastUsedAt ? [' · used ', ago(lastUsedAt)] : ' · never used'],
    button('Revoke', () => revoke(name), { class: 'danger', 'aria-label': `Revoke ${name}` }));

/** @param {HTMLElement} root @param {AbortSignal} signal */
export function showClients(root, signal) {
  /** @type {Grant[] | undefined} */
  let grants;

  const redraw = (failure = '') => draw(root,
    heading('Clients', 'Who has a token of their own, and what it opens'),
    problem(failure),
    !grants ? loading()
    : grants.length ? h('ul.card', null, grants.map(row))
    : empty('No client has a token', 'Give one with ', code('berth connect'), ' or ', code('berth token create NAME'), '. A client that runs ', code('berth stdio'), ' needs none.'));

  redraw();
  poll(CLIENTS_MS, signal, async () => {
    grants = await call('admin_token_list', {}, signal);
    redraw();
  }, redraw);
}
