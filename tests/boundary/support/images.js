// Small images of a test's own, whose owners layer takes no time and is nobody else's.
import { randomUUID } from 'node:crypto';
import { docker, output, run } from '../../e2e/support/host.js';

/** Imports busybox, with /release holding `release`, and returns the image's id. */
export async function importBusybox(folder, tag, { release = '1', script = '', changes = [] } = {}) {
  const options = [`LABEL berth.test.unique=${randomUUID()}`, ...changes].map((change) => `--change '${change}'`);
  return output('sh', ['-ec', `cd "$(mktemp -dp ${folder})"; chmod 755 .; mkdir bin etc; cp /bin/busybox bin
    chroot . /bin/busybox --install /bin; echo ${release} >release; ${script}
    tar -c . | docker import ${options.join(' ')} - ${tag}`]);
}

/** The test image under another id and `tag`, after `script` has run in it. */
export async function deriveImage(tag, script) {
  const id = await docker('create', process.env.BERTH_TEST_IMAGE, 'sh', '-ec', script);
  await docker('start', '--attach', id);
  const image = await docker('commit', '--change', `ENV UNIQUE=${randomUUID()}`, '--change', 'CMD []', id, tag);
  await docker('rm', id);
  return image;
}

export const hasImage = async (id) => (await run('docker', ['image', 'inspect', id])).code === 0;
export const hasVolume = async (name) => (await run('docker', ['volume', 'inspect', name])).code === 0;
export const mountPointOf = (name) => docker('volume', 'inspect', '--format', '{{.Mountpoint}}', name);
export const volumeOf = (kind, id) => `berth-${kind}-${id.replace('sha256:', '')}`;

export async function removeImages(...ids) {
  await run('docker', ['image', 'rm', '--force', ...ids]);
  await run('docker', ['volume', 'rm', '--force', ...ids.flatMap((id) => [volumeOf('owners', id), volumeOf('bundle', id)])]);
}
