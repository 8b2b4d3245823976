# SPDX-License-Identifier: BSD-3-Clause
"""Reads what the readers in this process cannot, with a real kernel in libguestfs's small VM.

Starting that takes seconds, so a run does it at most once, and shows it one point after another:

    file_system.py  lists and reads files         comparison.py  compares two points
    appliance.py    stacks devices and mounts     keys.py        asks for keys
    libguestfs.py   calls the library             disk_server.py is the VM's disk

A hostile image may take the VM over, so its answers are trusted no more than the image is.
"""
