# SPDX-License-Identifier: BSD-3-Clause
"""Finds what replaying an ext3 or ext4 journal would write, so that reads can use it instead.

A running guest's newest metadata is in the journal alone, often for half a minute. Checksums are
not verified: a point is never torn, so a commit block is there only if its transaction is.
"""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .problems import Unreadable
from .region import Region, Substitute
from .runs import Run, address_of

_MAGIC = b"\xc0\x3b\x39\x98"
_DESCRIPTOR, _COMMIT, _REVOKE = 1, 2, 5
_64_BIT, _CHECKSUM_V2, _CHECKSUM_V3, _FAST_COMMIT = 0x02, 0x08, 0x10, 0x20
_KNOWN_FEATURES = 0x3F
_ESCAPED, _SAME_UUID, _LAST_TAG = 1, 2, 8
_DEFAULT_FAST_COMMIT_BLOCKS = 256
_FAST_HEAD = 9


@dataclass(frozen=True)
class Replay:
    transactions: int
    substitutes: dict[int, Substitute]
    # These hold later changes, and are not replayed.
    has_fast_commits: bool


class Ext4Journal:
    def __init__(self, region: Region, runs: Sequence[Run], block_size: int) -> None:
        self._region = region
        self._runs = runs
        self._block_size = block_size
        header = self._read(0)
        fields = struct.unpack_from(">12x5I8xI40xI", header)
        size, self._end, self._first, self._sequence, self._start, self._features, fast = fields
        if self._features & _FAST_COMMIT:
            self._end -= fast or _DEFAULT_FAST_COMMIT_BLOCKS
        blocks = sum(run.length for run in runs) // block_size
        if not (header.startswith(_MAGIC) and size == block_size):
            raise Unreadable("it has no valid header")
        if not 0 < self._first < self._end <= blocks or self._start >= self._end:
            raise Unreadable("its header is damaged")
        if self._features & ~_KNOWN_FEATURES:
            raise Unreadable("it has unknown features")

    def replay(self) -> Replay:
        substitutes: dict[int, Substitute] = {}
        written: list[tuple[int, int, bytes]] = []
        revoked: list[int] = []
        transactions = 0
        positions = self._positions()
        for position in positions:
            block = self._read(position)
            magic, kind, sequence = struct.unpack_from(">4sII", block)
            if magic != _MAGIC or sequence != (self._sequence + transactions) % (1 << 32):
                break
            if kind == _DESCRIPTOR:
                for (home, flags), copy in zip(self._tags(block), positions, strict=False):
                    written.append((home, self._address(copy), _MAGIC if flags & _ESCAPED else b""))
            elif kind == _REVOKE:
                revoked += self._revoked(block)
            elif kind == _COMMIT:
                for home, address, prefix in written:
                    substitute = Substitute(address, self._address(position), prefix)
                    substitutes[home * self._block_size] = substitute
                for home in revoked:
                    substitutes.pop(home * self._block_size, None)
                written, revoked = [], []
                transactions += 1
            else:
                break
        return Replay(transactions, substitutes, self._has_fast_commits(transactions))

    def _has_fast_commits(self, transactions: int) -> bool:
        """They follow the ring, and count only if they belong to the transaction after its last."""
        if not (self._start and self._features & _FAST_COMMIT):
            return False
        tag, sequence = struct.unpack_from("<H6xI", self._read(self._end + 1))
        return bool(tag == _FAST_HEAD and sequence == (self._sequence + transactions) % (1 << 32))

    def _positions(self) -> Iterator[int]:
        """Once round the ring. A start of 0 means that it is empty."""
        if self._start:
            yield from range(self._start, self._end)
            yield from range(self._first, self._start)

    def _tags(self, block: bytes) -> Iterator[tuple[int, int]]:
        """The home and the flags of each block that follows a descriptor."""
        wide = self._features & _64_BIT
        if self._features & _CHECKSUM_V3:
            size = 16
        else:
            size = (12 if wide else 8) + (2 if self._features & _CHECKSUM_V2 else 0)
        end = len(block) - (4 if self._features & (_CHECKSUM_V2 | _CHECKSUM_V3) else 0)
        offset = 12
        while offset + size <= end:
            low, flags = struct.unpack_from(">I2xH", block, offset)
            high = int.from_bytes(block[offset + 8 : offset + 12]) if wide else 0
            yield high << 32 | low, flags
            if flags & _LAST_TAG:
                return
            offset += size + (0 if flags & _SAME_UUID else 16)

    def _revoked(self, block: bytes) -> list[int]:
        size = 8 if self._features & _64_BIT else 4
        end = min(int.from_bytes(block[12:16]), len(block))
        return [int.from_bytes(block[at : at + size]) for at in range(16, end - size + 1, size)]

    def _address(self, position: int) -> int:
        return address_of(self._runs, position * self._block_size)

    def _read(self, position: int) -> bytes:
        return self._region.read(self._address(position), self._block_size)
