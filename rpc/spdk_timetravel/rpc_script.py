# SPDX-License-Identifier: BSD-3-Clause
"""Runs SPDK's rpc.py with this package as its plugin, under the name that the user typed."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from . import completion, programs


def main(script: Path) -> None:
    if completion.is_asked_for():
        completion.answer(make_parser(script))
    elif sys.argv[1:2] == ["--version"]:
        print(programs.version_line(programs.RPC))
    else:
        _run(script, sys.argv[1:])


def _run(script: Path, words: Sequence[str]) -> None:
    sys.argv = [programs.RPC, "--plugin", "spdk_timetravel", *words]
    # Not runpy, which would put the script's own name in the usage lines.
    code = compile(script.read_bytes(), script, "exec")
    exec(code, {"__name__": "__main__", "__file__": str(script)})


class _Built(Exception):
    """Carries the parser out of the script."""


def make_parser(script: Path) -> argparse.ArgumentParser:
    """Stops the script as it is about to parse. Its functions differ between SPDK's versions."""
    from unittest import mock

    def stop(parser: argparse.ArgumentParser) -> NoReturn:
        raise _Built(parser)

    try:
        with mock.patch.object(argparse.ArgumentParser, "parse_args", stop):
            _run(script, [])
    except _Built as built:
        parser: argparse.ArgumentParser = built.args[0]
        parser.add_argument("--version", action="store_true", help="print the version")
        return parser
    raise RuntimeError(f"{script} parsed no arguments")
