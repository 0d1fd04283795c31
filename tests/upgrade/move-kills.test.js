// The controller is killed at each request that a move makes of the engine.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { hasImage, hasVolume, importBusybox, removeImages, volumeOf } from '../boundary/support/images.js';
import { pinsOf } from '../e2e/support/berth.js';
import { docker, eventually } from '../e2e/support/host.js';
import { describe, kill, procFile } from '../e2e/support/processes.js';
import { Tripwire } from '../soak/steps.js';
import { Upgradable } from './support/versions.js';

const SWEEP = 'GET containers/json'; // which a controller makes at any time
const SMALL = `small:${randomUUID()}`;
const small = await importBusybox(tmpdir(), SMALL);
const socket = join(fs.mkdtempSync(join(tmpdir(), 'proxy-')), 'engine.sock');
const proxy = new Tripwire(process.env.DOCKER_HOST.replace('unix://', ''));
await once(proxy.server.listen(socket), 'listening');
after(() => proxy.close());
after(() => removeImages(small));

/** A stopped workspace of the release, which can be tried again for as long as it has not moved. */
class Released extends Upgradable {
  savedImages = new Set();

  async make() {
    const { workspace } = await this.json('workspace', 'create', 'one', '--image', SMALL);
    await this.output('exec', 'one', 'echo work >note; echo system >/etc/note');
    await this.output('workspace', 'stop', 'one');
    await this.output('stop');
    this.old = await this.container({ workspace });
    this.systems = join(this.dataDir, 'workspaces', workspace.id, 'system', 'v1');
    this.id = await this.instance();
    this.env.DOCKER_HOST = `unix://${socket}`;
    this.install();
    return this.start();
  }

  containers() {
    return docker('ps', '--all', '--quiet', '--filter', `label=berth.controller=${this.id}`);
  }

  /** Resolves to the request at which the controller was killed, or to nothing if the move had fewer. */
  async moveUntil(isDue, moment) {
    const controller = describe(this.pid);
    await this.output('call', 'workspace_status', '{"workspace_id": "one"}');
    const sprung = proxy.arm((requests) => isDue(requests.filter((request) => request !== SWEEP)));
    const running = this.cli(['exec', 'one', 'true']);
    const send = await Promise.race([sprung, running.then(({ code, stderr }) => assert.equal(code, 0, stderr))]);
    delete proxy.isDue;
    if (!send) return undefined;

    const request = proxy.requests.at(-1);
    const sent = moment !== 'before' && send();
    if (moment === 'after') await sent;
    await kill(controller, ({ pid }) => procFile(pid, 'environ').includes(`=${this.dataDir}\0`));
    assert.notEqual((await running).code, 0, 'an interrupted move claimed success');
    await Promise.all([this.start(), sent]);
    for (const id of (await docker('images', '--quiet', '--no-trunc', `berth-pinned:${this.id}-*`)).split('\n')) if (id) this.savedImages.add(id);
    return request;
  }

  /** With no further call, one container is left: the old one or the new. */
  async hasMoved() {
    return eventually(async () => {
      const left = await this.containers();
      assert.match(left, /^\w+$/);
      return left !== this.old;
    });
  }

  async checkArrival() {
    assert.match(await this.output('exec', 'one', 'cat note /etc/note /proc/self/uid_map'), /^work\nsystem\n\s*0\s+1000000000/);
    const image = await docker('inspect', '--format', '{{.Image}}', await this.containers());
    assert.equal((await pinsOf(this.id)).length, 1);
    assert.equal(fs.readdirSync(this.systems).length, 1);
    this.savedImages.delete(image);
    for (const id of this.savedImages) assert.deepEqual([await hasImage(id), await hasVolume(volumeOf('owners', id))], [false, false]);
    await this.close();
  }
}

// A request that only reads leaves the engine as the one before it did.
const changes = (requests) => requests.filter((request) => !request.startsWith('GET'));
const SERIES = [
  ['before', 'each request', (requests, count) => requests.length === count],
  ['during', 'each that changes something', (requests, count) => changes(requests).length === count],
  ['after', 'each that changes something', (requests, count) => changes(requests).length === count],
];

for (const [moment, which, isDue] of SERIES) {
  test(`a kill ${moment} ${which} loses nothing, and leaves nothing`, async () => {
    const killedAt = [];
    let berth;
    for (let count = 1; ; count++) {
      berth ??= await new Released().make();
      const request = await berth.moveUntil((requests) => isDue(requests, count), moment);
      if (await berth.hasMoved()) berth = await berth.checkArrival();
      if (!request) break;
      killedAt.push(request);
    }
    assert.match(killedAt.join(), /POST commit.*POST containers\/create.*POST containers\/N\/start.*DELETE containers\/N/);
  });
}
