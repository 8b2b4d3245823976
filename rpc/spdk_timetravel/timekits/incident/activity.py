# SPDX-License-Identifier: BSD-3-Clause
"""A volume's activity in steps of time, with its alerts placed among them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from .. import alerts
from ..client import Client, Json
from ..display import seconds_since

_SHORTEST_DEFAULT_SEC = 900
_MOST_STEPS = 10_000


@dataclass(frozen=True)
class Activity:
    volume: str
    step_sec: int
    steps: list[Json]
    always_random: bool
    alerts: list[Json]
    # Whether the period goes on after the last step.
    truncated: bool = False

    def step_of_alert(self, alert: Json) -> int | None:
        return self._step_at(alert["time"])

    def step_of_clean_point(self, alert: Json) -> int | None:
        """Where the first change after it is. Its own time may be hours before that."""
        if "clean" not in alert or not self.steps:
            return None
        clean = alert["clean"]
        if _moment(clean["time"]) >= self._end_of(self.steps[-1]):
            return None
        not_after = [
            index
            for index, step in enumerate(self.steps)
            if step.get("seq", math.inf) <= clean["seq"]
            and _moment(step["time"]) <= _moment(alert["time"])
        ]
        return not_after[-1] if not_after else self._step_at(clean["time"])

    def _step_at(self, time: str) -> int | None:
        moment = _moment(time)
        begun = [i for i, step in enumerate(self.steps) if _moment(step["time"]) <= moment]
        return begun[-1] if begun and moment < self._end_of(self.steps[-1]) else None

    def _end_of(self, step: Json) -> datetime:
        return _moment(step["time"]) + timedelta(seconds=self.step_sec)


def fetch(client: Client, volume: str, since: str, until: str, step_sec: int | None) -> Activity:
    found = alerts.every(client, volume)
    period = {"since": since, "until": until, "step_sec": step_sec}
    pages = list(client.pages("tt_timeline", name=volume, limit=_MOST_STEPS, **period))
    steps = [step for page in pages for step in page["entries"]]
    last = pages[-1]
    return Activity(
        volume, last["step_sec"], steps, last["always_random"], found, "next_cursor" in last
    )


def random_bytes(step: Json) -> float:
    """An estimate, from the writes that were sampled."""
    return float(step["written_bytes"] * step["random_bytes"] / max(step["sampled_bytes"], 1))


def unobserved_bytes(step: Json) -> int:
    """Changes with no signals: an operator's, or those from before the store was loaded."""
    return 0 if step["written_bytes"] or step["trimmed_bytes"] else int(step["changed_bytes"])


def default_start(client: Client, volumes: Sequence[str]) -> str:
    """All that could still be recovered, since whoever asks may not know when it began."""
    points = [a["clean"] for a in alerts.unacknowledged(client, volumes[0]) if "clean" in a]
    for stats in map(client.stats, volumes):
        points += stats["guard"]["oldest"], stats["oldest"]
    age = max(_SHORTEST_DEFAULT_SEC, *(seconds_since(point["time"]) for point in points))
    return f"-{math.ceil(age) + 1}s"


def _moment(rfc3339: str) -> datetime:
    return datetime.fromisoformat(rfc3339)
