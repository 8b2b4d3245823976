/* SPDX-License-Identifier: BSD-3-Clause */

/* The index of format 1. Names, sizes, pins and the clock are in the history, as in format 2. */

#ifndef TT_FORMAT1_OLD_INDEX_H
#define TT_FORMAT1_OLD_INDEX_H

#include "format1/format1.h"
#include "index/history.h"
#include "util/pool.h"
#include "util/steps.h"

/* Content 0 is zeros. The ids above this have no data either. */
#define TT_OLD_MAX_CONTENT (UINT32_MAX - 16)
#define TT_OLD_PURGED (TT_OLD_MAX_CONTENT + 1)
#define TT_OLD_GAP (TT_OLD_MAX_CONTENT + 2)

#define TT_OLD_EPOCH_SECONDS 8192U

enum tt_old_record {
	TT_OLD_MOVE = 1,
	TT_OLD_CONTENTS = 2,
	TT_OLD_PACK = 8,
	TT_OLD_UNPACK = 9,
	TT_OLD_WRITE = 16,
	TT_OLD_ZERO = 17,
	TT_OLD_ROLLBACK = 18,
	TT_OLD_COPY = 19,
	TT_OLD_RANGES = 20,
	TT_OLD_ADD_VOLUME = 21,
	TT_OLD_EXPIRE = 32,
	TT_OLD_PURGE = 40,
	TT_OLD_STATE = 64,
	TT_OLD_EPOCH = 65,
	TT_OLD_VOLUME = 66,
	TT_OLD_VERSIONS = 67,
	TT_OLD_CHANGES = 68,
	TT_OLD_GUARDS = 70,
};

enum tt_old_form {
	TT_OLD_RAW,
	TT_OLD_LEFT_RAW,
	TT_OLD_DELTA,
	TT_OLD_PACK_OF_DELTAS,
};

struct tt_old_content {
	union {
		/* 0 while the id is unused. */
		uint32_t location;
		uint32_t pack;
	};
	union {
		uint32_t crc;
		uint32_t reference;
	};
	/* Versions and deltas; or a pack's members. */
	uint32_t holders;
	enum tt_old_form form;
	/* For the conversion: the rows that have it as their own, and those whose chain it is in.
	 */
	uint32_t rows;
	uint32_t chains;
};

/* A page's versions form a ring, from the oldest to the newest and round again. */
struct tt_old_version {
	uint64_t op : 2;
	/* The one before. */
	uint64_t guards : 1;
	uint64_t second : 13;
	uint64_t seq : 48;
	uint32_t content;
	uint32_t next;
};

struct tt_old_page {
	uint32_t newest;
	/* Where a search may start in a long ring, or 0. */
	uint32_t hint;
};

struct tt_old_change {
	uint64_t seq : 48;
	uint64_t count : 8;
	uint64_t op : 8;
	uint64_t time;
	uint64_t page;
};

/* A queue, in the order of seqs. */
struct tt_old_changes {
	struct tt_sparse entries;
	uint64_t first;
	uint64_t end;
};

/* Work on all of a volume's pages, which EXPIRE records carried out in stretches. */
enum tt_old_walk {
	TT_OLD_SWEEP,
	TT_OLD_FILL,
	TT_OLD_DEMOLISH,
	TT_OLD_WALKS,
};

struct tt_old_volume {
	struct tt_old_index *old;
	struct tt_volume *volume;
	/* Until a clone is filled, a page that the fill has not reached starts as the origin's. */
	struct tt_old_volume *origin;
	struct tt_sparse pages;
	uint64_t versions;
	/* Those in the window; and before it, those that the guard needs. */
	struct tt_old_changes changes;
	struct tt_old_changes guards;

	uint32_t sweeps;
	uint64_t walk_pages[TT_OLD_WALKS];
	/* The last version that the sweep has kept in its page, or 0. */
	uint64_t sweep_seq;
	/* How many pins were before the window, before the record at hand. */
	uint32_t early_pins;
	/* For the conversion: at most so many go to its batches; and a byte for each page. */
	uint64_t entries;
	struct tt_sparse next_kinds;
};

/* The versions from this seq on count their seconds from this time. */
struct tt_old_epoch {
	uint64_t seq;
	uint64_t time;
};

struct tt_old_index {
	struct tt_space *space;
	struct tt_history *history;
	tt_shared_applier *apply_shared;
	/* Format 1 has one of each for all volumes. Every volume has a copy. */
	struct tt_point window_start;
	struct tt_point guard_start;

	struct tt_sparse contents;
	uint32_t highest;
	/* How many contents of the checkpoint hold their packs and references. */
	uint32_t linked;
	bool is_in_journal;
	struct tt_pool versions;
	struct tt_old_volume *volumes[TT_MAX_VOLUMES];
	struct tt_old_epoch *epochs;
	uint32_t epoch_count;
	/* The journal has a rollback, which released room for guests. */
	bool was_rolled_back;

