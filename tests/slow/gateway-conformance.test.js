// The official conformance suite, on the gateway as a client of servers and as a server of clients.
import assert from 'node:assert/strict';
import { mkdtempSync, readdirSync, readFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { output } from '../e2e/support/host.js';

const REQUIREMENTS = 'node_modules/@modelcontextprotocol/conformance/requirements';
const RELAYED = /^(tools-|resources-|prompts-|completion-|logging-|sep-2164|caching|dns-rebinding)/;
const COUNTS = {
  '2025-11-25': { client: 18, server: 25 },
  '2026-07-28': { client: 32, server: 21 },
};

function required(version, side) {
  const yaml = readFileSync(`${REQUIREMENTS}/${version}.yaml`, 'utf8');
  const names = new RegExp(`^${side}:\\n((?: +[-#].*\\n)+)`, 'm')
    .exec(yaml)[1]
    .match(/(?<=^ +- )\S+/gm);
  return names.filter((name) => side === 'client' || RELAYED.test(name));
}

function checksOf(folder, scenario) {
  const pattern = new RegExp(`^(server-)?${scenario}-\\d{4}-.*/checks.json$`);
  const file = readdirSync(folder, { recursive: true }).find((path) => pattern.test(path));
  return file ? JSON.parse(readFileSync(join(folder, file), 'utf8')) : [];
}

for (const [version, counts] of Object.entries(COUNTS)) {
  for (const side of ['client', 'server']) {
    test(`${version}, as a ${side}`, async () => {
      const scenarios = required(version, side);
      assert.equal(scenarios.length, counts[side]);
      const folder = mkdtempSync(join(tmpdir(), 'conformance-'));
      const node = process.env.BERTH_TEST_NODE22;
      const log = await output(
        'unshare',
        [
          '--net',
          'sh',
          '-c',
          'ip link set lo up && exec "$@"',
          'sh',
          node,
          'tests/e2e/support/conformance.js',
          side,
          version,
          folder,
          ...scenarios,
        ],
        { env: { ...process.env, PATH: `${dirname(node)}:${process.env.PATH}` } },
      );

      // A scenario also passes if it checks nothing, so each must have a success.
      const faults = scenarios.flatMap((scenario) => {
        const checks = checksOf(folder, scenario);
        const bad = checks.filter(({ status }) => status === 'FAILURE' || status === 'WARNING');
        if (!checks.some(({ status }) => status === 'SUCCESS')) bad.push({ id: 'no success' });
        return bad.map(({ id, errorMessage }) => `${scenario}: ${id}: ${errorMessage}`);
      });
      assert.deepEqual(faults, [], `${faults.join('\n')}\n${log}`);
    });
  }
}
