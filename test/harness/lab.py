# SPDX-License-Identifier: BSD-3-Clause
"""Owns a test's processes and files, and fails the test if a target crashed."""

import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from spdk_timetravel.target import Target

ROOT = Path(__file__).resolve().parents[2]
MIB = 1 << 20


def binary(name: str) -> Path:
    """Finds a program in the build folder, which TT_BUILD can choose."""
    path = ROOT / os.environ.get("TT_BUILD", "build") / "bin" / name
    assert path.exists(), f"{path} is missing: run make"
    return path


def spdk_root() -> Path:
    """The SPDK that the programs were built with."""
    build = binary("tt_tgt").parents[1]
    # make test-faults builds in a folder below the one that has the name.
    return Path(
        ((build.parent if build.name == "sanitize" else build) / "spdk-root").read_text().strip()
    )


class Lab:
    def __init__(self, folder: Path, *, polls: bool = False) -> None:
        """Unless it `polls`, a tt_tgt with one reactor leaves its core to others while idle."""
        self.folder = folder
        self.polls = polls
        self.cleanup = ExitStack()
        self._started = 0
        self._killed: list[Target] = []
        self.stopped: list[Target] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cleanup.close()

    def start(
        self,
        program: str = "tt_tgt",
        *,
        reactors: int = 1,
        args: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
    ) -> Target:
        self._started += 1
        log = self.folder / f"{program}-{self._started}.log"
        if program == "tt_tgt" and reactors == 1 and not self.polls:
            args = [*args, "--interrupt-mode"]
        target = Target(binary(program), log, reactors=reactors, args=args, env=env)
        self.cleanup.callback(self._finish, target)
        return target

    def kill(self, target: Target) -> None:
        assert target.running, f"the target had already died: see {target.log_path}"
        target.kill()
        self._killed.append(target)

    def image(self, name: str, size_mib: int) -> Path:
        """Makes a sparse file. Unlike the logs, it is not kept after the test."""
        path = self.folder / name
        with path.open("xb") as file:
            file.truncate(size_mib * MIB)
        self.cleanup.callback(path.unlink)
        return path

    def config(self, **subsystems: Mapping[str, Mapping[str, object]]) -> list[str]:
        """Returns arguments with which a target makes these calls as it starts."""
        listed = [
            {"subsystem": name, "config": [{"method": m, "params": p} for m, p in calls.items()]}
            for name, calls in subsystems.items()
        ]
        with tempfile.NamedTemporaryFile("w", dir=self.folder, delete=False) as file:
            json.dump({"subsystems": listed}, file)
        return ["--json", file.name]

    def _finish(self, target: Target) -> None:
        if target not in self._killed:
            code = target.stop()
            assert code == 0, f"{target.log_path} ends with:\n{target.log()[-4000:]}"
            self.stopped.append(target)
