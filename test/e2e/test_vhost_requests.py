# SPDX-License-Identifier: BSD-3-Clause
"""A faulty virtio-blk driver harms nothing but its own data."""

import ctypes
import os
import signal
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

import pytest

from harness import images, vhost
from harness.bases import FileBase
from harness.checks import assert_same, assert_sound
from harness.lab import MIB, Lab
from harness.vhost import (
    DESCRIPTOR,
    DISCARD,
    FLUSH,
    IO_ERROR,
    MEMORY_SIZE,
    OK,
    READ,
    SECTOR,
    UNANSWERED,
    UNSUPPORTED,
    WRITE,
    WRITE_ZEROES,
    Buffer,
    Controller,
    Driver,
    started_driver,
)
from harness.volume import Volume

PAGE = 4096
SIZE = 2 * MIB
SECTORS = SIZE // SECTOR


@pytest.fixture
def volume(lab: Lab) -> Volume:
    return Volume(lab, FileBase(lab), block_size=SECTOR)


@pytest.fixture
def driver(lab: Lab, volume: Volume) -> Driver:
    """Its volume is full of random bytes, which the volume's model has too."""
    driver = started_driver(lab, Controller(lab, volume.target, volume.name))
    volume.model[:] = volume.random.randbytes(SIZE)
    assert driver.write(0, bytes(volume.model)) == OK
    return driver


def assert_unharmed(volume: Volume, driver: Driver) -> None:
    assert_same(driver.read(0, SIZE), volume.model, "the volume")
    stats = volume.stats()
    assert (stats["read_errors"], stats["unacknowledged_alerts"]) == (0, 0)
    assert driver.write(0, bytes(volume.model[:PAGE])) == OK


@contextmanager
def flipping(driver: Driver, address: int, one: bytes, other: bytes) -> Iterator[None]:
    """Another CPU of the guest keeps changing this memory, without a pause."""
    child = os.fork()
    if child == 0:
        try:
            pr_set_pdeathsig = 1
            ctypes.CDLL(None).prctl(pr_set_pdeathsig, signal.SIGKILL)
            memory, span = driver.memory, slice(address, address + len(one))
            while True:
                memory[span] = one
                memory[span] = other
        finally:
            os._exit(1)
    try:
        yield
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def scatter(volume: Volume, driver: Driver, data: bytes, pieces: int) -> list[Buffer]:
    cuts = [0, *sorted(volume.random.sample(range(1, len(data)), pieces - 1)), len(data)]
    return [driver.place(data[a:b], volume.random.choice([1, 3, PAGE])) for a, b in pairwise(cuts)]


