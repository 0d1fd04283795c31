// The forms that an HTTP connection may take, byte by byte.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import net from 'node:net';
import { test } from 'node:test';
import { newBerth } from './support/berth.js';
import { until } from './support/host.js';
import { descriptorsOf } from './support/processes.js';

const berth = await newBerth().start();
const { port, pathname } = new URL(berth.url);

const ping = (id, padding = 0) => JSON.stringify({ jsonrpc: '2.0', id, method: 'ping' }) + ' '.repeat(padding);
const head = (headers, line = `POST ${pathname} HTTP/1.1`) => `${line}\r\nHost: localhost\r\n${headers}\r\n\r\n`;
const post = (body, line) => head(`Content-Length: ${body.length}`, line) + body;
const chunk = (bytes) => `${bytes.length.toString(16)}\r\n${bytes}\r\n`;
const answered = ({ text }) => (text.match(/(?<="id":)\d+(?=,"result")/g) ?? []).map(Number);

async function dial() {
  const socket = net.connect({ port, host: '127.0.0.1', allowHalfOpen: true });
  const peer = { socket, text: '', ended: false };
  socket.on('data', (bytes) => (peer.text += bytes)).on('end', () => (peer.ended = true));
  await once(socket.unref(), 'connect');
  return peer;
}

/** Sends the text, stops sending, and reads to the end. */
async function exchange(text) {
  const peer = await dial();
  peer.socket.end(text);
  await until(() => peer.ended);
  return peer;
}

test('a client that has stopped sending gets its answer', async () => {
  for (const padding of [0, 66_000, 3_000_000]) assert.deepEqual(answered(await exchange(post(ping(1, padding)))), [1]);
});

test('HTTP/1.0 and a whole URL as the target are served', async () => {
  for (const line of [`POST ${pathname} HTTP/1.0`, `POST ${berth.url}?a=b HTTP/1.1`])
    assert.deepEqual(answered(await exchange(post(ping(1), line))), [1]);
});

test('pipelined requests, large and chunked ones too, are answered in order', async () => {
  const peer = await dial();
  const chunked = head('Transfer-Encoding: chunked') + chunk(ping(3)) + chunk(' '.repeat(100)).repeat(2000) + chunk('');
  peer.socket.write(post(ping(1)) + post(ping(2, 3_000_000)) + chunked + post(ping(4)));
  await until(() => answered(peer).length === 4);
  assert.deepEqual(answered(peer), [1, 2, 3, 4]);
  peer.socket.destroy();
});

test('a client that expects 100 Continue gets it, unless its body is too large', async () => {
  const peer = await dial();
  peer.socket.write(head(`Expect: 100-continue\r\nContent-Length: ${ping(1).length}`));
  await until(() => peer.text);
  assert.equal(peer.text, 'HTTP/1.1 100 Continue\r\n\r\n');
  peer.socket.write(ping(1) + head('Expect: 100-continue\r\nContent-Length: 100000000'));
  await until(() => peer.ended);
  assert.deepEqual(peer.text.match(/(?<=HTTP\/1.1 )\d+/g), ['100', '200', '413']);
  peer.socket.destroy();
});

test('a connection that ends part-way, or sends no HTTP, is closed', async () => {
  const before = descriptorsOf(berth.pid).length;
  const whole = post(ping(1, 200_000));
  const texts = ['', 'POST /', whole.slice(0, 120), whole.slice(0, 1000), whole.slice(0, -1), 'hello\r\n\r\n'];
  for (const peer of await Promise.all(texts.map(exchange))) assert.deepEqual(answered(peer), []);
  for (const text of [...texts, whole]) {
    const { socket } = await dial();
    socket.write(text, () => socket.resetAndDestroy());
  }
  assert.deepEqual(answered(await exchange(whole)), [1]);
  await until(() => descriptorsOf(berth.pid).length <= before);
});

test('a header is read to its end, so the longest token works', async (t) => {
  const token = 'x'.repeat(256);
  const { port: own } = new URL((await newBerth({ BERTH_TOKEN: token }, t).start()).url);
  const statusWith = async (shown) => {
    const headers = { Authorization: `Bearer ${shown}` };
    return (await fetch(`http://127.0.0.1:${own}/mcp`, { method: 'POST', headers, body: ping(1) })).status;
  };
  assert.deepEqual([await statusWith(token), await statusWith(`${token.slice(1)}y`)], [200, 401]);
});

test('a request of the modern protocol inside a batch is held to the headers too', async () => {
  const _meta = {
    'io.modelcontextprotocol/protocolVersion': '2026-07-28',
    'io.modelcontextprotocol/clientCapabilities': {},
  };
  const batch = JSON.stringify([{ jsonrpc: '2.0', id: 1, method: 'tools/list', params: { _meta } }]);
  assert.match((await exchange(post(batch))).text, /"id":1,"error":.*the MCP-Protocol-Version header is missing/);
});
