# SPDX-License-Identifier: BSD-3-Clause
"""timekits, the command for people: tables, progress bars, and images in and out."""
