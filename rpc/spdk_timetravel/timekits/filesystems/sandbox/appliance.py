# SPDX-License-Identifier: BSD-3-Clause
"""libguestfs's VM: started when first needed, and shown one point at a time.

Two points cannot be there at once, since LVM and Btrfs would take them for the same disk.
"""

import re
import shlex
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ... import display
from ...extents import Extents
from ..base import Journal
from ..disk import Disk
from ..problems import Unreadable
from .devices import SECTOR, Device, Logical, Unlocked, Window, translate
from .disk_server import DISK_SIZE
from .keys import Keys, WrongKey
from .libguestfs import Guestfs, Unavailable, decoded, encoded, library

# Where the paths that libguestfs's calls take begin, as a script sees it.
ROOT = "/sysroot"

# udev would examine each device that is made, which takes longer than all the rest. The kernel
# names its two disks in either order, and ours may go unanswered for as long as a pager is open.
# Keys and lists of names stay in memory.
_PREPARE = f"""
    udevadm control --exit
    rm -f /run/udev/control
    for each in /sys/block/sd*; do
        read sectors <$each/size
        if [ $sectors = {DISK_SIZE // SECTOR} ]; then
            ln -s ${{each##*/}} /dev/point
            echo 1000000 >$each/device/timeout
        fi
    done
    echo 0 >/proc/sys/kernel/printk
    mount -t tmpfs -o size=80% scratch {ROOT}
    mkdir -p /run/cryptsetup
"""
_LEAVE = f"""
    for each in {ROOT}/mount*; do
        if [ -d $each ]; then umount -q $each || true; rmdir $each; fi
    done
    [ ! -d /sys/fs/btrfs ] || btrfs device scan --forget
    dmsetup remove_all
    for each in /sys/block/dm-*; do [ ! -e $each ]; done
"""
_LVM_SETTINGS = (
    'global { thin_check_executable="" cache_check_executable="" } backup { backup=0 archive=0 } '
    "activation { udev_sync=0 udev_rules=0 monitoring=0 } "
    "devices { obtain_device_list_from_udev=0 filter=[%s] }"
)
_MOUNT_OPTIONS = {"xfs": ",nouuid", "btrfs": ",subvolid=5", "vfat": ",utf8,codepage=437"}
_WRONG_KEY_STATUS = "2"
# The last word of a script that has done its job, whatever else its programs have printed.
_DONE = "all-done"
# The VM has less memory than this.
_LONGEST_OUTPUT = 2 << 30
# A damaged file system may crash the kernel whenever it is read.
_MOST_STARTS = 3


class Probe(NamedTuple):
    """As blkid gives them."""

    type: str
    uuid: str
    label: str
    size: int


class Mounted(NamedTuple):
    path: str
    journal: Journal


