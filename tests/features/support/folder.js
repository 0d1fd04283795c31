// Folders of the owner's, with real git, and their workspaces.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import * as fs from 'node:fs';
import { dirname, join } from 'node:path';

export const KEY = `-----BEGIN OPENSSH PRIVATE KEY-----\n${'A'.repeat(64)}\n-----END OPENSSH PRIVATE KEY-----\n`;

/** Git as a person has it, whatever this machine's own configuration is. */
export function ownersGit(root) {
  const file = join(root, 'gitconfig');
  fs.writeFileSync(file, '[user]\nname = Owner\nemail = owner@example.com\n[init]\ndefaultBranch = main\n[protocol "file"]\nallow = always\n');
  return { GIT_CONFIG_GLOBAL: file, GIT_CONFIG_NOSYSTEM: '1' };
}

export const numbered = (count, changed = {}) => Array.from({ length: count }, (_, i) => `${changed[i] ?? `line ${i}`}\n`).join('');

export class Folder {
  /** `name` is its path below the controller's root, and its last part names its workspace. */
  constructor(berth, name) {
    this.berth = berth;
    this.path = join(berth.root, name);
    this.name = name.split('/').at(-1);
    fs.mkdirSync(this.path, { recursive: true });
  }

  /** Runs a script there, and gives its output. */
  sh(script) {
    return execFileSync('bash', ['-ec', script], { cwd: this.path, env: this.berth.env, encoding: 'utf8', stdio: 'pipe' }).trimEnd();
  }

  write(files) {
    for (const [path, content] of Object.entries(files)) {
      fs.mkdirSync(dirname(join(this.path, path)), { recursive: true });
      fs.writeFileSync(join(this.path, path), content);
    }
    return this;
  }

  commit(files) {
    this.write(files).sh('[ -e .git ] || git init -q; git add -A; git commit -qm commit');
    return this;
  }

  read(path) {
    return fs.readFileSync(join(this.path, path), 'utf8');
  }

  has(path) {
    return Boolean(fs.lstatSync(join(this.path, path), { throwIfNoEntry: false }));
  }

  /** Every name below `path`, with its mode, time and content. Git touches shared indexes and packs as it reads them. */
  fingerprint(path = '.') {
    return this.sh(`find ${path} ! -name 'sharedindex.*' ! -name '*.pack' -printf '%p %m %T@ %l\\n' | sort; find ${path} -type f -exec md5sum {} + | sort`).split('\n');
  }

  cli(...args) {
    return this.berth.cli(args, { cwd: this.path });
  }

  /** The JSON of a verb that is run in the folder, and must exit with `code`. */
  async json(args, code = 0) {
    const result = await this.cli(...args, '--json');
    assert.equal(result.code, code, result.stderr + result.stdout);
    return JSON.parse(result.stdout);
  }

  /** Makes its workspace, checks that nothing here changed, and gives what was said of the copy. */
  async create(...options) {
    const before = this.fingerprint();
    const { copied } = await this.json(['workspace', 'create', this.name, '--folder', '.', ...options]);
    assert.deepEqual(this.fingerprint(), before);
    return copied;
  }

  /** Runs a script in its workspace, and gives its output. */
  async inside(script) {
    const { code, stdout, stderr } = await this.berth.cli(['exec', '-n', this.name, '--', 'bash', '-ec', script]);
    assert.equal(code, 0, stderr + stdout);
    return stdout.trimEnd();
  }

  /** Checks that a script says the same on both sides, and gives that. */
  async same(script) {
    const here = this.sh(script);
    assert.equal(await this.inside(script), here);
    return here;
  }
}

/** A report's list, as {path: why}. */
export const byPath = (list = []) => Object.fromEntries(list.map(({ path, why }) => [path, why]));
