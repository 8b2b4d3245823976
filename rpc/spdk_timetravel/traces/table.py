# SPDX-License-Identifier: BSD-3-Clause
"""Reads any format that is a table, with a header or without."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from . import fields
from .clock import Clock, unit_named
from .request import Request, ShapeError

# Such as "Timestamp (ms)" or "time_s".
_TIME_WITH_UNIT = re.compile(r"(?i)(?:timestamp|time|ts)[\s_(\[]+([^)\]]+)[)\]]?")


@dataclass(frozen=True)
class Layout:
    # In their usual order. Each is the names that a header may give it, with | between them.
    columns: Sequence[str]
    # Is given the fields in that order.
    convert: Callable[..., Request]
    # So many of the last columns are not used, and a header may leave them out.
    unused: int = 0
    # Lines may have further fields.
    is_open: bool = False
    # The place in `columns` of the time, and its usual unit. `convert` gets it in microseconds.
    time_column: int | None = None
    time_unit: str = "us"


class TableParser:
    def __init__(self, layout: Layout, time_unit: str | None = None) -> None:
        self._layout = layout
        self.clock = Clock.of(layout.time_unit, time_unit)
        self._names = [column.split("|") for column in layout.columns]
        self._needed = len(layout.columns) - layout.unused
        self._places = list(range(self._needed))
        self._width = len(layout.columns)
        self._first_header: list[str] | None = None
        self._has_begun = False
        self._bad_header = ""

    def parse(self, line: str) -> Request | None:
        row = fields.split(line)
        try:
            request = self._convert(row)
        except ValueError:
            if self._take_header(row):
                return None
            raise
        self._has_begun = True
        return request

    def _convert(self, row: list[str]) -> Request:
        if self._bad_header:
            raise ShapeError(self._bad_header)
        if len(row) < self._width or (any(row[self._width :]) and not self._layout.is_open):
            raise ShapeError(f"it has {len(row)} fields, where {self._width} are expected")
        values: list[str | int] = [row[place] for place in self._places]
        if (column := self._layout.time_column) is not None:
            values[column] = self.clock.microseconds(row[self._places[column]])
        return self._layout.convert(*values)

    def _take_header(self, row: list[str]) -> bool:
        """A title counts too, and so does a header that comes again in files that were joined."""
        if self._has_begun:
            return row == self._first_header
        if any(field[:1].isdigit() for field in row):
            return False
        self._first_header = row
        labels = [self._take_label(field) for field in row]
        found = {
            column: place
            for column, names in enumerate(self._names[: self._needed])
            for place, label in enumerate(labels)
            if label in names
        }
        if len(found) == self._needed:
            self._places = [found[column] for column in range(self._needed)]
            self._width = max(place for place, field in enumerate(row) if field) + 1
            self._bad_header = ""
        elif len(row) >= self._needed and any(place != column for column, place in found.items()):
            missing = next(names[0] for i, names in enumerate(self._names) if i not in found)
            self._bad_header = f"the header has another order of columns, and none named {missing}"
        return True

    def _take_label(self, field: str) -> str:
        """A column's bare name. If it gives the unit of the times, that holds from now on."""
        match = _TIME_WITH_UNIT.fullmatch(field)
        if match and (unit := unit_named(match[1])):
            if not self.clock.is_stated:
                self.clock = Clock(unit, is_stated=True)
            return "time"
        return re.sub(r"\(.*\)|\[.*\]|[\W_]", "", field.lower())
