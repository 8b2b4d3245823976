# SPDX-License-Identifier: BSD-3-Clause
"""timekits watch delivers what a real target has to report, whatever fails on the way."""

import json
import os
import signal
import time

import pytest

from harness.bases import FileBase
from harness.checks import wait_until
from harness.lab import MIB
from harness.receivers import SECRET, MailServer, Webhook
from harness.setup import Operator
from harness.siblings import add_volume, destroy
from harness.volume import Volume
from harness.watcher import PYTHONS, Watcher
from spdk_timetravel.nvme_tcp import NvmeError

KEEP_JSON = "cat >>messages"


def fill_quota(store, name):
    """The quickest way to an alert, which it returns."""
    volume = add_volume(store, "filler", 4)
    volume.call("bdev_tt_set_volume_policy", quota_mib=16)
    with pytest.raises(NvmeError):
        for _ in range(5):
            volume.overwrite()
    wait_until(lambda: volume.entries("tt_get_alerts"), "the alert")
    volume.unexport()
    # Or each start of the target would raise it again.
    volume.call("bdev_tt_set_volume_policy", quota_mib=0)
    volume.call("bdev_tt_rename", new_name=name)
    volume.name = name
    return volume, volume.entries("tt_get_alerts")[-1]


def kept(lab, count):
    """The messages that KEEP_JSON has been given, once there are so many."""
    path = lab.folder / "messages"
    wait_until(lambda: path.exists() and path.read_text().count("\n") >= count, "the command")
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_an_attack_reaches_every_destination_that_works_and_later_the_others(lab):
    volume = Volume(lab, FileBase(lab), size_mib=16)
    volume.target.call("tt_group_set", group="web", volumes=["tt0"])
    silent, failing, hook = Webhook(lab, None), Webhook(lab, 503), Webhook(lab)
    config = lab.folder / "watch.conf"
    config.write_text("".join(f"notify = {each.url}\n" for each in (silent, failing, hook)))
    watcher = Watcher(lab, volume.target).start("--config", config, "--run", KEEP_JSON)

    volume.host.write(0, b"plain text, " * (16 * MIB // 12) + b"done")
    clean = volume.mark()
    time.sleep(1.1)
    for lba in range(0, volume.blocks, 32):
        volume.host.read(lba, 32)
        volume.write(lba, 32)

    message = hook.wait_for("Ransomware is suspected on tt0")
    assert message["type"] == "failure"
    assert f"Clean point: {clean.at}," in message["message"]
    assert "timekits recover web --dry-run" in message["message"]
    expected = {"kind": "ransomware", "id": 1, "volume": "tt0", "group": "web", "clean": clean.at}
    assert expected.items() <= kept(lab, 1)[0].items()

    wait_until(lambda: "deliver to json-2: it answered with HTTP status 503" in watcher.log(), "it")
    failing.status = 200
    assert failing.wait_for("Ransomware") == message
    watcher.wait_for_value("watch_waiting_messages", 0, destination="json-2")
    assert watcher.values("watch_waiting_messages", destination="json-1") == [1]
    assert watcher.values("watch_failures_total", destination="json-2")[0] >= 1
    assert watcher.values("unacknowledged_alerts", kind="ransomware") == [1]
    assert len(hook.taken) == 1
    saved = [path.read_text() for path in watcher.state.iterdir()]
    assert SECRET not in "".join([watcher.log(), watcher.get()[1], *saved])
    assert "every user can read the URLs" in watcher.log()


def test_no_restart_of_either_side_loses_or_repeats_an_alert(lab, volume):
    dealt_with = fill_quota(volume, "old")[1]
    volume.call("tt_alert_ack", id=dealt_with["id"])
    first = fill_quota(volume, "first")[0]
    hook, late = Webhook(lab), Webhook(lab, None)
    words = "--notify", hook.url, "--notify", late.url
    watcher = Watcher(lab, volume.target).start(*words)
    wait_until(lambda: late.attempts, "a delivery to be under way")
    watcher.wait_for_value("watch_deliveries_total", 1, destination="json-1")
    watcher.wait_until_saved(waiting=1)
    watcher.kill()

    # While nobody watches, one volume goes, and another's alert is raised and acknowledged.
    destroy(first)
    volume.call("tt_alert_ack", id=fill_quota(volume, "second")[1]["id"])
    volume.kill()
    late.status = 200
    watcher.start(*words)
    late.wait_for("first")
    volume.start()
    watcher.follow(volume.target)
    for each in hook, late:
        assert "already been acknowledged" in each.wait_for("second")["message"]
        assert each.titles() == [f"The quota of {n} is filling up" for n in ("first", "second")]


def test_a_target_that_is_hung_or_dead_is_reported_once_and_so_is_its_return(lab, volume):
    hook = Webhook(lab)
    words = "--notify", hook.url, "--down-after", "1s"
    os.kill(volume.target.pid, signal.SIGSTOP)
    try:
        watcher = Watcher(lab, volume.target).start(*words)
        assert "seems to be hung" in hook.wait_for("The target is down")["message"]
        assert watcher.values("up") == [0]
    finally:
        os.kill(volume.target.pid, signal.SIGCONT)
    assert hook.wait_for("The target answers again")["type"] == "success"
    watcher.wait_for_value("up", 1)

    volume.kill()
    wait_until(lambda: "is down" in hook.titles()[-1], "the report")
    watcher.wait_for_value("up", 0)
    assert not watcher.values("full")
    watcher.wait_until_saved()
    watcher.kill()
    volume.start()
    watcher.follow(volume.target)
    watcher.start(*words)
    wait_until(lambda: "answers again" in hook.titles()[-1], "its return")
    # On a busy machine, a target may be silent for a second at other times too.
    titles = hook.titles()
    assert set(titles[::2]) == {"The target is down"}
    assert set(titles[1::2]) == {"The target answers again"}


def test_a_read_only_store_is_reported_until_it_is_seen_to_take_writes(lab, volume):
    def reload(**params):
        volume.call("bdev_tt_unload")
        watcher.wait_for_value("up", 1)
        wait_until(lambda: not watcher.values("read_only"), "the store to go")
        assert "writes again" not in watcher.log()
        volume.target.call("bdev_tt_load", base_bdev_name="base0", **params)

    watcher = Watcher(lab, volume.target).start("--run", KEEP_JSON)
    reload(read_only=True)
    assert kept(lab, 1)[0]["kind"] == "read_only"
    reload()
    assert [each["kind"] for each in kept(lab, 2)] == ["read_only", "writable"]


def test_what_is_broken_comes_in_one_message_and_again_when_more_breaks(lab):
    def reports():
        """On a busy machine, the target may be reported down in between."""
        return [each for each in kept(lab, 1) if each["subject"] == "setup"]

    operator = Operator(lab)
    operator.init()
    operator.target.call("bdev_tt_add_volume", name="web", store="store0", size_mib=1)
    export = operator.expose("web", "--nbd")
    watcher = Watcher(lab, operator.target).start("--run", KEEP_JSON, "--down-after", "500ms")
    watcher.wait_for_value("broken", 0)

    operator.target.call("tt_nbd_stop", socket=export["name"])
    wait_until(reports, "the export to be reported")
    assert reports()[0]["title"].endswith("Not being served: the nbd export of web")
    operator.target.call("bdev_tt_unload", name="web")
    wait_until(lambda: len(reports()) == 2, "the store to be reported")
    assert "the store store0 on" in reports()[1]["text"]
    assert len(reports()[1]["broken"]) == 2
    watcher.wait_for_value("broken", 2)

    operator.text("resume")
    wait_until(lambda: len(reports()) == 3, "the all-clear")
    (operator.state / "setup.json").write_text("{")
    wait_until(lambda: len(reports()) == 4, "the file to be reported")
    assert [each["kind"] for each in reports()] == ["broken", "broken", "mended", "broken"]
    assert "cannot read" in reports()[3]["broken"]["the saved setup"]
    watcher.wait_for_value("up", 1)


@pytest.mark.parametrize("python", PYTHONS)
def test_a_name_stays_text_in_mail_chat_and_commands(lab, volume, python):
    name = "<b>@all [a](x://y) `touch b` $(touch c)'\";\u202e{0}"
    fill_quota(volume, name)
    hook, mail = Webhook(lab), MailServer(lab)
    command = f'printf %s "$TT_VOLUME" >name; {KEEP_JSON}'
    watcher = Watcher(lab, volume.target, python)
    urls = f"{hook.url}&format=markdown", f"{mail.url}&format=html"
    watcher.start("--notify", urls[0], "--notify", urls[1], "--run", command)

    assert kept(lab, 1)[0]["volume"] == (lab.folder / "name").read_text() == name
    assert not list(lab.folder.glob("[bc]"))
    wait_until(lambda: mail.taken, "the mail")
    [letter], chat = mail.taken, hook.wait_for("quota")
    assert r"\x3cb\x3e\x40all \x5ba\x5d(x\x3a//y)" in letter["Subject"]
    for text in letter.get_body().get_content(), chat["title"], chat["message"]:
        assert "x3cb" in text
        assert not any(each in text for each in ("<b>", "@all", "[a]", "x://y", "`", "\u202e"))
    wait_until(lambda: "\\u202e" in watcher.log(), "the log")


def test_a_refused_message_holds_up_no_other_nor_does_trouble_with_the_state(lab, volume):
    for name in "refused", "taken":
        fill_quota(volume, name)
    words = "--run", f'[ "$TT_VOLUME" != refused ] && {KEEP_JSON}'
    watcher = Watcher(lab, volume.target).start(*words)
    assert [each["volume"] for each in kept(lab, 1)] == ["taken"]
    assert "cannot deliver to command-1: it exited with 1" in watcher.log()
    assert "another timekits watch is using" in watcher.run().stderr
    watcher.kill()

    for path in watcher.state.glob("*.json"):
        path.write_text('{"seen": 1')
        path.with_suffix(".new").unlink(missing_ok=True)
        path.with_suffix(".new").mkdir()
    watcher.start(*words)
    assert [each["volume"] for each in kept(lab, 2)] == ["taken", "taken"]
    assert "is damaged" in watcher.log()
    assert "cannot save" in watcher.log()
    watcher.process.send_signal(signal.SIGINT)
    assert watcher.process.wait(60) == 130
