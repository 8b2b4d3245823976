# SPDX-License-Identifier: BSD-3-Clause
"""The one place that calls libfsntfs, which expands the files that Windows has compressed."""

import os
from typing import Any

from .problems import Damaged, Declined
from .region import Region


class _Device:
    """A region as a file. The library would lose an exception's type, so it waits in `errors`."""

    def __init__(self, region: Region) -> None:
        self._region = region
        self._position = 0
        self.errors: list[BaseException] = []

    def get_size(self) -> int:
        return self._region.size

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> None:
        self._position = offset + (0, self._position, self._region.size)[whence]

    def read(self, length: int) -> bytes:
        try:
            data = self._region.read(self._position, length)
        except BaseException as error:
            self.errors.append(error)
            return b""
        self._position += length
        return data


class Expander:
    def __init__(self, region: Region) -> None:
        self._device = _Device(region)
        self._volume: Any = None
        # The last one, since opening a file reads the whole list of its blocks.
        self._file: tuple[int, Any] | None = None

    def read(self, record: int, offset: int, length: int) -> bytes:
        try:
            # Imported here, so that all other files can be read without it.
            import pyfsntfs
        except ImportError:
            raise Declined(
                "it is compressed. Install Debian's python3-libfsntfs, or pip's libfsntfs-python"
            ) from None
        data = b""
        try:
            if self._volume is None:
                self._volume = pyfsntfs.open_file_object(self._device)
            if self._file is None or self._file[0] != record:
                self._file = record, self._volume.get_file_entry(record)
            data = self._file[1].read_buffer_at_offset(length, offset)
        except (OSError, MemoryError):
            self._file = None
        if errors := self._device.errors:
            first = errors[0]
            errors.clear()
            raise first
        if len(data) != length:
            raise Damaged("its compressed content is invalid")
        return data
