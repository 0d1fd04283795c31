// OpenSSH's own ssh and scp, and rsync, into workstations that have no port.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { join } from 'node:path';
import test from 'node:test';
import { newBerth } from '../e2e/support/berth.js';
import { eventually, output, run, until } from '../e2e/support/host.js';
import { freePorts } from '../e2e/support/tcp.js';
import { Terminal } from './support/terminal.js';

const berth = newBerth({ BERTH_IMAGE: process.env.BERTH_TEST_FULL_IMAGE });
berth.dataDir = berth.env.BERTH_DATA_DIR = join(berth.root, '100% data');
const home = (berth.env.HOME = join(berth.root, 'home'));
const config = join(berth.root, 'berth.conf');
fs.mkdirSync(home);
fs.writeFileSync(config, await berth.output('connect', 'ssh'));
await berth.output('workspace', 'create', 'shop');

// As an editor runs them: with nothing of Berth's in the environment but what the sanitizers need.
const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => /^PATH$|SAN_OPTIONS$/.test(name)));
const ssh = (args, options) => run('ssh', ['-F', config, ...args], { env, ...options });
const inside = (script) => berth.output('exec', 'shop', '--', script);

test('berth ssh runs a command, with its input, its exit code and the usual environment', async () => {
  const ran = await berth.cli(['ssh', 'shop', '--', 'cat; echo $USER $NODE_PATH ${PAGER-none} >&2; exit 7'], { input: 'in' });
  assert.deepEqual(ran, { code: 7, stdout: 'in', stderr: `root ${await inside('echo $NODE_PATH')} none\n` });
  assert.deepEqual(fs.readdirSync(home), []);
});

