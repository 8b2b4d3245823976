# SPDX-License-Identifier: BSD-3-Clause
"""Find the last point at which a command succeeds on a file or a tree

Each try copies the file or tree out of a point, and runs the command in a
shell. {} or $TIMEKITS_PATH stands for the copy; with neither, its path is added
at the end. As with git bisect, the command exits with 0 for good, 125 to skip
the point, any other code up to 127 for bad, and a higher one to stop.

examples:
  timekits bisect tt0 /srv/shop --run 'sqlite3 {}/shop.db "select * from orders"'
  timekits bisect tt0 /etc/passwd --good '2 days ago' --run 'grep -q ^ana:'
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from .. import display, file_options, interrupts, options
from ..bisection import Bisection, Verdict
from ..client import Client, Json
from ..errors import Failure
from ..filesystems.access import Point, VolumeFiles
from ..filesystems.choice import NoFileSystem
from ..filesystems.entry import Kind
from ..filesystems.extraction import extract
from ..filesystems.mounts import NotOnVolume
from ..filesystems.paths import NotFound, resolve
from ..filesystems.points import Points
from ..filesystems.problems import Problem, Unreadable, report_with_problems
from ..filesystems.sandbox.keys import WrongKey

_SKIP = 125
_CANNOT_RUN = (126, 127)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("volume", help="the volume to search")
    parser.add_argument("path", help="the file or directory that the command needs")
    parser.add_argument(
        "--run", dest="command", required=True, type=_command, metavar="COMMAND", help="the test"
    )
    options.add_point(parser, "--good", "--since", help="where it succeeds (default: look for one)")
    options.add_point(
        parser, "--bad", "--until", default="now", help="where it fails (default: now)"
    )
    file_options.add_arguments(parser)


def run(client: Client, args: argparse.Namespace) -> display.Report:
    with file_options.open_volume(client, args) as volume:
        points = Points(client, args.volume)
        first = volume.pin(args.good).seq if args.good else points.first
        last = volume.pin(args.bad).seq
        if first > last:
            raise Failure(f"--good is seq:{first}, which is after --bad, seq:{last}")
        tester = _Tester(volume, points, args)
        search = Bisection(points.between, tester.verdict)
        if search.attempt(last) != Verdict.GOOD:
            if search.attempt(first) != Verdict.GOOD and args.good:
                raise Failure(f"--good is seq:{first}, but there {tester.tries[-1]['reason']}")
            search.find_good()
            search.narrow()
        good = search.last_good
        if good is None:
            raise Failure(_why_none(tester.tries, args))
        until = points.time_of_change_after(good) if good != last else None
    return _report(args, search, tester.tries, until)


class _Tester:
    def __init__(self, volume: VolumeFiles, points: Points, args: argparse.Namespace) -> None:
        self._volume = volume
        self._points = points
        self._path: str = args.path
        self._command: str = args.command
        self.tries: list[Json] = []

    def verdict(self, seq: int) -> Verdict:
        code = None
        with tempfile.TemporaryDirectory(prefix="timekits.") as folder:
            try:
                copy = self._copy(seq, Path(folder))
            except (NotFound, NoFileSystem, NotOnVolume) as error:
                verdict, reason = Verdict.ABSENT, str(error).removeprefix(f"at seq:{seq}, ")
            except Unreadable as error:
                if isinstance(error, WrongKey) and not self.tries:
                    raise
                verdict, reason = Verdict.SKIPPED, str(error).removeprefix(f"at seq:{seq}, ")
            else:
                code = self._exit_code(seq, copy)
                verdict = {0: Verdict.GOOD, _SKIP: Verdict.SKIPPED}.get(code, Verdict.BAD)
                reason = f"the command exits with {code}"
        self.tries.append({"seq": seq, "verdict": verdict, "exit_code": code, "reason": reason})
        display.tell(f"seq:{seq}: {verdict}" + ("" if code == 0 else f" ({reason})"))
        return verdict

    def _copy(self, seq: int, folder: Path) -> Path:
        point = self._points.pin(self._volume, seq)
        if point is None:
            raise Unreadable("it has just expired")
        try:
            return self._extract(point, folder)
        finally:
            self._volume.release(point)

    def _extract(self, point: Point, folder: Path) -> Path:
        try:
            fs = self._volume.file_system(point)
            path, entry = resolve(fs, self._path, follow=True)
        except (NoFileSystem, NotFound):
            # What is locked, or needs libguestfs, may well have the file.
            if shut := point.survey.shut:
                kind = Unreadable if self.tries else Failure
                raise kind(f"cannot read {shut[-1]}: {shut[-1].reason}") from None
            raise
        if entry.kind not in (Kind.FILE, Kind.DIRECTORY, Kind.UNREADABLE):
            raise NotFound(f"{path} is a {entry.kind}")
        if entry is not fs.root:
            # The guest chose the name, and it goes into a shell's command line.
            entry = replace(entry, name=re.sub(r"[^\w.+-]", "_", entry.name, flags=re.ASCII))
        if problems := extract(fs, path, entry, folder, replace=False, flush=False).problems:
            raise Unreadable(str(problems[0]))
        return folder / entry.name

    def _exit_code(self, seq: int, copy: Path) -> int:
        command = self._command
        if "{}" not in command and "TIMEKITS_PATH" not in command:
            command += " {}"
        with subprocess.Popen(
            command.replace("{}", shlex.quote(str(copy))),
            shell=True,
            env=os.environ | {"TIMEKITS_PATH": str(copy), "TIMEKITS_POINT": f"seq:{seq}"},
            stdin=subprocess.DEVNULL,
            # Standard output is for the answer.
            stdout=sys.stderr,
        ) as process:
            code = _wait(process)
        is_proven = any(each["verdict"] == Verdict.GOOD for each in self.tries)
        if not 0 <= code < 128 or (code in _CANNOT_RUN and not is_proven):
            how = f"exits with {code}" if code > 0 else f"is killed by signal {-code}"
            hint = ", as when it cannot be run" if code in _CANNOT_RUN else ""
            raise Failure(f"stopped, since at seq:{seq} the command {how}{hint}")
        return code


def _wait(process: "subprocess.Popen[bytes]") -> int:
    try:
        while True:
            try:
                return process.wait(0.2)
            except subprocess.TimeoutExpired:
                continue
            finally:
                interrupts.check()
    finally:
        process.kill()


def _why_none(tries: list[Json], args: argparse.Namespace) -> str:
    if all(each["verdict"] == Verdict.ABSENT for each in tries):
        return (
            f"{tries[0]['reason']}, nor at the {len(tries) - 1} other points that were tried. "
            f"To see when it existed: timekits log {args.volume} {shlex.quote(args.path)}"
        )
    return (
        f"the command succeeds at none of the {len(tries)} points that were tried. Check the "
        "command, or name a point at which it succeeds with --good"
    )


def _report(
    args: argparse.Namespace, search: Bisection, tries: list[Json], until: str | None
) -> display.Report:
    good, bad = search.last_good, search.first_bad
    words = ("restore", args.volume, args.path, "--at", f"seq:{good}", "-o", "rescued")
    restore = options.command_line(args, "timekits", *words, *file_options.words(args))
    when = f", which lasted until {display.local_time(until)}" if until else ""
    count = f"{len(tries)} {'try' if len(tries) == 1 else 'tries'}"
    lines = [f"The last good point is seq:{good}{when}. That took {count}."]
    if bad is None and not search.undecided:
        lines = [f"The command succeeds at seq:{good}, so there is nothing to search for."]
    elif bad is not None:
        lines.append(f"The first bad point is seq:{bad}.")
    lines.append(f"To get it back: {restore}")
    problems = []
    if skipped := search.undecided:
        span = f"seq:{skipped[0]}" + (f" to seq:{skipped[-1]}" if len(skipped) > 1 else "")
        problems.append(Problem(args.path, f"a later point may be good too: {span} was skipped"))
    data = {
        "volume": args.volume,
        "path": args.path,
        "seq": good,
        "until": until,
        "first_bad_seq": bad,
        "skipped": skipped,
        "tries": tries,
        "restore_command": restore,
    }
    return report_with_problems(data, lines, problems)


def _command(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("the command is empty")
    return text.strip()
