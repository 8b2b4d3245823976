# SPDX-License-Identifier: BSD-3-Clause
"""A Linux guest encrypts its files and floods its disk, and a responder gets them back."""

import shutil
import tarfile
from pathlib import Path

import pytest

from harness.bases import FileBase
from harness.disk_images import hashes
from harness.guest import Guest
from harness.guest_kernel import GuestKernel
from harness.lab import MIB, ROOT, Lab
from harness.programs import find
from harness.timekits import Timekits
from harness.volume import Volume

FLOOD_BYTES = 16 * MIB
# Without the dropped caches, the attack would read nothing from the disk.
PREPARE = """
    mkfs.ext4 -q /dev/nvme0n1 >/dev/null
    mount -t ext4 /dev/nvme0n1 /mnt
    cp -r /originals /mnt/home
    sync
    echo 3 >/proc/sys/vm/drop_caches
    encrypt() { openssl enc -aes-128-ctr -K $(printf %032x 7) -iv $(printf %032x $RANDOM) -in $1; }
"""
IN_PLACE = """
    for file in /mnt/home/*; do
        encrypt $file >/tmp/cipher
        dd if=/tmp/cipher of=$file bs=1M conv=notrunc 2>/dev/null
    done
    sync
    echo 3 >/proc/sys/vm/drop_caches
"""
BY_COPY = """
    for file in /mnt/home/*; do
        encrypt $file >$file.locked
        rm $file
    done
    sync
    fstrim /mnt
"""
# As with the discard option: the originals are trimmed while the copies are still in the cache.
BY_COPY_WRITTEN_LAST = """
    for file in /mnt/home/*; do
        encrypt $file >$file.locked
    done
    for file in /mnt/home/*.locked; do
        rm ${file%.locked}
    done
    sync /mnt/home
    fstrim /mnt
    sleep 2
    sync
"""
# Each pass is shifted by a block. Pages that repeat their last version would be packed away.
FLOOD = """
    head -c 8388608 /dev/urandom >/tmp/noise
    pass=0
    while dd if=/tmp/noise of=$target bs=1M seek=$((pass * 4096)) oflag=direct,seek_bytes \\
            conv=notrunc 2>/dev/null; do
        pass=$((pass + 1))
        test $pass -lt 100
    done
"""
USE = """
    mount -t ext4 /dev/nvme0n1 /mnt
    (cd /mnt/home && sha256sum *)
    cp /bin/busybox /mnt/written-afterwards
    umount /mnt
    e2fsck -f -n /dev/nvme0n1 >/tmp/report 2>&1 || { cat /tmp/report; exit 1; }
"""


def gather_real_files(folder: Path) -> int:
    """Returns their size."""
    folder.mkdir()
    for path in ("/usr/bin/python3", find("busybox"), find("bash"), *ROOT.glob("docs/t*.md")):
        shutil.copy(path, folder)
    for part in ("module", "rpc", "test"):
        with tarfile.open(folder / f"{part}.tar", "w") as archive:
            archive.add(ROOT / part, part)
    return sum(path.stat().st_size for path in folder.iterdir())


def leave_room_for(volume: Volume, room: int) -> None:
    """Another machine's disk takes the rest of the store, since an emulated guest floods slowly."""
    size_mib = (volume.stats()["space"]["free_bytes"] - room) // MIB
    volume.target.call("bdev_tt_add_volume", name="other", store=volume.name, size_mib=size_mib)
    with volume.target.export("other").connect() as disk:
        disk.write(0, volume.random.randbytes(size_mib * MIB))


@pytest.mark.parametrize(
    ("attack", "flooded", "reason"),
    [
        pytest.param(IN_PLACE + BY_COPY, "/mnt/flood", "overwritten soon after", id="in place"),
        pytest.param(BY_COPY_WRITTEN_LAST, "/dev/nvme0n1", "later trimmed", id="by copy"),
    ],
)
def test_every_file_comes_back_from_a_flooded_store(
    lab: Lab, kernel: GuestKernel, attack: str, flooded: str, reason: str
) -> None:
    guest = Guest(kernel, lab.folder, programs=["mkfs.ext4", "e2fsck", "openssl"])
    size = gather_real_files(guest.root / "originals")
    assert size > 10 * MIB, "too little for an alert"
    originals = hashes(guest.root / "originals")
    volume = Volume(lab, FileBase(lab), size_mib=128)
    # For the files, and for two encrypted versions of them.
    leave_room_for(volume, 3 * size + FLOOD_BYTES)
    timekits = Timekits(volume)
    disk = volume.target.export(volume.name)
    guest.run(f"{PREPARE}{attack}target={flooded}{FLOOD}", disk)
    volume.target.unexport(volume.name)
    shutil.rmtree(guest.root / "originals")
    # Not the statistics: packing goes on after the guest has gone, and may make room.
    assert "is full" in volume.target.log()

    assert "--- clean point" in (chart := timekits.text("timeline", "tt0")), chart
    [alert] = [each for each in volume.entries("tt_get_alerts") if each["kind"] == "ransomware"]
    assert reason in alert["reason"]
    clean = f"seq:{alert['clean']['seq']}"
    timekits.text("restore", "tt0", "/home", "--at", clean, "-o", "rescued")
    assert hashes(lab.folder / "rescued/home") == originals

    outcome = timekits.json("recover", "tt0", "--yes")
    assert (outcome["to"]["seq"], outcome["partial"]) == (alert["clean"]["seq"], False)
    lost = {each["path"] for each in outcome["changes"] if each["change"] == "deleted"}
    assert lost >= {f"/home/{name}" for name in originals}
    assert volume.stats()["holds"] == []
    printed = guest.run(USE, volume.target.export(volume.name))
    assert {name: digest for digest, name in map(str.split, printed.splitlines())} == originals
