# SPDX-License-Identifier: BSD-3-Clause
"""Reads the journal of a store that is not loaded, has pages of 4096 bytes, and is still young."""

import struct
from collections.abc import Iterator
from pathlib import Path

BLOCK = 4096
_JOURNAL_AT, _FRAME_HEADER, _PLACEMENT = 68, 56, 18
# The type of the record, and the first byte of its body.
_STAGED_GROUP = 15, b"\0"


def _records(image: Path) -> Iterator[tuple[int, list[int], bytes]]:
    """The type of each, the offsets of the pages that it placed, and its body."""
    with image.open("rb") as file:
        blocks, offset = struct.unpack_from("<IQ", file.read(BLOCK), _JOURNAL_AT)
        file.seek(offset)
        ring = file.read(blocks * BLOCK)
    for start in range(0, len(ring), BLOCK):
        magic, size = struct.unpack_from("<8s4xI", ring, start)
        at = start + _FRAME_HEADER
        while magic == b"TTFRAME\n" and at < start + size:
            kind, pages, body_size = struct.unpack_from("<HHI", ring, at)
            body = at + 8 + pages * _PLACEMENT
            locations = (ring[p + 8 : p + 14] for p in range(at + 8, body, _PLACEMENT))
            at = body + body_size
            yield kind, [int.from_bytes(loc, "little") * BLOCK for loc in locations], ring[body:at]


def index_groups(image: Path) -> list[list[int]]:
    """The offsets of the blocks of each group that was ever written. The last is their XOR."""
    groups = [pages for kind, pages, body in _records(image) if (kind, body[:1]) == _STAGED_GROUP]
    assert groups, "no part of the index is on the base"
    return groups
