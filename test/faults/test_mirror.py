# SPDX-License-Identifier: BSD-3-Clause
"""A store on SPDK's raid1 of two remote namespaces, set up as docs/mirroring.md says."""

import os
import signal
import uuid

from harness.bases import SMALLEST_BASE_MIB
from harness.checks import bdev_names, wait_until
from harness.lab import MIB, Lab
from harness.traffic import Traffic
from harness.volume import Volume
from spdk_timetravel.target import LOOPBACK, Target


class Leg:
    """A target that exports a file. The first MiB is the raid's."""

    def __init__(self, lab: Lab, controller: str) -> None:
        self.controller = controller
        self.name = f"{controller}n1"
        self.path = lab.image(f"{controller}.img", SMALLEST_BASE_MIB + 1)
        self._lab = lab
        self._uuid = str(uuid.uuid4())
        self.start()

    def start(self) -> None:
        args = self._lab.config(bdev={"bdev_set_options": {"bdev_auto_examine": False}})
        self.target = self._lab.start(args=[*args, "--interrupt-mode"])
        # bdev_error ignores a UUID of its own, and derives one from this.
        self.target.call(
            "bdev_aio_create",
            name="file",
            filename=str(self.path),
            block_size=4096,
            uuid=self._uuid,
        )
        self.target.call("bdev_error_create", base_name="file")
        self._export = self.target.export("EE_file")

    def fail_flushes(self) -> None:
        fault = {"io_type": "flush", "error_type": "failure", "num": 1000}
        self.target.call("bdev_error_inject_error", name="EE_file", **fault)

    def kill(self) -> None:
        self._lab.kill(self.target)

    def freeze(self) -> None:
        os.kill(self.target.pid, signal.SIGSTOP)

    def attach(self, owner: Target) -> None:
        owner.call(
            "bdev_nvme_attach_controller",
            name=self.controller,
            trtype="TCP",
            adrfam="IPv4",
            traddr=LOOPBACK,
            trsvcid=str(self._export.port),
            subnqn=self._export.nqn,
            reconnect_delay_sec=1,
            ctrlr_loss_timeout_sec=1,
        )
        owner.call("bdev_wait_for_examine")

    def holds(self, data: bytes) -> bool:
        with self.path.open("rb") as file:
            return any(data in chunk for chunk in iter(lambda: file.read(MIB), b""))


class Mirror:
    name = "mirror0"

    def __init__(self, lab: Lab) -> None:
        self.legs = Leg(lab, "A"), Leg(lab, "B")
        self._is_new = True

    def attach(self, target: Target) -> None:
        for leg in self.legs:
            leg.attach(target)
        if self._is_new:
            self._is_new = False
            names = [leg.name for leg in self.legs]
            target.call(
                "bdev_raid_create",
                name=self.name,
                raid_level="1",
                base_bdevs=names,
                superblock=True,
            )
        target.call("bdev_wait_for_examine")

    def detach(self, target: Target) -> None:
        target.call("bdev_raid_delete", name=self.name)


def wait_for_legs(owner: Target, *legs: Leg) -> None:
    def serving() -> list[str] | None:
        (raid,) = owner.call("bdev_raid_get_bdevs", category="all")
        names = [base["name"] for base in raid["base_bdevs_list"] if base["is_configured"]]
        return None if "process" in raid else names

    wait_until(lambda: serving() == [leg.name for leg in legs], "the mirror to change")


def lose(volume: Volume, leg: Leg) -> None:
    """Under load, of which nothing may fail."""
    traffic = Traffic(volume, range(volume.blocks), depth=12)
    traffic.send(50)
    leg.kill()
    traffic.send(50)
    traffic.drain()
    volume.host.flush()
    assert traffic.failures == 0
    wait_until(lambda: leg.name not in bdev_names(volume.target), "the leg's bdev to go")


def test_either_leg_can_be_lost_and_a_stale_one_is_rebuilt(lab: Lab) -> None:
    mirror = Mirror(lab)
    a, b = mirror.legs
    volume = Volume(lab, mirror, size_mib=2)
    assert volume.stats()["power_safe"] == "unknown"
    points = [volume.overwrite()]
    lose(volume, a)
    points += [volume.mark(), volume.overwrite()]
    volume.check(points[0])

    # A new owner meets the stale leg first, and must not serve it.
    volume.stop()
    a.start()
    owner = lab.start()
    a.attach(owner)
    assert bdev_names(owner) == {a.name}
    b.attach(owner)
    wait_until(lambda: volume.name in bdev_names(owner), "the store to load")
    volume.follow(owner)
    wait_for_legs(owner, b)
    owner.call("bdev_raid_add_base_bdev", raid_bdev=mirror.name, base_bdev=a.name)
    points.append(volume.overwrite())
    wait_for_legs(owner, a, b)

    lose(volume, b)
    volume.check(*points)


def test_a_rebuild_ends_the_difference_that_a_killed_owner_leaves(lab: Lab) -> None:
    mirror = Mirror(lab)
    a, b = mirror.legs
    volume = Volume(lab, mirror, size_mib=1)
    first = volume.overwrite()
    page = volume.random.randbytes(4096)
    b.freeze()
    volume.host.start_write(0, page)
    wait_until(lambda: a.holds(page), "the write to reach one leg")
    volume.kill()
    b.kill()
    b.start()

    volume.start()
    assert "docs/mirroring.md" in volume.target.log()
    assert not b.holds(page)
    volume.target.call("bdev_raid_remove_base_bdev", name=b.name)
    volume.target.call("bdev_raid_add_base_bdev", raid_bdev=mirror.name, base_bdev=b.name)
    wait_for_legs(volume.target, a, b)
    # It was never acknowledged, so either outcome is right.
    if volume.host.read(0, 1) == page:
        volume.model[:4096] = page
    second = volume.mark()

    # That the raid drops the leg shows that a guest's flush gets all the way there.
    a.fail_flushes()
    volume.write(1, 1, fua=True)
    wait_for_legs(volume.target, b)
    volume.unexport()
    volume.call("bdev_tt_unload")
    volume.target.call("bdev_tt_load", base_bdev_name=mirror.name)
    volume.check(first, second)
