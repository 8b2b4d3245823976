# SPDX-License-Identifier: BSD-3-Clause
"""The table of commands, and the forms of points, agree with what the target takes."""

import base64
import json
import subprocess
import sys
from datetime import datetime, timedelta

import pytest

from harness.lab import ROOT
from spdk_timetravel.commands import COMMANDS, PAGING
from spdk_timetravel.target import RpcError


def rpc(volume, *words):
    command = [sys.executable, ROOT / "scripts/rpc.py", "-s", volume.target.socket_path, *words]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def test_every_method_and_parameter_has_a_command_and_an_option(lab):
    target = lab.start()
    methods = {m for m in target.call("rpc_get_methods") if m.startswith(("bdev_tt_", "tt_"))}
    assert {command.method for command in COMMANDS} == methods

    for command in COMMANDS:
        # The refusal of an unknown parameter lists the known ones.
        with pytest.raises(RpcError, match="It takes:") as refusal:
            target.call(command.method, unknown=1)
        taken = refusal.value.message.partition("It takes:")[2].split()
        params = command.params + (PAGING if command.paged else ())
        assert {param.name for param in params} == set(taken), command.method


def test_a_local_time_names_the_same_point_as_its_seq(volume, monkeypatch):
    first = volume.overwrite()
    volume.overwrite()
    monkeypatch.setenv("TZ", "IST-5:30")
    local = datetime.fromisoformat(first.time).replace(tzinfo=None) + timedelta(hours=5.5)

    reply = rpc(volume, "tt_read", volume.name, "-l", "0", "-c", "256", "--at", str(local))
    assert base64.b64decode(reply["data"]) == first.data[volume.span(0, 256)]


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
