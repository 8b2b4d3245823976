# SPDX-License-Identifier: BSD-3-Clause
"""The formats by name, and telling which one a file has."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from . import layouts
from .blkparse import BlkparseParser
from .fields import quote
from .fio import FioParser
from .request import Op, Parser, ShapeError, TraceError
from .table import TableParser

# Each may be given the unit of the times.
FORMATS: dict[str, Callable[..., Parser]] = {
    "alibaba": partial(TableParser, layouts.ALIBABA),
    "blkparse": BlkparseParser,
    "cloudphysics": partial(TableParser, layouts.CLOUDPHYSICS),
    "disksim": partial(TableParser, layouts.DISKSIM),
    "fio": FioParser,
    "fiu": layouts.FiuParser,
    "msr": partial(TableParser, layouts.MSR),
    "ransap": layouts.RansapParser,
    "spc": partial(TableParser, layouts.SPC),
    "ssdsim": partial(TableParser, layouts.SSDSIM),
    "systor": partial(TableParser, layouts.SYSTOR),
}
# The program that writes these fixes their unit. The others are converted and published by many.
FIXED_UNIT_FORMATS = ("blkparse", "fio", "ransap")

# A spreadsheet can put one or two zeroes after a whole number, and printf puts six.
_MANY_ZEROES = re.compile(r"\d\.0{3,}\b")


def recognise(lines: Sequence[tuple[int, str]], time_unit: str | None = None) -> str:
    """The format that finds the most requests in a file's first lines, which are numbered."""
    names = _possible_formats(lines)
    scores = {name: _count_requests(FORMATS[name](time_unit), lines) for name in names}
    most = max(scores.values())
    best = [name for name, score in scores.items() if score == most]
    if most == 0:
        raise TraceError(_explain(lines, time_unit))
    if len(best) > 1:
        raise TraceError(f"its format could be {' or '.join(best)}. Give one with --format")
    return best[0]


def _possible_formats(lines: Sequence[tuple[int, str]]) -> list[str]:
    """DiskSim and SSDsim have the same columns, and only DiskSim's times have fractions.

    A few bad lines must not tip it, since their units are a million times apart.
    """
    parser, fractions = FORMATS["disksim"]("ms"), 0
    for _, line in lines:
        with suppress(ValueError):
            request = parser.parse(line)
            fractions += bool(request and (request.time % 1000 or _MANY_ZEROES.search(line)))
    other = "ssdsim" if 4 * fractions > len(lines) else "disksim"
    return [name for name in FORMATS if name != other]


def _explain(lines: Sequence[tuple[int, str]], time_unit: str | None) -> str:
    number, line = lines[0]
    near_misses = [
        f" As {name}, {fault}."
        for name in _possible_formats(lines)
        if (fault := _first_bad_value(FORMATS[name](time_unit), lines))
    ]
    return f"it is no trace, or has no requests at its start: line {number} is {quote(line)}." + (
        "".join(near_misses) or f" The formats are {', '.join(FORMATS)}"
    )


def _first_bad_value(parser: Parser, lines: Sequence[tuple[int, str]]) -> str | None:
    """Only if most of the lines have the format's fields."""
    faults = []
    for number, line in lines:
        try:
            parser.parse(line)
        except ShapeError:
            continue
        except ValueError as error:
            faults.append(f"line {number}: {error}")
    return faults[0] if 2 * len(faults) >= len(lines) else None


def _count_requests(parser: Parser, lines: Sequence[tuple[int, str]]) -> int:
    count = 0
    for _, line in lines:
        with suppress(ValueError):
            request = parser.parse(line)
            count += request is not None and request.op != Op.OTHER
    return count
