# SPDX-License-Identifier: BSD-3-Clause
"""What timekits needs of the target: tt_sparse_copy, and bdevs that no module examines."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import images
from harness.bases import FileBase
from harness.checks import assert_same, bdev_names, refused, wait_until
from harness.lab import MIB


def attach(target, name, path, block_size=512):
    target.call("bdev_aio_create", name=name, filename=str(path), block_size=block_size)
    target.call("bdev_wait_for_examine")


def copy(target, *ranges, source="from", to="to"):
    listed = [{"offset": offset, "length": length} for offset, length in ranges]
    return target.call("tt_sparse_copy", source=source, target=to, ranges=listed)["written_bytes"]


def test_only_the_ranges_are_copied_and_zeroes_are_left_out(lab):
    data = bytearray(random.Random(1).randbytes(2 * MIB + 512))
    data[8192:16384] = bytes(8192)
    data[20480:24575] = bytes(4095)
    source, copied = lab.folder / "from.img", lab.folder / "to.img"
    source.write_bytes(data)
    copied.write_bytes(b"x" * 3 * MIB)
    target = lab.start()
    attach(target, "from", source)
    attach(target, "to", copied, 4096)

    # The last range runs past the end of the source, which is inside a block of the target.
    scattered = [(MIB // 2 + 8192 * n, 4096) for n in range(158)]
    written = copy(target, (4096, 300 * 1024), *scattered, (2 * MIB - 4096, MIB))

    expected = bytearray(b"x" * 3 * MIB)
    pieces = [(4096, 4096), (16384, 288 * 1024), *scattered, (2 * MIB - 4096, 8192)]
    for offset, length in pieces:
        expected[offset : offset + length] = data[offset : offset + length].ljust(length, b"\0")
    assert_same(copied.read_bytes(), expected, "the copy")
    assert written == sum(length for _, length in pieces)


def test_bad_requests_and_failing_bdevs_are_explained(volume):
    target = volume.target
    volume.overwrite()
    target.call("bdev_malloc_create", name="ram", num_blocks=4096, block_size=512)
    target.call("bdev_error_create", base_name="ram")
    target.call("bdev_wait_for_examine")
    ends = {"source": "tt0", "to": "EE_ram"}

    for bad in (512, 4096), (0, 512), (2 * MIB, 4096), (4096, 2**64 - 4096):
        with refused("ranges[1]", "multiples of 4096", 2 * MIB):
            copy(target, (0, 4096), bad, **ends)
    with refused("ranges[0]", "length 0"):
        copy(target, (0, 0), **ends)
    with refused("1 to 160"):
        copy(target, *[(0, 4096)] * 161, **ends)
    with refused("source 'nothing'"):
        copy(target, (0, 4096), source="nothing", to="EE_ram")
    with refused("target 'tt0' is claimed"):
        copy(target, (0, 4096), source="EE_ram", to="tt0")
    with refused("is the source"):
        copy(target, (0, 4096), source="EE_ram", to="EE_ram")

    volume.unexport()
    failure = {"name": "EE_ram", "error_type": "failure", "num": 1}
    target.call("bdev_error_inject_error", io_type="write", **failure)
    with refused("target 'EE_ram' failed a write"):
        copy(target, (0, 2 * MIB), **ends)
    assert copy(target, (0, 2 * MIB), **ends) == 2 * MIB
    target.call("bdev_error_inject_error", io_type="read", **failure)
    with refused("source 'EE_ram' failed a read"):
        copy(target, (0, 2 * MIB), source="EE_ram", to="tt0")
    volume.check()


@pytest.mark.parametrize("removed", ["from", "to", "both"])
def test_a_bdev_can_be_removed_during_a_copy(lab, removed):
    target = lab.start()
    for name in "from", "to":
        target.call("bdev_null_create", name=name, num_blocks=1 << 38, block_size=4096)
    target.call("bdev_wait_for_examine")

    def bytes_read():
        return target.call("bdev_get_iostat", names=["from"])["bdevs"][0]["bytes_read"]

    with ThreadPoolExecutor() as pool:
        endless = pool.submit(copy, target, (0, 1 << 50))
        wait_until(lambda: bytes_read() > 64 * MIB, "the copy to start")
        for name in ("from", "to") if removed == "both" else (removed,):
            target.call("bdev_null_delete", name=name)
        with refused("was removed during the copy"):
            endless.result()


@pytest.mark.parametrize("contents", ["store", "lvol store"])
def test_no_module_examines_a_temporary_bdev(lab, contents):
    target = lab.start()
    image = FileBase(lab)
    image.attach(target)
    if contents == "store":
        target.call("bdev_tt_create", name="inner", base_bdev_name=image.name)
    else:
        target.call(
            "bdev_lvol_create_lvstore", bdev_name=image.name, lvs_name="s", clear_method="none"
        )
        target.call("bdev_lvol_create", lvs_name="s", lvol_name="inner", size_in_mib=4)
    image.detach(target)
    before = images.checksum(image.path)

    attach(target, "timekits.image", image.path, 4096)
    [bdev] = target.call("bdev_get_bdevs")
    assert not bdev["claimed"]
    target.call("bdev_aio_delete", name="timekits.image")
    assert images.checksum(image.path) == before

    # Under any other name, the same file is loaded.
    image.attach(target)
    assert len(bdev_names(target)) == 2
