# SPDX-License-Identifier: BSD-3-Clause
"""Looks at the file or device that is to hold a store."""

import errno
import fcntl
import os
import stat
import struct
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ...quantities import MIB
from .. import files
from ..errors import Failure

_FILE_BLOCK_SIZE = 4096
_BLKSSZGET = 0x1268
_SAMPLES = 256
_SAMPLE_BYTES = 64 << 10
_STORE_MAGIC = b"TTSTORE\n"


def make_file(path: Path, size: int) -> None:
    """With all its space, so that the file system's filling up cannot fail a guest's write."""
    with files.new_file(path, replace=False) as partial, partial.open("r+b") as file:
        partial.chmod(0o600)
        try:
            os.posix_fallocate(file.fileno(), 0, size)
        except OSError as error:
            raise Failure(f"cannot make {path} that large: {error.strerror}") from None


def block_size(path: Path) -> int:
    mode = path.stat().st_mode
    if stat.S_ISREG(mode):
        return _FILE_BLOCK_SIZE
    if not stat.S_ISBLK(mode):
        raise Failure(f"{path} is neither a regular file nor a block device")
    with path.open("rb") as device:
        return int(struct.unpack("i", fcntl.ioctl(device, _BLKSSZGET, bytes(4)))[0])


def lasting_name(path: Path) -> Path:
    """The kernel may number its disks in another order at the next boot."""
    if not path.is_block_device():
        return path.resolve()
    if path.is_symlink():
        return path.absolute()
    links = (link for kind in ("id", "partuuid") for link in Path(f"/dev/disk/by-{kind}").glob("*"))
    return next((link for link in sorted(links) if _same(link, path)), path.absolute())


def refuse_if_in_use(path: Path) -> None:
    if path.is_block_device():
        try:
            os.close(os.open(path, os.O_RDWR | os.O_EXCL))
        except OSError as error:
            if error.errno != errno.EBUSY:
                raise
            raise Failure(
                f"{path} is in use: it or one of its partitions is mounted, or is part of swap, "
                "LVM or RAID. lsblk shows which"
            ) from None
    for backing in Path("/sys/block").glob("loop*/loop/backing_file"):
        with suppress(OSError):
            if _same(Path(os.fsdecode(backing.read_bytes()[:-1])), path):
                raise Failure(f"{path} is in use, by /dev/{backing.parents[1].name}")
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if any(_same(descriptor, path) for descriptor in (process / "fd").iterdir()):
                name = (process / "comm").read_text(errors="replace").strip()
                raise Failure(f"{path} is in use, by {name} (process {process.name})")


def holds_store(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_STORE_MAGIC)) == _STORE_MAGIC


def contents(path: Path) -> str | None:
    """What it holds, if anything. A large device is only sampled."""
    command = ["wipefs", "--noheadings", "--output", "TYPE", "--", str(path)]
    search = {**os.environ, "PATH": f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"}
    done = subprocess.run(command, capture_output=True, text=True, env=search, check=False)
    if done.returncode != 0:
        raise Failure(f"cannot tell what {path} holds: {done.stderr.strip()}")
    if signatures := sorted(set(done.stdout.split())):
        return f"data ({', '.join(signatures)})"
    with path.open("rb", buffering=0) as file:
        for offset, length in _places(file.fileno()):
            if os.pread(file.fileno(), length, offset).strip(b"\0"):
                return "data"
    return None


def _places(descriptor: int) -> Iterator[tuple[int, int]]:
    size = os.lseek(descriptor, 0, os.SEEK_END)
    yield from ((0, MIB), (max(0, size - MIB), MIB))
    for start, _ in files.data_extents(descriptor, size, _FILE_BLOCK_SIZE):
        yield start, _SAMPLE_BYTES
    yield from ((size * number // _SAMPLES, _SAMPLE_BYTES) for number in range(_SAMPLES))


def _same(first: Path, second: Path) -> bool:
    try:
        one, other = first.stat(), second.stat()
    except OSError:
        return False
    if stat.S_ISBLK(one.st_mode) and stat.S_ISBLK(other.st_mode):
        return one.st_rdev == other.st_rdev
    return os.path.samestat(one, other)
