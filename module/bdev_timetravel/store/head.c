/* SPDX-License-Identifier: BSD-3-Clause */

#include "store/head.h"

#include "store/lease.h"

void
tt_head_start(struct tt_head *head, struct tt_env *env, enum tt_head_task task)
{
	*head = (struct tt_head){.env = env, .task = task, .blank = true};
	head->buffer = env->alloc_buffer(env, TT_HEAD_STEP + TT_SUPERBLOCK_COPIES * TT_BLOCK_SIZE);
}

/* Some devices read as all ones when new. */
static bool
is_blank(const uint8_t *bytes, size_t size)
{
	return (bytes[0] == 0 || bytes[0] == UINT8_MAX) && memcmp(bytes, bytes + 1, size - 1) == 0;
}

static void
take_read(struct tt_head *head)
{
	const struct tt_media_io *io = &head->transfer.io;
	uint64_t copy = io->offset / TT_SUPERBLOCK_STRIDE;

	if (head->transfer.status != 0) {
		head->blank = false;
		return;
	}
	/* What a create left that was cut short is nobody's data. */
	for (uint64_t at = 0; at < io->length; at += TT_BLOCK_SIZE) {
		head->blank &= is_blank(head->buffer + at, TT_BLOCK_SIZE) ||
			       (io->offset + at >= TT_LEASE_OFFSET &&
				tt_lease_is_block(head->buffer + at));
	}
	if (io->offset % TT_SUPERBLOCK_STRIDE == 0) {
		head->copies[copy] = memcpy(head->buffer + TT_HEAD_STEP + copy * TT_BLOCK_SIZE,
					    head->buffer, TT_BLOCK_SIZE);
	}
}

static int
poll_read(struct tt_head *head, struct tt_error *error)
{
	bool whole = head->task == TT_HEAD_INSPECT;

	if (head->offset > 0) {
		take_read(head);
	}
	if (head->offset == TT_HEAD_SIZE) {
		return tt_superblock_choose(&head->super, head->copies, error);
	}
	tt_transfer_start(&head->transfer, head->env->media, TT_MEDIA_READ, head->offset,
			  head->buffer, whole ? TT_HEAD_STEP : TT_BLOCK_SIZE);
	head->offset += whole ? TT_HEAD_STEP : TT_SUPERBLOCK_STRIDE;
	return -EINPROGRESS;
}

static int
poll_erase(struct tt_head *head, struct tt_error *error)
{
	if (head->transfer.status != 0) {
		return tt_fail(error, -EIO, "its first MiB could not be erased. Check the device");
	}
	if (head->offset > TT_HEAD_SIZE) {
		return 0;
	}
	if (head->offset == TT_HEAD_SIZE) {
		tt_transfer_flush(&head->transfer, head->env->media);
	} else {
		tt_transfer_start(&head->transfer, head->env->media, TT_MEDIA_WRITE, head->offset,
				  head->buffer,
				  spdk_min(TT_HEAD_STEP, TT_LEASE_OFFSET - head->offset));
	}
	head->offset += TT_HEAD_STEP;
	return -EINPROGRESS;
}

int
tt_head_poll(struct tt_head *head, struct tt_error *error)
{
	int rc;

	if (head->buffer == NULL) {
		return tt_fail(error, -ENOMEM, "%s", TT_NO_BUFFERS);
	}
	if (head->transfer.busy) {
		return -EINPROGRESS;
	}
	rc = head->task == TT_HEAD_ERASE ? poll_erase(head, error) : poll_read(head, error);
	if (rc != -EINPROGRESS) {
		head->env->free_buffer(head->env, head->buffer);
		head->buffer = NULL;
	}
	return rc;
}
