// What the gateway adds to a call: the same client and UPSTREAM, with and without it in between.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { Session } from '../../tests/e2e/support/session.js';
import { createUpstream, UPSTREAM } from '../../tests/e2e/support/upstream.js';
import { berthProcesses } from './support/engine.js';
import { compare } from './support/measure.js';

const SELF = fileURLToPath(import.meta.url);
const GATEWAY_URL = 'http://127.0.0.1:18789/mcp';
const BUDGET_MS = 1;

// Runs in the workstation's network namespace. The direct call is also one POST on loopback.
async function measure() {
  const take = createUpstream('modern');
  const server = createServer(async (request, response) =>
    take(await text(request), (reply) =>
      response.setHeader('Content-Type', 'application/json').end(reply),
    ),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const urls = [`http://127.0.0.1:${server.address().port}/mcp`, GATEWAY_URL];
  const sessions = await Promise.all(urls.map((url) => Session.connect({ url })));
  const [direct, relayed] = sessions.map(
    (session) => async () => assert.ok(!(await session.raw('count')).isError),
  );
  console.log(JSON.stringify(await compare({ direct, relayed }, { each: 50 })));
  await Promise.all(sessions.map((session) => session.close()));
  server.close();
}

export default async function ({ newBerth, report }) {
  const berth = newBerth();
  await berth.output(
    'mcp',
    'add',
    'counter',
    '--yes',
    '--command',
    process.execPath,
    '--',
    UPSTREAM,
    'modern',
  );
  const status = await berth.json('workspace', 'create', '--static-mcp', 'counter');
  const { init: pid } = await berthProcesses(await berth.container(status));
  const { stdout } = await promisify(execFile)('nsenter', [
    '--target',
    pid,
    '--net',
    process.execPath,
    SELF,
  ]);
  const { direct, relayed } = JSON.parse(stdout);

  const work = 'A call through the MCP gateway, from a workstation to a stdio server';
  report({
    work,
    ours: relayed.p50,
    beside: 'a direct call over HTTP',
    reference: direct.p50,
    unit: 'ms',
  });
  report({
    work: 'What the gateway adds to that call',
    ours: relayed.p50 - direct.p50,
    beside: 'the budget',
    reference: BUDGET_MS,
    unit: 'ms',
    atMost: 1,
  });
}

if (process.argv[1] === SELF) await measure();
