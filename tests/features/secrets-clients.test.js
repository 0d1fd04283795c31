// Secrets with the default image's real clients. Their only way out is an owner's proxy, which some
// of them ask for and others know nothing of.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import test, { after } from 'node:test';
import { IMPORT_TINY_IMAGE, newBerth } from '../e2e/support/berth.js';
import { execute } from '../e2e/support/code.js';
import { GitHost, basic } from '../e2e/support/git-host.js';
import { Api, FORWARD, jsonRoute, setSecret } from './support/api.js';

const KEY = `ghp_${randomBytes(18).toString('hex')}`;
const URL = 'https://api.example';

const berth = newBerth({ BERTH_IMAGE: process.env.BERTH_TEST_FULL_IMAGE, BERTH_SECRET_STORE: 'file', EXECUTION_TIMEOUT: '280' });
const api = await new Api().open(berth.root, ['api.example']);
const forwarder = spawn('nsenter', [`--net=${process.env.BERTH_TEST_NETNS}`, process.execPath, FORWARD, '0.0.0.0', `0=${api.proxy}`], { stdio: ['pipe', 'pipe', 'inherit'] });
after(() => Promise.all([forwarder.stdin.end(), api.close()]));
const port = Number((await once(forwarder.stdout, 'data'))[0]);
fs.writeFileSync(join(berth.root, 'config.json'), JSON.stringify({ proxies: { default: { httpsProxy: `http://host.docker.internal:${port}` } } }));
Object.assign(berth.env, { DOCKER_CONFIG: berth.root, BERTH_CA_FILE: api.authority });

const session = await berth.connect();
for (const profile of ['workstation', 'hardened']) await session.finish('workspace_create', { name: profile, profile });
const workstation = session.in('workstation');

const SESSIONS = {
  python: `import os, urllib.request as web\nweb.urlopen(web.Request("${URL}/ok", headers={"Authorization": os.environ["KEY"]})).read()`,
  javascript: `await (await fetch("${URL}/ok", { headers: { Authorization: process.env.KEY } })).text()`,
  ruby: `require "net/http"\nNet::HTTP.get(URI("${URL}/ok"), "Authorization" => ENV["KEY"])`,
  ...Object.fromEntries(['bash', 'zsh', 'fish'].map((shell) => [shell, `curl -sS -H "Authorization: $KEY" ${URL}/ok`])),
};
const hardened = session.in('hardened');
for (const language of [...Object.keys(SESSIONS), 'java']) await execute(hardened, language, language === 'java' ? '1' : ' ');
await setSecret(berth, 'KEY', KEY, '--host', 'api.example', '--all');

/** Resolves to the value of `work`, which must make a request with that Authorization header. */
async function expectHeader(expected, work) {
  api.requests.length = 0;
  const value = await work();
  assert.equal(api.requests.at(-1)?.headers.authorization, expected, JSON.stringify(value));
  return value;
}

test('sessions that began before the first secret can use it, or say that they cannot', async () => {
  for (const [language, code] of Object.entries(SESSIONS)) await expectHeader(KEY, () => execute(hardened, language, code));
  assert.match((await execute(hardened, 'java', '1')).notes, /reset the session/);
  assert.deepEqual([...new Set(api.tunnels)], ['api.example:443']);
});

const JAVA = `import java.net.URI; import java.net.http.*;
class Get { public static void main(String[] args) throws Exception {
  var request = HttpRequest.newBuilder(URI.create("${URL}/ok")).header("Authorization", System.getenv("KEY")).build();
  System.out.print(HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).body());
} }`;

for (const profile of ['workstation', 'hardened']) {
  test(`${profile}: curl, Node, Python's requests, pip and Java`, async () => {
    const where = session.in(profile);
    await where.call('file_write', { path: 'Get.java', content: JAVA });
    for (const command of [
      `curl -sS -H "Authorization: $KEY" ${URL}/ok`,
      `node -e 'fetch("${URL}/ok", { headers: { Authorization: process.env.KEY } }).then((reply) => reply.text()).then(console.log)'`,
      `python3 -c 'import os; from pip._vendor import requests; print(requests.get("${URL}/ok", headers={"Authorization": os.environ["KEY"]}).text)'`,
      'java -XX:TieredStopAtLevel=1 Get.java',
    ]) {
      assert.equal(await expectHeader(KEY, () => where.sh(command)), 'ok');
    }
    api.routes.simple = (_, response) => response.setHeader('Content-Type', 'text/html').end('<a href="/private-1.2.tar.gz">private-1.2.tar.gz</a>');
    const pip = `pip index versions --disable-pip-version-check -i "https://__token__:$KEY@api.example/simple" private`;
    assert.match(await expectHeader(`Basic ${basic(KEY, '__token__')}`, () => where.sh(pip)), /private \(1\.2\)/);
  });
}

