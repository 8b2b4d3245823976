/* SPDX-License-Identifier: BSD-3-Clause */

/* For the writer: reads and merges the pages of a change that cannot be written as they came. */

#include "io/write.h"

static const uint8_t g_zeros[TT_MAX_PAGE_SIZE];

/* A write is merged in a copy of all its pages; a trim needs only the two edges. */
static uint8_t *
edge_buffer(const struct tt_write *write, int edge)
{
	uint64_t last = write->type == TT_RECORD_WRITE ? write->claim.count - 1 : 1;

	return write->buffer + (edge == TT_FIRST_EDGE ? 0 : last * write->history->page_size);
}

static void
end_read(struct tt_write *write)
{
	bool needs_source = write->io->type == TT_IO_COPY && write->stage != TT_WRITE_READ_SOURCE;

	if (--write->reads_left == 0) {
		tt_write_schedule(write, needs_source ? TT_WRITE_READ_SOURCE : TT_WRITE_MERGE);
	}
}

static void
read_done(struct tt_io *io, int status)
{
	struct tt_write *write = SPDK_CONTAINEROF(io, struct tt_staging_read, io)->write;

	if (status != 0) {
		write->status = status;
	}
	end_read(write);
}

static void
start_read(struct tt_write *write, int slot, uint64_t offset, uint64_t length, void *buffer)
{
	struct tt_staging_read *read = &write->reads[slot];

	read->write = write;
	read->iov = (struct iovec){buffer, length};
	read->io = (struct tt_io){
		.type = TT_IO_READ,
		.iov = &read->iov,
		.iovcnt = 1,
		.volume = write->io->volume,
		.offset = offset,
		.length = length,
		.at = TT_LIVE,
		.done = read_done,
	};
	write->reads_left++;
	tt_port_read(&write->path->port, &read->io);
}

void
tt_stage_read_edges(struct tt_write *write)
{
	uint32_t page_size = write->history->page_size;

	write->reads_left = 1;
	for (int edge = 0; edge < TT_EDGES; edge++) {
		if (write->claim.edges[edge]) {
			start_read(write, edge,
				   tt_extent_edge_page(&write->claim, edge) * page_size, page_size,
				   edge_buffer(write, edge));
		}
	}
	end_read(write);
}

void
tt_stage_read_source(struct tt_write *write)
{
	start_read(write, 0, tt_write_source(write), write->length,
		   write->buffer + write->offset % write->history->page_size);
}

void
tt_stage_merge(struct tt_write *write)
{
	uint32_t page_size = write->history->page_size;
	struct tt_io *io = write->io;

	if (io->type == TT_IO_ZERO) {
		struct tt_merge edges = {
			.current = {edge_buffer(write, TT_FIRST_EDGE),
				    edge_buffer(write, TT_LAST_EDGE)},
			.source = {g_zeros, g_zeros},
		};

		tt_edges_merge(&edges, &write->extent, write->offset, write->length, page_size);
		memcpy(write->pages, edges.pages, sizeof(edges.pages));
		memcpy(io->crcs, edges.crcs, sizeof(edges.crcs));
		return;
	}
	if (io->type == TT_IO_WRITE) {
		spdk_copy_iovs_to_buf(write->buffer + io->offset % page_size, io->length, io->iov,
				      io->iovcnt);
	}
	for (uint64_t i = 0; i < write->extent.count; i++) {
		write->pages[i] = write->buffer + i * page_size;
		io->crcs[i] = tt_crc(write->pages[i], page_size);
	}
	write->extent.edges[TT_FIRST_EDGE] = write->extent.edges[TT_LAST_EDGE] = false;
}
