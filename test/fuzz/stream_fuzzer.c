/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Forged chunks with right checksums, to a replica that has history. No stream may hang it, change
 * a point that it had, pass its quota, or log anything that a load would refuse.
 *
 * The input is a byte of options, a count of pages of data, and then items. With the lowest option,
 * the items are instead laid over those of the header.
 */

#include "ops/provision.h"
#include "ops/query.h"
#include "ops/volume_policy.h"
#include "replica/roles.h"
#include "sim/link.h"

#define PAGE 4096U
#define VOLUME_PAGES 40U
#define QUOTA_MIB 1U
#define PATIENCE (10 * TT_SEC)

#define FORGES_HEADER 1U

static struct tt_sim_machine g_machine;
static struct tt_sim_link g_link;
static const uint8_t *g_input;
static size_t g_input_size;
static int g_status;

static void
task_done(struct tt_task *task)
{
	g_status = task->error.code;
}

static void
run_task(struct tt_volume *volume, const struct tt_task_type *type, struct tt_task *task)
{
	task->volume = volume;
	task->done = task_done;
	g_status = -EINPROGRESS;
	tt_sim_submit(&g_machine, type, task);
	assert(tt_sim_await(&g_machine, &g_status, PATIENCE) == 0);
}

static void
io_done(struct tt_io *io, int status)
{
	g_status = status;
}

static void
write_pages(struct tt_volume *volume, uint8_t value)
{
	static uint8_t pages[4 * PAGE] __attribute__((aligned(PAGE)));
	struct iovec iov = {memset(pages, value, sizeof(pages)), sizeof(pages)};
	struct tt_io io = {.type = TT_IO_WRITE,
			   .iov = &iov,
			   .iovcnt = 1,
			   .volume = volume,
			   .length = sizeof(pages),
			   .done = io_done};

	g_status = -EINPROGRESS;
	tt_port_submit(&g_machine.port, &io);
	assert(tt_sim_await(&g_machine, &g_status, PATIENCE) == 0);
}

static void
change_role(struct tt_volume *volume, bool promotes)
{
	struct tt_volume_ref ref = tt_volume_describe(volume);
	struct tt_role_change change = {.promotes = promotes};

	tt_members_add(&change.members, &ref);
	run_task(volume, &g_tt_role_change, &change.task);
}

static void
forge(struct tt_chunk *chunk)
{
	uint8_t *items = chunk->head + TT_CHUNK_HEADER_SIZE;
	size_t size = spdk_min(g_input_size - 2, TT_CHUNK_ITEMS_SIZE);

	if (g_input[0] & FORGES_HEADER) {
		for (size_t i = 0; chunk->number == 0 && i < spdk_min(size, chunk->items_size);
		     i++) {
			items[i] ^= g_input[2 + i];
		}
	} else if (chunk->number > 0) {
		memcpy(items, g_input + 2, size);
		chunk->items_size = size;
		chunk->data_size = g_input[1] % 16 * PAGE;
		chunk->is_last = true;
	}
}

static int
send_stream(struct tt_volume *source, struct tt_volume *replica,
	    void (*tamper)(struct tt_chunk *chunk))
{
	tt_sim_link_reset(&g_link, &g_machine, &g_machine);
	tt_sim_link_add(&g_link, source, replica);
	tt_token_add(&g_link.sender.token, &replica->replica, &replica->uuid);
	g_link.tamper = tamper;
	return tt_sim_link_run(&g_link);
}

static void
check_point(struct tt_volume *replica, int64_t wall, uint8_t value)
{
	static uint8_t page[PAGE];
	struct tt_query query = {.kind = TT_QUERY_READ,
				 .until = {TT_WHEN_WALL, .value = wall},
				 .length = PAGE,
				 .data = page};

	run_task(replica, &g_tt_query, &query.task);
	assert(page[0] == value && page[PAGE - 1] == value);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct tt_blueprint blueprint = tt_sim_blueprint(PAGE, 16, 128, VOLUME_PAGES);
	struct tt_new_volume made = {.info = {"copy", {.u.raw = {3}}, 512, PAGE}};
	struct tt_set_volume_policy quota = {.has_quota = true, .quota_mib = QUOTA_MIB};
	struct tt_volume *source, *replica;
	int64_t wall;

	if (size < 2) {
		return 0;
	}
	g_input = data;
	g_input_size = size;
	blueprint.policy.values[TT_RECOVERY_MIB] = 0;
	tt_sim_machine_init(&g_machine, 1, tt_geometry_size(&blueprint.geometry));
	assert(tt_sim_create(&g_machine, &blueprint) == 0);
	source = TAILQ_FIRST(&g_machine.history->volumes);
	run_task(source, &g_tt_new_volume, &made.task);
	replica = made.made.handle;
	change_role(replica, false);
	run_task(replica, &g_tt_set_volume_policy, &quota.task);
	write_pages(source, 1);
	wall = tt_moment_of(g_machine.history, source->last_change).wall;
	write_pages(source, 2);
	assert(send_stream(source, replica, NULL) == 0);
	write_pages(source, 3);

	assert(send_stream(source, replica, forge) == 0 || g_link.error.message[0] != '\0');
	assert(!g_machine.history->store.failed);
	assert(tt_usage_of(replica).total <= QUOTA_MIB * TT_MIB / PAGE + TT_MAX_IO_PAGES);
	tt_sim_crash(&g_machine, false);
	assert(tt_sim_load(&g_machine) == 0);
	replica = tt_volume_find(g_machine.history, "copy");
	change_role(replica, true);
	check_point(replica, wall, 1);
	assert(tt_sim_recount(&g_machine) == NULL);
	tt_sim_machine_fini(&g_machine);
	return 0;
}
