# SPDX-License-Identifier: BSD-3-Clause
"""Judges a trace's mean rate, which is all that shows its times to be in another unit."""

from collections.abc import Sequence
from decimal import Decimal

from .clock import UNITS, Clock
from .request import TraceError

# Requests a second. No disk reaches the first, and few keep up the second.
_IMPOSSIBLE_RATE = 10_000_000
_UNLIKELY_RATE = 100_000
# Fewer may be one burst.
_LEAST_REQUESTS = 10
_HOUR_SEC = 3600
_YEAR_SEC = 365 * 86400


def judge(times: Sequence[int], clock: Clock, *, is_unit_known: bool) -> str | None:
    """Raises TraceError for a rate that cannot be right. Returns a warning for one in doubt."""
    count, seconds = len(times), (max(times) - min(times)) / 1e6
    reading = f"with times in {clock.unit}, its {count:,} requests take"
    # Seconds that are read as microseconds turn eleven days into less than this.
    is_doubtful = seconds < 1 and count > 1 and not is_unit_known
    if seconds and count >= _LEAST_REQUESTS:
        rate = count / seconds
        pace = f"{reading} {_number(seconds)} s: {_number(rate)} a second"
        if rate > _IMPOSSIBLE_RATE:
            raise TraceError(f"{pace}, which no disk can do. {_cure(clock, rate)}")
        if is_doubtful and rate > _UNLIKELY_RATE:
            raise TraceError(
                f"{pace}, which points to a wrong unit. {_cure(clock, rate)}. "
                f"If the rate is right, give --time-unit {clock.unit}"
            )
        if seconds > _YEAR_SEC and rate * _HOUR_SEC < 1:
            raise TraceError(
                f"{reading} {_number(seconds / _YEAR_SEC)} years: {_number(rate * 86400)} a day, "
                f"which is no disk in use. {_cure(clock, rate)}"
            )
    if is_doubtful:
        return f"{reading} only {_number(seconds)} s. If they are in another unit, give --time-unit"
    return None


def _cure(clock: Clock, rate: float) -> str:
    rates = {unit: rate * UNITS[clock.unit] / size for unit, size in UNITS.items()}
    likely = [
        f"{unit} makes it {_number(other)} a second"
        for unit, other in rates.items()
        if 1 / _HOUR_SEC <= other <= _UNLIKELY_RATE
    ]
    return "Give the unit with --time-unit" + (f": {', '.join(likely)}" if likely else "")


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{Decimal(f'{value:.3g}'):f}"
