# SPDX-License-Identifier: BSD-3-Clause
"""timekits send and receive, between two stores."""

import json
import pty
import re
import subprocess
from datetime import UTC, datetime

import pytest

from harness import images
from harness.bases import FileBase
from harness.checks import wait_until
from harness.lab import MIB
from harness.replication import Site, pack, stop, unpack
from harness.siblings import add_volume, clone
from harness.volume import Volume
from spdk_timetravel.target import RpcError


@pytest.fixture
def far(volume):
    return Site.beside(volume)


def test_every_point_reads_the_same_by_time_seq_and_snapshot(volume, far):
    points = [volume.overwrite()]
    volume.call("tt_snapshot_create", snapshot="monday")
    for lba in (3, 200, 3):
        volume.write(lba, 5)
        points.append(volume.mark())
    volume.trim(100, 150)
    points.append(volume.mark())
    result = far.receive(far.send("tt0"), "copy", "--keep", "2x1h", "--min-retention", "2h")
    assert (result["made"], result["snapshots"], result["gaps"]) == (["copy"], 1, 0)
    policy = far.stats("copy")["volume"]["policy"]
    assert (policy["keep"], policy["min_retention_sec"]) == ("2x1h", 7200)

    volume.call("tt_snapshot_create", snapshot="tuesday")
    volume.write(7, 1)
    points.append(volume.mark())
    second = far.send("tt0", "--since", "snap:tuesday")
    volume.call("bdev_tt_resize", size_mib=3)
    third = far.send("tt0", "--since", points[-1].at)
    assert len(second + third) < 8192
    assert far.receive(second + third + second, "copy")["known_changes"] == 1

    for point in points:
        far.check("copy", point.data, point.time)
        far.check("copy", point.data, f"origin:{point.seq}")
    far.check("copy", points[0].data, "snap:monday")
    far.check("copy", points[-1].data + bytes(MIB))


