# SPDX-License-Identifier: BSD-3-Clause
"""A bad parameter gets a message that names it and its value, and changes nothing."""

from collections.abc import Iterator

import pytest

from harness.bases import FileBase
from harness.checks import bdev_names, refused
from harness.lab import MIB, Lab
from harness.volume import Volume

BLOCKS = 512
RANGE = {"lba": 0, "count": 1}
# A call of each method that would succeed. Every case spoils one parameter of it.
GOOD_CALLS: dict[str, dict[str, object]] = {
    "bdev_tt_create": {"name": "new", "base_bdev_name": "blank"},
    "bdev_tt_load": {"base_bdev_name": "base0"},
    "bdev_tt_unload": {"name": "tt0"},
    "bdev_tt_delete": {"name": "tt0", "destroy": True},
    "bdev_tt_view": {"name": "new", "source": "tt0", "at": "seq:1"},
    "bdev_tt_set_policy": {"name": "tt0", "recovery_mib": 9},
    "bdev_tt_get_stats": {"name": "tt0"},
    "tt_addr_query": {"name": "tt0", **RANGE},
    "tt_addr_query_range": {"name": "tt0", "since": "seq:1", **RANGE},
    "tt_addr_query_all": {"name": "tt0", **RANGE},
    "tt_time_query": {"name": "tt0", "since": "seq:1"},
    "tt_time_query_range": {"name": "tt0", "since": "seq:2"},
    "tt_time_query_all": {"name": "tt0"},
    "tt_rollback": {"name": "tt0", "to": "seq:1", "force": True, **RANGE},
    "tt_rollback_all": {"name": "tt0", "to": "seq:1", "force": True},
    "tt_read": {"name": "tt0", **RANGE},
}
POINT_PARAMETERS = [
    ("bdev_tt_view", "at"),
    ("tt_read", "at"),
    ("tt_addr_query", "at"),
    ("tt_addr_query_range", "since"),
    ("tt_addr_query_range", "until"),
    ("tt_time_query", "since"),
    ("tt_time_query_range", "since"),
    ("tt_time_query_range", "until"),
    ("tt_rollback", "to"),
    ("tt_rollback_all", "to"),
]
UNREADABLE_POINTS = [
    *("yesterday", "10m", "-10", "-10y", "--1s", "seq:", "seq:-1", "seq:1x", "seq:" + "9" * 30),
    *("2020-01-01T00:00:00", "2020-02-30T00:00:00Z", "2020-01-01T25:00:00Z", "03/04/2020"),
    "-" + "9" * 19 + "w",
]
FUTURE_POINTS = ["seq:1000000", "2200-01-01T00:00:00Z"]
POINTS_BEFORE_CREATION = ["-3d", "2001-01-01T00:00:00+01:00"]

