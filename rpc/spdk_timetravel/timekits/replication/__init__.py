# SPDX-License-Identifier: BSD-3-Clause
"""Streams of history: making them, taking them into replicas, and following a volume with them.

docs/stream.md describes the bytes. A fault that has an errno is raised as a Refusal, whether the
target or this package found it.
"""
