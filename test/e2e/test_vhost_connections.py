# SPDX-License-Identifier: BSD-3-Clause
"""vhost-user connections that start, pause, break and come back."""

import pytest

from harness.bases import FileBase, SlowBase
from harness.checks import assert_same, bdev_names, refused, wait_until
from harness.lab import MIB, Lab
from harness.vhost import (
    FLUSH,
    IO_ERROR,
    MEMORY_SIZE,
    OK,
    READ,
    WRITE,
    Controller,
    Driver,
    Request,
    started_driver,
)
from harness.volume import Volume

PAGE = 4096


@pytest.fixture
def controller(lab: Lab, volume: Volume) -> Controller:
    return Controller(lab, volume.target, volume.name)


def offer_writes(volume: Volume, driver: Driver, count: int) -> list[Request]:
    volume.model[: count * PAGE] = volume.random.randbytes(count * PAGE)
    pages = [driver.place(bytes(volume.model[volume.span(i, 1)])) for i in range(count)]
    requests = [driver.prepare(WRITE, 8 * i, [page]) for i, page in enumerate(pages)]
    driver.offer(*requests)
    return requests


def check(volume: Volume, driver: Driver) -> None:
    assert_same(driver.read(0, len(volume.model)), volume.model, "the volume")


def test_a_volume_is_exported_until_its_guest_has_gone(
    lab: Lab, volume: Volume, controller: Controller
) -> None:
    empty = volume.mark()
    assert not volume.stats()["exported"]
    driver = started_driver(lab, controller)
    assert driver.write(0, b"x" * PAGE) == OK
    # A paused guest has no I/O channel, but it still has its picture of the disk.
    for step in driver.stop, driver.start:
        step()
        assert volume.stats()["exported"]
        with refused("is exported", "vhost"):
            volume.rollback_all(empty)
    driver.disconnect()
    wait_until(lambda: not volume.stats()["exported"], "the guest to have gone")
    volume.rollback_all(empty)
    check(volume, started_driver(lab, controller))


def test_a_rename_does_not_take_a_volume_from_its_controller(
    volume: Volume, controller: Controller
) -> None:
    with refused("is exported", "vhost"):
        volume.call("bdev_tt_rename", new_name="other")
    volume.target.call("vhost_delete_controller", ctrlr=str(controller.socket))
    volume.call("bdev_tt_rename", new_name="other")


def test_a_long_burst_is_served_where_the_index_wraps(
    lab: Lab, volume: Volume, controller: Controller
) -> None:
    driver = Driver(lab, controller)
    driver.begin_at(0x10000 - 100)
    driver.connect()
    driver.start()
    check(volume, driver)
    assert set(driver.wait(*offer_writes(volume, driver, 120))) == {OK}
    check(volume, driver)


def test_requests_that_wait_at_a_connection_are_served(
    lab: Lab, volume: Volume, controller: Controller
) -> None:
    driver = Driver(lab, controller)
    for _ in range(100):
        requests = offer_writes(volume, driver, 4)
        driver.connect()
        driver.start()
        assert set(driver.wait(*requests)) == {OK}
        driver.stop()
    driver.start()
    check(volume, driver)


@pytest.mark.parametrize("polls", [False, True], ids=["interrupts", "polling"])
def test_requests_in_flight_outlive_the_target(lab: Lab, polls: bool) -> None:
    lab.polls = polls
    base = SlowBase(lab)
    volume = Volume(lab, base)
    controller = Controller(lab, volume.target, volume.name)
    driver = started_driver(lab, controller)

    def restart() -> None:
        volume.kill()
        volume.start()
        controller.serve(volume.target)
        driver.connect()
        driver.start()

    base.slow_down(volume.target, 600_000_000)
    requests = offer_writes(volume, driver, 50)
    wait_until(lambda: controller.in_flight() == 50, "the target to take the writes")
    restart()
    assert set(driver.wait(*requests)) == {OK}

    # As if the target had died between an answer and its interrupt.
    check(volume, driver)
    driver.offer(flush := driver.prepare(FLUSH, 0))
    wait_until(lambda: driver.memory[flush.status] == OK and not controller.in_flight(), "a flush")
    driver.lose_interrupt()
    restart()
    assert driver.wait(flush) == [OK]
    check(volume, driver)


def test_a_guest_may_vanish_while_the_base_is_slow(lab: Lab) -> None:
    """SPDK by itself waits 4 s, and then unmaps the memory that the requests still point to."""
    base = SlowBase(lab)
    volume = Volume(lab, base)
    controller = Controller(lab, volume.target, volume.name)
    driver = started_driver(lab, controller)
    driver.wait(*offer_writes(volume, driver, 8))
    base.slow_down(volume.target, 6_000_000)
    driver.offer(driver.prepare(READ, 0, [driver.place(bytes(PAGE))]))
    wait_until(controller.in_flight, "the target to take the read")
    base.slow_down(volume.target, 0)
    driver.disconnect()
    wait_until(lambda: not controller.sessions(), "the connection to end")
    check(volume, started_driver(lab, controller))


@pytest.mark.parametrize("polls", [False, True], ids=["interrupts", "polling"])
def test_a_guest_may_leave_queues_out(lab: Lab, polls: bool) -> None:
    lab.polls = polls
    volume = Volume(lab, FileBase(lab))
    controller = Controller(lab, volume.target, volume.name)
    for queues in [0, 2], [2]:
        driver = Driver(lab, controller, queue=2)
        driver.connect()
        for queue in queues:
            driver.start(queue)
        assert set(driver.wait(*offer_writes(volume, driver, 4))) == {OK}
        check(volume, driver)
        driver.disconnect()


def test_a_queue_that_the_target_cannot_use_is_refused(
    lab: Lab, volume: Volume, controller: Controller
) -> None:
    driver = Driver(lab, controller)
    driver.connect()
    # The record of requests in flight has room only for the size that QEMU was given.
    with pytest.raises(ConnectionError):
        driver.start(size=1024)
    driver.connect()
    with pytest.raises(ConnectionError):
        driver.start(used=MEMORY_SIZE + MIB)
    check(volume, started_driver(lab, controller))


def test_a_store_can_be_unloaded_under_a_busy_guest(lab: Lab) -> None:
    base = SlowBase(lab)
    volume = Volume(lab, base)
    controller = Controller(lab, volume.target, volume.name)
    driver = started_driver(lab, controller)
    driver.wait(*offer_writes(volume, driver, 8))
    base.slow_down(volume.target, 1_000_000)
    driver.offer(read := driver.prepare(READ, 0, [driver.place(bytes(PAGE))]))
    wait_until(lambda: controller.in_flight() or driver.memory[read.status] == OK, "the read")
    base.slow_down(volume.target, 0)
    volume.call("bdev_tt_unload")
    assert volume.name not in bdev_names(volume.target)
    assert driver.wait(read) == [OK]
    assert driver.write(0, bytes(PAGE)) == IO_ERROR


def test_a_target_stops_cleanly_as_its_guest_leaves(
    lab: Lab, volume: Volume, controller: Controller
) -> None:
    staying = started_driver(lab, controller)
    leaving = [started_driver(lab, controller) for _ in range(8)]
    staying.wait(*offer_writes(volume, staying, 8))
    for driver in leaving:
        driver.disconnect()
    volume.stop()
    assert "*ERROR*" not in volume.target.log()
    assert not controller.socket.exists()
