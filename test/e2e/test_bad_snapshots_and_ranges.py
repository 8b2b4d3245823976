# SPDX-License-Identifier: BSD-3-Clause
"""A bad snapshot, clone, resize or range call gets a clear error, and changes nothing."""

from collections.abc import Iterator

import pytest

from harness.bases import FileBase
from harness.checks import bdev_names, refused
from harness.lab import Lab
from harness.siblings import add_volume
from harness.volume import Volume

BLOCKS = 4096
PAGE_BYTES = 4096


def ranges(*triples: tuple[int, int, int]) -> dict[str, object]:
    return {"ranges": [{"src_lba": s, "dst_lba": d, "count": n} for s, d, n in triples]}


# A call of each method that would succeed. Every case spoils it in one way.
GOOD_CALLS: dict[str, dict[str, object]] = {
    "tt_snapshot_create": {"name": "tt0", "snapshot": "new"},
    "tt_snapshot_delete": {"name": "tt0", "snapshot": "spare"},
    "tt_snapshot_list": {"name": "tt0"},
    "tt_diff": {"name": "tt0"},
    "bdev_tt_clone": {"name": "new", "source": "tt0", "at": "snap:viewed"},
    "bdev_tt_add_volume": {"name": "new", "store": "tt0", "size_mib": 1},
    "bdev_tt_resize": {"name": "tt0", "size_mib": 3},
    "bdev_tt_delete": {"name": "other", "destroy": True},
    "tt_range_clone": {"name": "tt0", **ranges((0, 80, 8))},
    "tt_range_move": {"name": "tt0", **ranges((0, 80, 8))},
    "tt_range_merge": {
        "name": "tt0",
        "sources": [0, 80],
        "dst_lba": 160,
        "count": 16,
        "base": "snap:viewed",
    },
    "tt_range_set_attr": {"name": "tt0", "lba": 0, "count": 8, "immutable": True},
}
# The parameter and its value are all that these messages must name.
BAD_VALUES: list[tuple[str, str, object]] = [
    *[
        (method, "name", name)
        for method, params in GOOD_CALLS.items()
        if params["name"] == "tt0"
        for name in ("nosuch", "past")
    ],
    ("tt_snapshot_create", "snapshot", "spare"),
    ("tt_snapshot_create", "at", "seq:1000000"),
    ("tt_snapshot_create", "at", "-3d"),
    ("tt_snapshot_create", "at", "snap:nosuch"),
    ("tt_snapshot_delete", "snapshot", "nosuch"),
    ("tt_snapshot_delete", "snapshot", "viewed"),
    ("tt_diff", "since", "snap:nosuch"),
    *[
        (method, "name", taken)
        for method in ("bdev_tt_clone", "bdev_tt_add_volume")
        for taken in ("tt0", "other", "past", "base0")
    ],
    ("bdev_tt_clone", "source", "base0"),
    ("bdev_tt_clone", "at", "snap:nosuch"),
    ("bdev_tt_clone", "at", "seq:1000000"),
    ("bdev_tt_add_volume", "store", "base0"),
    ("bdev_tt_add_volume", "size_mib", 0),
    ("bdev_tt_add_volume", "size_mib", 1 << 60),
    ("bdev_tt_add_volume", "block_size", 1000),
    ("bdev_tt_resize", "size_mib", 1),
    ("bdev_tt_resize", "size_mib", 1 << 60),
    ("tt_range_clone", "source", "nosuch"),
    ("tt_range_clone", "source", "foreign"),
    ("tt_range_clone", "at", "snap:nosuch"),
    ("tt_range_merge", "base", "seq:1000000"),
    ("tt_range_merge", "conflict", "last"),
    ("tt_range_merge", "dst_lba", BLOCKS),
    ("tt_range_merge", "count", 0),
    ("tt_range_set_attr", "lba", BLOCKS),
    ("tt_range_set_attr", "count", 0),
]
# Where there are two ranges the first is sound, and must not be carried out.
BAD_RANGES = [
    (ranges(), ["ranges"]),
    (ranges(*[(8 * i, 2048 + 8 * i, 8) for i in range(121)]), ["ranges", 120]),
    ({"ranges": [{"src_lba": 0, "count": 8}]}, ["dst_lba"]),
    (ranges((0, 80, 8), (16, 160, 0)), ["count"]),
    (ranges((0, 80, 8), (17, 160, 8)), ["src_lba", 17, PAGE_BYTES]),
    (ranges((0, 80, 8), (16, 161, 8)), ["dst_lba", 161, PAGE_BYTES]),
    (ranges((0, 80, 8), (16, 160, 9)), ["count", 9, PAGE_BYTES]),
    (ranges((0, 80, 8), (BLOCKS - 8, 160, 16)), ["src_lba", BLOCKS]),
    (ranges((0, 80, 8), (16, 2**64 - 8, 16)), ["dst_lba", BLOCKS]),
    (ranges((0, 8, 16)), ["overlap"]),
    (ranges((0, 0, 8)), ["overlap"]),
    (ranges((0, 80, 16), (32, 88, 16)), ["overlap"]),
    (ranges((0, 80, 16), (88, 160, 16)), ["overlap"]),
]
OTHER_CASES = [
    ("tt_snapshot_create", {"snapshot": ""}, ["snapshot"]),
    ("tt_snapshot_create", {"snapshot": "x" * 300}, ["snapshot"]),
    ("bdev_tt_add_volume", {"size_mib": None}, ["size_mib"]),
    ("bdev_tt_delete", {"destroy": False}, ["destroy"]),
    ("bdev_tt_delete", {"name": "tt0"}, ["tt0", "past"]),
    ("tt_range_merge", {"sources": []}, ["sources"]),
    ("tt_range_merge", {"sources": [256 + 16 * i for i in range(17)]}, ["sources", 16]),
    ("tt_range_merge", {"sources": [0, 81]}, ["sources", 81, PAGE_BYTES]),
    ("tt_range_merge", {"sources": [0, BLOCKS]}, ["sources", BLOCKS]),
    ("tt_range_merge", {"dst_lba": 88}, ["overlap"]),
    ("tt_range_merge", {"base": None}, ["base"]),
    ("tt_range_set_attr", {"lba": 3}, ["lba", 3, PAGE_BYTES]),
    ("tt_range_set_attr", {"immutable": None}, ["immutable", "persistent"]),
]
CASES = [
    *[(method, {key: value}, [key, value]) for method, key, value in BAD_VALUES],
    *[(method, *case) for method in ("tt_range_clone", "tt_range_move") for case in BAD_RANGES],
    *OTHER_CASES,
]


