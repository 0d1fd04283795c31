// Files for a user who is at another machine: the link of an export, and a file attached in ChatGPT.
import assert from 'node:assert/strict';
import { createHash, randomBytes } from 'node:crypto';
import * as fs from 'node:fs';
import http from 'node:http';
import { join } from 'node:path';
import { test } from 'node:test';
import { newBerth } from '../e2e/support/berth.js';
import { output, until } from '../e2e/support/host.js';
import { Session } from '../e2e/support/session.js';
import { launchBrowser, openPage } from './support/browser.js';
import { listen, newWeb, openTunnel, setSetting } from './support/web.js';

const [FILES, ELSEWHERE] = ['203.0.113.10', '203.0.113.11'];

const web = await newWeb(FILES, ELSEWHERE);
const berth = newBerth({ ...web.settings, BERTH_ATTACHMENT_HOSTS: FILES, BERTH_MAX_TRANSFER: '80m' });
const master = await berth.connect();
const [session, offline] = ['shop', 'offline'].map((name) => master.in(name));
await Promise.all([{ name: 'shop' }, { name: 'offline', network: 'none' }].map((args) => master.finish('workspace_create', args)));

const sha256 = (bytes) => createHash('sha256').update(bytes).digest('hex');
const bytesOf = async (response) => Buffer.from(await response.arrayBuffer());
const statusOf = async (link) => (await fetch(link, { method: 'HEAD' })).status;

async function exported(script, path, client = session) {
  await session.sh(script);
  return client.finish('file_export', { path });
}

/** Each entry's name and content, by Python's reader. */
async function unzip(link) {
  const path = join(berth.root, 'download.zip');
  fs.writeFileSync(path, await bytesOf(await fetch(link)));
  const script = 'import json, sys, zipfile; z = zipfile.ZipFile(sys.argv[1]); print(json.dumps({n: z.read(n).decode() for n in z.namelist()}))';
  return JSON.parse(await output('python3', ['-c', script, path]));
}

function attach(path, bytes, file_name, host = FILES) {
  const download_url = `https://${host}${path}`;
  web.pages[download_url] = typeof bytes === 'function' ? bytes : (response) => response.end(bytes);
  return { download_url, file_id: 'file-1', mime_type: 'application/octet-stream', file_name };
}

test('a link serves the bytes that were exported, here or at the public URL', async (t) => {
  const { link, linkExpires, files } = await exported('head -c 3000000 /dev/urandom >noise', 'noise');
  await session.sh('echo changed >noise');
  assert.ok(link.startsWith(new URL('/download/', berth.endpoint)));
  assert.ok(Math.abs(Date.parse(linkExpires) - Date.now() - 3600_000) < 600_000);
  assert.equal(sha256(await bytesOf(await fetch(link))), sha256(fs.readFileSync(files[0])));
  assert.equal((await fetch(link, { method: 'HEAD' })).headers.get('content-length'), '3000000');
  assert.equal((await fetch(link, { method: 'POST' })).status, 405);
  assert.equal(await statusOf(link.replace(/.\/noise$/, '/noise')), 404);
  assert.equal((await session.call('file_export')).link, undefined);

  const origin = await openTunnel(berth, { t });
  const empty = await exported(': >empty', 'empty');
  assert.ok(empty.link.startsWith(`${origin}/download/`));
  assert.equal(await (await fetch(empty.link)).text(), '');
  assert.ok(!(await berth.output('audit', '--json')).includes(link.split('/').at(-2)));
  await setSetting(berth, 'BERTH_PUBLIC_URL', '');
});

test('a folder is a zip of that export and no more, however many files it has', async () => {
  const site = await exported('mkdir -p site/sub && cd site && echo a >é.txt && : >sub/empty && ln -s é.txt link', 'site');
  assert.match(site.link, /\/site\.zip$/);
  assert.deepEqual(await unzip(site.link), { 'é.txt': 'a\n', 'sub/empty': '', link: 'é.txt' });
  assert.deepEqual(await unzip((await session.call('file_export', { path: 'site' })).link), await unzip(site.link));

  const many = await exported('cd /output && for i in $(seq 400); do echo $i >file-$i; done');
  assert.ok(many.truncated);
  assert.deepEqual(await unzip(many.link), Object.fromEntries(Array.from({ length: 400 }, (_, i) => [`file-${i + 1}`, `${i + 1}\n`])));
});

