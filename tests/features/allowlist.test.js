// Allow-lists, on an engine with no uplink. The test's servers answer to every name and address, so
// whatever is refused was refused by Berth, and they note all that reaches them.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { join } from 'node:path';
import test, { after } from 'node:test';
import { fileURLToPath } from 'node:url';
import { LOCAL, PUBLIC, RESOLVER, Site } from '../boundary/support/site.js';
import { Berth, IMPORT_TINY_IMAGE } from '../e2e/support/berth.js';
import { docker, output, until } from '../e2e/support/host.js';
import { procFile } from '../e2e/support/processes.js';

const site = new Site('allowlist');
const berth = new Berth();
after(() => berth.close().finally(() => site.close()));

const served = join(berth.root, 'internet');
const dockerConfig = join(berth.root, 'docker');
const shell = (script) => output('bash', ['-ec', script], { cwd: served });
for (const folder of [join(served, 'files'), dockerConfig, berth.dataDir]) fs.mkdirSync(folder, { recursive: true, mode: 0o700 });

// Only Node, Java, npm and pip are wanted of the full image, which would take minutes to copy to the site.
const pack = (paths, file) => shell(`docker run --rm --network none --entrypoint sh ${process.env.BERTH_TEST_FULL_IMAGE} -c 'cd / && tar -c ${paths}' >${file}`);
const NODE = 'opt/node/bin/node opt/node/lib/*.so*';
const runtimes = Promise.all([
  pack(`${NODE} usr/lib/jvm etc/java-*`, 'runtimes.tar'),
  pack(`${NODE} opt/node/bin/npm opt/node/lib/node_modules/npm usr/local/bin/node usr/local/bin/npm usr/bin/pip usr/lib/python3/dist-packages/pip`, 'managers.tar'),
]);
await shell(`touch seen
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test -keyout key.pem -out cert.pem \
    -addext 'subjectAltName=DNS:good.test,DNS:*.good.test,DNS:other.test' 2>/dev/null
  git init -q source && git -C source -c user.name=t -c user.email=t@example.invalid commit -qm first --allow-empty
  git clone -q --bare source files/repo.git && git -C files/repo.git update-server-info`);
await site.open(process.env.BERTH_TEST_IMAGE, [fileURLToPath(new URL('support/internet.js', import.meta.url)), served]);
await runtimes;

Object.assign(berth.env, { DOCKER_HOST: site.engine.host, DOCKER_CONFIG: dockerConfig, BERTH_CA_FILE: join(served, 'cert.pem') });
let session = await berth.connect();
const statuses = {};
for (const profile of ['workstation', 'hardened']) {
  statuses[profile] = await session.finish('workspace_create', { name: profile, profile, network: 'allowlist' });
}

const seen = () => fs.readFileSync(join(served, 'seen'), 'latin1');
const settings = (text) => fs.writeFileSync(join(berth.dataDir, 'berth.env'), `${text}\n`);
const python = (code) => `python3 - <<'END'\nimport socket, ssl\nsocket.setdefaulttimeout(60)\n${code}\nEND`;
const containerOf = (name) => `berth-${statuses[name].workspace.id.slice(0, 13)}-1`;

/** Sends each text in turn on one connection, and prints what comes back, or "cut". */
const talk = (host, port, ...texts) =>
  python(`s = socket.create_connection(('${host}', ${port}))
for text in ${JSON.stringify(texts)}:
    try:
        s.sendall(text.encode('latin1'))
        print(s.recv(65536).decode('latin1').strip().split('\\n')[-1].strip() or 'cut')
    except ConnectionError:
        print('cut')`);
const get = (host, more = '', path = '/') => `GET ${path} HTTP/1.1\r\nHost: ${host}\r\n${more}\r\n`;

/** The ids of the processes of the site's name filters. Each has a parent and a child. */
const filters = () => site.engine.processesInside().filter(({ pid }) => /^Uid:\s+65533\s/m.test(procFile(pid, 'status'))).map(({ pid }) => pid);

