# SPDX-License-Identifier: BSD-3-Clause
"""Draws a replay. matplotlib is imported here alone, and only when a plot is asked for."""

import sys
from pathlib import Path
from typing import Any

from ..client import Json
from ..display import printable, size
from ..errors import Failure
from .summary import RUN_LABELS

COLOURS = {"history": "#0072b2", "no_delta": "#e69f00", "no_history": "#777777"}
_SUFFIXES = (".png", ".svg", ".pdf")
_TIME_UNITS = {"days": 86400, "hours": 3600, "minutes": 60}


def new_figure(width: float, height: float) -> Any:
    try:
        from matplotlib.figure import Figure
    except ImportError as error:
        raise Failure(
            f"a plot needs matplotlib ({error}). Install it for {sys.executable}: "
            "run make in a checkout, apt-get install python3-matplotlib, or pip install matplotlib"
        ) from None
    return Figure(figsize=(width, height), layout="constrained")


def check(path: Path) -> None:
    """Fails before a long replay, rather than after it."""
    if path.suffix.lower() not in _SUFFIXES:
        raise Failure(f"--plot {path} does not end in one of {', '.join(_SUFFIXES)}")
    if not path.parent.is_dir():
        raise Failure(f"--plot {path}: there is no folder {path.parent}")
    new_figure(1, 1)


def draw(report: Json, path: Path) -> None:
    figure = new_figure(10, 6.5)
    (window, index), (writes, latency) = figure.subplots(2, 2)
    runs = report["runs"]
    longest = max(run["simulated_sec"] for run in runs.values())
    unit, seconds = next(
        (item for item in _TIME_UNITS.items() if longest >= 3 * item[1]), ("seconds", 1)
    )
    for place, (name, run) in enumerate(runs.items()):
        style = {"color": COLOURS[name], "label": RUN_LABELS[name]}
        samples = run["timeline"]
        times = [sample["time_sec"] / seconds for sample in samples]
        if run["policy"]["history"]:
            window.plot(times, [sample["window_sec"] / seconds for sample in samples], **style)
        index.plot(times, [sample["index_bytes"] / 2**20 for sample in samples], **style)
        # At first it is a ratio of tiny numbers, which would set the scale.
        start = len(samples) // 20
        writes.plot(times[start:], list(map(_amplification, samples[start:])), **style)
        if run["latency"]:
            width = 0.8 / len(runs)
            places = [group - 0.4 + (place + 0.5) * width for group in (0, 1)]
            heights = [run["latency"]["mean_ms"], run["latency"]["p99_ms"]]
            latency.bar_label(latency.bar(places, heights, width, **style), fmt="%.2f")

    titles = (f"Window ({unit})", "Index on the base (MiB)", "Write amplification so far")
    for axes, title in zip((window, index, writes), titles, strict=True):
        axes.set(title=title, xlabel=f"simulated time ({unit})", ylim=(0, None))
        axes.grid(alpha=0.3)
    latency.set(title="Simulated latency (ms)", xticks=[0, 1], xticklabels=["mean", "p99"])
    latency.margins(y=0.1)
    index.legend()
    trace = printable(Path(report["files"][-1]).name)
    figure.suptitle(
        f"{trace} on {size(report['base_bytes'])} at {report['use']:.0%} use", parse_math=False
    )
    figure.savefig(path)


def _amplification(sample: Json) -> float:
    """Not a number leaves a gap in the line."""
    return float(sample["base_bytes"] / sample["host_bytes"] if sample["host_bytes"] else "nan")
