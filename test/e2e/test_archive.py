# SPDX-License-Identifier: BSD-3-Clause
"""Archives in a folder: points, generations, keys, and stopping at any moment."""

import shutil
import signal

import pytest

from harness.archives import Archive, check_copy, header_of, make_key
from harness.bases import FileBase
from harness.checks import bdev_names, wait_until
from harness.siblings import Sibling, add_volume
from harness.volume import Volume

# The server warms up meanwhile, for test_archive_s3.py.
pytestmark = pytest.mark.usefixtures("s3_server")

NEW_BASE = "--new-base-after=1M"


@pytest.fixture
def folder(lab):
    return lab.folder / "archive"


@pytest.fixture
def archive(volume, folder):
    return Archive(volume, folder)


def test_every_point_comes_back_across_generations(volume, archive):
    first = volume.overwrite()
    volume.write(3, 5)
    volume.trim(100, 20)
    second = volume.mark()
    assert archive.replicate().count("is not encrypted") == 1
    volume.write(7, 1)
    third = volume.mark()
    archive.replicate(NEW_BASE)
    volume.write(9, 2)
    volume.call("tt_snapshot_create", snapshot="first", at=first.at)
    volume.call("tt_snapshot_create", snapshot="last")
    last = volume.mark()
    volume.write(0, 1)
    archive.replicate()
    old, new = archive.do("list")["generations"]
    assert old["first"]["seq"] < new["first"]["seq"] <= old["reached"]["seq"]

    whole = archive.fetch("whole")
    assert whole["writable"] and whole["gaps"] == 0 and whole["reached"] == new["reached"]
    # It has no use for the second base.
    assert whole["objects"] < old["objects"] + new["objects"]
    check_copy(volume, "whole", volume.model, first, second, third, last)

    for name, at, point, most_objects in [
        ("by-name", "snap:first", first, old["objects"] - 1),
        ("by-time", second.time, second, old["objects"] - 1),
        ("by-seq", last.at, last, new["objects"]),
    ]:
        assert archive.fetch(name, f"--at={at}")["objects"] <= most_objects
        copy = Sibling(volume, name, point.data)
        copy.write(1, 1)
        copy.check()

    before = bdev_names(volume.target)
    for words, cause in [
        (("new", "--at=-1d"), "which has the points from"),
        (("new", "--at=snap:never"), "no snapshot never"),
        (("whole",), "is not a replica"),
    ]:
        assert cause in archive.fetch(*words, code=1)["errors"]
    assert bdev_names(volume.target) == before

    assert archive.do("prune", "--keep=1d", "--yes")["generations"] == []
    assert len(archive.do("prune", "--keep=0", "--dry-run")["generations"]) == 1
    assert len(archive.do("prune", "--keep=0", "--yes")["generations"]) == 1
    assert archive.do("verify")["generations"] == [2]
    archive.fetch("pruned")
    check_copy(volume, "pruned", volume.model, last)


def test_the_empty_start_of_a_first_volume_comes_back(volume, archive):
    empty = volume.mark()
    volume.call("tt_snapshot_create", snapshot="empty")
    volume.write(0, 1)
    archive.replicate()
    for name, at in [("by-seq", "seq:0"), ("by-name", "snap:empty")]:
        assert archive.fetch(name, f"--at={at}")["writable"]
        check_copy(volume, name, empty.data)


def test_a_group_comes_back_at_one_instant(volume, archive):
    data = add_volume(volume, "data", 1)
    volume.target.call("tt_group_set", group="vm", volumes=["tt0", "data"])
    good = volume.overwrite(), data.overwrite()
    volume.target.call("tt_group_snapshot", group="vm", snapshot="good")
    volume.write(0, 4)
    data.write(0, 4)
    archive.replicate(NEW_BASE, name="vm")
    data.write(5, 1)
    archive.replicate(name="vm")

    assert sorted(archive.fetch("a", "--at=snap:good")["volumes"]) == ["a-data", "a-tt0"]
    check_copy(volume, "a-tt0", good[0].data)
    check_copy(volume, "a-data", good[1].data)
    archive.fetch("b", "--generation=2")
    check_copy(volume, "b-tt0", volume.model)
    check_copy(volume, "b-data", data.model)


