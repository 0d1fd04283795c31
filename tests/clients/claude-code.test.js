import { anthropic } from './support/apis.js';
import { testAssistant } from './support/task.js';

testAssistant({
  name: 'claude-code',
  api: anthropic,
  marksErrors: true,
  start: (user, url, prompt) => ({
    command: ['claude', '--print', prompt, '--allowedTools', 'mcp__berth'],
    env: { ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: 'none', ENABLE_TOOL_SEARCH: 'false' },
  }),
});
