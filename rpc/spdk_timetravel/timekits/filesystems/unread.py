# SPDX-License-Identifier: BSD-3-Clause
"""Tells the user of the parts of a disk that a command did not read."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from .. import display
from ..client import Json
from .candidates import Candidate
from .problems import Problem


@dataclass(frozen=True)
class Unread:
    # None for the space outside any partition.
    candidate: Candidate | None
    # Whether it leaves the user's question open, so that the command must fail.
    is_error: bool
    # How much of it changed, if that is why it matters.
    changed_bytes: int | None = None

    @property
    def may_hold_files(self) -> bool:
        return not (self.candidate and (self.candidate.is_swap or self.candidate.is_divided))

    @property
    def where(self) -> str:
        """With the reason, and what to do."""
        found = self.candidate
        if found is None:
            return "outside any partition, where the partition table and boot code are"
        if found.is_divided:
            return f"in {found}, outside its logical volumes"
        if found.is_swap or found.is_reserved:
            return f"in {found}, which holds no files"
        if found.reason or not (found.is_file_system or found.is_container):
            reason = found.reason or "mount a clone to see its files"
            return f"in {found}, which cannot be read: {reason}"
        cure = f"give --partition {found.name}" if found.name != "0" else "use ls"
        return f"in {found}, which is left out: {cure} to see its files"

    def __str__(self) -> str:
        if self.changed_bytes is None:
            return f"there may be other files {self.where}"
        return f"{display.size(self.changed_bytes)} changed {self.where}"

    def as_json(self) -> Json:
        found = self.candidate
        return {
            "partition": (found and found.partition.number) or None,
            "logical_volume": (found and found.partition.volume) or None,
            "content": (found.content or "unknown") if found else "outside",
            "changed_bytes": self.changed_bytes,
            "message": str(self),
        }


def as_problems(unread: Iterable[Unread], path: str) -> list[Problem]:
    """The errors. It warns of the others."""
    problems = []
    for each in unread:
        if each.is_error:
            problems.append(Problem(path, str(each)))
        else:
            display.warn(str(each))
    return problems


def other_places(unread: Sequence[Unread]) -> str:
    """A sentence to follow one that says that a path was not found."""
    return f". It may be {'; or '.join(each.where for each in unread)}" if unread else ""
