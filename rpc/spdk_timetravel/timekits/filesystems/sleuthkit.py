# SPDX-License-Identifier: BSD-3-Clause
"""The one place that calls pytsk3: gives it a region to read, and makes its errors ours."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ..errors import Failure
from .problems import Missing, Unreadable
from .region import Region

_SECTOR = 512


class SleuthKit:
    """Use `fs`, and all that comes from it, only inside calling()."""

    def __init__(self, region: Region, type_name: str) -> None:
        try:
            # Imported here, so that the commands that read no files work without it.
            import pytsk3
        except ImportError:
            raise Failure(
                "reading files needs pytsk3. Install Debian's python3-tsk, or pip install pytsk3"
            ) from None

        # Not reached through self, or the cycle would keep the disk's cache after its use.
        errors: list[BaseException] = []

        class Image(pytsk3.Img_Info):  # type: ignore[misc]
            def get_size(self) -> int:
                return region.size

            def read(self, address: int, length: int) -> bytes:
                try:
                    return _read_some(region, address, max(0, min(length, region.size - address)))
                except BaseException as error:
                    # The library would lose its type, or carry on without the block.
                    errors.append(error)
                    raise OSError from None

        self._errors = errors
        with self.calling():
            self._image = Image(url="", type=pytsk3.TSK_IMG_TYPE_EXTERNAL)
            self.fs: Any = pytsk3.FS_Info(self._image, 0, getattr(pytsk3, type_name))

    @contextmanager
    def calling(self) -> Iterator[None]:
        try:
            yield
        except (OSError, RuntimeError, MemoryError, OverflowError) as error:
            raise Unreadable(f"it is damaged ({_reason(error)})") from None
        finally:
            if self._errors:
                first = self._errors[0]
                self._errors.clear()
                raise first from None


def _read_some(region: Region, address: int, length: int) -> bytes:
    """Stops short of a missing page. The library reads ahead, and fails if it needed the rest."""
    with suppress(Missing):
        return region.read(address, length)
    data = region.read(address, min(length, _SECTOR))
    with suppress(Missing):
        while len(data) < length:
            data += region.read(address + len(data), min(length - len(data), _SECTOR))
    return data


def _reason(error: Exception) -> str:
    """Without the place in the library's source that it came from."""
    text = re.sub(r"^.*\(tsk3\.c(pp)?:\d+\) (.*with error: )?", "", str(error), flags=re.DOTALL)
    return " ".join(text.split()) or type(error).__name__
