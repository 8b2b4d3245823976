# SPDX-License-Identifier: BSD-3-Clause
"""What a volume's statistics say of replication, and how that reads."""

from .. import display
from ..client import Json
from ..errors import Failure

# An old target keeps running after an install, and knows nothing of it.
_NONE = {"role": "primary", "followers": []}


def of(volume: Json) -> Json:
    found: Json = volume.get("replication", _NONE)
    return found


def is_replica(volume: Json) -> bool:
    return bool(of(volume)["role"] == "replica")


def has_point(volume: Json) -> bool:
    return bool(of(volume).get("has_point", True))


def refuse_replica(volume: Json) -> None:
    if is_replica(volume):
        name = volume["volume"]["group"] or volume["name"]
        raise Failure(
            f"{volume['name']} is a replica, which only its source can change. Make it writable "
            f"with timekits promote {name}, or work on a clone of it"
        )


def brief(volume: Json) -> str:
    """For a column. Empty if it takes no part in replication."""
    own, parts = of(volume), []
    if is_replica(volume):
        parts.append(f"replica, {_behind(own) if 'lag_ms' in own else _waiting(volume)}")
    if followers := own["followers"]:
        slowest = max(followers, key=lambda follower: follower["lag_ms"])
        parts.append(f"{display.count(len(followers), 'follower')}, {_behind(slowest)}")
    return "; ".join(parts) or ("promoted" if own["role"] == "promoted" else "")


def describe(volume: Json) -> list[str]:
    name, own, lines = volume["name"], of(volume), []
    gaps = f" Its history has {display.count(own['gaps'], 'gap')}." if own.get("gaps") else ""
    if is_replica(volume) and "lag_ms" in own:
        reached = f"{display.local_time(own['reached']['time'])} (origin:{own['reached']['seq']})"
        lines.append(f"{name} is a replica, {_behind(own)}, at {reached}.{gaps}")
    elif is_replica(volume):
        lines.append(f"{name} is a replica, {_waiting(volume)}.")
    elif own["role"] == "promoted":
        lines.append(f"{name} was a replica, and was promoted at seq:{own['promoted_seq']}.{gaps}")
    for follower in own["followers"]:
        overrun = " History that it needs has expired, so it will have a gap." * follower["overrun"]
        lines.append(f"{name} is followed by {follower['name']}, {_behind(follower)}.{overrun}")
    return lines


def _behind(lagging: Json) -> str:
    return f"{display.duration(lagging['lag_ms'] / 1000)} behind"


def _waiting(volume: Json) -> str:
    return "waiting for a source" if has_point(volume) else "no point yet"
