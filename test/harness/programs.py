# SPDX-License-Identifier: BSD-3-Clause
"""Finds and runs the machine's programs."""

import os
import shutil
import subprocess
from pathlib import Path


def find(name: str) -> Path:
    # An ordinary user's PATH lacks the sbin folders.
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
    assert path, f"{name} is missing: run scripts/install-packages.sh test"
    return Path(path)


def run(name: str, *args: str | Path, cwd: Path | None = None, stdin: str = "") -> str:
    """Returns the output of a program that must succeed."""
    done = subprocess.run(
        [find(name), *args],
        cwd=cwd,
        input=stdin,
        env={**os.environ, "LC_ALL": "C"},
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )
    assert done.returncode == 0, f"{name} failed:\n{done.stdout}{done.stderr}"
    return done.stdout