CASES: list[tuple[str, str, object]] = [
    *[
        (method, "name", "nosuch")
        for method, params in GOOD_CALLS.items()
        if params.get("name") == "tt0"
    ],
    ("bdev_tt_get_stats", "name", "blank"),
    ("bdev_tt_delete", "name", "blank"),
    ("bdev_tt_view", "source", "nosuch"),
    ("bdev_tt_view", "source", "blank"),
    ("bdev_tt_view", "name", "tt0"),
    ("bdev_tt_view", "name", "blank"),
    ("bdev_tt_load", "base_bdev_name", "nosuch"),
    ("bdev_tt_load", "base_bdev_name", "blank"),
    ("bdev_tt_create", "base_bdev_name", "nosuch"),
    ("bdev_tt_create", "name", "tt0"),
    ("bdev_tt_create", "name", "base0"),
    ("bdev_tt_create", "block_size", 1000),
    ("bdev_tt_create", "page_size", 2048),
    ("bdev_tt_create", "page_size", 12288),
    ("bdev_tt_create", "page_size", 131072),
    ("bdev_tt_create", "size_mib", 1 << 60),
    ("bdev_tt_create", "channels", 100000),
    ("bdev_tt_create", "history", False),
    ("bdev_tt_set_policy", "history", False),
    ("bdev_tt_set_policy", "min_retention_sec", -1),
    ("bdev_tt_set_policy", "min_retention_sec", "long"),
    ("bdev_tt_set_policy", "recovery_mib", 100000),
    *[
        (method, *bad)
        for method, params in GOOD_CALLS.items()
        if "lba" in params
        for bad in [("lba", BLOCKS), ("count", BLOCKS + 1), ("lba", 2**64 - 1), ("count", 0)]
    ],
    ("tt_read", "count", MIB // 4096 + 1),
    ("tt_read", "lba", -1),
    *[
        (method, parameter, point)
        for method, parameter in POINT_PARAMETERS
        for point in (UNREADABLE_POINTS[0], FUTURE_POINTS[0])
    ],
    # A period may start before the volume did.
    *[
        (method, parameter, POINTS_BEFORE_CREATION[0])
        for method, parameter in POINT_PARAMETERS
        if parameter != "since"
    ],
    *[
        ("tt_rollback_all", "to", point)
        for point in UNREADABLE_POINTS[1:] + FUTURE_POINTS[1:] + POINTS_BEFORE_CREATION[1:]
    ],
    ("tt_time_query_range", "until", "seq:1"),
    ("tt_time_query_all", "limit", 0),
    ("tt_time_query_all", "limit", 10001),
    ("tt_time_query_all", "cursor", "nonsense"),
    ("tt_addr_query_all", "cursor", "nonsense"),
]


@pytest.fixture(scope="module")
def shared(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Volume]:
    """A volume with some history, and a blank bdev beside it."""
    with Lab(tmp_path_factory.mktemp("bad_input")) as lab:
        volume = Volume(lab, FileBase(lab))
        assert volume.blocks == BLOCKS
        FileBase(lab, name="blank").attach(volume.target)
        volume.overwrite()
        volume.overwrite()
        volume.unexport()
        yield volume
        volume.check()


@pytest.fixture
def unchanged(shared: Volume) -> Iterator[Volume]:
    def state() -> object:
        stats = shared.stats()
        blank = shared.target.call("bdev_get_iostat", names=["blank"])["bdevs"][0]
        window = stats["oldest"]["seq"], stats["newest"]["seq"]
        return bdev_names(shared.target), window, stats["policy"], blank["bytes_written"]

    before = state()
    yield shared
    assert state() == before


@pytest.mark.parametrize(("method", "parameter", "value"), CASES)
def test_a_bad_value(unchanged: Volume, method: str, parameter: str, value: object) -> None:
    with refused(parameter, "false" if value is False else value):
        unchanged.target.call(method, **{**GOOD_CALLS[method], parameter: value})


@pytest.mark.parametrize(
    ("method", "parameter"),
    [
        ("bdev_tt_create", "base_bdev_name"),
        ("bdev_tt_view", "source"),
        ("bdev_tt_delete", "destroy"),
        ("bdev_tt_get_stats", "name"),
        ("tt_rollback_all", "to"),
        ("tt_rollback", "count"),
        ("tt_time_query", "since"),
    ],
)
def test_a_missing_parameter(unchanged: Volume, method: str, parameter: str) -> None:
    params = {key: value for key, value in GOOD_CALLS[method].items() if key != parameter}
    with refused(parameter):
        unchanged.target.call(method, **params)


def test_a_misspelt_parameter(unchanged: Volume) -> None:
    with refused("dryrun"):
        unchanged.call("tt_rollback_all", to="seq:1", dryrun=True)


def test_messages_say_what_would_be_accepted(unchanged: Volume) -> None:
    with refused("seq:", "now"):
        unchanged.read_at("yesterday", 0, 1)
    with refused(unchanged.mark().at):
        unchanged.read_at("seq:1000000", 0, 1)
    with refused("seq:0"):
        unchanged.read_at("-3d", 0, 1)
    with refused(BLOCKS):
        unchanged.read_at("now", 500, 100)
    with refused("min_retention_sec"):
        unchanged.call("bdev_tt_set_policy", history=False)
