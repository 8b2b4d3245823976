# SPDX-License-Identifier: BSD-3-Clause
"""A host is lost while its guest writes to two disks, which come back with their history."""

import shutil
import subprocess
from datetime import UTC, datetime

from harness.archives import Archive, make_key
from harness.bases import FileBase
from harness.checks import wait_until
from harness.disk_images import hashes
from harness.guest import Guest
from harness.lab import ROOT
from harness.replication import Site
from harness.volume import Volume

DISKS = "tt0", "log"
PREPARE = """
    mkfs.ext4 -q /dev/nvme0n1 >/dev/null
    mount -t ext4 /dev/nvme0n1 /mnt
    cp -r /originals /mnt/home
    umount /mnt
"""
# As a database does, it writes each number to its log and then to its data.
ATTACK_AND_WORK = """
    mount -t ext4 /dev/nvme0n1 /mnt
    for file in /mnt/home/*; do
        head -c 8192 /dev/urandom | dd of=$file conv=notrunc 2>/dev/null
    done
    sync
    count=0
    while :; do
        count=$((count + 1))
        for place in /dev/nvme1n1 /mnt/count; do
            printf %08d $count | dd of=$place conv=notrunc,fsync 2>/dev/null
        done
        echo $count
    done
"""
GO_ON = """
    mount -t ext4 /dev/nvme0n1 /mnt
    echo $(head -c 8 /dev/nvme1n1) $(cat /mnt/count)
    cp /bin/busybox /mnt/written-afterwards
    umount /mnt
    e2fsck -f -n /dev/nvme0n1 >/tmp/report 2>&1 || { cat /tmp/report; exit 1; }
"""


def test_a_guest_and_its_past_come_back_from_a_replica_and_from_a_bucket(lab, kernel, s3_server):
    guest = Guest(kernel, lab.folder, programs=["mkfs.ext4", "e2fsck"])
    (guest.root / "originals").mkdir()
    for path in ROOT.glob("docs/t*.md"):
        shutil.copy(path, guest.root / "originals")
    originals = hashes(guest.root / "originals")
    assert originals
    volume = Volume(lab, FileBase(lab), size_mib=64)
    source, second = Site(volume), Site.apart(lab)
    source.call("bdev_tt_add_volume", name="log", store="tt0", size_mib=4)
    source.call("tt_group_set", group="db", volumes=DISKS)
    disks = [volume.target.export(name) for name in DISKS]
    followers = [source.start("replicate", "db", second.url, "--as=dr")]
    guest.run(PREPARE, *disks)
    before_the_attack = datetime.now(UTC).isoformat()

    archive = Archive(volume, f"{s3_server.bucket(locks=True)}/db", s3_server.environment())
    options = f"--recipient={make_key(lab.folder / 'key')}", "--lock=1d", "--interval=1s"
    followers.append(archive.start("replicate", "db", archive.url, *options))
    command, _, output = guest.prepare(ATTACK_AND_WORK, *disks)
    qemu = subprocess.Popen(command)
    lab.cleanup.callback(qemu.kill)

    def counted():
        assert qemu.poll() is None, output.read_text()
        return output.read_text().count("\n") if output.exists() else 0

    wait_until(lambda: counted() >= 5, "the guest to count")
    safe, seq = counted(), source.stats("tt0")["newest"]["seq"]

    def is_far_enough():
        known = source.stats("tt0")["replication"]["followers"]
        return len(known) == 2 and all(each["seq"] >= seq for each in known)

    wait_until(is_far_enough, "both copies to pass that count")
    volume.kill()
    for process in (qemu, *followers):
        process.kill()
        process.wait()
    volume.base.path.write_bytes(b"")

    def go_on_at(site):
        disks = [site.volume.target.export(f"dr-{name}") for name in DISKS]
        logged, stored = map(int, guest.run(GO_ON, *disks).split())
        assert stored >= safe and logged - stored in (0, 1)
        for at, is_whole in ((before_the_attack, True), ("now", False)):
            site.text("restore", "dr-tt0", "/home", "--at", at, "-o", "rescued")
            assert (hashes(lab.folder / "rescued/home") == originals) == is_whole
            shutil.rmtree(lab.folder / "rescued")

    second.text("promote", "dr")
    go_on_at(second)
    second.volume.stop()

    third = Site(Volume(lab, FileBase(lab, name="base2"), size_mib=1))
    Archive(third.volume, archive.url, archive.env).fetch("dr", "--identity=key")
    go_on_at(third)
