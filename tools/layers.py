#!/usr/bin/env python3
"""Checks that includes point down the layers, never up or sideways, and that headers have no cycle.

usage: tools/layers.py [ROOT]
"""

import graphlib
import re
import sys
from pathlib import Path

# From the top. A name that ends in /* stands for each folder in it, and those are side by side.
LAYERS = [
    ["controller", "controller/cli"],
    ["controller/features/*"],
    ["controller/serve", "controller/client", "controller/copy"],
    ["controller/workspace"],
    ["controller/backend/*", "controller/audit"],
    ["controller/backend", "controller/auth"],
    ["controller/base", "agent", "init"],
    ["lib/disk"],
    ["lib/protocol"],
    ["lib/mcp", "lib/channel", "lib/archive", "lib/folder", "lib/cli", "lib/dns"],
    ["lib/json", "lib/io", "lib/linux"],
    ["lib/base"],
]
LEVELS = {name: level for level, row in enumerate(LAYERS) for name in row}
INCLUDE = re.compile(r'^\s*#\s*include\s+"([^"]+)"', re.MULTILINE)


def place(file: Path) -> tuple[str, int] | None:
    """The part that a file belongs to, and its level."""
    for folder in file.parents:
        level = LEVELS.get(str(folder), LEVELS.get(f"{folder.parent}/*"))
        if level is not None and (folder.name != "controller" or folder == file.parent):
            return str(folder), level
    return None


def fault(file: Path, header: Path) -> str | None:
    here, there = place(file), place(header)
    if not here or not there:
        return "is in no layer"
    if file.parts[0] != header.parts[0] and header.parts[0] != "lib":
        return "belongs to another program"
    if here[1] == 0:
        return None if there[1] != 1 else "is a feature's, which only features.c may name"
    if there[1] < here[1]:
        return "is in a higher layer"
    return "is beside it" if there[1] == here[1] and there[0] != here[0] else None


def main() -> int:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent.parent
    includes = {
        file.relative_to(root): [Path(name) for name in INCLUDE.findall(file.read_text())]
        for top in ("controller", "agent", "init", "lib")
        for file in sorted((root / top).rglob("*.[ch]"))
    }
    faults = [
        f"{file}: includes {header}, which {reason}"
        for file, headers in includes.items()
        for header in headers
        if (reason := fault(file, header))
    ]
    try:
        graphlib.TopologicalSorter(includes).prepare()
    except graphlib.CycleError as error:
        faults.append("a cycle: " + " <- ".join(map(str, error.args[1])))
    for line in faults:
        print(line, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
