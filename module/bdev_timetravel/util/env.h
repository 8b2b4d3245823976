/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * All that the engine knows of the world: asynchronous media, two clocks and a log. The target and
 * the simulator each supply these, so the same engine code runs in both.
 */

#ifndef TT_UTIL_ENV_H
#define TT_UTIL_ENV_H

#include "spdk/stdinc.h"
#include "spdk/log.h"
#include "spdk/queue.h"
#include "spdk/util.h"

#define TT_KIB UINT64_C(1024)
#define TT_MIB (1024 * TT_KIB)
#define TT_MSEC UINT64_C(1000)
#define TT_SEC (1000 * TT_MSEC)

#define TT_HOST_SIZE 64
#define TT_MESSAGE_SIZE 768
#define TT_NO_BUFFERS "the target is out of I/O memory. Start it with a larger -s"

enum tt_media_op {
	TT_MEDIA_READ,
	TT_MEDIA_WRITE,
	TT_MEDIA_FLUSH,
	/* Overwrites expired data with zeros. Raw flash has a command of its own for that. */
	TT_MEDIA_SCRUB,
	/* It has no buffer. */
	TT_MEDIA_UNMAP,
};

struct tt_media_io {
	enum tt_media_op op;
	int iovcnt;
	struct iovec *iov;
	uint64_t offset;
	uint64_t length;
	void (*done)(struct tt_media_io *io, int status);
	void *ctx;

	/* For the media's own use while it has the request. */
	STAILQ_ENTRY(tt_media_io) link;
};

/* Adds a buffer to a request, whose vector must have room for one more. */
static inline void
tt_media_io_extend(struct tt_media_io *io, void *buffer, size_t size)
{
	struct iovec *end = io->iov + io->iovcnt;

	if (io->iovcnt > 0 && (uint8_t *)end[-1].iov_base + end[-1].iov_len == buffer) {
		end[-1].iov_len += size;
	} else {
		*end = (struct iovec){.iov_base = buffer, .iov_len = size};
		io->iovcnt++;
	}
	io->length += size;
}

/* One thread's handle on the base. */
struct tt_media {
	/*
	 * Always accepts. Calls done() later on the same thread, never from inside submit(). Off
	 * the owner thread, -EAGAIN says that this thread cannot do it now.
	 */
	void (*submit)(struct tt_media *media, struct tt_media_io *io);
	uint64_t size;
	/* Of buffers, a power of two. */
	uint32_t alignment;
	/*
	 * How many pages of guests' writes go to one channel before the next has its turn. With 0,
	 * a request is not split between channels.
	 */
	uint32_t stripe_pages;
	/* How many scrubs a channel can take at once without holding guests up. 0 if unknown. */
	uint32_t scrub_depth;
	/* The share of the segments that cleaning is to keep free, if that is more than usual. */
	uint32_t free_percent;
	/* It cannot overwrite a part of a scrub unit, and erases an empty segment, as raw flash
	 * does. */
	bool scrubs_whole_units;
	bool can_unmap;
	/* The bytes that it unmaps or scrubs together, or 0. */
	uint32_t scrub_unit;
};

struct tt_env {
	/* The owner thread's media. */
	struct tt_media *media;
	/* Both in microseconds. Only the wall clock may step. */
	uint64_t (*monotonic_clock)(struct tt_env *env);
	int64_t (*wall_clock)(struct tt_env *env);
	/* Zeroed memory that the media can transfer. These three may be called on any thread. */
	void *(*alloc_buffer)(struct tt_env *env, size_t size);
	void (*free_buffer)(struct tt_env *env, void *buffer);
	void (*log)(struct tt_env *env, enum spdk_log_level level, const char *message);

	/* Tells whoever listens of an alert. It may be NULL. */
	void (*notify)(struct tt_env *env, const char *text);

	/*
	 * Copies the key of that name, and returns its length; or -ENOKEY if there is none, or
	 * another errno. It may be NULL. The second is needed only to encrypt, and cannot fail.
	 */
	int (*read_key)(struct tt_env *env, const char *name, void *buffer, size_t size);
	void (*random_bytes)(struct tt_env *env, void *buffer, size_t size);

	char host[TT_HOST_SIZE];
	uint64_t host_memory;
	/*
	 * How many random memory accesses each background job may make in one poll. Work is
	 * counted, not timed, so that a simulation repeats exactly.
	 */
	uint32_t slice;
	/* For tests. Unless 0, these make the index's blocks, batches and cache tiny, a
	 * stream's chunks, and deduplication's table. */
	struct tt_index_limits {
		uint32_t block_rows;
		uint32_t group_blocks;
		uint32_t batch_rows;
		uint32_t listed_pages;
		uint32_t chunk_pages;
		uint32_t originals;
		uint64_t cache_bytes;
	} limits;
	/* Unknown to guests, so that they cannot steer the index into its worst case. */
	uint64_t salt;
};

/* A failure in words for the operator. */
struct tt_error {
	int code;
	char message[TT_MESSAGE_SIZE];
};

/* Fills in the error, and returns its code. */
int tt_fail(struct tt_error *error, int code, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

void tt_log(struct tt_env *env, enum spdk_log_level level, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Zeroed at first. Any thread may use it. */
struct tt_log_limit {
	uint64_t minute;
	uint64_t lines;
};

/* For an error that a failing base can cause thousands of times: logs a few in each minute. */
void tt_log_sparingly(struct tt_env *env, struct tt_log_limit *limit, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Returns what was allocated. If that is NULL, it says why and ends the process. */
void *tt_or_abort(void *memory);
/*
 * Zeroed memory for the index, which the memory budget has already admitted. A change that is on
 * the base cannot be refused any more, so running out ends the process; the next load replays it.
 */
void *tt_must_alloc(size_t size);

/* The same for a large array that stays mostly untouched. Free it with munmap(). */
void *tt_must_map(size_t size);

/* The same for an array of `count` elements: makes room for one more. */
void *tt_must_grow(void *array, size_t count, size_t size);

/* About what the C library adds to each allocation. */
#define TT_ALLOCATION_OVERHEAD 16U
/*
 * The cache of blocks and the recent changes trade memory all the time. Both take it in pieces of
 * this size, so that the hole that one leaves in the heap fits the other.
 */
#define TT_HEAP_PIECE 4320U

#define TT_PRINTABLE_SIZE 96U

/* A user's text, made fit for a message or a log: shortened, and without control characters. */
const char *tt_printable(char shown[TT_PRINTABLE_SIZE], const char *text);

static inline uint64_t
tt_sub_or_zero(uint64_t a, uint64_t b)
{
	return a > b ? a - b : 0;
}

#endif
