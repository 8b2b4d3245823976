# SPDX-License-Identifier: BSD-3-Clause
"""A target with its defaults serves the disks of dozens of VMs at once."""

from harness.vhost import OK, Controller, started_driver

DISKS = 64


def test_dozens_of_vhost_disks_work_beside_nvme(lab, volume):
    point = volume.overwrite()
    drivers = []
    for number in range(DISKS):
        name = volume.target.call("bdev_tt_add_volume", name=f"d{number}", store="tt0", size_mib=1)
        drivers.append(started_driver(lab, Controller(lab, volume.target, name)))
        assert drivers[-1].write(0, bytes([number]) * 4096) == OK
    for number, driver in enumerate(drivers):
        assert driver.read(0, 4096) == bytes([number]) * 4096
    volume.check(point)
