// `berth doctor`. Each fault is real, but for those of an engine's own making, which a proxy plays.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import * as fs from 'node:fs';
import net from 'node:net';
import { basename, join } from 'node:path';
import { json } from 'node:stream/consumers';
import { describe, test } from 'node:test';
import { newBerth } from './support/berth.js';
import { askEngine, proxyEngine, sendJson } from './support/engine-proxy.js';
import { docker, output, until } from './support/host.js';

/** Resolves to the findings, as lines such as "failed port: DETAIL => FIX". */
async function diagnose(berth, options) {
  const { code, stdout, stderr } = await berth.cli(['doctor', '--json'], options);
  const findings = JSON.parse(stdout || assert.fail(stderr));
  assert.equal(code, findings.some(({ outcome }) => outcome === 'failed') ? 1 : 0);
  for (const { outcome, fix } of findings) assert.equal(Boolean(fix), ['failed', 'warning'].includes(outcome));
  return findings.map((f) => `${f.outcome} ${f.check}: ${f.detail}${f.fix ? ` => ${f.fix}` : ''}`);
}

/** The findings that are not "ok" must be these, and no others. */
async function expectFaults(berth, patterns, options) {
  const faults = (await diagnose(berth, options)).filter((line) => !line.startsWith('ok '));
  assert.equal(faults.length, patterns.length, faults.join('\n'));
  patterns.forEach((pattern, i) => assert.match(faults[i], pattern));
  return faults;
}

/** Runs the command that a finding gives as its fix. */
const applyFix = (finding) => output('sh', ['-ec', finding.match(/=>.*?`(.*?)`/)[1]]);

/** For tests of what comes before the image: without one, the slow trial is skipped. */
const NO_IMAGE = { BERTH_IMAGE: 'berth-never-built' };
const WITHOUT_IMAGE = [/^failed image: the engine lacks berth-never-built => run `berth setup`/, /^skipped/];

/** The runtime under which there is no berth-outer. runc plays it. */
const SYSBOX = { BERTH_RUNTIME: 'sysbox-runc', BERTH_FENCE: 'false' };
const WITH_SYSBOX = { Runtimes: { 'sysbox-runc': {} } };

/** `info` is laid over the engine's own, and `create` may change or refuse a container. */
async function withEngine(t, settings, { info = {}, create = () => {} }) {
  const berth = newBerth(settings, t);
  const path = join(berth.root, 'engine.sock');
  const answer = async (request) => {
    if (request.url.endsWith('/info')) return { status: 200, body: { ...(await askEngine(request)).body, ...info } };
    const config = await json(request);
    const message = create(config.HostConfig, config);
    return message ? { status: 403, body: { message } } : askEngine(request, config);
  };
  const intercept = (request, response) =>
    /\/info$|\/containers\/create/.test(request.url) &&
    answer(request).then(({ status, body }) => sendJson(response, status, body));
  await proxyEngine(t, { path }, { intercept });
  berth.env.DOCKER_HOST = `unix://${path}`;
  return berth;
}

/** The test image after `script`. */
async function alteredImage(t, berth, script) {
  const name = basename(berth.root).toLowerCase();
  await docker('run', '--name', name, '--network', 'none', '--entrypoint', 'sh', berth.env.BERTH_IMAGE, '-ec', script);
  await docker('commit', '--change', 'ENTRYPOINT ["/opt/berth/berth-init"]', '--change', 'CMD []', name, name);
  await docker('rm', name);
  t.after(() => docker('image', 'rm', name));
  return name;
}

const version = (await output(join(process.env.BERTH_TEST_BIN, 'berth'), ['--version'])).split(' ')[1];
const otherVersion = version.replace(/\d/g, '0');
const CHANGE_VERSION = `LC_ALL=C sed -i 's/${version.replaceAll('.', '\\.')}\\x00/${otherVersion}\\x00/g'`;

