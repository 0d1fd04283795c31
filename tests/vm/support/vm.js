// A throwaway QEMU guest, for what the host cannot offer or must not risk: cgroup v2, vsock, and
// the guards against damaging a machine. It is emulated and has no network card. Its root is the
// slim workstation image, with the release bundle at /opt/berth and `berth` on PATH.

import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import os from 'node:os';
import path from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';

const HERE = path.dirname(fileURLToPath(import.meta.url));
const COMMAND_TIMEOUT_MS = 600_000;
const CONSOLE_TAIL = 4000;

const MACHINES = {
  x64: { qemu: 'qemu-system-x86_64', options: ['-machine', 'q35'], console: 'ttyS0' },
  arm64: {
    qemu: 'qemu-system-aarch64',
    options: ['-machine', 'virt', '-cpu', 'cortex-a72'],
    console: 'ttyAMA0',
  },
};

// The kernel has NVMe and ext4 built in, so it mounts the root with no initramfs.
const FIRST_STEPS =
  'mount -n -t devtmpfs dev /dev; /sbin/modprobe virtio_blk; mount -n -t ext4 /dev/vda /mnt; ' +
  'exec /mnt/guest';

export const quote = (text) => `'${text.replaceAll("'", `'\\''`)}'`;
const decode = (text) => Buffer.from(text, 'base64').toString();

function makePayload(folder, { init, files, programs }) {
  const root = `${folder}/payload`;
  fs.mkdirSync(`${root}/bin`, { recursive: true });
  fs.cpSync(`${HERE}/guest`, `${root}/guest`);
  fs.cpSync(`${programs}/bundle`, `${root}/bundle`, { recursive: true });
  if (fs.existsSync(`${programs}/berth`)) fs.cpSync(`${programs}/berth`, `${root}/bin/berth`);
  for (const [name, source] of Object.entries(files)) {
    fs.cpSync(source, path.join(root, name), { recursive: true });
  }
  if (init) fs.writeFileSync(`${root}/init`, init);
  execFileSync('mke2fs', ['-q', '-t', 'ext4', '-d', root, `${folder}/payload.img`, '512M']);
}

function qemuArguments(disk, folder, { machine, memory, kernelArguments, drives, keepsRoot }) {
  const commandLine =
    `console=${machine.console} quiet panic=-1 mitigations=off root=/dev/nvme0n1 rw rootwait ` +
    `${kernelArguments} init=/bin/sh -- -c "${FIRST_STEPS}"`;
  return [
    machine.options,
    // With two emulated CPUs, one can run code that the other is patching, and the kernel panics.
    ['-accel', 'tcg', '-smp', '1', '-m', memory, '-nic', 'none', '-nodefaults', '-no-reboot'],
    ['-display', 'none', '-serial', `file:${folder}/console`],
    ['-kernel', `${disk}/kernel`, '-append', commandLine],
    ['-drive', `id=root,if=none,format=raw,${keepsRoot ? 'cache=unsafe' : 'snapshot=on'},file=${disk}/root.img`],
    ['-device', 'nvme,drive=root,serial=root'],
    ['-drive', `if=virtio,format=raw,file=${folder}/payload.img`],
    drives.flatMap((file) => ['-drive', `if=virtio,format=raw,cache=unsafe,file=${file}`]),
    ['-chardev', `socket,id=commands,path=${folder}/commands`],
    ['-device', 'virtio-serial-pci', '-device', 'virtserialport,chardev=commands,nr=1'],
  ].flat();
}

class Guest {
  #folder;
  #qemu;
  #socket;
  #waiting = new Map();
  #nextId = 0;

  // Resolves when the machine has ended: powered off, rebooted, panicked or stopped.
  ended;

  constructor(folder, qemu, socket) {
    [this.#folder, this.#qemu, this.#socket] = [folder, qemu, socket];
    this.ended = once(qemu, 'exit');
    createInterface({ input: socket })
      .on('error', () => {})
      .on('line', (line) => {
        const [id, status, stdout, stderr] = line.split(' ');
        this.#waiting.get(id)?.({ status: +status, stdout: decode(stdout), stderr: decode(stderr) });
      });
  }

  // All that the kernel and PID 1 have printed.
  get console() {
    return fs.readFileSync(`${this.#folder}/console`, 'utf8');
  }

  // Runs a bash script as root, outside berth-init's guard. Gives {status, stdout, stderr}.
  run(script) {
    const id = String(this.#nextId++);
    this.#socket.write(`${id} ${Buffer.from(script).toString('base64')}\n`);
    let timer;
    return new Promise((resolve, reject) => {
      const fail = (why) =>
        reject(new Error(`${why}: ${script}\nconsole:\n${this.console.slice(-CONSOLE_TAIL)}`));
      this.#waiting.set(id, resolve);
      timer = setTimeout(fail, COMMAND_TIMEOUT_MS, 'no answer from the guest');
      this.ended.then(() => this.#waiting.has(id) && fail('the guest ended'));
    }).finally(() => {
      clearTimeout(timer);
      this.#waiting.delete(id);
    });
  }

  // The same under `set -e`, for a script that must succeed. Gives its trimmed stdout.
  async sh(script) {
    const { status, stdout, stderr } = await this.run(`set -e\n${script}`);
    assert.equal(status, 0, `${script}\n${stdout}${stderr}`);
    return stdout.trim();
  }

  // Starts the guest's own engine, which then has the image berth-workstation.
  async startEngine() {
    await this.sh(`
      modprobe -a overlay br_netfilter veth nft_compat nft_chain_nat
      trap 'tail /var/log/containerd.log /var/log/dockerd.log >&2' ERR
      rm -f /var/log/containerd.log
      # dockerd gives a containerd of its own 15 s to start, too little for a busy emulator.
      containerd >/var/log/containerd.log 2>&1 &
      until grep -qs 'successfully booted' /var/log/containerd.log; do kill -0 $!; sleep 0.5; done
      dockerd --containerd /run/containerd/containerd.sock >/var/log/dockerd.log 2>&1 &
      until [ -S /run/docker.sock ]; do kill -0 $!; sleep 0.2; done
      if docker image inspect berth-workstation >/dev/null; then exit; fi
      container=$(docker create berth-packages)
      docker cp /opt/berth $container:/opt
      docker commit $container berth-workstation
      docker rm $container`);
  }

  async stop() {
    this.#qemu.kill('SIGKILL');
    await this.ended;
    this.#socket.destroy();
    fs.rmSync(this.#folder, { recursive: true, force: true });
  }
}

/**
 * Boots a guest; share one for a whole test file, and stop() it in an `after` hook.
 *
 * init: a shell script to be PID 1, such as 'exec /opt/berth/berth-init'. It finds / and /dev
 *   mounted and no module loaded. Left out, the usual filesystems and vsock_loopback are there.
 * files: {name: path on the host}, each copied to /mnt/NAME. /mnt/bin is on PATH.
 * drives: files on the host, which are /dev/vdb and on.
 * keepsRoot: what reaches the root's disk is written to `disk`, for a later boot.
 * arch, disk, programs: for another machine than the usual one, as in tests/platforms.
 */
export async function boot({
  init, files = {}, memory = '2G', kernelArguments = '', drives = [], keepsRoot = false,
  arch = process.arch, disk = process.env.BERTH_TEST_VM_DISK, programs = process.env.BERTH_TEST_RELEASE_BIN,
} = {}) {
  const machine = MACHINES[arch];
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'vm-'));
  makePayload(folder, { init, files, programs });

  const server = net.createServer().listen(`${folder}/commands`).unref();
  await once(server, 'listening');
  const options = qemuArguments(disk, folder, { machine, memory, kernelArguments, drives, keepsRoot });
  const qemu = spawn(machine.qemu, options, { stdio: ['ignore', 'inherit', 'inherit'] });
  process.on('exit', () => qemu.kill('SIGKILL'));
  const [socket] = await Promise.race([once(server, 'connection'), once(qemu, 'exit')]);
  server.close();
  assert.ok(socket instanceof net.Socket, 'QEMU did not start');

  const guest = new Guest(folder, qemu, socket);
  await guest.sh('true');
  return guest;
}