class Appliance:
    def __init__(self, keys: Keys) -> None:
        self.keys = keys
        self._guestfs: Guestfs | None = None
        self._starts = 0
        self._failure: Unavailable | None = None
        # What has been set up for the point that is shown.
        self._devices: dict[Device, str] = {}
        self._mounts: dict[Device, Mounted] = {}
        self._names = 0

    def close(self) -> None:
        if self._guestfs:
            self._guestfs.close()
        self._guestfs = None

    def at(self, disk: Disk) -> Guestfs:
        """The VM, with that point as its disk."""
        if self._guestfs and self._guestfs.server.disk is not disk:
            self.leave(self._guestfs.server.disk)
        if not (self._guestfs and self._guestfs.is_alive):
            self._start()
        assert self._guestfs
        if self._guestfs.server.disk is not disk:
            self._guestfs.server.show(disk)
            self._devices, self._mounts = {}, {}
        return self._guestfs

    def leave(self, disk: Disk | None) -> None:
        """Lets go of a point, if that is the one that is shown."""
        guestfs = self._guestfs
        if not (disk and guestfs and guestfs.is_alive and guestfs.server.disk is disk):
            return
        try:
            _run(guestfs, _LEAVE)
            guestfs.server.show(None)
        except Unreadable:
            # What is left of this point would be taken for the next.
            self.close()

    def run(self, disk: Disk, script: str) -> str:
        return _run(self.at(disk), script)

    def run_on_files(self, disk: Disk, command: str, paths: Iterable[str]) -> str:
        """Gives the command any number of paths. It must only leave out those that it fails on."""
        guestfs = self.at(disk)
        guestfs.write(b"/input", b"".join(encoded(ROOT + path) + b"\0" for path in paths))
        _run(
            guestfs, f"xargs -0r {command} <{ROOT}/input >{ROOT}/output 2>/dev/null || [ $? = 123 ]"
        )
        return decoded(guestfs.read(b"/output", 0, _LONGEST_OUTPUT))

    def probe(self, disk: Disk, device: Device) -> Probe:
        path = self.path(disk, device)
        text = self.run(disk, f"blockdev --getsize64 {path}; blkid -p -o udev {path} || true")
        tags = dict(re.findall(r"^ID_FS_(\w+)=(.*)$", text, re.MULTILINE))
        label = re.sub(
            rb"\\x([0-9a-f]{2})",
            lambda match: bytes([int(match[1], 16)]),
            encoded(tags.get("LABEL_ENC", "")),
        )
        size = re.match(r"\d{1,20}", text)
        return Probe(
            tags.get("TYPE", ""), tags.get("UUID", ""), decoded(label), int(size[0]) if size else 0
        )

    def logical_volumes(self, disk: Disk, physical_volumes: tuple[Device, ...]) -> list[Logical]:
        """Those that may hold a file system, which leaves out pools."""
        command = "lvs --noheadings -o lv_full_name,vg_uuid,lv_uuid,lv_attr"
        text = self.run(disk, self._lvm(disk, physical_volumes, command))
        found = re.findall(
            r"^ *([\w.+-]+/[\w.+-]+) +(\S+) +(\S+) +[-oOsSVrRmMC]", text, re.MULTILINE
        )
        return [
            Logical(physical_volumes, name, "LVM-" + (group + own).replace("-", ""))
            for name, group, own in found
        ]

    def mount(self, disk: Disk, device: Device, kind: str) -> Mounted:
        """The kernel replays the journal, and what it writes is forgotten with the point."""
        source = self.path(disk, device)
        if device in self._mounts:
            return self._mounts[device]
        path = f"/{self._new_name('mount')}"
        # ntfs-3g says nothing of its journal when it only reads.
        probe = f"ntfs-3g.probe -w {source} 2>/dev/null || echo not properly unmounted"
        script = f"""
            mkdir {ROOT}{path}
            dmesg -C
            mount -t {kind} -o ro{_MOUNT_OPTIONS.get(kind, "")} {source} {ROOT}{path} 2>&1 ||
                {{ dmesg -t -l emerg,alert,crit,err,warn; exit; }}
            dmesg -t
            {probe if kind == "ntfs-3g" else ""}
            echo {_DONE}
        """
        said = self.run(disk, script)
        if _DONE not in said.split()[-1:]:
            raise self.at(disk).server.error or Unreadable(_why_not_mounted(said))
        self._mounts[device] = Mounted(path, _journal(said))
        return self._mounts[device]

    def addresses_of(self, disk: Disk, device: Device, extents: Extents) -> Extents | None:
        """Where extents of the disk lie in the device, unless that cannot be told."""
        path = self.path(disk, device)
        text = self.run(disk, "dmsetup info -c --noheadings -o name,major,minor; dmsetup table")
        numbers = dict(re.findall(r"^([^:\n]+):(\d+:\d+)$", text, re.MULTILINE))
        tables: dict[str, list[str]] = {number: [] for number in numbers.values()}
        for name, line in re.findall(r"^([^:\n]+): (.*)", text, re.MULTILINE):
            tables.setdefault(numbers.get(name, ""), []).append(line)
        number = numbers.get(path.removeprefix("/dev/mapper/"))
        return translate(extents, number, tables) if number else None

    def path(self, disk: Disk, device: Device) -> str:
        """Sets the device up, and gives its path in a form that is fit for a script."""
        if isinstance(device, Unlocked):
            library()
            self.keys.require(device.description)
        self.at(disk)
        if device not in self._devices:
            match device:
                case Window():
                    path = self._map(disk, device)
                case Unlocked():
                    path = self._unlock(disk, device)
                case Logical():
                    path = self._activate(disk, device)
            self._devices[device] = path
        return self._devices[device]

    def _start(self) -> None:
        self.close()
        if self._failure:
            raise self._failure
        library()
        if self._starts == _MOST_STARTS:
            raise Unreadable(f"libguestfs's VM has failed {_MOST_STARTS} times on this volume")
        self._starts += 1
        display.tell("starting libguestfs, which takes a while without KVM")
        try:
            self._guestfs = Guestfs()
        except Unavailable as failure:
            self._failure = failure
            raise
        _run(self._guestfs, _PREPARE)

    def _map(self, disk: Disk, window: Window) -> str:
        lines, start = [], 0
        for offset, length in window.extents:
            sectors = min(length, disk.size - offset) // SECTOR
            lines.append(f"{start} {sectors} linear /dev/point {offset // SECTOR}")
            start += sectors
        name = self._new_name("window")
        self.run(disk, "\n".join([f"dmsetup create {name} <<END", *lines, "END"]))
        return f"/dev/mapper/{name}"

    def _unlock(self, disk: Disk, device: Unlocked) -> str:
        source, name = self.path(disk, device.parent), self._new_name("unlocked")
        if device.is_luks:
            # A passphrase is slow to check on purpose, so the key that it yields is kept.
            kept = f'"{ROOT}/key-$(cryptsetup luksUUID {source} | tr -dc 0-9a-f)"'
            opening = f"cryptsetup open --master-key-file {kept} {source} {name}"
            if _DONE in self.run(disk, f"if [ -s {kept} ] && {opening}; then echo {_DONE}; fi"):
                return f"/dev/mapper/{name}"
            script = f"""
                rm -f {kept}
                cryptsetup luksDump -q --dump-master-key --master-key-file {kept} \
                    --key-file {ROOT}/key {source} >/dev/null && {opening}"""
        else:
            script = f"cryptsetup open --type bitlk --key-file {ROOT}/key {source} {name}"
        for key in self.keys.to_try(device.description):
            self.at(disk).write_secret(b"/key", key)
            said = self.run(disk, f"set +e; {{ {script}; }} 2>&1; echo $?").split()
            if said[-1:] == ["0"]:
                return f"/dev/mapper/{name}"
            if said[-1:] != [_WRONG_KEY_STATUS]:
                reason = " ".join(said[:-1]).replace(f" {source}", "").rstrip(".")
                raise Unreadable(f"it cannot be unlocked ({reason})")
        raise WrongKey("the key does not unlock it")

    def _activate(self, disk: Disk, volume: Logical) -> str:
        """LVM is slow to run, so it is asked for the whole group first."""
        path = shlex.quote(f"/dev/mapper/{mapper_name(volume.name)}")
        group = self._lvm(disk, volume.physical_volumes, "vgchange -ay", volume.name.split("/")[0])
        alone = self._lvm(disk, volume.physical_volumes, "lvchange -ay -K -y", volume.name)
        try:
            self.run(
                disk, f"[ -b {path} ] || {group} 2>/dev/null || true; [ -b {path} ] || {alone}"
            )
        except Unreadable as error:
            raise Unreadable(f"LVM cannot activate it ({error})") from None
        return path

    def _lvm(
        self, disk: Disk, physical_volumes: Sequence[Device], command: str, *names: str
    ) -> str:
        """The command line that runs LVM on those devices alone."""
        accepted = [f'"a|^{self.path(disk, each)}$|"' for each in physical_volumes]
        settings = _LVM_SETTINGS % ", ".join([*accepted, '"r|.*|"'])
        return f"lvm {command} {shlex.join(['--config', settings, '--', *names])}"

    def _new_name(self, kind: str) -> str:
        self._names += 1
        return f"{kind}{self._names}"


def mapper_name(volume: str) -> str:
    """What device-mapper calls GROUP/VOLUME."""
    return volume.replace("-", "--").replace("/", "-")


def _run(guestfs: Guestfs, script: str) -> str:
    return guestfs.shell(encoded(f"set -e; export DM_DISABLE_UDEV=1\n{script}"))


def _journal(messages: str) -> Journal:
    if re.search("Ending recovery|recovery complete|tree-log replay", messages):
        return Journal("replayed", "has an unreplayed journal")
    if "not properly unmounted" in messages:
        return Journal("dirty", "was not unmounted")
    return Journal("clean")


def _why_not_mounted(messages: str) -> str:
    """The kernel's first complaint, without its name for the device, or else mount's."""
    if "unknown filesystem type" in messages:
        return "the kernel that libguestfs uses has no driver for it"
    complaints = re.findall(r"^[\w -]+ \((?:device )?dm-\d+[^)]*\): (.*)", messages, re.MULTILINE)
    reason = complaints[0] if complaints else messages.partition("\n")[0].rpartition(": ")[2]
    return f"it is damaged, or too new for the kernel that libguestfs uses ({reason.rstrip('.')})"
