# SPDX-License-Identifier: BSD-3-Clause
"""The files in a target's folder for state.

setup.json has the stores and exports, and can be copied to a standby. host.json has what differs
from host to host.
"""

import fcntl
import json
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from .. import display, files, interrupts
from ..client import Client, Json
from ..errors import Failure
from . import live
from .model import KINDS, Export, Store

SETUP_FILE = "setup.json"
_HOST_FILE = "host.json"
_LOCK_FILE = "lock"
_VERSION = 1
_POLL_SEC = 0.05
_METHOD = "timekits_get_setup"

_Item = TypeVar("_Item", Store, Export)


@dataclass
class Host:
    standby: bool = False
    # Linux refuses a second target of one subsystem if their controller ids clash.
    first_controller_id: int = 1
    # Why each store or export did not come up, by its key.
    errors: dict[str, str] = field(default_factory=dict)


@dataclass
class Setup:
    # None if the target saves nothing.
    folder: Path | None
    sockets: Path
    resuming: bool
    host: Host = field(default_factory=Host)
    stores: list[Store] = field(default_factory=list)
    exports: list[Export] = field(default_factory=list)
    # Entries that make no sense, by list. They stay in the file, for someone to mend.
    unreadable: dict[str, list[Any]] = field(default_factory=dict)
    # What should be up and is not, and why. Only read() fills it in.
    broken: dict[str, str] = field(default_factory=dict)

    def save(self) -> None:
        entries = {
            "stores": [*map(asdict, self.stores), *self.unreadable.get("stores", ())],
            "exports": [*map(asdict, self.exports), *self.unreadable.get("exports", ())],
        }
        self.save_host()
        self._write(SETUP_FILE, {"version": _VERSION, **entries})

    def save_host(self) -> None:
        self._write(_HOST_FILE, asdict(self.host))

    def warn_if_unsaved(self) -> None:
        if self.folder is None:
            display.warn(
                "this lasts only until the target stops, as it was not started with --state FOLDER"
            )

    def refuse_standby(self) -> None:
        if self.host.standby:
            raise Failure("this host is a standby. To serve from it, run: timekits takeover")

    def _write(self, name: str, content: Json) -> None:
        if self.folder is not None:
            with files.new_file(self.folder / name, replace=True) as partial:
                # The names of the hosts are as good as passwords where they have no secret.
                partial.chmod(0o600)
                partial.write_text(json.dumps(content, indent=2) + "\n")


def read(client: Client, *, wait: bool = False) -> Setup:
    """While the target is bringing its setup back, nothing counts as broken."""
    setup = _load(_locate(client, wait))
    if not setup.resuming:
        setup.broken = find_broken(client, setup)
    return setup


@contextmanager
def editing(client: Client, *, wait: bool = True) -> Iterator[Setup]:
    """Keeps other commands out, and puts off Ctrl-C until a change is whole or undone."""
    setup = _locate(client, wait)
    with ExitStack() as stack:
        if setup.folder is not None:
            lock = setup.folder / _LOCK_FILE
            lock.touch(0o600)
            fcntl.flock(stack.enter_context(lock.open("rb")), fcntl.LOCK_EX)
        stack.enter_context(interrupts.deferred())
        yield _load(setup)


def find_broken(client: Client, setup: Setup) -> dict[str, str]:
    broken = {
        f"an entry of '{name}' in {setup.folder}/{SETUP_FILE}, {json.dumps(entry)[:80]}": (
            "it lacks a field, or has one that is wrong. Mend it or delete it"
        )
        for name, entries in setup.unreadable.items()
        for entry in entries
    }
    if setup.host.standby or not (setup.stores or setup.exports):
        return broken
    up = {volume["store_uuid"] for volume in live.volumes(client)}
    up |= {served.name for served in live.served(client) if served.is_reachable}
    items: list[Store | Export] = [*setup.stores, *setup.exports]
    gone = "it has gone from the target since it started"
    return broken | {
        str(item): setup.host.errors.get(item.key, gone) for item in items if item.key not in up
    }


def _locate(client: Client, wait: bool) -> Setup:
    beside_socket = Path(client.socket_path).parent
    # An old target keeps running after an install, and the module can be in another application.
    if _METHOD not in client.call("rpc_get_methods"):
        return Setup(None, beside_socket, False)
    while (found := client.call(_METHOD))["resuming"] and wait:
        time.sleep(_POLL_SEC)
    folder = Path(found["state"]) if found["state"] else None
    return Setup(folder, Path(found["sockets"] or beside_socket), found["resuming"])


def _load(setup: Setup) -> Setup:
    if setup.folder is None:
        return setup
    try:
        setup.host = Host(**_json_of(path := setup.folder / _HOST_FILE))
        content = _json_of(path := setup.folder / SETUP_FILE)
        if content.get("version", _VERSION) != _VERSION:
            raise ValueError("a later release has written it")
        setup.stores = _items(setup, Store, "stores", content)
        setup.exports = _items(setup, Export, "exports", content)
    except (ValueError, TypeError) as error:
        raise Failure(
            f"cannot read {path}: {error}. Mend it or move it away, and run: timekits resume"
        ) from None
    return setup


def _json_of(path: Path) -> Json:
    content = json.loads(path.read_bytes()) if path.exists() else {}
    if not isinstance(content, dict):
        raise ValueError("it is not a JSON object")
    return content


def _items(setup: Setup, kind: type[_Item], name: str, content: Json) -> list[_Item]:
    items = []
    for entry in content.get(name, ()):
        try:
            item = kind(**entry)
        except TypeError:
            item = None
        if item is not None and _is_sound(item):
            items.append(item)
        else:
            setup.unreadable.setdefault(name, []).append(entry)
    return items


def _is_sound(item: Store | Export) -> bool:
    texts: list[object] = [item.name, item.key]
    if isinstance(item, Store):
        texts += [item.base, item.path or ""]
    elif item.kind in KINDS and isinstance(item.hosts, dict) and isinstance(item.addresses, list):
        texts += [item.volume, item.volume_uuid, item.user or "", *item.addresses]
        texts += [secret or "" for secret in item.hosts.values()]
    else:
        return False
    return all(isinstance(text, str) for text in texts)
