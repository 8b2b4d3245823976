# SPDX-License-Identifier: BSD-3-Clause
"""Names, times and sizes at the edges of what each file system can hold."""

import os
import random
import struct
from ctypes import CDLL, byref, c_size_t, c_void_p, create_string_buffer
from dataclasses import replace
from datetime import datetime
from itertools import accumulate

import pytest

from harness.damaged_images import survive_damage
from harness.disk_images import ImageSource, debugfs, make, patch, replace_bytes, write_tree
from harness.image_files import open_image, read, restore
from harness.programs import run
from harness.random_trees import random_tree, write
from spdk_timetravel.timekits.filesystems.disk import Disk
from spdk_timetravel.timekits.filesystems.ext4 import Ext4
from spdk_timetravel.timekits.filesystems.partitions import Partition
from spdk_timetravel.timekits.filesystems.paths import resolve
from spdk_timetravel.timekits.filesystems.problems import Declined, Unreadable
from spdk_timetravel.timekits.filesystems.region import Region


def image_of(kind, folder, contents, *options, **settings):
    tree = write_tree(folder / "tree", contents)
    return make(kind, folder / "fs.img", tree, *options, **settings)


def entry(image, path):
    return resolve(open_image(image), path)[1]


def record_address(image, path):
    fs = open_image(image)
    return fs.record(resolve(fs, path)[1])[0]


def seconds(text):
    return int(datetime.fromisoformat(f"{text}Z").timestamp())


def test_the_holes_of_an_ext3_file_cost_nothing(folder):
    tree = write_tree(folder / "tree", {"sparse": b"start"})
    patch(tree / "sparse", 5 << 30, b"end")
    fs = open_image(make("ext4", folder / "fs.img", tree, "-O", "^extent,^64bit"))
    _, sparse = resolve(fs, "sparse")
    layout = fs.layout(sparse)
    assert layout.data == ((0, 4096), (5 << 30, 3))
    assert fs.read(sparse, layout, (5 << 30) - 1, 4) == b"\0end"


@pytest.mark.parametrize("size", [70, 5000, 1 << 20])
def test_an_inline_file_goes_on_with_zeroes(folder, size):
    image = image_of("ext4", folder, {"a": b"a" * 10, "b": b"b" * 65}, "-O", "inline_data")
    debugfs(image, f"sif a size {size}", f"sif b size {size}")
    fs = open_image(image)
    assert restore(fs, folder / "out").problems == []
    for name, content in {"a": b"a" * 10, "b": b"b" * 65}.items():
        assert read(fs, name) == (folder / "out" / name).read_bytes() == content.ljust(size, b"\0")
    assert fs.xattrs(resolve(fs, "b")[1]) == {}


@pytest.mark.parametrize("kind", ["NTFS", "FAT"])
def test_the_longest_names_are_whole(folder, kind):
    names = {"N" * (length - 4) + ".txt" for length in (13, 26, 247, 248, 254, 255)}
    fs = open_image(image_of(kind, folder, dict.fromkeys(names, b"")))
    assert {each.name for each in fs.entries(fs.root)} == names


@pytest.mark.parametrize("kind", ["NTFS", "FAT"])
def test_half_a_surrogate_pair_is_escaped(folder, kind):
    # FAT stores the first five characters in a row, and the next six elsewhere.
    image = image_of(kind, folder, {"aXy.txt": b"high", "bXy.txt": b"low", "cdeXy.txt": b"pair"})
    for old, new in [("aXy", "a\ud800y"), ("bXy", "b\udc80y"), ("deXy", "de\ud83d\ude00")]:
        replace_bytes(image, old.encode("utf-16-le"), new.encode("utf-16-le", "surrogatepass"))
    outcome = restore(open_image(image), folder / "out")
    assert {path.name: path.read_bytes() for path in (folder / "out").iterdir()} == {
        "a%uD800y.txt": b"high",
        "b%uDC80y.txt": b"low",
        "cde😀.txt": b"pair",
    }
    assert (len(outcome.notes), outcome.problems) == (2, [])


@pytest.mark.parametrize("year", [1902, 1965, 2040, 2110, 2445])
def test_ext4_times(folder, year):
    image = image_of("ext4", folder, {"file": b""})
    when = seconds(f"{year}-03-04T05:06:07")
    extra = 123456789 << 2 | when + (1 << 31) >> 32
    debugfs(image, f"sif file mtime_lo {when % (1 << 32)}", f"sif file mtime_extra {extra}")
    assert entry(image, "file").mtime == f"{year}-03-04T05:06:07.123456Z"
    assert entry(image, "file").mtime_ns == when * 10**9 + 123456789


