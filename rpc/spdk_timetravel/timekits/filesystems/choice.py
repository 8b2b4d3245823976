# SPDX-License-Identifier: BSD-3-Clause
"""Chooses the files that a user means: a guest's whole tree if it has one, or one file system."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from .. import display
from ..errors import Failure
from .base import FileSystem
from .candidates import Candidate, candidates
from .disk import Disk
from .entry import Entry, Kind
from .fstab import Fstab, names, read_fstab
from .mounts import GuestTree, subvolume
from .paths import NotFound, resolve
from .problems import Unreadable
from .sandbox.keys import WrongKey
from .sandbox.libguestfs import Unavailable
from .survey import Survey

__all__ = ["Ambiguous", "Candidate", "Chooser", "NoFileSystem", "candidates", "open_file_system"]

# How far a file system looks like a guest's root.
_PLAIN, _LIKELY_ROOT, _ROOT = range(3)
# Installers put the root among a few subvolumes at the top.
_MOST_SUBVOLUMES_TRIED = 16


class NoFileSystem(Failure):
    """There is none that can be read. There may be one at another point."""


class Ambiguous(Failure):
    """There are several, and none is a guest's root."""


class _Verdict(NamedTuple):
    rank: int
    found: Candidate
    top: str = "/"
    fstab: Fstab | None = None


class Chooser:
    """Keeps to its choice at other points, so that a root which is wrecked is still the root."""

    def __init__(self, wanted: int | str | None = None) -> None:
        self.wanted = None if wanted is None else str(wanted)
        self.chosen: Candidate | None = None
        # What the last choice read to be made, in the file system that it chose.
        self.consulted: list[Entry] = []
        self._root: _Verdict | None = None

    @property
    def has_root(self) -> bool:
        return self._root is not None

    def knows_paths(self, fs: FileSystem | None) -> bool:
        """If not, the guest may mount any other partition anywhere."""
        return isinstance(fs, GuestTree) or bool(fs and fs.from_windows and self.has_root)

    def is_wanted(self, found: Candidate) -> bool:
        return self.wanted in (None, found.name, str(found.partition.number))

    def files(self, survey: Survey) -> FileSystem:
        self.consulted = []
        if self._root:
            found = self._find_again(survey, self._root.found.name)
        else:
            found = self._choose(survey)
        self.chosen = found
        try:
            fs = survey.open(found)
        except Unavailable as error:
            raise NoFileSystem(str(error)) from None
        if not self._root:
            return fs
        verdict = _judge(survey, found, self.consulted)
        if verdict.rank != _PLAIN:
            self._root = verdict._replace(fstab=verdict.fstab or self._root.fstab)
        _, _, top, fstab = self._root
        if not fstab and top == "/":
            return fs
        try:
            return GuestTree(survey, found, top, fstab or Fstab())
        except NotFound:
            raise NoFileSystem(f"{found} has no subvolume {top}") from None

    def _choose(self, survey: Survey) -> Candidate:
        pool = self._pool(survey)
        if self.wanted is not None:
            pool = [inner for each in pool for inner in survey.within(each)]
        if self.wanted is None or sum(each.is_file_system for each in pool) > 1:
            self._root = _find_root(survey, pool)
            if self._root:
                return self._root.found
        pool = [each for each in survey.found if self.is_wanted(each)]
        for each in pool:
            if isinstance(survey.failures.get(each), WrongKey):
                raise WrongKey(f"the key does not unlock {each}")
        if self.chosen:
            return self._find_again(survey, self.chosen.name)
        found = _only_one(survey, pool)
        if self.wanted is None and len(survey.found) > 1:
            choices = _listing(each for each in survey.found if not each.is_divided)
            display.tell(f"reading {found.place}. --partition chooses from {choices}")
        return found

    def _pool(self, survey: Survey) -> list[Candidate]:
        if not survey.search(self.is_wanted, deep="/" in (self.wanted or "")):
            kind = "partition" if "/" not in (self.wanted or "") else "logical volume"
            raise NoFileSystem(f"there is no {kind} {self.wanted}, only {_reasons(survey.found)}")
        return [each for each in survey.found if self.is_wanted(each)]

    def _find_again(self, survey: Survey, name: str) -> Candidate:
        def is_it(found: Candidate) -> bool:
            return found.name == name and not found.is_divided

        if found := survey.search(is_it, deep="/" in name):
            survey.within(found)
        found = survey.search(is_it, deep=False)
        if not (found and found.is_file_system):
            raise _none_on([found] if found else survey.found, f" {name}" * (not found))
        return found


def open_file_system(disk: Disk, number: int | str | None = None) -> FileSystem:
    """Without libguestfs."""
    return Chooser(number).files(Survey(disk))


