# SPDX-License-Identifier: BSD-3-Clause
"""timekits vm on a real libvirt, with domains that have no system to boot."""

import json
import os
import pty
import random
import signal
from pathlib import Path

import pytest

from harness.checks import wait_until
from harness.lab import MIB
from harness.libvirt_daemon import Host, Libvirtd, file_disk
from harness.programs import run
from harness.relay import Relay
from spdk_timetravel.timekits.vm.definition import reconnects

BOOTS = '<boot order="1"/>'
SHARED = '<memoryBacking><source type="memfd"/><access mode="shared"/></memoryBacking>'


@pytest.fixture(scope="module")
def libvirtd(tmp_path_factory):
    with Libvirtd(tmp_path_factory.mktemp("libvirt") / "libvirtd.log") as daemon:
        yield daemon


@pytest.fixture
def host(lab, libvirtd):
    return Host(lab, libvirtd)


def image(host, name):
    path = host.lab.folder / name
    raw = path.with_suffix(".bytes")
    raw.write_bytes(random.Random(name).randbytes(MIB + 512))
    run("qemu-img", "convert", "-O", path.suffix[1:], raw, path)
    return path


def add_volumes(host, *names):
    for name in names:
        host.target.call("bdev_tt_add_volume", name=name, store="store0", size_mib=4)


def disks(definition):
    return {disk.name: Path(disk.source).name for disk in definition.disks}


def scribble(host, *volumes):
    """Through a copy of ranges, since their sockets are for the domain."""
    host.text("create", "noise", "--from", image(host, "noise.raw"))
    for name in volumes:
        ranges = [{"src_lba": 0, "dst_lba": 0, "count": 64}]
        host.target.call("tt_range_clone", name=name, source="noise", ranges=ranges)


def differs(host, volume, point):
    return bool(host.target.entries("tt_diff", name=volume, since=point))


def test_a_copy_takes_the_place_of_its_original(host, libvirtd):
    system, other = image(host, "a <&'> b.qcow2"), image(host, "other.raw")
    domain = libvirtd.define(
        "web",
        file_disk(other, "vda")
        + file_disk(Path(str(system).replace("&", "&amp;").replace("<", "&lt;")), "vdb", BOOTS)
        + '<graphics type="vnc" passwd="hunter2"><listen type="none"/></graphics>',
        '<metadata><app:note xmlns:app="urn:example">kept</app:note></metadata>',
    )
    address = domain.definition().disks[1].element.find("address").attrib
    original = system.read_bytes()
    host.text("create", "web", "--from", system)
    add_volumes(host, "logs")

    output, errors = host.finish(host.start("vm", "attach", "web", "web", "logs"), 0)
    assert f"web is now the disk vdb, in place of {system}" in output
    assert "Made the domain's memory shared" in output and "web boots from web." in output
    assert f"the disk vda ({other}) is not covered" in errors
    after = domain.definition()
    assert disks(after) == {"vda": "other.raw", "vdb": "web.vhost", "vdc": "logs.vhost"}
    assert after.disks[1].element.find("address").attrib == address
    assert all(map(reconnects, after.disks[1:]))
    assert after.shares_memory and after.has_agent_channel
    assert 'passwd="hunter2"' in after.text() and "<app:note>kept" in after.text()
    assert host.groups() == {"web": "web-disks", "logs": "web-disks"}
    assert system.read_bytes() == original

    again = host.json("vm", "attach", domain.uuid, "logs", "web")
    assert not again["changed"] and again["boots_from"] == "web"
    assert again["not_covered"] == [{"disk": "vda", "source": str(other)}]
    assert domain.definition().text() == after.text()

    host.crash_and_boot()
    wait_until(lambda: host.sockets() == ["logs.vhost", "web.vhost"], "the saved exports")
    domain.start()


def test_a_stale_copy_replaces_a_disk_only_on_request(host, libvirtd):
    system = image(host, "web.qcow2")
    domain = libvirtd.define("web-vm", file_disk(system, "sda") + file_disk(image(host, "b.raw")))
    before = domain.definition().text()
    host.text("create", "web", "--from", system)
    run("qemu-io", "-f", "qcow2", "-c", "write 1M 512", system)

    error = host.error("vm", "attach", "web-vm", "web")
    assert f"sda ({system}) differs" in error and "attach web-vm web --replace sda" in error
    assert "has no disk vdq" in host.error("vm", "attach", "web-vm", "web", "--replace", "vdq")
    domain.start()
    assert "Shut it down first" in host.error("vm", "attach", "web-vm", "web")
    assert "Shut it down first" in host.error("vm", "attach", "web-vm", "web", "--replace", "sda")
    domain.power_off()
    assert (domain.definition().text(), host.sockets(), host.groups()) == (before, [], {})

    assert f"boots from sda ({system})" in host.text("vm", "attach", "web-vm", "web", "--add")
    outcome = host.json("vm", "attach", "web-vm", "web", "--replace", "sda")
    assert outcome["boots_from"] == "web"
    assert disks(domain.definition()) == {"vda": "b.raw", "vdb": "web.vhost"}


