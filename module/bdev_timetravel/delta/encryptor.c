/* SPDX-License-Identifier: BSD-3-Clause */

#include "delta/packer.h"

/* The repacker's rest and the scrubbing need the remainder of the deadline. */
#define DEADLINE_SHARE 3U

static uint64_t
unsealed_past(const struct tt_volume *volume)
{
	const struct tt_batch *batch;
	uint64_t versions = 0;

	TAILQ_FOREACH(batch, &volume->batches, link) {
		versions += batch->is_guesswork || batch->bulk != NULL ? batch->unsealed :
									 batch->displaced;
	}
	return versions;
}

void
tt_encryptor_poll(struct tt_packer *packer)
{
	struct tt_history *history = packer->history;
	struct tt_volume *volume;

	packer->encryptor.unpacked_by =
		history->tallies[TT_ALIAS_ROWS] > 0 ?
			UINT64_MAX :
			spdk_min(packer->encryptor.unpacked_by, history->store.journal.committed);
	if (!tt_store_encrypts(&history->store) || history->now < packer->encryptor.next_seal) {
		return;
	}
	packer->encryptor.next_seal =
		history->now +
		packer->space->policy.values[TT_SANITIZE_DEADLINE_SEC] * TT_SEC / DEADLINE_SHARE;
	TAILQ_FOREACH(volume, &history->volumes, link) {
		volume->wants_seal |= unsealed_past(volume) > 0;
	}
}

/* Any content that is neither live, a part of the index nor a pack is a raw page of the past. */
static uint64_t
sealed_plain_pages(const struct tt_packer *packer)
{
	const struct tt_history *history = packer->history;
	const struct tt_staged *staged = &packer->space->records->staged;
	uint64_t others = history->store.contents.live_pages + history->index_pages +
			  history->staged_pages + history->packs;

	for (uint32_t i = 0; i < staged->page_count; i++) {
		others -= staged->pages[i].kind == TT_STAGE_PACKS;
	}
	return tt_sub_or_zero(history->store.contents.pages, others) +
	       tt_sub_or_zero(history->tallies[TT_PACKED_ROWS],
			      history->tallies[TT_ENCRYPTED_ROWS]) +
	       history->tallies[TT_LEGACY_ROWS];
}

uint64_t
tt_plain_past_pages(const struct tt_packer *packer)
{
	uint64_t pages = sealed_plain_pages(packer);
	const struct tt_volume *volume;

	TAILQ_FOREACH(volume, &packer->history->volumes, link) {
		pages += unsealed_past(volume);
	}
	return pages;
}

bool
tt_encryptor_is_due(const struct tt_packer *packer)
{
	return tt_store_encrypts(&packer->history->store) && sealed_plain_pages(packer) > 0;
}

bool
tt_encryptor_may_find(const struct tt_packer *packer, const struct tt_table *table,
		      const struct tt_group *group)
{
	bool has_plain_rows = group != NULL ?
				      group->tallies[TT_RAW_ROWS] + group->tallies[TT_PACKED_ROWS] >
					      group->tallies[TT_ENCRYPTED_ROWS] :
				      table->tallies[TT_RAW_ROWS] + table->tallies[TT_PACKED_ROWS] >
					      table->tallies[TT_ENCRYPTED_ROWS];

	return has_plain_rows && table->serial <= packer->encryptor.last_layer &&
	       tt_encryptor_is_due(packer);
}

bool
tt_row_is_replicas_present(const struct tt_volume *volume, const struct tt_row *row)
{
	uint64_t seq = volume->replica.last.point.seq;

	return volume->replica.is_replica && row->seq <= seq && seq < row->end;
}

/* A fill or an alias may be about to make it live again. */
static bool
may_be_present(const struct tt_volume *volume, const struct tt_row *row)
{
	return tt_row_is_lent(volume, row, false) || tt_row_is_replicas_present(volume, row);
}

static bool
may_grow(const struct tt_space *space, const struct tt_volume *owner)
{
	return tt_capacity_space_excess(space, owner) <= tt_capacity_headroom(space, owner) / 2;
}

/*
 * Each row that shares a content gets a ciphertext of its own. That takes room as a guest's write
 * does, but must leave some for guests. A quota has already counted all but the volume's repeats.
 */
static bool
has_room_for(const struct tt_packer *packer, const struct tt_row *row)
{
	const struct tt_contents *contents = &packer->history->store.contents;
	const struct tt_volume *volume = packer->recode.edit->volume;

	return packer->may_repack && (tt_row_form(row) != TT_RAW ||
				      tt_content_count(contents, row->content, TT_HOLDERS) == 1 ||
				      (may_grow(packer->space, NULL) &&
				       (volume->repeats == 0 || may_grow(packer->space, volume))));
}

/* What is not needed is about to expire, unless a delta keeps it. */
int
tt_encryptor_choose(struct tt_packer *packer, struct tt_row *row)
{
	struct tt_recode *recode = &packer->recode;
	const struct tt_volume *volume = recode->edit->volume;
	bool is_raw = tt_row_form(row) == TT_RAW;

	if (!recode->jobs.encrypts || recode->rewriter->kind != TT_TABLE_LAYER ||
	    (row->flags & TT_ROW_ENCRYPTED) || (!is_raw && tt_row_form(row) != TT_PACKED) ||
	    (is_raw && tt_content_count(&packer->history->store.contents, row->content,
					TT_LIVE_HOLDERS) > 0) ||
	    ((row->flags & TT_ROW_ORPHAN) == 0 && !tt_row_is_needed(volume, row)) ||
	    may_be_present(volume, row) || !has_room_for(packer, row)) {
		return 0;
	}
	if (is_raw && !packer->space->policy.values[TT_DELTA]) {
		tt_jobs_add(&recode->jobs,
			    (struct tt_job){.row = row, .stays_whole = true, .is_owed = true});
		return 0;
	}
	return tt_recode_pack(recode, row, true);
}
