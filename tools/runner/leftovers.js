// A run's scratch folder, and the removal of all that the run leaves behind: processes, containers
// with their volumes and networks, and mounts. A run that is killed outright cannot do that, so
// each run also does it for the dead ones before it. Runs that are alive are left alone, as is
// whatever else is on the engine.

import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { allProcesses, describe, isSame, procFile } from '../../tests/e2e/support/processes.js';

const PREFIX = 'berth-';
const OWNER_FILE = 'runner.json';
const RUN_LABEL = 'berth.test.run';
const SHARED_NETWORK = 'berth';
const VOLUME_OF_IMAGE = /^berth-(?:bundle|owners)-([0-9a-f]{16,})$/;
const DATABASE_DEPTH_MAX = '6';

function lines(program, ...args) {
  const { stdout } = spawnSync(program, args, { encoding: 'utf8', maxBuffer: Infinity });
  return (stdout ?? '').split('\n').filter(Boolean);
}

/** A `docker` that labels what tests make with it. Returns the PATH that has it first. */
export function labellingPath(scratch) {
  const [docker] = lines('sh', '-c', 'command -v docker');
  if (!docker) return process.env.PATH;
  const script = `#!/bin/bash
case "$1 $2" in
"run "* | "create "*) set -- "$1" --label '${RUN_LABEL}=${scratch}' "\${@:2}" ;;
"network create") set -- "$1" "$2" --label '${RUN_LABEL}=${scratch}' "\${@:3}" ;;
esac
exec '${docker}' "$@"
`;
  fs.mkdirSync(`${scratch}/bin`);
  fs.writeFileSync(`${scratch}/bin/docker`, script, { mode: 0o755 });
  return `${scratch}/bin:${process.env.PATH}`;
}

// Controllers leave their process group, but keep their variables. What serves the shared engine
// stays, whoever started it.
function processesOf(scratch) {
  const isMarked = (variable) => /^(TMPDIR|BERTH_DATA_DIR)=/.test(variable) && variable.includes(`=${scratch}/`);
  return allProcesses().filter(
    ({ pid, command }) =>
      !/\/berth-engine[/ ]/.test(command) && procFile(pid, 'environ').split('\0').some(isMarked),
  );
}

function endProcesses(scratch) {
  const engineOf = ({ name, command }) => name === 'containerd' && /\/berth-engine-(\w+)\//.exec(command)?.[1];
  for (let left; (left = processesOf(scratch)).length; ) {
    // An engine of a test's own must stop its containers itself.
    for (const engine of left.map(engineOf).filter(Boolean)) lines('tools/engine', '--name', engine, 'stop');
    lines('kill', '-KILL', ...left.map(({ pid }) => String(pid)));
  }
}

function controllersIn(folders) {
  const databases = lines('find', ...folders, '-maxdepth', DATABASE_DEPTH_MAX, '-name', 'berth.db');
  return databases.flatMap((file) => lines('sqlite3', file, 'SELECT instance FROM controller'));
}

function removeContainers(containers) {
  const volumes = containers.flatMap(({ Mounts }) => Mounts.flatMap(({ Name }) => Name ?? []));
  const networks = containers.flatMap(({ NetworkSettings }) => Object.keys(NetworkSettings.Networks));
  lines('docker', 'rm', '--force', ...containers.map(({ Id }) => Id));
  lines('docker', 'volume', 'rm', '--force', ...volumes.filter((name) => !VOLUME_OF_IMAGE.test(name)));
  lines('docker', 'network', 'rm', ...networks.filter((name) => name !== SHARED_NETWORK));
}

function allContainers() {
  const ids = lines('docker', 'ps', '--all', '--quiet');
  return lines('docker', 'inspect', '--format', '{{json .}}', ...ids).map((line) => JSON.parse(line));
}

// The volumes of an image are shared by every run, and go when it does.
function removePins(controllers) {
  const tags = lines('docker', 'images', '--format', '{{.Repository}}:{{.Tag}}', 'berth-pinned');
  const isOurs = (tag) => controllers.some((instance) => tag.startsWith(`berth-pinned:${instance}-`));
  lines('docker', 'image', 'rm', ...tags.filter(isOurs));

  const volumes = lines('docker', 'volume', 'ls', '--quiet').filter((name) => VOLUME_OF_IMAGE.test(name));
  const images = lines('docker', 'images', '--quiet', '--no-trunc');
  const hasImage = (name) => images.some((id) => id.startsWith(`sha256:${VOLUME_OF_IMAGE.exec(name)[1]}`));
  if (images.length) lines('docker', 'volume', 'rm', ...volumes.filter((name) => !hasImage(name)));
}

function cleanEngine(scratch) {
  const isBelow = (folder) => `${folder}/`.startsWith(`${scratch}/`);
  const isMadeHere = ({ Config, Mounts }) =>
    isBelow(Config.Labels?.[RUN_LABEL]) || Mounts.some(({ Source }) => isBelow(Source));
  const direct = allContainers().filter(isMadeHere);

  // A controller under Compose has its records in a volume.
  const volumes = direct.flatMap(({ Mounts }) => Mounts.flatMap(({ Name, Source }) => (Name ? Source : [])));
  const controllers = controllersIn([scratch, ...volumes]);
  removeContainers(direct);
  removeContainers(allContainers().filter(({ Config }) => controllers.includes(Config.Labels?.['berth.controller'])));
  removePins(controllers);
  lines('docker', 'network', 'prune', '--force', '--filter', `label=${RUN_LABEL}=${scratch}`);
}

export function removeScratch(scratch) {
  endProcesses(scratch);
  if (process.env.DOCKER_HOST) cleanEngine(scratch);
  const mounts = lines('findmnt', '--list', '--noheadings', '--output', 'TARGET');
  for (const target of mounts.reverse()) if (target.startsWith(`${scratch}/`)) lines('umount', '--lazy', target);
  lines('rm', '-rf', '--one-file-system', scratch);
}

function isAbandoned(folder) {
  try {
    const owner = JSON.parse(fs.readFileSync(path.join(folder, OWNER_FILE), 'utf8'));
    // Anyone can make a folder here, and only a run with the same engine can clean that.
    const isOurs = fs.lstatSync(folder).uid === process.getuid() && owner.engine === process.env.DOCKER_HOST;
    const now = describe(owner.pid);
    return isOurs && (!isSame(owner, now) || now.zombie);
  } catch {
    return false;
  }
}

/** Clears away the dead runs, and returns this one's folder. */
export function newScratch() {
  const folders = fs.readdirSync(os.tmpdir()).filter((name) => name.startsWith(PREFIX));
  for (const folder of folders.map((name) => path.join(os.tmpdir(), name)).filter(isAbandoned)) {
    console.log(`Removing what an interrupted run left (${folder})`);
    removeScratch(folder);
  }

  const scratch = fs.mkdtempSync(path.join(os.tmpdir(), PREFIX));
  const { pid, born } = describe(process.pid);
  fs.chmodSync(scratch, 0o755);
  fs.writeFileSync(path.join(scratch, OWNER_FILE), JSON.stringify({ pid, born, engine: process.env.DOCKER_HOST }));
  return scratch;
}
