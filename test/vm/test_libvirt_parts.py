# SPDX-License-Identifier: BSD-3-Clause
"""The parts of timekits vm that a real libvirt or an honest agent would not exercise."""

import json
import sys
from types import SimpleNamespace

import pytest

from spdk_timetravel.timekits.errors import Failure
from spdk_timetravel.timekits.vm import hypervisor
from spdk_timetravel.timekits.vm.agent import Agent
from spdk_timetravel.timekits.vm.definition import Definition
from spdk_timetravel.timekits.vm.double import double_of


def agent_that_says(*replies):
    """It repeats the last reply for ever."""
    waiting = [each if isinstance(each, str) else json.dumps({"return": each}) for each in replies]
    return Agent(
        SimpleNamespace(ask_agent=lambda *_: waiting.pop(0) if waiting[1:] else waiting[0])
    )


@pytest.mark.parametrize(
    "replies",
    [
        ["not JSON"],
        ["[" * 100_000],
        [[]],
        [{"pid": "1"}],
        [{"pid": 1}, {}],
        [{"pid": 1}, {"exited": True, "exitcode": None}],
        [{"pid": 1}, {"exited": True, "exitcode": 0, "out-data": "é"}],
    ],
    ids=lambda replies: str(replies)[:60],
)
def test_nonsense_from_an_agent_is_a_failure(replies):
    with pytest.raises(Failure, match="makes no sense"):
        agent_that_says(*replies).shell("true")


def test_an_agent_cannot_stall_a_command_or_drop_bytes_unnoticed():
    with pytest.raises(Failure, match="did not end"):
        agent_that_says({"pid": 1}, {"exited": False}).shell("true", timeout_sec=0.1)
    with pytest.raises(Failure, match="only part"):
        agent_that_says(1000, {"count": 2}).write("/file", [(0, b"abc")])
    assert agent_that_says({"pid": 1}, {"exited": True, "signal": 9}).shell("true").code == 137


def test_a_missing_binding_is_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, "libvirt", None)
    with pytest.raises(Failure, match="python3-libvirt"):
        hypervisor._binding.__wrapped__()


def test_only_this_machines_libvirt_counts_as_local():
    assert hypervisor.is_local("qemu:///system") and hypervisor.is_local("an-alias")
    assert not hypervisor.is_local("qemu+ssh://root@other.invalid/system")


@pytest.mark.parametrize(
    ("last", "expected"), [("sdc", "vda"), ("vdb", "vdc"), ("vdz", "vdaa"), ("vdaz", "vdba")]
)
def test_a_new_disk_comes_after_the_others(last, expected):
    disk = f'<disk device="disk"><target dev="{last}"/></disk>'
    assert Definition(f"<domain><devices>{disk}</devices></domain>").add_disk("/s").name == expected


def test_every_node_of_memory_becomes_shared():
    definition = Definition("""
        <domain>
            <memoryBacking><hugepages/><access mode="shared"/></memoryBacking>
            <cpu><numa><cell id="0"/><cell id="1" memAccess="private"/></numa></cpu>
        </domain>
    """)
    assert not definition.shares_memory
    definition.share_memory()
    assert definition.shares_memory and "hugepages" in definition.text()


def test_a_double_shares_nothing_that_it_could_write_to(tmp_path):
    variables = tmp_path / "VARS.fd"
    variables.touch()
    original = Definition(f"""
        <domain xmlns:qemu="http://libvirt.org/schemas/domain/qemu/1.0">
            <name>web</name><uuid>SHARED</uuid>
            <os><nvram template="/blank.fd">{variables}</nvram></os>
            <devices>
                <disk type="vhostuser"><source path="SHARED"/><target dev="vda"/></disk>
                <disk type="file"><source file="SHARED"/><target dev="vdb"/></disk>
                <disk type="file" device="cdrom"><source file="/seed"/><target dev="sda"/></disk>
                <disk type="network" device="cdrom"><source name="SHARED"/></disk>
                <interface>SHARED</interface><hostdev>SHARED</hostdev><vsock>SHARED</vsock>
                <filesystem>SHARED</filesystem><shmem>SHARED</shmem><channel>SHARED</channel>
                <memory model="nvdimm">SHARED</memory>
                <rng><backend model="egd">SHARED</backend></rng>
                <tpm><backend type="passthrough">SHARED</backend></tpm>
                <tpm><backend type="emulator"><source path="SHARED"/></backend></tpm>
            </devices>
            <qemu:commandline>SHARED</qemu:commandline>
        </domain>
    """)
    double = double_of(original, "double", {"vda": "/clone"})
    assert "SHARED" not in double.text()
    assert [disk.source for disk in double.disks] == ["/clone", "/seed"]
    nvram = double.root.find("os/nvram")
    assert (nvram.text, nvram.attrib) == (None, {"template": str(variables)})
