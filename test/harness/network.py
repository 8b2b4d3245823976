# SPDX-License-Identifier: BSD-3-Clause
"""Cuts the test process off from the network, since QEMU would let a guest reach all of it."""

import ctypes
import os
from pathlib import Path

from harness.programs import run

CLONE_NEWUSER, CLONE_NEWNET = 0x10000000, 0x40000000


def keep_only_loopback() -> None:
    """Moves this process, and so all that it starts later, into a new network namespace."""
    libc = ctypes.CDLL(None, use_errno=True)
    uid, gid = os.geteuid(), os.getegid()
    if libc.unshare(CLONE_NEWNET) != 0:
        # An ordinary user may do it as the root of a user namespace.
        if libc.unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0:
            raise OSError(ctypes.get_errno(), "the guest tests need root or user namespaces")
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"0 {uid} 1")
        Path("/proc/self/gid_map").write_text(f"0 {gid} 1")
    run("ip", "link", "set", "lo", "up")
