/* SPDX-License-Identifier: BSD-3-Clause */

#include "store/unpacker.h"

#include "store/pack.h"
#include "store/store.h"

#define WAVE_SIZE (32 * TT_KIB)

int
tt_unpacker_init(struct tt_unpacker *unpacker, struct tt_store *store, uint32_t pages)
{
	size_t page_size = store->super.geometry.page_size;

	/* A chain may end in a content that is packed by itself. */
	*unpacker = (struct tt_unpacker){.max_steps = pages * (TT_MAX_CHAIN + 1),
					 .wave_pages = SPDK_CEIL_DIV(WAVE_SIZE, page_size)};
	unpacker->steps = calloc(unpacker->max_steps, sizeof(*unpacker->steps));
	unpacker->buffer =
		store->env->alloc_buffer(store->env, (unpacker->wave_pages + 1) * page_size);
	return unpacker->steps != NULL && unpacker->buffer != NULL ? 0 : -ENOMEM;
}

void
tt_unpacker_fini(struct tt_unpacker *unpacker, struct tt_store *store)
{
	free(unpacker->steps);
	store->env->free_buffer(store->env, unpacker->buffer);
}

uint32_t
tt_unpacker_add(struct tt_fetch *fetch, uint32_t content, void *buffer)
{
	const struct tt_contents *contents = &fetch->store->contents;
	struct tt_unpacker *unpacker = fetch->unpacker;

	/* A chain that a damaged journal made too long is cut short here, and fails its CRC. */
	for (uint32_t i = 0; i <= TT_MAX_CHAIN && content != TT_ZERO_CONTENT; i++) {
		const struct tt_content *entry = tt_content(contents, content);
		struct tt_unpack_step *step = &unpacker->steps[unpacker->step_count];

		if (tt_refcounts(contents, content).form != TT_PACKED) {
			return content;
		}
		assert(unpacker->step_count < unpacker->max_steps);
		unpacker->step_count++;
		*step = (struct tt_unpack_step){.pack.buffer = buffer,
						.content = content,
						.reference = entry->reference,
						.is_first = i == 0};
		tt_fetch_pin(fetch->store, entry->pack, &step->pack);
		content = entry->reference;
	}
	return TT_ZERO_CONTENT;
}

void
tt_unpacker_cancel(struct tt_unpacker *unpacker)
{
	while (unpacker->step_count > 0) {
		tt_fetch_unpin(&unpacker->steps[--unpacker->step_count].pack);
	}
}

static bool
decode(const struct tt_unpacker *unpacker, struct tt_unpack_step *step, const void *pack,
       uint32_t page_size)
{
	struct tt_decoder in = tt_decoder(pack, page_size);
	struct tt_slot slot;

	while (tt_slot_get(&in, &slot)) {
		if (slot.content == step->content && slot.reference == step->reference) {
			step->crc = slot.crc;
			return tt_slot_decode(&slot, step->pack.buffer,
					      unpacker->buffer +
						      (size_t)unpacker->wave_pages * page_size,
					      page_size);
		}
	}
	return false;
}

static void
apply_pack(struct tt_fetch *fetch, uint32_t location, const void *pack)
{
	const struct tt_unpacker *unpacker = fetch->unpacker;
	uint32_t page_size = fetch->store->super.geometry.page_size, crc = tt_crc(pack, page_size);

	for (uint32_t i = 0; i < unpacker->step_count && fetch->status == 0; i++) {
		struct tt_unpack_step *step = &unpacker->steps[i];

		if (step->pack.location == location &&
		    (crc != step->pack.crc || tt_fetch_is_stale(fetch->store, location) ||
		     !decode(unpacker, step, pack, page_size))) {
			tt_fetch_report(fetch, location, 1, "is damaged");
		}
	}
}

static void
pack_read(struct tt_media_io *io, int status)
{
	struct tt_fetch *fetch = io->ctx;
	uint32_t location = io->offset / io->length;

	if (status != 0) {
		tt_fetch_report(fetch, location, 1, "could not be read");
	} else {
		apply_pack(fetch, location, io->iov->iov_base);
	}
	if (--fetch->pending == 0) {
		tt_unpacker_run(fetch);
	}
}

/* A failed read may hold a reference's data, which can be another volume's. */
static void
finish(struct tt_fetch *fetch)
{
	const struct tt_unpacker *unpacker = fetch->unpacker;
	uint32_t page_size = fetch->store->super.geometry.page_size;

	for (uint32_t i = 0; i < unpacker->step_count && fetch->status == 0; i++) {
		const struct tt_unpack_step *step = &unpacker->steps[i];

		if (step->is_first && tt_crc(step->pack.buffer, page_size) != step->crc) {
			tt_fetch_report(fetch, step->pack.location, 1,
					"has a delta that gives wrong data");
		}
	}
	for (uint32_t i = 0; i < unpacker->step_count && fetch->status != 0; i++) {
		memset(unpacker->steps[i].pack.buffer, 0, page_size);
	}
	tt_fetch_cancel(fetch);
	fetch->done(fetch, fetch->status);
}

void
tt_unpacker_run(struct tt_fetch *fetch)
{
	struct tt_unpacker *unpacker = fetch->unpacker;
	size_t page_size = fetch->store->super.geometry.page_size;
	uint32_t count = 0;

	for (uint32_t i = 0;
	     i < unpacker->step_count && count < unpacker->wave_pages && fetch->status == 0; i++) {
		uint32_t location = unpacker->steps[i].pack.location;

		if (unpacker->steps[i].is_done) {
			continue;
		}
		for (uint32_t j = i; j < unpacker->step_count; j++) {
			unpacker->steps[j].is_done |= unpacker->steps[j].pack.location == location;
		}
		fetch->ios[count] = (struct tt_media_io){.op = TT_MEDIA_READ,
							 .iov = &fetch->iov[count],
							 .offset = location * page_size,
							 .done = pack_read,
							 .ctx = fetch};
		tt_media_io_extend(&fetch->ios[count], unpacker->buffer + count * page_size,
				   page_size);
		count++;
	}
	if (count == 0) {
		finish(fetch);
		return;
	}
	fetch->pending = count;
	for (uint32_t i = 0; i < count; i++) {
		fetch->media->submit(fetch->media, &fetch->ios[i]);
	}
}
