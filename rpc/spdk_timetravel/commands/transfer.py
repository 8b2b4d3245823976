# SPDX-License-Identifier: BSD-3-Clause
"""The commands that serve volumes over NBD, and copy them."""

import os
from dataclasses import replace

from ..lists import parse_byte_ranges
from .params import AT, BDEV, NAME
from .table import Command, Param, Switch, Value

NBD_SOCKET = Param(
    "socket", Value("SOCKET", os.path.abspath), "path of the Unix socket", positional=True
)

COMMANDS = (
    Command(
        "tt_nbd_start",
        "Serve a volume, or a point of it, over NBD on a Unix socket",
        (
            replace(NAME, help="the volume, or a view"),
            NBD_SOCKET,
            replace(AT, help="the point to serve (default: the volume itself, as it changes)"),
            Param("writable", Switch.FLAG, "let clients change the volume", "-w"),
        ),
        example="tt0 /run/tt0.nbd --at -10m",
        details="Clients use nbd+unix:///?socket=SOCKET. They must run as the target's user.",
    ),
    Command(
        "tt_nbd_stop",
        "Stop an NBD server, and disconnect its clients",
        (NBD_SOCKET,),
        example="/run/tt0.nbd",
    ),
    Command(
        "tt_nbd_list",
        "List the NBD servers",
        (Param("name", BDEV, "only those of this volume and its points", "-n"),),
        example="--name tt0",
    ),
    Command(
        "tt_sparse_copy",
        "Copy what is not zero in some ranges of a bdev to the same place on another",
        (
            Param("source", BDEV, "the bdev to read", "-s", required=True),
            Param("target", BDEV, "the bdev to write; the ranges must be zero", required=True),
            Param(
                "ranges",
                Value("OFFSET:LENGTH,...", parse_byte_ranges, is_list=True),
                "up to 160 ranges, in bytes; may be repeated",
                "-r",
                required=True,
            ),
        ),
        example="--source before --target Aio0 --ranges 0:1GiB",
        details="'timekits import' and 'timekits export' are built on it, and are easier to use.",
        slow=True,
    ),
)
