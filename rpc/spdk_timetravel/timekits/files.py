# SPDX-License-Identifier: BSD-3-Clause
"""What import and export need of the file system: holes, locks, and changes that last."""

import ctypes
import errno
import fcntl
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import interrupts
from .errors import Failure
from .extents import Extent

_KEEP_SIZE_AND_PUNCH_HOLE = 3
_ZEROES = bytes(1 << 20)

_libc = ctypes.CDLL(None, use_errno=True)
_fallocate = _libc.fallocate64
_fallocate.argtypes = (ctypes.c_int, ctypes.c_int, ctypes.c_int64, ctypes.c_int64)


@contextmanager
def open_image(path: Path, *, write: bool) -> Iterator[int]:
    """Yields a descriptor. Readers may share the image, and a writer has it alone."""
    # Looked at first, since opening a pipe would wait for its other end.
    mode = path.stat().st_mode
    if not (stat.S_ISREG(mode) or (stat.S_ISBLK(mode) and not write)):
        raise Failure(f"{path} is not a regular file")
    with path.open("r+b" if write else "rb") as file:
        try:
            fcntl.flock(file, (fcntl.LOCK_EX if write else fcntl.LOCK_SH) | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Failure(f"{path} is locked by another program. Wait for that to end") from None
        yield file.fileno()


@contextmanager
def new_file(path: Path, *, replace: bool) -> Iterator[Path]:
    """Yields an empty file, which gets the name `path` only if the block succeeds."""
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    try:
        partial.touch(exist_ok=False)
    except OSError as error:
        raise Failure(f"cannot make a file in {path.parent}: {error.strerror}") from None
    try:
        if path.exists():
            shutil.copymode(path, partial)
        yield partial
        sync(partial)
        if replace:
            partial.replace(path)
        else:
            _give_free_name(partial, path)
    finally:
        partial.unlink(missing_ok=True)
    sync(path.parent)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sync_file_system(descriptor: int) -> None:
    """Far faster than syncing many small files one by one."""
    if _libc.syncfs(descriptor) != 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))


def data_extents(descriptor: int, size: int, alignment: int) -> Iterator[Extent]:
    """All but the holes, widened to the alignment."""
    end = 0
    while end < size:
        try:
            start = os.lseek(descriptor, end, os.SEEK_DATA)
            end = os.lseek(descriptor, start, os.SEEK_HOLE)
        except OSError as error:
            if error.errno == errno.ENXIO:
                return
            if error.errno != errno.EINVAL:
                raise
            # A block device cannot tell.
            start, end = end, size
        start -= start % alignment
        end += -end % alignment
        yield start, end - start


def clear(descriptor: int, offset: int, length: int) -> None:
    """Makes a range read as zeroes: as a hole, where the file system has them."""
    if _fallocate(descriptor, _KEEP_SIZE_AND_PUNCH_HOLE, offset, length) == 0:
        return
    if (code := ctypes.get_errno()) != errno.EOPNOTSUPP:
        raise OSError(code, os.strerror(code))
    end = offset + length
    while offset < end:
        interrupts.check()
        offset += os.pwrite(descriptor, _ZEROES[: end - offset], offset)


def _give_free_name(partial: Path, path: Path) -> None:
    try:
        # Unlike a rename, a link never replaces what has appeared in the meantime.
        os.link(partial, path)
    except OSError:
        if os.path.lexists(path):
            raise Failure(f"{path} has appeared in the meantime, and is left as it is") from None
        # The file system has no hard links.
        partial.rename(path)
