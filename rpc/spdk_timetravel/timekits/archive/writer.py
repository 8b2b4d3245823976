# SPDX-License-Identifier: BSD-3-Clause
"""An archive as a destination of timekits replicate. All its state is in the objects' headers.

One generation leads, and gets an object in each round. When a new base is due, a second is
written between the rounds. It takes over only once it has caught up and the first has passed its
base, so the increments never stop and the history has no hole.
"""

import argparse
import errno
import io
import secrets
import time
from functools import partial

from .. import display
from ..client import Client, Json
from ..errors import Failure, Refusal
from ..groups import Subject
from ..replication import sending
from ..replication import settings as replica_settings
from ..replication.destination import Produce, follower_name
from . import encryption, objects
from .catalog import Catalog, Generation
from .chain import Chain, Outlet
from .objects import Header, TooNew
from .settings import Settings
from .storage import Damage, open_storage

_LEAST_INCREMENT_BYTES = 1 << 30
_MISMATCHES = {
    -errno.EXDEV: "is the archive of another volume. A fetched or promoted copy counts as another",
    -errno.ESTALE: "has changes that the source lacks, as after its store was put back from a copy",
}


class Writer:
    # An object without changes shows that the points since the last are all the same.
    heartbeat_sec = 300.0

    def __init__(self, client: Client, args: argparse.Namespace) -> None:
        for option in replica_settings.Settings.of(args).as_words():
            raise Failure(f"{option.partition('=')[0]} is only for ssh:// and unix:")
        if args.as_name or args.ssh_config:
            raise Failure("--as and --ssh-config are only for ssh:// and unix:")
        if args.with_origin:
            raise Failure("an archive must be whole by itself. Leave --with-origin out")
        self._settings = Settings.of(args)
        self._recipients = encryption.checked_recipients(args.recipient or ())
        self._storage = open_storage(args.destination)
        self._client = client
        self._args = args
        self.follower = follower_name(self._storage.url)
        self.interval_sec: float = self._settings.interval_sec
        self.max_mib: int | None = self._settings.object_mib
        self._leader: Chain | None = None
        self._is_leader_damaged = False
        self._successor: Chain | None = None
        self._newest = 0
        self._has_warned = False

    def token(self) -> str | None:
        return self._opened().token

    def start(self) -> str | None:
        return None

    def take(self, produce: Produce) -> Json:
        leader = self._opened()
        stream, sent = self._make(produce)
        if self._is_leader_damaged:
            # The stream has only served to show that the source is still the archive's.
            self._leader, self._is_leader_damaged = self._new_chain(succeeds=(0, 0)), False
            nothing = {name: 0 for name, value in sent.items() if isinstance(value, int)}
            return nothing | {"complete": False}
        last = leader.append(stream, sent)
        if self._successor is None and sent["complete"] and self._needs_new_base(last):
            self._successor = self._new_chain(succeeds=None)
        if self._successor is None:
            return sent
        is_done = self._advance(self._successor, last, has_leader_caught_up=sent["complete"])
        return sent | {"complete": sent["complete"] and is_done}

    def close(self) -> None:
        """A write that failed may have happened, so the archive is read again."""
        self._leader = self._successor = None

    def _make(self, produce: Produce) -> tuple[bytes, Json]:
        stream = io.BytesIO()
        try:
            sent = produce(stream.write)
        except Refusal as refusal:
            if refusal.code not in _MISMATCHES:
                raise
            raise Failure(
                f"{self._storage.url} {_MISMATCHES[refusal.code]}. It stays as it is, and can "
                "still be fetched. Archive to a new prefix or folder"
            ) from None
        return stream.getvalue(), sent

    def _needs_new_base(self, last: Header) -> bool:
        settings = self._settings
        most_bytes = (settings.new_base_mib or 0) << 20 or max(
            2 * last.base_bytes, _LEAST_INCREMENT_BYTES
        )
        return last.first_seq > 0 and (
            last.increment_bytes >= most_bytes
            or objects.now() - last.began >= settings.new_base_sec * 1_000_000
            or last.has_mixed_keys
        )

    def _advance(self, chain: Chain, led: Header, *, has_leader_caught_up: bool) -> bool:
        """Writes some of the successor, and returns false if the next round should come at once.

        Past its base it gets one object a round, so the leader has seen its every snapshot.
        """
        had_base = chain.last is not None and chain.last.first_seq > 0
        end = time.monotonic() + (self.interval_sec if has_leader_caught_up else 0)
        subject = Subject(tuple(led.volumes), led.group or None, bool(led.group))
        while True:
            produce = partial(
                sending.send,
                self._client,
                subject,
                limit=self._args.limit,
                token=chain.token,
                start=None if had_base else "now",
                # This names the pin on the base's point, which the leader's streams must not drop.
                follower=follower_name(f"base for {self._storage.url}"),
                max_mib=self.max_mib,
                skip_unreadable=self._args.skip_unreadable,
            )
            stream, sent = self._make(produce)
            sending.warn_of_losses(sent)
            base_seq, _ = chain.first_point(sent)
            if has_leader_caught_up and sent["complete"] and 0 < base_seq <= led.reached_seq:
                chain.succeeds = led.generation, led.number + 1
            last = chain.append(stream, sent)
            if last.leads:
                self._leader, self._successor = chain, None
            if last.first_seq or sent["complete"] or time.monotonic() >= end:
                return last.leads or (sent["complete"] and (had_base or not last.first_seq))

    def _new_chain(self, succeeds: tuple[int, int] | None) -> Chain:
        self._newest += 1
        return Chain(self._outlet, self._newest, succeeds=succeeds)

    def _opened(self) -> Chain:
        if self._leader is None:
            self._storage.prepare(locks=self._settings.lock_sec is not None)
            self._leader = self._resume(Catalog(self._storage))
            if not self._recipients and not self._has_warned:
                display.warn(
                    f"{self._storage.url} is not encrypted: whoever can read it can read the "
                    "disks. To encrypt it, give --recipient"
                )
                self._has_warned = True
        return self._leader

    def _resume(self, catalog: Catalog) -> Chain:
        identity = catalog.identity or secrets.token_hex(16)
        self._outlet = Outlet(self._storage, identity, self._recipients, self._settings)
        self._is_leader_damaged = False
        if not catalog.generations:
            self._newest = 0
            return self._new_chain(succeeds=(0, 0))
        newest = catalog.generations[-1]
        self._newest = newest.number
        _refuse_newer_version(newest)
        known = [(each, each.last) for each in catalog.generations if each.last]
        if not known:
            raise Failure(
                f"no object in {self._storage.url} can be read: {newest.evident_problems()[-1]}. "
                "Archive to a new prefix or folder"
            )
        if not self._recipients and known[-1][1].recipients:
            raise Failure(
                f"{self._storage.url} is encrypted, so give --recipient. It has been encrypted to "
                f"{' and '.join(known[-1][1].recipients)}"
            )
        leading = next((each for each, last in reversed(known) if last.leads), known[-1][0])
        leader = Chain.resume(self._outlet, leading)
        leader.succeeds = leader.succeeds or (0, 0)
        if problems := leading.evident_problems():
            display.warn(f"{problems[0]}, so {self._storage.url} gets a new generation")
            self._is_leader_damaged = True
        elif newest is not leading and not newest.evident_problems():
            self._successor = Chain.resume(self._outlet, newest)
        return leader


def _refuse_newer_version(generation: Generation) -> None:
    try:
        generation.head(generation.length - 1)
    except TooNew:
        raise
    except Damage:
        return
