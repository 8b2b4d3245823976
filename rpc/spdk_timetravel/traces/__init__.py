# SPDX-License-Identifier: BSD-3-Clause
"""Reads block I/O traces. Start at reader.read_trace()."""