def test_a_running_domain_takes_a_disk_only_with_shared_memory(host, libvirtd):
    add_volumes(host, "first", "second")
    domain = libvirtd.define("db")
    domain.start()
    output = host.text("vm", "attach", "db", "first")
    assert "db needs a restart: it was started without shared memory" in output
    assert disks(domain.present_definition()) == {}
    snapshot = host.json("vm", "snapshot", "db")
    assert not snapshot["application_consistent"] and "no channel" in snapshot["reason"]

    domain.power_off()
    domain.start()
    assert not host.json("vm", "attach", "db", "second")["needs_restart"]
    assert disks(domain.present_definition()) == {"vda": "first.vhost", "vdb": "second.vhost"}
    assert host.groups() == {"first": "db", "second": "db"}


def test_attach_refuses_what_would_harm_and_undoes_what_fails(host, libvirtd):
    add_volumes(host, "taken", "free", "spare", "served")
    host.text("init", host.lab.image("second.img", 256))
    libvirtd.define("other")
    host.text("vm", "attach", "other", "taken")
    host.expose("served", "--nbd")
    host.target.call("tt_group_set", group="pair", volumes=["spare", "served"])
    domain = libvirtd.define("db")
    # It has no bus for a virtio disk, which only libvirt can tell.
    ancient = libvirtd.define("ancient", machine="isapc")

    def state():
        texts = [each.definition().text() for each in (domain, ancient)]
        return texts, host.sockets(), host.groups(), (host.state / "setup.json").read_text()

    before = state()
    for words, reason in [
        (("dv", "free"), "no domain dv at"),
        (("db",), "Name one"),
        (("db", "free", "missing"), "missing"),
        (("db", "free", "taken"), "taken is a disk of the domain other"),
        (("db", "free", "store1"), "different stores"),
        (("db", "free", "spare"), "the group pair is spare, served"),
        (("db", "spare", "served"), "unexpose served"),
        (("ancient", "free"), "cannot define ancient"),
        (("--connect", f"qemu+unix:///session?socket={host.state}/none", "db"), "cannot connect"),
    ]:
        assert reason in host.error("vm", "attach", *words)
        assert state() == before
    assert "no disk of db is a volume" in host.error("vm", "recover", "db")

    process, relay = host.start_until(b"timekits_get_setup", "vm", "attach", "db", "free")
    process.send_signal(signal.SIGINT)
    relay.resume()
    host.finish(process, 128 + signal.SIGINT)
    assert state() == before


def test_the_group_follows_the_disks(host, libvirtd):
    add_volumes(host, "a", "b")
    domain = libvirtd.define("db")
    host.text("vm", "attach", "db", "a", "b")
    domain.handle.detachDeviceFlags(domain.definition().disks[1].text())
    error = host.error("vm", "recover", "db", "--to", "now", "--yes")
    assert "but the group db is a, b" in error and "vm attach db" in error
    host.text("vm", "attach", "db")
    assert host.groups() == {"a": "db"}

    host.text("vm", "attach", "db", "b", "--replace", "vda")
    assert host.groups() == {"b": "db"}
    host.text("unexpose", "b")
    assert "serves nothing for its disk vda" in host.error("vm", "snapshot", "db")
    assert "b is served again" in host.text("vm", "attach", "db", "b")
    assert disks(domain.definition()) == {"vda": "b.vhost"}


def test_recover_asks_before_it_stops_the_domain(host, libvirtd):
    add_volumes(host, "a", "b")
    outside = image(host, "outside.raw")
    domain = libvirtd.define("db", file_disk(outside))
    host.text("vm", "attach", "db", "a", "b")
    good = host.now()
    scribble(host, "a", "b")
    domain.start()
    first_run = domain.handle.ID()
    words = "vm", "recover", "db", "--to", good

    def answer(text, code):
        main, terminal = pty.openpty()
        os.write(main, text)
        result = host.finish(host.start(*words, stdin=terminal), code)
        os.close(main)
        os.close(terminal)
        return result

    def run_id():
        return libvirtd.hypervisor.domain("db").handle.ID()

    assert "no unacknowledged ransomware alert" in host.error("vm", "recover", "db", "--yes")
    assert "Nothing was changed" in host.text(*words, "--dry-run")
    errors = answer(b"n\n", 1)[1]
    assert f"Power db off at once, roll the group db back to {good}, and start db?" in errors
    assert f"the disk vda ({outside}) is not covered" in errors
    assert run_id() == first_run and differs(host, "a", good)

    output, errors = answer(b"y\n", 0)
    assert "Started db." in output and "watching" not in errors
    assert run_id() not in (first_run, -1)
    assert not differs(host, "a", good) and not differs(host, "b", good)

    undo = output.partition("To undo: timekits ")[2].split()
    assert not host.json(*undo, "--yes", "--no-start")["started"]
    assert not domain.is_on() and differs(host, "a", good) and differs(host, "b", good)


