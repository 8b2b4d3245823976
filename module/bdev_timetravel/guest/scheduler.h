/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Runs guests' vendor commands as tasks. A task holds up expiry and the operator's RPCs, so a
 * guest's starts only when no other is queued, and is paid for with a rest in proportion to its
 * length.
 */

#ifndef TT_GUEST_SCHEDULER_H
#define TT_GUEST_SCHEDULER_H

#include "index/volume_info.h"

/* Commands take at most one part in so many of the time: one volume's, and those of all. */
#define TT_GUEST_VOLUME_SHARE 10U
#define TT_GUEST_STORE_SHARE 4U
/* So much idle time counts as rest already taken, so that a few commands in a row do not wait. */
#define TT_GUEST_SAVED_REST TT_SEC
/* Far less than a host's timeout, and short enough not to hold up the removal of a volume. */
#define TT_GUEST_PATIENCE (2 * TT_SEC)

struct tt_plugin;
struct tt_tasks;

struct tt_guest_request {
	struct tt_volume *volume;
	/* The NVMe submission queue entry, out of the guest's reach. */
	const uint8_t *entry;
	/* These hold at least `size` bytes. A reply fills all of those. */
	struct iovec *iov;
	int iovcnt;
	size_t size;
	/* With an enum tt_guest_status, possibly from inside the submission. */
	void (*done)(struct tt_guest_request *request, int status);

	uint64_t deadline;
	struct tt_guest_request *next;
};

/* Times are on the monotonic clock. */
struct tt_guest_scheduler {
	struct tt_tasks *tasks;
	/* Oldest first, and at most one for a volume. */
	struct tt_guest_request *waiting;
	struct tt_guest_request *running;
	uint64_t rested_at;
	uint64_t volume_rested_at[TT_MAX_VOLUMES];
	bool volume_is_served[TT_MAX_VOLUMES];
};

/* On the owner thread. The caller keeps the volume and the store until the request is done. */
void tt_guest_submit(struct tt_guest_scheduler *scheduler, struct tt_guest_request *request);

extern const struct tt_plugin g_tt_guest_plugin;

#endif
