// What a copy of a workspace must keep, and archives made by hand.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import fs from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { docker, output, until } from '../../e2e/support/host.js';

const ODD_FILES = String.raw`
import os, struct, sys
def acl(user):
    rules = [(1, 6, -1), (2, 6, user), (4, 4, -1), (16, 6, -1), (32, 0, -1)]
    return struct.pack('<I', 2) + b''.join(struct.pack('<HHi', *rule) for rule in rules)
def write(name, data=b'text'):
    with open(name, 'wb') as file: file.write(data)
for top in sys.argv[1:]:
    os.makedirs(top + '/deep/' + 'n' * 200 + '/' + 'm' * 200); os.chdir(top)
    for name in [b'caf\xc3\xa9', b'cafe\xcc\x81', b'not \xff text', b'two\nlines', 'setuid', 'capable', 'noted', 'shared']: write(name)
    write('large', os.urandom(700_000)); write('empty', b'')
    os.chown('setuid', 1234, 5678); os.chmod('setuid', 0o6751)
    os.setxattr('capable', 'security.capability', struct.pack('<5I', 0x02000001, 1 << 13, 0, 0, 0))
    os.setxattr('noted', 'user.a b=%41', b'\0\xff\n'); os.setxattr('noted', 'user.empty', b'')
    os.setxattr('shared', 'system.posix_acl_access', acl(4321))
    os.setxattr('deep', 'system.posix_acl_default', acl(99)); os.chmod('deep', 0o3750)
    os.link('large', 'deep/same'); os.symlink('/etc/passwd', 'link'); os.symlink(b'\xff', 'dangling')
    os.lchown('link', 7, 8); os.mkfifo('fifo', 0o620); os.mkdir('shut', 0)
    with open('sparse', 'wb') as file: file.seek(1 << 30); file.write(b'middle'); file.truncate(1 << 33)
    with open('hole', 'wb') as file: file.truncate(1 << 30)
    os.utime('deep', ns=(1, 1234567890123456789))
`;

const LISTING = String.raw`
import hashlib, os, stat, sys
def show(path):
    st = os.lstat(path)
    facts = [path, oct(st.st_mode), st.st_uid, st.st_gid, st.st_mtime_ns]
    if stat.S_ISLNK(st.st_mode): return print(facts, os.readlink(path))
    facts += sorted((name, os.getxattr(path, name)) for name in os.listxattr(path))
    if stat.S_ISREG(st.st_mode):
        with open(path, 'rb') as file:
            file.seek((1 << 30) - 9 if st.st_size > 1 << 30 else 0)
            facts += [st.st_size, st.st_nlink, st.st_blocks < 4096, hashlib.md5(file.read(1 << 20)).hexdigest()[:8]]
    print(str(facts).replace('n' * 200, 'n').replace('m' * 200, 'm'))
    for name in sorted(os.listdir(path)) if stat.S_ISDIR(st.st_mode) else []: show(path + b'/' + name)
for top in sys.argv[1:]: show(top.encode())
`;

const PLACES = '/workspace/odd /home/agent/odd /srv/odd';
const python = (script) => `python3 - ${PLACES} <<'END'\n${script}\nEND`;

/** Leaves in a system a deleted file, a replaced folder, a renamed one, and a file that only has a new mode. */
const CHANGE_IMAGE = `rm /etc/issue; rm -r /etc/skel; mkdir /etc/skel; touch /etc/skel/mine
  python3 -c 'import os; os.rename("/usr/share/base-files", "/usr/moved")'; chmod 600 /etc/debian_version`;
const SHOW_IMAGE = 'ls -A /etc/skel /usr/moved; ls /etc/issue /usr/share/base-files 2>&1; stat -c %a /etc/debian_version; cat /etc/debian_version';

/** Fills a workstation of the test image with files of every kind, and returns what `survey` gives there. */
export async function furnish(session) {
  await session.sh(`set -e; ${CHANGE_IMAGE}\n${python(ODD_FILES)}`);
  const found = await survey(session);
  assert.match(found, /b'\/srv\/odd\/sparse'.* 8589934592, 1, True/);
  return found;
}

export const survey = (session) => session.sh(`${SHOW_IMAGE}\n${python(LISTING)}`, { max_output_bytes: 60_000 });

