# SPDX-License-Identifier: BSD-3-Clause
"""The chunks of a stream, and the zstd frame that each travels in."""

import errno
import struct
from collections.abc import Callable, Iterator

from ..errors import Refusal

# Returns up to that many bytes, and none only at the end.
Read = Callable[[int], bytes]
# Takes all of the bytes.
Write = Callable[[bytes], object]

MAGIC = b"TTSTREAM"
VERSION = 1
# The magic, checksum, version, flags, stream, number, and the sizes of the items and the data.
HEAD = struct.Struct("<8sIHHIIII")

_MOST_CHUNK_BYTES = HEAD.size + (64 << 10) + (1 << 20)
_MOST_FRAME_BYTES = 2 * _MOST_CHUNK_BYTES
_FRAME_MAGIC = b"\x28\xb5\x2f\xfd"
_BLOCK_HEAD_BYTES = 3
_BLOCK_OF_ONE_BYTE = 1
_FRAME_CHECKSUM_BYTES = 4


def is_last(chunk: bytes) -> bool:
    return bool(HEAD.unpack_from(chunk)[3] & 1)


def plain_chunks(read: Read) -> Iterator[bytes]:
    """Those that the target writes. If it stops early, its answer says why."""
    while len(head := read_fully(read, HEAD.size)) == HEAD.size:
        chunk = head + read_fully(read, _size_of(head) - HEAD.size)
        if len(chunk) < _size_of(head):
            return
        yield chunk


def compressor() -> Callable[[bytes], bytes]:
    """Returns what turns a chunk into its frame."""
    import zstandard

    return zstandard.ZstdCompressor(level=1, write_checksum=True).compress


def read_fully(read: Read, size: int) -> bytes:
    """Short only at the end."""
    parts = []
    while size > 0 and (part := read(size)):
        parts.append(part)
        size -= len(part)
    return b"".join(parts)


class Input:
    """Compressed streams, one after another, from a source that is not trusted.

    It reads nothing past the chunk that it returns, so the sender may wait for an answer.
    """

    def __init__(self, read: Read) -> None:
        import zstandard

        self._read = read
        self._ahead = b""
        self._offset = 0
        self._decompressor = zstandard.ZstdDecompressor()

    def is_at_end(self) -> bool:
        return not self._peek(1)

    def skip(self, start: bytes) -> bool:
        """Takes those bytes if they come next."""
        if self._peek(len(start)) != start:
            return False
        self._take(len(start))
        return True

    def chunk(self) -> bytes:
        import zstandard

        start = self._offset
        if not _FRAME_MAGIC.startswith(self._peek(len(_FRAME_MAGIC))):
            raise _foreign(start)
        try:
            chunk = self._decompressor.decompress(self._frame())
        except zstandard.ZstdError as error:
            raise Refusal(
                -errno.EILSEQ, f"the stream is damaged after byte {start}: {error}"
            ) from None
        if len(chunk) < HEAD.size or not chunk.startswith(MAGIC):
            raise _foreign(start)
        if (version := HEAD.unpack_from(chunk)[2]) > VERSION:
            raise Refusal(
                -errno.ENOTSUP,
                f"the stream has version {version}, and this release reads up to {VERSION}. "
                "Upgrade this side",
            )
        if len(chunk) != _size_of(chunk):
            raise _foreign(start)
        return chunk

    def _frame(self) -> bytes:
        """The library's readers either read past a frame or expand it without limit."""
        import zstandard

        start = self._offset
        head = self._take(len(_FRAME_MAGIC) + 1)
        head += self._take(zstandard.frame_header_size(head) - len(head))
        frame = zstandard.get_frame_parameters(head)
        # This is all that decompress() allocates, whatever the window.
        if not 0 < frame.content_size <= _MOST_CHUNK_BYTES:
            raise _foreign(start)
        parts, is_last_block = [head], False
        while not is_last_block:
            parts.append(self._take(_BLOCK_HEAD_BYTES))
            fields = int.from_bytes(parts[-1], "little")
            is_last_block, kind, size = bool(fields & 1), fields >> 1 & 3, fields >> 3
            if self._offset + size - start > _MOST_FRAME_BYTES:
                raise _foreign(start)
            parts.append(self._take(1 if kind == _BLOCK_OF_ONE_BYTE else size))
        parts.append(self._take(_FRAME_CHECKSUM_BYTES if frame.has_checksum else 0))
        return b"".join(parts)

    def _peek(self, size: int) -> bytes:
        self._ahead += read_fully(self._read, size - len(self._ahead))
        return self._ahead[:size]

    def _take(self, size: int) -> bytes:
        taken, self._ahead = self._peek(size), self._ahead[size:]
        self._offset += len(taken)
        if len(taken) < size:
            raise Refusal(-errno.ECONNRESET, f"the stream was cut after {self._offset} bytes")
        return taken


def _size_of(chunk: bytes) -> int:
    return HEAD.size + int(sum(HEAD.unpack_from(chunk)[-2:]))


def _foreign(offset: int) -> Refusal:
    what = f"what follows byte {offset} of the input" if offset else "the input"
    return Refusal(-errno.EILSEQ, f"{what} is not a stream of timekits send, or it is damaged")