describe('berth doctor', { concurrency: 3 }, () => {
  test('on a sound machine every check passes, and the trial is neither seen nor left', async (t) => {
    const berth = newBerth({ BERTH_MAX_ACTIVE: '1' }, t);
    const session = await berth.connect();
    await session.finish('workspace_create', { name: 'shop' });
    const folders = () => fs.readdirSync(join(berth.dataDir, 'workspaces'));

    const doctor = berth.output('doctor');
    await until(() => folders().length === 2);
    assert.equal((await session.call('workspace_list')).length, 1);
    assert.equal(await session.sh('hostname'), 'shop');

    const [report, verdict] = (await doctor).split('\n\n');
    const checks = report.split('\n').map((line) => line.match(/^ok +(.+?) {2}/)?.[1] ?? line);
    const documented = fs.readFileSync('docs/guides/troubleshooting.md', 'utf8').match(/(?<=^\| `)[a-z ]+(?=` \|)/gm);
    assert.deepEqual(checks, documented.filter((check) => !['runtime', 'image parts', 'guard'].includes(check)));
    assert.match(report, /inner docker +starts, with the storage driver overlay2/);
    assert.equal(verdict, 'All is well.');
    assert.equal(folders().length, 1);
    assert.equal((await berth.json('workspace', 'list', '--all')).length, 1);
  });

  test('a trial that a killed controller left is removed by the next', async (t) => {
    const berth = await newBerth({}, t).start();
    const folder = join(berth.dataDir, 'workspaces');
    const doctor = berth.cli(['doctor']);
    await until(() => fs.existsSync(folder) && fs.readdirSync(folder).length);
    process.kill(berth.pid, 'SIGKILL');
    assert.equal((await doctor).code, 1);
    await expectFaults(berth, [], { env: { BERTH_PROFILE: 'hardened' } });
    assert.deepEqual(fs.readdirSync(folder), []);
  });

  test('a fence that lets one workstation at another', async (t) => {
    const berth = newBerth({ BERTH_ALLOW: 'all', BERTH_PROFILE: 'hardened' }, t);
    await expectFaults(berth, [/^warning fence: it did not refuse a connection to another workstation, at \d.* => .*BERTH_ALLOW/]);
  });

  test('a controller that does not answer', async (t) => {
    const berth = await newBerth({}, t).start();
    process.kill(berth.pid, 'SIGSTOP');
    const faults = [/^failed controller: it runs, but gave no answer in 10 s => run `berth stop`/, /^skipped/];
    await expectFaults(berth, faults).finally(() => process.kill(berth.pid, 'SIGCONT'));
  });

  test('an image of another version, with no iptables', async (t) => {
    const berth = newBerth({}, t);
    const script = `${CHANGE_VERSION} /opt/berth/berth-agent; rm /usr/sbin/iptables* /usr/sbin/xtables*`;
    berth.env.BERTH_IMAGE = await alteredImage(t, berth, script);
    await berth.output('workspace', 'create', 'shop');
    await expectFaults(berth, [
      new RegExp(`^warning agents: .*shop \\(${otherVersion}\\) => run \`berth workspace upgrade\``),
      new RegExp(`^warning image version: its agent is ${otherVersion}, .* => run \`berth setup\``),
      /^failed inner docker: .*iptables is not installed.* => .*the image has iptables/,
    ]);
  });

  test('an image with no dockerd, and a workstation that does not answer', async (t) => {
    const berth = newBerth({}, t);
    berth.env.BERTH_IMAGE = await alteredImage(t, berth, 'rm "$(command -v dockerd)"');
    const container = await berth.container(await berth.json('workspace', 'create', 'shop'));
    await docker('exec', container, 'sh', '-c', 'kill -STOP $(cat /proc/1/task/1/children)');
    await expectFaults(berth, [
      /^failed agents: no answer from shop => run `berth workspace stop NAME`/,
      /^warning inner docker: .* has no dockerd => unset BERTH_IMAGE/,
    ]);
  });

  test('a small disk, and a storage driver that does not work on it', async (t) => {
    const berth = newBerth({ INNER_DOCKER_STORAGE_DRIVER: 'btrfs' }, t);
    fs.mkdirSync(berth.dataDir);
    await output('mount', ['-t', 'tmpfs', '-o', 'size=64m', 'small', berth.dataDir]);
    t.after(() => output('umount', ['--lazy', berth.dataDir]));
    await expectFaults(berth, [
      /^failed disk: only 64 MiB free in .*data => .*berth workspace prune/,
      /^failed inner disk: only 6\d[.\d]* MiB free in \/workspace => .*docker image prune/,
      /^failed inner docker: .*dockerd .* => .*INNER_DOCKER_STORAGE_DRIVER=vfs/,
    ]);

    await output('mount', ['-o', 'remount,size=2g', berth.dataDir]);
    await berth.output('stop');
    berth.env.INNER_DOCKER_STORAGE_DRIVER = 'vfs';
    await expectFaults(berth, [/^warning disk: only 2.0 GiB/, /^warning inner disk: only 2.0 GiB/]);
  });

  test('an engine that refuses privileged containers', async (t) => {
    const create = ({ Privileged }) => Privileged && 'authorization denied by plugin';
    const berth = await withEngine(t, {}, { create });
    await expectFaults(berth, [/^failed privileges: .*denied by plugin => .*BERTH_PROFILE=hardened/, /^skipped/]);
    await berth.output('stop');
    await expectFaults(berth, [], { env: { BERTH_PROFILE: 'hardened' } });
  });

  test('an engine that withholds privileges, and does not say so', async (t) => {
    const create = (host) => void (host.Privileged = false);
    await expectFaults(await withEngine(t, {}, { create }), [
      /^failed boundary: cannot build the boundary: .*takes a privileged container.* => .*--profile hardened/,
      /^skipped/,
    ]);
  });

  test('a runtime that is trusted to give root its powers, and withholds them and writing', async (t) => {
    const create = (host) => {
      delete host.Runtime;
      for (const mount of host.Mounts) mount.ReadOnly ||= mount.Target === '/workspace';
    };
    await expectFaults(await withEngine(t, SYSBOX, { info: WITH_SYSBOX, create }), [
      /^failed workstation: it cannot write .*Read-only file system => set BERTH_STORAGE=volume/,
      /^failed privileges: .*without CAP_SYS_ADMIN => allow privileged containers/,
      /^skipped/,
    ]);
  });

  test('a workstation that is given no cgroups, and has its guard off', async (t) => {
    const create = (host, config) => {
      if (!host.Runtime) return;
      config.Env.push('BERTH_GUARD=off');
      Object.assign(host, { Runtime: undefined, Privileged: true, Tmpfs: { ...host.Tmpfs, '/sys/fs/cgroup': 'ro' } });
    };
    const findings = await diagnose(await withEngine(t, SYSBOX, { info: WITH_SYSBOX, create }));
    assert.match(findings.join('\n'), /^warning inner cgroups: .* => give .* writable cgroups/m);
    assert.match(findings.join('\n'), /^warning guard: BERTH_GUARD is off => take BERTH_GUARD out/m);
  });

  test('a data folder that the engine does not see', async (t) => {
    const berth = newBerth({}, t);
    berth.env.HOST_DATA_DIR = join(berth.root, 'elsewhere');
    await expectFaults(berth, [/^failed workstation: .*elsewhere is not Berth's data folder.*HOST_DATA_DIR/, /^skipped/]);
  });

  test('a setting that cannot be read', async (t) => {
    await expectFaults(newBerth({ BERTH_MEMORY: 'lots' }, t), [/^failed settings: BERTH_MEMORY: "lots"/, /^skipped/]);
  });

  test('a port that is taken, as a person reads it', async (t) => {
    const squatter = net.createServer().listen(0, '127.0.0.1');
    await once(squatter, 'listening');
    t.after(() => squatter.close());
    const { code, stdout } = await newBerth({ BERTH_PORT: squatter.address().port }, t).cli(['doctor']);
    assert.equal(code, 1);
    assert.match(stdout, /^failed +port +port \d+ on 127.0.0.1 is in use\n +to fix: +stop the program .*BERTH_PORT$/m);
    assert.match(stdout, /^skipped .*need the controller\n\n1 failed, 0 to note/m);
  });

  test('a port that other machines can reach', async (t) => {
    const berth = newBerth({ ...NO_IMAGE, BERTH_HOST: '0.0.0.0' }, t);
    await output('unshare', ['--net', berth.program, 'call', 'controller_status'], { env: berth.env });
    await expectFaults(berth, [/^warning port: other machines can reach 0.0.0.0.* => unset BERTH_HOST/, ...WITHOUT_IMAGE]);
  });

  test('files of secrets that others may read, and the fix as it is printed', async (t) => {
    const berth = newBerth(NO_IMAGE, t);
    berth.dataDir = berth.env.BERTH_DATA_DIR = join(berth.root, "it's $HOME");
    await berth.start();
    fs.chmodSync(join(berth.dataDir, 'token'), 0o644);
    fs.writeFileSync(join(berth.dataDir, 'berth.env'), 'GITHUB_TOKEN=something\n');
    fs.chmodSync(join(berth.dataDir, 'berth.env'), 0o640);
    const patterns = [/^failed token: .*token has mode 644/, /^failed token: .*berth.env has mode 640/];
    const faults = await expectFaults(berth, [...patterns, ...WITHOUT_IMAGE]);
    await Promise.all(faults.slice(0, 2).map(applyFix));
    await expectFaults(berth, WITHOUT_IMAGE);
  });

  test('a controller that cannot start, has other settings, or is not this program', async (t) => {
    const berth = newBerth(NO_IMAGE, t);
    const short = { env: { BERTH_TOKEN: 'short' } };
    await expectFaults(berth, [/^failed controller: .*BERTH_TOKEN must be .* => remove it/, /^skipped/], short);

    const copy = join(berth.root, 'berth');
    const serve = () => output(copy, ['call', 'controller_status'], { env: berth.env });
    fs.copyFileSync(berth.program, copy);
    await serve();
    const other = { env: { BERTH_CPUS: '1' } };
    await expectFaults(berth, [/^failed controller: BERTH_CPUS is 1 here.* => .*`berth stop`/, /^skipped/], other);

    await output('sh', ['-c', `${CHANGE_VERSION} "$0"`, copy]);
    await expectFaults(berth, [/^warning controller: its program has been replaced .*`berth stop`/, ...WITHOUT_IMAGE]);
    await berth.output('stop');
    await serve();
    await expectFaults(berth, [new RegExp(`^warning controller: it is of version ${otherVersion}`), ...WITHOUT_IMAGE]);
  });

  test('no engine, and one that is too old', async (t) => {
    const berth = newBerth({}, t);
    const path = join(berth.root, 'engine.sock');
    berth.env.DOCKER_HOST = `unix://${path}`;
    await expectFaults(berth, [/^failed engine: no Docker engine answers at .* => start Docker/, /need the engine/]);
    await proxyEngine(t, { path }, { max: 40 });
    await expectFaults(berth, [/^failed engine: .* is too old => Berth needs 20.10/, /need the engine/]);
  });

  test('a runtime and an image that the engine lacks', async (t) => {
    await expectFaults(newBerth({ BERTH_RUNTIME: 'kata', BERTH_IMAGE: 'example.invalid/mine' }, t), [
      /^failed runtime: the engine has no runtime kata, only .*runc.* => .*unset BERTH_RUNTIME/,
      /^failed image: .* => run `docker pull example.invalid\/mine`/,
      /^skipped/,
    ]);
  });

  test('a rootless engine with vfs and no delegated controllers', async (t) => {
    const info = { SecurityOptions: ['name=rootless'], Driver: 'vfs', MemoryLimit: false, CpuCfsQuota: false };
    await expectFaults(await withEngine(t, NO_IMAGE, { info }), [
      /^failed rootless: the engine is rootless.* => .*DOCKER_HOST.*BERTH_PROFILE=hardened/,
      /^failed cgroups: the engine cannot limit memory, CPU => .*Delegate=/,
      /^warning storage driver: the engine uses vfs.* => .*overlay2/,
      ...WITHOUT_IMAGE,
    ]);
  });

  test('an engine that remaps users, on a kernel with no pids controller', async (t) => {
    const info = { SecurityOptions: ['name=seccomp,profile=builtin', 'name=userns'], PidsLimit: false };
    await expectFaults(await withEngine(t, NO_IMAGE, { info }), [
      /^failed rootless: the engine remaps users.* => take userns-remap out/,
      /^failed cgroups: the engine cannot limit processes => boot/,
      ...WITHOUT_IMAGE,
    ]);
  });

  test('SELinux, until the folder is labelled or volumes are used', async (t) => {
    const berth = await withEngine(t, NO_IMAGE, { info: { SecurityOptions: ['name=selinux'] } });
    const withSettings = async (env, faults) => {
      await berth.output('stop');
      await expectFaults(berth, [...faults, ...WITHOUT_IMAGE], { env });
    };
    await withSettings({}, [/^warning selinux: .* => set BERTH_STORAGE=volume, or .*chcon -R -t container_file_t/]);
    await withSettings({ BERTH_PROFILE: 'hardened' }, [/^failed selinux: it keeps hardened workspaces out/]);
    await withSettings({ BERTH_PROFILE: 'hardened', BERTH_STORAGE: 'volume' }, []);

    const folder = join(berth.dataDir, 'workspaces');
    fs.mkdirSync(folder, { recursive: true });
    await output('chcon', ['system_u:object_r:container_file_t:s0', folder]);
    await withSettings({ BERTH_PROFILE: 'hardened' }, []);
  });
});
