// Traffic through the fence, beside a privileged workstation's, to a host that no rule but the last matches.
import { PUBLIC, Site } from '../../tests/boundary/support/site.js';
import { compare } from './support/measure.js';

const BULK_MB = 500;
const PORT = 82;

// It is asked for a byte to send BULK_MB, and for another to take them.
const SERVER = `
import socket
block = bytearray(1000000)
with socket.create_server(('${PUBLIC[0]}', ${PORT})) as listener:
    print('ready', flush=True)
    while True:
        with listener.accept()[0] as link:
            if link.recv(1) == b'd':
                for _ in range(${BULK_MB}): link.sendall(block)
            else:
                while link.recv_into(block): pass`;

const client = (way, work) => `python3 -SIc "
import socket
block = bytearray(1000000)
link = socket.create_connection(('${PUBLIC[0]}', ${PORT}))
link.send(b'${way}')
${work}
link.shutdown(socket.SHUT_WR)
while link.recv_into(block): pass"`;

export default async function ({ newBerth, report }) {
  const sharedEngine = process.env.DOCKER_HOST;
  const site = new Site();
  let berth;

  try {
    await site.open(process.env.BERTH_TEST_IMAGE);
    await site.start('nsenter', ...site.onOthers, 'python3', '-c', SERVER);
    berth = newBerth();
    const session = await berth.connect();
    for (const profile of ['workstation', 'privileged']) await berth.json('workspace', 'create', profile, '--profile', profile);

    for (const [work, script] of [
      [`Downloading ${BULK_MB} MB`, client('d', '')],
      [`Uploading ${BULK_MB} MB`, client('u', `for _ in range(${BULK_MB}): link.sendall(block)`)],
    ]) {
      const inside = (name) => () => session.in(name).sh(script);
      const { ours, theirs } = await compare({ ours: inside('workstation'), theirs: inside('privileged') }, { rounds: 9, each: 1 });
      report({ work, ours: ours.p50, beside: '`privileged`', reference: theirs.p50, unit: 'ms', atMost: 1.25 });
    }
  } finally {
    await berth?.remove();
    await site.close();
    process.env.DOCKER_HOST = sharedEngine;
  }
}
