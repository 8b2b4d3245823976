# SPDX-License-Identifier: BSD-3-Clause
"""Stands between one RPC client and its target, so that a test can act at an exact call."""

import select
import socket
import threading
from collections.abc import Callable
from contextlib import suppress

from spdk_timetravel.target import Target


class Relay:
    """Give `path` to the client, and then call run_until()."""

    def __init__(self, target: Target) -> None:
        self.requests = bytearray()
        self.reply_bytes = 0
        self.path = target.socket_path.with_name("relay.sock")
        self.path.unlink(missing_ok=True)
        self._listener = socket.create_server(str(self.path), family=socket.AF_UNIX)
        self._listener.settimeout(60)
        self._target = socket.socket(socket.AF_UNIX)
        self._target.connect(str(target.socket_path))

    def run_until(self, condition: Callable[[], object]) -> None:
        """From then on the client gets no further reply, until resume()."""
        with self._listener:
            self._client, _ = self._listener.accept()
        while not condition():
            assert self._pass_on(timeout=60), f"it ended or hung after {self.requests[-500:]!r}"

    def resume(self) -> None:
        def run() -> None:
            with self._client, self._target, suppress(ConnectionError):
                while self._pass_on(timeout=None):
                    pass

        threading.Thread(target=run, daemon=True).start()

    def _pass_on(self, timeout: float | None) -> bool:
        ready = select.select([self._client, self._target], [], [], timeout)[0]
        if not ready or not (data := ready[0].recv(1 << 16)):
            return False
        if ready[0] is self._client:
            self.requests += data
            self._target.sendall(data)
        else:
            self.reply_bytes += len(data)
            self._client.sendall(data)
        return True
