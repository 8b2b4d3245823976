# SPDX-License-Identifier: BSD-3-Clause
"""tt_check, salvage and tt_verify, on copies of one store that a real target made."""

import json
import os
import shutil
import struct
import subprocess
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from harness import images, programs, superblock
from harness.bases import FileBase
from harness.checks import assert_same, bdev_names, refused, wait_until
from harness.installation import attempt, run
from harness.lab import MIB, Lab, binary
from harness.volume import Point, Volume
from harness.wall_clock import WallClock

PAGE = 4096
SNAPSHOT = 'a "quoted\\" café'
_CHECKPOINT_SEGMENTS_AT = {"newer": 124, "older": 152}
_SEGMENT_SIZE_AT = 52


@dataclass
class Store:
    path: Path
    # The whole volume written; then edited a little, which packs the first; then purged in part.
    points: list[Point]
    # Of the frame with the change that follows the second point.
    frame_offset: int
    index_pages: int

    def damage_page(self, point, lba):
        start = self.path.read_bytes().index(self.points[point].data[lba * PAGE :][:PAGE])
        images.flip_bit(self.path, start + 100)

    def damage_checkpoint(self, which):
        with self.path.open("rb") as file:
            block = file.read(PAGE)
        (size,) = struct.unpack_from("<I", block, _SEGMENT_SIZE_AT)
        (segment,) = struct.unpack_from("<I", block, _CHECKPOINT_SEGMENTS_AT[which])
        images.flip_bit(self.path, segment * size + 60)

    def damage_journal(self):
        images.flip_bit(self.path, self.frame_offset + 20)


def end_of_journal(path):
    with path.open("rb") as file:
        return file.read(9 * MIB).rindex(b"TTFRAME\n") + PAGE


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    with Lab(folder) as lab:
        base = FileBase(lab)
        volume = Volume(lab, base, size_mib=4)
        volume.write(0, 64)
        points = [volume.mark()]
        volume.call("tt_snapshot_create", snapshot=SNAPSHOT)
        edited = bytearray(volume.model[: 32 * PAGE])
        edited[::PAGE] = bytes(byte ^ 1 for byte in edited[::PAGE])
        volume.write_changes(bytes(edited))
        volume.write(40, 2)
        volume.target.call("bdev_tt_clone", name="clone", source=volume.name)
        volume.wait_for_quiet()
        assert volume.stats()["delta"]["input_bytes"] > 0
        points.append(volume.mark())
        frame_offset = end_of_journal(base.path)
        volume.write(1000, 1)
        points.append(volume.mark())
        volume.write(1000, 1)
        points.append(volume.mark())
        volume.call("tt_purge", lba=1000, count=1)
        volume.call("tt_hold", tag="case")
        volume.wait_for_quiet()
        index_pages = volume.stats()["index_bytes"] // PAGE
        volume.kill()
        programs.run("cp", "--sparse=always", base.path, folder / "store.img")
    yield Store(folder / "store.img", points, frame_offset, index_pages)
    shutil.rmtree(folder)


@pytest.fixture
def base(lab, original):
    base = FileBase(lab)
    programs.run("cp", "--sparse=always", original.path, base.path)
    return base


@pytest.fixture
def store(base, original):
    return Store(base.path, original.points, original.frame_offset, original.index_pages)


