# SPDX-License-Identifier: BSD-3-Clause
"""List, verify or prune an archive in S3 or a folder

timekits replicate writes an archive, and timekits fetch reads it back. These
commands need no target.

examples:
  timekits archive list s3://backups/web
  timekits archive verify s3://backups/web --identity key.txt
  timekits archive prune s3://backups/web --keep 90d
"""

import argparse

from ...commands.params import DURATION
from .. import cli, display, options
from ..archive import settings
from ..setup import arguments

OFFLINE = True

_ACTIONS = {
    "list": """Show an archive's generations, and the points that each has

It reads only a few headers, and needs no key. To read everything, use verify.
""",
    "verify": """Read every object of an archive, and check it

Without the key it checks that none is missing, cut, altered or out of place.
With the key it also decrypts and unpacks each. It exits with 1 after damage.
""",
    "prune": """Delete the generations whose points are all older than --keep

It first reads and checks a later generation, so it never deletes the last
sound one. A locked generation stays. The snapshots in a generation go with it.
""",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, text in _ACTIONS.items():
        summary, _, details = text.partition("\n")
        subparser = subparsers.add_parser(
            name,
            help=summary,
            description=f"{summary}.\n{details}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        settings.add_source(subparser)
        if name == "verify":
            settings.add_reading(subparser)
        elif name == "prune":
            _add_pruning(subparser)
        cli.add_common_options(subparser)
        subparser.epilog = options.notes(subparser)
        subparser.set_defaults(action=name)


def run(args: argparse.Namespace) -> display.Report:
    # Imported here, so that other commands start sooner.
    from ..archive import listing, pruning, verifying

    return {"list": listing.run, "verify": verifying.run, "prune": pruning.run}[args.action](args)


def _add_pruning(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--keep", required=True, **arguments.value(DURATION), help="keep every point this recent"
    )
    settings.add_identity(parser)
    parser.add_argument("-n", "--dry-run", action="store_true", help="only say what would go")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask")
