/* SPDX-License-Identifier: BSD-3-Clause */

/* What one connection serves. The protocol reaches the volume only through this. */

#ifndef TT_NBD_SOURCE_H
#define TT_NBD_SOURCE_H

#include "util/env.h"

/* Of a job's buffer. A store takes a write of this size atomically. */
#define TT_NBD_BUFFER_SIZE (128 * TT_KIB)
#define TT_NBD_MAX_EXTENTS 8192U
#define TT_NBD_CONTEXT_NAME_SIZE 128U

/* A way to divide the volume into the extents that are marked, and the rest. */
enum tt_nbd_context_kind {
	/* Marks what has data. */
	TT_NBD_ALLOCATION,
	/* Marks what differs from an earlier point. */
	TT_NBD_CHANGES,
};

struct tt_nbd_context {
	enum tt_nbd_context_kind kind;
	char name[TT_NBD_CONTEXT_NAME_SIZE];
	/* The seq of the point in the name. */
	uint64_t since;
};

struct tt_nbd_extent {
	uint32_t length;
	uint32_t is_marked;
};

enum tt_nbd_work {
	/* These three take whole blocks. */
	TT_NBD_READ,
	TT_NBD_WRITE,
	TT_NBD_ZERO,
	/* Covers the writes that any connection has completed. */
	TT_NBD_FLUSH,
	/* Sets the context's `since`. */
	TT_NBD_RESOLVE,
	/* Describes the range, or at least its start, with tt_nbd_map_extend(). */
	TT_NBD_MAP,
};

struct tt_nbd_job {
	enum tt_nbd_work work;
	uint64_t offset;
	uint32_t length;
	/* The data, or a map's extents. */
	void *buffer;

	struct tt_nbd_context *context;
	uint32_t max_extents;
	uint32_t extent_count;
	uint32_t mapped_length;

	struct tt_nbd_source *source;
	bool is_running;
	struct tt_error error;
};

struct tt_nbd_source {
	/* A client may ask for this name, as well as for the default export. */
	const char *name;
	const char *description;
	uint64_t size;
	uint32_t block_size;
	uint32_t page_size;
	bool is_writable;

	/* Ends with tt_nbd_job_end(), at once or later. */
	void (*submit)(struct tt_nbd_job *job);
	/* A job has ended, so the session should be run again soon, though not from here. */
	void (*wake)(struct tt_nbd_source *source);
	/* Of TT_NBD_BUFFER_SIZE bytes, or NULL. */
	void *(*alloc_buffer)(void);
	void (*free_buffer)(void *buffer);

	uint32_t running_jobs;
};

void tt_nbd_job_start(struct tt_nbd_source *source, struct tt_nbd_job *job);
/* After filling in its error, if it failed. */
void tt_nbd_job_end(struct tt_nbd_job *job);

/* Adds the bytes from the map's end up to `end`, as far as they belong to the job and fit. */
void tt_nbd_map_extend(struct tt_nbd_job *job, uint64_t end, bool is_marked);

#endif
