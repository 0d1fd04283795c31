// Finds the processes that the soak may kill. All are in its own engine's cgroups, or are its controller's.
import fs from 'node:fs';
import { words } from '../e2e/support/own-engine.js';
import { childrenOf, describe, procFile } from '../e2e/support/processes.js';

const FILTER_USER = 65533;
const RELAY_USER = 999_999_999;

const userOf = ({ pid }) => Number(/^Uid:\s+(\d+)/m.exec(procFile(pid, 'status'))?.[1]);
const living = (pids) => pids.map(Number).map(describe).filter((each) => each && !each.zombie);
const oldestFirst = (one, other) => one.born - other.born || one.pid - other.pid;

/** What a cgroup that is being removed held is nothing. */
function orNothing(read) {
  try {
    return read();
  } catch {
    return [];
  }
}

const membersOf = (group) => orNothing(() => words(fs.readFileSync(`${group}/cgroup.procs`, 'utf8')));
const groupsIn = (group) => orNothing(() => fs.readdirSync(group, { withFileTypes: true }).filter((entry) => entry.isDirectory())).map(({ name }) => `${group}/${name}`);
const membersBelow = (group) => [...membersOf(group), ...groupsIn(group).flatMap(membersBelow)];
const networkOf = ({ pid }) => orNothing(() => fs.readlinkSync(`/proc/${pid}/ns/net`));

export const childrenNamed = (parent, name) => living(childrenOf(parent.pid)).filter((child) => child.name === name);

export class Programs {
  constructor(engine) {
    const roots = engine.cgroupRoots();
    this.root = roots.find((root) => root.includes('/pids/')) ?? roots[0];
  }

  /** In the engine's containers. This reads far less than a look at all of /proc. */
  all() {
    return living(membersBelow(this.root));
  }

  /** Those outside a station's boundary. */
  outside({ container }) {
    const group = `${this.root}/${container}`;
    return living(membersBelow(group)).filter((each) => userOf(each) === 0);
  }

  /** A station's long-lived ones, by name. A child has its parent's command line until it executes another. */
  of({ container }) {
    const inside = living(membersBelow(`${this.root}/${container}`)).sort(oldestFirst);
    const named = (name, command = '') => inside.find((each) => each.name === name && each.command.includes(command));
    const [first] = inside;

    // A hardened workstation's filter has a container of its own.
    const beside = living(groupsIn(this.root).flatMap(membersBelow)).sort(oldestFirst);
    const filters = first ? beside.filter((each) => userOf(each) === FILTER_USER && networkOf(each) === networkOf(first)) : [];
    const found = {
      outer: named('berth-outer', ' run '),
      watcher: named('berth-disk'),
      relay: inside.findLast((each) => each.parent === first.pid && userOf(each) === RELAY_USER),
      'filter keeper': filters[0],
      filter: filters[1],
      init: named('berth-init'),
      agent: named('berth-agent', ' serve'),
      keeper: named('berth-agent', ' keep-docker'),
      dockerd: named('dockerd'),
      service: named('busybox', ' httpd '),
      prober: named('python3', 'prober.py'),
    };
    return new Map(Object.entries(found).filter(([, each]) => each));
  }
}
