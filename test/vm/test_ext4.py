# SPDX-License-Identifier: BSD-3-Clause
"""A Linux guest destroys its ext4 file system, and gets it back."""

from harness.bases import FileBase
from harness.disk_images import hashes as hashes_of
from harness.guest import Guest
from harness.lab import Lab
from harness.timekits import Timekits
from harness.volume import Volume

FILES = 41
MAKE_FILES = """
    mkfs.ext4 -q /dev/nvme0n1 >/dev/null
    mount -t ext4 /dev/nvme0n1 /mnt
    mkdir /mnt/documents
    for i in $(seq 40); do
        head -c $((i * i * 300 + 1)) /dev/urandom >/mnt/documents/$i
    done
    cp /bin/busybox /mnt/program
"""
PRINT_HASHES = """
    find /mnt -type f | sort | xargs sha256sum
"""
UNMOUNT = """
    umount /mnt
"""
# Each way to lose a file: overwritten in place, deleted and trimmed, and the metadata wiped.
DESTROY = """
    mount -t ext4 /dev/nvme0n1 /mnt
    shred -n 1 /mnt/program /mnt/documents/1*
    sync
    rm -r /mnt/documents
    sync
    fstrim /mnt
    umount /mnt
    dd if=/dev/zero of=/dev/nvme0n1 bs=1M count=2 conv=fsync 2>/dev/null
    if mount -t ext4 /dev/nvme0n1 /mnt 2>/dev/null; then exit 1; fi
"""
MOUNT = """
    mount -t ext4 /dev/nvme0n1 /mnt
"""
# Its exit status is 0 only if it found nothing to repair.
CHECK = """
    e2fsck -f -n /dev/nvme0n1 >/tmp/report 2>&1 || { cat /tmp/report; exit 1; }
"""


def test_rollback_restores_a_destroyed_file_system(lab: Lab, guest: Guest) -> None:
    volume = Volume(lab, FileBase(lab), size_mib=64)
    target = volume.target
    disk = target.export(volume.name)
    hashes = guest.run(MAKE_FILES + PRINT_HASHES + UNMOUNT, disk)
    assert len(hashes.splitlines()) == FILES
    good = volume.mark()

    # With the view beside the volume, as someone who wants back a single file would have it.
    target.call("bdev_tt_view", name="past", source=volume.name, at=good.at)
    mount_view = "mount -t ext4 -o ro /dev/nvme1n1 /mnt"
    assert guest.run(DESTROY + mount_view + PRINT_HASHES, disk, target.export("past")) == hashes
    changes = volume.entries("tt_time_query", since=good.at)
    assert {change["op"] for change in changes} == {"write", "zero"}

    target.unexport(volume.name)
    assert volume.call("tt_rollback_all", to=good.at)["pages"] > 0
    write_more = "cp /bin/busybox /mnt/another"
    script = CHECK + MOUNT + PRINT_HASHES + write_more + UNMOUNT + CHECK
    assert guest.run(script, target.export(volume.name)) == hashes


def test_a_point_at_which_it_was_mounted_recovers_as_after_a_power_cut(
    lab: Lab, guest: Guest
) -> None:
    volume = Volume(lab, FileBase(lab), size_mib=64, block_size=512)
    disk = volume.target.export(volume.name)
    hashes = guest.run(MAKE_FILES + "sync" + PRINT_HASHES, disk)
    assert len(hashes.splitlines()) == FILES
    mounted = volume.mark()

    # A view cannot replay the journal, so it mounts only with noload.
    volume.target.call("bdev_tt_view", name="past", source=volume.name, at=mounted.at)
    mount_view = """
        if mount -t ext4 -o ro /dev/nvme1n1 /mnt 2>/dev/null; then exit 1; fi
        mount -t ext4 -o ro,noload /dev/nvme1n1 /mnt
    """
    view = volume.target.export("past")
    assert guest.run(DESTROY + mount_view + PRINT_HASHES, disk, view) == hashes

    # timekits replays it in memory.
    reply = Timekits(volume).json("restore", volume.name, "/", "--at", mounted.at, "-o", "mnt")
    assert reply["journal"] == "replayed"
    restored = hashes_of(lab.folder / "mnt")
    assert {f"{restored[name]}  /mnt/{name}" for name in restored} == set(hashes.splitlines())

    volume.kill()
    volume.start()
    volume.call("tt_rollback_all", to=mounted.time)
    replayed = "dmesg | grep 'EXT4-fs.*recovery complete' >/dev/null"
    script = MOUNT + replayed + PRINT_HASHES + UNMOUNT + CHECK
    assert guest.run(script, volume.target.export(volume.name)) == hashes
