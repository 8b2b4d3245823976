# SPDX-License-Identifier: BSD-3-Clause
"""Compares the sanitizer's policies on simulated flash, as PollSan's paper did."""

import json
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from bench import replays
from spdk_timetravel.timekits.client import Json
from spdk_timetravel.timekits.replay import experiment, summary

USE = 0.63
# A trace that writes a few MiB in a week would take years to fill the base.
MOST_DAYS = 60
BASES_WRITTEN = 1
POLICIES = ("off", "immediate", "periodic", "polling")
# The paper has none, and on a slow trace it would scrub for periodic long before its period ends.
NO_DEADLINE = {"sanitize_deadline_sec": str(10 * 365 * 86400)}


@dataclass(frozen=True)
class Result:
    name: str
    report: Json

    def latency(self, policy: str) -> float:
        return float(self.report["runs"][policy]["latency"]["mean_ms"])

    def uti(self, policy: str) -> float | None:
        seconds: float | None = self.report["runs"][policy]["sanitizer"]["mean_uti_sec"]
        return seconds

    def moves(self, policy: str) -> float:
        """By cleaning and by scrubbing, for each page that the guest wrote."""
        return float(self.report["runs"][policy]["data_write_amplification"] - 1)

    def erases(self, policy: str) -> int:
        return int(self.report["runs"][policy]["erases"]["total"])

    def rpi(self, policy: str) -> float | None:
        """None unless periodic trades UTI for latency, as no positive weight equates them then."""
        prompt, late, own = (self.uti(each) for each in ("immediate", "periodic", policy))
        saved = self.latency("immediate") - self.latency("periodic")
        if prompt is None or late is None or own is None or saved <= 0 or late <= prompt:
            return None
        return self.latency(policy) + saved / (late - prompt) * own


Figure = Callable[[Result, str], float | None]
# The title, the figure, the two policies, and the paper's result.
COMPARISONS: list[tuple[str, Figure, str, str, float | None]] = [
    ("Latency, against immediate", Result.latency, "polling", "immediate", -0.27),
    ("The same for off", Result.latency, "off", "immediate", None),
    ("UTI, against periodic", Result.uti, "polling", "periodic", -0.94),
    ("RPI, against both", Result.rpi, "polling", "immediate", -0.23),
]


def measure(traces: Path, output: Path, bases_written: float = BASES_WRITTEN) -> str:
    """Returns the tables. The full results go into the output folder."""
    output.mkdir(parents=True, exist_ok=True)
    results = list(_replay(traces, bases_written))
    (output / "policies.json").write_text(json.dumps([result.report for result in results]))
    return f"\n{_figures(results)}\n\n{_comparison(results)}"


def _replay(traces: Path, bases_written: float) -> Iterator[Result]:
    settings = experiment.Settings(
        use=USE,
        bases_written=bases_written,
        most_days=MOST_DAYS,
        policy=experiment.NO_HISTORY | NO_DEADLINE | replays.NO_GUARD,
    )
    variants = {policy: {"sanitize": policy} for policy in POLICIES}
    for name, trace in replays.traces_with_writes(traces):
        started = time.monotonic()
        yield Result(name, experiment.compare(trace, settings, variants))
        replays.say(f"Replayed {name} with each policy in {time.monotonic() - started:.0f} s")


def _figures(results: list[Result]) -> str:
    columns: dict[str, tuple[Figure, Callable[[float], str], tuple[str, ...]]] = {
        "Mean latency (ms)": (Result.latency, "{:,.2f}".format, POLICIES),
        "Moves per page written": (Result.moves, "{:.1f}".format, POLICIES),
        "Erases": (Result.erases, "{:,}".format, POLICIES),
        "Mean UTI": (Result.uti, summary.span, POLICIES[1:]),
        "RPI": (Result.rpi, "{:,.2f}".format, POLICIES[1:]),
    }
    rows = [
        [
            result.name,
            *(
                " / ".join(_show(figure(result, policy), show) for policy in policies)
                for figure, show, policies in columns.values()
            ),
        ]
        for result in results
    ]
    order = f"Each cell has {' / '.join(POLICIES)}; UTI and RPI leave out off."
    return f"{order}\n\n{replays.table(['Trace', *columns], rows)}"


def _comparison(results: list[Result]) -> str:
    columns = []
    for _, figure, policy, other, paper in COMPARISONS:
        changes = [_change(figure(result, policy), figure(result, other)) for result in results]
        known = [change for change in changes if change is not None]
        values = [*changes, statistics.fmean(known) if known else None, paper]
        columns.append([_show(value, "{:+.1%}".format) for value in values])
    names = [*(result.name for result in results), "*Mean*", "*The paper*"]
    header = ["Polling on", *(title for title, *_ in COMPARISONS)]
    return replays.table(header, zip(names, *columns, strict=True))


def _change(value: float | None, baseline: float | None) -> float | None:
    return value / baseline - 1 if value is not None and baseline else None


def _show(value: float | None, show: Callable[[float], str]) -> str:
    return "-" if value is None else show(value)
