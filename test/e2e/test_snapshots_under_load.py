# SPDX-License-Identifier: BSD-3-Clause
"""A thousand snapshots come and go while a host writes and verifies."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

from harness.bases import FileBase
from harness.checks import assert_same, wait_until
from harness.lab import Lab
from harness.siblings import wait_until_kept
from harness.volume import Volume

SNAPSHOTS = 1000
# Each call waits for SPDK's RPC poller, so one client alone would make the test long.
CLIENTS = 8
ALIVE_PER_CLIENT = 5
PAGES, PAGE = 16, 4096


def page_data(sweep: int, lba: int) -> bytes:
    return (sweep.to_bytes(4, "little") + lba.to_bytes(4, "little")) * (PAGE // 8)


class Load:
    """Writes all the pages at once, reads them back, and starts the next sweep."""

    def __init__(self, volume: Volume) -> None:
        self._host = volume.host
        self.stop = threading.Event()
        self.acknowledged = 0
        self._sweep()

    def run(self) -> None:
        while not self.stop.is_set():
            self._sweep()

    def wait_for_sweep_after(self, sweep: int) -> int:
        wait_until(lambda: self.acknowledged > sweep, "the host to go on writing")
        return self.acknowledged

    def _sweep(self) -> None:
        sweep = self.acknowledged + 1
        pages = [page_data(sweep, lba) for lba in range(PAGES)]
        for write in [self._host.start_write(lba, data) for lba, data in enumerate(pages)]:
            write.wait()
        self.acknowledged = sweep
        assert_same(self._host.read(0, PAGES), b"".join(pages), f"sweep {sweep}")


def check_and_delete(volume: Volume, name: str, earliest: int, latest: int) -> None:
    data = volume.read_at(f"snap:{name}", 0, PAGES)
    sweeps = [int.from_bytes(data[lba * PAGE : lba * PAGE + 4], "little") for lba in range(PAGES)]
    assert_same(data, b"".join(map(page_data, sweeps, range(PAGES))), name)
    assert earliest <= min(sweeps) <= max(sweeps) <= latest, f"{name} is not of its moment"
    assert max(sweeps) - min(sweeps) <= 1, f"{name} is not of one instant"
    assert volume.call("tt_snapshot_delete", snapshot=name) is True


def take_and_delete(volume: Volume, load: Load, client: int) -> None:
    choices = random.Random(client)
    alive: list[tuple[str, int, int]] = []
    earliest = 0
    for number in range(client, SNAPSHOTS, CLIENTS):
        # However the threads are scheduled, a client's snapshots all have different data.
        earliest = load.wait_for_sweep_after(earliest)
        name = f"s{number}"
        volume.call("tt_snapshot_create", snapshot=name)
        alive.append((name, earliest, load.acknowledged + 1))
        if len(alive) > ALIVE_PER_CLIENT:
            check_and_delete(volume, *alive.pop(choices.randrange(len(alive))))
    for snapshot in alive:
        check_and_delete(volume, *snapshot)


def test_a_thousand_snapshots_under_verifying_load(lab: Lab) -> None:
    # Without history, nothing but its snapshot keeps a point.
    volume = Volume(lab, FileBase(lab), min_retention_sec=0, history=False)
    load = Load(volume)
    with ThreadPoolExecutor(CLIENTS + 1) as pool:
        loading = pool.submit(load.run)
        try:
            for client in [pool.submit(take_and_delete, volume, load, i) for i in range(CLIENTS)]:
                client.result()
        finally:
            load.stop.set()
            loading.result()

    assert volume.entries("tt_snapshot_list") == []
    wait_until_kept(volume, PAGES * PAGE)
