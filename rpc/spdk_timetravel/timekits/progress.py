# SPDX-License-Identifier: BSD-3-Clause
"""A progress bar on standard error, if that is a terminal."""

import shutil
import sys
import time
from typing import Self

from .display import duration, size

_BAR_WIDTH = 20
_REDRAW_SEC = 0.1
_CLEAR_LINE = "\r\x1b[K"


class Progress:
    """Counts bytes towards a total. As a context manager, it wipes the bar on the way out."""

    def __init__(self, label: str, total: int) -> None:
        self._label = label
        self._total = total
        self._done = 0
        self._started = time.monotonic()
        self._drawn = self._started

    def __enter__(self) -> Self:
        self._show(self.line(0))
        return self

    def __exit__(self, *_: object) -> None:
        self._show("")

    def advance(self, count: int) -> None:
        self._done += count
        now = time.monotonic()
        if now - self._drawn >= _REDRAW_SEC:
            self._drawn = now
            self._show(self.line(now - self._started))

    def line(self, elapsed: float) -> str:
        share = self._done / self._total if self._total else 1
        bar = "#" * int(share * _BAR_WIDTH)
        text = f"{self._label} [{bar:.<{_BAR_WIDTH}}] {int(share * 100)}% of {size(self._total)}"
        if self._done and elapsed:
            rate = self._done / elapsed
            text += f", {size(rate)}/s, {duration((self._total - self._done) / rate)} left"
        return text

    def _show(self, text: str) -> None:
        if sys.stderr.isatty():
            # A line that wrapped could not be drawn over.
            width = shutil.get_terminal_size().columns - 1
            print(_CLEAR_LINE + text[:width], end="", file=sys.stderr, flush=True)
