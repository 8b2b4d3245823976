# SPDX-License-Identifier: BSD-3-Clause
"""Tells the audit log who runs a command, why, and what the command is."""

import argparse
import getpass
import os
import shlex
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

from ..plugin import stated_in_environment
from .client import Client, Json
from .display import printable
from .errors import Refusal

_MOST_BYTES = 255


class StatingClient(Client):
    """Adds the statements to each call of this module's methods."""

    def __init__(self, socket_path: str, args: argparse.Namespace, words: Sequence[str]) -> None:
        super().__init__(socket_path)
        given = {name: getattr(args, name, None) for name in ("caller", "reason")}
        self._stated = {"caller": _user(), "tool": _command_line(words)} | stated_in_environment()
        self._stated |= {name: text for name, text in given.items() if text}

    def call_despite_interrupts(self, method: str, /, **params: object) -> Any:
        try:
            return super().call_despite_interrupts(method, **self._with_statements(method, params))
        except Refusal as refusal:
            if not (self._stated and str(refusal).startswith("'caller' is not a parameter")):
                raise
        # An old target keeps running after an install, and a recovery must work on it.
        self._stated = {}
        return super().call_despite_interrupts(method, **params)

    def calls(self, method: str, each: Iterable[Json]) -> Iterator[Any]:
        return super().calls(method, (self._with_statements(method, params) for params in each))

    def _with_statements(self, method: str, params: Json) -> Json:
        return self._stated | params if method.startswith(("tt_", "bdev_tt_")) else params


def note(client: Client, volume: str, kind: Literal["export", "import"], details: str) -> None:
    """For a copy that is about to be made, which the target would see only as reads or writes."""
    if "tt_audit_note" in client.call("rpc_get_methods"):
        client.call("tt_audit_note", name=volume, kind=kind, details=_fitted(details))


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--caller",
        default=argparse.SUPPRESS,
        metavar="NAME",
        help="who you are, for the audit log (default: $TT_CALLER, or your user name)",
    )
    parser.add_argument(
        "--reason",
        default=argparse.SUPPRESS,
        metavar="TEXT",
        help="why, for the audit log (default: $TT_REASON)",
    )


def _user() -> str:
    try:
        return printable(os.environ.get("SUDO_USER") or getpass.getuser())
    except (KeyError, OSError):
        return f"uid {os.getuid()}"


def _command_line(words: Sequence[str]) -> str:
    """Without the options that say nothing of what the command does, since room is short."""
    skipped = ("-s", "--socket", "--caller", "--reason")
    kept = [
        word
        for before, word in zip(["", *words], words, strict=False)
        if before not in skipped and word.partition("=")[0] not in skipped
    ]
    return _fitted(shlex.join(["timekits", *kept]))


def _fitted(text: str) -> str:
    line = printable(text).encode()
    if len(line) > _MOST_BYTES:
        line = line[: _MOST_BYTES - 3] + b"..."
    return line.decode(errors="ignore")
