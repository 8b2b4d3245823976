/* SPDX-License-Identifier: BSD-3-Clause */

#include "bdev/submission.h"

#include "bdev/disk.h"
#include "bdev/owner.h"
#include "bdev/vhost.h"
#include "guest/command.h"

#include "spdk/nvme_spec.h"

/* An NVMe generic status that SPDK has no name for. */
#define NAMESPACE_IS_WRITE_PROTECTED 0x20

static struct tt_bdev_io *
context_of(struct tt_io *io)
{
	return SPDK_CONTAINEROF(io, struct tt_bdev_io, io);
}

static void
complete_nvme(struct spdk_bdev_io *bdev_io, int status)
{
	spdk_bdev_io_complete_nvme_status(bdev_io, 0, status >> 8, status & UINT8_MAX);
}

static void
complete(struct tt_io *io, int status)
{
	struct spdk_bdev_io *bdev_io = spdk_bdev_io_from_ctx(context_of(io));

	if (status == 0) {
		spdk_bdev_io_complete(bdev_io, SPDK_BDEV_IO_STATUS_SUCCESS);
	} else if (context_of(io)->is_vendor_command) {
		complete_nvme(bdev_io, status);
	} else if (status == -ENOSPC) {
		spdk_bdev_io_complete_nvme_status(bdev_io, 0, SPDK_NVME_SCT_GENERIC,
						  SPDK_NVME_SC_CAPACITY_EXCEEDED);
	} else if (status == -EROFS) {
		spdk_bdev_io_complete_nvme_status(bdev_io, 0, SPDK_NVME_SCT_COMMAND_SPECIFIC,
						  SPDK_NVME_SC_ATTEMPTED_WRITE_TO_RO_RANGE);
	} else if (status == -EINVAL) {
		spdk_bdev_io_complete_nvme_status(bdev_io, 0, SPDK_NVME_SCT_GENERIC,
						  SPDK_NVME_SC_INVALID_FIELD);
	} else {
		spdk_bdev_io_complete_nvme_status(bdev_io, 0, SPDK_NVME_SCT_MEDIA_ERROR,
						  io->type == TT_IO_READ ?
							  SPDK_NVME_SC_UNRECOVERED_READ_ERROR :
							  SPDK_NVME_SC_WRITE_FAULTS);
	}
}

static void
complete_batch(void *first)
{
	for (struct tt_io *io = first, *next; io != NULL; io = next) {
		next = STAILQ_NEXT(io, link);
		complete(io, context_of(io)->status);
	}
}

static void
io_done(struct tt_io *io, int status)
{
	struct tt_thread_port *thread_port = context_of(io)->thread_port;

	if (!context_of(io)->passed_on) {
		complete(io, status);
		return;
	}
	context_of(io)->status = status;
	if (STAILQ_EMPTY(&thread_port->finished)) {
		SLIST_INSERT_HEAD(&thread_port->owner->returning, thread_port, link);
	}
	STAILQ_INSERT_TAIL(&thread_port->finished, io, link);
}

void
tt_thread_ports_return(struct tt_owner *owner)
{
	struct tt_thread_port *thread_port;

	while ((thread_port = SLIST_FIRST(&owner->returning)) != NULL) {
		struct tt_io *first = STAILQ_FIRST(&thread_port->finished);

		SLIST_REMOVE_HEAD(&owner->returning, link);
		STAILQ_INIT(&thread_port->finished);
		spdk_thread_exec_msg(thread_port->thread, complete_batch, first);
	}
}

static void
receive_batch(void *first)
{
	struct tt_owner *owner = context_of(first)->thread_port->owner;
	struct tt_engine *engine = owner->life.engine;

	tt_owner_wake(owner);

	for (struct tt_io *io = first, *next; io != NULL; io = next) {
		next = STAILQ_NEXT(io, link);
		if (context_of(io)->is_vendor_command) {
			tt_guest_submit(&engine->guest_scheduler, &context_of(io)->request);
		} else {
			tt_io_path_submit(&engine->io, io);
		}
	}
}

static void
send_batch(void *arg)
{
	struct tt_thread_port *thread_port = arg;
	struct tt_io *first = STAILQ_FIRST(&thread_port->outgoing);

	STAILQ_INIT(&thread_port->outgoing);
	spdk_thread_exec_msg(thread_port->owner->thread, receive_batch, first);
}

