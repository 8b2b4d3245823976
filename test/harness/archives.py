# SPDX-License-Identifier: BSD-3-Clause
"""Runs timekits on one archive, and compares what it fetches with the source's points."""

import json
from collections.abc import Mapping
from pathlib import Path

from harness.checks import assert_same
from harness.programs import run
from harness.siblings import Sibling
from harness.timekits import Timekits
from harness.volume import Point, Volume


def make_key(path: Path) -> str:
    """Returns the public key."""
    run("age-keygen", "-o", path)
    return run("age-keygen", "-y", path).strip()


def header_of(path: Path) -> dict:
    return json.loads(path.read_bytes().split(b"\n", 2)[1])


def check_copy(host: Volume, name: str, present: bytes, *points: Point) -> None:
    copy = Sibling(host, name, present)
    assert_same(copy.read_all_at("now"), present, name)
    for point in points:
        assert_same(copy.read_all_at(f"origin:{point.seq}"), point.data, f"{name} at {point.at}")


class Archive(Timekits):
    """Its commands go to the target of `volume`."""

    def __init__(self, volume: Volume, url: object, env: Mapping[str, str] | None = None) -> None:
        super().__init__(volume)
        self.url = str(url)
        self.env = env

    def start(self, *words, **streams):
        return super().start(*words, env=self.env, **streams)

    def replicate(self, *options: str, name: str = "tt0", code: int = 0) -> str:
        """Catches up, in small objects. Returns the warnings and errors."""
        words = "replicate", name, self.url, "--once", "--object-size=1M", *options
        return self.finish(self.start(*words), code)[1]

    def fetch(self, name: str, *options: str, code: int = 0) -> dict:
        return self._result(code, "fetch", self.url, name, *options)

    def do(self, action: str, *options: str, code: int = 0) -> dict:
        return self._result(code, "archive", action, self.url, *options)

    def _result(self, code: int, *words: str) -> dict:
        output, errors = self.finish(self.start("--json", *words), code)
        return json.loads(output or "{}") | {"errors": errors}
