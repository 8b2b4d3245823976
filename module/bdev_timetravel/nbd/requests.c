/* SPDX-License-Identifier: BSD-3-Clause */

#include "nbd/requests.h"

struct command {
	/* Adds the request's next piece to the ring. */
	int (*cut)(struct tt_nbd_requests *requests);
	/* Beside FUA, which the protocol allows on all. */
	uint16_t flags;
	bool has_range;
	bool changes;
};

static int receive_request(struct tt_nbd_requests *requests);

static struct tt_nbd_piece *
free_piece(struct tt_nbd_requests *requests)
{
	return tt_nbd_piece_at(requests, requests->count);
}

static struct tt_nbd_piece *
add_piece(struct tt_nbd_requests *requests, enum tt_nbd_work work, uint32_t length, bool is_last)
{
	struct tt_nbd_request *request = &requests->request;
	struct tt_nbd_piece *piece = free_piece(requests);

	piece->command = request->command;
	piece->cookie = request->cookie;
	piece->is_first = request->pieces++ == 0;
	piece->is_last = is_last;
	piece->awaits_turn = false;
	piece->offset = piece->job.offset = request->offset;
	piece->length = piece->job.length = length;
	piece->job.work = work;
	requests->count++;
	if (is_last) {
		requests->next = receive_request;
	}
	return piece;
}

static int
cut_refusal(struct tt_nbd_requests *requests)
{
	const struct tt_nbd_request *request = &requests->request;
	int rc = tt_nbd_receive(requests->wire, NULL,
				request->command == TT_NBD_CMD_WRITE ? request->length : 0);

	if (rc == 0) {
		add_piece(requests, TT_NBD_FLUSH, 0, true)->job.error = request->error;
	}
	return rc;
}

/* A buffer stays with its place in the ring. If there is none, the request is refused. */
static bool
find_buffer(struct tt_nbd_requests *requests)
{
	struct tt_nbd_job *job = &free_piece(requests)->job;

	if (job->buffer == NULL) {
		job->buffer = requests->source->alloc_buffer();
	}
	if (job->buffer == NULL) {
		tt_fail(&requests->request.error, -ENOMEM, TT_NO_BUFFERS);
		requests->next = cut_refusal;
	}
	return job->buffer != NULL;
}

/* A write that fits in a buffer stays whole, and so atomic. Longer ones are cut between pages. */
static uint32_t
next_length(const struct tt_nbd_requests *requests)
{
	const struct tt_nbd_request *request = &requests->request;
	uint64_t widened = request->offset % requests->source->block_size + request->length;

	return widened <= TT_NBD_BUFFER_SIZE ?
		       request->length :
		       TT_NBD_BUFFER_SIZE - request->offset % requests->source->page_size;
}

static int
cut_read(struct tt_nbd_requests *requests)
{
	struct tt_nbd_request *request = &requests->request;
	uint32_t length = next_length(requests), block_size = requests->source->block_size;
	struct tt_nbd_job *job;

	if (find_buffer(requests)) {
		job = &add_piece(requests, TT_NBD_READ, length, length == request->length)->job;
		job->length = SPDK_ALIGN_CEIL(job->offset % block_size + length, block_size);
		job->offset -= job->offset % block_size;
		request->offset += length;
		request->length -= length;
		tt_nbd_job_start(requests->source, job);
	}
	return 0;
}

static int
cut_flush(struct tt_nbd_requests *requests)
{
	add_piece(requests, TT_NBD_FLUSH, 0, true)->awaits_turn = true;
	return 0;
}

static void
start_change(struct tt_nbd_requests *requests, enum tt_nbd_work work, uint32_t length)
{
	struct tt_nbd_request *request = &requests->request;
	bool is_all = length == request->length, needs_flush = request->flags & TT_NBD_FUA;

	tt_nbd_job_start(requests->source,
			 &add_piece(requests, work, length, is_all && !needs_flush)->job);
	request->offset += length;
	request->length -= length;
	if (is_all && needs_flush) {
		requests->next = cut_flush;
	}
}

static int
cut_write(struct tt_nbd_requests *requests)
{
	uint32_t length = next_length(requests);
	int rc;

	if (!find_buffer(requests)) {
		return 0;
	}
	rc = tt_nbd_receive(requests->wire, free_piece(requests)->job.buffer, length);
	if (rc == 0) {
		start_change(requests, TT_NBD_WRITE, length);
	}
	return rc;
}

static int
cut_zero(struct tt_nbd_requests *requests)
{
	start_change(requests, TT_NBD_ZERO, requests->request.length);
	return 0;
}

