# SPDX-License-Identifier: BSD-3-Clause
"""What ext4's journal costs on a volume, whose every point is crash-consistent without one."""

from collections.abc import Iterator

from bench.report import Sample
from harness.bases import FileBase
from harness.guest import Guest
from harness.guest_kernel import GuestKernel
from harness.lab import MIB, Lab
from harness.network import keep_only_loopback
from harness.volume import Volume

# mkfs's and mount's options.
MODES = {
    "data=journal": ("", "-o data=journal"),
    "data=ordered": ("", "-o data=ordered"),
    "no journal": ("-O ^has_journal", ""),
}
# 200 files are made, and then each has a block replaced, all with fsync.
WORK = """
    mount -t ext4 {options} /dev/nvme0n1 /mnt
    for i in $(seq 200); do
        dd if=/dev/urandom of=/mnt/$i bs=16k count=1 conv=fsync 2>/dev/null
    done
    for i in $(seq 200); do
        dd if=/dev/urandom of=/mnt/$i bs=4k count=1 conv=notrunc,fsync 2>/dev/null
    done
    umount /mnt
"""


def measure(lab: Lab, rounds: int) -> Iterator[Sample]:
    guest = Guest(GuestKernel(), lab.folder, programs=["mkfs.ext4"])
    keep_only_loopback()
    for number in range(rounds):
        for mode, (features, options) in MODES.items():
            base = FileBase(lab, name=f"base {number} {mode}")
            volume = Volume(lab, base, size_mib=64, delta=False)
            disk = volume.target.export(volume.name)
            eager = "-b 4096 -E lazy_itable_init=0,lazy_journal_init=0"
            guest.run(f"mkfs.ext4 -q {eager} {features} /dev/nvme0n1", disk)
            before = volume.stats()["writes"]
            guest.run(WORK.format(options=options), disk)
            after = volume.stats()["writes"]
            volume.stop()
            for whose in ("host", "base"):
                written = (after[f"{whose}_bytes"] - before[f"{whose}_bytes"]) / MIB
                yield Sample(f"ext4, {mode}: {whose} writes", written, "MiB")
