# SPDX-License-Identifier: BSD-3-Clause
"""Steps of the wall clock expire nothing and do not bend ages."""

import time
from datetime import datetime

import pytest

from harness.bases import FileBase
from harness.checks import assert_same, refused, wait_until
from harness.lab import Lab
from harness.volume import Point, Volume
from harness.wall_clock import WallClock

YEAR = 365 * 86400


def step(volume: Volume, clock: WallClock, offset: int) -> None:
    """Steps the clock, and waits until the store dates its changes by the new one."""

    def followed() -> bool:
        before = time.time()
        volume.write(volume.blocks - 1, 1)
        dated = datetime.fromisoformat(volume.mark().time).timestamp()
        return before - 1 < dated - offset < time.time() + 1

    clock.set_offset(offset)
    wait_until(followed, "the store to notice the step")


def check_age(volume: Volume, point: Point, start: float, end: float) -> None:
    """Reads by age a point that was the present from `start` to `end` of the monotonic clock."""
    moment = start + 0.1
    for _ in range(20):
        asked = time.monotonic()
        age = f"-{int((asked - moment) * 1000)}ms"
        data = volume.read_at(age, 0, 1)
        # A slow call may have landed after `end`, and then proves nothing.
        if moment + time.monotonic() - asked < end - 0.1:
            assert_same(data, point.data[: len(data)], age)
            return
    pytest.fail("the target never answered quickly enough to check an age")


@pytest.mark.parametrize("offset", [YEAR, -YEAR], ids=["forward", "back"])
def test_a_step_of_a_year(lab: Lab, offset: int) -> None:
    clock = WallClock(lab.folder)
    # With this maximum, a store that believed the clock would expire everything.
    volume = Volume(
        lab, FileBase(lab), env=clock.env, min_retention_sec=3600, max_retention_sec=3600
    )
    empty, first = volume.mark(), volume.overwrite()
    start = time.monotonic()
    time.sleep(1)
    end = time.monotonic()
    second = volume.overwrite()

    step(volume, clock, offset)
    third = volume.overwrite()
    # Long enough for expiry to run.
    time.sleep(1.5)
    volume.check(empty, first, second, third)
    check_age(volume, first, start, end)
    # Ten minutes ago the volume did not exist, whatever the clock says.
    with refused("-10m"):
        volume.read_at("-10m", 0, 1)
    for point in (first, third):
        assert_same(volume.read_all_at(point.time), point.data, point.time)

    # While the store is down, the clock steps by two years the other way.
    volume.stop()
    clock.set_offset(-offset)
    volume.start()
    time.sleep(1.5)
    assert volume.stats()["oldest"]["seq"] == 0
    volume.check(empty, first, second, third)


def test_a_wall_time_that_occurred_twice_is_refused(lab: Lab) -> None:
    clock = WallClock(lab.folder)
    volume = Volume(lab, FileBase(lab), env=clock.env)
    # The clock visits next year twice.
    started = time.monotonic()
    step(volume, clock, YEAR)
    point = volume.overwrite()
    repeated = datetime.fromisoformat(point.time)
    time.sleep(0.5)

    def date_of_a_write() -> datetime:
        volume.write(0, 1)
        return datetime.fromisoformat(volume.mark().time)

    # The second visit must start before the point. A store that noticed it late needs more lead.
    lead = 1
    while date_of_a_write() >= repeated:
        step(volume, clock, 0)
        step(volume, clock, YEAR - int(time.monotonic() - started) - lead)
        lead *= 2
    wait_until(lambda: date_of_a_write() > repeated, "the time to come again")
    with refused(point.time, point.at):
        volume.read_at(point.time, 0, 1)
    volume.check(point)