test('berth ssh gives a terminal in /workspace', async (t) => {
  const terminal = await Terminal.open(t, berth);
  await terminal.type('berth ssh shop; echo left with $?');
  await terminal.shows(/\/workspace# ?$/);
  await terminal.type('stty size; exit 5');
  await terminal.shows(/^40 120\s[^]*^left with 5/m);
});

test('scp and rsync copy both ways', async () => {
  const bytes = randomBytes(6 << 20);
  const [sent, byScp, byRsync] = ['sent', 'by-scp', 'by-rsync'].map((name) => join(berth.root, name));
  fs.writeFileSync(sent, bytes);
  await output('scp', ['-F', config, sent, 'shop.berth:~/one'], { env });
  await output('rsync', ['-e', `ssh -F ${config}`, 'shop.berth:/home/agent/one', byRsync], { env });
  await output('rsync', ['-e', `ssh -F ${config}`, byRsync, 'shop.berth:/workspace/two'], { env });
  await output('scp', ['-F', config, 'shop.berth:/workspace/two', byScp], { env });
  assert.ok(fs.readFileSync(byScp).equals(bytes));
});

test('-L reaches a server that outlives the connection which started it, and sshd opens no port', async (t) => {
  const serve = 'echo served >/tmp/page; setsid python3 -m http.server -d /tmp -b 127.0.0.1 8123 >/dev/null 2>&1 </dev/null &';
  assert.equal((await ssh(['shop.berth', serve])).code, 0);
  const port = await freePorts();
  const tunnel = spawn('ssh', ['-F', config, '-N', '-L', `127.0.0.1:${port}:127.0.0.1:8123`, 'shop.berth'], { env, stdio: 'ignore' });
  t.after(() => tunnel.kill());
  assert.equal(await eventually(async () => (await fetch(`http://127.0.0.1:${port}/page`)).text()), 'served\n');
  assert.match(await inside('pgrep -l sshd'), /sshd/);
  assert.doesNotMatch(await inside('ss -Htlnp'), /sshd/);

  tunnel.kill();
  await until(async () => (await inside('pgrep -c sshd; ls /tmp/*/host_key 2>/dev/null; true')) === '0');
});

test("the owner's agent and display stay outside", async (t) => {
  const socket = join(berth.root, 'agent');
  const agent = spawn('ssh-agent', ['-D', '-a', socket]);
  t.after(() => agent.kill());
  await once(agent.stdout, 'data');
  const owners = join(berth.root, 'owners.conf');
  fs.writeFileSync(owners, `Include ${config}\nHost *\n  ForwardAgent yes\n  ForwardX11 yes\n`);
  const options = { env: { ...env, SSH_AUTH_SOCK: socket, DISPLAY: ':9' } };
  assert.match(await output('ssh', ['-F', owners, '-G', 'shop.berth'], options), /^forwardx11 no$[^]*^forwardagent no$/m);
  assert.equal(await output('ssh', ['-F', owners, 'shop.berth', 'echo ${SSH_AUTH_SOCK-none} ${DISPLAY-none}'], options), 'none none');
});

test('a server with another host key is refused, and the key is in no record', async (t) => {
  const sshd = '/home/agent/.local/bin/sshd';
  await inside(`ssh-keygen -q -t ed25519 -N '' -f /tmp/other; mkdir -p ~/.local/bin
    printf '%s\\n' '#!/bin/sh' 'exec /usr/sbin/sshd -i -f /dev/null -h /tmp/other' >${sshd}; chmod +x ${sshd}`);
  t.after(() => inside(`rm ${sshd}`));
  const { code, stderr } = await ssh(['shop.berth', 'true']);
  assert.equal(code, 255);
  assert.match(stderr, /Host key verification failed/);
  assert.doesNotMatch(await berth.output('audit', '--json'), /OPENSSH PRIVATE KEY/);
});

// A recent ssh checks the name on its command line. It takes this one as an older ssh takes that.
test("a host's name is never run by the shell", async () => {
  const ran = join(berth.root, 'ran');
  const SHELL = '/bin/sh';
  for (const name of ["a'`>ran`'.berth", "a';>ran;'.berth", 'a`>ran`.berth', 'a$(>ran).berth', 'a\n>ran\n.berth']) {
    const words = ['-o', `HostName="${name}"`, 'alias'];
    const { code, stdout, stderr } = await ssh(['-G', ...words], { cwd: berth.root, env: { ...env, SHELL } });
    assert.equal(code, 0, stderr);
    assert.equal(/^proxycommand /m.test(stdout), !name.includes("'"), name);
    if (!name.includes("'")) assert.match((await ssh(words, { cwd: berth.root, env: { ...env, SHELL } })).stderr, /no workspace is called/);
    assert.ok(!fs.existsSync(ran), name);
  }
});

test('a hardened workspace is entered as its user, and a name that is used again has a new key', async () => {
  const pinned = () => fs.readFileSync(join(berth.dataDir, 'ssh/known_hosts'), 'utf8').split(' ')[2];
  await ssh(['shop.berth', 'true']);
  const before = pinned();
  await berth.output('workspace', 'destroy', 'shop');
  await berth.output('workspace', 'create', 'shop', '--profile', 'hardened');
  const { stdout, stderr } = await ssh(['-tt', 'shop.berth', 'touch /workspace/new && whoami']);
  assert.equal(stdout, 'agent\r\n', stderr);
  assert.equal(await berth.output('ssh', 'shop', '--', 'whoami'), 'agent');
  assert.notEqual(pinned(), before);
  assert.equal(fs.readdirSync(join(berth.dataDir, 'ssh/host-keys')).length, 2);
});

test('it says what is missing', async () => {
  await berth.output('workspace', 'create', 'slim', '--image', process.env.BERTH_TEST_IMAGE);
  assert.match((await ssh(['slim.berth', 'true'])).stderr, /has no sshd\. Run `apt-get update && apt-get install openssh-server`/);
  assert.match((await ssh(['nowhere.berth', 'true'])).stderr, /^berth ssh: no workspace is called "nowhere"/);
  assert.match((await berth.cli(['connect', 'ssh', '--http'])).stderr, /--http is for MCP clients/);
  assert.match((await berth.cli(['connect', 'ssh'], { env: { BERTH_OUTPUT_DIR: '/a"b' } })).stderr, /ssh would misread/);
});

test('berth connect says what an assistant with a shell of its own leaves on the host', async () => {
  assert.match((await berth.cli(['connect', 'claude-code'])).stderr, /keeps its own shell[^]*`berth run claude`/);
  assert.doesNotMatch((await berth.cli(['connect', 'claude-desktop'])).stderr, /own shell/);
});
