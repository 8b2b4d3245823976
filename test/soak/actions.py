# SPDX-License-Identifier: BSD-3-Clause
"""What an operator does between bursts of load. A kill may cut any of it short."""

import time

from soak.life import KEY, STORE, Life
from soak.model import Point, Volume, compare

SNAPSHOTS = 4
CLONES = 2


def clones(life: Life) -> list[str]:
    return [name for name in life.model.volumes if name.startswith("clone")]


def _new_name(life: Life, kind: str) -> str:
    return f"{kind}{life.random.getrandbits(48):012x}"


def _present(life: Life) -> Point:
    """The present of some volume."""
    life.drain()
    volume = life.random.choice(list(life.model.volumes.values()))
    return Point(volume.name, life.stats(volume.name)["newest"]["seq"], bytes(volume.data))


def delete_snapshot(life: Life, name: str) -> None:
    life.check_snapshot(name)
    with life.model.doubting(name):
        volume = life.model.snapshots[name].volume
        life.target.call("tt_snapshot_delete", name=volume, snapshot=name)
    life.model.remove(name)
    life.counts["snapshots deleted"] += 1


def delete_clone(life: Life, name: str) -> None:
    life.detach(name)
    with life.model.doubting(name):
        life.target.call("bdev_tt_delete", name=name, destroy=True)
    life.model.remove(name)
    life.counts["clones deleted"] += 1


def make_snapshot(life: Life) -> None:
    if len(life.model.snapshots) == SNAPSHOTS:
        delete_snapshot(life, next(iter(life.model.snapshots)))
    name, point = _new_name(life, "snapshot"), _present(life)
    life.model.snapshots[name] = point
    with life.model.doubting(name):
        life.target.call("tt_snapshot_create", name=point.volume, snapshot=name)
    life.counts["snapshots made"] += 1


def make_clone(life: Life) -> None:
    if len(clones(life)) == CLONES:
        delete_clone(life, clones(life)[0])
    sources = [(f"snap:{key}", point) for key, point in life.model.snapshots.items()]
    at, point = life.random.choice([("now", _present(life)), *sources])
    name, block_size = _new_name(life, "clone"), life.model.volumes[point.volume].block_size
    life.model.volumes[name] = Volume(name, block_size, bytearray(point.data))
    with life.model.doubting(name):
        life.target.call("bdev_tt_clone", name=name, source=point.volume, at=at)
    life.counts["clones made"] += 1
    compare(life.attach(name), point.data, f"the new clone of {point.volume} at {at}")


def roll_back(life: Life) -> None:
    if life.model.snapshots:
        life.drain()
        name, point = life.random.choice(list(life.model.snapshots.items()))
        volume = life.model.volumes[point.volume]
        change = volume.begin(0, point.data)
        life.target.call("tt_rollback_all", name=volume.name, to=f"snap:{name}", force=True)
        volume.acknowledge(change)
        life.counts["rollbacks"] += 1


def move_mark(life: Life) -> None:
    life.check_mark()
    life.model.mark = _present(life)


def change_sanitizer(life: Life) -> None:
    policy = life.random.choice(["immediate", "periodic", "polling"])
    life.target.call("bdev_tt_set_policy", name=STORE, sanitize=policy)


def switch_key(life: Life) -> None:
    """So that plain and encrypted history come to lie side by side."""
    life.target.call("bdev_tt_set_policy", name=STORE, history_key=life.random.choice(["", KEY]))


def deduplicate(life: Life) -> None:
    """The pass goes on beside the next burst."""
    if life.target.call("tt_dedup_status", name=STORE)["state"] in ("idle", "stopped", "done"):
        life.target.call("tt_dedup_start", name=STORE)


def acknowledge_alerts(life: Life) -> None:
    """The load can pass for ransomware, and an alert's snapshot takes room."""
    for name in life.model.volumes:
        for alert in life.target.entries("tt_get_alerts", name=name):
            if not alert["acknowledged"]:
                life.target.call("tt_alert_ack", name=name, id=alert["id"])


def rest(life: Life) -> None:
    """Long enough for the packer to take the store for idle."""
    life.drain()
    time.sleep(0.3)


ACTIONS = [
    *(make_snapshot, make_snapshot, make_clone, roll_back, move_mark, move_mark),
    *(change_sanitizer, switch_key, deduplicate, acknowledge_alerts, rest),
]
