/* SPDX-License-Identifier: BSD-3-Clause */

/* The rounds of replication, and a change of sides. */

#include "replication/pair.h"

#include "index/stamps.h"
#include "ops/admin.h"
#include "ops/provision.h"
#include "ops/purge.h"
#include "replica/roles.h"

static struct tt_replica_status g_status;

static void
apply_purges(void)
{
	for (uint32_t i = 0; i < g_status.request_count; i++) {
		static struct tt_purge purge;

		purge = (struct tt_purge){.task.volume =
						  tt_volume_find(g_pair.replica->machine.history,
								 g_status.requests[i].volume),
					  .request = g_status.requests[i].note.serial};
		if (below(4) == 0) {
			REQUIRE(run_task(g_pair.replica, &g_tt_purge, &purge.task) == 0);
			free(purge.snapshots);
		}
	}
	free(g_status.requests);
}

/* As a tool passes it on. */
static struct tt_token
ask_for_token(void)
{
	char text[TT_TOKEN_TEXT_SIZE];
	struct tt_token token;
	struct tt_error error;

	g_status = (struct tt_replica_status){.members = members_of(g_pair.replica)};
	REQUIRE(run_task(g_pair.replica, &g_tt_replica_status, &g_status.task) == 0);
	REQUIRE(tt_token_parse(&token, tt_token_text(text, &g_status.token), &error) == 0);
	apply_purges();
	return token;
}

void
end_stream(void)
{
	struct tt_sim_link *link = &g_pair.link;
	const struct tt_receive_counts *counts = &link->receiver.counts;
	int code;

	for (uint64_t end = g_pair.source->machine.now + 100 * TT_SEC; link->is_running; step()) {
		REQUIRE(g_pair.source->machine.now < end);
	}
	code = link->error.code;
	REQUIRE(code == 0 ?
			!link->was_spoiled :
			code == -ECONNRESET ||
				(code == -ENOLINK && (!g_pair.is_roomy || g_pair.seed % 2 == 0)) ||
				(link->was_spoiled && (code == -EILSEQ || code == -ENOTSUP)));
	REQUIRE(counts->lost_pages == 0);
	REQUIRE(counts->adjusted_times == 0 || g_pair.promoted_wall != 0);
	for (uint32_t i = 0; code == -ENOLINK && i < g_pair.member_count; i++) {
		g_pair.has_failed_rejoin |=
			member_of(g_pair.replica, i)->replica.binding.cannot_rejoin;
	}
	REQUIRE(!g_pair.is_roomy || g_pair.has_failed_rejoin || counts->gaps == 0);
	g_events[SPOILED_STREAMS] += link->was_spoiled;
	g_events[WHOLE_STREAMS] += link->is_delivered && code == 0;
	g_events[CHANGES] += counts->changes;
	g_events[GAPS] += counts->gaps;
	g_events[REFERENCES] += code == 0 ? link->sender.route.counts.references : 0;
	g_events[REFUSED_REFERENCES] += code == -ENOLINK;
	g_events[SNAPSHOTS] += counts->snapshots;
	g_events[PURGE_REQUESTS] += counts->purge_requests;
	g_events[REJOINS] += counts->rejoined;
	link->receiver.counts = (struct tt_receive_counts){0};
	link->was_spoiled = false;
	link->error.code = code != 0 ? -ECONNRESET : 0;
}

static void
move_follower(const struct tt_token *token)
{
	static struct tt_following following;

	following = (struct tt_following){.members = members_of(g_pair.source),
					  .name = "b",
					  .token = *token,
					  .max_lag_sec = 1};
	REQUIRE(run_task(g_pair.source, &g_tt_following, &following.task) == 0);
}

void
start_stream(bool may_spoil)
{
	struct tt_sim_link *link = &g_pair.link;
	struct tt_token token;

	end_stream();
	/* An archive has only the sender's word for where it stands. */
	if (link->is_delivered && link->error.code == 0 && below(2) == 0) {
		tt_sender_token(&link->sender, &token);
	} else {
		token = ask_for_token();
	}
	if (g_pair.has_follower) {
		move_follower(&token);
	}
	tt_sim_link_reset(link, &g_pair.source->machine, &g_pair.replica->machine);
	for (uint32_t i = 0; i < g_pair.member_count; i++) {
		tt_sim_link_add(link, member_of(g_pair.source, i), member_of(g_pair.replica, i));
		g_events[RESUMED_CHANGES] +=
			i < token.count && token.bookmarks[i].pending_offset > 0;
	}
	snprintf(link->sender.follower, TT_NAME_SIZE, "%s", g_pair.has_follower ? "b" : "");
	link->sender.token = token;
	if (may_spoil) {
		link->sender.max_bytes = below(2) ? (uint64_t)below(40) * g_pair.page_size : 0;
		link->fault = below(2) ? below(TT_LINK_FAULTS) : TT_LINK_SOUND;
		link->fault_at = below(8);
		/* All of it again, of which the replica must skip what it has. */
		link->sender.token.count = below(25) == 0 ? 0 : token.count;
	}
}

