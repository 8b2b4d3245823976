# SPDX-License-Identifier: BSD-3-Clause
"""The receiving side of timekits replicate, and the words that both sides use.

The sender begins with GREETING, by which receive tells it from a plain stream, and then sends one
stream after another. The greeting and each stream get an answer, which is a line of JSON: the
`token`, or an `error` with its `code`. Nothing follows an error.
"""

import errno
import json

from ..client import Json
from ..errors import Failure, Refusal, Unreachable
from .chunks import Input, Write
from .receiving import Demoted, Receiver
from .sending import warn_of_losses
from .settings import is_forced_command

GREETING = b"TTFOLLOW1\n"
MOST_ANSWER_BYTES = 64 << 10


def serve(receiver: Receiver, source: Input, write: Write) -> bool:
    """Follows the greeting. Returns false after an error, which only the sender is told."""

    def answer(fields: Json) -> None:
        write(json.dumps(fields).encode() + b"\n")

    try:
        answer({"token": receiver.token(), "forced": is_forced_command()})
        while not source.is_at_end():
            result = receiver.receive(source, stop_if_demoted=True)
            # The sender has told of the gaps and lost pages.
            warn_of_losses(result | {"gaps": 0, "lost_pages": 0})
            answer({"token": result["token"]})
    except Demoted:
        answer({"error": "it has become a replica, and needs less", "code": -errno.ENOLINK})
    except Failure as failure:
        code = -errno.ECONNREFUSED if isinstance(failure, Unreachable) else -errno.EINVAL
        code = failure.code if isinstance(failure, Refusal) else code
        answer({"error": str(failure), "code": code})
    else:
        return True
    return False
