# SPDX-License-Identifier: BSD-3-Clause
"""The audit log and timekits report, on a real target."""

import json
import os
import random
import re
import subprocess
import sys
import time
from html.parser import HTMLParser

from harness import vendor_commands as vendor
from harness.bases import FileBase
from harness.checks import refused, wait_until
from harness.disk_images import make, write_tree
from harness.lab import MIB, ROOT
from harness.timekits import Timekits
from harness.volume import Volume
from spdk_timetravel.timekits.incident.audit import AuditLog

STATED = {"caller": "Zoë", "reason": 'ticket "7"\n<b>', "tool": "a script"}
PAGES = [{"src_lba": 0, "dst_lba": 8, "count": 1}]


def log_of(volume):
    return volume.entries("tt_get_audit_log")


def kinds(entries):
    return [entry["kind"] for entry in entries]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes |= dict(attrs).keys()

    def handle_data(self, data):
        self.texts.append(data)


def test_each_act_is_recorded_with_its_caller_and_survives_a_kill(volume):
    first = volume.overwrite()
    volume.overwrite()
    volume.unexport()
    merge = {"sources": [0], "dst_lba": 16, "count": 1, "base": first.at}
    acts = [
        ("policy", "bdev_tt_set_policy", {"min_retention_sec": 60}),
        ("snapshot", "tt_snapshot_create", {"snapshot": "monday"}),
        ("snapshot_delete", "tt_snapshot_delete", {"snapshot": "monday"}),
        ("query", "tt_diff", {"since": first.at}),
        ("read", "tt_read", {"lba": 0, "count": 1, "at": first.at}),
        ("rollback", "tt_rollback_all", {"to": first.at}),
        ("range_clone", "tt_range_clone", {"ranges": PAGES}),
        ("range_move", "tt_range_move", {"ranges": PAGES}),
        ("range_merge", "tt_range_merge", merge),
        ("attributes", "tt_range_set_attr", {"lba": 0, "count": 1, "immutable": True}),
        ("resize", "bdev_tt_resize", {"size_mib": 3}),
        ("clone", "bdev_tt_clone", {"name": "copy", "source": "tt0"}),
        ("destroy", "bdev_tt_delete", {"name": "copy", "destroy": True}),
        ("add_volume", "bdev_tt_add_volume", {"name": "new", "store": "tt0", "size_mib": 1}),
        ("purge", "tt_purge", {}),
        ("give_up_unreadable", "tt_verify_start", {"give_up_unreadable": True}),
        ("hold", "tt_hold", {"tag": "case"}),
        ("release", "tt_release", {"tag": "case"}),
        ("lock", "tt_lock", {"duration_sec": 60}),
    ]
    for _, method, params in acts:
        volume.target.call(method, **{"name": "tt0"} | params, **STATED)
    volume.target.call("bdev_tt_view", name="then", source="tt0", caller="bo")

    volume.call("tt_rollback_all", to=first.at, purged="zero", dry_run=True, **STATED)
    volume.call("bdev_tt_set_policy", **STATED)
    volume.call("bdev_tt_get_stats", **STATED)
    with refused("locked"):
        volume.call("tt_purge", **STATED)
    for bad in "x" * 256, 7, "a\0b":
        with refused("reason", "255 bytes"):
            volume.call("tt_hold", tag="x", reason=bad)

    log = log_of(volume)
    assert kinds(log) == [*(kind for kind, _, _ in acts), "view"]
    assert all(entry.items() >= STATED.items() for entry in log[:-1])
    named = {entry["kind"]: (entry["name"], entry["details"]) for entry in log}
    assert named["snapshot_delete"] == ("tt0", 'snapshot="monday"')
    assert named["destroy"] == ("copy", "destroy=true")
    assert named["add_volume"] == ("new", 'store="tt0" size_mib=1')
    assert named["view"] == ("tt0", 'name="then" source="tt0"')
    volume.kill()
    volume.start()
    assert volume.entries("tt_get_audit_log", limit=3) == log

    recipe = re.search(r"python3 -c '(.*?)'", (ROOT / "docs/audit.md").read_text(), re.DOTALL)[1]
    text = json.dumps({"entries": log})
    last = subprocess.check_output([sys.executable, "-c", recipe], input=text, text=True)
    assert (log[0]["previous_hash"], last.strip()) == ("0" * 64, log[-1]["hash"])
    assert AuditLog(log, []).broken_at() is None
    assert AuditLog([log[0], *log[2:]], []).broken_at() == 3
    assert AuditLog([log[0], log[1] | {"caller": "bo"}, *log[2:]], []).broken_at() == 2


def test_purge_without_a_range_takes_the_whole_volume(volume):
    first = volume.overwrite()
    volume.overwrite()
    for half in {"lba": 0}, {"count": 1}:
        with refused("is missing", "both"):
            volume.call("tt_purge", **half)
    assert volume.call("tt_purge")["versions"] == volume.blocks
    with refused("purged"):
        volume.read_at(first.at, volume.blocks - 1, 1)
    volume.check()


