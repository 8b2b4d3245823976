# SPDX-License-Identifier: BSD-3-Clause
"""The NBD server with bad calls and bad clients, and with its volume changing under it."""

import errno
import json
import socket
import struct
import tempfile
from pathlib import Path

import pytest

from harness import nbd
from harness.bases import FileBase, SlowBase
from harness.checks import assert_same, bdev_names, refused, wait_until
from harness.lab import MIB
from harness.nbd import Server
from harness.volume import Volume

UNSUPPORTED, INVALID, TOO_BIG = (nbd.ERROR_BIT | number for number in (1, 3, 9))


def pollers(target):
    return {
        poller["name"]
        for thread in target.call("thread_get_pollers")["threads"]
        for poller in thread["active_pollers"] + thread["timed_pollers"]
        if poller["name"].startswith("tt_nbd")
    }


def test_a_bad_start_says_why_and_leaves_nothing(volume):
    target, folder = volume.target, volume.target.socket_path.parent
    volume.overwrite()
    target.call("bdev_tt_view", name="view", source="tt0")
    taken = Server(volume, "taken", at="now")
    (folder / "file").write_text("precious")
    (folder / "link").symlink_to("file")
    before = bdev_names(target), sorted(folder.iterdir())

    for params, words in (
        ({"name": "base0"}, "another kind of bdev"),
        ({"socket": ""}, "not an absolute path"),
        ({"socket": "relative.sock"}, "not an absolute path"),
        ({"socket": f"{folder}/{'x' * 108}"}, "up to 107 bytes"),
        ({"socket": f"{folder}/missing/nbd.sock"}, "folder must exist"),
        ({"socket": f"{folder}/file"}, "is not a socket"),
        ({"socket": f"{folder}/link"}, "is not a socket"),
        ({"socket": str(taken.path), "at": "now"}, "is in use"),
        ({"socket": str(target.socket_path)}, "is in use"),
        ({"at": "seq:999"}, "in the future"),
        ({"at": "now", "writable": True}, "a point cannot change"),
        ({"name": "view", "writable": True}, "a point cannot change"),
        ({"name": "view", "at": "now"}, "is a view"),
        ({"writable": True}, "is exported: NVMe-oF"),
    ):
        with refused(words):
            Server(volume, **params)
    with refused("is not being served"):
        target.call("tt_nbd_stop", socket=str(target.socket_path))
    assert (bdev_names(target), sorted(folder.iterdir())) == before
    assert (folder / "file").read_text() == "precious"
    assert_same(taken.contents(), volume.model, "the point")

    # A view that the user made outlasts its server.
    Server(volume, name="view").stop()
    assert "view" in bdev_names(target)


def test_a_dead_socket_is_replaced_and_a_successor_is_left_alone(volume):
    path = volume.target.socket_path.with_name("nbd.sock")
    socket.create_server(str(path), family=socket.AF_UNIX).close()
    server = Server(volume)
    assert server.contents() == bytes(2 * MIB)
    path.unlink()
    path.write_text("another's")
    server.stop()
    assert path.read_text() == "another's"


def test_a_bad_option_or_request_is_refused_and_the_connection_goes_on(volume):
    volume.overwrite()
    volume.unexport()
    server = Server(volume, writable=True)
    client = server.connect(go=False)
    contexts = struct.pack(">III", 0, 1, 15) + b"base:allocation"
    for option, data, error in (
        (5, b"", UNSUPPORTED),
        (1 << 31, bytes(MIB), UNSUPPORTED),
        (nbd.OPT_GO, bytes(MIB), TOO_BIG),
        (nbd.OPT_GO, b"\xff" * 6, INVALID),
        (nbd.OPT_STRUCTURED_REPLY, b"x", INVALID),
        (nbd.OPT_SET_META_CONTEXT, contexts, INVALID),
    ):
        assert [kind for kind, _ in client.option(option, data)] == [error]
    client.send_option(nbd.OPT_EXPORT_NAME)
    assert client.receive(134)[:8] == struct.pack(">Q", 2 * MIB)

    for request, error in (
        ((nbd.READ, 2 * MIB - 1, 2), errno.EINVAL),
        ((nbd.READ, 2**64 - 1, 2), errno.EINVAL),
        ((nbd.READ, 0, 2**32 - 1), errno.EINVAL),
        ((nbd.READ, 0, 0), errno.EINVAL),
        ((nbd.WRITE, MIB, 2 * MIB, bytes(2 * MIB)), errno.ENOSPC),
        ((nbd.WRITE, 512, 4096, bytes(4096)), errno.EINVAL),
        ((nbd.TRIM, 0, 4097), errno.EINVAL),
        ((nbd.BLOCK_STATUS, 0, 4096), errno.EINVAL),
        ((nbd.CACHE, 0, 4096), errno.EINVAL),
        ((999,), errno.EINVAL),
    ):
        assert client.ask(*request) == error, request[:3]
    assert client.ask(nbd.TRIM, 0, 4096, flags=1 << 9) == errno.EINVAL
    assert client.read(4095, MIB + 3) == volume.model[4095 : MIB + 4098]
    client.socket.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n")
    assert client.receive(1) == b""

    reader = Server(volume, "reader").connect()
    for request in (nbd.WRITE, 0, 4096, bytes(4096)), (nbd.TRIM, 0, 4096):
        assert reader.ask(*request) == errno.EPERM
    assert_same(reader.read(0, 2 * MIB), volume.model, "the volume")


