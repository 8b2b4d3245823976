# SPDX-License-Identifier: BSD-3-Clause
"""A running Linux guest sees its disk grow."""

from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from harness.bases import FileBase
from harness.guest import Guest
from harness.guest_kernel import GuestKernel
from harness.lab import MIB, Lab
from harness.volume import Volume

# Nothing rescans the disk: the guest must hear of the new size from the target.
GROW = """
    before=$(blockdev --getsize64 /dev/nvme0n1)
    mkfs.ext4 -q /dev/nvme0n1 $((before / 1024))k >/dev/null
    mount -t ext4 /dev/nvme0n1 /mnt
    for _ in $(seq 600); do
        [ $(blockdev --getsize64 /dev/nvme0n1) = $before ] || break
        sleep 0.1
    done
    resize2fs /dev/nvme0n1 >/dev/null 2>&1
    dd if=/dev/zero of=/mnt/larger-than-the-old-disk bs=1M count=20 conv=fsync 2>/dev/null
    umount /mnt
    e2fsck -f -n /dev/nvme0n1 >/dev/null 2>&1
    echo $before $(blockdev --getsize64 /dev/nvme0n1)
"""


def test_a_mounted_file_system_grows(lab: Lab, kernel: GuestKernel, tmp_path: Path) -> None:
    guest = Guest(kernel, tmp_path, programs=["mkfs.ext4", "e2fsck", "resize2fs"])
    volume = Volume(lab, FileBase(lab), size_mib=16)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(guest.run, GROW, volume.target.export(volume.name))
        # With its size given, mkfs makes the same file system whenever the resize lands.
        # An emulated guest can take longer to boot than wait_until() allows, and has its own limit.
        while not (running.done() or volume.stats()["versions"]):
            wait([running], timeout=0.05)
        volume.call("bdev_tt_resize", size_mib=64)
    assert running.result().split() == [str(16 * MIB), str(64 * MIB)]
