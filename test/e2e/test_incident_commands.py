# SPDX-License-Identifier: BSD-3-Clause
"""timekits timeline, recover, status and metrics, and --partial, on a real target."""

import mmap
import os
import pty
import random
import re
import signal
import subprocess
import time

import pytest

from harness.bases import FileBase
from harness.checks import refused, wait_until
from harness.disk_images import hashes, make, write_tree
from harness.lab import MIB
from harness.timekits import Timekits
from harness.volume import Volume
from spdk_timetravel.nvme_tcp import NvmeError

NO_TERMINAL = {"stdin": subprocess.DEVNULL}


def attack(volume):
    """Returns the point before it."""
    volume.model[:] = b"plain text, " * (16 * MIB // 12) + b"done"
    volume.host.write(0, bytes(volume.model))
    clean, known = volume.mark(), len(volume.entries("tt_get_alerts"))
    time.sleep(1.1)
    for lba in range(0, volume.blocks, 32):
        volume.host.read(lba, 32)
        volume.write(lba, 32)
    wait_until(lambda: len(volume.entries("tt_get_alerts")) > known, "an alert")
    volume.unexport()
    return clean


def start_at_prompt(timekits, *words):
    """Returns the process, once it has asked, and its keyboard."""
    keyboard, terminal = pty.openpty()
    timekits.volume.lab.cleanup.callback(os.close, keyboard)
    process = timekits.start("recover", "tt0", *words, stdin=terminal)
    os.close(terminal)
    asked = b""
    while b"[y/N]" not in asked:
        more = os.read(process.stderr.fileno(), 4096)
        assert more, asked
        asked += more
    return process, keyboard


def expire(volume, scratch_lba):
    """Until the window has passed every change so far. It may stop between any two of them."""
    last = volume.mark()
    while volume.stats()["oldest"]["seq"] <= last.seq:
        volume.write(scratch_lba, volume.blocks - scratch_lba)


def samples(text):
    return dict(line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))


def test_from_an_alert_to_a_rollback_and_its_undo_under_a_lock(lab):
    volume = Volume(lab, FileBase(lab), size_mib=16)
    timekits = Timekits(volume)
    assert "--to POINT" in timekits.error("recover", "tt0", "--yes")
    clean = attack(volume)
    wreck = volume.mark()
    volume.call("tt_lock", duration_sec=3 * 86400 - 60)

    chart = timekits.text("timeline", "tt0", "--step", "1s", "--plot", "chart.svg")
    rows = rf"=\n--- clean point of alert 1: {clean.at}\n.*{clean.at} .*#\n.*!!! alert 1"
    assert re.search(rows, chart, re.DOTALL), chart
    assert f"clean: {clean.at}" in (lab.folder / "chart.svg").read_text()
    steps = timekits.json("timeline", "tt0", "--step", "1h")["steps"]
    assert [step["read_then_overwritten_bytes"] for step in steps] == [16 * MIB]
    assert "Swap them" in timekits.error("timeline", "tt0", "--since", "now", "--until", "-1d")
    assert "is locked" in timekits.error("import", "tt0", lab.image("blank.img", 1))
    status = timekits.text("status")
    for words in "1 unacknowledged", f"Clean point: {clean.at}", "for another 2d 23h":
        assert words in status
    assert re.search(r'alerts\{volume="tt0".*kind="ransomware"\} 1\n', timekits.text("metrics"))

    shown, error = timekits.finish(timekits.start("recover", "tt0", **NO_TERMINAL), 1)
    assert "Blocks changed since then: 0-4095" in shown
    assert "no terminal" in error
    assert not timekits.json("recover", "tt0", "--dry-run")["rolled_back"]
    assert volume.mark().seq == wreck.seq

    assert f"recover tt0 --to {wreck.at}" in timekits.text("recover", "tt0", "--yes")
    assert volume.read_all_at("now") == clean.data
    assert "already rolled back" in timekits.finish(timekits.start("recover", "tt0", "-n"), 0)[1]
    assert volume.stats()["holds"] == []
    undone = timekits.json("recover", "tt0", "--to", wreck.at, "--yes", "--keep-hold")
    assert volume.read_all_at("now") == wreck.data
    assert undone["hold"] in timekits.text("status")

    attack(volume)
    assert timekits.json("recover", "tt0", "-n")["to"]["seq"] == clean.seq
    assert volume.stats()["holds"] == [undone["hold"]]


