# SPDX-License-Identifier: BSD-3-Clause
"""A Linux guest that runs from vhost-user disks, while its target dies and comes back."""

import hashlib
import random

import pytest

from harness.bases import SlowBase
from harness.checks import assert_same, assert_sound, refused, wait_until
from harness.guest import install
from harness.guest_kernel import GuestKernel
from harness.guest_on_vhost import VhostGuest
from harness.lab import MIB, Lab
from harness.programs import run
from harness.timekits import Timekits
from harness.vhost import Controller
from harness.volume import Volume

PAGE = 4096
WRITERS, WRITES_EACH = 4, 128
ROUND_PAGES = WRITERS * WRITES_EACH
ENDS = ("kill", "kill with requests held", "stop", "kill")
# What the guest writes. No page is like another, so one that is lost or misplaced shows.
STREAM = random.Random(1).randbytes(len(ENDS) * ROUND_PAGES * PAGE)
ROOT_MIB, DATA_MIB = 32, 16

# Each dd waits for each write, and fails if one does. Nothing is flushed on the data disk.
ROUND = f"""
    echo 3 >/proc/sys/vm/drop_caches;
    for writer in $(seq 0 {WRITERS - 1}); do
        page=$((round * {ROUND_PAGES} + writer * {WRITES_EACH}));
        dd if=/stream of=/dev/vdb bs={PAGE} skip=$page seek=$page count={WRITES_EACH}
            oflag=direct status=none &
        jobs="$jobs $!";
    done;
    dd if=/stream of=/copy$round bs=64k skip=$round count=8 conv=fsync status=none;
    for job in $jobs; do wait $job; done;
"""