@pytest.mark.parametrize("year", [1601, 1965, 2110, 9998])
def test_ntfs_times(folder, year):
    image = image_of("NTFS", folder, {"file": b""})
    when = seconds(f"{year}-03-04T05:06:07")
    ticks = (when - seconds("1601-01-01T00:00:00")) * 10**7 + 1234567
    # In the first attribute of the record.
    patch(image, record_address(image, "file") + 56 + 24 + 8, struct.pack("<Q", ticks))
    assert entry(image, "file").mtime == f"{year}-03-04T05:06:07.123456Z"
    assert entry(image, "file").mtime_ns == when * 10**9 + 123456700


@pytest.mark.parametrize("year", [1980, 2040, 2100, 2107])
def test_fat_times(folder, year):
    image = image_of("FAT", folder, {"file": b""})
    stamp = struct.pack("<HH", 5 << 11 | 6 << 5 | 4, year - 1980 << 9 | 3 << 5 | 4)
    patch(image, record_address(image, "file") + 22, stamp)
    assert entry(image, "file").mtime_ns == int(datetime(year, 3, 4, 5, 6, 8).timestamp()) * 10**9


def test_owners_and_extended_attributes_of_ext4(folder):
    image = image_of("ext4", folder, {"file": b""})
    large = random.Random(1).randbytes(3000)
    (folder / "large").write_bytes(large)
    debugfs(
        image,
        *("sif file uid 4000000000", "sif file gid 70000"),
        *("ea_set file security.selinux label", f"ea_set -f {folder}/large file user.large"),
    )
    fs = open_image(image)
    _, file = resolve(fs, "file")
    assert (file.uid, file.gid) == (4_000_000_000, 70000)
    assert fs.xattrs(file) == {"security.selinux": b"label", "user.large": large}


def test_owners_and_streams_of_ntfs(folder):
    def extended(name, value):
        body = struct.pack("<xBH", len(name), len(value)) + name + b"\0" + value
        return struct.pack("<I", 32) + body.ljust(28, b"\0")

    linux = extended(b"$LXUID", b"\xe8\3\0\0") + extended(b"user.tag", b"red")
    contents = {"file": b"", "other": b"", "zone": b"3", "linux": linux, "big": bytes(70_000)}
    image = image_of("NTFS", folder, contents)
    run("ntfscp", "-N", "Zone.Identifier", image, folder / "tree/zone", "/file")
    run("ntfscp", "-a", "0xE0", image, folder / "tree/linux", "/file")
    run("ntfscp", "-N", "big", image, folder / "tree/big", "/other")
    fs = open_image(image)
    _, file = resolve(fs, "file")
    assert (file.uid, fs.xattrs(file)) == (1000, {"user.Zone.Identifier": b"3", "user.tag": b"red"})
    with pytest.raises(Unreadable, match="its stream big is too large"):
        fs.xattrs(resolve(fs, "other")[1])


@pytest.mark.parametrize(("algorithm", "chunk"), [(0, 4096), (1, 32768), (2, 8192), (3, 16384)])
def test_a_file_that_compact_os_compressed(folder, algorithm, chunk):
    content = b"".join(b"%d text " % n for n in range(9000)) + random.Random(1).randbytes(40_000)
    chunks = [
        compressed(content[at : at + chunk], chunk, is_lzx=algorithm == 1)
        for at in range(0, len(content), chunk)
    ]
    table = b"".join(struct.pack("<I", end) for end in accumulate(map(len, chunks[:-1])))
    point = struct.pack("<IH2xIIII", 0x80000017, 16, 1, 2, 1, algorithm)
    parts = write_tree(folder / "parts", {"stream": table + b"".join(chunks), "point": point})
    os.truncate(write_tree(folder / "tree", {"file": b""}) / "file", len(content))
    image = make("NTFS", folder / "fs.img", folder / "tree")
    run("ntfscp", "-N", "WofCompressedData", image, parts / "stream", "/file")
    run("ntfscp", "-a", "0xC0", image, parts / "point", "/file")
    fs = open_image(image)
    if algorithm == 1:
        with pytest.raises(Unreadable, match="LZX"):
            read(fs, "file")
    else:
        assert (read(fs, "file"), fs.xattrs(resolve(fs, "file")[1])) == (content, {})


def compressed(data, chunk, *, is_lzx):
    """By wimlib, which wimtools brings. What would not shrink is stored as it is."""
    wimlib, compressor = CDLL("libwim.so.15"), c_void_p()
    assert wimlib.wimlib_create_compressor(1 + is_lzx, c_size_t(chunk), 0, byref(compressor)) == 0
    output = create_string_buffer(len(data) - 1)
    sizes = c_size_t(len(data)), c_size_t(len(output))
    size = wimlib.wimlib_compress(data, sizes[0], output, sizes[1], compressor)
    wimlib.wimlib_free_compressor(compressor)
    return output.raw[:size] or data


