# SPDX-License-Identifier: BSD-3-Clause
"""A store that was written in format 1 stays readable and writable.

images/story.py tells what it holds. If this fails, mend the reader: the image never changes.
"""

import base64
import hashlib
import json
import lzma
import socket
from contextlib import suppress
from pathlib import Path

import pytest

from harness import programs
from harness.bases import FileBase
from harness.checks import assert_same, refused, wait_until
from harness.lab import MIB, Lab, binary
from harness.wall_clock import WallClock
from spdk_timetravel.nvme_tcp import READ_ONLY_RANGE, NvmeError
from spdk_timetravel.target import Target

IMAGES = Path(__file__).parent / "images"
SHA256 = {
    "format1.img.xz": "310b3434013a40de5cc1d607f1d7d263521c88a4084fcd8b13e9550988d45c0b",
    "format1.json": "784e3faacf5b4b03105690c5476df8babdf6456f3f5d15b990a397913de5038d",
}
PAGE = 4096
YEAR = 365 * 86400


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def pinned(name: str) -> bytes:
    data = (IMAGES / name).read_bytes()
    assert sha256(data) == SHA256[name], f"{name} must never change"
    return data


@pytest.fixture
def sole_user():
    """All copies of the image share one lock, so runs of this test on one host take turns."""
    with socket.socket(socket.AF_UNIX) as turn:

        def take_turn() -> bool:
            with suppress(OSError):
                turn.bind("\0bdev_timetravel.test_format1")
            return bool(turn.getsockname())

        wait_until(take_turn, "another run of this test to end")
        yield


def unpack(base: FileBase) -> None:
    image = lzma.decompress(pinned("format1.img.xz"))
    with base.path.open("wb") as file:
        file.truncate(len(image))
        for at in range(0, len(image), MIB):
            if image[at : at + MIB] != bytes(MIB):
                file.seek(at)
                file.write(image[at : at + MIB])


def check_offline(base: FileBase, expected) -> None:
    report = json.loads(programs.run(str(binary("tt_check")), base.path, "--json"))
    assert {part["state"] for part in report["parts"].values()} == {"sound"}
    assert {volume["name"] for volume in report["volumes"]} == set(expected["volumes"])


def read(target: Target, name: str, at: str, lba: int, count: int) -> bytes:
    return base64.b64decode(target.call("tt_read", name=name, at=at, lba=lba, count=count)["data"])


def check_contents(target: Target, expected, now: str) -> None:
    for name, volume in expected["volumes"].items():
        stats = target.call("bdev_tt_get_stats", name=name)
        assert all(stats[key] == volume[key] for key in ("block_size", "size_bytes")), name
        snapshots = target.entries("tt_snapshot_list", name=name)
        assert [entry["snapshot"] for entry in snapshots] == volume["snapshots"]
        for reading in volume["readings"]:
            for point in reading["points"]:
                at = now if point == "now" else point
                data = b"".join(read(target, name, at, *span) for span in reading["ranges"])
                assert sha256(data) == reading["sha256"], f"{name} at {at}: {reading['what']}"
    for point in expected["refused"]:
        with refused(point["why"]):
            read(target, point["volume"], point["at"], 0, 8)
    guarded = expected["guarded"]
    reply = target.call("tt_read", name="tt0", at=guarded["at"], lba=0, count=8, partial=True)
    assert sha256(base64.b64decode(reply["data"])[: 4 * PAGE]) == guarded["sha256"]
    assert reply["missing"] == [{"lba": 4, "count": 4}]


def check_settings(target: Target, expected) -> None:
    stats = target.call("bdev_tt_get_stats", name="first-clone")
    assert set(stats["volumes"]) == set(expected["volumes"])
    assert {key: stats["policy"][key] for key in expected["policy"]} == expected["policy"]
    assert stats["holds"] == ["for good"]
    assert 19 * 86400 < stats["lock"]["remaining_sec"] <= 20 * 86400
    for name in ("first-clone", "second-clone"):
        assert target.call("bdev_tt_get_stats", name=name)["attributes"] == [
            {"lba": 0, "count": 8, "immutable": True, "persistent": True},
            {"lba": 400, "count": 8, "immutable": False, "persistent": False},
        ]
    log = target.entries("tt_get_audit_log", name="tt0")
    assert [[entry["kind"], entry["name"]] for entry in log] == expected["audit"]
    # This machine's clock may add an alert of its own.
    alerts = target.entries("tt_get_alerts", name="bulk")[: len(expected["alerts"])]
    assert [[alert["kind"], alert["acknowledged"]] for alert in alerts] == expected["alerts"]


def test_a_store_of_format_1(sole_user: None, lab: Lab) -> None:
    expected, base = json.loads(pinned("format1.json")), FileBase(lab)
    unpack(base)
    check_offline(base, expected)

    target = lab.start()
    base.attach(target)
    check_settings(target, expected)
    check_contents(target, expected, "now")

    loaded = f"seq:{target.call('bdev_tt_get_stats', name='tt0')['newest']['seq']}"
    news = b"written by a later release".ljust(PAGE, b".")
    for name in ("tt0", "wide-unfilled", "second-clone"):
        with target.export(name).connect() as host:
            host.write(8, news)
    with target.export("first-clone").connect() as host, pytest.raises(NvmeError) as error:
        host.write(0, news)
    assert error.value.status == READ_ONLY_RANGE
    lab.kill(target)

    clock = WallClock(lab.folder)
    clock.set_offset(60 * YEAR)
    target = lab.start(env=clock.env)
    base.attach(target)
    check_settings(target, expected)
    check_contents(target, expected, loaded)
    for name, count in ("tt0", 1), ("wide-unfilled", 1), ("second-clone", 8):
        assert_same(read(target, name, "now", 8, count), news, name)
    assert target.stop() == 0
    check_offline(base, expected)
