/* SPDX-License-Identifier: BSD-3-Clause */

#include "delta/bins.h"

#include "store/store.h"

/* It bounds the checksums of one poll, and how long a channel is kept from guests. */
#define BINS_SIZE (256 * TT_KIB)

int
tt_bins_init(struct tt_bins *bins, struct tt_store *store)
{
	size_t page_size = store->super.geometry.page_size;

	bins->capacity =
		spdk_min(spdk_min(BINS_SIZE / page_size, TT_BINS), store->segments.pages_each);
	bins->buffer = store->env->alloc_buffer(store->env, bins->capacity * page_size);
	return bins->buffer != NULL ? 0 : -ENOMEM;
}

void
tt_bins_fini(struct tt_bins *bins, struct tt_store *store)
{
	store->env->free_buffer(store->env, bins->buffer);
}

static uint8_t *
page_of(const struct tt_bins *bins, const struct tt_store *store, uint32_t index)
{
	return bins->buffer + (size_t)index * store->super.geometry.page_size;
}

/* The first bin with room, which may be a new one; or NULL. */
static struct tt_bin *
first_fit(struct tt_bins *bins, const struct tt_store *store, size_t size)
{
	for (uint32_t i = 0; i < bins->count; i++) {
		if (tt_encoder_room(&bins->bins[i].out) >= size &&
		    bins->bins[i].slots < TT_MAX_PACK_SLOTS) {
			return &bins->bins[i];
		}
	}
	if (bins->count == bins->capacity) {
		return NULL;
	}
	bins->bins[bins->count] =
		(struct tt_bin){.out = tt_encoder(page_of(bins, store, bins->count),
						  store->super.geometry.page_size)};
	return &bins->bins[bins->count++];
}

bool
tt_bins_add_slot(struct tt_bins *bins, struct tt_store *store, const struct tt_slot *slot,
		 bool is_owed)
{
	struct tt_bin *bin = first_fit(bins, store, TT_SLOT_HEADER_SIZE + slot->size);

	if (bin == NULL) {
		return false;
	}
	tt_slot_put(&bin->out, slot);
	bin->slots++;
	bin->is_owed |= is_owed;
	assert(bins->member_count < TT_MAX_JOBS);
	bins->members[bins->member_count++] =
		(struct tt_bin_member){bin - bins->bins, slot->content, slot->reference};
	return true;
}

bool
tt_bins_add_raw(struct tt_bins *bins, struct tt_store *store, uint32_t content, const void *page)
{
	struct tt_bin *bin = first_fit(bins, store, store->super.geometry.page_size);

	if (bin != NULL) {
		tt_put_bytes(&bin->out, page, store->super.geometry.page_size);
		bin->raw = content;
	}
	return bin != NULL;
}

static void
commit_done(struct tt_commit *commit, int status)
{
	struct tt_bins_commit *record = SPDK_CONTAINEROF(commit, struct tt_bins_commit, commit);

	record->pending = false;
	tt_resume(record->pauses, TT_PAUSE_PACKS_IN_FLIGHT);
}

/* A pack that would save nothing is not written. */
static bool
goes_in(const struct tt_bin *bin, uint16_t type)
{
	return type == TT_RECORD_UNPACK ? bin->raw != 0 : bin->slots > 1 || bin->is_owed;
}

/* Unlike cleaning, this frees no segment, so it keeps out of the reserve. */
static bool
send_record(struct tt_bins *bins, struct tt_store *store, struct tt_bins_commit *record,
	    uint16_t type)
{
	uint32_t crcs[TT_BINS], contents[TT_BINS], indexes[TT_BINS], count = 0, slots = 0;
	uint8_t body[TT_MAX_JOBS * TT_MEMBER_SIZE];
	struct tt_encoder out = tt_encoder(body, sizeof(body));
	void *pages[TT_BINS];

	if (record->sent) {
		return true;
	}
	for (uint32_t i = 0; i < bins->count; i++) {
		indexes[i] = count;
		if (goes_in(&bins->bins[i], type)) {
			memset(bins->bins[i].out.next, 0, tt_encoder_room(&bins->bins[i].out));
			contents[count] = bins->bins[i].raw;
			pages[count++] = page_of(bins, store, i);
		}
	}
	for (uint32_t i = 0; i < bins->member_count; i++) {
		const struct tt_bin_member *member = &bins->members[i];

		if (goes_in(&bins->bins[member->bin], type)) {
			tt_member_put(&out, indexes[member->bin], member->content,
				      member->reference);
			slots++;
		}
	}
	record->commit = (struct tt_commit){
		.type = type,
		.page_count = count,
		.body = body,
		.body_size = out.next - body,
		.pages = pages,
		.crcs = crcs,
		.contents = type == TT_RECORD_UNPACK ? contents : NULL,
		.stream = type == TT_RECORD_UNPACK ? TT_STREAM_PRESENT : bins->stream,
		.work = count + 2 * slots,
		.done = commit_done,
	};
	if (count > 0) {
		if (tt_segments_spare(store) <= 0 ||
		    tt_is_paused(&store->pauses, TT_WORK_PACKING) ||
		    !tt_journal_has_room(store, &record->commit)) {
			return false;
		}
		for (uint32_t i = 0; i < count; i++) {
			crcs[i] = tt_crc(pages[i], store->super.geometry.page_size);
		}
		tt_journal_append(store, &record->commit);
		record->pending = true;
		record->pauses = &store->pauses;
		tt_pause(record->pauses, TT_PAUSE_PACKS_IN_FLIGHT);
		bins->pages_written += count;
		bins->slots_written += slots;
	}
	record->sent = true;
	return true;
}

bool
tt_bins_write(struct tt_bins *bins, struct tt_store *store)
{
	if (!send_record(bins, store, &bins->packs, TT_RECORD_PACK) ||
	    !send_record(bins, store, &bins->raws, TT_RECORD_UNPACK) || tt_bins_in_flight(bins)) {
		return false;
	}
	tt_bins_clear(bins);
	return true;
}

void
tt_bins_clear(struct tt_bins *bins)
{
	assert(!tt_bins_in_flight(bins));
	bins->count = bins->member_count = 0;
	bins->packs.sent = bins->raws.sent = false;
}
