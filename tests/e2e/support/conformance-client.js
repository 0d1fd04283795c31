// What the conformance suite tests as "the client" is the gateway, with this as its owner and user.
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { ElicitRequestSchema } from '@modelcontextprotocol/sdk/types.js';

const AUTHORIZATIONS_MAX = 3;
const CLIENT_METADATA_URL = 'https://conformance-test.local/client-metadata.json';

async function post(url, method, params = {}) {
  const version = '2026-07-28';
  const _meta = {
    'io.modelcontextprotocol/protocolVersion': version,
    'io.modelcontextprotocol/clientCapabilities': { elicitation: {}, roots: {}, sampling: {} },
  };
  const headers = {
    'MCP-Protocol-Version': version,
    'Mcp-Method': method,
    'Mcp-Name': params.name ?? params.uri ?? '',
  };
  const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method, params: { ...params, _meta } });
  return (await (await fetch(url, { method: 'POST', headers, body })).json()).result;
}

async function call(user, params) {
  const { berth, name, url } = user;
  const result = await post(url, 'tools/call', params);
  if (result?.resultType === 'input_required') {
    const accepted = { action: 'accept', content: { confirmed: true } };
    const inputResponses = Object.fromEntries(
      Object.keys(result.inputRequests).map((key) => [key, accepted]),
    );
    return call(user, { ...params, inputResponses, requestState: result.requestState });
  }
  const told = result?.isError && result.content[0].text.includes(`berth mcp auth ${name}`);
  if (!told || ++user.authorizations > AUTHORIZATIONS_MAX) return result;
  const { code, stderr } = await berth.authorize(['mcp', 'auth', name]);
  console.log(user.scenario, stderr);
  return code === 0 ? call(user, params) : result;
}

// The gateway passes a question on, and it is the client behind it that fills in the defaults.
async function answerQuestion({ name, url }) {
  const capabilities = { elicitation: { form: { applyDefaults: true } } };
  const client = new Client({ name, version: '1' }, { capabilities });
  client.setRequestHandler(ElicitRequestSchema, () => ({ action: 'accept', content: {} }));
  await client.connect(new StreamableHTTPClientTransport(new URL(url)));
  await client.callTool({ name: 'test_client_elicitation_defaults', arguments: {} });
  await client.close();
}

async function useEverything(user, added) {
  const { scenario, context, url } = user;
  const tools = added.isError ? [] : JSON.parse(added.content[0].text).tools;
  const calls =
    context.toolCalls ??
    tools.map((tool) => ({ name: tool, arguments: { a: 2, b: 3, region: 'west' } }));
  for (const each of calls) console.log(scenario, JSON.stringify(await call(user, each)));
  if (scenario !== 'http-standard-headers') return;
  for (const { uri } of (await post(url, 'resources/list')).resources)
    await post(url, 'resources/read', { uri });
  for (const prompt of (await post(url, 'prompts/list')).prompts)
    await post(url, 'prompts/get', { name: prompt.name });
}

/** Registers the scenario's server and uses it from a workspace, authorizing when told to. */
export async function playScenario(berth, scenario, serverUrl, context) {
  const name = scenario.replace('/', '.');
  const user = {
    berth,
    name,
    scenario,
    context,
    url: await berth.addAgent(name),
    authorizations: 0,
  };
  const identity = context.client_id
    ? ['--client-id', context.client_id]
    : ['--client-metadata-url', CLIENT_METADATA_URL];
  await berth.addRemote(name, serverUrl, '--dynamic', ...identity);
  try {
    if (context.client_secret)
      await berth.setSecret(`mcp:${name}:client_secret`, context.client_secret);
    const added = await call(user, { name: 'mcp-add', arguments: { name } });
    console.log(scenario, JSON.stringify(added));
    await (scenario.startsWith('elicitation') ? answerQuestion(user) : useEverything(user, added));
  } finally {
    await berth.output('mcp', 'rm', name);
  }
}
