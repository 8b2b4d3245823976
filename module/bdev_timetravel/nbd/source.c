/* SPDX-License-Identifier: BSD-3-Clause */

#include "nbd/source.h"

#include "spdk/assert.h"

SPDK_STATIC_ASSERT(TT_NBD_MAX_EXTENTS * sizeof(struct tt_nbd_extent) <= TT_NBD_BUFFER_SIZE,
		   "a map must fit in a buffer");

void
tt_nbd_job_start(struct tt_nbd_source *source, struct tt_nbd_job *job)
{
	job->source = source;
	job->is_running = true;
	job->error.code = 0;
	job->extent_count = job->mapped_length = 0;
	source->running_jobs++;
	source->submit(job);
}

void
tt_nbd_job_end(struct tt_nbd_job *job)
{
	job->is_running = false;
	job->source->running_jobs--;
	job->source->wake(job->source);
}

void
tt_nbd_map_extend(struct tt_nbd_job *job, uint64_t end, bool is_marked)
{
	struct tt_nbd_extent *next = (struct tt_nbd_extent *)job->buffer + job->extent_count;
	uint32_t length = tt_sub_or_zero(spdk_min(end, job->offset + job->length),
					 job->offset + job->mapped_length);

	if (length == 0) {
		return;
	}
	if (job->extent_count > 0 && next[-1].is_marked == is_marked) {
		next[-1].length += length;
	} else if (job->extent_count < job->max_extents) {
		*next = (struct tt_nbd_extent){length, is_marked};
		job->extent_count++;
	} else {
		/* So that nothing later is joined to the last extent, across the gap. */
		job->length = job->mapped_length;
		return;
	}
	job->mapped_length += length;
}
