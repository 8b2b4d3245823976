# SPDX-License-Identifier: BSD-3-Clause
"""Protect a libvirt guest with all its disks: attach, snapshot, recover, restore, drill

examples:
  timekits vm attach web-vm web
  timekits vm recover web-vm
"""

import argparse

from ...plugin import accept_ages
from .. import cli, display, options
from ..client import Client
from ..vm import attach, drill, recover, restore, snapshot
from ..vm.hypervisor import Hypervisor

_ACTIONS = (attach, snapshot, recover, restore, drill)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _add_connect(parser)
    parser.set_defaults(connect=None)
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in _ACTIONS:
        summary, _, details = (module.__doc__ or "").partition("\n")
        subparser = subparsers.add_parser(
            module.__name__.rpartition(".")[2],
            help=summary,
            description=f"{summary}.\n{details}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        subparser.add_argument("domain", help="libvirt's name for the guest, or its UUID")
        module.add_arguments(subparser)
        _add_connect(subparser)
        cli.add_common_options(subparser)
        accept_ages(subparser)
        subparser.epilog = options.notes(subparser)
        subparser.set_defaults(act=module.run)


def run(client: Client, args: argparse.Namespace) -> display.Report:
    report: display.Report = args.act(client, Hypervisor(args.connect).domain(args.domain), args)
    return report


def _add_connect(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-c",
        "--connect",
        default=argparse.SUPPRESS,
        metavar="URI",
        help="which libvirt, such as qemu:///system (default: the one that virsh takes)",
    )
