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
# Catches a typo before a long copy. The target hears of it after, or it would keep half an image.
_SCHEDULE = re.compile(r"(?:\s*\d+\s*x\s*\d*\s*[smhdw]\s*(?:,|$))+", re.IGNORECASE)


def is_name(text: str) -> bool:
    return bool(_NAME.fullmatch(text)) and not text.startswith(PREFIX)


def checked(name: str) -> str:
    """The name of a new store or volume, which will be part of paths and NQNs."""
    if not is_name(name):
        raise Failure(
            f"{name!r} cannot be a name. Use up to 58 letters, digits, dots, dashes and "
            f"underscores, starting with a letter or digit, and not with {PREFIX!r}"
        )
    return name


def check_schedule(keep: str | None) -> None:
    if keep and not _SCHEDULE.fullmatch(keep):
        raise Failure(f"--keep {keep!r} is not a schedule. An example is 24x1h,30x1d,12x4w")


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
