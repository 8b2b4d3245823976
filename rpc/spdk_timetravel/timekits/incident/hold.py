# SPDX-License-Identifier: BSD-3-Clause
"""Stops expiry while a recovery is decided."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from ..client import Client
from ..display import tell, warn
from ..errors import Failure
from ..options import command_line
from ..scratch import Scratch, is_abandoned


@contextmanager
def holding(
    client: Client, scratch: Scratch, volume: str, args: argparse.Namespace
) -> Iterator[str | None]:
    """Yields the tag. A hold fills the store in the end, so only --keep-hold leaves one behind."""
    if args.dry_run and not args.keep_hold:
        # Nothing waits for a decision, and the views that it reads keep their own points.
        yield None
        return
    # The tag of a hold that is meant to stay must not look like a killed run's.
    tag = f"recover-{datetime.now():%Y%m%d-%H%M%S}" if args.keep_hold else scratch.new_name("hold")
    release = command_line(args, "rpc.py", "tt_release", volume, tag)
    client.call("tt_hold", name=volume, tag=tag)
    try:
        for abandoned in filter(is_abandoned, client.stats(volume)["holds"]):
            client.call("tt_release", name=volume, tag=abandoned)
        yield tag
    finally:
        if args.keep_hold:
            tell(f"nothing expires, and the store can fill up, until you run: {release}")
        else:
            try:
                client.call_despite_interrupts("tt_release", name=volume, tag=tag)
            except Failure as failure:
                # This must hide neither the undo point nor an error.
                warn(f"the hold could not be released: {failure}. Run: {release}")
