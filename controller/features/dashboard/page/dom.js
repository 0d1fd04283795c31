// Drawing, and the parts that every view uses. A string only ever becomes a text node.
import { announce } from './api.js';

/** An element to be drawn. It is a class so that no object out of an answer can pass for one. */
class Part {
  /** @param {string} tag @param {Record<string, any>} props @param {Child[]} children */
  constructor(tag, props, children) {
    this.tag = tag;
    this.props = props;
    this.children = children;
  }
}

/** @typedef {Part | Node | string | false | null | undefined | Children} Child */
/** @typedef {Array<Child>} Children */

/** `selector` is a tag and its classes, as in 'div.card'. @param {string} selector @param {Record<string, any> | null} [props] @param {Child[]} children @returns {Part} */
export function h(selector, props, ...children) {
  const [tag, ...classes] = selector.split('.');
  return new Part(tag, { ...props, class: [...classes, props?.class].filter(Boolean).join(' ') || null }, children);
}

/** Shows the characters by which text could hide or reorder itself. */
export const visible = (/** @type {string} */ text) =>
  text.replace(/[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]/g, (character) => {
    const code = character.charCodeAt(0);
    return code < 0x20 ? String.fromCharCode(0x2400 + code) : `<U+${code.toString(16).toUpperCase().padStart(4, '0')}>`;
  });

/** @type {WeakMap<Node, { key: string, props: Record<string, any> }>} */
const drawn = new WeakMap();

/** @param {HTMLElement} element @param {Record<string, any>} before @param {Record<string, any>} props */
function setProps(element, before, props) {
  for (const name of Object.keys({ ...before, ...props })) {
    const value = props[name];
    if (name === 'key' || value === before[name]) continue;
    if (name.startsWith('on')) Object.assign(element, { [name]: value });
    else if (value == null || value === false) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? '' : visible(String(value)));
  }
}

/** @param {Part | string} child @param {number} index @param {Map<string | undefined, Node>} old */
function nodeFor(child, index, old) {
  const isText = typeof child === 'string';
  const key = isText ? `#text ${index}` : `${child.tag} ${child.props.key ?? index}`;
  const node = old.get(key) ?? (isText ? new Text() : document.createElement(child.tag));
  old.delete(key);
  if (!isText) {
    setProps(/** @type {HTMLElement} */ (node), drawn.get(node)?.props ?? {}, child.props);
    draw(node, child.children);
  } else if (node.nodeValue !== visible(child)) {
    node.nodeValue = visible(child);
  }
  drawn.set(node, { key, props: isText ? {} : child.props });
  return node;
}

/** @param {Child[]} children @returns {Exclude<Child, Children>[]} */
const flatten = (children) => children.flatMap((child) => (Array.isArray(child) ? flatten(child) : [child]));

/** Changes only what differs, so that focus, selection and scrolling outlast a refresh. @param {Node} parent @param {Child[]} children */
export function draw(parent, ...children) {
  const old = new Map([...parent.childNodes].map((node) => [drawn.get(node)?.key, node]));
  const nodes = flatten(children).flatMap((child, index) =>
    !child ? [] : child instanceof Node ? child : nodeFor(child instanceof Part ? child : String(child), index, old));
  const kept = new Set(nodes);
  for (const node of [...parent.childNodes]) if (!kept.has(node)) node.remove();

  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

export const byId = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
export const sentence = (/** @type {string} */ text) => text.charAt(0).toUpperCase() + text.slice(1);
export const plural = (/** @type {number} */ count, /** @type {string} */ noun) => `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;

/** A failure stays until it is dismissed. Other news gives way to the next. @param {string} message */
export function toast(message, isFailure = false) {
  const element = document.createElement('div');
  element.className = `toast ${isFailure ? 'bad' : ''}`;
  draw(element, h('span', null, message), h('button.plain', { 'aria-label': 'Dismiss', onclick: () => element.remove() }, '×'));
  byId('toasts').querySelector('.toast:not(.bad)')?.remove();
  byId('toasts').append(element);
  if (!isFailure) setTimeout(() => element.remove(), 6000);
}

/** A button that is busy while its action runs, and shows its words or its failure. @param {string} label @param {() => Promise<string | void> | void} action @param {Record<string, any>} [props] */
export function button(label, action, props) {
  async function onclick(/** @type {Event} */ event) {
    const element = /** @type {HTMLElement} */ (event.currentTarget);
    if (element.hasAttribute('aria-busy')) return;
    element.setAttribute('aria-busy', 'true');
    try {
      const done = await action();
      if (done) toast(done);
    } catch (error) {
      toast(sentence(/** @type {Error} */ (error).message), true);
    }
    element.removeAttribute('aria-busy');
    announce('refresh');
  }
  return h('button', { type: 'button', key: label, onclick, ...props }, label);
}

/**
 * Resolves to the field's text, or 'yes' if it has none; or to '' if the owner backs out.
 * @param {{ title: string, body: Child, verb: string, isDangerous?: boolean, field?: { label: string, value: string } }} question
 * @returns {Promise<string>}
 */
export function ask({ title, body, verb, isDangerous, field }) {
  const dialog = document.body.appendChild(document.createElement('dialog'));
  function onsubmit(/** @type {Event} */ event) {
    event.preventDefault();
    dialog.close(dialog.querySelector('input')?.value.trim() ?? 'yes');
  }
  dialog.setAttribute('aria-labelledby', 'question');
  draw(dialog, h('form', { onsubmit },
    h('h2', { id: 'question' }, title),
    h('div.muted', null, body),
    field && h('label', null, field.label, h('input', { value: field.value, required: true, spellcheck: 'false', autocapitalize: 'off' })),
    h('div.actions', null,
      h('button', { type: 'button', onclick: () => dialog.close('') }, 'Cancel'),
      h('button', { class: isDangerous ? 'danger solid' : 'solid' }, verb))));
  dialog.showModal();
  dialog.querySelector('input')?.select();
  return new Promise((resolve) => dialog.addEventListener('close', () => {
    dialog.remove();
    resolve(dialog.returnValue);
  }));
}

/** @param {string} title @param {Child[]} advice */
export const empty = (title, ...advice) => h('div.empty', { key: 'empty' }, h('h2', null, title), h('p', null, advice));
export const code = (/** @type {string} */ text) => h('code', null, text);
export const problem = (/** @type {string} */ text) => text && h('p.problem', null, sentence(text));
export const loading = () => h('p.loading', { key: 'loading' }, 'Loading…');

/** @param {string} text @param {string} [tone] */
export const badge = (text, tone) => h('span.badge', { class: tone }, text);

/** @param {string} title @param {string} subtitle @param {Child} [aside] */
export const heading = (title, subtitle, aside) =>
  h('div.heading', null, h('div', null, h('h1', null, title), h('p.muted', null, subtitle)), aside);

/** A row of a list. @param {string} key @param {Child} title @param {Child} detail @param {Child[]} actions */
export const item = (key, title, detail, ...actions) =>
  h('li.item', { key }, h('div.about', null, h('div.title', null, title), h('div.muted', null, detail)), h('div.actions', null, actions));

export function size(/** @type {number} */ bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 4);
  const value = bytes / 1024 ** power;
  return `${Number(value.toFixed(value < 10 ? 1 : 0))} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

export function ago(/** @type {string} */ time) {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60_000);
  const text = !(minutes >= 1) ? 'just now'
    : minutes < 60 ? `${minutes} min ago`
    : minutes < 48 * 60 ? `${Math.floor(minutes / 60)} h ago`
    : `${Math.floor(minutes / 1440)} days ago`;
  return h('time', { datetime: time, title: time }, text);
}
