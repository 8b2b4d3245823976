# SPDX-License-Identifier: BSD-3-Clause
"""What the end-to-end and virtual machine tests share."""
