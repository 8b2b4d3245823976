# SPDX-License-Identifier: BSD-3-Clause
"""Hostile names and damaged structures: nothing escapes, and the rest is still restored."""

import os
import stat

import pytest

from harness.disk_images import KINDS, debugfs, hashes, make, patch, replace_bytes, write_tree
from harness.image_files import open_image, read, restore
from spdk_timetravel.timekits.commands.cat import for_terminal
from spdk_timetravel.timekits.errors import Failure
from spdk_timetravel.timekits.filesystems.paths import resolve


def ext4(folder, contents):
    return make("ext4", folder / "fs.img", write_tree(folder / "tree", contents))


def problems(outcome):
    return dict(outcome.problems)


@pytest.mark.parametrize("kind", KINDS)
def test_slashes_and_dots_in_names_stay_inside(folder, kind):
    # A FAT entry has its first five characters in a row, and a long name here since case is mixed.
    renames = {"AbCdE": "../up", "FgHiJ": "/root", "KlMnO": "a/b/c"}
    tree = write_tree(
        folder / "tree", {name: name.lower().encode() for name in [*renames, "sound"]}
    )
    image = make(kind, folder / "fs.img", tree)
    encoding = "ascii" if kind == "ext4" else "utf-16-le"
    for old, new in renames.items():
        replace_bytes(image, old.encode(encoding), new.encode(encoding))
    outcome = restore(open_image(image), folder / "jail/out")
    names = {f"out/{new.replace('/', '%2F')}": old.lower() for old, new in renames.items()}
    assert hashes(folder / "jail").keys() == {*names, "out/sound"}
    assert {name: (folder / "jail" / name).read_text() for name in names} == names
    assert (len(outcome.notes), outcome.problems) == (3, [])


def test_a_planted_link_is_not_followed_by_its_namesake(folder):
    (folder / "victim").mkdir()
    tree = write_tree(folder / "tree", {"twin2/payload": b"x", "twin3": b"y", "d/\x01\x02": b"z"})
    (tree / "twin1").symlink_to(folder / "victim")
    image = make("ext4", folder / "fs.img", tree)
    for old, new in [(b"twin2", b"twin1"), (b"twin3", b"twin1"), (b"\2\1\1\2", b"\2\1..")]:
        replace_bytes(image, old, new)
    for _ in range(2):
        assert restore(open_image(image), folder / "out", replace=True).problems == []
        assert not list((folder / "victim").iterdir())
    assert sorted(os.listdir(folder / "out")) == ["d", "lost+found", "twin1", "twin1~2", "twin1~3"]
    assert (folder / "out/d/%2E%2E").read_bytes() == b"z"
    assert len(hashes(folder / "out")) == 3


def test_what_is_in_the_output_is_neither_followed_nor_silently_replaced(folder):
    fs = open_image(ext4(folder, {"dir/a": b"new", "link": b"new", "mine": b"new", "free": b"new"}))
    victim = write_tree(folder / "victim", {"file": b"victim"})
    out = write_tree(folder / "out", {"mine": b"mine"})
    (out / "dir").symlink_to(victim)
    (out / "link").symlink_to(victim / "file")
    before = hashes(victim)

    refused = problems(restore(fs, out))
    assert refused.keys() == {"/dir", "/link", "/mine"}
    assert "--force" in refused["/mine"]
    assert [(out / name).read_bytes() for name in ("mine", "free")] == [b"mine", b"new"]
    assert problems(restore(fs, out, replace=True)).keys() == {"/dir"}
    assert [(out / name).read_bytes() for name in ("mine", "link")] == [b"new", b"new"]
    assert hashes(victim) == before
    assert not list(out.glob(".*"))


def test_privileges_and_devices_are_not_restored(folder):
    image = ext4(folder, {"su": b"#!"})
    debugfs(image, "sif su mode 0106755", "mknod disk b 8 0", "mknod pipe p")
    outcome = restore(open_image(image), folder / "out")
    assert sorted(os.listdir(folder / "out")) == ["lost+found", "su"]
    assert stat.S_IMODE((folder / "out/su").stat().st_mode) == 0o755
    assert (dict(outcome.notes).keys(), outcome.problems) == ({"/su", "/disk", "/pipe"}, [])


