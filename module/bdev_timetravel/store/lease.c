/* SPDX-License-Identifier: BSD-3-Clause */

#include "store/lease.h"

#include "util/codec.h"

#include "spdk/assert.h"

#define MAGIC "TTLEASE\n"
/* One sector, so that it cannot be torn. */
#define SEALED_SIZE 512U
#define CLAIM_OFFSET TT_LEASE_OFFSET
#define HEARTBEAT_OFFSET (TT_LEASE_OFFSET + TT_BLOCK_SIZE)
#define BEAT_PERIOD TT_SEC
#define WATCH_PERIOD (250 * TT_MSEC)
/* Heartbeats in a row that fail, or take a whole term, before the writes that wait fail too. */
#define MAX_MISSES 3U

SPDK_STATIC_ASSERT(TT_LEASE_WATCH >= 2 * TT_LEASE_TERM, "A rival's writes need time to arrive");

struct block {
	uint64_t token;
	char host[TT_HOST_SIZE];
	char lock[TT_LOCK_ID_SIZE];
};

bool
tt_lease_is_block(const void *block)
{
	return tt_is_sealed(block, MAGIC, SEALED_SIZE);
}

/* Of the block just read. False if it is blank, damaged or unreadable. */
static bool
decode(const struct tt_lease *lease, struct block *block)
{
	struct tt_decoder in = tt_decoder(lease->buffer, SEALED_SIZE);

	if (lease->transfer.status != 0 || !tt_lease_is_block(lease->buffer)) {
		return false;
	}
	in.next += TT_SEAL_SIZE;
	block->token = tt_get(&in, 8);
	tt_get(&in, 8);
	tt_get_string(&in, block->host, sizeof(block->host));
	tt_get_string(&in, block->lock, sizeof(block->lock));
	return !in.overrun;
}

static void
write_block(struct tt_lease *lease, enum tt_lease_stage stage, uint64_t offset)
{
	struct tt_encoder out = tt_encoder(lease->buffer, SEALED_SIZE);

	assert(lease->writable);
	memset(lease->buffer, 0, TT_BLOCK_SIZE);
	out.next += TT_SEAL_SIZE;
	tt_put(&out, lease->token, 8);
	tt_put(&out, lease->beats++, 8);
	tt_put_string(&out, lease->env->host);
	tt_put_string(&out, lease->own_lock);
	tt_seal(lease->buffer, MAGIC, SEALED_SIZE);
	lease->stage = stage;
	tt_transfer_start(&lease->transfer, lease->base, TT_MEDIA_WRITE, offset, lease->buffer,
			  TT_BLOCK_SIZE);
}

static void
read_block(struct tt_lease *lease, enum tt_lease_stage stage, uint64_t offset)
{
	lease->stage = stage;
	tt_transfer_start(&lease->transfer, lease->base, TT_MEDIA_READ, offset, lease->buffer,
			  TT_BLOCK_SIZE);
}

static uint64_t
now(const struct tt_lease *lease)
{
	return lease->env->monotonic_clock(lease->env);
}

/* The monotonic clock stands still while a host is suspended, so the wall clock counts too. */
static bool
is_in_term(const struct tt_lease *lease)
{
	return lease->is_renewed && lease->stage != TT_LEASE_ENDED &&
	       now(lease) - lease->renewed.monotonic < TT_LEASE_TERM &&
	       (uint64_t)(lease->env->wall_clock(lease->env) - lease->renewed.wall) < TT_LEASE_TERM;
}

static void
submit(struct tt_media *media, struct tt_media_io *io)
{
	struct tt_lease *lease = SPDK_CONTAINEROF(media, struct tt_lease, media);

	if (io->op == TT_MEDIA_READ || is_in_term(lease)) {
		lease->is_used |= io->op != TT_MEDIA_READ;
		lease->base->submit(lease->base, io);
	} else {
		STAILQ_INSERT_TAIL(&lease->held, io, link);
	}
}

/* A request that fails here may be tried again at once, and then waits for the next heartbeat. */
static void
settle_held(struct tt_lease *lease, bool may_fail)
{
	STAILQ_HEAD(, tt_media_io) held = STAILQ_HEAD_INITIALIZER(held);
	struct tt_media_io *io;

	STAILQ_CONCAT(&held, &lease->held);
	while ((io = STAILQ_FIRST(&held)) != NULL) {
		STAILQ_REMOVE_HEAD(&held, link);
		if (may_fail) {
			io->done(io, -EIO);
		} else {
			submit(&lease->media, io);
		}
	}
}

static bool
is_zero(const uint8_t *block)
{
	return block[0] == 0 && memcmp(block, block + 1, TT_BLOCK_SIZE - 1) == 0;
}

static bool
is_here(const struct tt_lease *lease, const char *host)
{
	return strcmp(host, lease->env->host) == 0;
}

static void
note_rival(struct tt_lease *lease, const char *host)
{
	if (lease->rival[0] == '\0' || !is_here(lease, host)) {
		snprintf(lease->rival, sizeof(lease->rival), "%s", host);
	}
}

/*
 * Notes the writer of the block just read as a rival, unless it is known to be gone. In a store
 * that was left open, a damaged or unreadable block counts as a rival on this host.
 */
