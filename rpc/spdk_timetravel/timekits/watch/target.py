# SPDX-License-Identifier: BSD-3-Clause
"""Looks at the target. It asks for lists, and makes no call for each volume."""

import logging
import os
import socket
import time
from contextlib import closing
from dataclasses import dataclass, field

from .. import alerts, stores
from ..client import Client, Json
from ..errors import Failure, Refusal
from ..setup import saved
from . import messages
from .messages import Message


@dataclass(frozen=True)
class Store:
    # As bdev_tt_get_stats gives them, so each has the figures of the store too.
    volumes: list[Json]
    alerts: list[Json]

    @property
    def figures(self) -> Json:
        return self.volumes[0]

    @property
    def uuid(self) -> str:
        return str(self.figures["store_uuid"])


@dataclass(frozen=True)
class Look:
    answered: bool
    stores: list[Store] = field(default_factory=list)
    troubles: list[Message] = field(default_factory=list)
    # None while it is not known, as when the target is still bringing its setup back.
    broken: dict[str, str] | None = None
    # On the monotonic clock.
    taken: float = field(default_factory=time.monotonic)

    def shows_end_of(self, trouble: Message) -> bool:
        """What cannot be seen is not known to be well."""
        if not self.answered or any(each.subject == trouble.subject for each in self.troubles):
            return False
        if trouble.kind == "broken":
            return self.broken == {}
        store = trouble.details.get("store")
        return store is None or any(each.uuid == store for each in self.stores)


class Target:
    def __init__(self, socket_path: str, down_after: float) -> None:
        self._socket_path = socket_path
        self._down_after = down_after
        self._silent_since: float | None = None
        self._broken_since: dict[str, float] = {}
        # SPDK's client takes no time limit for connecting, which blocks too once a hung target's
        # queue of connections is full.
        socket.setdefaulttimeout(down_after)

    def look(self) -> Look:
        started = time.monotonic()
        try:
            try:
                look = self._ask()
            except Refusal:
                # A volume or a store may have gone between two calls.
                look = self._ask()
        except Failure as failure:
            self._broken_since = {}
            if self._silent_since is None:
                self._silent_since = started
            silence = time.monotonic() - self._silent_since
            if silence < self._down_after:
                return Look(answered=False)
            is_hung = time.monotonic() - started >= self._down_after
            down = messages.target_down(self._socket_path, self._reason(failure, is_hung), silence)
            return Look(answered=False, troubles=[down])
        self._silent_since = None
        return look

    def _ask(self) -> Look:
        with closing(_Connection(self._socket_path)) as client:
            by_store: dict[str, list[Json]] = {}
            for volume in stores.listed(client):
                by_store.setdefault(volume["store_uuid"], []).append(volume)
            found = [
                Store(volumes, alerts.of_store(client, volumes[0]["name"]))
                for volumes in by_store.values()
            ]
            broken = _broken(client)
        troubles = [messages.read_only(each.figures) for each in found if each.figures["read_only"]]
        if lasting := self._lasting(broken or {}):
            troubles.append(messages.broken(lasting))
        return Look(True, found, troubles, broken)

    def _lasting(self, broken: dict[str, str]) -> dict[str, str]:
        """A command that is half done, such as unexpose, makes things look broken for a while."""
        now = time.monotonic()
        since = self._broken_since = {what: self._broken_since.get(what, now) for what in broken}
        return {what: why for what, why in broken.items() if now - since[what] >= self._down_after}

    def _reason(self, failure: Failure, is_hung: bool) -> str:
        if is_hung:
            return "it is running, but seems to be hung"
        if not os.path.exists(self._socket_path):
            return "its socket is not there"
        return (
            str(failure)
            .removesuffix(". Give its RPC socket with -s")
            .rpartition(f"{self._socket_path}: ")[2]
        )


def _broken(client: "_Connection") -> dict[str, str] | None:
    try:
        setup = saved.read(client)
    except (Failure, OSError) as error:
        if client.is_lost:
            raise
        # A file that cannot be read must not keep the alerts back.
        return {"the saved setup": str(error)}
    return None if setup.resuming else setup.broken


class _Connection(Client):
    """One of many in the life of a process."""

    def __init__(self, socket_path: str) -> None:
        try:
            super().__init__(socket_path)
        finally:
            # SPDK's client adds one each time, and they would pile up.
            logging.getLogger(f"JSONRPCClient({socket_path})").handlers.clear()

    @property
    def is_lost(self) -> bool:
        return self._lost

    def close(self) -> None:
        self._replies.close()
        self._connection.sock.close()
