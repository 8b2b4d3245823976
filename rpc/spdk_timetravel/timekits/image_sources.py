# SPDX-License-Identifier: BSD-3-Clause
"""The kinds of image that can be imported, and how each gets into an empty volume."""

import argparse
import errno
import itertools
import os
import shlex
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..programs import RPC
from . import display, files, image_format, libnbd, pipes, qemu_img, transfer
from .client import Client, Json
from .errors import Failure, Refusal
from .extents import Extent, Extents
from .image_containers import FORMATS, RAW, Container, format_of_name, importable
from .progress import Progress
from .receipt import Receipt, receipt_path
from .scratch import SECTOR_SIZE, Scratch

_AS_ITS_USER = "Only the target's user can import other formats than raw, or from a pipe"


class NoRoom(Exception):
    pass


@dataclass(frozen=True)
class Staging:
    """The empty volume."""

    client: Client
    scratch: Scratch
    name: str


class Source(ABC):
    format = RAW
    # Of the disk. A pipe's is known only once it has been copied.
    size = 0
    # The most data that it can have, if that is known beforehand.
    data_bytes = 0

    def __init__(self, label: str, stats: Json) -> None:
        self.label = label
        self._stats = stats

    @abstractmethod
    def copy(self, staging: Staging) -> int:
        """Returns how many bytes it has written."""

    @abstractmethod
    def read(self, offset: int, length: int) -> bytes:
        """Of the disk, once it has been copied. It gives less at the end."""

    def table_warnings(self, volume: str, block_size: int) -> list[str]:
        """Once it has been copied."""
        if (needed := image_format.least_size(self.read)) > self.size:
            return [
                f"may have been cut short: it has {self.size} bytes, and its partition table is "
                f"for {needed} or more"
            ]
        table = image_format.partition_table(self.read, self.size)
        if table is None or block_size in table[1]:
            return []
        kind, [expected] = table
        return [
            f"has a partition table ({kind}) made for blocks of {expected} bytes, and those of "
            f"{volume} have {block_size}, so a guest will not find its partitions. "
            f"Use a volume made with --block-size {expected}"
        ]

    def _check_size(self, cure_for_odd_size: str = "It may have been cut short") -> None:
        name = self._stats["name"]
        if self.size == 0:
            raise Failure(f"{self.label} is empty")
        if self.size % SECTOR_SIZE:
            raise Failure(
                f"{self.label} has {self.size} bytes, and a raw image has a multiple of "
                f"{SECTOR_SIZE}. {cure_for_odd_size}"
            )
        if self.size > self._stats["size_bytes"]:
            raise Failure(
                f"{self.label} has {display.size(self.size)}, and {name} only "
                f"{display.size(self._stats['size_bytes'])}. Grow it first: {RPC} bdev_tt_resize "
                f"{shlex.quote(name)} --size-mib {-(-self.size >> 20)}"
            )


class _RawFile(Source):
    """The target reads this by itself."""

    def __init__(self, path: Path, descriptor: int, stats: Json) -> None:
        super().__init__(str(path), stats)
        self._path = path
        self._descriptor = descriptor
        self.size = os.lseek(descriptor, 0, os.SEEK_END)
        pad = f"truncate -s %{SECTOR_SIZE} {shlex.quote(str(path))}"
        self._check_size(f"If it is one, pad it with: {pad}")
        if (receipt := _receipt_of(path)) and receipt.unfinished:
            raise Failure(
                f"{path} is a mixture of points, as an update of it did not finish. Finish that "
                f"with timekits export --update, or remove {receipt_path(path.resolve())} to "
                "import it as it is"
            )
        self._extents = Extents(files.data_extents(descriptor, self.size, stats["page_size"]))
        self.data_bytes = self._extents.total

    def copy(self, staging: Staging) -> int:
        block_size = self._stats["block_size"]
        block_size = SECTOR_SIZE if self.size % block_size else block_size
        bdev = staging.scratch.image(self._path, self.size, readonly=True, block_size=block_size)
        try:
            return transfer.copy(staging.client, "Importing", bdev, staging.name, self._extents)
        except Refusal as refusal:
            if refusal.code == -errno.ENOSPC:
                raise NoRoom from None
            raise

    def read(self, offset: int, length: int) -> bytes:
        return os.pread(self._descriptor, length, offset)


class _ThroughNbd(Source):
    def copy(self, staging: Staging) -> int:
        socket = staging.scratch.nbd_socket(staging.name, writable=True)
        try:
            self._connection = libnbd.Connection(socket)
            self._write(socket)
        except libnbd.NbdError as error:
            if error.code == errno.ENOSPC:
                raise NoRoom from None
            if error.code == errno.EACCES:
                raise Failure(f"{error}. {_AS_ITS_USER}") from None
            raise
        written = staging.client.entries("tt_diff", name=staging.name)
        blocks: int = sum(entry["count"] for entry in written)
        return blocks * int(self._stats["block_size"])

    def read(self, offset: int, length: int) -> bytes:
        block_size, end = self._stats["block_size"], min(offset + length, self.size)
        if offset >= end:
            return b""
        start = offset - offset % block_size
        data = self._connection.read(start, end + -end % block_size - start)
        return data[offset - start : end - start]

    @abstractmethod
    def _write(self, socket: Path) -> None: ...


