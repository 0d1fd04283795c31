// A controller whose workstations have one way out: an owner's proxy, in front of an Api.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { join } from 'node:path';
import { after } from 'node:test';
import { Api, FORWARD } from './api.js';

/** Call it before the controller starts. Resolves to the Api, which has those `names`. */
export async function apiBehindProxy(berth, names) {
  const api = await new Api().open(berth.root, names);
  const words = [`--net=${process.env.BERTH_TEST_NETNS}`, process.execPath, FORWARD, '0.0.0.0', `0=${api.proxy}`];
  const forwarder = spawn('nsenter', words, { stdio: ['pipe', 'pipe', 'inherit'] });
  after(() => Promise.all([forwarder.stdin.end(), api.close()]));
  const httpsProxy = `http://host.docker.internal:${Number((await once(forwarder.stdout, 'data'))[0])}`;
  fs.writeFileSync(join(berth.root, 'config.json'), JSON.stringify({ proxies: { default: { httpsProxy } } }));
  Object.assign(berth.env, { DOCKER_CONFIG: berth.root, BERTH_CA_FILE: api.authority });
  return api;
}
