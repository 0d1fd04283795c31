// The official MCP clients, with shorthands for Berth's form of results.
import assert from 'node:assert/strict';
import * as modern from '@modelcontextprotocol/client';
import { StdioClientTransport as ModernStdio } from '@modelcontextprotocol/client/stdio';
import { Client as LegacyClient } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport as LegacyStdio } from '@modelcontextprotocol/sdk/client/stdio.js';
import { StreamableHTTPClientTransport as LegacyHttp } from '@modelcontextprotocol/sdk/client/streamableHttp.js';

const IDENTITY = { name: 'berth-tests', version: '1' };
const CALL_TIMEOUT_MS = 300_000;
const MODERN_VERSION = '2026-07-28';

export class Session {
  /** `server` is { url, headers } or { command, args, env }; `era` is "modern" or "legacy". */
  static async connect(server, era = 'modern') {
    const isModern = era === 'modern';
    const client = isModern
      ? new modern.Client(IDENTITY, { versionNegotiation: { mode: 'auto' } })
      : new LegacyClient(IDENTITY);
    const Http = isModern ? modern.StreamableHTTPClientTransport : LegacyHttp;
    const Stdio = isModern ? ModernStdio : LegacyStdio;
    await client.connect(
      server.url
        ? new Http(new URL(server.url), { requestInit: { headers: server.headers } })
        : new Stdio(server),
    );
    // The client falls back to the earlier protocol if its first question meets a dying controller.
    const version = isModern && client.getNegotiatedProtocolVersion();
    if (isModern && version !== MODERN_VERSION) await client.close().then(() => assert.fail(`the protocol is ${version}`));
    return Object.assign(new Session(), { client, era, defaults: {} });
  }

  /** The same connection, with this workspace_id in each call that names no job. */
  in(workspace) {
    return Object.assign(new Session(), this, { defaults: { workspace_id: workspace } });
  }

  /** The MCP result as it is. `options` are the client's: signal, onprogress. */
  raw(name, args = {}, options = {}) {
    const request = { name, arguments: 'job_id' in args ? args : { ...this.defaults, ...args } };
    const unhurried = { timeout: CALL_TIMEOUT_MS, ...options };
    return this.era === 'modern'
      ? this.client.callTool(request, unhurried)
      : this.client.callTool(request, undefined, unhurried);
  }

  /** The JSON of a result that must be no error. */
  async call(name, args, options) {
    const result = await this.raw(name, args, options);
    assert.ok(!result.isError, `${name}: ${result.content[0]?.text}`);
    return JSON.parse(result.content[0].text);
  }

  /** The same, following a jobId until the work is over. */
  async finish(name, args, options) {
    let result = await this.call(name, args, options);
    while (result.running) result = await this.call('job_wait', { job_id: result.jobId });
    return result;
  }

  /** The words of a result that must be an error. */
  async refusal(name, args) {
    const result = await this.raw(name, args);
    assert.ok(result.isError, `${name} succeeded: ${result.content[0]?.text}`);
    return JSON.parse(result.content[0].text).error;
  }

  exec(command, args = {}) {
    return this.call('workspace_exec', { command, ...args });
  }

  /** The trimmed output of a command that must succeed. */
  async sh(command, args = {}) {
    const run = await this.exec(command, { wait_seconds: 280, ...args });
    assert.equal(run.exitCode, 0, `${command}: ${JSON.stringify(run)}`);
    return run.stdout.trim();
  }

  close() {
    return this.client.close();
  }
}
