# SPDX-License-Identifier: BSD-3-Clause
"""What the operator of the receiving side decides. A stream can change none of it."""

import argparse
import os
from dataclasses import dataclass, fields

from ...commands.params import DURATION, MIB
from ..setup import arguments


@dataclass(frozen=True)
class Settings:
    """Each field is the option of that name."""

    store: str | None = None
    quota: int | None = None
    keep: str | None = None
    min_retention: int | None = None
    max_retention: int | None = None
    accept_purges: bool = False
    accept_disks: bool = False
    fail_back: bool = False

    @classmethod
    def of(cls, args: argparse.Namespace) -> "Settings":
        """An option that the command lacks has its default."""
        settings = cls(**{f.name: getattr(args, f.name) for f in fields(cls) if f.name in args})
        arguments.check_schedule(settings.keep)
        return settings

    def as_words(self) -> list[str]:
        given = {f"--{name.replace('_', '-')}": value for name, value in vars(self).items()}
        return [
            option if value is True else f"{option}={value}"
            for option, value in given.items()
            if value is not None and value is not False
        ]

    @property
    def trusts_sender(self) -> bool:
        """Whether the stream is known to come from someone who could run any command here.

        A forced command looks like a chosen one if the client names none, and sudo hides both.
        """
        may_be_forced = "SSH_CONNECTION" in os.environ or "SUDO_USER" in os.environ
        return not is_forced_command() and (self.fail_back or not may_be_forced)


def is_forced_command() -> bool:
    return "SSH_ORIGINAL_COMMAND" in os.environ


def client_asks_for_token() -> bool:
    """All that a forced command takes from the client's. replicate is told the token anyway."""
    return "--token" in os.environ.get("SSH_ORIGINAL_COMMAND", "").split()


def add_options(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--store", help="for a new replica: a store, or any volume in it (default: the only store)"
    )
    parser.add_argument(
        "--quota",
        **arguments.value(MIB),
        help="the most for a new replica's data and history. A group's disks divide it by size",
    )
    parser.add_argument(
        "--keep",
        metavar="SCHEDULE",
        help="points that a new replica keeps beyond its window, as in 24x1h,30x1d",
    )
    parser.add_argument(
        "--min-retention",
        **arguments.value(DURATION),
        help="a new replica keeps every write for at least this long (default: as its store does)",
    )
    parser.add_argument(
        "--max-retention", **arguments.value(DURATION), help="and for at most this long"
    )
    parser.add_argument(
        "--accept-purges", action="store_true", help="erase what the source has purged"
    )
    parser.add_argument(
        "--accept-disks",
        action="store_true",
        help="with --quota: take a disk that has joined the group, with a share on top of it",
    )
