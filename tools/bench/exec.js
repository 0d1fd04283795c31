// The round trip of a command, from the official client and back.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import { Session } from '../../tests/e2e/support/session.js';
import { engineExec } from './support/engine.js';
import { compare } from './support/measure.js';

const PEER = createRequire(import.meta.url).resolve('mcp-server-commands/build/index.js');
const EMPTY_SERVER = fileURLToPath(new URL('support/empty-server.js', import.meta.url));
const PACES = { 'back to back': { each: 100 }, '20 ms apart': { each: 10, pauseMs: 20 } };

export default async function ({ newBerth, report }) {
  const berth = newBerth();
  // The peer speaks only the earlier protocol, so the same client is used for all.
  const overStdio = await berth.connect({ transport: 'stdio', era: 'legacy' });
  const overHttp = await berth.connect({ transport: 'http', era: 'legacy' });
  const peer = await Session.connect(
    { command: process.execPath, args: [PEER], stderr: 'ignore' },
    'legacy',
  );
  const emptyServer = spawn(process.execPath, [EMPTY_SERVER]);
  const empty = await Session.connect({ url: `http://127.0.0.1:${Number(await once(emptyServer.stdout, 'data'))}/mcp` }, 'legacy');
  await overStdio.finish('workspace_create');
  // An exec in a default workstation goes by way of berth-outer, which would flatter Berth.
  const other = newBerth();
  const container = await other.container(await other.json('workspace', 'create', 'plain', '--profile', 'privileged'));
  const execTrue = (session) => async () => assert.equal((await session.exec('true')).exitCode, 0);
  // Node is so large that forking it would cost more than the spawn that is to be measured.
  const spawner = spawn('sh', ['-c', 'while read -r _; do bash -c true; echo; done']);
  const { jobId } = await overStdio.exec('true');
  const works = {
    ping: () => overStdio.client.ping(),
    agent: () => overStdio.raw('job_wait', { job_id: jobId }),
    stdio: execTrue(overStdio),
    http: execTrue(overHttp),
    empty: execTrue(empty),
    local: () => spawner.stdin.write('\n') && once(spawner.stdout, 'data'),
    peer: async () => assert.ok(!(await peer.raw('run_command', { command: 'true' })).isError),
  };

  for (const [pace, options] of Object.entries(PACES)) {
    const { engine } = await compare({ engine: () => engineExec(container, 'true') }, { ...options, each: 5 });
    const times = await compare(works, options);
    const row = (work, ours, beside, reference, goal) =>
      report({ work, ours: ours.p50, beside, reference: reference.p50, unit: 'ms', ...goal });
    const local = 'a local spawn of `bash -c true`';
    row(`exec of \`true\`, ${pace}`, times.stdio, local, times.local, { atMost: 1.5 });
    row('The same', times.stdio, 'Engine exec API', engine, { timesFaster: 30 });
    row('The same', times.stdio, 'mcp-server-commands', times.peer, { timesFaster: 1 });
    row('The same over HTTP', times.http, local, times.local, { atMost: options.pauseMs ? 1 : 1.2 });
    row('The client alone: an HTTP server that does nothing', times.empty, local, times.local);
    row('Of that, to the controller and back: a ping', times.ping, 'the whole call', times.stdio);
    row('To the agent and back: a wait for an ended job', times.agent, 'the whole call', times.stdio);
  }
  spawner.stdin.end();
  emptyServer.stdin.end();
  await Promise.all([peer.close(), empty.close()]);
}
