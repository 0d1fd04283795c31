// The test cluster, as its administrator, and the shipped manifests in a namespace of a test's own.
import assert from 'node:assert/strict';
import { mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { newBerth } from '../../e2e/support/berth.js';
import { output, until } from '../../e2e/support/host.js';

export const kubectl = (...args) => output('kubectl', args);
export const apply = (manifest) =>
  output('kubectl', ['apply', '--filename', '-'], { input: typeof manifest === 'string' ? manifest : JSON.stringify(manifest) });

export class Namespace {
  /**
   * Its `settings` give a controller only the shipped role, by a kubeconfig as a cloud's tools write
   * them: a credential plugin, in a context that is not the current one.
   */
  static async create() {
    const folder = mkdtempSync(join(tmpdir(), 'ns-'));
    const name = basename(folder).toLowerCase();
    const shipped = readFileSync('deploy/kubernetes/workstations.yaml', 'utf8');
    await apply(shipped.replaceAll('berth-workstations', name).replace(/namespace: berth$/gm, `namespace: ${name}`));
    const namespace = Object.assign(new Namespace(), { name });
    await namespace.kubectl('create', 'serviceaccount', 'berth');

    const apiVersion = 'client.authentication.k8s.io/v1';
    const status = { token: await namespace.kubectl('create', 'token', 'berth', '--duration', '2h') };
    const args = [JSON.stringify({ apiVersion, kind: 'ExecCredential', status })];
    const { clusters } = JSON.parse(await kubectl('config', 'view', '--flatten', '--output', 'json'));
    const context = (user) => ({ name: user, context: { cluster: clusters[0].name, user } });
    const config = {
      apiVersion: 'v1',
      kind: 'Config',
      clusters,
      users: [
        { name: 'berth', user: { exec: { apiVersion, command: 'echo', args, interactiveMode: 'Never' } } },
        { name: 'stranger', user: { token: 'expired' } },
      ],
      contexts: [context('berth'), context('stranger')],
      'current-context': 'stranger',
    };
    writeFileSync(join(folder, 'config'), JSON.stringify(config));
    namespace.settings = {
      BERTH_BACKEND: 'kubernetes',
      BERTH_KUBE_NAMESPACE: name,
      BERTH_KUBE_CONTEXT: 'berth',
      BERTH_KUBE_CPU_REQUEST: '0.01',
      KUBECONFIG: join(folder, 'config'),
      DOCKER_HOST: `unix://${folder}/no-engine`,
    };
    return namespace;
  }

  kubectl(...args) {
    return kubectl('--namespace', this.name, ...args);
  }

  async list(kind) {
    return JSON.parse(await this.kubectl('get', kind, '--output', 'json')).items;
  }

  /** Sets the Pod Security Standard that it enforces. */
  enforce(level) {
    return kubectl('label', '--overwrite', 'namespace', this.name, `pod-security.kubernetes.io/enforce=${level}`);
  }

  remove() {
    return kubectl('delete', 'namespace', this.name, '--wait=false');
  }
}

/** A namespace and a controller, until the test `t` ends. */
export async function start(t, settings = {}) {
  const namespace = await Namespace.create();
  const berth = newBerth({ ...namespace.settings, ...settings }, t);
  t.after(() => namespace.remove());
  return { namespace, berth, session: await berth.connect() };
}

/** A refused creation gives these words, and leaves neither a pod nor a claim. */
export async function assertRefused({ namespace, session }, args, words) {
  assert.match(await session.refusal('workspace_create', { name: 'refused', ...args }), words);
  await until(async () => !(await namespace.list('pods,persistentvolumeclaims')).length);
}
