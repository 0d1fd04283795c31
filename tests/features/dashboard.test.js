// The dashboard, in Chromium. With DASHBOARD_SHOTS set to a folder, it leaves screenshots there.
/* global document, getComputedStyle */
import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { newBerth } from '../e2e/support/berth.js';
import { output, until } from '../e2e/support/host.js';
import { freePorts } from '../e2e/support/tcp.js';
import { launchBrowser, openPage } from './support/browser.js';

const MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>';
const NOBODY = 65534;

const berth = newBerth({ BROWSER: '' });
const [browser] = await Promise.all([launchBrowser(), berth.start()]);
after(() => browser.close());
const { origin, port } = new URL(berth.endpoint);
const page = await openPage(browser, { viewport: { width: 1180, height: 860 } });
const origins = new Set();
page.on('request', (request) => origins.add(new URL(request.url()).origin));
let assistant, shop;

const see = (text, within = page) => within.getByText(text).first().waitFor();
const buttonOf = (name, within = page) => within.getByRole('button', { name, exact: true });
const press = (name, within) => buttonOf(name, within).click();
const go = (name) => page.getByRole('link', { name }).last().click();
const visit = (path) => page.goto(`${origin}/dashboard/#/${path}`);
const dialog = page.getByRole('dialog');
const step = (text) => page.locator('.step', { hasText: text }).first();
const settings = (text) => fs.writeFileSync(join(berth.dataDir, 'berth.env'), `${text}\n`);
const stateOf = async (name) => (await berth.json('workspace', 'list', '--all')).find((each) => each.name === name).state;
const tokenOf = (of) => of.evaluate(() => localStorage.getItem('berth-token'));

async function shot(name) {
  if (process.env.DASHBOARD_SHOTS) await page.screenshot({ path: join(process.env.DASHBOARD_SHOTS, `${name}.png`) });
}

async function open(text) {
  await step(text).locator('.line').click();
  return step(text);
}

async function downloadBy(action) {
  const [download] = await Promise.all([page.waitForEvent('download'), action()]);
  return [download.suggestedFilename(), fs.readFileSync(await download.path(), 'utf8')];
}

/** Unlike fetch, it can set Host. */
async function request(path, { method = 'POST', token, headers, body } = {}) {
  const sent = http.request(`${origin}${path}`, { method, agent: false, headers: { ...(token && { Authorization: `Bearer ${token}` }), ...headers } });
  const [response] = await once(sent.end(body && JSON.stringify(body)), 'response');
  return { status: response.statusCode, headers: response.headers, text: (await response.toArray()).join('') };
}

const callAs = (token, name, args = {}, headers) =>
  request('/dashboard/api/call', { token, headers, body: { jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name, arguments: args } } });

test('`berth open` hands a browser a link, which signs in once', async () => {
  await visit('');
  await see('You are not signed in');

  const opener = join(berth.root, 'opener');
  fs.writeFileSync(opener, '#!/bin/sh\necho "$1" >"$0.new" && mv "$0.new" "$0.link"\n', { mode: 0o755 });
  const link = (await berth.cli(['open'], { env: { BROWSER: opener } })).stdout.trim();
  await until(() => fs.existsSync(`${opener}.link`));
  assert.equal(fs.readFileSync(`${opener}.link`, 'utf8').trim(), link);

  const code = link.split('=')[1];
  assert.equal((await callAs(code, 'admin_list')).status, 401);
  await page.goto(link);
  await see('No workspaces yet');
  assert.equal(page.url(), `${origin}/dashboard/#/`);
  assert.match((await request('/dashboard/api/sign-in', { token: code })).text, /has been used or has expired; run `berth open`/);

  const token = await tokenOf(page);
  for (const name of fs.readdirSync(berth.dataDir).filter((each) => /^(berth\.db|berth\.log|audit)/.test(each))) {
    const stored = fs.readFileSync(join(berth.dataDir, name));
    assert.ok(!stored.includes(token) && !stored.includes(code), name);
  }
});

