# SPDX-License-Identifier: BSD-3-Clause
"""Read a stream of timekits send from standard input, into a replica

It makes the replica if there is none. A replica is read-only, and has the
source's points, by their times and snapshot names. A stream can only add to
it. If one is cut, the replica stays at an earlier point, and can go on.

This command also serves timekits replicate, and is safe as the forced command
of an ssh key.

examples:
  timekits send web | ssh other timekits receive web --store tt0 --quota 500G
  timekits send web --since "$(ssh other timekits receive web --token)" | ...
"""

import argparse
import errno
import sys
from contextlib import suppress

from .. import display, interrupts, progress
from ..client import Client, Json
from ..errors import Failure, Refusal
from ..replication import descriptors, dialogue, sending, settings
from ..replication.chunks import Input
from ..replication.receiving import Receiver

_NOT_TO_RESUME = (-errno.EXDEV, -errno.ESTALE, -errno.EPERM, -errno.EEXIST, -errno.ENOTSUP)
_NOT_COUNTS = ("volumes", "token", "waiting_purges")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("volume", help="the replica's name here, or its group's")
    settings.add_options(parser)
    parser.add_argument(
        "--fail-back",
        action="store_true",
        help="over ssh or sudo: let a writable volume follow its promoted replica",
    )
    parser.add_argument(
        "--token", action="store_true", help="only print where it stands, for send --since"
    )


def run(client: Client, args: argparse.Namespace) -> display.Report:
    receiver = Receiver(client, args.volume, settings.Settings.of(args))
    if args.token or settings.client_asks_for_token():
        if (token := receiver.token()) is None:
            raise Failure(f"there is no volume or group {args.volume}, so send all of it")
        return display.Report({"volume": args.volume, "token": token}, [token])
    if sys.stdin is None or sys.stdin.isatty():
        raise Failure("standard input is a terminal. Pipe in a stream of timekits send")
    from_input = descriptors.reader(sys.stdin.fileno())

    with interrupts.deferred(), progress.counter(f"Receiving {args.volume}") as counter:

        def read(size: int) -> bytes:
            data = from_input(size)
            counter.update(len(data))
            return data

        source = Input(read)
        if source.skip(dialogue.GREETING):
            is_whole = dialogue.serve(receiver, source, descriptors.writer(sys.stdout.fileno()))
            return display.Report({}, [], complete=is_whole, on_stderr=True)
        try:
            result = _receive_all(receiver, source)
        except (Refusal, interrupts.Interrupted) as stop:
            counter.close()
            if not (isinstance(stop, Refusal) and stop.code in _NOT_TO_RESUME):
                _tell_how_to_resume(receiver, args.volume)
            raise

    sending.warn_of_losses(result)
    lines = [f"Received into {', '.join(result['volumes'])}: {sending.summary(result)}."]
    if result["known_changes"]:
        lines.append(f"Skipped {display.count(result['known_changes'], 'change')} that it had.")
    if result["purges"]:
        lines.append(f"Applied {display.count(result['purges'], 'request')} to purge.")
    if result["waiting_purges"]:
        waiting = display.count(result["waiting_purges"], "purge")
        lines.append(f"The source has asked for {waiting}. See: timekits status {args.volume}")
    return display.Report({"volume": args.volume} | result, lines, not result["lost_pages"])


def _receive_all(receiver: Receiver, source: Input) -> Json:
    if source.is_at_end():
        raise Failure("the input is empty. See whether timekits send has failed")
    total = receiver.receive(source)
    while not source.is_at_end():
        total = {
            key: value if key in _NOT_COUNTS else total[key] + value
            for key, value in receiver.receive(source).items()
        }
    return total


def _tell_how_to_resume(receiver: Receiver, name: str) -> None:
    with suppress(Failure), interrupts.postponed():
        if receiver.is_replica() and (token := receiver.token()):
            display.tell(f"to go on from where {name} stands, give send: --since {token}")
