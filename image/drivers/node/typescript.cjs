// TypeScript as JavaScript. Types are removed and not checked, as under tsx, Bun and Node itself.
'use strict';

const fs = require('node:fs');
const Module = require('node:module');
const path = require('node:path');

// The compiler that came with Node goes before any that NODE_PATH leads to.
const besideNode = path.join(process.execPath, '../../lib');
const ts = require(require.resolve('typescript', { paths: [besideNode] }));

const maps = new Map();

function transpile(source, options) {
  const { outputText, sourceMapText, diagnostics } = ts.transpileModule(source, {
    reportDiagnostics: true,
    compilerOptions: { target: 'es2022', ...options },
  });
  for (const { file, start, messageText } of diagnostics) {
    const error = new SyntaxError(ts.flattenDiagnosticMessageText(messageText, ' '));
    error.loc = { line: file.getLineAndCharacterOfPosition(start).line + 1 };
    throw error;
  }
  return { outputText, sourceMapText };
}

// An import that this call does not use is kept, since the next call may.
function compile(source, name) {
  const options = { module: 'preserve', verbatimModuleSyntax: true, sourceMap: true };
  const { outputText, sourceMapText } = transpile(source, options);
  maps.set(name, new Module.SourceMap(JSON.parse(sourceMapText)));
  return outputText;
}

// The line and column that the user wrote, for a place in what `compile` made of it.
function origin(name, line, column) {
  const found = maps.get(name)?.findEntry(line - 1, column - 1);
  if (found?.originalLine === undefined) return [line, column];
  return [found.originalLine + 1, found.originalColumn + 1];
}

require.extensions['.ts'] = (module, file) => {
  const options = { module: 'commonjs', esModuleInterop: true };
  module._compile(transpile(fs.readFileSync(file, 'utf8'), options).outputText, file);
};

const isFile = (file) => fs.existsSync(file) && fs.statSync(file).isFile();

// From TypeScript, './a' is a.ts before a.js; and './a.js' is a.ts where there is no a.js.
function preferSource(request, parent) {
  if (!parent?.filename?.endsWith('.ts') || !/^(\.\.?(\/|$)|\/)/.test(request)) return request;
  const named = path.resolve(path.dirname(parent.filename), request);
  const files = [named, `${named.replace(/\.js$/, '')}.ts`, `${named}.js`];
  const inFolder = path.join(named, 'index.ts');
  return [...(/(^|\/)\.{0,2}$/.test(request) ? [] : files), inFolder].find(isFile) ?? request;
}

// Both, since _load remembers what a request has meant, and require.resolve does not call it.
for (const name of ['_load', '_resolveFilename']) {
  const original = Module[name];
  Module[name] = (request, parent, ...rest) =>
    original.call(Module, preferSource(request, parent), parent, ...rest);
}

compile('const warm: number = 0', '');
module.exports = { compile, origin };
