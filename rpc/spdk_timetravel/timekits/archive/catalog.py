# SPDX-License-Identifier: BSD-3-Clause
"""Finds an archive's generations, and reads their objects with all that needs no key checked."""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from itertools import islice, pairwise

from ..errors import Failure
from . import objects
from .objects import Head, Header, object_name
from .storage import Damage, Storage, Stored

_READ_AHEAD = 3


class Generation:
    """A base and its increments. It needs nothing from another generation."""

    def __init__(self, catalog: "Catalog", number: int) -> None:
        self._catalog = catalog
        self.number = number
        self.entries: dict[int, Stored] = {}
        self._heads: dict[int, Head] = {}

    @property
    def length(self) -> int:
        """With the objects that are missing in between."""
        return max(self.entries) + 1

    @property
    def size(self) -> int:
        return sum(entry.size for entry in self.entries.values())

    @cached_property
    def last(self) -> Header | None:
        """The last header that can be read."""
        for number in sorted(self.entries, reverse=True):
            with suppress(Damage):
                return self.head(number).header
        return None

    def head(self, number: int) -> Head:
        if number not in self._heads:
            self._heads[number] = self._own(self._catalog.read_head(self._entry(number)))
        return self._heads[number]

    def first_where(self, holds: Callable[[Header], bool]) -> int:
        """Bisects for what holds from some object on. It may stop at damage, as a reader would."""

        def is_late_enough(number: int) -> bool:
            try:
                return holds(self.head(number).header)
            except Damage:
                return True

        return bisect_left(range(self.length), True, key=is_late_enough)

    def read(self, number: int) -> tuple[Head, bytes]:
        entry = self._entry(number)
        content = self._catalog.storage.read(entry)
        head = self._own(objects.decode(entry.name, content))
        stream = content[head.length :]
        if len(stream) < head.header.size:
            raise Damage(
                f"{entry.name} is cut: it has {len(stream)} of {head.header.size} bytes of data"
            )
        if objects.sha256(stream) != head.header.sha256:
            raise Damage(f"{entry.name} is altered: its data does not match its checksum")
        return head, stream

    def read_each(
        self, numbers: Iterable[int]
    ) -> Generator[tuple[Header, bytes] | Damage, None, None]:
        """In order, and a few ahead. Each must be the successor of the object before it."""
        before: Head | None = None
        pool = ThreadPoolExecutor(_READ_AHEAD)
        reads = (pool.submit(self.read, number) for number in numbers)
        pending: deque[Future[tuple[Head, bytes]]] = deque(islice(reads, _READ_AHEAD))
        try:
            while pending:
                try:
                    head, stream = pending.popleft().result()
                    self._check_link(head.header, before)
                except Damage as damage:
                    before = None
                    yield damage
                else:
                    before = head
                    yield head.header, stream
                pending.extend(islice(reads, 1))
        finally:
            pool.shutdown(cancel_futures=True)

    def missing(self) -> list[str]:
        """Says which objects the listing lacks."""
        problems = []
        for before, after in pairwise([-1, *sorted(self.entries)]):
            first, last = object_name(self.number, before + 1), object_name(self.number, after - 1)
            if after > before + 1:
                problems.append(
                    f"{first} is missing" if first == last else f"{first} to {last} are missing"
                )
        return problems

    def evident_problems(self) -> list[str]:
        """What the listing and the last header show."""
        problems = self.missing()
        try:
            self.head(self.length - 1)
        except Damage as damage:
            problems.append(str(damage))
        return problems

    def _check_link(self, header: Header, before: Head | None) -> None:
        if before is None or before.header.number != header.number - 1:
            try:
                before = self.head(header.number - 1)
            except Damage:
                return
        if header.previous != before.checksum:
            raise Damage(
                f"{header.name} was not written after {before.header.name}: one of the two was "
                "replaced"
            )

    def _entry(self, number: int) -> Stored:
        if number not in self.entries:
            raise Damage(f"{object_name(self.number, number)} is missing")
        return self.entries[number]

    def _own(self, head: Head) -> Head:
        if head.header.archive != self._catalog.identity:
            raise Damage(f"{head.header.name} is from another archive")
        return head


class Catalog:
    """What was in the storage at one moment."""

    def __init__(self, storage: Storage, only: int | None = None) -> None:
        self.storage = storage
        found: dict[int, Generation] = {}
        for entry in storage.entries():
            generation, number = objects.parse_name(entry.name) or (None, 0)
            if generation is not None and only in (None, generation):
                if generation not in found:
                    found[generation] = Generation(self, generation)
                found[generation].entries[number] = entry
        self.generations = [found[number] for number in sorted(found)]
        self.identity = self._find_identity()

    @classmethod
    def existing(cls, storage: Storage, only: int | None = None) -> "Catalog":
        catalog = cls(storage, only)
        if not catalog.generations:
            what = "archive" if only is None else f"generation {only}"
            raise Failure(f"there is no {what} in {storage.url}")
        return catalog

    def read_head(self, entry: Stored) -> Head:
        return objects.decode(entry.name, self.storage.read(entry, objects.MOST_HEADER_BYTES))

    def problems_between(self) -> list[str]:
        """What a generation shows to be wrong with the one before it. The oldest may be pruned."""
        problems = []
        lengths = {each.number: each.length for each in self.generations}
        for last in filter(None, (each.last for each in self.generations)):
            older, length = last.generation_before, lengths.get(last.generation_before, 0)
            if older >= min(lengths) and length < last.objects_before:
                problems.append(
                    f"generation {older} has lost its end, from {object_name(older, length)} on"
                    if length
                    else f"generation {older} is missing"
                )
        return problems

    def covered(self) -> int:
        """How many objects someone has tried to delete or to replace."""
        return sum(e.is_covered for each in self.generations for e in each.entries.values())

    def _find_identity(self) -> str | None:
        """The first that two objects share, so that one stray object does not disown the rest."""
        seen: list[str] = []
        for generation in self.generations:
            for number in sorted(generation.entries):
                with suppress(Damage):
                    identity = self.read_head(generation.entries[number]).header.archive
                    if identity in seen:
                        return identity
                    seen.append(identity)
        return seen[0] if seen else None
