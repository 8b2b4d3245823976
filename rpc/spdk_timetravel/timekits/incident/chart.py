# SPDX-License-Identifier: BSD-3-Clause
"""Draws a volume's activity as text: a row for each step, with a bar."""

import math
from collections import defaultdict

from .. import alerts, display
from ..client import Json
from .activity import Activity, random_bytes, unobserved_bytes

ALWAYS_RANDOM = (
    "This volume's writes always look random, as under BitLocker or LUKS. "
    "Go by REWRITTEN and TRIMMED."
)

_BAR_WIDTH = 20
_HEADER = ("TIME", "POINT", "READ", "WRITTEN", "REWRITTEN", "TRIMMED", "RANDOM", "")
AMOUNTS = ("read_bytes", "written_bytes", "read_then_overwritten_bytes", "trimmed_bytes")
_LEGEND = (
    "POINT is the state before the row. REWRITTEN was overwritten within a minute of being read.",
    "Bars: # random-looking writes, = other writes, ? an operator's changes, or before the load.",
)


def lines(activities: list[Activity]) -> list[str]:
    """Of one volume, or of a group's, which all have the same alerts."""
    charts = list(map(_chart, activities))
    text = [line for chart in charts for line in ("", *chart)][1:]
    if any(len(chart) > 1 for chart in charts):
        text += ["", *_LEGEND]
    for activity in activities:
        if activity.always_random:
            text.append(f"{activity.volume}: " * (len(activities) > 1) + ALWAYS_RANDOM)
    told = [
        alerts.describe(alert, activities[0].volume)
        for alert in activities[0].alerts
        if not alert["acknowledged"] or any(a.step_of_alert(alert) is not None for a in activities)
    ]
    return [*text, "", *told] if told else text


def _chart(activity: Activity) -> list[str]:
    before, after = _marks(activity)
    shown = [
        (index, step)
        for index, step in enumerate(activity.steps)
        if index in before or index in after or any(step[k] for k in (*AMOUNTS, "changed_bytes"))
    ]
    start = display.local_time(activity.steps[0]["time"])
    text = [
        f"{activity.volume} from {start}, in steps of {display.duration(activity.step_sec)}"
        + (". Idle steps are left out." if shown else ": no activity.")
    ]
    if shown:
        largest = max(step["written_bytes"] + unobserved_bytes(step) for _, step in shown)
        header, *rows = display.table([_HEADER, *(_row(step, largest) for _, step in shown)])
        text += ["", header]
        for (index, _), row in zip(shown, rows, strict=True):
            text += [*before.get(index, ()), row, *after.get(index, ())]
    return text


def _marks(activity: Activity) -> tuple[dict[int, list[str]], dict[int, list[str]]]:
    """The lines that go before and after each step's row."""
    before: dict[int, list[str]] = defaultdict(list)
    after: dict[int, list[str]] = defaultdict(list)
    for alert in activity.alerts:
        if (index := activity.step_of_clean_point(alert)) is not None:
            before[index].append(
                f"--- clean point of alert {alert['id']}: seq:{alert['clean']['seq']}"
            )
        if (index := activity.step_of_alert(alert)) is not None:
            after[index].append(f"!!! alert {alert['id']}: {alert['kind']}")
    return before, after


def _row(step: Json, largest: int) -> list[str]:
    sampled = step["sampled_bytes"]
    return [
        display.local_time(step["time"]),
        f"seq:{step['seq']}" if "seq" in step else "expired",
        *(display.size(step[key]) if step[key] else "-" for key in AMOUNTS),
        f"{step['random_bytes'] / sampled:.0%}" if sampled else "-",
        _bar(step, largest),
    ]


def _bar(step: Json, largest: int) -> str:
    scale = _BAR_WIDTH / max(largest, 1)
    if not step["written_bytes"]:
        return "?" * math.ceil(unobserved_bytes(step) * scale)
    width: int = math.ceil(step["written_bytes"] * scale)
    random: int = round(width * random_bytes(step) / step["written_bytes"])
    return "#" * random + "=" * (width - random)
