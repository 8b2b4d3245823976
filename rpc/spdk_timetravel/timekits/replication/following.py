# SPDX-License-Identifier: BSD-3-Clause
"""The rounds of timekits replicate: each sends what has changed, and moves the saved cursor."""

import errno
import math
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace

from .. import display
from ..client import Client, Json
from ..errors import Failure, Refusal, Unreachable
from ..groups import Subject
from . import pace, sending
from .chunks import Write
from .destination import Destination
from .source import Source

# The next round mends these, by the destination's new token.
_MENDED = {-errno.ENOLINK, -errno.ERANGE}
# A target that restarts, a link that breaks or garbles, or a store that is full, busy or
# without its key.
PASSING = _MENDED | {
    -code
    for code in (
        *(errno.ECONNREFUSED, errno.ECONNRESET, errno.EPIPE, errno.EILSEQ, errno.ECANCELED),
        *(errno.ENODEV, errno.ESHUTDOWN, errno.EROFS, errno.ENOSPC, errno.EDQUOT),
        *(errno.EBUSY, errno.EAGAIN, errno.ENOMEM, errno.ENODATA, errno.ENOKEY),
    )
}

_COUNTS = (
    *("changes", "data_bytes", "compressed_bytes", "references", "snapshots", "purges"),
    *("gaps", "skipped_snapshots", "lost_pages"),
)
_CURSOR_INTERVAL_SEC = 1
_FIRST_WAIT_SEC = 0.5
_LONGEST_WAIT_SEC = 30
_MOST_MENDS = 8


@dataclass(frozen=True)
class Options:
    once: bool
    limit: pace.Limit | None
    max_lag_sec: int | None
    skip_unreadable: bool
    with_origin: bool


class Follower:
    def __init__(
        self, client: Client, subject: Subject, destination: Destination, options: Options
    ) -> None:
        self.totals = Counter(dict.fromkeys(_COUNTS, 0))
        self.reached: Json | None = None
        self._client = client
        self._destination = destination
        self._options = options
        self._source = Source(client, subject)
        self._sent_at = -math.inf
        # The destination's token, and whether the source has yet to be told of it.
        self._token: str | None = None
        self._has_moved = False
        self._cursor_at = -math.inf
        self._cursor_volumes: tuple[str, ...] = ()
        self._failures = 0

    def run(self) -> None:
        """Ends by a lasting fault or a signal; or with `once`, when it has caught up."""
        try:
            while True:
                began = time.monotonic()
                try:
                    has_caught_up = self._round()
                except Failure as failure:
                    self._recover(failure)
                    continue
                if has_caught_up and self._options.once:
                    return
                if has_caught_up:
                    pace.sleep(began + self._destination.interval_sec - time.monotonic())
        finally:
            self._destination.close()
            with suppress(Failure):
                self._save_cursor()

    def _round(self) -> bool:
        destination, began = self._destination, time.monotonic()
        has_changed = self._source.look()
        if self._source.subject.volumes != self._cursor_volumes:
            self._token, self._has_moved = destination.token(), True
            self._save_cursor()
        is_complete = True
        if has_changed or began >= self._sent_at + destination.heartbeat_sec:
            is_complete = self._send()
            self._sent_at = began
        if self._options.once or time.monotonic() >= self._cursor_at + _CURSOR_INTERVAL_SEC:
            self._save_cursor()
        return is_complete

    def _save_cursor(self) -> None:
        if self._has_moved:
            self._client.call_despite_interrupts(
                "tt_follower_set",
                volumes=self._source.subject.volumes,
                follower=self._destination.follower,
                token=self._token,
                max_lag_sec=self._options.max_lag_sec,
            )
            self._has_moved, self._cursor_at = False, time.monotonic()
            self._cursor_volumes = self._source.subject.volumes
            self._source.release_leavers(self._destination.follower)

    def _send(self) -> bool:
        destination, options = self._destination, self._options
        token, start = destination.token(), destination.start()

        def produce(write: Write) -> Json:
            return sending.send(
                *(self._client, self._source.subject, write, options.limit),
                token=token,
                start=start,
                follower=destination.follower,
                max_mib=destination.max_mib,
                skip_unreadable=options.skip_unreadable,
                with_origin=options.with_origin,
            )

        result = destination.take(produce)
        self._source.was_sent(result)
        self._token, self._has_moved = destination.token(), True
        self.totals.update({name: result[name] for name in _COUNTS})
        sending.warn_of_losses(result)
        if self._failures and not options.once:
            display.tell(f"{destination.follower} is following {self._source.subject.title}")
        self._failures = 0
        self.reached = result.get("reached", self.reached)
        return bool(result["complete"])

    def _recover(self, failure: Failure) -> None:
        code = failure.code if isinstance(failure, Refusal) else None
        self._destination.close()
        self._source.forget()
        self._failures += 1
        if code in _MENDED and self._failures <= _MOST_MENDS:
            self._options = replace(self._options, with_origin=False)
            return
        if self._options.once or not (isinstance(failure, Unreachable) or code in PASSING):
            raise failure
        wait = min(_FIRST_WAIT_SEC * 2 ** min(self._failures - 1, 10), _LONGEST_WAIT_SEC)
        display.warn(f"{failure}. Trying again in {wait:g} s")
        pace.sleep(wait)
        with suppress(Unreachable):
            self._client.reconnect()
