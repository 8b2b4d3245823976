# SPDX-License-Identifier: BSD-3-Clause
"""A store that was written in format 1 stays readable, and a writable load upgrades it.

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

from harness import images, programs, superblock
from harness.bases import FileBase
from harness.checks import assert_same, refused, wait_until
from harness.lab import MIB, Lab, binary
from harness.wall_clock import WallClock
from spdk_timetravel.nvme_tcp import READ_ONLY_RANGE, NvmeError
from spdk_timetravel.target import Target
from spdk_timetravel.timekits.incident.audit import AuditLog

IMAGES = Path(__file__).parent / "images"
SHA256 = {
    "format1-crowded.img.xz": "d90b27080dce05f435a946954fab52deb4aab1cff86c42d0be9188e2ce9b06b8",
    "format1.img.xz": "310b3434013a40de5cc1d607f1d7d263521c88a4084fcd8b13e9550988d45c0b",
    "format1.json": "784e3faacf5b4b03105690c5476df8babdf6456f3f5d15b990a397913de5038d",
}
PAGE = 4096
YEAR = 365 * 86400
WARNING = "There is no way back"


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


@pytest.fixture
def expected():
    return json.loads(pinned("format1.json"))


def unpack(lab: Lab, name: str) -> FileBase:
    base, image = FileBase(lab), lzma.decompress(pinned(name))
    with base.path.open("wb") as file:
        file.truncate(len(image))
        for at in range(0, len(image), MIB):
            if image[at : at + MIB] != bytes(MIB):
                file.seek(at)
                file.write(image[at : at + MIB])
    return base


@pytest.fixture
def base(sole_user: None, lab: Lab) -> FileBase:
    return unpack(lab, "format1.img.xz")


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
    # This test's own reads follow.
    old = log[: len(expected["audit"])]
    assert [[entry["kind"], entry["name"]] for entry in old] == expected["audit"]
    assert AuditLog(log, []).broken_at() is None
    # This machine's clock may add an alert of its own.
    alerts = target.entries("tt_get_alerts", name="bulk")[: len(expected["alerts"])]
    assert [[alert["kind"], alert["acknowledged"]] for alert in alerts] == expected["alerts"]


def wait_for_sealing(target: Target) -> None:
    """Until the versions that the upgrade left in RAM are in the index on the base."""

    def is_sealed() -> bool:
        stats = target.call("bdev_tt_get_stats", name="tt0")
        return not stats["background_work"] and stats["index_bytes"] > 0

    wait_until(is_sealed, "the old versions to be sealed")


def test_tt_check_reads_it_and_changes_nothing(base: FileBase, lab: Lab, expected) -> None:
    before = images.checksum(base.path)
    check_offline(base, expected)
    output = lab.folder / "sectors.img"
    volume = expected["volumes"]["sectors"]
    for reading in volume["readings"]:
        at = reading["points"][0]
        programs.run(
            str(binary("tt_check")), base.path, "--extract", "sectors", "--at", at, "-o", output
        )
        image, size = output.read_bytes(), volume["block_size"]
        output.unlink()
        data = b"".join(image[lba * size :][: count * size] for lba, count in reading["ranges"])
        assert sha256(data) == reading["sha256"], f"sectors at {at}: {reading['what']}"
    assert images.checksum(base.path) == before


def test_a_read_only_load_reads_it_and_changes_nothing(base: FileBase, lab: Lab, expected) -> None:
    before = images.checksum(base.path)
    target = lab.start(args=["--wait-for-rpc"])
    target.call("bdev_set_options", bdev_auto_examine=False)
    target.call("framework_start_init")
    base.attach(target)
    target.call("bdev_tt_load", base_bdev_name=base.name, read_only=True)
    check_settings(target, expected)
    # Only a load that writes can zero a range that is not persistent.
    readings = {r["what"]: r for r in expected["volumes"]["second-clone"]["readings"]}
    readings["the present"]["sha256"] = readings["a range that is not persistent"]["sha256"]
    check_contents(target, expected, "now")
    assert target.stop() == 0
    assert WARNING not in target.log()
    assert images.checksum(base.path) == before


def test_a_kill_straight_after_the_upgrade_loses_nothing(
    base: FileBase, lab: Lab, expected
) -> None:
    assert superblock.format_versions(base.path) == {1}
    target = lab.start()
    base.attach(target)
    lab.kill(target)
    (line,) = [line for line in target.log().splitlines() if WARNING in line]
    assert "from format 1 to format 2" in line
    assert superblock.format_versions(base.path) == {2}
    check_offline(base, expected)

    target = lab.start()
    base.attach(target)
    check_settings(target, expected)
    check_contents(target, expected, "now")
    assert WARNING not in target.log()


def test_the_upgraded_store_takes_writes_and_keeps_its_history(
    base: FileBase, lab: Lab, expected
) -> None:
    target = lab.start()
    base.attach(target)
    check_settings(target, expected)
    check_contents(target, expected, "now")
    wait_for_sealing(target)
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


def test_a_store_that_is_full_of_versions_finishes_its_upgrade(sole_user: None, lab: Lab) -> None:
    """images/crowded.py tells what it holds."""
    base, target = unpack(lab, "format1-crowded.img.xz"), lab.start()
    base.attach(target)
    wait_for_sealing(target)
    stats = target.call("bdev_tt_get_stats", name="tt0")
    assert stats["oldest"]["seq"] == 0
    blocks = stats["size_bytes"] // PAGE
    for letter in "AB":
        for lba in range(0, blocks, 1000):
            assert read(target, "tt0", f"snap:{letter}", lba, 1) == letter.encode() * PAGE
        target.call("tt_snapshot_delete", name="tt0", snapshot=letter)

    target.call("bdev_tt_set_policy", name="tt0", min_retention_sec=0)
    with target.export("tt0").connect() as host:
        host.trim(0, blocks)
        host.write(0, b"D" * MIB)
    assert read(target, "tt0", "now", 255, 2) == b"D" * PAGE + bytes(PAGE)
