// The clients, and what each was given.
import { call, poll } from './api.js';
import { ago, ask, badge, button, code, draw, empty, h, heading, item, loading, problem } from './dom.js';

const CLIENTS_MS = 5000;

async function revoke(/** @type {string} */ name) {
  const body = 'It loses its access at once, and its calls and commands end. To come back, it must be given access again.';
  if (!(await ask({ title: `Revoke ${name}?`, body, verb: 'Revoke', isDangerous: true }))) return;
  const { unreached } = await call('admin_token_remove', { name });
  if (unreached.length) throw new Error(`Revoked ${name}, but its commands may still run in ${unreached.join(', ')}; stopping a workspace ends them`);
  return `Revoked ${name}.`;
}

const row = (/** @type {Grant} */ { name, workspaces, readOnly, signedInFrom, lastUsedAt }) =>
  item(name,
    [name, ' ', badge(readOnly ? 'reads only' : 'reads and writes')],
    [workspaces ? `Only ${workspaces.join(', ')}` : 'All workspaces',
      signedInFrom === 'stdio' ? ' · runs berth stdio' : signedInFrom && ` · signed in from ${signedInFrom}`,
      lastUsedAt ? [' · used ', ago(lastUsedAt)] : ' · never used'],
    button('Revoke', () => revoke(name), { class: 'danger', 'aria-label': `Revoke ${name}` }));

/** @param {HTMLElement} root @param {AbortSignal} signal */
export function showClients(root, signal) {
  /** @type {Grant[] | undefined} */
  let grants;

  const redraw = (failure = '') => draw(root,
    heading('Clients', 'Who has access of their own, and to what'),
    problem(failure),
    !grants ? loading()
    : grants.length ? h('ul.card', null, grants.map(row))
    : empty('No clients yet', 'Add one with ', code('berth connect'), ' or ', code('berth token create NAME'), '. One that runs a bare ', code('berth stdio'), ' is not listed.'));

  redraw();
  poll(CLIENTS_MS, signal, async () => {
    grants = await call('admin_token_list', {}, signal);
    redraw();
  }, redraw);
}
