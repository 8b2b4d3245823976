# SPDX-License-Identifier: BSD-3-Clause
"""Steps the wall clock of a target with libfaketime, leaving its monotonic clock alone."""

import os
from pathlib import Path


class WallClock:
    """Give `env` to the target. The machine's own clock is never touched."""

    def __init__(self, folder: Path) -> None:
        libraries = list(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))
        assert libraries, "libfaketime is missing: run scripts/install-packages.sh test"
        self._file = folder / "clock-offset"
        self.set_offset(0)
        self.env = {
            "LD_PRELOAD": str(libraries[0]),
            "FAKETIME_TIMESTAMP_FILE": str(self._file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            # ASan otherwise insists on being the first library.
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
        }

    def set_offset(self, seconds: int) -> None:
        # By rename, because the target reads the file at any moment.
        new = self._file.with_suffix(".new")
        new.write_text(f"{seconds:+d}\n")
        new.replace(self._file)
