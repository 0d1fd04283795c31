// A shell in the workstation, as `berth shell` gives, drawn by xterm.js.
import { openStream } from './api.js';
import { button, code, draw, empty, h } from './dom.js';

const OPTIONS = {
  fontFamily: 'ui-monospace, "SF Mono", Menlo, Consolas, "DejaVu Sans Mono", monospace',
  fontSize: 13,
  scrollback: 5000,
  theme: { background: '#0d1214', foreground: '#dde5e6', cursor: '#5eead4', red: '#ff7b72', blue: '#79b8ff', magenta: '#d2a8ff' },
  linkHandler: { activate() {} }, // a link that the workstation prints could say one thing and open another
};

/**
 * xterm.js styles itself with <style> elements and attributes, which the page's policy forbids.
 * This takes both to the CSS object model, so that the policy can stay as it is.
 */
function redirectInlineStyles() {
  const create = document.createElement.bind(document);
  document.createElement = (/** @type {string} */ tag) => {
    const element = create(tag === 'style' ? 'template' : tag);
    if (tag === 'style') {
      const sheet = new CSSStyleSheet();
      document.adoptedStyleSheets.push(sheet);
      Object.defineProperty(element, 'textContent', { set: sheet.replaceSync.bind(sheet) });
    } else if (tag === 'span') {
      element.setAttribute = (name, value) =>
        name === 'style' ? void (element.style.cssText = value) : Element.prototype.setAttribute.call(element, name, value);
    }
    return element;
  };
}

async function load() {
  const link = Object.assign(document.createElement('link'), { rel: 'stylesheet', href: 'xterm.css' });
  const styled = new Promise((resolve) => (document.head.appendChild(link).onload = resolve));
  await Promise.all([styled, ...['./xterm.js', './addons/fit/xterm-addon-fit.js'].map((file) => import(file))]);
  if ('Terminal' in window) redirectInlineStyles();
}

/** @param {HTMLElement} root @param {AbortSignal} signal @param {import('./workspace.js').Subject} subject */
export function showTerminal(root, signal, { id }) {
  const screen = Object.assign(document.createElement('div'), { className: 'screen' });
  /** @type {any} */
  let terminal;
  /** @type {Awaited<ReturnType<typeof openStream>> | undefined} */
  let shell;
  let life = new AbortController();
  let ending = '';

  function makeTerminal() {
    const { Terminal, FitAddon } = /** @type {any} */ (window);
    const fit = new FitAddon.FitAddon();
    const observer = new ResizeObserver(() => screen.isConnected && fit.fit());
    terminal = new Terminal(OPTIONS);
    redraw();
    terminal.loadAddon(fit);
    terminal.open(screen);
    fit.fit();
    observer.observe(screen);
    terminal.onData((/** @type {string} */ text) => shell?.type(new TextEncoder().encode(text)));
    terminal.onBinary((/** @type {string} */ text) => shell?.type(Uint8Array.from(text, (byte) => byte.charCodeAt(0))));
    terminal.onResize(() => shell?.resize(terminal.rows, terminal.cols));

    // The shell takes Tab, so a keyboard needs another way out.
    terminal.attachCustomKeyEventHandler((/** @type {KeyboardEvent} */ event) => {
      const leaves = event.ctrlKey && event.shiftKey && event.code === 'KeyX';
      if (leaves) root.querySelector('button')?.focus();
      return !leaves;
    });
    signal.addEventListener('abort', () => observer.disconnect());
  }

  async function open() {
    if (!('Terminal' in window)) await load();
    if (!('Terminal' in window)) {
      return draw(root, empty('This Berth was built without xterm.js', 'Use ', code('berth shell'), ' for a terminal. ', code('berth doctor'), ' says how to get one here.'));
    }
    if (terminal) terminal.reset();
    else makeTerminal();
    life = new AbortController();
    const params = { tty: true, stdin: true, rows: terminal.rows, columns: terminal.cols, env: { TERM: 'xterm-256color' } };
    shell = await openStream(id, 'berth/exec', params, AbortSignal.any([signal, life.signal]));
    redraw();
    terminal.focus();
    shell.read((bytes) => new Promise((resolve) => terminal.write(bytes, resolve))).then((hasEnded) => {
      ending = hasEnded || life.signal.aborted ? 'The shell has ended.' : 'The connection was lost, which ended the shell.';
      shell = undefined;
      redraw();
    });
  }

  function redraw() {
    if (!terminal) {
      return draw(root, h('div.empty', null,
        h('h2', null, 'A shell in this workspace'),
        h('p', null, 'The same as ', code('berth shell'), '. It starts the workstation, and ends when you leave this workspace’s page.'),
        button('Open a terminal', open, { class: 'solid' })));
    }
    draw(root, screen, h('div.footer', null,
      h('span.muted', null, shell ? 'Ctrl+Shift+X moves the focus out of the terminal.' : ending),
      shell ? button('Close terminal', () => life.abort(), { key: 'switch' }) : button('Open a terminal', open, { key: 'switch' })));
  }

  redraw();
}
