/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A store on the thread that owns it: takes the lease, opens the store, polls it, and closes it.
 * The application thread fills in the first part, and from then on the two only send each other
 * messages. The owner ends only after tt_owner_stop(), so a message sent before the stop always
 * finds it.
 */

#ifndef TT_BDEV_OWNER_H
#define TT_BDEV_OWNER_H

#include "bdev/intent.h"
#include "engine/lifecycle.h"
#include "store/lease.h"

#include "spdk/thread.h"

struct tt_thread_port;

struct tt_owner {
	struct spdk_thread *thread;
	/* Open and claimed. Its media is the owner's to attach. */
	struct tt_base *base;
	struct tt_intent intent;
	/* For a new store. Of one that is loaded, it has the UUID that the probe found. */
	struct tt_blueprint blueprint;
	struct tt_lease_terms terms;
	/* Each is called on the application thread, with `arg`. lost_lease() may never be. */
	spdk_msg_fn opened;
	spdk_msg_fn lost_lease;
	spdk_msg_fn closed;
	void *arg;

	/*
	 * Results, for those callbacks. The error is first that of opening, then that of closing.
	 */
	struct tt_error error;
	struct tt_volume_ref *volumes;
	uint32_t volume_count;
	bool is_salvaged;
	bool was_left_open;
	/* For any thread. */
	uint64_t longest_poll_ticks;

	/* Runs at every poll. In interrupt mode it exists only while there is work or just after.
	 */
	struct spdk_poller *spinner;
	uint64_t alert_until;
	/* Only in interrupt mode: it notices what the clock or a slow base has made due. */
	struct spdk_poller *timer;
	struct tt_steps steps;
	bool is_stopping;
	bool destroys;
	bool had_failed;
	bool keeps_lease;
	bool has_lost_lease;
	struct tt_lease lease;
	struct tt_label label;
	struct tt_lifecycle life;
	/* Ports with finished requests to hand back at the end of this poll. */
	SLIST_HEAD(, tt_thread_port) returning;
};

void tt_owner_start(struct tt_owner *owner);
/* On the owner's thread, for whoever gives the engine work. */
void tt_owner_wake(struct tt_owner *owner);
/* After opened(), whatever its outcome, and once the store has no I/O channels. */
void tt_owner_stop(struct tt_owner *owner, bool destroy);

#endif
