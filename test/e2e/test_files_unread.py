# SPDX-License-Identifier: BSD-3-Clause
"""The commands never pass what they could read off as the whole disk."""

import json
import shutil

import pytest

from harness.disk_images import (
    SIGNATURES,
    debugfs,
    make,
    mtools,
    opaque,
    partitioned,
    patch,
    write_tree,
)
from harness.image_guest import Guest
from harness.lab import MIB

BIOS_BOOT = "21686148-6449-6E6F-744E-656564454649"
TYPES = {"FAT": "uefi", "swap": "swap", "BIOS": BIOS_BOOT}
# As on a machine without libguestfs.
BUILTIN = ("--reader", "builtin")


class PartitionedGuest(Guest):
    """Each file system has /file and an empty /home. A kind of None is left blank."""

    def __init__(self, lab, *kinds, **options):
        folder = lab.folder / "parts"
        tree = write_tree(folder / "tree", {"file": b"content"})
        (tree / "home").mkdir()
        lab.cleanup.callback(shutil.rmtree, folder)
        self.parts = {number: folder / str(number) for number in range(1, len(kinds) + 1)}
        for kind, image in zip(kinds, self.parts.values(), strict=True):
            if kind in ("ext4", "FAT"):
                make(kind, image, tree, size_mib=2)
            elif kind is None:
                image.write_bytes(bytes(2 * MIB))
            else:
                opaque("unknown" if kind == "BIOS" else kind, image)
        parts = [(self.parts[n], TYPES.get(kind, "linux")) for n, kind in enumerate(kinds, 1)]
        super().__init__(lab, partitioned(lab.folder / "disk.img", "gpt", parts), **options)
        self.clean = self.point()

    @staticmethod
    def start_of(number):
        return (3 * number - 2) * MIB

    def save(self, number):
        patch(self.image, self.start_of(number), self.parts[number].read_bytes())
        return self.flush()

    def scribble(self, number, offset=MIB, data=b"X" * 8192):
        patch(self.parts[number], offset, data)
        return self.save(number)

    def run(self, code, command, *words):
        return self.timekits.finish(self.timekits.start(command, "tt0", *words, *BUILTIN), code)

    def report(self, code, command, *words):
        return json.loads(self.run(code, command, *words, "--json")[0])

    def changes(self, code, *words):
        return self.report(code, "changes", *words, "--since", self.clean)


def unread(report):
    return [
        (each["partition"], each["content"], each["changed_bytes"]) for each in report["unread"]
    ]


@pytest.fixture
def ubuntu(lab):
    """As its installer lays a disk out: EFI, /boot, and the root on LVM."""
    return PartitionedGuest(lab, "FAT", "ext4", "LVM")


def test_changes_says_that_they_lie_in_lvm(ubuntu):
    assert "no file changed" in ubuntu.run(0, "changes", "--since", ubuntu.clean)[0]
    ubuntu.scribble(3)
    output, errors = ubuntu.run(1, "changes", "--since", ubuntu.clean)
    assert output.endswith(": the changes lie outside what was read, and are not listed.\n")
    assert "8 KiB changed in partition 3 (LVM, 2 MiB), which cannot be read" in errors
    # The guest may mount the other partition there.
    report = ubuntu.changes(1, "/home")
    assert unread(report) == [(3, "LVM", 8192)]
    assert "LVM" in report["errors"][0]["message"]
    assert "or in partition 3 (LVM" in ubuntu.run(1, "changes", "/etc", "--since", "now")[1]

    debugfs(ubuntu.parts[2], "rm file")
    ubuntu.save(2)
    assert ubuntu.changes(1)["counts"]["deleted"] == 1
    output, errors = ubuntu.run(0, "changes", "--since", ubuntu.clean, "--partition", "2")
    assert "1 deleted, and other changes that are not listed" in output
    assert "warning: 8 KiB changed in partition 3" in errors


def test_every_kind_that_cannot_be_read_is_named(lab):
    kinds = [*SIGNATURES, "unknown", "BIOS"]
    guest = PartitionedGuest(lab, "ext4", *kinds)
    for number in range(2, len(kinds) + 2):
        patch(guest.image, guest.start_of(number) + MIB, bytes(4096))
    guest.flush()
    named = [*SIGNATURES, "unknown", "unknown"]
    assert unread(guest.changes(1)) == [(n, kind, 4096) for n, kind in enumerate(named, 2)]


def test_log_does_not_vouch_for_lvm(ubuntu):
    error = ubuntu.run(1, "log", "/home/ana/notes")[1]
    assert "there is no /home/ana/notes in partition 2 at any point" in error
    assert "in partition 3 (LVM, 2 MiB), which cannot be read" in error
    report = ubuntu.report(1, "log", "/file")
    assert [each["event"] for each in report["versions"]] == ["created"]
    assert "LVM" in report["errors"][0]["message"]
    assert ubuntu.report(0, "log", "/file", "--partition", "2")["errors"] == []

    # Nor once the partition is gone from the table.
    table = [(ubuntu.parts[1], "uefi"), (ubuntu.parts[2], "linux")]
    other = partitioned(ubuntu.parts[1].with_name("other"), "gpt", table)
    patch(ubuntu.image, 0, other.read_bytes()[:MIB])
    ubuntu.flush()
    assert "partition 3 (LVM" in ubuntu.run(1, "log", "/file")[1]


