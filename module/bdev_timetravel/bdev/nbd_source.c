/* SPDX-License-Identifier: BSD-3-Clause */

#include "bdev/nbd_source.h"

#include "nbd/protocol.h"
#include "ops/query.h"

#include "spdk/env.h"
#include "spdk/nvme_spec.h"

/* A query holds up the store's other tasks, so a long range is answered in part. */
#define MAX_MAP_PAGES (UINT64_C(1) << 18)

struct query_call {
	struct tt_query query;
	struct tt_entry entries[];
};

struct retry {
	struct spdk_bdev_io_wait_entry wait;
	struct tt_nbd_job *job;
};

static const struct tt_nbd_disk *
served_by(const struct tt_nbd_job *job)
{
	return SPDK_CONTAINEROF(job->source, struct tt_nbd_disk_source, source)->served;
}

static void
explain_failure(struct tt_nbd_job *job, int type, int code)
{
	const struct tt_disk *disk = served_by(job)->disk;
	const char *name = disk->volume.info.name;

	if (type == SPDK_NVME_SCT_GENERIC && code == SPDK_NVME_SC_CAPACITY_EXCEEDED) {
		tt_fail(&job->error, -ENOSPC, "the store of %s is full", name);
	} else if (type == SPDK_NVME_SCT_COMMAND_SPECIFIC &&
		   code == SPDK_NVME_SC_ATTEMPTED_WRITE_TO_RO_RANGE) {
		tt_fail(&job->error, -EPERM, "that range of %s is immutable", name);
	} else if (job->work != TT_NBD_READ) {
		tt_fail(&job->error, -EIO,
			"the store of %s cannot be written. See the target's log", name);
	} else if (disk->expired) {
		tt_fail(&job->error, -EIO, "%s has expired", served_by(job)->description);
	} else {
		tt_fail(&job->error, -EIO,
			"a page of %s within %u bytes from byte %" PRIu64
			" is purged, damaged or unreadable",
			name, job->length, job->offset);
	}
}

static void
io_done(struct spdk_bdev_io *io, bool success, void *arg)
{
	uint32_t cdw0;
	int type, code;

	if (!success) {
		spdk_bdev_io_get_nvme_status(io, &cdw0, &type, &code);
		explain_failure(arg, type, code);
	}
	spdk_bdev_free_io(io);
	tt_nbd_job_end(arg);
}

static int
try_io(struct tt_nbd_job *job)
{
	struct spdk_io_channel *io_channel = served_by(job)->io_channel;
	struct spdk_bdev_desc *desc = served_by(job)->desc;

	switch (job->work) {
	case TT_NBD_READ:
		return spdk_bdev_read(desc, io_channel, job->buffer, job->offset, job->length,
				      io_done, job);
	case TT_NBD_WRITE:
		return spdk_bdev_write(desc, io_channel, job->buffer, job->offset, job->length,
				       io_done, job);
	case TT_NBD_ZERO:
		return spdk_bdev_write_zeroes(desc, io_channel, job->offset, job->length, io_done,
					      job);
	default:
		return spdk_bdev_flush(desc, io_channel, 0, job->source->size, io_done, job);
	}
}

static void submit_io(struct tt_nbd_job *job);

static void
retry_io(void *arg)
{
	struct tt_nbd_job *job = ((struct retry *)arg)->job;

	free(arg);
	submit_io(job);
}

static void
submit_io(struct tt_nbd_job *job)
{
	const struct tt_nbd_disk *served = served_by(job);
	int rc = try_io(job);

	if (rc == -ENOMEM) {
		struct retry *retry = tt_must_alloc(sizeof(*retry));

		*retry = (struct retry){
			{.bdev = &served->disk->bdev, .cb_fn = retry_io, .cb_arg = retry}, job};
		rc = spdk_bdev_queue_io_wait(&served->disk->bdev, served->io_channel, &retry->wait);
		if (rc != 0) {
			free(retry);
		}
	}
	if (rc != 0) {
		tt_fail(&job->error, rc, "%s did not take the request", served->description);
		tt_nbd_job_end(job);
	}
}

