# SPDX-License-Identifier: BSD-3-Clause
"""Reads the files in a point of a volume, with no mount. All that it reads is a guest's work.

Commands start at access.py. Below it, only the two readers, versions.py and points.py know of a
target. candidates.py finds the places on a disk, survey.py opens them, choice.py picks the one
that a user means, and mounts.py joins the others to it as the guest's fstab does.
"""
