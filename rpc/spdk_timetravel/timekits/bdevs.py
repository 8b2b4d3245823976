# SPDX-License-Identifier: BSD-3-Clause
"""Picks this module's bdevs out of the reply of bdev_get_bdevs."""

from .client import Json


def details(bdev: Json, module: str) -> Json:
    """What a module says about a bdev of its own; empty for any other."""
    found: Json = bdev.get("driver_specific", {}).get(module, {})
    return found


def is_view(bdev: Json) -> bool:
    return "source" in details(bdev, "timetravel")


def is_volume(bdev: Json) -> bool:
    return bool(details(bdev, "timetravel")) and not is_view(bdev)


def size_of(bdev: Json) -> int:
    return int(bdev["num_blocks"] * bdev["block_size"])
