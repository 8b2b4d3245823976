/* SPDX-License-Identifier: BSD-3-Clause */

/* What an operator has said about ranges of a volume, as the pages at which that changes. */

#ifndef TT_INDEX_ATTRIBUTES_H
#define TT_INDEX_ATTRIBUTES_H

#include "util/env.h"

#define TT_MAX_BOUNDARIES 240U

/* These numbers are on the base. */
enum tt_attribute {
	TT_IMMUTABLE = 1,
	/* Reads zero after a restart. */
	TT_TRANSIENT = 2,
	TT_ALL_ATTRIBUTES = TT_IMMUTABLE | TT_TRANSIENT,
};

/* From this page until the next boundary. Before the first, and from the last on, none is set. */
struct tt_boundary {
	uint64_t page;
	uint32_t flags;
};

struct tt_attributes {
	struct tt_boundary *boundaries;
	uint32_t count;
};

struct tt_attribute_change {
	uint64_t page;
	uint64_t count;
	uint32_t set;
	uint32_t clear;
};

/* The result is the caller's to free. It may have too many boundaries. */
struct tt_attributes tt_attributes_changed(const struct tt_attributes *attributes,
					   const struct tt_attribute_change *change);

/* Whether any of the pages has the attribute. */
bool tt_attributes_any(const struct tt_attributes *attributes, uint64_t page, uint64_t count,
		       enum tt_attribute attribute);

#endif