def test_a_simple_reply_never_passes_a_failed_read_for_data(lab):
    volume = Volume(lab, FileBase(lab), size_mib=4)
    old = volume.overwrite()
    volume.overwrite()
    volume.call("tt_purge", lba=1000, count=1)
    client = Server(volume, at=old.at).connect()
    assert client.ask(nbd.READ, 3 * MIB, MIB) == errno.EIO
    assert client.read(0, 3 * MIB) == old.data[: 3 * MIB]
    # Too long to check before the reply begins.
    partial = client.read(0, 4 * MIB)
    assert len(partial) <= 1000 * 4096
    assert old.data.startswith(partial)


def test_clients_that_stall_or_vanish_hold_up_nobody_and_cost_nothing(volume):
    volume.overwrite()
    volume.unexport()
    server = Server(volume, writable=True)
    slow, torn, gone = server.connect(), server.connect(), server.connect()
    silent = [server.connect(go=False) for _ in range(29)]
    for client in slow, gone:
        for _ in range(20):
            client.send(nbd.READ, 0, 2 * MIB)
    torn.send(nbd.WRITE, 0, 8192, bytes(5000))
    wait_until(lambda: pollers(volume.target) == {"tt_nbd_quiet"}, "the server to rest")

    nbd.run("nbdinfo", server.uri, ok=False)
    assert "which has 32, is turned away" in volume.target.log()
    for client in torn, gone, *silent:
        client.socket.close()
    wait_until(lambda: server.connections() == 1, "the connections to be freed")
    assert_same(server.contents(), volume.model, "the volume")
    slow.send(nbd.DISC)
    for _ in range(20):
        assert slow.error() == 0
        assert_same(slow.receive(2 * MIB), volume.model, "a late reply")
    assert slow.receive(1) == b""
    server.stop()
    assert pollers(volume.target) == set()


def test_a_served_volume_counts_as_exported_and_can_grow(volume):
    first, _ = volume.overwrite(), volume.overwrite()
    volume.unexport()
    point = Server(volume, "point", at="now")
    assert not volume.stats()["exported"]
    with refused("in use by the view", point.reply["view"]):
        volume.call("bdev_tt_delete", destroy=True)
    server = Server(volume, writable=True)
    client, second = server.connect(), bytes(volume.model)
    with refused("is exported: timetravel_nbd"):
        volume.call("tt_rollback_all", to=first.at)
    with refused("is exported: timetravel_nbd"):
        Server(volume, "second", writable=True)
    volume.rollback_all(first, force=True)
    volume.call("bdev_tt_resize", size_mib=3)

    assert_same(client.read(0, 2 * MIB), first.data, "the volume")
    assert client.ask(nbd.READ, 2 * MIB, 1) == errno.EINVAL
    assert_same(server.contents(), first.data + bytes(MIB), "the grown volume")
    assert_same(point.contents(), second, "the point")
    server.stop()
    assert not volume.stats()["exported"]


@pytest.mark.parametrize("end", ["stop", "delete", "unload", "base", "shutdown"])
def test_a_server_ends_cleanly_with_requests_under_way(lab, end):
    volume = Volume(lab, SlowBase(lab))
    target = volume.target
    volume.overwrite()
    volume.unexport()
    servers = [Server(volume, "point", at="now"), Server(volume, writable=True)]
    clients = [server.connect() for server in servers for _ in range(2)]
    volume.base.slow_down(target, 30_000)
    clients[-1].send(nbd.WRITE, 0, 4096, bytes(4096), flags=1)
    for client in clients:
        for _ in range(50):
            client.send(nbd.READ, 0, 2 * MIB)

    if end == "stop":
        for server in servers:
            server.stop()
    elif end == "delete":
        target.call("bdev_tt_delete", name=servers[0].reply["view"])
        volume.call("bdev_tt_delete", destroy=True)
    elif end == "unload":
        volume.call("bdev_tt_unload")
    elif end == "base":
        volume.base.detach(target)
    else:
        volume.stop()
        assert "Unregistering claimed bdev" not in target.log()
    for client in clients:
        assert len(client.receive(100 * MIB)) < 100 * MIB
    if end != "shutdown":
        assert target.entries("tt_nbd_list") == []
        assert not any(server.path.exists() for server in servers)


def test_a_saved_configuration_brings_the_servers_back_after_a_crash(volume, lab):
    old, _ = volume.overwrite(), volume.overwrite()
    # The target's own folder goes with it.
    folder = Path(lab.cleanup.enter_context(tempfile.TemporaryDirectory()))
    volume.target.call("bdev_tt_add_volume", name="tt1", store="tt0", size_mib=1)
    volume.target.call("bdev_tt_view", name="timekits.view", source="tt0")
    point = Server(volume, socket=str(folder / "point"), at=old.at)
    present = Server(volume, socket=str(folder / "present"), name="tt1", writable=True)
    Server(volume, name="timekits.view")
    calls = volume.target.call("framework_get_config", name="bdev")
    config = folder / "config.json"
    config.write_text(json.dumps({"subsystems": [{"subsystem": "bdev", "config": calls}]}))
    volume.kill()

    volume.follow(lab.start(args=["--json", str(config)]))
    listed = volume.target.entries("tt_nbd_list")
    assert sorted(listed, key=lambda each: each["name"]) == [point.reply, present.reply]
    assert_same(point.contents(), old.data, "the point")
    point.stop()
    assert point.reply["view"] not in bdev_names(volume.target)
