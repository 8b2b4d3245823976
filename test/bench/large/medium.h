/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A base that is far larger than the disk under it. A guest's page is a fixed pattern with a serial
 * number, so the medium keeps only the number, and makes the page up when it is read. It keeps any
 * other page in a file, until it is told that nobody will read it again.
 *
 * All its tables are mapped files, so that the process's anonymous memory is the engine's.
 */

#ifndef BENCH_LARGE_MEDIUM_H
#define BENCH_LARGE_MEDIUM_H

#include "util/env.h"

#define TT_LARGE_PAGE 4096U
#define TT_MAX_SERIAL (UINT32_MAX / 2)
/* In microseconds, and bytes a microsecond: about an NVMe drive's. */
#define TT_MEDIUM_LATENCY 100U
#define TT_MEDIUM_SPEED 2000U
#define TT_MEDIUM_QUEUE 16384U

struct tt_medium_counts {
	uint64_t reads;
	uint64_t read_bytes;
	uint64_t written_bytes;
};

struct tt_medium {
	struct tt_media media;
	const uint64_t *now;
	struct tt_medium_counts counts;

	/* For each page: 0 if it is blank, a serial number, or TT_MAX_SERIAL + 1 + its slot. */
	uint32_t *pages;
	int slot_file;
	struct tt_slot_use {
		/* Or the next free slot. */
		uint32_t page;
		enum {
			TT_SLOT_FREE,
			TT_SLOT_USED,
			TT_SLOT_UNNEEDED
		} state;
	} * slots;
	uint32_t slot_count;
	uint32_t free_slot;
	uint64_t slots_written;

	/* Requests end in order. Those before `transferred` only await their done(). */
	struct {
		struct tt_media_io *io;
		uint64_t due;
	} queue[TT_MEDIUM_QUEUE];
	uint64_t first, transferred, end;
	/* In bytes at TT_MEDIUM_SPEED, since the clock's 0. */
	uint64_t busy_until;
};

/* Makes its files in the folder, without names. */
void tt_medium_init(struct tt_medium *medium, const char *folder, uint64_t size,
		    const uint64_t *now);

/* When the next request ends, or UINT64_MAX. */
uint64_t tt_medium_next(const struct tt_medium *medium);
/* These two end the requests that are due. They are apart since only the first is a drive's work.
 */
void tt_medium_transfer(struct tt_medium *medium);
bool tt_medium_complete(struct tt_medium *medium);
/* As a kill does, loses the requests that have not been transferred. */
void tt_medium_drop_requests(struct tt_medium *medium);

/* Blanks each kept page that is unneeded now, was so at the last sweep, and was not written since.
 */
void tt_medium_sweep(struct tt_medium *medium, bool (*is_needed)(void *arg, uint64_t page),
		     void *arg);

void tt_make_payload(void *page, uint32_t serial);
/* 0 if the page is no payload. */
uint32_t tt_payload_serial(const void *page);

/* Ends the program with the message. */
void tt_give_up(const char *format, ...) __attribute__((format(printf, 1, 2), noreturn));

#endif
