import assert from 'node:assert/strict';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { google } from './support/apis.js';
import { testSignIn } from './support/sign-in.js';
import { testAssistant } from './support/task.js';

const assistant = {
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

  signIn: {
    script: (url) => `gemini mcp add --scope user --transport http berth ${url}; gemini --model gemini-3-pro-preview --prompt-interactive '/mcp auth berth'`,
    dialogue: [[/Do you want to continue/, '\r'], [/reloaded tools/, '\x04\x04']],

    // It refreshes by its own clock, and not on a 401.
    noteExpiry(user) {
      const path = join(user.cwd, '.gemini/mcp-oauth-tokens.json');
      writeFileSync(path, readFileSync(path, 'utf8').replace(/"expiresAt": *\d+/, '"expiresAt": 1'));
    },
  },
};

testAssistant(assistant);
testSignIn(assistant);