for (const name of ['workstation', 'hardened']) {
  const sh = (command) => session.in(name).sh(command);
  const network = (verb, ...targets) => berth.json('network', verb, name, ...targets);

  async function refused(command, words) {
    const run = await session.in(name).exec(command, { wait_seconds: 280 });
    assert.match(run.refused ?? JSON.stringify(run), words, command);
    return run;
  }

  test(`${name}: nothing is reached until the command in the result is run`, async () => {
    assert.match(await berth.output('network', 'ls', name), /allow-list is empty/);
    const run = await refused('curl -sS https://good.test', /^Berth refused good\.test: only what is on the allow-list is open\./);
    assert.match(run.stderr, /Could not resolve host/);
    const [, command] = /`(berth network allow .*)`/.exec(run.refused);
    await output('sh', ['-c', command.replace('berth', berth.program)], { env: berth.env });

    const again = await session.in(name).exec('curl -sS https://good.test http://GOOD.test https://good.test:8443');
    assert.deepEqual([again.stdout, again.refused], ['hello good.test\nhello GOOD.test\nhello good.test:8443\n', undefined]);
    await refused('curl https://www.good.test', /refused www\.good\.test:/);
    await network('allow', '*.good.test:443');
    assert.equal(await sh('curl -sS https://www.good.test https://six.good.test'), 'hello www.good.test\nhello six.good.test');
    await refused('curl https://www.good.test:8443', /allow \w+ www\.good\.test:8443`/);
    await refused('curl https://notgood.test', /refused notgood\.test:/);
    await refused('curl https://missing.good.test', /^The name server has no address for missing\.good\.test\.$/);
  });

  test(`${name}: a bare address is closed, over IPv4 and IPv6, and so is QUIC`, async () => {
    await refused(`! curl --resolve good.test:443:${PUBLIC[0]} https://good.test`, /refused 198\.51\.100\.9:443:/);
    await refused(`curl http://[${PUBLIC[3]}]`, /refused \[2001:db8:9::9\]:80:/);
    const datagram = (host) => python(`s = socket.socket(type=socket.SOCK_DGRAM)\ns.connect(('${host}', 443))\ns.send(b'x')\ns.recv(9)`);
    await refused(datagram(PUBLIC[0]), /refused 198\.51\.100\.9:443:/);
    await refused(datagram('good.test'), /passes only TCP by name/);
    assert.doesNotMatch(seen(), /datagram/);
  });

  test(`${name}: an allowed address serves no other name`, async () => {
    await refused('curl --connect-to other.test:443:good.test:443 https://other.test', /refused other\.test:/);
    assert.match((await refused('curl -s -H "Host: other.test" http://good.test', /refused other\.test:/)).stdout, /not on the allow-list/);
    await refused('curl -L "https://good.test/?to=https://elsewhere.test/"', /refused elsewhere\.test:/);
    await refused(python("ssl._create_unverified_context().wrap_socket(socket.create_connection(('good.test', 443)))"), /Only TLS and HTTP\/1 that name their host/);
    const later = await refused(talk('good.test', 80, get('good.test'), get('good.test'), get('other.test')), /refused other\.test:/);
    assert.equal(later.stdout, 'hello good.test\nhello good.test\ncut\n');

    const hidden = get('other.test');
    for (const text of [
      get('good.test', 'Host: other.test\r\n'),
      get('good.test', '', 'http://other.test/'),
      get('good.test', `Content-Length: ${hidden.length + 5}\r\nTransfer-Encoding: chunked\r\n`) + `0\r\n\r\n${hidden}`,
      get('good.test', 'Transfer-Encoding: chunked\r\n') + `0\r\n\r\n${hidden}`,
      `\r\n${hidden}`,
      'PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n',
    ]) {
      await refused(talk('good.test', 80, text, ''), /Berth refused|Only TLS and HTTP/);
    }
    await refused(talk('good.test', 80, get('good.test', 'Connection: Upgrade\r\nUpgrade: websocket\r\n', '/no'), hidden), /refused other\.test:/);
    assert.equal(await sh('curl -sS --http2 http://good.test'), 'hello good.test');
    assert.doesNotMatch(seen(), /other\.test|upgrade h2c/);
  });

  test(`${name}: uploads and WebSockets pass, and other protocols on a port that is named`, async () => {
    const upload = 'head -c 3000000 /dev/zero >/tmp/up; curl -sS --data-binary @/tmp/up http://good.test https://good.test http://good.test';
    assert.equal(await sh(`${upload} --next -sS -H "Transfer-Encoding: chunked" --data-binary @/tmp/up http://good.test http://good.test`), Array(5).fill('hello good.test 3000000').join('\n'));
    const echo = python(`s = socket.create_connection(('good.test', 80)).makefile('rwb', 0)
s.write(b${JSON.stringify(get('good.test', 'Connection: Upgrade\r\nUpgrade: websocket\r\n'))})
status, _ = s.readline(), s.readline()
s.write(b'\\x81frame\\n')
print(status.split()[1], s.readline())`);
    assert.equal(await sh(echo), "b'101' b'\\x81frame\\n'");

    await refused(talk('good.test', 22, 'SSH-2.0-x\r\n'), /allow \w+ good\.test:22`/);
    await network('allow', 'good.test:22');
    assert.equal(await sh(talk('good.test', 22, '', 'anything')), 'greetings\nanything');
  });

  test(`${name}: no query leaves for a name that is not listed`, async () => {
    const ask = (server, host, port = 53) => `ask('${server}', ${port}, '${host}')`;
    const run = await refused(
      `getent hosts leak1.other.test; RES_OPTIONS=use-vc getent hosts leak2.other.test; ${python(`
def ask(server, port, host):
    s = socket.socket(type=socket.SOCK_DGRAM)
    s.connect((server, port))
    labels = b''.join(bytes([len(each)]) + each.encode() for each in host.split('.'))
    try:
        s.send(bytes([1, 2, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0]) + labels + bytes([0, 0, 16, 0, 1]) + b'leak3')
        print(s.recv(512).endswith(b'hello'))
    except OSError:
        print('closed')
own = open('/etc/resolv.conf').read().split('nameserver')[1].split()[0]
ask(own, 53, 'leak4.other.test')
ask(own, 53, 'GOOD.test')
${ask(RESOLVER, 'leak5.other.test')}
${ask(PUBLIC[0], 'leak6.other.test')}
for row in open('/proc/net/udp'):
    if '0B00007F:' in row: ask('127.0.0.11', int(row.split()[1][9:], 16), 'leak7.other.test')`)}`,
      /refused leak1\.other\.test, leak2\.other\.test, leak4\.other\.test and more/,
    );
    assert.equal(run.stdout, `False\nTrue\nclosed\nclosed\n${name === 'hardened' ? 'closed\n' : ''}`);
    assert.doesNotMatch(seen(), /leak|query GOOD/);
  });

  test(`${name}: a name opens no local address`, async () => {
    await refused('curl https://local.good.test', /allow \w+ 10\.9\.9\.9:443`\. local\.good\.test has the address 10\.9\.9\.9, which is closed\.$/);
    await refused('curl https://loop.good.test', /^loop\.good\.test has the address 127\.0\.0\.1, which is closed\.$/);
    await network('allow', `${LOCAL[0]}:443`);
    assert.equal(await sh('curl -sS https://local.good.test'), 'hello local.good.test');
    await network('deny', `${LOCAL[0]}:443`);
  });

  test(`${name}: denying a name cuts its connections, and no other`, async () => {
    await network('allow', 'good.test:22', 'cut.test:22');
    const { jobId } = await session.in(name).exec(
      python(`import os
kept, cut = socket.create_connection(('good.test', 22)), socket.create_connection(('cut.test', 22))
kept.recv(99), cut.recv(99)
os.mkfifo('/tmp/go')
open('/tmp/go').read()
kept.send(b'kept')
print(kept.recv(99).decode())
cut.recv(99)`),
      { wait_seconds: 0 },
    );
    await sh('until [ -p /tmp/go ]; do sleep 0.05; done');
    assert.match((await berth.cli(['network', 'deny', name, 'www.good.test:443'])).stderr, /would stay open, since \*\.good\.test:443 is allowed/);
    await network('allow', 'cut.test');
    await network('deny', 'cut.test:22');
    await sh('echo >/tmp/go');
    const { stdout, stderr } = await session.finish('job_wait', { job_id: jobId });
    assert.equal(stdout, 'kept\n');
    assert.match(stderr, /Connection reset/);
  });

  test(`${name}: the log counts what was reached and refused, and outlasts a stop`, async () => {
    const count = async (host, port, outcome) =>
      (await network('log')).hosts.find((each) => each.host === host && each.port === port && each.outcome === outcome)?.count;
    const visit = `curl -s https://log.good.test; curl -s https://log.other.test; curl -s http://${PUBLIC[1]}; true`;
    await sh(`${visit}; ${visit}`);
    assert.equal(await count('log.good.test', 443, 'reached'), 2);
    await sh(visit);
    await session.in(name).finish('workspace_stop');
    assert.deepEqual([await count('log.good.test', 443, 'reached'), await count('log.other.test', null, 'refused'), await count(PUBLIC[1], 80, 'refused')], [3, 3, 3]);
    assert.match(await berth.output('network', 'log', name), /^missing\.good\.test +443 +failed +1 +20\d\d-/m);
    assert.equal(await sh('curl -sS https://good.test'), 'hello good.test');
  });
}

test('git, Node, Python, Java, a nested container and an image build obey, with no proxy variable', async () => {
  const workstation = session.in('workstation');
  await output('mv', [join(served, 'runtimes.tar'), join(berth.dataDir, 'workspaces', statuses.workstation.workspace.id, 'home')]);
  await workstation.sh(`! env | grep -i _proxy && tar -C / -xf ~/runtimes.tar && ${IMPORT_TINY_IMAGE} && cat >/tmp/Get.java <<'END'
import java.net.*;
import java.net.http.*;
class Get {
  public static void main(String[] urls) throws Exception {
    for (String url : urls)
      System.out.print(HttpClient.newHttpClient().send(HttpRequest.newBuilder(URI.create(url)).build(), HttpResponse.BodyHandlers.ofString()).body());
  }
}
END`);
  fs.copyFileSync(join(served, 'cert.pem'), join(berth.dataDir, 'workspaces', statuses.workstation.workspace.id, 'repo/cert.pem'));
  const java = '/usr/lib/jvm/default-java/bin';
  await workstation.sh(`${java}/keytool -importcert -noprompt -file cert.pem -keystore /tmp/trusted -storepass secret 2>&1`);

  for (const client of [
    (host) => `rm -rf /tmp/clone; git clone -q https://${host}/repo.git /tmp/clone && echo hello ${host}`,
    (host) => `NODE_EXTRA_CA_CERTS=cert.pem /opt/node/bin/node -e 'fetch("https://${host}").then((r) => r.text()).then(console.log)'`,
    (host) => `python3 -c 'import urllib.request as u; print(u.urlopen("https://${host}").read().decode())'`,
    (host) => `${java}/java -Djavax.net.ssl.trustStore=/tmp/trusted -Djavax.net.ssl.trustStorePassword=secret /tmp/Get.java https://${host} http://${host}`,
    (host) => `docker run --rm --privileged tiny wget -qO- http://${host}`,
    (host) => `printf 'FROM tiny\\nRUN wget -qO- http://${host}\\n' | docker build --no-cache - 2>&1`,
  ]) {
    assert.match(await workstation.sh(client('good.test')), /^hello good\.test$/m);
    const run = await workstation.exec(client('other.test'), { wait_seconds: 280 });
    assert.notEqual(run.exitCode, 0);
    assert.match(run.refused, /refused other\.test:/, client('other.test'));
  }
});

test('a filter that is killed comes back by itself, with the same rules', async () => {
  for (const name of ['workstation', 'hardened']) await berth.json('network', 'allow', name, 'back.test');
  const all = filters().map(Number);
  const children = all.filter((pid) => all.includes(Number(/^PPid:\s+(\d+)/m.exec(procFile(pid, 'status'))[1])));
  assert.equal(children.length, 2);
  for (const pid of children) process.kill(pid, 'SIGKILL');
  await until(() => !filters().some((pid) => children.includes(Number(pid))));

  for (const name of ['workstation', 'hardened']) {
    await until(async () => (await session.in(name).exec('curl -s http://back.test')).stdout === 'hello back.test\n');
    assert.match((await session.in(name).exec('curl http://other.test')).refused, /refused other\.test:/);
  }
});

test("a hardened one's queries are not taken for the filter's, nor the filter's for its", async () => {
  const visits = () => session.in('hardened').sh('for i in $(seq 60); do curl -sS http://back.test; done | uniq -c');
  assert.equal(await visits(), '60 hello back.test');
  await session.in('hardened').sh(python(`for _ in range(5000):
    with socket.socket(type=socket.SOCK_DGRAM) as s: s.sendto(b'', ('127.0.0.11', 53))`));
  assert.equal(await visits(), '60 hello back.test');
});

test('root inside cannot lift it, and the filter has no privilege and no files', async () => {
  const run = await session.in('workstation').exec(`for table in filter nat raw mangle; do iptables -t $table -F; done
    echo nameserver ${RESOLVER} >/etc/resolv.conf; echo ${PUBLIC[0]} good.test >>/etc/hosts
    getent hosts leak.other.test; curl https://good.test; curl -x 192.0.0.5:61054 https://other.test; ! pgrep berth-filter`);
  assert.equal(run.exitCode, 0);
  assert.match(run.refused, /refused other\.test, 10\.0\.2\.3:53, 198\.51\.100\.9:443:/);
  assert.doesNotMatch(seen(), /leak|other\.test/);

  assert.equal(filters().length, 4);
  for (const pid of filters()) assert.match(procFile(pid, 'status'), /^CapPrm:\s+0+$[^]*^NoNewPrivs:\s+1$/m);
  const outside = filters().find((pid) => procFile(pid, 'cmdline').includes('outside'));
  assert.equal(await output('find', [`/proc/${outside}/root/`, '-type', 'f', '-printf', '%P\n']), 'etc/resolv.conf');
  await session.in('workstation').finish('workspace_stop');
});

test('it holds while the controller is down, and a container started by hand resolves nothing', async () => {
  await berth.output('stop');
  const inside = (name, script) => docker('exec', containerOf(name), '/bin/sh', '-c', script);
  assert.equal(await inside('hardened', 'curl -s http://other.test; curl -s http://good.test'), 'hello good.test');
  await docker('start', containerOf('workstation'));
  const program = await docker('inspect', '--format={{.Path}}', containerOf('workstation'));
  await docker('exec', containerOf('workstation'), program, 'enter', 'sh', '-c', '! getent hosts leak.good.test');
  assert.doesNotMatch(seen(), /leak/);

  session = await (await berth.restart()).connect();
  await session.in('workstation').sh('true');
  await berth.output('stop');
  assert.equal(await inside('workstation', 'curl -s http://other.test; curl -s http://good.test'), 'hello good.test');
  session = await (await berth.restart()).connect();
});

test('a name is taken out of BERTH_ALLOW for a workstation that has broken its agent, too', async () => {
  const program = await docker('inspect', '--format={{.Path}}', containerOf('workstation'));
  const inside = (script) => docker('exec', containerOf('workstation'), program, 'enter', 'sh', '-c', script);
  const fetched = () => inside('curl -s http://wide.test || echo closed');
  settings('BERTH_ALLOW=wide.test');
  await session.in('workstation').sh('cd /run/berth && mv agent.sock kept && ln -s agent.sock agent.sock');
  await berth.output('stop');
  session = await (await berth.restart()).connect();
  await session.in('workstation').raw('workspace_status');
  assert.equal(await fetched(), 'hello wide.test');

  settings('');
  await berth.output('call', 'controller_status');
  await until(async () => (await fetched()) === 'closed');
  await inside('cd /run/berth && mv kept agent.sock');
});

test('deny says what BERTH_ALLOW or another target keeps open', async () => {
  const deny = (...targets) => berth.cli(['network', 'deny', 'hardened', ...targets]);
  const reached = () => session.in('hardened').sh('for name in own all; do curl -s http://$name.deny.test; done; true');
  await berth.json('network', 'allow', 'hardened', 'own.deny.test');

  settings('BERTH_ALLOW=*.deny.test');
  assert.match((await deny('own.deny.test')).stderr, /nothing was denied: own\.deny\.test would stay open, since \*\.deny\.test is allowed; take that out of BERTH_ALLOW/);
  settings('BERTH_ALLOW=all.deny.test');
  assert.equal(await reached(), 'hello own.deny.test\nhello all.deny.test');
  assert.match((await deny('*.deny.test')).stdout, /^Part of \*\.deny\.test stays open, since all\.deny\.test is allowed; take that out of BERTH_ALLOW\.$/m);
  assert.equal(await reached(), 'hello all.deny.test');
  assert.match((await deny('*.deny.test')).stderr, /nothing was denied: part of \*\.deny\.test would stay open, since all\.deny\.test/);

  settings('BERTH_ALLOW=*.deny.test:8443');
  await berth.json('network', 'allow', 'hardened', 'own.deny.test', 'all.deny.test:80');
  assert.match((await deny('own.deny.test')).stdout, /stays open, since \*\.deny\.test:8443 is allowed/);
  await berth.json('network', 'allow', 'hardened', '*.deny.test:80');
  assert.equal((await berth.json('network', 'deny', 'hardened', 'all.deny.test:80', '*.deny.test:80')).note, undefined);
  assert.equal(await reached(), '');
  settings('');
});

test('saving BERTH_ALLOW without a name, or removing the file, cuts its connections, though no call follows', async () => {
  const hold = python("s = socket.create_connection(('saved.test', 22))\ns.settimeout(None)\nopen('held', 'wb').write(s.recv(99))\ns.recv(99)");
  const has = (name) => fs.existsSync(join(berth.dataDir, 'workspaces', statuses.workstation.workspace.id, 'repo', name));
  for (const withdraw of [() => settings(''), () => fs.rmSync(join(berth.dataDir, 'berth.env'))]) {
    settings('BERTH_ALLOW=saved.test:22');
    await session.in('workstation').sh('rm -f held cut');
    await session.in('workstation').exec(`${hold}\ntouch cut`, { wait_seconds: 0 });
    await until(() => has('held'));
    assert.ok(!has('cut'));
    withdraw();
    await until(() => has('cut'));
  }
});

test('a task has the names in BERTH_ALLOW, and no tool can ask for more than BERTH_NETWORK', async () => {
  settings('BERTH_ALLOW=task.good.test\nBERTH_NETWORK=allowlist');
  const task = await session.finish('task_run', { network: 'allowlist', command: 'curl -s https://task.good.test https://good.test' });
  assert.equal(task.stdout, 'hello task.good.test\n');
  assert.match(task.refused, /BERTH_ALLOW `good\.test`/);
  assert.match(await session.refusal('task_run', { network: 'bridge', command: 'true' }), /allows only "allowlist" or "none"/);
  assert.match(await session.refusal('workspace_create', { name: 'wider', network: 'bridge' }), /allows only "allowlist" or "none"/);
  settings('');
});

test('with no fence an allow-list is refused, and with no allow-list nothing runs for names', async () => {
  const { stderr } = await berth.cli(['workspace', 'create', 'open', '--profile', 'privileged', '--network', 'allowlist']);
  assert.match(stderr, /an allow-list needs the fence, and with the profile privileged it has none/);

  for (const name of ['workstation', 'hardened']) await berth.json('workspace', 'set', name, '--network', 'bridge');
  assert.match(await berth.output('network', 'allow', 'hardened', 'local.good.test'), /reaches every public name already/);
  for (const name of ['workstation', 'hardened']) {
    assert.equal(await session.in(name).sh('curl -s https://local.good.test; curl -s https://other.test'), 'hello other.test');
  }
  await until(() => filters().length === 0);
  assert.doesNotMatch(await docker('ps', '--all', '--format={{.Names}}'), /filter/);
  assert.match(await berth.output('network', 'log', 'hardened'), /counted only under an allow-list/);
  fs.writeFileSync(join(served, 'seen'), '');
});

test("behind the owner's proxy, with its variables and without", async () => {
  const address = (host) => `http://owner:pass%20word@${host}:3128`;
  const proxies = { default: { httpProxy: address(LOCAL[0]), httpsProxy: address('proxy.corp.test'), noProxy: 'straight.good.test' } };
  fs.writeFileSync(join(dockerConfig, 'config.json'), JSON.stringify({ proxies }));

  // The controller looks the proxy up, and has a hosts file of its own for that.
  await berth.output('stop');
  fs.writeFileSync(join(served, 'hosts'), `127.0.0.1 localhost\n${LOCAL[0]} proxy.corp.test\n`);
  await output('unshare', ['--mount', 'sh', '-c', `mount --bind ${served}/hosts /etc/hosts && ${berth.program} call controller_status`], { env: berth.env });
  session = await (await berth.start()).connect();
  for (const name of ['workstation', 'hardened']) {
    const where = session.in(name);
    await berth.json('workspace', 'set', name, '--network', 'allowlist');
    await berth.json('network', 'allow', name, '*.good.test', 'good.test', 'good.test:22');

    // Only the proxy has an address for a name that begins with "behind".
    for (const curl of ['curl -sS', 'curl -sS --noproxy "*"']) {
      const urls = 'https://behind.good.test http://behind.good.test http://behind.good.test https://straight.good.test';
      assert.equal(await where.sh(`${curl} ${urls}`), `${'hello behind.good.test\n'.repeat(3)}hello straight.good.test`);
      assert.match((await where.exec(`${curl} https://a.banned.good.test`)).refused, /proxy answered 403 for a\.banned\.good\.test:443/);
    }
    for (const way of ['https://other.test', 'http://good.test http://other.test', '--connect-to other.test:443:good.test:443 https://other.test']) {
      assert.match((await where.exec(`curl ${way}`)).refused, /refused other\.test:/, way);
    }
    const upgrade = 'Connection: Upgrade\r\nUpgrade: websocket\r\n';
    const asking = (host, more = '') => get(host, more, `http://${host}/`);
    const smuggled = await where.exec(talk(LOCAL[0], 3128, asking('good.test:22'), asking('good.test:22', upgrade), asking('other.test')));
    assert.match(smuggled.refused, /refused other\.test:/);
    assert.match((await where.exec(`curl -k https://${PUBLIC[0]}`)).refused, /refused 198\.51\.100\.9:443:/);
  }
  assert.doesNotMatch(seen(), /other\.test|tunnel (straight|198)/);

  // With no allow-list too, the proxy gets its password, and the workspace does not.
  fs.writeFileSync(join(dockerConfig, 'config.json'), JSON.stringify({ proxies: { default: { httpProxy: address(LOCAL[0]) } } }));
  for (const name of ['workstation', 'hardened']) {
    await berth.json('workspace', 'set', name, '--network', 'bridge');
    const fetched = await session.in(name).sh('curl -sS -x $http_proxy https://behind.good.test http://behind.good.test http://behind.good.test');
    assert.equal(fetched, 'hello behind.good.test\n'.repeat(3).trim());
    assert.equal(await session.in(name).sh('grep -rls "owner:pas[s]" /proc/[0-9]*/environ /proc/[0-9]*/cmdline ~/.docker /run || true'), '');
  }
  fs.rmSync(join(dockerConfig, 'config.json'));
});

test("the set `packages` is what the image's own managers fetch from, and where they are sent on to", async () => {
  await shell(`mkdir -p npm/package six-1.dist-info files/simple/six
    echo '{"name": "ms", "version": "1.0.0"}' >npm/package/package.json; tar -C npm -czf files/ms.tgz package
    echo '{"name": "ms", "dist-tags": {"latest": "1.0.0"},
      "versions": {"1.0.0": {"name": "ms", "version": "1.0.0", "dist": {"tarball": "https://tarballs.good.test/ms.tgz"}}}}' >files/ms
    printf 'Metadata-Version: 2.1\\nName: six\\nVersion: 1\\n' >six-1.dist-info/METADATA; echo Wheel-Version: 1.0 >six-1.dist-info/WHEEL
    python3 -m zipfile -c files/six-1-py3-none-any.whl six-1.dist-info
    echo '<a href="https://wheels.good.test/six-1-py3-none-any.whl">six</a>' >files/simple/six/index.html
    mkdir -p package/DEBIAN files/debian
    printf 'Package: hostname\\nVersion: 99\\nArchitecture: all\\nMaintainer: t <t@example.invalid>\\nDescription: none\\n' >package/DEBIAN/control
    chmod 755 package package/DEBIAN; dpkg-deb --build package files/debian/hostname.deb
    cd files/debian; { cat ../../package/DEBIAN/control; echo Filename: ./hostname.deb; echo Size: $(stat -c %s hostname.deb)
      echo SHA256: $(sha256sum <hostname.deb | cut -c -64); } >Packages
    id=$(docker run --detach --network none --volume ${served}/managers.tar:/tmp/managers.tar --entrypoint sh ${process.env.BERTH_TEST_IMAGE} -c \
      'rm -f /etc/apt/sources.list.d/* /etc/apt/apt.conf.d/*prox*; echo deb [trusted=yes] http://mirror.test/debian ./ >/etc/apt/sources.list
      tar -C / -xf /tmp/managers.tar; mkdir /opt/node/etc; echo registry=https://npm.good.test >/opt/node/etc/npmrc
      printf "[global]\\nindex-url=https://pip.good.test/simple" >/etc/pip.conf')
    docker wait $id; docker commit --change 'ENTRYPOINT ["/opt/berth/berth-init"]' $id berth-with-mirror; docker rm $id`);
  settings('BERTH_ALLOW=packages');
  await berth.output('stop');
  berth.env.BERTH_IMAGE = 'berth-with-mirror';
  session = await (await berth.restart()).connect();

  await session.finish('workspace_create', { name: 'shop', network: 'allowlist' });
  const shop = session.in('shop');
  const fetched = await shop.exec('apt-get update >&2 && apt-get download hostname >&2 && npm pack ms >&2 && pip download six >&2 && ls', { wait_seconds: 280 });
  assert.deepEqual([fetched.stdout, fetched.refused], ['hostname_99_all.deb\nms-1.0.0.tgz\nsix-1-py3-none-any.whl\n', undefined], fetched.stderr);
  await shop.sh('echo deb [trusted=yes] http://other.test/debian ./ >/etc/apt/sources.list');

  // This time it is behind the owner's proxy.
  const proxy = `http://owner:pass%20word@${LOCAL[0]}:3128`;
  fs.writeFileSync(join(dockerConfig, 'config.json'), JSON.stringify({ proxies: { default: { httpProxy: proxy, httpsProxy: proxy } } }));

  // Whatever the learner reaches is allowed to all, so no tool may run there.
  let isLearning = true;
  const learnt = berth.output('network', 'learn').finally(() => (isLearning = false));
  await until(async () => {
    assert.match(await session.in('packages+learner').refusal('workspace_exec', { command: 'curl http://other.test' }), /there is no workspace/);
    return !isLearning;
  });
  assert.equal(await learnt, 'cdn.test\nmirror.test\nnpm.good.test\npip.good.test\ntarballs.good.test\nwheels.good.test');
  for (const line of ['proxied http://cdn.test/', 'tunnel tarballs.good.test:443', 'tunnel wheels.good.test:443']) assert.ok(seen().includes(line), line);
  assert.match((await shop.exec('apt-get update -o Acquire::Retries=0')).refused, /refused other\.test:/);
  assert.match(await berth.output('network', 'ls', 'shop'), /^cdn\.test +packages$/m);
  assert.match((await berth.cli(['network', 'deny', 'shop', 'cdn.test'])).stderr, /in the set packages/);
});
