/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Writes the volume, and reads it back. It remembers every version of some pages, evenly spread,
 * and ends the program if a read of one gives another.
 */

#ifndef BENCH_LARGE_GUEST_H
#define BENCH_LARGE_GUEST_H

#include "bench/large/machine.h"
#include "util/random.h"

#define TT_GUEST_DEPTH 128U
#define TT_WATCHED_PAGES 2048U
#define TT_WATCHED_VERSIONS 64U

struct tt_guest_write {
	struct tt_io io;
	struct iovec iov;
	struct tt_large_guest *guest;
	/* Of its first page. */
	uint32_t serial;
	uint64_t began;
};

struct tt_watched_page {
	uint32_t count;
	uint64_t seqs[TT_WATCHED_VERSIONS];
	uint32_t serials[TT_WATCHED_VERSIONS];
};

struct tt_large_guest {
	struct tt_machine *machine;
	struct tt_random random;
	uint64_t pages;
	/* Between two watched pages. */
	uint64_t stride;
	uint32_t last_serial;
	/* The caller may zero it. */
	uint64_t longest_write;

	struct tt_guest_write writes[TT_GUEST_DEPTH];
	struct tt_guest_write *idle[TT_GUEST_DEPTH];
	uint32_t idle_count;
	struct tt_watched_page watched[TT_WATCHED_PAGES];
	uint8_t buffers[TT_GUEST_DEPTH][TT_MAX_IO_SIZE];
};

void tt_guest_init(struct tt_large_guest *guest, struct tt_machine *machine, uint64_t pages);

/* These two return once their writes have ended. The first writes each page once, in order. */
void tt_guest_fill(struct tt_large_guest *guest);
/* So many writes of one page, each anywhere in the volume. */
void tt_guest_overwrite(struct tt_large_guest *guest, uint64_t count);

/* After a rollback of the pages before `end`, which took the seq. */
void tt_guest_follow_rollback(struct tt_large_guest *guest, uint64_t end, uint64_t to,
			      uint64_t seq);

uint64_t tt_guest_any_watched(struct tt_large_guest *guest);
/* At a seq, or TT_LIVE. Returns how many reads of the base it took. */
uint64_t tt_guest_read(struct tt_large_guest *guest, uint64_t page, uint64_t at);

#endif
