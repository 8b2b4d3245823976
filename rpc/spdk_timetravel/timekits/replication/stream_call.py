# SPDX-License-Identifier: BSD-3-Clause
"""Runs tt_send or tt_receive, whose stream passes through a socket beside the call."""

import os
import select
import socket
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .. import interrupts
from ..client import Client, Json
from ..scratch import PREFIX

_POLL_SEC = 0.05
_BUFFER_BYTES = 1 << 20
# Leaves room for the private folder and the socket, in the 107 bytes of an address.
_LONGEST_FOLDER = 80


def call(client: Client, method: str, params: Json, move: Callable[[int], None]) -> Json:
    """`move` gets the socket's descriptor, and what it raises goes before the target's error."""
    from concurrent.futures import ThreadPoolExecutor

    interrupts.check()
    own = client.twin()
    try:
        with ThreadPoolExecutor(1) as thread:
            with _listener(Path(client.socket_path)) as listener:
                pipe = listener.getsockname()
                answer = thread.submit(own.call_despite_interrupts, method, pipe=pipe, **params)
                while not (select.select([listener], [], [], _POLL_SEC)[0] or answer.done()):
                    interrupts.check()
                # A short stream may be waiting whole in the socket when the answer comes.
                is_connected = select.select([listener], [], [], 0)[0]
                connection = listener.accept()[0] if is_connected else None
            if connection is not None:
                # Closing it ends the call, and only then may a clean-up begin.
                with connection:
                    connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
                    move(connection.fileno())
            result: Json = answer.result()
            return result
    finally:
        own.close()


@contextmanager
def _listener(rpc_socket: Path) -> Iterator[socket.socket]:
    """Beside the RPC socket if possible, since both sides can reach that folder."""
    beside = rpc_socket.parent
    fits = os.access(beside, os.W_OK) and len(bytes(beside)) <= _LONGEST_FOLDER
    with (
        tempfile.TemporaryDirectory(prefix=PREFIX, dir=beside if fits else None) as folder,
        socket.socket(socket.AF_UNIX) as listener,
    ):
        listener.bind(f"{folder}/pipe")
        listener.listen(1)
        if os.geteuid() == 0 and rpc_socket.exists():
            # The target may run as another user.
            for path in (f"{folder}/pipe", folder):
                os.chown(path, rpc_socket.stat().st_uid, -1)
        yield listener
