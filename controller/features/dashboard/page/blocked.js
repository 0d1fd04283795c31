// The hosts that allow-lists have refused, in all workspaces or in one.
import { call, poll } from './api.js';
import { ago, ask, badge, button, code, draw, empty, h, heading, item, loading, plural, problem } from './dom.js';

const BLOCKED_MS = 5000;

async function allow(/** @type {BlockedHost} */ { workspace, workspaceId, target, isAddress }) {
  const body = 'This is an address and not a name. It may be on your own machine or network, which workstations are otherwise kept out of.';
  if (isAddress && !(await ask({ title: `Let ${workspace} reach ${target}?`, body, verb: 'Allow', isDangerous: true }))) return;
  const { note = '' } = await call('admin_network', { workspace_id: workspaceId, allow: [target] });
  return `${workspace} may now reach ${target}. ${note}`;
}

function row(/** @type {BlockedHost} */ host) {
  const { workspace, workspaceId, target, isAddress, count, last } = host;
  return item(`${workspaceId} ${target}`,
    [h('span.mono', null, target), ' ', isAddress && badge('address', 'warn')],
    [h('a', { href: `#/w/${workspaceId}` }, workspace), ` · ${plural(count, 'refusal')} · `, ago(last)],
    button('Allow', () => allow(host), { 'aria-label': `Allow ${target} for ${workspace}` }));
}

function nothingBlocked(/** @type {Workspace | undefined} */ workspace) {
  if (workspace?.network === 'allowlist') return empty('No host is waiting', 'What its allow-list refuses appears here, with a button to allow it.');
  return empty('No host is waiting', 'Refusals appear here for workspaces that have an allow-list. To give one, run ',
    code(`berth workspace set ${workspace?.name ?? 'NAME'} --network allowlist`), '.');
}

/** @param {HTMLElement} root @param {AbortSignal} signal @param {import('./workspace.js').Subject} [subject] */
export function showBlocked(root, signal, subject) {
  /** @type {BlockedHost[] | undefined} */
  let hosts;

  const redraw = (failure = '') => draw(root,
    !subject && heading('Blocked hosts', 'What workspaces tried to reach, and their allow-lists refused'),
    problem(failure),
    !hosts ? !failure && loading() : hosts.length ? h('ul.card', null, hosts.map(row)) : nothingBlocked(subject?.workspace));

  // What is stored is drawn first, since asking every workstation takes longer. Rows keep their
  // places, so that a workstation cannot slip another host under the pointer.
  async function load() {
    const stored = !hosts;
    const keyOf = (/** @type {BlockedHost} */ { workspaceId, target }) => `${workspaceId} ${target}`;
    const found = await call('admin_network_blocked', { workspace_id: subject?.id, stored }, signal);
    const places = new Map(hosts?.map((host, index) => [keyOf(host), index]));
    hosts = found.sort((a, b) => (places.get(keyOf(a)) ?? places.size) - (places.get(keyOf(b)) ?? places.size));
    redraw();
    if (stored) await load();
  }

  redraw();
  poll(BLOCKED_MS, signal, load, redraw);
}
