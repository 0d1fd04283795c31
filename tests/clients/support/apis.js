// What a scripted model must speak to each assistant. A step is { words } or { id, tool, args }.

const picture = (mimeType, base64) => ({ mimeType, bytes: Buffer.from(base64, 'base64') });
const textOf = (parts) => parts.flatMap((part) => part.text ?? []).join('\n');
const partsOf = (content) => (typeof content === 'string' ? [{ text: content }] : content);

export const anthropic = {
  isTurn: (url) => /^\/v1\/messages(\?|$)/.test(url),
  nameOf: (name) => `mcp__berth__${name}`,
  tools: ({ tools = [] }) => tools.map((tool) => ({ ...tool, schema: tool.input_schema })),

  result({ messages }, id) {
    const block = messages.flatMap(({ content }) => content).find((part) => part.tool_use_id === id);
    const parts = partsOf(block.content);
    const images = parts.filter(({ source }) => source).map(({ source }) => picture(source.media_type, source.data));
    return { text: textOf(parts), images, failed: block.is_error === true };
  },

  events({ words, id, tool, args }) {
    const usage = { input_tokens: 1, output_tokens: 1 };
    const [block, delta] = tool
      ? [{ type: 'tool_use', id, name: tool.name, input: {} }, { type: 'input_json_delta', partial_json: JSON.stringify(args) }]
      : [{ type: 'text', text: '' }, { type: 'text_delta', text: words }];
    return [
      { type: 'message_start', message: { id: `msg_${id}`, type: 'message', role: 'assistant', content: [], model: 'scripted', usage } },
      { type: 'content_block_start', index: 0, content_block: block },
      { type: 'content_block_delta', index: 0, delta },
      { type: 'content_block_stop', index: 0 },
      { type: 'message_delta', delta: { stop_reason: tool ? 'tool_use' : 'end_turn' }, usage },
      { type: 'message_stop' },
    ];
  },
};

export const openai = {
  isTurn: (url) => url.endsWith('/responses'),
  nameOf: (name) => name.replaceAll('-', '_'),
  tools: ({ tools = [] }) =>
    tools.flatMap((group) => group.tools?.map((tool) => ({ ...tool, namespace: group.name, schema: tool.parameters })) ?? group),

  result({ input }, id) {
    const parts = partsOf(input.find((item) => item.type === 'function_call_output' && item.call_id === id).output);
    const images = parts.flatMap((part) => (part.image_url ? picture(.../^data:(.*?);base64,(.*)/.exec(part.image_url).slice(1)) : []));
    return { text: textOf(parts), images };
  },

  events({ words, id, tool, args }) {
    const item = tool
      ? { type: 'function_call', call_id: id, namespace: tool.namespace, name: tool.name, arguments: JSON.stringify(args) }
      : { type: 'message', role: 'assistant', content: [{ type: 'output_text', text: words }] };
    return [
      { type: 'response.created', response: { id: `response_${id}` } },
      { type: 'response.output_item.done', item },
      { type: 'response.completed', response: { id: `response_${id}` } },
    ];
  },
};

export const google = {
  isTurn: (url) => url.includes(':streamGenerateContent'),
  nameOf: (name) => `mcp_berth_${name}`,
  tools: ({ tools = [] }) =>
    tools.flatMap((group) => group.functionDeclarations ?? []).map((tool) => ({ ...tool, schema: tool.parametersJsonSchema })),

  result({ contents }) {
    const { parts } = contents.at(-1);
    const { response, parts: nested = [] } = parts.find((part) => part.functionResponse).functionResponse;
    const images = [...parts, ...nested].flatMap(({ inlineData }) => (inlineData ? picture(inlineData.mimeType, inlineData.data) : []));
    return { text: response.output ?? response.error, images, failed: 'error' in response };
  },

  events({ words, id, tool, args }) {
    const part = tool ? { functionCall: { id, name: tool.name, args } } : { text: words };
    return [{ candidates: [{ content: { role: 'model', parts: [part] }, finishReason: 'STOP' }] }];
  },
};
