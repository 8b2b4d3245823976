# SPDX-License-Identifier: BSD-3-Clause
"""Debian's promtool: unpacked once into the user's cache folder, never installed.

It comes in the package prometheus, and installing that would start a server.
"""

import fcntl
import os
import subprocess
import tempfile
from pathlib import Path

from harness.programs import run


def promtool(*args: str | Path, stdin: str = "") -> subprocess.CompletedProcess[str]:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "bdev_timetravel")
    cache.mkdir(parents=True, exist_ok=True)
    program = cache / "promtool"
    with (cache / "promtool.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not program.exists():
            _fetch(program)
    return subprocess.run(
        [program, *args], input=stdin, capture_output=True, text=True, timeout=120, check=False
    )


def _fetch(program: Path) -> None:
    with tempfile.TemporaryDirectory(dir=program.parent) as work:
        run("apt-get", "download", "prometheus", cwd=Path(work))
        run("dpkg-deb", "--extract", next(Path(work).glob("*.deb")), work)
        Path(work, "usr/bin/promtool").rename(program)
