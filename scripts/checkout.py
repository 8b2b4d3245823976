# SPDX-License-Identifier: BSD-3-Clause
"""Finds what make has prepared for the checkout.

This file, rpc.py and timekits are first read by whichever python3 is in PATH, so they keep to the
syntax of Python 3.6.
"""

import os
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
ENVIRONMENT = CHECKOUT / "build/venv"
_OLDEST_PYTHON = (3, 11)


def use_environment() -> None:
    """Starts the script again in the checkout's environment. An installed copy has none."""
    python = ENVIRONMENT / "bin/python"
    is_ready = (ENVIRONMENT / "made-from").is_file() and python.exists()
    if is_ready and sys.executable != str(python):
        os.execv(python, [str(python), *sys.argv])
    if sys.version_info < _OLDEST_PYTHON:
        sys.exit(f"{sys.executable} is older than Python 3.11. Run make in {CHECKOUT}.")
    # In an emergency the system's packages may do, and rpc.py needs none.
    if not is_ready and (CHECKOUT / "Makefile").is_file():
        print(f"warning: Python packages may be missing. Run make in {CHECKOUT}.", file=sys.stderr)


def find_spdk() -> Path:
    """SPDK_ROOT if it is set, else the SPDK that make last built with, else the one it fetched."""
    if os.environ.get("SPDK_ROOT"):
        return Path(os.environ["SPDK_ROOT"])
    stamp = CHECKOUT / "build/spdk-root"
    if stamp.is_file():
        return Path(stamp.read_text().strip())
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "bdev_timetravel/spdk"
