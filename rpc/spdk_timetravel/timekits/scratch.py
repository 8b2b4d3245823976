# SPDX-License-Identifier: BSD-3-Clause
"""The temporary bdevs of one run, which are removed however it ends.

Their names say which process made them, so that a later run can remove those of a killed one.
"""

import errno
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import bdevs, interrupts
from .client import Client
from .display import warn
from .errors import Failure, Refusal

# The target lets no module examine a bdev whose name starts with this: see bdev/examine_blocker.c.
PREFIX = "timekits."
SECTOR_SIZE = 512

_NAME = re.compile(re.escape(PREFIX) + r"(\d+)-(\d+)-(\d+)\.(view|volume|image|hold)\d+")


@dataclass(frozen=True)
class View:
    name: str
    seq: int
    size: int


class Scratch:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._owner = f"{_pid_namespace()}-{os.getpid()}-{_start_time(os.getpid())}"
        self._names: list[str] = []
        self._made = 0

    def view(self, volume: str, at: str) -> View:
        """Also keeps the point from expiring."""
        name = self._make("view", "bdev_tt_view", source=volume, at=at)
        [bdev] = self._client.call("bdev_get_bdevs", name=name)
        return View(name, bdevs.details(bdev, "timetravel")["seq"], bdevs.size_of(bdev))

    def volume(self, beside: str, size_mib: int, block_size: int) -> str:
        """An empty volume in the store of another."""
        params = {"store": beside, "size_mib": size_mib, "block_size": block_size}
        return self._make("volume", "bdev_tt_add_volume", **params)

    def keep_as(self, name: str, new_name: str) -> None:
        """Makes one of these volumes a lasting one."""
        self._client.call("bdev_tt_rename", name=name, new_name=new_name)
        self._names.remove(name)

    def clone(self, volume: str, at: str) -> str:
        return self._make("volume", "bdev_tt_clone", source=volume, at=at)

    def image(self, path: Path, size: int, *, readonly: bool, block_size: int = SECTOR_SIZE) -> str:
        hint = "It must see the file under the same path, and be allowed to open it"
        params = {"filename": str(path.resolve()), "block_size": block_size, "readonly": readonly}
        try:
            name = self._make("image", "bdev_aio_create", **params)
        except Refusal as refusal:
            raise Failure(f"the target cannot open {path}: {refusal}. {hint}") from None
        if bdevs.size_of(self._client.call("bdev_get_bdevs", name=name)[0]) != size:
            raise Failure(f"the target sees a file of another size at {path}. {hint}")
        return name

    def nbd_socket(self, name: str, *, writable: bool = False) -> Path:
        """Serves one of these views or volumes, until it is removed."""
        # Both sides can reach that folder. Others may too, so they must not guess the name.
        path = Path(self._client.socket_path).with_name(f"{PREFIX}{secrets.token_hex(6)}.nbd")
        self._client.call("tt_nbd_start", name=name, socket=str(path), writable=writable)
        return path

    def stop_serving(self, name: str) -> None:
        for server in self._client.call("tt_nbd_list", name=name)["entries"]:
            self._client.call("tt_nbd_stop", socket=server["socket"])

    def remove(self, name: str) -> None:
        self._names.remove(name)
        _remove(self._client, name)

    def remove_all(self) -> None:
        while self._names:
            _remove(self._client, self._names.pop())

    def new_name(self, kind: str) -> str:
        self._made += 1
        return f"{PREFIX}{self._owner}.{kind}{self._made - 1}"

    def _make(self, kind: str, method: str, **params: object) -> str:
        name = self.new_name(kind)
        self._client.call(method, name=name, **params)
        self._names.append(name)
        return name


@contextmanager
def scratch_bdevs(client: Client) -> Iterator[Scratch]:
    with interrupts.deferred():
        for bdev in client.call("bdev_get_bdevs"):
            if is_abandoned(bdev["name"]):
                _remove(client, bdev["name"])
        scratch = Scratch(client)
        try:
            yield scratch
        finally:
            scratch.remove_all()


def is_temporary(name: str) -> bool:
    return _NAME.fullmatch(name) is not None


def is_abandoned(name: str) -> bool:
    """The processes of another container cannot be seen, so they count as running."""
    match = _NAME.fullmatch(name)
    if not match:
        return False
    namespace, pid, started = map(int, match.groups()[:3])
    return namespace == _pid_namespace() and _start_time(pid) != started


def _remove(client: Client, name: str) -> None:
    """Only warns of a failure, which must hide neither the run's result nor its error."""
    try:
        if ".image" in name:
            client.call_despite_interrupts("bdev_aio_delete", name=name)
        else:
            client.call_despite_interrupts("bdev_tt_delete", name=name, destroy=True)
    except Failure as failure:
        if not (isinstance(failure, Refusal) and failure.code == -errno.ENODEV):
            warn(f"the next import or export will remove {name}, as this one could not: {failure}")


def _pid_namespace() -> int:
    return Path("/proc/self/ns/pid").stat().st_ino


def _start_time(pid: int) -> int | None:
    """Tells a process from a later one with the same id. None if there is no such process."""
    try:
        status = Path(f"/proc/{pid}/stat").read_bytes()
    except (FileNotFoundError, ProcessLookupError):
        return None
    return int(status.rpartition(b")")[2].split()[19])