void
catch_up(void)
{
	for (uint32_t tries = 0; tries == 0 || g_pair.link.error.code != 0; tries++) {
		REQUIRE(tries < 30);
		start_stream(false);
		end_stream();
	}
}

static void
change_role(struct side *side, bool promotes)
{
	static struct tt_role_change change;

	change = (struct tt_role_change){.members = members_of(side), .promotes = promotes};
	REQUIRE(run_task(side, &g_tt_role_change, &change.task) == 0);
}

static void
replace_members(struct side *side)
{
	for (uint32_t i = 0; i < g_pair.member_count; i++) {
		struct tt_task task = {.volume = member_of(side, i)};

		REQUIRE(run_task(side, &g_tt_delete_volume, &task) == 0);
	}
	side->generation++;
	for (uint32_t i = 0; i < g_pair.member_count; i++) {
		add_member(side, i);
	}
}

/* The model keeps its states, which are now known only by their times. */
static void
restart_model(uint64_t position)
{
	const struct state *reached = state_at(position);

	for (uint32_t i = 0; i < g_pair.member_count; i++) {
		check_point(g_pair.source, i, TT_LIVE, reached);
	}
	g_pair.state_count = reached - g_pair.states + 1;
	g_pair.parted_wall = g_pair.parted_wall != 0 ? g_pair.parted_wall : reached->wall;
	for (uint32_t i = 0; i < g_pair.state_count; i++) {
		g_pair.states[i].seq = 0;
	}
	for (uint32_t i = 0; i < g_pair.snapshot_count; i++) {
		g_pair.snapshots[i].seq = 0;
	}
	note_state();
	g_pair.promoted_wall = g_pair.states[g_pair.state_count - 1].wall;
}

static void
check_unsent_writes(const struct state *last, const uint64_t *demoted)
{
	for (uint32_t i = 0; i < g_pair.member_count; i++) {
		if (tt_volume_keeps(member_of(g_pair.replica, i), demoted[i])) {
			struct tt_pinning view = {
				.task.volume = member_of(g_pair.replica, i),
				.at = {TT_WHEN_SEQ, .value = (int64_t)demoted[i]}};

			if (run_task(g_pair.replica, &g_tt_pin, &view.task) == 0) {
				check_point(g_pair.replica, i, view.pin.point.seq, last);
				REQUIRE(run_task(g_pair.replica, &g_tt_unpin, &view.task) == 0);
			}
		}
	}
}

/* The old source then follows the new one, or is lost and gets all the history again. */
void
fail_over(void)
{
	struct side *old = g_pair.source;
	uint64_t position, demoted[MEMBERS];
	struct state last;

	crash(old);
	end_stream();
	note_state();
	last = g_pair.states[g_pair.state_count - 1];
	position = member_of(g_pair.replica, 0)->replica.position;
	for (uint32_t i = 0; i < g_pair.member_count; i++) {
		const struct tt_volume *volume = member_of(g_pair.replica, i);

		/* A replica that has begun to grow cannot go back, and the model does not follow
		 * that. */
		if (volume->replica.position == 0 || state_at(position)->seq == 0 ||
		    volume->size != (uint64_t)state_at(position)->pages[i] * g_pair.page_size) {
			return;
		}
	}
	for (uint64_t end = old->machine.now + 20 * TT_MSEC; g_pair.replica->machine.now < end;) {
		step();
	}
	change_role(g_pair.replica, true);
	g_events[PROMOTIONS]++;
	g_pair.source = g_pair.replica;
	g_pair.replica = old;
	g_pair.link.is_delivered = false;
	restart_model(position);
	if (below(2) == 0) {
		replace_members(old);
		return;
	}
	change_role(old, false);
	for (uint32_t i = 0; i < g_pair.member_count; i++) {
		demoted[i] = member_of(old, i)->replica.last.point.seq;
	}
	catch_up();
	check_unsent_writes(&last, demoted);
}
