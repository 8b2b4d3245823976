# SPDX-License-Identifier: BSD-3-Clause
"""Finds the calls of given RPC methods in Python source, with the names of their parameters."""

import ast
from collections.abc import Container, Iterator

# Stands for parameters that the source does not spell out.
UNREADABLE = "**"


def find(source: str, methods: Container[str]) -> Iterator[tuple[int, str, set[str]]]:
    """Knows f("method", name=...), ("method", {"name": ...}) and {"method": {"name": ...}}."""
    nodes = list(ast.walk(ast.parse(source)))
    assignments = sorted((n for n in nodes if isinstance(n, ast.Assign)), key=lambda n: n.lineno)

    def value_of(node):
        """For a variable, what it was last given above."""
        if isinstance(node, ast.Name):
            for each in reversed(assignments):
                if each.lineno < node.lineno and ast.unparse(each.targets[0]) == node.id:
                    return each.value
        return node

    def members(node):
        if not isinstance(node := value_of(node), ast.Dict):
            return {UNREADABLE}
        return names(zip(map(_text, node.keys), node.values, strict=True))

    def names(pairs):
        found = set()
        for name, value in pairs:
            found |= {name} if name else members(value)
            if name and isinstance(value_of(value), ast.Dict):
                found |= {f"{name}.{member}" for member in members(value)}
        return found

    for node in nodes:
        if isinstance(node, ast.Call):
            for method in map(_text, node.args):
                if method in methods:
                    # Those in capitals are for the environment of a command.
                    given = (k for k in node.keywords if not (k.arg or "").isupper())
                    yield node.lineno, method, names((k.arg, k.value) for k in given)
        elif isinstance(node, ast.Tuple | ast.Dict):
            is_dict = isinstance(node, ast.Dict)
            keys, values = (node.keys, node.values) if is_dict else (node.elts, node.elts[1:])
            for method, params in zip(map(_text, keys), values, strict=False):
                if method in methods and isinstance(value_of(params), ast.Dict):
                    yield node.lineno, method, members(params)


def _text(node: ast.expr | None) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None
