# SPDX-License-Identifier: BSD-3-Clause
"""An installed timekits init starts the service. A script stands in for systemctl."""

import socket

import pytest

from harness.lab import spdk_root
from spdk_timetravel import programs
from spdk_timetravel.timekits import cli, options
from spdk_timetravel.timekits.setup import service


@pytest.fixture
def calls(tmp_path, monkeypatch):
    (script := tmp_path / "systemctl").write_text('#!/bin/sh\necho "$@" >>calls\nexit 1\n')
    script.chmod(0o755)
    (tmp_path / "calls").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.syspath_prepend(spdk_root() / "python")
    monkeypatch.setattr(programs, "IS_INSTALLED", True)
    monkeypatch.setattr(options, "SPDK_SOCKET", "rpc.sock")
    monkeypatch.setattr(service, "_SYSTEMD", tmp_path)
    return tmp_path / "calls"


def test_only_init_starts_it_and_only_for_its_own_socket(calls, capfd):
    assert cli.main(["list"]) == cli.main(["-s", "other.sock", "init", "drive"]) == 1
    assert calls.read_text() == ""
    assert cli.main(["init", "drive"]) == 1
    assert calls.read_text() == "enable --now bdev-timetravel\n"
    assert "the service did not start" in capfd.readouterr().err


def test_a_target_that_is_running_is_left_alone(calls):
    with socket.create_server("rpc.sock", family=socket.AF_UNIX):
        service.start_if_absent("rpc.sock")
    assert calls.read_text() == ""
