/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Writes and nearly valid vendor commands, forged places to go on among them, against the real
 * engine. No command may hang, leave stale bytes in a reply, move the window or upset the tables.
 */

#include "guest/command.h"
#include "sim/machine.h"

#define PAGE 4096U
#define VOLUME_PAGES 40U
#define MAX_STEPS 32U
#define STALE 0xa5
#define PATIENCE (10 * TT_SEC)

static struct tt_sim_machine g_machine;
static int g_status;

static void
io_done(struct tt_io *io, int status)
{
	g_status = status;
}

static void
request_done(struct tt_guest_request *request, int status)
{
	g_status = status;
}

static void
write_pages(struct tt_volume *volume, uint8_t choice)
{
	static uint8_t pages[4 * PAGE] __attribute__((aligned(PAGE)));
	struct iovec iov = {pages, (size_t)(choice % 4 + 1) * PAGE};
	struct tt_io io = {.type = TT_IO_WRITE,
			   .iov = &iov,
			   .iovcnt = 1,
			   .volume = volume,
			   .offset = (uint64_t)(choice / 8) * PAGE,
			   .length = iov.iov_len,
			   .at = TT_LIVE,
			   .done = io_done};

	memset(pages, choice % 64 + 1, sizeof(pages));
	g_status = -EINPROGRESS;
	tt_port_submit(&g_machine.port, &io);
	assert(tt_sim_await(&g_machine, &g_status, PATIENCE) == 0);
}

static uint64_t
take_point(struct tt_decoder *in)
{
	uint64_t choice = tt_get(in, 1);

	return choice % 4 << 56 | choice / 4;
}

static void
send_command(struct tt_volume *volume, uint8_t opcode, struct tt_decoder *in)
{
	uint8_t entry[TT_GUEST_COMMAND_SIZE] = {opcode};
	struct tt_encoder out = tt_encoder(entry + 40, 24);
	uint64_t seq = volume->history->seq, choice = tt_get(in, 1);
	size_t size = (size_t)104 << choice % 8;
	uint8_t *buffer = memset(malloc(size), STALE, size);
	struct iovec iov[] = {{buffer, 7}, {buffer + 7, size - 7}};
	struct tt_guest_request request = {
		volume, entry, iov, SPDK_COUNTOF(iov), size, .done = request_done};
	int status;

	tt_put(&out, tt_get(in, 1), 8);
	tt_put(&out, (choice / 64) << 30 | tt_get(in, 1), 4);
	tt_put(&out, tt_get(in, 1), 4);
	tt_put(&out, take_point(in), 8);
	out = tt_encoder(entry + 8, 8);
	tt_put(&out, take_point(in), 8);
	out = tt_encoder(buffer, size);
	for (uint32_t i = 0; tt_guest_sends_data(opcode) && i < 3U * (entry[40] % 4); i++) {
		tt_put(&out, tt_get(in, 1) % 64 * (PAGE / TT_SIM_SECTOR), 8);
	}

	/* Living through the guest's rest, poll by poll, would take most of the run. */
	g_machine.now += TT_SEC / 4;
	g_status = -EINPROGRESS;
	tt_guest_submit(&g_machine.engine->guest_scheduler, &request);
	status = tt_sim_await(&g_machine, &g_status, PATIENCE);
	assert(status != -EINPROGRESS && status != TT_GUEST_INTERNAL_ERROR &&
	       status != TT_GUEST_READ_ERROR && status != TT_GUEST_WRITE_FAULT);
	assert(status != TT_GUEST_SUCCESS || tt_guest_sends_data(opcode) ||
	       memcmp(buffer + size - 4, "\xa5\xa5\xa5\xa5", 4) != 0);
	assert(volume->history->seq == seq ||
	       (status == TT_GUEST_SUCCESS &&
		tt_guest_check_access(opcode, TT_GUEST_QUERY) == TT_GUEST_ACCESS_DENIED));
	free(buffer);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const uint8_t opcodes[] = {
		TT_GUEST_OP_ADDR_QUERY, TT_GUEST_OP_ADDR_QUERY_RANGE, TT_GUEST_OP_ADDR_QUERY_ALL,
		TT_GUEST_OP_TIME_QUERY, TT_GUEST_OP_TIME_QUERY_RANGE, TT_GUEST_OP_TIME_QUERY_ALL,
		TT_GUEST_OP_ROLLBACK,	TT_GUEST_OP_ROLLBACK_ALL,     TT_GUEST_OP_RANGE_MOVE,
	};
	struct tt_blueprint blueprint = tt_sim_blueprint(PAGE, 16, 128, VOLUME_PAGES);
	struct tt_decoder in = tt_decoder(data, size);
	struct tt_volume *volume;

	blueprint.policy.values[TT_GUEST_ACCESS] = TT_GUEST_ROLLBACK;
	tt_sim_machine_init(&g_machine, 1, tt_geometry_size(&blueprint.geometry));
	assert(tt_sim_create(&g_machine, &blueprint) == 0);
	volume = TAILQ_FIRST(&g_machine.history->volumes);
	write_pages(volume, 3);
	write_pages(volume, 10);

	for (uint32_t step = 0; step < MAX_STEPS && tt_decoder_left(&in) > 0; step++) {
		uint8_t choice = tt_get(&in, 1) % (SPDK_COUNTOF(opcodes) + 3);

		if (choice < SPDK_COUNTOF(opcodes)) {
			send_command(volume, opcodes[choice], &in);
		} else {
			write_pages(volume, tt_get(&in, 1));
		}
	}
	assert(tt_point_oldest(volume).seq == volume->created.seq);
	assert(tt_sim_recount(&g_machine) == NULL);
	tt_sim_machine_fini(&g_machine);
	return 0;
}
