/* SPDX-License-Identifier: BSD-3-Clause */

#include "index/attributes.h"

/* The index of the first boundary after the page. */
static uint32_t
index_after(const struct tt_attributes *attributes, uint64_t page)
{
	uint32_t low = 0, high = attributes->count;

	while (low < high) {
		uint32_t middle = (low + high) / 2;

		if (attributes->boundaries[middle].page <= page) {
			low = middle + 1;
		} else {
			high = middle;
		}
	}
	return low;
}

static uint32_t
flags_before(const struct tt_attributes *attributes, uint32_t index)
{
	return index == 0 ? 0 : attributes->boundaries[index - 1].flags;
}

struct tt_attributes
tt_attributes_changed(const struct tt_attributes *attributes,
		      const struct tt_attribute_change *change)
{
	struct tt_attributes result = {
		.boundaries = tt_must_alloc((attributes->count + 2) * sizeof(struct tt_boundary)),
	};
	uint64_t end = change->page + change->count;

	for (uint64_t page = 0, next; page != UINT64_MAX; page = next) {
		uint32_t index = index_after(attributes, page);
		uint32_t flags = flags_before(attributes, index);

		next = index < attributes->count ? attributes->boundaries[index].page : UINT64_MAX;
		if (page < change->page) {
			next = spdk_min(next, change->page);
		} else if (page < end) {
			next = spdk_min(next, end);
			flags = (flags | change->set) & ~change->clear;
		}
		if (flags != flags_before(&result, result.count)) {
			result.boundaries[result.count++] = (struct tt_boundary){page, flags};
		}
	}
	return result;
}

bool
tt_attributes_any(const struct tt_attributes *attributes, uint64_t page, uint64_t count,
		  enum tt_attribute attribute)
{
	uint32_t index = index_after(attributes, page);
	uint32_t flags = flags_before(attributes, index);

	for (; index < attributes->count && attributes->boundaries[index].page < page + count;
	     index++) {
		flags |= attributes->boundaries[index].flags;
	}
	return (flags & attribute) != 0;
}
