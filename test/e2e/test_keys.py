# SPDX-License-Identifier: BSD-3-Clause
"""With history_key, the past is not in the base's file, and reads only with the key."""

import json
import mmap
import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness.bases import FileBase
from harness.checks import assert_same, refused, wait_until
from harness.lab import ROOT, Lab, binary
from harness.replication import Site, stop
from harness.volume import Point, Volume
from spdk_timetravel.target import Target

# No three bytes repeat, so LZF keeps a copy of it as it is.
MARKER = b"Secret:0123456789/QWERTYUIOP"
MARKED = range(8, 40)


def key_file(lab: Lab, name: str, size: int = 32) -> Path:
    path = lab.folder / f"{name}.key"
    if not path.exists():
        path.touch(0o600)
        path.write_bytes(os.urandom(size))
    return path


def add_key(volume: Volume, name: str, path: Path | None = None) -> None:
    path = path or key_file(volume.lab, name)
    volume.target.call("keyring_file_add_key", name=name, path=str(path))


def base_has(volume: Volume, data: bytes) -> bool:
    with volume.base.path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ).find(data) >= 0


def settle(volume: Volume) -> None:
    wait_until(lambda: volume.stats()["encryption"]["settled"], "the encryption")


def rpc_py(target: Target, *words: str) -> bytes:
    command = [sys.executable, ROOT / "scripts/rpc.py", "-s", target.socket_path, *words]
    return subprocess.run(command, capture_output=True, check=True).stdout


def tt_check(volume: Volume, *words: object) -> subprocess.CompletedProcess[str]:
    command = [binary("tt_check"), volume.base.path, *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)


@pytest.fixture
def volume(lab: Lab) -> Volume:
    call = {"keyring_file_add_key": {"name": "first", "path": str(key_file(lab, "first"))}}
    args = lab.config(keyring=call)
    volume = Volume(lab, FileBase(lab), args=args, history_key="first", sanitize_deadline_sec=1)
    # The next target starts with an empty keyring.
    args.clear()
    return volume


@pytest.fixture
def past(volume: Volume) -> Point:
    """Every other marked page is mostly zeros, and so gets packed."""
    image = bytearray(volume.model)
    for lba in MARKED:
        rest = volume.random.randbytes(4096) if lba % 2 else bytes(4096)
        image[volume.span(lba, 1)] = (MARKER + rest)[:4096]
    volume.write_changes(bytes(image))
    point = volume.mark()
    assert base_has(volume, MARKER)
    volume.overwrite()
    settle(volume)
    return point


def test_the_marker_leaves_the_base_and_its_point_still_reads(volume: Volume, past: Point) -> None:
    assert not base_has(volume, MARKER)
    assert not base_has(volume, key_file(volume.lab, "first").read_bytes())
    volume.check(past)
    stats = volume.stats()
    assert stats["policy"]["history_key"] == "first"
    assert stats["encryption"]["encrypted_versions"] == len(MARKED)
    assert_same(volume.view("past", past.at).read(0, volume.blocks), past.data, "the view")
    volume.target.unexport("past")
    volume.target.call("bdev_tt_delete", name="past")

    volume.rollback_all(past, force=True)
    wait_until(lambda: not volume.stats()["encryption"]["present_needs_key"], "the decryption")
    volume.kill()
    volume.start()
    assert volume.stats()["encryption"]["key_state"] == "missing"
    volume.check()


def test_a_missing_or_wrong_key_is_named(volume: Volume, past: Point) -> None:
    volume.kill()
    volume.start()
    recent = volume.mark()
    volume.overwrite()
    for state, words in (("missing", "not in the keyring"), ("wrong", "not the right one")):
        volume.check(recent)
        stats = volume.stats()
        assert stats["encryption"]["key_state"] == state
        assert not stats["encryption"]["settled"]
        assert "'first'" in stats["warnings"][0]
        with refused("'first'", words):
            volume.read_at(past.at, 8, 1)
        with refused("'first'", words):
            volume.rollback_all(past, force=True)
        for method in ("bdev_tt_view", "bdev_tt_clone"):
            with refused("'first'", words):
                volume.target.call(method, name="past", source="tt0", at=past.at)
        if state == "missing":
            add_key(volume, "first", key_file(volume.lab, "other"))

    command = [binary("timekits"), "--socket", volume.target.socket_path, "status"]
    shown = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "first (wrong), 2 MiB of history to encrypt" in shown
    assert "periodic, for the key" in shown

    volume.call("tt_verify_start")
    wait_until(lambda: volume.call("tt_verify_status")["state"] == "done", "the verifier")
    status = volume.call("tt_verify_status")
    assert (status["unchecked_versions"], status["damage"]) == (len(MARKED), [])

    volume.target.call("keyring_file_remove_key", name="first")
    add_key(volume, "first")
    volume.check(past, recent)
    settle(volume)
    assert not base_has(volume, recent.data[:64])


def test_a_rotation_a_lock_and_tt_check(volume: Volume, past: Point) -> None:
    add_key(volume, "second")
    reply = rpc_py(volume.target, "bdev_tt_set_policy", "tt0", "--history-key", "second")
    assert json.loads(reply)["history_key"] == "second"
    assert "history_key 'first' -> 'second'" in str(volume.entries("tt_get_audit_log"))
    volume.call("tt_lock", duration_sec=1000)
    for name in ("", "first"):
        with refused("history_key", "locked"):
            volume.call("bdev_tt_set_policy", history_key=name)
    volume.stop()

    first, second = (key_file(volume.lab, name) for name in ("first", "second"))
    without = tt_check(volume, "--json")
    report = json.loads(without.stdout)
    assert (without.returncode, report["sound"], report["missing_key"]) == (2, False, "second")
    assert report["parts"]["contents"]["state"] == "unchecked"
    assert "not the key 'second'" in tt_check(volume, "--key", first).stderr
    assert tt_check(volume, "--key", second).returncode == 0

    image = volume.lab.folder / "past.raw"
    extract = ["--extract", "tt0", "--at", past.at, "-o", image]
    assert "the key 'second'" in tt_check(volume, *extract, "--zero-damaged").stderr
    assert not image.exists()
    assert tt_check(volume, *extract, "--key", second).returncode == 0
    assert_same(image.read_bytes(), past.data, "the image")


