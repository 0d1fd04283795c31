// What the owner does on the consent page, with no browser.
import assert from 'node:assert/strict';

/** `url` is the one that the client opened. Resolves to the address to which the page redirects. */
export async function consent(berth, url, choice = { reach: 'all', may: 'change' }) {
  const { pathname, search } = new URL(url);
  const post = (fields) => fetch(new URL(pathname + search, berth.endpoint), { method: 'POST', body: new URLSearchParams(fields), redirect: 'manual' });
  const page = await (await post({ code: await berth.output('sign-in') })).text();
  const [, ticket] = /name=ticket value='(\w+)'/.exec(page) ?? assert.fail(`${url}: ${page.split('</style>').at(-1)}`);
  const response = await post({ ticket, ...choice });
  assert.equal(response.status, 303, await response.text());
  return new URL(response.headers.get('location'));
}
