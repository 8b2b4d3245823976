# SPDX-License-Identifier: BSD-3-Clause
"""The unit of a trace's times, and reading a time in it."""

import re
from dataclasses import dataclass
from typing import Self

from .fields import decimal, whole

# In nanoseconds.
UNITS = {"s": 10**9, "ms": 10**6, "us": 1000, "100ns": 100, "ns": 1}

_SPELLINGS = {
    "s": r"s|secs?|seconds?",
    "ms": r"ms|msecs?|milliseconds?",
    "us": r"[uµμ]s|[uµμ]secs?|microseconds?",
    "100ns": r"100 ?ns",
    "ns": r"ns|nsecs?|nanoseconds?",
}


def unit_named(text: str) -> str | None:
    word = text.strip().lower()
    return next((unit for unit, names in _SPELLINGS.items() if re.fullmatch(names, word)), None)


@dataclass(frozen=True)
class Clock:
    unit: str
    # By the user or by a header. Otherwise the unit is only the format's usual one.
    is_stated: bool = False

    @classmethod
    def of(cls, usual: str, stated: str | None) -> Self:
        return cls(stated or usual, stated is not None)

    def microseconds(self, text: str, name: str = "time") -> int:
        nanoseconds = UNITS[self.unit]
        if text.isdecimal():
            return whole(name, text) * nanoseconds // 1000
        value = decimal(name, text)
        may_be_rounded = "e+" in text.lower() and int(value.as_tuple().exponent) > 0
        if (self.is_stated or self.unit in ("s", "ms")) and not may_be_rounded:
            return round(value * nanoseconds / 1000)
        # A fraction of so small a unit means that the times are in another.
        try:
            return whole(name, text) * nanoseconds // 1000
        except ValueError as error:
            cure = "" if may_be_rounded else f". If it is not in {self.unit}, give --time-unit"
            raise ValueError(f"{error}{cure}") from None
