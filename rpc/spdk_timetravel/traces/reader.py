# SPDX-License-Identifier: BSD-3-Clause
"""Reads a trace, and decides what becomes of its bad lines.

Real traces have a few, so those are skipped and reported. Many mean that the file is something
else, and what is left of it would give a wrong answer.
"""

from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

from . import pace, times
from .clock import Clock
from .columns import Columns
from .files import files_of, numbered_lines
from .formats import FIXED_UNIT_FORMATS, FORMATS, recognise
from .request import Op, Parser, Request, TraceError

_SAMPLE_LINES = 1000
_FEW_BAD_LINES = 10
_NOTES_KEPT = 5
_MAX_TRANSFER = 1 << 30
_MAX_NUMBER = 1 << 62


@dataclass
class Faults:
    """How many lines had some kind of fault, and the first few, as FILE: line N: WHAT."""

    count: int = 0
    notes: list[str] = field(default_factory=list)

    def add(self, path: Path, number: int, what: str) -> None:
        self.count += 1
        if len(self.notes) < _NOTES_KEPT:
            self.notes.append(f"{path}: line {number}: {what}")


@dataclass
class Trace:
    files: list[Path]
    format: str = ""
    # Reads, writes and trims, in order of time.
    requests: Columns = field(default_factory=Columns)
    devices: dict[str, int] = field(default_factory=dict)
    # Flushes, requests of no bytes, and the like.
    ignored: int = 0
    bad_lines: Faults = field(default_factory=Faults)
    bad_times: Faults = field(default_factory=Faults)
    clock: Clock = field(default_factory=lambda: Clock("us"))
    # Why the clock's unit may be wrong.
    doubt: str | None = None

    @property
    def duration_us(self) -> int:
        return self.requests.times[-1] - self.requests.times[0]

    def bytes_of(self, op: Op) -> int:
        pairs = zip(self.requests.ops, self.requests.lengths, strict=True)
        return sum(length for kind, length in pairs if kind == op)


def read_trace(
    path: Path,
    format_name: str | None = None,
    *,
    device: str | None = None,
    max_bad_lines: int | None = None,
    time_unit: str | None = None,
) -> Trace:
    """`time_unit` is one of clock.UNITS, for a trace whose times are not in its format's."""
    trace = Trace(files_of(path))
    format_name = format_name or ("ransap" if len(trace.files) > 1 else None)
    for file in trace.files:
        try:
            _read_file(trace, file, format_name, time_unit)
        except TraceError as error:
            raise TraceError(f"{file}: {error}") from None
    _judge_bad_lines(trace, max_bad_lines)
    requests = trace.requests
    if not requests:
        raise TraceError(f"{path}: it has no reads or writes")
    is_unit_known = trace.clock.is_stated or trace.format in FIXED_UNIT_FORMATS
    try:
        trace.doubt = pace.judge(requests.times, trace.clock, is_unit_known=is_unit_known)
    except TraceError as error:
        raise TraceError(f"{path}: read as {trace.format} {error}") from None
    chosen: Iterable[int] = range(len(requests))
    if device is not None:
        wanted = _find_device(trace, device)
        chosen = (index for index in chosen if requests.devices[index] == wanted)
    requests.keep(sorted(chosen, key=requests.times.__getitem__))
    return trace


def _read_file(trace: Trace, path: Path, format_name: str | None, time_unit: str | None) -> None:
    with closing(numbered_lines(path)) as lines:
        sample = list(islice(lines, _SAMPLE_LINES))
        if not sample and not format_name:
            raise TraceError("it is empty")
        trace.format = format_name or recognise(sample, time_unit)
        if time_unit and trace.format == "ransap":
            raise TraceError("ransap has a column of s and one of ns. Leave out --time-unit")
        parser = FORMATS[trace.format](time_unit)
        requests = _parse_lines(trace, path, parser, chain(sample, lines))
    trace.clock = parser.clock
    for index in times.mend(requests.times):
        trace.bad_times.add(path, requests.lines[index], "its time is far from all the others")
    trace.requests.extend(requests)


def _parse_lines(
    trace: Trace, path: Path, parser: Parser, lines: Iterable[tuple[int, str]]
) -> Columns:
    requests, fallbacks = Columns(), Columns()
    ignored: Counter[tuple[str, bool]] = Counter()
    for number, line in lines:
        try:
            request = parser.parse(line)
            if request is None:
                continue
            _check(request)
        except ValueError as error:
            trace.bad_lines.add(path, number, str(error))
            continue
        if request.op == Op.OTHER or request.length == 0:
            ignored[request.device, request.is_fallback] += 1
        else:
            device = trace.devices.setdefault(request.device, len(trace.devices))
            (fallbacks if request.is_fallback else requests).append(number, device, request)

    served = set(requests.devices)
    fallbacks.keep(i for i, device in enumerate(fallbacks.devices) if device not in served)
    requests.extend(fallbacks)
    trace.ignored += sum(
        count
        for (name, is_fallback), count in ignored.items()
        if not (is_fallback and trace.devices.get(name) in served)
    )
    return requests


def _check(request: Request) -> None:
    if request.time >= _MAX_NUMBER:
        raise ValueError("its time is too large for the unit")
    if request.offset + request.length >= _MAX_NUMBER:
        raise ValueError("its address is past the end of any disk")
    if request.length > _MAX_TRANSFER and request.op in (Op.READ, Op.WRITE):
        raise ValueError(f"its size, {request.length} bytes, is more than 1 GiB")


def _judge_bad_lines(trace: Trace, most: int | None) -> None:
    bad, good = trace.bad_lines, len(trace.requests)
    if most is None:
        most = min(good, max(_FEW_BAD_LINES, good // 100))
    if bad.count > most or (bad.count and not good):
        cure = f" To skip them, give --max-bad-lines {bad.count}" if good else ""
        raise TraceError(
            f"{bad.notes[0]}. Read as {trace.format}, {bad.count:,} of {bad.count + good:,} "
            f"lines are bad.{cure}"
        )


def _find_device(trace: Trace, name: str) -> int:
    if name in trace.devices:
        return trace.devices[name]
    names = sorted(trace.devices, key=lambda name: (len(name), name))
    if names == [""]:
        raise TraceError(f"{trace.format} traces name no devices. Leave out --device")
    shown = " ".join(names[:30]) + " ..." * (len(names) > 30)
    raise TraceError(f"the trace has no device {name!r}, only: {shown}")
