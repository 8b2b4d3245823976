# SPDX-License-Identifier: BSD-3-Clause
"""Reads numbers, sizes and durations as people type them.

Each parser raises ValueError with a message for the user. None rounds: a value that the target
cannot take exactly is refused.
"""

import re
from fractions import Fraction

MIB = 1 << 20

# A bounded number of digits is plenty, and keeps absurd input from becoming huge arithmetic.
_NUMBER = r"(?:[0-9]{1,20}(?:\.[0-9]{1,20})?|\.[0-9]{1,20})"
_DURATION_PART = re.compile(rf"\s*({_NUMBER})\s*([a-z]+)\s*(?:,\s*)?(?:and\b)?")

_SECONDS_PER_UNIT = {
    name: seconds
    for seconds, names in (
        (Fraction(1, 1000), "ms msec msecs millisecond milliseconds"),
        (Fraction(1), "s sec secs second seconds"),
        (Fraction(60), "m min mins minute minutes"),
        (Fraction(3600), "h hr hrs hour hours"),
        (Fraction(86400), "d day days"),
        (Fraction(604800), "w wk wks week weeks"),
    )
    for name in names.split()
}
_UNEVEN_UNITS = {"mo", "month", "months", "y", "yr", "yrs", "year", "years"}

# KB is 1024 bytes here, as it is on SPDK's own command lines.
_BYTES_PER_UNIT = {"b": 1} | {
    prefix + suffix: 1024**power
    for power, prefix in enumerate("kmgtp", start=1)
    for suffix in ("", "b", "i", "ib")
}


def parse_integer(text: str) -> int:
    """A whole number from 0 up, in decimal or, after 0x, in hexadecimal."""
    digits = text.strip().lower()
    if not re.fullmatch(r"[0-9]{1,30}|0x[0-9a-f]{1,30}", digits):
        raise ValueError(f"{text!r} is not a whole number from 0 up, such as 2048 or 0x800")
    return _whole(Fraction(int(digits, 16 if "x" in digits else 10)), text, "units")


def parse_count(text: str) -> int:
    """A whole number from 1 up."""
    count = parse_integer(text)
    if count == 0:
        raise ValueError("0 is too few; give 1 or more")
    return count


def parse_bytes(text: str) -> int:
    """A size such as 512 or 4KiB, in bytes."""
    return _whole(_size(text, bare_unit=1), text, "bytes")


def parse_mib(text: str) -> int:
    """A size such as 1.5TiB, in MiB. A bare number is in MiB already."""
    return _whole(_size(text, bare_unit=MIB) / MIB, text, "MiB")


def parse_mib_per_sec(text: str) -> int:
    """A rate such as 100MiB/s, in MiB a second."""
    return parse_mib(re.sub(r"(?i)/s(ec)?\s*$", "", text))


def parse_seconds(text: str) -> int:
    """A duration such as 3d or 1h30m, in seconds. A bare number is in seconds already."""
    bare = re.fullmatch(_NUMBER, text.strip())
    seconds = Fraction(bare[0]) if bare else match_duration(text)
    if seconds is None:
        raise ValueError(f"{text!r} is not a duration, such as 0, 90s, 10min, 1h30m, 3d or 2w")
    return _whole(seconds, text, "seconds")


def match_duration(text: str) -> Fraction | None:
    """The seconds in numbers with units, such as `1 hour 30 min`. None if it is something else."""
    lowered = text.lower()
    parts = _DURATION_PART.findall(lowered)
    if not parts or _DURATION_PART.sub("", lowered):
        return None
    seconds = Fraction(0)
    for number, unit in parts:
        if unit in _UNEVEN_UNITS:
            raise ValueError(
                f"{text!r} is ambiguous, as months and years vary in length; use days, such as 30d"
            )
        if unit not in _SECONDS_PER_UNIT:
            return None
        seconds += Fraction(number) * _SECONDS_PER_UNIT[unit]
    return seconds


def _size(text: str, bare_unit: int) -> Fraction:
    match = re.fullmatch(rf"({_NUMBER})\s*([a-z]*)", text.strip().lower())
    if not match or (match[2] and match[2] not in _BYTES_PER_UNIT):
        raise ValueError(f"{text!r} is not a size, such as 4KiB, 512MiB, 20G or 1.5TiB")
    return Fraction(match[1]) * _BYTES_PER_UNIT.get(match[2], bare_unit)


def _whole(value: Fraction, text: str, unit: str) -> int:
    if value >= 1 << 64:
        raise ValueError(f"{text!r} is too large")
    if value.denominator != 1:
        below = int(value)
        raise ValueError(
            f"{text!r} is not a whole number of {unit}; it lies between {below} and {below + 1}"
        )
    return int(value)
