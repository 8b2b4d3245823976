# SPDX-License-Identifier: BSD-3-Clause
"""Reads the files in a point of a volume, with no mount. All that it reads is a guest's work.

Commands start at access.py. Below it, only the two readers and versions.py know of a target.
"""
