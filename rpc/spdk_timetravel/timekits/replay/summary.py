# SPDX-License-Identifier: BSD-3-Clause
"""A replay's results in words."""

from collections.abc import Callable, Iterator

from .. import display
from ..client import Json
from ..display import size

RUN_LABELS = {"history": "history", "no_delta": "no deltas", "no_history": "history off"}
# A mean this long is time spent in the queue.
_OVERLOAD_MS = 1000
# Of all the versions, the live ones too.
_NOTABLE_GUARDED_SHARE = 0.1


def span(seconds: float) -> str:
    return display.duration(seconds) if seconds >= 10 else f"{seconds:.3g}s"


def window(run: Json) -> str:
    if not run["policy"]["history"]:
        return "none"
    if steady := run["window"]["steady"]:
        return span(steady["mean_sec"])
    return f"over {span(run['window']['final_sec'])}"


def lines(report: Json) -> list[str]:
    runs = report["runs"]
    rows = [["", *(RUN_LABELS[name].upper() for name in runs)]]
    sanitizes = runs["history"]["policy"]["sanitize"] != "off"
    for label, cell in (_ROWS | _SANITIZER_ROWS if sanitizes else _ROWS).items():
        rows.append([label, *(cell(run, runs["no_history"]) for run in runs.values())])
    notes = list(_notes(report))
    return [*display.table(_setup(report)), "", *display.table(rows), *[""] * bool(notes), *notes]


def warnings(report: Json) -> Iterator[str]:
    for name, run in report["runs"].items():
        if refused := run["refused"]:
            floor = "min_retention_sec" if run["policy"]["min_retention_sec"] else "--use"
            yield (
                f"{RUN_LABELS[name]}: the store was full, and refused {refused['writes']:,} "
                f"writes. It first ran out of space after {span(refused['first_sec'])}. "
                f"Lower {floor}, or raise --base"
            )
    if (report["runs"]["no_history"]["latency"] or {}).get("mean_ms", 0) > _OVERLOAD_MS:
        yield (
            "the trace asks for more than this flash can do, even with history off, so the "
            "latencies are time in the queue. Give more --channels or a shorter --program-ms"
        )


def _setup(report: Json) -> Iterator[tuple[str, str]]:
    flash, run = report["flash"], report["runs"]["history"]
    devices = f" on {report['devices']} devices" if report["devices"] > 1 else ""
    timing = f"in {span(report['duration_sec'])}" if report["duration_sec"] else "with no times"
    laps = "once" if report["loops"] == 1 else f"{report['loops']:,} loops"
    yield "Trace", f"{' and '.join(report['files'])} ({report['format']})"
    yield (
        "Requests",
        f"{report['requests']:,} {timing}{devices}, touching {size(report['footprint_bytes'])}; "
        f"{report['writes']:,} are writes, of {size(report['written_bytes'])}",
    )
    yield (
        "Base",
        f"{size(report['base_bytes'])} of simulated flash on {flash['channels']} channels; "
        f"{size(report['volume_bytes'])} of the usable {size(report['usable_bytes'])} is live "
        f"({report['use']:.0%})",
    )
    measured = run["sampled_delta_ratio"]
    yield (
        "Replayed",
        f"{laps}: {span(run['simulated_sec'])}, {size(run['host_bytes'])} written"
        + (f", with deltas of {measured:.2f} of a page" if measured else ""),
    )


def _notes(report: Json) -> Iterator[str]:
    run = report["runs"]["history"]
    if not report["writes"]:
        yield "The trace has no writes, so it makes no history."
    if not (outlook := run["outlook"]):
        return
    if outlook["projected_window_sec"] is not None:
        yield (
            "Nothing expired. At this rate the window would reach about "
            f"{span(outlook['projected_window_sec'])}; a larger --until-written measures that."
        )
    elif run["policy"]["guard_retention_sec"] and (
        run["guarded_versions"] > _NOTABLE_GUARDED_SHARE * run["versions"]
    ):
        yield (
            f"The guard keeps {run['guarded_versions']:,} versions that were read and then "
            "overwritten. They shorten the window, and inflate the next line. To see it without "
            "them, give --policy guard_retention_sec=0."
        )
    yield (
        f"A day of history takes {size(outlook['space_bytes_per_day'])} of space, "
        f"{size(outlook['index_bytes_per_day'])} more for its index, and "
        f"{size(outlook['memory_bytes_per_day'])} of fixed memory."
    )


def _beside(value: float | None, baseline: float | None, unit: str, is_baseline: bool) -> str:
    if value is None:
        return "-"
    change = "" if is_baseline or not baseline else f" ({value / baseline - 1:+.1%})"
    return f"{value:,.2f}{unit}{change}"


def _amplification(figure: str) -> Callable[[Json, Json], str]:
    return lambda run, baseline: _beside(run[figure], baseline[figure], "", run is baseline)


def _latency(figure: str) -> Callable[[Json, Json], str]:
    def cell(run: Json, baseline: Json) -> str:
        value, other = ((each["latency"] or {}).get(figure) for each in (run, baseline))
        return _beside(value, other, " ms", run is baseline)

    return cell


def _window_range(run: Json, _: Json) -> str:
    steady = run["window"]["steady"]
    if not steady or not run["policy"]["history"]:
        return "-"
    return f"{span(steady['least_sec'])}; {span(run['window']['final_sec'])}"


def _share_of_writes(figure: str) -> Callable[[Json, Json], str]:
    return lambda run, _: f"{run[figure] / run['base_bytes']:.0%}" if run["base_bytes"] else "-"


def _packed(run: Json, _: Json) -> str:
    delta = run["delta"]
    return f"{delta['packed_pages']:,}, to {delta['ratio']:.2f}" if delta["ratio"] else "-"


def _unsafe_time(run: Json, _: Json) -> str:
    mean, worst = (run["sanitizer"][figure] for figure in ("mean_uti_sec", "worst_uti_sec"))
    return "-" if mean is None else f"{span(mean)}; {span(worst)}"


_SANITIZER_ROWS: dict[str, Callable[[Json, Json], str]] = {
    "Pages scrubbed": lambda run, _: f"{run['sanitizer']['scrubbed_pages']:,}",
    "  neighbours moved": lambda run, _: f"{run['sanitizer']['moves']:,}",
    "  UTI, mean; worst": _unsafe_time,
}
_ROWS: dict[str, Callable[[Json, Json], str]] = {
    "Window, mean": lambda run, _: window(run),
    "  least; at the end": _window_range,
    "Packed pages": _packed,
    "Index on the base": lambda run, _: size(run["index_bytes"]),
    "  read back": lambda run, _: size(run["index_read_bytes"]),
    "Index memory": lambda run, _: size(run["memory_bytes"]),
    "  fixed part": lambda run, _: size(run["memory_fixed_bytes"]),
    "Write amplification": _amplification("write_amplification"),
    "  journal's share": _share_of_writes("journal_bytes"),
    "  index's share": _share_of_writes("index_written_bytes"),
    "  in data pages alone": _amplification("data_write_amplification"),
    "Latency, mean": _latency("mean_ms"),
    "Latency, p99": _latency("p99_ms"),
    "Page moves": lambda run, _: f"{run['page_moves']:,}",
    "Erases": lambda run, _: f"{run['erases']['total']:,}",
    "  of each block": lambda run, _: "{least:,} to {most:,}".format_map(run["erases"]),
    "Writes refused": lambda run, _: f"{(run['refused'] or {}).get('writes', 0):,}",
}