def test_recover_finishes_once_it_has_stopped_the_domain(host, libvirtd):
    add_volumes(host, "a")
    outside = image(host, "outside.raw")
    domain = libvirtd.define("db", file_disk(outside))
    host.text("vm", "attach", "db", "a")
    good = host.now()
    scribble(host, "a")
    bad = host.now()

    domain.start()
    relay = Relay(host.target)
    process = host.start("-s", relay.path, "vm", "recover", "db", "--to", good, "--yes")
    relay.run_until(lambda: not domain.is_on())
    process.send_signal(signal.SIGTERM)
    relay.resume()
    assert "Started db." in host.finish(process, 0)[0]
    assert domain.is_on() and not differs(host, "a", good)

    domain.handle.managedSave()
    outside.unlink()
    output, errors = host.finish(host.start("--json", "vm", "recover", "db", "--to", bad, "-y"), 1)
    assert "the rollback is done, but libvirt cannot start db" in errors
    assert json.loads(output)["undo_command"] and not differs(host, "a", bad)
    assert not domain.is_saved()


def test_recover_refuses_while_another_domain_has_a_volume(host, libvirtd):
    add_volumes(host, "a")
    domain = libvirtd.define("db")
    host.text("vm", "attach", "db", "a")
    good = host.now()
    scribble(host, "a")
    libvirtd.define("twin", domain.definition().disks[0].text(), SHARED).start()
    assert "twin is using a too" in host.error("vm", "recover", "db", "--to", good, "--yes")
    assert differs(host, "a", good)


def test_without_an_agent_each_command_says_so(host, libvirtd):
    add_volumes(host, "a", "b")
    domain = libvirtd.define("db")
    host.text("vm", "attach", "db", "a", "b")
    assert "db is not running" in host.error("vm", "restore", "db", "/etc/motd", "--at", "now")
    domain.start()
    assert "running qemu-guest-agent" in host.error("vm", "restore", "db", "/a", "--at", "now")
    assert "no guest agent answers" in host.error("vm", "snapshot", "db", "--consistent")
    assert host.snapshots("a") == {}
    assert "NOT application-consistent" in host.text("vm", "snapshot", "db", "plain")
    assert host.snapshots("a") == host.snapshots("b") != {}
    assert "already has a snapshot plain" in host.error("vm", "snapshot", "db", "plain")

    output = host.finish(host.start("vm", "drill", "db", "--timeout", "1"), 1)[0]
    assert "did NOT come up: no guest agent answered within 1 s" in output
    assert (libvirtd.names(), host.sockets()) == ({"db"}, ["a.vhost", "b.vhost"])


def test_a_drill_is_cut_off_and_is_removed_however_it_ends(host, libvirtd):
    add_volumes(host, "a")
    ways_out = f"""
        <interface type="user"/>
        <serial type="file"><source path="{host.lab.folder}/console"/></serial>
        {file_disk(image(host, "outside.raw"))}
    """
    libvirtd.define("db", ways_out)
    host.text("vm", "attach", "db", "a")

    def start_drill():
        process = host.start("vm", "drill", "db")
        while "booting" not in (line := process.stderr.readline()):
            assert line
        return process, libvirtd.hypervisor.domain(line.split()[-1])

    process, double = start_drill()
    definition = double.present_definition()
    assert [*disks(definition)] == ["vdb"] and disks(definition)["vdb"].startswith("timekits.")
    assert definition.devices.find("interface") is None
    assert not (host.lab.folder / "console").exists()
    process.kill()
    process.communicate()
    wait_until(lambda: libvirtd.names() == {"db"}, "libvirt to end the clone")

    process, _ = start_drill()
    process.send_signal(signal.SIGINT)
    host.finish(process, 128 + signal.SIGINT)
    assert (libvirtd.names(), host.sockets()) == ({"db"}, ["a.vhost"])

    host.target.call("tt_hold", name="a", tag="case")
    assert "has a hold" in host.error("vm", "drill", "db")
