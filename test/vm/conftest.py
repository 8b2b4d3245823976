# SPDX-License-Identifier: BSD-3-Clause
"""Fixtures for the tests that boot a Linux guest."""

from pathlib import Path

import pytest

from harness.guest import Guest
from harness.guest_kernel import GuestKernel
from harness.libvirt_guest import fetch_agent
from harness.network import keep_only_loopback


@pytest.fixture(scope="session", autouse=True)
def kernel() -> GuestKernel:
    """The fetches here are the last use of the network, before any target or guest starts."""
    kernel = GuestKernel()
    fetch_agent()
    keep_only_loopback()
    return kernel


@pytest.fixture
def guest(kernel: GuestKernel, tmp_path: Path) -> Guest:
    return Guest(kernel, tmp_path, programs=["mkfs.ext4", "e2fsck"])
