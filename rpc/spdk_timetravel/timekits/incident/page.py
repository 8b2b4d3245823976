# SPDX-License-Identifier: BSD-3-Clause
"""Draws an incident report as one HTML page, which has no script and loads nothing.

It is built as a tree, so that a name from a guest or a caller can only ever be text.
"""

from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

from .. import display
from ..client import Json
from .activity import random_bytes, unobserved_bytes
from .chart import ALWAYS_RANDOM, AMOUNTS

_MOST_ROWS = 5000
_WIDTH, _HEIGHT, _TOP = 960, 180, 36
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1b1f24; background: #fff;
  max-width: 70em; margin: 2em auto; padding: 0 1em }
h2 { margin-top: 1.8em; border-bottom: 1px solid #ccd }
table { border-collapse: collapse; width: 100%; font-size: 90% }
th, td { text-align: left; vertical-align: top; padding: .25em .8em .25em 0;
  border-bottom: 1px solid #e4e6ea }
td { overflow-wrap: anywhere; min-width: 3em }
th, .short { white-space: nowrap }
.problems { background: #fff3d6; border-left: 4px solid #c77700; padding: .2em 1em }
svg { width: 100%; font-size: 12px }
"""
_RANDOM, _WRITTEN, _OTHER, _READ = "#d55e00", "#0072b2", "#999999", "#cfe3ee"


def render(report: Json) -> str:
    name = report.get("volume") or f"the group {report['group']}"
    html = Element("html", lang="en")
    head = _add(html, "head")
    _add(head, "meta", charset="utf-8")
    policy = {"http-equiv": "Content-Security-Policy"}
    _add(head, "meta", "", content="default-src 'none'; style-src 'unsafe-inline'", **policy)
    _add(head, "meta", name="viewport", content="width=device-width")
    _add(head, "title", f"Incident report for {name}")
    _add(head, "style").text = _STYLE
    body = _add(html, "body")
    _add(body, "h1", f"Incident report for {name}")
    _summary(body, report)
    _alerts(body, report["alerts"])
    for volume in report["volumes"]:
        _timeline(body, volume["name"], volume["timeline"])
        _changes(body, volume, report)
    _acts(body, report["acts"], report["audit_log"])
    return f"<!DOCTYPE html>\n{tostring(html, encoding='unicode', method='html')}\n"


def _add(parent: Element, tag: str, text: object = "", /, **attributes: object) -> Element:
    child = SubElement(parent, tag, {key: str(value) for key, value in attributes.items()})
    child.text = display.printable(str(text))
    return child


def _table(parent: Element, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    everything = list(rows)
    table = _add(parent, "table")
    if header:
        line = _add(table, "tr")
        for title in header:
            _add(line, "th", title)
    for row in everything[:_MOST_ROWS]:
        line = _add(table, "tr")
        line.tail = "\n"
        for cell in row:
            element = _add(line, "td", cell)
            if len(str(cell)) <= len("2026-12-25 09:00:00"):
                element.set("class", "short")
    if len(everything) > _MOST_ROWS:
        _add(parent, "p", f"And {len(everything) - _MOST_ROWS} more, which the JSON report lists.")


def _time(rfc3339: str) -> str:
    """Whoever reads the page may be in any zone, so it keeps to the target's UTC."""
    return rfc3339[:19].replace("T", " ")


def _summary(body: Element, report: Json) -> None:
    store, alert, rollback = report["store"], report["alert"], report["rollback"]
    since, until = report["since"], report["until"]
    if alert:
        since += f", of {_time(alert['clean']['time'])}: the clean point of alert {alert['id']}"
    if rollback:
        until += f", of {_time(rollback['time'])}: just before the rollback, act {rollback['id']}"
    volumes = (f"{each['name']} ({display.size(each['size_bytes'])})" for each in report["volumes"])
    lock = store["lock"]["remaining_sec"]
    facts = {
        "Made": f"{_time(report['made'])}. All times are in UTC",
        "Volumes": ", ".join(volumes),
        "Store": f"{store['store_uuid']}, on {store['base_bdev_name']}",
        "From": since,
        "To": until,
        "Holds": ", ".join(store["holds"]) or "none",
        "Lock": f"for another {display.duration(lock)}" if lock else "none",
    }
    _table(body, (), facts.items())
    if report["problems"]:
        box = _add(body, "div", "", **{"class": "problems"})
        _add(_add(box, "p"), "strong", "This report is incomplete.")
        _table(box, (), ([problem] for problem in report["problems"]))


def _alerts(body: Element, alerts: list[Json]) -> None:
    _add(body, "h2", "Alerts")
    if not alerts:
        _add(body, "p", "There are none.")
        return
    rows = (
        (
            alert["id"],
            _time(alert["time"]),
            alert["kind"],
            alert.get("volume", ""),
            alert["reason"],
            f"seq:{alert['clean']['seq']}" if "clean" in alert else "",
            "yes" if alert["acknowledged"] else "no",
        )
        for alert in alerts
    )
    _table(body, ("Id", "Time", "Kind", "Volume", "Reason", "Clean point", "Acknowledged"), rows)


def _timeline(body: Element, name: str, timeline: Json) -> None:
    _add(body, "h2", f"Timeline of {name}")
    steps = timeline["steps"]
    busy = [step for step in steps if any(step[key] for key in (*AMOUNTS, "changed_bytes"))]
    if not busy:
        _add(body, "p", "It had no activity in this period.")
        return
    _chart(body, timeline)
    if timeline["always_random"]:
        _add(body, "p", ALWAYS_RANDOM)
    rows = (
        (
            _time(step["time"]),
            f"seq:{step['seq']}" if "seq" in step else "expired",
            *(display.size(step[key]) if step[key] else "-" for key in (*AMOUNTS, "changed_bytes")),
            f"{step['random_bytes'] / step['sampled_bytes']:.0%}" if step["sampled_bytes"] else "-",
        )
        for step in busy
    )
    header = (
        "Time",
        "Point before",
        "Read",
        "Written",
        "Rewritten",
        "Trimmed",
        "Changed",
        "Random",
    )
    _table(body, header, rows)


def _chart(body: Element, timeline: Json) -> None:
    steps, bottom = timeline["steps"], _TOP + _HEIGHT
    most = max(max(s["written_bytes"] + unobserved_bytes(s), s["read_bytes"], 1) for s in steps)
    width = _WIDTH / len(steps)
    svg = _add(body, "svg", viewBox=f"0 0 {_WIDTH} {bottom + 44}", role="img")
    _add(svg, "title", "Reads and writes over time. The table below has the figures.")

    for index, step in enumerate(steps):
        # Each is drawn over the one before, and reads are wider, so that they show behind.
        for colour, amount, inset in (
            (_READ, step["read_bytes"], 0.05),
            (_OTHER, unobserved_bytes(step), 0.2),
            (_WRITTEN, step["written_bytes"], 0.2),
            (_RANDOM, random_bytes(step), 0.2),
        ):
            if amount:
                height = max(1, round(_HEIGHT * amount / most))
                x, across = round((index + inset) * width, 1), round((1 - 2 * inset) * width, 1)
                _add(svg, "rect", x=x, y=bottom - height, width=across, height=height, fill=colour)
    for mark in timeline["marks"]:
        is_alert = mark["mark"] == "alert"
        x, y = round((mark["step"] + is_alert) * width), 12 + 16 * is_alert
        label = f"alert {mark['alert']}" if is_alert else f"clean point {mark['alert']}"
        anchor = {"text-anchor": "end" if x > _WIDTH / 2 else "start"}
        _add(svg, "line", x1=x, x2=x, y1=y + 3, y2=bottom, stroke="#a00" if is_alert else "#070")
        _add(svg, "text", label, x=x, y=y, **anchor)

    _add(svg, "line", x1=0, x2=_WIDTH, y1=bottom, y2=bottom, stroke="#555")
    scale = f"steps of {display.duration(timeline['step_sec'])}, up to {display.size(most)} each"
    for x, side, label in (
        (0, "start", _time(steps[0]["time"])),
        (_WIDTH // 2, "middle", scale),
        (_WIDTH, "end", _time(steps[-1]["time"])),
    ):
        _add(svg, "text", label, x=x, y=bottom + 16, **{"text-anchor": side})
    legend = {
        _READ: "reads",
        _WRITTEN: "writes",
        _RANDOM: "random-looking writes",
        _OTHER: "an operator's changes, or before the load",
    }
    for index, (colour, label) in enumerate(legend.items()):
        _add(svg, "rect", x=index * 190, y=bottom + 28, width=12, height=12, fill=colour)
        _add(svg, "text", label, x=index * 190 + 18, y=bottom + 38)


def _changes(body: Element, volume: Json, report: Json) -> None:
    _add(body, "h2", f"Changes in {volume['name']}")
    files, blocks = volume["files"], volume["blocks"]
    period = f"From {report['since']} to {report['until']}"
    if files:
        _add(body, "p", f"{period}: {files['summary']}.")
        if files["changes"]:
            _table(body, ("Change", "Size", "Path"), map(_file_row, files["changes"]))
        for each in files["unread"]:
            _add(body, "p", f"Also, {each['message']}.")
    elif blocks:
        count = display.count(len(blocks["extents"]), "range")
        more = "more than " if blocks["more_extents"] else ""
        _add(body, "p", f"{period}: {more}{count} of blocks changed. Files were not compared.")
        rows = [
            (e["lba"], e["count"], "zeroes" if e["zero"] else "data") for e in blocks["extents"]
        ]
        if rows:
            _table(body, ("First block", "Blocks", "Became"), rows)
    else:
        _add(body, "p", f"{period}: the two points could not be compared.")


def _file_row(change: Json) -> tuple[str, str, str]:
    entry = change["new"] or change["old"]
    return (
        change["change"] + (", changed" if change.get("content_changed") else ""),
        display.size(entry["size_bytes"]) if entry["type"] == "file" else entry["type"],
        (f"{change['old_path']} \u2192 " if "old_path" in change else "") + change["path"],
    )


def _acts(body: Element, acts: list[Json], log: Json) -> None:
    _add(body, "h2", "Acts")
    if log["entries"]:
        state = "holds" if log["verified"] else f"is BROKEN at entry {log['broken_at']}"
        _add(
            body,
            "p",
            f"The store's audit log has the entries from {log['first_id']}, of "
            f"{_time(log['first_time'])}, to {log['last_id']}. Its chain of hashes {state}. "
            f"The last hash is {log['last_hash']}.",
        )
    if not acts:
        _add(body, "p", "The audit log lists none that concern this report.")
        return
    _add(body, "p", "Newest first. Callers and reasons are as they were stated, and not checked.")
    keys = ("kind", "name", "details", "caller", "reason", "tool")
    rows = ((a["id"], _time(a["time"]), *(a.get(key, "") for key in keys)) for a in reversed(acts))
    _table(body, ("Id", "Time", *(key.capitalize() for key in keys)), rows)
