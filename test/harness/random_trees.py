# SPDX-License-Identifier: BSD-3-Clause
"""Seeded random trees of files, and what a file system or a folder holds in the same terms."""

import io
import os
import random
import stat
import tarfile
from dataclasses import dataclass, field, replace
from pathlib import Path

from spdk_timetravel.timekits.filesystems.base import FileSystem
from spdk_timetravel.timekits.filesystems.paths import Walker

# None has another case, so names stay distinct where case does not count.
ALPHABETS = ("abcdefgh0123", "abc -_+,;=[]'#$&", "日本語ファイル", "אבגד")
POSIX_ALPHABETS = (*ALPHABETS, "aA:*?<>|\\\t\n", "😀🎉é", "a\udcff\udc80")
# Around the sizes at which content moves out of a record, or needs another block.
SIZES = (0, 1, 59, 60, 61, 130, 511, 512, 700, 1024, 4095, 4096, 4097, 12288, 13000, 70_000)
YEAR = 365 * 86400


@dataclass(frozen=True)
class Node:
    kind: str
    # A link's target.
    data: bytes = field(default=b"", repr=False)
    mtime_ns: int = 0
    mode: int = 0
    owner: tuple[int, int] = (0, 0)
    xattrs: dict[str, bytes] = field(default_factory=dict)


Tree = dict[str, Node]


def random_tree(seed: int, count: int, *, posix: bool, years: tuple[int, int]) -> Tree:
    """Parents come first. Without `posix` it has only what FAT can hold."""
    rng = random.Random(seed)
    tree: Tree = {}
    folders = [""]
    while len(tree) < count:
        # The first folders get enough names for an index.
        parent = folders[int(len(folders) * rng.random() ** 4)]
        path = parent + _name(rng, len(tree), posix)
        kind = rng.choices(["file", "directory", "symlink"], [8, len(parent) < 900, posix])[0]
        seconds = rng.randrange(*((year - 1970) * YEAR // 2 for year in years)) * 2
        node = Node(kind, b"", seconds * 10**9, 0o755 if kind == "directory" else 0o644)
        if kind == "directory":
            folders.append(f"{path}/")
        elif kind == "symlink":
            node = replace(
                node, data=(b"to/" * 300)[: rng.choice([1, 59, 60, 61, 900])], mode=0o777
            )
        else:
            node = replace(node, data=_content(rng))
        if posix and kind != "symlink":
            node = replace(node, mode=node.mode ^ rng.randrange(0o100))
        tree[path] = node
    return tree


def with_owners_and_xattrs(tree: Tree, seed: int) -> Tree:
    rng = random.Random(seed)

    def adorned(node: Node) -> Node:
        count = rng.choice([0, 0, 1, 3])
        space = "trusted" if node.kind == "symlink" else rng.choice(["user", "trusted"])
        xattrs = {f"{space}.n{n}": rng.randbytes(rng.choice([1, 20, 200])) for n in range(count)}
        owner = rng.randrange(1 << rng.choice([4, 31])), rng.randrange(1 << rng.choice([4, 31]))
        return replace(node, owner=owner, xattrs=xattrs)

    return {path: adorned(node) for path, node in tree.items()}


def write(tree: Tree, folder: Path) -> Path:
    """Without owners and extended attributes. Pages of zeroes become holes."""
    folder.mkdir()
    for name, node in tree.items():
        path = folder / name
        if node.kind == "symlink":
            os.symlink(node.data, path)
            continue
        if node.kind == "directory":
            path.mkdir()
        else:
            with path.open("wb") as file:
                file.truncate(len(node.data))
                for at in range(0, len(node.data), 4096):
                    if any(page := node.data[at : at + 4096]):
                        os.pwrite(file.fileno(), page, at)
        path.chmod(node.mode)
    for name, node in tree.items():
        os.utime(folder / name, ns=(node.mtime_ns,) * 2, follow_symlinks=False)
    return folder


def write_tar(tree: Tree, path: Path) -> None:
    types = {"file": tarfile.REGTYPE, "directory": tarfile.DIRTYPE, "symlink": tarfile.SYMTYPE}
    with tarfile.open(path, "w") as archive:
        for name, node in tree.items():
            info = tarfile.TarInfo(name)
            info.type, info.mode, info.mtime = types[node.kind], node.mode, node.mtime_ns // 10**9
            info.uid, info.gid = node.owner
            info.size = len(node.data) if node.kind == "file" else 0
            info.linkname = os.fsdecode(node.data) if node.kind == "symlink" else ""
            info.pax_headers = {
                f"SCHILY.xattr.{key}": os.fsdecode(value) for key, value in node.xattrs.items()
            }
            archive.addfile(info, io.BytesIO(node.data))


def listed(fs: FileSystem, top: str = "") -> Tree:
    """All of it, or all that is in one directory of the root."""
    problems = []
    start = next(each for each in fs.entries(fs.root) if each.name == top) if top else fs.root
    tree = {
        path[1:]: Node(
            each.kind,
            b"" if each.kind == "directory" else b"".join(fs.content(each)),
            each.mtime_ns,
            each.mode,
            (each.uid, each.gid),
            fs.xattrs(each),
        )
        for path, each in Walker(fs, problems).tree("/", start)
        if path not in ("/", "/lost+found")
    }
    assert problems == []
    return tree


def on_host(folder: Path) -> Tree:
    tree = {}
    for path in folder.rglob("*"):
        info = path.lstat()
        if path.is_symlink():
            kind, data = "symlink", os.fsencode(os.readlink(path))
        else:
            kind, data = ("directory", b"") if path.is_dir() else ("file", path.read_bytes())
        name = str(path.relative_to(folder))
        tree[name] = Node(kind, data, info.st_mtime_ns, stat.S_IMODE(info.st_mode))
    tree.pop("lost+found", None)
    return tree


def plain(tree: Tree) -> Tree:
    return {path: replace(node, owner=(0, 0), xattrs={}) for path, node in tree.items()}


def _name(rng: random.Random, number: int, posix: bool) -> str:
    alphabet = rng.choice(POSIX_ALPHABETS if posix else ALPHABETS)
    room = rng.choice([4, 8, 13, 26, 40, 255]) - len(str(number))
    name = rng.choice("xXé"[: 1 + room // 4])
    while len(os.fsencode(longer := name + rng.choice(alphabet))) <= room:
        name = longer
    return f"{name}{number}"


def _content(rng: random.Random) -> bytes:
    if rng.random() < 0.9:
        return rng.randbytes(rng.choice(SIZES))
    parts = (rng.choice([bytes, rng.randbytes])(rng.choice(SIZES[9:])) for _ in range(12))
    return b"".join(parts) + b"end"
