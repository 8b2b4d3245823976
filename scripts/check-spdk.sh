#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Says what is wrong, if the given folder is not a built SPDK tree that is new enough.
set -euo pipefail

root=${1:?usage: $0 FOLDER}
readonly oldest_major=26 oldest_minor=1

fail() {
	echo "SPDK_ROOT=$root $*" >&2
	echo "Without SPDK_ROOT, make gets and builds an SPDK by itself." >&2
	exit 1
}

version_part() {
	awk -v name="SPDK_VERSION_$1" '$1 == "#define" && $2 == name { print $3 + 0 }' \
		"$root/include/spdk/version.h"
}

[[ -f $root/include/spdk/version.h && -f $root/scripts/rpc.py ]] ||
	fail "is not an SPDK source tree. Name the folder that holds SPDK's ./configure."

major=$(version_part MAJOR)
minor=$(version_part MINOR)
((major * 100 + minor >= oldest_major * 100 + oldest_minor)) ||
	fail "$(printf 'is SPDK %d.%02d, but %d.%02d or later is needed.' \
		"$major" "$minor" "$oldest_major" "$oldest_minor")"

[[ -f $root/build/lib/libspdk_event_nvmf.a && -f $root/build/lib/pkgconfig/spdk_syslibs.pc ]] ||
	fail "is not built. Run './configure && make' there first."
