/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Any bytes from an NBD client, in pieces of any size, with jobs that end late, out of order or in
 * failure. A session must end once its client has, never wait for nothing, and give its source
 * only jobs that are in bounds.
 *
 * An input is a byte of settings, a seed, and then what the client sends.
 */

#include "nbd/session.h"

#define SIZE (5 * TT_MIB)
#define PAGE 16384U
#define BLOCK 512U
#define MAX_RECEIVED (12 * TT_MIB)

enum {
	IS_WRITABLE = 1,
	JOBS_FAIL = 2,
	BUFFERS_FAIL = 4,
	SENDS_CRUMBS = 8,
};

static struct {
	uint8_t settings;
	unsigned int seed;
	struct tt_nbd_job *running[TT_NBD_PIECES];
	uint32_t running_count;
} g_run;

static uint32_t
pick(uint32_t choices)
{
	return rand_r(&g_run.seed) % choices;
}

static void *
alloc_buffer(void)
{
	return g_run.settings & BUFFERS_FAIL && pick(4) == 0 ? NULL : malloc(TT_NBD_BUFFER_SIZE);
}

static void
make_map(struct tt_nbd_job *job)
{
	uint64_t end = SPDK_ALIGN_FLOOR(job->offset, PAGE);

	do {
		end += (uint64_t)(1 + pick(3)) * PAGE;
		tt_nbd_map_extend(job, end, pick(2));
	} while (pick(20) != 0);
	assert(job->extent_count <= job->max_extents && job->mapped_length <= job->length);
}

static void
end_job(uint32_t index)
{
	struct tt_nbd_job *job = g_run.running[index];

	g_run.running[index] = g_run.running[--g_run.running_count];
	if (g_run.settings & JOBS_FAIL && pick(8) == 0) {
		tt_fail(&job->error, pick(2) ? -EIO : -ENOSPC, "it failed");
	} else if (job->work == TT_NBD_READ) {
		memset(job->buffer, (int)pick(2), job->length);
	} else if (job->work == TT_NBD_MAP) {
		make_map(job);
	}
	tt_nbd_job_end(job);
}

static void
submit(struct tt_nbd_job *job)
{
	bool has_data = job->work == TT_NBD_READ || job->work == TT_NBD_WRITE;

	assert(g_run.running_count < TT_NBD_PIECES);
	assert(job->source->is_writable || (job->work != TT_NBD_WRITE && job->work != TT_NBD_ZERO));
	assert(!has_data || job->length <= TT_NBD_BUFFER_SIZE);
	if (has_data || job->work == TT_NBD_ZERO) {
		assert((job->offset | job->length) % BLOCK == 0);
	}
	if (job->work == TT_NBD_RESOLVE) {
		assert(strlen(job->context->name) >= strlen(TT_NBD_CHANGES_CONTEXT));
	} else if (job->work != TT_NBD_FLUSH) {
		assert(job->length > 0 && job->offset < SIZE && job->offset + job->length <= SIZE);
	}
	g_run.running[g_run.running_count++] = job;
	if (pick(4) == 0) {
		end_job(g_run.running_count - 1);
	}
}

static void
wake(struct tt_nbd_source *source)
{
}

/* Each of these returns whether it moved anything. */
static bool
feed(int fd, struct tt_decoder *in)
{
	size_t size = g_run.settings & SENDS_CRUMBS ? 1 + pick(9) : SIZE_MAX;
	ssize_t sent;

	size = spdk_min(size, tt_decoder_left(in));
	if (size == 0) {
		return false;
	}
	sent = send(fd, in->next, size, MSG_DONTWAIT);
	in->next += spdk_max(sent, 0);
	if (tt_decoder_left(in) == 0) {
		shutdown(fd, SHUT_WR);
	}
	return sent > 0;
}

static bool
drain(int fd, uint64_t *total)
{
	static uint8_t bytes[TT_NBD_BUFFER_SIZE];
	ssize_t received = recv(fd, bytes, sizeof(bytes), MSG_DONTWAIT);

	*total += spdk_max(received, 0);
	if (*total > MAX_RECEIVED) {
		shutdown(fd, SHUT_RD);
	}
	return received > 0;
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct tt_decoder in = tt_decoder(data, size);
	struct tt_nbd_source source = {
		.name = "tt0",
		.description = "tt0 at seq:1",
		.size = SIZE,
		.block_size = BLOCK,
		.page_size = PAGE,
		.submit = submit,
		.wake = wake,
		.alloc_buffer = alloc_buffer,
		.free_buffer = free,
	};
	struct tt_nbd_session *session;
	uint64_t received = 0;
	int fds[2], rc;

	g_run.settings = tt_get(&in, 1);
	g_run.seed = tt_get(&in, 1);
	source.is_writable = g_run.settings & IS_WRITABLE;
	if (tt_decoder_left(&in) == 0) {
		return 0;
	}
	rc = socketpair(AF_UNIX, SOCK_STREAM, 0, fds);
	assert(rc == 0);
	session = tt_must_alloc(sizeof(*session));
	tt_nbd_session_init(session, fds[0], &source);

	while ((rc = tt_nbd_session_run(session)) == 0 || rc == -EAGAIN) {
		uint32_t choice = pick(3);
		bool has_moved = rc == 0;

		/* When the session says that it must wait, one of the three has to be possible. */
		for (uint32_t i = 0; i == 0 || !has_moved; i++, choice++) {
			assert(i < 3);
			if (choice % 3 == 0 && g_run.running_count > 0) {
				end_job(pick(g_run.running_count));
				has_moved = true;
			} else if (choice % 3 > 0) {
				has_moved |= choice % 3 == 1 ? feed(fds[1], &in) :
							       drain(fds[1], &received);
			}
		}
	}
	while (g_run.running_count > 0) {
		end_job(0);
	}
	tt_nbd_session_fini(session);
	free(session);
	close(fds[0]);
	close(fds[1]);
	return 0;
}
