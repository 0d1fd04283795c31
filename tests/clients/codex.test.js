import { openai } from './support/apis.js';
import { testAssistant } from './support/task.js';

testAssistant({
  name: 'codex',
  api: openai,
  start: (user, url, prompt) => ({
    command: [
      ...['codex', 'exec', '--skip-git-repo-check', '--model', 'scripted'],
      ...['--config', 'model_provider=scripted'],
      ...['--config', `model_providers.scripted={name="scripted", base_url="${url}/v1"}`],
      ...['--config', 'mcp_servers.berth.default_tools_approval_mode="approve"'],
      prompt,
    ],
  }),
});
