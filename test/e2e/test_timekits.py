# SPDX-License-Identifier: BSD-3-Clause
"""scripts/timekits on a real target."""

import hashlib
import json
import os
import pty
import random
import shutil
import signal
import subprocess
import sys

import pytest

from harness.bases import FileBase
from harness.checks import assert_same, wait_until
from harness.lab import MIB
from harness.timekits import SCRIPT, Timekits
from harness.volume import Volume


@pytest.fixture
def timekits(volume):
    return Timekits(volume)


@pytest.fixture
def image(lab):
    path = lab.folder / "disk.raw"
    yield path
    path.unlink(missing_ok=True)


@pytest.fixture
def large(lab):
    """More than timekits copies in one call."""
    return Volume(lab, FileBase(lab, size_mib=1024), size_mib=40)


def allocated(path):
    return path.stat().st_blocks * 512


@pytest.mark.parametrize(("block_size", "page_size"), [(4096, 4096), (512, 16384)])
def test_a_full_export_plus_increments_equals_a_view_by_hash(lab, image, block_size, page_size):
    volume = Volume(lab, FileBase(lab), size_mib=8, block_size=block_size, page_size=page_size)
    timekits = Timekits(volume)
    points = []
    for day in range(5):
        if day == 2:
            volume.unexport()
            volume.call("bdev_tt_resize", size_mib=12)
            volume.model += bytes(4 * MIB)
            volume.blocks = len(volume.model) // block_size
        if day == 4:
            volume.rollback(points[1], 0, 4 * MIB // block_size, force=True)
        # One increment has more extents than one call copies.
        writes = 250 if (day, page_size) == (1, 4096) else 20
        for change in [volume.write] * writes + [volume.trim, volume.write_zeroes] * 10:
            change(volume.random.randrange(volume.blocks - 4), volume.random.randint(1, 4))
        volume.write((day + 1) * MIB // block_size, MIB // block_size)
        volume.trim(day * MIB // block_size, MIB // block_size)
        volume.call("tt_snapshot_create", snapshot=f"day{day}")
        points.append(volume.mark())
    volume.overwrite()

    for day, point in enumerate(points):
        since = ["--since", f"snap:day{day - 1}"] if day % 2 else ["--update"] if day else []
        done = timekits.json("export", "tt0", image, "--at", f"snap:day{day}", *since)
        view = volume.view(f"view{day}", f"snap:day{day}")
        digests = {
            hashlib.sha256(data).hexdigest()
            for data in (
                image.read_bytes(),
                view.read(0, done["size_bytes"] // block_size),
                point.data,
            )
        }
        assert len(digests) == 1, f"day {day}"
        pages = [point.data[at : at + 4096] for at in range(0, len(point.data), 4096)]
        assert allocated(image) <= 4096 * sum(map(any, pages)) + 64 * 1024


def test_an_update_writes_only_what_changed(volume, timekits, image):
    first = volume.overwrite()
    assert "2 MiB of data in 2 MiB" in timekits.text("export", "tt0", image)
    # Another volume takes a seq, so the image's point now goes by two.
    volume.target.call("bdev_tt_add_volume", name="other", store="tt0", size_mib=1)
    same = volume.mark()
    assert same.seq > first.seq
    volume.write(7, 2)
    volume.trim(100, 3)
    volume.host.write(200, bytes(4096))
    volume.model[volume.span(200, 1)] = bytes(4096)

    done = timekits.json("export", "tt0", image, "--since", same.at)
    assert (done["since_seq"], done["written_bytes"], done["zeroed_bytes"]) == (
        first.seq,
        8192,
        16384,
    )
    assert_same(image.read_bytes(), volume.model, "the image")
    assert "0 B written" in timekits.text("export", "tt0", image, "--update")


def test_an_export_replaces_nothing_unasked(volume, timekits, image):
    volume.overwrite()
    image.write_text("precious")
    assert "exists" in timekits.error("export", "tt0", image)
    assert "names no snapshot" in timekits.error("export", "tt0", image, "-f", "--at", "snap:no")
    assert image.read_text() == "precious"
    assert "in use as the bdev base0" in timekits.error("export", "tt0", volume.base.path, "-f")
    assert "not a regular file" in timekits.error("export", "tt0", ".", "--force")
    assert "cannot make a file" in timekits.error("export", "tt0", "missing/disk.raw")

    timekits.text("export", "tt0", image, "--force")
    assert_same(image.read_bytes(), volume.model, "the image")


def test_an_update_refuses_the_wrong_image(volume, timekits, image):
    first, second = volume.overwrite(), volume.overwrite()
    volume.target.call("bdev_tt_clone", name="twin", source="tt0")
    timekits.text("export", "tt0", image, "--at", second.at)
    volume.write(3, 1)
    copy, other = image.with_name("copy.raw"), image.with_name("other.raw")
    shutil.copy(image, copy)
    other.write_bytes(bytes(MIB))

    assert f"holds {second.at}" in timekits.error("export", "tt0", image, "--since", first.at)
    assert "another volume, tt0" in timekits.error("export", "twin", image, "--update")
    assert "cannot go back" in timekits.error("export", "tt0", image, "-u", "--at", first.at)
    assert "no receipt" in timekits.error("export", "tt0", copy, "--since", second.at)
    assert "cannot hold" in timekits.error("export", "tt0", other, "--since", second.at, "-f")
    assert "No such file" in timekits.error("export", "tt0", "missing.raw", "--update")
    assert_same(image.read_bytes(), second.data, "the image")
    image.write_bytes(first.data)
    assert "was changed" in timekits.error("export", "tt0", image, "--update", "--force")

    timekits.text("export", "tt0", copy, "--since", second.at, "--force")
    assert_same(copy.read_bytes(), volume.model, "the copy")


def test_only_a_snapshot_lets_an_update_outlast_the_window(volume, timekits, image):
    unnamed = image.with_name("unnamed.raw")
    volume.overwrite()
    timekits.text("export", "tt0", unnamed)
    volume.write(0, 9)
    volume.call("tt_snapshot_create", snapshot="kept")
    timekits.text("export", "tt0", image, "--at", "snap:kept")
    volume.write(5, 9)
    volume.call("bdev_tt_set_policy", min_retention_sec=0, history=False)
    volume.wait_for_expiry(volume.mark())

    assert "no longer keeps" in timekits.error("export", "tt0", unnamed, "--update")
    timekits.text("export", "tt0", image, "--update")
    assert_same(image.read_bytes(), volume.model, "the image")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_update_is_finished_by_the_next(large, image, number):
    timekits = Timekits(large)
    first = large.overwrite()
    timekits.text("export", "tt0", image)
    large.overwrite()
    process = timekits.signal_while_copying(number, "export", "tt0", image, "--update")
    if number == signal.SIGINT:
        assert "unusable until" in timekits.finish(process, 130)[1]
    else:
        process.communicate()
        status = json.loads(timekits.start("--json", "status").communicate()[0])
        assert sorted(status["abandoned_bdevs"]) == sorted(timekits.temporary_bdevs()) != []
    assert "mixture" in timekits.error("import", "tt0", image, "--force")

    # Now nothing differs from the point in the receipt, and yet most of the image is wrong.
    large.rollback_all(first, force=True)
    timekits.text("export", "tt0", image, "--update")
    assert_same(image.read_bytes(), first.data, "the image")


def test_an_interrupted_export_or_import_changes_nothing(large, image):
    timekits = Timekits(large)
    large.overwrite()
    data = random.Random(2).randbytes(40 * MIB)
    image.write_bytes(data)

    for command, number in ("export", signal.SIGTERM), ("import", signal.SIGINT):
        process = timekits.signal_while_copying(number, command, "tt0", image, "--force")
        assert "interrupted" in timekits.finish(process, 128 + number)[1]
    assert_same(image.read_bytes(), data, "the image")
    large.check()


@pytest.mark.parametrize(("block_size", "page_size"), [(4096, 4096), (512, 65536)])
def test_an_import_overwrites_all_stores_no_zeroes_and_can_be_undone(
    lab, image, block_size, page_size
):
    volume = Volume(lab, FileBase(lab), size_mib=8, block_size=block_size, page_size=page_size)
    timekits = Timekits(volume)
    before = volume.overwrite()
    with image.open("wb") as file:
        file.write(volume.random.randbytes(MIB) + bytes(MIB))
        file.seek(5 * MIB)
        file.write(volume.random.randbytes(512))

    assert "is exported" in timekits.error("import", "tt0", image)
    volume.check()
    done = timekits.json("import", "tt0", image, "--force")
    volume.model[:] = image.read_bytes().ljust(8 * MIB, b"\0")
    volume.check()
    assert done["written_bytes"] == MIB + page_size
    wait_until(lambda: volume.stats()["space"]["live_bytes"] == MIB + page_size, "the space")

    volume.kill()
    volume.start()
    volume.check()
    assert volume.stats()["volumes"] == ["tt0"]
    volume.call("tt_rollback_all", to=f"seq:{done['undo']['seq']}", force=True)
    assert_same(volume.host.read(0, volume.blocks), before.data, "the volume")


def test_a_huge_sparse_image_goes_in_and_out_at_the_cost_of_its_data(volume, timekits, lab, image):
    size_mib = 1 << 20
    volume.target.call("bdev_tt_add_volume", name="huge", store="tt0", size_mib=size_mib)
    source = lab.image("huge.raw", size_mib)
    with source.open("r+b") as file:
        file.seek(-3, os.SEEK_END)
        file.write(b"end")

    undo = f"To undo: rpc.py -s {volume.target.socket_path} tt_rollback_all huge --to seq:"
    assert undo in timekits.text("import", "huge", source)
    assert "4 KiB of data in 1 TiB" in timekits.text("export", "huge", image)
    assert allocated(image) < MIB
    with image.open("rb") as file:
        file.seek(size_mib * MIB - 4)
        assert file.read() == b"\0end"


def test_an_import_explains_what_it_cannot_take(volume, timekits, image):
    before = volume.overwrite()
    volume.unexport()
    for size, reason in (0, "is empty"), (1000, "multiple of 512"), (2 * MIB + 512, "--size-mib 3"):
        image.write_bytes(b"x" * size)
        assert reason in timekits.error("import", "tt0", image)
    os.mkfifo(image.with_name("pipe"))
    assert "not a regular file" in timekits.error("import", "tt0", "pipe")
    assert "No such file" in timekits.error("import", "tt0", "missing.raw")
    assert "names no bdev" in timekits.error("import", "tt9", image)
    assert "valid UTF-8" in timekits.error("import", b"\xff", image)
    image.write_bytes(b"x" * 4096)
    volume.call("tt_range_set_attr", lba=8, count=1, immutable=True)
    assert "immutable" in timekits.error("import", "tt0", image)
    assert_same(volume.read_all_at("now"), before.data, "the volume")


def test_an_import_that_does_not_fit_changes_nothing_and_gives_the_space_back(lab, image):
    volume = Volume(lab, FileBase(lab), size_mib=256)
    volume.write(0, 8)
    with image.open("wb") as file:
        file.writelines([b"x" * MIB] * 256)

    errors = Timekits(volume).error("import", "tt0", image, "--force")
    assert "has up to 256 MiB of data" in errors
    assert "has no room" in errors
    wait_until(lambda: not volume.stats()["background_work"], "the space")
    volume.write(8, 2048)
    assert_same(volume.host.read(0, 4096), volume.model[: 16 * MIB], "the volume")


def test_an_import_warns_of_a_table_for_another_block_size(volume, timekits, image):
    image.write_bytes((bytes(512) + b"EFI PART").ljust(MIB, b"\0"))
    _, errors = timekits.finish(timekits.start("import", "tt0", image), 0)
    assert "(GPT) made for blocks of 512 bytes" in errors

    volume.target.call("bdev_tt_add_volume", name="tt1", store="tt0", size_mib=1, block_size=512)
    assert timekits.json("import", "tt1", image)["warnings"] == []


def test_a_terminal_gets_a_progress_bar(volume, timekits, image):
    volume.overwrite()
    screen, terminal = pty.openpty()
    timekits.finish(timekits.start("export", "tt0", image, stderr=terminal), 0)
    shown = os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert b"Exporting [" in shown
    assert b"% of 2 MiB" in shown


def test_status_shows_window_space_and_outlook(volume, timekits):
    assert "not in sight" in timekits.text("status")
    volume.overwrite()
    newest = volume.overwrite()
    volume.view("before", "now")
    volume.call("tt_snapshot_create", snapshot="one")

    [store] = timekits.json("status", "tt0")["stores"]
    [row] = store["volumes"]
    assert (row["name"], row["snapshots"], row["views"]) == ("tt0", 1, ["before"])
    assert store["oldest"]["seq"] < newest.seq <= store["newest"]["seq"]
    room = store["space"]["total_bytes"] - 4 * MIB
    assert store["forecast"]["seconds_until_full"] == pytest.approx(room / (4 * MIB / 60))
    text = timekits.text("status")
    for words in "2 MiB live, 2 MiB history", "at least 3d", "at the earliest":
        assert words in text
    assert "names no bdev" in timekits.error("status", "tt9")


def test_snapshots_draws_the_tree_and_no_name_reaches_the_terminal_raw(volume, timekits):
    target, odd = volume.target, "odd\u202e"
    volume.overwrite()
    volume.call("tt_snapshot_create", snapshot="golden")
    volume.overwrite()
    target.call("bdev_tt_clone", name="vm1", source="tt0", at="snap:golden")
    target.call("tt_snapshot_create", name="vm1", snapshot=odd)
    target.call("bdev_tt_clone", name="vm2", source="vm1", at=f"snap:{odd}")

    lines = timekits.text("snapshots", "--space").splitlines()
    tree = ["tt0", "`- snap:golden", "   `- vm1 (clone)", r"      `- snap:odd\u202e"]
    tree.append("         `- vm2 (clone)")
    assert [line[: lines[0].index("SEQ")].rstrip() for line in lines[1:]] == tree
    assert lines[0].endswith("FREES AT MOST")
    assert lines[2].endswith("B")
    assert [v["name"] for v in timekits.json("snapshots", "vm1")["volumes"]] == ["vm1", "vm2"]
    assert "\x1b" not in timekits.error("import", "tt0", "\x1b[2J")


def test_a_missing_target_is_explained(tmp_path):
    command = [sys.executable, SCRIPT, "-s", tmp_path / "no.sock", "status"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "there is no such socket" in done.stderr
