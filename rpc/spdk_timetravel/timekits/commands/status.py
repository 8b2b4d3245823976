# SPDX-License-Identifier: BSD-3-Clause
"""Show each store's window, space and alerts, and how long until it is full

History fills free space by design, so watch the protected space: when that
reaches the total, writes fail. A volume with a quota also has a total of its own.

example:
  timekits status tt0
"""

import argparse

from .. import alerts, display, groups, options
from ..client import Client, Json
from ..display import duration, local_time, size
from ..replication import state
from ..scratch import is_abandoned
from ..stores import summaries

_MOST_ALERTS = 5
_MOST_REQUESTS = 5
_MOST_WARNINGS = 10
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
    parser.add_argument(
        "volume", nargs="?", help="only the store of this volume, or this group (default: all)"
    )
    groups.add_option(parser)


def run(client: Client, args: argparse.Namespace) -> display.Report:
    everything = client.call("bdev_get_bdevs")
    if args.volume is None:
        stores = summaries(client, everything)
    else:
        subject = groups.find(client, args.volume, whole_group=args.group)
        stores = summaries(client, everything, beside=subject.volumes[0])
        for store in stores if subject.is_group else ():
            store["group"] = subject.group
            store["volumes"] = [v for v in store["volumes"] if v["name"] in subject.volumes]
    for volume in (volume for store in stores for volume in store["volumes"]):
        if state.of(volume).get("purge_requests"):
            status = client.call("tt_replica_status", volumes=[volume["name"]])
            volume["purge_requests"] = status["purge_requests"]
    abandoned = [bdev["name"] for bdev in everything if is_abandoned(bdev["name"])]
    for name in abandoned:
        display.warn(f"{name} was left by a killed run. The next import or export removes it")
    lines = [line for store in stores for line in ("", *_describe(store, args))][1:]
    return display.Report(
        {"stores": stores, "abandoned_bdevs": abandoned},
        lines or ["The target has no time-travel volumes."],
    )


def _describe(store: Json, args: argparse.Namespace) -> list[str]:
    space, policy, outlook = store["space"], store["policy"], store["forecast"]
    limit = policy["max_retention_sec"]
    # An old target keeps running after an install, and does not count each volume's space.
    owns = [volume["volume"] for volume in store["volumes"] if "volume" in volume]
    facts = {
        "Store": f"on {store['base_bdev_name']}, with pages of {size(store['page_size'])}",
        "Window": f"{duration(store['window_sec'])}, from {local_time(store['oldest']['time'])} "
        f"(seq:{store['oldest']['seq']}) to now (seq:{store['newest']['seq']})",
        "Retention": f"at least {duration(policy['min_retention_sec'])}, "
        + (f"at most {duration(limit)}" if limit else "and longer while there is room"),
        "Space": f"{size(space['total_bytes'])}: {size(space['live_bytes'])} live, "
        f"{size(space['history_bytes'])} history, {size(space['free_bytes'])} free",
        "Protected": ("" if owns else "at most ")
        + _share(space["protected_bytes"], space["total_bytes"]),
        **_quotas(space),
        **_index(store),
        "Full": _OUTLOOKS[outlook["state"]].format(
            rate=size(outlook["write_bytes_per_sec"] or 0),
            time=duration(outlook["seconds_until_full"] or 0),
        ),
    }
    if not policy["history"]:
        facts["Retention"] = "none: history is turned off"
    elif any(
        {"min_retention_sec", "max_retention_sec"} - set(o["policy"]["inherited"]) for o in owns
    ):
        facts["Retention"] += ", where a volume has none of its own"
    if "group" in store:
        facts["Group"] = f"{store['group']}, whose volumes alone are listed"
    facts |= _safeguards(store)
    if store["background_work"]:
        facts["Busy"] = "writing a clone, rollback or upgrade to the index, or taking back space"
    if store["read_only"]:
        facts["READ-ONLY"] = store["read_only_reason"]
    if store["power_safe"] == "no":
        facts["UNSAFE"] = "the base does not flush, so a power cut can damage the store"

    header = ["VOLUME", "SIZE", "BLOCK", "OLDEST", "SNAPSHOTS", "VIEWS", "EXPORTED"]
    rows = [header, *map(_volume_row, store["volumes"])]
    lines = [*display.table(facts.items()), "", *display.table(rows)]
    if owns:
        lines += ["", *_space_table(store["volumes"])]
    return [*lines, *_replication_lines(store, args), *_warning_lines(store), *_alert_lines(store)]


def _quotas(space: Json) -> dict[str, str]:
    reserved = space.get("reserved_bytes")
    return {"Reserved": f"{size(reserved)} for quotas, beyond what they use"} if reserved else {}


