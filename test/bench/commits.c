/* SPDX-License-Identifier: BSD-3-Clause */

/* The RPC bench_commits, which writes a block and flushes, again and again. bdevperf cannot. */

#include "spdk/bdev.h"
#include "spdk/env.h"
#include "spdk/rpc.h"
#include "spdk/string.h"
#include "spdk/thread.h"
#include "spdk/util.h"

struct job {
	struct spdk_jsonrpc_request *request;
	char *name;
	uint64_t blocks;
	struct spdk_bdev_desc *desc;
	struct spdk_io_channel *channel;
	uint8_t *block;
	uint64_t start;
	uint64_t commits;
	bool is_written;
};

static const struct spdk_json_object_decoder g_decoders[] = {
	{"name", offsetof(struct job, name), spdk_json_decode_string, false},
	{"blocks", offsetof(struct job, blocks), spdk_json_decode_uint64, false},
};

/* Answers with the commits in a second. */
static void
finish(struct job *job, int rc)
{
	if (rc == 0) {
		struct spdk_json_write_ctx *w = spdk_jsonrpc_begin_result(job->request);

		spdk_json_write_uint64(w, job->commits * spdk_get_ticks_hz() /
						  (spdk_get_ticks() - job->start));
		spdk_jsonrpc_end_result(job->request, w);
	} else {
		spdk_jsonrpc_send_error_response(job->request, rc, spdk_strerror(-rc));
	}
	if (job->channel != NULL) {
		spdk_put_io_channel(job->channel);
	}
	if (job->desc != NULL) {
		spdk_bdev_close(job->desc);
	}
	spdk_dma_free(job->block);
	free(job->name);
	free(job);
}

static void
take_step(struct spdk_bdev_io *io, bool success, void *arg)
{
	struct job *job = arg;
	int rc = success ? 0 : -EIO;

	if (io != NULL) {
		spdk_bdev_free_io(io);
	}
	job->is_written = io != NULL && !job->is_written;
	if (rc == 0 && job->is_written) {
		job->commits++;
		rc = spdk_bdev_flush_blocks(job->desc, job->channel, 0, job->blocks, take_step,
					    job);
	} else if (rc == 0 && spdk_get_ticks() - job->start < spdk_get_ticks_hz()) {
		for (uint32_t i = 0; i < spdk_bdev_desc_get_block_size(job->desc); i += 64) {
			job->block[i]++;
		}
		rc = spdk_bdev_write_blocks(job->desc, job->channel, job->block,
					    random() % job->blocks, 1, take_step, job);
	} else {
		finish(job, rc);
		return;
	}
	if (rc != 0) {
		finish(job, rc);
	}
}

static void
ignore_event(enum spdk_bdev_event_type type, struct spdk_bdev *bdev, void *arg)
{
}

static void
bench_commits(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct job *job = calloc(1, sizeof(*job));
	int rc;

	assert(job != NULL);
	job->request = request;
	rc = spdk_json_decode_object(params, g_decoders, SPDK_COUNTOF(g_decoders), job) != 0 ?
		     -EINVAL :
		     spdk_bdev_open_ext(job->name, true, ignore_event, NULL, &job->desc);
	if (rc != 0) {
		finish(job, rc);
		return;
	}
	job->channel = spdk_bdev_get_io_channel(job->desc);
	job->block = spdk_dma_malloc(spdk_bdev_desc_get_block_size(job->desc), 4096, NULL);
	assert(job->channel != NULL && job->block != NULL);
	arc4random_buf(job->block, spdk_bdev_desc_get_block_size(job->desc));
	job->start = spdk_get_ticks();
	take_step(NULL, true, job);
}
SPDK_RPC_REGISTER("bench_commits", bench_commits, SPDK_RPC_RUNTIME)
