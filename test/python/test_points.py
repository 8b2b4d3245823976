# SPDX-License-Identifier: BSD-3-Clause
"""Points in time, as people type them. Local time is Berlin's."""

import time
from datetime import UTC, datetime

import pytest

from spdk_timetravel import points
from spdk_timetravel.points import parse_point


class HalfPastMidnightInBerlin(datetime):
    @classmethod
    def now(cls, tz=None):
        return datetime(2026, 12, 24, 23, 30, tzinfo=UTC).astimezone(tz)


@pytest.fixture(autouse=True)
def berlin():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        patch.setattr(points, "datetime", HalfPastMidnightInBerlin)
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("NOW", "now"),
        ("seq:0", "seq:0"),
        ("SEQ:42", "seq:42"),
        ("Snap:Before Upgrade", "snap:Before Upgrade"),
        ("-10m", "-10m"),
        ("-10M", "-10m"),
        ("10 min ago", "-10m"),
        ("10 Minutes AGO", "-10m"),
        ("an hour ago", "-1h"),
        ("3d", "-3d"),
        ("-90s", "-90s"),
        ("2w", "-14d"),
        ("1h30m", "-90m"),
        ("-1.5s", "-1500ms"),
        ("2026-12-25T09:00:00Z", "2026-12-25T09:00:00+00:00"),
        ("2026-12-25t09:00:00.123456789z", "2026-12-25T09:00:00.123456789+00:00"),
        ("2026-12-25T09:00:00-05:30", "2026-12-25T09:00:00-05:30"),
        ("2026-12-25 09:00:00 +0530", "2026-12-25T09:00:00+05:30"),
        ("2026-12-25 09:00 utc", "2026-12-25T09:00:00+00:00"),
        ("2026-12-25 10:00", "2026-12-25T10:00:00+01:00"),
        ("2026-07-01 10:00:05.5", "2026-07-01T10:00:05.5+02:00"),
        ("2026/12/25 9:05", "2026-12-25T09:05:00+01:00"),
        ("2026-12-25", "2026-12-25T00:00:00+01:00"),
        ("25 dec 2026 10:00", "2026-12-25T10:00:00+01:00"),
        ("December 25, 2026, 3:30 PM", "2026-12-25T15:30:00+01:00"),
        ("00:10", "2026-12-25T00:10:00+01:00"),
        ("today 12am", "2026-12-25T00:00:00+01:00"),
        ("Yesterday 12pm", "2026-12-24T12:00:00+01:00"),
        ("23:00 UTC", "2026-12-24T23:00:00+00:00"),
        ("2026-10-25 01:59:59", "2026-10-25T01:59:59+02:00"),
        ("2026-10-25 02:30 +01:00", "2026-10-25T02:30:00+01:00"),
        ("2026-10-25 03:00", "2026-10-25T03:00:00+01:00"),
    ],
)
def test_accepted(text, expected):
    assert parse_point(text) == expected
    assert parse_point(expected) == expected


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("03/04/2026", "order of day and month"),
        ("03.04.26 10:00", "order of day and month"),
        ("2026-10-25 02:30", r"twice.*02:30:00\+02:00 or .*02:30:00\+01:00"),
        ("2026-03-29 02:30", "skipped"),
        ("2026-12-25 10:00 CST", "several time zones"),
        ("600", "seq:600.*-600s"),
        ("yesterday", "add a time"),
        ("2 months ago", "vary in length"),
        ("-0.5ms", "finer than a millisecond"),
        ("2026-02-30 10:00", "not in the calendar"),
        ("2026-12-25 24:00", "no such time of day"),
        ("13:00 pm", "no such time of day"),
        ("10:00 +24:00", "no such offset"),
        ("0001-01-01", "out of range"),
        ("seq:-1", "whole number"),
        ("snap:", "not a point"),
        ("+10m", "not a point"),
        ("in 10 min", "not a point"),
        ("tomorrow 10:00", "not a point"),
        ("", "not a point"),
    ],
)
def test_refused_with_the_reason(text, reason):
    with pytest.raises(ValueError, match=reason):
        parse_point(text)
