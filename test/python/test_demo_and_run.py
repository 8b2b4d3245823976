# SPDX-License-Identifier: BSD-3-Clause
"""The scripts behind `make demo` and `make run`, with a real target."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest

from harness.lab import ROOT, binary
from spdk_timetravel.target import LOOPBACK, Export

ANY_PORT = 0
PAGE = b"kept" * 1024


def start(script, folder, *args):
    return subprocess.Popen(
        [sys.executable, ROOT / "scripts" / script, binary("tt_tgt"), folder, *map(str, args)],
        env={**os.environ, "PYTHONPATH": str(ROOT / "rpc")},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(process):
    try:
        output, _ = process.communicate(timeout=120)
    finally:
        process.kill()
    return process.returncode, output


@contextmanager
def serving(folder, stop_signal=signal.SIGINT):
    """Yields the export that the script's instructions name, and checks that it ends cleanly."""
    process = start("run.py", folder, ANY_PORT)
    try:
        output = ""
        while "Ctrl-C" not in output and (line := process.stdout.readline()):
            output += line
        connect = re.search(r"nvme connect .* -s (\d+) -n (\S+)", output)
        assert connect, output
        real_socket = (folder / "rpc.sock").resolve(strict=True)
        yield Export(connect[2], int(connect[1]))
    finally:
        process.send_signal(stop_signal)
        status, output = finish(process)
    assert status == 0, output
    assert not real_socket.exists()
    assert not (folder / "rpc.sock").is_symlink()


def test_the_demo_passes_and_leaves_only_its_log(tmp_path):
    (tmp_path / "store.img").write_text("left by a demo that was killed")
    status, output = finish(start("demo.py", tmp_path))

    assert status == 0, output
    assert "The demo passed" in output
    assert [path.name for path in tmp_path.iterdir()] == ["tt_tgt.log"]


def test_a_second_run_loads_the_same_store(tmp_path):
    with serving(tmp_path) as export, export.connect() as disk:
        disk.write(7, PAGE)
    with serving(tmp_path, signal.SIGTERM) as export, export.connect() as disk:
        assert disk.read(7, 1) == PAGE

    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((LOOPBACK, export.port))


def test_a_run_beside_another_is_refused_and_disturbs_nothing(tmp_path):
    with serving(tmp_path):
        status, output = finish(start("run.py", tmp_path, ANY_PORT))
        assert status == 1
        assert "already running" in output

        rpc = [sys.executable, ROOT / "scripts/rpc.py", "-s", "rpc.sock"]
        subprocess.run([*rpc, "bdev_tt_get_stats", "tt0"], cwd=tmp_path, check=True)


def test_a_taken_port_is_explained(tmp_path):
    with socket.create_server((LOOPBACK, 0)) as taken:
        status, output = finish(start("run.py", tmp_path, taken.getsockname()[1]))
    assert status == 1
    assert "make run PORT=N" in output
