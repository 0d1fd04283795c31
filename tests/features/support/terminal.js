// A person's terminal window, played by tmux.
import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { output, run, until } from '../../e2e/support/host.js';

const PROMPT = 'owner>';

export class Terminal {
  /** A shell of the owner's, with `berth` on its PATH. It is closed after the test `t`. */
  static async open(t, berth, { cwd, env } = {}) {
    const terminal = new Terminal();
    const PATH = `${process.env.BERTH_TEST_BIN}:${process.env.PATH}`;
    terminal.options = ['-u', '-f', '/dev/null', '-S', join(mkdtempSync(join(berth.root, 'tmux-')), 's')];
    t.after(() => terminal.close());
    await output('tmux', [...terminal.options, 'new', '-d', '-x', '120', '-y', '40', `env PS1='${PROMPT}' sh`], {
      cwd,
      env: { ...berth.env, PATH, LANG: 'C.UTF-8', ...env },
    });
    await terminal.tmux('set', 'set-clipboard', 'on');
    await terminal.shows(/^owner>$/);
    return terminal;
  }

  tmux(...args) {
    return output('tmux', [...this.options, ...args]);
  }

  async type(line) {
    await this.tmux('send-keys', '-l', line);
    await this.tmux('send-keys', 'Enter');
  }

  /** Resolves to all that it shows, scrolled away or not, once that matches. */
  async shows(pattern, ...options) {
    let screen;
    const matches = async () => pattern.test((screen = await this.tmux('capture-pane', '-p', '-J', '-S-', ...options)));
    await until(matches).catch(() => Promise.reject(new Error(`no ${pattern} in:\n${screen}`)));
    return screen;
  }

  close() {
    return run('tmux', [...this.options, 'kill-server']);
  }
}
