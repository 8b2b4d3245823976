# SPDX-License-Identifier: BSD-3-Clause
"""timekits archive list, which reads only a few headers."""

import argparse

from .. import display
from . import reports
from .catalog import Catalog
from .storage import open_storage


def run(args: argparse.Namespace) -> display.Report:
    catalog = Catalog.existing(open_storage(args.source))
    reports.warn_of_tampering(catalog)
    generations = [reports.describe(each) for each in catalog.generations]
    problems = [problem for each in generations for problem in each["problems"]]
    problems += catalog.problems_between()
    lines = []
    for last in [each.last for each in catalog.generations if each.last][-1:]:
        volumes = ", ".join(last.volumes)
        lines.append(
            f"Archive of {f'the group {last.group}: {volumes}' if last.group else volumes}"
        )
        lines += [f"Encrypted to {recipient}" for recipient in last.recipients]
    lines += [*reports.table(generations), *problems]
    data = {"source": catalog.storage.url, "generations": generations, "problems": problems}
    return display.Report(data | {"covered": catalog.covered()}, lines, complete=not problems)
