/* SPDX-License-Identifier: BSD-3-Clause */

#include "delta/jobs.h"

#include "delta/encode.h"
#include "store/store.h"

#define LANES_SIZE (256 * TT_KIB)
/* So many bytes are encoded in the time of one random memory access. */
#define ENCODING_SPEED 32U

int
tt_jobs_init(struct tt_jobs *jobs, struct tt_store *store)
{
	size_t page_size = store->super.geometry.page_size;

	jobs->lane_count = spdk_min(LANES_SIZE / page_size, TT_LANES);
	for (uint32_t i = 0; i < jobs->lane_count; i++) {
		struct tt_lane *lane = &jobs->lanes[i];

		lane->pages = store->env->alloc_buffer(store->env, 2 * page_size);
		if (lane->pages == NULL || tt_unpacker_init(&lane->unpacker, store, 2) != 0) {
			return -ENOMEM;
		}
	}
	jobs->scratch = malloc(3 * page_size);
	return jobs->scratch != NULL ? tt_bins_init(&jobs->bins, store) : -ENOMEM;
}

void
tt_jobs_fini(struct tt_jobs *jobs, struct tt_store *store)
{
	for (uint32_t i = 0; i < jobs->lane_count; i++) {
		store->env->free_buffer(store->env, jobs->lanes[i].pages);
		tt_unpacker_fini(&jobs->lanes[i].unpacker, store);
	}
	free(jobs->scratch);
	tt_bins_fini(&jobs->bins, store);
}

static void
lane_done(struct tt_fetch *fetch, int status)
{
	struct tt_lane *lane = SPDK_CONTAINEROF(fetch, struct tt_lane, fetch);

	lane->status = status;
	if (status == 0) {
		tt_costs_note(&fetch->store->costs, TT_COST_READ,
			      tt_store_clock(fetch->store) - lane->start_time, 1);
	}
}

static void
start_read(struct tt_jobs *jobs, struct tt_store *store)
{
	struct tt_lane *lane = &jobs->lanes[jobs->next_read % jobs->lane_count];
	struct tt_job *job = &jobs->list[jobs->next_read++];

	lane->fetch.store = store;
	lane->fetch.done = lane_done;
	lane->fetch.unpacker = &lane->unpacker;
	if (!tt_fetch_add(&lane->fetch, job->content, lane->pages)) {
		lane->status = -ENOENT;
		return;
	}
	if (job->reference != TT_ZERO_CONTENT &&
	    !tt_fetch_add(&lane->fetch, job->reference,
			  lane->pages + store->super.geometry.page_size)) {
		job->reference = TT_ZERO_CONTENT;
	}
	jobs->reads += lane->fetch.page_count + lane->unpacker.step_count;
	lane->status = -EINPROGRESS;
	lane->start_time = store->now;
	tt_fetch_start(&lane->fetch, &store->media);
}

/* False if the bins must be written first. */
static bool
encode(struct tt_jobs *jobs, struct tt_store *store, const struct tt_job *job, const uint8_t *page)
{
	struct tt_contents *contents = &store->contents;
	union tt_refcounts counts = tt_refcounts(contents, job->content);
	uint32_t page_size = store->super.geometry.page_size;
	struct tt_slot slot = {.content = job->content, .reference = job->reference};
	uint64_t start = tt_store_clock(store);
	bool packs;

	if (!tt_is_referenced(counts)) {
		return true;
	}
	if (counts.height == TT_MAX_CHAIN) {
		slot.reference = TT_ZERO_CONTENT;
	}
	packs = !job->unpacks &&
		tt_delta_encode(&slot, page, page + page_size, jobs->scratch, page_size);
	if (!packs && counts.form == TT_PACKED) {
		return tt_bins_add_raw(&jobs->bins, store, job->content, page);
	}
	tt_costs_note(&store->costs, TT_COST_DELTA, tt_store_clock(store) - start, 1);
	jobs->encodings++;
	/* A slot over half a page may find no companion. Either way it is not read again. */
	if (counts.form == TT_RAW && (!packs || slot.size > page_size / 2)) {
		counts.form = TT_LEFT_RAW;
		tt_content_set_refcounts(contents, job->content, counts);
	}
	if (!packs) {
		return true;
	}
	/* Now, as the reference's own turn may come before this is applied. */
	if (slot.reference != TT_ZERO_CONTENT) {
		tt_content_raise(contents, slot.reference, counts.height + 1U);
	}
	slot.crc = tt_crc(page, page_size);
	return tt_bins_add_slot(&jobs->bins, store, &slot, counts.form == TT_PACKED);
}

static bool
encode_some(struct tt_jobs *jobs, struct tt_store *store)
{
	uint32_t work = 0;

	while (!jobs->writing && jobs->next_encoded < jobs->next_read && work < store->env->slice) {
		const struct tt_lane *lane = &jobs->lanes[jobs->next_encoded % jobs->lane_count];

		if (lane->status == -EINPROGRESS) {
			break;
		}
		work += store->super.geometry.page_size / ENCODING_SPEED;
		/* What cannot be read stays as it is. */
		jobs->unreadable += lane->status == -EIO;
		if (lane->status != 0 ||
		    encode(jobs, store, &jobs->list[jobs->next_encoded], lane->pages)) {
			jobs->writing = ++jobs->next_encoded == jobs->count;
		} else {
			jobs->writing = true;
		}
	}
	return work > 0;
}

bool
tt_jobs_poll(struct tt_jobs *jobs, struct tt_store *store)
{
	bool progress = encode_some(jobs, store);

	while (jobs->next_read < spdk_min(jobs->count, jobs->next_encoded + jobs->lane_count)) {
		start_read(jobs, store);
		progress = true;
	}
	if (jobs->writing && tt_bins_write(&jobs->bins, store)) {
		jobs->writing = false;
		if (jobs->next_encoded == jobs->count) {
			tt_jobs_drop(jobs);
		}
		progress = true;
	}
	return progress;
}

bool
tt_jobs_drop(struct tt_jobs *jobs)
{
	for (uint32_t i = 0; i < jobs->lane_count; i++) {
		if (jobs->lanes[i].status == -EINPROGRESS) {
			return false;
		}
	}
	if (tt_bins_in_flight(&jobs->bins)) {
		return false;
	}
	tt_bins_clear(&jobs->bins);
	jobs->count = jobs->next_read = jobs->next_encoded = 0;
	jobs->writing = false;
	return true;
}
