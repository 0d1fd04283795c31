// Mixed work on several workstations, with and without kills. docs/internals/development.md has the method.
import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { setTimeout } from 'node:timers/promises';
import { Berth, IMPORT_TINY_IMAGE } from '../e2e/support/berth.js';
import { docker, until } from '../e2e/support/host.js';
import { allProcesses, describe, isSame, kill, ownMemoryKib, procFile } from '../e2e/support/processes.js';
import { census, checkAudit, checkLeaks, checkMemory, checkWrites, memoryAtRest, tally } from './checks.js';
import { Interrupted, Station } from './station.js';
import { PASSING, SERVICE_PORT, STEADY } from './work.js';

const WORKERS_EACH = 2;
const WARM_UP_CALLS = 100;
const CALLS_BEFORE_KILL_MAX = 120;
const CALLS_AFTER_KILL = 30;
const ENDURANCE_PARTS = 20;
const ENDED_JOBS_KEPT = 256;
const RETRY_MS = 100;
const RECOVERY_MS = 300_000;
const LEAK_PATIENCE_MS = 90_000;

const AGENT = '/opt/berth/berth-agent serve';
const SUPERVISORS = { init: '/opt/berth/berth-init', agent: AGENT, keeper: '/opt/berth/berth-agent keep-docker' };

/** Each name has a sequence of its own, so one worker's pace does not change another's choices. */
function seeded(seed, name) {
  let drawn = 0;
  const below = (limit) => createHash('sha256').update(`${seed} ${name} ${drawn++}`).digest().readUInt32BE() % limit;
  const pick = (weighted) => {
    let point = below(weighted.reduce((sum, [weight]) => sum + weight, 0));
    return weighted.find(([weight]) => (point -= weight) < 0)[1];
  };
  return { below, pick };
}

export const VICTIMS = [
  [35, 'controller'],
  [35, 'agent'],
  [20, 'nested dockerd'],
  [6, 'engine'],
  [4, 'engine and its containerd'],
];

export class Soak {
  stations = [];
  /** How many times each call was acknowledged, by its auditKey. */
  acknowledged = new Map();
  counts = new Map();
  calls = 0;

  #guests = new Set();
  #tokens = 0;
  #failure;

  constructor(engine, seed) {
    Object.assign(this, { engine, seed, random: seeded(seed, 'kills') });
  }

