# SPDX-License-Identifier: BSD-3-Clause
"""Each store runs on a thread of its own, and RPCs reach it from the application's."""

from concurrent.futures import ThreadPoolExecutor

from harness.bases import FileBase
from harness.checks import refused, wait_until
from harness.lab import Lab
from harness.volume import Volume
from spdk_timetravel.target import Target


def store_threads(target: Target) -> list[int]:
    """How many there are on each reactor."""
    return [
        sum(thread["name"].startswith("timetravel_store") for thread in reactor["lw_threads"])
        for reactor in target.call("framework_get_reactors")["reactors"]
    ]


def add_store(lab: Lab, target: Target, number: int) -> None:
    FileBase(lab, name=f"base{number}").attach(target)
    target.call("bdev_tt_create", name=f"vm{number}", base_bdev_name=f"base{number}", size_mib=1)


def test_stores_are_spread_over_the_reactors_and_take_their_threads_along(lab: Lab) -> None:
    target = lab.start(reactors=2)
    for number, spread in enumerate([[1, 0], [1, 1], [2, 1]]):
        add_store(lab, target, number)
        assert store_threads(target) == spread

    target.call("bdev_tt_unload", name="vm1")
    wait_until(lambda: store_threads(target) == [2, 0], "the thread to go")
    assert target.call("bdev_tt_load", base_bdev_name="base1") == ["vm1"]
    assert store_threads(target) == [2, 1]


def test_past_eight_stores_share_threads(lab: Lab) -> None:
    target = lab.start(reactors=2)
    for number in range(10):
        add_store(lab, target, number)
    assert store_threads(target) == [4, 4]

    target.call("bdev_tt_unload", name="vm0")
    assert store_threads(target) == [4, 4]
    target.call("tt_snapshot_create", name="vm8", snapshot="shared")
    assert target.call("bdev_tt_get_stats", name="vm8")["snapshots"] == 1


def test_calls_that_race_an_unload_are_all_answered(lab: Lab) -> None:
    volume = Volume(lab, FileBase(lab), reactors=2)
    # Its next load then puts it on the other reactor than the RPCs.
    volume.call("bdev_tt_unload")
    add_store(lab, volume.target, 1)

    def snapshots_until_gone(prefix: str) -> list[str]:
        made: list[str] = []
        with refused("tt0"):
            while True:
                volume.stats()
                volume.call("tt_snapshot_create", snapshot=f"{prefix}.{len(made)}")
                made.append(f"{prefix}.{len(made)}")
        return made

    def listed() -> list[str]:
        return [entry["snapshot"] for entry in volume.entries("tt_snapshot_list")]

    acknowledged: list[str] = []
    for turn in range(5):
        volume.target.call("bdev_tt_load", base_bdev_name=volume.base.name)
        assert sorted(listed()) == sorted(acknowledged)
        with ThreadPoolExecutor(4) as pool:
            workers = [pool.submit(snapshots_until_gone, f"{turn}.{n}") for n in range(4)]
            wait_until(lambda: len(listed()) > len(acknowledged) + 4, "a few snapshots")
            volume.call("bdev_tt_unload")
        acknowledged.extend(name for worker in workers for name in worker.result())
