# SPDX-License-Identifier: BSD-3-Clause
"""timekits ls, cat, restore, log and changes, on a real target."""

import json
import os
import pty
import random
import shutil
import signal

import pytest

from harness.disk_images import (
    SAMPLE,
    debugfs,
    hashes,
    make,
    mtools,
    partitioned,
    write_tree,
)
from harness.image_guest import Guest
from harness.lab import MIB


@pytest.fixture
def tree(lab):
    yield write_tree(lab.folder / "tree", SAMPLE)
    shutil.rmtree(lab.folder / "tree")


def test_files_are_found_and_restored_after_an_attack(lab, tree):
    guest = Guest(lab, make("ext4", lab.folder / "fs.img", tree))
    timekits, clean = guest.timekits, guest.point()
    victim = "/Документы/año/résumé.txt"
    debugfs(guest.image, *(f"zap_block -f {victim} -p 0x58 {block}" for block in (0, 1)))
    guest.flush()
    debugfs(guest.image, f"write {tree}/readme.txt RANSOM", f"rm {victim}")
    guest.flush()

    assert timekits.text("changes", "tt0", "--since", clean).splitlines() == [
        "CHANGE   SIZE     PATH",
        "added    6 B      /RANSOM",
        f"deleted  4.9 KiB  {victim}",
        f"From {clean} to {guest.point()}: 1 added, 1 deleted.",
    ]
    since_creation = timekits.json("changes", "tt0", "/RANSOM", "--since", "-1h")["changes"]
    assert [(each["change"], each["path"]) for each in since_creation] == [("added", "/RANSOM")]
    assert f"timekits log tt0 '{victim}'" in timekits.error("cat", "tt0", victim)
    # The two writes that encrypted it are one version.
    assert guest.history(victim) == [
        ("deleted", None),
        ("changed", b"X" * 5000),
        ("created", SAMPLE[victim[1:]]),
    ]
    listed = timekits.json("ls", "tt0", "-R", "--at", clean)["entries"]
    sizes = {each["path"][1:]: each["size_bytes"] for each in listed if each["type"] == "file"}
    assert sizes == {name: len(data) for name, data in SAMPLE.items()}

    # Not even a destroyed superblock matters to the past.
    guest.volume.host.write(0, b"X" * 4096)
    assert "try an earlier point" in timekits.error("ls", "tt0")
    assert timekits.json("changes", "tt0", "--since", clean)["counts"]["deleted"] > len(SAMPLE)
    restore = ("restore", "tt0", "/", "--at", clean, "-o", "out")
    assert timekits.json(*restore)["files"] == len(SAMPLE)
    assert hashes(lab.folder / "out") == hashes(tree)
    output, errors = timekits.finish(timekits.start("--json", *restore), 1)
    assert len(json.loads(output)["errors"]) == errors.count("--force") == len(SAMPLE)


def test_log_goes_past_a_crash_and_into_snapshots(lab, tree):
    guest = Guest(lab, make("FAT", lab.folder / "fs.img", tree), block_size=512)
    volume, source = guest.volume, lab.folder / "source"

    def save(content):
        source.write_bytes(content)
        mtools("mcopy", guest.image, "-o", source, "::readme.txt")
        guest.flush()

    volume.call("tt_snapshot_create", snapshot="first")
    save(b"second")
    volume.kill()
    volume.start()
    save(b"the third")
    contents = [content for _, content in guest.history("README.TXT")]
    # A point between the writes of one save has the new size and the old data.
    whole = [b"the third", b"second", b"hello\n"]
    assert [content for content in contents if content in whole] == whole
    page = guest.timekits.json("log", "tt0", "readme.txt", "-n", "1")
    assert guest.cat("readme.txt", f"seq:{page['next_seq']}") == contents[1]

    volume.call("bdev_tt_set_policy", min_retention_sec=0, history=False)
    volume.wait_for_expiry(volume.mark())
    assert guest.history("readme.txt") == [("changed", b"the third"), ("oldest", b"hello\n")]
    assert "oldest" in guest.timekits.error("changes", "tt0", "--since", "-1h")
    assert "at any point" in guest.timekits.error("log", "tt0", "never")


def test_an_interrupted_restore_leaves_no_partial_file_and_no_view(lab):
    tree = write_tree(lab.folder / "tree", {"large": random.Random(1).randbytes(20 * MIB)})
    timekits = Guest(lab, make("ext4", lab.folder / "fs.img", tree, size_mib=32)).timekits
    shutil.rmtree(tree)
    process = timekits.signal_while_copying(signal.SIGTERM, "restore", "tt0", "large", "-o", "out")
    assert "interrupted" in timekits.finish(process, 128 + signal.SIGTERM)[1]
    assert os.listdir(lab.folder / "out") == []


def test_partitions_journals_and_terminals(lab):
    name, content = "\x1b]0;owned\x07", b"\x1b[2J\xff\n".ljust(4096, b"a")
    tree = write_tree(lab.folder / "tree", {name: content, "file": b"0" * 4096})
    parts = [make(kind, lab.folder / kind, tree, size_mib=8) for kind in ("NTFS", "ext4")]
    block = debugfs(parts[1], "bmap file 0").split()[-1]
    (tree / "block").write_bytes(b"1" * 4096)
    debugfs(parts[1], "jo", f"jw -b {block} {tree}/block", "jc")
    disk = partitioned(lab.folder / "disk.img", "gpt", [(part, "linux") for part in parts], 4096)
    for part in parts:
        part.unlink()
    timekits = Guest(lab, disk).timekits

    assert "--partition NUMBER. There are partition 1 (NTFS, 8 MiB)" in timekits.error("ls", "tt0")
    output, errors = timekits.finish(timekits.start("cat", "tt0", "file", "-p", "2"), 0)
    assert output == "1" * 4096
    assert "unreplayed journal" in errors
    assert "bdev_tt_clone" in errors
    assert r"\x1b]0;owned\x07" in timekits.text("ls", "tt0", "-p", "1")

    with (lab.folder / "copy").open("wb") as copy:
        timekits.finish(timekits.start("cat", "tt0", name, "-p", "1", stdout=copy), 0)
    assert (lab.folder / "copy").read_bytes() == content
    ours, theirs = pty.openpty()
    lab.cleanup.callback(os.close, ours)
    lab.cleanup.callback(os.close, theirs)
    timekits.finish(timekits.start("cat", "tt0", name, "-p", "1", stdout=theirs), 0)
    assert os.read(ours, 20).startswith(b"\\x1b[2J\\xff\r\naaa")
