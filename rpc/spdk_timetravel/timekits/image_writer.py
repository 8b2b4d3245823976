# SPDX-License-Identifier: BSD-3-Clause
"""Brings an image file to one point of a volume: from nothing, or from an earlier point."""

import dataclasses
import errno
import os
from contextlib import suppress
from pathlib import Path

from . import display, files, interrupts, statement, transfer
from .client import Client, Json
from .errors import Failure, Refusal
from .extents import Extents
from .progress import Progress
from .receipt import Receipt, receipt_path
from .scratch import Scratch, View

_START_AFRESH = "export it whole, with --force and without --since or --update"


class ImageWriter:
    def __init__(self, client: Client, scratch: Scratch, stats: Json, image: Path, at: str) -> None:
        self._client = client
        self._scratch = scratch
        self._image = image
        self._volume: str = stats["name"]
        self._stats = stats
        self._uuid: str = client.call("bdev_get_bdevs", name=self._volume)[0]["uuid"]
        self.view = scratch.view(self._volume, at)
        self.zeroes_purged = False
        self.written = 0
        self.zeroed = 0

    def create(self, *, replace: bool) -> None:
        """A file that is there stays as it is until the new one is complete."""
        check_destination(self._image, replace=replace, can_update=True)
        if not replace:
            # Fails if something other than an old receipt has that name.
            Receipt.load(self._image)
        _, data = self._differences([None])
        with files.new_file(self._image, replace=replace) as partial:
            note_export(self._client, self._volume, self.view, self._image)
            self._copy(partial, self._attach(partial), data)
            interrupts.check()
        self._receipt(self.view.seq, unfinished=[]).save(self._image)

    def update(self, descriptor: int, since: str | None, *, trusted: bool) -> int:
        """Works in place. Returns the seq that the image held."""
        if trusted and since:
            held, unfinished = self._take_on_trust(since)
        else:
            held, unfinished = self._check_receipt(since)
        newest = max([held, *unfinished])
        if self.view.seq < newest:
            raise Failure(
                f"{self._image} has data of seq:{newest}, and an update cannot go back to "
                f"seq:{self.view.seq}. Give a later --at, or {_START_AFRESH}"
            )
        changed, data = self._differences([held, *unfinished])
        # Tried first, so that a target that cannot open the image leaves it untouched.
        self._scratch.image(self._image, os.fstat(descriptor).st_size, readonly=False)

        note_export(self._client, self._volume, self.view, self._image)
        unfinished = sorted({*unfinished, self.view.seq})
        dataclasses.replace(self._receipt(held, unfinished), mtime_ns=None).save(self._image)
        try:
            target = self._attach(self._image)
            _clear(descriptor, changed)
            self._copy(self._image, target, data)
            os.fsync(descriptor)
        except BaseException:
            with suppress(Failure, OSError):
                os.fsync(descriptor)
                self._receipt(held, unfinished).save(self._image)
            display.warn(f"{self._image} is unusable until export --update has finished it")
            raise
        self._receipt(self.view.seq, unfinished=[]).save(self._image)
        self.zeroed = changed.total - self.written
        return held

    def _check_receipt(self, since: str | None) -> tuple[int, list[int]]:
        image = self._image
        receipt = Receipt.load(image)
        if_sure = "If you are sure of the point that it holds, give that as --since, with --force"
        if receipt is None:
            raise Failure(f"{image} has no receipt, {receipt_path(image).name}. {if_sure}")
        if receipt.uuid != self._uuid:
            raise Failure(
                f"{image} was exported from another volume, {receipt.volume} with UUID "
                f"{receipt.uuid}. Choose an image of this one"
            )
        if not receipt.describes(image):
            raise Failure(f"{image} was changed or replaced after its export. {if_sure}")
        held = self._pin(receipt.seq)
        for seq in receipt.unfinished:
            self._pin(seq)
        if since and not self._same_contents(held, claimed := self._pin_since(since)):
            raise Failure(
                f"{image} holds seq:{held.seq}, and --since {since} is seq:{claimed.seq}. "
                "Give --update to start from what it holds"
            )
        return held.seq, receipt.unfinished

    def _take_on_trust(self, since: str) -> tuple[int, list[int]]:
        claimed = self._pin_since(since)
        receipt = Receipt.load(self._image)
        if receipt and receipt.unfinished and receipt.uuid == self._uuid:
            # Whatever it held before, it may be a mixture now.
            return claimed.seq, [self._pin(seq).seq for seq in (receipt.seq, *receipt.unfinished)]
        if (size := self._image.stat().st_size) != claimed.size:
            raise Failure(
                f"{self._image} cannot hold {since}: it has {size} bytes, and {self._volume} "
                f"had {claimed.size} then"
            )
        return claimed.seq, []

    def _pin_since(self, since: str) -> View:
        try:
            return self._scratch.view(self._volume, since)
        except Refusal as refusal:
            # The message starts with the name of the view's parameter.
            raise Failure(f"--since {str(refusal).removeprefix('at ')}") from None

    def _pin(self, seq: int) -> View:
        try:
            return self._scratch.view(self._volume, f"seq:{seq}")
        except Refusal as refusal:
            if refusal.code != -errno.ERANGE:
                raise
            raise Failure(
                f"{self._image} has data of seq:{seq}, which {self._volume} no longer keeps, so "
                f"{_START_AFRESH}. A snapshot of each exported point prevents this"
            ) from None

    def _same_contents(self, one: View, other: View) -> bool:
        """Different seqs can be one state, since the store's other volumes take seqs too."""
        since, until = (f"seq:{seq}" for seq in sorted((one.seq, other.seq)))
        return not any(self._client.entries("tt_diff", name=self._volume, since=since, until=until))

    def _differences(self, seqs: list[int | None]) -> tuple[Extents, Extents]:
        return transfer.differences(
            self._client, self._stats, self.view.seq, seqs, zeroes_purged=self.zeroes_purged
        )

    def _attach(self, path: Path) -> str:
        os.truncate(path, self.view.size)
        return self._scratch.image(path, self.view.size, readonly=False)

    def _copy(self, path: Path, target: str, data: Extents) -> None:
        try:
            self.written = transfer.copy(self._client, "Exporting", self.view.name, target, data)
        except Refusal as refusal:
            message = str(refusal).replace(f"target '{target}'", str(path))
            raise Failure(message.replace(f"source '{self.view.name}'", self._volume)) from None

    def _receipt(self, seq: int, unfinished: list[int]) -> Receipt:
        return Receipt.of(self._image, self._volume, self._uuid, seq, unfinished)


def note_export(client: Client, volume: str, view: View, destination: Path | str) -> None:
    statement.note(client, volume, "export", f"seq:{view.seq} to {destination}")


def check_destination(image: Path, *, replace: bool, can_update: bool) -> None:
    if image.exists() and not image.is_file():
        raise Failure(f"{image} is not a regular file")
    if image.exists() and not replace:
        update = "--update to bring an earlier export up to date, or " if can_update else ""
        raise Failure(f"{image} exists. Give {update}--force to replace it")


def _clear(descriptor: int, extents: Extents) -> None:
    with Progress("Clearing", extents.total) as progress:
        for offset, length in extents:
            interrupts.check()
            files.clear(descriptor, offset, length)
            progress.advance(length)
