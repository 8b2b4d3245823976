# SPDX-License-Identifier: BSD-3-Clause
"""Replays a folder of traces as TimeSSD's paper did, and gives a table and a plot."""

import json
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from bench import replays
from spdk_timetravel.timekits.client import Json
from spdk_timetravel.timekits.display import size
from spdk_timetravel.timekits.replay import experiment, plot, summary
from spdk_timetravel.traces.reader import Trace

BASES_WRITTEN = 3
# For each use: how much more latency and writes the paper reports than on a plain SSD.
PAPER = {0.5: (0.025, 0.10), 0.8: (0.058, 0.15)}
WINDOW_GAIN_TARGET = 3
_HEADER = (
    *("Trace", "Use", "Base", "Window", "Without deltas", "Gain"),
    *("Mean latency", "All writes", "Data pages"),
)


@dataclass(frozen=True)
class Result:
    name: str
    report: Json

    def window(self, run: str = "history") -> float:
        window = self.report["runs"][run]["window"]
        return float(window["steady"]["mean_sec"] if window["steady"] else window["final_sec"])

    def window_gain(self) -> float:
        return self.window() / self.window("no_delta")

    def more_latency(self) -> float:
        return self._more(lambda run: run["latency"]["mean_ms"])

    def more_writes(self) -> float:
        return self._more(lambda run: run["write_amplification"])

    def more_data_writes(self) -> float:
        return self._more(lambda run: run["data_write_amplification"])

    def _more(self, figure: Callable[[Json], float]) -> float:
        runs = self.report["runs"]
        return figure(runs["history"]) / figure(runs["no_history"]) - 1


def measure(traces: Path, output: Path, bases_written: float = BASES_WRITTEN) -> str:
    """Returns the table. The plot and the full results go into the output folder."""
    output.mkdir(parents=True, exist_ok=True)
    plot.check(output / "traces.png")
    results = [
        result
        for name, trace in replays.traces_with_writes(traces)
        for result in _replay(name, trace, bases_written)
    ]
    (output / "traces.json").write_text(json.dumps([result.report for result in results]))
    _draw(results, output / "traces.png")
    return f"\n{_table(results)}\n\nThe plot is {output / 'traces.png'}"


def _replay(name: str, trace: Trace, bases_written: float) -> Iterator[Result]:
    for use in PAPER:
        started = time.monotonic()
        settings = experiment.Settings(
            use=use,
            bases_written=bases_written,
            policy=replays.NO_GUARD,
            without_delta=True,
        )
        report = experiment.replay(trace, settings)
        replays.say(f"Replayed {name} at {use:.0%} in {time.monotonic() - started:.0f} s")
        for warning in summary.warnings(report):
            replays.say(f"  {warning}")
        yield Result(name, report)


def _table(results: list[Result]) -> str:
    rows = []
    for use, (latency, writes) in PAPER.items():
        rows += [_row(result) for result in results if result.report["use"] == use]
        targets = [f"{WINDOW_GAIN_TARGET}x", f"{latency:+.1%}", *[f"{writes:+.0%}"] * 2]
        rows.append(["*Target*", f"{use:.0%}", "", "", "", *targets])
    return replays.table(_HEADER, rows)


def _row(result: Result) -> list[str]:
    runs = result.report["runs"]
    run = runs["history"]
    return [
        result.name,
        f"{result.report['use']:.0%}",
        size(result.report["base_bytes"]),
        summary.window(run),
        summary.window(runs["no_delta"]),
        f"{'' if run['window']['steady'] else 'over '}{result.window_gain():.1f}x",
        f"{run['latency']['mean_ms']:,.2f} ms ({result.more_latency():+.1%})",
        f"{run['write_amplification']:.2f} ({result.more_writes():+.1%})",
        f"{run['data_write_amplification']:.2f} ({result.more_data_writes():+.1%})",
    ]


def _draw(results: list[Result], path: Path) -> None:
    figure = plot.new_figure(13, len(PAPER) * 1.6 + 0.3 * len(results))
    grid = figure.subplots(len(PAPER), 4, sharex="col", sharey="row")
    hours = [result.window(run) / 3600 for result in results for run in ("history", "no_delta")]
    for (use, (latency, writes)), (windows, *others) in zip(PAPER.items(), grid, strict=True):
        shown = [result for result in results if result.report["use"] == use]
        places = range(len(shown))
        for run, shift in (("history", -0.2), ("no_delta", 0.2)):
            bars = windows.barh(
                [place + shift for place in places],
                [result.window(run) / 3600 for result in shown],
                0.4,
                color=plot.COLOURS[run],
                label=summary.RUN_LABELS[run],
                log=True,
            )
            labels = [summary.window(result.report["runs"][run]) for result in shown]
            windows.bar_label(bars, labels, padding=2, fontsize="x-small")
        windows.set_yticks(places, [result.name for result in shown], parse_math=False)
        windows.set_title(f"{use:.0%} use: window (hours)", fontsize="medium")
        # With room for the labels.
        windows.set_xlim(min(hours) / 3, max(hours) * 30)
        windows.invert_yaxis()
        panels = (
            ("Window gained by deltas (times)", Result.window_gain, 1, WINDOW_GAIN_TARGET),
            ("Simulated latency over history off (%)", Result.more_latency, 100, latency),
            ("Data pages over history off (%)", Result.more_data_writes, 100, writes),
        )
        for axes, (title, value, scale, target) in zip(others, panels, strict=True):
            values = [scale * value(result) for result in shown]
            bars = axes.barh(places, values, 0.6, color=plot.COLOURS["history"])
            axes.bar_label(bars, fmt="%.1f", padding=2)
            axes.axvline(scale * target, color="black", linestyle="--", label="target")
            axes.set_title(title, fontsize="medium")
            axes.margins(x=0.2)
    handles = [*grid[0][0].get_legend_handles_labels()[0], *grid[0][1].get_lines()]
    grid[0][0].legend(
        handles=handles, ncols=3, fontsize="small", loc="lower center", bbox_to_anchor=(0.5, 1.12)
    )
    figure.savefig(path, dpi=80)
