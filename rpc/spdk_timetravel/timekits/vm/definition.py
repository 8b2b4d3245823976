# SPDX-License-Identifier: BSD-3-Clause
"""Reads and edits a domain's XML."""

import re
from dataclasses import dataclass
from string import ascii_lowercase
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

AGENT_CHANNEL = "org.qemu.guest_agent.0"
_RECONNECT_SEC = "1"
# The devices that <os><boot dev=...> chooses the first of.
_BOOT_DEVICES = {
    "hd": "disk[@device='disk']",
    "cdrom": "disk[@device='cdrom']",
    "fd": "disk[@device='floppy']",
    "network": "interface",
}


@dataclass(frozen=True)
class Disk:
    element: Element

    @property
    def name(self) -> str:
        """Such as vda."""
        return self._get("target", "dev")

    @property
    def bus(self) -> str:
        return self._get("target", "bus")

    @property
    def socket(self) -> str:
        """Empty, unless it is a vhost-user disk."""
        return self._get("source", "path") if self.element.get("type") == "vhostuser" else ""

    @property
    def path(self) -> str:
        return self._get("source", "file") or self._get("source", "dev")

    @property
    def pool_volume(self) -> tuple[str, str]:
        return self._get("source", "pool"), self._get("source", "volume")

    @property
    def source(self) -> str:
        """For people."""
        in_pool = "/".join(filter(None, self.pool_volume))
        other = self._get("source", "name") or self.element.get("type", "")
        return self.socket or self.path or in_pool or other

    @property
    def format(self) -> str:
        return self._get("driver", "type") or "raw"

    @property
    def is_writable(self) -> bool:
        return self.element.get("device") != "cdrom" and self.element.find("readonly") is None

    def text(self) -> str:
        return ElementTree.tostring(self.element, encoding="unicode")

    def __str__(self) -> str:
        return f"{self.name} ({self.source})"

    def _get(self, tag: str, attribute: str) -> str:
        found = self.element.find(tag)
        return "" if found is None else found.get(attribute, "")