def test_a_flood_pushes_nothing_out_and_stops_no_recovery(lab):
    volume = Volume(lab, FileBase(lab), min_retention_sec=0, max_memory_mib=32)
    volume.call("tt_snapshot_create", snapshot="kept", caller="ada")
    volume.overwrite()
    volume.unexport()
    [first] = log_of(volume)
    long = {"caller": "c" * 255, "reason": "r" * 255, "tool": "t" * 255}
    for _ in range(1000):
        volume.call("tt_hold", tag="flood", **long)
    volume.call("tt_release", tag="flood")
    timekits = Timekits(volume)
    assert timekits.json("recover", "tt0", "--to", "snap:kept", "-y")["rolled_back"]
    volume.stop()
    assert "not in the audit log, which is full: hold of tt0" in volume.target.log()
    volume.start()

    log, reply = log_of(volume), volume.call("tt_get_audit_log", limit=1)
    assert log[0] == first
    assert "rollback" in kinds(log)
    [unlisted] = reply["unlisted"]
    assert (unlisted["kind"], len(log) + unlisted["count"]) == ("hold", log[-1]["id"])
    assert reply["used_bytes"] <= reply["limit_bytes"] <= MIB
    assert AuditLog(log, []).broken_at() is None
    assert "does not list" in timekits.error("report", "tt0", "--blocks", "-o", "flood.html")


def test_runs_of_reads_share_an_entry_and_tools_say_who_runs_them(lab):
    volume = Volume(lab, FileBase(lab), guest_access="query")
    timekits, first = Timekits(volume), volume.overwrite()
    volume.overwrite()
    for _ in range(3):
        volume.read_all_at(first.at)
        vendor.query(volume.host, vendor.TIME_QUERY_ALL)
        timekits.text("recover", "tt0", "--to", first.at, "-n", "--caller", "ada", "--reason=look")
    log = log_of(volume)
    assert [(entry["caller"], entry["reason"], entry["tool"]) for entry in log[2:]] == [
        ("ada", "look", f"timekits recover tt0 --to {first.at} -n")
    ]
    assert kinds(log[:2]) == ["read", "guest_query"]

    volume.unexport()
    timekits.text("export", "tt0", "disk.raw", "--reason", "out")
    timekits.text("import", "tt0", "disk.raw", "--reason", "in")
    done = {(entry["kind"], entry["reason"]) for entry in log_of(volume) if entry["caller"]}
    assert done >= {("export", "out"), ("import", "in")}

    command = [sys.executable, ROOT / "scripts/rpc.py", "-s", volume.target.socket_path]
    command += ["bdev_tt_delete", "tt0", "--destroy", "--reason", "done"]
    subprocess.run(command, env=os.environ | {"TT_CALLER": "bo"}, check=True)
    assert "destroy of tt0 (destroy=true), caller 'bo', reason 'done'" in volume.target.log()


def test_a_report_after_the_recovery_shows_the_damage(lab):
    odd = '<img src=x onerror="alert(1)">&amp;'
    contents = {odd: b"plain text, " * (9 * MIB // 12), "spared": b"well"}
    data = make(
        "ext4", lab.folder / "fs.img", write_tree(lab.folder / "tree", contents)
    ).read_bytes()
    volume = Volume(lab, FileBase(lab), size_mib=len(data) // MIB)
    timekits = Timekits(volume)
    volume.host.write(0, data)
    time.sleep(1.1)
    noise = random.Random(1)
    for lba in range(0, volume.blocks, 8):
        if all(b"plain text" in data[volume.span(each, 1)] for each in range(lba, lba + 8)):
            volume.host.read(lba, 8)
            volume.host.write(lba, noise.randbytes(8 * 4096))
    wait_until(lambda: volume.entries("tt_get_alerts"), "an alert")
    volume.unexport()
    timekits.text("recover", "tt0", "--yes", "--caller", "ada", "--reason", "</td><script>")
    volume.call("tt_alert_ack", id=1, caller="bo")

    report = timekits.json("report", "tt0", "-o", "incident.html")
    [changes] = (each["files"]["changes"] for each in report["volumes"])
    assert [(change["change"], change["path"]) for change in changes] == [("changed", f"/{odd}")]
    assert (report["alert"]["id"], report["rollback"]["caller"]) == (1, "ada")
    assert kinds(report["acts"])[-3:] == ["rollback", "release", "alert_ack"]
    assert report["audit_log"]["verified"]
    page = Page(lab.folder / "incident.html")
    for text in f"/{odd}", "</td><script>", report["alert"]["reason"], "alert 1", "clean point 1":
        assert text in page.texts
    assert not page.tags & {"script", "img", "link"}
    assert not page.attributes & {"src", "href"}

    assert "--force" in timekits.error("report", "tt0", "-o", "incident.html")
    assert "no folder" in timekits.error("report", "tt0", "-o", "gone/incident.html")
    assert "names no bdev" in timekits.error("report", "tt9")
    assert "1 changed file" in timekits.text("report", "tt0", "-o", "incident.json")
    assert json.loads((lab.folder / "incident.json").read_text())["since"] == report["since"]


def test_a_report_says_what_it_could_not_read(volume):
    timekits = Timekits(volume)
    volume.overwrite()
    assert "only its blocks" in timekits.error("report", "tt0", "-o", "raw.html")
    assert "This report is incomplete." in Page(volume.lab.folder / "raw.html").texts
    [found] = timekits.json("report", "tt0", "--blocks")["volumes"]
    assert found["blocks"]["extents"] == [{"lba": 0, "count": volume.blocks, "zero": False}]
