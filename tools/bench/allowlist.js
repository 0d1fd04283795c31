// Traffic through an allow-list, beside the same workstation with `network: bridge`.
import { join } from 'node:path';
import { Site } from '../../tests/boundary/support/site.js';
import { output } from '../../tests/e2e/support/host.js';
import { compare } from './support/measure.js';

const BULK_MB = Number(process.env.BULK_MB ?? 500);
const NAME = 'bulk.test';
const [PLAIN_PORT, TLS_PORT] = [8080, 443];

// It sends BULK_MB for /bulk, and takes whatever is put.
const SERVER = `
import http.server, ssl, sys, threading
block = bytearray(1000000)
class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = 'HTTP/1.1'
    def log_message(self, *_): pass
    def answer(self, blocks):
        self.send_response(200)
        self.send_header('Content-Length', blocks * len(block))
        self.end_headers()
        for _ in range(blocks): self.wfile.write(block)
    def do_GET(self): self.answer(${BULK_MB} if self.path == '/bulk' else 0)
    def do_PUT(self):
        for _ in range(${BULK_MB}): self.rfile.readinto(block)
        self.answer(0)
plain, secure = (http.server.HTTPServer(('', port), Handler) for port in (${PLAIN_PORT}, ${TLS_PORT}))
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(sys.argv[1])
secure.socket = context.wrap_socket(secure.socket, server_side=True)
threading.Thread(target=plain.serve_forever).start()
print('ready', flush=True)
secure.serve_forever()`;

const CURL = 'curl --silent --fail --insecure --output /dev/null';

export default async function ({ newBerth, report }) {
  const sharedEngine = process.env.DOCKER_HOST;
  const site = new Site();
  let berth;

  try {
    await site.open(process.env.BERTH_TEST_IMAGE);
    berth = newBerth();
    const keys = join(berth.root, 'keys.pem');
    await output('openssl', ['req', '-x509', '-newkey', 'ed25519', '-nodes', '-subj', `/CN=${NAME}`, '-keyout', keys, '-out', keys]);
    await site.start('nsenter', ...site.onOthers, 'python3', '-c', SERVER, keys);
    const session = await berth.connect();
    for (const network of ['allowlist', 'bridge']) {
      await berth.json('workspace', 'create', network, '--network', network);
      await session.in(network).sh(`head -c ${BULK_MB}000000 /dev/zero >/dev/shm/bulk`);
    }
    await berth.json('network', 'allow', 'allowlist', NAME);

    for (const [work, script, atMost] of [
      [`Downloading ${BULK_MB} MB over TLS`, `${CURL} https://${NAME}/bulk`, 1.25],
      [`Uploading ${BULK_MB} MB over TLS`, `${CURL} --upload-file /dev/shm/bulk https://${NAME}/bulk`, 1.25],
      [`Downloading ${BULK_MB} MB over plain HTTP`, `${CURL} http://${NAME}:${PLAIN_PORT}/bulk`, 1.25],
      ['A request with a new curl, look-up and handshake', `${CURL} https://${NAME}/`],
    ]) {
      const inside = (name) => () => session.in(name).sh(script);
      const { ours, theirs } = await compare({ ours: inside('allowlist'), theirs: inside('bridge') }, { rounds: 9, each: 1 });
      report({ work, ours: ours.p50, beside: '`bridge`', reference: theirs.p50, unit: 'ms', atMost });
    }
  } finally {
    await berth?.remove();
    await site.close();
    process.env.DOCKER_HOST = sharedEngine;
  }
}