def tt_check(*args, status):
    done = subprocess.run(
        [binary("tt_check"), *args], capture_output=True, text=True, timeout=60, check=False
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def report(store, status):
    return json.loads(tt_check("--json", store.path, status=status).stdout)


def damaged_parts(result):
    return {name for name, part in result["parts"].items() if part["state"] == "damaged"}


def ranges(result):
    return {(d["volume"], d["lba"], d["count"], d["live"]) for d in result["damage"]}


def extract(store, *args, status=0, volume="tt0"):
    """Returns the image, or None if there is none, and the messages."""
    image = store.path.with_name("out.img")
    done = tt_check(store.path, "--extract", volume, "-o", image, *args, status=status)
    data = image.read_bytes() if image.exists() else None
    assert data is None or image.stat().st_blocks * 512 < MIB
    image.unlink(missing_ok=True)
    assert not list(image.parent.glob("out.img*"))
    return data, done.stderr


def test_a_killed_store_is_sound_and_is_not_changed(store):
    before = images.checksum(store.path)
    result = report(store, 0)
    assert {part["state"] for part in result["parts"].values()} == {"sound"}
    assert result["left_open_by"]
    assert result["newest"]["seq"] == store.points[-1].seq
    # The versions that were not purged, the pack of 32 of them, and the index.
    assert result["checked_pages"] == 64 + 32 + 2 + 1 + 1 + store.index_pages
    assert [volume["name"] for volume in result["volumes"]] == ["tt0", "clone"]
    assert result["volumes"][0]["snapshots"][0]["snapshot"] == SNAPSHOT
    assert f"snapshot {SNAPSHOT} at" in tt_check(store.path, status=0).stdout
    assert images.checksum(store.path) == before


def test_a_name_from_the_store_is_only_text(store):
    with store.path.open("r+b") as file:
        block = bytearray(file.read(PAGE))
        block[160:168] = b"\x07a\x1b[2J\xff\n"
        block[168:] = bytes(PAGE - 168)
        struct.pack_into("<I", block, 8, superblock.crc32c(block[12:]))
        for offset in superblock.OFFSETS:
            os.pwrite(file.fileno(), block, offset)
    assert report(store, 0)["left_open_by"] == "a?[2J??"
    assert "left open by a?[2J??\n" in tt_check(store.path, status=0).stdout


def test_extracts_any_point(store):
    first, second, purged, last = store.points
    for at, point in [(f"snap:{SNAPSHOT}", first), (second.time, second), ("now", last)]:
        assert_same(extract(store, "--at", at)[0], point.data, at)
    assert_same(extract(store, volume="clone")[0], second.data, "the clone")
    image, message = extract(store, "--at", purged.at, status=2)
    assert image is None
    assert "lba 1000 of tt0 was purged" in message
    assert_same(extract(store, "--at", purged.at, "--zero-purged")[0], second.data, "zeroed")


def test_takes_points_as_timekits_does(store, monkeypatch):
    second, last = store.points[1], store.points[-1]
    monkeypatch.setenv("TZ", "Asia/Kolkata")
    local = datetime.fromisoformat(second.time).astimezone(ZoneInfo("Asia/Kolkata"))
    assert_same(extract(store, "--at", f"{local:%d %b %Y %H:%M:%S.%f}")[0], second.data, "local")
    assert "'03/04' is ambiguous" in extract(store, "--at", "03/04", status=2)[1]

    # An age counts from the present, and not from the store's last change.
    clock = WallClock(store.path.parent)
    clock.set_offset(2 * 3600)
    for name, value in clock.env.items():
        monkeypatch.setenv(name, value)
    assert_same(extract(store, "--at", "an hour ago")[0], last.data, "an age")


def test_without_timekits_it_takes_the_points_of_the_rpcs(store, lab):
    alone = shutil.copy(binary("tt_check"), lab.folder)
    lab.cleanup.callback(os.unlink, alone)
    image = lab.folder / "out.img"
    command = alone, store.path, "--extract", "tt0", "-o", image, "--at"
    done = attempt(*command, "10 min ago", PATH=str(lab.folder))
    assert done.returncode == 2
    assert "Other forms need timekits, which cannot be run" in done.stderr
    run(*command, store.points[1].time, PATH=str(lab.folder))
    assert_same(image.read_bytes(), store.points[1].data, "the point")


def test_unusable_arguments(store, lab):
    link = lab.folder / "link"
    link.symlink_to(lab.folder / "nowhere")
    os.mkfifo(lab.folder / "fifo")
    new = lab.folder / "new"
    for args, words in [
        ([], "one FILE"),
        ([store.path, "--fix"], "'--fix' is not an option"),
        ([lab.folder / "missing"], "No such file"),
        ([lab.folder], "not a file"),
        ([lab.folder / "fifo"], "not a file"),
        ([lab.image("blank", 2)], "no time-travel store"),
        ([store.path, "--at", "now"], "need --extract"),
        ([store.path, "--extract", "tt0"], "needs -o"),
        ([store.path, "--extract", "tt0", "-o", store.path], "already exists"),
        ([store.path, "--extract", "tt0", "-o", link], "already exists"),
        ([store.path, "--extract", "tt0", "-o", new / "image"], "cannot be written"),
        ([store.path, "--extract", "tt9", "-o", new], "'tt9' names no volume"),
        ([store.path, "--extract", "tt0", "-o", new, "--at", "noon"], "not a point"),
        ([store.path, "--extract", "tt0", "-o", new, "--at", "seq:9999"], "in the future"),
    ]:
        assert words in tt_check(*args, status=2).stderr
    assert not new.exists()
    assert report(store, 0)["sound"]


@pytest.mark.parametrize("which", ["newer", "older"])
def test_one_damaged_copy_of_each_is_reported_and_loses_nothing(store, which):
    images.flip_bit(store.path, superblock.OFFSETS[1] + 100)
    store.damage_checkpoint(which)
    assert damaged_parts(report(store, 1)) == {"second_superblock", f"{which}_checkpoint"}
    assert_same(extract(store)[0], store.points[-1].data, "the present")


def test_damage_beyond_salvage(store):
    store.damage_checkpoint("newer")
    store.damage_checkpoint("older")
    assert damaged_parts(report(store, 1)) == {"newer_checkpoint", "older_checkpoint"}
    assert extract(store, "--salvage", status=1)[0] is None
    os.truncate(store.path, 100 * MIB)
    assert "full size" in report(store, 1)["not_loadable"]
    for offset in superblock.OFFSETS:
        images.flip_bit(store.path, offset + 100)
    assert damaged_parts(report(store, 1)) == {"first_superblock", "second_superblock"}


def test_damaged_pages_offline_and_online(store, base, lab):
    store.damage_page(1, 5)
    store.damage_page(0, 40)
    store.damage_page(0, 41)
    result = report(store, 1)
    assert damaged_parts(result) == {"contents"}
    # The first version of block 5 is a delta against the second.
    assert ranges(result) == {
        ("tt0", 5, 1, True),
        ("tt0", 5, 1, False),
        ("tt0", 40, 2, False),
        ("clone", 5, 1, True),
    }
    assert "tt0: lba 40, count 2, history" in tt_check(store.path, status=1).stdout
    image, message = extract(store, status=1)
    assert image is None
    assert "lba 5 of tt0 is damaged" in message
    expected = bytearray(store.points[-1].data)
    expected[5 * PAGE : 6 * PAGE] = bytes(PAGE)
    assert_same(extract(store, "--zero-damaged", status=1)[0], expected, "zeroed")

    target = lab.start()
    base.attach(target)
    assert "in use" in tt_check(store.path, status=2).stderr
    assert "warning" in tt_check(store.path, "--force", status=1).stderr
    assert target.call("tt_verify_status", name="tt0")["state"] == "idle"
    target.call("tt_verify_start", name="tt0")
    wait_until(lambda: target.call("tt_verify_status", name="clone")["state"] == "done", "the end")
    status = target.call("tt_verify_status", name="tt0")
    assert status["damage"] == result["damage"]
    assert status["checked_pages"] == status["total_pages"] == result["checked_pages"]


def test_a_verification_can_be_stopped_or_unloaded(lab):
    # At this pace it would take a minute.
    volume = Volume(lab, FileBase(lab), size_mib=64, background_mib_per_sec=1)
    volume.write(0, volume.blocks)
    volume.call("tt_verify_start")
    with refused("already being verified"):
        volume.call("tt_verify_start")
    volume.call("tt_verify_stop")
    wait_until(lambda: volume.call("tt_verify_status")["state"] == "stopped", "the stop")
    status = volume.call("tt_verify_status")
    assert status["checked_pages"] < status["total_pages"]
    volume.call("tt_verify_start")
    volume.call("bdev_tt_unload")
    assert json.loads(tt_check("--json", volume.base.path, status=0).stdout)["left_open_by"] == ""


def test_a_damaged_journal_is_salvaged(store, base, lab):
    store.damage_journal()
    kept = store.points[1]
    before = images.checksum(store.path)
    result = report(store, 1)
    assert damaged_parts(result) == {"journal"}
    assert result["salvaged_to"]["seq"] == kept.seq
    assert "--salvage" in extract(store, status=1)[1]
    assert_same(extract(store, "--salvage")[0], kept.data, "the image")

    target = lab.start()
    base.attach(target)
    assert bdev_names(target) == {base.name}
    with refused("tt_check", "salvage"):
        target.call("bdev_tt_load", base_bdev_name=base.name, read_only=True)
    assert target.call("bdev_tt_load", base_bdev_name=base.name, salvage=True) == ["tt0", "clone"]
    assert target.call("bdev_tt_get_stats", name="tt0")["salvaged_to"] == result["salvaged_to"]
    target.call("bdev_tt_view", name="view", source="tt0", at=store.points[0].at)
    with target.export("view").connect() as host:
        assert_same(host.read(0, host.blocks), store.points[0].data, "the view")
    with refused("salvaged"):
        target.call("tt_read", name="tt0", lba=0, count=1, at=store.points[-1].time)
    with refused("already loaded with salvage"):
        target.call("bdev_tt_load", base_bdev_name=base.name)
    config = target.call("framework_get_config", name="bdev")
    load = {"method": "bdev_tt_load", "params": {"base_bdev_name": base.name, "salvage": True}}
    assert load in config
    assert target.stop() == 0
    assert images.checksum(store.path) == before


def test_a_read_only_load_changes_nothing(volume):
    point = volume.overwrite()
    load = {"base_bdev_name": volume.base.name, "read_only": True}
    with refused("already loaded for writing"):
        volume.target.call("bdev_tt_load", **load)
    volume.unexport()
    volume.call("bdev_tt_unload")
    before = images.checksum(volume.base.path)
    assert volume.target.call("bdev_tt_load", **load) == [volume.name]
    assert volume.stats()["read_only"]
    volume.check(point)
    with refused("read-only"):
        volume.call("tt_snapshot_create", snapshot="new")
    with refused("read-only"):
        volume.call("bdev_tt_delete", destroy=True)
    volume.stop()
    assert images.checksum(volume.base.path) == before
