// Talking to the controller: the sign-in, tool calls, streams, and asking again.

const TOKEN_KEY = 'berth-token';
const SEND_MAX = 8192;
const INPUT_WINDOW = 256 * 1024;

/** Tells of 'lost', 'connected' and 'signed-out'; and 'refresh', when all should ask again now. */
export const events = new EventTarget();
export const announce = (/** @type {string} */ name) => events.dispatchEvent(new Event(name));

/** The controller has answered, and said no. Any other failure is of the connection. */
export class Refusal extends Error {}

// Storage belongs to one port, where a cookie would be sent to all.
export const isSignedIn = () => localStorage.getItem(TOKEN_KEY) !== null;

/** @param {string} name @param {RequestInit} [request] */
async function post(name, request = {}) {
  const token = localStorage.getItem(TOKEN_KEY);
  const headers = { Authorization: `Bearer ${token}`, ...request.headers };
  const response = await fetch(`api/${name}`, { ...request, method: 'POST', headers }).catch(() => undefined);
  request.signal?.throwIfAborted();

  // A proxy in between answers for a controller that has gone, but not in JSON.
  if (!response || !(response.ok || response.headers.get('Content-Type') === 'application/json')) {
    announce('lost');
    throw new Error('The controller does not answer.');
  }
  announce('connected');
  if (response.ok) return response;
  if (response.status === 401 && name !== 'sign-in' && token === localStorage.getItem(TOKEN_KEY)) forgetToken();
  throw new Refusal((await response.json()).error.message);
}

function forgetToken() {
  localStorage.removeItem(TOKEN_KEY);
  announce('signed-out');
}

export async function signIn(/** @type {string} */ code) {
  const response = await post('sign-in', { headers: { Authorization: `Bearer ${code}` } });
  localStorage.setItem(TOKEN_KEY, (await response.json()).token);
}

export async function signOut() {
  await post('sign-out');
  forgetToken();
}

/**
 * @template {keyof Results} Name
 * @param {Name} name @param {object} [args] @param {AbortSignal} [signal]
 * @returns {Promise<Results[Name]>}
 */
export async function call(name, args = {}, signal) {
  const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name, arguments: args } });
  const { result, error } = await (await post('call', { body, signal })).json();
  if (error) throw new Refusal(error.message);
  const answer = JSON.parse(result.content[0].text);
  if (result.isError) throw new Refusal(answer.error);
  return answer;
}

/** Until `ms` have passed with the page in sight, or it should ask again at once. @param {number} ms @param {AbortSignal} signal */
async function pause(ms, signal) {
  const over = new AbortController();
  const options = { signal: over.signal };
  await new Promise((resolve) => {
    setTimeout(() => document.hidden || resolve(null), ms);
    document.addEventListener('visibilitychange', () => document.hidden || resolve(null), options);
    events.addEventListener('refresh', resolve, options);
    signal.addEventListener('abort', resolve, options);
  });
  over.abort();
}

/**
 * Does `work` now, and again `ms` after each time, until the view is left. It outlasts any failure.
 * @param {number} ms @param {AbortSignal} signal @param {() => Promise<void>} work @param {(message: string) => void} [onRefusal]
 */
export async function poll(ms, signal, work, onRefusal) {
  let isStale;
  events.addEventListener('refresh', () => (isStale = true), { signal });
  while (!signal.aborted) {
    let wait = ms;
    isStale = false;
    try {
      await work();
    } catch (error) {
      if (error instanceof Refusal && !signal.aborted) onRefusal?.(error.message);
      wait = Math.max(ms, 1000);
    }
    if (!isStale && !signal.aborted) await pause(wait, signal);
  }
}

/** The frames of lib/protocol/attach.h. @param {ReadableStream<Uint8Array>} body */
async function* readFrames(body) {
  const reader = body.getReader();
  let bytes = new Uint8Array();
  for (let piece; !(piece = await reader.read()).done; ) {
    const joined = new Uint8Array(bytes.length + piece.value.length);
    joined.set(bytes);
    joined.set(piece.value, bytes.length);
    bytes = joined;
    for (let end; bytes.length >= 4 && bytes.length >= (end = 4 + (numberIn(bytes) & 0xffffff)); bytes = bytes.subarray(end)) {
      yield { type: String.fromCharCode(bytes[0]), payload: bytes.subarray(4, end) };
    }
  }
}

const numberIn = (/** @type {Uint8Array} */ bytes) => new DataView(bytes.buffer, bytes.byteOffset).getUint32(0);
const bytesOf = (/** @type {number} */ number) => Uint8Array.of(number >>> 24, number >>> 16, number >>> 8, number);

/** A command in a workstation, or a job's log. @param {string} workspace @param {string} method @param {object} params @param {AbortSignal} signal */
export async function openStream(workspace, method, params, signal) {
  const response = await post('open', { body: JSON.stringify({ workspace, method, params }), signal });
  const headers = { 'Berth-Stream': response.headers.get('Berth-Stream') ?? '' };
  let sending = Promise.resolve();
  let untaken = 0;
  let onTaken = () => {};

  /** One request at a time keeps them in order. @param {string} type @param {Uint8Array} payload */
  function send(type, payload) {
    const body = Uint8Array.of(...bytesOf((type.charCodeAt(0) << 24) | payload.length), ...payload);
    sending = sending.then(async () => {
      if (type === 'i') untaken += payload.length;
      while (untaken > INPUT_WINDOW) await new Promise((resolve) => (onTaken = () => resolve(null)));
      await post('send', { body, headers, signal });
    });
    sending.catch(() => {}); // nothing follows what was lost, and the reader learns of the end
  }

  return {
    type(/** @type {Uint8Array} */ bytes) {
      for (let at = 0; at < bytes.length; at += SEND_MAX) send('i', bytes.subarray(at, at + SEND_MAX));
    },
    resize: (/** @type {number} */ rows, /** @type {number} */ columns) => send('r', bytesOf((rows << 16) | columns)),

    /** Resolves to whether the job ended, rather than the connection. @param {(bytes: Uint8Array) => unknown} show */
    async read(show) {
      try {
        for await (const { type, payload } of readFrames(/** @type {ReadableStream} */ (response.body))) {
          if (type === 'x') return true;
          if (type === 'o' || type === 'e') await show(payload);
          if (type === 't') untaken -= numberIn(payload);
          onTaken();
        }
      } catch {
        // It was cut, or the view was left.
      }
      return false;
    },
  };
}
