# SPDX-License-Identifier: BSD-3-Clause
"""The file beside an exported image that says what the image holds.

An update writes only what changed, so on any other image it would make a silent mixture.
"""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from . import files
from .errors import Failure

_FORMAT = 1
_MOST_BYTES = 1 << 20


@dataclass(frozen=True)
class Receipt:
    volume: str
    uuid: str
    seq: int
    # The points of updates that began and did not end. Each page of the image then holds what it
    # held at one of these or at `seq`, or is one in which they differ.
    unfinished: list[int]
    inode: int
    size: int
    # None while the image is being written, and so after a run that was killed.
    mtime_ns: int | None

    @classmethod
    def of(cls, image: Path, volume: str, uuid: str, seq: int, unfinished: list[int]) -> Self:
        status = image.stat()
        return cls(volume, uuid, seq, unfinished, status.st_ino, status.st_size, status.st_mtime_ns)

    @classmethod
    def load(cls, image: Path) -> Self | None:
        path = receipt_path(image)
        if not os.path.lexists(path):
            return None
        try:
            if not path.is_file() or path.stat().st_size > _MOST_BYTES:
                raise ValueError
            fields = json.loads(path.read_bytes())
            if fields.pop("format") != _FORMAT:
                raise ValueError
            receipt = cls(**fields)
            if not all(type(seq) is int for seq in [receipt.seq, *receipt.unfinished]):
                raise ValueError
        except (AttributeError, KeyError, TypeError, ValueError):
            raise Failure(
                f"{path} is not a receipt that this timekits can read. Move it away"
            ) from None
        return receipt

    def save(self, image: Path) -> None:
        with files.new_file(receipt_path(image), replace=True) as partial:
            partial.write_text(json.dumps({"format": _FORMAT, **asdict(self)}, indent=2) + "\n")

    def describes(self, image: Path) -> bool:
        """Whether the image seems untouched since. A copy that kept its time counts."""
        status = image.stat()
        if self.mtime_ns is None:
            return status.st_ino == self.inode
        return (status.st_size, status.st_mtime_ns) == (self.size, self.mtime_ns)


def receipt_path(image: Path) -> Path:
    return image.with_name(f"{image.name}.timekits")
