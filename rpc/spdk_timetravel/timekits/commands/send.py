# SPDX-License-Identifier: BSD-3-Clause
"""Write a volume or group, with its history, to standard output

The stream has every write with its time, and the snapshots. The guest can keep
running. timekits receive reads it. If a transfer is cut, give --since the
token that receive has printed. All messages go to standard error.

examples:
  timekits send web | ssh other timekits receive web --store tt0
  timekits send web --since snap:monday > tuesday.tts
"""

import argparse
import sys
from functools import partial

from ...commands import POINT
from ...plugin import parse_argument
from .. import display, groups, interrupts, options, pipes, progress
from ..client import Client, Json
from ..errors import Failure
from ..replication import descriptors, sending


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("volume", help="a volume or group")
    groups.add_option(parser)
    parser.add_argument(
        "--since",
        type=partial(parse_argument, _point_or_token),
        metavar=POINT.metavar,
        help="send only what came after this point, or after a replica's token, resume:...",
    )
    options.add_point(
        parser, "--from", dest="start", help="leave out the history before this point"
    )
    sending.add_options(parser)


def run(client: Client, args: argparse.Namespace) -> display.Report:
    if sys.stdout is None or sys.stdout.isatty():
        raise Failure(
            "standard output is a terminal. Pipe the stream to timekits receive, or a file"
        )
    subject = groups.find(client, args.volume, whole_group=args.group)
    is_token = (args.since or "").startswith(sending.TOKEN_PREFIX)
    to_output = descriptors.writer(sys.stdout.fileno())

    with interrupts.deferred(), progress.counter(f"Sending {subject.name}") as counter:

        def write(frame: bytes) -> None:
            try:
                to_output(frame)
            except ConnectionError:
                raise Failure("the reader has gone, before the end of the stream") from None
            counter.update(len(frame))

        result = sending.send(
            *(client, subject, write, args.limit),
            **{"token" if is_token else "since": args.since},
            start=args.start,
            with_origin=args.with_origin,
            skip_unreadable=args.skip_unreadable,
        )
        pipes.sync(sys.stdout.fileno())
    sending.warn_of_losses(result)
    return display.Report(
        subject.as_json() | result,
        [f"Sent {subject.title}{_up_to(result)}: {sending.summary(result)}."],
        complete=not result["lost_pages"],
        on_stderr=True,
    )


def _up_to(result: Json) -> str:
    return f" up to seq:{result['reached']['seq']}" if "reached" in result else ""


def _point_or_token(text: str) -> object:
    return text.strip() if text.startswith(sending.TOKEN_PREFIX) else POINT.parse(text)
