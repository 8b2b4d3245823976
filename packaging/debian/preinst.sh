#!/bin/sh
# SPDX-License-Identifier: BSD-3-Clause
# Refuses a CPU on which the programs would die of an illegal instruction, perhaps only under load.
set -eu

[ "$1" = install ] || [ "$1" = upgrade ] || exit 0

needed="@CPU_FEATURES@"
missing=
for feature in $needed; do
	grep -qw "$feature" /proc/cpuinfo || missing="$missing $feature"
done
if [ -n "$missing" ]; then
	echo "This bdev-timetravel was built for a CPU with features that this one lacks:$missing" >&2
	echo "Run 'make deb' on this machine, or with an SPDK built for older CPUs." >&2
	echo "See docs/install.md in the source." >&2
	exit 1
fi
