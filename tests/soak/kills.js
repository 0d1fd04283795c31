// Each kind of kill. The cheaper it is to recover from, the more often it is dealt.
//
//   often     how many of each 1,000 kills are of this kind
//   at        whether a station will do; any will by default
//   amid      the work that it interrupts there, with weights
//   needs     what no other kill may have meanwhile, besides that station; `everything` is all
//   excuses   the troubles that it may cause (station.js): there, or with `reaches` in those stations
//   ends      which long-lived programs (programs.js) of those stations may end
//   aim       the processes to kill. With none, it is asked again for as long as the work goes on.
//   strike    what to do in place of just killing them
//   recovers  work that must succeed afterwards, wherever it reached
import fs from 'node:fs';
import { until } from '../e2e/support/host.js';
import { isSame, describe } from '../e2e/support/processes.js';
import { archive, changeFence, changeSecret, changeToken, fork, refreshLogin, rewrite, undo } from './lasting.js';
import { callRemote, fetchListed, lookUp, refreshRemote, useSecret } from './outside.js';
import { childrenNamed } from './programs.js';
import { answers, doomed, mixed, serves, takeSpare, task, visit } from './work.js';

const SPARE_BYTES = [0, 0, 4096, 65_536];

const any = () => true;
const hasAllowList = (station) => station.hasAllowList;
const hasOuter = (station) => station.profile !== 'hardened';
const isQuickToCopy = (station) => !station.hasDocker && hasOuter(station);

const programs = (...names) => ({ station }) => names.map((name) => station.programs.get(name));
const controller = ({ soak }) => [soak.controller];

const INSIDE = [[4, mixed], [3, rewrite], [3, undo]];
const THROUGH_CONTROLLER = [...INSIDE, [2, refreshRemote], [2, refreshLogin], [1, changeToken], [2, changeSecret], [1, changeFence]];
const DAEMONS = ['controller', 'gateway', 'injector'];

/** Only a station with an allow-list has a secret. */
const outward = (actor) => (actor.station.hasAllowList ? actor.random.one([useSecret, fetchListed]) : lookUp)(actor);
const copy = (actor) => (isQuickToCopy(actor.station) ? actor.random.one([fork, archive]) : visit)(actor);

async function isWhole(actor) {
  await serves(actor);
  await outward(actor);
  await actor.outside.awaitProber(actor.station);
}

/** The whole workstation goes down, and the next call starts it. */
const WORKSTATION = {
  amid: [...INSIDE, [2, outward]],
  excuses: ['outage', 'death'],
  ends: /./,
  recovers: isWhole,
  async strike({ soak, station }, victims) {
    const init = station.programs.get('init');
    await soak.kill(victims);
    await until(() => !isSame(init, describe(init.pid)), 'init has ended');
  },
};

const ENGINE = { amid: [...INSIDE, [3, copy], [1, task]], needs: 'everything', reaches: any, excuses: ['outage', 'death'], ends: /./, recovers: isWhole };

function endEngine(signal, ...daemons) {
  return {
    aim: ({ soak }) => daemons.map((daemon) => soak.engine.find(daemon)),
    async strike({ soak }, victims) {
      await soak.kill(victims, signal);
      await soak.engine.start();
    },
  };
}

/** The disk fills as work goes on. What is killed must come back and answer before there is room again. */
function onFullDisk(aim, strike) {
  return {
    needs: 'everything',
    reaches: any,
    excuses: ['outage', 'death', 'shortage'],
    aim,
    async strike(actor, victims) {
      const { soak, station, random } = actor;
      await soak.disk.fill(random.one(SPARE_BYTES));
      await soak.keepBusy(soak.stations, 5);
      await strike(soak, victims);
      await soak.insist(() => station.call('file_list', { path: '/etc' }));
      await soak.disk.release();
      // Tokens that could not be saved are only in memory until then.
      await until(async () => !(await soak.berth.json('mcp', 'auth', 'status'))[0].unsaved);
    },
    recovers: ({ station }) => station.sh('head -c 100k /dev/zero >~/room && rm ~/room'),
  };
}

