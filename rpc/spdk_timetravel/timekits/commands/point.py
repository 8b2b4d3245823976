# SPDX-License-Identifier: BSD-3-Clause
"""Print a point in the strict form that the RPCs take

It needs no target. Use it to see how a time is read, or in a program that
sends JSON-RPC itself.

example:
  timekits point 'yesterday 9pm'
"""

import argparse

from ...commands import POINT
from ...points import parse_point
from .. import display
from ..errors import Failure

OFFLINE = True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("point", metavar=POINT.metavar, help="the point, as you would type it")


def run(args: argparse.Namespace) -> display.Report:
    """tt_check runs this, and takes the last line as the point or as the reason."""
    try:
        point = parse_point(args.point)
    except ValueError as error:
        raise Failure(str(error)) from None
    return display.Report({"point": point}, [point])
