"""Prints each of the processes whose memory has the text on standard input.

usage: search_memory.py PID...
"""
import re
import sys

REGION_MAX = 1 << 28  # only a sanitizer's shadow is larger
REGION = re.compile(r"^(\w+)-(\w+) r.*?^Rss: +(\d+)", re.MULTILINE | re.DOTALL)


def holds(pid: str, text: bytes) -> bool:
    with open(f"/proc/{pid}/smaps") as maps, open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for first, last, resident in REGION.findall(maps.read()):
            start, end = int(first, 16), int(last, 16)
            if resident != "0" and end - start <= REGION_MAX:
                memory.seek(start)
                if text in memory.read(end - start):
                    return True
    return False


wanted = sys.stdin.buffer.read()
for each in sys.argv[1:]:
    try:
        if holds(each, wanted):
            print(each)
    except (FileNotFoundError, ProcessLookupError):
        pass  # it has ended
