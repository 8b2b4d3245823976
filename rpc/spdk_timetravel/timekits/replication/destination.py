# SPDX-License-Identifier: BSD-3-Clause
"""What timekits replicate needs of a destination, and which one a URL means."""

import argparse
import hashlib
from collections.abc import Callable
from typing import Protocol

from ..client import Client, Json
from ..errors import Failure
from ..groups import Subject
from .chunks import Write

# Writes one compressed stream, and returns the result of sending.send().
Produce = Callable[[Write], Json]

_MOST_FOLLOWER_BYTES = 63


class Destination(Protocol):
    """Each round calls token(), start() and take(), in that order.

    A method raises Unreachable for a fault that may pass. replicate then calls close(), waits, and
    begins a round on the same object. Any other Failure ends replicate, but for a Refusal whose
    code is in following.PASSING.
    """

    # The name of its cursor on the source: see follower_name().
    follower: str
    # From the start of a round to that of the next: if anything has changed, and if nothing has.
    interval_sec: float
    heartbeat_sec: float
    # The most data in a round. One that this stops is followed by the next at once.
    max_mib: int | None

    def token(self) -> str | None:
        """Where it stands for certain, or None if it needs a whole stream."""

    def start(self) -> str | None:
        """The point at which a whole stream is to begin, or None for the oldest."""

    def take(self, produce: Produce) -> Json:
        """Calls `produce` once, and returns its result when the stream is safe."""

    def close(self) -> None: ...


def open_destination(client: Client, subject: Subject, args: argparse.Namespace) -> Destination:
    """It only checks the URL, args.destination. Nothing is reached before the first token()."""
    from ..archive import settings, storage, writer
    from . import peer

    url: str = args.destination
    if url.startswith(("ssh://", "unix:")):
        settings.refuse_options(args)
        return peer.open_peer(url, subject, args)
    if storage.is_archive(url):
        return writer.Writer(client, args)
    raise Failure(
        "the destination is of no known kind. Give ssh://[USER@]HOST[:PORT][/NAME], unix:SOCKET, "
        "s3://BUCKET/PREFIX, or a folder with a slash in its path"
    )


def follower_name(place: str) -> str:
    """The same for the same place, whose text must have no credentials in it."""
    whole = place.encode(errors="backslashreplace")
    if len(whole) <= _MOST_FOLLOWER_BYTES and place.isprintable():
        return place
    digest = f"~{hashlib.sha256(whole).hexdigest()[:8]}"
    shown = "".join(char for char in place if char.isprintable()).encode()
    return shown[: _MOST_FOLLOWER_BYTES - len(digest)].decode(errors="ignore") + digest
