/* SPDX-License-Identifier: BSD-3-Clause */

#include "store/store.h"

void
tt_suspects_init(struct tt_suspects *suspects)
{
	*suspects = (struct tt_suspects){.bits = tt_must_map(TT_LOCATION_BITMAP_SIZE)};
}

void
tt_suspects_fini(struct tt_suspects *suspects)
{
	munmap(suspects->bits, TT_LOCATION_BITMAP_SIZE);
}

static bool
is_suspect(const struct tt_suspects *suspects, uint32_t location)
{
	return __atomic_load_n(&suspects->bits[location / 64], __ATOMIC_RELAXED) >> location % 64 &
	       1;
}

void
tt_suspects_report(struct tt_store *store, uint32_t location, uint32_t count, const char *what)
{
	struct tt_suspects *suspects = &store->suspects;

	__atomic_fetch_add(&suspects->read_errors, 1, __ATOMIC_RELAXED);
	for (uint32_t at = location; at - location < count; at++) {
		if (!is_suspect(suspects, at)) {
			__atomic_fetch_or(&suspects->bits[at / 64], UINT64_C(1) << at % 64,
					  __ATOMIC_RELAXED);
			__atomic_store_n(&suspects->has_news, true, __ATOMIC_RELEASE);
		}
	}
	tt_log_sparingly(store->env, &suspects->log_limit,
			 "the page at byte %" PRIu64 " of the base %s",
			 (uint64_t)location * store->super.geometry.page_size, what);
}

void
tt_suspects_acquit(struct tt_suspects *suspects, uint32_t location)
{
	/* A sound store never touches the bitmap. */
	if (__atomic_load_n(&suspects->read_errors, __ATOMIC_RELAXED) > 0 &&
	    is_suspect(suspects, location)) {
		__atomic_fetch_and(&suspects->bits[location / 64], ~(UINT64_C(1) << location % 64),
				   __ATOMIC_RELAXED);
	}
}

/* The pages that a read of the content needs. Returns how many. */
static uint32_t
list_pages(const struct tt_contents *contents, uint32_t id, uint32_t pages[TT_MAX_CHAIN + 1])
{
	uint32_t count = 0;

	for (; id != TT_ZERO_CONTENT && count <= TT_MAX_CHAIN;
	     id = tt_content_reference(contents, id)) {
		bool is_packed = tt_refcounts(contents, id).form == TT_PACKED;

		pages[count++] = tt_content_location(
			contents, is_packed ? tt_content(contents, id)->pack : id);
	}
	return count;
}

bool
tt_content_is_suspect(const struct tt_store *store, uint32_t id)
{
	uint32_t pages[TT_MAX_CHAIN + 1];
	bool any = false;

	for (uint32_t i = list_pages(&store->contents, id, pages); i-- > 0;) {
		any |= is_suspect(&store->suspects, pages[i]);
	}
	return any;
}

void
tt_content_acquit(struct tt_store *store, uint32_t id)
{
	uint32_t pages[TT_MAX_CHAIN + 1];

	for (uint32_t i = list_pages(&store->contents, id, pages); i-- > 0;) {
		tt_suspects_acquit(&store->suspects, pages[i]);
	}
}
