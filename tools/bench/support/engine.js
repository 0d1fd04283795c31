// The Docker Engine's API as a reference, with no CLI in between.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import http from 'node:http';
import { text } from 'node:stream/consumers';
import { docker } from '../../../tests/e2e/support/host.js';

const socketPath = process.env.DOCKER_HOST.replace('unix://', '');

export async function engine(method, path, body) {
  const headers = { 'Content-Type': 'application/json' };
  const request = http.request({ socketPath, method, path, headers });
  const [response] = await once(request.end(body && JSON.stringify(body)), 'response');
  const reply = await text(response);
  assert.ok(response.statusCode < 400, reply);
  return response.headers['content-type'] === 'application/json' ? JSON.parse(reply) : reply;
}

/** Runs a command to its end and fetches its exit code, as any client of exec must. */
export async function engineExec(container, command) {
  const config = { Cmd: ['bash', '-c', command], AttachStdout: true, AttachStderr: true };
  const { Id } = await engine('POST', `/containers/${container}/exec`, config);
  await engine('POST', `/exec/${Id}/start`, {});
  assert.equal((await engine('GET', `/exec/${Id}/json`)).ExitCode, 0);
}

/** The host's ids of Berth's processes in a container. `outer` is a list: it has two helpers. */
export async function berthProcesses(container) {
  const lines = (await docker('top', container, '-o', 'pid,args')).split('\n');
  const find = (pattern) => Number.parseInt(lines.find((line) => pattern.test(line)), 10);
  return {
    outer: lines.filter((line) => /berth-outer /.test(line)).map((line) => Number.parseInt(line, 10)),
    init: find(/berth-init$/),
    agent: find(/berth-agent serve/),
    relay: find(/berth-agent relay/),
    shell: find(/^\d+\s+(\S*\/)?bash /),
  };
}
