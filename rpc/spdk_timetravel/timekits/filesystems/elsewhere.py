# SPDX-License-Identifier: BSD-3-Clause
"""Finds where the changed blocks lie that the file system which was read does not account for."""

from collections.abc import Iterable, Iterator, Sequence

from ..errors import Refusal
from ..extents import Extent, Extents
from .changes import find_changes
from .choice import Candidate, candidates, open_file_system
from .comparison import Comparison
from .disk import Disk
from .partitions import Partition
from .problems import Unreadable
from .unread import Unread

# Beyond this, what was written is taken to differ.
_MOST_BYTES_COMPARED = 32 << 20
_PIECE = 64 << 10


def changes_elsewhere(
    old: Disk, new: Disk, changed: Extents, read: Sequence[Partition], *, was_asked_for: bool
) -> list[Unread]:
    """`read` has the partition at each end where it was read.

    If the user asked for that one, the others are no errors, and their files are not compared.
    """
    before, after = candidates(old), candidates(new)
    # Every disk begins blank, and getting its first table hides nothing.
    was_laid_out = any(each.partition.number or each.content for each in before)
    unread = []
    for found, extents in locate(changed, [*after, *before], read, new.size):
        if not ((found or was_laid_out) and _bytes_differ(old, new, extents)):
            continue
        is_at_both_ends = found in before and found in after
        if (
            found
            and is_at_both_ends
            and not was_asked_for
            and _same_files(old, new, changed, found)
        ):
            continue
        is_wanted = not was_asked_for or bool(found and found.partition.number == read[0].number)
        unread.append(Unread(found, is_wanted and not (found and found.is_swap), extents.total))
    return unread


def locate(
    extents: Extents, found: Sequence[Candidate], read: Sequence[Partition], size: int
) -> Iterator[tuple[Candidate | None, Extents]]:
    """Shares out the extents that were not read. None stands for outside any partition.

    Candidates from two points may overlap. What could hide files then goes first.
    """
    others = [each for each in found if each.partition.number or each.content]
    others = [each for each in others if not (each.is_readable and each.partition in read)]
    taken: list[Partition] = []

    def take(part: Partition) -> Extents:
        share = Extents(piece for gap in _gaps(part, taken) for piece in extents.within(*gap))
        taken.append(part)
        return share

    shares: list[tuple[Candidate | None, Extents]]
    shares = [(each, take(each.partition)) for each in others if each.is_opaque]
    taken += read
    rest = sorted(others, key=lambda each: (not each.is_readable, each.is_swap))
    shares += [(each, take(each.partition)) for each in rest]
    shares.append((None, take(Partition(0, 0, size))))
    return (share for share in shares if share[1].total)


def _gaps(part: Partition, taken: Iterable[Partition]) -> Iterator[Extent]:
    start, end = part.start, part.start + part.size
    for other in sorted(taken, key=lambda other: other.start):
        if start < min(other.start, end):
            yield start, min(other.start, end) - start
        start = max(start, other.start + other.size)
    if start < end:
        yield start, end - start


def _bytes_differ(old: Disk, new: Disk, extents: Extents) -> bool:
    """A page can be written again with the same bytes, or reach across a partition's edge."""
    if extents.total > _MOST_BYTES_COMPARED:
        return True
    try:
        return any(old.read(*piece) != new.read(*piece) for [piece] in extents.batches(1, _PIECE))
    except (Refusal, Unreadable):
        return True


def _same_files(old: Disk, new: Disk, changed: Extents, found: Candidate) -> bool:
    """A guest writes to its EFI and boot partitions whenever it mounts them."""
    if not found.is_readable:
        return False
    try:
        before, after = (open_file_system(disk, found.partition.number) for disk in (old, new))
        changes = find_changes(Comparison(before, after, changed))
    except (Refusal, Unreadable):
        return False
    return not (changes.entries or changes.problems)
