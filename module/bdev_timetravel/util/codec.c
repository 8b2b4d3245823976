/* SPDX-License-Identifier: BSD-3-Clause */

#include "util/codec.h"

#include "spdk/crc32.h"

#ifdef __x86_64__
/*
 * isa-l's AVX-512 CRC leaves the upper halves of the vector registers in use. Until they are
 * cleared, recent Intel CPUs stall for hundreds of cycles at each change between SSE and AVX.
 */
__attribute__((target("avx"))) static void
clear_upper_halves(void)
{
	__builtin_ia32_vzeroupper();
}
#endif

uint32_t
tt_crc_extend(uint32_t crc, const void *buffer, size_t size)
{
	crc = ~spdk_crc32c_update(buffer, size, ~crc);

#ifdef __x86_64__
	if (__builtin_cpu_supports("avx")) {
		clear_upper_halves();
	}
#endif
	return crc;
}