def test_an_expired_descriptor_spoils_only_its_groups(folder):
    image = image_of("ext4", folder, {"near": b"1"}, "-b", "1024", "-g", "1024", size_mib=48)
    # The descriptors of the groups from 32 on.
    disk = Disk(ImageSource(image), lambda start, length: start < 8192 and start + length > 4096)
    fs = Ext4(Region(disk, 0, disk.size), Partition(0, 0, disk.size))
    assert read(fs, "near") == b"1"
    with pytest.raises(Unreadable, match="has expired"):
        fs.layout(replace(resolve(fs, "near")[1], inode=300))


def test_a_directory_cannot_repeat_a_block(folder):
    image = image_of("ext4", folder, {"dir/file": b""}, "-O", "^extent,^64bit")
    debugfs(image, f"sif dir block[1] {debugfs(image, 'bmap dir 0').split()[-1]}")
    with pytest.raises(Unreadable, match="a block twice"):
        read(open_image(image), "dir/file")


def test_an_unknown_feature_is_declined(folder):
    image = image_of("ext4", folder, {"file": b""})
    debugfs(image, "feature FEATURE_I30")
    disk = Disk(ImageSource(image))
    with pytest.raises(Declined, match="feature that this version of e2fsprogs does not know"):
        Ext4(Region(disk, 0, disk.size), Partition(0, 0, disk.size))


def test_ext4_s_checksums_tell_of_damage(folder, capsys):
    image = image_of("ext4", folder, {"resized": b"12345", "misspelt": b"x"})
    patch(image, record_address(image, "resized") + 4, b"\3")
    replace_bytes(image, b"misspelt", b"mizspelt")
    fs = open_image(image)
    assert read(fs, "mizspelt") == b"x"
    assert "the directory / has a wrong checksum" in capsys.readouterr().err
    with pytest.raises(Unreadable, match=r"damaged.*checksum"):
        read(fs, "resized")


def test_a_damaged_inode_is_not_taken_for_one_that_was_read_before(folder):
    contents = {name: name.encode() for name in "abcdef"}
    image = image_of("ext4", folder, contents)
    last = max(contents, key=lambda name: entry(image, name).inode)
    patch(image, record_address(image, last) + 8, b"\xff\xff")
    fs = open_image(image)
    for name in contents.keys() - {last}:
        assert read(fs, name) == contents[name]


def test_indirect_blocks_that_list_themselves_end_at_once(folder):
    image = image_of("ext4", folder, {"file": b"x"}, "-O", "^extent,^64bit")
    block = int(debugfs(image, "bmap file 0").split()[-1])
    patch(image, block * 4096, struct.pack("<I", block) * 1024)
    debugfs(image, f"sif file block[TIND] {block}", f"sif file size {1 << 42}")
    with pytest.raises(Unreadable, match="damaged"):
        read(open_image(image), "file")


@pytest.mark.parametrize(("link", "complaint"), [(2, "broken"), (0, "broken"), (0xFFFF, "early")])
def test_a_bad_chain_of_clusters_gives_no_bytes(folder, link, complaint):
    image = image_of("FAT", folder, {"file": b"x" * 5000}, "-F", "16", "-s", "1", "-R", "1")
    patch(image, 512 + 2 * 7, struct.pack("<H", link))
    with pytest.raises(Unreadable, match=complaint):
        read(open_image(image), "file")


def test_a_fat_directory_that_lost_a_block_is_not_cut_short(folder):
    image = image_of("FAT", folder, {f"DIR/{n}": b"" for n in range(100)})
    fs = open_image(image)
    patch(image, fs.layout(resolve(fs, "DIR")[1]).runs[0].address + 512, bytes(512))
    with pytest.raises(Declined, match="entries after the mark of its end"):
        open_image(image).entries(entry(image, "DIR"))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("ext4", "-b 1024 -O ^metadata_csum,inline_data"),
        ("ext4", "-b 1024 -O ^metadata_csum,^extent,^64bit"),
        ("NTFS", ""),
        ("FAT", ""),
    ],
)
def test_random_damage_gives_only_clear_errors(folder, kind, options):
    tree = random_tree(3, 40, posix=kind == "ext4", years=(1981, 2037))
    image = make(
        kind, folder / "fs.img", write(tree, folder / "tree"), *options.split(), size_mib=4
    )
    assert survive_damage(kind, image.read_bytes(), seeds=range(150)) > 50
