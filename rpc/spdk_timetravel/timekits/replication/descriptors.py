# SPDX-License-Identifier: BSD-3-Clause
"""Reads and writes of pipes and sockets that Ctrl-C can end."""

import fcntl
import os
import select
from contextlib import suppress
from functools import partial

from .. import pipes
from .chunks import Read, Write

_PIPE_BYTES = 1 << 20


def reader(descriptor: int) -> Read:
    def read(size: int) -> bytes:
        pipes.wait(descriptor, select.POLLIN)
        return os.read(descriptor, size)

    _widen(descriptor)
    return read


def writer(descriptor: int) -> Write:
    _widen(descriptor)
    return partial(pipes.write, descriptor)


def _widen(descriptor: int) -> None:
    """With room for a chunk, the two ends of a pipe work at the same time."""
    with suppress(OSError):
        fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
