# SPDX-License-Identifier: BSD-3-Clause
"""Finds tt_sim and runs it."""

import json
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from .. import interrupts
from ..client import Json
from ..errors import Failure

_CHECKOUT = Path(__file__).resolve().parents[4]
_POLL_SEC = 0.02


def find() -> str:
    if build := os.environ.get("TT_BUILD"):
        # As for the tests, a relative one is in the checkout.
        folders = [Path(build) / "bin", _CHECKOUT / build / "bin"]
        where = f"{folders[0]}, where TT_BUILD points"
    else:
        folders = [_CHECKOUT / "build" / "bin", *map(Path, os.get_exec_path())]
        where = "a checkout's build/bin or in PATH"
    program = shutil.which("tt_sim", path=os.pathsep.join(map(str, folders)))
    if program is None:
        raise Failure(f"there is no tt_sim in {where}. Run make, or set TT_BUILD to its build/")
    return program


def plan(arguments: Sequence[str]) -> Json:
    """The room and the policy that a store would have."""
    done = subprocess.run([find(), "--plan", *arguments], capture_output=True, check=False)
    _check_exit(done.returncode, done.stderr)
    return dict(json.loads(done.stdout))


def _check_exit(code: int, errors: bytes) -> None:
    message = errors.decode(errors="replace").strip().removeprefix("tt_sim: ")
    if code < 0:
        cause = message or "The machine may be out of memory; try a smaller --base"
        raise Failure(f"tt_sim was ended by signal {-code}. {cause}")
    if code:
        raise Failure(message)


class _Run:
    def __init__(self, stack: ExitStack, arguments: Sequence[str], requests: Path) -> None:
        with requests.open("rb") as file:
            self._process = subprocess.Popen(
                [find(), "--progress", *arguments],
                stdin=file,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                # A Ctrl-C is for timekits, which then ends it.
                process_group=0,
            )
        stack.enter_context(self._process)
        stack.callback(self._process.kill)
        assert self._process.stdout
        self._output = self._process.stdout
        os.set_blocking(self._output.fileno(), False)
        self._unread = b""
        self.progress = 0
        self.result: Json = {}

    def is_running(self) -> bool:
        code = self._process.poll()
        *lines, self._unread = (self._unread + (self._output.read() or b"")).split(b"\n")
        for message in map(json.loads, lines):
            if "progress" in message:
                self.progress = message["progress"]
            else:
                self.result = message
        if code is not None:
            assert self._process.stderr
            _check_exit(code, self._process.stderr.read())
        return code is None


def run_all(
    commands: Sequence[Sequence[str]], requests: Path, jobs: int, advance: Callable[[int], None]
) -> list[Json]:
    """Runs up to `jobs` at once, and tells `advance` of the bytes that they get through."""
    runs: list[_Run] = []
    reported = 0
    with ExitStack() as stack:
        while (running := sum(run.is_running() for run in runs)) or len(runs) < len(commands):
            if running < jobs and len(runs) < len(commands):
                runs.append(_Run(stack, commands[len(runs)], requests))
                continue
            time.sleep(_POLL_SEC)
            interrupts.check()
            done = sum(run.progress for run in runs)
            advance(done - reported)
            reported = done
    return [run.result for run in runs]
