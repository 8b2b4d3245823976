# SPDX-License-Identifier: BSD-3-Clause
"""The names and the format of an archive's objects: two plain lines, and then one stream."""

import hashlib
import json
import re
from dataclasses import asdict, dataclass, fields
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, get_args, get_origin

from ..client import Json
from .storage import Damage

VERSION = 1
MOST_HEADER_BYTES = 1 << 16

_NAME = re.compile(r"([0-9]{6})/([0-9]{10})\.tta")
_FIRST_LINE = re.compile(rb"TTARCHIVE ([0-9]{1,9}) ([^\n]*)\n")
_EPOCH = datetime.fromtimestamp(0, UTC)
# As microseconds, that is in the year 6500.
_MOST_NUMBER = 1 << 57


class TooNew(Damage):
    """It may be sound, but this version cannot tell."""


@dataclass(frozen=True)
class Header:
    """All that can be read without the key. Times are microseconds since 1970."""

    # Random, and the same in all the objects of an archive.
    archive: str
    generation: int
    number: int
    # The checksum of the header before it in the generation.
    previous: str
    written: int
    volumes: list[str]
    group: str
    # Where a replica stands once it has this object and those before it.
    token: str
    # The generation's first point, and its last so far. All are 0 until the base is whole.
    first_seq: int
    first_time: int
    reached_seq: int
    reached_time: int
    # The generation has taken over: from which other one, if any, and how long that was.
    leads: bool
    generation_before: int
    objects_before: int
    # Of the generation so far.
    began: int
    base_bytes: int
    increment_bytes: int
    changes: int
    gaps: int
    snapshots: int
    purges: int
    lost_pages: int
    locked_until: int
    # Whether this object was written with a lock. If so, that date holds for all before it.
    is_locked: bool
    # Of the stream that follows, as it is stored.
    recipients: list[str]
    # Some earlier object of the generation has other recipients.
    has_mixed_keys: bool
    size: int
    sha256: str

    @property
    def name(self) -> str:
        return object_name(self.generation, self.number)

    @cached_property
    def _line(self) -> bytes:
        return json.dumps(asdict(self), separators=(",", ":")).encode()

    def encode(self) -> tuple[bytes, str]:
        """Returns the two lines, and the checksum that the first has of the second."""
        checksum = sha256(self._line)
        return b"TTARCHIVE %d %s\n%s\n" % (VERSION, checksum.encode(), self._line), checksum


@dataclass(frozen=True)
class Head:
    """A header as it was read."""

    header: Header
    checksum: str
    length: int


def folder_name(generation: int) -> str:
    return f"{generation:06}"


def object_name(generation: int, number: int) -> str:
    return f"{folder_name(generation)}/{number:010}.tta"


def parse_name(name: str) -> tuple[int, int] | None:
    """The generation and the number. Other names are none of the archive's business."""
    match = _NAME.fullmatch(name)
    return (int(match[1]), int(match[2])) if match else None


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def decode(name: str, start: bytes) -> Head:
    first = _FIRST_LINE.match(start)
    if not first:
        raise Damage(f"{name} is cut or altered: it does not begin as an archive's object does")
    if int(first[1]) > VERSION:
        raise TooNew(
            f"{name} is of version {int(first[1])}, and this timekits reads {VERSION}. Upgrade it"
        )
    line, ended, _ = start[first.end() : MOST_HEADER_BYTES].partition(b"\n")
    if not ended or int(first[1]) != VERSION or sha256(line).encode() != first[2]:
        raise Damage(f"{name} is cut or altered: its header does not match its checksum")
    try:
        given = json.loads(line)
        header = Header(**{f.name: _typed(given[f.name], f.type) for f in fields(Header)})
    except (ValueError, TypeError, KeyError, RecursionError):
        raise Damage(f"{name} has a header that timekits did not write") from None
    if header.name != name:
        raise Damage(f"{name} is out of place: it was written as {header.name}")
    return Head(header, first[2].decode(), first.end() + len(line) + 1)


def _typed(value: Any, kind: Any) -> Any:
    if type(value) is not (get_origin(kind) or kind):
        raise TypeError
    if kind is int and not 0 <= value < _MOST_NUMBER:
        raise ValueError
    return [_typed(item, get_args(kind)[0]) for item in value] if get_args(kind) else value


def microseconds(moment: datetime | str) -> int:
    if isinstance(moment, str):
        moment = datetime.fromisoformat(moment)
    return (moment - _EPOCH) // timedelta(microseconds=1)


def now() -> int:
    return microseconds(datetime.now(UTC))


def moment_of(time: int) -> datetime:
    return _EPOCH + timedelta(microseconds=time)


def rfc3339(time: int) -> str:
    return f"{moment_of(time):%Y-%m-%dT%H:%M:%S.%fZ}"


def point(seq: int, time: int) -> Json | None:
    return {"seq": seq, "time": rfc3339(time)} if seq else None
