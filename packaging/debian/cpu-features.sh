#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Prints the x86 features that a built SPDK may use unchecked, as /proc/cpuinfo names them.
set -euo pipefail

spdk=${1:?usage: $0 SPDK_FOLDER}
arch=$(sed -n 's/^CONFIG_ARCH?*=//p' "$spdk/mk/config.mk")
macros=$(${CC:-cc} -march="$arch" -dM -E -x c /dev/null)

# The compiler's name, and after a colon the kernel's if it differs. Features that only an explicit
# instruction uses, such as XSAVES, are left out: hypervisors often hide them, and Linux hides
# RDSEED on some CPUs that have it.
features=()
for feature in ssse3 sse4_1 sse4_2 sse4a popcnt lzcnt:abm movbe bmi:bmi1 bmi2 tbm adx aes \
	pclmul:pclmulqdq rdrnd:rdrand f16c fma fma4 xop avx avx2 avxvnni:avx_vnni gfni \
	vpclmulqdq avx512{f,bw,cd,dq,vl,ifma,vbmi} avx512vbmi2:avx512_vbmi2 avx512vnni:avx512_vnni \
	avx512bitalg:avx512_bitalg avx512vpopcntdq:avx512_vpopcntdq avx512fp16:avx512_fp16; do
	macro=${feature%:*}
	[[ $macros != *"#define __${macro^^}__ "* ]] || features+=("${feature#*:}")
done
echo "${features[*]}"
