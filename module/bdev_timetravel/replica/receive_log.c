/* SPDX-License-Identifier: BSD-3-Clause */

/* How a receiver gets its records into the journal. */

#include "replica/receiving.h"

#include "records/replica_records.h"

/* A source's clock may be so far ahead. A later time would hold all that follow it back. */
#define MAX_CLOCK_LEAD (3600 * (int64_t)TT_SEC)

int
tt_receive_find(struct tt_receiver *receiver, struct tt_task *task)
{
	if (tt_members_find(&receiver->members, task) != 0) {
		return task->error.code;
	}
	TT_FOREACH_RECEIVED(i, receiver) {
		const struct tt_volume *volume = receiver->members.volumes[i];

		if (receiver->session != 0 && volume->replica.session != receiver->session) {
			return tt_fail(
				&task->error, -ECANCELED,
				"%s was promoted, demoted or loaded again, or has begun to take another stream",
				volume->name);
		}
	}
	return 0;
}

static int
refusal(struct tt_receiver *receiver, const struct tt_volume *volume, enum tt_verdict verdict,
	bool is_quota)
{
	struct tt_error *error = &receiver->task.error;

	if (verdict == TT_WAIT) {
		return -EAGAIN;
	}
	if (verdict == TT_FAIL) {
		return tt_fail(error, -EIO,
			       "the store of %s cannot read a part of its index. Check the device",
			       volume->name);
	}
	return tt_fail(
		error, -ENOSPC,
		is_quota ?
			"%s is at its quota. Raise quota_mib, or lower its min_retention_sec" :
			"the store of %s is full. Grow it, delete snapshots, or lower min_retention_sec",
		volume->name);
}

static uint64_t
charge_for(const struct tt_history *history, uint32_t pages, uint32_t versions)
{
	return pages > 0 ? pages : tt_index_pages_for(history, versions) + 1;
}

/* If a guest is waiting for room, the stream waits behind it. */
int
tt_receive_admit(struct tt_receiver *receiver, struct tt_volume *volume, uint32_t pages,
		 uint32_t versions)
{
	struct tt_space *space = receiver->task.tasks->space;
	uint64_t charge = charge_for(space->history, pages, versions);
	enum tt_verdict verdict;

	if (space->capacity.starved) {
		return -EAGAIN;
	}
	verdict = tt_quota_admit(space, volume, charge, space->history->now);
	if (verdict != TT_ADMIT) {
		return refusal(receiver, volume, verdict, true);
	}
	tt_quota_release(space, volume, charge);
	verdict = tt_capacity_admit(space, volume, pages, false, space->history->now);
	return verdict == TT_ADMIT ? 0 : refusal(receiver, volume, verdict, false);
}

static void
count(struct tt_receive_commit *own, int64_t sign)
{
	struct tt_space *space = own->receiver->task.tasks->space;

	space->capacity.pending_pages += sign * own->commit.page_count;
	space->capacity.pending_versions += sign * own->commit.work;
	if (own->volume != NULL) {
		space->tenants[own->volume->id].admitted_pages +=
			sign * charge_for(space->history, own->commit.page_count, own->commit.work);
		tt_quota_count_in_journal(space, own->volume, sign * own->commit.page_count);
	}
}

/* As one write of each member, for which a task that must have them to itself waits. */
static void
count_as_write(struct tt_receiver *receiver, int sign)
{
	if (receiver->logged == receiver->applied) {
		TT_FOREACH_RECEIVED(i, receiver) {
			receiver->members.volumes[i]->writes += sign;
		}
	}
}

static void
committed(struct tt_commit *commit, int status)
{
	struct tt_receive_commit *own = SPDK_CONTAINEROF(commit, struct tt_receive_commit, commit);

	count(own, -1);
	own->receiver->applied++;
	count_as_write(own->receiver, -1);
}

int
tt_receive_log(struct tt_receiver *receiver, struct tt_volume *volume,
	       const struct tt_commit *commit)
{
	struct tt_history *history = receiver->task.history;
	struct tt_receive_commit *own = &receiver->commits[receiver->logged % TT_RECEIVE_COMMITS];

	if (receiver->logged - receiver->applied == TT_RECEIVE_COMMITS) {
		return -EAGAIN;
	}
	*own = (struct tt_receive_commit){*commit, receiver, volume};
	own->commit.stream = TT_STREAM_GUEST;
	own->commit.done = committed;
	if (!tt_record_try_append(history, &own->commit)) {
		return -EAGAIN;
	}
	count(own, 1);
	count_as_write(receiver, 1);
	tt_cleaner_charge(&history->store.cleaner, commit->page_count);
	receiver->task.tasks->io->writer.host_pages += commit->page_count;
	receiver->task.tasks->io->writer.host_bytes += (uint64_t)commit->page_count
						       << history->page_shift;
	receiver->logged++;
	receiver->work += 1 + commit->work;
	return 0;
}

