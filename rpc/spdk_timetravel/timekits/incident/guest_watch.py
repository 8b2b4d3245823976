# SPDX-License-Identifier: BSD-3-Clause
"""Tells whether a volume's guest is still writing, or trying to."""

import time

from .. import display, interrupts
from ..client import Client
from ..errors import Failure

# A busy ext4 commits its journal every 5 s.
_QUIET_SEC = 6
_POLL_SEC = 0.2


class GuestWatch:
    """Watches from when it is made."""

    def __init__(self, client: Client, volume: str) -> None:
        self._client = client
        self._volume = volume
        self._seq = client.stats(volume)["newest"]["seq"]
        self._errors = self._count_errors()

    def wait_for_quiet(self) -> None:
        """A volume that is not exported has no guest to wait for."""
        if not self._client.stats(self._volume)["exported"]:
            return
        display.tell(f"{self._volume} is exported; watching it for writes for {_QUIET_SEC} s")
        deadline = time.monotonic() + _QUIET_SEC
        while time.monotonic() < deadline:
            time.sleep(_POLL_SEC)
            interrupts.check()
            self.check()

    def check(self) -> None:
        since = f"seq:{self._seq}"
        # The seq alone would not do: the store's other volumes advance it too.
        if self._client.call("tt_time_query", name=self._volume, since=since, limit=1)["entries"]:
            sign = f"it has changed since {since}"
        elif self._count_errors() > self._errors:
            # A flood that has filled the store changes nothing, until a rollback makes room.
            sign = "its requests keep coming, and failing"
        else:
            return
        raise Failure(
            f"the guest is still writing to {self._volume}: {sign}. Power the guest off, and try "
            "again. Nothing was rolled back"
        )

    def _count_errors(self) -> int:
        [counters] = self._client.call("bdev_get_iostat", names=[self._volume])["bdevs"]
        return sum(counters.get("io_error", {}).values())
