# SPDX-License-Identifier: BSD-3-Clause
"""Adds the table of commands to SPDK's rpc.py."""

from __future__ import annotations

import argparse
import json
import os
import re
import shlex
import sys
import textwrap
from collections.abc import Callable
from functools import partial
from typing import Any

from .commands import COMMANDS, DURATION, MIB, PAGING, POINT, STATEMENTS, Command, Param, Switch
from .paging import print_list
from .programs import RPC
from .typos import suggest_commands

# rpc.py keeps its own options in the same namespace, and one of them is also called dry_run.
_DEST_PREFIX = "tt_"
# SPDK's client cannot be told to wait for ever.
_SLOW_TIMEOUT_SEC = 7 * 86400.0

# SPDK's own commands send these as false when their option is not given.
_SENT_ONLY_IF_GIVEN = {
    # Setting any other NVMe option would turn off the flushes that tt_tgt turns on, and that a
    # store needs to survive a power cut.
    "bdev_nvme_set_options": "enable_flush",
    # The client may be newer than the target, and SPDK 26.01 refuses a call that has one of these.
    "bdev_nvme_attach_controller": "disable_sq_flow_control",
    "bdev_raid_delete": "clear_sb",
    "framework_get_config": "with_batches",
    "save_config": "with_batches",
    "save_subsystem_config": "with_batches",
}

VALUE_HELP = {
    POINT: """\
A POINT is one of:
  now
  -10m, 3d, '1 hour ago'                 an age
  '2026-12-25 10:00', 'yesterday 9pm'    local time; 10:00 alone is today
  2026-12-25T09:00:00Z                   a time with UTC or an offset
  seq:N, snap:NAME                       a sequence number or a snapshot
  origin:N                               on a replica: its source's seq:N""",
    DURATION: "A DURATION is a number of seconds, or has units: 90s, 10min, 1h30m, 3d, 2w.",
    MIB: "A SIZE is a number of MiB, or has a unit: 512M, 20GiB, 1.5TiB (powers of 1024).",
}


def spdk_rpc_plugin_initialize(subparsers: argparse._SubParsersAction[Any]) -> None:
    """The entry point that rpc.py calls for --plugin."""
    for command in COMMANDS:
        _add_command(subparsers, command)

    for method, name in _SENT_ONLY_IF_GIVEN.items():
        parser = subparsers.choices.get(method)
        if parser and parser.get_default(name) is not None:
            parser.set_defaults(**{name: None})
    suggest_commands(subparsers)


def _add_command(subparsers: argparse._SubParsersAction[Any], command: Command) -> None:
    params = command.params + (PAGING if command.paged else ()) + STATEMENTS
    kinds = {param.kind for param in params}
    notes = [text for kind, text in VALUE_HELP.items() if kind in kinds]
    parser = subparsers.add_parser(
        command.method,
        prog=f"{RPC} {command.method}",
        help=command.help,
        description=textwrap.fill(f"{command.help}. {command.details}", 79),
        epilog="\n\n".join([*notes, f"example:\n  {RPC} {command.method} {command.example}"]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    accept_ages(parser)
    for param in params:
        _add_param(parser, param)
    parser.set_defaults(func=partial(_run, command, params))


def accept_ages(parser: argparse.ArgumentParser) -> None:
    # argparse takes whatever starts with a dash for an option, unless it matches this pattern.
    # There is no public way to let an age such as -10m through.
    parser._negative_number_matcher = re.compile(r"-\.?\d")


def _add_param(parser: argparse.ArgumentParser, param: Param) -> None:
    dest = _DEST_PREFIX + param.name
    settings: dict[str, Any] = {"help": param.help.replace("%", "%%"), "default": None}
    if param.kind is Switch.FLAG:
        settings["action"] = "store_true"
    elif param.kind is Switch.ON_OFF:
        settings["action"] = argparse.BooleanOptionalAction
    else:
        settings["type"] = partial(parse_argument, param.kind.parse)
        settings["metavar"] = param.name if param.positional else param.kind.metavar
        settings["action"] = "extend" if param.kind.is_list else "store"

    if param.positional:
        parser.add_argument(dest, **settings)
    else:
        options = filter(None, [param.short, "--" + param.name.replace("_", "-")])
        parser.add_argument(*options, dest=dest, required=param.required, **settings)


def parse_argument(parse: Callable[[str], object], text: str) -> object:
    try:
        return parse(text)
    except ValueError as error:
        # argparse shows the message of this type of error only.
        raise argparse.ArgumentTypeError(str(error)) from None


def stated_in_environment() -> dict[str, str]:
    stated = {param.name: os.environ.get(f"TT_{param.name.upper()}") for param in STATEMENTS}
    return {name: text for name, text in stated.items() if text}


def _run(command: Command, params: tuple[Param, ...], args: argparse.Namespace) -> None:
    values = {param.name: getattr(args, _DEST_PREFIX + param.name) for param in params}
    given = {name: value for name, value in values.items() if value is not None}
    given = stated_in_environment() | given
    call = partial(_call, command, args)
    if command.paged:
        print_list(call, given)
    else:
        result = call(given)
        _print_result(result)
        if command.remarks and isinstance(result, dict):
            for line in command.remarks(args.client.call, given, result):
                print(line, file=sys.stderr)


def _call(command: Command, args: argparse.Namespace, params: dict[str, Any]) -> Any:
    client = args.client
    # Commands read from standard input share one client, so its timeout is put back.
    usual_timeout = getattr(client, "timeout", None)
    if command.slow and args.timeout is None:
        client.timeout = _SLOW_TIMEOUT_SEC
    try:
        return client.call(command.method, params)
    finally:
        client.timeout = usual_timeout


def _print_result(result: object) -> None:
    """As SPDK's commands do: names bare, nothing for a plain success, and the rest as JSON."""
    if isinstance(result, str):
        print(result)
    elif isinstance(result, list):
        print(shlex.join(result))
    elif isinstance(result, dict):
        print(json.dumps(result, indent=2))
