# SPDX-License-Identifier: BSD-3-Clause
"""Show each store's window, its space, and how long until it is full

History fills free space by design, so watch the protected space: when that
reaches the total, writes fail.

example:
  timekits status tt0
"""

import argparse
from dataclasses import asdict
from datetime import UTC, datetime

from .. import bdevs, display
from ..client import Client, Json
from ..display import duration, local_time, size
from ..forecast import forecast
from ..scratch import is_abandoned

_SHARED = (
    *("store_uuid", "base_bdev_name", "page_size", "power_safe", "read_only", "read_only_reason"),
    *("policy", "space", "memory_used_bytes", "memory_limit_bytes", "newest", "background_work"),
)
_OWN = ("name", "size_bytes", "block_size", "exported", "oldest", "snapshots")

_OUTLOOKS = {
    "full": "now: a write was refused, and none has found room since",
    "no_floor": "no estimate: without a floor, history gives way to any rate of writes",
    "idle": "not in sight: nothing was written within the floor",
    "sustainable": "never, at the recent {rate}/s",
    "filling": "in {time} at the earliest, at the recent {rate}/s",
    "uncertain": "not known, as older snapshots or views keep some of the history; "
    "not within {time}, at the recent {rate}/s",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("volume", nargs="?", help="only the store of this volume (default: all)")


def run(client: Client, args: argparse.Namespace) -> display.Report:
    everything = client.call("bdev_get_bdevs")
    if args.volume is None:
        names = [bdev["name"] for bdev in everything if bdevs.is_volume(bdev)]
    else:
        names = client.stats(args.volume)["volumes"]
    by_store: dict[str, list[Json]] = {}
    for stats in map(client.stats, names):
        by_store.setdefault(stats["store_uuid"], []).append(stats)

    stores = [_summarize(volumes, everything) for volumes in by_store.values()]
    abandoned = [bdev["name"] for bdev in everything if is_abandoned(bdev["name"])]
    for name in abandoned:
        display.warn(f"{name} was left by a killed run. The next import or export removes it")
    lines = [line for store in stores for line in ("", *_describe(store))][1:]
    return display.Report(
        {"stores": stores, "abandoned_bdevs": abandoned},
        lines or ["The target has no time-travel volumes."],
    )


def _summarize(all_stats: list[Json], everything: list[Json]) -> Json:
    views: dict[str, list[str]] = {}
    for bdev in filter(bdevs.is_view, everything):
        views.setdefault(bdevs.details(bdev, "timetravel")["source"], []).append(bdev["name"])
    volumes: list[Json] = [
        {key: stats[key] for key in _OWN} | {"views": views.get(stats["name"], [])}
        for stats in all_stats
    ]
    oldest = min(volumes, key=lambda volume: volume["oldest"]["seq"])["oldest"]
    window_sec = (datetime.now(UTC) - datetime.fromisoformat(oldest["time"])).total_seconds()
    pinnable = sum(v["size_bytes"] * (1 + v["snapshots"] + len(v["views"])) for v in volumes)
    stats = all_stats[0]
    return {key: stats[key] for key in _SHARED if key in stats} | {
        "oldest": oldest,
        "window_sec": max(0, window_sec),
        "forecast": asdict(forecast(stats, window_sec, pinnable)),
        "volumes": volumes,
    }


def _describe(store: Json) -> list[str]:
    space, policy, outlook = store["space"], store["policy"], store["forecast"]
    limit = policy["max_retention_sec"]
    facts = {
        "Store": f"on {store['base_bdev_name']}, with pages of {size(store['page_size'])}",
        "Window": f"{duration(store['window_sec'])}, from {local_time(store['oldest']['time'])} "
        f"(seq:{store['oldest']['seq']}) to now (seq:{store['newest']['seq']})",
        "Retention": f"at least {duration(policy['min_retention_sec'])}, "
        + (f"at most {duration(limit)}" if limit else "and longer while there is room"),
        "Space": f"{size(space['total_bytes'])}: {size(space['live_bytes'])} live, "
        f"{size(space['history_bytes'])} history, {size(space['free_bytes'])} free",
        "Protected": "at most " + _share(space["protected_bytes"], space["total_bytes"]),
        "Index": _share(store["memory_used_bytes"], store["memory_limit_bytes"]),
        "Full": _OUTLOOKS[outlook["state"]].format(
            rate=size(outlook["write_bytes_per_sec"] or 0),
            time=duration(outlook["seconds_until_full"] or 0),
        ),
    }
    if not policy["history"]:
        facts["Retention"] = "none: history is turned off"
    if store["background_work"]:
        facts["Busy"] = "filling in a clone, or taking back space"
    if store["read_only"]:
        facts["READ-ONLY"] = store["read_only_reason"]
    if store["power_safe"] == "no":
        facts["UNSAFE"] = "the base does not flush, so a power cut can damage the store"

    header = ["VOLUME", "SIZE", "BLOCK", "OLDEST", "SNAPSHOTS", "VIEWS", "EXPORTED"]
    rows = [header, *map(_volume_row, store["volumes"])]
    return [*display.table(facts.items()), "", *display.table(rows)]


def _share(part: int, whole: int) -> str:
    return f"{size(part)} of {size(whole)} ({100 * part // max(whole, 1)}%)"


def _volume_row(volume: Json) -> list[str]:
    return [
        volume["name"],
        size(volume["size_bytes"]),
        str(volume["block_size"]),
        local_time(volume["oldest"]["time"]),
        str(volume["snapshots"]),
        str(len(volume["views"])),
        "yes" if volume["exported"] else "no",
    ]
