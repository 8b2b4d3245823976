# SPDX-License-Identifier: BSD-3-Clause
"""A progress bar on standard error, if that is a terminal."""

import shutil
from typing import Any, NoReturn, Self

from tqdm import tqdm

from .display import duration, size

_MARKS = ".#"

# Its thread that wakes slow bars is not needed, since every advance may redraw.
tqdm.monitor_interval = 0


def counter(label: str) -> "tqdm[NoReturn]":
    """For a stream, whose length nobody knows. Use it as a context manager, and call update()."""
    columns, rows = shutil.get_terminal_size()
    units: dict[str, Any] = {"unit": "B", "unit_scale": True, "unit_divisor": 1024}
    return tqdm(desc=label, ncols=columns - 1, nrows=rows, leave=False, disable=None, **units)


class Progress:
    """Counts bytes towards a total. As a context manager, it wipes the bar on the way out."""

    def __init__(self, label: str, total: int) -> None:
        self._label = label
        self._total = total
        self._done = 0
        self._format = "{desc} [{bar:20}] {percentage:.0f}% of " + size(total) + "{postfix}"
        # Left to itself, tqdm hides the bar on a terminal that has no size, as a serial one may.
        columns, rows = shutil.get_terminal_size()
        self._bar = tqdm(
            desc=self._label,
            total=self._total,
            bar_format=self._format,
            ascii=_MARKS,
            ncols=columns - 1,
            nrows=rows,
            miniters=0,
            leave=False,
            # That is, unless it is a terminal.
            disable=None,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def advance(self, count: int) -> None:
        self._done += count
        self._bar.set_postfix_str(self._pace(self._bar.format_dict["elapsed"]), refresh=False)
        self._bar.update(count)

    def line(self, elapsed: float) -> str:
        """What the bar would show after that many seconds."""
        return tqdm.format_meter(
            self._done,
            self._total,
            elapsed,
            prefix=self._label,
            bar_format=self._format,
            ascii=_MARKS,
            postfix=self._pace(elapsed),
        )

    def _pace(self, elapsed: float) -> str:
        """In the units of all other output. tqdm's own would call 1024 bytes a kB."""
        if not (self._done and elapsed):
            return ""
        rate = self._done / elapsed
        return f"{size(rate)}/s, {duration((self._total - self._done) / rate)} left"
