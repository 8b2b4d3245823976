# SPDX-License-Identifier: BSD-3-Clause
"""timekits vm snapshot, restore and drill, with one Linux guest and its real qemu-guest-agent."""

import hashlib
import json
import random
import signal

import pytest

from harness.checks import wait_until
from harness.lab import MIB, Lab
from harness.libvirt_daemon import Host, Libvirtd, file_disk
from harness.libvirt_guest import GREETING, GuestSystem, in_guest, wait_for_agent

ODD_NAME = "-a 'b' \"c\" $(touch pwned); é\n.txt"
THESIS = random.Random(1).randbytes(MIB // 4 + 123)


@pytest.fixture(scope="module")
def host(kernel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("libvirt")
    system = GuestSystem(kernel, folder / "guest")
    (system.data / "thesis").write_bytes(THESIS)
    web, data = system.images()
    with Libvirtd(folder / "libvirtd.log") as libvirtd, Lab(folder) as lab:
        host = Host(lab, libvirtd)
        # QEMU's own network reaches only this test's network namespace.
        network = '<interface type="user"><model type="virtio"/></interface>'
        console = f'<serial type="file"><source path="{folder}/console.log"/></serial>'
        disks = file_disk(web) + file_disk(data, "vdb")
        domain = libvirtd.define("web-vm", disks + network + console)
        host.text("create", "web", "--from", web)
        host.text("create", "data", "--from", data)
        host.text("vm", "attach", "web-vm", "web", "data")
        domain.start()
        wait_for_agent(domain)
        yield host


@pytest.fixture
def domain(host):
    return host.libvirtd.hypervisor.domain("web-vm")


def is_frozen(domain):
    reply = domain.ask_agent('{"execute": "guest-fsfreeze-status"}', 60)
    return json.loads(reply)["return"] == "frozen"


def test_a_snapshot_has_what_the_guest_had_only_cached(host, domain):
    in_guest(domain, "echo one >/cached; echo two >/data/cached")
    outcome = host.json("vm", "snapshot", "web-vm", "frozen", "--consistent", "--expires", "1d")
    assert (outcome["application_consistent"], outcome["frozen_file_systems"]) == (True, 2)
    assert not is_frozen(domain)
    assert host.text("cat", "web", "/cached", "--at", "snap:frozen") == "one\n"
    assert host.text("cat", "data", "/cached", "--at", "snap:frozen") == "two\n"
    assert all("expires_sec" in e for e in host.target.entries("tt_snapshot_list", name="data"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_signal_leaves_the_guest_frozen(host, domain, number):
    process, relay = host.start_until(b"tt_group_snapshot", "vm", "snapshot", "web-vm", number.name)
    assert is_frozen(domain)
    # The target's reply never comes, so the second signal ends the process where it is.
    wait_until(lambda: process.send_signal(number) or process.poll(), "timekits to end")
    process.communicate()
    wait_until(lambda: not is_frozen(domain), "the thaw")
    relay.resume()


def test_a_refused_snapshot_thaws_too(host, domain):
    assert "63" in host.error("vm", "snapshot", "web-vm", "long" * 20)
    assert not is_frozen(domain)


def test_another_programs_freeze_and_thaw_are_noticed(host, domain):
    domain.freeze()
    assert "already frozen" in host.error("vm", "snapshot", "web-vm", "--consistent")
    assert is_frozen(domain)
    domain.thaw()

    words = "vm", "snapshot", "web-vm", "early", "--consistent"
    process, relay = host.start_until(b"tt_group_snapshot", *words)
    domain.thaw()
    relay.resume()
    assert "still frozen" in host.finish(process, 1)[1]
    assert "early" not in host.snapshots("web") | host.snapshots("data")


def test_a_freeze_that_ends_after_timekits_was_interrupted_is_thawed(host, domain):
    console = host.lab.folder / "console.log"
    hook = "echo hook: $1 >/dev/console; [ $1 = thaw ] || sleep 3"
    in_guest(domain, 'echo "$1" >/tmp/hook', hook)
    process = host.start("vm", "snapshot", "web-vm", "slow")
    wait_until(lambda: "hook: freeze" in console.read_text(), "the freeze to begin")
    process.send_signal(signal.SIGINT)
    process.communicate()
    wait_until(lambda: "hook: thaw" in console.read_text(), "the thaw")
    assert not is_frozen(domain)
    in_guest(domain, "rm /tmp/hook")


def test_a_file_goes_beside_the_present_one_or_replaces_it(host, domain):
    in_guest(domain, "chown 12:34 /data/thesis; chmod 4750 /data/thesis; ln -s /data /etc/link")
    in_guest(domain, "touch -t 202001020304.05 /data/thesis")
    seq = host.json("vm", "snapshot", "web-vm", "thesis")["seq"]
    in_guest(domain, "echo ruined >/data/thesis; touch /data/thesis; chown 0:0 /data/thesis")
    words = "vm", "restore", "web-vm", "/etc/link/thesis", "--at", "snap:thesis"
    facts = 'stat -c "%u:%g %a %Y" "$1"; sha256sum <"$1"'
    expected = f"12:34 4750 1577934245\n{hashlib.sha256(THESIS).hexdigest()}  -\n"

    beside = host.json(*words)["output"]
    assert beside == f"/data/thesis.restored-{seq}"
    assert in_guest(domain, facts, beside) == expected
    assert in_guest(domain, "cat /data/thesis") == "ruined\n"
    assert f"already has {beside}" in host.error(*words)
    host.text(*words, "--replace")
    assert in_guest(domain, facts, "/data/thesis") == expected

    host.text("vm", "restore", "web-vm", "/thesis", "-a", "now", "--volume", "data", "-o", "/copy")
    assert in_guest(domain, "find / /data -xdev -name '.timekits-*'; test -f /copy") == ""


def test_a_file_comes_back_with_its_directories_and_its_holes(host, domain):
    path = f"/home/ana/{ODD_NAME}"
    make = """
        mkdir -p /home/ana; chown 7:8 /home/ana; chmod 700 /home/ana
        echo start >"$1"; echo middle | dd of="$1" bs=1M seek=3 conv=notrunc; truncate -s 6M "$1"
    """
    facts = 'stat -c "%u:%g %a %s" /home/ana "$1"; md5sum <"$1"; du -k "$1"'
    expected = in_guest(domain, f"{make}\n{facts}", path)
    host.text("vm", "snapshot", "web-vm", "home")
    in_guest(domain, "rm -r /home")
    outcome = host.json("vm", "restore", "web-vm", path, "--at", "snap:home")
    assert (outcome["output"], outcome["made_directories"]) == (path, ["/home", "/home/ana"])
    restored = in_guest(domain, f"test ! -e /pwned\n{facts}", path)
    assert restored.splitlines()[:3] == expected.splitlines()[:3]
    assert int(restored.splitlines()[3].split()[0]) < 100


def test_a_restore_that_fails_leaves_nothing_in_the_guest(host, domain):
    in_guest(domain, "mkdir /tmp/small; mount -t tmpfs -o size=64k small /tmp/small; sync")
    for words, reason in [
        (("/data/thesis",), "Give --at"),
        (("/data/nothing", "-a", "now"), "there is no /data/nothing"),
        (("/etc", "-a", "now"), "is a directory, not a file"),
        (("/data/thesis", "-a", "now", "-o", "/etc"), "/etc is a directory in the guest"),
        (("/data/thesis", "-a", "now", "-o", "/no/such"), "has no directory /no"),
        (("/bin/busybox", "-a", "now", "-o", "/tmp/small/big"), "No space left"),
    ]:
        assert reason in host.error("vm", "restore", "web-vm", *words)
    assert in_guest(domain, "ls -A /tmp/small; umount /tmp/small") == ""


def test_a_drill_boots_an_old_point_without_a_network(host, domain):
    in_guest(domain, "echo then >/drill; echo also then >/data/drill")
    host.text("vm", "snapshot", "web-vm", "drill")
    network_cards = "cat /sys/bus/pci/devices/*/class | grep -c ^0x02"
    assert in_guest(domain, f"rm /drill /data/drill; sync; {network_cards}") == "1\n"

    check = f"cat /drill /data/drill; touch /drill /data/drill; sync; {network_cards}"
    words = "--at", "snap:drill", "--expect", GREETING, "--run", check
    output = host.finish(host.start("--json", "vm", "drill", "web-vm", *words), 1)[0]
    outcome = json.loads(output)
    assert outcome["came_up"] and GREETING in outcome["console"]
    # grep fails if it counts none.
    assert outcome["command"]["output"] == "then\nalso then\n0\n"
    assert outcome["command"]["exit_code"] == 1
    assert host.libvirtd.names() == {"web-vm"}
    assert host.sockets() == ["data.vhost", "web.vhost"]
    assert "there is no /drill" in host.error("cat", "data", "/drill")
