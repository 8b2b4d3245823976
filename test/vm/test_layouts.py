# SPDX-License-Identifier: BSD-3-Clause
"""Files come back from the disks of common guests, which a real kernel wrote and left mounted."""

import base64
import json
import os
import sys
from contextlib import contextmanager

import pytest

from harness.guest_layouts import PASSPHRASE, THESIS, Layouts, describe_tree
from harness.lab import MIB, Lab, spdk_root
from harness.programs import run
from spdk_timetravel.timekits import cli
from spdk_timetravel.timekits.filesystems import access
from spdk_timetravel.timekits.filesystems.sandbox.appliance import ROOT, Appliance
from spdk_timetravel.timekits.filesystems.sandbox.keys import Keys

HOMES = {
    "ubuntu": "/home",
    "rhel": "/home",
    "btrfs": "/home",
    "luks": "/home",
    "windows": "/Users",
}


class SharedAppliance(Appliance):
    """Outlives a command, since each start takes many seconds."""

    def with_keys(self, keys):
        self.keys = keys
        return self

    @contextmanager
    def lent(self):
        try:
            yield self
        finally:
            if self._guestfs and self._guestfs.is_alive:
                self._guestfs.shell(f"rm -f {ROOT}/key*".encode())
                self.leave(self._guestfs.server.disk)


@pytest.fixture(scope="module")
def layouts(kernel, tmp_path_factory):
    appliance = SharedAppliance(Keys())
    with Lab(tmp_path_factory.mktemp("layouts")) as lab, pytest.MonkeyPatch.context() as patch:
        for name, value in kernel.for_libguestfs().items():
            patch.setenv(name, value)
        patch.syspath_prepend(spdk_root() / "python")
        patch.setattr(access, "Appliance", appliance.with_keys)
        patch.setattr(access, "closing", SharedAppliance.lent)
        lab.cleanup.callback(appliance.close)
        yield Layouts(lab, kernel)


@pytest.fixture
def timekits(layouts, capfd, tmp_path, monkeypatch):
    """Runs a command in this process. Gives its JSON, or else its errors."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "key").write_text(f"{PASSPHRASE}\n")

    def run_command(*words, code=0, key=("--key-file", "key")):
        socket = str(layouts.volume.target.socket_path)
        result = cli.main(["-s", socket, "--json", *words, *key])
        output, errors = capfd.readouterr()
        sys.stderr.write(errors)
        assert result == code, errors
        assert not layouts.timekits.temporary_bdevs()
        return json.loads(output) if output else errors

    return run_command


def listed(report):
    return {(each["change"], each.get("old_path"), each["path"]) for each in report["changes"]}


@pytest.mark.parametrize("name", HOMES)
def test_a_file_that_was_deleted_while_mounted_comes_back(layouts, timekits, tmp_path, name):
    report = timekits("restore", name, HOMES[name], "--at", layouts.before, "-o", "out", "--xattrs")
    home = tmp_path / "out" / HOMES[name][1:]
    assert (home / "ana/thesis.pdf").read_bytes() == THESIS
    if name != "windows":
        assert report["journal"] == ("clean" if name == "btrfs" else "replayed")
        assert describe_tree(home / "tree") == describe_tree(layouts.tree)
        assert report["written_bytes"] < 4 * MIB


@pytest.mark.parametrize("name", ["ubuntu", "rhel", "btrfs", "windows"])
def test_recover_shows_the_changes_in_every_file_system(layouts, timekits, name):
    ana = f"{HOMES[name]}/ana"
    expected = {
        ("deleted", None, f"{ana}/thesis.pdf"),
        ("added", None, f"{ana}/READ_ME"),
        ("changed", None, f"{ana}/notes"),
        ("renamed", f"{ana}/letter", f"{ana}/letter.locked"),
    }
    if name in ("ubuntu", "rhel"):
        expected.add(("added", None, "/boot/vmlinuz"))
    if name == "rhel":
        expected.add(("changed", None, "/srv/data"))
    report = timekits("recover", name, "--to", layouts.before, "--dry-run")
    assert (listed(report), report["unreadable"], report["unread"]) == (expected, [], [])


@pytest.mark.parametrize("name", ["ubuntu", "btrfs"])
def test_log_finds_the_deleted_file(timekits, name):
    path = "/home/ana/thesis.pdf"
    report = timekits("log", name, path, "-n", "1")
    assert [each["event"] for each in report["versions"]] == ["deleted"]
    data = timekits("cat", name, path, "--at", f"seq:{report['next_seq']}")["data"]
    assert base64.b64decode(data) == THESIS


def test_damage_that_no_time_shows_is_found_and_named(layouts, timekits, tmp_path):
    target = layouts.volume.target
    target.call("bdev_tt_clone", name="wrecked", source="rhel", at=layouts.before)
    layouts.timekits.text("export", "wrecked", tmp_path / "disk.raw")
    where = {}
    for name, sought in ("thesis", THESIS[:512]), ("superblock", b"XFSB"):
        with (tmp_path / "disk.raw").open("rb") as image:
            pages = iter(lambda image=image: image.read(4096), b"")
            where[name] = next(n * 8 for n, page in enumerate(pages) if page.startswith(sought))
    (tmp_path / "disk.raw").unlink()
    clean = f"seq:{target.call('bdev_tt_get_stats', name='wrecked')['newest']['seq']}"

    with target.export("wrecked").connect() as host:
        host.write(where["thesis"], b"X" * 512)
        host.write(where["superblock"], b"XFSB" + b"\xff" * 508)
    report = timekits("changes", "wrecked", "--since", clean, code=1)
    assert listed(report) == {("changed", None, "/home/ana/thesis.pdf")}
    [problem] = report["errors"]
    assert "partition 1 (XFS, 300 MiB), which cannot be read: it is damaged" in problem["message"]


def test_a_key_that_is_wrong_or_lacking_is_named(timekits, tmp_path):
    error = timekits("cat", "luks", "/etc/fstab", code=1, key=())
    assert "(LUKS, 64 MiB), which cannot be read: it is encrypted. Give its pass" in error
    (tmp_path / "key").write_text("wrong")
    error = timekits("log", "luks", "/etc/fstab", code=1)
    assert "the key does not unlock partition 2 (LUKS, 64 MiB)" in error


def test_a_command_starts_libguestfs_and_leaves_nothing_behind(layouts, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    # libguestfs keeps its VM's image here by default, unless TMPDIR is set.
    monkeypatch.setenv("LIBGUESTFS_CACHEDIR", "/var/tmp")
    words = ("restore", "rhel", "/home/tree", "--at", layouts.before, "--tar", "tree.tar")
    process = layouts.timekits.start(*words)
    process.wait(timeout=300)
    assert layouts.timekits.finish(process, 0)[1].count("starting libguestfs") == 1
    assert os.listdir(tmp_path) == []
    run("tar", "-x", "-p", "--xattrs", "-f", layouts.volume.lab.folder / "tree.tar", "-C", tmp_path)
    assert describe_tree(tmp_path / "tree") == describe_tree(layouts.tree)
