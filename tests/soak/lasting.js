// Work whose outcome Berth itself must keep: checkpoints, copies, the owner's records and a sign-in.
import assert from 'node:assert/strict';
import { createHash, randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { join } from 'node:path';
import { consent } from '../features/support/consent.js';
import { Interrupted } from './station.js';

const CHECKPOINTS_REMEMBERED = 12;
const RECORDS_KEPT = 3;
const LINES_EACH = 100;
const BIG_LINES = 20_000;
const CALLBACK = 'http://localhost/callback';

const linesOf = (mark) => LINES_EACH * (10 + (Number.parseInt(mark.slice(1), 10) % 30));
const numbered = (mark, count) => Array.from({ length: count }, (_, index) => `${mark} ${index + 1}\n`).join('');

/** The folder `tree` is all that the rewrite `mark` made. It is read from the host, past Berth. */
export function checkTree({ name, folder }, mark, why) {
  const tree = join(folder, 'tree');
  const found = fs.readdirSync(tree).sort().map((file) => fs.readFileSync(join(tree, file), 'utf8'));
  const isWhole = found.length === 1 + linesOf(mark) / LINES_EACH && found.join('') === numbered(mark, BIG_LINES) + numbered(mark, linesOf(mark));
  assert.ok(isWhole, `${why}: the tree of ${name} is not that of ${mark}: ${found.map((text) => text.split(' ')[0])}`);
}

/** Replaces every file of `tree`, and remembers the checkpoint. */
export function rewrite({ soak, station, random, token, trip }) {
  return soak.insist(async () => {
    const [mark, wasShort] = [token(), station.watch('shortage')];
    const seq = (count) => `seq -f "${mark} %.0f" ${count}`;
    if (!random.below(3)) trip(30);
    const { changed } = await station.succeed(`flock tree sh -ec 'cd tree; rm -f *; ${seq(BIG_LINES)} >big; ${seq(linesOf(mark))} | split -l ${LINES_EACH}'`);
    trip(15); // its contents are stored only now, and the next call that can write waits for that
    await soak.insist(() => station.sh('true'));
    const name = random.below(4) ? undefined : token();
    if (name) await station.verb(['checkpoint', name, station.name]);
    if (wasShort()) throw new Interrupted('the checkpoint may have had no room');

    station.tree = mark;
    if (name || (changed?.checkpoint && !changed.incomplete)) station.checkpoints.set(name ?? changed.checkpoint, mark);
    const remembered = [...station.checkpoints.keys()];
    if (remembered.length > CHECKPOINTS_REMEMBERED) station.checkpoints.delete(random.one(remembered));
  });
}

export async function goBack(actor, checkpoint) {
  const { soak, station, token } = actor;
  const [mark, wasShort] = [station.checkpoints.get(checkpoint), station.watch('shortage')];
  const args = { checkpoint: String(checkpoint), paths: ['tree'], force: true, request_key: token() };
  const result = await soak.insist(async () => station.finish(await station.call('workspace_undo', args)));
  if (wasShort()) return rewrite(actor);
  assert.ok(!result.notUndone, `lost checkpoint: ${station.name} ${checkpoint}: ${JSON.stringify(result)}`);
  checkTree(station, mark, `lost checkpoint: ${checkpoint} ${JSON.stringify(result)}`);
  station.tree = mark;
}

export async function undo(actor) {
  const { station, random, trip } = actor;
  const others = [...station.checkpoints].filter(([, mark]) => mark !== station.tree);
  if (!others.length) return rewrite(actor);
  if (!random.below(4)) trip(10);
  const watcher = fs.watch(join(station.folder, 'tree'), () => trip(6));
  await goBack(actor, random.one(others)[0]).finally(() => watcher.close());
}

async function findWorkspace({ soak, name }, verb) {
  return JSON.parse(await soak.insist(() => verb(['workspace', 'list', '--json']))).find((each) => each.name === name);
}

/** If the copy exists at all, it is whole and runs. It is then destroyed. */
async function tryCopy({ soak, station }, copy, isAcknowledged) {
  const find = () => findWorkspace(copy, (args) => station.verb(args));
  const runs = await soak.insist(async () => (await find()) && copy.succeed('true'));
  assert.ok(runs || !isAcknowledged, `lost copy: ${copy.name} is gone`);
  if (!runs) return;
  copy.folder = soak.folderOf(await find());
  checkTree(copy, station.tree, 'lost copy');
  await soak.insist(async () => (await find()) && copy.call('workspace_destroy'));
}

/** Whether `attempt` was acknowledged. */
const succeeds = (attempt) => attempt.then(() => true, (error) => (error instanceof Interrupted ? false : Promise.reject(error)));

export async function fork(actor) {
  const { station, token, trip } = actor;
  const copy = station.guest(token());
  trip(1000);
  await tryCopy(actor, copy, await succeeds(copy.call('workspace_create', { workspace_id: undefined, name: copy.name, fork_of: station.name })));
}

/** An archive that has its name is whole, and a save that was cut short leaves nothing beside it. */
export async function archive(actor) {
  const { soak, station, token, trip } = actor;
  const copy = station.guest(token());
  const file = join(soak.archives, `${copy.name}.tar`);
  trip(1000);
  const isSaved = await succeeds(station.verb(['workspace', 'save', station.name, file, '--without-image']));
  assert.ok(fs.existsSync(file) || !isSaved, `lost copy: ${file} is gone`);
  if (!fs.existsSync(file)) return;
  await soak.insist(async () => {
    const loaded = station.guest(token());
    const isLoaded = await succeeds(station.verb(['workspace', 'load', file, '--name', loaded.name]));
    await tryCopy(actor, loaded, isLoaded);
    if (!isLoaded) throw new Interrupted(`${file} was not loaded`);
  });
  fs.rmSync(file);
}

/** The verbs for one of the owner's records, and a word by which a listing shows it. */
const RECORDS = {
  token: (mark) => ({ word: mark, add: ['token', 'create', mark], remove: ['token', 'rm', mark], list: ['token', 'ls'] }),
  secret(mark) {
    const word = `mcp:spare:${mark}`;
    return { word, add: ['secret', 'set', word], remove: ['secret', 'rm', word], list: ['secret', 'ls'] };
  },
  target(mark, { name }) {
    const word = `10.77.0.1:${10_000 + (Number.parseInt(mark.slice(1), 10) % 50_000)}`;
    return { word, add: ['network', 'allow', name, word], remove: ['network', 'deny', name, word], list: ['network', 'ls', name] };
  },
};

/** Adds a record or removes one. `exists` is undefined while a change to it is in doubt. */
async function changeRecord(kind, spreadMs, { soak, station, token, trip }) {
  const kept = soak.records.filter((each) => each.kind === kind && each.exists && (kind !== 'target' || each.station === station));
  const adds = kept.length < RECORDS_KEPT;
  const record = adds ? { kind, station, ...RECORDS[kind](token(), station) } : kept[0];
  if (adds) soak.records.push(record);
  record.exists = undefined;
  trip(spreadMs);
  await station.verb(adds ? record.add : record.remove, `${randomBytes(8).toString('hex')}\n`);
  record.exists = adds;
}

export const changeToken = (actor) => changeRecord('token', 30, actor);
export const changeSecret = (actor) => changeRecord('secret', 30, actor);
export const changeFence = (actor) => changeRecord('target', 200, actor);

export async function checkRecords(soak) {
  const listings = {};
  for (const record of soak.records) {
    const isListed = (listings[record.list] ??= await soak.berth.output(...record.list)).includes(record.word);
    assert.equal(isListed, record.exists ?? isListed, `lost record: berth ${(record.exists ? record.add : record.remove).join(' ')}`);
    record.exists = isListed;
  }
  soak.records = soak.records.filter(({ exists }) => exists);
}

/** Berth is its provider here, and the soak a client that signs in. */
async function post(soak, path, body, headers) {
  await soak.controllerIsBack;
  return fetch(new URL(path, soak.berth.endpoint), { method: 'POST', body, headers });
}

export async function signIn(soak) {
  const { client_id } = await (await post(soak, '/oauth/register', JSON.stringify({ client_name: 'soak', redirect_uris: [CALLBACK] }))).json();
  const code_verifier = randomBytes(32).toString('base64url');
  const code_challenge = createHash('sha256').update(code_verifier).digest('base64url');
  const common = { client_id, redirect_uri: CALLBACK, resource: `${soak.berth.env.BERTH_PUBLIC_URL}/mcp` };
  const query = new URLSearchParams({ ...common, response_type: 'code', code_challenge, code_challenge_method: 'S256' });
  const code = (await consent(soak.berth, `${soak.berth.env.BERTH_PUBLIC_URL}/oauth/authorize?${query}`)).searchParams.get('code');
  const form = new URLSearchParams({ ...common, grant_type: 'authorization_code', code, code_verifier });
  soak.login = { client_id, ...(await (await post(soak, '/oauth/token', form)).json()) };
}

/** Whatever became of the last refresh, the latest tokens that the client was given still work. */
export function refreshLogin({ soak, station, trip }) {
  const ask = async (path, body, headers) => {
    const disturbed = station.watch('outage', 'shortage');
    const [status, text] = await post(soak, path, body, headers)
      .then(async (response) => [response.status, await response.text()])
      .catch((error) => [503, String(error)]);
    if (status === 503 && disturbed()) throw new Interrupted(text);
    assert.equal(status, 200, `lost login: ${path} ${text}`);
    return JSON.parse(text);
  };
  return soak.insist(async () => {
    const { client_id, refresh_token } = soak.login;
    trip(8);
    Object.assign(soak.login, await ask('/oauth/token', new URLSearchParams({ grant_type: 'refresh_token', client_id, refresh_token })));
    await ask('/mcp', JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'ping' }), { Authorization: `Bearer ${soak.login.access_token}` });
  });
}
