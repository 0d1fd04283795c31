// Berth's driver for JavaScript and TypeScript. The protocol is described in
// agent/code/interpreter.h. Code that awaits or declares runs in the inspector's REPL mode, as in a
// browser's console, which is what allows top-level await and a repeated const.
'use strict';

// The user's top-level names hide globals, so those that people are apt to reuse are bound here.
const process = require('node:process');
const fs = require('node:fs');
const inspector = require('node:inspector');
const Module = require('node:module');
const net = require('node:net');
const path = require('node:path');
const readline = require('node:readline');
const timers = require('node:timers');
const { pathToFileURL } = require('node:url');
const util = require('node:util');
const vm = require('node:vm');
const { IMPORT, IMPORT_META, parse, rewrite } = require('./rewrite.cjs');
const sigint = require('./sigint.cjs');

const INTERRUPTIONS = ['SIGINT', 'ERR_SCRIPT_EXECUTION_INTERRUPTED', 'ERR_INSPECTOR_COMMAND'];

const typescript = process.argv[2] === 'typescript' ? require('./typescript.cjs') : undefined;
const requests = new net.Socket({ fd: 3, writable: false });
const session = new inspector.Session();
const main = new Module('.');
const unnamed = path.resolve(typescript ? 'session.ts' : 'session.js');
const pendingTimers = new Set();
let origin, userRequire, userImport;
let nextFilename = '';
let isIdle = true;
let abandon = () => {};

const reply = (line) => fs.writeSync(4, `${line}\n`);

