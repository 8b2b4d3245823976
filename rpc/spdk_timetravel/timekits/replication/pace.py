# SPDX-License-Identifier: BSD-3-Clause
"""Waiting, and a cap on bandwidth."""

import argparse
import re
import time
from functools import partial

from ...plugin import parse_argument
from ...quantities import parse_bytes
from .. import interrupts
from .chunks import Write

_CHECK_SEC = 0.1
_PIECES_PER_SEC = 10


def sleep(seconds: float) -> None:
    """A deferred Ctrl-C ends it."""
    end = time.monotonic() + seconds
    interrupts.check()
    while (left := end - time.monotonic()) > 0:
        time.sleep(min(left, _CHECK_SEC))
        interrupts.check()


class Limit:
    """It holds across streams, and an idle time earns no burst."""

    def __init__(self, bytes_per_sec: int) -> None:
        self._rate = bytes_per_sec
        self._free_at = 0.0

    def wait(self, size: int) -> None:
        """Returns when that many bytes may go."""
        start = max(self._free_at, time.monotonic())
        self._free_at = start + size / self._rate
        sleep(start - time.monotonic())

    def write(self, write: Write, data: bytes) -> None:
        step = max(1, self._rate // _PIECES_PER_SEC)
        for offset in range(0, len(data), step):
            piece = data[offset : offset + step]
            self.wait(len(piece))
            write(piece)


def add_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--limit",
        type=partial(parse_argument, _parse_limit),
        metavar="BANDWIDTH",
        help="the most to send in a second, after compression, as in 500K or 20M",
    )


def _parse_limit(text: str) -> Limit:
    size = re.sub(r"(?i)/s(ec)?$", "", text.strip())
    # A bare number is in MiB, as in the other rates.
    rate = parse_bytes(f"{size}M" if size[-1:].isdigit() else size)
    if rate == 0:
        raise ValueError("0 would send nothing; leave the option out for no limit")
    return Limit(rate)
