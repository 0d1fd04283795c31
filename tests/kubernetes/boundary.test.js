// The boundary in a pod: its system, its pinned image, its refusals, and a pod that the release started.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { IMPORT_TINY_IMAGE, newBerth } from '../e2e/support/berth.js';
import { docker, output } from '../e2e/support/host.js';
import { Namespace, apply, assertRefused, kubectl, start } from './support/cluster.js';

const ROOT_OUTSIDE = "awk '{ print $2 }' /proc/self/uid_map";

const nodeImages = (...args) =>
  output('ctr', ['--address', '/var/lib/berth-cluster/containerd.sock', '--namespace', 'k8s.io', 'images', ...args]);
const onNode = (name) => `docker.io/library/${name}`;

/** An image whose every default differs from what a workstation needs. `load` gives it to the node. */
async function makeOddImage(t, name) {
  const script = `echo ${name} >/made-as; mkdir /elsewhere; ln -s /elsewhere /opt/berth`;
  const container = await docker('run', '--detach', '--network', 'none', process.env.BERTH_TEST_BASE_IMAGE, 'sh', '-ec', script);
  t.after(() => docker('rm', '--force', container));
  assert.equal(await docker('wait', container), '0');
  const changes = ['USER 7', 'WORKDIR /elsewhere', 'ENTRYPOINT ["false"]', 'ENV BERTH_PROFILE=hardened'];
  const id = await docker('commit', ...changes.flatMap((change) => ['--change', change]), container, name);
  t.after(() => docker('image', 'rm', name));
  const load = () => output('tools/cluster', ['load', name]);
  await load();
  return { id, load };
}

