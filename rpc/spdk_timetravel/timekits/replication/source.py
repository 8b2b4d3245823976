# SPDX-License-Identifier: BSD-3-Clause
"""Watches the volume or group that timekits replicate follows."""

import errno
import math
import time
from contextlib import suppress
from dataclasses import replace

from ..client import Client, Json
from ..errors import Refusal
from ..groups import Subject
from ..setup import live
from . import matching

# bdev_tt_list makes a busy store work for exact figures, so it is not asked in each round.
_MEMBERS_INTERVAL_SEC = 3


class Source:
    def __init__(self, client: Client, subject: Subject) -> None:
        self.subject = subject
        self._client = client
        self._listed_at = -math.inf
        self._leavers: set[str] = set()
        # Everything up to this seq has been sent, with the snapshots of the look before that.
        self._sent_seq: int | None = None
        self._snapshots: dict[str, list[tuple[str, int]]] = {}

    def look(self) -> bool:
        """Whether there is a new write, snapshot or member. Other news waits for a heartbeat."""
        if time.monotonic() >= self._listed_at + _MEMBERS_INTERVAL_SEC:
            self._list_members()
        before = self._snapshots
        self._snapshots = {name: self._snapshots_of(name) for name in self.subject.volumes}
        return (
            self._sent_seq is None
            or self._snapshots != before
            or any(map(self._has_writes, self.subject.volumes))
        )

    def was_sent(self, result: Json) -> None:
        # A store's first volume has reached nothing until it is written.
        self._sent_seq = result.get("reached", {}).get("seq", 0) if result["complete"] else None

    def forget(self) -> None:
        """After a fault, nothing can be taken as known."""
        self._sent_seq, self._listed_at = None, -math.inf

    def release_leavers(self, follower: str) -> None:
        """A disk that has left the group would keep its history for ever, and raise an alert."""
        while self._leavers:
            with suppress(Refusal):
                self._client.call_despite_interrupts(
                    "tt_follower_delete", volumes=[self._leavers.pop()], follower=follower
                )

    def _list_members(self) -> None:
        found = matching.under(self.subject.name, live.volumes(self._client))
        if len(stores := {each["store_uuid"] for each in found}) > 1:
            stores = {each["store_uuid"] for each in found if each["name"] in self.subject.volumes}
        members = tuple(each["name"] for each in found if each["store_uuid"] in stores)
        if not members:
            raise Refusal(-errno.ENODEV, f"{self.subject.title} is not there. See: timekits list")
        self._leavers = self._leavers.union(self.subject.volumes).difference(members)
        self.subject = replace(self.subject, volumes=members)
        self._listed_at = time.monotonic()

    def _snapshots_of(self, name: str) -> list[tuple[str, int]]:
        entries = self._client.entries("tt_snapshot_list", name=name)
        return [(entry["snapshot"], entry["seq"]) for entry in entries]

    def _has_writes(self, name: str) -> bool:
        changes = self._client.entries(
            "tt_time_query", name=name, since=f"seq:{self._sent_seq}", limit=1
        )
        try:
            return next(changes, None) is not None
        except Refusal:
            # The point has expired, which only a round can mend.
            return True
