# SPDX-License-Identifier: BSD-3-Clause
"""Puts off Ctrl-C and its kin until the call in progress has been answered.

Otherwise a clean-up could overtake the call that makes what it should remove, and a change could
go ahead with nobody left to report it.
"""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

_received: list[int] = []
_postponements: list[None] = []


class Interrupted(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


@contextmanager
def deferred() -> Iterator[None]:
    """Inside, a signal takes effect at the next check(). The same one again kills the process."""
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    usual = {number: signal.getsignal(number) for number in numbers}
    if _note in usual.values() or _received:
        # It is nested, and must not forget a signal that the outer one has yet to act on.
        yield
        return
    for number in numbers:
        # What nohup has turned off stays off.
        if usual[number] != signal.SIG_IGN:
            signal.signal(number, _note)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, usual[number])
        _received.clear()


@contextmanager
def postponed() -> Iterator[None]:
    """Within deferred(), for steps that must all be taken: check() lets them pass."""
    _postponements.append(None)
    try:
        yield
    finally:
        _postponements.pop()


def check() -> None:
    if _received and not _postponements:
        raise Interrupted(_received[0])


def _note(number: int, _: object) -> None:
    _received.append(number)
    signal.signal(number, signal.SIG_DFL)