  async start(settings) {
    this.berth = new Berth({ BERTH_AUDIT_MAX_ROWS: '100000000', ...settings });
    await this.#findController();
    const overStdio = await this.berth.connect({ transport: 'stdio' });
    const kinds = [
      ['nested', {}, () => overStdio],
      ['plain', {}, () => overStdio],
      ['hardened', { profile: 'hardened' }, () => (this.overHttp ??= this.berth.connect())],
    ];
    this.stations = await Promise.all(kinds.map((kind) => this.#furnish(...kind)));
    const worker = (station, id, mix) => {
      const token = () => `t${this.#tokens++}x`;
      return { station, id, mix, token, paths: [], random: seeded(this.seed, `${station.name} ${id}`) };
    };
    this.workers = this.stations.flatMap((station) =>
      Array.from({ length: WORKERS_EACH }, (_, id) => worker(station, id, STEADY)),
    );
    this.visitor = worker(this.#newGuest('visitor', () => overStdio), 0, PASSING);

    await this.#work(this.workers, () => this.#moreCalls(WARM_UP_CALLS));
    await this.#rest();
    this.baseline = await census(this);
    this.known = this.programs();
  }

  async #furnish(name, args, connect) {
    const station = new Station(this, name, connect);
    const status = await (await connect()).finish('workspace_create', { name, ...args });
    station.container = await docker('inspect', '--format', '{{.Id}}', await this.berth.container(status));
    await station.sh(`mkdir files; : >log; printf ${name} >page`);
    const command = `exec busybox httpd -f -p ${SERVICE_PORT}`;
    await station.call('service_start', { name: 'web', command, ready_port: SERVICE_PORT });
    await station.call('port_expose', { port: SERVICE_PORT, host_port: 0 });
    station.hasDocker = name === 'nested';
    if (station.hasDocker)
      await station.sh(`${IMPORT_TINY_IMAGE} && docker run -d --name resident --init tiny sleep 1000000`);
    return station;
  }

  #newGuest(name, connect) {
    const guest = new Station(this, name, connect);
    this.#guests.add(guest);
    return guest;
  }

  async host(guest, stay) {
    const { outages, deaths } = this.visitor.station;
    this.#guests.add(Object.assign(guest, { outages, deaths }));
    await stay();
    this.#guests.delete(guest);
  }

  count(what) {
    tally([what], this.counts);
  }

  acknowledge(key) {
    tally([key], this.acknowledged);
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

  #moreCalls(count) {
    const goal = this.calls + count;
    return until(() => this.#failure || this.calls >= goal, 'calls go on');
  }

  /** Keeps `workers` busy for as long as `meanwhile` takes. */
  async #work(workers, meanwhile) {
    let over = false;
    const fail = (error) => (this.#failure ??= error);
    const toil = async (worker) => {
      while (!over && !this.#failure) {
        await worker.random.pick(worker.mix)(worker).catch((error) => {
          if (!(error instanceof Interrupted)) return fail(error);
          this.count('calls interrupted');
          return setTimeout(RETRY_MS);
        });
      }
    };
    await Promise.all([...workers.map(toil), meanwhile().catch(fail).finally(() => (over = true))]);
    if (this.#failure) throw this.#failure;
  }

  async #findController() {
    await this.berth.start();
    this.controller = describe(this.berth.pid);
  }

  #hasOurDataFolder = ({ pid }) => procFile(pid, 'environ').split('\0').includes(`BERTH_DATA_DIR=${this.berth.dataDir}`);

  hostProcesses() {
    return allProcesses().filter(this.#hasOurDataFolder);
  }

  /** The oldest, since a child has its parent's command line until it executes another. */
  #find(station, command, inside = this.engine.processesInside()) {
    return inside
      .filter((each) => each.container === station.container && each.command.startsWith(command))
      .sort((one, other) => one.born - other.born || one.pid - other.pid)[0];
  }

  /** Berth's long-lived processes, by name. */
  programs() {
    const inside = this.engine.processesInside();
    const relay = this.hostProcesses().find(({ command }) => command.endsWith(' stdio'));
    const supervisors = this.stations.flatMap((station) =>
      Object.entries(SUPERVISORS).map(([name, command]) => [`${station.name} ${name}`, this.#find(station, command, inside)]),
    );
    const all = [['controller', describe(this.berth.pid)], ['stdio', relay], ...supervisors];
    return new Map(all.filter(([, found]) => found));
  }

  /** Only programs whose name matches `killed` may have been replaced since the last look. */
  checkSurvivors(killed = /^$/) {
    const now = this.programs();
    for (const [name, before] of this.known)
      assert.ok(killed.test(name) || isSame(before, now.get(name)), `crash: ${name} ended by itself`);
    this.known = now;
  }

  killInside(station, command) {
    return kill(this.#find(station, command), ({ pid }) => this.engine.containerOf(pid) === station.container);
  }

  async #killController() {
    // HTTP calls wait for the new port: the old one may become anyone's.
    const old = this.overHttp;
    const back = kill(this.controller, this.#hasOurDataFolder).then(() => this.#findController());
    this.overHttp = back.then(() => this.berth.connect());
    await this.overHttp;
    await this.#hangUp(old);
  }

  async #hangUp(connection) {
    const session = await connection;
    this.berth.sessions = this.berth.sessions.filter((other) => other !== session);
    await session?.close();
  }

  async #killEngine(...daemons) {
    await Promise.all(daemons.map((daemon) => this.engine.kill(daemon)));
    await this.engine.start();
  }

  /** Whom a kill concerns, what it excuses in them, and which programs it may end. */
  #plan(victim) {
    const one = this.stations[this.random.below(this.stations.length)];
    const [nested] = this.stations;
    const everyone = () => [...this.stations, ...this.#guests];
    const engine = { hit: everyone, excuses: ['outages', 'deaths'], ends: / (init|agent|keeper)$/ };
    return {
      controller: { hit: everyone, excuses: ['outages'], ends: /^controller$/, strike: () => this.#killController() },
      agent: {
        hit: () => [one],
        excuses: ['outages', 'deaths'],
        ends: new RegExp(`^${one.name} agent$`),
        strike: () => this.killInside(one, AGENT),
      },
      'nested dockerd': { hit: () => [nested], excuses: [], ends: /^nested keeper$/, strike: () => this.killInside(nested, 'dockerd ') },
      engine: { ...engine, strike: () => this.#killEngine('dockerd') },
      'engine and its containerd': { ...engine, strike: () => this.#killEngine('dockerd', 'containerd') },
    }[victim];
  }

  #awaitRecovery(station) {
    const serves = `until busybox wget -qO- http://127.0.0.1:${SERVICE_PORT}/page; do sleep 0.1; done`;
    const contains = 'until docker exec resident true; do sleep 0.2; done';
    const probe = station.hasDocker ? `${serves}; ${contains}` : serves;
    return this.insist(() => station.sh(probe, { timeout_seconds: RECOVERY_MS / 2000 }));
  }

  /** Works, kills something in the midst of it, and works on until all has recovered. */
  async round(victim = this.random.pick(VICTIMS)) {
    const { hit, excuses, ends, strike } = this.#plan(victim);
    const flip = () => hit().forEach((station) => excuses.forEach((kind) => station[kind]++));

    await this.#work([...this.workers, this.visitor], async () => {
      await this.#moreCalls(this.random.below(CALLS_BEFORE_KILL_MAX));
      await setTimeout(this.random.below(RETRY_MS));
      flip();
      await strike();
      await Promise.all(this.stations.filter((each) => hit().includes(each)).map((each) => this.#awaitRecovery(each)));
      flip();
      await this.#moreCalls(CALLS_AFTER_KILL);
    });
    this.checkSurvivors(ends);
    this.count(`kills of the ${victim}`);
  }

  /** Makes `calls` calls with no kill. Returns how memory went from the first fifth to the end. */
  async endure(calls, onProgress) {
    const first = this.calls;
    const samples = [];
    for (let part = 1; part <= ENDURANCE_PARTS; part++) {
      const goal = first + (calls * part) / ENDURANCE_PARTS;
      await this.#work(this.workers, () => this.#moreCalls(goal - this.calls));
      onProgress(this.calls - first, ownMemoryKib(this.berth.pid));
      if (part === ENDURANCE_PARTS / 5 || part === ENDURANCE_PARTS) samples.push(await this.#sampleMemory());
    }
    this.checkSurvivors();
    return checkMemory(...samples);
  }

  /** An agent keeps its last jobs' logs, whose size is chance, so empty ones take their place. */
  async #sampleMemory() {
    for (const station of this.stations) for (let i = 0; i < ENDED_JOBS_KEPT; i++) await station.sh('true');
    return memoryAtRest(this.known);
  }

  /** Ends what clients left: jobs whose ids an outage swallowed, old workspaces, connections. */
  async #rest() {
    for (const station of this.stations) {
      for (const { jobId } of (await station.call('workspace_status')).jobs)
        await station.finish(await station.call('job_stop', { job_id: jobId }));
      await station.sh('true');
    }
    await this.berth.output('workspace', 'prune', '--older-than', '0');
    await this.#hangUp(this.overHttp);
    this.overHttp = undefined;
  }

  async check() {
    await this.#rest();
    await checkLeaks(this, this.baseline, LEAK_PATIENCE_MS);
    for (const station of this.stations) await checkWrites(station);
  }

  /** Checks the audit trail, and that nothing is left once every workspace has been deleted. */
  async finish() {
    await checkAudit(this);
    await Promise.all(this.stations.map(async (station) => station.finish(await station.call('workspace_destroy'))));
    this.stations = [];
    await this.#rest();
    // The two volumes of BERTH_IMAGE are kept for the next workspace.
    const stays = /^\w+ (host|controller|stdio) |^volume berth-(bundle|owners)-/;
    await checkLeaks(this, this.baseline.filter((line) => stays.test(line)), LEAK_PATIENCE_MS);
  }
}
