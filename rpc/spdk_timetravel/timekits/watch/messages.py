# SPDX-License-Identifier: BSD-3-Clause
"""What the watcher says."""

import re
import socket
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from itertools import islice

from ..client import Json
from ..display import duration, printable, seconds_since

_ALERT_TITLES = {
    "ransomware": "Ransomware is suspected on {}",
    "store_filling": "The store on {base} is filling up",
    "quota_filling": "The quota of {} is filling up",
    "clock_step": "The clock of the store on {base} has jumped",
    "replication_lag": "The replication of {} has fallen behind",
    "damage": "Data of {} cannot be read",
}
# For each kind of trouble that lasts: the kind and the title of the message that ends it.
_ENDINGS = {
    "target_down": ("target_up", "The target answers again"),
    "read_only": ("writable", "The store on {base} takes writes again"),
    "broken": ("mended", "All that is saved is being served again"),
}
_MOST_LISTED = 10
_GOOD_NEWS = {kind for kind, _ in _ENDINGS.values()}
# Such a name means the same in any shell, and is not taken for an option.
_PLAIN_NAME = re.compile(r"\w[\w./+-]*", re.ASCII)


@dataclass(frozen=True)
class Message:
    kind: str
    # What it is about. Those with the same subject are delivered in order.
    subject: str
    time: str
    host: str
    # For people, with no control characters but the line ends of `text`.
    title: str
    text: str
    # For programs, exactly as the target gave them.
    details: Json = field(default_factory=dict)

    @property
    def severity(self) -> str:
        """As Apprise names them."""
        if self.kind in _GOOD_NEWS:
            return "success"
        if self.kind == "test":
            return "info"
        return "warning" if self.kind.endswith(("_filling", "_step", "_lag")) else "failure"

    def is_worse_than(self, earlier: "Message") -> bool:
        """For two reports of one trouble: whether something more has broken."""
        return bool(set(self.details.get("broken", ())) - set(earlier.details.get("broken", ())))

    def as_json(self) -> Json:
        own = asdict(self)
        return dict(own.pop("details") | own | {"severity": self.severity})


def alert(store: Json, found: Json) -> Message:
    kind, base = found["kind"], store["base_bdev_name"]
    volume, group = found.get("volume"), found.get("group")
    pattern = _ALERT_TITLES.get(kind, "The store on {base} has an alert")
    title = pattern.format(volume or "a deleted volume", base=base)
    lines = [f"Alert {found['id']} ({kind}) of the store on {base}: {found['reason']}."]
    details = {"store": store["store_uuid"], "base": base} | found
    del details["kind"], details["time"]
    if volume:
        lines.append(f"Volume: {volume}" + (f", of the group {group}" if group else ""))
    if clean := found.get("clean"):
        details["clean"] = f"seq:{clean['seq']}"
        lines.append(f"Clean point: seq:{clean['seq']}, of {_local(clean['time'])}")
    if found["acknowledged"]:
        lines.append("It has already been acknowledged.")
    elif clean and volume:
        name = group or volume
        name = name if _PLAIN_NAME.fullmatch(name) else "VOLUME"
        lines.append(f"To see what has changed, run: timekits recover {name} --dry-run")
    else:
        lines.append("To see more, run: timekits status")
    subject = f"alert {store['store_uuid']} {found['id']}"
    return _message(kind, subject, title, lines, details, found["time"])


def target_down(socket_path: str, reason: str, seconds: float) -> Message:
    lines = [
        f"The target at {socket_path} has not answered for {duration(seconds)}: {reason}.",
        "Its guests may have lost their disks, and its alerts cannot be read.",
    ]
    since = datetime.fromtimestamp(datetime.now(UTC).timestamp() - seconds, UTC)
    details = {"reason": reason}
    return _message("target_down", "target", "The target is down", lines, details, _stamp(since))


def read_only(store: Json) -> Message:
    base, reason = store["base_bdev_name"], store["read_only_reason"]
    details = {"store": store["store_uuid"], "base": base, "reason": reason}
    title = f"The store on {base} is read-only"
    lines = [f"It takes no writes, and can save no alerts: {reason}."]
    return _message("read_only", f"store {store['store_uuid']}", title, lines, details)


def broken(reasons: dict[str, str]) -> Message:
    """One for all, since one missing disk can take a thousand exports with it."""
    listed = [f"{what}: {why}" for what, why in islice(reasons.items(), _MOST_LISTED)]
    more = len(reasons) - 1
    title = f"Not being served: {next(iter(reasons))}" + (f", and {more} more" if more else "")
    lines = [*listed, "timekits list names all that is broken, and timekits resume tries again."]
    return _message("broken", "setup", title, lines, {"broken": reasons})


def ending(trouble: Message) -> Message:
    kind, title = _ENDINGS[trouble.kind]
    lasted = duration(seconds_since(trouble.time))
    lines = [f"The trouble began at {_local(trouble.time)}, and was over within {lasted}."]
    return _message(kind, trouble.subject, title.format(**trouble.details), lines, trouble.details)


def test() -> Message:
    lines = ["timekits watch can reach you here. Nothing is wrong."]
    return _message("test", "test", "This is a test", lines, {})


def _message(
    kind: str, subject: str, title: str, lines: list[str], details: Json, time: str | None = None
) -> Message:
    host, time = socket.gethostname(), time or _stamp(datetime.now(UTC))
    # It may be delivered much later, so it has its time in it.
    text = "\n".join(map(printable, [*lines, f"Time: {_local(time)}"]))
    return Message(kind, subject, time, host, printable(f"{host}: {title}"), text, details)


def _stamp(moment: datetime) -> str:
    return f"{moment:%Y-%m-%dT%H:%M:%S.%fZ}"


def _local(rfc3339: str) -> str:
    """With its zone, since the reader may be in another."""
    return f"{datetime.fromisoformat(rfc3339).astimezone():%Y-%m-%d %H:%M:%S %z}"