def test_a_cut_stream_leaves_an_earlier_point_and_resumes(volume, far):
    volume.write(0, 1)
    first = volume.mark()
    volume.overwrite()
    last = volume.overwrite()
    stream = far.send("tt0")

    errors = far.refusal(stream[: len(stream) * 3 // 4], "copy")
    assert "the stream was cut" in errors
    far.check("copy", first.data, first.time)
    token = re.search(r"resume:[\w=-]+", errors)[0]
    assert far.text("receive", "copy", "--token").strip() == token
    rest = far.send("tt0", "--since", token)
    assert len(rest) < len(stream) * 2 // 3
    far.receive(rest, "copy")
    far.check("copy", last.data)


def test_a_rollback_and_a_clone_travel_as_references(lab):
    volume = Volume(lab, FileBase(lab), size_mib=4)
    far = Site.beside(volume)
    before = volume.overwrite()
    volume.overwrite()
    far.receive(far.send("tt0"), "copy")
    volume.unexport()
    volume.rollback_all(before)
    stream = far.send("tt0", "--since", far.token("copy"))
    assert len(stream) < 4096
    far.receive(stream, "copy")
    far.check("copy", before.data)

    twin = clone(volume, "twin", before)
    twin.write(1, 1)
    stream = far.send("twin", "--with-origin")
    assert len(stream) < 8192
    far.receive(stream, "twin-copy")
    far.check("twin-copy", twin.model)
    # This store has no replica of the origin, so the data must go after all.
    far.text(
        "replicate", "twin", far.url, "--as", "near", "--store", "tt0", "--with-origin", "--once"
    )
    far.check("near", twin.model)


def test_an_unreadable_page_stops_a_stream_or_is_sent_as_lost(volume):
    point = volume.overwrite()
    volume.stop()
    base = volume.base.path
    images.flip_bit(base, base.read_bytes().index(point.data[volume.span(7, 1)]))
    volume.start()
    far, path = Site.beside(volume), volume.lab.folder / "lossy"
    for words, told in [((), "--skip-unreadable"), (("--skip-unreadable",), "lost 1 page")]:
        with path.open("wb") as file:
            assert told in far.finish(far.start("send", "tt0", *words, stdout=file), 1)[1]
    assert "lost 1 page" in far.refusal(path.read_bytes(), "copy")
    far.call("tt_read", name="copy", lba=0, count=7)
    with pytest.raises(RpcError):
        far.call("tt_read", name="copy", lba=7, count=1)


def test_a_stream_is_not_written_to_a_terminal(volume):
    site = Site(volume)
    keyboard, screen = pty.openpty()
    with open(keyboard, "rb"), open(screen, "wb") as terminal:
        assert "is a terminal" in site.finish(site.start("send", "tt0", stdout=terminal), 1)[1]


def test_bad_input_makes_nothing(volume, far):
    point = volume.overwrite()
    head, *rest = unpack(far.send("tt0"))
    names = far.names()
    for stream, cause in [
        (b"", "the input is empty"),
        (b"hello\n", "is not a stream"),
        (pack([head[:12] + b"\2" + head[13:]]), "has version 2"),
        (pack([head[:-1] + b"\1", *rest]), "fails its checksum"),
        (pack([head]), "was cut"),
        (far.send("tt0", "--since", point.at), "Send all of it"),
    ]:
        assert cause in far.refusal(stream, "copy")
        assert far.names() == names


def test_bad_streams_leave_a_replica_whole(volume, far):
    first = volume.overwrite()
    far.receive(far.send("tt0"), "copy")
    second = volume.overwrite()
    stream = far.send("tt0", "--since", first.at)
    head, one, two, *rest = unpack(stream)
    add_volume(volume, "other", 2).write(0, 1)
    other = far.send("other")
    for bad, cause in [
        (stream[:5000] + b"altered" + stream[5007:], "is damaged"),
        (pack([head, one[:-7] + b"altered", two, *rest]), "fails its checksum"),
        (pack([head, two, one, *rest]), "out of order"),
        (other, "from another volume"),
        (far.send("tt0", "--since", second.at), "Send what is between"),
    ]:
        assert cause in far.refusal(bad, "copy")
        far.check("copy", first.data)
    assert "tt0 is not a replica" in Site(volume).refusal(other, "tt0")

    assert "what follows byte" in far.refusal(stream + b"garbage", "copy")
    far.check("copy", second.data)


def test_a_replica_that_is_ahead_of_its_source_has_diverged(volume):
    near, far = Site(volume), Site.apart(volume.lab)
    volume.write(0, 1)
    volume.stop()
    old_base = volume.base.path.with_suffix(".old")
    copy_sparse(volume.base.path, old_base)
    volume.start()
    lost = volume.overwrite()
    far.receive(near.send("tt0"), "copy")
    volume.stop()
    old_base.replace(volume.base.path)
    volume.start()
    new = volume.overwrite()

    assert "diverged" in near.error("replicate", "tt0", far.url, "--as", "copy")
    stream = near.send("tt0")
    assert "timekits demote" in far.refusal(stream, "copy")
    far.check("copy", lost.data)
    assert "Give --yes" in far.error("demote", "copy")
    far.text("demote", "copy", "--yes")
    far.receive(stream, "copy")
    far.check("copy", new.data)
    far.check("copy", lost.data, lost.time)


def copy_sparse(source, target):
    subprocess.run(["cp", "--sparse=always", source, target], check=True)


def test_a_warning_of_a_new_replica_has_its_name(volume, far):
    volume.overwrite()
    errors = far.feed(far.send("tt0"), 0, "copy", "--quota", "500G")[1]
    assert "the quota of copy is not reserved" in errors


def test_a_stream_stops_at_the_quota_and_goes_on_when_there_is_room(volume, far):
    points = [volume.overwrite() for _ in range(8)]
    assert "quota" in far.refusal(far.send("tt0"), "copy", "--quota", "8M")
    assert far.stats("copy")["volume"]["used_bytes"] <= 8 * MIB
    far.check("copy", points[0].data, points[0].time)

    process = far.start("replicate", "tt0", far.url, "--as", "copy", "--max-lag", "1s")
    assert "Trying again" in process.stderr.readline()
    wait_until(lambda: volume.entries("tt_get_alerts"), "an alert")
    assert volume.entries("tt_get_alerts")[0]["kind"] == "replication_lag"
    far.call("bdev_tt_set_volume_policy", name="copy", quota_mib=0)
    far.wait_for("copy", points[-1])
    stop(process)


def test_a_purge_is_only_a_request(volume, far):
    secret = volume.overwrite()
    volume.overwrite()
    stream = far.send("tt0")
    far.receive(stream, "copy")
    far.receive(stream, "locked")
    volume.call("tt_purge", lba=0, count=8)
    stream = far.send("tt0", "--since", far.token("copy"))

    assert far.receive(stream, "copy")["waiting_purges"] == 1
    far.check("copy", secret.data, secret.time)
    assert f"-s {volume.target.socket_path} tt_purge copy --request" in far.text("status", "copy")
    assert far.receive(stream, "copy", "--accept-purges")["purges"] == 1
    with pytest.raises(RpcError, match="purged"):
        far.read("copy", secret.time, MIB)

    far.call("tt_lock", name="far", duration_sec=3600)
    output, errors = far.feed(stream, 0, "locked", "--accept-purges", "--json")
    assert "must wait" in errors
    assert json.loads(output)["waiting_purges"] == 1
    far.check("locked", secret.data, secret.time)


def test_a_disk_that_joins_late_begins_at_its_own_time(volume, far):
    began = datetime.now(UTC)
    add_volume(volume, "late", 1).overwrite()
    volume.overwrite()
    far.call("tt_group_set", group="db", volumes=["tt0"])
    far.receive(far.send("db"), "dr")
    far.call("tt_group_set", group="db", volumes=["tt0", "late"])
    volume.overwrite()
    far.receive(far.send("db", "--since", far.token("dr-tt0")), "dr")
    assert datetime.fromisoformat(far.stats("dr-late")["oldest"]["time"]) > began


def test_a_group_follows_its_members(volume, far):
    log = add_volume(volume, "db-log", 2)
    far.call("tt_group_set", group="db", volumes=["tt0", "db-log"])
    data, logged = volume.overwrite(), log.overwrite()
    far.call("tt_group_snapshot", group="db", snapshot="both")
    first = far.send("db")
    assert far.receive(first, "dr", "--quota", "32M")["made"] == ["dr-tt0", "dr-log"]
    assert far.stats("dr-log")["volume"]["policy"]["quota_mib"] == 16
    far.check("dr-tt0", data.data, "snap:both")
    far.check("dr-log", logged.data, "snap:both")

    [_, export] = far.json("expose", "dr", "--nbd")["exports"]
    far.check("dr-log", logged.data, f"seq:{export['seq']}")
    far.call("tt_group_clone", group="dr", prefix="drill-")
    far.check("drill-dr-log", logged.data)

    odd = add_volume(volume, "../$(odd) disk", 1)
    odd.write(0, 1)
    far.call("tt_group_set", group="db", volumes=["tt0", odd.name])
    stream = far.send("db", "--since", far.token("dr-tt0", "dr-log"))
    assert "--accept-disks" in far.refusal(stream, "dr", "--quota", "32M")
    assert far.group("dr") == {"dr-tt0", "dr-log"}
    far.receive(stream, "dr", "--quota", "32M", "--accept-disks")
    assert far.group("dr") == {"dr-tt0", "dr-disk1"}
    far.check("dr-disk1", odd.model)
    far.check("dr-log", logged.data)

    far.receive(first, "dr")
    assert far.group("dr") == {"dr-tt0", "dr-disk1"}
    assert "is a group here" in far.refusal(far.send("tt0"), "dr")
    far.call("tt_group_set", group="logs", volumes=["db-log"])
    assert "from another group" in far.refusal(far.send("logs"), "dr")


def test_no_disk_holds_up_the_promotion_of_its_group(volume, far):
    log, late = add_volume(volume, "log", 1), add_volume(volume, "late", 4)
    late.overwrite()
    far.call("tt_group_set", group="db", volumes=["tt0", "log"])
    data = volume.overwrite()
    far.receive(far.send("db"), "dr")
    far.call("tt_group_set", group="db", volumes=["tt0", log.name, "late"])
    stream = far.send("db", "--since", far.token("dr-tt0", "dr-log"))
    far.refusal(stream[: len(stream) * 3 // 4], "dr")
    far.call("tt_promote", volumes=["dr-log"])

    output, errors = far.finish(far.start("--json", "promote", "dr"), 1)
    assert json.loads(output)["promoted"] == ["dr-tt0"]
    assert "dr-late has no whole point" in errors and "dr-log was writable already" in errors
    assert far.group("dr") == {"dr-tt0", "dr-log"}
    assert far.stats("dr-tt0")["replication"]["role"] == "promoted"
    far.check("dr-tt0", data.data)