@pytest.fixture(scope="module")
def shared(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Volume]:
    """A volume with two snapshots and a view, another in its store, and one in another store."""
    with Lab(tmp_path_factory.mktemp("bad_ranges")) as lab:
        volume = Volume(lab, FileBase(lab), block_size=512)
        assert volume.blocks == BLOCKS
        for snapshot in ("spare", "viewed"):
            volume.overwrite()
            volume.call("tt_snapshot_create", snapshot=snapshot)
        volume.target.call("bdev_tt_view", name="past", source=volume.name, at="snap:viewed")
        add_volume(volume, "other", 1)
        FileBase(lab, name="base1").attach(volume.target)
        volume.target.call("bdev_tt_create", name="foreign", base_bdev_name="base1", block_size=512)
        yield volume
        volume.check()


def state(volume: Volume) -> object:
    stats = volume.stats()
    kept = [stats[key] for key in ("size_bytes", "volumes", "snapshots", "attributes", "versions")]
    return bdev_names(volume.target), stats["newest"]["seq"], kept


@pytest.mark.parametrize(("method", "spoilt", "words"), CASES)
def test_a_bad_call(
    shared: Volume, method: str, spoilt: dict[str, object], words: list[object]
) -> None:
    before = state(shared)
    with refused(*words):
        shared.target.call(method, **{**GOOD_CALLS[method], **spoilt})
    assert state(shared) == before
