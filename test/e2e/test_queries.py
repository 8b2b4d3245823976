# SPDX-License-Identifier: BSD-3-Clause
"""The six queries and tt_read, over one known history, and their cursors."""

import base64
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, timezone
from typing import Any

import pytest

from harness.bases import FileBase
from harness.checks import assert_same, refused
from harness.lab import Lab
from harness.volume import Point, Volume

# Blocks in a page.
PAGE = 8
# The history, as (seq, op, page).
CHANGES = [
    *[(1, "write", page) for page in (0, 1, 2, 3)],
    (2, "write", 1),
    (3, "zero", 3),
    (4, "write", 6),
    (5, "write", 1),
    *[(6, "rollback", page) for page in (1, 3)],
]
EVERY_PAGE = {"lba": 0, "count": 10 * PAGE}
History = tuple[Volume, list[Point]]


@pytest.fixture(scope="module")
def history(tmp_path_factory: pytest.TempPathFactory) -> Iterator[History]:
    """The volume, and its points indexed by seq."""
    with Lab(tmp_path_factory.mktemp("queries")) as lab:
        volume = Volume(lab, FileBase(lab), size_mib=1, block_size=512)
        points = [volume.mark()]
        for change in (
            lambda: volume.write(0, 4 * PAGE),
            lambda: volume.write(PAGE + 2, 3),
            lambda: volume.trim(3 * PAGE, PAGE),
            lambda: volume.write(6 * PAGE, PAGE),
            lambda: volume.write(PAGE, PAGE),
            lambda: volume.rollback(points[1], 0, 4 * PAGE, force=True),
        ):
            change()
            points.append(volume.mark())
        assert [point.seq for point in points] == list(range(7))
        yield volume, points


