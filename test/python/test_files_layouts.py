# SPDX-License-Identifier: BSD-3-Clause
"""The parts of reading a guest's layout that need no target and no VM."""

import ctypes
import os
import pty
import random
import select
import subprocess
import sys

import pytest

from harness.disk_images import ImageSource, make, opaque, partitioned, write_tree
from harness.image_files import open_image, read
from harness.lab import ROOT
from spdk_timetravel.timekits.bisection import Bisection, Verdict
from spdk_timetravel.timekits.errors import Failure
from spdk_timetravel.timekits.extents import Extents
from spdk_timetravel.timekits.filesystems.choice import Chooser
from spdk_timetravel.timekits.filesystems.disk import Disk
from spdk_timetravel.timekits.filesystems.sandbox import libguestfs
from spdk_timetravel.timekits.filesystems.sandbox.appliance import Appliance
from spdk_timetravel.timekits.filesystems.sandbox.devices import translate
from spdk_timetravel.timekits.filesystems.sandbox.keys import KeyFile, Keys
from spdk_timetravel.timekits.filesystems.survey import Survey

UUID = "0a0a0a0a-0000-4000-8000-00000000000b"


def disk_with(folder, fstab):
    """The first partition has a backup of the second, which is the root."""
    root = write_tree(folder / "root", {"etc/fstab": b"LABEL=root / ext4 ro\n" + fstab})
    data = write_tree(folder / "data", {"file": b"data"})
    parts = [
        make("ext4", folder / "1", root, size_mib=2),
        make("ext4", folder / "2", root, "-L", "root", size_mib=2),
        make("ext4", folder / "3", data, "-L", "my data", "-U", UUID, size_mib=2),
    ]
    return partitioned(folder / "disk.img", "gpt", [(part, "linux") for part in parts])


@pytest.mark.parametrize(
    "line",
    [
        f"UUID={UUID} /data ext4 defaults 0 2",
        f'  UUID="{UUID.upper()}"\t//data/\text4\r\n',
        f"/dev/disk/by-uuid/{UUID} /data auto nofail,noauto",
        r"LABEL=my\040data /data",
        r"/dev/disk/by-label/my\x20data /data ext4 ro",
        "/dev/vda3 /data ext4 ro",
        "/dev/nvme0n1p3 /data ext4 ro",
        "/a /b none bind\n/b /a none bind\n\udcff\0 x\nLABEL=my\\040data /data ext4 ro",
    ],
)
def test_the_ways_in_which_fstab_names_a_device(tmp_path, line):
    fs = open_image(disk_with(tmp_path, line.encode(errors="surrogateescape")))
    assert (fs.partition.number, read(fs, "/data/file")) == (2, b"data")


def test_another_disks_partition_is_not_taken_for_this_ones(tmp_path):
    fs = open_image(disk_with(tmp_path, b"/dev/sdb3 /etc ext4 ro\n/dev/sdb3 /lost+found ext4 ro"))
    with pytest.raises(Failure, match="mounts /dev/sdb3 here, which is not on this volume"):
        read(fs, "/lost+found/file")


@pytest.mark.parametrize("kind", ["XFS", "Btrfs", "LUKS", "BitLocker"])
def test_the_absence_of_libguestfs_is_explained(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(libguestfs.ctypes, "CDLL", lambda _: ctypes.PyDLL("libabsent.so.0"))
    libguestfs.library.cache_clear()
    survey = Survey(Disk(ImageSource(opaque(kind, tmp_path / "disk.img"))), Appliance(Keys()))
    with pytest.raises(Failure, match=rf"\({kind}, 2 MiB\): it needs libguestfs.* libguestfs-xfs"):
        Chooser().files(survey)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["", "\n", "\r\n"])
def test_a_key_file_as_editors_save_it(tmp_path, encoding, ending):
    content = f" pässword {ending}".encode(encoding)
    (tmp_path / "key").write_bytes(content)
    tried = list(Keys([KeyFile(tmp_path / "key")]).to_try("a volume"))
    assert (tried[0], tried[-1]) == (" pässword ".encode(), content)


def test_a_key_file_that_is_empty_or_endless_is_refused(tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "endless").symlink_to("/dev/zero")
    for name, reason in ("empty", "is empty"), ("endless", "larger than"):
        with pytest.raises(Failure, match=reason):
            KeyFile(tmp_path / name)


def test_changed_blocks_are_followed_through_device_mapper():
    tables = {
        "254:0": ["0 100 linear 8:0 1000"],
        "254:1": ["0 90 crypt aes-xts-plain64 :64:logon:key 0 254:0 10 1 sector_size:4096"],
        "254:2": ["0 10 linear 254:1 50", "10 5 zero ", "15 20 linear 254:1 0"],
        "254:3": ["0 10 thin 254:2 1"],
    }
    changed = Extents([(0, 1012 * 512), (1069 * 512, 5 * 512)])
    assert list(translate(changed, "254:2", tables)) == [(9 * 512, 512), (15 * 512, 1024)]
    assert translate(changed, "254:3", tables) is None


@pytest.mark.parametrize("seed", range(200))
def test_bisection_finds_the_last_good_point_in_few_tries(seed):
    chance = random.Random(seed)
    created = chance.choice([0, chance.randrange(10**6)])
    first_good = created + chance.choice([0, 20])
    last_good = first_good + chance.randrange(100, 1000)
    newest = last_good + chance.randrange(1, 1000)
    start = chance.randrange(first_good + 50, newest)
    skipped = range(start, min(newest, start + chance.choice([0, 0, 3])))

    def verdict(seq):
        if seq < created or seq in skipped:
            return Verdict.ABSENT if seq < created else Verdict.SKIPPED
        return Verdict.GOOD if first_good <= seq <= last_good else Verdict.BAD

    search = Bisection(lambda low, high: (low + high) // 2 if high - low > 1 else None, verdict)
    search.attempt(newest)
    search.attempt(0)
    search.find_good()
    search.narrow()
    assert search.last_good == max(s for s in range(first_good, last_good + 1) if s not in skipped)
    assert search.undecided == list(range(search.last_good + 1, search.first_bad))
    assert len(search.verdicts) <= 3 * newest.bit_length()


def test_a_passphrase_is_asked_for_three_times_and_not_echoed():
    script = (
        "from spdk_timetravel.timekits.filesystems.sandbox.keys import Keys\n"
        "keys = Keys(may_ask=True)\n"
        "keys.require('tt0')\n"
        "print([len(key) for key in keys.to_try('tt0')])"
    )
    ours, theirs = pty.openpty()
    command = ["setsid", "--ctty", sys.executable, "-c", script]
    with subprocess.Popen(command, cwd=ROOT / "rpc", stdin=theirs, stdout=subprocess.PIPE) as asker:
        shown = b""
        for number in 1, 2, 3:
            while shown.count(b"Passphrase for tt0") < number:
                assert select.select([ours], [], [], 60)[0]
                shown += os.read(ours, 1000)
            os.write(ours, b"secret" * number + b"\n")
        assert asker.communicate()[0] == b"[6, 12, 18]\n"
    os.close(ours)
    os.close(theirs)
    assert b"secret" not in shown
