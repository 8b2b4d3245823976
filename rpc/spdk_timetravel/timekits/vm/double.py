# SPDX-License-Identifier: BSD-3-Clause
"""Defines a double of a domain, which boots as it does and can reach nothing but its own disks.

It copies only what is known to be harmless, since libvirt has many ways out of a guest, and gains
more: network cards, host devices, shared folders, sockets, and QEMU's own options.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

from .definition import Definition, Disk, child

_SETTINGS = (
    *("name", "memory", "currentMemory", "maxMemory", "vcpu", "vcpus", "iothreads", "iothreadids"),
    *("os", "features", "cpu", "clock", "pm", "devices"),
)
_DEVICES = (
    *("emulator", "controller", "video", "memballoon", "iommu", "disk"),
    *("memory[@model='dimm']", "tpm/backend[@type='emulator']/.."),
    *("rng/backend[@model='builtin']/..", "rng/backend[@model='random']/.."),
)


def double_of(original: Definition, name: str, sockets: Mapping[str, str]) -> Definition:
    """`sockets` has a new one for the name of each disk that is a volume."""
    double = Definition(original.text())
    root, devices = double.root, double.devices
    _keep(root, _SETTINGS)
    _keep(devices, _DEVICES)
    child(root, "name").text = name
    system = child(root, "os")
    _remove(system, "smbios", "boot[@dev='network']")
    # It has no screen to accelerate.
    for model in devices.findall("video/model"):
        _remove(model, "acceleration")
    for state in devices.findall("tpm/backend"):
        _remove(state, "source")
        state.attrib.pop("persistent_state", None)
    _copy_uefi_variables(system)

    for disk in double.disks:
        if disk.name in sockets:
            child(disk.element, "source").set("path", sockets[disk.name])
        elif not _is_harmless(disk):
            double.remove_disk(disk)
    double.share_memory()
    double.add_agent_channel()
    SubElement(devices, "serial", type="pty")
    return double


def _is_harmless(disk: Disk) -> bool:
    """Such as the CD with a cloud image's settings."""
    return not disk.is_writable and disk.element.get("type") in ("file", "volume")


def _copy_uefi_variables(system: Element) -> None:
    """They say what to boot. libvirt makes the double a file of its own from the template."""
    if (variables := system.find("nvram")) is None:
        return
    path = (variables.text or "").strip()
    template = variables.get("template")
    variables.clear()
    # A domain that has never run has none yet. Its folder may be closed to this user.
    if path and not _is_missing(path):
        template = path
    if template:
        variables.set("template", template)
    else:
        system.remove(variables)


def _is_missing(path: str) -> bool:
    try:
        return not Path(path).exists()
    except PermissionError:
        return False


def _keep(parent: Element, patterns: Iterable[str]) -> None:
    kept = {each for pattern in patterns for each in parent.findall(pattern)}
    parent[:] = [each for each in parent if each in kept]


def _remove(parent: Element, *patterns: str) -> None:
    for pattern in patterns:
        for each in parent.findall(pattern):
            parent.remove(each)
