/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What an edit has written and not yet committed. A STAGE record brings one group, or some loose
 * pages. Each of those pages has one holder, which the edit's COMMIT takes over or releases.
 */

#ifndef TT_RECORDS_STAGED_H
#define TT_RECORDS_STAGED_H

#include "index/table.h"
#include "store/record.h"

#define TT_MAX_STAGED_GROUPS 255U
#define TT_MAX_STAGED_PAGES 255U

struct tt_history;
struct tt_records;
struct tt_store;

/* These numbers are on the base. */
enum tt_stage_kind {
	TT_STAGE_GROUP,
	TT_STAGE_PACKS,
	TT_STAGE_RAW_PAGES,
};

struct tt_staged {
	/* Each is NULL once a table has it. */
	struct tt_group *groups[TT_MAX_STAGED_GROUPS];
	uint32_t group_count;
	struct tt_staged_page {
		uint64_t id;
		uint32_t crc;
		enum tt_stage_kind kind;
	} pages[TT_MAX_STAGED_PAGES];
	uint32_t page_count;
};

/* For a STAGE record, or a checkpoint's STAGED. */
bool tt_staged_apply(struct tt_records *records, struct tt_record *record);

void tt_staged_save(const struct tt_staged *staged, struct tt_encoder *out);
uint64_t tt_staged_bound(const struct tt_staged *staged);

/* Releases whatever no table has taken. False if that contradicts the contents. */
bool tt_staged_release(struct tt_records *records);

/* Frees the memory alone. */
void tt_staged_fini(struct tt_records *records);

/* For a group that has left its table, or a pack that has lost a row. */
bool tt_group_release(struct tt_store *store, const struct tt_group *group);
bool tt_slot_release(struct tt_history *history, uint64_t pack, uint32_t crc);

/* With the ids and CRCs of its pages. The second is NULL if it is malformed. */
void tt_group_save(const struct tt_group *group, struct tt_encoder *out);
struct tt_group *tt_group_load(struct tt_decoder *in);

#endif
