# SPDX-License-Identifier: BSD-3-Clause
"""Turns a point in time, as people type it, into one of the strict forms that the target takes.

A wrong guess would roll a disk back to the wrong moment, so whatever has two readings is refused.
Ages are passed on as ages: the target measures them on a clock that is never stepped.
"""

import re
from datetime import date, datetime, time, timedelta, timezone
from fractions import Fraction

from .quantities import match_duration, parse_integer

EXAMPLES = "now, -10m, '10 min ago', '2026-12-25 10:00', 2026-12-25T09:00:00Z, seq:N or snap:NAME"

_MS_PER_AGE_UNIT = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}
_DAYS_BACK = {"": 0, "today": 0, "yesterday": 1}
_DATE_FORMATS = ("%Y-%m-%d", "%Y/%m/%d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")

_TIME_OF_DAY = re.compile(
    r"""(?:^|[\sT])
    (?P<hour>\d\d?) (?=:|\s*[ap]m)
    (?: :(?P<minute>\d\d) (?: :(?P<second>\d\d) (?:[.,](?P<fraction>\d{1,9}))? )? )?
    \s* (?P<half>[ap]m)?
    \s* (?P<zone>[a-z]+ | [+-]\d\d(?::?[0-5]\d)?)? $""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)


def parse_point(text: str) -> str:
    """Raises ValueError, with a message for the user, if the text is not exactly one point."""
    text = text.strip()
    kind, _, rest = text.partition(":")
    if text.lower() == "now":
        return "now"
    if kind.lower() in ("seq", "origin"):
        return f"{kind.lower()}:{parse_integer(rest)}"
    if kind.lower() == "snap" and rest:
        return f"snap:{rest}"
    if re.fullmatch(r"-?[0-9]+", text):
        number = text.lstrip("-")
        raise ValueError(
            f"{text!r} is ambiguous; write seq:{number} for a sequence number, "
            f"or -{number}s for seconds ago"
        )
    age = match_duration(re.sub(r"(?i)^an?\s", "1 ", re.sub(r"(?i)^-|\s*ago$", "", text)))
    return _wall_time(text) if age is None else _age(age, text)


def _age(seconds: Fraction, text: str) -> str:
    for unit, length in _MS_PER_AGE_UNIT.items():
        if seconds * 1000 % length == 0:
            return f"-{seconds * 1000 // length}{unit}"
    raise ValueError(f"{text!r} is finer than a millisecond; use seq:N for an exact point")


def _wall_time(text: str) -> str:
    clock = _TIME_OF_DAY.search(text)
    if not clock:
        if text.lower() in ("today", "yesterday"):
            raise ValueError(f"{text!r} is ambiguous; add a time, as in '{text} 14:30'")
        return _localize(datetime.combine(_date(text, text), time()), text).isoformat()

    zone = _zone(clock["zone"], text) if clock["zone"] else None
    day_text = text[: clock.start()].strip(" ,").lower()
    if day_text in _DAYS_BACK:
        day = datetime.now(zone).date() - timedelta(days=_DAYS_BACK[day_text])
    else:
        day = _date(day_text, text)
    moment = datetime.combine(day, _time(clock, text), zone)
    stamp = (moment if zone else _localize(moment, text)).isoformat()
    # The fraction stays text, since datetime would cut a time from a reply to microseconds.
    return f"{stamp[:19]}.{clock['fraction']}{stamp[19:]}" if clock["fraction"] else stamp


def _date(day_text: str, text: str) -> date:
    if re.fullmatch(r"\d\d?([/.-])\d\d?(\1\d{2,4})?", day_text):
        raise ValueError(
            f"{text!r} is ambiguous, as the order of day and month differs between countries; "
            "write the date as YYYY-MM-DD"
        )
    for date_format in _DATE_FORMATS:
        try:
            day = datetime.strptime(day_text.replace(",", " "), date_format).date()
        except ValueError:
            continue
        if not 1970 <= day.year < 9999:
            raise ValueError(f"{text!r} is out of range; give a year from 1970 to 9998")
        return day
    if re.fullmatch(r"\d{4}-\d\d-\d\d", day_text):
        raise ValueError(f"{text!r} is not in the calendar; dates are YYYY-MM-DD")
    raise ValueError(f"{text!r} is not a point in time, such as {EXAMPLES}")


def _time(clock: re.Match[str], text: str) -> time:
    hour, minute, second = (int(clock[part] or 0) for part in ("hour", "minute", "second"))
    hours = range(1, 13) if clock["half"] else range(24)
    if hour not in hours or minute > 59 or second > 59:
        raise ValueError(f"{text!r} has no such time of day; use 00:00 to 23:59:59")
    if clock["half"]:
        hour = hour % 12 + (12 if clock["half"].lower() == "pm" else 0)
    return time(hour, minute, second)


def _zone(name: str, text: str) -> timezone:
    if name.lower() in ("z", "utc", "gmt"):
        return timezone(timedelta())
    if name.isalpha():
        raise ValueError(
            f"{text!r} is ambiguous, as a name like {name} can stand for several time zones; "
            "give UTC or an offset such as +01:00, or nothing for local time"
        )
    offset = timedelta(hours=int(name[1:3]), minutes=int(name[3:].lstrip(":") or 0))
    if offset >= timedelta(days=1):
        raise ValueError(f"{text!r} has no such offset; use -23:59 to +23:59")
    return timezone(-offset if name[0] == "-" else offset)


def _localize(moment: datetime, text: str) -> datetime:
    first, second = (moment.replace(fold=fold).astimezone() for fold in (0, 1))
    if first.replace(tzinfo=None) != moment:
        raise ValueError(f"{text!r} does not exist in local time: the clocks skipped it")
    if first != second:
        raise ValueError(
            f"{text!r} is ambiguous, as the clocks went back and it came twice; "
            f"write {first.isoformat()} or {second.isoformat()}"
        )
    return first
