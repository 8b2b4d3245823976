# SPDX-License-Identifier: BSD-3-Clause
"""What a stream's first chunk says of its volumes. The target checks the rest of it."""

import errno
import io
import struct
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from ..errors import Refusal
from .chunks import HEAD

_HEADER_ITEM = 1
_MOST_MEMBERS = 64
_MOST_PAGES = 1 << 36
_BLOCK_SIZES = (512, 4096)


@dataclass(frozen=True)
class Member:
    # Any text at all.
    name: str
    uuid: str
    block_size: int
    size: int
    # The receiver must have this seq. With 0 it needs nothing.
    since: int
    # If it was a replica and has been promoted: of which volume, and that one's seq then.
    former_source: str | None
    parting_seq: int


@dataclass(frozen=True)
class Header:
    page_size: int
    # The source's newest seq.
    until: int
    # Any text at all, and empty for a single volume.
    group: str
    members: tuple[Member, ...]

    @property
    def is_group(self) -> bool:
        return bool(self.group) or len(self.members) > 1


def parse(chunk: bytes) -> Header:
    *_, number, items_size, _ = HEAD.unpack_from(chunk)
    if number != 0:
        raise Refusal(
            -errno.EILSEQ, f"the stream is out of order: it begins with its chunk {number}"
        )
    wrong = Refusal(-errno.EILSEQ, "the stream is damaged: it has a wrong header")
    items = io.BytesIO(chunk[HEAD.size : HEAD.size + items_size])
    try:
        kind, page_size, until, _, _ = _take(items, "BIQQQ")
        group = _text(items)
        members = tuple(_member(items) for _ in range(*_take(items, "B")))
    except struct.error:
        raise wrong from None
    if (
        kind != _HEADER_ITEM
        or not 0 < len({member.uuid for member in members}) == len(members) <= _MOST_MEMBERS
        or any(member.block_size not in _BLOCK_SIZES for member in members)
        or not all(0 < member.size <= _MOST_PAGES * page_size for member in members)
    ):
        raise wrong
    return Header(page_size, until, group, members)


def _member(items: io.BytesIO) -> Member:
    name = _text(items)
    uuid, block_size, size, since, former, _, _, parting, _, _ = _take(items, "16sIQQ16sQqQQq")
    former_source = str(UUID(bytes=former)) if any(former) else None
    return Member(name, str(UUID(bytes=uuid)), block_size, size, since, former_source, parting)


def _text(items: io.BytesIO) -> str:
    [size] = _take(items, "B")
    return str(_take(items, f"{size}s")[0], errors="replace")


def _take(items: io.BytesIO, layout: str) -> tuple[Any, ...]:
    return struct.unpack(f"<{layout}", items.read(struct.calcsize(f"<{layout}")))
