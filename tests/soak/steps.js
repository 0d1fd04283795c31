// Kills the controller at a chosen request of an operation, from a proxy in front of the engine.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { Berth } from '../e2e/support/berth.js';
import { docker, until } from '../e2e/support/host.js';
import { words } from '../e2e/support/own-engine.js';
import { describe, kill, procFile } from '../e2e/support/processes.js';

const RECHECK_MS = 250;
const REQUEST = /^(GET|POST|DELETE) \/(?:v[\d.]+\/)?(\S+) HTTP/;

/**
 * When the controller dies: `before` the engine gets the request, `during` its work, which goes on
 * while the next controller starts, or `after` it has answered.
 */
export const MOMENTS = ['before', 'during', 'after'];

export class Tripwire {
  /** Such as "POST containers/N/start". */
  requests = [];
  #sockets = new Set();

  constructor(engineSocket) {
    this.server = net.createServer({ allowHalfOpen: true }, (client) => {
      const engine = net.connect({ path: engineSocket, allowHalfOpen: true });
      for (const socket of [client, engine]) {
        this.#sockets.add(socket);
        socket.on('error', () => {}).on('close', () => this.#sockets.delete(socket));
      }
      const hangUp = () => engine.end();
      client.on('close', hangUp).on('end', hangUp);
      engine.pipe(client);
      client.on('data', (chunk) => {
        if (!this.#trips(chunk)) return engine.write(chunk);
        engine.unpipe(client);
        client.off('close', hangUp).off('end', hangUp).removeAllListeners('data');
        const send = async () => {
          engine.write(chunk);
          await once(engine.resume(), 'data');
          engine.destroy();
        };
        this.sprung(send);
      });
    });
  }

  #trips(chunk) {
    const [, method, path] = REQUEST.exec(chunk) ?? [];
    if (!method) return false;
    this.requests.push(`${method} ${path.replace(/\?.*/, '').replace(/\/.*\/|\/berth-.*/, (part) => (part.endsWith('/') ? '/N/' : '/N'))}`);
    return this.isDue?.(this.requests) && delete this.isDue;
  }

  /** Holds back the first request at which `isDue(requests)`. Resolves to a function that sends it. */
  arm(isDue) {
    this.requests = [];
    this.isDue = isDue;
    return new Promise((resolve) => (this.sprung = resolve));
  }

  close() {
    this.server.close();
    for (const socket of this.#sockets) socket.destroy();
  }
}

const cli = (...args) => (berth) => berth.cli(['workspace', ...args]);

/** `from` is the workspace's state beforehand; `to` are those that it may be in afterwards. */
export const OPERATIONS = {
  create: { from: 'absent', to: ['absent', 'running'], run: cli('create', 'one') },
  recreate: { from: 'running', to: ['running'], run: cli('recreate', 'one') },
  destroy: { from: 'running', to: ['running', 'absent'], run: cli('destroy', 'one') },
  upgrade: { from: 'stopped', to: ['stopped'], run: cli('upgrade') },
};

export class Steps {
  async start(settings) {
    this.berth = new Berth(settings);
    const socket = join(this.berth.root, 'engine.sock');
    this.proxy = new Tripwire(process.env.DOCKER_HOST.replace('unix://', ''));
    await once(this.proxy.server.listen(socket), 'listening');
    this.berth.env.DOCKER_HOST = `unix://${socket}`;
    return this;
  }

  async close() {
    await this.berth.remove();
    this.proxy.close();
  }

  #sh(script) {
    return this.berth.output('exec', 'one', script);
  }

  async #state() {
    const all = await this.berth.json('workspace', 'list', '--all');
    const live = all.find(({ state }) => state !== 'destroyed');
    return { all, live, state: live?.state ?? 'absent' };
  }

  async #prepare(wanted) {
    const { live } = await this.#state();
    if (wanted === 'absent') return live && this.berth.output('workspace', 'destroy', 'one');
    if (!live) await this.berth.output('workspace', 'create', 'one');
    await this.#sh('echo kept >note');
    if (wanted === 'stopped') await this.berth.output('workspace', 'stop', 'one');
  }

  /** The requests that an operation makes when nothing goes wrong. */
  async rehearse(name) {
    await this.#prepare(OPERATIONS[name].from);
    this.proxy.requests = [];
    assert.equal((await OPERATIONS[name].run(this.berth)).code, 0);
    return [...this.proxy.requests];
  }

  /** What keeps the engine and the data folder from matching the records, or nothing. */
  async #mismatch(allowed) {
    const { all, live, state } = await this.#state();
    if (!allowed.includes(state)) return `the workspace is ${state}`;
    const containers = await Promise.all(
      all.map(({ id }) => docker('ps', '--all', '--format', '{{.State}}', '--filter', `label=berth.workspace=${id}`)),
    );
    const states = words(containers.join(' ')).join();
    if (states !== { absent: '', running: 'running', stopped: 'exited' }[state])
      return `the workspace is ${state}, and its containers are: ${states}`;
    const sockets = join(this.berth.dataDir, 'sockets');
    const folders = fs.existsSync(sockets) ? fs.readdirSync(sockets) : [];
    return folders.length > (live ? 1 : 0) && `sockets/ holds ${folders}`;
  }

  /** Kills the controller at the request for which `isDue(requestsSoFar)`, and checks the next. */
  async crash(name, isDue, moment) {
    const { from, to, run } = OPERATIONS[name];
    await this.#prepare(from);
    const controller = describe((await this.berth.start()).pid);
    const isOurs = ({ pid }) => procFile(pid, 'environ').includes(`=${this.berth.dataDir}\0`);

    const sprung = this.proxy.arm(isDue);
    const running = run(this.berth);
    const send = await Promise.race([sprung, running.then(() => assert.fail(`${name} never made that request`))]);
    const sent = moment !== 'before' && send();
    if (moment === 'after') await sent;
    await kill(controller, isOurs);
    await Promise.all([this.berth.start(), sent]);
    assert.notEqual((await running).code, 0, 'an interrupted operation claimed success');
    await this.#settle(to);

    const { state } = await this.#state();
    if (state === 'absent' && from !== 'absent') await this.berth.output('workspace', 'restore', 'one');
    if (from !== 'absent') assert.equal(await this.#sh('cat note'), 'kept');
    else if (state !== 'absent') await this.#sh('true');
  }

  async #settle(allowed) {
    let problem;
    await until(async () => !(problem = await this.#mismatch(allowed)) || setTimeout(RECHECK_MS)).catch(() => assert.fail(`half done: ${problem}`));
  }
}
