/* SPDX-License-Identifier: BSD-3-Clause */

#include "history/history.h"

void
tt_missing_add(struct tt_missing *missing, uint64_t page, uint64_t count)
{
	uint32_t last = missing->count - 1;

	missing->pages += count;
	if (missing->count > 0 && missing->runs[last].page + missing->runs[last].count == page) {
		missing->runs[last].count += count;
	} else if (missing->count < TT_MAX_MISSING) {
		missing->runs[missing->count].page = page;
		missing->runs[missing->count++].count = count;
	}
}

bool
tt_guard_is_on(const struct tt_history *history)
{
	return history->policy.values[TT_KEEP_HISTORY] &&
	       history->policy.values[TT_GUARD_RETENTION_SEC] > 0;
}

uint32_t
tt_guard_encode(struct tt_encoder *out, const struct tt_volume *volume,
		const struct tt_extent *extent, uint8_t *bits)
{
	uint32_t with_data = 0;
	bool any = false;

	memset(bits, 0, SPDK_CEIL_DIV(extent->count, 8));
	for (uint64_t i = 0; i < extent->count; i++) {
		const struct tt_page *head = tt_table_find(&volume->pages, extent->page + i);
		/* A page of zeros counts too: an earlier write in flight may be about to fill it.
		 */
		bool was_read = head != NULL &&
				__atomic_load_n(&head->newest, __ATOMIC_RELAXED) & TT_PAGE_WAS_READ;

		bits[i / 8] |= was_read << i % 8;
		any |= was_read;
		if (head != NULL && head->content != TT_ZERO_CONTENT) {
			tt_versions_prefetch_newest(volume->history, head);
			with_data++;
		}
	}
	if (any && tt_guard_is_on(volume->history)) {
		tt_put_bytes(out, bits, SPDK_CEIL_DIV(extent->count, 8));
	}
	return with_data;
}

const uint8_t *
tt_guard_decode(struct tt_decoder *in, uint64_t pages)
{
	const uint8_t *bits = in->next;

	if (tt_decoder_left(in) != SPDK_CEIL_DIV(pages, 8)) {
		return NULL;
	}
	in->next = in->end;
	return bits;
}

/* The store time up to which it has kept versions for long enough. False if there is none yet. */
static bool
overdue_time(const struct tt_history *history, uint64_t *time)
{
	uint64_t keep = history->policy.values[TT_GUARD_RETENTION_SEC] * TT_SEC;
	uint64_t most = history->policy.values[TT_MAX_RETENTION_SEC] * TT_SEC;
	bool any = most != 0 && tt_clock_ago(&history->clock, history->now, most, time);

	if (keep <= history->now) {
		*time = spdk_max(any ? *time : 0, history->now - keep);
	}
	return any || keep <= history->now;
}

struct tt_point
tt_guard_next_horizon(const struct tt_history *history, struct tt_point window, uint32_t give_up)
{
	struct tt_point sent = history->retention.guard_horizon, point = sent;
	uint64_t time, seq = give_up > 0 ? window.seq : 0;
	const struct tt_volume *volume;

	if (!tt_guard_is_on(history)) {
		return window;
	}
	if (overdue_time(history, &time) && time > sent.time) {
		point = tt_point_guarded(history, TT_MAX_SEQ, time);
	}
	TAILQ_FOREACH(volume, &history->volumes, link) {
		seq = tt_changes_seq_after_pages(&volume->guards, sent.seq, give_up, seq);
	}
	if (seq > spdk_max(point.seq, sent.seq)) {
		point = (struct tt_point){seq, tt_point_guarded(history, seq, TT_MAX_TIME).time};
	}
	if (point.seq >= window.seq) {
		return window;
	}
	return point.seq > sent.seq ? point : sent;
}

bool
tt_guard_keeps_any(const struct tt_history *history)
{
	return history->guard_count > 0;
}

uint64_t
tt_guard_pages(const struct tt_history *history)
{
	const struct tt_volume *volume;
	uint64_t pages = 0;

	TAILQ_FOREACH(volume, &history->volumes, link) {
		pages += tt_changes_pages_from(&volume->guards, volume->guards.first);
	}
	return pages;
}
