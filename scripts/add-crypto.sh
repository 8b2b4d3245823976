#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Makes a copy of SPDK's accel library that also has SPDK's crypto bdev, and the AES-XTS that it
# needs. SPDK's tree stays as it is. Its --with-crypto would build all of isa-l_crypto and DPDK's
# crypto drivers as well, while these few files take seconds.
set -euo pipefail

(($# > 2)) || {
	echo "usage: $0 SPDK LIBRARY COMPILER [FLAG...]" >&2
	exit 2
}
spdk=$1 library=$2
shift 2
compile=("$@" -c -I"$spdk/include")
work=$(dirname "$library")
isal=$spdk/isa-l-crypto

is_configured() {
	grep -q "^#define SPDK_CONFIG_$1 " "$spdk/include/spdk/config.h"
}

add_xts() {
	local source headers=(-I"$isal"/{include,include/isa-l_crypto,include/internal,aes}/)
	is_configured ISAL || return
	for source in "$isal"/aes/{XTS_AES,xts_aes}_*.asm; do
		nasm -f elf64 -DSAFE_DATA "${headers[@]}" -I"$isal/intel-ipsec-mb/lib/" "$source" \
			-o "$work/$(basename "$source" .asm).o" || return
	done
	"${compile[@]}" -DSAFE_PARAM "${headers[@]}" "$isal/aes/aes_xts.c" -o "$work/aes_xts.o" || return
	# Its include guard then keeps SPDK's own configuration out.
	sed 's/^#undef SPDK_CONFIG_ISAL_CRYPTO$/#define SPDK_CONFIG_ISAL_CRYPTO 1/' \
		"$spdk/include/spdk/config.h" >"$work/config.h"
	"${compile[@]}" -include "$work/config.h" -I"$spdk"/{isalbuild,isalcryptobuild} \
		"$spdk/lib/accel/accel_sw.c" -o "$work/accel_sw.o"
}

add_bdev() {
	local source
	for source in "$spdk"/module/bdev/crypto/*.c; do
		"${compile[@]}" "$source" -o "$work/$(basename "$source" .c).o" || return
	done
}

rm -rf "$work"
mkdir -p "$work"
cp "$spdk/build/lib/libspdk_accel.a" "$library"
if is_configured CRYPTO; then
	exit
fi
if { { is_configured ISAL_CRYPTO || add_xts; } && add_bdev; } >"$work/log" 2>&1; then
	ar rs "$library" "$work"/*.o
else
	echo "Warning: SPDK's crypto bdev cannot be added to the SPDK in $spdk, and is left out." \
		"See $work/log. If you need it, use an SPDK that was configured --with-crypto." >&2
fi
