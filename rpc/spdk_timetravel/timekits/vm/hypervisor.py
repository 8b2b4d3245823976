# SPDX-License-Identifier: BSD-3-Clause
"""libvirt's domains, with its errors as failures. Its binding is loaded on first use."""

import importlib
import site
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from ..errors import Failure
from .definition import Definition

_MOST_NAMES = 10


class LibvirtError(Failure):
    def __init__(self, doing: str, reason: str, code: int) -> None:
        super().__init__(f"cannot {doing}: {reason}")
        self.reason = reason
        self.code = code

    def is_kind(self, name: str) -> bool:
        return bool(self.code == getattr(_binding(), f"VIR_ERR_{name}"))


@cache
def _binding(name: str = "libvirt") -> Any:
    # PyPI's copy needs a compiler and libvirt's headers, so an environment borrows the system's.
    usual = sys.path[:]
    sys.path += site.getsitepackages([sys.base_prefix])
    try:
        return importlib.import_module(name)
    except ImportError:
        raise Failure(
            "timekits vm needs libvirt's Python binding. Install the package python3-libvirt"
        ) from None
    finally:
        sys.path[:] = usual


@contextmanager
def _trying(doing: str) -> Iterator[None]:
    libvirt = _binding()
    try:
        yield
    except libvirt.libvirtError as error:
        reason = " ".join(str(error).split()).rstrip(".")
        raise LibvirtError(doing, reason, error.get_error_code()) from None


def is_local(uri: str) -> bool:
    try:
        return urlsplit(uri).hostname in (None, "localhost", "127.0.0.1", "::1")
    except ValueError:
        return False


def _check_local(uri: str) -> None:
    if not is_local(uri):
        raise Failure(
            f"{uri} is not on this machine. A guest reaches its volumes through Unix sockets, so "
            "run timekits vm on the host that has both the target and the guest"
        )


class Hypervisor:
    def __init__(self, uri: str | None) -> None:
        """Without a URI, libvirt chooses as it does for virsh."""
        _check_local(uri or "")
        # Or it would print each error itself.
        _binding().registerErrorHandler(lambda *_: None, None)
        with _trying(f"connect to libvirt{f' at {uri}' if uri else ''}"):
            self._connection = _binding().open(uri)
            self.uri: str = self._connection.getURI()
        _check_local(self.uri)

    def domain(self, name: str) -> "Domain":
        """By its name or its UUID."""
        domains = self.domains()
        named = [each for each in domains if each.name == name]
        for domain in named or (each for each in domains if each.uuid == name.lower()):
            return domain
        names = sorted(each.name for each in domains)
        known = ", ".join(names[:_MOST_NAMES]) + " and more" * (len(names) > _MOST_NAMES)
        raise Failure(
            f"there is no domain {name} at {self.uri}, which has {known or 'none'}. "
            "--connect chooses another libvirt, such as qemu:///system"
        )

    def domains(self) -> list["Domain"]:
        with _trying("list the domains"):
            return [Domain(self, each) for each in self._connection.listAllDomains()]

    def define(self, definition: Definition) -> "Domain":
        with _trying(f"define {definition.name}"):
            return Domain(self, self._connection.defineXML(definition.text()))

    def start_temporary(self, definition: Definition) -> "Domain":
        """It starts paused, and libvirt ends it when this process ends, however that happens."""
        libvirt = _binding()
        # libvirt never deletes the UEFI variables of a domain that was transient from the start.
        handle = self.define(definition).handle
        with _trying(f"start {definition.name}"):
            try:
                handle.createWithFlags(
                    libvirt.VIR_DOMAIN_START_PAUSED | libvirt.VIR_DOMAIN_START_AUTODESTROY
                )
            finally:
                handle.undefineFlags(libvirt.VIR_DOMAIN_UNDEFINE_NVRAM)
        return Domain(self, handle)

    def path_of(self, pool: str, volume: str) -> str:
        with _trying(f"find {volume} in the pool {pool}"):
            found = self._connection.storagePoolLookupByName(pool).storageVolLookupByName(volume)
            return str(found.path())


class Domain:
    def __init__(self, hypervisor: Hypervisor, handle: Any) -> None:
        self.hypervisor = hypervisor
        self.handle = handle
        self.name: str = handle.name()
        self.uuid: str = handle.UUIDString()

    def is_on(self) -> bool:
        """Also if it is paused."""
        try:
            return bool(self._call("look at", "isActive"))
        except LibvirtError as error:
            if error.is_kind("NO_DOMAIN"):
                return False
            raise

    def is_paused(self) -> bool:
        return bool(self._call("look at", "state")[0] == _binding().VIR_DOMAIN_PAUSED)

    def was_shut_down(self) -> bool:
        libvirt = _binding()
        state = [libvirt.VIR_DOMAIN_SHUTOFF, libvirt.VIR_DOMAIN_SHUTOFF_SHUTDOWN]
        return bool(self._call("look at", "state") == state)

    def is_saved(self) -> bool:
        """Would it start with the memory that `virsh managedsave` kept?"""
        return bool(self._call("look at", "hasManagedSaveImage"))

    def check_persistent(self) -> None:
        if not self._call("look at", "isPersistent"):
            raise Failure(
                f"{self.name} is transient, so libvirt forgets it when it stops. "
                "Define it first, with virsh dumpxml and virsh define"
            )

    def definition(self) -> Definition:
        """For its next start. It has the passwords too, which defining it again would lose."""
        libvirt = _binding()
        flags = libvirt.VIR_DOMAIN_XML_INACTIVE | libvirt.VIR_DOMAIN_XML_SECURE
        return Definition(self._call("read", "XMLDesc", flags))

    def present_definition(self) -> Definition:
        """As it runs, if it does."""
        return Definition(self._call("read", "XMLDesc"))

    def plug_in(self, device: str) -> None:
        self._call("plug it into", "attachDeviceFlags", device, _binding().VIR_DOMAIN_AFFECT_LIVE)

    def start(self) -> None:
        self._call("start", "create")

    def resume(self) -> None:
        self._call("resume", "resume")

    def power_off(self) -> None:
        try:
            self._call("stop", "destroy")
        except LibvirtError:
            if self.is_on():
                raise

    def discard_saved_memory(self) -> None:
        self._call("discard the saved memory of", "managedSaveRemove")

    def freeze(self) -> int:
        return int(self._call("freeze", "fsFreeze"))

    def thaw(self) -> int:
        return int(self._call("thaw", "fsThaw"))

    def ask_agent(self, request: str, timeout_sec: int) -> str:
        with _trying(f"use the guest agent of {self.name}"):
            ask = _binding("libvirt_qemu").qemuAgentCommand
            return str(ask(self.handle, request, timeout_sec, 0))

    def open_console(self) -> Callable[[], bytes]:
        """Gives a function that returns the serial console's new output, and never waits.

        Output arrives only during other calls to libvirt. A thread that waited for it would
        block those.
        """
        with _trying(f"open the console of {self.name}"):
            stream = self.handle.connect().newStream(_binding().VIR_STREAM_NONBLOCK)
            self.handle.openConsole(None, stream)

        def read() -> bytes:
            output = b""
            with suppress(LibvirtError), _trying("read the console"):
                # It gives a number if there is nothing yet.
                while isinstance(piece := stream.recv(1 << 16), bytes) and piece:
                    output += piece
            return output

        return read

    def _call(self, verb: str, method: str, *arguments: object) -> Any:
        with _trying(f"{verb} {self.name}"):
            return getattr(self.handle, method)(*arguments)
