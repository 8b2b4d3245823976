# SPDX-License-Identifier: BSD-3-Clause
"""With several file systems, paths are the guest's own."""

import json
import shutil

import pytest

from harness.disk_images import debugfs, make, mtools, opaque, partitioned, patch, write_tree
from harness.image_guest import Guest
from harness.lab import MIB

FSTAB = b"""
# <file system> <mount point> <type> <options>
LABEL=system / ext4 defaults 0 1
UUID=0a0a0a0a-0000-4000-8000-000000000003 /home ext4 defaults 0 2
UUID=1234-ABCD /boot/efi vfat umask=0077 0 1
/home/ana /srv/my\\040site none bind
nas:/export /mnt nfs defaults 0 0
/dev/sr0 /media udf,iso9660 user,noauto 0 0
tmpfs /tmp tmpfs defaults 0 0
"""


class MountingGuest(Guest):
    """The partitions are EFI, the root, /home, and one that is not mounted or is `fourth`."""

    def __init__(self, lab, fourth=None):
        folder = lab.folder / "parts"
        lab.cleanup.callback(shutil.rmtree, folder)
        root = write_tree(folder / "root", {"etc/fstab": FSTAB, "home/hidden": b""})
        for name in "boot/efi", "srv", "mnt", "media", "tmp", "usr":
            (root / name).mkdir(parents=True)
        home = write_tree(folder / "home", {"ana/notes": b"first"})
        (home / "ana/table").symlink_to("/etc/fstab")
        other = write_tree(folder / "other", {"file": b"other"})
        uuid = "0a0a0a0a-0000-4000-8000-000000000003"
        self.parts = {
            1: make("FAT", folder / "1", other, "-i", "1234ABCD", size_mib=2),
            2: make("ext4", folder / "2", root, "-L", "system", size_mib=2),
            3: make("ext4", folder / "3", home, "-U", uuid, size_mib=2),
            4: opaque(fourth, folder / "4")
            if fourth
            else make("ext4", folder / "4", other, size_mib=2),
        }
        debugfs(self.parts[3], "sif / mode 040711")
        table = [(part, "uefi" if n == 1 else "linux") for n, part in self.parts.items()]
        super().__init__(lab, partitioned(lab.folder / "disk.img", "gpt", table))
        self.clean = self.point()

    def save(self):
        for number, part in self.parts.items():
            patch(self.image, (3 * number - 2) * MIB, part.read_bytes())
        return self.flush()

    def report(self, code, command, *words):
        process = self.timekits.start("--json", command, "tt0", *words)
        return json.loads(self.timekits.finish(process, code)[0])

    def changed(self, *words, code=0):
        changes = self.report(code, "changes", *words, "--since", self.clean)["changes"]
        return [(each["change"], each.get("partition"), each["path"]) for each in changes]


@pytest.fixture
def guest(lab):
    return MountingGuest(lab)


def test_paths_lead_through_mount_points(guest, lab):
    assert guest.cat("/home/ana/table", "now") == FSTAB
    assert guest.cat("/srv/my site/../../boot/efi/file", "now") == b"other"
    assert guest.timekits.text("cat", "tt0", "/ana/notes", "--partition", "3") == "first"
    assert "give --partition 4" in guest.timekits.error("cat", "tt0", "/home/hidden")

    report = guest.report(1, "restore", "/", "-o", "out")
    assert [(each["path"], each["message"].partition(",")[0]) for each in report["errors"]] == [
        ("/mnt", "the guest mounts nas:/export here"),
        ("/", "there may be other files in partition 4 (ext4"),
    ]
    out = lab.folder / "out"
    files = {str(path.relative_to(out)) for path in out.rglob("*") if path.is_file()}
    assert files >= {"boot/efi/file", "etc/fstab", "home/ana/notes", "srv/my site/notes"}
    assert (out / "boot/efi/file").read_bytes() == b"other"
    assert (out / "home").stat().st_mode & 0o777 == 0o711


def test_changes_and_log_cover_every_file_system(guest):
    mtools("mdel", guest.parts[1], "::file")
    debugfs(guest.parts[3], "rm ana/notes")
    debugfs(guest.parts[4], "rm file")
    guest.save()
    assert guest.changed() == [
        ("deleted", None, "/boot/efi/file"),
        ("deleted", None, "/home/ana/notes"),
        ("deleted", 4, "/file"),
    ]
    assert guest.changed("/home/ana") == [("deleted", None, "/home/ana/notes")]
    assert guest.changed("/srv") == [("deleted", None, "/srv/my site/notes")]
    assert guest.changed("/etc") == []
    assert guest.changed("--partition", "3") == [("deleted", None, "/ana/notes")]

    assert guest.report(0, "log", "/home/ana/notes")["versions"][0]["event"] == "deleted"

    # An attack may take the fstab too.
    debugfs(guest.parts[2], "rm etc/fstab")
    guest.save()
    assert ("deleted", None, "/home/ana/notes") in guest.changed()
    versions = guest.report(1, "log", "/home/ana/notes")["versions"]
    assert (versions[0]["event"], versions[-1]["event"]) == ("deleted", "created")
    assert guest.cat("/home/ana/notes", f"seq:{versions[-1]['seq']}") == b"first"


def test_log_takes_a_wiped_file_system_as_it_does_a_whole_disk(guest):
    patch(guest.parts[3], 0, bytes(4096))
    guest.save()
    assert guest.history("/home/ana/notes") == [("deleted", None), ("created", b"first")]
    assert "which is not on this volume" in guest.timekits.error("cat", "tt0", "/home/ana/notes")


def test_a_damaged_root_does_not_hide_the_changes_in_the_rest(guest):
    debugfs(guest.parts[3], "rm ana/notes")
    patch(guest.parts[2], 1024, b"\xff" * 48)
    guest.save()
    report = guest.report(1, "changes", "--since", guest.clean)
    assert [each["path"] for each in report["changes"]] == ["/home/ana/notes"]
    assert "partition 2 (ext4, 2 MiB), which cannot be read" in report["errors"][0]["message"]


def test_libguestfs_is_not_started_for_what_is_not_asked_for(lab):
    guest = MountingGuest(lab, "XFS")
    debugfs(guest.parts[3], "rm ana/notes")
    guest.save()
    for words in ["cat", "/etc/fstab"], ["ls", "/home"], ["changes", "--since", guest.clean]:
        process = guest.timekits.start(words[0], "tt0", *words[1:])
        assert "libguestfs" not in guest.timekits.finish(process, 0)[1]


def test_a_libguestfs_that_does_not_start_is_explained(lab, monkeypatch):
    monkeypatch.setenv("LIBGUESTFS_PATH", str(lab.folder / "nothing"))
    error = MountingGuest(lab, "XFS").timekits.error("ls", "tt0", "--partition", "4")
    assert "partition 4 (XFS, 2 MiB): it needs libguestfs, which does not start" in error
    assert "libguestfs-test-tool" in error
