// A git host on loopback: the real git http-backend, and an LFS server, behind a check of the token.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { buffer, json } from 'node:stream/consumers';
import { after } from 'node:test';
import { output } from './host.js';

const GIT_ENV = {
  PATH: process.env.PATH,
  GIT_CONFIG_NOSYSTEM: '1',
  GIT_AUTHOR_NAME: 'Upstream',
  GIT_AUTHOR_EMAIL: 'upstream@example.invalid',
  GIT_COMMITTER_NAME: 'Upstream',
  GIT_COMMITTER_EMAIL: 'upstream@example.invalid',
};

export const basic = (token, user = 'x-access-token') =>
  Buffer.from(`${user}:${token}`).toString('base64');

/** For a host on loopback. `file` holds the certificate, which is its own authority. */
export async function newCertificate() {
  const folder = mkdtempSync(join(tmpdir(), 'git-tls-'));
  const [key, file] = ['key.pem', 'cert.pem'].map((name) => join(folder, name));
  await output('openssl', [
    ...['req', '-x509', '-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes'],
    ...['-subj', '/CN=git', '-addext', 'subjectAltName=IP:127.0.0.1', '-keyout', key, '-out', file],
  ]);
  return { key: readFileSync(key), cert: readFileSync(file), file };
}

/** Repositories under public/ can be read with no token. */
export class GitHost {
  /** `tls` is { key, cert }. It is closed after the file's tests. */
  static async start(token, tls) {
    const host = new GitHost();
    const serve = (request, response) => host.#serve(request, response);
    const server = tls ? https.createServer(tls, serve) : http.createServer(serve);
    await once(server.listen(0, '127.0.0.1'), 'listening');
    after(() => server.close().closeAllConnections());
    const address = `127.0.0.1:${server.address().port}`;
    return Object.assign(host, {
      token,
      address,
      origin: `${tls ? 'https' : 'http'}://${address}`,
      root: mkdtempSync(join(tmpdir(), 'git-host-')),
      authorization: undefined, // the one header that it accepts, if not GitHub's form of the token
      requests: [],
      moved: {}, // a repository's name, and the URL that it redirects to
      lfs: new Map(), // the content of each object, by its id
      verified: [], // the ids that clients have confirmed after an upload
      link: undefined, // (oid) => ({ href, header }), for objects that are kept elsewhere
      before: async () => {}, // awaited before each request is answered
    });
  }

  url(name) {
    return `${this.origin}/${name}.git`;
  }

  path(name) {
    return join(this.root, `${name}.git`);
  }

  git(name, ...args) {
    return output('git', ['-C', this.path(name), ...args], { env: GIT_ENV });
  }

  async create(name, branch = 'main', format = 'sha1') {
    mkdirSync(this.path(name), { recursive: true });
    await this.git(name, 'init', '--bare', '--quiet', '-b', branch, `--object-format=${format}`);
    return this.url(name);
  }

  /** Someone else's commit. A file given as { commit } is a submodule. Resolves to its id. */
  async commit(name, files, branch = 'main') {
    const tree = mkdtempSync(join(tmpdir(), 'git-tree-'));
    const git = (...args) => output('git', ['-C', tree, ...args], { env: GIT_ENV });
    const format = await this.git(name, 'rev-parse', '--show-object-format');
    await git('init', '--quiet', `--object-format=${format}`);
    if (await this.git(name, 'branch', '--list', branch)) {
      await git('pull', '--quiet', this.path(name), branch);
    }
    for (const [file, content] of Object.entries(files)) {
      if (content.commit) {
        await git('update-index', '--add', '--cacheinfo', `160000,${content.commit},${file}`);
      } else {
        mkdirSync(dirname(join(tree, file)), { recursive: true });
        writeFileSync(join(tree, file), content);
        await git('add', '--', file);
      }
    }
    await git('commit', '--quiet', '--message', `Change ${Object.keys(files)}`);
    await git('push', '--quiet', this.path(name), `HEAD:refs/heads/${branch}`);
    return git('rev-parse', 'HEAD');
  }

  async #serve(request, response) {
    const { authorization } = request.headers;
    const [, name, rest] = request.url.match(/^\/(.*?)(?:\.git)?(\/(?:info|git-).*)$/);
    this.requests.push({ url: request.url, authorization });
    await this.before(request);

    const isOpen = name.startsWith('public/') && !rest.includes('receive-pack');
    const accepted = this.authorization ?? `Basic ${basic(this.token)}`;
    if (authorization ? authorization !== accepted : !isOpen) {
      response.writeHead(401, { 'WWW-Authenticate': 'Basic' }).end();
    } else if (this.moved[name]) {
      response.writeHead(301, { Location: this.moved[name] + rest }).end();
    } else if (rest.startsWith('/info/lfs/')) {
      await this.#serveLfs(name, rest.split('/').at(-1), request, response);
    } else {
      this.#runBackend(request, response);
    }
  }

  async #serveLfs(name, last, request, response) {
    if (last === 'batch') {
      const { operation, objects } = await json(request);
      const answers = objects.map((object) => ({ ...object, ...this.#directions(name, operation, object.oid) }));
      response.writeHead(200, { 'Content-Type': 'application/vnd.git-lfs+json' });
      response.write(JSON.stringify({ objects: answers }));
    } else if (last === 'verify') {
      this.verified.push((await json(request)).oid);
    } else if (request.method === 'PUT') {
      this.lfs.set(last, await buffer(request));
    } else {
      response.write(this.lfs.get(last));
    }
    response.end();
  }

  #directions(name, operation, oid) {
    const own = (last) => ({ href: `${this.url(name)}/info/lfs/objects/${last}` });
    const link = this.link?.(oid) ?? own(oid);
    if (operation === 'upload') return this.lfs.has(oid) ? {} : { actions: { upload: link, verify: own('verify') } };
    return this.lfs.has(oid) ? { actions: { download: link } } : { error: { code: 404, message: 'No such object' } };
  }

  #runBackend(request, response) {
    const [path, query = ''] = request.url.split('?');
    const backend = spawn('git', ['http-backend'], {
      stdio: ['pipe', 'pipe', 'ignore'],
      env: {
        ...GIT_ENV,
        GIT_PROJECT_ROOT: this.root,
        GIT_HTTP_EXPORT_ALL: '1',
        REMOTE_USER: 'owner',
        REQUEST_METHOD: request.method,
        PATH_INFO: path,
        QUERY_STRING: query,
        CONTENT_TYPE: request.headers['content-type'] ?? '',
        HTTP_CONTENT_ENCODING: request.headers['content-encoding'] ?? '',
        GIT_PROTOCOL: request.headers['git-protocol'] ?? '',
      },
    });
    request.pipe(backend.stdin).on('error', () => {});
    response.on('close', () => backend.kill());

    let head = Buffer.alloc(0);
    backend.stdout.on('data', function readHead(chunk) {
      head = Buffer.concat([head, chunk]);
      const end = head.indexOf('\r\n\r\n');
      if (end < 0) return;
      const lines = head.toString('latin1', 0, end).split('\r\n');
      const { Status = '200', ...headers } = Object.fromEntries(lines.map((l) => l.split(': ')));
      response.writeHead(parseInt(Status), headers).write(head.subarray(end + 4));
      backend.stdout.off('data', readHead).pipe(response);
    });
  }
}
