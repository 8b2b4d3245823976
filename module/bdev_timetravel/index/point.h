/* SPDX-License-Identifier: BSD-3-Clause */

/* Points in time: as users write them, and as the seq that they stand for. */

#ifndef TT_INDEX_POINT_H
#define TT_INDEX_POINT_H

#include "util/env.h"

/* For names of volumes and snapshots, with the terminator. */
#define TT_NAME_SIZE 64U
#define TT_TIME_TEXT_SIZE 40U

struct tt_history;
struct tt_volume;

/* The state after the change with this seq, and the store time of the last change up to it. */
struct tt_point {
	uint64_t seq;
	uint64_t time;
};

/* A point as users are told of it. */
struct tt_moment {
	uint64_t seq;
	int64_t wall;
};

enum tt_when_kind {
	TT_WHEN_NOW,
	TT_WHEN_SEQ,
	TT_WHEN_SNAPSHOT,
	TT_WHEN_WALL,
	TT_WHEN_AGE,
	/* A seq of a replica's source. */
	TT_WHEN_ORIGIN,
};

/* A point as it was asked for. Zeroed, it is now. */
struct tt_when {
	enum tt_when_kind kind;
	/* A seq, or microseconds. */
	int64_t value;
	char snapshot[TT_NAME_SIZE];
	/* The parameter and its value, for messages. */
	char label[TT_PRINTABLE_SIZE + 32];
};

/* point_text.c */

int tt_when_parse(struct tt_when *when, const char *parameter, const char *text,
		  struct tt_error *error);

/* RFC 3339, in UTC, to the microsecond. Returns the buffer. */
const char *tt_format_time(char text[TT_TIME_TEXT_SIZE], int64_t wall);

/* point.c */

/* Flags, for what is accepted beside the window. */
enum tt_reach {
	TT_WINDOW_ONLY = 0,
	TT_OR_PINNED = 1,
	/*
	 * For the start of a period: while nothing has expired, any earlier time is the creation.
	 */
	TT_OR_CREATION = 2,
	/* Any earlier seq of the volume, and a time for which the guard still knows one. */
	TT_OR_GUARDED = 4,
};

/* Like a cursor, it may return -EINPROGRESS. So may tt_when_time(). */
int tt_point_resolve(const struct tt_volume *volume, const struct tt_when *when, unsigned int reach,
		     struct tt_point *point, struct tt_error *error);

int tt_period_check(const struct tt_when *since, struct tt_point start, const struct tt_when *until,
		    struct tt_point end, struct tt_error *error);

struct tt_moment tt_moment_of(const struct tt_history *history, struct tt_point point);
/* The same, but for what a replica has received it gives the source's time. The status is as below.
 */
struct tt_moment tt_moment_in(const struct tt_volume *volume, struct tt_point point, int *status);
/* Its first point ever, and the first that is still in its window. */
struct tt_point tt_point_first(const struct tt_volume *volume);
struct tt_point tt_point_oldest(const struct tt_volume *volume);

/* These set a status as those in changes.h do. Their answer may then be too early. */

/* For a seq in the window. */
struct tt_point tt_point_of_seq(const struct tt_volume *volume, uint64_t seq, int *status);

/* The last change in the store at or before a time; or the start of the volume's window, if that is
 * later. */
struct tt_point tt_point_of_time(const struct tt_volume *volume, uint64_t time, int *status);

/* The last change at or before both. Before the window, only some in each second are known. */
struct tt_point tt_point_guarded(const struct tt_volume *volume, uint64_t seq, uint64_t time,
				 int *status);
/* The same for a time, whatever any one volume keeps. Zeroed if none is known. */
struct tt_point tt_point_in_store(const struct tt_history *history, uint64_t time, int *status);
/* The volume's own last change, or change of size, within the limit. Zeroed if none is known. */
struct tt_point tt_point_own(const struct tt_volume *volume, struct tt_point limit, int *status);

/* The store time that a point names, even if it has expired. */
int tt_when_time(const struct tt_volume *volume, const struct tt_when *when, uint64_t *time,
		 struct tt_error *error);

#endif
