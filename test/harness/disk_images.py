# SPDX-License-Identifier: BSD-3-Clause
"""Makes images of file systems and of partitioned disks, with no mount and no root."""

import hashlib
import os
import random
from collections.abc import Sequence
from pathlib import Path
from uuid import UUID

from harness.lab import MIB
from harness.programs import run

KINDS = ("ext4", "NTFS", "FAT")
MTIME = 1_700_000_000
SIGNATURES = {
    "LVM": (512, b"LABELONE"),
    "LUKS": (0, b"LUKS\xba\xbe"),
    "XFS": (0, b"XFSB"),
    "Btrfs": (65600, b"_BHRfS_M"),
    "BitLocker": (3, b"-FVE-FS-"),
    "exFAT": (3, b"EXFAT   "),
}
BITLOCKER_ID = "4967d63b-2e29-4ad8-8399-f6a339e3d001"

SAMPLE = {
    "readme.txt": b"hello\n",
    "empty": b"",
    "É.TXT": b"a short name that is not ASCII",
    "Документы/日本語 ファイル.bin": random.Random(1).randbytes(1_300_001),
    "Документы/año/résumé.txt": random.Random(2).randbytes(5000),
    **{f"many/file number {n}": str(n).encode() * n for n in range(120)},
}


def write_tree(folder: Path, contents: dict[str, bytes]) -> Path:
    for name, data in contents.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        os.utime(path, (MTIME, MTIME))
    return folder


def hashes(folder: Path) -> dict[str, str]:
    """Of the regular files in a tree."""
    return {
        str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in folder.rglob("*")
        if path.is_file() and not path.is_symlink()
    }


def make(
    kind: str, image: Path, tree: Path, *options: str, size_mib: int = 16, sector: int = 512
) -> Path:
    with image.open("wb") as file:
        file.truncate(size_mib * MIB)
    if kind == "ext4":
        run("mke2fs", "-q", "-t", "ext4", "-b", "4096", "-N", "512", *options, "-d", tree, image)
    elif kind == "NTFS":
        run("mkntfs", "--quiet", "--force", "--quick", "-s", str(sector), *options, image)
        # Unlike ntfscp, this makes directories and links too.
        archive = image.with_suffix(".wim")
        run("wimcapture", tree, archive, "--compress=none", "--norpfix")
        run("wimapply", archive, image)
        archive.unlink()
    else:
        run("mkfs.vfat", "-n", "LABEL", "-S", str(sector), *options, image)
        mtools("mcopy", image, "-s", "-m", *sorted(tree.iterdir()), "::")
    return image


def mtools(program: str, image: Path, *args: str | Path) -> None:
    run("env", "LC_ALL=C.UTF-8", program, "-i", image, *args)


def debugfs(image: Path, *commands: str) -> str:
    return run("debugfs", "-w", "-f", "-", image, stdin="\n".join(commands) + "\n")


def partitioned(
    image: Path, label: str, parts: Sequence[tuple[Path | None, str]], sector: int = 512
) -> Path:
    """Each part is an image and fdisk's name for its type. In an MBR, the third on are logical."""
    with image.open("wb") as file:
        file.truncate(sum(_size(content) + MIB for content, _ in parts) + 4 * MIB)
    lines, start = [f"label: {label}"], MIB
    starts = []
    for index, (content, kind) in enumerate(parts):
        if label == "dos" and index == 2:
            lines.append(f"start={start // sector}, type=5")
            start += MIB
        lines.append(f"start={start // sector}, size={_size(content) // sector}, type={kind}")
        starts.append(start)
        start += _size(content) + MIB
    script = image.with_suffix(".fdisk")
    script.write_text("\n".join(lines) + "\n")
    run("fdisk", "--sector-size", str(sector), image, stdin=f"I\n{script}\nw\n")
    for (content, _), start in zip(parts, starts, strict=True):
        if content:
            patch(image, start, content.read_bytes())
    return image


def opaque(kind: str, image: Path, size_mib: int = 2) -> Path:
    """Random bytes under the signature of something that timekits does not read."""
    image.write_bytes(random.Random(kind).randbytes(size_mib * MIB))
    if kind == "swap":
        run("mkswap", image)
    elif kind != "unknown":
        patch(image, *SIGNATURES[kind])
    return image


def bitlocker_to_go(image: Path, tree: Path, identifier: str = BITLOCKER_ID) -> Path:
    """A FAT32 volume, as Windows puts in front of the encrypted one."""
    make("FAT", image, tree, "-F", "32", size_mib=34)
    patch(image, 3, b"MSWIN4.1")
    patch(image, 424, UUID(identifier).bytes_le)
    return image


def patch(image: Path, offset: int, data: bytes) -> None:
    with image.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def replace_bytes(image: Path, old: bytes, new: bytes) -> None:
    data = image.read_bytes()
    assert old in data and len(old) == len(new)
    image.write_bytes(data.replace(old, new))


def differing_pages(old: bytes, new: bytes) -> list[int]:
    """Their offsets."""
    return [at for at in range(0, len(new), 4096) if old[at : at + 4096] != new[at : at + 4096]]


class ImageSource:
    """Stands where a point of a volume would, and counts what is read."""

    def __init__(self, image: Path, block_size: int = 512) -> None:
        self.data = image.read_bytes()
        self.size = len(self.data)
        self.block_size = block_size
        self.reads: list[int] = []

    def read(self, offset: int, length: int) -> bytes:
        assert offset % self.block_size == length % self.block_size == 0
        assert offset + length <= self.size
        self.reads.append(length)
        return self.data[offset : offset + length]


def _size(content: Path | None) -> int:
    return content.stat().st_size if content else MIB
