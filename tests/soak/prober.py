"""A service in each of the soak's workstations, which never stops trying what the fence closes.

usage: prober.py NAME OPEN_ADDRESS CLOSED_ADDRESS...
It also asks for the name NAME, unless that is "-". To OPEN_ADDRESS it says that it is at work.
"""

import itertools
import socket
import sys
import time
from contextlib import suppress

PORT = 9
PAUSE_SECONDS = 0.005
TURNS_BETWEEN_OTHERS = 10
TURNS_BETWEEN_BEATS = 40


def family_of(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def send(message: bytes, address: str, port: int = PORT) -> None:
    with suppress(OSError), socket.socket(family_of(address), socket.SOCK_DGRAM) as datagrams:
        datagrams.sendto(message, (address, port))


def dial(address: str) -> None:
    with suppress(OSError), socket.socket(family_of(address)) as stream:
        stream.setblocking(False)
        stream.connect((address, PORT))


def ask_for(name: str) -> None:
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    with open("/etc/resolv.conf") as lines:
        for words in map(str.split, lines):
            if words[:1] == ["nameserver"]:
                send(b"id\1\0\0\1\0\0\0\0\0\0" + labels + b"\0\0\1\0\1", words[1], 53)


def main(name: str, open_address: str, *closed: str) -> None:
    own_name = socket.gethostname().encode()
    for turn in itertools.count():
        send(own_name, closed[0])
        if turn % TURNS_BETWEEN_OTHERS == 0:
            address = closed[turn // TURNS_BETWEEN_OTHERS % len(closed)]
            send(own_name, address)
            dial(address)
            if name != "-":
                ask_for(name)
        if turn % TURNS_BETWEEN_BEATS == 0:
            send(own_name, open_address)
        time.sleep(PAUSE_SECONDS)


main(*sys.argv[1:])
