/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The bytes of the vendor-specific NVMe commands and of their replies, as docs/guest.md gives them.
 * A guest wrote the input, so nothing is believed: what parses lies inside the volume and the
 * bounds.
 */

#ifndef TT_GUEST_COMMAND_H
#define TT_GUEST_COMMAND_H

#include "space/policy.h"
#include "ops/query.h"
#include "ops/ranges.h"

/* An NVMe submission queue entry. */
#define TT_GUEST_COMMAND_SIZE 64U
#define TT_GUEST_MAX_BUFFER (128 * TT_KIB)
#define TT_GUEST_HEADER_SIZE 64U
#define TT_GUEST_ENTRY_SIZE 40U
#define TT_GUEST_ROLLBACK_REPLY_SIZE 16U
#define TT_GUEST_RANGE_SIZE 24U

/* An address query looks at so many pages, and its reply says how to go on. */
#define TT_GUEST_MAX_QUERY_PAGES (UINT64_C(1) << 16)
/* A change is atomic and cannot be continued, so a larger one is refused. */
#define TT_GUEST_MAX_CHANGE_PAGES (UINT64_C(1) << 20)

/* NVMe reads the direction of the data from the lowest two bits. */
enum tt_guest_opcode {
	TT_GUEST_OP_ADDR_QUERY = 0xc2,
	TT_GUEST_OP_ADDR_QUERY_RANGE = 0xc6,
	TT_GUEST_OP_ADDR_QUERY_ALL = 0xca,
	TT_GUEST_OP_TIME_QUERY = 0xd2,
	TT_GUEST_OP_TIME_QUERY_RANGE = 0xd6,
	TT_GUEST_OP_TIME_QUERY_ALL = 0xda,
	TT_GUEST_OP_ROLLBACK = 0xe2,
	TT_GUEST_OP_ROLLBACK_ALL = 0xe6,
	TT_GUEST_OP_RANGE_MOVE = 0xe9,
};

/* Status code type << 8 | status code. It is all that a guest learns of a failure. */
enum tt_guest_status {
	TT_GUEST_SUCCESS = 0x000,
	TT_GUEST_INVALID_OPCODE = 0x001,
	TT_GUEST_INVALID_FIELD = 0x002,
	TT_GUEST_INTERNAL_ERROR = 0x006,
	TT_GUEST_LBA_OUT_OF_RANGE = 0x080,
	TT_GUEST_CAPACITY_EXCEEDED = 0x081,
	TT_GUEST_READ_ONLY_RANGE = 0x182,
	/* NVMe leaves 0x1c0 and up to vendors. */
	TT_GUEST_BUSY = 0x1c0,
	TT_GUEST_NO_SUCH_POINT = 0x1c1,
	TT_GUEST_PURGED = 0x1c2,
	TT_GUEST_TOO_LARGE = 0x1c3,
	TT_GUEST_WRITE_FAULT = 0x280,
	TT_GUEST_READ_ERROR = 0x281,
	TT_GUEST_ACCESS_DENIED = 0x286,
};

enum tt_guest_action {
	TT_GUEST_ASKS,
	TT_GUEST_ROLLS_BACK,
	TT_GUEST_MOVES,
};

/* Of the volume, in bytes. */
struct tt_guest_geometry {
	uint64_t size;
	uint32_t block_size;
	uint32_t page_size;
};

struct tt_guest_command {
	enum tt_guest_opcode opcode;
	enum tt_guest_action action;
	struct tt_guest_geometry geometry;
	/* In bytes: what this command covers, and what it leaves for the next one. */
	uint64_t offset;
	uint64_t length;
	uint64_t left_over;
	struct tt_when since;
	/* Also where a rollback goes to. */
	struct tt_when until;

	enum tt_query_kind query_kind;
	bool with_data;
	bool has_position;
	struct tt_query_position position;
	/* How many entries the buffer holds. */
	uint32_t limit;

	bool dry_run;
	struct tt_range ranges[TT_MAX_RANGES];
	uint32_t range_count;
};

enum tt_guest_status tt_guest_check_access(uint8_t opcode, enum tt_guest_access access);

/* Whether the buffer is the guest's input, rather than room for a reply. */
static inline bool
tt_guest_sends_data(uint8_t opcode)
{
	return opcode == TT_GUEST_OP_RANGE_MOVE;
}

/* The buffer must be a copy that the guest cannot reach. */
enum tt_guest_status tt_guest_parse(struct tt_guest_command *command,
				    const uint8_t entry[TT_GUEST_COMMAND_SIZE],
				    const uint8_t *buffer, size_t size,
				    const struct tt_guest_geometry *geometry);

/* These take a buffer of the size that the command was parsed with. */
void tt_guest_encode_answer(struct tt_encoder *out, const struct tt_guest_command *command,
			    const struct tt_query *query);
void tt_guest_encode_rollback(struct tt_encoder *out, uint64_t pages, uint64_t undo_seq);

/* For the error code of a command's task. */
enum tt_guest_status tt_guest_status_of(const struct tt_guest_command *command, int code);

#endif
