# SPDX-License-Identifier: BSD-3-Clause
"""Answers the shell when Tab is pressed: commands, options, and the target's volumes."""

import argparse
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .paging import pages

# Where the parsers of timekits and of the plugin keep a volume's name.
_VOLUME_DESTS = ("volume", "tt_name", "tt_source")
_PATIENCE_SEC = 2.0


def is_asked_for() -> bool:
    return "_ARGCOMPLETE" in os.environ


def answer(parser: argparse.ArgumentParser) -> None:
    """Ends the process."""
    import argcomplete

    for each in parsers_in(parser):
        for action in each._actions:
            if action.dest in _VOLUME_DESTS:
                action.completer = _volumes  # type: ignore[attr-defined]
    argcomplete.autocomplete(parser, always_complete_options=False)


def parsers_in(parser: argparse.ArgumentParser) -> Iterator[argparse.ArgumentParser]:
    """The parser itself, and those of its commands and of theirs."""
    yield parser
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            # A command with an alias is there twice.
            for command in dict.fromkeys(action.choices.values()):
                yield from parsers_in(command)


def _volumes(parsed_args: argparse.Namespace, **_: Any) -> list[str]:
    from spdk.rpc.client import JSONRPCClient, JSONRPCException

    socket = getattr(parsed_args, "socket", None) or parsed_args.server_addr
    socket = os.path.expanduser(socket)
    try:
        # SPDK's client would take anything else for the name of a host.
        if not Path(socket).is_socket():
            return []
        client = JSONRPCClient(socket, timeout=_PATIENCE_SEC)
        listing = pages(lambda params: client.call("bdev_tt_list", params), {})
        names = [entry["name"] for page in listing for entry in page["entries"]]
    except (JSONRPCException, OSError):
        return []
    return [name for name in names if name.isprintable()]