def by_page(entries: list[dict[str, Any]]) -> list[tuple[int, str, int]]:
    """Entries in the form of CHANGES, however the target grouped their pages."""
    assert all(entry["lba"] % PAGE == entry["count"] % PAGE == 0 for entry in entries)
    return [
        (entry["seq"], entry["op"], lba // PAGE)
        for entry in entries
        for lba in range(entry["lba"], entry["lba"] + entry["count"], PAGE)
    ]


def period(since: int, until: int) -> list[tuple[int, str, int]]:
    return [change for change in CHANGES if since < change[0] <= until]


def page_order(changes: list[tuple[int, str, int]]) -> list[tuple[int, str, int]]:
    return sorted(changes, key=lambda change: (change[2], change[0]))


def test_time_queries_list_the_changes_of_a_period_in_order(history: History) -> None:
    volume, _ = history
    assert by_page(volume.entries("tt_time_query_all")) == CHANGES
    for since in range(7):
        entries = volume.entries("tt_time_query", since=f"seq:{since}")
        assert by_page(entries) == period(since, 6)
        assert volume.entries("tt_time_query_range", since=f"seq:{since}") == entries
        for until in range(since, 7):
            entries = volume.entries(
                "tt_time_query_range", since=f"seq:{since}", until=f"seq:{until}"
            )
            assert by_page(entries) == period(since, until)


def test_addr_query_gives_each_written_pages_version_at_a_point(history: History) -> None:
    volume, points = history
    for point in points:
        latest = {change[2]: change for change in period(0, point.seq)}
        entries = volume.entries("tt_addr_query", at=point.at, **EVERY_PAGE)
        assert by_page(entries) == page_order(list(latest.values()))
        assert not any("data" in entry for entry in entries)
    assert volume.entries("tt_addr_query", **EVERY_PAGE) == entries


def test_addr_query_range_and_all_give_versions_oldest_first_per_page(history: History) -> None:
    volume, _ = history
    assert by_page(volume.entries("tt_addr_query_all", **EVERY_PAGE)) == page_order(CHANGES)
    entries = volume.entries("tt_addr_query_range", since="seq:1", until="seq:5", **EVERY_PAGE)
    assert by_page(entries) == page_order(period(1, 5))
    entries = volume.entries("tt_addr_query_range", since="seq:4", **EVERY_PAGE)
    assert by_page(entries) == page_order(period(4, 6))


def test_a_period_may_start_before_the_volume_was_created(history: History) -> None:
    volume, _ = history
    for method in ("tt_time_query", "tt_time_query_range"):
        assert by_page(volume.entries(method, since="-3d")) == CHANGES
    entries = volume.entries("tt_addr_query_range", since="-3d", **EVERY_PAGE)
    assert by_page(entries) == page_order(CHANGES)


def test_an_unaligned_query_covers_whole_pages(history: History) -> None:
    volume, _ = history
    entries = volume.entries("tt_addr_query", lba=PAGE - 1, count=2, at="seq:2")
    assert by_page(entries) == [(1, "write", 0), (2, "write", 1)]


@pytest.mark.parametrize(
    ("method", "params"),
    [
        ("tt_addr_query", {"at": "seq:5"}),
        ("tt_addr_query_range", {"since": "seq:1"}),
        ("tt_addr_query_all", {}),
    ],
)
def test_address_queries_add_data_on_request(
    history: History, method: str, params: dict[str, str]
) -> None:
    volume, points = history
    entries = volume.entries(method, data=True, **EVERY_PAGE, **params)
    assert len(entries) >= 5
    for entry in entries:
        expected = points[entry["seq"]].data[volume.span(entry["lba"], PAGE)]
        assert_same(base64.b64decode(entry["data"]), expected, f"the data of seq:{entry['seq']}")


@pytest.mark.parametrize(
    ("method", "params"),
    [
        ("tt_addr_query", {"at": "seq:5", **EVERY_PAGE}),
        ("tt_addr_query_range", {"since": "seq:1", "until": "seq:6", **EVERY_PAGE}),
        ("tt_addr_query_all", EVERY_PAGE),
        ("tt_time_query", {"since": "seq:1"}),
        ("tt_time_query_range", {"since": "seq:0", "until": "seq:6"}),
        ("tt_time_query_all", {}),
    ],
)
def test_cursors_give_the_same_list_in_pieces(
    history: History, method: str, params: dict[str, object]
) -> None:
    volume, _ = history
    whole = volume.call(method, **params)
    assert "next_cursor" not in whole
    for limit in (1, 2, 3):
        first = volume.call(method, limit=limit, **params)
        assert first["entries"] == whole["entries"][:limit]
        assert "next_cursor" in first
        assert volume.entries(method, limit=limit, **params) == whole["entries"]


def test_times_are_utc_and_name_the_point_in_any_zone(history: History) -> None:
    volume, points = history
    for entry in volume.entries("tt_time_query_all"):
        moment = datetime.fromisoformat(entry["time"])
        assert moment.utcoffset() == timedelta(0)
        assert timedelta(0) <= datetime.now(UTC) - moment < timedelta(hours=1)
        elsewhere = moment.astimezone(timezone(-timedelta(hours=9, minutes=30)))
        for at in (entry["time"], elsewhere.isoformat()):
            assert_same(volume.read_all_at(at), points[entry["seq"]].data, at)


def test_zeroing_a_zero_page_adds_no_version(volume: Volume) -> None:
    volume.write(4, 1)
    volume.trim(0, 10)
    volume.write_zeroes(0, 10)
    entries = volume.entries("tt_addr_query_all", lba=0, count=10)
    assert [(entry["op"], entry["lba"]) for entry in entries] == [("write", 4), ("zero", 4)]


def test_a_long_list_comes_a_thousand_entries_at_a_time(volume: Volume) -> None:
    for _ in range(3):
        volume.overwrite()
    whole = {"lba": 0, "count": volume.blocks}
    assert len(volume.call("tt_addr_query_all", **whole)["entries"]) == 1000
    entries = volume.call("tt_addr_query_all", limit=10000, **whole)["entries"]
    assert len(entries) == 3 * volume.blocks
    assert volume.entries("tt_addr_query_all", **whole) == entries


def test_a_cursor_fixes_now_and_fails_once_its_place_has_expired(volume: Volume) -> None:
    queries: dict[str, dict[str, object]] = {
        "tt_time_query_all": {},
        "tt_time_query": {"since": "seq:0"},
        "tt_addr_query": {"lba": 0, "count": 10},
        "tt_addr_query_all": {"lba": 0, "count": 10},
    }
    for lba in (0, 2, 4):
        volume.write(lba, 1)
    cursors = {
        method: volume.call(method, limit=1, **params)["next_cursor"]
        for method, params in queries.items()
    }
    last = volume.overwrite()
    for method, params in queries.items():
        rest = volume.entries(method, cursor=cursors[method], **params)
        assert [(entry["seq"], entry["lba"]) for entry in rest] == [(2, 2), (3, 4)], method

    volume.call("bdev_tt_set_policy", min_retention_sec=0, history=False)
    volume.wait_for_expiry(last)
    for method in ("tt_time_query_all", "tt_addr_query"):
        with refused("cursor"):
            volume.call(method, cursor=cursors[method], **queries[method])
