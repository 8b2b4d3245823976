/* SPDX-License-Identifier: BSD-3-Clause */

/* A guest's change on its way through the writer. Only the writer's own files include this. */

#ifndef TT_IO_WRITE_H
#define TT_IO_WRITE_H

#include "io/path.h"
#include "records/page_records.h"

enum tt_write_stage {
	/* Finds the pages of the next step: all of a write, or a part of a trim or a copy. */
	TT_WRITE_CLAIM,
	TT_WRITE_ORDER,
	TT_WRITE_READ_EDGES,
	TT_WRITE_READ_SOURCE,
	TT_WRITE_MERGE,
	/* Finds the pages that a trim or a copy changes. */
	TT_WRITE_LIST,
};

struct tt_staging_read {
	struct tt_io io;
	struct iovec iov;
	struct tt_write *write;
};

struct tt_write {
	struct tt_io_path *path;
	struct tt_history *history;
	struct tt_io *io;
	/* The record that each step becomes. */
	uint16_t type;
	enum tt_write_stage stage;
	int status;
	/* In the free list, or in one of the queues. */
	TAILQ_ENTRY(tt_write) link;

	/* The bytes of this step, the pages claimed for them, and those of them that change. */
	uint64_t offset;
	uint64_t length;
	struct tt_extent claim;
	struct tt_extent extent;
	TAILQ_ENTRY(tt_write) claim_link;
	struct tt_write *blocker;
	bool blocks_others;

	struct tt_commit commit;
	/* While its record is in flight: a bit for each page that it says was read. */
	bool is_in_flight;
	uint8_t guards[TT_MAX_LISTED_PAGES / 8];
	/* For a trim or a copy: a bit for each page that changes, how many do, and the next to look
	 * at. */
	uint64_t changing[TT_MAX_LISTED_PAGES / 64];
	uint32_t changing_count;
	uint64_t next_page;
	/* What its volume's quota has admitted. */
	uint64_t quota_pages;
	struct tt_flush flush;
	uint8_t *buffer;
	uint32_t reads_left;
	void *pages[TT_MAX_IO_PAGES];
	struct tt_staging_read reads[TT_EDGES];
};

static inline void
tt_write_schedule(struct tt_write *write, enum tt_write_stage stage)
{
	write->stage = stage;
	TAILQ_INSERT_TAIL(&write->path->writer.runnable, write, link);
}

/* Where this step of a copy comes from. */
static inline uint64_t
tt_write_source(const struct tt_write *write)
{
	return write->io->source + (write->offset - write->io->offset);
}

/* Whether it was committed, had nothing to change, or failed. */
void tt_write_end_step(struct tt_write *write);
void tt_write_fail(struct tt_write *write, int status);

/* admission.c. It takes the change from the ready ones, unless that has to wait for room. */
bool tt_write_admit(struct tt_write *write);

/* staging.c, which works in write->buffer. */

/* Each of these schedules the next stage. */
void tt_stage_read_edges(struct tt_write *write);
void tt_stage_read_source(struct tt_write *write);

void tt_stage_merge(struct tt_write *write);

/* listing.c. Both fail as a cursor does. Nothing else changes the step's pages while it has claimed
 * them. */

int tt_write_list_changes(struct tt_write *write);

/* It also waits while its record may not name contents. */
int tt_write_encode_versions(struct tt_write *write, struct tt_encoder *out);

#endif
