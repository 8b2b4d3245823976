# SPDX-License-Identifier: BSD-3-Clause
"""What a rollback would undo: files where they can be read, and otherwise blocks."""

from collections.abc import Iterable, Sequence
from itertools import islice

from .. import display
from ..client import Json
from ..errors import Failure
from ..filesystems.access import Files, VolumeFiles
from ..filesystems.elsewhere import locate
from ..filesystems.paths import Walker
from ..filesystems.problems import Problem, Unreadable
from ..filesystems.unread import Unread

_MOST_ROWS = 20
_MOST_RANGES = 8


def changed_files(volume: VolumeFiles, seq: int) -> display.Report | None:
    try:
        period = volume.changes(f"seq:{seq}")
    except Failure as failure:
        # A wrecked file system is a reason to recover, and must not stand in the way.
        display.tell(f"showing blocks, not files: {failure}")
        return None
    changes = period.changes
    data = {
        "counts": changes.counts(),
        "changes": [change.as_json() for change in changes.entries],
        "unreadable": [problem._asdict() for problem in changes.problems],
        "unread": [each.as_json() for each in period.unread],
    }
    lines = changes.table(_MOST_ROWS)
    if len(changes.entries) > _MOST_ROWS:
        lines.append(f"... and {len(changes.entries) - _MOST_ROWS} more: see timekits changes.")
    lines.append(f"Files since then: {period.summary()}.")
    if changes.problems:
        lines += ["These could not be compared:", *_listed(changes.problems)]
    if period.unread:
        blocks = changed_blocks(volume, seq)
        lines += ["The rollback undoes these too:", *_listed(period.unread), *blocks.lines]
        data |= blocks.data
    return display.Report(data, lines)


def changed_blocks(volume: VolumeFiles, seq: int) -> display.Report:
    diff = volume.client.entries("tt_diff", name=volume.volume, since=f"seq:{seq}")
    extents = list(islice(diff, _MOST_RANGES + 1))
    data = {"extents": extents[:_MOST_RANGES], "more_extents": len(extents) > _MOST_RANGES}
    return display.Report(data, [f"Blocks changed since then: {block_ranges(extents)}."])


def incomplete_files(volume: VolumeFiles, seq: int) -> display.Report | None:
    """Of a point that has left the window."""
    problems: list[Problem] = []
    try:
        files = volume.at(f"seq:{seq}", partial=True)
        found = list(Walker(files.fs, problems).tree("/", files.fs.root))
        files.examine(entry for _, entry in found)
        for path, entry in found:
            try:
                if entry.error:
                    raise Unreadable(entry.error)
                files.check_whole(entry)
            except Unreadable as error:
                problems.append(Problem(path, str(error)))
        elsewhere = _missing_elsewhere(files)
    except Failure as failure:
        display.tell(f"cannot tell which files the missing blocks belong to: {failure}")
        return None
    data = {
        "incomplete_files": [problem._asdict() for problem in problems],
        "unread": [each.as_json() for each in elsewhere],
    }
    lines = ["These will not come back whole:", *_listed(problems)] if problems else []
    if elsewhere:
        lines += ["These changes will stay, and were not traced to files:", *_listed(elsewhere)]
    return display.Report(data, lines or ["No file's content is among them."])


def block_ranges(extents: Iterable[Json]) -> str:
    """The first few."""
    texts = [
        f"{each['lba']}" + (f"-{each['lba'] + each['count'] - 1}" if each["count"] > 1 else "")
        for each in islice(extents, _MOST_RANGES + 1)
    ]
    return ", ".join(texts[:_MOST_RANGES]) + " and more" * (len(texts) > _MOST_RANGES) or "none"


def _missing_elsewhere(files: Files) -> list[Unread]:
    """A missing page is one that has changed since, and whose old version is lost."""
    if files.partial is None:
        return []
    survey = files.point.survey
    read = [each for each in survey.found if each.name in files.places and not each.reason]
    shares = locate(files.partial.missing, survey.found, read, survey.disk.size)
    return [Unread(found, False, extents.total) for found, extents in shares]


def _listed(problems: Sequence[Problem | Unread]) -> list[str]:
    rest = len(problems) - _MOST_ROWS
    more = [f"  ... and {rest} more, which --json lists."] if rest > 0 else []
    return [f"  {problem}" for problem in problems[:_MOST_ROWS]] + more
