# SPDX-License-Identifier: BSD-3-Clause
"""The base fails or goes, or the target stops, part of the way through a load or a create."""

from itertools import cycle

from harness.bases import SlowBase
from harness.checks import assert_sound, bdev_names, wait_until
from harness.lab import Lab
from harness.pipeline import Call, Pipeline, together
from harness.volume import Volume
from spdk_timetravel.target import Target

LATENCY_US = 3000


def start(target: Target, base: SlowBase, call: Call, kind: str, count: int) -> Pipeline:
    """Returns once the call has made so many reads or writes, or has ended."""

    def made() -> int:
        (stats,) = target.call("bdev_get_iostat", names=[base.file.name])["bdevs"]
        return int(stats[f"num_{kind}_ops"])

    print(f"interrupting after {kind} {count}")
    base.slow_down(target, LATENCY_US)
    goal = made() + count
    pipeline = Pipeline(target, call)
    while made() < goal and not pipeline.has_news():
        pass
    return pipeline


def test_a_load_is_interrupted(lab: Lab) -> None:
    base = SlowBase(lab)
    volume = Volume(lab, base, size_mib=1)
    target, first = volume.target, volume.overwrite()
    load: Call = ("bdev_tt_load", {"base_bdev_name": base.name})

    def start_recovery(kind: str, count: int) -> Pipeline:
        """The store has a journal to replay, and pages to check."""
        volume.write(0, 64)
        volume.unexport()
        together(target, base.failure("all"), ("bdev_tt_unload", {"name": volume.name}))
        together(target, base.failure("clear"))
        return start(target, base, load, kind, count)

    # In the superblocks, the checkpoint and the journal; then as the new run is recorded.
    stages = [("read", 1), ("read", 4), ("read", 12), ("write", 1), ("write", 2)]
    removals = cycle([[base.removal()], [base.failure("all"), base.removal()]])
    for stage in stages:
        pipeline = start_recovery(*stage)
        together(target, *next(removals))
        assert pipeline.finish()[0]
        wait_until(lambda: not bdev_names(target), "the bdevs to go")
        base.attach(target)
        volume.check()

    # A read that fails must not pass for the journal's end.
    for io_type, count in [("read", 4), ("read", 12), ("write", 1), ("flush", 1)]:
        pipeline = start_recovery("read", count)
        together(target, base.failure(io_type))
        if "result" in pipeline.finish()[0]:
            together(target, ("bdev_tt_unload", {"name": volume.name}))
        base.slow_down(target, 0)
        assert together(target, base.failure("clear"), load)[1]["result"] == [volume.name]
        volume.check()

    pipeline = start_recovery("read", 4)
    volume.stop()
    pipeline.leave()
    assert_sound(base.file.path)
    volume.start()
    volume.check(first)


def test_a_create_is_interrupted(lab: Lab) -> None:
    base, target = SlowBase(lab), lab.start()
    create: Call = ("bdev_tt_create", {"name": "tt0", "base_bdev_name": base.name, "force": True})
    base.attach(target)
    writes, created = 0, False
    while not created:
        pipeline = start(target, base, create, "write", writes)
        together(target, base.failure("all"), base.removal())
        created = "result" in pipeline.finish()[0]
        wait_until(lambda: not bdev_names(target), "the bdevs to go")
        base.attach(target)
        if created or "tt0" in bdev_names(target):
            target.call("bdev_tt_unload", name="tt0")
            assert_sound(base.file.path)
        writes += 3
