import { openai } from './support/apis.js';
import { testSignIn } from './support/sign-in.js';
import { testAssistant } from './support/task.js';

const assistant = {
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
  signIn: {
    script: (url) => `codex mcp add berth --url ${url}`,
    document: {
      client_id: 'https://chatgpt.com/oauth/codex/client.json',
      client_name: 'Codex',
      redirect_uris: ['http://127.0.0.1/callback', 'http://localhost/callback'],
      token_endpoint_auth_method: 'none',
    },
  },
};

testAssistant(assistant);
testSignIn(assistant);
