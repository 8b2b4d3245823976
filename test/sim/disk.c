/* SPDX-License-Identifier: BSD-3-Clause */

#include "sim/disk.h"

#include "store/geometry.h"

/* One request in this many takes far longer than the rest. */
#define STRAGGLER_ODDS 50U
#define STRAGGLER_FACTOR 30U

struct tt_sim_request {
	struct tt_media_io *io;
	uint64_t due;
	/* A flush covers only the writes that had ended when it was submitted. */
	uint64_t writes_ended;
	TAILQ_ENTRY(tt_sim_request) link;
};

struct tt_sim_unflushed {
	uint64_t number;
	uint64_t offset;
	uint64_t length;
	TAILQ_ENTRY(tt_sim_unflushed) link;
	uint8_t data[];
};

static bool
is_write(const struct tt_media_io *io)
{
	return io->op != TT_MEDIA_READ && io->op != TT_MEDIA_FLUSH;
}

static uint64_t
due_time(struct tt_sim_disk *disk, const struct tt_media_io *io)
{
	const struct tt_sim_timing *timing = &disk->timing;
	uint64_t *busy_until = &disk->busy_until[io->offset / timing->stripe % timing->channels];
	uint64_t jitter = tt_random_below(disk->random, timing->jitter + 1);

	if (tt_one_in(disk->random, STRAGGLER_ODDS)) {
		jitter *= STRAGGLER_FACTOR;
	}
	if (io->op == TT_MEDIA_FLUSH) {
		return *disk->now + timing->flush + jitter;
	}
	*busy_until = spdk_max(*busy_until, *disk->now) +
		      io->length / TT_BLOCK_SIZE *
			      (io->op == TT_MEDIA_READ ? timing->read : timing->program);
	return *busy_until + jitter;
}

static void
submit(struct tt_media *media, struct tt_media_io *io)
{
	struct tt_sim_disk *disk = SPDK_CONTAINEROF(media, struct tt_sim_disk, media);
	struct tt_sim_request *request, *earlier;

	assert(io->offset % TT_BLOCK_SIZE == 0 && io->length % TT_BLOCK_SIZE == 0);
	assert(io->offset + io->length <= media->size);
	assert(io->op == TT_MEDIA_FLUSH || io->length > 0);
	if (tt_sim_disk_is_cut(disk) && io->op != TT_MEDIA_READ) {
		return;
	}
	disk->writes_submitted += is_write(io);
	request = tt_must_alloc(sizeof(*request));
	request->io = io;
	request->due = due_time(disk, io);
	request->writes_ended = disk->writes_ended;
	TAILQ_FOREACH_REVERSE(earlier, &disk->requests, tt_sim_requests, link) {
		if (earlier->due <= request->due) {
			TAILQ_INSERT_AFTER(&disk->requests, earlier, request, link);
			return;
		}
	}
	TAILQ_INSERT_HEAD(&disk->requests, request, link);
}

void
tt_sim_disk_init(struct tt_sim_disk *disk, uint64_t size, struct tt_random *random,
		 const uint64_t *now)
{
	*disk = (struct tt_sim_disk){
		.media = {.submit = submit, .size = size, .alignment = 8},
		.random = random,
		.now = now,
		.timing = {.channels = 8,
			   .stripe = 65536,
			   .read = 2,
			   .program = 5,
			   .flush = 200,
			   .jitter = 100},
		.visible = tt_must_alloc(size),
		.durable = tt_must_alloc(size),
		.flaws = tt_must_alloc(size / TT_BLOCK_SIZE),
	};
	TAILQ_INIT(&disk->requests);
	TAILQ_INIT(&disk->unflushed);
}

/* Copies all, none or some of the sectors. */
static void
copy_perhaps(struct tt_sim_disk *disk, uint8_t *to, const uint8_t *from, uint64_t length)
{
	uint64_t fate = tt_random_below(disk->random, 4);

	for (uint64_t at = 0; at < length; at += TT_SIM_SECTOR) {
		if (fate >= 2 || (fate == 1 && !tt_one_in(disk->random, 3))) {
			memcpy(to + at, from + at, TT_SIM_SECTOR);
		}
	}
}

static void
land_write(struct tt_sim_disk *disk, const struct tt_media_io *io, bool whole)
{
	struct tt_sim_unflushed *write = tt_must_alloc(sizeof(*write) + io->length);
	uint8_t *target = disk->visible + io->offset;

	write->number = disk->writes_ended++;
	write->offset = io->offset;
	write->length = io->length;
	if (io->op != TT_MEDIA_UNMAP) {
		spdk_copy_iovs_to_buf(write->data, io->length, io->iov, io->iovcnt);
	}
	/* Recovery refuses a store whose last writes cannot be read, so even a torn one mends a
	 * flaw. */
	memset(&disk->flaws[io->offset / TT_BLOCK_SIZE], TT_SIM_NO_FLAW,
	       io->length / TT_BLOCK_SIZE);
	if (whole) {
		memcpy(target, write->data, io->length);
	} else {
		copy_perhaps(disk, target, write->data, io->length);
		memcpy(write->data, target, io->length);
	}
	TAILQ_INSERT_TAIL(&disk->unflushed, write, link);
}

static void
flush_before(struct tt_sim_disk *disk, uint64_t number)
{
	struct tt_sim_unflushed *write;

	while ((write = TAILQ_FIRST(&disk->unflushed)) != NULL && write->number < number) {
		memcpy(disk->durable + write->offset, write->data, write->length);
		TAILQ_REMOVE(&disk->unflushed, write, link);
		free(write);
	}
}

