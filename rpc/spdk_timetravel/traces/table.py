# SPDX-License-Identifier: BSD-3-Clause
"""Reads any format that is a table, with a header or without."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from . import fields
from .request import Request, ShapeError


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


class TableParser:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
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
        return self._layout.convert(*[row[place] for place in self._places])

    def _take_header(self, row: list[str]) -> bool:
        """A title counts too, and so does a header that comes again in files that were joined."""
        if self._has_begun:
            return row == self._first_header
        if any(field[:1].isdigit() for field in row):
            return False
        self._first_header = row
        labels = [re.sub(r"\(.*\)|\[.*\]|[\W_]", "", field.lower()) for field in row]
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
