// Mixed work on several workstations, with and without kills. docs/internals/development.md has the method.
import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { IMPORT_TINY_IMAGE } from '../e2e/support/berth.js';
import { Gateway } from '../e2e/support/gateway.js';
import { docker } from '../e2e/support/host.js';
import { allProcesses, describe, hasEnded, kill, ownMemoryKib, procFile } from '../e2e/support/processes.js';
import { census, checkAudit, checkLeaks, checkMemory, checkWrites, memoryAtRest, tally } from './checks.js';
import { Disk } from './disk.js';
import { KILLS } from './kills.js';
import { checkRecords, checkTree, goBack, refreshLogin, rewrite, signIn } from './lasting.js';
import { CLOSED, LISTED_HOST, OPEN, SECRETS_HOST, UNLISTED, UNLISTED_NAME, callRemote, useSecret } from './outside.js';
import { Programs } from './programs.js';
import { Interrupted, Station } from './station.js';
import { SERVICE_PORT, STEADY } from './work.js';

const PROBER = fs.readFileSync(new URL('prober.py', import.meta.url), 'utf8');
const WORKERS_EACH = 2;
const WARM_UP_CALLS = 10;
const KILLS_AHEAD = 16;
const MISSES_MAX = 100;
const ENDURANCE_PARTS = 20;
const ENDED_JOBS_KEPT = 256;
const AIM_MS = 2;
const RETRY_MS = 100;
const RECOVERY_MS = 120_000;
const LEAK_PATIENCE_MS = 90_000;

const STATIONS = {
  nested: { transport: 'stdio', hasDocker: true },
  plain: { transport: 'stdio' },
  listed: { transport: 'stdio', hasAllowList: true },
  hardened: { transport: 'http', hasAllowList: true, profile: 'hardened' },
};

/** Each name has a sequence of its own, so one worker's pace does not change another's choices. */
function seeded(seed, name) {
  let drawn = 0;
  const fraction = () => createHash('sha256').update(`${seed} ${name} ${drawn++}`).digest().readUInt32BE() / 2 ** 32;
  const below = (limit) => Math.floor(fraction() * limit);
  const pick = (weighted) => {
    let point = fraction() * weighted.reduce((sum, [weight]) => sum + weight, 0);
    return weighted.find(([weight]) => (point -= weight) < 0)[1];
  };
  return { below, pick, one: (list) => list[below(list.length)] };
}

/** The kinds of kill, in shuffled decks that each hold every kind as often as it should come. */
export function* shuffledKinds(seed) {
  for (const random = seeded(seed, 'kinds'); ; ) {
    const deck = Object.entries(KILLS).flatMap(([name, { often }]) => Array(often).fill(name));
    while (deck.length) yield deck.splice(random.below(deck.length), 1)[0];
  }
}

export class Soak {
  stations = [];
  /** How many times each call was acknowledged, by its auditKey. */
  acknowledged = new Map();
  /** The owner's tokens, secrets and targets. */
  records = [];
  /** By kind: how many, and the milliseconds from the start of their work to full recovery. */
  kills = new Map();
  counts = new Map();
  calls = 0;
  controllerIsBack = Promise.resolve();

  #tokens = 0;
  #dealt = 0;
  /** The kills that are under way, with the stations in which they may end programs. */
  #mortal = new Set();
  #failure;

  constructor(outside, seed) {
    Object.assign(this, { outside, seed, engine: outside.site.engine });
    this.berth = new Gateway({
      BERTH_AUDIT_MAX_ROWS: '100000000',
      BERTH_ALLOW: `${OPEN}, ${LISTED_HOST}`,
      BERTH_PUBLIC_URL: 'https://berth.example',
      BERTH_SPARES: undefined,
    });
    this.archives = join(this.berth.root, 'archives');
    // PATH is all that the controller's own children inherit, so it is what marks them.
    this.berth.env.PATH += `:${this.berth.root}`;
  }

