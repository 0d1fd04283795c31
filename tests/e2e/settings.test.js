// How settings are spelled, and edits to the env file of a running controller.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { newBerth } from './support/berth.js';

const reader = newBerth({ BERTH_DATA_DIR: undefined, BERTH_OUTPUT_DIR: undefined });
reader.env.HOME = reader.dataDir = reader.root;
const file = join(reader.root, 'my.env');

/** The values that an env file gives, or the error. */
async function read(text, options) {
  fs.writeFileSync(file, text);
  const { code, stdout, stderr } = await reader.cli(['--env-file', file, 'settings', '--json'], options);
  return code ? stderr : Object.fromEntries(JSON.parse(stdout).map(({ name, value }) => [name, value]));
}

async function assertRefused(cases) {
  for (const [text, message] of cases) assert.match(JSON.stringify(await read(text)).replaceAll('\\', ''), message, text);
}

async function assertRead(text, expected, options) {
  const values = await read(text, options);
  assert.deepEqual(Object.fromEntries(Object.keys(expected).map((name) => [name, values[name] ?? values])), expected);
}

const edit = (berth, text) => fs.writeFileSync(join(berth.dataDir, 'berth.env'), text);

test('a duration that deletes or stops needs its unit, as does a size', async () => {
  await assertRefused([
    ['BERTH_AUDIT_RETENTION=90', /BERTH_AUDIT_RETENTION: "90" has no unit; write 90d for days/],
    ['BERTH_AUDIT_RETENTION=6m', /"6m" could be months or minutes; write 180d for months or 6min for minutes/],
    ['BERTH_AUDIT_RETENTION=6M', /write 180d for months/],
    ['BERTH_IDLE_STOP=24', /BERTH_IDLE_STOP: "24" has no unit; write 24h for hours/],
    ['BERTH_IDLE_STOP=1M', /write 30d for months/],
    ['BERTH_SESSION_IDLE=2', /write 2h for hours, 2min for minutes or 2s for seconds/],
    ['BERTH_MEMORY=8', /"8" has no unit; write 8g for gigabytes/],
    ['BERTH_MAX_TRANSFER=500', /write 500g for gigabytes or 500m for megabytes/],
  ]);
  await assertRead(
    `EXECUTION_TIMEOUT=30\nBERTH_IDLE_STOP=30m\nBERTH_AUDIT_RETENTION=0\nBERTH_SESSION_IDLE=2 weeks
     MAX_OUTPUT_BYTES=5000\nBERTH_MEMORY=2147483648\nBERTH_KUBE_STORAGE_SIZE=1Gi`,
    {
      EXECUTION_TIMEOUT: '30000ms',
      BERTH_IDLE_STOP: '1800000ms',
      BERTH_AUDIT_RETENTION: '0ms',
      BERTH_SESSION_IDLE: '1209600000ms',
      MAX_OUTPUT_BYTES: '5000',
      BERTH_MEMORY: '2147483648',
      BERTH_KUBE_STORAGE_SIZE: '1073741824',
    },
  );
});

test('so do the ages that commands take, and the memory that a tool asks for', async (t) => {
  const berth = newBerth({}, t);
  for (const [args, message] of [
    [['workspace', 'prune', '--older-than', '30'], /"30" has no unit; write 30d for days/],
    [['workspace', 'prune', '--older-than', '6m'], /write 180d for months/],
    [['audit', '--since', '2'], /write 2h for hours/],
    [['audit', '--since', '6M'], /write 180d for months/],
    [['audit', '--since', '2026-31-01'], /a UTC time such as 2026-01-31/],
    [['call', 'workspace_create', '{"memory": "512"}'], /512m for megabytes/],
  ]) {
    const { code, stdout, stderr } = await berth.cli(args);
    assert.equal(code, 1, args.join(' '));
    assert.match(stdout + stderr, message);
  }
});

