// An MCP server to put behind the gateway, with no SDK so that it can be exact and can misbehave.
// As a program it speaks stdio: upstream.js [modern|legacy|fragile] [TOOL...], where each TOOL is
// one more that answers with its own name. A fragile one exits on any method that it does not know.
import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';

export const UPSTREAM = fileURLToPath(import.meta.url);
const PIXEL =
  'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg==';
const text = (words) => ({ type: 'text', text: String(words) });
const says = (words) => ({ content: [text(words)] });
const image = { type: 'image', data: PIXEL, mimeType: 'image/png' };
const embed = (uri) => ({
  type: 'resource',
  resource: { uri, mimeType: 'text/plain', text: 'in' },
});
const told = (...blocks) => ({ messages: blocks.map((content) => ({ role: 'user', content })) });
const refusal = (code, message, data) => Object.assign(new Error(message), { code, data });

const SCHEMAS = {
  bare_array: { type: 'object', properties: { list: { type: 'array' } } },
  choice: { anyOf: [{ type: 'object' }] },
};

// The names that begin with test_ are those that the conformance suite asks for.
const TOOLS = {
  count: ({ state }) => says(++state.count),
  repeat: ({ args }) => args.result,
  pid: () => says(process.pid),
  environment: () => says(JSON.stringify({ env: process.env, argv: process.argv.slice(2) })),
  // Its own request, byte for byte, inside a result that JSON.stringify could not make.
  raw: ({ line }) =>
    `{"content":[${JSON.stringify(text(line))}],"structuredContent":{"n":9007199254740993}}`,
  hang: ({ progress }) => new Promise(() => progress(1)),
  cancelled: ({ state }) => says(state.cancelled),
  die: () =>
    process.stderr.write('out of cheese\n', () => process.exit(3)) && new Promise(() => {}),
  huge: ({ args }) => says('x'.repeat((args.megabytes ?? 17) << 20)),
  stubborn: () => {
    process.on('SIGTERM', () => {});
    return says(spawn('sleep', ['600']).pid);
  },
  grow: ({ state, notify }) => {
    state.extra.push('grown');
    notify('notifications/tools/list_changed', {});
    return says('grew');
  },
  test_simple_text: () => says('simple'),
  test_image_content: () => ({ content: [image] }),
  test_audio_content: () => ({
    content: [{ type: 'audio', data: 'UklGRg==', mimeType: 'audio/wav' }],
  }),
  test_embedded_resource: () => ({ content: [embed('test://embedded')] }),
  test_multiple_content_types: () => ({ content: [text('mixed'), image, embed('test://mixed')] }),
  test_error_handling: () => ({ ...says('it failed'), isError: true }),
  test_tool_with_progress: ({ progress }) => [0, 50, 100].map(progress) && says('done'),
  test_tool_with_logging: ({ notify }) => {
    for (const data of ['one', 'two', 'three'])
      notify('notifications/message', { level: 'info', data });
    return says('logged');
  },
  test_sampling: async ({ ask, args }) => {
    const messages = [{ role: 'user', content: text(args.prompt) }];
    return says(JSON.stringify(await ask('sampling/createMessage', { messages, maxTokens: 9 })));
  },
  test_elicitation: async ({ ask, args }) => {
    const properties = { username: { type: 'string' }, email: { type: 'string' } };
    const params = { message: args.message, requestedSchema: { type: 'object', properties } };
    return says(JSON.stringify(await ask('elicitation/create', params)));
  },
};

const PROMPTS = {
  test_simple_prompt: () => told(text('simple')),
  test_prompt_with_arguments: ({ arg1, arg2 }) => told(text(`${arg1} and ${arg2}`)),
  test_prompt_with_embedded_resource: ({ resourceUri }) => told(embed(resourceUri), text('read')),
  test_prompt_with_image: () => told(image, text('look')),
};

const RESOURCES = {
  'test://static-text': { mimeType: 'text/plain', text: 'static' },
  'test://static-binary': { mimeType: 'image/png', blob: PIXEL },
  'test://watched-resource': { mimeType: 'text/plain', text: 'watched' },
};

