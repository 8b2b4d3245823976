# SPDX-License-Identifier: BSD-3-Clause
"""No message spells out a name that a program has only in a checkout."""

import ast
import re

from harness.lab import ROOT

CHECKOUT_NAME = re.compile(r"rpc\.py|scripts/")


def strings_in(path):
    """Without docstrings and the program given to command_line(), which are both translated."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    translated = [node.value for node in nodes if isinstance(node, ast.Expr)]
    for node in nodes:
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("command_line"):
            translated += node.args[1:2]
    return [node for node in nodes if isinstance(node, ast.Constant) and node not in translated]


def test_python_messages_take_the_name_from_programs():
    package = ROOT / "rpc/spdk_timetravel"
    translators = {"programs.py", "timekits/cli.py", "timekits/options.py"}
    found = [
        f"{path}:{node.lineno}"
        for path in package.rglob("*.py")
        if str(path.relative_to(package)) not in translators
        and CHECKOUT_NAME.search(path.read_text())
        for node in strings_in(path)
        if CHECKOUT_NAME.search(str(node.value))
    ]
    assert found == [], "use programs.RPC, or options.command_line()"


def test_c_messages_take_the_name_from_programs():
    found = [
        str(path)
        for folder in ("app", "module", "rpc")
        for path in (ROOT / folder).rglob("*.c")
        if path.name != "programs.c" and re.search(r'"[^"\n]*(rpc\.py|scripts/)', path.read_text())
    ]
    assert found == [], "use tt_rpc_command()"
