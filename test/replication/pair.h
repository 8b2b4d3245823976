/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Two machines, a group of volumes on one, and its replicas on the other. The model has every state
 * that the source's group has had. Each page is filled from one number, its tag; 0 is zeros.
 */

#ifndef TT_REPLICATION_PAIR_H
#define TT_REPLICATION_PAIR_H

#include "sim/link.h"

#define MEMBERS 3U
#define MAX_PAGES 48U
#define MAX_STATES 4096U
#define MAX_SNAPSHOTS 256U
#define MAX_TAGS 65536U

#define REQUIRE(condition) ((condition) ? (void)0 : pair_fail(__FILE__, __LINE__, #condition))

enum event {
	POWER_CUTS,
	CUTS_OF_REPLICAS,
	SPOILED_STREAMS,
	WHOLE_STREAMS,
	CHANGES,
	GAPS,
	RESUMED_CHANGES,
	UNFINISHED_CHANGES,
	REFERENCES,
	REFUSED_REFERENCES,
	SNAPSHOTS,
	PURGE_REQUESTS,
	LATE_MEMBERS,
	PROMOTIONS,
	REJOINS,
	CHECKED_TIMES,
	CHECKED_SNAPSHOTS,
	EXPIRED_ON_REPLICAS,
	DEDUPLICATED_ON_SOURCES,
	DEDUPLICATED_ON_REPLICAS,
	EVENTS,
};

struct state {
	/* 0 for a state from before the source was promoted. */
	uint64_t seq;
	int64_t wall;
	/* 0 for a member that does not exist yet. */
	uint32_t pages[MEMBERS];
	uint32_t tags[MEMBERS][MAX_PAGES];
};

struct side {
	struct tt_sim_machine machine;
	/* Part of the names of its volumes. */
	uint32_t generation;
};

struct pair {
	uint64_t seed;
	struct tt_random random;
	struct side sides[2];
	struct side *source;
	struct side *replica;
	uint32_t page_size;
	uint32_t member_count;
	/* Neither side ever gives up history. */
	bool is_roomy;
	bool has_follower;
	/* A former source lacked the point at which the two parted, so it leapt over it. */
	bool has_failed_rejoin;

	struct state states[MAX_STATES];
	uint32_t state_count;
	/* Named by their places. */
	struct snapshot {
		uint64_t seq;
		uint32_t members;
		struct state state;
	} snapshots[MAX_SNAPSHOTS];
	uint32_t snapshot_count;
	uint32_t last_tag;
	bool may_be_purged[MAX_TAGS];
	/* The old source shows its own unsent writes between these two. */
	int64_t parted_wall;
	int64_t promoted_wall;

	bool is_link_paused;
	struct tt_sim_link link;
};

extern struct pair g_pair;
extern uint64_t g_events[EVENTS];

/* pair.c */
_Noreturn void pair_fail(const char *file, int line, const char *condition);
void pair_begin(uint64_t seed);
void pair_end(void);
uint32_t below(uint32_t limit);
void step(void);
/* NULL if it has none yet. */
struct tt_volume *member_of(struct side *side, uint32_t index);
void add_member(struct side *side, uint32_t index);
struct tt_member_list members_of(struct side *side);
/* Each sets *status from -EINPROGRESS once it is done. */
void start_task(struct side *side, const struct tt_task_type *type, struct tt_task *task,
		int *status);
void start_io(struct side *side, struct tt_io *io, int *status);
int run_task(struct side *side, const struct tt_task_type *type, struct tt_task *task);
void fill_page(uint8_t *page, uint32_t tag);
/* A purged page gives UINT32_MAX. */
void read_tags(struct side *side, uint32_t index, uint64_t at, uint32_t pages, uint32_t *tags);
void crash(struct side *side);

/* source.c */
/* Adds the source's present state to the model, if that has changed. */
void note_state(void);
const struct state *state_at(uint64_t seq);
/* One act of the guest or the operator, during which either machine may crash. */
void act_on_source(void);

/* streams.c */
/* Takes note of the stream that has ended, and begins the next. */
void start_stream(bool may_spoil);
void end_stream(void);
void catch_up(void);
void fail_over(void);

/* checks.c */
/* That the replica is an exact prefix of the source; and with `has_all`, that nothing is missing.
 */
void check_replica(bool has_all);
void check_point(struct side *side, uint32_t index, uint64_t at, const struct state *state);

#endif
