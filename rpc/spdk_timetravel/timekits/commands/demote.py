# SPDX-License-Identifier: BSD-3-Clause
"""Make a volume a read-only replica that will take a stream from any source

Its history stays, and timekits promote undoes this. Use it for a replica that
has diverged, or to give one a new source. The next stream replaces its
contents, which are then a point of its history.
"""

import argparse

from .. import display, groups
from ..client import Client
from ..confirmation import confirm
from ..errors import Failure


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("volume", help="a volume or group")
    groups.add_option(parser)
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask")
    parser.add_argument(
        "--force", action="store_true", help="even if it is exposed. Its guest's writes will fail"
    )


def run(client: Client, args: argparse.Namespace) -> display.Report:
    subject = groups.find(client, args.volume, whole_group=args.group)
    question = f"Make {subject.title} read-only, and let the next stream replace its contents?"
    if not (args.yes or confirm(question)):
        raise Failure("nothing was changed")
    client.call("tt_demote", volumes=subject.volumes, force=args.force)
    return display.Report(
        subject.as_json(),
        [f"Demoted {subject.title}. It waits for a stream, and keeps its history."],
    )
