# SPDX-License-Identifier: BSD-3-Clause
"""Numbers, sizes and durations, as people type them."""

import pytest

from spdk_timetravel.quantities import (
    parse_bytes,
    parse_count,
    parse_integer,
    parse_mib,
    parse_mib_per_sec,
    parse_seconds,
)


@pytest.mark.parametrize(
    ("parse", "text", "expected"),
    [
        (parse_integer, "0", 0),
        (parse_integer, "010", 10),
        (parse_integer, "0X1f", 31),
        (parse_integer, "18446744073709551615", 2**64 - 1),
        (parse_count, "1", 1),
        (parse_bytes, "512", 512),
        (parse_bytes, "4k", 4096),
        (parse_bytes, "4KB", 4096),
        (parse_bytes, "0.5 KiB", 512),
        (parse_mib, "100", 100),
        (parse_mib, "1.5TiB", 1536 * 1024),
        (parse_mib, "1.5tib", 1536 * 1024),
        (parse_mib, " 20 G ", 20480),
        (parse_mib, "2048KiB", 2),
        (parse_mib, "1048576B", 1),
        (parse_mib_per_sec, "50", 50),
        (parse_mib_per_sec, "1GiB/s", 1024),
        (parse_seconds, "0", 0),
        (parse_seconds, "259200", 259200),
        (parse_seconds, "3d", 259200),
        (parse_seconds, "3 DAYS", 259200),
        (parse_seconds, "10M", 600),
        (parse_seconds, "1.5h", 5400),
        (parse_seconds, "1h30m", 5400),
        (parse_seconds, "1 week, 2 days and 3 s", 9 * 86400 + 3),
    ],
)
def test_accepted(parse, text, expected):
    assert parse(text) == expected


@pytest.mark.parametrize(
    ("parse", "text", "reason"),
    [
        (parse_integer, "", "not a whole number"),
        (parse_integer, "-1", "from 0 up"),
        (parse_integer, "1.5", "not a whole number"),
        (parse_integer, "18446744073709551616", "too large"),
        (parse_count, "0", "1 or more"),
        (parse_bytes, "0.1k", "between 102 and 103"),
        (parse_mib, "0.1GiB", "between 102 and 103"),
        (parse_mib, "512KiB", "between 0 and 1"),
        (parse_mib, "-1G", "not a size"),
        (parse_mib, "1,5G", "not a size"),
        (parse_mib, "3 parsecs", "not a size"),
        (parse_mib, "99999999999999P", "too large"),
        (parse_seconds, "", "not a duration"),
        (parse_seconds, "-3d", "not a duration"),
        (parse_seconds, "1h30", "not a duration"),
        (parse_seconds, "1,5h", "not a duration"),
        (parse_seconds, "3 fortnights", "not a duration"),
        (parse_seconds, "500ms", "not a whole number of seconds"),
        (parse_seconds, "1 month", "vary in length"),
    ],
)
def test_refused_with_the_value_and_the_reason(parse, text, reason):
    with pytest.raises(ValueError, match=reason) as refusal:
        parse(text)
    assert text in str(refusal.value)
