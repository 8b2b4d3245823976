/* SPDX-License-Identifier: BSD-3-Clause */

#include "replication/pair.h"

#include "index/stamps.h"
#include "ops/admin.h"
#include "ops/groups.h"

void
check_point(struct side *side, uint32_t index, uint64_t at, const struct state *state)
{
	uint32_t tags[MAX_PAGES];

	REQUIRE(member_of(side, index)->size >= (uint64_t)state->pages[index] * g_pair.page_size);
	read_tags(side, index, at, state->pages[index], tags);
	for (uint32_t page = 0; page < state->pages[index]; page++) {
		uint32_t wanted = state->tags[index][page];

		bool is_right = tags[page] == wanted || (tags[page] == UINT32_MAX && wanted != 0 &&
							 g_pair.may_be_purged[wanted]);

		if (!is_right) {
			fprintf(stderr,
				"Page %u of member %u has %u at seq %" PRIu64
				", and had %u at the source's %" PRIu64 ".\n",
				page, index, tags[page], at, wanted, state->seq);
		}
		REQUIRE(is_right);
	}
}

/* Returns how the point was refused, if it was. */
static int
check_when(uint32_t index, struct tt_when when, const struct state *state)
{
	struct tt_pinning view = {.task.volume = member_of(g_pair.replica, index), .at = when};
	int rc = run_task(g_pair.replica, &g_tt_pin, &view.task);

	if (rc == 0) {
		check_point(g_pair.replica, index, view.pin.point.seq, state);
		REQUIRE(run_task(g_pair.replica, &g_tt_unpin, &view.task) == 0);
	}
	return rc;
}

/* In the last microsecond that a replica has, the source may have gone on to change again. */
static const struct state *
shown_at(const struct tt_replica *replica, int64_t wall, const struct state *state)
{
	return wall == replica->as_of + 1 && state->seq > replica->position ?
		       state_at(replica->position) :
		       state;
}

static void
check_time(uint32_t index, const struct state *state)
{
	const struct tt_volume *volume = member_of(g_pair.replica, index);
	bool is_last = state == &g_pair.states[g_pair.state_count - 1];
	int64_t wall = !is_last && below(2) ? state[1].wall - 1 : state->wall;
	int rc;

	if (state->pages[index] == 0 ||
	    (wall > g_pair.parted_wall && wall < g_pair.promoted_wall)) {
		return;
	}
	rc = check_when(index, (struct tt_when){TT_WHEN_WALL, .value = wall},
			shown_at(&volume->replica, wall, state));
	REQUIRE(rc == 0 ||
		(rc == -ERANGE && (!g_pair.is_roomy || wall > volume->replica.as_of + 1)));
	g_events[CHECKED_TIMES] += rc == 0;
	if (state->seq != 0) {
		rc = check_when(index,
				(struct tt_when){TT_WHEN_ORIGIN, .value = (int64_t)state->seq},
				state);
		REQUIRE(rc == 0 || (rc == -ERANGE &&
				    (!g_pair.is_roomy || state->seq > volume->replica.position)));
	}
}

static void
check_snapshot(uint32_t number, bool must_exist)
{
	const struct snapshot *snapshot = &g_pair.snapshots[number];
	struct tt_when when = {.kind = TT_WHEN_SNAPSHOT};
	const struct tt_pin *first = NULL;

	snprintf(when.snapshot, sizeof(when.snapshot), "%u", number);
	for (uint32_t i = 0; i < snapshot->members; i++) {
		int rc = check_when(i, when, &snapshot->state);

		REQUIRE(rc == 0 || !must_exist || snapshot->seq == 0);
		g_events[CHECKED_SNAPSHOTS] += rc == 0;
	}
	for (uint32_t i = 0; must_exist && snapshot->seq != 0 && i < snapshot->members; i++) {
		const struct tt_pin *pin =
			tt_pins_snapshot(&member_of(g_pair.replica, i)->pins, when.snapshot);

		first = first != NULL ? first : pin;
		REQUIRE(pin->point.seq == first->point.seq);
	}
}

static void
check_member(uint32_t index, uint64_t position, bool has_all)
{
	const struct tt_volume *volume = member_of(g_pair.replica, index);

	g_events[UNFINISHED_CHANGES] += tt_is_unsettled(volume);
	g_events[EXPIRED_ON_REPLICAS] += volume->window_start.seq > volume->replica.born.seq;
	REQUIRE(volume->replica.position == position);
	REQUIRE(volume->window_start.seq <= volume->replica.last.point.seq);
	REQUIRE(!has_all || state_at(position) == &g_pair.states[g_pair.state_count - 1]);
	if (state_at(position)->seq != 0) {
		check_point(g_pair.replica, index, TT_LIVE, state_at(position));
	}
	for (uint32_t i = 0; i < (has_all ? 30 : 2); i++) {
		uint32_t back = below(below(2) ? 40 : MAX_STATES) % g_pair.state_count;

		check_time(index, &g_pair.states[g_pair.state_count - 1 - back]);
	}
}

/* The stream stands still meanwhile, which may be in the middle of a change. */
void
check_replica(bool has_all)
{
	const struct tt_history *source = g_pair.source->machine.history;
	uint64_t position = 0;

	for (g_pair.is_link_paused = true; g_pair.link.is_receiving;) {
		step();
	}
	for (uint32_t i = 0; i < g_pair.member_count; i++) {
		position = spdk_max(position, member_of(g_pair.replica, i)->replica.position);
	}
	REQUIRE(position <= source->seq && tt_clock_lost(&source->clock, position) == NULL);
	for (uint32_t i = 0; i < g_pair.member_count; i++) {
		if (has_all || member_of(g_pair.replica, i)->replica.position != 0) {
			check_member(i, position, has_all);
		}
	}
	for (uint32_t i = 0; i < g_pair.snapshot_count; i++) {
		if (has_all || below(g_pair.snapshot_count) == 0) {
			check_snapshot(i, has_all && g_pair.is_roomy);
		}
	}
	g_pair.is_link_paused = false;
}
