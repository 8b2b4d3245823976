/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What the engine should do, in the plainest way: a whole copy of a volume for every seq that
 * changed it. A sector is one number, from which its bytes follow; 0 is zeros.
 */

#ifndef TT_SIM_MODEL_H
#define TT_SIM_MODEL_H

#include "sim/disk.h"

#define TT_MODEL_VOLUMES 6U
/* In the tags of a past state. */
#define TT_MODEL_PURGED (1U << 31)

struct tt_model_image {
	uint64_t sectors;
	uint32_t tags[];
};

struct tt_model_state {
	uint64_t seq;
	/* How long the store had been loaded, in all. */
	uint64_t uptime;
	/* By volume id; NULL where there is none. Only the changed ones belong to this state. */
	struct tt_model_image *images[TT_MODEL_VOLUMES];
	/* A bit for each. */
	uint32_t changed;
};

static inline bool
tt_model_has_changed(const struct tt_model_state *state, uint32_t volume)
{
	return state->changed >> volume & 1;
}

struct tt_model {
	struct tt_model_state *states;
	size_t count;
};

void tt_model_fini(struct tt_model *model);

/* Adds a state in which this volume has a copy of its image, cut or zero-filled to the size. A
 * change of a group has one state for all. */
struct tt_model_image *tt_model_change(struct tt_model *model, uint64_t seq, uint64_t uptime,
				       uint32_t volume, uint64_t sectors);

/* The last state at or before the seq. */
const struct tt_model_state *tt_model_at(const struct tt_model *model, uint64_t seq);

/* Forgets what came after the seq. */
void tt_model_truncate(struct tt_model *model, uint64_t seq);

/* What a copy of the sector gets. That is zero past the image's end, and where it is purged. */
static inline uint32_t
tt_model_tag(const struct tt_model_image *image, uint64_t sector)
{
	return image != NULL && sector < image->sectors && image->tags[sector] < TT_MODEL_PURGED ?
		       image->tags[sector] :
		       0;
}

/* Whether any of these bytes is. */
bool tt_model_is_purged(const struct tt_model_image *image, uint64_t offset, uint64_t length);

bool tt_model_page_differs(const struct tt_model_image *one, const struct tt_model_image *other,
			   uint64_t page, uint32_t sectors);

void tt_model_fill(uint8_t *sector, uint32_t tag);

/* Whether the bytes are what the image has from that offset on. NULL stands for zeros. */
bool tt_model_matches(const struct tt_model_image *image, uint64_t offset, const uint8_t *bytes,
		      uint64_t length);

#endif