int
tt_receive_save_bindings(struct tt_receiver *receiver)
{
	TT_FOREACH_RECEIVED(i, receiver) {
		struct tt_receive_member *member = &receiver->states[i];
		struct tt_commit commit = {.type = TT_RECORD_BINDING};
		uint8_t body[TT_SMALL_BODY];
		struct tt_encoder out = tt_encoder(body, sizeof(body));

		if (member->is_binding_saved) {
			continue;
		}
		tt_encode_binding(&out, receiver->members.volumes[i], &member->binding);
		tt_commit_set_body(&commit, body, &out);
		if (tt_receive_log(receiver, NULL, &commit) != 0) {
			return -EAGAIN;
		}
		member->is_binding_saved = true;
	}
	return 0;
}

static void
note_stamp(struct tt_receiver *receiver, const bool *takes, uint64_t seq, int64_t wall,
	   bool is_early)
{
	bool is_gap = false, has_row = false, is_late = false;

	TT_FOREACH_RECEIVED(i, receiver) {
		struct tt_receive_member *member = &receiver->states[i];

		if (takes[i]) {
			has_row |= member->kind != TT_STAMP_NONE;
			is_gap |= member->kind == TT_STAMP_GAP && member->position != 0;
			is_late |= member->kind == TT_STAMP_EXACT && wall <= member->as_of;
			member->position = seq;
			member->as_of = spdk_max(member->as_of, wall - 1);
			member->has_leftovers = false;
		}
		member->kind = TT_STAMP_NONE;
	}
	if ((receiver->change.flags & TT_CHANGE_IDLE) == 0) {
		receiver->counts.changes += has_row;
		receiver->counts.gaps += is_gap;
		receiver->counts.adjusted_times += has_row && (is_late || is_early);
	}
}

int
tt_receive_stamp(struct tt_receiver *receiver, const bool *takes, uint64_t seq, int64_t wall)
{
	const struct tt_history *history = receiver->task.history;
	int64_t latest = tt_clock_wall(&history->clock, history->now) + MAX_CLOCK_LEAD;
	uint8_t body[TT_SMALL_BODY + TT_MAX_GROUP_VOLUMES * TT_STAMP_ENTRY_SIZE];
	struct tt_encoder out = tt_encoder(body, sizeof(body));
	struct tt_commit commit = {.type = TT_RECORD_STAMP};
	int rc = 0;

	tt_encode_stamp(&out, history, seq, spdk_min(wall, latest));
	TT_FOREACH_RECEIVED(i, receiver) {
		struct tt_volume *volume = receiver->members.volumes[i];

		if (takes[i]) {
			tt_encode_stamp_entry(&out, volume, receiver->states[i].kind);
		}
		if (takes[i] && receiver->states[i].kind != TT_STAMP_NONE && rc == 0) {
			rc = tt_receive_admit(receiver, volume, 0, 1);
			commit.work++;
		}
	}
	tt_commit_set_body(&commit, body, &out);
	rc = rc != 0 ? rc : tt_receive_log(receiver, NULL, &commit);
	if (rc == 0) {
		note_stamp(receiver, takes, seq, spdk_min(wall, latest), wall > latest);
	}
	return rc;
}

static void
errand_done(struct tt_task *task)
{
	tt_receiver_of_errand(task)->errand.stage = TT_JOB_DONE;
}

int
tt_receive_run_errand(struct tt_receiver *receiver, const struct tt_task_type *type,
		      uint32_t member)
{
	struct tt_errand *errand = &receiver->errand;

	if (errand->stage == TT_JOB_DONE) {
		errand->stage = TT_JOB_IDLE;
		receiver->task.error = errand->task.error;
		receiver->work++;
		return errand->task.error.code;
	}
	if (receiver->logged == receiver->applied) {
		errand->task = (struct tt_task){.volume = receiver->members.volumes[member],
						.done = errand_done};
		if (receiver->session == 0) {
			errand->task.act = receiver->task.act;
		}
		errand->stage = TT_JOB_RUNNING;
		errand->member = member;
		errand->has_begun = false;
		receiver->work++;
		tt_task_submit(receiver->task.tasks, &errand->task, type);
	}
	return -EAGAIN;
}
