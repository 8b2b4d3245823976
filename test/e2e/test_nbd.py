# SPDX-License-Identifier: BSD-3-Clause
"""The NBD server, as libnbd's and QEMU's tools use it."""

import json
import os
import stat
import sys

import pytest

from harness.bases import FileBase
from harness.checks import assert_same, bdev_names
from harness.lab import MIB, ROOT
from harness.nbd import Server, run
from harness.volume import Volume
from spdk_timetravel.timekits import libnbd

GIB = 1024 * MIB
DATA, DIRTY = 0, 1


def runs(pages, page_size):
    """The extents that a set of pages makes up."""
    starts = sorted(page for page in pages if page - 1 not in pages)
    ends = sorted(page + 1 for page in pages if page + 1 not in pages)
    return [(a * page_size, (b - a) * page_size) for a, b in zip(starts, ends, strict=True)]


def qemu_extents(server, *options):
    source = ",".join(["driver=nbd,server.type=unix", f"server.path={server.path}", *options])
    return json.loads(run("qemu-img", "map", "--output=json", "--image-opts", source))


@pytest.mark.parametrize(("block_size", "page_size"), [(4096, 4096), (512, 16384)])
def test_each_point_has_its_bytes_its_holes_and_its_changes(lab, block_size, page_size):
    options = {"block_size": block_size, "page_size": page_size}
    volume = Volume(lab, FileBase(lab), size_mib=8, **options)
    page_blocks, pages = page_size // block_size, 8 * MIB // page_size
    written, points = set(), []
    for day in range(3):
        touched, before = set(), set(written)
        for _ in range(40):
            first, count = volume.random.randrange(pages - 20), volume.random.randint(1, 20)
            span = set(range(first, first + count))
            is_write = volume.random.random() < 0.7
            (volume.write if is_write else volume.trim)(first * page_blocks, count * page_blocks)
            written = written | span if is_write else written - span
            touched |= span
        volume.call("tt_snapshot_create", snapshot=f"day{day}")
        points.append((volume.mark(), written, touched & (written | before)))
    servers = [Server(volume, f"day{day}", at=f"snap:day{day}") for day in range(3)]
    volume.overwrite()

    copy = lab.image("copy.raw", 0)
    for day, (server, (point, written, changed)) in enumerate(zip(servers, points, strict=True)):
        assert (server.reply["seq"], server.reply["size_bytes"]) == (point.seq, 8 * MIB)
        assert_same(server.contents(), point.data, "a stream")
        run("nbdcopy", "--connections=4", "--threads=4", server.uri, copy)
        assert_same(copy.read_bytes(), point.data, "nbdcopy's copy")
        run("qemu-img", "convert", "-f", "raw", server.uri, copy)
        assert_same(copy.read_bytes(), point.data, "qemu-img's copy")

        assert server.extents("base:allocation", DATA) == runs(written, page_size)
        seen = [(each["start"], each["length"]) for each in qemu_extents(server) if each["data"]]
        assert seen == runs(written, page_size)
        if day:
            context = f"qemu:dirty-bitmap:snap:day{day - 1}"
            assert server.extents(context, DIRTY) == runs(changed, page_size)
            # This is how QEMU shows what is dirty.
            listed = qemu_extents(server, f"x-dirty-bitmap={context}")
            seen = [(each["start"], each["length"]) for each in listed if not each["data"]]
            assert seen == runs(changed, page_size)


def test_a_server_is_private_and_describes_itself(volume):
    point = volume.overwrite()
    server = Server(volume, at="now")
    assert stat.S_IMODE(server.path.stat().st_mode) == 0o600
    info = server.info()
    assert info["description"] == f"tt0 at {point.at}"
    assert (info["is_read_only"], info["can_multi_conn"]) == (True, True)
    assert info["contexts"] == ["base:allocation"]
    assert point.at.encode() in run("nbdinfo", "--list", server.uri)
    assert point.at.encode() in run("qemu-nbd", "--list", "--socket", server.path)
    assert int(run("nbdinfo", "--size", server.uri.replace("///", "///tt0"))) == 2 * MIB
    other = server.uri.replace("///", "///other")
    assert b"only the default export" in run("qemu-img", "info", other, ok=False)

    assert volume.target.entries("tt_nbd_list") == volume.entries("tt_nbd_list") != []
    rpc = sys.executable, ROOT / "scripts/rpc.py", "-s", volume.target.socket_path
    [listed] = json.loads(run(*rpc, "tt_nbd_list"))["entries"]
    assert listed["seq"] == point.seq
    run(*rpc, "tt_nbd_stop", os.path.relpath(server.path))
    assert not server.path.exists()
    assert bdev_names(volume.target) == {"base0", "tt0"}
    assert volume.target.entries("tt_nbd_list") == []


