# SPDX-License-Identifier: BSD-3-Clause
"""A Linux guest mounts clones of instants in the middle of its own writes."""

from harness.bases import FileBase
from harness.guest import Guest
from harness.lab import Lab
from harness.volume import Volume

FILES = 60
# A file gets its final name, its hash, only once it is safe. So at any instant, each name is true.
WRITE = f"""
    mount -t ext4 /dev/nvme0n1 /mnt
    mkdir /mnt/done
    for i in $(seq {FILES}); do
        dd if=/dev/urandom of=/mnt/new bs=3000 count=$i conv=fsync 2>/dev/null
        mv /mnt/new /mnt/done/$(sha256sum </mnt/new | cut -c -64)
    done
"""
CHECK = """
    mount -t ext4 /dev/{disk} /mnt
    dmesg | grep 'EXT4-fs ({disk}): recovery complete' >/dev/null
    for name in $(ls /mnt/done); do
        echo "$name  /mnt/done/$name"
    done | sha256sum -c | wc -l
    cp /bin/busybox /mnt/written-to-the-clone
    umount /mnt
    e2fsck -f -n /dev/{disk} >/tmp/report 2>&1 || {{ cat /tmp/report; exit 1; }}
"""


def test_ext4_replays_its_journal_on_a_clone(lab: Lab, guest: Guest) -> None:
    volume = Volume(lab, FileBase(lab), size_mib=64)
    target = volume.target
    disk = target.export(volume.name)
    guest.run("mkfs.ext4 -q -E lazy_itable_init=0 /dev/nvme0n1" + WRITE, disk)
    changes = volume.entries("tt_time_query_all")

    # Each file takes at least three writes. Neighbours stop at different stages of a commit.
    instants = [changes[-back]["seq"] for back in (2 * FILES, FILES + 2, FILES + 1, FILES)]
    for number, seq in enumerate(instants):
        target.call("bdev_tt_clone", name=f"clone{number}", source=volume.name, at=f"seq:{seq}")
    clones = [target.export(f"clone{number}") for number in range(len(instants))]
    script = "".join(CHECK.format(disk=f"nvme{number}n1") for number in range(len(clones)))
    counts = [int(line) for line in guest.run(script, *clones).split()]

    assert len(counts) == len(clones)
    assert counts == sorted(counts)
    assert 0 < counts[0] < counts[-1] < FILES
    assert volume.entries("tt_time_query_all") == changes
