# SPDX-License-Identifier: BSD-3-Clause
"""The points of a volume that are kept, for a search that halves them."""

import errno
from functools import cached_property

from ..client import Client, Json
from ..errors import Refusal
from .access import Point, VolumeFiles

# Of a point that has expired, or of a number that a crash skipped.
_NO_SUCH_POINT = (-errno.ERANGE, -errno.ENOENT, -errno.EINVAL)


class Points:
    """The window may move on meanwhile, so a point that it gives may be gone when it is pinned."""

    def __init__(self, client: Client, volume: str) -> None:
        self._client = client
        self._volume = volume

    @property
    def first(self) -> int:
        return self._landmarks[0]

    def between(self, low: int, high: int) -> int | None:
        """A change to the volume, or an old snapshot, about halfway. None if there is neither."""
        if landmarks := [seq for seq in self._landmarks if low < seq < high]:
            return landmarks[len(landmarks) // 2]
        top = high
        while self._landmarks[-1] <= low < top - 1:
            start, change = self._change_near(low, (low + top - 1) // 2)
            if change and change["seq"] < high:
                return int(change["seq"])
            top = start + 1
        return None

    def pin(self, files: VolumeFiles, seq: int) -> Point | None:
        """None if it has just expired. It is then not given again."""
        try:
            return files.pin(f"seq:{seq}")
        except Refusal as refusal:
            known = self._landmarks
            del self._landmarks
            if refusal.code not in _NO_SUCH_POINT or self._landmarks == known:
                raise
            return None

    def time_of_change_after(self, seq: int) -> str | None:
        """None if that is no longer known."""
        change = self._change_near(seq, seq)[1]
        return str(change["time"]) if change else None

    @cached_property
    def _landmarks(self) -> list[int]:
        """The snapshots from before the window, and then its start."""
        oldest: int = self._client.stats(self._volume)["oldest"]["seq"]
        snapshots = self._client.entries("tt_snapshot_list", name=self._volume)
        return sorted({oldest, *(each["seq"] for each in snapshots if each["seq"] < oldest)})

    def _change_near(self, low: int, seq: int) -> tuple[int, Json | None]:
        """The first change after `seq`, or after a lower number if a crash skipped that one."""
        good, bad, change = low - 1, seq + 1, None
        while bad - good > 1:
            try:
                reply = self._client.call(
                    "tt_time_query", name=self._volume, since=f"seq:{seq}", limit=1
                )
                good, change = seq, next(iter(reply["entries"]), None)
            except Refusal as refusal:
                if refusal.code not in _NO_SUCH_POINT:
                    raise
                bad = seq
            seq = (good + bad) // 2
        return max(good, low), change
