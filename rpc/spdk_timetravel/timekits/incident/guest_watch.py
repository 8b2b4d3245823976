# SPDX-License-Identifier: BSD-3-Clause
"""Tells whether the guest of some volumes is still writing, or trying to."""

import time
from collections.abc import Sequence

from .. import display, interrupts
from ..client import Client
from ..errors import Failure

# A busy ext4 commits its journal every 5 s.
_QUIET_SEC = 6
_POLL_SEC = 0.2


class GuestWatch:
    """Watches from when it is made."""

    def __init__(self, client: Client, volumes: Sequence[str]) -> None:
        self._client = client
        self._seq = client.stats(volumes[0])["newest"]["seq"]
        self._errors = {volume: self._count_errors(volume) for volume in volumes}

    def exported(self) -> list[str]:
        return [volume for volume in self._errors if self._client.stats(volume)["exported"]]

    def wait_for_quiet(self) -> None:
        """A volume that is not exported has no guest to wait for."""
        if not (exported := self.exported()):
            return
        for volume in exported:
            display.tell(f"{volume} is exported; watching it for writes for {_QUIET_SEC} s")
        deadline = time.monotonic() + _QUIET_SEC
        while time.monotonic() < deadline:
            time.sleep(_POLL_SEC)
            interrupts.check()
            self.check()

    def warn_of_idle_guests(self) -> None:
        for name in self.exported():
            display.warn(
                f"{name} is exported. A guest that is only idle or paused would write what "
                "it has cached over the restored disk: it must be off, and boot afresh"
            )

    def check(self) -> None:
        for volume in self._errors:
            if sign := self._sign_of_writing(volume):
                raise Failure(
                    f"the guest is still writing to {volume}: {sign}. Power the guest off, and "
                    "try again. Nothing was rolled back"
                )

    def _sign_of_writing(self, volume: str) -> str | None:
        since = f"seq:{self._seq}"
        # The seq alone would not do: the store's other volumes advance it too.
        if self._client.call("tt_time_query", name=volume, since=since, limit=1)["entries"]:
            return f"it has changed since {since}"
        if self._count_errors(volume) > self._errors[volume]:
            # A flood that has filled the store changes nothing, until a rollback makes room.
            return "its requests keep coming, and failing"
        return None

    def _count_errors(self, volume: str) -> int:
        [counters] = self._client.call("bdev_get_iostat", names=[volume])["bdevs"]
        return sum(counters.get("io_error", {}).values())
