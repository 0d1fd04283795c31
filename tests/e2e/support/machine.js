// A workstation container that the test starts itself, for what only the engine can arrange: kills,
// odd networks, other users. The official MCP client talks to its agent through the relay.

import { docker } from './host.js';
import { Session } from './session.js';

const AGENT = '/opt/berth/berth-agent';

export const PRIVILEGED = ['--privileged', '--tmpfs', '/run:exec', '--volume', '/var/lib/docker'];
export const HARDENED = [
  ...['--user', '1000', '--read-only', '--cap-drop', 'ALL', '--env', 'BERTH_PROFILE=hardened'],
  ...['--security-opt', 'no-new-privileges', '--volume', '/home/agent'],
  ...['--tmpfs', '/run:exec,uid=1000', '--tmpfs', '/tmp:exec,mode=1777'],
];

export class Machine extends Session {
  #connection;

  static async start(options = PRIVILEGED, image = process.env.BERTH_TEST_IMAGE, ...command) {
    const machine = new Machine();
    machine.id = await docker('run', '--detach', ...options, image, ...command);
    return machine;
  }

  // Starts one that is removed when the test ends.
  static async startFor(t, ...how) {
    const machine = await Machine.start(...how);
    t.after(() => machine.remove());
    return machine;
  }

  // Connects on first use, and again after the agent or the container has been ended.
  async raw(...call) {
    const args = ['exec', '--interactive', this.id, AGENT, 'relay'];
    this.#connection ??= Session.connect({ command: 'docker', args, env: process.env }, 'legacy');
    return (await this.#connection).raw(...call);
  }

  async close() {
    const connection = this.#connection;
    this.#connection = undefined;
    await (await connection?.catch(() => {}))?.close();
  }

  sh(script) {
    return super.sh(`set -e\n${script}`);
  }

  // Runs a script beside init and not below it, so that it sees what happens to the agent.
  beside(script) {
    return docker('exec', this.id, 'sh', '-ec', script);
  }

  async status() {
    return JSON.parse(await docker('exec', this.id, AGENT, 'status'));
  }

  async killAgent() {
    await this.close();
    await this.beside(`pid=$(pgrep -f '^${AGENT} serve')
      kill -9 $pid
      while [ -e /proc/$pid ]; do sleep 0.02; done`);
  }

  // `how` is 'stop' or 'kill'. Gives init's exit status.
  async halt(how) {
    await this.close();
    await docker(how, ...(how === 'stop' ? ['--time', '60'] : []), this.id);
    return Number(await docker('wait', this.id));
  }

  async reboot(how) {
    const status = await this.halt(how);
    await docker('start', this.id);
    return status;
  }

  async remove() {
    await this.close();
    await docker('rm', '--force', '--volumes', this.id);
  }
}
