# SPDX-License-Identifier: BSD-3-Clause
"""Show each store's window, space and alerts, and how long until it is full

History fills free space by design, so watch the protected space: when that
reaches the total, writes fail.

example:
  timekits status tt0
"""

import argparse

from .. import alerts, bdevs, display
from ..client import Client, Json
from ..display import duration, local_time, size
from ..scratch import is_abandoned
from ..stores import summaries

_MOST_ALERTS = 5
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
    stores = summaries(client, names, everything)
    abandoned = [bdev["name"] for bdev in everything if is_abandoned(bdev["name"])]
    for name in abandoned:
        display.warn(f"{name} was left by a killed run. The next import or export removes it")
    lines = [line for store in stores for line in ("", *_describe(store))][1:]
    return display.Report(
        {"stores": stores, "abandoned_bdevs": abandoned},
        lines or ["The target has no time-travel volumes."],
    )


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
        **_index(store),
        "Full": _OUTLOOKS[outlook["state"]].format(
            rate=size(outlook["write_bytes_per_sec"] or 0),
            time=duration(outlook["seconds_until_full"] or 0),
        ),
    }
    if not policy["history"]:
        facts["Retention"] = "none: history is turned off"
    facts |= _safeguards(store)
    if store["background_work"]:
        facts["Busy"] = "writing a clone, rollback or upgrade to the index, or taking back space"
    if store["read_only"]:
        facts["READ-ONLY"] = store["read_only_reason"]
    if store["power_safe"] == "no":
        facts["UNSAFE"] = "the base does not flush, so a power cut can damage the store"

    header = ["VOLUME", "SIZE", "BLOCK", "OLDEST", "SNAPSHOTS", "VIEWS", "EXPORTED"]
    rows = [header, *map(_volume_row, store["volumes"])]
    return [*display.table(facts.items()), "", *display.table(rows), *_alert_lines(store)]


def _index(store: Json) -> dict[str, str]:
    memory = _share(store["memory_used_bytes"], store["memory_limit_bytes"])
    # An old target keeps running after an install, and has all of its index in memory.
    if "index_bytes" not in store:
        return {"Index": memory}
    return {
        "Index": f"{size(store['index_bytes'])} on the base",
        "Memory": f"{memory}, of which {size(store['memory_fixed_bytes'])} is fixed",
    }


def _safeguards(store: Json) -> dict[str, str]:
    policy, packed, lock = store["policy"], store["delta"], store["lock"]
    backlog = store["sanitizer"]["pending_pages"] * store["page_size"]
    saving = f"{size(packed['input_bytes'])} of history packed into {size(packed['stored_bytes'])}"
    holds = [tag + " (of a killed recover)" * is_abandoned(tag) for tag in store["holds"]]
    return {
        "Packing": ("on" if policy["delta"] else "off")
        + (f", {saving}" if packed["input_bytes"] else ""),
        "Sanitizer": policy["sanitize"]
        + (f", {size(backlog)} to scrub" if backlog or policy["sanitize"] != "off" else ""),
        "Holds": f"{', '.join(holds)}: nothing expires" if holds else "none",
        "Lock": f"for another {duration(lock['remaining_sec'])}" if lock["locked"] else "none",
        "Alerts": (f"{count} unacknowledged" if (count := len(_alerts(store))) else "none")
        + ("" if policy["detect"] else "; ransomware detection is off"),
    }


def _alerts(store: Json) -> dict[int, tuple[str, Json]]:
    """Each with its volume. Those about the whole store come with every volume."""
    return {
        alert["id"]: (volume["name"], alert)
        for volume in reversed(store["volumes"])
        for alert in volume["alerts"]
    }


def _alert_lines(store: Json) -> list[str]:
    found = [each for _, each in sorted(_alerts(store).items())]
    lines = [alerts.describe(alert, volume) for volume, alert in found[:_MOST_ALERTS]]
    if len(found) > _MOST_ALERTS:
        lines.append(f"... and {len(found) - _MOST_ALERTS} more, which --json lists.")
    attacked = dict.fromkeys(volume for volume, alert in found if "clean" in alert)
    lines += (f"See timekits timeline and timekits recover for {volume}." for volume in attacked)
    return ["", *lines] if lines else []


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
