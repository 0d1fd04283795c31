// The files that a step changed, each with its diff.
import { call, Refusal } from './api.js';
import { badge, button, code, draw, h, plural } from './dom.js';

/** @typedef {{ kind: string, before?: number, after?: number, text: string }} Line */

/** @param {string} id @param {string} path */
export async function download(id, path) {
  const { link, noLink } = await call('file_export', { workspace_id: id, path });
  if (!link) throw new Refusal(noLink ?? 'there is no file in that folder');

  // The link may name the public URL, and the file need not go round by it.
  Object.assign(document.createElement('a'), { href: new URL(link).pathname, download: '' }).click();
}

/** A hunk is read by its counts, so that a file's own lines cannot pass for a heading. @param {string} diff */
function linesByPath(diff) {
  /** @type {Map<string, Line[]>} */
  const files = new Map();
  /** @type {Line[]} */
  let lines = [];
  let [before, after, left] = [0, 0, 0];

  for (const line of diff.split('\n').slice(0, -1)) {
    const text = line.slice(1).replace(/\r$/, '');
    const hunk = /^@@ -(\d+),(\d+) \+(\d+),(\d+) @@/.exec(line);
    if (line[0] === '\\') {
      lines.push({ kind: 'hunk', text });
    } else if (left > 0) {
      const kind = line[0] === '+' ? 'added' : line[0] === '-' ? 'deleted' : 'same';
      lines.push({ kind, text, before: kind === 'added' ? undefined : before++, after: kind === 'deleted' ? undefined : after++ });
      left -= kind === 'same' ? 2 : 1;
    } else if (hunk) {
      [before, after, left] = [Number(hunk[1]), Number(hunk[3]), Number(hunk[2]) + Number(hunk[4])];
      if (lines.length) lines.push({ kind: 'hunk', text: '⋯' });
    } else {
      if (line.startsWith('---')) lines = [];
      if (line.slice(4) !== '/dev/null') files.set(line.slice('--- a/'.length), lines);
    }
  }
  return files;
}

/** @type {Record<string, string>} */
const SIGNS = { added: '+', deleted: '−' };

const lineRow = (/** @type {Line} */ { kind, before, after, text }) =>
  h('tr', { class: kind }, h('td.number', null, before?.toString()), h('td.number', null, after?.toString()), h('td.sign', null, SIGNS[kind]), h('td', null, text));

/** @param {string} path @param {import('./dom.js').Child} controls @param {Line[]} [lines] */
const file = (path, controls, lines) =>
  h('section.file', { 'aria-label': path },
    h('header', null, h('span.mono', null, path), controls),
    lines && h('div.lines', { tabindex: 0 }, h('table', null, h('tbody', null, lines.map(lineRow)))));

/** @param {HTMLElement} root @param {string} id @param {Changes} changes */
export function drawChanges(root, id, { files, count, diff = '', truncated }) {
  const diffs = linesByPath(diff);
  const listed = files.map(({ path, change, mode, noDiff, unsaved }) => {
    const lines = diffs.get(path);
    diffs.delete(path);
    return file(path, [
      badge(change, change),
      h('span.muted', null, [mode && `mode ${mode}`, noDiff ?? unsaved].filter(Boolean).join(' · ')),
      change !== 'deleted' && button('Download', () => download(id, `/workspace/${path}`), { class: 'plain', 'aria-label': `Download ${path}`, title: 'As it is now' }),
    ], lines);
  });

  // A name with control characters is spelled otherwise in the diff.
  draw(root, listed, [...diffs].map(([path, lines]) => file(path, null, lines)),
    truncated && h('p.muted', null, `This is part of the changes to ${plural(count, 'file')}. `, code('berth changes'), ' shows more.'));
}
