# SPDX-License-Identifier: BSD-3-Clause
"""The speed of streams, the lag of a replica and an archive, and what they cost a guest."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from bench import jobs, rig
from bench.report import Sample
from harness.archives import make_key
from harness.checks import wait_until
from harness.lab import Lab
from harness.programs import run
from harness.s3 import S3Server
from harness.timekits import SCRIPT
from spdk_timetravel.target import Target

STREAM_MIB = 1024
BUSY_MIB = 128
BASE_MIB = 4096
WRITES_PER_SEC = 10_000


def _timekits(target: Target, *words: object) -> list[str]:
    return list(map(str, (sys.executable, SCRIPT, "-s", target.socket_path, *words)))


def _run(command: list[str], **streams: object) -> tuple[float, float]:
    """Returns its seconds, and its peak memory in MiB."""
    os.sync()
    started = time.monotonic()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    process, peak = subprocess.Popen(command, **(quiet | streams)), 0
    # Its rusage would count this process's memory too.
    while process.poll() is None:
        found = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
        peak = int(found[0]) if found else peak
        time.sleep(0.005)
    errors = process.communicate()[1]
    assert process.returncode == 0, errors
    return time.monotonic() - started, peak / 1024


def _second_target(lab: Lab) -> Target:
    """It stands for another host, so it does not keep a core to itself."""
    target = lab.start(args=["--interrupt-mode"])
    base = rig.preallocated_base(lab, "second", BASE_MIB)
    base.attach(target)
    target.call(
        "bdev_tt_create", name="far", base_bdev_name=base.name, size_mib=1, min_retention_sec=0
    )
    return target


def _delete(target: Target, name: str) -> None:
    target.call("bdev_tt_delete", name=name, destroy=True)
    rig.wait_until_settled(target, "far")


def measure_streams(lab: Lab, rounds: int) -> Iterator[Sample]:
    base = rig.preallocated_base(lab, "near", 2 * STREAM_MIB)
    rig.create_filled(lab, base, rig.VOLUME, STREAM_MIB)
    source, far = lab.start(args=["--interrupt-mode"]), _second_target(lab)
    base.attach(source)
    stream = lab.image("stream", 0)
    socket = source.socket_path.with_name("nbd.sock")
    source.call("tt_nbd_start", name=rig.VOLUME, socket=str(socket), at="now")
    served = f"nbd+unix:///?socket={socket}"

    for _ in range(rounds):
        copied = STREAM_MIB / _run(["nbdcopy", served, "null:"])[0]
        yield Sample("nbdcopy of 1 GiB, to nowhere", copied, "MiB/s")
        for what, options in (("every write", []), ("one point", ["--from=now"])):
            send = _timekits(source, "send", rig.VOLUME, *options)
            seconds, memory = _run(send)
            rate = STREAM_MIB / seconds
            yield Sample(f"send of {what}, to nowhere", rate, "MiB/s", "500, or the next row's")
            yield Sample(f"send of {what} / nbdcopy", rate / copied, "x", "at least 0.5")
            yield Sample("memory of send", memory, "MiB")
            with stream.open("wb") as file:
                _run(send, stdout=file)
            with stream.open("rb") as file:
                seconds, memory = _run(_timekits(far, "receive", "copy"), stdin=file)
            yield Sample(f"receive of {what}", STREAM_MIB / seconds, "MiB/s", "500")
            yield Sample("memory of receive", memory, "MiB")
            _delete(far, "copy")
        small = _run(_timekits(far, "send", "far"))[1]
        yield Sample("memory of send, for an empty volume", small, "MiB")


@contextmanager
def _following(
    source: Target, destination: str, *options: str, env: dict[str, str] | None = None
) -> Iterator[None]:
    command = jobs.off_the_reactor() + _timekits(source, "replicate", rig.VOLUME, destination)
    with subprocess.Popen([*command, *options], env=env, stdout=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: _follower_lag(source) == 0, "the first copy")
            yield
            assert process.poll() is None
        finally:
            process.terminate()
    run(*command, "--forget")


def _follower_lag(source: Target) -> float | None:
    followers = rig.stats(source)["replication"].get("followers", [])
    return followers[0]["lag_ms"] / 1000 if followers else None


def _under_writes(
    source: Target, seconds: int, lag: Callable[[], float], where: str, target: str
) -> Iterator[Sample]:
    lags = []
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(jobs.run, source, seconds)
        while not writing.done():
            time.sleep(0.25)
            lags.append(lag())
    yield Sample(f"longest lag to {where}", max(lags), "s", target)
    yield Sample(f"writes meanwhile, to {where}", writing.result().iops, "IOPS", "9,000")


def measure_following(lab: Lab, rounds: int) -> Iterator[Sample]:
    base = rig.preallocated_base(lab, "near", BASE_MIB)
    rig.create_filled(lab, base, rig.VOLUME, BUSY_MIB, min_retention_sec=0, max_retention_sec=1)
    far, source = _second_target(lab), jobs.start_bdevperf(lab, rig.VOLUME, jobs.WRITE)
    base.attach(source)
    replica = f"unix:{jobs.as_another_host(far).socket_path}"

    for _ in range(rounds):
        alone = jobs.run(source, 2).iops
        with _following(source, replica):
            followed = jobs.run(source, 2).iops
        _delete(far, rig.VOLUME)
        yield Sample("unlimited random writes, alone", alone, "IOPS")
        yield Sample("the same, followed / alone", followed / alone, "x", "0.9")

    source.call("bdev_set_qos_limit", name=rig.VOLUME, rw_ios_per_sec=WRITES_PER_SEC)
    with _following(source, replica):
        for _ in range(rounds):
            yield from _under_writes(
                source,
                10,
                lambda: rig.stats(far)["replication"]["lag_ms"] / 1000,
                "a second target",
                "under 2",
            )
    far.stop()

    key = f"--recipient={make_key(lab.folder / 'key')}"
    with (
        tempfile.TemporaryDirectory(dir=lab.folder) as folder,
        S3Server(Path(folder)) as server,
        _following(source, f"{server.bucket()}/tt0", key, env=server.environment()),
    ):
        yield from _under_writes(source, 40, lambda: _follower_lag(source), "S3", "under 30")