test("a link is of no use to another of the machine's users, and is then spent", async () => {
  const code = (await berth.output('open', '--print')).split('=')[1];
  const curl = ['-sS', '--noproxy', '*', '-d', '', '-H', `Authorization: Bearer ${code}`, `${origin}/dashboard/api/sign-in`];
  assert.match(await output('curl', curl, { uid: NOBODY, cwd: '/' }), /this browser is another user's/);
  assert.match(await output('curl', curl), /has been used/);
});

test('empty views say what to do next', async () => {
  await shot('empty');
  await go('Blocked hosts');
  await see('berth workspace set NAME --network allowlist');
  await go('Clients');
  await see('berth token create NAME');
  await visit('w/absent');
  await see('There is no such workspace');
  await go('See all workspaces');
});

test('a workspace appears, with its state, boundary, memory, disk, jobs, services and ports', async () => {
  berth.token = await berth.output('token', 'create', 'claude');
  assistant = (await berth.connect()).in('shop');
  shop = await (await berth.connect()).finish('workspace_create', { name: 'shop', network: 'allowlist', memory: '2g' });
  await assistant.call('service_start', { name: 'web', command: 'echo serving; exec sleep 3000' });
  const { url } = await assistant.call('port_expose', { port: 30800 });
  await assistant.exec('echo watching for changes; sleep 3000', { wait_seconds: 0 });

  const row = page.getByRole('row', { name: /shop/ });
  await see('running', row);
  await see(shop.workspace.boundary, row);
  await see('of 2 GiB', row.locator('[data-label=Memory]'));
  await see(/\d [KMGT]?i?B/, row.locator('[data-label=Disk]'));
  await see(/^1$/, row.locator('[data-label=Jobs]'));
  await see(/^1$/, row.locator('[data-label=Services]'));
  assert.equal(await row.getByRole('link', { name: '30800' }).getAttribute('href'), url);
});

test('the timeline shows calls as they run, with their output, files and diff', async () => {
  await go('shop');
  await step('watching for changes').waitFor();
  const content = 'def total(items, discount=0):\n    """The price of a cart."""\n    subtotal = sum(item.price for item in items)\n    return subtotal - discount\n';
  await assistant.call('file_write', { path: 'cart.py', content });
  await assistant.sh("printf -- '-- a/cart.py\\n' >notes.txt");

  const running = assistant.finish('workspace_exec', { command: 'until [ -e /tmp/go ]; do sleep 0.1; done; echo 1 test failed; exit 3' });
  await see('running', step('until ['));
  await assistant.sh('touch /tmp/go');
  await running;
  await see('exit 3', step('until ['));

  await assistant.sh("sed -i 's/subtotal - discount/max(subtotal - discount, 0)/' cart.py; rm notes.txt; echo 12 tests passed");
  await see('~1−1', step('sed -i'));
  const edit = await open('sed -i');
  await see('claude', edit);
  await see(/^12 tests passed/, edit.locator('.output'));
  await buttonOf('Undo to here', edit).waitFor();
  const cells = (path, kind) => edit.getByRole('region', { name: path }).locator(`tr.${kind} td`).allTextContents();
  assert.deepEqual(await cells('cart.py', 'deleted'), ['4', '', '−', '    return subtotal - discount']);
  assert.deepEqual(await cells('cart.py', 'added'), ['', '4', '+', '    return max(subtotal - discount, 0)']);
  assert.deepEqual(await cells('notes.txt', 'deleted'), ['1', '', '−', '-- a/cart.py']);
  await page.mouse.move(0, 0);
  await shot('timeline');
});

test('it has a dark theme, and fits a phone', async () => {
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await page.emulateMedia({ colorScheme: 'dark' });
  assert.notEqual(await background(), light);
  await shot('dark');

  await page.setViewportSize({ width: 360, height: 740 });
  const overflow = () => page.evaluate(() => document.documentElement.scrollWidth - document.documentElement.clientWidth);
  assert.equal(await overflow(), 0);
  await shot('phone-timeline');
  await go('Workspaces');
  await see('of 2 GiB');
  assert.equal(await overflow(), 0);
  await shot('phone');
  await page.setViewportSize({ width: 1180, height: 860 });
  await page.emulateMedia({ colorScheme: 'light' });
  await go('shop');
});

test('a file is downloaded from a diff, or by its path', async () => {
  const edit = await open('sed -i');
  const expected = ['cart.py', `${(await assistant.sh('cat cart.py')).trimEnd()}\n`];
  assert.deepEqual(await downloadBy(() => press('Download cart.py', edit)), expected);

  await press('Download…');
  await dialog.getByRole('textbox').fill('/workspace/absent');
  await press('Download', dialog);
  await see('absent', page.locator('.toast.bad'));
  await press('Dismiss', page.locator('.toast.bad'));

  await press('Download…');
  await dialog.getByRole('textbox').fill('/workspace/cart.py');
  assert.deepEqual(await downloadBy(() => page.keyboard.press('Enter')), expected);
});

test('undo asks first, and works by keyboard', async () => {
  await buttonOf('Undo to here', step('sed -i')).focus();
  await page.keyboard.press('Enter');
  await see('notes.txt', dialog);
  await shot('undo');
  await page.keyboard.press('Escape');
  await page.locator('button:focus:not([aria-busy])', { hasText: 'Undo to here' }).waitFor();
  assert.match(await assistant.sh('cat cart.py'), /max\(/);

  await page.keyboard.press('Enter');
  await dialog.locator('button:focus', { hasText: 'Cancel' }).waitFor();
  await page.keyboard.press('Tab');
  await page.keyboard.press('Enter');
  await see(/^Restored \d+ and removed 0/);
  await see('dashboard · workspace_undo');
  assert.match(await assistant.sh('cat cart.py notes.txt'), /return subtotal - discount\n-- a\/cart.py/);
});

test('hostile commands, output, names and diffs stay text', async () => {
  await assistant.sh(`printf '%s\\n' '${MARKUP}' 'a\u202eb' | tee '<img src=x>.html' # hostile`);
  const hostile = await open('# hostile');
  await see(MARKUP, hostile.locator('.output'));
  const file = hostile.getByRole('region', { name: '<img src=x>.html' });
  await see(MARKUP, file);
  await see('a<U+202E>b', file);
  assert.equal(await page.locator('main img, main script').count(), 0);
  assert.equal(await page.title(), 'shop · Berth');
});

test('older calls and reads are shown when asked for', async () => {
  await assistant.call('file_read', { path: 'cart.py' });
  await page.getByRole('checkbox').check();
  await see('claude · file_read');
  for (let i = 0; i < 50; i++) await assistant.call('file_read', { path: 'notes.txt' });
  await step('watching for changes').waitFor({ state: 'detached' });
  await page.reload();
  await page.getByRole('checkbox').check();
  await press('Show older');
  await step('watching for changes').waitFor();
  assert.equal(await page.locator('.step', { hasText: 'claude · file_read' }).count(), 51);
});

test("a job's and a service's output is followed, and a job is stopped", async () => {
  await go('Jobs');
  const job = page.locator('.item', { hasText: 'watching' });
  for (const [item, text] of [[job, 'watching for changes'], [page.locator('.item', { hasText: 'web' }), 'serving']]) {
    await press('Follow output', item);
    await see(text, dialog.locator('.output'));
    await press('Close', dialog);
  }
  await shot('jobs');
  await press('Stop job', job);
  await press('Stop job', dialog);
  await job.waitFor({ state: 'detached' });
  assert.deepEqual((await assistant.call('workspace_status')).jobs, []);
});

test('the terminal runs a shell, with colours, its size and a long paste', async () => {
  const screen = page.locator('.xterm-rows');
  const type = async (line) => page.keyboard.insertText(line).then(() => page.keyboard.press('Enter'));
  await go('Terminal');
  await press('Open a terminal');
  await page.locator('.xterm-helper-textarea:focus').waitFor({ state: 'attached' });
  await type("printf '\\e[31mred%s\\e[38;2;1;200;3m true%s\\e[m\\n' 1 2; echo typed >typed.txt");
  const colourOf = (text) => until(() => screen.getByText(text).evaluate((span) => getComputedStyle(span).color));
  assert.deepEqual([await colourOf('red1'), await colourOf('true2')], ['rgb(255, 123, 114)', 'rgb(1, 200, 3)']);
  await shot('terminal');

  await type('stty -icanon -echo; echo ready$?; head -c 400000 | wc -c; stty sane');
  await see('ready0', screen);
  await page.keyboard.insertText('x'.repeat(400_000));
  await see(/^400000/, screen);

  await go('Timeline');
  await see('+1', step('files changed outside'));
  await go('Terminal');
  await screen.click();
  await type('was=$(stty size); echo measured$?; while [ "$(stty size)" = "$was" ]; do sleep 0.1; done; echo resized$?');
  await see('measured0', screen);
  await page.setViewportSize({ width: 1000, height: 860 });
  await see('resized0', screen);
  await page.setViewportSize({ width: 1180, height: 860 });

  await page.keyboard.press('Control+Shift+X');
  await page.keyboard.press('Enter');
  await see('The shell has ended.');
  await until(async () => (await assistant.call('workspace_status')).jobs.length === 0);
});

test('a blocked host is allowed with its button', async () => {
  await assistant.exec('for name in api.blocked.test other.blocked.test all; do getent hosts $name; done');
  await page.getByRole('navigation', { name: 'This workspace' }).getByRole('link', { name: 'Blocked hosts' }).click();
  await see('other.blocked.test');
  await visit('blocked');
  await see('What workspaces tried to reach');
  await see('api.blocked.test');
  await shot('blocked');
  await press('Allow api.blocked.test for shop');
  await buttonOf('Allow api.blocked.test for shop').waitFor({ state: 'detached' });
  assert.deepEqual((await berth.json('network', 'ls', 'shop')).allowed, [{ target: 'api.blocked.test', source: 'workspace' }]);
  const targets = (await berth.json('network', 'blocked')).map(({ target }) => target);
  assert.ok(targets.includes('other.blocked.test') && !targets.includes('api.blocked.test') && !targets.includes('all'), String(targets));
});

test('to allow an address, which may be private, it asks first', async (t) => {
  // The refusal is played, so that nothing is sent to that address.
  const target = '192.0.2.7:5432';
  const text = JSON.stringify([{ workspace: 'shop', workspaceId: shop.workspace.id, target, isAddress: true, count: 1, last: new Date() }]);
  await page.route('**/api/call', (route) => (route.request().postData().includes('admin_network_blocked')
    ? route.fulfill({ json: { jsonrpc: '2.0', id: 1, result: { content: [{ type: 'text', text }] } } })
    : route.continue()));
  t.after(() => page.unrouteAll({ behavior: 'ignoreErrors' }));
  const isAllowed = async () => (await berth.json('network', 'ls', 'shop')).allowed.some((each) => each.target === target);

  await press(`Allow ${target} for shop`);
  await press('Cancel', dialog);
  assert.ok(!(await isAllowed()));
  await press(`Allow ${target} for shop`);
  await press('Allow', dialog);
  await see(`shop may now reach ${target}`);
  assert.ok(await isAllowed());
});

test('clients are listed with their grants, and one is revoked', async () => {
  const token = await berth.output('token', 'create', 'reviewer', '--workspace', 'shop', '--read-only');
  const ping = async () => (await request('/mcp', { token, body: { jsonrpc: '2.0', id: 1, method: 'ping' } })).status;
  await berth.output('connect', 'codex');
  await go('Clients');
  await see(/codex reads and writes\s*All workspaces · runs berth stdio/, page.locator('main'));
  await see(/reviewer reads only\s*Only shop · never used/, page.locator('main'));
  await shot('clients');
  await press('Revoke reviewer');
  await press('Cancel', dialog);
  assert.equal(await ping(), 200);
  await press('Revoke reviewer');
  await press('Revoke', dialog);
  await see('Revoked reviewer.');
  assert.equal(await ping(), 401);
});

test('a workspace is forked, stopped, started, destroyed and restored', async () => {
  await go('Workspaces');
  await press('Fork shop');
  await dialog.getByRole('textbox').fill('trial');
  await press('Fork', dialog);
  await see('Forked shop as trial.');
  assert.equal(await berth.output('exec', 'trial', '--', 'cat', 'typed.txt'), 'typed');

  for (const [verb, done, state] of [['Stop', 'Stopped', 'stopped'], ['Start', 'Started', 'running'], ['Destroy', 'Destroyed', 'destroyed'], ['Restore', 'Restored', 'stopped']]) {
    await press(`${verb} trial`);
    if (verb !== 'Start') await press(verb, dialog);
    await see(`${done} trial.`);
    assert.equal(await stateOf('trial'), state);
  }
  await buttonOf('Start trial').waitFor();
  await shot('workspaces');
  const tools = (await berth.output('audit', '--json', '--who', 'dashboard', '--workspace', 'trial')).split('\n').map((line) => JSON.parse(line).tool);
  assert.deepEqual(tools.slice(0, 4), ['workspace_create', 'workspace_stop', 'admin_start', 'workspace_destroy']);
});

test('the sign-in opens only what the page shows, and nothing else opens that', async () => {
  const token = await tokenOf(page);
  const { token: master } = await berth.json('status');
  for (const other of [undefined, master, berth.token, `${token}0`]) assert.equal((await callAs(other, 'admin_list')).status, 401);
  assert.equal((await request('/dashboard/api/sign-in', { token })).status, 401);
  assert.equal((await request('/mcp', { token, body: {} })).status, 401);

  const refusals = await Promise.all([
    callAs(token, 'controller_status'),
    callAs(token, 'admin_token_create', { name: 'more' }),
    callAs(token, 'admin_set', { workspace_id: 'shop', profile: 'privileged' }),
    callAs(token, 'workspace_create', { name: 'more', image: 'other' }),
    request('/dashboard/api/open', { token, body: { workspace: 'shop', method: 'berth/hello' } }),
  ]);
  for (const { text } of refusals) assert.match(text, /the dashboard cannot do that/);
  assert.equal((await request('/dashboard/api/send', { token, headers: { 'Berth-Stream': 'absent' } })).status, 410);
  assert.equal((await request('/dashboard/../token', { method: 'GET' })).status, 404);
});

test('a page on another port can neither read the sign-in, use it, nor frame the dashboard', async (t) => {
  const heard = [];
  const server = http.createServer((incoming, response) => {
    heard.push(JSON.stringify(incoming.headers));
    response.setHeader('Content-Type', 'text/html').end(`<iframe src="${origin}/dashboard/"></iframe>`);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const other = await page.context().newPage();
  t.after(() => other.close().then(() => server.close().closeAllConnections()));
  const refusal = other.waitForEvent('console', { predicate: (message) => /frame-ancestors/.test(message.text()), timeout: 120_000 });
  await other.goto(`http://127.0.0.1:${server.address().port}/`, { timeout: 120_000 });
  await refusal;

  const token = await tokenOf(page);
  assert.deepEqual([await tokenOf(other), await page.context().cookies()], [null, []]);
  assert.ok(!heard.join().includes(token));
  const tryCall = ([url, given]) => fetch(url, { method: 'POST', headers: { Authorization: `Bearer ${given}` } }).then(() => 'answered', () => 'refused');
  assert.equal(await other.evaluate(tryCall, [`${origin}/dashboard/api/call`, token]), 'refused');
  assert.equal((await callAs(token, 'admin_list', {}, { Origin: new URL(other.url()).origin })).status, 403);
});

test('a sign-in does not follow the controller to another port, since a workstation may get the old one', async (t) => {
  const moving = newBerth({ BROWSER: '' }, t);
  const post = (link, name, token) => fetch(new URL(`api/${name}`, link), { method: 'POST', headers: { Authorization: `Bearer ${token}` } });
  await moving.start();
  const link = await moving.output('open');
  const { token } = await (await post(link, 'sign-in', link.split('=')[1])).json();
  assert.equal((await post(link, 'absent', token)).status, 404);

  const elsewhere = await freePorts();
  await moving.kill();
  moving.env.BERTH_PORT = String(elsewhere);
  assert.equal((await post(await moving.output('open'), 'absent', token)).status, 401);
});

test('a build without xterm.js says so, on the page and in `berth doctor`', async (t) => {
  const lacking = newBerth({ BROWSER: '' }, t);
  const script = Buffer.from(await (await fetch(`${origin}/dashboard/xterm.js`)).arrayBuffer());
  const program = fs.readFileSync(lacking.program);
  const start = program.indexOf(script);
  fs.writeFileSync((lacking.program = join(lacking.root, 'berth')), program.fill(' ', start, start + script.length), { mode: 0o755 });
  const { workspace } = JSON.parse(await lacking.output('call', 'workspace_create'));

  const other = await openPage(browser);
  t.after(() => other.close());
  await other.goto(await lacking.output('open'));
  await other.getByRole('link', { name: workspace.name }).click();
  await other.getByRole('link', { name: 'Terminal' }).click();
  await press('Open a terminal', other);
  await see(/built without xterm\.js\s*Use berth shell/, other.locator('main'));

  await lacking.output('stop');
  const { stdout } = await lacking.cli(['doctor'], { env: { BERTH_IMAGE: 'berth-never-built' } });
  assert.match(stdout, /^warning +dashboard +it has no terminal/m);
});

test('it is served at the public URL only if the owner says so', async () => {
  const token = await tokenOf(page);
  const statuses = () => Promise.all([{ Host: 'berth.test' }, { 'X-Forwarded-For': '203.0.113.5' }].flatMap((headers) =>
    [request('/dashboard/', { method: 'GET', headers }), callAs(token, 'admin_list', {}, headers)].map(async (answer) => (await answer).status)));

  settings('BERTH_PUBLIC_URL=https://berth.test');
  assert.match((await berth.cli(['open', '--public'])).stderr, /BERTH_DASHBOARD_PUBLIC=true/);
  assert.deepEqual(await statuses(), [404, 404, 404, 404]);
  settings('BERTH_PUBLIC_URL=https://berth.test\nBERTH_DASHBOARD_PUBLIC=true');
  assert.match(await berth.output('open', '--public'), /^https:\/\/berth\.test\/dashboard\/#code=\w+$/);
  assert.deepEqual(await statuses(), [200, 200, 200, 200]);
  settings('');
});

test('signing out ends the sign-in and its terminal, and so does its time', async () => {
  const signIn = async () => JSON.parse((await request('/dashboard/api/sign-in', { token: (await berth.output('open')).split('=')[1] })).text).token;
  const [first, second] = [await tokenOf(page), await signIn()];
  await press('Sign out');
  await see('You are not signed in');
  assert.deepEqual([(await callAs(first, 'admin_list')).status, (await callAs(second, 'admin_list')).status], [401, 200]);

  const body = JSON.stringify({ workspace: 'shop', method: 'berth/exec', params: { tty: true, stdin: true } });
  const terminal = await fetch(`${origin}/dashboard/api/open`, { method: 'POST', headers: { Authorization: `Bearer ${second}` }, body });
  assert.equal(terminal.status, 200);
  await berth.output('open', '--sign-out');
  await terminal.arrayBuffer().catch(() => {});
  assert.equal((await callAs(second, 'admin_list')).status, 401);
  await until(async () => (await assistant.call('workspace_status')).jobs.length === 0);

  const [third, link] = [await signIn(), await berth.output('open')];
  await output('sqlite3', ['-cmd', '.timeout 60000', join(berth.dataDir, 'berth.db'), `UPDATE dashboard_logins SET expires_at = ${Date.now()}`]);
  assert.equal((await callAs(third, 'admin_list')).status, 401);
  await page.goto(link);
  await see('This link has been used or has expired');
  await page.goto(await berth.output('open'));
  await go('shop');
});

test('a lost connection is shown and mended; and looking neither keeps a workstation awake nor wakes it', async () => {
  await open('workspace_undo');
  await berth.kill();
  await see('The connection is lost');
  await shot('lost');

  // Longer than the page ever pauses, so that it could not stop if looking were a use.
  Object.assign(berth.env, { BERTH_IDLE_STOP: '6s', BERTH_PORT: port });
  await berth.output('exec', 'shop', '--', 'echo', 'back', 'again');
  await page.getByText('The connection is lost').waitFor({ state: 'detached' });
  await step('echo back again').waitFor();
  await buttonOf('Start shop').waitFor();
  await until(async () => (await stateOf('shop')) === 'stopped');

  const before = await berth.json('audit', '-n', '1');
  await page.reload();
  await see('notes.txt', (await open('sed -i')).locator('.file'));
  for (const [tab, text] of [['Jobs', 'Ports'], ['Terminal', 'A shell in this workspace'], ['Blocked hosts', 'other.blocked.test']]) {
    await go(tab);
    await see(text, page.locator('main'));
  }
  assert.equal(await stateOf('shop'), 'stopped');
  assert.deepEqual(await berth.json('audit', '-n', '1'), before);

  assert.match(await berth.output('network', 'blocked', 'shop'), /^shop +other\.blocked\.test +\d/m);
  assert.match(await berth.output('workspace', 'start', 'shop'), /^Started\./);
  await go('Timeline');
  await see('cli · admin_start');
});

test('in all that, the page fetched nothing from elsewhere, and broke no rule of its policy', async () => {
  assert.deepEqual([[...origins], page.problems], [[origin], []]);
  const { headers } = await request('/dashboard/', { method: 'GET' });
  assert.doesNotMatch(headers['content-security-policy'], /unsafe|\*|data:/);
  await assert.rejects(page.evaluate((markup) => (document.body.innerHTML = markup), MARKUP), /TrustedHTML/);
});
