// The test server over Streamable HTTP on loopback, open or behind a key or its own OAuth provider.
import { createHash, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { text } from 'node:stream/consumers';
import { createUpstream } from './upstream.js';

const json = (response, status, body, headers) =>
  response
    .writeHead(status, { 'Content-Type': 'application/json', ...headers })
    .end(JSON.stringify(body));

export class Remote {
  /** Gives [status, body] for a message. If a test sets `intercept`, that may do so for any. */
  forgotten = () => [404, {}];

  /** Whether a refresh token works. */
  honours = (token) => token === this.refreshToken;

  /** With `key`, X-Api-Key must be that. With `oauth`, its refresh tokens work once each. */
  static async start({ era = 'legacy', key, oauth = false, tls } = {}) {
    const remote = Object.assign(new Remote(), {
      era,
      key,
      oauth,
      requests: [],
      issued: [],
      dropped: [],
    });
    Object.assign(remote, {
      take: createUpstream(era),
      refreshes: 0,
      session: randomUUID(),
    });
    remote.server = (tls ? https : http).createServer({ ...tls }, async (request, response) =>
      remote.#route(request, await text(request), response),
    );
    await once(remote.server.listen(0, '127.0.0.1'), 'listening');
    remote.origin = `${tls ? 'https' : 'http'}://127.0.0.1:${remote.server.address().port}`;
    remote.url = `${remote.origin}/mcp`;
    return remote;
  }

  close() {
    this.server.close();
    this.server.closeAllConnections();
  }

  #route(request, body, response) {
    const { pathname, searchParams } = new URL(request.url, this.origin);
    this.requests.push({ pathname, url: request.url, headers: request.headers });
    if (this.redirect && pathname === '/moved')
      return response.writeHead(307, { Location: this.redirect }).end();
    if (pathname === '/mcp') return this.#serve(request, body, response);
    if (pathname === '/authorize') return this.#authorize(searchParams, response);
    if (pathname === '/token') return this.#grant(new URLSearchParams(body), response);
    const document = {
      '/register': { client_id: 'registered' },
      '/.well-known/oauth-protected-resource/mcp': {
        resource: this.url,
        authorization_servers: this.namesNoProvider ? undefined : [this.origin],
      },
      '/.well-known/oauth-authorization-server': {
        issuer: this.origin,
        authorization_endpoint: `${this.origin}/authorize`,
        token_endpoint: `${this.origin}/token`,
        registration_endpoint: `${this.origin}/register`,
        code_challenge_methods_supported: ['S256'],
        token_endpoint_auth_methods_supported: this.takesSecretInForm && ['client_secret_post'],
      },
    }[pathname];
    return json(response, document ? 200 : 404, document ?? {});
  }

  #authorize(query, response) {
    this.asked = Object.fromEntries(query);
    this.code = randomUUID();
    const back = new URLSearchParams({ code: this.code, state: query.get('state') });
    response.writeHead(302, { Location: `${query.get('redirect_uri')}?${back}` }).end();
  }

  #grant(form, response) {
    if (this.providerIsDown) return json(response, 503, {});
    if (this.providerEchoes)
      return json(response, 400, { error: 'invalid_request', error_description: `${form}` });
    const refreshing = form.get('grant_type') === 'refresh_token';
    const challenge = createHash('sha256')
      .update(form.get('code_verifier') ?? '')
      .digest('base64url');
    const valid = refreshing
      ? this.honours(form.get('refresh_token'))
      : form.get('code') === this.code && challenge === this.asked.code_challenge;
    this.refreshes += refreshing;
    if (!valid || form.get('resource') !== this.url)
      return json(response, 400, { error: 'invalid_grant' });
    [this.accessToken, this.refreshToken] = [randomUUID(), randomUUID()];
    this.issued.push(this.accessToken, this.refreshToken);
    const tokens = { access_token: this.accessToken, refresh_token: this.refreshToken };
    return json(response, 200, {
      ...tokens,
      token_type: 'Bearer',
      expires_in: this.lifetime ?? 3600,
    });
  }

  async #serve({ method, headers }, body, response) {
    if (this.key && headers['x-api-key'] !== this.key) return json(response, 401, {});
    if (this.oauth && (!this.accessToken || headers.authorization !== `Bearer ${this.accessToken}`))
      return json(response, 401, {}, { 'WWW-Authenticate': 'Bearer realm="a, b", scope="read"' });
    if (method !== 'POST') return json(response, 405, {});
    const session = headers['mcp-session-id'];
    if (session && session !== this.session) return json(response, ...(await this.forgotten(JSON.parse(body))));
    const instead = await this.intercept?.(JSON.parse(body));
    if (instead) return json(response, ...instead);
    if (!JSON.parse(body).method || !('id' in JSON.parse(body))) {
      await this.take(body);
      return response.writeHead(202).end();
    }
    response.on(
      'close',
      () => response.writableEnded || this.dropped.push(JSON.parse(body).method),
    );
    response.writeHead(200, {
      'Content-Type': 'text/event-stream',
      ...(this.era === 'legacy' && { 'Mcp-Session-Id': this.session }),
    });
    await this.take(body, (line) => response.write(`: hello\r\ndata: ${line}\r\n\r\n`));
    return response.end();
  }
}
