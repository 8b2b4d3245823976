# SPDX-License-Identifier: BSD-3-Clause
"""Assertions and waits that many tests need."""

import subprocess
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness.lab import binary
from spdk_timetravel.target import RpcError, Target

_POLL_SEC = 0.05
# A store waits a second before it flushes, and before it packs a short backlog.
_STEADY_READINGS = round(1.2 / _POLL_SEC)


def assert_same(actual: bytes, expected: bytes | bytearray, what: str) -> None:
    """Names the first sector that differs, where pytest would try to print megabytes."""
    if actual == expected:
        return
    sizes = len(actual), len(expected)
    assert sizes[0] == sizes[1], f"{what} has the wrong size"
    at = next(i for i in range(0, sizes[0], 512) if actual[i : i + 512] != expected[i : i + 512])
    pytest.fail(
        f"{what} differs in the sector at byte {at}: "
        f"it starts {actual[at : at + 16].hex()}, not {expected[at : at + 16].hex()}"
    )


@contextmanager
def refused(*words: object) -> Iterator[None]:
    """Expects an RPC error whose message has each of the words."""
    with pytest.raises(RpcError) as error:
        yield
    for word in words:
        assert str(word) in error.value.message


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, f"waited a minute for {what}"
        time.sleep(_POLL_SEC)


def wait_until_steady(read: Callable[[], object], what: str) -> None:
    """Until `read` has given one value, other than None, for longer than a store puts work off.

    Readings are counted rather than time, which also passes while the target is not running.
    """
    readings: deque[object] = deque(maxlen=_STEADY_READINGS)

    def is_steady() -> bool:
        readings.append(read())
        return readings[0] is not None and readings.count(readings[0]) == _STEADY_READINGS

    wait_until(is_steady, what)


def bdev_names(target: Target) -> set[str]:
    return {bdev["name"] for bdev in target.call("bdev_get_bdevs")}


def assert_sound(store: Path) -> None:
    done = subprocess.run(
        [binary("tt_check"), store], capture_output=True, text=True, timeout=120, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
