#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Makes a copy of SPDK's vhost library with the fixes of mk/vhost-patches. SPDK's tree stays as it is.
set -euo pipefail

(($# > 2)) || {
	echo "usage: $0 SPDK LIBRARY COMPILER [FLAG...]" >&2
	exit 2
}
spdk=$1 library=$2
shift 2
work=$(dirname "$library")
original=$spdk/build/lib/libspdk_vhost.a
sources=(rte_vhost_user.c vhost_blk.c)

setting() {
	sed -n "s/^CONFIG_$1?=//p" "$spdk/mk/config.mk"
}

rm -rf "$work"
mkdir -p "$work"
# An SPDK of the user's own may have been configured without vhost. Then nothing links this.
if [[ ! -f $original ]]; then
	ar rc "$library"
	exit
fi

for source in "${sources[@]}"; do
	cp "$spdk/lib/vhost/$source" "$work"
done
# No fuzz: a fix that lands in the wrong place is worse than none.
apply=(patch --directory "$work" --strip 1 --forward --batch --fuzz 0 --no-backup-if-mismatch)
for fix in "$(dirname "$0")"/../mk/vhost-patches/*.patch; do
	if "${apply[@]}" --dry-run <"$fix" >/dev/null; then
		"${apply[@]}" --silent <"$fix"
	else
		echo "Warning: mk/vhost-patches/${fix##*/} does not fit the SPDK in $spdk, and is left" \
			"out. Before you serve guests over vhost, see whether that SPDK still needs it:" \
			"make test-e2e PYTEST_ARGS='-k vhost'" >&2
	fi
done

dpdk_headers=$(setting DPDK_INC_DIR)
cp "$original" "$library"
for source in "${sources[@]}"; do
	"$@" -I"$spdk/lib/vhost" -I"$spdk/include" -I"${dpdk_headers:-$(setting DPDK_DIR)/include}" \
		-c "$work/$source" -o "$work/${source%.c}.o"
	ar rs "$library" "$work/${source%.c}.o"
done