test('a browser saves a page, and never shows it', async (t) => {
  const name = 'résumé "x";.html';
  const { link } = await exported(`echo '<script>alert(1)</script>' >'${name}'`, name);
  const { headers } = await fetch(link);
  assert.deepEqual(['content-type', 'x-content-type-options', 'content-security-policy'].map((key) => headers.get(key)),
    ['application/octet-stream', 'nosniff', "sandbox; default-src 'none'"]);

  const browser = await launchBrowser();
  t.after(() => browser.close());
  const page = await openPage(browser);
  const [download] = await Promise.all([page.waitForEvent('download'), assert.rejects(page.goto(link), /Download is starting|ERR_ABORTED/)]);
  assert.equal(download.suggestedFilename().replace(/[_"]/g, ''), 'résumé x;.html');
  assert.equal(fs.readFileSync(await download.path(), 'utf8'), '<script>alert(1)</script>\n');
  assert.equal(page.url(), 'about:blank');
});

test('a link outlasts the controller, but not its time or a change of its file', async () => {
  const [kept, edited, replaced] = [await exported('echo 1 >a', 'a'), await exported('echo 2 >b', 'b'), await exported('echo 3 >c', 'c')];
  fs.appendFileSync(edited.files[0], "the owner's own note");
  fs.rmSync(replaced.files[0]);
  fs.symlinkSync(join(berth.dataDir, 'token'), replaced.files[0]);
  await berth.output('stop');
  await berth.restart();
  assert.deepEqual(await Promise.all([kept, edited, replaced].map(({ link }) => statusOf(link))), [200, 410, 410]);

  await setSetting(berth, 'BERTH_LINK_LIFETIME', '1s');
  const brief = await session.call('file_export', { path: 'a' });
  await setSetting(berth, 'BERTH_LINK_LIFETIME', '1h');
  await until(async () => (await statusOf(brief.link)) === 404);
  assert.equal(await statusOf(kept.link), 200);
});

test("revoking a client ends its links, and cuts a download short", async () => {
  const client = await Session.connect({ url: `${berth.endpoint}/${await berth.output('token', 'create', 'guest', '-w', 'shop')}` });
  berth.sessions.push(client);
  const { link } = await exported('head -c 70M /dev/zero >large', 'large', client);
  const [abandoned, unread] = await Promise.all([fetch(link), fetch(link)]);
  await abandoned.body.cancel();
  await berth.output('token', 'rm', 'guest');
  await assert.rejects(bytesOf(unread));
  assert.equal(await statusOf(link), 404);
});

test('file_import is listed as ChatGPT asks', async () => {
  const { _meta, inputSchema } = (await master.client.listTools()).tools.find(({ name }) => name === 'file_import');
  const { properties, required } = inputSchema.properties.file;
  assert.deepEqual(_meta, { 'openai/fileParams': ['file'] });
  assert.deepEqual([Object.keys(properties), required], [['download_url', 'file_id', 'mime_type', 'file_name'], ['download_url', 'file_id']]);
});

test('an attached file arrives whole, under a safe name, and an archive can be unpacked', async () => {
  const bytes = randomBytes(2 * 1024 * 1024);
  const { files } = await session.finish('file_import', { file: attach('/a?sig=private', bytes, '../../data.bin') });
  assert.deepEqual(files, ['/workspace/data.bin']);
  assert.equal(await session.sh('sha256sum <data.bin; stat -c %a data.bin'), `${sha256(bytes)}  -\n644`);
  assert.deepEqual((await session.call('file_import', { file: attach('/b', 'other', 'data.bin') })).kept, files);
  assert.deepEqual((await session.call('file_import', { file: attach('/c', '', '..') })).files, ['/workspace/attachment']);

  const zip = await bytesOf(await fetch((await exported('mkdir pair && echo 1 >pair/a && echo 2 >pair/b', 'pair')).link));
  await offline.call('file_import', { file: attach('/d', zip, 'pair.zip'), extract: true, path: 'unpacked' });
  assert.equal(await offline.sh('cat unpacked/*'), '1\n2');
  assert.ok(!(await berth.output('audit', '--json')).includes('sig=private'));
});

test('a file that is cut short, missing or too large imports nothing', async () => {
  const cut = (response) => response.writeHead(200, { 'Content-Length': 100 }).write('part', () => response.destroy());
  for (const [args, message] of [
    [{ file: attach('/cut', cut, 'bad') }, /did not arrive whole|cannot reach/],
    [{ file: attach('/gone', (response) => response.writeHead(403).end('no'), 'bad') }, /status 403; ask the user to attach/],
    [{ file: attach('/huge', Buffer.alloc(81 * 1024 * 1024), 'bad') }, /larger than BERTH_MAX_TRANSFER/],
    [{ file: { file_id: 'file-1' } }, /no https download_url/],
    [{ file: '/mnt/data/bad' }, /file must be an attached file/],
    [{ file: attach('/e', 'x', 'bad'), source: '.' }, /not both/],
    [{}, /source is required/],
  ]) assert.match(await session.refusal('file_import', args), message);
  await session.sh('test ! -e bad');
  assert.deepEqual(fs.readdirSync(berth.dataDir).filter((name) => name.startsWith('attachment')), []);
});

test("no file comes from a private address, or from where a workspace's network does not lead", async (t) => {
  let connections = 0;
  const port = await listen(http.createServer().on('connection', () => connections++), t);
  const redirect = (Location) => (response) => response.writeHead(302, { Location }).end();
  for (const file of [
    ...[`https://127.0.0.1:${port}/`, `https://localhost:${port}/`, `http://127.0.0.1:${port}/`, `file://${berth.dataDir}/token`].map((download_url) => ({ download_url })),
    attach('/inward', redirect(`http://127.0.0.1:${port}/`)),
  ]) assert.match(await session.refusal('file_import', { file }), /from a public address|no https download_url/);
  assert.equal(connections, 0);

  const outside = attach('/outside', 'x', 'outside', ELSEWHERE);
  const onward = attach('/onward', redirect(outside.download_url), 'onward');
  assert.match(await offline.refusal('file_import', { file: outside }), /network is restricted.*BERTH_ATTACHMENT_HOSTS/);
  assert.match(await offline.refusal('file_import', { file: onward }), /status 302/);
  assert.ok(!web.tunnels.includes(`${ELSEWHERE}:443`));
  assert.deepEqual((await session.call('file_import', { file: onward })).files, ['/workspace/onward']);
});