	/* The conversion: where it is, and the id of the content at each location. */
	struct tt_steps steps;
	uint64_t page;
	struct tt_sparse ids;
	uint64_t last_location;
};

/* contents.c */

static inline bool
tt_old_has_data(uint32_t id)
{
	return id != 0 && id <= TT_OLD_MAX_CONTENT;
}

static inline struct tt_old_content *
tt_old_content(const struct tt_old_index *old, uint32_t id)
{
	return tt_sparse_at(&old->contents, id);
}

/* Whether a version may have it. */
bool tt_old_content_exists(const struct tt_old_index *old, uint32_t id);
/* Both accept an id without data. */
void tt_old_hold(struct tt_old_index *old, uint32_t id);
void tt_old_release(struct tt_old_index *old, uint32_t id);
/* These and all that apply a record are false if it is malformed, or contradicts the tables. */
bool tt_old_place(struct tt_old_index *old, const struct tt_record *record);
bool tt_old_apply_pack(struct tt_old_index *old, struct tt_record *record);
bool tt_old_load_contents(struct tt_old_index *old, struct tt_decoder *in);

/* versions.c. Versions are named by ids, and 0 is none. */

static inline struct tt_old_version *
tt_old_version(const struct tt_old_volume *volume, uint32_t id)
{
	return tt_sparse_at(&volume->old->versions.nodes, id);
}

uint32_t tt_old_oldest(const struct tt_old_volume *volume, uint64_t page);
uint32_t tt_old_find(const struct tt_old_volume *volume, uint64_t page, uint64_t seq);
/* Also where a clone still inherits it. Zeroed if there is none. */
struct tt_old_version tt_old_get(const struct tt_old_volume *volume, uint64_t page, uint64_t seq);
/* The content at a seq that may be before the window. A gap, unless it is known for certain. */
uint32_t tt_old_recover(const struct tt_old_volume *volume, uint64_t page, uint64_t seq);
void tt_old_append(struct tt_old_volume *volume, uint64_t page, struct tt_old_version version);
bool tt_old_purge(struct tt_old_volume *volume, uint64_t page, uint64_t seq);
/* False if there was none. */
bool tt_old_drop_oldest(struct tt_old_volume *volume, uint64_t page);
/* The same, but its content stays held. The page must have a version. */
struct tt_old_version tt_old_take_oldest(struct tt_old_volume *volume, uint64_t page);
/* The change with this seq has left the window or the guard. True if the guard wants anything of
 * it. */
bool tt_old_expire(struct tt_old_volume *volume, uint64_t page, uint64_t seq);
/* Gives a clone's page the version that it began with. False if that was zero. */
bool tt_old_inherit(struct tt_old_volume *volume, uint64_t page);
/* Drops what a pin that is gone had kept. Returns how many versions it looked at. */
uint32_t tt_old_sweep(struct tt_old_volume *volume, uint64_t page, uint32_t budget);

/* volume.c */

/* NULL for NULL. */
struct tt_old_volume *tt_old_volume_add(struct tt_old_index *old, struct tt_volume *volume);
void tt_old_volume_free(struct tt_old_volume *volume);
/* NULL if the id that follows names none. */
struct tt_old_volume *tt_old_decode_volume(const struct tt_old_index *old, struct tt_decoder *in);
/* The first page from this one on that may have held data. */
uint64_t tt_old_skip(const struct tt_old_volume *volume, uint64_t page);
/* The lineage must have its point. */
bool tt_old_set_origin(struct tt_old_volume *clone, struct tt_old_volume *origin);
void tt_old_leave_origin(struct tt_old_volume *volume);
/* A pin before the window has gone. */
void tt_old_plan_sweep(struct tt_old_volume *volume);

static inline struct tt_old_change *
tt_old_change(const struct tt_old_changes *changes, uint64_t index)
{
	return tt_sparse_at(&changes->entries, index);
}

/* It extends the last entry if it can. */
void tt_old_list_change(struct tt_old_changes *changes, struct tt_old_change change);
struct tt_old_change tt_old_take_change(struct tt_old_changes *changes);
void tt_old_note_epoch(struct tt_old_index *old, uint64_t seq, uint64_t time);
/* Exact inside the window. Before it, only the second may be known. */
uint64_t tt_old_version_time(const struct tt_old_volume *volume,
			     const struct tt_old_version *version);

/* page_records.c */
bool tt_old_apply_change(struct tt_old_index *old, struct tt_record *record);
bool tt_old_apply_purge(struct tt_old_index *old, struct tt_decoder *in);

/* expiry.c */
bool tt_old_apply_expire(struct tt_old_index *old, struct tt_decoder *in);
/* Goes on with a walk, for so many versions or up to that page. */
void tt_old_walk(struct tt_old_volume *volume, enum tt_old_walk kind, uint32_t budget,
		 uint64_t end);

/* image.c */
bool tt_old_load(struct tt_old_index *old, struct tt_record *record);

#endif