test("a misspelt name is an error, and another program's is not", async () => {
  await assertRefused([
    ['berth_memory=2g', /my\.env: berth_memory is not a setting; did you mean BERTH_MEMORY\?/],
    ['BERTH_MEMROY=2g', /did you mean BERTH_MEMORY\?/],
    ['BERHT_MEMORY=2g', /did you mean BERTH_MEMORY\?/],
    ['BERTH-MEMORY=2g', /did you mean BERTH_MEMORY\?/],
    ['SANDBOX_MEMROY=2g', /did you mean BERTH_MEMORY\?/],
    ['NETWORK=none', /did you mean BERTH_NETWORK\?/],
    ['BERTH_ENABLE_GIT_PUSH=true', /did you mean ENABLE_GIT_PUSH\?/],
    ['ENABLE_WORKSPACE_DESTORY=false', /did you mean ENABLE_WORKSPACE_DESTROY\?/],
    ['BERTH_QUOTA=1', /BERTH_QUOTA is not a setting; `berth settings` lists them/],
  ]);
  assert.match(await read('', { env: { BERTH_MEMROY: '2g' } }), /the environment: .*did you mean BERTH_MEMORY\?/);
  await assertRead(
    `COMPOSE_PROJECT_NAME=mine\nBERTH_USER=1000:1000\nBERTH_DOCKER_GROUP=999\nGITLAB_TOKEN=x\nGIT_AUTHOR_DATE=x
     CHAT2SBX_STATE_DIR=$HOME/x\nSANDBOX_MEMORY=1g`,
    { BERTH_MEMORY: '1073741824' },
  );
});

