# SPDX-License-Identifier: BSD-3-Clause
"""The command line: picks a subcommand, and prints its report or its error."""

import argparse
import importlib
import json
import os
import pkgutil
import re
import signal
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any, NoReturn

from .. import completion, programs
from ..plugin import accept_ages
from ..typos import suggest_commands
from . import commands, options, statement
from .display import printable, tell
from .errors import Failure
from .interrupts import Interrupted
from .setup import service


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(printable(message))

    def add_subparsers(self, **settings: Any) -> Any:
        subparsers = super().add_subparsers(**settings)
        suggest_commands(subparsers)
        return subparsers


class _PrintVersion(argparse.Action):
    """argparse's own action would have the version looked up at every start."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        print(programs.version_line(parser.prog))
        parser.exit()


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="timekits", description="Look after time-travel volumes.")
    parser.add_argument(
        "--version", action=_PrintVersion, nargs=0, dest=argparse.SUPPRESS, help="print the version"
    )
    add_common_options(parser)
    parser.set_defaults(socket=options.SPDK_SOCKET, json=False, starts_service=False)
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for found in pkgutil.iter_modules(commands.__path__):
        module = importlib.import_module(f"{commands.__name__}.{found.name}")
        summary, _, details = _help_of(module).partition("\n")
        subparser = subparsers.add_parser(
            found.name.removesuffix("_"),
            help=summary,
            description=f"{summary}.\n{details}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        module.add_arguments(subparser)
        add_common_options(subparser)
        accept_ages(subparser)
        subparser.epilog = options.notes(subparser)
        subparser.set_defaults(run=module.run, offline=hasattr(module, "OFFLINE"))
    return parser


def _help_of(module: ModuleType) -> str:
    return re.sub(r"(scripts/)?rpc\.py", programs.RPC, module.__doc__ or "")


def add_common_options(parser: argparse.ArgumentParser) -> None:
    """They go before or after the command, so its parser must have no defaults to override with."""
    parser.add_argument(
        "-s",
        "--socket",
        default=argparse.SUPPRESS,
        help=f"the target's RPC socket (default: {options.SPDK_SOCKET})",
    )
    parser.add_argument(
        "--json", action="store_true", default=argparse.SUPPRESS, help="print the result as JSON"
    )
    statement.add_options(parser)


def main(arguments: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if arguments is None else arguments
    parser = make_parser()
    if completion.is_asked_for():
        completion.answer(parser)
    args = parser.parse_args(words)
    try:
        if args.offline:
            report = args.run(args)
        else:
            if args.starts_service:
                service.start_if_absent(args.socket)
            report = args.run(
                statement.StatingClient(os.path.abspath(args.socket), args, words), args
            )
        lines = [json.dumps(report.data, indent=2)] if args.json else map(printable, report.lines)
        output = sys.stderr if report.on_stderr else sys.stdout
        output.writelines(f"{line}\n" for line in lines)
        output.flush()
    except BrokenPipeError:
        # The reader, such as head, has seen enough. Python would complain again on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Failure as failure:
        tell(str(failure))
        return 1
    except OSError as error:
        tell(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        return 1
    except (Interrupted, KeyboardInterrupt) as interrupt:
        tell("interrupted")
        return 128 + (interrupt.number if isinstance(interrupt, Interrupted) else signal.SIGINT)
    return 0 if report.complete else 1
