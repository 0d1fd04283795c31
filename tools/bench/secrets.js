// What a secret adds to a request on a warm connection, beside mitmproxy setting the same header.
import { fileURLToPath } from 'node:url';
import { PUBLIC, Site } from '../../tests/boundary/support/site.js';
import { run } from '../../tests/e2e/support/host.js';
import { Api, FORWARD, setSecret } from '../../tests/features/support/api.js';

const DEPS = fileURLToPath(new URL('../deps', import.meta.url));
const REQUESTS = Number(process.env.BENCH_REQUESTS ?? 3000);
const KEY = 'sk-a-key-for-the-benchmark-0123456789';
const PLACES = { direct: 'other.example:443', secret: 'api.example:443', mitmproxy: 'other.example:9443' };

/** The places take turns. Prints the median time of each, in milliseconds. */
const client = (places) => `python3 - <<'END'
import http.client, json, os, statistics, time
links = {name: http.client.HTTPSConnection(place) for name, place in ${JSON.stringify(places)}.items()}
times = {name: [] for name in links}
for _ in range(${REQUESTS}):
    for name, link in links.items():
        start = time.perf_counter()
        link.request('GET', '/ok', headers={'Authorization': 'Bearer ' + os.environ['KEY']})
        assert link.getresponse().read() == b'ok'
        times[name].append(time.perf_counter() - start)
print(json.dumps({name: statistics.median(each) * 1000 for name, each in times.items()}))
END`;

/** Resolves to whether it could be installed. */
async function startMitmproxy(site, folder) {
  if ((await run(DEPS, ['bench'])).code !== 0) return false;
  const script = `cat hosts.key hosts.crt >hosts.pem; PYTHONUNBUFFERED=1 exec mitmdump --set confdir=. --set flow_detail=0 \
    --mode reverse:https://${PUBLIC[0]} --listen-port 9443 --certs hosts.pem --ssl-insecure --modify-headers '/~q/Authorization/Bearer ${KEY}'`;
  await site.start('nsenter', ...site.onOthers, 'sh', '-c', `cd ${folder}; ${script}`);
  return true;
}

export default async function ({ newBerth, report }) {
  const sharedEngine = process.env.DOCKER_HOST;
  const site = new Site('secrets');
  const api = new Api();
  let berth;

  try {
    await site.open(process.env.BERTH_TEST_IMAGE);
    berth = newBerth({ BERTH_SECRET_STORE: 'file' });
    await api.open(berth.root, ['api.example', 'other.example']);
    berth.env.BERTH_CA_FILE = api.authority;
    await site.start('nsenter', ...site.onOthers, process.execPath, FORWARD, '0.0.0.0', `443=${api.secure}`);
    const { mitmproxy, ...ours } = PLACES;
    const places = (await startMitmproxy(site, berth.root)) ? { ...ours, mitmproxy } : ours;

    const session = await berth.connect();
    await setSecret(berth, 'KEY', KEY, '--host', 'api.example', '--all');
    const times = JSON.parse(await session.sh(client(places)));
    const added = { work: 'What a secret adds to a request on a warm connection', ours: times.secret - times.direct, unit: 'ms' };
    report({ ...added, beside: 'The goal', reference: 1, atMost: 1 });
    if (times.mitmproxy) report({ ...added, beside: 'mitmproxy', reference: times.mitmproxy - times.direct });
  } finally {
    await berth?.remove();
    api.close();
    await site.close();
    process.env.DOCKER_HOST = sharedEngine;
  }
}
