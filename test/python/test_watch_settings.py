# SPDX-License-Identifier: BSD-3-Clause
"""The settings of timekits watch, its test message and its start, none of which needs a target."""

import json
import re
import socket

import pytest

from harness.checks import wait_until
from harness.lab import ROOT
from harness.receivers import SECRET, MailServer, Webhook
from harness.watcher import PYTHONS, Watcher
from spdk_timetravel.timekits import cli
from spdk_timetravel.timekits.watch import destinations, settings


def gather(*words):
    return settings.gather(cli.make_parser().parse_args(["watch", *map(str, words)]))


@pytest.mark.parametrize("python", PYTHONS)
def test_a_test_message_says_how_each_destination_fared(lab, python):
    hook, refusing, mail = Webhook(lab), Webhook(lab, 403), MailServer(lab)
    closed = lab.cleanup.enter_context(socket.socket())
    closed.bind(("127.0.0.1", 0))
    unreachable = f"json://127.0.0.1:{closed.getsockname()[1]}/{SECRET}"
    urls = hook.url, hook.url, refusing.url, unreachable, mail.url
    words = [word for url in urls for word in ("--notify", url)]
    done = Watcher(lab, python=python).run("--test", *words, "--run", "echo $TT_KIND; exit 3")
    assert done.stdout.splitlines() == [
        "json-1: delivered",
        "json-2: FAILED: it answered with HTTP status 403",
        "json-3: FAILED: Connection refused",
        "mailto-4: delivered",
        "command-1: FAILED: it exited with 3",
    ]
    assert (done.returncode, done.stderr) == (1, "test\n")
    assert hook.titles() == ["This is a test"]
    assert mail.taken[0].get_content_type() == "text/plain"
    assert "Nothing is wrong" in mail.taken[0].get_content()


def test_a_command_that_hangs_is_ended(monkeypatch, capfd):
    monkeypatch.setattr(destinations, "_COMMAND_SEC", 0.1)
    assert cli.main(["watch", "--test", "--json", "--run", "sleep 600"]) == 1
    assert "was killed" in json.loads(capfd.readouterr().out)["destinations"][0]["error"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (f"json://host/{SECRET}", "write NAME = VALUE"),
        (f"json://host/{SECRET}?a=b", "write NAME = VALUE"),
        ("run =", "write NAME = VALUE"),
        (f"notify = nothing://{SECRET}", "Apprise cannot use this URL"),
        (f"notify = {SECRET}", "Apprise cannot use this URL"),
        (f"notify = https://127.0.0.1/{SECRET}", "jsons:// in place of https://"),
        (f"listen = {SECRET}:80", "for listen, give a port"),
        ("listen = 65536", "for listen, give a port"),
        ("interval = 0", "for interval, give a duration"),
        ("down-after = soon", "for down-after, give a duration"),
    ],
)
def test_a_bad_line_is_named_and_not_shown(tmp_path, capfd, line, words):
    config = tmp_path / "watch.conf"
    config.write_text(f"# A comment\n\n{line}\n")
    assert cli.main(["watch", "--test", "--config", str(config)]) == 1
    errors = capfd.readouterr().err
    assert f"{config}, line 3: " in errors
    assert words in errors
    assert SECRET not in errors


def test_the_shipped_settings_show_the_defaults_and_usable_urls(tmp_path):
    shipped, config = ROOT / "packaging/watch.conf", tmp_path / "watch.conf"
    assert gather("--config", shipped) == settings.Settings([], [], ("127.0.0.1", 9420), 5, 30)
    config.write_text(re.sub(r"(?m)^#(?=\w)", "", shipped.read_text()))
    given = gather("--config", config)
    assert (given.listen, given.interval, given.down_after) == (("127.0.0.1", 9420), 5, 30)
    names = [each.name for each in destinations.chosen(given)]
    assert names == ["mailtos-1", "https-2", "jsons-3", "command-1"]
    given = gather("--config", config, "--run", "true", "--listen", "off", "--interval", "10ms")
    assert (len(given.run), given.listen, given.interval) == (2, (), 0.01)


def test_systemd_hears_of_a_good_start_and_a_port_in_use_is_an_error(lab):
    manager = lab.cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    manager.bind("")
    manager.settimeout(60)
    address = f"@{manager.getsockname()[1:].decode()}"
    watcher = Watcher(lab).start("--down-after", "10ms", NOTIFY_SOCKET=address)
    wait_until(lambda: "its socket is not there" in watcher.log(), "the report")
    assert manager.recv(100) == b"READY=1"
    assert "nobody is told" in watcher.log()
    assert watcher.get("/")[0] == 404

    port = re.search(r":(\d+)/metrics", watcher.log())[1]
    done = watcher.run("--listen", port, "--state", lab.folder / "other")
    assert done.returncode == 1
    assert f"cannot serve /metrics on 127.0.0.1:{port}: Address already in use" in done.stderr


def test_the_unit_gives_options_that_the_command_takes():
    unit = (ROOT / "packaging/bdev-timetravel-watch.service.in").read_text().replace("\\\n", "")
    _program, *words = re.search(r"(?m)^ExecStart=(.*)", unit)[1].split()
    args = cli.make_parser().parse_args(words)
    assert (args.config.name, str(args.state)) == ("watch.conf", "${STATE_DIRECTORY}")
