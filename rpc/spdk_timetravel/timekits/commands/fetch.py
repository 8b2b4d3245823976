# SPDX-License-Identifier: BSD-3-Clause
"""Bring a volume or group back from an archive in S3 or a folder

Without --at it gets all the archived history. With --at it reads only what
that point needs, and seq:N is the seq that the source had. The result is
writable. If it is interrupted, run it again and it goes on.

examples:
  timekits fetch s3://backups/web web --identity key.txt
  timekits fetch /mnt/usb/web web-monday --at snap:monday --store tt0
"""

import argparse

from .. import display, options
from ..archive import settings
from ..client import Client


def add_arguments(parser: argparse.ArgumentParser) -> None:
    settings.add_source(parser)
    parser.add_argument("volume", help="its name here, or its group's")
    options.add_point(parser, "--at", help="the point to return to; now is the archive's last")
    settings.add_reading(parser)
    parser.add_argument("--store", help="a store, or any volume in it (default: the only store)")
    parser.add_argument(
        "--replica", action="store_true", help="leave it read-only, so that a later fetch goes on"
    )
    parser.add_argument(
        "--accept-purges", action="store_true", help="erase what the source has purged"
    )


def run(client: Client, args: argparse.Namespace) -> display.Report:
    # Imported here, so that other commands start sooner.
    from ..archive import restoring

    return restoring.run(client, args)
