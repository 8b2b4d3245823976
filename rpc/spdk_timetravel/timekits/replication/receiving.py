# SPDX-License-Identifier: BSD-3-Clause
"""Takes streams into the replicas under one name."""

import time
from contextlib import suppress

from .. import display
from ..client import Client, Json
from ..errors import Refusal
from . import chunks, descriptors, header, matching, replicas, state, stream_call
from .chunks import Input
from .settings import Settings

_PURGE_RETRY_SEC = 600


class Receiver:
    def __init__(self, client: Client, name: str, settings: Settings) -> None:
        self._client = client
        self._name = name
        self._settings = settings
        # Looking them up costs more than a small stream does, so only new members cause it.
        self._members: list[str] = []
        self._replicas = replicas.Replicas([])
        self._purge_after: dict[tuple[str, int], float] = {}

    def token(self) -> str | None:
        """Where it stands. None if no volume has the name."""
        names = [each["name"] for each in self._present()]
        return self._status(names)["token"] if names else None

    def is_replica(self) -> bool:
        return any(map(state.is_replica, self._present()))

    def receive(self, source: Input, *, stop_if_demoted: bool = False) -> Json:
        """Reads exactly one stream.

        Returns tt_receive's result, with the `volumes`, those of them that were `made` and
        `demoted`, the `token`, and how many `purges` it applied and how many are `waiting_purges`.
        With `stop_if_demoted` it raises Demoted, so that the sender can leave out what is here.
        """
        first = source.chunk()
        stream = header.parse(first)
        members = [member.uuid for member in stream.members]
        if members != self._members:
            self._replicas = replicas.prepare(self._client, self._name, stream, self._settings)
        ready, self._members = self._replicas, []
        if ready.demoted and stop_if_demoted:
            raise Demoted

        def move(descriptor: int) -> None:
            write, chunk = descriptors.writer(descriptor), first
            while _is_taken(write, chunk) and not chunks.is_last(chunk):
                chunk = source.chunk()

        try:
            result = stream_call.call(self._client, "tt_receive", {"volumes": ready.names}, move)
        except BaseException:
            replicas.remove_if_empty(self._client, ready)
            raise
        replicas.drop_leavers(self._client, self._name, ready)
        self._members, self._replicas = members, replicas.Replicas(ready.names)

        status = self._status(ready.names)
        requests = status["purge_requests"]
        purges = sum(map(self._purge, requests)) if self._settings.accept_purges else 0
        return (
            result
            | {"volumes": ready.names, "made": ready.made, "demoted": ready.demoted}
            | {"token": status["token"], "purges": purges, "waiting_purges": len(requests) - purges}
        )

    def _present(self) -> list[Json]:
        return matching.under(self._name, replicas.volumes(self._client))

    def _status(self, volumes: list[str]) -> Json:
        status: Json = self._client.call("tt_replica_status", volumes=volumes)
        return status

    def _purge(self, request: Json) -> bool:
        name, number = key = request["name"], request["request"]
        if time.monotonic() < self._purge_after.get(key, 0):
            return False
        try:
            self._client.call("tt_purge", name=name, request=number)
        except Refusal as refusal:
            display.warn(f"request {number} to purge {name} must wait: {refusal}")
            self._purge_after[key] = time.monotonic() + _PURGE_RETRY_SEC
            return False
        return True


class Demoted(Exception):
    """The volumes have just become replicas, and have a token now."""


def _is_taken(write: chunks.Write, chunk: bytes) -> bool:
    """If the target has hung up, its answer says why."""
    with suppress(ConnectionError):
        write(chunk)
        return True
    return False
