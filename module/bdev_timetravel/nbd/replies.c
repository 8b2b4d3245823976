/* SPDX-License-Identifier: BSD-3-Clause */

#include "nbd/requests.h"

/* The protocol has numbers of its own, for a few errors. */
static uint32_t
error_number(const struct tt_error *error)
{
	switch (error->code) {
	case 0:
		return 0;
	case -EPERM:
		return 1;
	case -ENOMEM:
		return 12;
	case -EINVAL:
		return 22;
	case -ENOSPC:
		return 28;
	default:
		return 5;
	}
}

static void
put_simple_reply(struct tt_encoder *out, const struct tt_nbd_piece *piece,
		 const struct tt_error *error)
{
	tt_nbd_put(out, TT_NBD_SIMPLE_REPLY_MAGIC, 4);
	tt_nbd_put(out, error_number(error), 4);
	tt_nbd_put(out, piece->cookie, 8);
}

static void
put_chunk(struct tt_encoder *out, const struct tt_nbd_piece *piece, enum tt_nbd_chunk type,
	  uint32_t length)
{
	tt_nbd_put(out, TT_NBD_CHUNK_MAGIC, 4);
	tt_nbd_put(out, piece->is_last ? TT_NBD_CHUNK_IS_LAST : 0, 2);
	tt_nbd_put(out, type, 2);
	tt_nbd_put(out, piece->cookie, 8);
	tt_nbd_put(out, length, 4);
}

/* Each of these four returns what follows the header. */
static struct iovec
data_of(const struct tt_nbd_piece *piece)
{
	return (struct iovec){(uint8_t *)piece->job.buffer + (piece->offset - piece->job.offset),
			      piece->length};
}

static struct iovec
put_error_chunk(struct tt_encoder *out, const struct tt_nbd_piece *piece, struct tt_error *error)
{
	size_t length = strlen(error->message);

	put_chunk(out, piece, TT_NBD_CHUNK_ERROR, 6 + length);
	tt_nbd_put(out, error_number(error), 4);
	tt_nbd_put(out, length, 2);
	return (struct iovec){error->message, length};
}

static struct iovec
put_read_chunk(struct tt_encoder *out, const struct tt_nbd_piece *piece)
{
	struct iovec data = data_of(piece);
	const uint8_t *bytes = data.iov_base;
	bool is_zero = bytes[0] == 0 && memcmp(bytes, bytes + 1, data.iov_len - 1) == 0;

	put_chunk(out, piece, is_zero ? TT_NBD_CHUNK_HOLE : TT_NBD_CHUNK_DATA,
		  8 + (is_zero ? 4 : piece->length));
	tt_nbd_put(out, piece->offset, 8);
	if (is_zero) {
		tt_nbd_put(out, piece->length, 4);
		data.iov_len = 0;
	}
	return data;
}

/* The extents are encoded where they are. */
static struct iovec
put_map_chunk(struct tt_encoder *out, const struct tt_nbd_piece *piece,
	      const struct tt_nbd_terms *terms)
{
	static const uint32_t states[][2] = {
		[TT_NBD_ALLOCATION] = {TT_NBD_STATE_HOLE_AND_ZERO, 0},
		[TT_NBD_CHANGES] = {0, TT_NBD_STATE_DIRTY},
	};
	const struct tt_nbd_job *job = &piece->job;
	struct iovec body = {job->buffer, job->extent_count * sizeof(struct tt_nbd_extent)};
	struct tt_encoder list = tt_encoder(body.iov_base, body.iov_len);

	assert(job->extent_count > 0);
	for (uint32_t i = 0; i < job->extent_count; i++) {
		struct tt_nbd_extent extent = ((const struct tt_nbd_extent *)job->buffer)[i];

		tt_nbd_put(&list, extent.length, 4);
		tt_nbd_put(&list, states[job->context->kind][extent.is_marked], 4);
	}
	put_chunk(out, piece, TT_NBD_CHUNK_BLOCK_STATUS, 4 + body.iov_len);
	tt_nbd_put(out, job->context - terms->contexts, 4);
	return body;
}

static void
note_failure(struct tt_nbd_requests *requests, const struct tt_nbd_piece *piece)
{
	if (requests->failure.code == 0 && piece->job.error.code != 0) {
		requests->failure = piece->job.error;
	}
}

/*
 * A simple reply says before its data whether the read failed. So it waits for as much of the read
 * as the ring holds. After a later failure, all that it can do is hang up.
 */
static int
check_simple_read(struct tt_nbd_requests *requests)
{
	for (uint32_t age = 0; age < TT_NBD_PIECES; age++) {
		const struct tt_nbd_piece *piece = tt_nbd_piece_at(requests, age);

		if (age == requests->count || piece->job.is_running) {
			return -EAGAIN;
		}
		note_failure(requests, piece);
		if (piece->is_last) {
			break;
		}
	}
	return 0;
}

/* Many pieces need no reply: a request's outcome goes with its last. */
static int
prepare_reply(struct tt_nbd_requests *requests, const struct tt_nbd_piece *piece)
{
	struct tt_encoder out = tt_encoder(requests->reply_header, sizeof(requests->reply_header));
	bool is_structured = requests->terms->has_structured_replies;
	bool is_read = piece->command == TT_NBD_CMD_READ;
	struct tt_error *failure = &requests->failure;

	if (is_read && !is_structured && piece->is_first && check_simple_read(requests) != 0) {
		return -EAGAIN;
	}
	note_failure(requests, piece);
	requests->body.iov_len = 0;
	if (failure->code != 0 && requests->has_promised_data) {
		return -EIO;
	}
	if (failure->code == 0 && is_read && is_structured) {
		requests->body = put_read_chunk(&out, piece);
	} else if (failure->code == 0 && is_read) {
		if (piece->is_first) {
			put_simple_reply(&out, piece, failure);
		}
		requests->has_promised_data = true;
		requests->body = data_of(piece);
	} else if (failure->code == 0 && piece->command == TT_NBD_CMD_BLOCK_STATUS) {
		requests->body = put_map_chunk(&out, piece, requests->terms);
	} else if (piece->is_last && failure->code != 0 && is_structured) {
		requests->body = put_error_chunk(&out, piece, failure);
	} else if (piece->is_last) {
		put_simple_reply(&out, piece, failure);
	}
	requests->head = (struct iovec){requests->reply_header, out.next - requests->reply_header};
	return 0;
}

int
tt_nbd_reply_step(struct tt_nbd_requests *requests)
{
	struct tt_nbd_piece *piece = tt_nbd_piece_at(requests, 0);
	int rc;

	if (requests->count == 0 || piece->job.is_running) {
		return -EAGAIN;
	}
	if (piece->awaits_turn) {
		piece->awaits_turn = false;
		tt_nbd_job_start(requests->source, &piece->job);
		return 0;
	}
	rc = requests->is_sending ? 0 : prepare_reply(requests, piece);
	if (rc != 0) {
		return rc;
	}
	rc = tt_nbd_send(requests->wire, requests->head, requests->body);
	requests->is_sending = rc != 0;
	if (rc != 0) {
		return rc;
	}
	if (piece->is_last) {
		requests->failure.code = 0;
		requests->has_promised_data = false;
	}
	requests->oldest = (requests->oldest + 1) % TT_NBD_PIECES;
	requests->count--;
	return 0;
}
