# SPDX-License-Identifier: BSD-3-Clause
"""Calls that reach the target together, so that each starts before the one before it has ended."""

import json
import select
import socket
from typing import Any

from spdk_timetravel.target import Target

Call = tuple[str, dict[str, object]]
Reply = dict[str, Any]


class Pipeline:
    """Sends the calls at once, on a connection of its own."""

    def __init__(self, target: Target, *calls: Call) -> None:
        requests = [
            json.dumps({"jsonrpc": "2.0", "id": index, "method": method, "params": params})
            for index, (method, params) in enumerate(calls)
        ]
        self._count = len(calls)
        self._replies: dict[int, Reply] = {}
        self._connection = socket.socket(socket.AF_UNIX)
        self._connection.settimeout(60)
        self._connection.connect(str(target.socket_path))
        self._connection.sendall("".join(requests).encode())
        self._reader = self._connection.makefile("rb")

    def has_news(self) -> bool:
        return bool(select.select([self._connection], [], [], 0)[0])

    def reply(self, index: int) -> Reply:
        """Empty if the target hung up first."""
        while index not in self._replies:
            line = self._reader.readline()
            if not line.endswith(b"\n"):
                return {}
            reply = json.loads(line)
            self._replies[reply["id"]] = reply
        return self._replies[index]

    def finish(self) -> list[Reply]:
        """Returns the replies in the order of the calls."""
        try:
            return [self.reply(index) for index in range(self._count)]
        finally:
            self.leave()

    def leave(self) -> None:
        self._reader.close()
        self._connection.close()


def together(target: Target, *calls: Call) -> list[Reply]:
    return Pipeline(target, *calls).finish()
