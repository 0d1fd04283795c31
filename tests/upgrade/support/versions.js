// One data folder, served first by the released Berth and then by this one.
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { after } from 'node:test';
import { Gateway } from '../../e2e/support/gateway.js';
import { until } from '../../e2e/support/host.js';
import { describe, kill, procFile } from '../../e2e/support/processes.js';

export const OLD_PROGRAM = join(process.env.BERTH_TEST_OLD_BIN, 'berth');

/** A command that gives the files after it CAP_NET_BIND_SERVICE. The image has no setcap. */
export const GIVE_CAPABILITY = `python3 -c 'import os, struct, sys
for path in sys.argv[1:]: os.setxattr(path, "security.capability", struct.pack("<5I", 0x2000001, 1 << 10, 0, 0, 0))'`;

/** A script that installs a package with apt, from a repository in the home folder. It holds /usr/share/NAME. */
export const installPackage = (name) => `set -e; mkdir -p ~/apt/${name}/{DEBIAN,usr/share}; cd ~/apt
printf 'Package: ${name}\\nVersion: 1\\nArchitecture: all\\nMaintainer: none\\nDescription: none\\n' >${name}/DEBIAN/control
echo installed >${name}/usr/share/${name}; dpkg-deb -Znone --build ${name} ${name}.deb
{ cat ${name}/DEBIAN/control; echo 'Filename: ./${name}.deb'; echo "Size: $(stat -c %s ${name}.deb)"
  echo "SHA256: $(sha256sum <${name}.deb | cut -c-64)"; echo; } >>Packages
echo "deb [trusted=yes] file:$PWD ./" >sources.list
echo "Dir::Etc::SourceList \\"$PWD/sources.list\\"; Dir::Etc::SourceParts \\"/absent\\";" >apt.conf
echo "export APT_CONFIG=$PWD/apt.conf" >>~/.profile; . ~/.profile
apt-get update; apt-get install -y ${name}`;

export class Upgradable extends Gateway {
  /** It begins as the released version, with `host` for its git host if given, and is closed after the file's tests. */
  constructor(host) {
    super({
      BERTH_IMAGE: process.env.BERTH_TEST_OLD_IMAGE,
      ...(host && { ALLOWED_GIT_HOSTS: host.address, GITHUB_TOKEN: host.token, ENABLE_GIT_PUSH: 'true' }),
    });
    this.program = OLD_PROGRAM;
    after(() => this.close());
  }

  /** As installing does. It starts nothing. */
  install() {
    this.program = join(process.env.BERTH_TEST_BIN, 'berth');
    this.env.BERTH_IMAGE = process.env.BERTH_TEST_IMAGE;
  }

  /** Kills the controller while the entry of a call to workspace_list is only in the audit spool. */
  async killWithSpool(session) {
    const threads = () => readdirSync(`/proc/${this.pid}/task`);
    const spools = readdirSync(this.dataDir).filter((name) => name.endsWith('.spool'));
    await until(async () => {
      await session.call('workspace_list');
      process.kill(this.pid, 'SIGSTOP');
      await until(() => threads().every((id) => /^State:\sT/m.test(procFile(this.pid, `task/${id}/status`))));
      if (spools.some((name) => statSync(join(this.dataDir, name)).size)) return true;
      process.kill(this.pid, 'SIGCONT');
    });
    await kill(describe(this.pid), ({ command }) => command.includes('serve'));
  }

  async trail(...filters) {
    return (await this.output('audit', '--json', '--limit', '1000', ...filters)).split('\n').map((line) => JSON.parse(line));
  }
}