/* The message to this very thread runs once the current burst of submissions is over. */
static void
pass_on(struct tt_port *port, struct tt_io *io)
{
	struct tt_thread_port *thread_port = SPDK_CONTAINEROF(port, struct tt_thread_port, port);

	if (STAILQ_EMPTY(&thread_port->outgoing)) {
		spdk_thread_send_msg(thread_port->thread, send_batch, thread_port);
	}
	context_of(io)->passed_on = true;
	STAILQ_INSERT_TAIL(&thread_port->outgoing, io, link);
}

static struct tt_bdev_io *
start_context(struct spdk_io_channel *disk_io_channel, struct spdk_bdev_io *bdev_io)
{
	struct tt_disk_io_channel *own = spdk_io_channel_get_ctx(disk_io_channel);
	struct tt_bdev_io *context = (struct tt_bdev_io *)bdev_io->driver_ctx;

	context->thread_port = spdk_io_channel_get_ctx(own->store_io_channel);
	context->passed_on = context->is_vendor_command = false;
	return context;
}

static size_t
room_in(const struct iovec *iov, int iovcnt)
{
	size_t room = 0;

	for (int i = 0; i < iovcnt; i++) {
		room += iov[i].iov_len;
	}
	return room;
}

static void
submit(struct spdk_io_channel *io_channel, struct spdk_bdev_io *bdev_io, enum tt_io_type type,
       bool must_copy)
{
	struct tt_bdev_io *context = start_context(io_channel, bdev_io);
	const struct tt_disk *disk = bdev_io->bdev->ctxt;
	struct tt_io *io = &context->io;

	if (bdev_io->u.bdev.num_blocks == 0 && type != TT_IO_FLUSH) {
		spdk_bdev_io_complete(bdev_io, SPDK_BDEV_IO_STATUS_SUCCESS);
		return;
	}
	io->type = type;
	io->fua = type == TT_IO_WRITE &&
		  (bdev_io->u.bdev.nvme_cdw12.raw & SPDK_NVME_IO_FLAGS_FORCE_UNIT_ACCESS) != 0;
	io->must_copy = must_copy;
	io->partial = false;
	io->iov = bdev_io->u.bdev.iovs;
	io->iovcnt = bdev_io->u.bdev.iovcnt;
	io->volume = disk->volume.handle;
	io->offset = bdev_io->u.bdev.offset_blocks * disk->bdev.blocklen;
	io->length = bdev_io->u.bdev.num_blocks * disk->bdev.blocklen;
	io->source = type == TT_IO_COPY ?
			     bdev_io->u.bdev.copy.src_offset_blocks * disk->bdev.blocklen :
			     0;
	io->at = disk->at;
	io->done = io_done;
	/* Otherwise a write would be filled up with what our own buffer held before. */
	if ((type == TT_IO_READ || type == TT_IO_WRITE) &&
	    room_in(io->iov, io->iovcnt) < io->length) {
		complete(io, -EINVAL);
	} else {
		tt_port_submit(&context->thread_port->port, io);
	}
}

static void
got_buffer(struct spdk_io_channel *io_channel, struct spdk_bdev_io *bdev_io, bool success)
{
	if (success) {
		submit(io_channel, bdev_io, TT_IO_READ, false);
	} else {
		spdk_bdev_io_complete(bdev_io, SPDK_BDEV_IO_STATUS_FAILED);
	}
}

/*
 * A guest gets a page only after its checksum has passed. In the guest's own memory the page could
 * change first, and pass for damage; and a damaged page can hold another volume's bytes.
 */
static void
submit_read(struct spdk_io_channel *io_channel, struct spdk_bdev_io *bdev_io)
{
	const struct iovec *iov = bdev_io->u.bdev.iovs;

	if (iov != NULL && iov->iov_base != NULL && tt_is_guests_memory(iov->iov_base)) {
		submit(io_channel, bdev_io, TT_IO_READ, true);
	} else {
		spdk_bdev_io_get_buf(bdev_io, got_buffer,
				     bdev_io->u.bdev.num_blocks * bdev_io->bdev->blocklen);
	}
}