static void
spoil_byte(const struct tt_media_io *io, uint64_t at)
{
	const struct iovec *iov = io->iov;

	for (; at >= iov->iov_len; iov++) {
		at -= iov->iov_len;
	}
	((uint8_t *)iov->iov_base)[at] ^= 1;
}

static int
carry_out_read(struct tt_sim_disk *disk, const struct tt_media_io *io)
{
	enum tt_sim_flaw worst =
		tt_one_in(disk->random, disk->faults.read) ? TT_SIM_UNREADABLE : TT_SIM_NO_FLAW;

	spdk_copy_buf_to_iovs(io->iov, io->iovcnt, disk->visible + io->offset, io->length);
	for (uint64_t at = 0; at < io->length; at += TT_BLOCK_SIZE) {
		enum tt_sim_flaw flaw = *disk->now < disk->outage_end ?
						disk->outage :
						disk->flaws[(io->offset + at) / TT_BLOCK_SIZE];

		if (flaw == TT_SIM_WRONG_BYTES) {
			spoil_byte(io, at + TT_SIM_SECTOR / 2);
		}
		worst = spdk_max(worst, flaw);
	}
	disk->errors += worst != TT_SIM_NO_FLAW;
	disk->last_error_time = worst != TT_SIM_NO_FLAW ? *disk->now : disk->last_error_time;
	if (worst == TT_SIM_UNREADABLE) {
		spdk_copy_buf_to_iovs(io->iov, io->iovcnt, disk->visible, io->length);
		return -EIO;
	}
	return 0;
}

static int
carry_out(struct tt_sim_disk *disk, const struct tt_sim_request *request)
{
	const struct tt_media_io *io = request->io;
	bool fails;

	if (io->op == TT_MEDIA_READ) {
		return carry_out_read(disk, io);
	}
	if (is_write(io)) {
		fails = tt_one_in(disk->random, disk->faults.write);
		land_write(disk, io, !fails);
	} else {
		fails = tt_one_in(disk->random, disk->faults.flush);
		if (!fails && !disk->drops_flushes) {
			flush_before(disk, request->writes_ended);
		}
	}
	disk->errors += fails;
	disk->write_errors += fails;
	return fails ? -EIO : 0;
}

uint64_t
tt_sim_disk_next(const struct tt_sim_disk *disk)
{
	return TAILQ_EMPTY(&disk->requests) ? UINT64_MAX : TAILQ_FIRST(&disk->requests)->due;
}

void
tt_sim_disk_run(struct tt_sim_disk *disk)
{
	while (tt_sim_disk_next(disk) <= *disk->now && !tt_sim_disk_is_cut(disk)) {
		struct tt_sim_request *request = TAILQ_FIRST(&disk->requests);
		struct tt_media_io *io = request->io;
		int status = carry_out(disk, request);

		TAILQ_REMOVE(&disk->requests, request, link);
		free(request);
		io->done(io, status);
	}
}

void
tt_sim_disk_finish_reads(struct tt_sim_disk *disk)
{
	struct tt_sim_request *request = TAILQ_FIRST(&disk->requests);

	while (request != NULL) {
		struct tt_media_io *io = request->io;

		if (io->op != TT_MEDIA_READ) {
			request = TAILQ_NEXT(request, link);
			continue;
		}
		TAILQ_REMOVE(&disk->requests, request, link);
		free(request);
		spdk_copy_buf_to_iovs(io->iov, io->iovcnt, disk->visible + io->offset, io->length);
		io->done(io, 0);
		request = TAILQ_FIRST(&disk->requests);
	}
}

void
tt_sim_disk_kill(struct tt_sim_disk *disk)
{
	struct tt_sim_request *request;

	while ((request = TAILQ_FIRST(&disk->requests)) != NULL) {
		if (is_write(request->io)) {
			land_write(disk, request->io, false);
		}
		TAILQ_REMOVE(&disk->requests, request, link);
		free(request);
	}
	disk->cut_at_write = 0;
}

void
tt_sim_disk_cut_power(struct tt_sim_disk *disk)
{
	struct tt_sim_unflushed *write, **writes = NULL;
	size_t count = 0;

	tt_sim_disk_kill(disk);
	TAILQ_FOREACH(write, &disk->unflushed, link) {
		size_t place = tt_random_below(disk->random, count + 1);

		writes = tt_must_grow(writes, count, sizeof(struct tt_sim_unflushed *));
		writes[count] = write;
		writes[count++] = writes[place];
		writes[place] = write;
	}
	for (size_t i = 0; i < count; i++) {
		write = writes[i];
		copy_perhaps(disk, disk->durable + write->offset, write->data, write->length);
		memcpy(disk->visible + write->offset, disk->durable + write->offset, write->length);
		free(write);
	}
	TAILQ_INIT(&disk->unflushed);
	free(writes);
}

void
tt_sim_disk_damage(struct tt_sim_disk *disk, uint64_t offset)
{
	flush_before(disk, UINT64_MAX);
	disk->durable[offset] = disk->visible[offset] ^= 1;
}

void
tt_sim_disk_fini(struct tt_sim_disk *disk)
{
	assert(TAILQ_EMPTY(&disk->requests));
	flush_before(disk, UINT64_MAX);
	free(disk->visible);
	free(disk->durable);
	free(disk->flaws);
}
