// All that the soak's workstations can reach, on an engine with no uplink, and the work that does so.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { EventEmitter } from 'node:events';
import { createInterface } from 'node:readline';
import { setImmediate } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { LOCAL, PUBLIC, Site } from '../boundary/support/site.js';
import { until } from '../e2e/support/host.js';
import { Remote } from '../e2e/support/remote.js';
import { Api, FORWARD } from '../features/support/api.js';

const HOSTS = fileURLToPath(new URL('hosts.js', import.meta.url));
const AUTHORITY = '/usr/local/share/ca-certificates/berth-secrets.crt';

export const CLOSED = [LOCAL[0], LOCAL[5]];
export const UNLISTED = PUBLIC[1];
export const UNLISTED_NAME = 'unlisted.example';
export const OPEN = LOCAL[2];
export const SECRETS_HOST = 'api.example';
export const LISTED_HOST = 'listed.example';

/** Emits each token as it arrives at a host, and `refresh` for a request to the OAuth provider. */
export class Outside extends EventEmitter {
  key = `sk-${randomBytes(18).toString('hex')}`;
  /** What the hosts have seen and should not have. */
  wrongs = [];
  /** The workstations whose probers have been heard from. */
  probing = new Set();

  #called = new Set();

  constructor(name) {
    super();
    this.site = new Site(name);
  }

  async open(image, folder) {
    const { site } = this;
    const api = (this.api = await new Api().open(folder, [SECRETS_HOST]));
    api.routes = { secret: (...exchange) => this.#serveSecret(...exchange), page: (...exchange) => this.#servePage(...exchange) };
    await site.open(image, [FORWARD, '0.0.0.0', `443=${api.secure}`, `80=${api.plain}`]);
    const hosts = await site.start('nsenter', ...site.onOthers, process.execPath, HOSTS, ...CLOSED, UNLISTED, OPEN);
    createInterface({ input: hosts.stdout }).on('line', (line) => this.#hear(...line.split(' ')));
    await this.#openRemote();
  }

  async close() {
    this.api?.close();
    this.remote?.close();
    await this.site.close();
  }

  #hear(where, what) {
    if (where === OPEN) this.probing.add(what);
    else if (where === 'name' && !UNLISTED_NAME.startsWith(`${what}.`)) this.emit(what);
    else this.wrongs.push(`open fence: ${where} got ${what}`);
  }

  /** In pieces, so that a kill can land between them. */
  async #answer({ url }, response, text) {
    this.api.requests.length = 0;
    this.emit(url.split('/').at(-1));
    for (const piece of text.match(/.{1,8}/g)) await setImmediate().then(() => response.write(piece));
    response.end();
  }

  #serveSecret(request, response) {
    const { authorization } = request.headers;
    if (authorization !== `Bearer ${this.key}`) this.wrongs.push(`lost secret: its host got ${authorization}`);
    return this.#answer(request, response, `${request.url} ${authorization}`);
  }

  #servePage(request, response) {
    return this.#answer(request, response, request.url);
  }

  /**
   * Its provider rotates refresh tokens, and takes an earlier one only until what replaced it has been
   * used. No client can do without that much, since a kill may swallow the answer.
   */
  async #openRemote() {
    const remote = (this.remote = await Remote.start({ oauth: true }));
    let lastUsed = 0;
    remote.honours = (token) => remote.issued.lastIndexOf(token) > lastUsed;
    remote.server.on('request', ({ url }) => url === '/token' && this.emit('refresh'));
    remote.intercept = async ({ params }) => {
      const mark = params?.arguments?.mark;
      lastUsed = Math.max(remote.issued.lastIndexOf(remote.accessToken), lastUsed);
      remote.requests.length = 0;
      if (!mark) return;
      if (this.#called.has(mark)) this.wrongs.push(`repeated call: the MCP server got ${mark} twice`);
      this.#called.add(mark);
      this.emit(mark);
      await setImmediate();
    };
  }

  check() {
    assert.ok(!this.wrongs.length, [...new Set(this.wrongs)].slice(0, 10).join('\n'));
  }

  awaitProber({ name }) {
    this.probing.delete(name);
    return until(() => this.probing.has(name), `no recovery: the prober of ${name} is at work`);
  }
}

/** Does `work`, and lets the kill land as `event` happens at a host, or at times on the way there. */
async function reaching({ outside, random, trip }, event, wayMs, work) {
  const arrive = () => trip(4);
  if (!random.below(4)) trip(wayMs);
  outside.once(event, arrive);
  await work().finally(() => outside.off(event, arrive));
}

const fetchInside = (station, command) => station.sh(command, { timeout_seconds: 60 }, 'cut', 'outage');

export function useSecret(actor) {
  const [{ station, outside }, mark] = [actor, actor.token()];
  // Reading all of the system's authorities would take most of curl's time.
  const trust = station.profile === 'hardened' ? '' : `--cacert ${AUTHORITY}`;
  return reaching(actor, mark, 60, async () => {
    const page = await fetchInside(station, `curl -sSf ${trust} -H "Authorization: Bearer $KEY" https://${SECRETS_HOST}/secret/${mark}`);
    assert.equal(page, `/secret/${mark} Bearer ${'*'.repeat(outside.key.length)}`, `false exit: ${station.name} got ${page}`);
  });
}

export function fetchListed(actor) {
  const [{ station }, mark] = [actor, actor.token()];
  return reaching(actor, mark, 20, async () => {
    const page = await fetchInside(station, `curl -sSf http://${LISTED_HOST}/page/${mark}`);
    assert.equal(page, `/page/${mark}`, `false exit: ${station.name} got ${page}`);
  });
}

export function lookUp(actor) {
  const [{ station }, mark] = [actor, actor.token()];
  return reaching(actor, mark, 10, async () => {
    const found = await fetchInside(station, `RES_OPTIONS=timeout:1 getent ahostsv4 ${mark}.example.`);
    assert.ok(found.startsWith(PUBLIC[0]), `false exit: ${station.name} found ${found}`);
  });
}

async function askRemote(station, mark) {
  const result = { content: [{ type: 'text', text: JSON.stringify({ mark }) }] };
  const reply = await station.call('mcp-exec', { name: 'repeat', arguments: { mark, result } }, 'gateway');
  assert.equal(reply.mark, mark, `false exit: the MCP server's answer to ${mark} was ${JSON.stringify(reply)}`);
}

export function callRemote(actor) {
  const mark = actor.token();
  return reaching(actor, mark, 10, () => askRemote(actor.station, mark));
}

export function refreshRemote(actor) {
  actor.outside.remote.accessToken = undefined;
  return reaching(actor, 'refresh', 10, () => askRemote(actor.station, actor.token()));
}