def test_only_a_yes_rolls_back_and_the_hold_ends_with_the_command(volume):
    timekits = Timekits(volume)
    first, second = volume.overwrite(), volume.overwrite()
    volume.unexport()

    process, _ = start_at_prompt(timekits, "--to", first.at)
    process.kill()
    process.communicate()
    assert "of a killed recover" in timekits.start("status").communicate()[0]

    for answer, code in (signal.SIGINT, 130), (signal.SIGHUP, 129), (b"\n", 1), (b"y\n", 0):
        assert volume.mark().seq == second.seq
        process, keyboard = start_at_prompt(timekits, "--to", first.at)
        assert len(volume.stats()["holds"]) == 1
        if isinstance(answer, bytes):
            os.write(keyboard, answer)
        else:
            process.send_signal(answer)
        timekits.finish(process, code)
        assert volume.stats()["holds"] == []
    assert volume.read_all_at("now") == first.data

    process, keyboard = start_at_prompt(timekits, "--to", second.at)
    volume.write(0, 1)
    os.write(keyboard, b"y\n")
    assert "still writing" in timekits.finish(process, 1)[1]


def test_a_flood_counts_as_writing_even_once_its_writes_fail(lab):
    volume = Volume(lab, FileBase(lab), size_mib=16)
    timekits = Timekits(volume)
    first = volume.overwrite()
    with pytest.raises(NvmeError):
        for _ in range(20):
            volume.overwrite()
    wait_until(lambda: volume.stats()["guard"]["always_random"], "the detector to judge the flood")
    wait_until(
        lambda: any(alert["kind"] == "store_filling" for alert in volume.entries("tt_get_alerts")),
        "the alert",
    )
    text = timekits.text("timeline", "tt0")
    assert "always look random" in text
    assert "store_filling" in text

    process = timekits.start("recover", "tt0", "--to", first.at, "--yes")
    while process.poll() is None:
        with pytest.raises(NvmeError):
            volume.write(0, 256)
        time.sleep(0.05)
    assert "still writing" in timekits.finish(process, 1)[1]
    assert volume.stats()["holds"] == []

    assert timekits.json("recover", "tt0", "--to", first.at, "--yes")["rolled_back"]
    volume.model[:] = first.data
    volume.write(0, 256)
    volume.check()


