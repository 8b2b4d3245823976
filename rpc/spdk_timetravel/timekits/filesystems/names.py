# SPDX-License-Identifier: BSD-3-Clause
"""Gives every entry of a directory a name that is one part of a path, and is its own."""

import re
from collections.abc import Iterable
from dataclasses import replace

from .entry import Entry

_HALF_A_PAIR = re.compile("[\ud800-\udfff]")


def from_utf16(name: bytes) -> str:
    """Windows allows half of a surrogate pair, which UTF-8 cannot hold. made_safe() escapes it."""
    return name.decode("utf-16-le", "surrogatepass")


def without_half_pairs(name: str) -> str:
    return _HALF_A_PAIR.sub(lambda half: f"%u{ord(half[0]):04X}", name)


def made_safe(entries: Iterable[Entry], *, is_utf16: bool = False) -> list[Entry]:
    """In order of name. No sound name changes, whatever hostile ones stand beside it."""
    named: dict[str, Entry] = {}
    others = []
    for entry in entries:
        if entry.name == _escaped(entry.name, is_utf16) and entry.name not in named:
            named[entry.name] = entry
        else:
            others.append(entry)
    last_copy: dict[str, int] = {}
    for entry in others:
        name = stem = _escaped(entry.name, is_utf16)
        while name in named:
            last_copy[stem] = last_copy.get(stem, 1) + 1
            name = f"{stem}~{last_copy[stem]}"
        named[name] = replace(entry, name=name, stored_name=entry.name)
    return [named[name] for name in sorted(named)]


def _escaped(name: str, is_utf16: bool) -> str:
    if name in (".", ".."):
        return name.replace(".", "%2E")
    if is_utf16 and not name.isascii():
        name = without_half_pairs(name)
    return name.replace("/", "%2F").replace("\0", "%00") or "%00"
