# SPDX-License-Identifier: BSD-3-Clause
"""Answers a mistyped command with those that are like it, where argparse would list them all."""

import argparse
import difflib
from collections.abc import Collection, Iterator, Mapping
from typing import Any

_MOST_SUGGESTIONS = 3


def suggest_commands(subparsers: "argparse._SubParsersAction[Any]") -> None:
    """argparse has no hook for this, and a plugin of SPDK's is given only the subparsers."""
    subparsers.choices = _Commands(subparsers.choices)  # type: ignore[assignment]


class _Commands(Mapping[str, argparse.ArgumentParser]):
    """argparse checks a command with `in`, and shows an ArgumentError as a usage error."""

    def __init__(self, parsers: Mapping[str, argparse.ArgumentParser]) -> None:
        self._parsers = parsers

    def __getitem__(self, name: str) -> argparse.ArgumentParser:
        return self._parsers[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._parsers)

    def __len__(self) -> int:
        return len(self._parsers)

    def __contains__(self, name: object) -> bool:
        if name in self._parsers:
            return True
        similar = " or ".join(_similar(str(name), self._parsers))
        advice = f"Did you mean {similar}?" if similar else "--help lists them."
        raise argparse.ArgumentError(None, f"{name!a} is not a command. {advice}")


def _similar(typed: str, names: Collection[str]) -> list[str]:
    typed = typed.lower().replace("-", "_")
    if typed in names:
        return [typed]
    close = difflib.get_close_matches(typed, names, _MOST_SUGGESTIONS, cutoff=0.7)
    # Such as rollback for tt_rollback_all, which differ too much in length to be close.
    longer = [name for name in names if len(typed) > 2 and typed in name]
    longer.sort(key=lambda name: (not name.startswith(("tt_", "bdev_tt_")), len(name)))
    return list(dict.fromkeys([*longer, *close]))[:_MOST_SUGGESTIONS]