static void
submit_change(struct spdk_io_channel *io_channel, struct spdk_bdev_io *bdev_io,
	      enum tt_io_type type)
{
	if (!tt_disk_is_view(bdev_io->bdev->ctxt)) {
		submit(io_channel, bdev_io, type, false);
	} else if (type == TT_IO_FLUSH) {
		spdk_bdev_io_complete(bdev_io, SPDK_BDEV_IO_STATUS_SUCCESS);
	} else {
		spdk_bdev_io_complete_nvme_status(bdev_io, 0, SPDK_NVME_SCT_GENERIC,
						  NAMESPACE_IS_WRITE_PROTECTED);
	}
}

static void
vendor_command_done(struct tt_guest_request *request, int status)
{
	io_done(&SPDK_CONTAINEROF(request, struct tt_bdev_io, request)->io, status);
}

/* The open bdev_io keeps the volume and the store from going until the command is done. */
static void
submit_vendor_command(struct tt_bdev_io *context, struct spdk_bdev_io *bdev_io, struct iovec *iov,
		      int iovcnt)
{
	const struct tt_disk *disk = bdev_io->bdev->ctxt;
	const struct spdk_nvme_cmd *command = &bdev_io->u.nvme_passthru.cmd;

	if (tt_disk_is_view(disk)) {
		complete_nvme(bdev_io, tt_guest_check_access(command->opc, TT_GUEST_NONE));
		return;
	}
	context->is_vendor_command = true;
	context->request = (struct tt_guest_request){
		.volume = disk->volume.handle,
		.entry = (const uint8_t *)command,
		.iov = iov,
		.iovcnt = iovcnt,
		.size = bdev_io->u.nvme_passthru.nbytes,
		.done = vendor_command_done,
	};
	pass_on(&context->thread_port->port, &context->io);
}

/* A bdev that takes NVMe commands is expected to take Read and Write so too, as bdevio checks. */
static void
submit_nvme_transfer(struct tt_bdev_io *context, struct spdk_bdev_io *bdev_io, struct iovec *iov,
		     int iovcnt)
{
	const struct tt_disk *disk = bdev_io->bdev->ctxt;
	const struct spdk_nvme_cmd *command = &bdev_io->u.nvme_passthru.cmd;
	uint64_t lba = (uint64_t)command->cdw11 << 32 | command->cdw10;
	uint64_t count = (command->cdw12 & UINT16_MAX) + 1, length = count * disk->bdev.blocklen;
	bool is_write = command->opc == SPDK_NVME_OPC_WRITE;

	if (length != bdev_io->u.nvme_passthru.nbytes || length > TT_MAX_IO_SIZE) {
		complete_nvme(bdev_io, SPDK_NVME_SC_INVALID_FIELD);
	} else if (lba >= disk->bdev.blockcnt || count > disk->bdev.blockcnt - lba) {
		complete_nvme(bdev_io, SPDK_NVME_SC_LBA_OUT_OF_RANGE);
	} else if (is_write && tt_disk_is_view(disk)) {
		complete_nvme(bdev_io, NAMESPACE_IS_WRITE_PROTECTED);
	} else if (disk->expired) {
		spdk_bdev_io_complete(bdev_io, SPDK_BDEV_IO_STATUS_FAILED);
	} else {
		context->io = (struct tt_io){
			.type = is_write ? TT_IO_WRITE : TT_IO_READ,
			.fua = is_write && (command->cdw12 & SPDK_NVME_IO_FLAGS_FORCE_UNIT_ACCESS),
			/* SPDK does not align the buffers of these. */
			.must_copy = true,
			.iov = iov,
			.iovcnt = iovcnt,
			.volume = disk->volume.handle,
			.offset = lba * disk->bdev.blocklen,
			.length = length,
			.at = disk->at,
			.done = io_done,
		};
		tt_port_submit(&context->thread_port->port, &context->io);
	}
}