def test_buffers_of_any_shape_carry_the_right_bytes(volume: Volume, driver: Driver) -> None:
    for pieces in 1, 2, 31, 127:
        for length in SECTOR, PAGE, 3 * PAGE + SECTOR, 32 * PAGE, 100 * PAGE:
            for sector in 64, 67:
                data = volume.random.randbytes(length)
                assert driver.send(WRITE, sector, scatter(volume, driver, data, pieces)) == OK
                volume.model[volume.span(sector, length // SECTOR)] = data
                buffers = scatter(volume, driver, bytes(length), pieces)
                assert driver.send(READ, sector, buffers) == OK
                assert_same(driver.bytes_in(*buffers), data, f"a read in {pieces} pieces")
    assert_unharmed(volume, driver)


def test_senseless_requests_are_refused(volume: Volume, driver: Driver) -> None:
    page, _ = driver.place(b"x" * 64 * PAGE)
    crumbs = [(page, 1)] * 64
    for kind in READ, WRITE:
        for status, sector, buffers in [
            (UNSUPPORTED, 0, []),
            (UNSUPPORTED, 0, [(page, 100)]),
            (UNSUPPORTED, 0, [(page, PAGE + 1)]),
            (IO_ERROR, SECTORS, [(page, SECTOR)]),
            (IO_ERROR, SECTORS - 1, [(page, PAGE)]),
            (IO_ERROR, (1 << 55) - 1, [(page, PAGE)]),
            # In bytes, this sector wraps round to the first.
            (IO_ERROR, 1 << 55, [(page, PAGE)]),
            # Too long for one step, and SPDK cannot make a step out of these.
            (IO_ERROR, 0, [*crumbs, (page, 64 * PAGE - len(crumbs))]),
            # With these the target does not get as far as the status byte.
            (UNANSWERED, 0, [(page, 0), (page, PAGE)]),
            (UNANSWERED, 0, [(page, SECTOR)] * 128),
            (UNANSWERED, 0, [(MEMORY_SIZE - SECTOR, PAGE)]),
            (UNANSWERED, 0, [((1 << 64) - SECTOR, PAGE)]),
            (UNANSWERED, 0, [(page, (1 << 32) - SECTOR)]),
        ]:
            assert driver.send(kind, sector, buffers) == status, (kind, sector, buffers[:2])
    assert driver.send(99, 0, [(page, PAGE)]) == UNSUPPORTED
    assert driver.send(FLUSH, 1) == IO_ERROR
    assert_unharmed(volume, driver)


def test_broken_chains_of_descriptors_are_refused(volume: Volume, driver: Driver) -> None:
    page = driver.place(b"x" * PAGE)
    for following in 0, 1, 3, 0xFFFF:
        request = driver.prepare(WRITE, 0, [page])
        DESCRIPTOR.pack_into(
            driver.memory, request.table + DESCRIPTOR.size, *page, vhost.NEXT, following
        )
        assert driver.run(request) == UNANSWERED
    assert_unharmed(volume, driver)


def test_a_table_too_short_for_a_descriptor_is_not_read(volume: Volume, driver: Driver) -> None:
    """At the end of the guest's memory, the rest of the descriptor would be the target's."""
    for length in 0, 1, DESCRIPTOR.size - 1:
        request = driver.prepare(FLUSH, 0)
        driver.set_table(request, (MEMORY_SIZE - max(length, 1), length))
        assert driver.run(request) == UNANSWERED
    assert volume.target.log().count("invalid descriptor at index") == 3
    assert_unharmed(volume, driver)


@pytest.mark.parametrize("kind", [DISCARD, WRITE_ZEROES])
def test_a_range_is_cleared_whole_or_not_at_all(volume: Volume, driver: Driver, kind: int) -> None:
    for sector, sectors in [
        (SECTORS, 1),
        (1, SECTORS),
        (0, (1 << 32) - 1),
        ((1 << 64) - 1, 2),
        # In bytes, these wrap round to something that fits.
        (0, (1 << 23) + 8),
        (1 << 55, 8),
    ]:
        assert driver.clear(kind, sector, sectors) == IO_ERROR, (sector, sectors)
    assert driver.clear(kind, 8, 0) == OK
    two = driver.place(vhost.RANGE.pack(0, 8, 0) * 2)
    assert driver.send(kind, 0, [two]) == IO_ERROR
    assert driver.send(kind, 0, []) == IO_ERROR
    assert_unharmed(volume, driver)

    # The range is in two pieces, and the first is the last byte of the guest's memory.
    whole = vhost.RANGE.pack(3, 1000, 0)
    driver.memory[-1] = whole[0]
    assert driver.send(kind, 0, [(MEMORY_SIZE - 1, 1), driver.place(whole[1:])]) == OK
    volume.model[volume.span(3, 1000)] = bytes(1000 * SECTOR)
    assert_unharmed(volume, driver)


def test_a_read_only_controller_changes_nothing(lab: Lab, volume: Volume, driver: Driver) -> None:
    reader = started_driver(lab, Controller(lab, volume.target, volume.name, readonly=True))
    assert reader.write(0, bytes(PAGE)) == IO_ERROR
    assert reader.clear(DISCARD, 0, 8) == IO_ERROR
    assert reader.clear(WRITE_ZEROES, 0, 8) == IO_ERROR
    assert_same(reader.read(0, SIZE), volume.model, "the volume")


def test_a_read_into_one_page_many_times_is_not_damage(volume: Volume, driver: Driver) -> None:
    """A driver may send the parts that it does not want to one spare page."""
    wanted, spare = driver.place(bytes(PAGE)), driver.place(bytes(PAGE))
    assert driver.send(READ, 0, [spare, wanted, spare, spare]) == OK
    assert driver.bytes_in(wanted) == volume.model[PAGE : 2 * PAGE]
    assert_unharmed(volume, driver)


def test_a_damaged_page_never_reaches_the_guest(volume: Volume, driver: Driver) -> None:
    """After a write that the drive lost, what lies there can be another volume's."""
    assert isinstance(volume.base, FileBase)
    at = volume.base.path.read_bytes().index(volume.model[PAGE : 2 * PAGE])
    images.flip_bit(volume.base.path, at)
    buffer = driver.place(b"?" * 2 * PAGE)
    assert driver.send(READ, 0, [buffer]) == IO_ERROR
    assert driver.bytes_in(buffer) == b"?" * 2 * PAGE
    assert volume.stats()["read_errors"] > 0


def test_buffers_that_change_in_flight_are_not_damage(volume: Volume, driver: Driver) -> None:
    length = 32 * PAGE
    address, _ = driver.place(bytes(length))
    # More than the target has room to copy at once. Some end within a page, and are merged.
    writes = [(i % 15 * 256 + i % 2, [(address, length)]) for i in range(96)]
    with flipping(driver, address, b"a" * length, b"b" * length):
        for kind in WRITE, READ, WRITE:
            requests = [driver.prepare(kind, sector, buffers) for sector, buffers in writes]
            driver.offer(*requests)
            assert set(driver.wait(*requests)) == {OK}
    volume.model[:] = driver.read(0, SIZE)
    assert set(volume.model[: 15 * length]) <= set(b"ab")
    assert_unharmed(volume, driver)

    # A load takes a page that does not match its checksum for a torn write.
    volume.kill()
    volume.start()
    volume.check()
    volume.stop()
    assert isinstance(volume.base, FileBase)
    assert_sound(volume.base.path)


def test_a_length_that_changes_in_flight_brings_in_no_other_bytes(
    volume: Volume, driver: Driver
) -> None:
    """Were it read twice, a write could be longer than its buffer."""
    count, table_size = 32, 3 * DESCRIPTOR.size
    address, _ = driver.place(b"m" * 2 * PAGE)
    secret = driver.place(b"s" * count * 2 * PAGE)
    result = driver.place(bytes(count * 2 * PAGE))
    assert driver.clear(DISCARD, 0, SECTORS) == OK
    writes = [driver.prepare(WRITE, 16 * i, [(address, PAGE)]) for i in range(count)]
    short = driver.bytes_in(*((write.table, table_size) for write in writes))
    long = short.replace(struct.pack("<QI", address, PAGE), struct.pack("<QI", address, 2 * PAGE))
    tables, _ = driver.place(short)
    for i, write in enumerate(writes):
        driver.set_table(write, (tables + i * table_size, table_size))
    elsewhere = driver.prepare(WRITE, SECTORS // 2, [secret])
    read = driver.prepare(READ, 0, [result])
    with flipping(driver, tables, short, long):
        for _ in range(40):
            # This leaves other bytes in the target's own buffers.
            assert driver.run(elsewhere) == OK
            driver.offer(*writes)
            assert set(driver.wait(*writes)) == {OK}
            assert driver.run(read) == OK
            assert b"s" not in driver.bytes_in(result)
