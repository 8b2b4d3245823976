# SPDX-License-Identifier: BSD-3-Clause
"""Compares two points of a file system that only the VM can read.

Changing points takes seconds, so all that will be asked of each is fetched beforehand, in bulk.
"""

from collections.abc import Sequence
from contextlib import suppress

from ... import display
from ...extents import Extents
from ...progress import Progress
from ..comparison import Comparison
from ..entry import Entry, Kind
from ..paths import NotFound, Walker, file_id, resolve
from ..problems import Unreadable
from .file_system import KernelFileSystem, path_of

# A larger file whose modification time differs is taken to have changed, without reading it.
LARGEST_COMPARED = 64 << 20
_FILES_AT_ONCE = 2000


class LaterTree:
    """The tree at one path, at the later point. List it while the VM is still shown that."""

    def __init__(self, fs: KernelFileSystem, changed: Extents, path: str) -> None:
        self.fs, self.changed, self.path = fs, changed, path
        self.entries = _tree(fs, path)
        # A file's times do not show a write that is not yet synced, or that went round the kernel.
        files = [each for each in self.entries.values() if each.kind == Kind.FILE and each.size]
        self.touched = fs.touched_by(changed, files)


class KernelComparison(Comparison):
    def __init__(self, old: KernelFileSystem, later: LaterTree) -> None:
        new, news, path = later.fs, later.entries, later.path
        super().__init__(old, new, later.changed)
        self._touched = later.touched
        olds = _tree(old, path)
        self._size = new.region.size

        pairs = [(olds[name], entry) for name, entry in news.items() if name in olds]
        gone = {file_id(each): each for name, each in olds.items() if _lacks(news, name, each)}
        come = [each for name, each in news.items() if _lacks(olds, name, each)]
        moved = [(gone[file_id(each)], each) for each in come if file_id(each) in gone]
        verdicts = [(pair, self._verdict(*pair)) for pair in (*pairs, *moved)]
        doubtful = [pair for pair, same in verdicts if same is None]
        retouched = [
            (a, b) for (a, b), same in verdicts if same is not False and a.ctime_ns != b.ctime_ns
        ]
        self._digests = []
        for end, fs in enumerate((old, new)):
            fs.note_births([pair[end] for pair in moved])
            for pair in retouched:
                with suppress(Unreadable):
                    fs.xattrs(pair[end])
            self._digests.append(_fetch_contents(fs, [pair[end] for pair in doubtful]))

    def same_content(self, old: Entry, new: Entry) -> bool:
        if (verdict := self._verdict(old, new)) is not None:
            return verdict
        if new.kind == Kind.SYMLINK:
            return self.old.link_target(old) == self.new.link_target(new)
        before, after = self._digests[0].get(path_of(old)), self._digests[1].get(path_of(new))
        if not (before and after):
            raise Unreadable("its content cannot be read at both points")
        return before == after

    def _verdict(self, old: Entry, new: Entry) -> bool | None:
        """Whether the content is the same, if that can be told without reading it."""
        if old.kind != new.kind:
            return False
        if new.kind not in (Kind.FILE, Kind.SYMLINK):
            return True
        if old.size != new.size or new.size == 0:
            return old.size == new.size
        if stamp(old) == stamp(new) and path_of(new) not in self._touched:
            return True
        # One that is larger than its file system is holes, which could take years to read.
        if new.size > (LARGEST_COMPARED if old.mtime_ns != new.mtime_ns else self._size):
            return False
        return None


def stamp(entry: Entry) -> tuple[object, ...]:
    """What the kernel changes whenever it changes the file."""
    return file_id(entry), entry.size, entry.mtime_ns, entry.ctime_ns


def _tree(fs: KernelFileSystem, path: str) -> dict[str, Entry]:
    try:
        return dict(Walker(fs, []).tree(*resolve(fs, path)))
    except NotFound:
        return {}


def _lacks(tree: dict[str, Entry], path: str, entry: Entry) -> bool:
    return path not in tree or tree[path].kind != entry.kind


def _fetch_contents(fs: KernelFileSystem, doubtful: Sequence[Entry]) -> dict[str, str]:
    """Gives the files' digests. The file system remembers the links' targets."""
    for link in doubtful:
        if link.kind == Kind.SYMLINK:
            with suppress(Unreadable):
                fs.link_target(link)
    files = [entry for entry in doubtful if entry.kind == Kind.FILE]
    total = sum(entry.size for entry in files)
    if total > 1 << 30:
        display.tell(f"reading {display.size(total)} of files to compare them")
    digests: dict[str, str] = {}
    with Progress("Comparing", total) as progress:
        for start in range(0, len(files), _FILES_AT_ONCE):
            batch = files[start : start + _FILES_AT_ONCE]
            digests |= fs.digests(batch)
            progress.advance(sum(entry.size for entry in batch))
    return digests
