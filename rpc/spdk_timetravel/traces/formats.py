# SPDX-License-Identifier: BSD-3-Clause
"""The formats by name, and telling which one a file has."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from . import layouts
from .blkparse import BlkparseParser
from .fields import quote
from .fio import FioParser
from .request import Op, Parser, ShapeError, TraceError
from .table import TableParser

FORMATS: dict[str, Callable[[], Parser]] = {
    "alibaba": partial(TableParser, layouts.ALIBABA),
    "blkparse": BlkparseParser,
    "cloudphysics": partial(TableParser, layouts.CLOUDPHYSICS),
    "fio": FioParser,
    "fiu": layouts.FiuParser,
    "msr": partial(TableParser, layouts.MSR),
    "ransap": layouts.RansapParser,
    "spc": partial(TableParser, layouts.SPC),
    "ssdsim": partial(TableParser, layouts.SSDSIM),
    "systor": partial(TableParser, layouts.SYSTOR),
}


def recognise(lines: Sequence[tuple[int, str]]) -> str:
    """The format that finds the most requests in a file's first lines, which are numbered."""
    scores = {name: _count_requests(make(), lines) for name, make in FORMATS.items()}
    most = max(scores.values())
    best = [name for name, score in scores.items() if score == most]
    if most == 0:
        raise TraceError(_explain(lines))
    if len(best) > 1:
        raise TraceError(f"its format could be {' or '.join(best)}. Give one with --format")
    return best[0]


def _explain(lines: Sequence[tuple[int, str]]) -> str:
    number, line = lines[0]
    near_misses = [
        f" As {name}, {fault}."
        for name, make in FORMATS.items()
        if (fault := _first_bad_value(make(), lines))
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
