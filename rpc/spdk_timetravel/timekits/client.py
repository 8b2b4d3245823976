# SPDX-License-Identifier: BSD-3-Clause
"""Calls a target through SPDK's own client, with the target's messages as the errors."""

import copy
import json
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self

from ..paging import pages
from . import interrupts
from .errors import Failure, Refusal, Unreachable

Json = dict[str, Any]

_METHOD_NOT_FOUND = -32601
_CALLS_AHEAD = 2


class Client:
    def __init__(self, socket_path: str) -> None:
        # Imported here, so that the rest of the package can be used without SPDK on the path.
        from spdk.rpc.client import JSONRPCClient, JSONRPCException

        self._errors = (JSONRPCException, OSError, ValueError)
        self.socket_path = socket_path
        self._lost = True
        self._arrived: dict[int, Json] = {}
        try:
            self._connection = JSONRPCClient(socket_path)
        except JSONRPCException as error:
            cause = error.__context__
            reason = getattr(cause, "strerror", None) or "there is no such socket"
            raise Unreachable(
                f"cannot reach a target at {socket_path}: {reason}. Give its RPC socket with -s"
            ) from None
        self._replies = self._connection.sock.makefile("rb", buffering=1 << 18)
        self._lost = False

    def twin(self) -> Self:
        """The same, on a connection of its own, for another thread."""
        twin = copy.copy(self)
        Client.__init__(twin, self.socket_path)
        return twin

    def close(self) -> None:
        self._lost = True
        self._replies.close()
        self._connection.sock.close()

    def reconnect(self) -> None:
        """For a command that outlives a restart of the target."""
        self.close()
        Client.__init__(self, self.socket_path)

    def call(self, method: str, /, **params: object) -> Any:
        """Leaves out the parameters that are None. A deferred Ctrl-C takes effect here."""
        interrupts.check()
        return self.call_despite_interrupts(method, **params)

    def call_despite_interrupts(self, method: str, /, **params: object) -> Any:
        return self._result(method, self._send(method, params))

    def calls(self, method: str, each: Iterable[Json]) -> Iterator[Any]:
        """Keeps a few calls ahead, so that the target works while the caller does."""
        pending: deque[int] = deque()
        try:
            for params in each:
                interrupts.check()
                pending.append(self._send(method, params))
                if len(pending) > _CALLS_AHEAD:
                    yield self._result(method, pending.popleft())
            while pending:
                yield self._result(method, pending.popleft())
        finally:
            # Or a clean-up could overtake them.
            for number in pending:
                with suppress(Failure):
                    self._result(method, number)

    def pages(self, method: str, /, **params: object) -> Iterator[Json]:
        return pages(lambda page_params: self.call(method, **page_params), params)

    def entries(self, method: str, /, **params: object) -> Iterator[Json]:
        for page in self.pages(method, **params):
            yield from page["entries"]

    def stats(self, volume: str) -> Json:
        stats: Json = self.call("bdev_tt_get_stats", name=volume)
        return stats

    def _send(self, method: str, params: Json) -> int:
        given = {name: value for name, value in params.items() if value is not None}
        try:
            json.dumps(given, ensure_ascii=False).encode()
        except UnicodeEncodeError:
            # The target would hang up on the request.
            raise Failure("the target takes only names and paths that are valid UTF-8") from None
        with self._connected(method):
            # Not its call(), which buries the target's message in a dump of the request.
            return int(self._connection.send(method, given))

    def _result(self, method: str, number: int) -> Any:
        with self._connected(method):
            while number not in self._arrived:
                # Not its recv(), which parses a reply afresh after every 4 KiB. Each is one line.
                reply = json.loads(self._replies.readline())
                # The reply to a request that could not be parsed has no id.
                self._arrived[reply.get("id") or number] = reply
        reply = self._arrived.pop(number)
        if "error" not in reply:
            return reply["result"]
        if reply["error"]["code"] == _METHOD_NOT_FOUND:
            raise Failure(f"the target has no method {method}. It must be a tt_tgt of this version")
        raise Refusal(reply["error"]["code"], reply["error"]["message"])

    @contextmanager
    def _connected(self, method: str) -> Iterator[None]:
        if not self._lost:
            try:
                yield
                return
            except self._errors:
                self._lost = True
        raise Unreachable(f"the target did not answer {method}. See whether it is still running")
