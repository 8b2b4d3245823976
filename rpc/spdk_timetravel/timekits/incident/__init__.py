# SPDX-License-Identifier: BSD-3-Clause
"""The parts of timeline and recover, the commands for responding to an attack."""