def test_a_purge_says_that_it_cannot_trace_encrypted_copies(volume: Volume) -> None:
    volume.write(0, 8)
    volume.target.call("bdev_tt_clone", name="copy", source="tt0", at="now")
    volume.write(0, 8)
    volume.connect(volume.target.export("copy")).trim(0, 8)
    settle(volume)
    reply = volume.call("tt_purge", lba=0, count=8)
    assert [place["name"] for place in reply["survives"]] == ["tt0"]
    assert "clones" in reply["warning"]
    assert volume.target.call("tt_purge", name="copy", lba=0, count=8)["versions"] == 8
    assert "warning" not in volume.call("tt_purge", lba=0, count=8)


def test_a_new_store_with_a_key_erases_what_an_old_one_left(lab: Lab) -> None:
    volume = Volume(lab, FileBase(lab))
    volume.host.write(0, MARKER.ljust(4096) * volume.blocks)
    volume.unexport()
    volume.call("bdev_tt_unload")
    add_key(volume, "first")
    options = {"force": True, "history_key": "first", "sanitize_deadline_sec": 1}
    volume.call("bdev_tt_create", base_bdev_name=volume.base.name, size_mib=2, **options)
    settle(volume)
    assert not base_has(volume, MARKER)


class CryptoBase(FileBase):
    """SPDK's crypto bdev on a file, made with the commands of the manual."""

    def __init__(self, lab: Lab) -> None:
        super().__init__(lab, name="crypt0")
        self.keys = [os.urandom(32).hex() for _ in range(2)]

    def attach(self, target: Target) -> None:
        target.call("bdev_aio_create", name="disk0", filename=str(self.path), block_size=4096)
        key = ["-n", "base", "-c", "AES_XTS", "-k", self.keys[0], "-e", self.keys[1]]
        rpc_py(target, "accel_crypto_key_create", *key)
        rpc_py(target, "bdev_crypto_create", "disk0", self.name, "-n", "base")
        target.call("bdev_wait_for_examine")


def test_the_crypto_bdev_hides_the_present_too(lab: Lab) -> None:
    base = CryptoBase(lab)
    volume = Volume(lab, base, force=True)
    volume.write_changes(MARKER.ljust(4096) * 64)
    past = volume.mark()
    volume.write(8, volume.blocks - 8, fua=True)
    volume.wait_for_packing()
    assert volume.stats()["power_safe"] and volume.stats()["delta"]["input_bytes"] > 0
    volume.kill()
    assert not any(base_has(volume, data) for data in (MARKER, volume.model[-64:], b"TTSTORE"))

    volume.start()
    volume.check(past)
    assert volume.call("tt_purge", lba=8, count=8)["scrubbed"]
    volume.stop()
    base.keys.reverse()
    target = lab.start()
    base.attach(target)
    with refused("no time-travel store"):
        target.call("bdev_tt_load", base_bdev_name=base.name)


def test_a_bad_key_changes_nothing(volume: Volume) -> None:
    add_key(volume, "short", key_file(volume.lab, "short", 31))
    add_key(volume, "long", key_file(volume.lab, "long", 4097))
    add_key(volume, "gone")
    key_file(volume.lab, "gone").unlink()
    before = volume.stats()["policy"]
    for name, words in (
        ("absent", "keyring_file_add_key"),
        ("short", "32 to 4096 bytes"),
        ("long", "32 to 4096 bytes"),
        ("gone", "cannot be read"),
        ("x" * 64, "more than 63 bytes"),
        (7, "not a string"),
    ):
        with refused("history_key", words):
            volume.call("bdev_tt_set_policy", history_key=name, delta=False)
    assert volume.stats()["policy"] == before

    base = FileBase(volume.lab, name="base1")
    base.attach(volume.target)
    with refused("absent", "keyring"):
        volume.target.call(
            "bdev_tt_create", name="new", base_bdev_name=base.name, history_key="absent"
        )
    assert "history_key" not in volume.call("bdev_tt_set_policy", history_key="")
    assert "encryption" not in volume.stats()


def test_a_stream_needs_the_key_and_a_replica_has_its_own(volume: Volume, past: Point) -> None:
    volume.kill()
    volume.start()
    far = Site.beside(volume)
    for words in ([], ["--skip-unreadable"]):
        process = far.start("send", "tt0", *words, stdout=subprocess.DEVNULL)
        assert "'first'" in far.finish(process, 1)[1]

    add_key(volume, "far")
    far.call("bdev_tt_set_policy", name="far", history_key="far", sanitize_deadline_sec=1)
    process = far.start("replicate", "tt0", far.url, "--as", "copy", "--store", "far")
    assert "Trying again" in process.stderr.readline()
    add_key(volume, "first")
    far.wait_for("copy", volume.mark())
    stop(process)
    wait_until(lambda: far.stats("copy")["encryption"]["settled"], "the replica's encryption")
    assert far.stats("copy")["encryption"]["encrypted_versions"] == len(MARKED)
    far.check("copy", past.data, f"origin:{past.seq}")
    far.check("copy", volume.model)
