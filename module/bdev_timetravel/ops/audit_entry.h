/* SPDX-License-Identifier: BSD-3-Clause */

/* One entry of the audit log: its record, and its hash. */

#ifndef TT_OPS_AUDIT_ENTRY_H
#define TT_OPS_AUDIT_ENTRY_H

#include "ops/act.h"
#include "store/record.h"

#define TT_HASH_SIZE 32U
#define TT_HASH_TEXT_SIZE (2 * TT_HASH_SIZE + 1)
/* The most, with the record's header. */
#define TT_AUDIT_RECORD_BYTES \
	(TT_RECORD_HEADER_SIZE + 48 + TT_HASH_SIZE + TT_NAME_SIZE + 4 * TT_AUDIT_TEXT_SIZE)

/* Where the log had room for an entry: see audit_log.h. These numbers are on the base. */
enum tt_audit_place {
	TT_AUDIT_SHARED,
	TT_AUDIT_RESERVED,
	TT_AUDIT_UNLISTED,
	/* As decoded from format 1, which has nothing after the details. It is never written. */
	TT_AUDIT_UNCHAINED,
};

struct tt_audit_entry {
	uint64_t id;
	/* The newest at the time. */
	uint64_t seq;
	int64_t wall;
	struct tt_act act;

	enum tt_audit_place place;
	/* In store time: when it was made, and until when it is kept whatever happens. */
	uint64_t time;
	uint64_t kept_until;
	/* Applying it drops the entries up to this id. */
	uint64_t drops_to;
	/* For one that is listed: the hash of the one before. */
	uint8_t previous[TT_HASH_SIZE];
	/* For one that is not: how many of its kind were not, with it, and when the first was. */
	uint64_t count;
	int64_t first_wall;
};

void tt_audit_entry_encode(const struct tt_audit_entry *entry, struct tt_encoder *out);
/* False if it is malformed. */
bool tt_audit_entry_decode(struct tt_audit_entry *entry, struct tt_decoder *in);

/* Steps over one of the log's records, which must be sound. Returns its id. The entry may be NULL.
 */
uint64_t tt_audit_entry_next(struct tt_decoder *records, struct tt_audit_entry *entry);

/* SHA-256 of its fields as the RPC gives them, so that anyone can check it: see docs/audit.md. */
void tt_audit_entry_hash(const struct tt_audit_entry *entry, uint8_t hash[TT_HASH_SIZE]);
const char *tt_hash_text(char text[TT_HASH_TEXT_SIZE], const uint8_t hash[TT_HASH_SIZE]);

/* The first 64 bits of the hash of an entry that has only this act. */
uint64_t tt_act_key(const struct tt_act *act);

/* For an act that no store can keep: a line for the target's log. */
const char *tt_act_describe(char line[TT_MESSAGE_SIZE], const struct tt_act *act);

#endif
