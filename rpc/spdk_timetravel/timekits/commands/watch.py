# SPDX-License-Identifier: BSD-3-Clause
"""Deliver alerts by mail, chat, webhook or command, and serve /metrics

It runs until it is stopped. It also reports a target that is down, a store that
is read-only, and a saved store or export that is broken. Each message is tried
until each destination has taken it, even across restarts.

examples:
  timekits watch --notify json://127.0.0.1:8080/hook
  timekits watch --run 'logger -t storage -- "$TT_TITLE"'
  timekits watch --config /etc/bdev_timetravel/watch.conf --test
"""

import argparse
import os
import socket
import threading
import time
from pathlib import Path
from typing import NoReturn

from ..display import Report, tell, warn
from ..errors import Failure
from ..watch import destinations, messages, settings
from ..watch.destinations import Destination
from ..watch.settings import Settings

# A target that is down is something to report.
OFFLINE = True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    settings.add_options(parser)
    parser.add_argument(
        "--state",
        type=Path,
        metavar="FOLDER",
        help="where to note what has been delivered (~/.local/state/bdev_timetravel/watch)",
    )
    parser.add_argument(
        "--test", action="store_true", help="send a test message to each destination, and exit"
    )


def run(args: argparse.Namespace) -> Report:
    given = settings.gather(args)
    chosen = destinations.chosen(given)
    return _test(chosen) if args.test else _watch(args, given, chosen)


def _test(chosen: list[Destination]) -> Report:
    if not chosen:
        raise Failure(
            "there is no destination to test. Give --notify or --run, or a --config file that has "
            "such a line"
        )
    message = messages.test()
    errors = {each.name: destinations.attempt(each, message) for each in chosen}
    return Report(
        {"destinations": [{"name": name, "error": error} for name, error in errors.items()]},
        [f"{name}: {f'FAILED: {why}' if why else 'delivered'}" for name, why in errors.items()],
        complete=not any(errors.values()),
    )


def _watch(args: argparse.Namespace, given: Settings, chosen: list[Destination]) -> NoReturn:
    # Imported here, since they would slow every other command down.
    from ..watch import outbox, server
    from ..watch.target import Target

    home = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
    folder = args.state or Path(home, "bdev_timetravel/watch")
    socket_path = os.path.abspath(args.socket)
    with outbox.sole_use(folder):
        boxes = [outbox.Outbox(each, folder) for each in (destinations.Output(args.json), *chosen)]
        metrics = server.Metrics(boxes, given.interval)
        if given.listen:
            tell(f"serving {server.serve(metrics, *given.listen)}")
        if not chosen:
            warn("nobody is told of alerts, as there is no destination. They are only printed")
        names = ", ".join(box.destination.name for box in boxes)
        tell(f"watching the target at {socket_path}, and delivering to {names}")
        _tell_systemd()
        for box in boxes:
            threading.Thread(target=box.deliver_for_ever, daemon=True).start()
        target = Target(socket_path, given.down_after)
        while True:
            metrics.look = look = target.look()
            for box in boxes:
                box.take(look)
            time.sleep(given.interval)


def _tell_systemd() -> None:
    """That the settings are good, so that systemctl start fails if they are not."""
    if address := os.environ.pop("NOTIFY_SOCKET", ""):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.sendto(b"READY=1", "\0" + address[1:] if address[0] == "@" else address)