def test_the_present_is_served_as_it_changes(volume):
    first = volume.overwrite()
    server = Server(volume)
    assert "seq" not in server.reply
    assert server.extents(f"qemu:dirty-bitmap:{first.at}", DIRTY) == []
    volume.write(3, 2)
    assert_same(server.contents(), volume.model, "the volume")
    assert server.extents(f"qemu:dirty-bitmap:{first.at}", DIRTY) == [(3 * 4096, 8192)]
    assert server.extents("qemu:dirty-bitmap:-1h", DIRTY) == [(0, 2 * MIB)]


def test_a_context_whose_point_is_not_kept_is_refused_and_the_log_says_why(volume):
    early = volume.overwrite()
    server = Server(volume, at=early.at)
    late = volume.overwrite()
    for point, why in ("snap:no", "names no snapshot"), ("x", "'x'"), (late.at, "is later than"):
        run("nbdinfo", f"--map=qemu:dirty-bitmap:{point}", server.uri, ok=False)
        assert why in volume.target.log().splitlines()[-1]


@pytest.mark.parametrize("block_size", [512, 4096])
def test_what_clients_write_is_history_and_survives_a_crash(lab, block_size):
    volume = Volume(lab, FileBase(lab), size_mib=40, block_size=block_size)
    server = Server(volume, writable=True)
    assert server.info()["block_size_minimum"] == block_size
    source = lab.image("source.raw", 0)
    volume.model[:] = volume.random.randbytes(40 * MIB)
    source.write_bytes(volume.model)
    run("nbdcopy", "--flush", "--connections=4", "--threads=4", source, server.uri)
    copied = volume.mark()

    server.qemu_io(
        "write -P 1 512 32M", "write -f -P 2 1001 77", "write -z 1M 300k", "discard 2M 1M", "flush"
    )
    volume.model[512 : 512 + 32 * MIB] = b"\1" * 32 * MIB
    volume.model[1001:1078] = b"\2" * 77
    volume.model[MIB : MIB + 300 * 1024] = bytes(300 * 1024)
    volume.model[2 * MIB : 3 * MIB] = bytes(MIB)
    assert_same(server.contents(), volume.model, "the volume")
    volume.kill()
    volume.start()
    assert_same(Server(volume, "now").contents(), volume.model, "the volume")
    assert_same(Server(volume, "then", at=copied.at).contents(), copied.data, "the point")


def test_a_refused_write_or_a_purged_page_gets_its_own_error(lab):
    volume = Volume(lab, FileBase(lab), size_mib=512)
    server = Server(volume, writable=True)
    server.qemu_io("write -P 1 0 1M")
    old = volume.mark()
    server.qemu_io("write -P 2 0 1M")
    volume.call("tt_purge", lba=100, count=1)
    past = Server(volume, "past", at=old.at)
    assert b"Input/output error" in past.qemu_io("read 0 1M", ok=False)
    past.qemu_io("read -P 1 0 400k", "read -P 1 404k 620k")
    # As a hole, it would be copied as zeroes with no error.
    assert past.extents("base:allocation", DATA) == [(0, MIB)]

    volume.call("tt_range_set_attr", lba=0, count=1, immutable=True)
    assert b"not permitted" in server.qemu_io("write 0 4k", ok=False)
    assert b"No space left" in server.qemu_io("write 1M 300M", ok=False)
    server.qemu_io("read -P 2 0 1M")


def test_a_huge_volume_and_one_in_many_pieces_are_mapped_exactly(volume):
    volume.target.call("bdev_tt_add_volume", name="huge", store="tt0", size_mib=64 << 10)
    server = Server(volume, name="huge", writable=True)
    # More extents than one reply holds.
    run("qemu-img", "bench", "-w", "-f", "raw", "-c5000", "-s4k", "-S8k", server.uri)
    server.qemu_io(f"write {5 * GIB - 4096} 8k", f"write {64 * GIB - 4096} 4k")
    expected = [(8192 * number, 4096) for number in range(5000)]
    expected += [(5 * GIB - 4096, 8192), (64 * GIB - 4096, 4096)]
    assert server.extents("base:allocation", DATA) == expected
    server.qemu_io("write -z -u 0 2047M")
    assert server.extents("base:allocation", DATA) == expected[-2:]


def test_timekits_reads_ahead_without_changing_an_answer(lab):
    volume = Volume(lab, FileBase(lab), size_mib=16)
    data = volume.overwrite().data
    reader = libnbd.Reader(Server(volume, at="now").path, len(data))
    offset = 0
    for _ in range(60):
        if offset == len(data) or volume.random.random() < 0.2:
            offset = volume.random.randrange(len(data))
        length = min(volume.random.choice([1, MIB, MIB + 1, 3 * MIB]), len(data) - offset)
        assert_same(reader.read(offset, length), data[offset : offset + length], "a read")
        offset += length
    reader.close()