def test_loops_and_depth_end(folder):
    image = ext4(folder, {"a/b/file": b"x", "deep/" + "d/" * 210 + "file": b"y"})
    debugfs(image, "link a a/b/again", "symlink ring /ring")
    fs = open_image(image)
    found = problems(restore(fs, folder / "out"))
    assert "loop" in found.pop("/a/b/again")
    assert list(found.values()) == ["it is more than 200 directories deep"]
    assert hashes(folder / "out").keys() == {"a/b/file"}
    with pytest.raises(Failure, match="loop of symbolic links"):
        read(fs, "ring")


def test_damaged_files_are_reported_and_the_rest_restored(folder):
    names = ["beyond", "tree", "freed", "encrypted", "dir/file", "hugedir/file", "sound"]
    image = ext4(folder, dict.fromkeys(names, b"x" * 5000))
    debugfs(
        image,
        "sif beyond block[5] 4000000000",
        "sif tree block[0] 7",
        "clri freed",
        "sif encrypted flags 0x80800",
        "zap_block -f dir -p 0x5a 0",
        "sif hugedir size 0x7000000000",
    )
    found = problems(restore(open_image(image), folder / "out"))
    assert found.keys() == {"/beyond", "/tree", "/freed", "/encrypted", "/dir", "/hugedir"}
    assert "encrypted" in found.pop("/encrypted")
    assert all("damaged" in message for message in found.values())
    assert hashes(folder / "out").keys() == {"sound"}


def test_an_absurd_size_takes_no_space(folder):
    image = ext4(folder, {"huge": b"x", "sound": b"y"})
    debugfs(image, f"sif huge size {1 << 62}")
    outcome = restore(open_image(image), folder / "out")
    assert (folder / "out/sound").read_bytes() == b"y"
    # Some of the host's file systems take a hole of that size.
    assert (folder / "out/huge").exists() != ("/huge" in problems(outcome))
    assert sum(path.stat().st_blocks for path in (folder / "out").iterdir()) < 100


@pytest.mark.parametrize("kind", KINDS)
def test_an_overwritten_directory_is_not_taken_for_an_empty_one(folder, sample_tree, kind):
    image = make(kind, folder / "fs.img", sample_tree)
    fs = open_image(image)
    patch(image, fs.layout(resolve(fs, "many")[1]).runs[0].address, b"\x5a" * 2048)
    assert problems(restore(open_image(image), folder / "out")).keys() == {"/many"}
    expected = {name: each for name, each in hashes(sample_tree).items() if "many" not in name}
    assert hashes(folder / "out") == expected


@pytest.mark.parametrize(("kind", "offset"), [("ext4", 1024), ("NTFS", 11), ("FAT", 11)])
def test_a_damaged_superblock_is_a_clear_error(folder, sample_tree, kind, offset):
    image = make(kind, folder / "fs.img", sample_tree)
    patch(image, offset, b"\xff" * 40)
    with pytest.raises(Failure, match=rf"on the whole volume \({kind}, 16 MiB\): it.* damaged"):
        open_image(image)


def test_a_name_too_long_for_the_host_is_shortened(folder):
    image = make("NTFS", folder / "fs.img", write_tree(folder / "tree", {"x" * 100 + ".doc": b"a"}))
    replace_bytes(image, "x".encode("utf-16-le") * 100, "語".encode("utf-16-le") * 100)
    outcome = restore(open_image(image), folder / "out")
    [path] = (folder / "out").iterdir()
    assert (path.name[:2], path.suffix, path.read_bytes()) == ("語語", ".doc", b"a")
    assert "too long" in outcome.notes[0].message


def test_odd_names_are_kept_and_can_be_typed_as_shown(folder):
    name = "\x1b[2J\udcff"
    fs = open_image(ext4(folder, {name: b"odd"}))
    assert read(fs, r"\x1b[2J\udcff") == b"odd"
    restore(fs, folder / "out")
    assert hashes(folder / "out") == hashes(folder / "tree")


def test_a_terminal_gets_only_text():
    content = [b"a\tb\r", b"\nc\rd\x1b]0;x\x07 \xc3", b"\xa9 \xc2\x9b \x9b \xe2\x80\xae\r"]
    shown = b"".join(for_terminal(content)).decode()
    assert shown == "a\tb\nc\\rd\\x1b]0;x\\x07 é \\x9b \\x9b \\u202e\\r"
