import { anthropic } from './support/apis.js';
import { testSignIn } from './support/sign-in.js';
import { testAssistant } from './support/task.js';

const assistant = {
  name: 'claude-code',
  api: anthropic,
  marksErrors: true,
  start: (user, url, prompt) => ({
    command: ['claude', '--print', prompt, '--allowedTools', 'mcp__berth'],
    env: { ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: 'none', ENABLE_TOOL_SEARCH: 'false' },
  }),
  signIn: {
    script: (url) => `claude mcp add --scope user --transport http berth ${url}; claude mcp login berth`,
    document: {
      client_id: 'https://claude.ai/oauth/claude-code-client-metadata',
      client_name: 'Claude Code',
      redirect_uris: ['http://localhost/callback', 'http://127.0.0.1/callback'],
      token_endpoint_auth_method: 'none',
    },
  },
};

testAssistant(assistant);
testSignIn(assistant);
