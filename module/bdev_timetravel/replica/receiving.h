/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The parts of a receiver. Each returns as a step does, and is called with the same arguments until
 * it is no longer pending.
 */

#ifndef TT_REPLICA_RECEIVING_H
#define TT_REPLICA_RECEIVING_H

#include "ops/tasks.h"
#include "replica/receiver.h"

#define TT_FOREACH_RECEIVED(index, receiver) \
	for (uint32_t index = 0; (index) < (receiver)->members.count; (index)++)

static inline int
tt_receive_malformed(struct tt_receiver *receiver, const char *what)
{
	return tt_fail(&receiver->task.error, -EILSEQ, "the stream is malformed: chunk %u has %s",
		       receiver->chunk->number, what);
}

/* For a count of the source's pages. */
static inline uint64_t
tt_receive_bytes(const struct tt_receiver *receiver, uint64_t pages)
{
	return pages * receiver->header.page_size;
}

/* receive_log.c */

/* Finds the members again, for the receiver's task or its errand, and checks that they are its own.
 */
int tt_receive_find(struct tt_receiver *receiver, struct tt_task *task);
/* Whether a record that adds so many pages and versions to a volume can be logged now. */
int tt_receive_admit(struct tt_receiver *receiver, struct tt_volume *volume, uint32_t pages,
		     uint32_t versions);
/* Logs a record that was admitted, or that needs no room. The volume is the one whose pages it
 * changes, or NULL. */
int tt_receive_log(struct tt_receiver *receiver, struct tt_volume *volume,
		   const struct tt_commit *commit);
int tt_receive_save_bindings(struct tt_receiver *receiver);
/* Stamps the members that are given, with their kinds. */
int tt_receive_stamp(struct tt_receiver *receiver, const bool *takes, uint64_t seq, int64_t wall);
/* Once all its records are applied. */
int tt_receive_run_errand(struct tt_receiver *receiver, const struct tt_task_type *type,
			  uint32_t member);

/* receive_start.c */
int tt_receive_header(struct tt_receiver *receiver);

/* receive_changes.c: the item at hand. */
int tt_receive_birth(struct tt_receiver *receiver);
int tt_receive_change(struct tt_receiver *receiver);
int tt_receive_part(struct tt_receiver *receiver);
int tt_receive_done(struct tt_receiver *receiver);
/* Whether the open change is new to the member. */
bool tt_receive_takes(const struct tt_receiver *receiver, uint32_t member);
/* The open part has come this far, in bytes. */
void tt_receive_reach(struct tt_receiver *receiver, uint64_t offset);

/* receive_pages.c: the same. */
int tt_receive_pages(struct tt_receiver *receiver);
/* For a whole part that is smaller than its member, whose old data would show if the source grew.
 */
int tt_receive_zero_tail(struct tt_receiver *receiver, uint32_t member, uint64_t offset);

/* errands.c. The last three go by the item at hand. */
extern const struct tt_task_type g_tt_undo_errand;
extern const struct tt_task_type g_tt_rejoin_errand;
extern const struct tt_task_type g_tt_copy_errand;
extern const struct tt_task_type g_tt_snapshot_errand;
extern const struct tt_task_type g_tt_purge_errand;

static inline struct tt_receiver *
tt_receiver_of_errand(void *task)
{
	return SPDK_CONTAINEROF(task, struct tt_receiver, errand.task);
}

#endif
