/* SPDX-License-Identifier: BSD-3-Clause */

/* Cheap tests of what a page holds: nothing, or data that is compressed or encrypted. */

#ifndef TT_UTIL_ENTROPY_H
#define TT_UTIL_ENTROPY_H

#include "util/env.h"

#define TT_ENTROPY_SAMPLES 256U
/*
 * Random bytes give 162 different values in the sample, give or take 5. With 7 bits a byte it is
 * 111, and text gives about 40.
 */
#define TT_RANDOM_VALUES 144U

/* spdk_mem_all_zero() goes a byte at a time, and the sanitizer asks this of all free space. */
static inline bool
tt_is_blank(const uint8_t *page, size_t page_size)
{
	return page[0] == 0 && memcmp(page, page + 1, page_size - 1) == 0;
}

static inline bool
tt_looks_random(const void *page, uint32_t page_size)
{
	const uint32_t burst = 16, stride = page_size / (TT_ENTROPY_SAMPLES / burst);
	uint8_t seen[UINT8_MAX + 1] = {0};
	uint32_t values = 0;

	for (uint32_t at = 0; at < page_size; at += stride) {
		for (uint32_t i = 0; i < burst; i++) {
			seen[((const uint8_t *)page)[at + i]] = 1;
		}
	}
	for (uint32_t i = 0; i <= UINT8_MAX; i++) {
		values += seen[i];
	}
	return values >= TT_RANDOM_VALUES;
}

#endif
