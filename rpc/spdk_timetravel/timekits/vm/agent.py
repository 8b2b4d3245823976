# SPDX-License-Identifier: BSD-3-Clause
"""Talks to the QEMU guest agent. It is the guest's, so each wait ends and each reply is checked."""

import base64
import json
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from .. import interrupts
from ..errors import Failure
from .hypervisor import Domain, LibvirtError

_T = TypeVar("_T")
_PING_SEC = 5
_REPLY_SEC = 60
_POLL_SEC = 0.05
# With libvirt 9.0, a message of 256 KiB got no answer. Smaller ones are as fast.
_PIECE = 48 << 10
_LONGEST_SHOWN = 500


@dataclass(frozen=True)
class Result:
    code: int
    output: str
    errors: str


def shortened(text: str) -> str:
    """For a guest's words within a message."""
    text = " ".join(text.split())
    return text[:_LONGEST_SHOWN] + "..." * (len(text) > _LONGEST_SHOWN)


def why_unusable(domain: Domain) -> str | None:
    """What libvirt knows without asking the agent."""
    if not domain.is_on():
        return f"{domain.name} is not running"
    if domain.is_paused():
        return f"{domain.name} is paused"
    if not domain.present_definition().has_agent_channel:
        return (
            f"{domain.name} has no channel for a guest agent. timekits vm attach adds one, "
            "for its next start"
        )
    return None


def explain(error: LibvirtError, domain: Domain) -> str:
    reason = shortened(error.reason)
    if error.is_kind("AGENT_UNRESPONSIVE"):
        return (
            f"no guest agent answers in {domain.name} ({reason}). "
            "The guest must be running qemu-guest-agent"
        )
    if is_disabled(error):
        return f"the guest agent is set to refuse that, or the guest is already frozen ({reason})"
    return f"the guest agent of {domain.name} failed: {reason}"


def is_disabled(error: LibvirtError) -> bool:
    return "has been disabled" in error.reason


class Agent:
    def __init__(self, domain: Domain) -> None:
        self._domain = domain

    def ping(self) -> None:
        if reason := why_unusable(self._domain):
            raise Failure(reason)
        self._ask("guest-ping", {}, _PING_SEC)

    def shell(
        self, script: str, *words: str, timeout_sec: float = _REPLY_SEC, stoppable: bool = False
    ) -> Result:
        """The words are $1, $2 and so on, so the shell never reads them as commands."""
        request = {"path": "/bin/sh", "arg": ["-c", script, "sh", *words], "capture-output": True}
        pid = _field(self._ask("guest-exec", request), "pid", int)
        deadline = time.monotonic() + timeout_sec
        while not _field(status := self._ask("guest-exec-status", {"pid": pid}), "exited", bool):
            if stoppable:
                interrupts.check()
            if time.monotonic() > deadline:
                raise Failure(f"a command in the guest did not end within {timeout_sec:.0f} s")
            time.sleep(_POLL_SEC)
        code = _field(status, "exitcode", int, 128 + _field(status, "signal", int, 0))
        return Result(code, _text(status, "out-data"), _text(status, "err-data"))

    def write(self, path: str, parts: Iterable[tuple[int, bytes]]) -> None:
        """Makes a file from parts, each with its offset. The gaps become holes."""
        file = {"handle": _checked(self._ask("guest-file-open", {"path": path, "mode": "w"}), int)}
        position = 0
        try:
            for offset, data in parts:
                if offset != position:
                    self._ask("guest-file-seek", file | {"offset": offset, "whence": "set"})
                for start in range(0, len(data), _PIECE):
                    interrupts.check()
                    self._append(file, data[start : start + _PIECE])
                position = offset + len(data)
        except BaseException:
            with suppress(Failure):
                self._ask("guest-file-close", file, _PING_SEC)
            raise
        self._ask("guest-file-close", file)

    def _append(self, file: Mapping[str, object], piece: bytes) -> None:
        reply = self._ask("guest-file-write", {**file, "buf-b64": base64.b64encode(piece).decode()})
        if _field(reply, "count", int) != len(piece):
            raise Failure("the guest took only part of the file. Its disk may be full")

    def _ask(
        self, command: str, arguments: Mapping[str, object], timeout_sec: int = _REPLY_SEC
    ) -> object:
        request = json.dumps({"execute": command, "arguments": arguments})
        try:
            reply = json.loads(self._domain.ask_agent(request, timeout_sec))
        except LibvirtError as error:
            raise Failure(explain(error, self._domain)) from None
        except (ValueError, RecursionError):
            reply = None
        return _checked(reply, dict).get("return")


def _checked(value: object, kind: type[_T]) -> _T:
    if not isinstance(value, kind):
        raise Failure("the guest agent gave an answer that makes no sense")
    return value


def _field(reply: object, name: str, kind: type[_T], default: _T | None = None) -> _T:
    return _checked(_checked(reply, dict).get(name, default), kind)


def _text(reply: object, name: str) -> str:
    try:
        return base64.b64decode(_field(reply, name, str, "")).decode(errors="backslashreplace")
    except ValueError:
        raise Failure("the guest agent gave an answer that makes no sense") from None
