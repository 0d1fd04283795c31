// An engine with no uplink, whose only neighbour is a network namespace that plays every other host.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { output, run } from '../../e2e/support/host.js';
import { Engine } from '../../e2e/support/own-engine.js';

const SERVERS = fileURLToPath(new URL('servers.js', import.meta.url));

/** One in each closed range that can be routed, and at its edge. */
export const LOCAL = ['10.9.9.9', '172.31.255.254', '192.168.9.9', '100.127.255.254', '169.254.9.9', 'fd09::9', 'fc00::9'];

/** In the ranges for documentation and benchmarks. */
export const PUBLIC = ['198.51.100.9', '192.0.2.9', '198.19.9.9', '2001:db8:9::9'];

/** The engine's host has public addresses, and so have its containers. */
export const HOST = ['198.51.100.1', '2001:db8:9::1', '198.18.5.1', '2001:db8:5::1'];
export const RESOLVER = '10.0.2.3';

export class Site {
  #children = [];

  /** Sites with different names can be open at once. */
  constructor(name = 'fence') {
    this.engine = new Engine(name);
  }

  /** `servers` is the script that plays the other hosts, with its arguments. */
  async open(image, servers = [SERVERS, PUBLIC[0], ...LOCAL, ...PUBLIC, RESOLVER]) {
    await this.engine.open(image);
    this.onHost = [`--net=/run/netns/${this.engine.group}`];
    const holder = await this.start('unshare', '--net', 'sh', '-c', 'echo ready; exec cat');
    this.onOthers = ['--net', `--target=${holder.pid}`];

    await this.ip(this.onHost, [
      `link add way type veth peer name way netns ${holder.pid}`,
      'address add 198.51.100.1/24 dev way',
      'address add 2001:db8:9::1/64 dev way nodad',
      'link set way up',
      'route add default via 198.51.100.9',
      'route add default via 2001:db8:9::9',
    ]);
    const others = [...LOCAL, ...PUBLIC.slice(1, -1), RESOLVER];
    await this.ip(this.onOthers, [
      'link set lo up',
      'address add 198.51.100.9/24 dev way',
      'address add 2001:db8:9::9/64 dev way nodad',
      'link set way up',
      'route add 2001:db8:5::/64 via 2001:db8:9::1',
      ...others.map((address) => `address add ${address} dev lo${address.includes(':') ? ' nodad' : ''}`),
    ]);

    await run('docker', ['network', 'rm', 'berth']);
    await this.engine.docker(
      ...['network', 'create', '--ipv6', '--subnet=198.18.5.0/24', '--subnet=2001:db8:5::/64'],
      ...['--opt=com.docker.network.bridge.enable_icc=false', '--opt=com.docker.network.driver.mtu=1400'],
      ...['--opt=com.docker.network.bridge.name=berth', 'berth'],
    );
    await this.start('nsenter', ...this.onOthers, process.execPath, ...servers);
    await this.start('nsenter', ...this.onHost, process.execPath, SERVERS, PUBLIC[0]);
  }

  ip(place, commands) {
    return output('nsenter', [...place, 'ip', '-batch', '-'], { input: commands.join('\n') + '\n' });
  }

  /** Runs a program until the site closes, and waits for its first output. */
  async start(program, ...args) {
    const child = spawn(program, args, { stdio: ['pipe', 'pipe', 'inherit'] });
    this.#children.push(child);
    const failed = once(child, 'exit').then(() => Promise.reject(new Error(`${program} has ended`)));
    await Promise.race([once(child.stdout, 'data'), failed]);
    return child;
  }

  async close() {
    for (const child of this.#children) child.kill();
    await this.engine.close();
  }
}
