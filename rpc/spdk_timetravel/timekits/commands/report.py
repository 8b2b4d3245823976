# SPDX-License-Identifier: BSD-3-Clause
"""Write an incident's alerts, timeline, changed files and acts as one HTML page

The incident runs from the clean point of the ransomware alert that recover
would take, or else of the last one, up to the first rollback after it, or else
to now. With no such alert it is the whole window. The acts are the audit log's,
whose chain of hashes is checked. The page loads nothing, so it can be mailed.

examples:
  timekits report tt0 -o incident.html
  timekits report tt0 --since 'yesterday 9pm' --json > incident.json
"""

import argparse
import json
import os
from datetime import datetime
from pathlib import Path

from .. import display, file_options, files, groups, options
from ..client import Client, Json
from ..errors import Failure
from ..incident import findings, page


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("volume", help="the volume or group")
    groups.add_option(parser)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help="the page, or JSON if it ends in .json (default: report-DATE-TIME.html; "
        "none with --json)",
    )
    parser.add_argument("-f", "--force", action="store_true", help="replace an existing file")
    options.add_point(parser, "--since", help="the start (default: the alert's clean point)")
    options.add_point(parser, "--until", help="the end (default: the rollback, or now)")
    parser.add_argument(
        "--blocks", action="store_true", help="list blocks, without reading the file system"
    )
    file_options.add_arguments(parser)


def run(client: Client, args: argparse.Namespace) -> display.Report:
    path = args.output
    if path is None and not args.json:
        path = Path(f"report-{datetime.now():%Y%m%d-%H%M%S}.html")
    if path is not None:
        _check_output(path, args.force)
    subject = groups.find(client, args.volume, whole_group=args.group)
    report = findings.gather(client, subject, args)
    if path is not None:
        is_json = path.suffix.lower() == ".json"
        text = json.dumps(report, indent=2) + "\n" if is_json else page.render(report)
        with files.new_file(path, replace=args.force) as partial:
            partial.write_text(text, encoding="utf-8")
    for problem in report["problems"]:
        display.tell(f"the report is incomplete: {problem}")
    lines = [f"Wrote {path}, on {subject.title} {_contents(report)}."]
    if last_hash := report["audit_log"]["last_hash"]:
        lines.append(f"The audit log ends at entry {report['audit_log']['last_id']}: {last_hash}")
    return display.Report(report, lines, complete=not report["problems"])


def _check_output(path: Path, force: bool) -> None:
    """Before the work, which can take minutes."""
    if not path.parent.is_dir():
        raise Failure(f"there is no folder {path.parent} to write {path.name} in")
    if not os.path.lexists(path):
        return
    if path.is_symlink() or not path.is_file():
        raise Failure(f"{path} is not a regular file. Give another, or use --json")
    if not force:
        raise Failure(f"{path} exists. Give another file, or --force to replace it")


def _contents(report: Json) -> str:
    compared = [volume["files"] for volume in report["volumes"] if volume["files"]]
    changed = sum(len(each["changes"]) for each in compared)
    parts = [
        display.count(len(report["alerts"]), "alert"),
        *([display.count(changed, "changed file")] if compared else []),
        display.count(len(report["acts"]), "act"),
    ]
    return f"from {report['since']} to {report['until']}: {', '.join(parts)}"