const capabilities = {
  tools: { listChanged: true },
  prompts: {},
  resources: { subscribe: true },
  completions: {},
  logging: {},
};
const described = (name) => ({ name, description: `About ${name}` });

const METHODS = {
  // In two pages.
  'tools/list': ({ params, state }) => {
    const tools = (params.cursor ? state.extra : Object.keys(TOOLS)).map((name) => ({
      ...described(name),
      inputSchema: SCHEMAS[name] ?? { type: 'object' },
    }));
    return { tools, nextCursor: params.cursor ? undefined : 'rest' };
  },
  'tools/call': (call) =>
    TOOLS[call.params.name]?.(call) ?? says(`${call.params.name} of ${process.pid}`),
  'prompts/list': () => ({ prompts: Object.keys(PROMPTS).map(described) }),
  'prompts/get': ({ params, args }) => PROMPTS[params.name](args),
  'resources/list': () => ({
    resources: Object.keys(RESOURCES).map((uri) => ({ uri, ...described(uri) })),
  }),
  'resources/templates/list': () => ({
    resourceTemplates: [{ uriTemplate: 'test://template/{id}/data', name: 'data' }],
  }),
  'resources/read': ({ params: { uri } }) => {
    const found = uri.startsWith('test://template/') ? { text: uri } : RESOURCES[uri];
    if (!found) throw refusal(-32002, 'no such resource', { uri });
    return { contents: [{ uri, ...found }] };
  },
  'resources/subscribe': ({ params: { uri }, notify }) =>
    notify('notifications/resources/updated', { uri }) ?? {},
  'resources/unsubscribe': () => ({}),
  'logging/setLevel': () => ({}),
  'completion/complete': () => ({ completion: { values: ['paris'] } }),
};

const HANDSHAKES = {
  legacy: {
    initialize: () => ({
      protocolVersion: '2025-11-25',
      capabilities,
      serverInfo: { name: 'fixture', version: '1' },
    }),
  },
  modern: {
    'server/discover': () => ({ supportedVersions: ['2026-07-28'], capabilities }),
    'subscriptions/listen': ({ params, notify }) =>
      new Promise(() => {
        for (const uri of params.notifications.resourceSubscriptions ?? [])
          notify('notifications/resources/updated', { uri });
      }),
  },
};

/** Returns a function that takes a message's text and a way to send, and resolves once it is answered. */
export function createUpstream(era, extra = []) {
  const state = { count: 0, cancelled: 0, extra };
  const methods = { ...METHODS, ...(HANDSHAKES[era] ?? HANDSHAKES.legacy) };
  const questions = new Map();

  return async (line, send) => {
    const { id, method, params = {}, result, error } = JSON.parse(line);
    const write = (message) => void send(JSON.stringify({ jsonrpc: '2.0', ...message }));
    if (method === 'notifications/cancelled') state.cancelled++;
    if (!method) questions.get(id)(result ?? error);
    if (!method || id === undefined) return;
    if (!methods[method] && era === 'fragile') process.exit(1);

    const notify = (name, values) => write({ method: name, params: values });
    const progressToken = params._meta?.progressToken;
    const progress = (done) =>
      progressToken &&
      notify('notifications/progress', { progressToken, progress: done, total: 100, message: `at ${done}` });
    const ask = (name, values) =>
      new Promise((resolve) => {
        questions.set(`q${id}`, resolve);
        write({ id: `q${id}`, method: name, params: values });
      });
    try {
      if (!methods[method]) throw refusal(-32601, 'unknown method');
      const args = params.arguments ?? {};
      const answer = await methods[method]({ line, params, args, state, notify, progress, ask });
      if (typeof answer === 'string') send(`{"jsonrpc":"2.0","id":${id},"result":${answer}}`);
      else write({ id, result: era === 'modern' ? { resultType: 'complete', ...answer } : answer });
    } catch ({ code, message, data }) {
      write({ id, error: { code, message, data } });
    }
  };
}

if (process.argv[1] === UPSTREAM) {
  const take = createUpstream(process.argv[2], process.argv.slice(3));
  console.log('A banner, which is not JSON');
  createInterface({ input: process.stdin }).on('line', (line) => take(line, console.log));
}
