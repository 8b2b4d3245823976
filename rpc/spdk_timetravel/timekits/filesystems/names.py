# SPDX-License-Identifier: BSD-3-Clause
"""Gives every entry of a directory a name that is one part of a path, and is its own."""

from collections.abc import Iterable
from dataclasses import replace

from .entry import Entry


def made_safe(entries: Iterable[Entry]) -> list[Entry]:
    """In order of name. No sound name changes, whatever hostile ones stand beside it."""
    # The Sleuth Kit finds some entries by two routes.
    distinct = {(entry.name, entry.inode): entry for entry in entries}.values()
    named: dict[str, Entry] = {}
    others = []
    for entry in distinct:
        if entry.name == _escaped(entry.name) and entry.name not in named:
            named[entry.name] = entry
        else:
            others.append(entry)
    last_copy: dict[str, int] = {}
    for entry in others:
        name = stem = _escaped(entry.name)
        while name in named:
            last_copy[stem] = last_copy.get(stem, 1) + 1
            name = f"{stem}~{last_copy[stem]}"
        named[name] = replace(entry, name=name, stored_name=entry.name)
    return [named[name] for name in sorted(named)]


def _escaped(name: str) -> str:
    if name in (".", ".."):
        return name.replace(".", "%2E")
    return name.replace("/", "%2F").replace("\0", "%00") or "%00"
