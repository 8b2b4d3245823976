# SPDX-License-Identifier: BSD-3-Clause
"""Writes a point whole, where it cannot be updated later: to a pipe, or in another format."""

import itertools
import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from . import pipes, qemu_img, transfer
from .client import Client, Json
from .errors import Failure
from .filesystems.point_reader import ViewReader
from .image_containers import FORMATS, RAW
from .progress import Progress
from .qemu_img import Image
from .scratch import Scratch


class WholePoint:
    def __init__(
        self, client: Client, scratch: Scratch, stats: Json, at: str, *, zeroes_purged: bool
    ) -> None:
        self._scratch = scratch
        self._volume: str = stats["name"]
        self.view = scratch.view(self._volume, at)
        self._reader = ViewReader(client, scratch, self._volume, stats["block_size"], self.view)
        not_zero, self.data = transfer.differences(
            client, stats, self.view.seq, [None], zeroes_purged=zeroes_purged
        )
        self._has_purged = not_zero.total > self.data.total

    def convert(self, path: Path, format_name: str, final_name: str) -> None:
        """The file must exist."""
        wanted = FORMATS[format_name]
        with ExitStack() as stack:
            # A VMDK records the name that it was written under, in quotes that nothing escapes.
            name = re.sub(r'["\x00-\x1f]', "_", final_name)
            link = Path(stack.enter_context(tempfile.TemporaryDirectory()), name)
            link.symlink_to(path)
            ends = self._source(stack), Image(str(link), wanted.driver)
            try:
                qemu_img.convert(*ends, wanted.creation_options, "Exporting", self.data.total)
            except qemu_img.QemuError as error:
                said = str(error).replace(str(link), final_name)
                raise Failure(f"qemu-img could not export {self._volume}: {said}") from None

    def send(self, descriptor: int, format_name: str) -> None:
        if format_name == RAW:
            self._send_raw(descriptor)
        else:
            with pipes.spool() as path:
                self.convert(path, format_name, f"disk.{format_name}")
                with path.open("rb") as file:
                    while chunk := file.read(pipes.CHUNK_BYTES):
                        pipes.write(descriptor, chunk)
        pipes.sync(descriptor)

    def _source(self, stack: ExitStack) -> Image:
        if not self._has_purged:
            return Image.served_at(self._scratch.nbd_socket(self.view.name))
        # qemu-img would stop at the first of those, or else pass over damage too.
        path = stack.enter_context(pipes.spool())
        with path.open("r+b") as file:
            file.truncate(self.view.size)
            for offset, data in self._pieces():
                file.seek(offset)
                file.write(data)
        return Image(str(path))

    def _send_raw(self, descriptor: int) -> None:
        zeroes, sent = bytes(pipes.CHUNK_BYTES), 0
        with Progress("Exporting", self.view.size) as progress:

            def send(data: bytes) -> None:
                nonlocal sent
                pipes.write(descriptor, data)
                progress.advance(len(data))
                sent += len(data)

            for offset, data in itertools.chain(self._pieces(), [(self.view.size, b"")]):
                while sent < offset:
                    send(zeroes[: offset - sent])
                send(data)

    def _pieces(self) -> Iterator[tuple[int, bytes]]:
        for [(offset, length)] in self.data.batches(1, pipes.CHUNK_BYTES):
            yield offset, self._reader.read(offset, length)
