// A short run of what `make soak` does at length, on an engine of its own.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { output } from '../e2e/support/host.js';
import { KILLS } from '../soak/kills.js';

const SOAK = fileURLToPath(new URL('../soak/main.js', import.meta.url));

test('four interrupted changes and one kill of each kind lose nothing, open no fence, and leak nothing', async () => {
  const report = await output(process.execPath, [SOAK, '--short']);
  for (const kind of Object.keys(KILLS)) assert.ok(report.includes(` 1  ${kind} (`), `${kind}: ${report}`);
});
