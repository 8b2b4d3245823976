# SPDX-License-Identifier: BSD-3-Clause
"""Text for people. Names come from others, so all of it passes through printable()."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from prettytable import PrettyTable

from .client import Json

_GAP = "  "


@dataclass(frozen=True)
class Report:
    """What a subcommand found or did: `data` for --json, and otherwise `lines`."""

    data: Json
    lines: Sequence[str]
    # If not, it has said what it could not do, and the exit code is 1.
    complete: bool = True
    # For a command whose standard output carries a stream.
    on_stderr: bool = False


def printable(text: str) -> str:
    """Spells out what a terminal would act on: control characters, direction marks and the like."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def tell(text: str) -> None:
    print(f"timekits: {printable(text)}", file=sys.stderr)


def warn(text: str) -> None:
    tell(f"warning: {text}")


def size(count: float) -> str:
    units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"]
    while round(count, 1) >= 1024 and len(units) > 1:
        count /= 1024
        units.pop(0)
    return f"{count:.1f}".removesuffix(".0") + f" {units[0]}"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    """In its largest unit and the next, such as 3d 4h."""
    minutes, secs = divmod(max(0, int(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = [(days, "d"), (hours, "h"), (minutes, "min"), (secs, "s")]
    while parts and parts[0][0] == 0:
        parts.pop(0)
    return " ".join(f"{count}{unit}" for count, unit in parts[:2] if count) or "0s"


def local_time(rfc3339: str) -> str:
    return f"{datetime.fromisoformat(rfc3339).astimezone():%Y-%m-%d %H:%M:%S}"


def seconds_since(rfc3339: str) -> float:
    return max(0, (datetime.now(UTC) - datetime.fromisoformat(rfc3339)).total_seconds())


def table(rows: Iterable[Sequence[str]]) -> list[str]:
    """A line for each row, however long, with two spaces between the columns."""
    cells = [[printable(cell) for cell in row] for row in rows]
    if not cells:
        return []
    # The last column is added afterwards, or one long path would pad every row to its length.
    grid = PrettyTable(header=False, border=False, padding_width=0, right_padding_width=len(_GAP))
    grid.add_rows([[*row[:-1], ""] for row in cells])
    grid.align = "l"
    starts = (line.removesuffix(_GAP) for line in grid.get_string().split("\n"))
    return [(start + row[-1]).rstrip() for start, row in zip(starts, cells, strict=True)]
