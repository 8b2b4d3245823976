/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A *run* is a stretch of pages of the base that hold contents of one extent, in the order of their
 * ids. This is its form in memory, which is as small as what it has to say allows.
 */

#ifndef TT_STORE_RUN_H
#define TT_STORE_RUN_H

#include "util/codec.h"

enum tt_count {
	/* Everything that needs the content; and of that, the newest versions of pages. */
	TT_HOLDERS,
	TT_LIVE_HOLDERS,
	TT_COUNTS,
};

/* How it lists its ids. These numbers are on the base. */
enum tt_members {
	/* It has no gaps. */
	TT_MEMBERS_ALL,
	/* Each as 16 bits, counted from the start of the extent. */
	TT_MEMBERS_LISTED,
	/* A bit for each id of the extent. */
	TT_MEMBERS_MAPPED,
};

#define TT_MAX_EXTENT_SHIFT 12U

struct tt_run_shape {
	uint16_t capacity;
	uint8_t members;
	/* The bits of each count: 0, or a power of two up to 32. With 0, all counts are `same`. */
	uint8_t widths[TT_COUNTS];
	uint8_t same[TT_COUNTS];
	/* An extent has 2^extent_shift ids, and a sum covers 2^sum_shift pages. */
	uint8_t extent_shift : 4;
	uint8_t sum_shift : 4;
};

struct tt_run {
	/* Of the same extent. Where several list an id, the first has it. */
	struct tt_run *next;
	LIST_ENTRY(tt_run) link;
	uint64_t first_id;
	uint64_t location;
	/* How many checkpoints had been cut when it was made. */
	uint32_t epoch : 31;
	uint32_t has_lost_page : 1;
	/* Its pages, and how many of them have a holder. Other threads read the first. */
	uint16_t count;
	uint16_t held;
	struct tt_run_shape shape;
	/* The sums, the members, and each kind of count. */
	uint32_t data[];
};

size_t tt_run_size(struct tt_run_shape shape);
/* A copy in another shape, which must be able to say the same. It is on no list. */
struct tt_run *tt_run_reshaped(const struct tt_run *run, struct tt_run_shape shape);

/* The index of the content's page. False if it is not listed. For any thread. */
bool tt_run_find(const struct tt_run *run, uint64_t id, uint32_t *index);
uint64_t tt_run_id(const struct tt_run *run, uint32_t index);

/* The shape that it needs for one more content, or for this count. Each may be what it has. */
struct tt_run_shape tt_run_shape_to_append(const struct tt_run *run, uint64_t id);
struct tt_run_shape tt_run_shape_to_count(struct tt_run_shape shape, enum tt_count kind,
					  uint32_t value);

void tt_run_append(struct tt_run *run, uint64_t id);
uint32_t tt_run_count(const struct tt_run *run, enum tt_count kind, uint32_t index);
void tt_run_set_count(struct tt_run *run, enum tt_count kind, uint32_t index, uint32_t value);
void tt_run_prefetch_counts(const struct tt_run *run, uint32_t index);
/* A bit for each of the 64 pages from this index on, if it has a holder. The index is a multiple.
 */
uint64_t tt_run_held(const struct tt_run *run, uint32_t index);
/* How many pages have such a count at all. */
uint32_t tt_run_tally(const struct tt_run *run, enum tt_count kind);
uint64_t tt_run_total(const struct tt_run *run, enum tt_count kind);

/* The sum that covers this page: of tt_content_digest() for those that have a holder. */
static inline uint32_t *
tt_run_sum(struct tt_run *run, uint32_t index)
{
	return &run->data[index >> run->shape.sum_shift];
}

/* At most. */
#define TT_SAVED_RUN_HEADER 22U

void tt_run_save(const struct tt_run *run, struct tt_encoder *out);
/* NULL if it is malformed. The shifts are those of the shape. */
struct tt_run *tt_run_load(struct tt_decoder *in, struct tt_run_shape shape);

#endif
