# SPDX-License-Identifier: BSD-3-Clause
"""Kills a target from another thread, so that the kill can land in the middle of anything."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from harness.lab import Lab
from spdk_timetravel.target import Target, TargetError

AIMING_SEC = 3


@contextmanager
def killed_after(
    lab: Lab, target: Target, seconds: float, aim: Callable[[], object] = lambda: True
) -> Iterator[None]:
    """Ends the block when it loses the target, which is a failure if that is before the kill.

    After `seconds`, the kill waits a little longer for `aim` to be true.
    """
    fired, cancelled = threading.Event(), threading.Event()

    def kill() -> None:
        if not cancelled.wait(seconds):
            end = time.monotonic() + AIMING_SEC
            while not aim() and time.monotonic() < end:
                time.sleep(0.004)
            fired.set()
            lab.kill(target)

    with ThreadPoolExecutor(1) as thread:
        killing = thread.submit(kill)
        try:
            yield
        except BaseException as error:
            if not (fired.is_set() and isinstance(error, ConnectionError | TargetError)):
                cancelled.set()
                raise
        killing.result()