/** The same for busybox, with /release in its image. */
export const CHANGE_BUSYBOX = 'echo mine >/etc/note; rm /bin/vi; chmod 600 /release; echo work >note';
export const SHOW_BUSYBOX = 'cat /release /etc/note note; stat -c %a /release; test ! -e /bin/vi';
export const CHANGED_BUSYBOX = '1\nmine\nwork\n600';
export const ROOT_OUTSIDE = 'read -r _ outside _ </proc/self/uid_map; echo $outside';

/** Starts a save that nobody reads, so that it stops part-way. */
export function stallSave(berth, name) {
  const child = spawn(berth.program, ['workspace', 'save', name, '-', '--without-image'], { env: berth.env });
  let stderr = '';
  child.stderr.on('data', (chunk) => (stderr += chunk));
  const ended = new Promise((resolve) => child.on('close', (code) => resolve({ code, stderr })));
  return { child, finish: () => child.stdout.resume() && ended };
}

/** Resolves once the controller has only these workspaces: in its records, on the engine and on the disk. */
export async function untilOnly(berth, ...names) {
  const listed = await until(async () => {
    const all = await berth.json('workspace', 'list', '--all');
    return all.length === names.length && all;
  });
  assert.deepEqual(listed.map(({ name }) => name), names);

  const ids = listed.map(({ id }) => id).sort();
  const filter = `label=berth.controller=${await berth.instance()}`;
  const owners = () => docker('ps', '--all', '--filter', filter, '--format', '{{.Label "berth.workspace"}}');
  await until(async () => (await owners()).split('\n').every((id) => !id || ids.includes(id)));
  const folder = join(berth.dataDir, 'workspaces');
  assert.deepEqual(fs.existsSync(folder) ? fs.readdirSync(folder).filter((id) => !ids.includes(id)) : [], []);
}

const BLOCK = 512;
const padded = (bytes) => Buffer.concat([bytes, Buffer.alloc(-bytes.length & (BLOCK - 1))]);
const crc32 = (bytes) => gzipSync(bytes).subarray(-8).readUInt32LE();

function header({ name, type = '0', mode = 0o755, uid = 0, size = 0, link = '', device = [0, 0] }) {
  const block = Buffer.alloc(BLOCK);
  const octal = (offset, width, value) => block.write(value.toString(8).padStart(width - 1, '0'), offset);
  block.write(name, 0);
  for (const field of [[100, 8, mode], [108, 8, uid], [116, 8, 0], [124, 12, size], [136, 12, 0], [329, 8, device[0]], [337, 8, device[1]]]) octal(...field);
  block.write(`        ${type}${link}`, 148);
  block.write('ustar\x0000', 257);
  octal(148, 7, block.reduce((sum, byte) => sum + byte));
  return block;
}

function paxRecord([key, value]) {
  const rest = Buffer.concat([Buffer.from(` ${key}=`), Buffer.from(value), Buffer.from('\n')]);
  const length = rest.length + String(rest.length + String(rest.length).length).length;
  return Buffer.concat([Buffer.from(String(length)), rest]);
}

function member({ data = '', pax, ...fields }) {
  const extended = pax ? [member({ name: 'pax', type: 'x', data: Buffer.concat(Object.entries(pax).map(paxRecord)) })] : [];
  return Buffer.concat([...extended, header({ size: Buffer.byteLength(data), ...fields }), padded(Buffer.from(data))]);
}

/** A manifest needs an `image` besides. */
export const MANIFEST = {
  format: 'berth-workspace',
  version: 1,
  name: 'made',
  architecture: await output('uname', ['-m']),
  profile: 'hardened',
  network: 'none',
  memory: 2 ** 29,
  millicpus: 1000,
  features: {},
};

export const folder = (name, more) => ({ name, type: '5', ...more });

/** An archive with a right checksum. A member has a tar header's fields, and perhaps `data` and `pax`. */
export function makeArchive(manifest, members) {
  const inPart = (name) => name.replace(/^[^/]*\/?/, '');
  const summed = members.flatMap(({ name, type, link = '', data = '' }) => [inPart(name), type === '1' ? inPart(link) : link, data]);
  const summary = { crc32: crc32(Buffer.concat(summed.map((part) => Buffer.from(part)))) };
  const all = [{ name: 'manifest.json', data: JSON.stringify(manifest) }, ...members, { name: 'summary.json', data: JSON.stringify(summary) }];
  return Buffer.concat([...all.map(member), Buffer.alloc(2 * BLOCK)]);
}
