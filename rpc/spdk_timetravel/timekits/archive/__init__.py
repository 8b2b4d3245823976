# SPDX-License-Identifier: BSD-3-Clause
"""Archives: a volume's streams as immutable objects in S3 or a folder. See docs/archive.md."""
