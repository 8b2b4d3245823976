# SPDX-License-Identifier: BSD-3-Clause
"""timekits replicate, fail-over and fail-back, and the other commands on a replica."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from harness.checks import wait_until
from harness.disk_images import debugfs, make, write_tree
from harness.image_guest import Guest
from harness.replication import Site, pack, stop, unpack
from harness.siblings import Sibling, add_volume
from harness.sshd import HOST, ssh_config
from harness.timekits import SCRIPT


def followers(site, name):
    return site.stats(name)["replication"]["followers"]


def test_it_follows_a_group_through_crashes_of_both_targets(volume):
    near, far = Site(volume), Site.apart(volume.lab)
    near.call("tt_group_set", group="db", volumes=["tt0"])
    # A new target has a new socket, so each gets a path that lasts.
    # The lab's folder has too long a path for a socket.
    folder = Path(volume.lab.cleanup.enter_context(tempfile.TemporaryDirectory()))
    links = {near: folder / "near.sock", far: folder / "far.sock"}
    words = ("replicate", "-s", links[near], "db", f"unix:{links[far]}", "--as", "dr")

    def link(site):
        links[site].unlink(missing_ok=True)
        links[site].symlink_to(site.volume.target.socket_path)

    link(near)
    link(far)
    point = volume.overwrite()
    process = near.start(*words, "--json")
    far.wait_for("dr-tt0", point)
    volume.call("tt_snapshot_create", snapshot="later")
    wait_until(lambda: far.snapshots("dr-tt0") == ["later"], "the snapshot to arrive")

    for site in (far, near):
        volume.host.flush()
        site.volume.kill()
        site.volume.start()
        link(site)
        volume.write(5, 3)
        far.wait_for("dr-tt0", volume.mark())

    log = add_volume(volume, "db-log", 1)
    point = log.overwrite()
    near.call("tt_group_set", group="db", volumes=["tt0", "db-log"])
    far.wait_for("dr-log", point)
    wait_until(lambda: followers(near, "db-log")[0]["seq"] >= point.seq, "the cursor to move")
    near.call("tt_group_set", group="db", volumes=["tt0"])
    wait_until(lambda: far.group("dr") == {"dr-tt0"}, "the disk to leave the group")
    assert json.loads(stop(process)[0])["gaps"] == 0
    assert not followers(near, "db-log")

    assert "1 follower" in near.text("list")
    assert 'follower="dr at unix:' in near.text("metrics")
    near.text(*words, "--forget")
    assert not followers(near, "tt0")


def test_the_old_primary_follows_the_promoted_replica(volume):
    near, far = Site(volume), Site.beside(volume)
    sent = volume.overwrite()
    forth = ("replicate", "tt0", far.url, "--as", "copy", "--store", "far")
    near.text(*forth, "--once")
    volume.write(0, 4)
    unsent = volume.mark()

    assert sent.seq <= far.json("promote", "copy")["reached"]["seq"] < unsent.seq
    copy = Sibling(volume, "copy", sent.data)
    copy.write(2, 4)
    assert "it was promoted" in near.error(*forth)
    back = ("replicate", "copy", near.url, "--as", "tt0", "--once")
    assert "tt0 is in use" in far.error(*back)
    volume.unexport()
    assert far.json(*back)["data_bytes"] == 4 * 4096
    near.check("tt0", copy.model)
    [snapshot] = near.snapshots("tt0")
    assert snapshot.startswith("unsent-")
    near.check("tt0", unsent.data, f"snap:{snapshot}")

    # And back again, by a pipe. A stream from before the promotion must not undo it.
    old = far.send("copy")
    copy.unexport()
    near.call("tt_group_set", group="alone", volumes=["tt0"])
    assert "other disks" not in near.finish(near.start("promote", "tt0"), 0)[1]
    near.call("tt_group_delete", group="alone")
    volume.model[:] = copy.model
    volume.write(9, 1)
    volume.unexport()
    assert "it was promoted" in near.refusal(old, "tt0")
    assert far.receive(near.send("tt0"), "copy")["demoted"] == ["copy"]
    far.check("copy", volume.model)


def test_one_forced_command_serves_a_pipe_and_replicate(volume):
    near, far = Site(volume), Site.beside(volume)
    receive = [sys.executable, SCRIPT, "-s", volume.target.socket_path, "receive", "copy"]
    config = ssh_config(volume.lab.folder, [*receive, "--store", "far", "--quota", "32M"])

    def pipe(stream, *command):
        ssh = ["ssh", "-T", "-F", config, HOST, *command]
        return subprocess.run(ssh, input=stream, capture_output=True, timeout=60, check=False)

    first = volume.overwrite()
    names = far.names()
    done = pipe(near.send("tt0"), "timekits receive evil --quota 0")
    assert done.returncode == 0, done.stderr
    asked = pipe(b"", "timekits receive evil --token")
    assert asked.stdout.decode().strip() == far.token("copy"), asked.stderr
    second = volume.overwrite()
    url = f"ssh://{HOST}/evil"
    words = ("--ssh-config", config, "--once", "--quota", "64M", "--limit", "50M")
    assert "forced command" in near.finish(near.start("replicate", "tt0", url, *words), 0)[1]
    assert far.names() == names | {"copy"}
    assert far.stats("copy")["volume"]["policy"]["quota_mib"] == 32
    far.check("copy", first.data, first.time)
    far.check("copy", second.data)

    # The key cannot demote a volume, even with a stream that claims to have taken over from it.
    far.call("tt_promote", volumes=["copy"])
    far.receive(far.send("copy"), "third")
    far.call("tt_promote", volumes=["third"])
    stream = far.send("third")
    for command in (["timekits receive copy --fail-back"], []):
        assert b"copy is writable" in pipe(stream, *command).stderr
    assert far.stats("copy")["replication"]["role"] == "promoted"


def test_files_and_history_can_be_read_on_a_replica(lab):
    tree = write_tree(lab.folder / "tree", {"a.txt": b"precious"})
    guest = Guest(lab, make("ext4", lab.folder / "fs.img", tree))
    volume = guest.timekits.volume
    far, clean = Site.beside(volume), guest.point().replace("seq", "origin")
    volume.call("tt_snapshot_create", snapshot="clean")
    debugfs(guest.image, "rm /a.txt")
    guest.flush()
    far.receive(far.send("tt0"), "copy")
    far.call("bdev_tt_add_volume", name="empty", store="far", size_mib=1)
    head, *_ = unpack(far.send("empty"))
    far.call("tt_lock", name="far", duration_sec=3600)
    far.refusal(pack([head]), "pointless")

    assert "a.txt" in far.text("ls", "copy", "--at", clean)
    assert far.text("cat", "copy", "/a.txt", "--at", "snap:clean") == "precious"
    far.text("restore", "copy", "/a.txt", "--at", clean, "-o", "out")
    assert (lab.folder / "out/a.txt").read_text() == "precious"
    ours, theirs = (far.json("log", name, "/a.txt")["versions"] for name in ("copy", "tt0"))
    assert ours[0]["event"] == "deleted"
    assert [(v["event"], v["time"]) for v in ours] == [(v["event"], v["time"]) for v in theirs]
    assert "deleted" in far.text("changes", "copy", "--since", clean)
    assert "copy from" in far.text("timeline", "copy")
    assert "snap:clean" in far.text("snapshots", "copy")
    far.text("export", "copy", "copy.raw")
    assert (lab.folder / "copy.raw").read_bytes().startswith(guest.image.read_bytes())
    assert far.json("expose", "copy", "--nbd")["exports"][0]["read_only"]
    assert "is a replica" in far.error("recover", "copy", "--to", clean, "--yes")
    assert "is a replica" in far.error("import", "copy", "copy.raw")

    listing, status, metrics = (far.text(command) for command in ("list", "status", "metrics"))
    assert "replica, no point yet" in listing
    assert "copy is a replica" in status
    assert 'timetravel_replica_age_seconds{volume="pointless"' in metrics
