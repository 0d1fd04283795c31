// Workspaces that were made before the image's heavy parts were built. The controller is installed
// beside a builder that does as it is told; up.test.js runs the real one.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { newBerth } from '../e2e/support/berth.js';
import { outputOf } from '../e2e/support/code.js';
import { docker, run, until } from '../e2e/support/host.js';

const IMAGE = 'berth-workstation';
const berth = newBerth({ BERTH_IMAGE: undefined, BERTH_SCRATCH_IMAGE: IMAGE });
const [ORDER, ATTEMPTS] = ['order', 'attempts'].map((name) => join(berth.root, name));

fs.cpSync(berth.program, (berth.program = join(berth.root, 'bin/berth')));
fs.mkdirSync(join(berth.root, 'lib/berth/tools'), { recursive: true });
fs.writeFileSync(ATTEMPTS, '');
fs.writeFileSync(join(berth.root, 'lib/berth/tools/setup-image'), `echo "$$ $*" >>${ATTEMPTS}
  until mv ${ORDER} ${ORDER}.taken 2>/dev/null; do sleep 0.1; done; . ${ORDER}.taken`, { mode: 0o755 });
const attempts = () => fs.readFileSync(ATTEMPTS, 'utf8').split('\n').filter(Boolean);
function order(script) {
  fs.writeFileSync(`${ORDER}.new`, script);
  fs.renameSync(`${ORDER}.new`, ORDER);
}

// A starter of this test's own, which it can take from the engine.
const made = await docker('create', process.env.BERTH_TEST_STARTER_IMAGE);
const starter = await docker('commit', made, IMAGE);
await docker('rm', made);
after(() => run('docker', ['image', 'rm', '--force', starter]).then(() => run('docker', ['image', 'rm', IMAGE])));

let session = await berth.connect();
const status = await session.finish('workspace_create', { name: 'early' });
const early = () => session.in('early');
const volume = `berth-parts-${await berth.instance()}`;
const finished = (job) => session.finish('job_wait', { job_id: job.jobId });

test('all but the heavy parts work at once, and a command of those says what it waits for', async () => {
  assert.match(await early().sh('node -v; gcc --version; python3 -c "import pandas"; echo kept >/etc/mine'), /^v22[^]*gcc/);
  const job = await early().exec('kubectl version --client', { wait_seconds: 0 });
  assert.match(await until(async () => (await early().call('workspace_status')).imageParts), /is building/);
  const said = job.stderr || (await until(async () => (await early().call('job_wait', { job_id: job.jobId, wait_seconds: 0 })).stderr));
  assert.match(said, /^kubectl: waiting while the host builds/);
  assert.notEqual((await early().exec('mount -o remount,rw /opt/berth/parts; touch /opt/berth/parts/x')).exitCode, 0);

  order('echo no mirror answers; exit 1');
  const failed = await finished(job);
  assert.equal(failed.exitCode, 69);
  assert.match(failed.stderr, /the host failed to build .* `berth doctor`/);
});

test('a failure is reported, and the build is tried again; so is one that a stop cut short', async () => {
  assert.match((await early().call('workspace_status')).imageParts, /failed to build/);
  assert.match(fs.readFileSync(join(berth.dataDir, 'image.log'), 'utf8'), /no mirror answers/);
  assert.match((await berth.cli(['doctor'])).stdout, /^warning +image parts .*image\.log/m);

  const pid = Number.parseInt(await until(() => attempts()[1]), 10);
  await session.close();
  await berth.output('stop');
  await until(() => !fs.existsSync(`/proc/${pid}`), 'the build ends with the controller');
  session = await (await berth.start()).connect();
  await until(() => attempts()[2]);
  assert.deepEqual(attempts().map((line) => line.replace(/^\d+ /, '')), Array(3).fill(`${IMAGE} --complete`));
});

test('what waited goes on, in a workstation and in the read-only, offline sandbox', async () => {
  const container = await berth.container(status);
  assert.equal(await outputOf(session, 'python', 'answer = 42; answer'), '42\n');
  const job = await early().exec('kind version', { wait_seconds: 0 });
  order(`docker tag ${process.env.BERTH_TEST_FULL_IMAGE} ${IMAGE}`);
  assert.match((await finished(job)).stdout, /^kind v/);
  assert.equal(await berth.container(status), container);

  assert.equal(await outputOf(session, 'kotlin', '6 * 7'), '42\n');
  assert.equal(await outputOf(session, 'python', 'answer'), '42\n');
});

const SCREENSHOT = `echo '<body bgcolor="#0066cc">' >/tmp/page.html; screenshot /tmp/page.html /tmp/page.png >/dev/null &&
  python3 -c 'from PIL import Image; print(Image.open("/tmp/page.png").getpixel((9, 9))[:3])'`;

for (const [command, expected] of [
  ['cat /etc/mine; kubectl version --client', /^kept\nClient Version: v1\./],
  ['groovy --version; clojure --version; scalac -version 2>&1', /^Groovy Version: [^]*Clojure CLI[^]*Scala compiler/],
  ['keytool -list -cacerts -storepass changeit | grep -c trustedCertEntry', /^\d{3}$/],
  ['cat "$(dirname "$(readlink -f "$(which javac)")")/../release"', /JAVA_VERSION="21/],
  ['ls /usr/lib/jvm/default-java/bin | while read -r name; do command -v $name >/dev/null || echo $name; done', /^$/],
  ['JAVA_TOOL_OPTIONS=-Xshare:on /opt/berth/drivers/jvm/start clojure 3</dev/null 4>&1 | cat', /^done 0$/],
  [SCREENSHOT, /^\(0, 102, 204\)$/],
]) {
  test(`the early workstation runs ${command.split('\n')[0]}`, async () => assert.match(await early().sh(command), expected));
}

test('a later workspace has the complete image', async () => {
  await session.finish('workspace_create', { name: 'late' });
  assert.equal(await session.in('late').sh('dpkg-query -Wf \'${db:Status-Status}\' chromium; ls /opt/berth/parts'), 'installed');
});

test('a pruned volume is filled again, for a fork too', async () => {
  await early().finish('workspace_stop');
  await docker('rm', '--force', ...(await docker('ps', '--all', '--quiet', '--filter', `volume=${volume}`)).split('\n'));
  await run('docker', ['volume', 'rm', volume]);
  await session.finish('workspace_create', { name: 'fork', fork_of: 'early' });
  assert.match(await berth.output('exec', 'fork', 'cat /etc/mine; javac -version'), /^kept$[^]*^javac 21\./m);
});

test('an archive has the heavy parts on a machine that never had its starter, and the volume goes', async () => {
  const archive = join(berth.root, 'early.tar');
  await berth.output('workspace', 'save', 'early', archive);
  for (const name of ['early', 'fork']) await session.in(name).finish('workspace_destroy');
  await berth.output('workspace', 'prune', '--older-than', '0');
  await run('docker', ['image', 'rm', '--force', starter]);

  const { stdout, stderr } = await berth.cli(['workspace', 'load', archive]);
  assert.match(stdout + stderr, /the archive's copy/);
  fs.rmSync(archive);
  assert.match(await early().sh(`cat /etc/mine; javac -version; ${SCREENSHOT}`), /^kept\njavac 21\.[^]*\(0, 102, 204\)$/);
  await until(async () => (await run('docker', ['volume', 'inspect', volume])).code !== 0, 'the volume is removed');
});
