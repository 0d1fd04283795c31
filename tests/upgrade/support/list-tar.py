"""Prints a line for each entry of the tar on standard input, with all that a layer keeps of it."""

import hashlib
import sys
import tarfile

with tarfile.open(fileobj=sys.stdin.buffer, mode="r|") as archive:
    for entry in archive:
        file = archive.extractfile(entry) if entry.isfile() else None
        print(
            ascii(entry.name),
            f"{entry.type.decode()} {entry.uid}:{entry.gid} {entry.mode:o}",
            "" if entry.isdir() else int(entry.mtime),
            hashlib.sha256(file.read()).hexdigest()[:8] if file else entry.linkname,
            "capable" if "SCHILY.xattr.security.capability" in entry.pax_headers else "",
        )