static void
fill_map(struct tt_nbd_job *job, const struct tt_query *query)
{
	uint64_t page_size = job->source->page_size;

	for (uint32_t i = 0; i < query->count; i++) {
		const struct tt_entry *entry = &query->entries[i];

		tt_nbd_map_extend(job, entry->page * page_size, false);
		tt_nbd_map_extend(job, (entry->page + entry->count) * page_size,
				  job->context->kind == TT_NBD_CHANGES || entry->op != TT_OP_ZERO);
	}
	tt_nbd_map_extend(job, query->has_position ? query->position.page * page_size : UINT64_MAX,
			  false);
}

static void
query_done(struct tt_task *task, void *arg)
{
	struct query_call *call = SPDK_CONTAINEROF(task, struct query_call, query.task);
	struct tt_nbd_job *job = arg;

	job->error = task->error;
	if (task->error.code == 0 && job->work == TT_NBD_MAP) {
		fill_map(job, &call->query);
	} else if (task->error.code == 0) {
		job->context->since = call->query.position.since;
	} else if (job->work == TT_NBD_RESOLVE) {
		/* The protocol has no way to tell the client why. */
		SPDK_WARNLOG("An NBD client of %s is refused a context: %s.\n",
			     served_by(job)->description, task->error.message);
	}
	free(call);
	tt_nbd_job_end(job);
}

static struct tt_when
when_of_seq(const char *role, uint64_t seq)
{
	struct tt_when when = {.kind = seq == TT_LIVE ? TT_WHEN_NOW : TT_WHEN_SEQ,
			       .value = (int64_t)seq};

	snprintf(when.label, sizeof(when.label), "%s", role);
	return when;
}

/* Both a map and the look-up of a point are a diff. The look-up's starts at the end. */
static void
submit_query(struct tt_nbd_job *job)
{
	const struct tt_disk *disk = served_by(job)->disk;
	uint32_t limit = job->max_extents / 2 + 1;
	struct query_call *call = tt_must_alloc(sizeof(*call) + limit * sizeof(call->entries[0]));
	struct tt_query *query = &call->query;
	struct tt_error *error = &query->task.error;

	query->kind =
		job->context->kind == TT_NBD_CHANGES ? TT_QUERY_DIFF : TT_QUERY_DIFF_FROM_ZERO;
	query->until = when_of_seq("the export's point", disk->at);
	query->entries = call->entries;
	query->limit = limit;
	if (job->work == TT_NBD_MAP) {
		job->length = spdk_min(job->length, MAX_MAP_PAGES * job->source->page_size -
							    job->offset % job->source->page_size);
		query->offset = job->offset;
		query->length = job->length;
		query->since = when_of_seq("the context's point", job->context->since);
	} else {
		query->offset = disk->bdev.blockcnt * disk->bdev.blocklen;
		tt_when_parse(&query->since, "its point",
			      job->context->name + strlen(TT_NBD_CHANGES_CONTEXT), error);
	}
	if (disk->removing) {
		tt_fail(error, -ENODEV, "%s is being removed", disk->name);
	}
	if (error->code != 0) {
		query_done(&query->task, job);
	} else {
		tt_call(disk->device, disk->volume.id, &g_tt_query, &query->task, query_done, job);
	}
}

static void
submit(struct tt_nbd_job *job)
{
	if (job->work == TT_NBD_MAP || job->work == TT_NBD_RESOLVE) {
		submit_query(job);
	} else if (job->work == TT_NBD_FLUSH && !job->source->is_writable) {
		tt_nbd_job_end(job);
	} else {
		submit_io(job);
	}
}

static void *
alloc_buffer(void)
{
	return spdk_dma_malloc(TT_NBD_BUFFER_SIZE, TT_MIN_PAGE_SIZE, NULL);
}

void
tt_nbd_disk_source_init(struct tt_nbd_disk_source *source, const struct tt_nbd_disk *served,
			void (*wake)(struct tt_nbd_source *source))
{
	const struct tt_disk *disk = served->disk;

	source->served = served;
	source->source = (struct tt_nbd_source){
		.name = disk->volume.info.name,
		.description = served->description,
		.size = disk->bdev.blockcnt * disk->bdev.blocklen,
		.block_size = disk->bdev.blocklen,
		.page_size = disk->volume.page_size,
		.is_writable = served->is_writable,
		.submit = submit,
		.wake = wake,
		.alloc_buffer = alloc_buffer,
		.free_buffer = spdk_dma_free,
	};
}