  async start() {
    const { berth, outside } = this;
    const { authority } = outside.api;
    Object.assign(berth.env, { DOCKER_HOST: this.engine.host, DOCKER_CONFIG: berth.root, BERTH_CA_FILE: authority, SSL_CERT_FILE: authority });
    fs.mkdirSync(this.archives);
    this.disk = await new Disk().open(berth.dataDir);
    fs.writeFileSync(join(berth.dataDir, 'berth.env'), '');
    await this.#findController();
    await signIn(this);
    const added = await berth.authorize(['mcp', 'add', 'remote', '--url', outside.remote.url, '--skip-ssrf-check']);
    assert.equal(added.code, 0, added.stderr);

    this.stations = Object.entries(STATIONS).map(([name, traits]) => new Station(this, name, traits));
    await Promise.all(this.stations.map((station) => this.#create(station)));
    await Promise.all(this.stations.map((station) => this.#furnish(station)));
    await this.keepBusy(this.stations, WARM_UP_CALLS);
    await this.#rest();
    this.programs = new Programs(this.engine);
    for (const station of this.stations) station.programs = this.programs.of(station);
    assert.deepEqual(Object.keys(await this.spares()), ['workstation', 'task', 'scratch']);
    this.baseline = await census(this);
  }

  async #create(station) {
    const { name, profile, hasAllowList } = station;
    const status = await (await station.connect()).finish('workspace_create', { name, profile, network: hasAllowList ? 'allowlist' : 'bridge' });
    const [container] = (await docker('ps', '--no-trunc', '--format', '{{.ID}} {{.Names}}', '--filter', `label=berth.workspace=${status.workspace.id}`))
      .split('\n')
      .filter((line) => !line.endsWith('-filter'));
    Object.assign(station, { container: container.split(' ')[0], folder: this.folderOf(status.workspace) });
    station.workers = Array.from({ length: WORKERS_EACH }, (_, id) => ({ ...this.actor(station, `${name} ${id}`), id, paths: [], idle: Promise.resolve() }));
  }

  async #furnish(station) {
    const { name, hasAllowList, hasDocker } = station;
    const probed = hasAllowList ? [UNLISTED_NAME, OPEN, ...CLOSED, UNLISTED] : ['-', OPEN, ...CLOSED];
    if (hasAllowList) await station.verb(['secret', 'set', 'KEY', '--host', SECRETS_HOST, '--workspace', name], `${this.outside.key}\n`);
    await station.sh(`mkdir files tree; : >log; printf ${name} >page`);
    await station.call('file_write', { path: 'prober.py', content: PROBER });
    await station.call('service_start', { name: 'prober', command: `exec python3 -IS prober.py ${probed.join(' ')}` });
    await station.call('service_start', { name: 'web', command: `exec busybox httpd -f -p ${SERVICE_PORT}`, ready_port: SERVICE_PORT });
    await station.call('port_expose', { port: SERVICE_PORT, host_port: 0 });
    await station.verb(['mcp', 'load', 'remote', '--sandbox', name]);
    await rewrite(this.actor(station, `${name} first`));
    if (hasDocker) await station.sh(`${IMPORT_TINY_IMAGE} && docker run -d --name resident --init tiny sleep 1000000`);
  }

  /** The id of each kind that there is, once none is being made. */
  async spares(verb = (args) => this.berth.output(...args)) {
    const kinds = Object.entries(JSON.parse(await verb(['call', 'admin_spares'])));
    return Object.fromEntries(kinds.filter(([, { id }]) => id).map(([kind, { id }]) => [kind, id]));
  }

  folderOf({ id }) {
    return join(this.berth.dataDir, 'workspaces', id, 'repo');
  }

  /** What each piece of work is given. `name` chooses its random numbers. */
  actor(station, name) {
    return { soak: this, outside: this.outside, station, random: seeded(this.seed, name), token: () => `t${this.#tokens++}x`, trip() {} };
  }

  count(what) {
    tally([what], this.counts);
  }

  acknowledge(key) {
    if (key) tally([key], this.acknowledged);
    this.calls++;
  }

  /** Repeats `attempt` while kills interrupt it. */
  async insist(attempt) {
    for (const deadline = Date.now() + RECOVERY_MS; ; await setTimeout(RETRY_MS)) {
      try {
        return await attempt();
      } catch (error) {
        if (!(error instanceof Interrupted) || this.#failure) throw error;
        assert.ok(Date.now() < deadline, `no recovery: ${error.message}`);
      }
    }
  }

  /** Never rejects: a failure ends the soak at the next look. */
  #allowInterruption(work) {
    return work.catch((error) => (error instanceof Interrupted ? this.count('calls interrupted') : this.abandon(error)));
  }

  /** Ends all work, and returns the first failure. */
  abandon(error) {
    return (this.#failure ??= error);
  }

  #raise() {
    if (this.#failure) throw this.#failure;
    this.outside.check();
  }

  /** Has each worker of these stations do so many more pieces of work, after any that it is at. */
  async keepBusy(stations, pieces) {
    const toil = async (worker) => {
      for (let left = pieces; left > 0 && !this.#failure; left--) await this.#allowInterruption(worker.random.pick(STEADY)(worker));
    };
    await Promise.all(stations.flatMap(({ workers }) => workers).map((worker) => (worker.idle = worker.idle.then(() => toil(worker)))));
  }

  #isOnOurPath = ({ pid }) => procFile(pid, 'environ').split('\0').includes(`PATH=${this.berth.env.PATH}`);

  hostProcesses() {
    return allProcesses().filter(this.#isOnOurPath);
  }

  /** Berth's long-lived processes, by name. */
  ownPrograms() {
    const inside = this.stations.flatMap(({ name, programs, bridge }) => [
      ...[...programs].filter(([program]) => !/^(dockerd|service|prober)$/.test(program)).map(([program, found]) => [`${name} ${program}`, found]),
      ...(bridge ? [[`${name} stdio`, { pid: bridge }]] : []),
    ]);
    return new Map([['controller', this.controller], ...inside]);
  }

  /** The signal goes only to what this soak's own engine or controller started, or the soak itself. */
  kill(victims, signal) {
    const isOurs = (victim) => this.engine.containerOf(victim.pid) || this.engine.isDaemon(victim) || this.#isOnOurPath(victim);
    return Promise.all(victims.map(async (victim) => {
      try {
        await kill(victim, isOurs, signal);
      } catch (error) {
        if (!hasEnded(victim)) throw error; // some live for milliseconds
      }
    }));
  }

  async #findController() {
    await this.berth.start();
    this.controller = describe(this.berth.pid);
  }

  async killController() {
    const overHttp = this.stations.filter(({ transport }) => transport === 'http');
    this.controllerIsBack = this.kill([this.controller]).then(() => this.#findController());
    await Promise.all([this.controllerIsBack, ...overHttp.map((station) => station.hangUp())]);
  }

  /** No program has ended, but for those that a kill which is under way may end. */
  checkSurvivors() {
    for (const station of this.stations) {
      const mayEnd = (name) => [...this.#mortal].some(({ stations, ends }) => stations.includes(station) && ends?.test(name));
      for (const [name, program] of station.programs) assert.ok(mayEnd(name) || !hasEnded(program), `crash: the ${name} of ${station.name} ended by itself`);
    }
  }

  /** Waits for the work to be under way, then for the seeded moment. Finds nobody if it is over too soon. */
  async #takeAim(kind, actor, tripped, working) {
    let isOver = false;
    const over = working.then(() => void (isOver = true));
    const spreadMs = await Promise.race([tripped, over]);
    if (spreadMs === undefined) return [];

    const delayMs = actor.random.below(3) && actor.random.below(spreadMs);
    this.keepBusy([actor.station], 1);
    if (delayMs) await Promise.race([setTimeout(delayMs), over]);
    for (; !this.#failure; await setTimeout(AIM_MS)) {
      const victims = kind.aim(actor).filter((victim) => victim && !hasEnded(victim));
      if (victims.length) this.count(isOver ? 'kills just after their work was acknowledged' : 'kills in the midst of their work');
      if (victims.length || isOver) return victims;
    }
    return [];
  }

  /** Begins some work, kills in the midst of it, and sees that all recovers. Returns whether it hit. */
  async #tryKill(kind, actor) {
    const { station, random } = actor;
    let trip;
    const tripped = new Promise((resolve) => (trip = resolve));
    const working = this.#allowInterruption(random.pick(kind.amid)({ ...actor, trip }));
    const victims = await this.#takeAim(kind, actor, tripped, working);
    if (!victims.length) return working.then(() => this.keepBusy([station], 0)).then(() => false);

    const { excuses = [], ends, reaches, strike = () => this.kill(victims), recovers } = kind;
    const mortal = { stations: reaches ? this.stations.filter(reaches) : [station], ends };
    const troubles = mortal.stations.map((each) => each.troubles.begin(excuses));
    // The work may have a workspace of its own, which recovers in its own time.
    const endOwnTrouble = station.troubles.begin(excuses.filter((trouble) => trouble === 'outage'));
    this.#mortal.add(mortal);

    await strike(actor, victims);
    await Promise.all(
      mortal.stations.map(async (each, index) => {
        if (recovers) await this.insist(() => recovers({ ...actor, station: each }));
        else await working;
        troubles[index]();
      }),
    );
    await working;
    endOwnTrouble();
    await this.keepBusy([station], 1);
    if (ends) for (const each of mortal.stations) this.#findAgain(each, ends);
    this.#mortal.delete(mortal);
    return true;
  }

  #findAgain(station, ends) {
    const now = this.programs.of(station);
    for (const name of station.programs.keys()) {
      if (!ends.test(name)) continue;
      assert.ok(now.has(name), `no recovery: ${station.name} has no ${name}`);
      station.programs.set(name, now.get(name));
    }
  }

  async #killOne(name, actor) {
    const began = Date.now();
    for (let misses = 0; !(await this.#tryKill(KILLS[name], actor)); misses++) {
      this.#raise();
      this.count(`misses of the ${name}`);
      assert.ok(misses < MISSES_MAX, `no victim: there is never a ${name} to kill`);
    }
    this.checkSurvivors();
    this.#raise();
    const { count = 0, ms = 0 } = this.kills.get(name) ?? {};
    this.kills.set(name, { count: count + 1, ms: ms + Date.now() - began });
  }

  /** Deals kills of these kinds. Those that need nothing in common go on at the same time. */
  async deal(names) {
    const lastToNeed = new Map();
    const underWay = new Set();
    const everything = [...this.stations, 'controller', 'gateway', 'injector'];
    for (const name of names) {
      const { at = () => true, needs = [] } = KILLS[name];
      const number = ++this.#dealt;
      const station = seeded(this.seed, `station ${number}`).one(this.stations.filter(at));
      const needed = needs === 'everything' ? everything : [station, ...needs];
      const done = Promise.all(needed.map((each) => lastToNeed.get(each)))
        .then(() => this.#failure || this.#killOne(name, this.actor(station, `kill ${number}`)))
        .catch((error) => this.abandon(error))
        .then(() => this.#failure && (this.failedIn ??= `It was noticed in kill ${number}: the ${name}, in ${station.name}.`))
        .finally(() => underWay.delete(done));
      for (const each of needed) lastToNeed.set(each, done);
      underWay.add(done);
      if (underWay.size >= KILLS_AHEAD) await Promise.race(underWay);
      this.#raise();
    }
    while (underWay.size) await Promise.race(underWay).then(() => this.#raise());
  }

  /** Makes `calls` calls with no kill. Returns how memory went from the first fifth to the end. */
  async endure(calls, onProgress) {
    const first = this.calls;
    const samples = [];
    for (let part = 1; part <= ENDURANCE_PARTS; part++) {
      while (this.calls < first + (calls * part) / ENDURANCE_PARTS) await this.keepBusy(this.stations, WARM_UP_CALLS).then(() => this.#raise());
      onProgress(this.calls - first, ownMemoryKib(this.berth.pid));
      if (part === ENDURANCE_PARTS / 5 || part === ENDURANCE_PARTS) samples.push(await this.#sampleMemory());
    }
    this.checkSurvivors();
    return checkMemory(...samples);
  }

  /** An agent keeps its last jobs' logs, whose size is chance, so empty ones take their place. */
  async #sampleMemory() {
    for (const station of this.stations) for (let i = 0; i < ENDED_JOBS_KEPT; i++) await station.sh('true');
    return memoryAtRest(this.ownPrograms());
  }

  /** Ends what clients left: jobs whose ids an outage swallowed, old workspaces, connections. Starts all that starts on use. */
  async #rest() {
    this.#raise();
    for (const station of this.stations) {
      const actor = this.actor(station, 'rest');
      for (const { jobId } of (await station.call('workspace_status')).jobs)
        await station.finish(await station.call('job_stop', { job_id: jobId }));
      await callRemote(actor);
      await (station.hasAllowList ? useSecret(actor) : station.sh('true'));
    }
    await this.berth.output('workspace', 'prune', '--older-than', '0');
    await Promise.all(this.stations.map((station) => this.outside.awaitProber(station)));
    await Promise.all(this.stations.filter(({ transport }) => transport === 'http').map((station) => station.hangUp()));
  }

  async check() {
    await this.#rest();
    this.checkSurvivors();
    await checkLeaks(this, this.baseline, LEAK_PATIENCE_MS);
    await checkRecords(this);
    await refreshLogin(this.actor(this.stations[0], 'check'));
    for (const station of this.stations) {
      await checkWrites(station);
      checkTree(station, station.tree, 'lost write');
    }
    this.#raise();
  }

  /** Checks the checkpoints and the audit trail, and that nothing is left once every workspace has been deleted. */
  async finish() {
    for (const station of this.stations) for (const checkpoint of station.checkpoints.keys()) await goBack(this.actor(station, 'finish'), checkpoint);
    await checkAudit(this);
    fs.writeFileSync(join(this.berth.dataDir, 'berth.env'), 'BERTH_SPARES=false\n');
    await Promise.all(this.stations.map(async (station) => station.finish(await station.call('workspace_destroy'))));
    await Promise.all(this.stations.splice(0).map((station) => station.hangUp()));
    await this.#rest();
    // The two volumes of BERTH_IMAGE are kept for the next workspace.
    const stays = /^\w+ (host|controller) |^file \.\/|^image berth-test|^volume berth-(bundle|owners)-/;
    await checkLeaks(this, this.baseline.filter((line) => stays.test(line)), LEAK_PATIENCE_MS);
    this.#raise();
  }

  /** After a failure, the controller's own files are copied out of the tmpfs, and stay. */
  async close({ keep }) {
    const { berth } = this;
    await berth.close();
    if (keep) fs.cpSync(berth.dataDir, join(berth.root, 'kept'), { recursive: true, filter: (path) => !/\/(workspaces|sockets|berth\.sock)$/.test(path) });
    await this.disk?.close();
    if (!keep) fs.rmSync(berth.root, { recursive: true });
  }
}
