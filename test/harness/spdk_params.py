# SPDX-License-Identifier: BSD-3-Clause
"""Prints, as JSON, each method that the SPDK client in PYTHONPATH can call, with its parameters.

The package has no schema, so this runs each command with each of its options and notes what it
would send. A member of an object is written as namespace.bdev_name.
"""

import argparse
import contextlib
import io
import json
import types
from collections import defaultdict

from spdk import cli


class Sent(Exception):
    pass


class Recorder:
    def __init__(self):
        self.methods = defaultdict(set)

    def __getattr__(self, method):
        def record(**params):
            self.methods[method].update(names(params))
            raise Sent

        return record


def names(params):
    for name, value in params.items():
        yield name
        if isinstance(value, dict):
            yield from (f"{name}.{member}" for member in value)


def sample(action):
    if action.nargs == 0:
        return True
    return next(iter(action.choices)) if action.choices else "1"


def main():
    commands = argparse.ArgumentParser().add_subparsers()
    for module in vars(cli).values():
        if isinstance(module, types.ModuleType) and module.__name__.startswith("spdk.cli."):
            module.add_parser(commands)
    recorder = Recorder()
    for parser in commands.choices.values():
        actions = [action for action in parser._actions if action.dest != "help"]
        least = {a.dest: sample(a) if a.required else a.default for a in actions}
        for given in ({}, *({action.dest: sample(action)} for action in actions)):
            # A command may refuse a sample. What it then fails to send counts as unknown.
            with (
                contextlib.suppress(Exception, SystemExit),
                contextlib.redirect_stdout(io.StringIO()),
            ):
                parser.get_default("func")(argparse.Namespace(client=recorder, **least | given))
    print(json.dumps({method: sorted(params) for method, params in recorder.methods.items()}))


if __name__ == "__main__":
    main()
