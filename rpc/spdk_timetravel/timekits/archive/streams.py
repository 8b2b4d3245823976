# SPDX-License-Identifier: BSD-3-Clause
"""Looks into a decrypted stream, and into a token, without a target. See docs/stream.md."""

import base64
import io
from collections.abc import Iterator
from typing import BinaryIO

from ..errors import Refusal
from ..replication import chunks, header
from ..replication.sending import TOKEN_PREFIX
from .storage import Damage

_COPY, _SNAPSHOT, _BIRTH = 10, 11, 14
# How many varints each type of item has.
_FIELDS = {2: 3, 3: 4, 4: 0, 5: 2, 6: 2, 7: 2, 8: 2, 9: 2, 12: 7, 13: 0}
_FIELDS |= {_COPY: 4, _SNAPSHOT: 3, _BIRTH: 3}
_UUID_BYTES = 16
_BOOKMARK_FIELDS = 11
_TOKEN_CRC_BYTES = 4


def checked_chunks(name: str, stream: bytes) -> Iterator[bytes]:
    """Each has passed its zstd checksum, and together they are exactly one stream."""
    source = chunks.Input(io.BytesIO(stream).read)
    try:
        first = chunk = source.chunk()
        header.parse(first)
        number = 0
        while True:
            if chunks.HEAD.unpack_from(chunk)[4:6] != (chunks.HEAD.unpack_from(first)[4], number):
                raise Damage(f"{name} has chunks that are out of order")
            yield chunk
            if chunks.is_last(chunk):
                break
            chunk, number = source.chunk(), number + 1
    except Refusal as refusal:
        raise Damage(f"{name}: {refusal}") from None
    if not source.is_at_end():
        raise Damage(f"{name} goes on after the end of its stream")


def snapshots(name: str, stream: bytes) -> Iterator[tuple[str, int]]:
    """The name and the source's seq of each."""
    return ((text, fields[1]) for kind, fields, text in _items(name, stream) if kind == _SNAPSHOT)


def has_birth(name: str, stream: bytes) -> bool:
    """Whether it has seq 0, the empty start of a store's first volume."""
    return any(kind == _BIRTH for kind, _, _ in _items(name, stream))


def _items(name: str, stream: bytes) -> Iterator[tuple[int, list[int], str]]:
    """The type and the fields of each, and the name if it is a snapshot."""
    for number, chunk in enumerate(checked_chunks(name, stream)):
        size = chunks.HEAD.unpack_from(chunk)[-2] if number > 0 else 0
        items = io.BytesIO(chunk[chunks.HEAD.size : chunks.HEAD.size + size])
        try:
            while kind := items.read(1):
                fields, text = [_varint(items) for _ in range(_FIELDS[kind[0]])], ""
                if kind[0] == _COPY:
                    items.read(_UUID_BYTES)
                elif kind[0] == _SNAPSHOT:
                    text = items.read(items.read(1)[0]).decode(errors="replace")
                yield kind[0], fields, text
        except LookupError:
            raise Damage(f"{name} has an item that cannot be read") from None


def has_base_up_to(replica_token: str, token: str) -> bool:
    """Whether a replica has as much of an unfinished base as the second token says."""
    has, wanted = _pending(replica_token), _pending(token)
    return bool(wanted) and all(
        key in has and has[key][0] == seq and has[key][1] >= offset
        for key, (seq, offset) in wanted.items()
    )


def _pending(token: str) -> dict[int, tuple[int, int]]:
    """Each bookmark's pending seq and offset, by its key, as replica/token.c writes them."""
    pending = {}
    try:
        content = base64.urlsafe_b64decode(token.removeprefix(TOKEN_PREFIX))[:-_TOKEN_CRC_BYTES]
        bookmarks = io.BytesIO(content)
        while bookmarks.tell() < len(content):
            key, *_, seq, offset = (_varint(bookmarks) for _ in range(_BOOKMARK_FIELDS))
            pending[key] = seq, offset
    except (ValueError, LookupError):
        return {}
    return pending


def _varint(source: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        byte = source.read(1)[0]
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value
    raise LookupError
