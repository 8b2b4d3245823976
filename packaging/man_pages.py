# SPDX-License-Identifier: BSD-3-Clause
"""Has help2man make a page for each installed program, from its own help and its commands'.

usage: man_pages.py PREFIX PROGRAM...
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

SUMMARIES = {
    "timekits": "look after time-travel volumes",
    "tt_rpc": "call any RPC of a time-travel target",
    "tt_tgt": "serve time-travel volumes",
    "tt_check": "check a time-travel store offline, or extract a point of it",
    "tt_sim": "replay requests on a simulated time-travel store",
}


def main(root: Path, names: list[str]) -> None:
    # The installed copy, whose hints name the installed commands.
    private = root / "lib/bdev_timetravel"
    sys.path[:0] = [str(private / "rpc"), str(private / "spdk/python")]
    from spdk_timetravel import programs, rpc_script
    from spdk_timetravel.timekits import cli

    # man wraps the lines itself.
    os.environ["COLUMNS"] = "10000"
    parsers = {
        "timekits": cli.make_parser(),
        "tt_rpc": rpc_script.make_parser(private / "spdk/scripts/rpc.py"),
    }
    folder = root / "share/man/man1"
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        text = _help_of_parser(parsers[name]) if name in parsers else _help_of(root / "bin" / name)
        others = ", ".join(f"{other}(1)" for other in names if other != name)
        text += f"\n*See also*\n{others}, and the manual in share/doc/bdev-timetravel.\n"
        _help2man(text, programs.version_line(name), SUMMARIES[name], folder / f"{name}.1")


def _help_of(program: Path) -> str:
    text = subprocess.check_output([program, "--help"], text=True).expandtabs()
    # SPDK's starts with the program's path, and help2man knows only this form of a synopsis.
    text = text.replace(str(program), f"usage: {program.name}", 1)
    return re.sub(rf"(?m)^ +(?={program.name} )", "  or: ", text).replace("usage:", "Usage:", 1)


def _help_of_parser(parser: argparse.ArgumentParser) -> str:
    """Each of our commands gets a section. With SPDK's too, help2man would take 10 s."""
    from spdk_timetravel.completion import parsers_in

    _, *commands = parsers_in(parser)
    sections = [_with_lines_apart(parser).replace("usage:", "Usage:", 1)]
    for command in commands:
        title = command.prog.removeprefix(parser.prog).strip()
        if not title.startswith("[options]"):
            sections.append(f"*{title}*\n{_with_lines_apart(command)}")
    sections.append(f"*More help*\nFor the options of any command: {parser.prog} COMMAND --help\n")
    return "\n".join(sections)


def _with_lines_apart(parser: argparse.ArgumentParser) -> str:
    """help2man would run examples together, and the rows of tables."""
    for part in ("description", "epilog"):
        if text := getattr(parser, part):
            setattr(parser, part, re.sub(r"(?m)^( +\S.*)\n(?= )", r"\1\n\n", text))
    # And a list of commands, because of the line that argparse puts above it.
    return re.sub(r"(?m)^  \S.*\n(?=    \S)", r"\g<0>\n", parser.format_help())


def _help2man(text: str, version: str, summary: str, page: Path) -> None:
    """It runs a program with one option for the help and another for the version. This is cat."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "help").write_text(text, encoding="utf-8")
        Path(folder, "version").write_text(version)
        options = "--help-option=help", "--version-option=version", "--no-info", f"--name={summary}"
        roff = subprocess.check_output(["help2man", *options, "cat"], cwd=folder)
    # A hyphen that man adds would break a command that is copied from the page.
    page.write_bytes(roff.replace(b"\n.SH NAME\n", b"\n.nh\n.ad l\n.SH NAME\n", 1))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
