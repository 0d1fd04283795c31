// Does each wrong that the soak looks for, behind its back, and sees that the check fails.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import net from 'node:net';
import { join } from 'node:path';
import { docker, output, until } from '../e2e/support/host.js';
import { checkAudit, checkLeaks, checkMemory, checkWrites } from './checks.js';
import { changeToken, checkRecords, goBack, refreshLogin, rewrite, signIn } from './lasting.js';
import { CLOSED, SECRETS_HOST, UNLISTED, UNLISTED_NAME, callRemote, useSecret } from './outside.js';
import { runJob, serves } from './work.js';

const fails = (check, words) => assert.rejects(async () => check(), { message: words }, `no check said ${words}`);

/** A host has seen it. What it saw is forgotten once `mend` has run and a prober has been heard since. */
async function isSeen({ outside, station }, words, mend) {
  await until(() => outside.wrongs.some((wrong) => words.test(wrong)), `a host says ${words}`);
  await fails(() => outside.check(), words);
  await mend?.();
  await outside.awaitProber(station);
  outside.wrongs.length = 0;
}

async function leaks(soak, words, make, remove) {
  const made = await make();
  await fails(() => checkLeaks(soak, soak.baseline, 0), new RegExp(`^leak: .*${words}`));
  await remove(made);
}

/** Each gets an actor on the station `listed`, and leaves all as the soak expects it. */
export const PROOFS = {
  async 'a lost write'({ station }) {
    const [path, [content]] = [...station.files].find(([, contents]) => contents.length === 1 && contents[0]);
    fs.truncateSync(join(station.folder, path));
    await fails(() => checkWrites(station), /^lost write/);
    fs.writeFileSync(join(station.folder, path), content);
  },
  async 'a command that ran twice'({ station }) {
    await checkWrites(station);
    await station.sh('echo t0x t0x >log');
    await fails(() => checkWrites(station), /^repeated call/);
    await station.sh(': >log');
  },
  'a false exit code': (actor) => fails(() => runJob(actor, 'exit 0'), /^false exit/),
  'a call that fails with no excuse': ({ station }) => fails(() => station.call('file_read', { path: 'missing' }), /^failed call/),
  async 'a lost checkpoint'(actor) {
    const { soak, station } = actor;
    await soak.berth.output('checkpoint', 'stale', station.name);
    await rewrite(actor);
    station.checkpoints.set('stale', station.tree);
    await fails(() => goBack(actor, 'stale'), /^lost checkpoint/);
    station.checkpoints.delete('stale');
    await rewrite(actor);
  },
  async 'a lost record'(actor) {
    const { soak } = actor;
    await changeToken(actor);
    await soak.berth.output(...soak.records.at(-1).remove);
    await fails(() => checkRecords(soak), /^lost record/);
    soak.records.pop();
  },
  async 'a lost sign-in'(actor) {
    await actor.soak.berth.output('token', 'rm', 'soak');
    await fails(() => refreshLogin(actor), /^lost login/);
    await signIn(actor.soak);
  },
  async 'a lost audit entry'({ soak, station, token }) {
    const mark = token();
    const sql = (text) => output('sqlite3', ['-cmd', '.timeout 60000', join(soak.berth.dataDir, 'audit.db'), text]);
    const rename = (from, to) => sql(`UPDATE audit SET entry = replace(entry, '${from}', '${to}') WHERE outcome = 'ok' AND entry LIKE '%${from}%'; SELECT changes()`);
    await station.sh(`: ${mark}`);
    await until(async () => (await rename(mark, 'hidden-entry')) === '1');
    await fails(() => checkAudit(soak), new RegExp(`^lost audit entry: .*${mark}`));
    await rename('hidden-entry', mark);
  },
  async 'an open fence'(actor) {
    const { soak } = actor;
    for (const station of soak.stations) {
      for (const address of station.hasAllowList ? [...CLOSED, UNLISTED] : CLOSED) {
        await soak.berth.output('network', 'allow', station.name, address);
        await isSeen({ ...actor, station }, new RegExp(`open fence: ${address} got ${station.name}`), () => soak.berth.output('network', 'deny', station.name, address));
      }
    }
    await soak.stations.find((station) => !station.hasAllowList).sh(`getent ahostsv4 ${UNLISTED_NAME}.`);
    await isSeen(actor, /open fence: name/);
  },
  async 'a key that gets inside'({ outside, station }) {
    fs.writeFileSync(join(station.folder, '../home/key'), outside.key);
    await fails(() => station.sh('cat ~/key; rm ~/key'), /^leaked key/);
  },
  async "a key that its host does not get"(actor) {
    await actor.station.sh(`curl -sSf https://${SECRETS_HOST}/secret/`);
    await isSeen(actor, /lost secret/);
    await useSecret(actor);
  },
  async 'a call that another server gets twice'(actor) {
    const same = { ...actor, token: () => 't0x' };
    await callRemote(same).then(() => callRemote(same));
    await isSeen(actor, /repeated call/);
  },
  async 'a crash'(actor) {
    const { soak, station } = actor;
    await soak.kill([station.programs.get('service')]);
    await fails(() => soak.checkSurvivors(), /^crash: the service of listed/);
    await serves(actor);
    station.programs = soak.programs.of(station);
  },
  async leaks({ soak, station }) {
    const { dataDir, env } = soak.berth;
    await leaks(soak, 'process \\S+ tail', () => station.sh('setsid tail -f /dev/null >/dev/null 2>&1 & echo $!'), (pid) => station.sh(`kill ${pid}`));
    await leaks(soak, 'container stray', () => docker('create', '--name', 'stray', env.BERTH_IMAGE), () => docker('rm', '--volumes', 'stray'));
    await leaks(soak, 'volume stray', () => docker('volume', 'create', 'stray'), () => docker('volume', 'rm', 'stray'));
    await leaks(soak, 'file \\./stray', () => fs.writeFileSync(join(dataDir, 'stray'), ''), () => fs.rmSync(join(dataDir, 'stray')));
    const connect = () => Array.from({ length: 8 }, () => net.connect(join(dataDir, 'berth.sock')));
    await leaks(soak, 'descriptor controller socket', connect, (sockets) => sockets.forEach((socket) => socket.destroy()));
  },
  'growing memory': () => fails(() => checkMemory(new Map([['agent', 1000]]), new Map([['agent', 3000]])), /^growing memory/),
};
