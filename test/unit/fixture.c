/* SPDX-License-Identifier: BSD-3-Clause */

#include "fixture.h"

#include "ops/protect.h"
#include "ops/provision.h"
#include "ops/volume_policy.h"

struct tt_sim_machine g_machine;
struct tt_error g_error;
struct tt_volume *g_volume;

static int g_status;
static uint32_t g_buffer[TT_MAX_IO_SIZE / sizeof(uint32_t)] __attribute__((aligned(64)));

struct tt_blueprint
small_store(void)
{
	struct tt_blueprint blueprint = tt_sim_blueprint(PAGE, 16, 256, 1024);

	blueprint.policy.values[TT_DELTA] = false;
	blueprint.policy.values[TT_GUARD_RETENTION_SEC] = 0;
	return blueprint;
}

void
set_up_with_limits(const struct tt_blueprint *blueprint, struct tt_index_limits limits)
{
	g_volume = NULL;
	tt_sim_machine_init(&g_machine, 1, tt_geometry_size(&blueprint->geometry));
	g_machine.env.limits = limits;
	CU_ASSERT_EQUAL_FATAL(tt_sim_create(&g_machine, blueprint), 0);
}

void
set_up(const struct tt_blueprint *blueprint)
{
	set_up_with_limits(blueprint, (struct tt_index_limits){0});
}

void
tear_down(void)
{
	if (g_machine.history != NULL) {
		CU_ASSERT_PTR_NULL(tt_sim_recount(&g_machine));
	}
	tt_sim_machine_fini(&g_machine);
}

struct tt_volume *
volume(void)
{
	return g_volume != NULL ? g_volume : TAILQ_FIRST(&g_machine.history->volumes);
}

uint64_t
newest(void)
{
	return g_machine.history->seq;
}

uint64_t
data_pages(void)
{
	return tt_history_data_pages(g_machine.history);
}

struct tt_content
content_at(uint64_t page, uint64_t seq)
{
	return tt_sim_version(&g_machine, volume(), page, seq).content;
}

uint64_t
offset_of_content(uint64_t id)
{
	return tt_content_location(&g_machine.history->store.contents, id) * PAGE;
}

uint64_t
offset_of(uint64_t page)
{
	return offset_of_content(content_at(page, TT_LIVE).id);
}

void
seal(void)
{
	uint64_t end = g_machine.now + PATIENCE;
	bool is_sealed = false;

	while (!is_sealed) {
		struct tt_volume *each;

		assert(g_machine.now < end);
		tt_sim_step(&g_machine);
		is_sealed = true;
		TAILQ_FOREACH(each, &g_machine.history->volumes, link) {
			each->wants_seal = !TAILQ_EMPTY(&each->batches);
			is_sealed &= !each->wants_seal;
		}
	}
}

void
let_pass(uint64_t time)
{
	uint64_t end = g_machine.now + time;

	/* Only the last second is lived through. */
	g_machine.now = spdk_max(g_machine.now, tt_sub_or_zero(end, TT_SEC));
	while (g_machine.now < end) {
		tt_sim_step(&g_machine);
	}
}

void
live_for(uint32_t seconds)
{
	while (seconds-- > 0) {
		let_pass(TT_SEC);
	}
}

int
restart(bool cut_power)
{
	g_volume = NULL;
	tt_sim_crash(&g_machine, cut_power);
	return tt_sim_load(&g_machine);
}

static int
await(void)
{
	tt_sim_await(&g_machine, &g_status, PATIENCE);
	assert(g_status != -EINPROGRESS);
	return g_status;
}

static void
io_done(struct tt_io *io, int status)
{
	g_status = status;
}

static int
submit_and_await(struct tt_io *io)
{
	io->volume = volume();
	io->done = io_done;
	g_status = -EINPROGRESS;
	tt_port_submit(&g_machine.port, io);
	return await();
}

int
copy_bytes(uint64_t source, uint64_t offset, uint64_t length)
{
	return submit_and_await(&(struct tt_io){
		.type = TT_IO_COPY, .offset = offset, .length = length, .source = source});
}

static int
run_io(enum tt_io_type type, uint64_t page, uint64_t count, uint64_t seq)
{
	struct iovec iov = {g_buffer, count * PAGE};
	struct tt_io io = {.type = type,
			   .iov = &iov,
			   .iovcnt = 1,
			   .offset = page * PAGE,
			   .length = count * PAGE,
			   .at = seq};

	return submit_and_await(&io);
}

int
write_pages(uint64_t page, uint32_t count, uint32_t value)
{
	for (size_t i = 0; i < count * (PAGE / sizeof(value)); i++) {
		g_buffer[i] = value;
	}
	return run_io(TT_IO_WRITE, page, count, TT_LIVE);
}

int
write_page(uint64_t page, const void *bytes)
{
	memcpy(g_buffer, bytes, PAGE);
	return run_io(TT_IO_WRITE, page, 1, TT_LIVE);
}