test('a path begins at the home folder or beside the file, and other variables are refused', async () => {
  const under = (name) => join(reader.root, name);
  await assertRead('BERTH_DATA_DIR=$HOME/b\nBERTH_OUTPUT_DIR="${HOME}/out"\nBERTH_CA_FILE=./ca.pem\nHOST_DATA_DIR=${PWD}/data', {
    BERTH_DATA_DIR: under('b'),
    BERTH_OUTPUT_DIR: under('out'),
    BERTH_CA_FILE: under('ca.pem'),
    HOST_DATA_DIR: under('data'),
  }, { cwd: '/' });
  await assertRead('GITHUB_TOKEN=$ecret${x}', { BERTH_DATA_DIR: under('b'), GITHUB_TOKEN: '(set)' }, { env: { BERTH_DATA_DIR: '$HOME/b' } });
  await assertRefused([
    ['BERTH_DATA_DIR=/home/$USER/b', /BERTH_DATA_DIR: "\/home\/\$USER\/b" has a variable, which is not expanded/],
    ['BERTH_GIT_BRANCHES=!${MAIN}', /has a variable/],
    ['BERTH_DATA_DIR=%USERPROFILE%/b', /is not expanded; write the path in full/],
    ['BERTH_DATA_DIR=~me/b', /is not expanded/],
  ]);

  fs.mkdirSync(under('work/data'), { recursive: true });
  fs.writeFileSync(under('work/data/berth.db'), '');
  assert.match(await read('BERTH_DATA_DIR=data', { cwd: under('work') }), /the records are in the working folder's data/);
});

test('a list or a duration may be pasted from a web page, and entries need their commas', async () => {
  await assertRead('BERTH_GIT_BRANCHES=*,\u00a0!main\u00a0\nBERTH_AUDIT_RETENTION=1\u00a0day', { BERTH_GIT_BRANCHES: '*, !main', BERTH_AUDIT_RETENTION: '86400000ms' });
  await assertRefused(['!main !release', '!main;!release', '["!main"]'].map((list) => [`BERTH_GIT_BRANCHES=${list}`, /put plain commas between them/]));
});

test('an edit to the env file of a running controller', async (t) => {
  const berth = newBerth({}, t);
  fs.mkdirSync(berth.dataDir);
  edit(berth, 'BERTH_MEMORY=2g\nBERTH_IDLE_STOP=5h\n');
  const session = await berth.connect();
  await session.finish('workspace_create', { name: 'shop' });
  const said = async (...args) => {
    const { code, stderr } = await berth.cli(args);
    assert.equal(code, 0, stderr);
    return stderr;
  };
  const everyday = [['exec', 'shop', 'true'], ['workspace', 'list'], ['logs', 'shop'], ['audit'], ['status']];

  await t.test('applies at once, also to a client that is connected', async () => {
    edit(berth, 'BERTH_MEMORY=1g\nBERTH_IDLE_STOP=5h\nENABLE_WORKSPACE_DESTROY=false\n');
    assert.match(await session.refusal('workspace_destroy', { workspace_id: 'shop' }), /ENABLE_WORKSPACE_DESTROY/);
    assert.match(await session.refusal('workspace_create', { name: 'big', memory: '2g' }), /limit of 1 GiB/);
    assert.match(await said('workspace', 'list'), /^berth: applied BERTH_MEMORY, ENABLE_WORKSPACE_DESTROY from .*until `berth workspace recreate`\n$/);
    assert.equal(await said('workspace', 'list'), '');
  });

  await t.test('or one line says what waits for a restart', async () => {
    edit(berth, 'BERTH_MEMORY=1g\nBERTH_TOKEN=a-new-and-longer-secret\nENABLE_WORKSPACE_DESTROY=false\n');
    for (const args of everyday) {
      assert.match(await said(...args), /^berth: BERTH_TOKEN, BERTH_IDLE_STOP in \S+ waits for a restart: run `berth stop`.*\n$/);
    }
  });

  await t.test('as does what the environment of the controller overrides', async () => {
    edit(berth, 'BERTH_MEMORY=1g\nBERTH_IDLE_STOP=5h\nENABLE_WORKSPACE_DESTROY=false\nBERTH_IMAGE=other\n');
    assert.equal(await said('workspace', 'list'), '');
    assert.match((await berth.cli(['workspace', 'list'], { env: { BERTH_IMAGE: '' } })).stderr, /BERTH_IMAGE in \S+ waits/);
  });

  await t.test('a mistake changes nothing, and the controller can be used and stopped', async () => {
    for (const [text, message] of [['BERTH_MEMROY=4g', 'did you mean BERTH_MEMORY'], ['BERTH_MEMORY="4g', 'line 1: the quote']]) {
      edit(berth, text);
      for (const args of everyday) assert.match(await said(...args), new RegExp(`^berth: the controller keeps its old settings.*${message}.*\n$`));
      assert.match(await session.refusal('workspace_destroy', { workspace_id: 'shop' }), /ENABLE_WORKSPACE_DESTROY/);
    }
    fs.writeFileSync(file, 'BERTH_DATA_DRI=/elsewhere');
    assert.match((await berth.cli(['--env-file', file, 'stop'])).stderr, /did you mean BERTH_DATA_DIR/);
    assert.match(await berth.output('stop'), /^Stopped/);
    const { code, stderr } = await berth.cli(['workspace', 'list']);
    assert.deepEqual([code, /line 1: the quote/.test(stderr)], [1, true]);
  });
});

test('a controller whose env file comes to name another data folder is used until it is stopped', async (t) => {
  const berth = newBerth({ BERTH_DATA_DIR: undefined }, t);
  berth.env.HOME = berth.root;
  berth.dataDir = join(berth.root, '.local/share/berth');
  await berth.start();
  edit(berth, 'BERTH_DATA_DIR=~/moved');
  assert.match((await berth.cli(['workspace', 'list'])).stderr, /^berth: BERTH_DATA_DIR in \S+ waits for a restart/);
  assert.match(await berth.output('stop'), /^Stopped/);
  assert.equal((await (await berth.start()).json('status')).dataDir, join(berth.root, 'moved'));
});
