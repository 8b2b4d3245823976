# SPDX-License-Identifier: BSD-3-Clause
"""What the store must hold: all that was acknowledged, and all or none of each other change."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

SECTOR = 512


def compare(actual: bytes, expected: bytes | bytearray, what: str, offset: int = 0) -> None:
    if actual != expected:
        wrong = [
            offset + at
            for at in range(0, max(len(actual), len(expected)), SECTOR)
            if actual[at : at + SECTOR] != expected[at : at + SECTOR]
        ]
        raise AssertionError(
            f"{what} is not what was acknowledged: {len(wrong)} sectors differ, "
            f"from byte {wrong[0]} to {wrong[-1] + SECTOR}"
        )


@dataclass(frozen=True, eq=False)
class Change:
    offset: int
    data: bytes = field(repr=False)

    @property
    def span(self) -> slice:
        return slice(self.offset, self.offset + len(self.data))


@dataclass
class Volume:
    name: str
    block_size: int
    data: bytearray = field(repr=False)
    # They never overlap, so their order does not matter.
    unanswered: list[Change] = field(default_factory=list)

    def begin(self, offset: int, data: bytes) -> Change:
        self.unanswered.append(Change(offset, data))
        return self.unanswered[-1]

    def acknowledge(self, change: Change) -> None:
        self.unanswered.remove(change)
        self.data[change.span] = change.data

    def settle(self, actual: bytes) -> int:
        """Checks what a restart left. Returns how many of the unanswered changes it kept."""
        kept = [change for change in self.unanswered if actual[change.span] == change.data]
        for change in kept:
            self.acknowledge(change)
        self.unanswered.clear()
        compare(actual, self.data, self.name)
        return len(kept)


@dataclass(frozen=True)
class Point:
    volume: str
    seq: int
    data: bytes = field(repr=False)


@dataclass
class Model:
    """Volumes and snapshots are listed oldest first, and no two have the same name."""

    volumes: dict[str, Volume] = field(default_factory=dict)
    snapshots: dict[str, Point] = field(default_factory=dict)
    # A recent point that nothing pins.
    mark: Point | None = None
    in_doubt: str | None = None

    @contextmanager
    def doubting(self, name: str) -> Iterator[None]:
        """Around the call that makes or deletes it. If that is cut short, the doubt remains."""
        self.in_doubt = name
        yield
        self.in_doubt = None

    def remove(self, name: str) -> None:
        self.volumes.pop(name, None)
        self.snapshots = {
            key: point for key, point in self.snapshots.items() if name not in (key, point.volume)
        }
        if self.mark and self.mark.volume == name:
            self.mark = None

    def settle(self, names: set[str]) -> None:
        """Checks the names of the volumes and snapshots that a restart left."""
        if self.in_doubt and self.in_doubt not in names:
            self.remove(self.in_doubt)
        self.in_doubt = None
        expected = {*self.volumes, *self.snapshots}
        assert names == expected, f"the store has {sorted(names)}, not {sorted(expected)}"
