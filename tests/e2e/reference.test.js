// The generated pages say what the code does, and the manual's links lead somewhere.
import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { output, run } from './support/host.js';

const read = (...path) => readFileSync(join(...path), 'utf8');
const prose = (page) => read(page).replace(/^```.*?^```$/gms, '');

function pagesUnder(folder) {
  return readdirSync(folder, { withFileTypes: true }).flatMap((entry) =>
    entry.isDirectory() ? pagesUnder(join(folder, entry.name)) : [join(folder, entry.name)],
  );
}

/** As GitHub makes them from headings. */
function anchorsOf(page) {
  const headings = prose(page).match(/(?<=^#+ ).*/gm);
  return headings.map((heading) => heading.toLowerCase().replace(/[^\w -]/g, '').replaceAll(' ', '-'));
}

function leadsSomewhere(page, link) {
  const [path, anchor] = link.split('#');
  const target = path ? join(dirname(page), path) : page;
  return existsSync(target) && (anchor === undefined || anchorsOf(target).includes(anchor));
}

const manual = pagesUnder('docs').filter((page) => page.endsWith('.md'));

test('the references are current: if not, run `make docs`', async () => {
  await output(process.execPath, ['tools/reference.js', join(process.env.BERTH_TEST_BIN, 'berth'), tmpdir()]);
  for (const page of ['tools.md', 'settings.md', 'cli.md']) assert.equal(read('docs/reference', page), read(tmpdir(), page));
});

test('every page is in the README', () => {
  assert.deepEqual(manual.filter((page) => !read('README.md').includes(`(${page})`)), []);
});

test('every link has its page and its heading', () => {
  const pages = [...readdirSync('.').filter((name) => name.endsWith('.md')), 'examples/README.md', ...manual];
  const broken = pages.flatMap((page) =>
    (prose(page).match(/(?<=\]\()(?!https?:)[^)]+/g) ?? [])
      .filter((link) => !leadsSomewhere(page, link))
      .map((link) => `${page}: ${link}`),
  );
  assert.deepEqual(broken, []);
});

test('every source file or folder that the manual names exists', () => {
  const named = [...manual, 'CONTRIBUTING.md'].flatMap(
    (page) => prose(page).match(/(?<=`)(agent|controller|init|lib|tests)\/[a-z\d_/.-]*(\/|\.[ch]|\.js)(?=`)/g) ?? [],
  );
  assert.ok(named.includes('agent/tools.c'));
  assert.deepEqual(named.filter((path) => !existsSync(path)), []);
});

test('every page that the source names exists', async () => {
  const sources = ['agent', 'controller', 'init', 'lib', 'deploy', 'tools', 'berth', 'compose.yaml'];
  const { stdout } = await run('grep', ['-rhoE', String.raw`\bdocs/[a-z/]+\.md`, ...sources]);
  assert.deepEqual(stdout.trim().split('\n').filter((page) => !manual.includes(page)), []);
});
