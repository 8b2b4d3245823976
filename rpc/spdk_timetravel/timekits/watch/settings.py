# SPDX-License-Identifier: BSD-3-Clause
"""The settings, from the command line and from a file. No error repeats a URL or a command."""

import argparse
import ipaddress
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from ...plugin import parse_argument
from ...quantities import match_duration
from ..display import warn
from ..errors import Failure

LOOPBACK = "127.0.0.1"
PORT = 9420
_DAY = 86400


@dataclass(frozen=True)
class Given:
    """A URL or a command, and how to refer to it without showing it."""

    text: str = field(repr=False)
    origin: str


@dataclass
class Settings:
    notify: list[Given] = field(default_factory=list)
    run: list[Given] = field(default_factory=list)
    # Empty if /metrics is off.
    listen: tuple[str, int] | tuple[()] = (LOOPBACK, PORT)
    interval: float = 5
    down_after: float = 30


def _address(text: str) -> tuple[str, int] | tuple[()]:
    if text == "off":
        return ()
    host, _, port = text.rpartition(":")
    try:
        address = ipaddress.ip_address(host.strip("[]") or LOOPBACK)
        if 0 <= int(port) < 1 << 16:
            return str(address), int(port)
    except ValueError:
        pass
    raise ValueError(f"give a port, an IP address and a port such as {LOOPBACK}:{PORT}, or off")


def _period(text: str) -> float:
    seconds = match_duration(text) or match_duration(f"{text}s")
    if not seconds or not 0.01 <= float(seconds) <= _DAY:
        raise ValueError("give a duration from 10ms to 1d, such as 5s or 2min")
    return float(seconds)


_LISTS = ("notify", "run")
_VALUES: dict[str, tuple[Callable[[str], Any], str, str]] = {
    "listen": (_address, "[IP:]PORT", f"where to serve /metrics, or off ({LOOPBACK}:{PORT})"),
    "interval": (_period, "TIME", f"how often to ask the target ({Settings.interval}s)"),
    "down-after": (
        _period,
        "TIME",
        f"how long it, a store or an export may be down ({Settings.down_after}s)",
    ),
}


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config",
        type=Path,
        metavar="FILE",
        help="read the next five options from lines such as 'notify = URL'",
    )
    parser.add_argument(
        "--notify",
        action="append",
        metavar="URL",
        help="send to this Apprise URL. Other users can see it here, but not in --config",
    )
    parser.add_argument(
        "--run",
        action="append",
        dest="commands",
        metavar="COMMAND",
        help="run this with sh for each message, which it gets as JSON on standard input",
    )
    for name, (parse, metavar, text) in _VALUES.items():
        parser.add_argument(
            f"--{name}", type=partial(parse_argument, parse), metavar=metavar, help=text
        )


def gather(args: argparse.Namespace) -> Settings:
    """The command line adds to the file's destinations, and overrides its other settings."""
    settings = _read(args.config) if args.config else Settings()
    for name, texts in zip(_LISTS, (args.notify, args.commands), strict=True):
        for number, text in enumerate(texts or (), 1):
            getattr(settings, name).append(Given(text, f"--{name} number {number}"))
    for name in _VALUES:
        if (value := getattr(args, name.replace("-", "_"))) is not None:
            setattr(settings, name.replace("-", "_"), value)
    return settings


def _read(path: Path) -> Settings:
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError:
        raise Failure(f"{path} is not text in UTF-8") from None
    settings = Settings()
    for number, line in enumerate(lines, 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        origin = f"{path}, line {number}"
        name, _, value = (part.strip() for part in line.partition("="))
        if not value or "\0" in value or name not in (*_LISTS, *_VALUES):
            names = ", ".join((*_LISTS, *_VALUES))
            raise Failure(f"{origin}: write NAME = VALUE, where NAME is one of {names}")
        if name in _LISTS:
            getattr(settings, name).append(Given(value, origin))
            continue
        try:
            setattr(settings, name.replace("-", "_"), _VALUES[name][0](value))
        except ValueError as error:
            raise Failure(f"{origin}: for {name}, {error}") from None
    if settings.notify and os.stat(path).st_mode & 0o004:
        warn(f"every user can read the URLs in {path}. Run chmod 600 on it")
    return settings
