/* SPDX-License-Identifier: BSD-3-Clause */

/* Puts a change that is ready into the journal, once the store has room for it. */

#include "io/write.h"

#define MAX_THWARTED_WAIT (10 * TT_SEC)

bool
tt_writer_missed_read(const struct tt_writer *writer, const struct tt_volume *volume,
		      const struct tt_extent *extent)
{
	const struct tt_write *write;

	TAILQ_FOREACH(write, &writer->claims, claim_link) {
		const struct tt_extent *changed = &write->extent;
		uint64_t end =
			spdk_min(extent->page + extent->count, changed->page + changed->count);

		if (!write->is_in_flight || write->io->volume != volume) {
			continue;
		}
		for (uint64_t page = spdk_max(extent->page, changed->page); page < end; page++) {
			if (!tt_guard_bit(write->guards, page - changed->page)) {
				return true;
			}
		}
	}
	return false;
}

static void
set_in_flight(struct tt_write *write, bool is_in_flight)
{
	write->is_in_flight = is_in_flight;
	tt_in_flight_count(&write->path->writes_in_flight, write->io->volume->id, &write->extent,
			   is_in_flight ? 1 : -1);
}

static void
commit_done(struct tt_commit *commit, int status)
{
	struct tt_write *write = SPDK_CONTAINEROF(commit, struct tt_write, commit);
	struct tt_capacity *capacity = &write->path->space->capacity;

	set_in_flight(write, false);
	capacity->pending_pages -= commit->page_count;
	capacity->pending_versions -= commit->work;
	tt_quota_count_in_journal(write->path->space, write->io->volume,
				  -(int64_t)commit->page_count);
	write->status = status;
	tt_write_end_step(write);
}

static void
announce(const struct tt_write *write, uint64_t with_data)
{
	const struct tt_history *history = write->history;
	const struct tt_io *io = write->io;
	struct tt_guest_change change = {
		.volume = io->volume,
		.seq = io->seq,
		.offset = write->offset,
		.length = write->length,
		.overwritten = spdk_min(with_data << history->page_shift, write->length),
		.is_trim = io->type == TT_IO_ZERO,
		.bytes = io->type == TT_IO_WRITE ?
				 (uint8_t *)write->pages[0] + write->offset % history->page_size :
				 NULL,
	};

	write->path->on_change(write->path, &change);
}

static int
encode(struct tt_write *write, struct tt_encoder *out, bool any_was_read)
{
	if (write->type != TT_RECORD_WRITE) {
		return tt_write_encode_versions(write, out);
	}
	tt_encode_write(out, write->io->volume, write->extent.page);
	if (any_was_read) {
		tt_put_bytes(out, write->guards, SPDK_CEIL_DIV(write->extent.count, 8));
	}
	return 0;
}

/* -EAGAIN if the journal has no room. Otherwise it fails as a cursor does. */
static int
append(struct tt_write *write)
{
	struct tt_history *history = write->history;
	struct tt_commit *commit = &write->commit;
	uint8_t body[TT_MAX_CHANGE_BODY];
	struct tt_encoder out = tt_encoder(body, sizeof(body));
	struct tt_read_summary reads;
	int rc;

	set_in_flight(write, true);
	reads = tt_read_bits_get(write->io->volume, &write->extent, write->guards);
	rc = encode(write, &out, reads.any_was_read);
	tt_commit_set_body(commit, body, &out);
	if (rc == 0 && commit->recounts &&
	    tt_is_paused(&history->store.pauses, TT_WORK_RECOUNTING)) {
		rc = -EINPROGRESS;
	}
	if (rc != 0 || !tt_record_try_append(history, commit)) {
		set_in_flight(write, false);
		return rc != 0 ? rc : -EAGAIN;
	}
	write->io->seq = history->next_seq - 1;
	if (commit->recounts) {
		write->io->volume->last_copy = write->io->seq;
	}
	announce(write, write->io->type == TT_IO_ZERO ? write->changing_count : reads.with_data);
	write->path->writer.host_pages += commit->page_count;
	write->path->space->capacity.pending_pages += commit->page_count;
	write->path->space->capacity.pending_versions += commit->work;
	tt_quota_count_in_journal(write->path->space, write->io->volume, commit->page_count);
	tt_cleaner_charge(&history->store.cleaner, commit->page_count);
	return 0;
}

/* Damage is not fullness, so nothing is given up for it. But a write must not wait for ever. */
static bool
is_hopeless(struct tt_io_path *path)
{
	struct tt_history *history = path->history;
	struct tt_writer *writer = &path->writer;

	if (!tt_cleaner_is_thwarted(&history->store)) {
		return false;
	}
	if (writer->thwarted_since == 0) {
		writer->thwarted_since = history->now;
		writer->told_of_thwarting = false;
	}
	if (history->now - writer->thwarted_since < MAX_THWARTED_WAIT) {
		return false;
	}
	if (!writer->told_of_thwarting) {
		writer->told_of_thwarting = true;
		tt_log(history->store.env, SPDK_LOG_ERROR,
		       "writes fail, because no segment is left that can be read whole. Check the device. Then grow the base, or trim the ranges that tt_verify_start finds");
	}
	return true;
}

bool
tt_write_admit(struct tt_write *write)
{
	struct tt_writer *writer = &write->path->writer;
	enum tt_verdict verdict = TT_FAIL;
	int rc;

	write->commit = (struct tt_commit){
		.type = write->type,
		.page_count = write->type == TT_RECORD_WRITE ? write->extent.count :
							       tt_extent_edge_count(&write->extent),
		.pages = write->pages,
		.crcs = write->io->crcs,
		.stream = TT_STREAM_GUEST,
		.work = write->type == TT_RECORD_WRITE ? write->extent.count :
							 write->changing_count,
		.done = commit_done,
	};
	if (!write->history->store.failed) {
		verdict = tt_capacity_admit(write->path->space, write->io->volume,
					    write->commit.page_count, write->io->type == TT_IO_ZERO,
					    write->io->asked_at);
	}
	rc = verdict == TT_ADMIT  ? append(write) :
	     verdict == TT_WAIT	  ? -EAGAIN :
	     verdict == TT_REFUSE ? -ENOSPC :
				    -EIO;
	if (rc == -EAGAIN && !is_hopeless(write->path)) {
		return false;
	}
	if (rc != -EAGAIN && write->commit.page_count > 0) {
		writer->thwarted_since = 0;
	}
	TAILQ_REMOVE(&writer->ready, write, link);
	if (rc == -EINPROGRESS) {
		TAILQ_INSERT_TAIL(&writer->needing_index, write, link);
	} else if (rc != 0) {
		tt_write_fail(write, rc == -ENOSPC ? rc : -EIO);
	}
	return true;
}
