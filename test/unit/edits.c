/* SPDX-License-Identifier: BSD-3-Clause */

#include "edits.h"

static void
fill(uint8_t *bytes, size_t size, struct tt_random *random)
{
	for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
		uint64_t word = tt_random(random);

		memcpy(bytes + at, &word, spdk_min(sizeof(word), size - at));
	}
}

void
edited_page(uint8_t *bytes, uint64_t page, uint32_t edits)
{
	struct tt_random random = {page << 32 | 1};

	fill(bytes, PAGE, &random);
	while (edits-- > 0) {
		fill(bytes + tt_random_below(&random, PAGE - EDIT_SIZE), EDIT_SIZE, &random);
	}
}

uint64_t
write_edits(uint32_t pages, uint32_t edits)
{
	uint8_t bytes[PAGE];

	for (uint32_t page = 0; page < pages; page++) {
		edited_page(bytes, page, edits);
		CU_ASSERT_EQUAL_FATAL(write_page(page, bytes), 0);
	}
	return newest();
}

bool
has_edits(uint32_t pages, uint64_t seq, uint32_t edits)
{
	uint8_t expected[PAGE], bytes[PAGE];

	for (uint32_t page = 0; page < pages; page++) {
		edited_page(expected, page, edits);
		if (read_bytes(page, seq, bytes) != 0 || memcmp(bytes, expected, PAGE) != 0) {
			return false;
		}
	}
	return true;
}

void
encrypt_pages(uint32_t pages)
{
	uint8_t bytes[PAGE];

	for (uint64_t page = 0; page < pages; page++) {
		read_bytes(page, TT_LIVE, bytes);
		edited_page(bytes, page, 0);
		write_page(page, bytes);
	}
}
