# SPDX-License-Identifier: BSD-3-Clause
"""Opens the file systems of one point: in this process if it can, and otherwise in libguestfs."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from ..extents import Extents
from .base import FileSystem
from .candidates import ENCRYPTED, Candidate, candidates
from .disk import Disk
from .problems import Declined, Missing, Unreadable
from .readers import READERS
from .region import Region
from .sandbox.appliance import Appliance
from .sandbox.devices import Device, Logical, Unlocked
from .sandbox.file_system import DRIVERS, KernelFileSystem
from .sandbox.keys import Locked
from .sandbox.libguestfs import Unavailable

# Our names, by blkid's.
_CONTENTS = {driver: name for name, driver in DRIVERS.items()} | {
    "ext2": "ext4",
    "ext3": "ext4",
    "ntfs": "NTFS",
    "crypto_LUKS": "LUKS",
    "BitLocker": "BitLocker",
    "LVM2_member": "LVM",
    "swap": "swap",
    "swsuspend": "swap",
}
# LVM in LUKS in a logical volume is three deep. A hostile image could go on for ever.
_DEEPEST = 4
_NOT_WANTED = "it needs libguestfs, which --reader builtin rules out"


class Survey:
    """It opens nothing before it is needed, and nothing twice."""

    def __init__(
        self, disk: Disk, appliance: Appliance | None = None, *, always_kernel: bool = False
    ) -> None:
        self.disk = disk
        self._appliance = appliance
        self._always_kernel = always_kernel
        try:
            self.outer = candidates(disk)
        except Missing:
            raise Missing(
                "the page with the partition table or the superblock has expired"
            ) from None
        self._contents: dict[Candidate, list[Candidate]] = {}
        self._opened: dict[Candidate, FileSystem] = {}
        self._peeked: dict[Candidate, FileSystem] = {}
        self.failures: dict[Candidate, Unreadable] = {}
        # If so, there is no telling which blocks decided what was found.
        self.used_kernel = False

    @property
    def found(self) -> list[Candidate]:
        """A container that has been opened gives way to what it holds."""
        found = [each for outer in self.outer for each in self._contents.get(outer, [outer])]
        return [replace(each, reason=self._reason(each)) for each in found]

    @property
    def shut(self) -> list[Candidate]:
        """Those that were tried, and lack only a key or libguestfs."""
        return [c for c in self.found if isinstance(self.failures.get(c), Locked | Unavailable)]

    def search(
        self, matches: Callable[[Candidate], bool], *, deep: bool = True
    ) -> Candidate | None:
        """With `deep`, it goes on to open containers."""
        found = self._all_within(self.found) if deep else self.found
        return next(filter(matches, found), None)

    def within(self, container: Candidate) -> list[Candidate]:
        """All that it holds, at any depth. Anything else, or one that fails, holds only itself."""
        is_closed = container.is_container and container in self.outer
        if not is_closed or container.reason or container in self.failures:
            return [container]
        if container not in self._contents:
            try:
                self._contents[container] = self._look_inside(container, _DEEPEST)
            except Unreadable as error:
                self.failures[container] = error
                return [container]
        return self._contents[container]

    def open(self, found: Candidate, *, in_kernel: bool = False) -> FileSystem:
        if found not in self._opened or (
            in_kernel and not isinstance(self._opened[found], KernelFileSystem)
        ):
            try:
                if found in self.failures:
                    raise self.failures[found]
                self._opened[found] = self._open(found, in_kernel or self._always_kernel)
            except Unreadable as error:
                self.failures[found] = error
                kind = Unavailable if isinstance(error, Unavailable) else Unreadable
                raise kind(f"cannot read the file system on {found}: {error}") from None
        return self._opened[found]

    def peek(self, found: Candidate) -> FileSystem:
        """One that is readable, in this process whatever that leaves out."""
        if found not in self._peeked:
            region = Region.of(self.disk, found.partition)
            self._peeked[found] = READERS[found.content](region, found.partition)
        return self._peeked[found]

    def has_changes(self, found: Candidate, changed: Extents) -> bool:
        if not any(changed.overlaps(*extent) for extent in found.partition.extents):
            return False
        if found.inner_device and not found.is_container:
            with suppress(Unreadable):
                inside = self._kernel().addresses_of(self.disk, found.device, changed)
                return inside is None or inside.total > 0
        return True

    def _reason(self, found: Candidate) -> str:
        if found in self.failures:
            return str(self.failures[found])
        if not (found.reason or self._appliance) and (found.is_file_system or found.is_container):
            return "" if found.is_readable else _NOT_WANTED
        return found.reason

    def _all_within(self, found: list[Candidate]) -> Iterator[Candidate]:
        yield from found
        for each in found:
            if each.is_container:
                yield from self.within(each)

    def _open(self, found: Candidate, in_kernel: bool) -> FileSystem:
        if in_kernel or not found.is_readable:
            return self._open_in_kernel(found)
        try:
            fs = self.peek(found)
        except Declined as declined:
            try:
                return self._open_in_kernel(found)
            except Unavailable as error:
                raise Unavailable(f"{declined}, so {error}") from None
        if fs.journal.needs_kernel:
            # Without it the files are only a little out of date, and the user is warned of that.
            with suppress(Unreadable):
                return self._open_in_kernel(found)
        return fs

    def _open_in_kernel(self, found: Candidate) -> KernelFileSystem:
        region = Region.of(self.disk, found.partition)
        return KernelFileSystem(
            region, found.partition, found.content, self._kernel(), found.device
        )

    def _kernel(self) -> Appliance:
        if self._appliance is None:
            raise Unavailable(_NOT_WANTED)
        self.used_kernel = True
        return self._appliance

    def _look_inside(self, container: Candidate, depth: int) -> list[Candidate]:
        if depth == 0:
            raise Unreadable("it has too many layers of encryption and LVM")
        devices: list[Device]
        if container.content in ENCRYPTED:
            devices = [Unlocked(container.device, container.content == "LUKS", str(container))]
        elif container in self.outer:
            devices = [container.device]
        else:
            devices = [*self._kernel().logical_volumes(self.disk, (container.device,))]
        found = []
        for inner in [self._probe(container, device, len(devices) > 1) for device in devices]:
            if not inner.is_container or inner.reason:
                found.append(inner)
                continue
            try:
                found += self._look_inside(inner, depth - 1)
            except Unreadable as error:
                self.failures[inner] = error
                found.append(inner)
        return found

    def _probe(self, container: Candidate, device: Device, has_siblings: bool) -> Candidate:
        part = container.partition
        part = replace(part, pieces=part.extents)
        if isinstance(device, Logical):
            part = replace(part, volume=device.name, uuid=device.uuid or part.uuid)
        try:
            kind, uuid, label, size = self._kernel().probe(self.disk, device)
        except Unreadable as error:
            if not has_siblings:
                raise
            return Candidate(part, "LVM", device, reason=str(error))
        return Candidate(replace(part, size=size), _CONTENTS.get(kind, kind), device, uuid, label)