def test_recover_shows_what_it_undoes_in_lvm(ubuntu):
    ubuntu.scribble(3)
    ubuntu.volume.unexport()
    lba = (ubuntu.start_of(3) + MIB) // 4096
    for words in [], ["--partition", "2"]:
        output = ubuntu.run(0, "recover", "--to", ubuntu.clean, "--dry-run", *words)[0]
        assert "no file changed" not in output
        assert "8 KiB changed in partition 3 (LVM, 2 MiB), which cannot be read" in output
        assert f"Blocks changed since then: {lba}-{lba + 1}." in output
    report = ubuntu.report(0, "recover", "--to", ubuntu.clean, "--yes")
    assert (report["rolled_back"], unread(report)) == (True, [(3, "LVM", 8192)])
    assert ubuntu.changes(0)["unread"] == []


def test_a_partial_recovery_does_not_vouch_for_lvm(lab):
    guest = PartitionedGuest(lab, "ext4", "LVM", min_retention_sec=0, detect=False)
    volume = guest.volume
    guest.scribble(2)
    volume.call("bdev_tt_set_policy", history=False)
    volume.wait_for_expiry(volume.mark())
    output = guest.run(0, "recover", "--to", guest.clean, "--partial", "--dry-run")[0]
    assert "No file's content" not in output
    assert "8 KiB changed in partition 2 (LVM, 2 MiB), which cannot be read" in output


def test_a_path_that_is_not_found_may_be_in_another_partition(ubuntu):
    for command, *words in ["ls"], ["cat"], ["restore", "-o", "out"]:
        error = ubuntu.run(1, command, "/etc/passwd", *words)[1]
        assert "It may be in partition 1 (FAT, 2 MiB, EFI system), which is left out" in error
        assert "or in partition 3 (LVM, 2 MiB), which cannot be read" in error
        assert error.endswith("timekits log tt0 /etc/passwd --partition 2\n")


def test_boot_is_not_passed_off_as_all_files_nor_a_mount_point_as_empty(ubuntu):
    notice = "there may be other files in partition 3 (LVM, 2 MiB)"
    for words in ["ls"], ["cat", "/file"], ["restore", "/file", "-o", "one"]:
        assert f"warning: {notice}" in ubuntu.run(0, *words)[1]
    restore = ["restore", "-f", "-o", "out"]
    for words in ["ls", "-R"], ["ls", "/home"], [*restore, "/"], [*restore, "/home"]:
        report = ubuntu.report(1, *words)
        assert notice in report["errors"][0]["message"]
        assert [each["content"] for each in report["other_partitions"]] == ["FAT", "LVM"]
        assert ubuntu.run(0, *words, "--partition", "2")[1] == ""
    assert (ubuntu.volume.lab.folder / "out/file").read_bytes() == b"content"


def test_what_holds_no_files_or_has_the_same_ones_is_no_error(lab):
    guest = PartitionedGuest(lab, "FAT", "ext4", "swap", "BIOS", None)
    # As a mount and an unmount would leave it, with other bytes and the same files.
    guest.scribble(1)
    guest.scribble(3)
    guest.volume.host.write(guest.start_of(4) // 4096, guest.parts[4].read_bytes()[:4096])
    output, errors = guest.run(0, "changes", "--since", guest.clean)
    assert output.endswith(": no file changed.\n")
    assert "8 KiB changed in partition 3 (swap, 2 MiB), which holds no files" in errors
    assert unread(guest.changes(0)) == [(3, "swap", 8192)]
    for words in ["log", "/file"], ["ls", "-R"], ["restore", "/", "-o", "out"]:
        assert "warning" not in guest.run(0, *words)[1]


def test_files_that_changed_in_a_second_readable_partition(lab):
    guest = PartitionedGuest(lab, "FAT", "ext4")
    mtools("mdel", guest.parts[1], "::file")
    guest.save(1)
    assert "deleted  7 B   partition 1: /file" in guest.run(0, "changes", "--since", guest.clean)[0]
    [change] = guest.changes(0)["changes"]
    assert (change["partition"], change["path"]) == (1, "/file")
    # With no fstab, it may be what the guest mounts there.
    errors = guest.run(1, "changes", "/home", "--since", guest.clean)[1]
    assert "(FAT, 2 MiB, EFI system), which is left out: give --partition 1" in errors
    assert guest.changes(0, "--partition", "1")["counts"]["deleted"] == 1


def test_changes_outside_any_partition(lab):
    guest = PartitionedGuest(lab, "ext4")
    assert guest.report(0, "changes", "--since", "-1h")["counts"]["added"] == 4
    for offset in 0, 3 * MIB:
        before = guest.point()
        patch(guest.image, offset, b"boot code")
        guest.flush()
        assert unread(guest.report(1, "changes", "--since", before)) == [(None, "outside", 4096)]


@pytest.mark.parametrize("words", [[], ["--partition", "1"]])
def test_a_partition_that_was_encrypted_in_place(lab, words):
    guest = PartitionedGuest(lab, "ext4")
    guest.scribble(1, *SIGNATURES["LUKS"])
    assert unread(guest.changes(1, *words)) == [(1, "LUKS", 4096)]
    report = guest.report(1, "log", "/file", *words)
    assert [each["event"] for each in report["versions"]] == ["unreadable", "created"]


def test_log_fails_if_it_cannot_read_the_newest_version(lab):
    tree = write_tree(lab.folder / "tree", {"file": b"content"})
    image = make("ext4", lab.folder / "fs.img", tree)
    debugfs(image, "feature FEATURE_I31")
    error = Guest(lab, image).timekits.error("log", "tt0", "/file", *BUILTIN)
    assert "does not know, so it needs libguestfs" in error
