/* SPDX-License-Identifier: BSD-3-Clause */

#include "store/store.h"

void
tt_suspects_init(struct tt_suspects *suspects, size_t size)
{
	*suspects = (struct tt_suspects){
		.bits = tt_must_map(size), .singled_out = tt_must_map(size), .size = size};
}

void
tt_suspects_fini(struct tt_suspects *suspects)
{
	munmap(suspects->bits, suspects->size);
	munmap(suspects->singled_out, suspects->size);
}

bool
tt_is_suspect(const struct tt_suspects *suspects, uint64_t location)
{
	return __atomic_load_n(&suspects->bits[location / 64], __ATOMIC_RELAXED) >> location % 64 &
	       1;
}

static void
mark(struct tt_suspects *suspects, uint64_t *bits, uint64_t location)
{
	uint64_t bit = UINT64_C(1) << location % 64;

	if ((__atomic_fetch_or(&bits[location / 64], bit, __ATOMIC_RELAXED) & bit) == 0) {
		__atomic_store_n(&suspects->has_news, true, __ATOMIC_RELEASE);
	}
}

void
tt_suspects_report(struct tt_store *store, uint64_t location, uint32_t count, const char *what)
{
	struct tt_suspects *suspects = &store->suspects;

	__atomic_fetch_add(&suspects->read_errors, 1, __ATOMIC_RELAXED);
	for (uint64_t at = location; at - location < count; at++) {
		mark(suspects, suspects->bits, at);
	}
	if (count == 1) {
		mark(suspects, suspects->singled_out, location);
	}
	tt_log_sparingly(store->env, &suspects->log_limit,
			 "the page at byte %" PRIu64 " of the base %s",
			 (uint64_t)location * store->super.geometry.page_size, what);
}

void
tt_suspects_acquit(struct tt_suspects *suspects, uint64_t location)
{
	/* A sound store never touches the bitmap. */
	if (__atomic_load_n(&suspects->read_errors, __ATOMIC_RELAXED) > 0 &&
	    tt_is_suspect(suspects, location)) {
		uint64_t others = ~(UINT64_C(1) << location % 64);

		__atomic_fetch_and(&suspects->bits[location / 64], others, __ATOMIC_RELAXED);
		__atomic_fetch_and(&suspects->singled_out[location / 64], others, __ATOMIC_RELAXED);
	}
}
