# SPDX-License-Identifier: BSD-3-Clause
"""The options for writing an archive, and those for reading one."""

import argparse
from dataclasses import dataclass

from ...commands.params import DURATION, MIB
from .. import options
from ..errors import Failure
from ..setup import arguments

_WEEK_SEC = 7 * 86400
_LONGEST_SEC = 100 * 366 * 86400
_OBJECT_MIB = 32
_MOST_OBJECT_MIB = 1024
_INTERVAL_SEC = 10
_AMOUNTS = ("lock", "new_base_every", "new_base_after", "object_size", "interval")


@dataclass(frozen=True)
class Settings:
    lock_sec: int | None
    lock_mode: str
    new_base_sec: int
    new_base_mib: int | None
    object_mib: int
    interval_sec: int

    @classmethod
    def of(cls, args: argparse.Namespace) -> "Settings":
        for name in _AMOUNTS:
            most = _MOST_OBJECT_MIB if name == "object_size" else _LONGEST_SEC
            if (value := getattr(args, name)) is not None and not 0 < value <= most:
                raise Failure(f"{_option(name)} {'is too large' if value else 'cannot be 0'}")
        if args.lock_mode and not args.lock:
            raise Failure("--lock-mode needs --lock, which says for how long")
        return cls(
            args.lock,
            (args.lock_mode or "compliance").upper(),
            args.new_base_every or _WEEK_SEC,
            args.new_base_after,
            args.object_size or _OBJECT_MIB,
            args.interval or _INTERVAL_SEC,
        )


def add_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("for s3:// and folders")
    group.add_argument(
        "--recipient",
        action="append",
        metavar="PUBLIC_KEY",
        help="encrypt to this key of age. Repeat it for more keys, of which any one can read",
    )
    group.add_argument(
        "--lock",
        **arguments.value(DURATION),
        help="with S3's Object Lock: no point can be deleted until it is this old",
    )
    group.add_argument(
        "--lock-mode",
        choices=("compliance", "governance"),
        help="a privileged user can lift a lock of the second kind (default: compliance)",
    )
    group.add_argument(
        "--new-base-every",
        **arguments.value(DURATION),
        help="begin a new generation when the last is this old (default: 7d)",
    )
    group.add_argument(
        "--new-base-after",
        **arguments.value(MIB),
        help="or when its increments are this large (default: twice its base, and at least 1G)",
    )
    group.add_argument(
        "--interval",
        **arguments.value(DURATION),
        help=f"how often to store what has changed (default: {_INTERVAL_SEC}s)",
    )
    group.add_argument(
        "--object-size",
        **arguments.value(MIB),
        help=f"about the most data in one object, up to 1G (default: {_OBJECT_MIB}M)",
    )


def refuse_options(args: argparse.Namespace) -> None:
    """Or a user could believe that a replica is encrypted or locked."""
    for name in ("recipient", "lock_mode", *_AMOUNTS):
        if getattr(args, name) is not None:
            raise Failure(f"{_option(name)} is only for s3:// and folders")


def add_source(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", help="s3://BUCKET/PREFIX or a folder")


def add_identity(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-i",
        "--identity",
        action="append",
        default=[],
        metavar="FILE",
        help="the private key. Repeat it if the archive has had several",
    )


def add_reading(parser: argparse.ArgumentParser) -> None:
    add_identity(parser)
    parser.add_argument(
        "--generation", type=options.positive, metavar="NUMBER", help="read only this generation"
    )


def _option(name: str) -> str:
    return f"--{name.replace('_', '-')}"
