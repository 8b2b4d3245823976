# SPDX-License-Identifier: BSD-3-Clause
"""The keys of encrypted volumes. They come from files or the terminal, since ps shows arguments."""

import getpass
import signal
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from ... import display
from ...errors import Failure
from ..problems import Unreadable

# cryptsetup's own limit.
_LARGEST_KEY_FILE = 8 << 20
_MOST_PROMPTS = 3


class Locked(Unreadable):
    """It is encrypted, and no key was given."""


class WrongKey(Locked):
    pass


class KeyFile:
    """It is read once, since it may be a pipe."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.keys = _readings(path)


class Keys:
    def __init__(self, files: Sequence[KeyFile] = (), *, may_ask: bool = False) -> None:
        self._known = [key for file in files for key in file.keys]
        self._may_ask = may_ask and not files and sys.stdin is not None and sys.stdin.isatty()

    def require(self, what: str) -> None:
        """Asks before the VM is started, so that nobody waits only to be refused."""
        if not (self._known or self._ask(what)):
            raise Locked("it is encrypted. Give its passphrase or key with --key-file")

    def to_try(self, what: str) -> Iterator[bytes]:
        yield from list(self._known)
        for _ in range(_MOST_PROMPTS - 1):
            if self._may_ask:
                display.tell(f"that does not unlock {what}")
            if not self._ask(what):
                return
            yield self._known[-1]
        self._may_ask = False

    def _ask(self, what: str) -> bool:
        if not self._may_ask:
            return False
        # Ctrl-C is otherwise put off, and would seem to be ignored.
        usual = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            typed = getpass.getpass(f"Passphrase for {display.printable(what)}, or Enter to skip: ")
        except EOFError:
            typed = ""
        finally:
            signal.signal(signal.SIGINT, usual)
        if typed:
            self._known.append(typed.encode(errors="surrogateescape"))
        else:
            self._may_ask = False
        return bool(typed)


def _readings(path: Path) -> list[bytes]:
    """A file of one line may be a passphrase as an editor saves it, or a key to take as it is."""
    with path.open("rb") as file:
        data = file.read(_LARGEST_KEY_FILE + 1)
    if not 0 < len(data) <= _LARGEST_KEY_FILE:
        raise Failure(f"the key file {path} is {'larger than 8 MiB' if data else 'empty'}")
    try:
        is_utf16 = data.startswith((b"\xff\xfe", b"\xfe\xff"))
        line = data.decode("utf-16" if is_utf16 else "utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        return [data]
    return list(dict.fromkeys([line.encode(), data])) if line and "\n" not in line else [data]
