# SPDX-License-Identifier: BSD-3-Clause
"""The stores that a target opens and the exports that it serves, and their return after a start.

Volumes are not part of it, since each store remembers its own.
"""
