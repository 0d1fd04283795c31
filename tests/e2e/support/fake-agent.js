// An agent that a test can make misbehave: the channel's framing, with nothing behind it.
import { once } from 'node:events';
import net from 'node:net';

export const [DATA, WINDOW_UPDATE, PING] = [0, 1, 2];
export const [SYN, ACK, FIN, RST] = [1, 2, 4, 8];
export const WINDOW = 256 * 1024;
const HEADER = 12;

export function frame(type, flags, id, payload = 0) {
  const body = Buffer.from(type === DATA ? payload : '');
  const header = Buffer.alloc(HEADER);
  header.writeUInt8(type, 1);
  header.writeUInt16BE(flags, 2);
  header.writeUInt32BE(id, 4);
  header.writeUInt32BE(type === DATA ? body.length : payload, 8);
  return Buffer.concat([header, body]);
}

export const line = (message) => `${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`;
export const toolResult = (value) => ({ content: [{ type: 'text', text: JSON.stringify(value) }] });

class Stream {
  window = WINDOW;
  text = '';
  ended = false;
  #wake = () => {};

  constructor(connection, id) {
    Object.assign(this, { connection, id });
  }

  changed(window, ended) {
    this.window += window;
    this.ended ||= ended;
    this.#wake();
  }

  /** Keeps within the window. Resolves to false once the controller has closed the stream. */
  async write(text) {
    for (let rest = Buffer.from(text); rest.length && !this.ended;) {
      const size = Math.min(rest.length, this.window, 64 * 1024);
      if (size) this.connection.socket.write(frame(DATA, 0, this.id, rest.subarray(0, size)));
      else await new Promise((resolve) => (this.#wake = resolve));
      this.window -= size;
      rest = rest.subarray(size);
    }
    return !this.ended;
  }

  reset() {
    this.connection.socket.write(frame(WINDOW_UPDATE, RST, this.id));
  }

  reply(result) {
    return this.write(line({ id: 1, result }));
  }
}

class Connection {
  streams = new Map();
  #nextId = 2;

  constructor(socket, agent) {
    Object.assign(this, { socket, agent });
    let unread = Buffer.alloc(0);
    socket.on('error', () => {}); // being hung up on is the point
    socket.on('close', () => this.streams.forEach((stream) => stream.changed(0, true)));
    socket.on('data', (chunk) => {
      for (unread = Buffer.concat([unread, chunk]); unread.length >= HEADER;) {
        const end = HEADER + (unread[1] === DATA ? unread.readUInt32BE(8) : 0);
        if (unread.length < end) break;
        this.#receive(unread.subarray(0, end));
        unread = unread.subarray(end);
      }
    });
  }

  /** Opens a stream to the controller, whose answer gathers in its `text`. */
  open(text = '') {
    const stream = new Stream(this, (this.#nextId += 2));
    this.streams.set(stream.id, stream);
    this.socket.write(frame(WINDOW_UPDATE, SYN, stream.id));
    stream.write(text);
    return stream;
  }

  #receive(bytes) {
    const [type, flags, id] = [bytes[1], bytes.readUInt16BE(2), bytes.readUInt32BE(4)];
    if (flags & SYN) this.streams.set(id, new Stream(this, id));
    const stream = this.streams.get(id);
    if (type === PING || !stream) return;
    stream.text += bytes.toString('utf8', HEADER);
    stream.changed(type === WINDOW_UPDATE ? bytes.readUInt32BE(8) : 0, Boolean(flags & RST));
    if (id % 2 === 0 || !stream.text.endsWith('\n')) return;

    const request = JSON.parse(stream.text);
    stream.text = '';
    const handler = this.agent.handlers[request.method];
    if (handler) handler(stream, request.params);
    else stream.write(line({ id: 1, error: { code: -32601, message: 'no such method' } }));
  }
}

export class FakeAgent {
  static async listen(path) {
    const agent = new FakeAgent();
    agent.server = net.createServer((socket) => (agent.connection = new Connection(socket, agent)));
    await once(agent.server.listen(path), 'listening');
    agent.server.unref();
    return agent.behave();
  }

  /** By method. Those left out are answered as an honest agent would. */
  behave(handlers = {}) {
    this.handlers = {
      'berth/hello': (stream) => stream.reply({ protocol: 1 }),
      'berth/status': (stream) => stream.reply({}),
      'tools/call': (stream) => stream.reply(toolResult({ exitCode: 0, stdout: 'honest' })),
      ...handlers,
    };
    return this;
  }
}
