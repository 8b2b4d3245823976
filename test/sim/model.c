/* SPDX-License-Identifier: BSD-3-Clause */

#include "sim/model.h"

#define NOISE_SIZE (256 * TT_KIB)

static void
free_state(struct tt_model_state *state)
{
	for (uint32_t volume = 0; volume < TT_MODEL_VOLUMES; volume++) {
		if (tt_model_has_changed(state, volume)) {
			free(state->images[volume]);
		}
	}
}

void
tt_model_truncate(struct tt_model *model, uint64_t seq)
{
	while (model->count > 0 && model->states[model->count - 1].seq > seq) {
		free_state(&model->states[--model->count]);
	}
}

void
tt_model_fini(struct tt_model *model)
{
	for (size_t i = 0; i < model->count; i++) {
		free_state(&model->states[i]);
	}
	free(model->states);
}

struct tt_model_image *
tt_model_change(struct tt_model *model, uint64_t seq, uint64_t uptime, uint32_t volume,
		uint64_t sectors)
{
	struct tt_model_image *image = tt_must_alloc(sizeof(*image) + sectors * sizeof(uint32_t));
	struct tt_model_state state = {0};

	if (model->count > 0) {
		state = model->states[model->count - 1];
		assert(seq > state.seq ||
		       (seq == state.seq && !tt_model_has_changed(&state, volume)));
		model->count -= seq == state.seq;
		state.changed = seq == state.seq ? state.changed : 0;
	}
	image->sectors = sectors;
	if (state.images[volume] != NULL) {
		memcpy(image->tags, state.images[volume]->tags,
		       spdk_min(sectors, state.images[volume]->sectors) * sizeof(uint32_t));
	}
	state.seq = seq;
	state.uptime = uptime;
	state.images[volume] = image;
	state.changed |= 1U << volume;
	model->states = tt_must_grow(model->states, model->count, sizeof(state));
	model->states[model->count++] = state;
	return image;
}

const struct tt_model_state *
tt_model_at(const struct tt_model *model, uint64_t seq)
{
	size_t low = 0, high = model->count;

	while (high - low > 1) {
		size_t middle = (low + high) / 2;

		*(model->states[middle].seq <= seq ? &low : &high) = middle;
	}
	return &model->states[low];
}

static const uint8_t *
noise(void)
{
	static uint64_t words[2 * NOISE_SIZE / sizeof(uint64_t)];
	struct tt_random random = {1};

	for (size_t i = words[0] == 0 ? 0 : SPDK_COUNTOF(words); i < SPDK_COUNTOF(words); i++) {
		words[i] = tt_random(&random);
	}
	return (const uint8_t *)words;
}

/*
 * Some sectors compress, some resemble each other, and some do neither: every form gets its turn.
 */
void
tt_model_fill(uint8_t *sector, uint32_t tag)
{
	if (tag % 5 == 0) {
		memset(sector, (int)(tag % 251), TT_SIM_SECTOR);
	} else {
		memcpy(sector,
		       noise() + (tag % 4 == 0 ? tag * UINT64_C(997) % NOISE_SIZE : tag % 2),
		       TT_SIM_SECTOR);
	}
	memcpy(sector, &tag, sizeof(tag));
	memcpy(sector + TT_SIM_SECTOR - sizeof(tag), &tag, sizeof(tag));
}

bool
tt_model_matches(const struct tt_model_image *image, uint64_t offset, const uint8_t *bytes,
		 uint64_t length)
{
	uint8_t expected[TT_SIM_SECTOR];

	for (uint64_t at = 0; at < length; at += TT_SIM_SECTOR) {
		uint64_t sector = (offset + at) / TT_SIM_SECTOR;

		/* A read may have begun before a purge. */
		tt_model_fill(expected, image != NULL && sector < image->sectors ?
						image->tags[sector] & ~TT_MODEL_PURGED :
						0);
		if (memcmp(bytes + at, expected, TT_SIM_SECTOR) != 0) {
			return false;
		}
	}
	return true;
}

bool
tt_model_page_differs(const struct tt_model_image *one, const struct tt_model_image *other,
		      uint64_t page, uint32_t sectors)
{
	for (uint64_t sector = page * sectors; sector < (page + 1) * sectors; sector++) {
		if (tt_model_tag(one, sector) != tt_model_tag(other, sector)) {
			return true;
		}
	}
	return false;
}

bool
tt_model_is_purged(const struct tt_model_image *image, uint64_t offset, uint64_t length)
{
	for (uint64_t sector = offset / TT_SIM_SECTOR;
	     sector < image->sectors && sector * TT_SIM_SECTOR < offset + length; sector++) {
		if (image->tags[sector] & TT_MODEL_PURGED) {
			return true;
		}
	}
	return false;
}
