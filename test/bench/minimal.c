/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The minimal device: a bdev with no history and no index, which does only what any device with the
 * store's promises must. It copies and checksums a write, checks a read, and adds a block of
 * journal to a write that comes alone. Pages stay in place, so its speed bounds a volume's except
 * where a log can merge writes.
 */

#include "util/codec.h"

#include "spdk/bdev_module.h"
#include "spdk/env.h"
#include "spdk/rpc.h"
#include "spdk/string.h"
#include "spdk/thread.h"

#define PAGE 4096U
#define MAX_PAGES 32U
#define JOURNAL_BLOCKS 256U
#define MAX_WRITES 256U

struct request {
	uint32_t pending;
	bool has_failed;
	uint8_t *copy;
};

/* There is one, and one thread uses it at a time. */
static struct {
	struct spdk_bdev bdev;
	struct spdk_bdev_desc *base;
	uint32_t *crcs;
	uint8_t *memory;
	uint8_t *free_copies[MAX_WRITES];
	uint32_t writes;
	uint64_t journal_head;
} g_device;

static uint32_t *
crcs_of(const struct spdk_bdev_io *io)
{
	return &g_device.crcs[io->u.bdev.offset_blocks];
}

static bool
is_sound(const struct spdk_bdev_io *read)
{
	const uint8_t *pages = read->u.bdev.iovs->iov_base;
	bool is_sound = true;

	for (uint64_t i = 0; i < read->u.bdev.num_blocks; i++) {
		is_sound &= tt_crc(pages + i * PAGE, PAGE) == crcs_of(read)[i];
	}
	return is_sound;
}

static void
base_done(struct spdk_bdev_io *base_io, bool success, void *arg)
{
	struct spdk_bdev_io *io = arg;
	struct request *request = (struct request *)io->driver_ctx;

	spdk_bdev_free_io(base_io);
	request->has_failed |= !success || (io->type == SPDK_BDEV_IO_TYPE_READ && !is_sound(io));
	if (--request->pending > 0) {
		return;
	}
	if (request->copy != NULL) {
		g_device.free_copies[--g_device.writes] = request->copy;
	}
	spdk_bdev_io_complete(io, request->has_failed ? SPDK_BDEV_IO_STATUS_FAILED :
							SPDK_BDEV_IO_STATUS_SUCCESS);
}

static int
submit_write(struct spdk_io_channel *base, struct spdk_bdev_io *io, struct request *request)
{
	uint64_t pages = io->u.bdev.num_blocks;
	int rc = 0;

	assert(g_device.writes < MAX_WRITES);
	request->copy = g_device.free_copies[g_device.writes++];
	spdk_copy_iovs_to_buf(request->copy, pages * PAGE, io->u.bdev.iovs, io->u.bdev.iovcnt);
	for (uint64_t i = 0; i < pages; i++) {
		crcs_of(io)[i] = tt_crc(request->copy + i * PAGE, PAGE);
	}
	if (g_device.writes == 1) {
		request->pending++;
		rc = spdk_bdev_write_blocks(g_device.base, base, request->copy,
					    g_device.bdev.blockcnt +
						    g_device.journal_head++ % JOURNAL_BLOCKS,
					    1, base_done, io);
	}
	return rc != 0 ? rc :
			 spdk_bdev_write_blocks(g_device.base, base, request->copy,
						io->u.bdev.offset_blocks, pages, base_done, io);
}

static void
submit(struct spdk_io_channel *channel, struct spdk_bdev_io *io)
{
	struct spdk_io_channel *base = *(struct spdk_io_channel **)spdk_io_channel_get_ctx(channel);
	struct request *request = (struct request *)io->driver_ctx;
	int rc;

	*request = (struct request){.pending = 1};
	if (io->type == SPDK_BDEV_IO_TYPE_WRITE) {
		rc = submit_write(base, io, request);
	} else if (io->type == SPDK_BDEV_IO_TYPE_READ) {
		__builtin_prefetch(crcs_of(io));
		rc = spdk_bdev_read_blocks(g_device.base, base, io->u.bdev.iovs->iov_base,
					   io->u.bdev.offset_blocks, io->u.bdev.num_blocks,
					   base_done, io);
	} else {
		rc = spdk_bdev_flush_blocks(g_device.base, base, 0, g_device.bdev.blockcnt,
					    base_done, io);
	}
	assert(rc == 0);
}

