// What Berth holds, and how often it wakes, once work is over. Its references did the same work.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { Session } from '../../tests/e2e/support/session.js';
import { berthProcesses } from './support/engine.js';
import { megabytes, switches } from './support/measure.js';
import { QemuGa } from './support/qemu-ga.js';

const ROUNDS = 100;
const SETTLE_MS = 8000;
const WATCH_SECONDS = 30;
const SOURCE = 'a line of about the length that source code has\n'.repeat(400);
const LARGE = SOURCE.repeat(52); // 1 MB
const COMMANDS_SERVER = fileURLToPath(
  new URL('../../node_modules/mcp-server-commands/build/index.js', import.meta.url),
);

/** 300 commands with 400 KB of output and 100 orphans, and files written and read back. */
async function work(side, path) {
  for (let round = 0; round < ROUNDS; round++) {
    const text = round % 25 ? SOURCE : LARGE;
    await side.write(path, text);
    assert.equal(await side.read(path, text.length), text);
    assert.equal(await side.sh(`wc -c <${path}`), String(text.length));
    assert.match(await side.sh('seq 1000'), /\n1000$/);
    await side.sh('(true >/dev/null 2>&1 &)');
  }
}

const throughBerth = (session) => ({
  sh: (command) => session.sh(command),
  write: (path, content) => session.call('file_write', { path, content }),
  read: async (path) => (await session.call('file_read', { path })).content,
});

function throughCommands(session) {
  const run = async (command, stdin) => {
    const { content, isError } = await session.raw('run_command', { command, stdin });
    assert.ok(!isError, JSON.stringify(content));
    return content[0]?.text ?? '';
  };
  return {
    sh: async (command) => (await run(command)).trim(),
    write: (path, text) => run(`cat >${path}`, text),
    read: (path) => run(`cat ${path}`),
  };
}

/** The references have nothing like these, but they are part of Berth's day. */
async function useOtherTools(session) {
  await session.call('service_start', { name: 'nap', command: 'echo ready; sleep infinity' });
  await session.call('file_search', { query: 'length', path: '/tmp' });
  await session.sh('echo hello', { tty: true });
  await session.call('workspace_status');
  await session.call('workspace_history');
  await session.sh('true');
}

async function measure({ berth, commands, qemu, report }) {
  const session = await berth.connect({ transport: 'stdio' });
  const container = await berth.container(await session.call('workspace_create'));
  await qemu.connect();
  const { outer, init, agent, relay } = await berthProcesses(container);
  const inside = [...outer, init, agent, relay].filter(Boolean);
  const bridge = session.client.transport.pid;
  const node = commands.client.transport.pid;

  const catatonit = ['catatonit', qemu.pids.catatonit];
  const qemuGa = ['qemu-ga', qemu.pids.agent];
  const server = ['`mcp-server-commands`', node];
  const row = (work, pids, [beside, pid], { atMost, field = 'Pss' } = {}) =>
    report({ work, ours: megabytes(field, ...pids), beside, reference: megabytes(field, pid), unit: 'MB', atMost });
  const subjects = [
    ['init', [init], catatonit, 1],
    [relay ? 'both halves of init, agent and relay' : 'both halves of init and agent', inside, qemuGa, 0.6],
    ['the controller', [berth.pid], server, 0.2],
  ];

  const sides = [
    [throughBerth(session), '/tmp/file'],
    [qemu, '/tmp/file'],
    [throughCommands(commands), join(berth.root, 'file')],
  ];
  for (const [side, path] of sides) await work(side, path);
  await useOtherTools(session);
  await setTimeout(SETTLE_MS);
  for (const [name, pids, beside, atMost] of subjects) row(`Idle memory (PSS) of ${name}`, pids, beside, { atMost });

  for (const [name, pids, beside] of subjects) {
    row(`Of that, what is not backed by a file: ${name}`, pids, beside, { field: 'Anonymous' });
  }
  const { shell } = await berthProcesses(container);
  row('PSS of the workstation with the shell that waits two minutes', [...inside, shell], qemuGa);
  row('PSS of the controller with `berth stdio`', [berth.pid, bridge], server);
  row('The controller, with shared pages counted in full', [berth.pid], server, { field: 'Rss' });

  const all = [...inside, berth.pid, bridge];
  const before = { ours: switches(...all), node: switches(node) };
  await setTimeout(WATCH_SECONDS * 1000);
  report({
    work: `Wake-ups in ${WATCH_SECONDS} idle seconds: init, agent, controller and \`berth stdio\``,
    ours: switches(...all) - before.ours,
    beside: server[0],
    reference: switches(node) - before.node,
    unit: 'times',
    never: true,
  });
}

export default async function ({ newBerth, report }) {
  const berth = newBerth({ MAX_OUTPUT_BYTES: '2m' });
  const qemu = await QemuGa.run(join(berth.root, 'qemu-ga'));
  let commands;
  try {
    commands = await Session.connect({ command: process.execPath, args: [COMMANDS_SERVER], stderr: 'ignore' }, 'legacy');
    await measure({ berth, commands, qemu, report });
  } finally {
    await commands?.close();
    await qemu.remove();
  }
}
