# SPDX-License-Identifier: BSD-3-Clause
"""Replay a block trace, to see how much history a workload would get

Runs the real engine on simulated flash, in virtual time, with history and
without. It needs no target. Page contents are made up, and the floor is 0
unless --policy gives one.

examples:
  timekits replay vm.blkparse
  timekits replay hm_0.csv.gz --base 4GiB --use 80% --without-delta --plot hm_0.png
  timekits replay fio.iolog --policy min_retention_sec=3d
"""

import argparse
import re
from collections.abc import Callable
from dataclasses import fields
from functools import partial
from pathlib import Path

from ...commands import POLICY, Value
from ...plugin import parse_argument
from ...quantities import MIB, parse_bytes, parse_count, parse_integer, parse_mib
from ...traces.clock import UNITS, unit_named
from ...traces.formats import FORMATS
from ...traces.reader import Faults, read_trace
from ...traces.request import TraceError
from .. import display
from ..errors import Failure
from ..replay import experiment, plot, summary
from ..replay.experiment import DEFAULT_BASES_WRITTEN, Settings

OFFLINE = True

_NUMBER = r"\s*(\d{1,9}(?:\.\d*)?|\.\d+)\s*"
_FLAG_WORDS = dict.fromkeys(("on", "yes"), "true") | dict.fromkeys(("off", "no"), "false")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    usual = Settings()
    parser.add_argument("trace", type=Path, help="a file, which may be gzipped; or a RanSAP folder")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="also draw a .png, .svg or .pdf")
    parser.add_argument(
        "--without-delta", action="store_true", help="also compare with the policy delta false"
    )
    parser.add_argument(
        "--samples",
        type=Path,
        metavar="FILE",
        help="also write training samples for the sanitizer's predictor, as CSV",
    )

    group = parser.add_argument_group("the trace")
    group.add_argument(
        "--format",
        type=str.lower,
        choices=FORMATS,
        metavar="NAME",
        help=f"{', '.join(FORMATS)} (default: recognised)",
    )
    _add(
        group,
        "--time-unit UNIT",
        _time_unit,
        f"of the trace's times: {', '.join(UNITS)} (default: the header's, or else the format's)",
    )
    group.add_argument("--device", metavar="NAME", help="replay only this device (default: all)")
    _add(
        group,
        "--max-bad-lines N",
        parse_integer,
        "refuse a trace with more; fewer are skipped and reported (default: 10, or 1% if more)",
    )
    _add(
        group,
        "--delta-ratio SHARE",
        _share,
        f"size of LZF(XOR(old, new)) as a share of a page (default: {usual.delta_ratio})",
    )
    length = group.add_mutually_exclusive_group()
    _add(length, "--loops N", parse_count, "play the trace this many times")
    _add(
        length,
        "--until-written TIMES",
        _multiple,
        f"loop until this many times the base is written (default: {DEFAULT_BASES_WRITTEN}, but "
        "at most 90 days or a million requests)",
        "bases_written",
    )
    group.add_argument(
        "--no-shift", dest="shift", action="store_false", help="keep each loop's addresses the same"
    )

    group = parser.add_argument_group("the store")
    _add(group, "--base SIZE", _base, "(default: the smallest that holds the trace)", "base_bytes")
    _add(group, "--use SHARE", _share, f"live data, of the usable space (default: {usual.use:.0%})")
    _add(group, "--page-size BYTES", parse_bytes, f"(default: {usual.page_size})")
    group.add_argument(
        "--policy",
        type=partial(parse_argument, _policy_field),
        action="append",
        default=[],
        metavar="FIELD=VALUE",
        help="any field of the policy, such as min_retention_sec=3d; may be repeated",
    )

    group = parser.add_argument_group("the flash")
    _add(group, "--channels N", parse_count, f"(default: {usual.channels})")
    for verb, what in (("read", "4 KiB"), ("program", "4 KiB"), ("erase", "a block")):
        text = f"time to {verb} {what} (default: {getattr(usual, f'{verb}_us') / 1000:g})"
        _add(group, f"--{verb}-ms MS", _microseconds, text, f"{verb}_us")


def run(args: argparse.Namespace) -> display.Report:
    values = {field.name: getattr(args, field.name, None) for field in fields(Settings)}
    values["policy"] = dict(args.policy)
    settings = Settings(**{name: value for name, value in values.items() if value is not None})
    experiment.check(settings)
    if args.plot:
        plot.check(args.plot)
    try:
        trace = read_trace(
            args.trace,
            args.format,
            device=args.device,
            max_bad_lines=args.max_bad_lines,
            time_unit=args.time_unit,
        )
    except TraceError as error:
        raise Failure(str(error)) from None
    _report_faults(trace.bad_lines, "skipped")
    _report_faults(trace.bad_times, "given the time of the request before")
    if trace.doubt:
        display.warn(f"{args.trace}: {trace.doubt}")

    report = experiment.replay(trace, settings)
    for warning in summary.warnings(report):
        display.warn(warning)
    if args.plot:
        plot.draw(report, args.plot)
    return display.Report(report, summary.lines(report))


def _report_faults(faults: Faults, fate: str) -> None:
    for note in faults.notes:
        display.warn(f"{note}. It was {fate}")
    if faults.count > len(faults.notes):
        display.warn(f"{faults.count:,} lines in all were {fate}")


def _add(
    group: argparse._ActionsContainer,
    usage: str,
    parse: Callable[[str], object],
    text: str,
    dest: str | None = None,
) -> None:
    option, metavar = usage.split()
    group.add_argument(
        option,
        type=partial(parse_argument, parse),
        metavar=metavar,
        help=text.replace("%", "%%"),
        dest=dest,
    )


def _base(text: str) -> int:
    if (mib := parse_mib(text)) < 256:
        raise ValueError(f"{text!r} is too small; a store needs 256MiB or more")
    return mib * MIB


def _time_unit(text: str) -> str:
    if unit := unit_named(text):
        return unit
    raise ValueError(f"{text!r} is not one of {', '.join(UNITS)}")


def _share(text: str) -> float:
    """A number from 2 up can only be a percentage."""
    if match := re.fullmatch(rf"{_NUMBER}(%?)", text):
        number = float(match[1])
        share = number / 100 if match[2] or number >= 2 else number
        if 0.01 <= share <= 1:
            return share
    raise ValueError(f"{text!r} is not a share from 1% to 100%, such as 50% or 0.5")


def _multiple(text: str) -> float:
    match = re.fullmatch(rf"(?i){_NUMBER}x?", text)
    if not match or float(match[1]) == 0:
        raise ValueError(f"{text!r} is not a multiple of the base above 0, such as 3 or 0.5")
    return float(match[1])


def _microseconds(text: str) -> int:
    match = re.fullmatch(rf"(?i){_NUMBER}(ms)?", text)
    if not match or not 0.001 <= float(match[1]) <= 1000:
        raise ValueError(f"{text!r} is not a number of milliseconds from 0.001 to 1000")
    return round(float(match[1]) * 1000)


def _policy_field(text: str) -> tuple[str, str]:
    """Takes values as rpc.py does. The engine judges the rest, so it alone lists the fields."""
    name, equals, value = (part.strip() for part in text.lower().partition("="))
    if not equals:
        raise ValueError(f"{text!r} is not FIELD=VALUE, such as min_retention_sec=3d")
    name = name.replace("-", "_")
    kind = next((param.kind for param in POLICY if param.name == name), None)
    if isinstance(kind, Value):
        return name, str(kind.parse(value))
    return name, _FLAG_WORDS.get(value, value) if kind else value