describe('the boundary in a pod', { concurrency: 2 }, () => {
  test('the system lasts on the image that it was made on, and is set aside until it is pruned', async (t) => {
    const { namespace, berth, session } = await start(t);
    const image = `berth-odd:${namespace.name}`;
    const { id, load } = await makeOddImage(t, image);
    const { workspace } = await session.finish('workspace_create', { image });
    const container = async () => (await namespace.list('pods'))[0].spec.containers[0];
    const first = await container();

    await t.test('root is nobody outside, and the pod names no path that the image could know', async () => {
      assert.match(workspace.boundary, /user namespace/);
      assert.equal(await session.sh('read -r _ outside _ </proc/self/uid_map; echo $UID $outside $PWD'), '0 1000000000 /workspace');
      const [folder] = first.command[0].match(/^\/\.berth-[0-9a-f]{16}\//);
      const paths = [first.terminationMessagePath, ...first.volumeMounts.map(({ mountPath }) => mountPath)];
      assert.deepEqual(paths.filter((path) => !path.startsWith(folder)), []);
      assert.equal(first.workingDir, '/');
    });

    await t.test('a stop, a moved tag and an upgrade change nothing', async () => {
      await session.sh('echo kept >/etc/note');
      assert.equal((await session.finish('workspace_stop')).notice, undefined);
      await nodeImages('tag', '--force', onNode(process.env.BERTH_TEST_BASE_IMAGE), onNode(image));
      assert.equal(await session.sh('cat /etc/note /made-as'), `kept\n${image}`);
      assert.notEqual((await container()).command[0], first.command[0]);
      await berth.output('workspace', 'upgrade', 'default');
      assert.equal(await session.sh('cat /etc/note /made-as'), `kept\n${image}`);
    });

    await t.test('without that image it does not start, and nothing is lost', async () => {
      await session.finish('workspace_stop');
      await nodeImages('remove', id);
      const words = new RegExp(`fits only the image .* called ${image}, and the cluster cannot get ${id}.*Nothing is lost`);
      assert.match(await session.refusal('workspace_exec', { command: 'true' }), words);
      await load();
      assert.equal(await session.sh('cat /etc/note'), 'kept');
    });

    await t.test('a recreation sets it aside, and prune deletes it from the claim', async () => {
      const [{ path }] = (await session.finish('workspace_recreate_runtime')).workspace.oldSystems;
      assert.equal(await session.sh(`test ! -e /etc/note && echo new >/etc/note && cat ${path}/etc/note`), 'kept');
      const [{ spec }] = await namespace.list('persistentvolumeclaims');
      const claim = join('/var/lib/berth-cluster/volumes', spec.volumeName.replace('local-', ''));
      const layers = async () => (await output('find', ['system/v1', 'owners', '-mindepth', '1', '-maxdepth', '1'], { cwd: claim })).split('\n');
      assert.equal((await layers()).length, 4);

      await berth.output('workspace', 'prune', '--older-than', '0');
      const system = (await container()).command[2];
      assert.deepEqual(await layers(), [`system/v1/${system}`, `owners/${system}`]);
      assert.equal(await session.sh('cat /etc/note'), 'new');
      assert.equal((await namespace.list('pods')).length, 1);
    });
  });

  test("a hardened pod starts Berth's init by a path that its image cannot know, and so has its watcher", async (t) => {
    const { namespace, session } = await start(t, { BERTH_DISK: '64m' });
    const image = `berth-odd:${namespace.name}`;
    await makeOddImage(t, image);
    const { disk } = await session.finish('workspace_create', { image, profile: 'hardened' });
    assert.match((await namespace.list('pods'))[0].spec.containers[0].command[0], /^\/\.fence-[0-9a-f]{16}\/berth-init$/);
    assert.equal(disk.limitedBy, 'watching');
  });

  test('a pod that the release started works on as privileged, and moves at its next start', async (t) => {
    const namespace = await Namespace.create();
    const berth = newBerth({ ...namespace.settings, BERTH_IMAGE: process.env.BERTH_TEST_OLD_IMAGE }, t);
    t.after(() => namespace.remove());
    berth.program = join(process.env.BERTH_TEST_OLD_BIN, 'berth');
    await berth.output('workspace', 'create', 'default');
    await berth.output('exec', 'default', `echo kept >note; chown 7:8 note; ${IMPORT_TINY_IMAGE} &&
      docker run --name one tiny sh -c 'mkdir /d; touch /d/old' && docker commit one one &&
      docker run --name two one sh -c 'rm -r /d; mkdir /d; touch /d/new' && docker commit two two`);
    await berth.output('stop');

    berth.program = join(process.env.BERTH_TEST_BIN, 'berth');
    berth.env.BERTH_IMAGE = process.env.BERTH_TEST_IMAGE;
    const session = await berth.connect();
    assert.equal(await session.sh(ROOT_OUTSIDE), '0');
    assert.equal((await session.call('workspace_status')).workspace.profile, 'privileged');
    assert.match((await session.finish('workspace_stop')).notice, /^Files outside \/workspace.* are gone/);

    assert.equal(await session.sh(`${ROOT_OUTSIDE}; stat -c %u:%g note; docker run --rm two ls /d`), '1000000000\n7:8\nnew');
    assert.equal((await session.call('workspace_status')).workspace.profile, 'workstation');
  });

  test('a claim that cannot hold the boundary is refused with the choices, of which privileged works', async (t) => {
    const storageClassName = `ramfs-${process.pid}`;
    const it = await start(t, { BERTH_KUBE_STORAGE_CLASS: storageClassName });
    for (const name of [`${storageClassName}-a`, `${storageClassName}-b`]) {
      const hostPath = { path: `/var/lib/ramfs/${name}`, type: 'DirectoryOrCreate' };
      const spec = { storageClassName, hostPath, capacity: { storage: '100Gi' }, accessModes: ['ReadWriteOnce'] };
      await apply({ apiVersion: 'v1', kind: 'PersistentVolume', metadata: { name }, spec });
      t.after(() => kubectl('delete', 'persistentvolume', name, '--wait=false'));
    }
    await assertRefused(it, {}, /cannot build the boundary: the file system .*BERTH_KUBE_STORAGE_CLASS.*--profile hardened.*--profile privileged/);
    await it.berth.output('workspace', 'create', 'default', '--profile', 'privileged');
    assert.equal(await it.session.sh(ROOT_OUTSIDE), '0');
  });

  test('an image of an earlier Berth is refused as BERTH_IMAGE', async (t) => {
    await assertRefused(await start(t, { BERTH_IMAGE: process.env.BERTH_TEST_OLD_IMAGE }), {}, /not an image of this version/);
  });

  test('a stricter namespace has only the hardened profile, once the owner accepts having no fence', async (t) => {
    const it = await start(t);
    for (const level of ['baseline', 'restricted']) {
      await it.namespace.enforce(level);
      await assertRefused(it, {}, /cannot build the boundary, which takes a privileged pod: .*does not admit.*"hardened"/);
      await assertRefused(it, { profile: 'hardened' }, /cannot set its fence.*NET_ADMIN.*BERTH_FENCE=false/);
    }
    assert.match(await it.session.refusal('task_run', { command: 'true' }), /BERTH_FENCE=false/);

    const session = await newBerth({ ...it.namespace.settings, BERTH_FENCE: 'false' }, t).connect();
    const { workspace } = await session.finish('workspace_create', { profile: 'hardened', image: process.env.BERTH_TEST_BASE_IMAGE });
    assert.match(workspace.boundary, /no fence/);
    assert.equal(await session.sh('echo hello >/output/note; id -u'), '1000');
    await session.finish('workspace_stop');
    assert.match((await session.call('workspace_status')).workspace.boundary, /no fence/);
  });
});
