// Crowds of clients that stop in the middle of a large message share one budget, and give way.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import net from 'node:net';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { newBerth } from './support/berth.js';
import { line } from './support/fake-agent.js';
import { until } from './support/host.js';
import { many, MIB, x } from './support/limits.js';
import { peakGrowth } from './support/processes.js';

const CROWD = 30;
const GROWTH_MAX_MIB = 320; // all of a crowd's messages come to 570
const READ = { path: 'large', encoding: 'base64' };
const read = (id) => line({ id, method: 'tools/call', params: { name: 'file_read', arguments: READ } });

/** Each opens a connection, and gives what to send on it for a message. */
const transports = {
  HTTP: {
    dial: ({ url }) => net.connect(new URL(url).port, '127.0.0.1'),
    frame: ({ url }, body) =>
      `POST ${new URL(url).pathname} HTTP/1.1\r\nHost: localhost\r\nContent-Length: ${body.length}\r\n\r\n${body}`,
  },
  'berth.sock': {
    dial: ({ dataDir }) => net.connect(join(dataDir, 'berth.sock')),
    frame: (_, body) => line({ id: 0, method: 'berth/session', params: {} }) + body,
  },
};

/** Release builds, since memory is counted. */
function startController(t) {
  const berth = newBerth({ BERTH_IMAGE: process.env.BERTH_TEST_RELEASE_IMAGE }, t);
  berth.program = join(process.env.BERTH_TEST_RELEASE_BIN, 'berth');
  return berth.start();
}

async function start(t) {
  const berth = await startController(t);
  const session = await berth.connect();
  await session.finish('workspace_create');
  await session.sh('head -c 15000000 /dev/zero >large');
  return { berth, session };
}

/** Sends a message, reads the start of the reply, and no more. */
function askAndStall(berth, { dial, frame }, message) {
  const socket = dial(berth).on('error', () => {});
  socket.on('data', () => socket.bytesRead > 1000 && socket.pause());
  socket.write(frame(berth, message));
  return socket;
}

describe('a crowd', { concurrency: true }, () => {
  for (const [name, transport] of Object.entries(transports)) {
    test(`that stops reading, on ${name}`, async (t) => {
      const { berth, session } = await start(t);
      const growth = await peakGrowth(berth.pid, async () => {
        const crowd = many(CROWD, (id) => askAndStall(berth, transport, read(id)));
        const begun = () => crowd.filter(({ bytesRead }) => bytesRead > 1000).length;
        await until(() => begun() >= 5);
        assert.equal(await session.sh('echo small'), 'small');
        assert.ok(begun() < CROWD / 2, 'most wait their turn');
        const latecomers = crowd.filter(({ bytesRead }) => bytesRead <= 1000);
        const late = await until(() => latecomers.find(({ bytesRead }) => bytesRead > 1000), 'the stalled make way');
        late.removeAllListeners('data').resume();
        await until(() => late.bytesRead > 20e6);
        await until(() => begun() >= 8);
        for (const socket of crowd) socket.destroy();
      });
      assert.ok(growth < GROWTH_MAX_MIB, `the controller grew by ${growth} MiB`);
    });

    test(`that stops sending, on ${name}`, async (t) => {
      const berth = await startController(t);
      const request = Buffer.from(transport.frame(berth, line({ id: 1, method: 'ping', params: { pad: x(19 * MIB) } })));
      const growth = await peakGrowth(berth.pid, async () => {
        let taken = 0;
        const crowd = many(CROWD, () => transport.dial(berth).on('error', () => {}).resume());
        for (const socket of crowd) socket.write(request.subarray(0, -2), () => taken++);
        await until(() => taken === CROWD || crowd.some(({ closed }) => closed));
        await berth.output('status');
        for (const socket of crowd) socket.destroy();
      });
      assert.ok(growth < GROWTH_MAX_MIB, `the controller grew by ${growth} MiB`);

      const whole = transport.dial(berth);
      whole.write(request);
      for (let reply = ''; !reply.includes('"id":1,"result"'); ) reply += (await once(whole, 'data'))[0];
      whole.destroy();
    });
  }

  test('of requests in one batch gets errors for the replies that do not fit', async (t) => {
    const { berth } = await start(t);
    const replies = await (await fetch(berth.url, { method: 'POST', body: `[${many(4, read)}]` })).json();
    assert.equal(replies.filter(({ result }) => result).length, 3);
    assert.match(replies.find(({ error }) => error).error.message, /too much is waiting for clients/);
    assert.deepEqual(replies.map(({ id }) => id).sort(), [0, 1, 2, 3]);
  });
});
