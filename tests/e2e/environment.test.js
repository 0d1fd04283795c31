// A controller has the owner's keyring, proxy and the like, whoever starts it. Stand-ins for the
// programs that it runs show what they were given.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import { join } from 'node:path';
import { test } from 'node:test';
import { newBerth } from './support/berth.js';
import { output } from './support/host.js';
import { Session } from './support/session.js';

const PROXY = 'http://127.0.0.1:9';

async function desktop(t) {
  const berth = newBerth({ BERTH_SECRET_STORE: 'auto' }, t);
  const at = (name) => join(berth.root, name);
  const agent = net.createServer().listen(at('agent.sock'));
  await once(agent, 'listening');
  t.after(() => agent.close());
  fs.mkdirSync(at('bin'));
  fs.writeFileSync(at('bin/secret-tool'), `#!/bin/sh\ncat >/dev/null; { env; echo umask=$(umask); } >${at('seen')}`, { mode: 0o755 });

  // Codex passes HOME, PATH and a few such, and what its configuration names.
  const codex = { HOME: berth.root, PATH: '/usr/bin:/bin' };
  for (const name in berth.env) if (/^BERTH_|SAN_OPTIONS$/.test(name)) codex[name] = berth.env[name];
  const variables = {
    DBUS_SESSION_BUS_ADDRESS: 'disabled:',
    HTTPS_PROXY: PROXY,
    KUBECONFIG: at('kubeconfig'),
    SSH_AUTH_SOCK: at('agent.sock'),
    SSL_CERT_FILE: at('ca.pem'),
  };
  const shell = { ...codex, ...variables, PATH: `${at('bin')}:${codex.PATH}` };
  const engine = { DOCKER_HOST: process.env.DOCKER_HOST };

  return Object.assign(berth, {
    variables,
    engine,
    agent,
    inShell: (args, more) => output('sh', ['-c', 'umask 027; exec "$@"', 'sh', berth.program, ...args], { env: { ...shell, ...more } }),
    async startByCodex() {
      berth.sessions.push(await Session.connect({ command: berth.program, args: ['stdio'], env: codex }));
    },
    /** These variables as the controller's programs get them. `env` is that of the command that asks. */
    async seen(names, env = codex) {
      fs.writeFileSync(at('seen'), '');
      await output(berth.program, ['secret', 'set', 'mcp:acme:key'], { env: env === 'shell' ? shell : env, input: 'value' });
      const seen = fs.readFileSync(at('seen'), 'utf8');
      return Object.fromEntries(names.map((name) => [name, new RegExp(`^${name}=(.*)`, 'm').exec(seen)?.[1]]));
    },
  });
}

test("one that Codex starts has what the owner's last one had", async (t) => {
  const berth = await desktop(t);
  await berth.inShell(['workspace', 'list'], berth.engine);
  await berth.output('stop');
  await berth.startByCodex();
  const expected = { ...berth.variables, ...berth.engine, umask: '0027' };
  assert.deepEqual(await berth.seen(Object.keys(expected)), expected);
  await berth.inShell(['call', 'image_list'], berth.engine);
});

test('one that Codex starts first takes what it lacks from a later client, but for the engine', async (t) => {
  const berth = await desktop(t);
  await berth.startByCodex();
  assert.deepEqual(await berth.seen(Object.keys(berth.variables), 'shell'), berth.variables);

  const { stderr } = await berth.cli(['workspace', 'list'], { env: { DOCKER_HOST: '', DOCKER_CONTEXT: 'far', HTTPS_PROXY: 'http://127.0.0.1:7' } });
  assert.match(stderr, /^berth: .* started without your DOCKER_CONTEXT, which waits for a restart.*\n$/);
  assert.deepEqual(await berth.seen(['DOCKER_CONTEXT', 'HTTPS_PROXY']), { DOCKER_CONTEXT: undefined, HTTPS_PROXY: PROXY });
});

test('no password is remembered, nor a socket that is gone; the env file can name the proxy', async (t) => {
  const berth = await desktop(t);
  const guarded = 'http://me:hunter2@127.0.0.1:9';
  await berth.inShell(['workspace', 'list'], { HTTPS_PROXY: guarded });
  await berth.output('stop');
  assert.equal(await output('sh', ['-c', 'grep -rl hunter2 "$0" || true', berth.dataDir]), '');

  await once(berth.agent.close(), 'close');
  fs.writeFileSync(join(berth.dataDir, 'berth.env'), `HTTPS_PROXY=${guarded}\n`);
  await berth.startByCodex();
  assert.deepEqual(await berth.seen(['HTTPS_PROXY', 'SSH_AUTH_SOCK']), { HTTPS_PROXY: guarded, SSH_AUTH_SOCK: undefined });
});