@pytest.mark.parametrize("kind", ["ext4", "NTFS", "FAT"])
def test_a_partial_point_gives_whole_files_or_none(lab, kind):
    contents = {name: random.Random(name).randbytes(40_960) for name in ("kept", "torn", "spared")}
    image = make(kind, lab.folder / "fs.img", write_tree(lab.folder / "tree", contents))
    data = image.read_bytes()
    image.unlink()
    options = {"min_retention_sec": 0, "detect": False, "block_size": 512}
    volume = Volume(lab, FileBase(lab), size_mib=32, **options)
    timekits = Timekits(volume)
    volume.host.write(0, data)
    clean = volume.mark()
    kept, torn = (data.index(contents[name][:512]) // 512 for name in ("kept", "torn"))
    volume.host.read(kept, 80)
    volume.write(kept, 80)
    # The guard keeps only what was read.
    volume.write((torn + 40) // 8 * 8, 8)
    expire(volume, len(data) // 512)
    volume.unexport()

    assert "--partial" in timekits.error("ls", "tt0", "--at", clean.at)
    partial = ("--at", clean.at, "--partial")
    listing, errors = timekits.finish(timekits.start("ls", "tt0", *partial), 1)
    assert re.findall(r"(\w+) \(INCOMPLETE\)", listing) == ["torn"]
    assert "PARTIAL" in errors
    printed, errors = timekits.finish(timekits.start("cat", "tt0", "/torn", *partial), 1)
    assert printed == ""
    assert "4 KiB of its 40 KiB has expired" in errors
    assert "/torn: it is incomplete" in timekits.error("restore", "tt0", "/", *partial, "-o", "out")
    whole = {name: digest for name, digest in hashes(lab.folder / "tree").items() if name != "torn"}
    assert hashes(lab.folder / "out") == whole

    error = timekits.error("recover", "tt0", "--to", clean.at, "--yes")
    assert "--partial" in error
    assert f"blocks {(torn + 40) // 8 * 8}-" in error
    text = timekits.text("recover", "tt0", "--to", clean.at, "--yes", "--partial")
    for words in "PARTIAL RECOVERY", "/torn: it is incomplete", "PARTIAL: rolled":
        assert words in text
    assert volume.read_at("now", kept, 80) == contents["kept"]

    volume.write(0, 8)
    expire(volume, len(data) // 512)
    assert "superblock has expired" in timekits.error("ls", "tt0", *partial)


def test_more_missing_ranges_than_a_reply_lists_are_all_found(lab):
    contents = {"large": random.Random(1).randbytes(9 * MIB)}
    image = make("ext4", lab.folder / "fs.img", write_tree(lab.folder / "tree", contents))
    data = image.read_bytes()
    volume = Volume(lab, FileBase(lab), size_mib=32, min_retention_sec=0, detect=False)
    volume.host.write(0, data)
    clean = volume.mark()
    lbas = {data[lba * 4096 : lba * 4096 + 64]: lba for lba in range(len(data) // 4096)}
    torn = [lbas[contents["large"][offset : offset + 64]] for offset in range(0, 9 * MIB, 8192)]
    for write in [volume.host.start_write(lba, b"x" * 4096) for lba in torn]:
        write.wait()
    expire(volume, len(data) // 4096)
    error = Timekits(volume).error("cat", "tt0", "/large", "--at", clean.at, "--partial")
    assert "4.5 MiB of its 9 MiB" in error


def test_metrics_cover_the_volumes_named_and_escape_their_names(volume):
    timekits, odd = Timekits(volume), 'a"} 1\\n\u202e'
    volume.target.call("bdev_tt_add_volume", name=odd, store="tt0", size_mib=1)
    store = volume.stats()["store_uuid"]
    own, escaped = (f'{{volume="{v}",store="{store}"}}' for v in ("tt0", 'a\\"} 1\\\\n\u202e'))
    assert samples(timekits.text("metrics"))[f"timetravel_time_until_full_seconds{own}"] == "+Inf"

    volume.overwrite()
    volume.call("tt_hold", tag="case 7")
    both = samples(timekits.text("metrics"))
    assert both[f"timetravel_space_live_bytes{escaped}"] == str(2 * MIB)
    assert both[f"timetravel_holds{own}"] == "1"
    assert both[f"timetravel_sanitizer_pending_pages{own}"] == "0"
    assert 0 < int(both[f"timetravel_time_until_full_seconds{own}"]) < 86400
    named = samples(timekits.text("metrics", "tt0", "tt0"))
    assert set(named) == {name for name in both if 'volume="tt0"' in name}
    assert "names no bdev" in timekits.error("metrics", "tt9")


def test_recover_does_not_need_the_first_page_to_be_sound(volume):
    clean = volume.overwrite()
    volume.overwrite()
    volume.unexport()
    with volume.base.path.open("r+b") as base, mmap.mmap(base.fileno(), 0) as image:
        image[image.find(clean.data[:4096])] ^= 1
    with refused():
        volume.read_at(clean.at, 0, 1)
    assert Timekits(volume).json("recover", "tt0", "--to", clean.at, "--yes")["rolled_back"]
    assert volume.read_at("now", 1, 1) == clean.data[4096:8192]
