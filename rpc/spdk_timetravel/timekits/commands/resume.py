# SPDX-License-Identifier: BSD-3-Clause
"""Try again to serve the saved stores and exports that are down

A target that has --state does this by itself when it starts. Run it once you
have mended what 'timekits list' reports. What is being served is not touched.
"""

import argparse

from .. import display
from ..client import Client
from ..errors import Failure
from ..setup import resumption, saved


def add_arguments(parser: argparse.ArgumentParser) -> None:
    # For the target, which counts as resuming until this ends.
    parser.add_argument("--at-start", action="store_true", help=argparse.SUPPRESS)


def run(client: Client, args: argparse.Namespace) -> display.Report:
    with saved.editing(client, wait=not args.at_start) as setup:
        if setup.folder is None:
            raise Failure("nothing is saved, as the target was not started with --state FOLDER")
        if setup.host.standby and args.at_start:
            return display.Report({}, ["This host is a standby, so it opens no store."])
        setup.refuse_standby()
        if args.at_start and not (setup.stores or setup.exports or setup.unreadable):
            return display.Report({}, [])
        resumption.open_stores(client, setup, takeover=False)
        resumption.start_exports(client, setup)
        setup.save_host()
        return resumption.report(client, setup)
