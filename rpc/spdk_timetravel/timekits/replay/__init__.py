# SPDX-License-Identifier: BSD-3-Clause
"""The parts of `timekits replay`: planning the runs, running tt_sim, and showing the results."""
