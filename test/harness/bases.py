# SPDX-License-Identifier: BSD-3-Clause
"""Base bdevs that outlive a target, so that another can attach them."""

from typing import Protocol

from harness.lab import Lab
from harness.pipeline import Call
from spdk_timetravel.target import LOOPBACK, Target

SMALLEST_BASE_MIB = 256


class Base(Protocol):
    name: str

    def attach(self, target: Target) -> None:
        """Adds the bdev to a target, and returns once every module has examined it."""

    def detach(self, target: Target) -> None: ...


class FileBase:
    """A file, through bdev_aio."""

    def __init__(
        self,
        lab: Lab,
        block_size: int = 4096,
        size_mib: int = SMALLEST_BASE_MIB,
        name: str = "base0",
    ) -> None:
        self.name = name
        self.path = lab.image(f"{name}.img", size_mib)
        self._block_size = block_size

    def attach(self, target: Target) -> None:
        target.call(
            "bdev_aio_create", name=self.name, filename=str(self.path), block_size=self._block_size
        )
        target.call("bdev_wait_for_examine")

    def detach(self, target: Target) -> None:
        target.call("bdev_aio_delete", name=self.name)


class NvmeBase:
    """An NVMe drive, through bdev_nvme. The drive is a second target that exports a file."""

    name = "Nvme0n1"

    def __init__(self, lab: Lab, block_size: int = 4096) -> None:
        file = FileBase(lab, block_size)
        # In interrupt mode the drive leaves the cores to the target under test.
        drive = lab.start(args=["--wait-for-rpc", "--interrupt-mode"])
        # SPDK cannot attach a drive over TCP in that mode.
        lab.polls = True
        # Otherwise the drive would load the store itself.
        drive.call("bdev_set_options", bdev_auto_examine=False)
        drive.call("framework_start_init")
        file.attach(drive)
        self._export = drive.export(file.name)

    def attach(self, target: Target) -> None:
        target.call(
            "bdev_nvme_attach_controller",
            name="Nvme0",
            trtype="TCP",
            adrfam="IPv4",
            traddr=LOOPBACK,
            trsvcid=str(self._export.port),
            subnqn=self._export.nqn,
        )
        target.call("bdev_wait_for_examine")

    def detach(self, target: Target) -> None:
        target.call("bdev_nvme_detach_controller", name="Nvme0")


class FaultyBase:
    """A file behind bdev_error, whose I/O can be made to fail."""

    def __init__(self, lab: Lab) -> None:
        self.file = FileBase(lab)
        self.name = f"EE_{self.file.name}"

    def attach(self, target: Target) -> None:
        self.file.attach(target)
        target.call("bdev_error_create", base_name=self.file.name)
        target.call("bdev_wait_for_examine")

    def detach(self, target: Target) -> None:
        self.file.detach(target)

    def fail(self, target: Target, io_type: str, times: int) -> None:
        target.call(
            "bdev_error_inject_error",
            name=self.name,
            io_type=io_type,
            error_type="failure",
            num=times,
        )


class SlowBase:
    """A file behind bdev_error and then bdev_delay, so that even a failure takes its time."""

    name = "slow0"
    _LATENCIES = ("avg_read", "p99_read", "avg_write", "p99_write")

    def __init__(self, lab: Lab) -> None:
        self.file = FileBase(lab)
        self._faulty = f"EE_{self.file.name}"
        self._prepared: Target | None = None

    def attach(self, target: Target) -> None:
        # Each waits for the bdev below it, and claims that before a store could.
        target.call("bdev_error_create", base_name=self.file.name)
        # This one is remembered after its base has gone.
        if self._prepared is not target:
            none = {f"{kind}_latency": 0 for kind in self._LATENCIES}
            target.call("bdev_delay_create", name=self.name, base_bdev_name=self._faulty, **none)
            self._prepared = target
        self.file.attach(target)

    def detach(self, target: Target) -> None:
        self.file.detach(target)

    def slow_down(self, target: Target, latency_us: int) -> None:
        for kind in self._LATENCIES:
            target.call(
                "bdev_delay_update_latency",
                delay_bdev_name=self.name,
                latency_type=kind,
                latency_us=latency_us,
            )

    def removal(self) -> Call:
        return "bdev_aio_delete", {"name": self.file.name}

    def failure(self, io_type: str) -> Call:
        fault = {"io_type": io_type, "error_type": "failure", "num": 1 << 30}
        return "bdev_error_inject_error", {"name": self._faulty, **fault}
