# SPDX-License-Identifier: BSD-3-Clause
"""The options of every command that reads a guest's files."""

import argparse
import re
from contextlib import AbstractContextManager
from pathlib import Path

from .client import Client
from .errors import Failure
from .filesystems.access import READERS, VolumeFiles, volume_files
from .filesystems.sandbox.keys import KeyFile, Keys
from .scratch import Scratch


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-p",
        "--partition",
        type=_partition,
        metavar="NUMBER",
        help="read only this partition, as Linux numbers them, or this GROUP/VOLUME of LVM",
    )
    parser.add_argument(
        "--key-file",
        type=_key_file,
        action="append",
        default=[],
        metavar="FILE",
        help="has a passphrase or key for LUKS or BitLocker; may be repeated (default: ask)",
    )
    parser.add_argument(
        "--reader",
        choices=READERS,
        default="auto",
        help="whether to use libguestfs never, always, or where it is needed (default: auto)",
    )


def open_volume(
    client: Client,
    args: argparse.Namespace,
    volume: str | None = None,
    scratch: Scratch | None = None,
    *,
    may_ask: bool = True,
) -> AbstractContextManager[VolumeFiles]:
    """`volume` is for when args.volume is a group."""
    keys = Keys(args.key_file, may_ask=may_ask)
    return volume_files(client, volume or args.volume, args.partition, keys, args.reader, scratch)


def words(args: argparse.Namespace) -> list[str]:
    """These options as they were given, for a command to suggest."""
    given = ["--partition", str(args.partition)] if args.partition is not None else []
    given += (word for file in args.key_file for word in ("--key-file", str(file.path)))
    return given + ["--reader", args.reader] * (args.reader != "auto")


def _key_file(text: str) -> KeyFile:
    try:
        return KeyFile(Path(text))
    except OSError as error:
        # Not its name, in case that is the passphrase itself.
        raise argparse.ArgumentTypeError(f"cannot read that file: {error.strerror}") from None
    except Failure as failure:
        raise argparse.ArgumentTypeError(str(failure)) from None


def _partition(text: str) -> int | str:
    if text.isdecimal():
        return int(text)
    if volume := re.fullmatch(r"(?:/dev/)?([\w.+-]+/[\w.+-]+)", text):
        return volume[1]
    raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, or GROUP/VOLUME")
