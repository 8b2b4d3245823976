# SPDX-License-Identifier: BSD-3-Clause
"""What the commands that make things accept from the command line."""

import argparse
import re
from functools import partial
from typing import Any

from ...commands.table import Value
from ...plugin import parse_argument
from ..errors import Failure
from ..scratch import PREFIX
from .model import NBD, NVME, VHOST

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,57}")


def checked(name: str) -> str:
    """The name of a new store or volume, which will be part of paths and NQNs."""
    if not _NAME.fullmatch(name) or name.startswith(PREFIX):
        raise Failure(
            f"{name!r} cannot be a name. Use up to 58 letters, digits, dots, dashes and "
            f"underscores, starting with a letter or digit, and not with {PREFIX!r}"
        )
    return name


def value(kind: Value) -> dict[str, Any]:
    """The settings of an option that takes such a value."""
    return {"type": partial(parse_argument, kind.parse), "metavar": kind.metavar}


def add_kinds(parser: argparse.ArgumentParser, default: str | None) -> None:
    kinds = parser.add_mutually_exclusive_group()
    for kind, text in {
        NVME: "NVMe/TCP, for this or other hosts",
        VHOST: "vhost-user-blk, for QEMU on this host",
        NBD: "NBD on a Unix socket, for qemu-img and backup programs",
    }.items():
        told = f"{text} (the default)" if kind == default else text
        kinds.add_argument(f"--{kind}", dest="kind", action="store_const", const=kind, help=told)
    parser.set_defaults(kind=default)
