# SPDX-License-Identifier: BSD-3-Clause
"""The table of commands, the forms of points and the reports agree with a real target."""

import base64
import json
import re
import subprocess
import sys
from argparse import Namespace
from datetime import datetime, timedelta

import pytest

from harness.checks import wait_until
from harness.lab import MIB, ROOT
from harness.timekits import Timekits
from spdk_timetravel.commands import COMMANDS, PAGING
from spdk_timetravel.target import RpcError
from spdk_timetravel.timekits.client import Client
from spdk_timetravel.timekits.commands import metrics, status
from spdk_timetravel.timekits.errors import Refusal
from spdk_timetravel.timekits.statement import StatingClient


def rpc(volume, *words):
    command = [sys.executable, ROOT / "scripts/rpc.py", "-s", volume.target.socket_path, *words]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def index_metrics(report):
    prefix = "timetravel_index_"
    return {each["name"].removeprefix(prefix): each["value"] for each in report["metrics"]}


def test_every_method_and_parameter_has_a_command_and_an_option(lab):
    target = lab.start()
    methods = {m for m in target.call("rpc_get_methods") if m.startswith(("bdev_tt_", "tt_"))}
    assert {command.method for command in COMMANDS} == methods

    for command in COMMANDS:
        # The refusal of an unknown parameter lists the known ones.
        with pytest.raises(RpcError, match="It takes:") as refusal:
            target.call(command.method, caller="ada", reason="a test", tool="", unknown=1)
        assert refusal.value.message.startswith("'unknown'")
        taken = refusal.value.message.partition("It takes:")[2].split()
        params = command.params + (PAGING if command.paged else ())
        assert {param.name for param in params} == set(taken), command.method


def test_timekits_states_nothing_to_a_target_that_is_too_old_for_it(volume, monkeypatch):
    def call_old_target(_, method, /, **params):
        try:
            return volume.target.call(
                method, **{k.replace("caller", "?"): v for k, v in params.items()}
            )
        except RpcError as error:
            raise Refusal(error.code, error.message.replace("?", "caller")) from None

    monkeypatch.setattr(Client, "__init__", lambda *_: None)
    monkeypatch.setattr(Client, "call_despite_interrupts", call_old_target)
    assert StatingClient("", Namespace(), ["status"]).stats("tt0")["name"] == "tt0"


def test_a_local_time_names_the_same_point_as_its_seq(volume, monkeypatch):
    first = volume.overwrite()
    volume.overwrite()
    monkeypatch.setenv("TZ", "IST-5:30")
    local = datetime.fromisoformat(first.time).replace(tzinfo=None) + timedelta(hours=5.5)

    reply = rpc(volume, "tt_read", volume.name, "-l", "0", "-c", "256", "--at", str(local))
    assert base64.b64decode(reply["data"]) == first.data[volume.span(0, 256)]


def test_status_and_metrics_give_the_index_on_the_base_and_the_fixed_memory(volume):
    volume.overwrite()
    volume.call("tt_rollback_all", to="seq:0", force=True)
    wait_until(lambda: volume.stats()["index_bytes"] > 0, "the index to be written")
    timekits = Timekits(volume)
    text = timekits.text("status")
    assert re.search(r"^Index +[\d.]+ KiB on the base$", text, re.MULTILINE)
    assert re.search(r"^Memory +.* of 64 MiB .*, of which [\d.]+ MiB is fixed$", text, re.MULTILINE)
    index = index_metrics(json.loads(timekits.text("metrics", "--json")))
    assert 0 < index["stored_bytes"] < MIB < index["fixed_bytes"] <= index["used_bytes"]


def test_status_and_metrics_work_on_a_target_that_has_its_index_in_memory(volume):
    old = volume.stats()
    del old["index_bytes"], old["memory_fixed_bytes"]
    old.pop("volume", None)
    client = Namespace(call=volume.target.call, entries=volume.target.entries, stats=lambda _: old)
    lines = status.run(client, Namespace(volume=None)).lines
    assert re.search(r"^Index +.* of 64 MiB", "\n".join(lines), re.MULTILINE)
    index = index_metrics(metrics.run(client, Namespace(volumes=[], json=True)).data)
    assert (index["stored_bytes"], index["fixed_bytes"]) == (0, old["memory_used_bytes"])


def test_a_list_of_many_pages_comes_out_whole(volume):
    for _ in range(3):
        volume.overwrite()
    expected = volume.entries("tt_addr_query_all", lba=0, count=volume.blocks)
    assert len(expected) == 3 * volume.blocks > 1000

    words = "tt_addr_query_all", volume.name, "-l", "0", "-c", str(volume.blocks)
    assert rpc(volume, *words) == {"entries": expected}
    start = rpc(volume, *words, "--limit", "1001")
    rest = rpc(volume, *words, "--cursor", start["next_cursor"])
    assert (len(start["entries"]), start["entries"] + rest["entries"]) == (1001, expected)
