// A real project, this repository's own JavaScript: its install, build and checks, and a `docker build`
// of it, in a workstation and on the host. Both have the same files, the image's Node, and no network.
import { cpSync, mkdirSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { docker, output, run } from '../../tests/e2e/support/host.js';
import { Engine } from '../../tests/e2e/support/own-engine.js';
import { milliseconds, percentile } from './support/measure.js';

const ROUNDS = Number(process.env.BERTH_BENCH_ROUNDS ?? 3);
const CACHE = resolve('build/bench-npm-cache');
const NPM_CI = 'npm ci --ignore-scripts --no-audit --no-fund --loglevel=error';
const BUILD = 'node_modules/.bin/tsc --project controller/features/dashboard --noEmit false --outDir build/page';

const STEPS = {
  'Install: `npm ci`': `${NPM_CI} --offline`,
  'Build: `tsc`': BUILD,
  'Checks: ESLint': 'node_modules/.bin/eslint .',
};

const WHOLE = "A project's install, build and checks";
const IMAGE = '`docker build`, with the same install and build';

// As after a change to the project, a build finds only Node and npm's files in its cache.
const DOCKERFILE = `FROM ${process.env.BERTH_TEST_BASE_IMAGE}
COPY node /opt/node
COPY cache /root/.npm
ENV PATH=/opt/node/bin:$PATH
WORKDIR /project
ARG npm_config_registry ROUND
RUN echo $ROUND >/round
COPY project .
RUN ${NPM_CI} --offline && ${BUILD}
`;

const bash = (script, options) => output('bash', ['-ec', script], options);

/** Only the first run, or one with another lock file, needs the registry. */
async function fillCache(project) {
  const stamp = join(CACHE, 'package-lock.json');

  if ((await run('cmp', ['package-lock.json', stamp])).code === 0) return;
  await bash(`${NPM_CI} --prefer-offline --cache ${CACHE}; rm -r node_modules`, { cwd: project });
  cpSync('package-lock.json', stamp);
}

/** A folder with all that either side needs, which is also the context of the `docker build`. */
async function gather(kit) {
  const project = join(kit, 'project');

  mkdirSync(project, { recursive: true });
  await bash(`git archive HEAD | tar -x -C ${project}`);
  await fillCache(project);
  cpSync(join(CACHE, '_cacache'), join(kit, 'cache/_cacache'), { recursive: true });
  await bash(`docker run --rm --entrypoint tar ${process.env.BERTH_TEST_FULL_IMAGE} -c -C /opt node | tar -x -C ${kit}`);
  writeFileSync(join(kit, 'Dockerfile'), DOCKERFILE);
}

/** Each side has `begin`, which lays the project out afresh, and `sh`, which runs a command in it. */
function hostSide(root, kit, env) {
  const cwd = join(root, 'on-host');
  const options = { cwd, env: { ...env, HOME: root, LANG: 'C.UTF-8', PATH: `${kit}/node/bin:${process.env.PATH}`, npm_config_cache: `${kit}/cache` } };

  return { kit, begin: () => bash(`rm -rf ${cwd}; cp -r ${kit}/project ${cwd}`), sh: (command) => bash(command, options) };
}

/** A new workspace each time, since a store that has met the files before would save them sooner. */
function berthSide(berth, session, kit, env) {
  const home = '/home/agent/kit';
  let made = 0;
  const sh = (command) => session.in(`w${made}`).sh(command, { env: { ...env, npm_config_cache: `${home}/cache` } });

  async function begin() {
    if (made) await session.in(`w${made}`).finish('workspace_stop');
    await session.finish('workspace_create', { name: `w${++made}` });
    await sh(`mkdir ${home}`);
    for (const part of ['cache', 'project']) await berth.output('cp', join(kit, part), `w${made}:${home}/`);
    await sh(`cp -r ${home}/project/. .`);
    await sh('true');
  }
  return { kit: home, begin, sh, copy: (path) => berth.output('cp', path, `w${made}:${home}/`) };
}

/** Takes turns, and swaps who is first. `work` gives { name: milliseconds }; so does this, for each side. */
async function medians(sides, work) {
  const samples = sides.map(() => []);

  for (let round = 0; round < ROUNDS; round++)
    for (const i of round % 2 ? [1, 0] : [0, 1]) samples[i].push(await work(sides[i], round));
  const median = (rounds, name) => percentile(rounds.map((times) => times[name]), 0.5);
  return samples.map((rounds) => Object.fromEntries(Object.keys(rounds[0]).map((name) => [name, median(rounds, name)])));
}

/** A step ends when the next can begin, so the wait for its checkpoint is part of its time. */
async function timeSteps(side) {
  const times = {};

  await side.begin();
  await output('sync', ['--file-system', CACHE]);
  for (const [name, command] of Object.entries(STEPS))
    times[name] = await milliseconds(() => side.sh(command).then(() => side.sh('true')));
  return { ...times, [WHOLE]: Object.values(times).reduce((sum, time) => sum + time) };
}

async function timeBuild(side, round) {
  const build = `docker build --quiet --build-arg npm_config_registry --build-arg ROUND=${round} ${side.kit}`;

  await output('sync', ['--file-system', CACHE]);
  return { [IMAGE]: await milliseconds(() => side.sh(build)) };
}

export default async function ({ newBerth, report }) {
  const berth = newBerth({ BERTH_IMAGE: process.env.BERTH_TEST_FULL_IMAGE });
  const session = await berth.connect({ transport: 'stdio' });
  const [kit, base] = [join(berth.root, 'kit'), join(berth.root, 'base.tar')];
  // The host's side has an engine of its own, as empty as the workstation's.
  const engine = new Engine('bench', { data: join(berth.root, 'engine') });
  const env = { npm_config_registry: await output('npm', ['config', 'get', 'registry']), npm_config_update_notifier: 'false' };
  const rows = ([ours, host]) => Object.keys(ours).forEach((work) => report({
    work, ours: ours[work] / 1000, beside: 'the host', reference: host[work] / 1000, unit: 's', atMost: work in STEPS ? undefined : 1.1,
  }));

  await gather(kit);
  const sides = [berthSide(berth, session, kit, env), hostSide(berth.root, kit, { ...env, DOCKER_HOST: engine.host })];
  rows(await medians(sides, timeSteps));

  await docker('save', '--output', base, process.env.BERTH_TEST_BASE_IMAGE);
  for (const path of [join(kit, 'node'), join(kit, 'Dockerfile'), base]) await sides[0].copy(path);
  await sides[0].sh(`cd ${sides[0].kit}; docker load --input base.tar; rm base.tar`);
  // A buildx that tools/engine has fetched is on PATH, where Docker does not look for it.
  await sides[1].sh('mkdir -p ~/.docker/cli-plugins; docker buildx version || ln -s "$(command -v docker-buildx)" ~/.docker/cli-plugins/');
  await engine.start();
  try {
    await engine.docker('load', '--input', base);
    for (const side of sides) await timeBuild(side, 'first');
    rows(await medians(sides, timeBuild));
  } finally {
    await engine.close();
  }
}
