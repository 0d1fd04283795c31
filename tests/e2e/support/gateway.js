// The owner's side of the MCP gateway, and workspaces that are no more than an agent.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { Berth } from './berth.js';
import { until } from './host.js';
import { Session } from './session.js';
import { UPSTREAM } from './upstream.js';

/** So that a test on a desktop opens no browser and leaves the keyring alone. */
export const OFF_THE_DESKTOP = { BERTH_SECRET_STORE: 'file', BROWSER: '' };

export const textOf = (result) => result.content[0].text;

export class Gateway extends Berth {
  agents = [];

  constructor(settings) {
    super({ ...OFF_THE_DESKTOP, ...settings });
  }

  /** Registers the test server as a command. `options` are those of `berth mcp add`. */
  addStdio(name, args = ['legacy'], ...options) {
    return this.output(
      'mcp',
      'add',
      name,
      '--yes',
      ...options,
      '--command',
      process.execPath,
      '--',
      UPSTREAM,
      ...args,
    );
  }

  /** The same, loaded in the workspace "main", for the length of a test. */
  async loadFor(t, name, args, ...options) {
    await this.addStdio(name, args, ...options);
    t.after(() => this.cli(['mcp', 'rm', name]));
    await this.output('mcp', 'load', name, '--sandbox', 'main');
  }

  addRemote(name, url, ...options) {
    return this.output(
      'mcp',
      'add',
      name,
      '--url',
      url,
      '--skip-ssrf-check',
      '--skip-auth',
      ...options,
    );
  }

  async setSecret(name, value) {
    const { code, stderr } = await this.cli(['secret', 'set', name], { input: `${value}\n` });
    assert.equal(code, 0, stderr);
  }

  /** What a verb that must fail says. */
  async refusal(...args) {
    const { code, stdout, stderr } = await this.cli(args);
    assert.equal(code, 1, stdout + stderr);
    return stderr;
  }

  /**
   * Runs a verb that authorizes, and plays the browser: one on this machine, or with `paste` one
   * elsewhere, whose last address the owner copies. Resolves to { code, stderr }.
   */
  async authorize(args, { paste = false } = {}) {
    const child = spawn(this.program, args, { env: this.env, stdio: ['pipe', 'ignore', 'pipe'] });
    const closed = once(child, 'close');
    let stderr = '';
    child.stderr.on('data', (chunk) => (stderr += chunk));
    const page = () => /^ {2}(http\S+)\n/m.exec(stderr)?.[1];
    await until(() => page() ?? child.exitCode !== null);
    if (page()) {
      const back = (await fetch(page(), { redirect: 'manual' })).headers.get('location');
      if (paste) child.stdin.write(`http://127.0.0.1/callback?code=old&state=old\n${back}\n`);
      else await fetch(back);
    }
    const [code] = await closed;
    return { code, stderr };
  }

  /** Runs a verb at a terminal, typing each answer after its question. Resolves to what was shown. */
  async atTerminal(args, ...dialogue) {
    const python = 'import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))';
    const child = spawn('python3', ['-c', python, this.program, ...args], { env: this.env });
    const closed = once(child, 'close');
    let shown = '';
    child.stdout.on('data', (chunk) => (shown += chunk));
    for (const [question, answer] of dialogue) {
      await until(() => question.test(shown) || child.exitCode !== null);
      assert.match(shown, question);
      child.stdin.write(`${answer}\n`);
    }
    assert.equal((await closed)[0], 0, shown);
    return shown;
  }

  /** A workspace with no container, which is much quicker to make. Resolves to its gateway's URL. */
  async addAgent(name) {
    const home = join(this.root, name);
    const socket = join(home, 'agent.sock');
    mkdirSync(home);
    const env = { ...process.env, HOME: home, BERTH_WORKSPACE_DIR: home };
    const program = join(process.env.BERTH_TEST_BIN, 'berth-agent');
    const agent = spawn(program, ['--socket', socket, 'serve'], { env, stdio: 'inherit' });
    this.agents.push([agent, once(agent, 'exit')]);
    await until(() => existsSync(socket));
    await this.output('workspace', 'attach', `unix:${socket}`, '--name', name);
    return this.output('exec', name, '--', 'printenv', 'MCP_GATEWAY_URL');
  }

  /** The official client, as a program in a workspace would connect. */
  async connectInside(url, era) {
    const session = await Session.connect({ url }, era);
    this.sessions.push(session);
    return session;
  }

  async close() {
    await super.close();
    await this.stopAgents();
  }

  async stopAgents() {
    for (const [agent] of this.agents) agent.kill();
    await Promise.all(this.agents.map(([, exited]) => exited));
  }
}
