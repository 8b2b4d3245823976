# SPDX-License-Identifier: BSD-3-Clause
"""Appends objects to one generation, and keeps all of it locked for as long as its last point."""

import io
from dataclasses import dataclass, field

from ..client import Json
from ..errors import Failure
from ..replication import header as stream_header
from ..replication.chunks import Input
from . import encryption, objects
from .catalog import Generation
from .objects import Header, microseconds
from .settings import Settings
from .storage import Lock, Storage, Stored, Taken

_SEC = 1_000_000
_COUNTS = ("changes", "gaps", "snapshots", "purges", "lost_pages")
# Extending the locks takes a request for each object, so it should be rare.
_MOST_SPARE_SEC = 86400


@dataclass(frozen=True)
class Outlet:
    """What all the chains of an archive write with."""

    storage: Storage
    identity: str
    recipients: list[str]
    settings: Settings


@dataclass
class Chain:
    outlet: Outlet
    generation: int
    last: Header | None = None
    checksum: str = ""
    entries: list[Stored] = field(default_factory=list)
    # Set when it takes over: the generation before it and the length of that, or zeros.
    succeeds: tuple[int, int] | None = None

    @classmethod
    def resume(cls, outlet: Outlet, generation: Generation) -> "Chain":
        last = generation.last
        assert last is not None
        return cls(
            *(outlet, generation.number, last, generation.head(last.number).checksum),
            list(generation.entries.values()),
            (last.generation_before, last.objects_before) if last.leads else None,
        )

    @property
    def token(self) -> str | None:
        return self.last.token if self.last else None

    def first_point(self, sent: Json) -> tuple[int, int]:
        """The seq and time of its base, if that is whole once it has this stream."""
        if self.last and self.last.first_seq:
            return self.last.first_seq, self.last.first_time
        return _point(sent.get("first"))

    def append(self, stream: bytes, sent: Json) -> Header:
        """`sent` is tt_send's result for the stream."""
        stored = encryption.encrypt(stream, self.outlet.recipients)
        now = objects.now()
        began = self.last.began if self.last else now
        lock = self._lock(began, now)
        described = stream_header.parse(Input(io.BytesIO(stream).read).chunk())
        first_seq, first_time = self.first_point(sent)
        reached_seq, reached_time = _point(sent.get("reached"))
        generation_before, objects_before = self.succeeds or (0, 0)
        is_base = not self._so_far("first_seq")
        header = Header(
            archive=self.outlet.identity,
            generation=self.generation,
            number=self.last.number + 1 if self.last else 0,
            previous=self.checksum,
            written=now,
            volumes=[member.name for member in described.members],
            group=described.group,
            token=sent["token"],
            first_seq=first_seq,
            first_time=first_time,
            reached_seq=reached_seq,
            reached_time=reached_time,
            leads=self.succeeds is not None,
            generation_before=generation_before,
            objects_before=objects_before,
            began=began,
            base_bytes=self._so_far("base_bytes") + (len(stored) if is_base else 0),
            increment_bytes=self._so_far("increment_bytes") + (0 if is_base else len(stored)),
            **{name: self._so_far(name) + sent[name] for name in _COUNTS},
            locked_until=microseconds(lock.until) if lock else self._so_far("locked_until"),
            is_locked=lock is not None,
            recipients=self.outlet.recipients,
            has_mixed_keys=self.last is not None
            and (self.last.has_mixed_keys or self.last.recipients != self.outlet.recipients),
            size=len(stored),
            sha256=objects.sha256(stored),
        )
        lines, checksum = header.encode()
        if len(lines) > objects.MOST_HEADER_BYTES:
            raise Failure("there are too many recipients to name in an object's header")
        try:
            self.entries.append(self.outlet.storage.create(header.name, lines + stored, lock))
        except Taken as taken:
            raise Failure(
                f"something else is writing to {self.outlet.storage.url}: {taken}. Stop the other "
                "timekits replicate, or give each a place of its own"
            ) from None
        self.last, self.checksum = header, checksum
        return header

    def _so_far(self, name: str) -> int:
        return int(getattr(self.last, name, 0))

    def _lock(self, began: int, now: int) -> Lock | None:
        """A point needs every object before it, so all have one date, set for the expected end."""
        settings = self.outlet.settings
        if settings.lock_sec is None:
            return None
        until = self._so_far("locked_until")
        if self.last and self.last.is_locked and until >= now + settings.lock_sec * _SEC:
            return Lock(settings.lock_mode, objects.moment_of(until))
        end_sec = max(began // _SEC + settings.new_base_sec, now // _SEC) + 1
        spare_sec = min(settings.new_base_sec, _MOST_SPARE_SEC)
        until = max(until, (end_sec + spare_sec + settings.lock_sec) * _SEC)
        lock = Lock(settings.lock_mode, objects.moment_of(until))
        self.outlet.storage.extend(self.entries, lock)
        return lock


def _point(point: Json | None) -> tuple[int, int]:
    return (point["seq"], max(0, microseconds(point["time"]))) if point else (0, 0)
