/* SPDX-License-Identifier: BSD-3-Clause */

/* Replicas in the fixture's one store, and streams to them. */

#ifndef TT_UNIT_STREAMS_H
#define TT_UNIT_STREAMS_H

#include "fixture.h"
#include "sim/link.h"

#define NOW ((struct tt_when){0})

extern struct tt_sim_link g_link;

struct tt_volume *new_replica(const char *name);
int change_role(struct tt_volume *target, bool promotes);
struct tt_token token_of(struct tt_volume *replica);
/* Sets the link up to go on from where the replica stands. The second also runs it. */
void prepare_stream(struct tt_volume *source, struct tt_volume *replica);
int replicate(struct tt_volume *source, struct tt_volume *replica);
/* Runs the link until the replica has applied so many chunks. */
void run_chunks(uint32_t count);
/* With NULL, the follower has nothing yet. */
int follow(struct tt_volume *source, struct tt_volume *replica, uint32_t max_lag_sec);

/* From the first page on, in whole requests. */
void write_many(uint32_t pages, uint32_t value);
/* As read_page(), in any volume. If the point is refused, that error. */
int64_t page_at(struct tt_volume *of, uint64_t page, struct tt_when at);
/* Lets a moment pass on either side. */
struct tt_when this_moment(void);

#endif
