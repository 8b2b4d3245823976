# SPDX-License-Identifier: BSD-3-Clause
"""Asks the person at the terminal before a change."""

import select
import sys

from . import interrupts
from .display import printable
from .errors import Failure

_POLL_SEC = 0.1


def confirm(question: str) -> bool:
    if sys.stdin is None or not sys.stdin.isatty():
        raise Failure("there is no terminal to confirm on, so nothing was changed. Give --yes")
    print(f"{printable(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    try:
        # A plain read would sleep through a deferred Ctrl-C.
        while not select.select([sys.stdin], [], [], _POLL_SEC)[0]:
            interrupts.check()
    except interrupts.Interrupted:
        print(file=sys.stderr)
        raise
    return sys.stdin.buffer.readline().strip().lower() in (b"y", b"yes")