static void
note_writer(struct tt_lease *lease)
{
	struct block block;

	if (!decode(lease, &block)) {
		if (lease->was_left_open &&
		    (lease->transfer.status != 0 || !is_zero(lease->buffer))) {
			note_rival(lease, lease->env->host);
		}
	} else if (!is_here(lease, block.host) || block.lock[0] == '\0' ||
		   strcmp(block.lock, lease->found_lock) != 0) {
		note_rival(lease, block.host);
	}
}

static void
end(struct tt_lease *lease, int code, const char *before_rival, const char *after_rival)
{
	char shown[TT_PRINTABLE_SIZE];

	lease->stage = TT_LEASE_ENDED;
	tt_fail(&lease->error, code, "%s host '%s'%s", before_rival,
		tt_printable(shown, lease->rival), after_rival);
}

static void
end_in_io_error(struct tt_lease *lease)
{
	lease->stage = TT_LEASE_ENDED;
	tt_fail(&lease->error, -EIO,
		"its owner could not be read or written. Check the device. If the base cannot be "
		"written, bdev_tt_load with read_only still reads it");
}

static void
beat(struct tt_lease *lease)
{
	lease->sent = (struct tt_lease_time){now(lease), lease->env->wall_clock(lease->env)};
	lease->next = lease->sent.monotonic + BEAT_PERIOD;
	write_block(lease, TT_LEASE_BEATING, HEARTBEAT_OFFSET);
}

static void
claim(struct tt_lease *lease)
{
	assert(lease->rival[0] == '\0' ||
	       (lease->watch_end != 0 && lease->next > lease->watch_end));
	if (lease->writable) {
		write_block(lease, TT_LEASE_CLAIMING, CLAIM_OFFSET);
	} else {
		lease->granted = true;
		lease->stage = TT_LEASE_ENDED;
	}
}

/* bdev_null leaves a read's buffer as it was, and so shows the claim that was just written. */
static bool
is_own_block(const struct tt_lease *lease)
{
	struct block block;

	return decode(lease, &block) && block.token == lease->token;
}

/* A heartbeat that was never readable does not stop a load, since writing it repairs it. */
static bool
heartbeat_stands_still(struct tt_lease *lease)
{
	if (lease->transfer.status != 0 && lease->is_seen) {
		end_in_io_error(lease);
	} else if (lease->transfer.status == 0 && !is_own_block(lease) &&
		   memcmp(lease->found.heartbeat, lease->buffer, TT_BLOCK_SIZE) != 0) {
		note_writer(lease);
		end(lease, -EBUSY, "its store is in use by",
		    ", whose heartbeat is still advancing. Unload it there, or stop that target");
	}
	return lease->stage != TT_LEASE_ENDED;
}

static void
watch(struct tt_lease *lease)
{
	if (now(lease) >= lease->next) {
		lease->next = now(lease) + WATCH_PERIOD;
		read_block(lease, TT_LEASE_WATCHING, HEARTBEAT_OFFSET);
	}
}

static void
decide(struct tt_lease *lease)
{
	if (lease->rival[0] == '\0') {
		claim(lease);
	} else if (lease->takeover || is_here(lease, lease->rival)) {
		tt_log(lease->env, SPDK_LOG_NOTICE,
		       "the store's last owner cannot be proved gone, so its heartbeat is watched for %" PRIu64
		       " s",
		       TT_LEASE_WATCH / TT_SEC);
		lease->watch_end = now(lease) + TT_LEASE_WATCH;
		watch(lease);
	} else {
		end(lease, -EBUSY, "its store was left open by",
		    ". Make sure that the target there has stopped, then use bdev_tt_load with "
		    "takeover");
	}
}

static void
finish_beat(struct tt_lease *lease)
{
	lease->stage = TT_LEASE_RESTING;
	lease->misses = is_in_term(lease) ? 0 : lease->misses + 1;
	if (!lease->granted && lease->misses >= MAX_MISSES) {
		end_in_io_error(lease);
	} else {
		settle_held(lease, lease->misses >= MAX_MISSES);
	}
}

static void
check_claim(struct tt_lease *lease)
{
	struct block block = {0};

	if (decode(lease, &block) && block.token == lease->token) {
		lease->renewed = lease->sent;
		lease->is_renewed = true;
		lease->granted |= is_in_term(lease);
	} else if (block.host[0] != '\0') {
		snprintf(lease->rival, sizeof(lease->rival), "%s", block.host);
		end(lease, -EBUSY, "its store has been taken over by", "");
		return;
	} else if (lease->transfer.status == 0 && is_zero(lease->buffer)) {
		lease->stage = TT_LEASE_ENDED;
		tt_fail(&lease->error, -EBUSY,
			"its claim is gone: another host has had the store, or it was erased");
		return;
	}
	finish_beat(lease);
}

