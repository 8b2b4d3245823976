/* SPDX-License-Identifier: BSD-3-Clause */

#include "store/label.h"

#include "store/lease.h"

void
tt_label_start(struct tt_label *label, struct tt_env *env, enum tt_label_task task)
{
	*label = (struct tt_label){.env = env, .task = task, .blank = true};
	label->buffer =
		env->alloc_buffer(env, TT_LABEL_STEP + TT_SUPERBLOCK_COPIES * TT_BLOCK_SIZE);
}

/* Some devices read as all ones when new. */
static bool
is_blank(const uint8_t *bytes, size_t size)
{
	return (bytes[0] == 0 || bytes[0] == UINT8_MAX) && memcmp(bytes, bytes + 1, size - 1) == 0;
}

static void
take_read(struct tt_label *label)
{
	const struct tt_media_io *io = &label->transfer.io;
	uint64_t copy = io->offset / TT_SUPERBLOCK_STRIDE;

	if (label->transfer.status != 0) {
		label->blank = false;
		return;
	}
	/* A create that was cut short may have left lease blocks. They count as blank. */
	for (uint64_t at = 0; at < io->length; at += TT_BLOCK_SIZE) {
		label->blank &= is_blank(label->buffer + at, TT_BLOCK_SIZE) ||
				(io->offset + at >= TT_LEASE_OFFSET &&
				 tt_lease_is_block(label->buffer + at));
	}
	if (io->offset % TT_SUPERBLOCK_STRIDE == 0) {
		label->copies[copy] = memcpy(label->buffer + TT_LABEL_STEP + copy * TT_BLOCK_SIZE,
					     label->buffer, TT_BLOCK_SIZE);
	}
}

static int
poll_read(struct tt_label *label, struct tt_error *error)
{
	bool whole = label->task == TT_LABEL_INSPECT;

	if (label->offset > 0) {
		take_read(label);
	}
	if (label->offset == TT_LABEL_SIZE) {
		return tt_superblock_choose(&label->super, label->copies, error);
	}
	tt_transfer_start(&label->transfer, label->env->media, TT_MEDIA_READ, label->offset,
			  label->buffer, whole ? TT_LABEL_STEP : TT_BLOCK_SIZE);
	label->offset += whole ? TT_LABEL_STEP : TT_SUPERBLOCK_STRIDE;
	return -EINPROGRESS;
}

static int
poll_erase(struct tt_label *label, struct tt_error *error)
{
	if (label->transfer.status != 0) {
		return tt_fail(error, -EIO, "its first MiB could not be erased. Check the device");
	}
	if (label->offset > TT_LABEL_SIZE) {
		return 0;
	}
	if (label->offset == TT_LABEL_SIZE) {
		tt_transfer_flush(&label->transfer, label->env->media);
	} else {
		tt_transfer_start(&label->transfer, label->env->media, TT_MEDIA_WRITE,
				  label->offset, label->buffer,
				  spdk_min(TT_LABEL_STEP, TT_LEASE_OFFSET - label->offset));
	}
	label->offset += TT_LABEL_STEP;
	return -EINPROGRESS;
}

int
tt_label_poll(struct tt_label *label, struct tt_error *error)
{
	int rc;

	if (label->buffer == NULL) {
		return tt_fail(error, -ENOMEM, "%s", TT_NO_BUFFERS);
	}
	if (label->transfer.busy) {
		return -EINPROGRESS;
	}
	rc = label->task == TT_LABEL_ERASE ? poll_erase(label, error) : poll_read(label, error);
	if (rc != -EINPROGRESS) {
		label->env->free_buffer(label->env, label->buffer);
		label->buffer = NULL;
	}
	return rc;
}
