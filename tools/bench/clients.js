// A call with a client's own token, beside the master token; and a download, beside a plain file server.
import { once } from 'node:events';
import { createReadStream } from 'node:fs';
import { createServer } from 'node:http';
import { Session } from '../../tests/e2e/support/session.js';
import { compare } from './support/measure.js';

const CLIENTS = Number(process.env.BENCH_CLIENTS ?? 256);
const FILE_MB = Number(process.env.BENCH_FILE_MB ?? 256);

const download = (url) => async () => (await fetch(url)).body.pipeTo(new WritableStream());

export default async function ({ newBerth, report }) {
  const berth = newBerth();
  const master = await berth.connect();
  await master.sh(`head -c ${FILE_MB}MB /dev/urandom >large`);
  let token;
  for (let i = 0; i < CLIENTS; i++) token = await berth.output('token', 'create', `client-${i}`, '--workspace', 'default');
  const client = await Session.connect({ url: `${berth.endpoint}/${token}` });
  berth.sessions.push(client);
  const calls = await compare({ client: () => client.exec('true'), master: () => master.exec('true') });
  report({ work: `A command, as the last of ${CLIENTS} clients`, ours: calls.client.p50, beside: 'the master token', reference: calls.master.p50, unit: 'ms' });

  const { link, files } = await client.finish('file_export', { path: 'large' });
  const server = createServer((request, response) => createReadStream(files[0]).pipe(response));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  try {
    const { ours, plain } = await compare({ ours: download(link), plain: download(`http://127.0.0.1:${server.address().port}`) }, { rounds: 5, each: 1 });
    report({ work: `Downloading ${FILE_MB} MB by a link`, ours: ours.p50, beside: "Node's file server", reference: plain.p50, unit: 'ms' });
  } finally {
    server.close().closeAllConnections();
  }
}