class Definition:
    def __init__(self, text: str) -> None:
        # Other programs' metadata keeps its prefixes, which ElementTree would renumber.
        for prefix, uri in re.findall(r"""xmlns:(?!ns\d)([\w.-]+)=["']([^"']+)""", text):
            ElementTree.register_namespace(prefix, uri)
        self.root = ElementTree.fromstring(text)
        self.devices = child(self.root, "devices")

    @property
    def name(self) -> str:
        return self.root.findtext("name", "")

    @property
    def disks(self) -> list[Disk]:
        return [Disk(each) for each in self.devices.findall("disk")]

    @property
    def has_agent_channel(self) -> bool:
        return self.devices.find(f"channel/target[@name='{AGENT_CHANNEL}']") is not None

    @property
    def shares_memory(self) -> bool:
        """With the target, which reads and writes the guest's buffers itself."""
        is_default = self.root.find("memoryBacking/access[@mode='shared']") is not None
        default = "shared" if is_default else "private"
        modes = [cell.get("memAccess", default) for cell in self.root.findall("cpu/numa/cell")]
        modes += [each.get("access", "shared") for each in self.devices.findall("memory")]
        has_cells = self.root.find("cpu/numa/cell") is not None
        return (has_cells or is_default) and all(mode == "shared" for mode in modes)

    @property
    def boot_disk(self) -> Disk | None:
        """None if the firmware is given a kernel, or no disk to boot from."""
        disks = [each for each in self.disks if each.element.get("device") in ("disk", "lun")]
        if self.root.find("os/kernel") is not None:
            return None
        if self.root.find("os/boot[@dev='hd']") is not None:
            return next(iter(disks), None)
        ordered = [each for each in disks if _boot_order(each.element)]
        return min(ordered, key=lambda each: _boot_order(each.element), default=None)

    def text(self) -> str:
        return ElementTree.tostring(self.root, encoding="unicode")

    def share_memory(self) -> None:
        backing = child(self.root, "memoryBacking")
        source = child(backing, "source")
        if source.get("type") != "file":
            source.set("type", "memfd")
        child(backing, "access").set("mode", "shared")
        for cell in self.root.findall("cpu/numa/cell[@memAccess]"):
            cell.set("memAccess", "shared")
        for module in self.devices.findall("memory[@access]"):
            module.set("access", "shared")

    def add_agent_channel(self) -> None:
        channel = SubElement(self.devices, "channel", type="unix")
        SubElement(channel, "target", type="virtio", name=AGENT_CHANNEL)

    def add_disk(self, socket: str) -> Disk:
        """The domain boots from it only if it has no other disk."""
        is_first = not any(each.is_writable for each in self.disks)
        disk = _vhost_disk(socket, self._next_disk_name())
        self.devices.append(disk.element)
        if is_first and self.root.find("os/boot[@dev='hd']") is None:
            self._number_boot_devices()
            SubElement(disk.element, "boot", order=str(1 + max(map(_boot_order, self.devices))))
        return disk

    def replace_disk(self, old: Disk, socket: str) -> Disk:
        """The new one takes its turn to boot, and on the same bus its name and address."""
        is_same_bus = old.bus == "virtio"
        if not is_same_bus:
            # libvirt sorts disks by bus and name, so which one is first may change.
            self._number_boot_devices()
        disk = _vhost_disk(socket, old.name if is_same_bus else self._next_disk_name())
        for tag in ("boot", "address", "alias") if is_same_bus else ("boot",):
            disk.element.extend(old.element.findall(tag))
        if is_same_bus and (model := old.element.get("model")):
            disk.element.set("model", model)
        self.devices[list(self.devices).index(old.element)] = disk.element
        return disk

    def remove_disk(self, disk: Disk) -> None:
        self.devices.remove(disk.element)

    def _next_disk_name(self) -> str:
        """After all the others, so that none of them gets another name in the guest."""
        names = [each.name for each in self.disks if re.fullmatch("vd[a-z]+", each.name)]
        last = max(names, key=lambda name: (len(name), name), default="vd")[2:]
        kept = last.rstrip("z")
        raised = kept[:-1] + ascii_lowercase[ascii_lowercase.index(kept[-1]) + 1] if kept else "a"
        return "vd" + raised + "a" * (len(last) - len(kept))

    def _number_boot_devices(self) -> None:
        """Says the same order device by device. libvirt takes either way, and never both."""
        system = child(self.root, "os")
        for order, boot in enumerate(system.findall("boot"), 1):
            system.remove(boot)
            device = self.devices.find(_BOOT_DEVICES[boot.attrib["dev"]])
            if device is not None and not _boot_order(device):
                SubElement(device, "boot", order=str(order))


def child(parent: Element, tag: str) -> Element:
    """Adds it if there is none."""
    found = parent.find(tag)
    return SubElement(parent, tag) if found is None else found


def reconnects(disk: Disk) -> bool:
    return disk.element.find("source/reconnect[@enabled='yes']") is not None


def make_reconnect(disk: Disk) -> None:
    """Then the guest waits through a restart of the target, instead of losing the disk."""
    reconnect = child(child(disk.element, "source"), "reconnect")
    reconnect.attrib.update(enabled="yes", timeout=_RECONNECT_SEC)


def _vhost_disk(socket: str, name: str) -> Disk:
    disk = Disk(Element("disk", type="vhostuser", device="disk"))
    SubElement(disk.element, "driver", name="qemu", type="raw")
    SubElement(disk.element, "source", type="unix", path=socket)
    SubElement(disk.element, "target", dev=name, bus="virtio")
    make_reconnect(disk)
    return disk


def _boot_order(device: Element) -> int:
    """0 if it has none."""
    boot = device.find("boot")
    return 0 if boot is None else int(boot.attrib["order"])
