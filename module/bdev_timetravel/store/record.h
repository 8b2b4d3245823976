/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The journal and the checkpoints are both streams of records. The store reads a record's
 * placements, which say where new pages went. The body belongs to whoever defines the type.
 */

#ifndef TT_STORE_RECORD_H
#define TT_STORE_RECORD_H

#include "util/codec.h"

#define TT_RECORD_HEADER_SIZE 8U
#define TT_PLACEMENT_SIZE 18U
#define TT_FORMAT1_PLACEMENT_SIZE 12U

enum tt_store_record {
	/* Placements of contents that already exist. */
	TT_RECORD_MOVE = 1,
	/* In checkpoints only. */
	TT_RECORD_OLDER_SEGMENTS = 3,
	TT_RECORD_SEGMENTS = 4,
	TT_RECORD_RUNS = 5,
	/* The client's types start here. Only this one's pages are not live data. */
	TT_RECORD_STAGE = 15,
	TT_RECORD_FIRST_CHANGE = 16,
};

struct tt_placement {
	uint64_t content;
	uint64_t location;
	uint32_t crc;
};

struct tt_record {
	uint16_t type;
	uint16_t page_count;
	uint32_t placement_size;
	const uint8_t *placements;
	struct tt_decoder body;
};

static inline void
tt_record_put_header(struct tt_encoder *out, uint16_t type, uint16_t page_count, uint32_t body_size)
{
	tt_put(out, type, 2);
	tt_put(out, page_count, 2);
	tt_put(out, body_size, 4);
}

/* For a record without pages whose size is not known in advance. */
static inline uint8_t *
tt_record_begin(struct tt_encoder *out)
{
	uint8_t *header = out->next;

	tt_record_put_header(out, 0, 0, 0);
	return header;
}

static inline void
tt_record_end(struct tt_encoder *out, uint8_t *header, uint16_t type)
{
	struct tt_encoder at = tt_encoder(header, TT_RECORD_HEADER_SIZE);

	tt_record_put_header(&at, type, 0, out->next - at.end);
}

static inline void
tt_placement_put(struct tt_encoder *out, struct tt_placement placement)
{
	tt_put(out, placement.content, 8);
	tt_put(out, placement.location, 6);
	tt_put(out, placement.crc, 4);
}

static inline struct tt_placement
tt_placement_get(const uint8_t *bytes, uint32_t size)
{
	struct tt_decoder in = tt_decoder(bytes, size);
	struct tt_placement placement;

	placement.content = size == TT_PLACEMENT_SIZE ? tt_get(&in, 8) : tt_get(&in, 4);
	placement.location = size == TT_PLACEMENT_SIZE ? tt_get(&in, 6) : tt_get(&in, 4);
	placement.crc = tt_get(&in, 4);
	return placement;
}

static inline struct tt_placement
tt_record_placement(const struct tt_record *record, size_t index)
{
	return tt_placement_get(record->placements + index * record->placement_size,
				record->placement_size);
}

/* False if what follows is not a whole record of that format. */
static inline bool
tt_record_get(struct tt_decoder *in, struct tt_record *record, uint32_t format)
{
	size_t placements_size, body_size;

	record->placement_size = format == 1 ? TT_FORMAT1_PLACEMENT_SIZE : TT_PLACEMENT_SIZE;
	record->type = tt_get(in, 2);
	record->page_count = tt_get(in, 2);
	body_size = tt_get(in, 4);
	placements_size = (size_t)record->page_count * record->placement_size;
	if (in->overrun || placements_size + body_size > tt_decoder_left(in)) {
		return false;
	}
	record->placements = in->next;
	record->body = tt_decoder(in->next + placements_size, body_size);
	in->next = record->body.end;
	return true;
}

#endif