function report(error, name) {
  process.exitCode = 1;
  if (error instanceof SyntaxError && error.loc) {
    process.stderr.write(`${name}:${error.loc.line}\nSyntaxError: ${error.message}\n`);
    return;
  }
  const text = (util.types.isNativeError(error) ? '' : 'Uncaught ') + util.inspect(error);
  const shown = text.replace(/\n\s+at .*?(?=( \{)?$)/gm, (frame) =>
    /\bnode:|<anonymous>\)$/.test(frame) || frame.includes(__dirname) ? '' : frame,
  );
  const located = shown.replace(/([^\s(]+):(\d+):(\d+)/g, (place, file, line, column) =>
    typescript ? [file, ...typescript.origin(file, +line, +column)].join(':') : place,
  );
  process.stderr.write(`${located}\n`);
}

// Gives the code the `require` and `import` that a file at this path would have.
function importFrom(file) {
  if (file === origin) return;
  origin = file;
  const importer = new Module('importer');
  importer._compile('module.exports = (name) => import(name)', file);
  userImport = importer.exports;
  userRequire = Module.createRequire(file);
  userRequire.main = main;
  globalThis.require = userRequire;
}

// Finds what `require` would, which includes global packages and files named with no extension.
async function load(specifier) {
  let file;
  try {
    file = userRequire.resolve(specifier);
  } catch {
    file = undefined; // perhaps a package that offers itself only to `import`
  }
  if (/\.json$/.test(file) || (typescript && /\.ts$/.test(file))) {
    const exports = userRequire(file);
    return exports?.__esModule ? exports : { ...exports, default: exports };
  }
  // The query keeps a file that has changed from being served out of the cache.
  if (file && /^[./]/.test(specifier)) {
    return import(`${pathToFileURL(file)}?${fs.statSync(file).mtimeMs}`);
  }
  try {
    return await userImport(specifier);
  } catch (error) {
    if (!file || error.code !== 'ERR_MODULE_NOT_FOUND') throw error;
    return import(pathToFileURL(file));
  }
}

// A CommonJS module's names may be known only to its default export.
async function importName(specifier, name) {
  const module = await load(String(specifier));
  return typeof name === 'string' ? (module[name] ?? module.default?.[name]) : module;
}

// The inspector answers with a handle. This trades it for the value, by way of a global.
function valueOf({ objectId, value, unserializableValue }) {
  if (!objectId) return unserializableValue ? vm.runInThisContext(unserializableValue) : value;
  session.post('Runtime.callFunctionOn', {
    objectId,
    arguments: [{ objectId }],
    functionDeclaration: '(value) => { globalThis.__value = value; }',
  });
  session.post('Runtime.releaseObject', { objectId });
  return globalThis.__value;
}

const INTERRUPTIBLY = { breakOnSigint: true, displayErrors: false };
const starter = new vm.Script('__start()', { filename: __filename });

function evaluatePlainly(script, filename) {
  return { value: new vm.Script(script, { filename }).runInThisContext(INTERRUPTIBLY) };
}

function evaluateInRepl(script, name) {
  const expression = `${script}\n//# sourceURL=${name}`;
  return new Promise((resolve, reject) => {
    globalThis.__start = () =>
      session.post('Runtime.evaluate', { expression, replMode: true }, (error, answer) => {
        if (error) reject(error);
        else if (answer.exceptionDetails) reject(valueOf(answer.exceptionDetails.exception));
        else resolve({ value: valueOf(answer.result) });
      });
    starter.runInThisContext(INTERRUPTIBLY);
  });
}

// As a program would, a call lasts until its timers and requests are done.
function quiet() {
  requests.unref();
  return new Promise((resolve) => process.once('beforeExit', resolve));
}

async function execute(file, name) {
  const source = fs.readFileSync(file, 'utf8');
  const { script, hasValue, needsRepl } = rewrite(typescript?.compile(source, name) ?? source);
  const { value } = await (needsRepl ? evaluateInRepl : evaluatePlainly)(script, name);
  const shown = hasValue ? await value : undefined;
  const isHandle = typeof shown?.unref === 'function';
  if (shown !== undefined && !isHandle) process.stdout.write(`${util.inspect(shown)}\n`);
}

async function run(file) {
  const filename = nextFilename || path.resolve(path.basename(file));
  const name = path.basename(file).replace(/[\s'"]/g, '_');
  const abandoned = new Promise((_, reject) => (abandon = reject));

  importFrom(nextFilename || unnamed);
  nextFilename = '';
  Object.assign(globalThis, { __filename: filename, __dirname: path.dirname(filename) });
  process.argv = [process.execPath, filename];
  process.exitCode = 0;
  const watching = sigint.watch();
  try {
    await Promise.race([execute(file, name).then(quiet), abandoned]);
  } catch (error) {
    if (!INTERRUPTIONS.includes(error?.code)) report(error, name);
    // Nothing that a failed call left behind may keep a later one waiting.
    pendingTimers.forEach(timers.clearTimeout);
    process._getActiveHandles().forEach((handle) => handle.unref?.());
  }
  timers.clearInterval(watching);
  pendingTimers.clear();
  requests.ref();
  return Number(process.exitCode ?? 0) & 0xff;
}

function check(file) {
  try {
    const source = fs.readFileSync(file, 'utf8');
    if (typescript) typescript.compile(source, '');
    else parse(source);
  } catch (error) {
    reply(`invalid ${error.loc?.line ?? 1} ${error.message.replace(/ \(\d+:\d+\)$|\n.*/s, '')}`);
  }
}

function setUp() {
  Object.assign(globalThis, { module: main, exports: main.exports });
  globalThis[IMPORT] = importName;
  Object.defineProperty(globalThis, IMPORT_META, {
    get() {
      const { __filename: filename, __dirname: dirname } = globalThis;
      return { url: pathToFileURL(filename).href, filename, dirname, main: true };
    },
  });
  process.execArgv = [];

  for (const name of ['setTimeout', 'setInterval']) {
    globalThis[name] = new Proxy(timers[name], {
      apply(start, self, args) {
        const timer = Reflect.apply(start, self, args);
        pendingTimers.add(timer);
        return timer;
      },
    });
  }
  // A server goes on between calls, and does not keep the one that started it from ending.
  const { listen } = net.Server.prototype;
  net.Server.prototype.listen = function (...args) {
    return listen.apply(this, args).unref();
  };
  process.on('uncaughtException', (error) => (isIdle ? report(error) : abandon(error)));
  sigint.claim();
  process.on('SIGINT', () => abandon({ code: 'SIGINT' }));
  session.connect();
}

/** Node reads its extra authorities only as it starts. From 22.19 on, they can be replaced. */
function set(assignment) {
  const [, name, value] = /^([^=]*)=(.*)/s.exec(assignment);
  process.env[name] = value;
  if (name !== 'NODE_EXTRA_CA_CERTS') return;
  try {
    const extra = fs.readFileSync(value, 'utf8').match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g);
    const tls = require('node:tls');
    tls.setDefaultCACertificates([...tls.rootCertificates, ...extra]);
  } catch {
    process.stderr.write('A secret was set after this session began. To use it, reset the session.\n');
  }
}

const verbs = {
  run,
  check,
  saved: (file) => void delete require.cache[file],
  prepare: (filename) => void (nextFilename = filename),
  path: (value) => void (process.env.PATH = value),
  set,
};

setUp();
readline
  .createInterface({ input: requests })
  .on('line', async (request) => {
    const [, verb, argument] = /^(\w+) (.*)/s.exec(request);
    isIdle = false;
    const status = await verbs[verb](argument);
    isIdle = true;
    reply(`done ${status ?? 0}`);
  })
  .on('close', () => process.exit());
reply('done 0');
