# SPDX-License-Identifier: BSD-3-Clause
"""Make this host a standby, which opens no store until it takes over

It stops the saved exports and closes the saved stores, and stays so after a
restart. It needs a copy of the serving host's setup.json in its state folder.
"""

import argparse
import secrets

from .. import display
from ..client import Client
from ..errors import Failure
from ..setup import bases, exports, live, saved
from ..setup.transports import CONTROLLER_IDS

# NVMe has some 65,000 controller ids. A host that has served keeps its range, usually the first.
_RANGES = 64


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-f", "--force", action="store_true", help="go ahead although hosts are connected"
    )


def run(client: Client, args: argparse.Namespace) -> display.Report:
    with saved.editing(client) as setup:
        if setup.folder is None:
            raise Failure("a standby's target must be started with --state FOLDER")
        exports.refuse_if_connected(client, setup.exports, force=args.force)
        volumes = {volume["store_uuid"]: volume["name"] for volume in live.volumes(client)}
        serving = [store for store in setup.stores if store.uuid in volumes]
        if not serving and setup.host.first_controller_id == 1:
            setup.host.first_controller_id += CONTROLLER_IDS * (1 + secrets.randbelow(_RANGES))
        setup.host.standby, setup.host.errors = True, {}
        setup.save_host()
        for export in setup.exports:
            exports.stop(client, export)
        for store in serving:
            client.call("bdev_tt_unload", name=volumes[store.uuid])
            bases.detach(client, store)
    path = setup.folder / saved.SETUP_FILE
    return display.Report(
        {"standby": True, "closed": [store.name for store in serving], "setup_file": str(path)},
        [
            f"This host is a standby, and has closed {display.count(len(serving), 'store')}.",
            f"Keep a copy of the serving host's {saved.SETUP_FILE} in {path}.",
        ],
    )
