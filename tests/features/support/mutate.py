"""Makes a few random changes to the current folder. usage: mutate.py SEED"""
import mmap
import os
import random
import shutil
import stat
import sys

NAMES = [b"a", b"b", b"c", b"a.b", b"a b", b".git", b"-", b"caf\xe9", b"new\nline", b"x" * 255]
SIZES = [0, 1, 10, 10, 100, 100, 5000, 70_000, 300_000]
MODES = [0o755, 0o644, 0o500, 0o0, 0o6711, 0o1777]
DEPTH_MAX = 6

dice = random.Random(int(sys.argv[1]))


def paths(*kinds: int) -> list[bytes]:
    found = [os.path.join(top, name) for top, dirs, files in os.walk(b".") for name in dirs + files]
    return sorted(p for p in found if not kinds or stat.S_IFMT(os.lstat(p).st_mode) in kinds)


def some(*kinds: int) -> bytes:
    return dice.choice(paths(*kinds))


def remove(path: bytes) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)


def place() -> bytes:
    folders = [folder for folder in paths(stat.S_IFDIR) if folder.count(b"/") < DEPTH_MAX]
    return os.path.join(dice.choice([b"."] + folders), dice.choice(NAMES))


def free_place() -> bytes:
    path = place()
    remove(path)
    return path


def create() -> None:
    with open(free_place(), "wb") as file:
        file.write(dice.randbytes(dice.choice(SIZES)))


def insert() -> None:
    with open(some(stat.S_IFREG), "r+b") as file:
        old = file.read()
        file.seek(at := dice.randint(0, len(old)))
        file.write(dice.randbytes(9) + old[at:])


def rewrite_unseen() -> None:
    """Keeps the size and the mtime."""
    before = os.stat(path := some(stat.S_IFREG))
    with open(path, "r+b") as file:
        file.write(dice.randbytes(min(before.st_size, 8)))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def write_through_memory() -> None:
    with open(some(stat.S_IFREG), "r+b") as file:
        memory = mmap.mmap(file.fileno(), 0)
    memory[dice.randrange(len(memory))] ^= 1


def replace_by_rename() -> None:
    path = some(stat.S_IFREG)
    shutil.copy2(path, b".new")
    os.rename(b".new", path)


def hard_link() -> None:
    """Into a free name, so that no name is made, written and removed within one call."""
    os.link(some(stat.S_IFREG), place())
    sys.exit()


CHANGES = [
    *[create] * 6,
    *[lambda: os.mkdir(free_place())] * 3,
    *[lambda: os.rename(some(), place())] * 2,
    lambda: remove(some()),
    lambda: os.symlink(dice.choice([b"/etc", b"..", b"a", b"\xff"]), free_place()),
    lambda: os.mkfifo(free_place()),
    lambda: os.truncate(some(stat.S_IFREG), dice.choice(SIZES)),
    lambda: os.chmod(some(stat.S_IFREG, stat.S_IFDIR), dice.choice(MODES)),
    lambda: os.lchown(some(), dice.choice([0, 1000]), dice.choice([0, 50])),
    lambda: os.utime(some(stat.S_IFREG), ns=(0, dice.randrange(10**18))),
    lambda: shutil.copytree(os.fsdecode(some(stat.S_IFDIR)), "copy", symlinks=True),
    insert,
    rewrite_unseen,
    write_through_memory,
    replace_by_rename,
    hard_link,
]

for _ in range(dice.randint(1, 8)):
    try:
        dice.choice(CHANGES)()
    except (OSError, IndexError, ValueError):
        pass  # nothing of that kind is there, or the name is taken
