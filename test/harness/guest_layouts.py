# SPDX-License-Identifier: BSD-3-Clause
"""Disks with the layouts that common installers make, written by one boot of a real kernel."""

import os
import random
import stat
from pathlib import Path

from harness.bases import FileBase
from harness.guest import Guest
from harness.guest_kernel import GuestKernel
from harness.lab import MIB, Lab
from harness.programs import run
from harness.timekits import Timekits
from harness.volume import Volume
from spdk_timetravel.timekits.files import data_extents

PASSPHRASE = "correct hörse"
THESIS = random.Random(1).randbytes(300_001)

# Each partition's size in MiB, and its type.
_TABLES = {
    "ubuntu": ["4,uefi", "8,linux", "64,lvm"],
    "rhel": ["300,linux", "500,lvm"],
    "btrfs": ["128,linux"],
    "luks": ["8,linux", "64,linux"],
    "windows": [
        "4,uefi",
        "1,E3C9E316-0B5C-4DB8-817D-F92DF00215AE",
        "16,EBD0A0A2-B9E5-4433-87C0-68B6B72699C7",
        "4,DE94BBA4-06D1-4D40-A16A-BFD50179D6AC",
    ],
}
_PROGRAMS = "mkfs.ext4 mkfs.xfs mkfs.btrfs mkfs.vfat mkntfs ntfs-3g btrfs lvm cryptsetup"
_DRIVERS = "xfs btrfs fuse ecb xts algif_skcipher dm_crypt dm_thin_pool"
_NAMES = ("a b", "-n", "né", "日本", "$(x)", "it's", "two\nlines", "back\\slash", "\udcff", "*")


class Layouts:
    """At `before` each has ana's thesis.pdf, and all but Windows have `tree` in /home."""

    def __init__(self, lab: Lab, kernel: GuestKernel) -> None:
        self.volume = Volume(lab, FileBase(lab, size_mib=2048), block_size=512, detect=False)
        self.timekits = Timekits(self.volume)
        target = self.volume.target
        for name, parts in _TABLES.items():
            size_mib = sum(int(part.partition(",")[0]) for part in parts) + 2
            image = lab.image(f"{name}.img", size_mib)
            lines = "".join(f",{part.replace(',', 'M,')}\n" for part in parts)
            run("sfdisk", "--label", "gpt", image, stdin=lines)
            target.call("bdev_tt_add_volume", name=name, store="tt0", size_mib=size_mib)
            self.timekits.text("import", name, image)

        programs = [*_PROGRAMS.split(), "blkid", "tar", "sync"]
        guest = Guest(kernel, lab.folder, programs, _DRIVERS.split())
        self.tree = random_tree(lab.folder / "tree", seed=1)
        pack = ("--create", "--format=posix", "--sparse", "--xattrs", "-C", lab.folder)
        run("tar", *pack, "-f", guest.root / "tree.tar", "tree")
        (guest.root / "thesis").write_bytes(THESIS)
        (guest.root / "passphrase").write_text(PASSPHRASE)
        names = [*_TABLES, "tt0"]
        guest.run(Path(__file__).with_suffix(".sh").read_text(), *map(target.export, names))
        for name in names:
            target.unexport(name)
        self.before, self.after = (
            f"seq:{change['seq']}" for change in self.volume.entries("tt_time_query_all")
        )


def random_tree(top: Path, seed: int) -> Path:
    """With odd names, holes, both kinds of links, modes, times and extended attributes."""
    chance = random.Random(seed)
    top.mkdir()
    folders, files = [top], []
    for number in range(60):
        path = chance.choice(folders) / f"{chance.choice(_NAMES)}{number}"
        kind = chance.random()
        if kind < 0.2:
            path.mkdir(chance.choice([0o700, 0o755]))
            folders.append(path)
        elif kind < 0.3:
            path.symlink_to(chance.choice(_NAMES) * chance.choice([1, 40]))
        elif kind < 0.4 and files:
            path.hardlink_to(chance.choice(files))
        else:
            content = chance.choice([chance.randbytes, lambda size: b"x" * size])
            path.write_bytes(content(chance.choice([0, 1, 700, 4096, 70_001])))
            os.setxattr(path, f"user.{number}", chance.randbytes(chance.randrange(40)))
            path.chmod(chance.choice([0o600, 0o644, 0o755]))
            files.append(path)
    with (top / "sparse").open("wb") as file:
        for offset in 5 * MIB + 1, 1000 * MIB:
            os.pwrite(file.fileno(), chance.randbytes(5000), offset)
        file.truncate(3000 * MIB)
    for path in [*sorted(top.rglob("*")), top]:
        os.utime(path, ns=(0, chance.randrange(1 << 60)), follow_symlinks=False)
    return top


def describe_tree(top: Path) -> dict[str, object]:
    """All that a restore should keep."""
    first_names: dict[int, Path] = {}
    described: dict[str, object] = {}
    for path in [top, *sorted(top.rglob("*"))]:
        name, status = path.relative_to(top), path.lstat()
        content: object = None
        if stat.S_ISLNK(status.st_mode):
            content = os.readlink(path)
        elif stat.S_ISREG(status.st_mode):
            content = status.st_size, _pages(path)
        keys = os.listxattr(path, follow_symlinks=False)
        xattrs = {key: os.getxattr(path, key, follow_symlinks=False) for key in keys}
        first = first_names.setdefault(status.st_ino, name)
        owner = status.st_uid, status.st_gid
        described[str(name)] = status.st_mode, owner, status.st_mtime_ns, first, xattrs, content
    return described


def _pages(path: Path) -> dict[int, bytes]:
    """Those that are not zeroes, without reading the holes."""
    with path.open("rb") as file:
        extents = data_extents(file.fileno(), path.stat().st_size, 4096)
        offsets = [at for start, length in extents for at in range(start, start + length, 4096)]
        pages = {at: os.pread(file.fileno(), 4096, at) for at in offsets}
    return {at: page for at, page in pages.items() if any(page)}
