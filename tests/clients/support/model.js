// A model on loopback whose every answer the test dictates, and which tells what it was shown.
import assert from 'node:assert/strict';
import { on, once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { setTimeout } from 'node:timers/promises';

const SILENCE_MS_MAX = 300_000; // an assistant may be installed first

export class ScriptedModel {
  #server = createServer();
  #requests = on(this.#server, 'request');
  #response;
  #calls = 0;

  /** `api` is one of those in apis.js. */
  constructor(api) {
    this.api = api;
  }

  /** Resolves to its address. */
  async listen() {
    await once(this.#server.listen(0, '127.0.0.1'), 'listening');
    return `http://127.0.0.1:${this.#server.address().port}`;
  }

  /** Takes a request that another server has got. */
  serve(request, response) {
    this.#server.emit('request', request, response);
  }

  /** Waits to be asked for a turn. Sets `tools`, and `prompt`, which is all of the request. */
  async turn() {
    for (;;) {
      const next = await Promise.race([this.#requests.next(), setTimeout(SILENCE_MS_MAX, undefined, { ref: false })]);
      const [request, response] = next?.value ?? assert.fail('the assistant asks for no turn');
      const prompt = await text(request);
      const body = this.api.isTurn(request.url) && JSON.parse(prompt);
      const tools = body ? this.api.tools(body) : [];
      if (tools.length) {
        this.#response = response;
        Object.assign(this, { tools, prompt });
        return body;
      }
      // Clients also ask for titles, token counts and the like, and do without.
      response.writeHead(404).end();
    }
  }

  /** Berth's tool, under whatever name the client gave it. */
  tool(name) {
    return this.#listed(this.api.nameOf(name));
  }

  #listed(name) {
    const found = this.tools.filter((tool) => tool.name === name);
    assert.equal(found.length, 1, `${name} among ${this.tools.map((tool) => tool.name)}`);
    return found[0];
  }

  /** Calls a tool of Berth's, and resolves to what the model is then shown: { text, images, failed }. */
  call(name, args) {
    return this.callOwn(this.api.nameOf(name), args);
  }

  /** The same, by the client's own name for any tool. */
  async callOwn(name, args) {
    const id = `call_${++this.#calls}`;
    this.#answer({ id, tool: this.#listed(name), args });
    return this.api.result(await this.turn(), id);
  }

  say(words) {
    this.#answer({ words });
  }

  #answer(step) {
    this.#response.writeHead(200, { 'content-type': 'text/event-stream' });
    for (const event of this.api.events(step)) {
      this.#response.write(`${event.type ? `event: ${event.type}\n` : ''}data: ${JSON.stringify(event)}\n\n`);
    }
    this.#response.end();
  }

  close() {
    this.#server.closeAllConnections();
    this.#server.close();
  }
}