def test_only_the_private_key_reads_it(lab, volume, archive, folder):
    key, other_key = make_key(lab.folder / "key"), make_key(lab.folder / "other")
    point = volume.overwrite()
    volume.call("tt_snapshot_create", snapshot="a-secret-name")
    private = (lab.folder / "key").read_text().split()[-1]
    assert private not in archive.replicate(f"--recipient={private}", code=1)
    assert archive.replicate(f"--recipient={key}") == ""
    stored = b"".join(path.read_bytes() for path in folder.glob("*/*"))
    assert point.data[:64] not in stored and b"a-secret-name" not in stored
    assert "give --recipient" in archive.replicate(code=1)

    assert "--identity FILE" in archive.fetch("copy", code=1)["errors"]
    assert key in archive.fetch("copy", "--identity=other", code=1)["errors"]
    assert "copy" not in bdev_names(volume.target)
    assert "stayed encrypted" in archive.text("archive", "verify", archive.url)
    verified = archive.do("verify", "--identity=key")
    assert verified["unpacked"] == verified["objects"] == len(list(folder.glob("*/*")))

    # A new key begins a generation that needs no other.
    volume.write(0, 1)
    archive.replicate(f"--recipient={other_key}")
    archive.fetch("copy", "--identity=other", "--at=now")
    check_copy(volume, "copy", volume.model)


def test_the_writer_goes_on_from_wherever_it_was_stopped(lab, volume, archive, folder):
    first = volume.overwrite()
    archive.replicate(NEW_BASE)
    written = sorted(folder.glob("*/*"), key=lambda path: header_of(path)["written"])
    in_base = next(i for i, path in enumerate(written) if not header_of(path)["first_seq"])
    volume.write(0, 3)
    for count in 1, in_base + 1, len(written) - 1:
        stopped = Archive(volume, lab.folder / f"stopped-{count}")
        shutil.copytree(folder, stopped.url)
        for path in written[count:]:
            (stopped.url / path.relative_to(folder)).unlink()
        stopped.replicate(NEW_BASE)
        assert stopped.fetch(f"copy{count}")["gaps"] == 0
        check_copy(volume, f"copy{count}", volume.model, first)
        stopped.fetch(f"new{count}", "--generation=2")
        check_copy(volume, f"new{count}", volume.model)


def test_a_fetch_goes_on_in_the_middle_of_a_base_and_after_its_end(lab, folder):
    volume = Volume(lab, FileBase(lab), size_mib=4)
    archive = Archive(volume, folder)
    first = volume.overwrite()
    archive.replicate(NEW_BASE)
    shutil.rmtree(folder / "000001")
    objects = sorted(folder.glob("*/*"))
    objects[2].rename(lab.folder / "away")
    assert f"{objects[2].name} is missing" in archive.fetch("copy", code=1)["errors"]
    (lab.folder / "away").rename(objects[2])
    assert archive.fetch("copy", "--replica")["objects"] == len(objects) - 2

    volume.write(0, 2)
    second = volume.mark()
    volume.write(0, 1)
    volume.call("tt_purge", lba=1, count=1)
    archive.replicate()
    result = archive.fetch("copy")
    assert result["objects"] == 2 and result["writable"]
    assert [request["lba"] for request in result["purge_requests"]] == [1]
    check_copy(volume, "copy", volume.model, second)
    assert "1 purge after" in archive.fetch("old", f"--at={first.at}")["errors"]


def test_it_follows_the_volume_until_it_is_stopped(volume, archive):
    def has_all():
        followers = volume.target.entries("bdev_tt_list")[0]["replication"]["followers"]
        return followers and followers[0]["seq"] >= point.seq

    point = first = volume.overwrite()
    process = archive.start("replicate", "tt0", archive.url, "--interval=1s")
    wait_until(has_all, "the first round")
    volume.write(5, 5)
    point = volume.mark()
    wait_until(has_all, "the next round")
    process.send_signal(signal.SIGTERM)
    archive.finish(process, 0)
    archive.fetch("copy")
    check_copy(volume, "copy", point.data, first)


def test_another_source_is_refused(lab, volume, archive, folder):
    volume.write(0, 1)
    volume.stop()
    shutil.copy(volume.base.path, earlier := lab.image("earlier.img", 0))
    volume.start()
    volume.write(1, 1)
    archive.replicate()
    before = sorted(folder.glob("*/*"))
    add_volume(volume, "other", 1)
    assert "archive of another volume" in archive.replicate(name="other", code=1)

    volume.stop()
    shutil.copy(earlier, volume.base.path)
    volume.start()
    for lba in range(8):
        volume.write(lba, 1)
    assert "put back from a copy" in archive.replicate(code=1)
    assert sorted(folder.glob("*/*")) == before


def test_bad_destinations_and_options_make_nothing(lab, archive, folder):
    for words, cause in [
        (["host:backups/web"], "no known kind"),
        (["s3://key:secret@bucket/web"], "s3://BUCKET/PREFIX"),
        ([f"{folder}/below"], "mount its disk"),
        ([folder, "--lock=1d"], "no Object Lock"),
        ([folder, "--keep=3x1d"], "only for ssh://"),
        (["unix:other.sock", "--lock=1d"], "only for s3://"),
    ]:
        errors = archive.error("replicate", "tt0", "--once", *words)
        assert cause in errors and "secret" not in errors
    assert not folder.exists()
    assert "no archive" in archive.error("archive", "list", lab.folder)
