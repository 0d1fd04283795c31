// An MCP server over HTTP that does nothing, for what the client alone costs. It prints its port.
import { createServer } from 'node:net';

const RESULTS = {
  initialize: ({ protocolVersion }) => ({ protocolVersion, capabilities: { tools: {} }, serverInfo: { name: 'empty', version: '1' } }),
  'tools/call': () => ({ content: [{ type: 'text', text: '{"exitCode":0}' }] }),
};

function answer(body) {
  const { id, method, params } = JSON.parse(body || '{}');
  const text = RESULTS[method] ? JSON.stringify({ jsonrpc: '2.0', id, result: RESULTS[method](params) }) : '';
  const status = text ? '200 OK' : method ? '202 Accepted' : '405 Method Not Allowed';
  return `HTTP/1.1 ${status}\r\nContent-Type: application/json\r\nContent-Length: ${text.length}\r\n\r\n${text}`;
}

// Node's own HTTP server would add a cost of its own.
const server = createServer({ noDelay: true }, (socket) => {
  let request = '';
  socket.on('error', () => {}).on('data', (bytes) => {
    const [head, body] = (request += bytes).split('\r\n\r\n');
    if (body?.length !== Number(/^content-length: (\d+)/im.exec(head)?.[1] ?? 0)) return;
    request = '';
    socket.write(answer(body));
  });
});
server.listen(0, '127.0.0.1', () => console.log(server.address().port));
process.stdin.on('end', process.exit).resume();