def _space_table(volumes: list[Json]) -> list[str]:
    """The largest come first, since the question is who holds the space."""
    header = ["VOLUME", "USED", "LIVE", "HISTORY", "SNAPSHOTS ONLY", "PROTECTED", "QUOTA"]
    header += ["FLOOR", "KEEP", "GROUP"]
    ranked = sorted(volumes, key=lambda volume: -volume["volume"]["used_bytes"])
    return display.table([header, *map(_space_row, ranked)])


def _space_row(volume: Json) -> list[str]:
    own = volume["volume"]
    policy, protected = own["policy"], own["protected_bytes"]
    quota = policy["quota_mib"] << 20
    return [
        volume["name"],
        *(size(own[f"{part}_bytes"]) for part in ("used", "live", "history", "snapshot")),
        size(protected) + (f" ({100 * protected // quota}%)" if quota else ""),
        size(quota) + " FULL" * own["at_quota"] if quota else "-",
        duration(policy["min_retention_sec"]),
        policy["keep"] or "-",
        own["group"] or "-",
    ]


def _replication_lines(store: Json, args: argparse.Namespace) -> list[str]:
    lines = []
    for volume in store["volumes"]:
        lines += state.describe(volume)
        requests = volume.get("purge_requests", ())
        for each in requests[:_MOST_REQUESTS]:
            purge = options.command_line(args, "rpc.py", "tt_purge", volume["name"])
            lines.append(
                f"Its source purged {display.count(each['count'], 'block')} from lba "
                f"{each['lba']}. To do the same: {purge} --request {each['request']}"
            )
        if len(requests) > _MOST_REQUESTS:
            lines.append(f"... and {len(requests) - _MOST_REQUESTS} more, which --json lists.")
    return ["", *lines] if lines else []


def _warning_lines(store: Json) -> list[str]:
    lines = [f"Warning: {text}." for text in store.get("warnings", ())]
    # Those whose writes fail must not be among the ones that are left out.
    ranked = sorted(store["volumes"], key=lambda v: not v.get("volume", {}).get("at_quota"))
    own = [f"Warning for {v['name']}: {text}." for v in ranked for text in v["warnings"]]
    lines += own[:_MOST_WARNINGS]
    if len(own) > _MOST_WARNINGS:
        lines.append(f"... and {len(own) - _MOST_WARNINGS} more, which --json lists.")
    return ["", *lines] if lines else []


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
    is_implied = policy["sanitize"] == "off" and "history_key" in policy
    sanitize = "periodic, for the key" if is_implied else policy["sanitize"]
    return {
        "Packing": ("on" if policy["delta"] else "off")
        + (f", {saving}" if packed["input_bytes"] else ""),
        "Sanitizer": sanitize
        + (f", {size(backlog)} to scrub" if backlog or sanitize != "off" else ""),
        **({"Key": _key(store)} if "encryption" in store else {}),
        "Holds": f"{', '.join(holds)}: nothing expires" if holds else "none",
        "Lock": f"for another {duration(lock['remaining_sec'])}" if lock["locked"] else "none",
        "Alerts": (f"{count} unacknowledged" if (count := len(_alerts(store))) else "none")
        + _undetected(store),
    }


def _key(store: Json) -> str:
    encryption = store["encryption"]
    plain = size(encryption["plain_pages"] * store["page_size"])
    is_on = "history_key" in store["policy"]
    return (
        f"{encryption['key']} ({encryption['key_state']}), "
        + (f"{plain} of history to encrypt" if is_on else "only for what is encrypted already")
        + ("; the present still needs it" if encryption["present_needs_key"] else "")
    )


def _undetected(store: Json) -> str:
    policies = [volume.get("volume", store)["policy"] for volume in store["volumes"]]
    count = sum(not policy["detect"] for policy in policies)
    where = "" if count == len(policies) else f" for {display.count(count, 'volume')}"
    return f"; ransomware detection is off{where}" if count else ""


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
    attacked = dict.fromkeys(
        f"the group {alert['group']}" if alert.get("group") else alert.get("volume", volume)
        for volume, alert in found
        if "clean" in alert
    )
    lines += (f"See timekits timeline and timekits recover for {volume}." for volume in attacked)
    return ["", *lines] if lines else []


def _share(part: int, whole: int) -> str:
    return f"{size(part)} of {size(whole)} ({100 * part // max(whole, 1)}%)"


def _volume_row(volume: Json) -> list[str]:
    return [
        volume["name"],
        size(volume["size_bytes"]),
        str(volume["block_size"]),
        local_time(volume["oldest"]["time"]) if state.has_point(volume) else "-",
        str(volume["snapshots"]),
        str(len(volume["views"])),
        "yes" if volume["exported"] else "no",
    ]
