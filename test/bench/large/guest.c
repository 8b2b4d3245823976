/* SPDX-License-Identifier: BSD-3-Clause */

#include "bench/large/guest.h"

#define FILL_PAGES (TT_MAX_IO_SIZE / TT_LARGE_PAGE)
#define FILL_DEPTH 8U
#define PATIENCE (60 * TT_SEC)

static struct tt_watched_page *
watched_at(struct tt_large_guest *guest, uint64_t page)
{
	return page % guest->stride == 0 ? &guest->watched[page / guest->stride] : NULL;
}

static void
remember(struct tt_watched_page *watched, uint64_t seq, uint32_t serial)
{
	assert(watched->count < TT_WATCHED_VERSIONS);
	watched->seqs[watched->count] = seq;
	watched->serials[watched->count++] = serial;
}

static uint32_t
serial_at(const struct tt_watched_page *watched, uint64_t at)
{
	uint32_t count = watched->count;

	while (count > 0 && at != TT_LIVE && watched->seqs[count - 1] > at) {
		count--;
	}
	return count > 0 ? watched->serials[count - 1] : 0;
}

static void
written(struct tt_io *io, int status)
{
	struct tt_guest_write *write = SPDK_CONTAINEROF(io, struct tt_guest_write, io);
	struct tt_large_guest *guest = write->guest;
	/* The stride is a multiple of the longest write, so only a first page can be watched. */
	struct tt_watched_page *watched = watched_at(guest, io->offset / TT_LARGE_PAGE);

	if (status != 0) {
		tt_give_up("a write failed: %s", strerror(-status));
	}
	if (watched != NULL) {
		remember(watched, io->seq, write->serial);
	}
	guest->longest_write = spdk_max(guest->longest_write, guest->machine->now - write->began);
	guest->idle[guest->idle_count++] = write;
}

static void
await_depth(struct tt_large_guest *guest, uint32_t depth)
{
	uint64_t began = guest->machine->now;

	while (TT_GUEST_DEPTH - guest->idle_count > depth) {
		tt_machine_step(guest->machine);
		if (guest->machine->now - began > PATIENCE) {
			tt_give_up("a write does not end");
		}
	}
}

static void
start_write(struct tt_large_guest *guest, uint64_t page, uint32_t count)
{
	struct tt_guest_write *write = guest->idle[--guest->idle_count];

	assert(guest->last_serial + count <= TT_MAX_SERIAL);
	write->serial = guest->last_serial + 1;
	write->began = guest->machine->now;
	write->iov.iov_len = (size_t)count * TT_LARGE_PAGE;
	for (size_t at = 0; at < write->iov.iov_len; at += TT_LARGE_PAGE) {
		tt_make_payload((uint8_t *)write->iov.iov_base + at, ++guest->last_serial);
	}
	write->io = (struct tt_io){.type = TT_IO_WRITE,
				   .iov = &write->iov,
				   .iovcnt = 1,
				   .volume = guest->machine->volume,
				   .offset = page * TT_LARGE_PAGE,
				   .length = write->iov.iov_len,
				   .done = written};
	tt_port_submit(&guest->machine->port, &write->io);
}

void
tt_guest_init(struct tt_large_guest *guest, struct tt_machine *machine, uint64_t pages)
{
	/* All of it is touched now, so that none counts as the store's memory later. */
	memset(guest, 0, sizeof(*guest));
	guest->machine = machine;
	guest->pages = pages;
	guest->stride = pages / TT_WATCHED_PAGES;
	assert(guest->stride % FILL_PAGES == 0);
	for (uint32_t i = 0; i < TT_GUEST_DEPTH; i++) {
		guest->writes[i].guest = guest;
		guest->writes[i].iov.iov_base = guest->buffers[i];
		guest->idle[guest->idle_count++] = &guest->writes[i];
	}
}

void
tt_guest_fill(struct tt_large_guest *guest)
{
	for (uint64_t page = 0; page < guest->pages; page += FILL_PAGES) {
		await_depth(guest, FILL_DEPTH - 1);
		start_write(guest, page, FILL_PAGES);
	}
	await_depth(guest, 0);
}

void
tt_guest_overwrite(struct tt_large_guest *guest, uint64_t count)
{
	while (count-- > 0) {
		await_depth(guest, TT_GUEST_DEPTH - 1);
		start_write(guest, tt_random_below(&guest->random, guest->pages), 1);
	}
	await_depth(guest, 0);
}

void
tt_guest_follow_rollback(struct tt_large_guest *guest, uint64_t end, uint64_t to, uint64_t seq)
{
	for (uint64_t page = 0; page < end; page += guest->stride) {
		struct tt_watched_page *watched = watched_at(guest, page);

		remember(watched, seq, serial_at(watched, to));
	}
}

uint64_t
tt_guest_any_watched(struct tt_large_guest *guest)
{
	return tt_random_below(&guest->random, TT_WATCHED_PAGES) * guest->stride;
}

static void
was_read(struct tt_io *io, int status)
{
	if (status != 0) {
		tt_give_up("a read failed: %s", strerror(-status));
	}
	io->done = NULL;
}

uint64_t
tt_guest_read(struct tt_large_guest *guest, uint64_t page, uint64_t at)
{
	struct tt_machine *machine = guest->machine;
	const struct tt_watched_page *watched = watched_at(guest, page);
	uint64_t reads = machine->medium.counts.reads, began = machine->now;
	uint8_t bytes[TT_LARGE_PAGE];
	struct tt_io io = {.type = TT_IO_READ,
			   .iov = &(struct iovec){bytes, sizeof(bytes)},
			   .iovcnt = 1,
			   .volume = machine->volume,
			   .offset = page * TT_LARGE_PAGE,
			   .length = sizeof(bytes),
			   .at = at,
			   .done = was_read};

	tt_port_submit(&machine->port, &io);
	while (io.done != NULL) {
		tt_machine_step(machine);
		if (machine->now - began > PATIENCE) {
			tt_give_up("a read does not end");
		}
	}
	if (watched != NULL && tt_payload_serial(bytes) != serial_at(watched, at)) {
		tt_give_up("page %" PRIu64 " at seq:%" PRIu64 " has write %u in place of %u", page,
			   at, tt_payload_serial(bytes), serial_at(watched, at));
	}
	return machine->medium.counts.reads - reads;
}