class Host:
    """A target with three disks: the guest's root, a data disk, and a view of the first."""

    def __init__(self, lab: Lab) -> None:
        self.base = SlowBase(lab)
        self.root = Volume(lab, self.base, size_mib=ROOT_MIB, block_size=512, detect=False)
        files = lab.folder / "root"
        install(files, "busybox", "bin")
        # Busybox's own cannot ask for zeroes.
        install(files, "blkdiscard")
        (files / "stream").write_bytes(STREAM)
        self.image = lab.image("root.img", ROOT_MIB)
        run("mkfs.ext4", "-q", "-d", files, self.image)
        Timekits(self.root).text("import", self.root.name, self.image)
        self.installed = self.root.mark()
        self.call("bdev_tt_add_volume", name="data", store=self.root.name, size_mib=DATA_MIB)
        self._add_view()
        self.disks = [
            Controller(lab, self.root.target, name, readonly=name == "past")
            for name in (self.root.name, "data", "past")
        ]

    def call(self, method: str, **params: object):
        return self.root.target.call(method, **params)

    def start(self) -> None:
        self.root.start()
        self._add_view()
        for disk in self.disks:
            disk.serve(self.root.target)

    def stats(self):
        return self.call("bdev_tt_get_stats", name="data")

    def data(self) -> bytes:
        with self.root.target.export("data").connect() as host:
            data = host.read(0, len(STREAM) // host.block_size)
        self.root.target.unexport("data")
        return data

    def _add_view(self) -> None:
        self.call("bdev_tt_view", name="past", source=self.root.name, at=self.installed.at)


def md5(data: bytes) -> str:
    return hashlib.md5(data).hexdigest()


def md5_in(guest: VhostGuest, path: str, size: int) -> str:
    """Of what the disk holds, and not the guest's cache."""
    command = f"dd if={path} bs=512k count={size >> 19} iflag=direct status=none | md5sum"
    return guest.run(command).split()[0]


def write_through_restarts(host: Host, guest: VhostGuest) -> None:
    for number, end in enumerate(ENDS):
        # So that the round lasts long enough to be interrupted.
        host.base.slow_down(host.root.target, 3000)
        enough = host.stats()["volume"]["live_bytes"] + 16 * PAGE
        guest.start(f"round={number}; {ROUND}")
        wait_until(lambda n=enough: host.stats()["volume"]["live_bytes"] >= n, "the first writes")
        if end == "kill with requests held":
            host.base.slow_down(host.root.target, 600_000_000)
            everything = (number + 1) * ROUND_PAGES * PAGE
            wait_until(
                lambda n=everything: (
                    any(disk.in_flight() for disk in host.disks)
                    or host.stats()["volume"]["live_bytes"] == n
                ),
                "a request to be held",
            )
        host.root.stop() if end == "stop" else host.root.kill()
        host.start()
        guest.finish()

    assert md5_in(guest, "/dev/vdb", len(STREAM)) == md5(STREAM)
    for number in range(len(ENDS)):
        assert md5_in(guest, f"/copy{number}", 1 << 19) == md5(STREAM[number << 16 :][: 1 << 19])
    assert guest.run("dmesg | grep -i -e 'I/O error' -e 'EXT4-fs error' || true") == ""
    assert_same(host.data(), STREAM, "the data disk")


def assert_in_use(host: Host) -> None:
    wait_until(lambda: all(disk.sessions() for disk in host.disks), "QEMU to connect again")
    assert host.root.stats()["exported"]
    with refused("is exported", "vhost"):
        host.root.rollback_all(host.installed)


def clear_and_flush(host: Host, guest: VhostGuest) -> None:
    assert guest.run("cat /sys/block/vdb/queue/write_cache") == "write back"
    flushes = "awk '{print $16}' /sys/block/vdb/stat"
    before = int(guest.run(flushes))
    guest.run(f"""
        blkdiscard -o {PAGE} -l {MIB} /dev/vdb;
        /usr/local/bin/blkdiscard --zeroout --force -o {2 * MIB} -l {MIB + PAGE} /dev/vdb;
        sync /dev/vdb;
    """)
    assert int(guest.run(flushes)) > before
    expected = bytearray(STREAM)
    expected[PAGE : PAGE + MIB] = bytes(MIB)
    expected[2 * MIB : 3 * MIB + PAGE] = bytes(MIB + PAGE)
    assert_same(host.data(), expected, "the data disk")
    # Zeroes that came as data would take room.
    assert host.stats()["volume"]["live_bytes"] == len(STREAM) - 2 * MIB - PAGE


def read_the_past(host: Host, guest: VhostGuest) -> None:
    assert guest.run("blockdev --getro /dev/vdc") == "1"
    guest.run("! dd if=/stream of=/dev/vdc count=1 oflag=direct 2>/dev/null")
    assert md5_in(guest, "/dev/vdc", 8 * MIB) == md5(host.image.read_bytes()[: 8 * MIB])


def grow_and_fill(host: Host, guest: VhostGuest) -> None:
    host.call("bdev_tt_resize", name="data", size_mib=1024)
    size = "blockdev --getsize64 /dev/vdb"
    wait_until(lambda: guest.run(size) == str(1024 * MIB), "the guest to see the new size")
    before = md5_in(guest, "/dev/vdb", len(STREAM))
    guest.run("mount -o remount,ro /")
    flood = f"dd if=/dev/zero of=/dev/vdb bs=4M seek={DATA_MIB // 4} oflag=direct 2>&1 || true"
    assert "Input/output error" in guest.run(flood)
    assert "is full" in host.root.target.log()
    assert md5_in(guest, "/dev/vdb", len(STREAM)) == before


def restart_while_paused(host: Host, guest: VhostGuest) -> None:
    """Last, because QEMU 7.2 takes no further restart after this."""
    before = md5_in(guest, "/dev/vdb", MIB)
    guest.control("stop")
    assert_in_use(host)
    host.root.kill()
    host.start()
    assert_in_use(host)
    guest.control("cont")
    assert md5_in(guest, "/dev/vdb", MIB) == before
    log = host.root.target.log()
    assert ("while this guest was paused" in log) == ("SET_PROTOCOL_FEATURES" not in log)


@pytest.mark.parametrize("polls", [False, True], ids=["interrupts", "polling"])
def test_a_guest_runs_from_vhost_disks(lab: Lab, kernel: GuestKernel, polls: bool) -> None:
    """One boot serves all the steps, since booting takes longest."""
    lab.polls = polls
    host = Host(lab)
    assert not host.root.stats()["exported"]
    guest = VhostGuest(lab, kernel, host.disks)
    assert_in_use(host)
    write_through_restarts(host, guest)
    clear_and_flush(host, guest)
    read_the_past(host, guest)
    grow_and_fill(host, guest)
    restart_while_paused(host, guest)

    guest.kill()
    wait_until(lambda: not host.root.stats()["exported"], "the guest to have gone")
    Timekits(host.root).text("export", host.root.name, image := lab.folder / "after.img")
    run("e2fsck", "-f", "-n", image)
    host.root.rollback_all(host.installed)
    host.root.stop()
    assert_sound(host.base.file.path)
