/* SPDX-License-Identifier: BSD-3-Clause */

/* Carries streams from one simulated machine to another, a step at a time, and can spoil them. */

#ifndef TT_SIM_LINK_H
#define TT_SIM_LINK_H

#include "replica/following.h"
#include "replica/receiver.h"
#include "replica/sender.h"
#include "sim/machine.h"

#define TT_LINK_CHUNKS 3U

enum tt_link_fault {
	TT_LINK_SOUND,
	TT_LINK_CUT,
	TT_LINK_ALTERED,
	TT_LINK_DROPPED,
	TT_LINK_REPEATED,
	TT_LINK_FAULTS,
};

struct tt_sim_link {
	struct tt_sim_machine *from;
	struct tt_sim_machine *to;
	/* The caller gives both their parameters after tt_sim_link_reset(). */
	struct tt_sender sender;
	struct tt_receiver receiver;
	/* It befalls the chunk with this number, if the stream has one. */
	enum tt_link_fault fault;
	uint32_t fault_at;
	/* It may change each chunk on the way, which is then sealed again. */
	void (*tamper)(struct tt_chunk *chunk);

	/* The first failure. */
	struct tt_error error;
	bool was_spoiled;

	bool is_running;
	bool is_sending;
	bool is_receiving;
	bool is_delivered;
	uint32_t made;
	uint32_t taken;
	struct tt_chunk chunks[TT_LINK_CHUNKS];
	uint8_t data[TT_LINK_CHUNKS][TT_CHUNK_DATA_SIZE] __attribute__((aligned(TT_MIN_PAGE_SIZE)));
};

void tt_sim_link_reset(struct tt_sim_link *link, struct tt_sim_machine *from,
		       struct tt_sim_machine *to);
void tt_sim_link_add(struct tt_sim_link *link, struct tt_volume *source, struct tt_volume *replica);
/* Gives each side its next chunk. The stream is over once is_running is false. */
void tt_sim_link_poll(struct tt_sim_link *link);
/* For a machine that has crashed, with whatever it was doing for the link. */
void tt_sim_link_lose(struct tt_sim_link *link, const struct tt_sim_machine *machine);

/* Steps the one whose clock is behind. They may be the same. */
static inline void
tt_sim_step_either(struct tt_sim_machine *one, struct tt_sim_machine *other)
{
	tt_sim_step(one->now <= other->now ? one : other);
}

/* Steps both until the stream is over, and returns how it ended. */
int tt_sim_link_run(struct tt_sim_link *link);

#endif