/* A load that was refused leaves the base as it was, but never revives another host's claim. */
static void
clear(struct tt_lease *lease)
{
	assert(lease->writable && lease->is_renewed);
	if (lease->is_used || lease->rival[0] != '\0') {
		memset(lease->buffer, 0, TT_LEASE_SIZE);
	} else {
		memcpy(lease->buffer, &lease->found, TT_LEASE_SIZE);
	}
	lease->stage = TT_LEASE_CLEARING;
	tt_transfer_start(&lease->transfer, lease->base, TT_MEDIA_WRITE, TT_LEASE_OFFSET,
			  lease->buffer, TT_LEASE_SIZE);
}

static void
rest(struct tt_lease *lease)
{
	if (lease->releasing && is_in_term(lease)) {
		clear(lease);
	} else if (lease->releasing && lease->misses >= MAX_MISSES) {
		lease->stage = TT_LEASE_ENDED;
	} else if (lease->releasing || !lease->granted || now(lease) >= lease->next ||
		   (!STAILQ_EMPTY(&lease->held) &&
		    (lease->misses == 0 || lease->misses >= MAX_MISSES))) {
		/* After a miss, the next tries keep to the period, to outlast a short fault. */
		beat(lease);
	}
}

static void
advance(struct tt_lease *lease)
{
	bool failed = lease->transfer.status != 0;

	switch (lease->stage) {
	case TT_LEASE_READING_HEARTBEAT:
		lease->is_seen = !failed;
		memcpy(lease->found.heartbeat, lease->buffer, TT_BLOCK_SIZE);
		note_writer(lease);
		read_block(lease, TT_LEASE_READING_CLAIM, CLAIM_OFFSET);
		break;
	case TT_LEASE_READING_CLAIM:
		memcpy(lease->found.claim, lease->buffer, TT_BLOCK_SIZE);
		note_writer(lease);
		decide(lease);
		break;
	case TT_LEASE_WATCHING:
		/*
		 * The last read must start after the watch's end, or a stall of this thread could
		 * hide a heartbeat.
		 */
		if (heartbeat_stands_still(lease)) {
			(lease->next - WATCH_PERIOD >= lease->watch_end ? claim : watch)(lease);
		}
		break;
	case TT_LEASE_CLAIMING:
		if (failed) {
			end_in_io_error(lease);
		} else {
			read_block(lease, TT_LEASE_CONFIRMING, HEARTBEAT_OFFSET);
		}
		break;
	case TT_LEASE_CONFIRMING:
		if (heartbeat_stands_still(lease)) {
			beat(lease);
		}
		break;
	case TT_LEASE_BEATING:
		if (failed) {
			finish_beat(lease);
		} else {
			read_block(lease, TT_LEASE_CHECKING, CLAIM_OFFSET);
		}
		break;
	case TT_LEASE_CHECKING:
		check_claim(lease);
		break;
	case TT_LEASE_CLEARING:
		lease->stage = TT_LEASE_FLUSHING;
		tt_transfer_flush(&lease->transfer, lease->base);
		break;
	case TT_LEASE_FLUSHING:
		lease->stage = TT_LEASE_ENDED;
		break;
	case TT_LEASE_RESTING:
		rest(lease);
		break;
	case TT_LEASE_ENDED:
		settle_held(lease, true);
		break;
	}
}

void
tt_lease_start(struct tt_lease *lease, struct tt_env *env, struct tt_lease_terms terms)
{
	*lease = (struct tt_lease){
		.media = *env->media,
		.base = env->media,
		.env = env,
		.writable = terms.writable,
		.takeover = terms.takeover,
		.was_left_open = terms.last_owner[0] != '\0',
		.buffer = env->alloc_buffer(env, TT_LEASE_SIZE),
		.token = env->salt,
	};
	lease->media.submit = submit;
	STAILQ_INIT(&lease->held);
	env->media = &lease->media;
	snprintf(lease->found_lock, TT_LOCK_ID_SIZE, "%s", terms.found_lock);
	snprintf(lease->own_lock, TT_LOCK_ID_SIZE, "%s", terms.own_lock);
	if (lease->was_left_open && !is_here(lease, terms.last_owner)) {
		note_rival(lease, terms.last_owner);
	}
	if (lease->buffer == NULL) {
		lease->stage = TT_LEASE_ENDED;
		tt_fail(&lease->error, -ENOMEM, TT_NO_BUFFERS);
	} else {
		read_block(lease, TT_LEASE_READING_HEARTBEAT, HEARTBEAT_OFFSET);
	}
}

int
tt_lease_poll(struct tt_lease *lease)
{
	lease->media.size = lease->base->size;
	if (!lease->transfer.busy) {
		advance(lease);
	}
	if (lease->error.code != 0) {
		return lease->error.code;
	}
	return lease->granted ? 0 : -EINPROGRESS;
}

void
tt_lease_abandon(struct tt_lease *lease)
{
	if (lease->env != NULL) {
		lease->env->free_buffer(lease->env, lease->buffer);
		lease->env->media = lease->base;
		lease->env = NULL;
	}
}

bool
tt_lease_release(struct tt_lease *lease)
{
	if (lease->env == NULL) {
		return true;
	}
	lease->releasing = true;
	tt_lease_poll(lease);
	if (lease->stage != TT_LEASE_ENDED) {
		return false;
	}
	tt_lease_abandon(lease);
	return true;
}