def _find_root(survey: Survey, pool: list[Candidate]) -> _Verdict | None:
    """It starts libguestfs only if no other file system is the root, and stops at the first."""
    pool = [each for each in pool if not each.partition.auxiliary]
    verdicts = [_judge(survey, each) for each in pool if each.is_readable]
    others = _likeliest_first(survey, [each for each in pool if not each.is_readable])
    while all(verdict.rank != _ROOT for verdict in verdicts) and (found := next(others, None)):
        verdicts.append(_judge(survey, found))
    best = max((verdict.rank for verdict in verdicts), default=_PLAIN)
    roots = [verdict for verdict in verdicts if verdict.rank == best != _PLAIN]
    if len(roots) > 1:
        raise _ambiguous(survey)
    return roots[0] if roots else None


def _likeliest_first(survey: Survey, pool: list[Candidate]) -> Iterator[Candidate]:
    def doubt(found: Candidate) -> tuple[bool, int]:
        return not found.name.endswith("/root"), -found.partition.size

    for outer in sorted(pool, key=doubt):
        yield from (each for each in sorted(survey.within(outer), key=doubt) if each.is_file_system)


def _judge(survey: Survey, found: Candidate, visited: list[Entry] | None = None) -> _Verdict:
    verdicts = [_Verdict(_PLAIN, found)]
    with suppress(Unreadable):
        fs = survey.open(found)
        if fs.from_windows:
            return _Verdict(_ROOT if _has(fs, "/Windows/System32") else _PLAIN, found)
        for top in _tops(fs):
            if fstab := read_fstab(fs, top, visited):
                if _claims(fstab, found, top):
                    return _Verdict(_ROOT, found, top, fstab)
                verdicts.append(_Verdict(_LIKELY_ROOT, found, top, fstab))
            elif _has(fs, f"{top}/etc") and _has(fs, f"{top}/usr"):
                verdicts.append(_Verdict(_LIKELY_ROOT, found, top))
    return max(verdicts, key=lambda verdict: verdict.rank)


def _tops(fs: FileSystem) -> list[str]:
    """Where in it a root directory may be."""
    if fs.name != "Btrfs":
        return ["/"]
    below = [f"/{each.name}" for each in fs.entries(fs.root) if each.kind == Kind.DIRECTORY]
    below.sort(key=lambda path: path not in ("/@", "/root", "/@rootfs"))
    return list(dict.fromkeys([subvolume(fs), "/", *below[:_MOST_SUBVOLUMES_TRIED]]))


def _claims(fstab: Fstab, found: Candidate, top: str) -> bool:
    """Unlike the fstab in a backup or a snapshot, which gives another place as the root."""
    line = fstab.lines.get("/")
    if line is None:
        return True
    if line.options.get("subvol", top).strip("/") != top.strip("/"):
        return False
    return names(line.source, found) or not line.source.startswith(("UUID=", "LABEL="))


def _has(fs: FileSystem, directory: str) -> bool:
    try:
        return resolve(fs, directory)[1].kind == Kind.DIRECTORY
    except NotFound:
        return False


def _only_one(survey: Survey, pool: list[Candidate]) -> Candidate:
    usable = [
        each
        for each in pool
        if each.is_file_system and not (each.reason and _lacks_libguestfs(survey, each))
    ]
    main = [each for each in usable if not each.partition.auxiliary]
    is_shut = any(each.is_opaque and not each.partition.auxiliary for each in pool)
    likely = main or ([] if is_shut else usable)
    if not likely:
        raise _none_on([each for each in pool if each not in usable])
    if len(likely) > 1:
        likely = [each for each in likely if not _is_boot(survey, each)] or likely
        # This one was the choice before the others could be read, and scripts rely on it.
        plain = [each for each in likely if each.is_readable and not each.partition.volume]
        likely = [each for each in plain if each.content != "exFAT"] or likely
    if len(likely) > 1:
        raise _ambiguous(survey)
    return likely[0]


def _lacks_libguestfs(survey: Survey, found: Candidate) -> bool:
    failure = survey.failures.get(found)
    return not found.is_readable and (failure is None or isinstance(failure, Unavailable))


def _is_boot(survey: Survey, found: Candidate) -> bool:
    try:
        fs = survey.open(found)
        return _has(fs, "/grub") or _has(fs, "/grub2")
    except Unreadable:
        return False


def _ambiguous(survey: Survey) -> Ambiguous:
    choices = _listing(each for each in survey.found if not each.is_divided)
    return Ambiguous(f"choose a file system with --partition NUMBER. There are {choices}")


def _none_on(found: list[Candidate], name: str = "") -> NoFileSystem:
    cure = "If there was one, try an earlier point. For other kinds, mount a clone"
    return NoFileSystem(
        f"there is no file system{name} that can be read on {_reasons(found)}"
        + ("" if any(each.reason for each in found) else f". {cure}")
    )


def _listing(found: Iterable[Candidate]) -> str:
    return ", ".join(map(str, found))


def _reasons(found: list[Candidate]) -> str:
    """Those with a reason come last, since a reason may have several sentences."""
    plain = _listing(each for each in found if not each.reason)
    failed = [f"{each}: {each.reason}" for each in found if each.reason]
    return "; ".join(filter(None, [plain, *failed]))
