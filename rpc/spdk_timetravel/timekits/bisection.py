# SPDX-License-Identifier: BSD-3-Clause
"""Finds the last point that passes a test, with as few tries as it can."""

from collections.abc import Callable
from enum import StrEnum
from itertools import pairwise

# Tries that are spent on finding a first good point, and again on getting round skipped ones.
MOST_GUESSES = 64


class Verdict(StrEnum):
    GOOD = "good"
    BAD = "bad"
    # The file does not exist. That is bad after a good point, and says nothing before one.
    ABSENT = "absent"
    SKIPPED = "skipped"


class Bisection:
    """It takes the points to be good and then bad. Before the good ones they may be anything."""

    def __init__(
        self, between: Callable[[int, int], int | None], test: Callable[[int], Verdict]
    ) -> None:
        self._between = between
        self._test = test
        # In the order in which they were tried.
        self.verdicts: dict[int, Verdict] = {}
        self._exhausted: set[tuple[int, int]] = set()

    @property
    def last_good(self) -> int | None:
        return max((s for s, v in self.verdicts.items() if v == Verdict.GOOD), default=None)

    @property
    def first_bad(self) -> int | None:
        good = self.last_good or 0
        failed = (s for s, v in self.verdicts.items() if v in (Verdict.BAD, Verdict.ABSENT))
        return min((seq for seq in failed if seq > good), default=None)

    @property
    def undecided(self) -> list[int]:
        """The skipped points between those two."""
        good, bad = self.last_good, self.first_bad
        return sorted(s for s in self.verdicts if good is not None and good < s < (bad or s + 1))

    def attempt(self, seq: int) -> Verdict:
        if seq not in self.verdicts:
            self.verdicts[seq] = self._test(seq)
        return self.verdicts[seq]

    def find_good(self) -> None:
        """Between the points that have been tried: first where the file is known to be near."""
        for _ in range(MOST_GUESSES):
            if self.last_good is not None:
                return
            gaps = list(pairwise(sorted(self.verdicts)))
            near = [gap for gap in gaps if {self.verdicts[seq] for seq in gap} != {Verdict.ABSENT}]
            if not (self._split_widest(near) or self._split_widest(gaps)):
                return

    def narrow(self) -> None:
        guesses = 0
        while (good := self.last_good) is not None and guesses < MOST_GUESSES:
            bad = self.first_bad
            gaps = list(pairwise([good, *self.undecided, *([] if bad is None else [bad])]))
            # The answer is next to a point that is decided, unless more than one run is skipped.
            if not self._split_widest([*gaps[:1], *gaps[-1:]]):
                guesses += 1
                if not self._split_widest(gaps):
                    return

    def _split_widest(self, gaps: list[tuple[int, int]]) -> bool:
        for gap in sorted(gaps, key=lambda gap: (gap[1] - gap[0], gap), reverse=True):
            if gap not in self._exhausted and (seq := self._between(*gap)) is not None:
                self.attempt(seq)
                return True
            self._exhausted.add(gap)
        return False
