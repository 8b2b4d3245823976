# SPDX-License-Identifier: BSD-3-Clause
"""Two hosts share a base, and only one of them may have its store."""

import os
import signal

import pytest

from harness.checks import assert_same, bdev_names, refused, wait_until
from harness.lab import Lab
from harness.other_host import start_apart
from harness.volume import Volume
from spdk_timetravel.target import Target


@pytest.fixture
def standby(lab: Lab, volume: Volume) -> Target:
    """A target with its own host name, which has the volume's base."""
    target = start_apart(lab, ["--uts"], "hostname standby")
    volume.base.attach(target)
    assert bdev_names(target) == {volume.base.name}
    return target


@pytest.mark.parametrize(
    ("namespaces", "reason"), [([], "holds the lock"), (["--net"], "heartbeat is still advancing")]
)
def test_a_second_target_on_the_host_is_refused_without_the_lock_file(
    lab: Lab, volume: Volume, namespaces: list[str], reason: str
) -> None:
    second = start_apart(lab, namespaces, "true")
    volume.base.attach(second)
    assert bdev_names(second) == {volume.base.name}
    with refused(reason):
        second.call("bdev_tt_load", base_bdev_name=volume.base.name)
    point = volume.overwrite()
    assert second.stop() == 0

    volume.kill()
    volume.start()
    assert "is watched" not in volume.target.log()
    volume.check(point)


def test_a_store_is_taken_over_only_once_its_owner_is_dead(volume: Volume, standby: Target) -> None:
    base = volume.base.name
    points = [volume.overwrite()]
    with refused(base, "left open by host", "takeover"):
        standby.call("bdev_tt_load", base_bdev_name=base)
    for method, params in (
        ("bdev_tt_load", {"takeover": True}),
        ("bdev_tt_load", {"takeover": True, "read_only": True}),
        ("bdev_tt_create", {"name": "tt1", "force": True}),
    ):
        with refused(base, "heartbeat is still advancing"):
            standby.call(method, base_bdev_name=base, **params)
    points.append(volume.overwrite())
    changes = volume.entries("tt_time_query_all")

    volume.kill()
    assert standby.call("bdev_tt_load", base_bdev_name=base, takeover=True) == [volume.name]
    assert standby.entries("tt_time_query_all", name=volume.name) == changes

    # After a clean stop, the way back needs no takeover.
    assert standby.stop() == 0
    volume.start()
    volume.check(*points)


def test_an_owner_that_wakes_up_writes_nothing_more(volume: Volume, standby: Target) -> None:
    first = volume.target
    point = volume.overwrite()
    os.kill(first.pid, signal.SIGSTOP)
    try:
        standby.call("bdev_tt_load", base_bdev_name=volume.base.name, takeover=True)
        host = volume.lab.cleanup.enter_context(standby.export(volume.name).connect())
        assert_same(host.read(0, host.blocks), point.data, "the volume on the standby")
        newer = volume.random.randbytes(len(point.data))
        host.write(0, newer)
    finally:
        os.kill(first.pid, signal.SIGCONT)

    # Closing its store would write a record and the superblock, over the standby's.
    wait_until(
        lambda: not first.call("bdev_get_bdevs", name=volume.base.name)[0]["claimed"],
        "the first target to let go",
    )
    assert "taken over by host 'standby/" in first.log()
    assert bdev_names(first) == {volume.base.name}
    with refused("left open by host 'standby/"):
        first.call("bdev_tt_load", base_bdev_name=volume.base.name)

    assert standby.stop() == 0
    assert first.stop() == 0
    volume.model[:] = newer
    volume.start()
    volume.check(point)
