// A proxy in front of the real engine, for the replies that the real one cannot be made to give.
import { once } from 'node:events';
import http from 'node:http';
import net from 'node:net';
import { pipeline } from 'node:stream';
import { text } from 'node:stream/consumers';

const socketPath = process.env.DOCKER_HOST.replace('unix://', '');

export function sendJson(response, status, body) {
  response.writeHead(status, { 'Content-Type': 'application/json' }).end(JSON.stringify(body));
}

/**
 * An engine that offers API versions 1.`min` to 1.`max` and, like a real one, refuses the rest.
 * `intercept` may answer a request itself. Resolves to the versions that were asked for.
 */
export async function proxyEngine(t, address, { min = 24, max = 45, components, intercept } = {}) {
  const used = new Set();
  const accepts = ({ url }) => {
    const version = Number(/^\/v1\.(\d+)\//.exec(url)?.[1]);
    used.add(version);
    return version >= min && version <= max;
  };
  const server = http.createServer((request, response) => {
    const { url: path, method, headers } = request;
    if (path === '/version') {
      sendJson(response, 200, { ApiVersion: `1.${max}`, MinAPIVersion: `1.${min}`, Components: components });
    } else if (path !== '/_ping' && !accepts(request)) {
      sendJson(response, 400, { message: 'that client version is not supported' });
    } else if (!intercept?.(request, response)) {
      const upstream = http.request({ socketPath, path, method, headers }, (reply) =>
        pipeline(reply, response.writeHead(reply.statusCode, reply.headers), () => {}),
      );
      pipeline(request, upstream, () => {});
    }
  });
  server.on('upgrade', (request, client, rest) => {
    if (!accepts(request)) return void client.end('HTTP/1.1 400 Bad Request\r\n\r\nnot supported');
    const upstream = net.connect(socketPath);
    const headers = Object.entries(request.headers).map(([name, value]) => `${name}: ${value}\r\n`);
    upstream.write(`POST ${request.url} HTTP/1.1\r\n${headers.join('')}\r\n${rest}`);
    pipeline(client, upstream, client, () => {});
  });
  await once(server.listen(address), 'listening');
  t.after(() => server.close().closeAllConnections());
  return { used, server };
}

/** Makes a request of the real engine, with a body that `intercept` has changed or none. */
export async function askEngine({ method, url: path }, body) {
  const headers = { 'Content-Type': 'application/json' };
  const request = http.request({ socketPath, path, method, headers }).end(JSON.stringify(body));
  const [reply] = await once(request, 'response');
  return { status: reply.statusCode, body: JSON.parse((await text(reply)) || 'null') };
}
