# SPDX-License-Identifier: BSD-3-Clause
"""fio's iolog. Version 3 starts each line with a time, and version 2 has at most waits."""

import re

from .clock import Clock
from .fields import quote, whole
from .request import Op, Request, ShapeError

_HEADER = re.compile(r"(?i)\s*fio\s+version\s+([23])\s+iolog\s*")
_FILE_ACTIONS = ("add", "open", "close")
_OPS = {
    "read": Op.READ,
    "write": Op.WRITE,
    "trim": Op.TRIM,
    **dict.fromkeys(("sync", "datasync", "sync_file_range", "wait"), Op.OTHER),
}


class FioParser:
    def __init__(self, time_unit: str | None = None) -> None:
        self.clock = Clock.of("us", time_unit)
        self._is_timed: bool | None = None
        self._waited = 0

    def parse(self, line: str) -> Request | None:
        if header := _HEADER.fullmatch(line):
            self._is_timed = header[1] == "3"
            return None
        words = line.split()
        if len(words) > 1 and words[-1].lower() in _FILE_ACTIONS:
            return None
        # Without the header, each line shows its version.
        is_timed = len(words) > 4 if self._is_timed is None else self._is_timed
        if len(words) < 4 + is_timed:
            raise ShapeError(f"it is not {'TIME ' * is_timed}FILE ACTION OFFSET LENGTH")
        *file, action, offset, length = words[is_timed:]
        if action.lower() not in _OPS:
            raise ShapeError(f"action {quote(action)} is not one of {', '.join(_OPS)}")
        op = _OPS[action.lower()]
        if action.lower() == "wait":
            self._waited += self.clock.microseconds(offset, "wait")
            return None
        time = self.clock.microseconds(words[0]) if is_timed else self._waited
        return Request(time, " ".join(file), op, whole("offset", offset), whole("length", length))
