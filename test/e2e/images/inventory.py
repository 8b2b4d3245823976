# SPDX-License-Identifier: BSD-3-Clause
"""Checks that a load of a store meets every type of record. Written from docs/format.md."""

import struct
from collections.abc import Iterator

JOURNAL_TYPES = {1, 8, 9, *range(16, 23), *range(32, 49)}
CHECKPOINT_TYPES = {2, 3, 4, 34, 35, 36, 38, 41, 43, 45, 46, 47, *range(64, 71)}
_EXPIRE, _VOLUME, _FILL = 32, 66, 1
_BLOCK, _PIECE = 4096, 65536

Record = tuple[int, bytes]


def _records(image: bytes, start: int, header_size: int) -> Iterator[Record]:
    at, end = start + header_size, start + struct.unpack_from("<I", image, start + 12)[0]
    while at < end:
        kind, pages, size = struct.unpack_from("<HHI", image, at)
        at += 8 + 12 * pages + size
        yield kind, image[at - size : at]


def _newer_checkpoint(image: bytes) -> Iterator[Record]:
    (segment_size,) = struct.unpack_from("<I", image, 52)
    segment, pieces = struct.unpack_from("<II", image, 124)
    for index in range(pieces):
        start = segment * segment_size + index * _PIECE % segment_size
        yield from _records(image, start, 48)
        (segment,) = struct.unpack_from("<I", image, start + 44)


def _journal_tail(image: bytes) -> Iterator[Record]:
    blocks, offset = struct.unpack_from("<IQ", image, 68)
    (position,) = struct.unpack_from("<Q", image, 112)
    while True:
        start = offset + position % (blocks - 4) * _BLOCK
        magic, size, found = struct.unpack_from("<8s4xI24xQ", image, start)
        if (magic, found) != (b"TTFRAME\n", position):
            return
        yield from _records(image, start, 56)
        position += -(-size // _BLOCK)


def check(image: bytes, unfilled_pages: int) -> None:
    """`unfilled_pages` is the size of the clone that was made last."""
    saved, tail = list(_newer_checkpoint(image)), list(_journal_tail(image))
    for records, wanted in (saved, CHECKPOINT_TYPES), (tail, JOURNAL_TYPES):
        found = {kind for kind, _ in records}
        assert found == wanted, f"missing: {wanted - found}; unknown: {found - wanted}"
    origins = {body[-7:-5] for kind, body in saved if kind == _VOLUME}
    assert origins != {b"\xff\xff"}, "the checkpoint has no unfilled clone"
    walks = [body[30:] for kind, body in tail if kind == _EXPIRE and body[30:]]
    assert {walk[2] for walk in walks} == {0, 1, 2}, "the journal lacks a kind of walk"
    assert walks[-1][2] == _FILL, "the journal does not end in a fill"
    assert int.from_bytes(walks[-1][5:], "little") < unfilled_pages, "the last clone is filled"
