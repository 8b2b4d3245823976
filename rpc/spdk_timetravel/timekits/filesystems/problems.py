# SPDX-License-Identifier: BSD-3-Clause
"""What goes wrong with one file, and need not stop a command."""

from collections.abc import Sequence
from typing import NamedTuple

from .. import display
from ..client import Json
from ..errors import Failure


class Unreadable(Failure):
    """One thing in the image is damaged or unsupported. The rest may still be read."""


class Missing(Unreadable):
    """It needs a page that is no longer kept, at a point that has left the window."""

    def __init__(self, message: str = "it is incomplete (a page of it has expired)") -> None:
        super().__init__(message)


class Damaged(Unreadable):
    def __init__(self, message: str) -> None:
        # One that is raised again, with more words in front, is not wrapped twice.
        super().__init__(message if "it is damaged (" in message else f"it is damaged ({message})")


class Encrypted(Unreadable):
    def __init__(self, message: str = "the file system has encrypted it") -> None:
        super().__init__(message)


class Declined(Unreadable):
    """It may well be sound, but needs a feature that only a real kernel reads."""


class Problem(NamedTuple):
    path: str
    message: str

    def __str__(self) -> str:
        return f"{self.path}: {self.message}"


def report_with_problems(
    data: Json, lines: Sequence[str], problems: Sequence[Problem]
) -> display.Report:
    """Tells of each problem. Any of them makes the command fail, after its report."""
    distinct = list(dict.fromkeys(problems))
    for problem in distinct:
        display.tell(str(problem))
    errors = [problem._asdict() for problem in distinct]
    return display.Report(data | {"errors": errors}, lines, complete=not errors)