int
read_bytes(uint64_t page, uint64_t seq, void *bytes)
{
	int rc = run_io(TT_IO_READ, page, 1, seq);

	memcpy(bytes, g_buffer, PAGE);
	return rc;
}

int
trim_pages(uint64_t page, uint64_t count)
{
	return run_io(TT_IO_ZERO, page, count, TT_LIVE);
}

int
flush(void)
{
	return run_io(TT_IO_FLUSH, 0, 0, TT_LIVE);
}

int64_t
read_page(uint64_t page, uint64_t seq)
{
	if (run_io(TT_IO_READ, page, 1, seq) != 0) {
		return UNREADABLE;
	}
	CU_ASSERT(memcmp(g_buffer, g_buffer + 1, PAGE - sizeof(*g_buffer)) == 0);
	return g_buffer[0];
}

static void
task_done(struct tt_task *task)
{
	g_error = task->error;
	g_status = task->error.code;
}

void
start_task(const struct tt_task_type *type, struct tt_task *task)
{
	task->volume = task->volume != NULL ? task->volume : volume();
	task->done = task_done;
	g_status = -EINPROGRESS;
	tt_sim_submit(&g_machine, type, task);
}

int
await_task(void)
{
	return await();
}

struct tt_when
when(const char *text)
{
	struct tt_when result;

	CU_ASSERT_EQUAL(tt_when_parse(&result, "at", text, &g_error), 0);
	return result;
}

struct tt_when
when_seq(uint64_t seq)
{
	return (struct tt_when){.kind = TT_WHEN_SEQ, .value = (int64_t)seq};
}

int64_t
resolve(const char *text)
{
	struct tt_query query = {.kind = TT_QUERY_READ, .until = when(text)};
	int rc = RUN_TASK(&g_tt_query, &query);

	return rc != 0 ? rc : (int64_t)query.position.until;
}

int64_t
recover_page(uint64_t page, struct tt_when at)
{
	static struct tt_missing missing;
	static uint32_t words[PAGE / sizeof(uint32_t)];
	struct tt_query query = {.kind = TT_QUERY_READ,
				 .until = at,
				 .offset = page * PAGE,
				 .length = PAGE,
				 .data = (uint8_t *)words,
				 .missing = &missing};

	missing = (struct tt_missing){0};
	if (RUN_TASK(&g_tt_query, &query) != 0) {
		return UNREADABLE;
	}
	return missing.pages > 0 ? MISSING : (int64_t)words[0];
}

int
roll_back_all(uint64_t seq)
{
	struct tt_rollback rollback = {.length = volume()->size, .to = when_seq(seq)};

	return RUN_TASK(&g_tt_rollback, &rollback);
}

int
snapshot(const char *name, bool create)
{
	struct tt_pinning pinning = {0};

	snprintf(pinning.pin.name, TT_NAME_SIZE, "%s", name);
	return RUN_TASK(create ? &g_tt_pin : &g_tt_unpin, &pinning);
}

int
set_policy(enum tt_setting setting, uint64_t value)
{
	struct tt_set_policy request = {0};

	request.change.given[setting] = true;
	request.change.values[setting] = value;
	return RUN_TASK(&g_tt_set_policy, &request);
}

struct tt_volume *
new_volume(const char *name, uint64_t pages)
{
	struct tt_new_volume request = {.info = {.block_size = 512, .size = pages * PAGE}};

	snprintf(request.info.name, TT_NAME_SIZE, "%s", name);
	memcpy(&request.info.uuid, name, spdk_min(strlen(name), sizeof(request.info.uuid)));
	CU_ASSERT_EQUAL_FATAL(RUN_TASK(&g_tt_new_volume, &request), 0);
	return request.made.handle;
}

struct tt_volume *
volume_named(const char *name)
{
	struct tt_volume *found = tt_volume_find(g_machine.history, name);

	assert(found != NULL);
	return found;
}

int
set_own_policy(enum tt_setting setting, uint64_t value)
{
	struct tt_set_volume_policy request = {0};

	request.change.given[setting] = true;
	request.change.values[setting] = value;
	return RUN_TASK(&g_tt_set_volume_policy, &request);
}

int
set_quota(uint64_t mib)
{
	struct tt_set_volume_policy request = {.has_quota = true, .quota_mib = mib};

	return RUN_TASK(&g_tt_set_volume_policy, &request);
}

int
set_keep(const char *text)
{
	struct tt_set_volume_policy request = {.has_keep = true};
	int rc = tt_keep_parse(&request.keep, text, &g_error);

	return rc != 0 ? rc : RUN_TASK(&g_tt_set_volume_policy, &request);
}

int
lock_store(uint64_t seconds)
{
	struct tt_lock_change request = {.duration_sec = seconds};

	return RUN_TASK(&g_tt_lock_change, &request);
}
