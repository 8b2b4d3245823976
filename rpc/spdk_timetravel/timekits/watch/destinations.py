# SPDX-License-Identifier: BSD-3-Clause
"""The places to which messages go."""

import json
import os
import subprocess
import sys
from typing import Protocol

from ..errors import Failure
from .messages import Message
from .settings import Settings

_COMMAND_SEC = 60
_VARIABLES = ("kind", "severity", "time", "host", "title", "text", "volume", "group", "clean")


class Destination(Protocol):
    # For logs and metrics.
    name: str
    # What makes it the same one after a restart. It may be a secret.
    identity: str

    def send(self, message: Message) -> None:
        """Raises a Failure, with no secret in it, unless the message was taken."""


class Output:
    """The watcher's own standard output, which is the journal under systemd."""

    name = identity = "output"

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json

    def send(self, message: Message) -> None:
        text = f"{message.title}\n{message.text}".replace("\n", "\n  ")
        sys.stdout.write(f"{json.dumps(message.as_json()) if self._as_json else text}\n")
        sys.stdout.flush()


class Command:
    """Nothing of a message is put into the command's own text, so the shell never parses it."""

    def __init__(self, command: str, number: int) -> None:
        self.name = f"command-{number}"
        self.identity = f"run {command}"
        self._command = command

    def send(self, message: Message) -> None:
        fields = message.as_json()
        done = subprocess.run(
            # timeout ends the command's children too, even if the watcher has gone by then.
            ["timeout", "--signal=KILL", str(_COMMAND_SEC), "sh", "-c", self._command],
            input=f"{json.dumps(fields)}\n".encode(),
            stdout=sys.stderr,
            env=os.environ | {f"TT_{name.upper()}": fields.get(name, "") for name in _VARIABLES},
            check=False,
        )
        if done.returncode < 0:
            raise Failure(f"it was killed, as it is after {_COMMAND_SEC} s")
        if done.returncode:
            raise Failure(f"it exited with {done.returncode}")


def chosen(settings: Settings) -> list[Destination]:
    """One that is given twice counts once."""
    found: list[Destination] = []
    if settings.notify:
        # Imported here, since Apprise is slow to load, and commands do without it.
        from .services import Service

        urls = {given.text: given for given in settings.notify}
        found += (Service(given, number) for number, given in enumerate(urls.values(), 1))
    for given in settings.run:
        if not given.text.strip():
            raise Failure(f"{given.origin}: the command is empty")
    commands = dict.fromkeys(given.text for given in settings.run)
    return [*found, *(Command(text, number) for number, text in enumerate(commands, 1))]


def attempt(destination: Destination, message: Message) -> str | None:
    """Returns why the message was not delivered, or None if it was."""
    try:
        destination.send(message)
    except Failure as failure:
        return str(failure)
    except Exception as error:
        # Whatever a library raises must not end the deliveries. Its text might hold the URL.
        return getattr(error, "strerror", None) or type(error).__name__
    return None
