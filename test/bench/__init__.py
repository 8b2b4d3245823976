# SPDX-License-Identifier: BSD-3-Clause
"""`make bench`. Each part is a module whose `measure` yields every figure once per round."""