/* One piece for each context. */
static int
cut_block_status(struct tt_nbd_requests *requests)
{
	const struct tt_nbd_request *request = &requests->request;
	uint32_t id = request->pieces;
	bool is_last = id + 1 == requests->terms->context_count;
	struct tt_nbd_job *job;

	if (find_buffer(requests)) {
		job = &add_piece(requests, TT_NBD_MAP, request->length, is_last)->job;
		job->context = &requests->terms->contexts[id];
		job->max_extents = request->flags & TT_NBD_REQ_ONE ? 1 : TT_NBD_MAX_EXTENTS;
		tt_nbd_job_start(requests->source, job);
	}
	return 0;
}

static const struct command g_commands[] = {
	[TT_NBD_CMD_READ] = {cut_read, .has_range = true},
	[TT_NBD_CMD_WRITE] = {cut_write, .has_range = true, .changes = true},
	[TT_NBD_CMD_FLUSH] = {.cut = cut_flush},
	[TT_NBD_CMD_TRIM] = {cut_zero, .has_range = true, .changes = true},
	/* No write ever lands on the space of the last, so NO_HOLE has nothing to reserve. */
	[TT_NBD_CMD_WRITE_ZEROES] = {cut_zero, TT_NBD_NO_HOLE | TT_NBD_FAST_ZERO, .has_range = true,
				     .changes = true},
	[TT_NBD_CMD_BLOCK_STATUS] = {cut_block_status, TT_NBD_REQ_ONE, .has_range = true},
};

static int
check_range(struct tt_nbd_request *request, const struct tt_nbd_source *source, bool changes)
{
	if (request->length == 0) {
		return tt_fail(&request->error, -EINVAL, "the request has a length of 0");
	}
	if (request->offset > source->size || request->length > source->size - request->offset) {
		return tt_fail(&request->error,
			       changes && request->command != TT_NBD_CMD_TRIM ? -ENOSPC : -EINVAL,
			       "the request goes past the export's %" PRIu64 " bytes",
			       source->size);
	}
	if (changes && (request->offset | request->length) % source->block_size != 0) {
		return tt_fail(&request->error, -EINVAL,
			       "a change must be whole blocks of %u bytes", source->block_size);
	}
	return 0;
}

static int
check_request(struct tt_nbd_requests *requests)
{
	struct tt_nbd_request *request = &requests->request;
	const struct command *command;

	if (request->command >= SPDK_COUNTOF(g_commands) ||
	    g_commands[request->command].cut == NULL) {
		return tt_fail(&request->error, -EINVAL, "this server has no command %u",
			       request->command);
	}
	command = &g_commands[request->command];
	if (request->flags & ~(command->flags | TT_NBD_FUA)) {
		return tt_fail(&request->error, -EINVAL, "command %u does not take the flags %#x",
			       request->command, request->flags);
	}
	if (command->changes && !requests->source->is_writable) {
		return tt_fail(&request->error, -EPERM, "the export is read-only");
	}
	if (request->command == TT_NBD_CMD_BLOCK_STATUS && requests->terms->context_count == 0) {
		return tt_fail(&request->error, -EINVAL, "the connection has no context");
	}
	return command->has_range ? check_range(request, requests->source, command->changes) : 0;
}

static int
receive_request(struct tt_nbd_requests *requests)
{
	struct tt_decoder in = tt_decoder(requests->header, sizeof(requests->header));
	int rc = tt_nbd_receive(requests->wire, requests->header, sizeof(requests->header));
	struct tt_nbd_request *request = &requests->request;

	if (rc != 0) {
		return rc;
	}
	if (tt_nbd_get(&in, 4) != TT_NBD_REQUEST_MAGIC) {
		return -EPROTO;
	}
	request->flags = tt_nbd_get(&in, 2);
	request->command = tt_nbd_get(&in, 2);
	request->cookie = tt_nbd_get(&in, 8);
	request->offset = tt_nbd_get(&in, 8);
	request->length = tt_nbd_get(&in, 4);
	request->pieces = 0;
	if (request->command == TT_NBD_CMD_DISC) {
		return -EPIPE;
	}
	requests->next =
		check_request(requests) == 0 ? g_commands[request->command].cut : cut_refusal;
	return 0;
}

void
tt_nbd_requests_init(struct tt_nbd_requests *requests, struct tt_nbd_handshake *handshake)
{
	requests->wire = handshake->wire;
	requests->source = handshake->source;
	requests->terms = &handshake->terms;
	requests->next = receive_request;
}

void
tt_nbd_requests_fini(struct tt_nbd_requests *requests)
{
	for (uint32_t i = 0; i < TT_NBD_PIECES; i++) {
		requests->source->free_buffer(requests->ring[i].job.buffer);
	}
}

int
tt_nbd_request_step(struct tt_nbd_requests *requests)
{
	int rc;

	if (requests->next == NULL) {
		return requests->count > 0 ? -EAGAIN : -EPIPE;
	}
	rc = requests->count < TT_NBD_PIECES ? requests->next(requests) : -EAGAIN;
	if (rc == -EPIPE) {
		/* What it has asked for so far is still done, and answered. */
		requests->next = NULL;
		return 0;
	}
	return rc;
}
