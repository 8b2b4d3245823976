# SPDX-License-Identifier: BSD-3-Clause
"""The soak test: a long verifying load on a real target that is killed again and again."""
