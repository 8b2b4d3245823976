# SPDX-License-Identifier: BSD-3-Clause
"""Python tools for time-travel volumes. The package itself is a plugin for SPDK's rpc.py."""

from .plugin import spdk_rpc_plugin_initialize

__all__ = ["spdk_rpc_plugin_initialize"]
