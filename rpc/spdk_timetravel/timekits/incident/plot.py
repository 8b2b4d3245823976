# SPDX-License-Identifier: BSD-3-Clause
"""Draws a volume's activity as an image."""

from collections.abc import Callable
from datetime import datetime
from itertools import accumulate
from operator import itemgetter
from pathlib import Path
from typing import Any

from ..client import Json
from ..display import duration, printable
from ..replay.plot import new_figure
from .activity import Activity, random_bytes, unobserved_bytes
from .chart import ALWAYS_RANDOM

_Series = tuple[str, str, Callable[[Json], float]]

# Those of one panel are stacked.
_PANELS: tuple[tuple[_Series, ...], ...] = (
    (
        ("random-looking writes", "#d55e00", random_bytes),
        ("other writes", "#0072b2", lambda step: step["written_bytes"] - random_bytes(step)),
        ("an operator's changes, or before the load", "#bbbbbb", unobserved_bytes),
    ),
    (
        ("overwritten after a read", "#cc79a7", itemgetter("read_then_overwritten_bytes")),
        ("trimmed", "#e69f00", itemgetter("trimmed_bytes")),
    ),
    (("read", "#56b4e9", itemgetter("read_bytes")),),
)
_MOST_TICKS = 6


def draw(activity: Activity, path: Path) -> None:
    """Steps are evenly spaced, since wall time jumps at a restart or a clock step."""
    figure = new_figure(11, 7)
    panels = figure.subplots(len(_PANELS), sharex=True)
    steps = activity.steps
    edges = range(len(steps) + 1)
    for axes, series in zip(panels, _PANELS, strict=True):
        tops = [list(accumulate(amount(s) / 2**20 for _, _, amount in series)) for s in steps]
        for layer, (label, colour, _) in reversed(list(enumerate(series))):
            axes.stairs([top[layer] for top in tops], edges, fill=True, color=colour, label=label)
        axes.set(ylabel=f"MiB in {duration(activity.step_sec)}", xlim=(0, len(steps)))
        axes.set_ylim(0, 1.3 * max(top[-1] for top in tops) or 1)
        axes.legend(loc="upper left", ncols=len(series), frameon=False, fontsize="small")
        axes.grid(alpha=0.3)
    ticks = range(0, len(steps), -(-len(steps) // _MOST_TICKS))
    times = (datetime.fromisoformat(steps[tick]["time"]).astimezone() for tick in ticks)
    panels[-1].set_xticks(ticks, [f"{time:%H:%M:%S\n%Y-%m-%d}" for time in times])
    for alert in activity.alerts:
        if (index := activity.step_of_clean_point(alert)) is not None:
            _mark(panels, index, f"clean: seq:{alert['clean']['seq']}", "#009e73")
        if (index := activity.step_of_alert(alert)) is not None:
            _mark(panels, index + 0.5, f"alert {alert['id']}: {alert['kind']}", "#000000")
    note = f"\n{ALWAYS_RANDOM}" if activity.always_random else ""
    figure.suptitle(f"Activity of {printable(activity.volume)}{note}", parse_math=False)
    figure.savefig(path)


def _mark(panels: Any, place: float, label: str, colour: str) -> None:
    for axes in panels:
        axes.axvline(place, color=colour, linestyle="--")
    where = {"transform": panels[-1].get_xaxis_transform(), "ha": "right", "rotation": 90}
    panels[-1].text(place, 0.03, label, color=colour, fontsize="small", **where)