static void
submit_nvme(struct spdk_io_channel *io_channel, struct spdk_bdev_io *bdev_io)
{
	struct tt_bdev_io *context = start_context(io_channel, bdev_io);
	const struct spdk_bdev_io_nvme_passthru_params *params = &bdev_io->u.nvme_passthru;
	struct iovec *iov = &context->iov;
	int iovcnt = 1;

	if (bdev_io->type == SPDK_BDEV_IO_TYPE_NVME_IOV_MD) {
		iov = params->iovs;
		iovcnt = params->iovcnt;
	} else {
		*iov = (struct iovec){params->buf, params->buf != NULL ? params->nbytes : 0};
	}
	if (room_in(iov, iovcnt) < params->nbytes) {
		complete_nvme(bdev_io, SPDK_NVME_SC_INVALID_FIELD);
	} else if (params->cmd.opc == SPDK_NVME_OPC_READ ||
		   params->cmd.opc == SPDK_NVME_OPC_WRITE) {
		submit_nvme_transfer(context, bdev_io, iov, iovcnt);
	} else {
		submit_vendor_command(context, bdev_io, iov, iovcnt);
	}
}

void
tt_submit_bdev_io(struct spdk_io_channel *io_channel, struct spdk_bdev_io *bdev_io)
{
	const struct tt_disk *disk = bdev_io->bdev->ctxt;

	switch (bdev_io->type) {
	case SPDK_BDEV_IO_TYPE_READ:
		if (disk->expired) {
			break;
		}
		submit_read(io_channel, bdev_io);
		return;
	case SPDK_BDEV_IO_TYPE_WRITE:
		submit_change(io_channel, bdev_io, TT_IO_WRITE);
		return;
	case SPDK_BDEV_IO_TYPE_UNMAP:
	case SPDK_BDEV_IO_TYPE_WRITE_ZEROES:
		submit_change(io_channel, bdev_io, TT_IO_ZERO);
		return;
	case SPDK_BDEV_IO_TYPE_COPY:
		submit_change(io_channel, bdev_io, TT_IO_COPY);
		return;
	case SPDK_BDEV_IO_TYPE_FLUSH:
		submit_change(io_channel, bdev_io, TT_IO_FLUSH);
		return;
	case SPDK_BDEV_IO_TYPE_NVME_IO:
	case SPDK_BDEV_IO_TYPE_NVME_IOV_MD:
		submit_nvme(io_channel, bdev_io);
		return;
	default:
		/*
		 * SPDK ends a reset itself once I/O has drained. One gets here if the base hangs.
		 */
		break;
	}
	spdk_bdev_io_complete(bdev_io, SPDK_BDEV_IO_STATUS_FAILED);
}

/* A view has the same types as a volume: NVMe-oF cannot export a bdev that takes no writes. */
bool
tt_supports_io_type(void *disk, enum spdk_bdev_io_type type)
{
	return type == SPDK_BDEV_IO_TYPE_READ || type == SPDK_BDEV_IO_TYPE_WRITE ||
	       type == SPDK_BDEV_IO_TYPE_UNMAP || type == SPDK_BDEV_IO_TYPE_WRITE_ZEROES ||
	       type == SPDK_BDEV_IO_TYPE_COPY || type == SPDK_BDEV_IO_TYPE_FLUSH ||
	       type == SPDK_BDEV_IO_TYPE_RESET || type == SPDK_BDEV_IO_TYPE_NVME_IO;
}

static void
destroy_io_channel(void *device, void *context)
{
	struct tt_thread_port *thread_port = context;

	tt_port_fini(&thread_port->port);
	tt_bdev_media_close(&thread_port->media);
}

static int
create_io_channel(void *arg, void *context)
{
	struct tt_thread_port *thread_port = context;
	struct tt_device *device = arg;
	int rc;

	thread_port->owner = device->owner;
	thread_port->thread = spdk_get_thread();
	STAILQ_INIT(&thread_port->outgoing);
	STAILQ_INIT(&thread_port->finished);
	rc = tt_bdev_media_open(&thread_port->media, device->base.desc);
	thread_port->media.never_waits = true;
	if (rc == 0) {
		rc = tt_port_init(&thread_port->port, &device->owner->life.engine->io,
				  &thread_port->media.media, pass_on);
	}
	if (rc != 0) {
		destroy_io_channel(device, thread_port);
	}
	return rc;
}

void
tt_thread_ports_register(struct tt_device *device)
{
	spdk_io_device_register(device, create_io_channel, destroy_io_channel,
				sizeof(struct tt_thread_port), "timetravel_store");
}
