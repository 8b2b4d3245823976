# SPDX-License-Identifier: BSD-3-Clause
"""Rivals that take turns of a second, so that a disk's drift falls on all of them alike."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from statistics import geometric_mean

from bench import jobs
from bench.jobs import Result
from spdk_timetravel.target import Target

# After so many turns, only the best of the plain devices goes on.
PILOT_TURNS = 2


def run_second(target: Target) -> Result:
    return jobs.run(target, 1)


@dataclass
class Rival:
    """A process that is paused between its turns, and so does its background work in them."""

    title: str
    build: Callable[[], AbstractContextManager[Target]]
    play: Callable[[Target], Result] = run_second
    # If so after a turn, the next has a new process.
    is_spent: Callable[[Target], bool] = lambda target: False
    results: list[Result] = field(default_factory=list)
    _running: ExitStack = field(default_factory=ExitStack)
    _target: Target | None = None

    def take_turn(self) -> None:
        if self._target is None:
            self._target = self._running.enter_context(self.build())
        else:
            os.sync()
            jobs.resume(self._target)
        self.results.append(self.play(self._target))
        if self.is_spent(self._target):
            self.close()
        else:
            jobs.pause(self._target)

    def close(self) -> None:
        if self._target is not None:
            jobs.resume(self._target)
            self._target = None
            self._running.close()

    def mean_iops(self) -> float:
        return geometric_mean(result.iops for result in self.results)

    def ratios(self, other: "Rival", figure: str = "iops") -> Iterator[float]:
        for own, theirs in zip(self.results, other.results, strict=True):
            yield getattr(own, figure) / getattr(theirs, figure)


@contextmanager
def _closing(rivals: Sequence[Rival]) -> Iterator[None]:
    with ExitStack() as stack:
        for rival in rivals:
            stack.callback(rival.close)
        yield


def hold(baselines: Sequence[Rival], rivals: Sequence[Rival], turns: int) -> Rival:
    """Gives each rival and the best baseline that many turns, and returns that baseline."""
    with _closing([*baselines, *rivals]):
        for turn in range(turns):
            if turn == PILOT_TURNS:
                *worse, best = sorted(baselines, key=Rival.mean_iops)
                baselines = [best]
                for each in worse:
                    each.close()
            for rival in [*baselines, *rivals][:: -1 if turn % 2 else 1]:
                rival.take_turn()
    return max(baselines, key=Rival.mean_iops)
