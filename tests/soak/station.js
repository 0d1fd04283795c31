// One workstation of the soak: what it has acknowledged, and what has been done to it.
import assert from 'node:assert/strict';

/** A call that failed, and had a reason to. */
export class Interrupted extends Error {}

const TOKEN = /\bt\d+x/;

/** What a call and its audit entry have in common. */
export const auditKey = (tool, args = {}, { exitCode } = {}) =>
  [tool, args.path, args.job_id, args.name, TOKEN.exec(JSON.stringify({ ...args, workspace_id: undefined })), exitCode].join(' ');

/**
 * What the kills of the moment excuse, and nothing else is:
 *   outage    calls may fail
 *   death     jobs may be lost
 *   cut       connections from inside may break
 *   gateway   calls to another MCP server may fail
 *   shortage  the disk is full
 */
class Troubles {
  #open = [];
  #begun = new Map();

  /** Returns the function that ends them. */
  begin(kinds) {
    const own = [...kinds];
    for (const kind of own) this.#begun.set(kind, (this.#begun.get(kind) ?? 0) + 1);
    this.#open.push(own);
    return () => (this.#open = this.#open.filter((other) => other !== own));
  }

  /** Returns a function that tells whether there has been any such trouble at any time since. */
  watch(...kinds) {
    const count = () => kinds.reduce((sum, kind) => sum + (this.#begun.get(kind) ?? 0), 0);
    const [before, wasOpen] = [count(), this.#open.flat().some((kind) => kinds.includes(kind))];
    return () => wasOpen || count() !== before;
  }
}

export class Station {
  troubles = new Troubles();

  /** Path to the contents that it may have: one, unless a change was interrupted. */
  files = new Map();
  /** Tokens that a command was seen to append to the file `log`. */
  appended = new Set();
  /** A checkpoint's number or name, and the token of the `tree` that it holds. */
  checkpoints = new Map();

  #session;

  /** `traits` are transport, and hasDocker or hasAllowList. */
  constructor(soak, name, traits) {
    Object.assign(this, { soak, name }, traits);
  }

  /** A workspace that comes and goes. It shares this one's connection, and so its troubles. */
  guest(name) {
    return Object.assign(new Station(this.soak, name), { troubles: this.troubles, connect: () => this.connect() });
  }

  /** Sets `bridge`, the id of its `berth stdio`. Over HTTP it waits for the new port: the old one may become anyone's. */
  async connect() {
    const { berth, controllerIsBack } = this.soak;
    const connecting = (this.#session ??= controllerIsBack.then(() => berth.connect({ transport: this.transport })));
    try {
      const session = await connecting;
      this.bridge = session.client.transport?.pid;
      return session;
    } catch (error) {
      if (this.#session === connecting) this.#session = undefined;
      throw error;
    }
  }

  async hangUp() {
    const { berth } = this.soak;
    const connecting = this.#session;
    this.#session = undefined;
    const session = await connecting?.catch(() => {});
    berth.sessions = berth.sessions.filter((other) => other !== session);
    await session?.close();
  }

  watch(...kinds) {
    return this.troubles.watch(...kinds);
  }

  /** `excuses` are further troubles under which it may fail. */
  async call(tool, args = {}, ...excuses) {
    const [disturbed, wasShort] = [this.watch('outage', 'shortage', ...excuses), this.watch('shortage')];
    let reply;
    try {
      reply = await (await this.connect()).in(this.name).call(tool, args);
    } catch (error) {
      // A killed engine can take half a minute to come back. Nothing of Berth's may hang.
      const hung = /timed out|in time/.test(error.message) && !/Docker engine/.test(error.message);
      if (disturbed() && !hung) throw new Interrupted(error.message);
      assert.fail(`failed call: ${this.name} ${JSON.stringify(args).slice(0, 200)}: ${error.message}`);
    }
    assert.ok(!JSON.stringify(reply).includes(this.soak.outside.key), `leaked key: ${this.name} ${tool}`);
    // On a full disk an entry waits in memory, and the manual promises no more.
    this.soak.acknowledge(wasShort() ? undefined : auditKey(tool, args, tool === 'workspace_exec' ? reply : {}));
    return reply;
  }

  /** Follows a job to its end, through any outage. */
  async finish(run) {
    while (run.running) run = await this.soak.insist(() => this.call('job_wait', { job_id: run.jobId }));
    return run;
  }

  /** The output of a command that must succeed, unless it is cut short by a kill. */
  async sh(command, args = {}, ...excuses) {
    return (await this.succeed(command, args, ...excuses)).stdout.trim();
  }

  /** The same, with its whole result. */
  async succeed(command, args = {}, ...excuses) {
    const disturbed = this.watch('death', 'shortage', ...excuses);
    const run = await this.finish(await this.call('workspace_exec', { command, ...args }));
    if (run.exitCode !== 0 && disturbed()) throw new Interrupted(`${command}: ${run.stderr}`);
    assert.equal(run.exitCode, 0, `failed call: ${this.name} ${command}: ${JSON.stringify(run)}`);
    return run;
  }

  /** The output of one of the owner's verbs. */
  async verb(args, input) {
    const disturbed = this.watch('outage', 'shortage');
    const { code, stdout, stderr } = await this.soak.berth.cli(args, { input });
    if (code !== 0 && disturbed()) throw new Interrupted(stderr);
    assert.equal(code, 0, `failed call: berth ${args.join(' ')}: ${stderr}${stdout}`);
    return stdout.trim();
  }
}
