import assert from 'node:assert/strict';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { google } from './support/apis.js';
import { testAssistant } from './support/task.js';

testAssistant({
  name: 'gemini',
  api: google,
  marksErrors: true,

  // Gemini CLI adds this to every schema, and passes it on.
  addedArguments({ schema }) {
    assert.equal(schema.properties.wait_for_previous.type, 'boolean');
    return { wait_for_previous: true };
  },

  start(user, url, prompt) {
    const folder = join(user.cwd, '.gemini');
    mkdirSync(folder);
    writeFileSync(join(folder, 'settings.json'), JSON.stringify({ security: { auth: { selectedType: 'gemini-api-key' } } }));
    return {
      command: ['gemini', '--yolo', '--model', 'gemini-3-pro-preview', '--prompt', prompt],
      env: { GOOGLE_GEMINI_BASE_URL: url, GEMINI_API_KEY: 'none', GEMINI_CLI_TRUST_WORKSPACE: 'true' },
    };
  },
});
