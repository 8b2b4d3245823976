# SPDX-License-Identifier: BSD-3-Clause
"""A destination that is another target: timekits receive runs beside it, by ssh or on this host."""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from typing import IO

from .. import display
from ..client import Json
from ..errors import Failure, Refusal, Unreachable
from ..groups import Subject
from ..setup import arguments
from . import descriptors
from .destination import Produce, follower_name
from .dialogue import GREETING, MOST_ANSWER_BYTES
from .sending import TOKEN_PREFIX
from .settings import Settings

# Neither a user nor a host can pass for an option, or mean anything to a ProxyCommand's shell.
_SSH_URL = re.compile(
    r"""ssh://(?:(?P<user>\w[\w.-]*)@)?
    (?:(?P<host>\w[\w.-]*) | \[(?P<address>[0-9A-Fa-f:.]+)\])
    (?::(?P<port>[1-9]\d{0,4}))? (?:/(?P<name>[^/]*))?""",
    re.VERBOSE | re.ASCII,
)
_SSH_OPTIONS = (
    *("BatchMode=yes", "ConnectTimeout=20", "ServerAliveInterval=10", "ServerAliveCountMax=3"),
    # The other host is trusted with the stream, and with nothing else.
    *("ForwardAgent=no", "ForwardX11=no", "ClearAllForwardings=yes", "RequestTTY=no"),
)
_RUN_TIMEKITS = "import sys; from spdk_timetravel.timekits.cli import main; sys.exit(main())"
# Those of a wrong command line, and of a shell that cannot run the program.
_LASTING_EXIT_CODES = (2, 126, 127)
_EXIT_PATIENCE_SEC = 5
_MOST_LINE_BYTES = 4096


def open_peer(url: str, subject: Subject, args: argparse.Namespace) -> "Peer":
    settings = Settings.of(args)
    options = replace(settings, fail_back=True).as_words()
    if url.startswith("unix:"):
        if url == "unix:":
            raise Failure("unix: needs the other target's RPC socket, as in unix:/run/other.sock")
        path, name = os.path.abspath(url.removeprefix("unix:")), args.as_name or subject.name
        program = [sys.executable, "-P", "-c", _RUN_TIMEKITS, f"--socket={path}"]
        command = [*program, "receive", *options, "--", name]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        return Peer(f"{name} at unix:{path}", command, environment)

    parts = _SSH_URL.fullmatch(url)
    if not parts or int(parts["port"] or 0) > 65535:
        # It is not repeated, as it may have a password in it.
        raise Failure("the destination is not of the form ssh://[USER@]HOST[:PORT][/NAME]")
    if parts["name"] and args.as_name not in (None, parts["name"]):
        raise Failure("the destination and --as give different names. Leave one out")
    name = arguments.checked(parts["name"] or args.as_name or subject.name)
    command = ["ssh", *(f"-o{option}" for option in _SSH_OPTIONS)]
    for option, value in {"-F": args.ssh_config, "-l": parts["user"], "-p": parts["port"]}.items():
        command += [option, value] if value else []
    remote = shlex.join(["timekits", "receive", name, *options])
    command += ["--", parts["host"] or parts["address"], remote]
    place = f"ssh://{url.removeprefix('ssh://').partition('/')[0]}/{name}"
    return Peer(place, command, has_options=settings != Settings())


class Peer:
    interval_sec = 0.25
    heartbeat_sec = 10.0
    max_mib: int | None = 256

    def __init__(
        self,
        place: str,
        command: list[str],
        environment: dict[str, str] | None = None,
        *,
        has_options: bool = False,
    ) -> None:
        self.follower = follower_name(place)
        self._command = command
        self._environment = environment
        self._has_options = has_options
        self._link: _Link | None = None
        self._token: str | None = None

    def token(self) -> str | None:
        if self._link is None:
            self._link = _Link(self._command, self._environment)
            self._link.write(GREETING)
            answer = self._link.answer()
            self._token = answer["token"]
            if answer.get("forced") and self._has_options:
                self._has_options = False
                display.warn("the key has a forced command, whose options hold in place of these")
        return self._token

    def start(self) -> str | None:
        return None

    def take(self, produce: Produce) -> Json:
        assert self._link is not None
        result = produce(self._link.write)
        self._token = self._link.answer()["token"]
        return result

    def close(self) -> None:
        link, self._link = self._link, None
        if link is not None:
            link.close()


class _Link:
    """One run of timekits receive. What it says is not trusted."""

    def __init__(self, command: list[str], environment: dict[str, str] | None) -> None:
        pipe = subprocess.PIPE
        # In a session of its own, Ctrl-C reaches it only as the end of its input.
        self._process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment, start_new_session=True
        )
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout
        self._write = descriptors.writer(self._input.fileno())
        self._read = descriptors.reader(self._output.fileno())
        self._relay = threading.Thread(target=self._tell, args=[self._process.stderr], daemon=True)
        self._relay.start()

    def write(self, data: bytes) -> None:
        try:
            self._write(data)
        except ConnectionError:
            self.answer()
            raise Unreachable("the destination has hung up") from None

    def answer(self) -> Json:
        line = b""
        while b"\n" not in line and len(line) < MOST_ANSWER_BYTES:
            if not (part := self._read(MOST_ANSWER_BYTES)):
                raise self._why_gone()
            line += part
        with suppress(ValueError, RecursionError):
            match json.loads(line):
                case {"error": str(error), "code": int(code)}:
                    raise Refusal(code, f"at the destination: {error}")
                case {"token": str(token)} as answer if token.startswith(TOKEN_PREFIX):
                    return dict(answer)
                case {"token": None} as answer:
                    return dict(answer)
        raise Failure(
            f"the destination answered {line[:60]!r}, which is not what timekits receive says. "
            "See that the key runs that command, and that logging in prints nothing"
        )

    def close(self) -> int:
        self._input.close()
        try:
            self._process.wait(_EXIT_PATIENCE_SEC)
        except subprocess.TimeoutExpired:
            self._process.kill()
        self._output.close()
        self._relay.join(1)
        return self._process.wait()

    def _why_gone(self) -> Failure:
        code = self.close()
        if code in _LASTING_EXIT_CODES:
            return Failure(f"the destination cannot run timekits receive: its exit code is {code}")
        return Unreachable(f"the connection to the destination ended, with exit code {code}")

    @staticmethod
    def _tell(errors: IO[bytes]) -> None:
        with errors:
            while line := errors.readline(_MOST_LINE_BYTES):
                text = line.decode(errors="replace").strip().removeprefix("timekits: ")
                display.tell(f"at the destination: {text}")
