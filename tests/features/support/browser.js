// Chromium, for the pages that the controller serves.
import { chromium } from 'playwright-core';

// `names` are host names that are to mean loopback. No other name resolves, and no proxy is used.
export function launchBrowser({ names = [] } = {}) {
  const rules = [...names.map((name) => `MAP ${name} 127.0.0.1`), 'MAP * ~NOTFOUND', 'EXCLUDE localhost', 'EXCLUDE 127.0.0.1'];
  return chromium.launch({
    executablePath: process.env.BERTH_TEST_CHROMIUM,
    args: ['--no-proxy-server', `--host-resolver-rules=${rules.join(',')}`],
  });
}

// A page in a profile of its own. `page.problems` collects its exceptions, and what its policy has blocked.
export async function openPage(browser, options = {}) {
  const page = await (await browser.newContext(options)).newPage();
  page.setDefaultTimeout(120_000);
  page.problems = [];
  page.on('pageerror', (error) => page.problems.push(error.message));
  page.on('console', (message) => {
    if (/Content Security Policy/.test(message.text())) page.problems.push(message.text());
  });
  return page;
}
