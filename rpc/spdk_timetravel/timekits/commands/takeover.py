# SPDX-License-Identifier: BSD-3-Clause
"""Serve the saved stores and exports here, once their host has died

All the stores are watched together for 10 s. One that its host is still
writing to is left alone. If you can, power that host off first.

example:
  timekits takeover --listen 192.0.2.8
"""

import argparse
from dataclasses import replace

from .. import display
from ..client import Client
from ..errors import Failure
from ..setup import addresses, resumption, saved
from ..setup.model import NVME


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--listen",
        action="append",
        default=[],
        metavar="ADDRESS[:PORT]",
        help="where the NVMe/TCP exports listen from now on (default: as saved)",
    )


def run(client: Client, args: argparse.Namespace) -> display.Report:
    listen = [addresses.normal(text) for text in args.listen]
    with saved.editing(client) as setup:
        if not setup.stores:
            raise Failure(
                f"no store is saved here. Copy the other host's {saved.SETUP_FILE} to "
                f"{setup.folder or 'the folder of a target that has --state'}"
            )
        loaded = resumption.open_stores(client, setup, takeover=True)
        if not any(store.uuid in loaded for store in setup.stores):
            resumption.tell_of({str(each): setup.host.errors[each.key] for each in setup.stores})
            raise Failure("no store was taken over, and nothing has changed")
        if listen:
            setup.exports = [
                replace(export, addresses=listen) if export.kind == NVME else export
                for export in setup.exports
            ]
        setup.host.standby = False
        setup.save()
        resumption.start_exports(client, setup)
        setup.save_host()
        return resumption.report(client, setup)