class _ContainerFile(_ThroughNbd):
    def __init__(self, path: Path, label: str, name: str, stats: Json, *, follows: bool) -> None:
        super().__init__(label, stats)
        self._container = Container(path, label, name, follows=follows)
        self.format, self.size = name, self._container.size
        self._check_size()
        self.data_bytes = self._container.check()

    def _write(self, socket: Path) -> None:
        ends = self._container.image, qemu_img.Image.served_at(socket)
        try:
            qemu_img.convert(*ends, ["-n", "--target-is-zero"], "Importing", self.data_bytes)
        except qemu_img.QemuError as error:
            if os.strerror(errno.ENOSPC) in str(error):
                raise NoRoom from None
            if "error while reading" in str(error):
                raise self._container.unreadable(error) from None
            raise Failure(f"qemu-img could not write to the target: {error}") from None


class _RawPipe(_ThroughNbd):
    def __init__(self, chunks: Iterator[bytes], label: str, stats: Json, *, literal: bool) -> None:
        super().__init__(label, stats)
        self._chunks = chunks
        self._literal = literal

    def _write(self, socket: Path) -> None:
        room, page_size = self._stats["size_bytes"], self._stats["page_size"]
        with Progress("Importing", room) as progress:
            for chunk, following in itertools.pairwise(itertools.chain(self._chunks, [b""])):
                data = chunk if following else self._without_footer(chunk)
                if self.size + len(data) > room:
                    raise Failure(
                        f"{self.label} has more than the {display.size(room)} of "
                        f"{self._stats['name']}. Grow that first, with {RPC} bdev_tt_resize"
                    )
                pages = data + bytes(-len(data) % page_size)
                for start, length in _data_runs(pages, page_size):
                    self._connection.write(self.size + start, pages[start : start + length])
                self.size += len(data)
                progress.advance(len(data))
        self._check_size()

    def _without_footer(self, last: bytes) -> bytes:
        if self._literal or not image_format.ends_fixed_vhd(last, self.size + len(last)):
            return last
        self.format = "vhd"
        return last[: -image_format.VHD_FOOTER_BYTES]


def add_image_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--format",
        type=str.lower,
        choices=(RAW, *FORMATS),
        help="the image's format; raw takes its bytes as they are (default: what it looks like)",
    )
    parser.add_argument(
        "--follow-backing",
        action="store_true",
        help="read the other files that the image names, such as its backing file",
    )


@contextmanager
def open_source(name: str, given: str | None, stats: Json, *, follows: bool) -> Iterator[Source]:
    """`given` is the format, if the user has named one."""
    with ExitStack() as stack:
        if pipes.is_pipe(name):
            if follows:
                raise Failure("--follow-backing needs the image's path, and a pipe has none")
            yield _open_pipe(stack, name, given, stats)
            return
        path = Path(name)
        descriptor = stack.enter_context(files.open_image(path, write=False))
        # A guest can write any signature on its disk, so an export of ours is not guessed at.
        if given == RAW or (not given and _receipt_of(path)):
            found = RAW
        else:
            found = _recognize(descriptor, name, given or format_of_name(path), given)
        if found == RAW:
            yield _RawFile(path, descriptor, stats)
        else:
            yield _ContainerFile(path, name, found, stats, follows=follows)


def _open_pipe(stack: ExitStack, name: str, given: str | None, stats: Json) -> Source:
    label = "standard input" if name == "-" else name
    rest = stack.enter_context(pipes.reading(name))
    first = next(rest, b"")
    if not first:
        raise Failure(f"{label} is empty")
    chunks = itertools.chain([first], rest)
    expected = given or importable(image_format.container_of_head(first), label)
    if expected == RAW:
        return _RawPipe(chunks, label, stats, literal=given == RAW)
    path = stack.enter_context(pipes.spool(chunks))
    with path.open("rb") as file:
        found = _recognize(file.fileno(), label, expected, given)
    return _ContainerFile(path, label, found, stats, follows=False)


def _recognize(descriptor: int, label: str, expected: str, given: str | None) -> str:
    """A name can be wrong about which container it is. One that says raw counts for nothing."""
    found = importable(image_format.container(descriptor), label)
    if found != expected and (given or found == RAW):
        raise Failure(
            f"{label} is not a {expected} image, or is damaged or cut short. It looks like "
            f"{found}: if it is, give --format {found}"
        )
    return found


def _receipt_of(path: Path) -> Receipt | None:
    real = path.resolve()
    receipt = Receipt.load(real)
    return receipt if receipt and receipt.describes(real) else None


def _data_runs(data: bytes, page_size: int) -> Iterator[Extent]:
    zeroes = bytes(page_size)
    pages = range(0, len(data), page_size)
    return iter(Extents((at, page_size) for at in pages if not data.startswith(zeroes, at)))
