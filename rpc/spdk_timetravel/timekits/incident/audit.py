# SPDX-License-Identifier: BSD-3-Clause
"""Reads a store's audit log, and checks its chain of hashes."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass

from ..client import Client, Json
from ..groups import Subject

_HASHED = (
    *("previous_hash", "id", "kind", "seq", "time"),
    *("name", "details", "caller", "reason", "tool"),
)
# Whichever volume they name, these may act on the whole store.
_STORE_WIDE = ("policy", "lock", "hold", "release", "give_up_unreadable")


@dataclass(frozen=True)
class AuditLog:
    entries: list[Json]
    # For each kind, the acts that the log had no room for.
    unlisted: list[Json]

    def broken_at(self) -> int | None:
        """The id of the first entry that is not as it was written, or does not follow."""
        previous = None
        for entry in self.entries:
            if entry.get("hash") != hash_of(entry) or previous not in (
                None,
                entry["previous_hash"],
            ):
                return int(entry["id"])
            previous = entry["hash"]
        return None

    def about(self, subject: Subject) -> list[Json]:
        """Also those from before a volume was renamed."""
        names, found = {*subject.volumes, subject.group}, []
        for entry in reversed(self.entries):
            # The details of a clone or a rename give the new name.
            new_name = _detail(entry, "name" if entry["kind"] == "clone" else "new_name")
            is_ours = new_name is not None and new_name in names
            if entry["kind"] == "rename" and is_ours:
                names = names - {new_name} | {entry["name"]}
            if is_ours or entry["name"] in names or entry["kind"] in _STORE_WIDE:
                found.append(entry)
        return found[::-1]

    def rollback_after(self, subject: Subject, time: str) -> Json | None:
        """The first. The target's times all have one form, so they sort as text."""
        latest = (each["last"] for each in self.unlisted)
        rollbacks: Iterable[Json] = (
            entry
            for entry in (*self.entries, *latest)
            if entry["kind"] == "rollback"
            and entry["name"] in (*subject.volumes, subject.group)
            and entry["time"] > time
        )
        return min(rollbacks, key=lambda entry: entry["id"], default=None)


def fetch(client: Client, volume: str) -> AuditLog:
    pages = list(client.pages("tt_get_audit_log", name=volume))
    entries = [entry for page in pages for entry in page["entries"]]
    return AuditLog(entries, pages[-1].get("unlisted", []))


def hash_of(entry: Json) -> str:
    text = "".join(f"{entry.get(field, '')}\0" for field in _HASHED)
    return hashlib.sha256(text.encode()).hexdigest()


def _detail(entry: Json, key: str) -> str | None:
    """The details are words of the form key=JSON, and may be cut short."""
    rest = entry["details"] if entry["kind"] in ("clone", "rename") else ""
    while rest:
        name, _, rest = rest.lstrip().partition("=")
        try:
            value, end = json.JSONDecoder().raw_decode(rest)
        except ValueError:
            return None
        if name == key:
            return str(value)
        rest = rest[end:]
    return None
