/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A simulated base with a volatile cache. It is as unkind as the block interface allows: requests
 * end in any order, touch their buffers at the last moment, may fail half done, and until a flush
 * covers them a power cut keeps any of their sectors, in any order.
 */

#ifndef TT_SIM_DISK_H
#define TT_SIM_DISK_H

#include "util/random.h"

#define TT_SIM_SECTOR 512U
#define TT_SIM_CHANNELS 64U

/* Flash: a channel does one thing at a time. Times are microseconds, for each 4 KiB. */
struct tt_sim_timing {
	uint32_t channels;
	uint64_t stripe;
	uint32_t read;
	uint32_t program;
	uint32_t flush;
	/* The most that a request is delayed on top, which reorders them. */
	uint32_t jitter;
};

/* One request in so many fails; 0 for none. */
struct tt_sim_faults {
	uint32_t read;
	uint32_t write;
	uint32_t flush;
};

/* What a read of a block meets. */
enum tt_sim_flaw {
	TT_SIM_NO_FLAW,
	TT_SIM_WRONG_BYTES,
	TT_SIM_UNREADABLE,
};

struct tt_sim_request;
struct tt_sim_unflushed;

struct tt_sim_disk {
	struct tt_media media;
	struct tt_random *random;
	const uint64_t *now;
	struct tt_sim_timing timing;
	struct tt_sim_faults faults;
	/* Until this time, every read meets this flaw. */
	uint64_t outage_end;
	enum tt_sim_flaw outage;
	/* One for each block. It lasts until the block is written again. */
	uint8_t *flaws;
	/* Report flushes as done, without doing them. */
	bool drops_flushes;
	/* The power fails as the write with this number is submitted; 0 for never. */
	uint64_t cut_at_write;

	/* What reads see, and what a power cut would leave at the least. */
	uint8_t *visible;
	uint8_t *durable;
	/* By when they end. */
	TAILQ_HEAD(tt_sim_requests, tt_sim_request) requests;
	TAILQ_HEAD(, tt_sim_unflushed) unflushed;
	uint64_t busy_until[TT_SIM_CHANNELS];

	uint64_t writes_submitted;
	uint64_t writes_ended;
	uint64_t errors;
	uint64_t last_error_time;
	/* Those of them that were not of reads. */
	uint64_t write_errors;
};

void tt_sim_disk_init(struct tt_sim_disk *disk, uint64_t size, struct tt_random *random,
		      const uint64_t *now);
void tt_sim_disk_fini(struct tt_sim_disk *disk);

/* When the next request ends, or UINT64_MAX. */
uint64_t tt_sim_disk_next(const struct tt_sim_disk *disk);

/* Ends the requests that are due. */
void tt_sim_disk_run(struct tt_sim_disk *disk);
/* Ends all reads now, with the right bytes. */
void tt_sim_disk_finish_reads(struct tt_sim_disk *disk);

static inline bool
tt_sim_disk_is_cut(const struct tt_sim_disk *disk)
{
	return disk->cut_at_write != 0 && disk->writes_submitted >= disk->cut_at_write;
}

/* The process dies: requests in flight may or may not happen, and never end. The cache stays. */
void tt_sim_disk_kill(struct tt_sim_disk *disk);
void tt_sim_disk_cut_power(struct tt_sim_disk *disk);

/* Flips a bit for good. */
void tt_sim_disk_damage(struct tt_sim_disk *disk, uint64_t offset);

/* How many errors a request that starts now has nothing to do with. The cache remembers one
 * briefly. */
static inline uint64_t
tt_sim_disk_old_errors(const struct tt_sim_disk *disk)
{
	return disk->errors -
	       (disk->last_error_time != 0 && *disk->now - disk->last_error_time <= 250 * TT_MSEC);
}

#endif
