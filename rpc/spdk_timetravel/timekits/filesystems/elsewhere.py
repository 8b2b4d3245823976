# SPDX-License-Identifier: BSD-3-Clause
"""Finds where the changed blocks lie that the file systems which were read do not account for."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from ..errors import Refusal
from ..extents import Extent, Extents
from .candidates import Candidate
from .disk import Disk
from .problems import Unreadable
from .survey import Survey
from .unread import Unread

# Beyond this, what was written is taken to differ.
_MOST_BYTES_COMPARED = 32 << 20
_PIECE = 64 << 10


def changes_elsewhere(
    old: Survey,
    new: Survey,
    changed: Extents,
    read: Sequence[Candidate],
    matters: Callable[[Candidate | None], bool],
) -> list[Unread]:
    """`matters` tells if a change there leaves the user's question open."""
    # Every disk begins blank, and getting its first table hides nothing.
    was_laid_out = any(each.partition.number or each.content for each in old.outer)
    unread = []
    for found, extents in locate(changed, [*new.found, *old.found], read, new.disk.size):
        is_layout = found is None or found.is_divided
        if (was_laid_out or not is_layout) and _bytes_differ(old.disk, new.disk, extents):
            has_no_files = bool(found and (found.is_swap or found.is_divided))
            unread.append(Unread(found, matters(found) and not has_no_files, extents.total))
    return unread


def locate(
    extents: Extents, found: Sequence[Candidate], read: Sequence[Candidate], size: int
) -> Iterator[tuple[Candidate | None, Extents]]:
    """Shares out the extents that were not read. None stands for outside any partition.

    Candidates may overlap, if they are from two points or in one container. What could hide files
    then goes first.
    """
    others = [each for each in found if each.partition.number or each.content or each.inner_device]
    others = [each for each in others if each not in read]
    taken: list[Extent] = []

    def take(places: Sequence[Extent]) -> Extents:
        gaps = (gap for place in sorted(places) for gap in _gaps(place, taken))
        share = Extents(piece for gap in gaps for piece in extents.within(*gap))
        taken.extend(places)
        return share

    hiding = [each for each in others if each.is_opaque or (each.inner_device and not each.content)]
    shares: list[tuple[Candidate | None, Extents]]
    shares = [(each, take(each.partition.extents)) for each in hiding]
    taken += (extent for each in read for extent in each.partition.extents)
    rest = sorted(others, key=lambda each: (each.is_divided, not each.is_readable, each.is_swap))
    shares += [(each, take(each.partition.extents)) for each in rest]
    shares.append((None, take([(0, size)])))
    return (share for share in shares if share[1].total)


def _gaps(place: Extent, taken: Iterable[Extent]) -> Iterator[Extent]:
    start, end = place[0], sum(place)
    for offset, length in sorted(taken):
        if start < min(offset, end):
            yield start, min(offset, end) - start
        start = max(start, offset + length)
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