static bool
supports(void *context, enum spdk_bdev_io_type type)
{
	return type == SPDK_BDEV_IO_TYPE_READ || type == SPDK_BDEV_IO_TYPE_WRITE ||
	       type == SPDK_BDEV_IO_TYPE_FLUSH;
}

static int
create_channel(void *device, void *context)
{
	*(struct spdk_io_channel **)context = spdk_bdev_get_io_channel(g_device.base);
	return 0;
}

static void
destroy_channel(void *device, void *context)
{
	spdk_put_io_channel(*(struct spdk_io_channel **)context);
}

static struct spdk_io_channel *
get_channel(void *context)
{
	return spdk_get_io_channel(&g_device);
}

static int
destruct(void *context)
{
	spdk_io_device_unregister(&g_device, NULL);
	spdk_bdev_close(g_device.base);
	spdk_dma_free(g_device.memory);
	free(g_device.crcs);
	return 0;
}

static const struct spdk_bdev_fn_table g_functions = {
	.destruct = destruct,
	.submit_request = submit,
	.io_type_supported = supports,
	.get_io_channel = get_channel,
};

static int
init_module(void)
{
	return 0;
}

static int
context_size(void)
{
	return sizeof(struct request);
}

static struct spdk_bdev_module g_module = {
	.name = "minimal", .module_init = init_module, .get_ctx_size = context_size};

SPDK_BDEV_MODULE_REGISTER(minimal, &g_module)

static void
ignore_event(enum spdk_bdev_event_type type, struct spdk_bdev *bdev, void *arg)
{
}

static int
create(void)
{
	const struct spdk_bdev *base = spdk_bdev_desc_get_bdev(g_device.base);

	g_device.bdev = (struct spdk_bdev){
		.name = "minimal",
		.product_name = "minimal",
		.blocklen = PAGE,
		.blockcnt = base->blockcnt - JOURNAL_BLOCKS,
		.max_rw_size = MAX_PAGES,
		.required_alignment = base->required_alignment,
		.module = &g_module,
		.fn_table = &g_functions,
	};
	g_device.crcs = calloc(base->blockcnt, sizeof(*g_device.crcs));
	g_device.memory = spdk_dma_malloc((size_t)MAX_WRITES * (MAX_PAGES + 1) * PAGE, PAGE, NULL);
	assert(base->blocklen == PAGE && g_device.crcs != NULL && g_device.memory != NULL);
	/* The odd page keeps the copies from competing for the same sets of the CPU's cache. */
	for (size_t i = 0; i < MAX_WRITES; i++) {
		g_device.free_copies[i] = g_device.memory + i * (MAX_PAGES + 1) * PAGE;
	}
	spdk_io_device_register(&g_device, create_channel, destroy_channel,
				sizeof(struct spdk_io_channel *), "minimal");
	return spdk_bdev_register(&g_device.bdev);
}

/* Makes the bdev "minimal" on the bdev "disk". */
static void
bench_minimal(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	int rc = spdk_bdev_open_ext("disk", true, ignore_event, NULL, &g_device.base);

	rc = rc != 0 ? rc : create();
	if (rc == 0) {
		spdk_jsonrpc_send_bool_response(request, true);
	} else {
		spdk_jsonrpc_send_error_response(request, rc, spdk_strerror(-rc));
	}
}
SPDK_RPC_REGISTER("bench_minimal", bench_minimal, SPDK_RPC_RUNTIME)
