# SPDX-License-Identifier: BSD-3-Clause
"""Fetches the bytes of one point from the target."""

import base64
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from .. import display, interrupts, libnbd
from ..client import Client, Json
from ..errors import Refusal
from ..extents import Extents
from ..scratch import Scratch, View

# Short replies keep the target's reactor, which also serves guests, from being held up.
_MOST_BYTES_PER_CALL = 128 << 10

_causes: set[str] = set()


class PointReader:
    """Reads through RPC, which also reaches what is left of an expired point."""

    def __init__(self, client: Client, volume: str, block_size: int, size: int, seq: int) -> None:
        self._client = client
        self._volume = volume
        self.block_size = block_size
        self.size = size
        self.seq = seq

    def read(self, offset: int, length: int) -> bytes:
        """Takes whole blocks."""
        replies = self._client.calls("tt_read", self._reads(offset, length))
        return b"".join(base64.b64decode(reply["data"]) for reply in replies)

    def close(self) -> None:
        pass

    def _reads(self, offset: int, length: int) -> Iterator[Json]:
        return (
            {
                "name": self._volume,
                "at": f"seq:{self.seq}",
                "lba": start // self.block_size,
                "count": min(_MOST_BYTES_PER_CALL, offset + length - start) // self.block_size,
            }
            for start in range(offset, offset + length, _MOST_BYTES_PER_CALL)
        )

    def was_written(self, offset: int, length: int) -> bool:
        """Had any of it ever been, by this point?"""
        count = min(length, self.size - offset) // self.block_size
        entries = self._client.entries(
            "tt_addr_query",
            name=self._volume,
            at=f"seq:{self.seq}",
            lba=offset // self.block_size,
            count=max(1, count),
            limit=1,
        )
        return any(entries)

    def changed_since(self, seq: int) -> Extents:
        period = {"since": f"seq:{seq}", "until": f"seq:{self.seq}"}
        return Extents(
            (entry["lba"] * self.block_size, entry["count"] * self.block_size)
            for entry in self._client.entries("tt_diff", name=self._volume, **period)
        )


class ViewReader(PointReader):
    """Reads through NBD, which is many times as fast.

    Only the target's user can connect to that. Whoever else may call the target still gets the
    bytes through RPC.
    """

    def __init__(
        self, client: Client, scratch: Scratch, volume: str, block_size: int, view: View
    ) -> None:
        super().__init__(client, volume, block_size, view.size, view.seq)
        self._scratch = scratch
        self._view = view
        self._connection: libnbd.Reader | None = None
        self._has_nbd = True

    def read(self, offset: int, length: int) -> bytes:
        interrupts.check()
        if connection := self._connect():
            try:
                return connection.read(offset, length)
            except libnbd.NbdError:
                # libnbd gives only an errno, while the same read through RPC says what is wrong.
                self.close()
        return super().read(offset, length)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    @cached_property
    def _socket(self) -> Path:
        return self._scratch.nbd_socket(self._view.name)

    def _connect(self) -> libnbd.Reader | None:
        if self._has_nbd and not self._connection:
            try:
                self._connection = libnbd.Reader(self._socket, self.size)
            except (libnbd.NbdError, Refusal) as error:
                self._has_nbd = False
                _explain_slowness_once(str(error))
        return self._connection


def _explain_slowness_once(cause: str) -> None:
    if not _causes:
        display.tell(f"reading through RPC, which is slow, as NBD cannot be used: {cause}")
    _causes.add(cause)
