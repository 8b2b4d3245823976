# SPDX-License-Identifier: BSD-3-Clause
"""The command line: picks a subcommand, and prints its report or its error."""

import argparse
import importlib
import json
import os
import pkgutil
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from ..plugin import accept_ages
from . import commands, options, statement
from .display import printable, tell
from .errors import Failure
from .interrupts import Interrupted


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(printable(message))


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="timekits", description="Look after time-travel volumes.")
    _add_common_options(parser)
    parser.set_defaults(socket=options.SPDK_SOCKET, json=False)
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for found in pkgutil.iter_modules(commands.__path__):
        module = importlib.import_module(f"{commands.__name__}.{found.name}")
        summary, _, details = (module.__doc__ or "").partition("\n")
        subparser = subparsers.add_parser(
            found.name.removesuffix("_"),
            help=summary,
            description=f"{summary}.\n{details}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        module.add_arguments(subparser)
        _add_common_options(subparser)
        accept_ages(subparser)
        subparser.epilog = options.notes(subparser)
        subparser.set_defaults(run=module.run, offline=hasattr(module, "OFFLINE"))
    return parser


def _add_common_options(parser: argparse.ArgumentParser) -> None:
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
    args = make_parser().parse_args(words)
    try:
        if args.offline:
            report = args.run(args)
        else:
            report = args.run(
                statement.StatingClient(os.path.abspath(args.socket), args, words), args
            )
        lines = [json.dumps(report.data, indent=2)] if args.json else map(printable, report.lines)
        sys.stdout.writelines(f"{line}\n" for line in lines)
        sys.stdout.flush()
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