test('a WebSocket works, and its messages are masked', async () => {
  const talk = `node -e '
const socket = new WebSocket("wss://api.example/talk", { headers: { Authorization: process.env.KEY } });
const words = ["one", "two"];
socket.onopen = () => socket.send(words.shift());
socket.onmessage = ({ data }) => (console.log(data), words.length ? socket.send(words.shift()) : socket.close());'`;
  const stars = '*'.repeat(KEY.length);
  assert.equal(await expectHeader(KEY, () => workstation.sh(talk)), `one ${stars}\ntwo ${stars}`);
});

test("a step of BuildKit's trusts what the workstation does", async () => {
  const [sum] = (await workstation.sh('sha256sum $SSL_CERT_FILE')).split(' ');
  await workstation.sh(`${IMPORT_TINY_IMAGE} && printf 'FROM tiny\\nRUN sha256sum $SSL_CERT_FILE | grep ${sum}' | docker buildx build -`);
});

test('git and git-lfs push and clone, and gh opens a pull request', async () => {
  const host = await GitHost.start(KEY);
  await host.create('acme/shop');
  await host.commit('acme/shop', { README: 'shop' });

  const objects = new Map();
  const batch = jsonRoute(({ operation, objects: asked }) => ({
    objects: asked.map((object) => ({ ...object, actions: { [operation]: { href: `${URL}/objects/${object.oid}` } } })),
  }), 'application/vnd.git-lfs+json');
  api.routes.objects = async (request, response) => {
    if (request.method === 'PUT') objects.set(request.url, await buffer(request));
    response.end(request.method === 'PUT' ? '' : objects.get(request.url));
  };
  api.routes.acme = (request, response) => {
    const { method, headers, url } = request;
    if (!url.includes('/info/lfs/')) return request.pipe(http.request(host.origin + url, { method, headers }, (reply) => reply.pipe(response.writeHead(reply.statusCode, reply.headers))));
    if (headers.authorization !== `Basic ${basic(KEY)}`) return response.writeHead(401, { 'LFS-Authenticate': 'Basic' }).end();
    return url.endsWith('/batch') ? batch(request, response) : response.writeHead(404).end();
  };

  const remote = '"https://x-access-token:$KEY@api.example/acme/shop.git"';
  const [sum] = (await workstation.sh(`set -e; exec 3>&1 >&2; git lfs install --skip-repo; git clone ${remote} shop; cd shop; git switch -c feature
    git lfs track '*.bin'; head -c 2M /dev/urandom >large.bin; git add .; git -c user.name=A -c user.email=a@example.invalid commit -m Large
    git push -u origin feature; git clone -b feature ${remote} ../again; sha256sum ../again/large.bin >&3`)).split(' ');
  assert.equal(createHash('sha256').update(objects.get(`/objects/${sum}`)).digest('hex'), sum);

  const created = [];
  const repository = { id: 'R', name: 'shop', owner: { login: 'acme' }, defaultBranchRef: { name: 'main' }, viewerPermission: 'WRITE', pullRequests: { nodes: [] } };
  api.routes.api = jsonRoute(({ query, variables }) => {
    if (query.includes('createPullRequest')) return created.push(variables.input) && { data: { createPullRequest: { pullRequest: { id: 'P', url: `${URL}/acme/shop/pull/1` } } } };
    return { data: query.includes('__type') ? {} : { repository } };
  });
  await setSecret(berth, 'GH_ENTERPRISE_TOKEN', KEY, '--host', 'api.example', '--workspace', 'workstation');
  const create = 'cd shop; GH_HOST=api.example gh pr create --head feature --title Large --body Please';
  assert.equal(await expectHeader(`token ${KEY}`, () => workstation.sh(create)), `${URL}/acme/shop/pull/1`);
  assert.deepEqual(created.map(({ title, headRefName }) => [title, headRefName]), [['Large', 'feature']]);
});