export const KILLS = {
  job: {
    often: 130,
    amid: [[1, doomed]],
    aim: ({ station }) => childrenNamed(station.programs.get('agent'), 'sleep').filter(({ command }) => command === station.doomed),
  },
  'waiting shell': {
    often: 80,
    amid: [[1, mixed]],
    excuses: ['death'],
    // It closes this descriptor when it is given a command.
    aim: ({ station }) => childrenNamed(station.programs.get('agent'), 'bash').filter(({ pid, command }) => command.includes('read -u 4') && fs.existsSync(`/proc/${pid}/fd/4`)),
    recovers: answers,
  },
  'berth-gateway': {
    often: 205,
    amid: [[1, callRemote], [1, refreshRemote]],
    needs: ['gateway'],
    excuses: ['gateway'],
    aim: ({ soak }) => childrenNamed(soak.controller, 'berth-gateway'),
    recovers: callRemote,
  },
  'berth-secrets': {
    often: 140,
    at: hasAllowList,
    amid: [[1, useSecret]],
    needs: ['injector'],
    reaches: hasAllowList,
    excuses: ['cut'],
    aim: ({ soak }) => childrenNamed(soak.controller, 'berth-secrets'),
  },
  'name filter': {
    often: 130,
    at: hasAllowList,
    amid: [[3, fetchListed], [1, useSecret]],
    excuses: ['cut'],
    ends: /^filter$/,
    aim: programs('filter'),
    recovers: fetchListed,
  },
  'DNS relay': {
    often: 100,
    at: (station) => !station.hasAllowList,
    amid: [[1, lookUp]],
    excuses: ['cut'],
    ends: /^relay$/,
    aim: programs('relay'),
    recovers: lookUp,
  },
  agent: {
    often: 75,
    amid: [...INSIDE, [2, outward]],
    excuses: ['outage', 'death'],
    ends: /^agent$/,
    aim: programs('agent'),
    recovers: answers,
  },
  'berth stdio': {
    often: 65,
    at: (station) => station.transport === 'stdio',
    amid: INSIDE,
    excuses: ['outage'],
    aim: ({ station }) => [describe(station.bridge)],
    async strike({ soak, station }, victims) {
      await soak.kill(victims);
      await station.hangUp();
    },
    recovers: answers,
  },
  controller: {
    often: 25,
    amid: [...THROUGH_CONTROLLER, [2, outward], [1, callRemote], [1.5, copy], [0.5, visit], [0.5, task]],
    needs: DAEMONS,
    reaches: any,
    excuses: ['outage'],
    aim: controller,
    strike: ({ soak }) => soak.killController(),
    recovers: answers,
  },
  service: { often: 10, amid: [[1, mixed]], excuses: ['outage'], ends: /^service$/, aim: programs('service'), recovers: serves },
  'name filter and its keeper': {
    often: 5,
    at: hasAllowList,
    amid: [[1, outward]],
    excuses: ['cut'],
    ends: /^filter/,
    aim: programs('filter keeper', 'filter'),
    async recovers(actor) {
      await actor.station.verb(['network', 'log', actor.station.name]);
      await fetchListed(actor);
    },
  },
  'berth-outer as it sets the fence': {
    often: 6,
    at: hasOuter,
    amid: [[1, (actor) => changeFence({ ...actor, trip: () => actor.trip(0) })]],
    excuses: ['outage'],
    aim: ({ soak, station }) => soak.programs.outside(station).filter(({ command }) => /^\S+berth-outer fence /.test(command)),
    recovers: outward,
  },
  'berth-outer': { often: 3, ...WORKSTATION, at: hasOuter, aim: programs('outer') },
  "disk's watcher": { often: 3, ...WORKSTATION, at: hasOuter, aim: programs('watcher') },
  init: { often: 3, ...WORKSTATION, aim: programs('init') },
  'nested dockerd': { often: 2, at: (station) => station.hasDocker, amid: [[1, mixed]], ends: /^(keeper|dockerd)$/, aim: programs('dockerd'), recovers: serves },
  'berth-copier': {
    often: 3,
    at: isQuickToCopy,
    amid: [[1, (actor) => copy({ ...actor, trip: () => actor.trip(0) })]],
    needs: ['controller'], // or it could be that of another kill's work
    excuses: ['outage'],
    aim: ({ soak, random }) => [random.one(soak.programs.all().filter(({ name }) => name === 'berth-copier'))],
    recovers: answers,
  },
  'berth workspace save or load': {
    often: 2,
    at: isQuickToCopy,
    amid: [[1, archive]],
    needs: ['controller'],
    excuses: ['outage'],
    aim: () => childrenNamed(process, 'berth').filter(({ command }) => / workspace (save|load) /.test(command)),
    recovers: answers,
  },
  'spare as it is taken': {
    often: 3,
    amid: [[1, takeSpare]],
    needs: ['controller'],
    excuses: ['outage', 'death'],
    aim: ({ soak, station, random }) => [soak.programs.of({ container: station.spare }).get(random.one(['outer', 'init', 'agent']))],
  },
  'controller, on a full disk': { often: 3, amid: THROUGH_CONTROLLER, ...onFullDisk(controller, (soak) => soak.killController()) },
  'agent, on a full disk': { often: 3, amid: THROUGH_CONTROLLER, ends: /^agent$/, ...onFullDisk(programs('agent'), (soak, victims) => soak.kill(victims)) },
  engine: { often: 2, ...ENGINE, ...endEngine('SIGKILL', 'dockerd') },
  'engine and its containerd': { often: 1, ...ENGINE, ...endEngine('SIGKILL', 'dockerd', 'containerd') },
  'engine, in good order': { often: 1, ...ENGINE, ...endEngine('SIGTERM', 'dockerd') },
};
