# SPDX-License-Identifier: BSD-3-Clause
"""Pipes as images: reads and writes that Ctrl-C can end, and a file for what needs to seek."""

import os
import select
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from . import interrupts
from .errors import Failure

CHUNK_BYTES = 4 << 20

_CHECK_MS = 100
# A shell may start the writer of a named pipe just after its reader.
_WRITER_PATIENCE_MS = 2000


def is_pipe(name: str) -> bool:
    """Takes the word as it was typed, since ./- is a file."""
    return name == "-" or Path(name).is_fifo()


@contextmanager
def reading(name: str) -> Iterator[Iterator[bytes]]:
    """Yields the chunks, of which only the last is short."""
    if name == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise Failure("standard input is not a pipe or a file. Pipe the image in, or name it")
        yield _chunks(sys.stdin.fileno(), b"")
        return
    # A plain open would wait for a writer for ever.
    with open(os.open(name, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as pipe:
        _is_ready(pipe.fileno(), select.POLLIN, _WRITER_PATIENCE_MS)
        first = pipe.read(1)
        if first == b"":
            raise Failure(f"{name} is not a regular file, but a pipe that nothing writes to")
        yield _chunks(pipe.fileno(), first or b"")


@contextmanager
def writing(name: str) -> Iterator[int]:
    if name != "-":
        with open(os.open(name, os.O_WRONLY), "wb", buffering=0) as pipe:
            yield pipe.fileno()
    elif sys.stdout is None or sys.stdout.isatty():
        raise Failure("standard output is not a pipe or a file. Redirect it, or name a file")
    else:
        yield sys.stdout.fileno()


def write(descriptor: int, data: bytes) -> None:
    left = memoryview(data)
    while left:
        wait(descriptor, select.POLLOUT)
        left = left[os.write(descriptor, left) :]


def sync(descriptor: int) -> None:
    """The shell may have put a file or a disk in the pipe's place."""
    mode = os.fstat(descriptor).st_mode
    if stat.S_ISREG(mode) or stat.S_ISBLK(mode):
        os.fsync(descriptor)


def wait(descriptor: int, event: int) -> None:
    interrupts.check()
    while not _is_ready(descriptor, event, _CHECK_MS):
        interrupts.check()


@contextmanager
def spool(chunks: Iterable[bytes] = ()) -> Iterator[Path]:
    """Yields a file that other programs can open, and that not even a kill leaves behind."""
    # Not /tmp, which is often in RAM.
    folder = os.environ.get("TMPDIR") or "/var/tmp"
    with ExitStack() as stack:
        try:
            file = stack.enter_context(tempfile.TemporaryFile(dir=folder, buffering=0))
            for chunk in chunks:
                write(file.fileno(), chunk)
        except OSError as error:
            raise Failure(
                f"cannot keep a copy of the image in {folder}: {error.strerror}. Set TMPDIR to "
                "another folder"
            ) from None
        yield Path(f"/proc/{os.getpid()}/fd/{file.fileno()}")


def _is_ready(descriptor: int, event: int, timeout_ms: int) -> bool:
    poller = select.poll()
    poller.register(descriptor, event)
    return bool(poller.poll(timeout_ms))


def _chunks(descriptor: int, start: bytes) -> Iterator[bytes]:
    parts, size = [start], len(start)
    while True:
        wait(descriptor, select.POLLIN)
        parts.append(os.read(descriptor, CHUNK_BYTES - size))
        size += len(parts[-1])
        has_ended = not parts[-1]
        if size == CHUNK_BYTES or (has_ended and size):
            yield b"".join(parts)
            parts, size = [], 0
        if has_ended:
            return
