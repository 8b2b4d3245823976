/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The stream that carries a volume's or a group's history. It is a row of *chunks*, each with a
 * checksum, a list of *items*, and the data of those. docs/stream.md has the bytes.
 */

#ifndef TT_REPLICA_STREAM_H
#define TT_REPLICA_STREAM_H

#include "index/clock.h"
#include "index/replica.h"
#include "index/volume_info.h"
#include "util/codec.h"

#define TT_STREAM_VERSION 1U
#define TT_CHUNK_HEADER_SIZE 32U
#define TT_CHUNK_ITEMS_SIZE 65536U
#define TT_CHUNK_DATA_SIZE TT_MIB
#define TT_MAX_ITEM_SIZE 160U
#define TT_STREAM_PERIODS 256U

struct tt_chunk {
	/* Chosen at random, so that chunks of two streams cannot be mixed. */
	uint32_t stream_id;
	uint32_t number;
	bool is_last;
	uint32_t items_size;
	uint32_t data_size;
	/* The header, and then the items. */
	uint8_t head[TT_CHUNK_HEADER_SIZE + TT_CHUNK_ITEMS_SIZE];
	/* The caller's, with room for TT_CHUNK_DATA_SIZE. The media must be able to transfer it. */
	uint8_t *data;
};

/* Writes its header. */
void tt_chunk_seal(struct tt_chunk *chunk);
/* Reads its header, which says how much more there is. */
int tt_chunk_open(struct tt_chunk *chunk, struct tt_error *error);
/* Once all of it is there. */
int tt_chunk_check(const struct tt_chunk *chunk, struct tt_error *error);

/* These numbers, and the flags, are in the stream. */
enum tt_item_type {
	TT_ITEM_HEADER = 1,
	/* A change has parts, one for each volume that it touches, and is whole at DONE. */
	TT_ITEM_CHANGE,
	TT_ITEM_PART,
	TT_ITEM_DONE,
	/* What some pages of a part become. The first two take that much of the chunk's data. */
	TT_ITEM_DATA,
	TT_ITEM_UNREAD,
	TT_ITEM_ZEROS,
	TT_ITEM_PURGED,
	TT_ITEM_LOST,
	TT_ITEM_COPY,
	TT_ITEM_SNAPSHOT,
	TT_ITEM_PURGE,
	TT_ITEM_END,
	/* A store's first volume is born at seq 0, which elsewhere stands for no point. */
	TT_ITEM_BIRTH,
	TT_ITEM_TYPES,
};

enum tt_item_flag {
	/* A change leaves out points that the source had. */
	TT_CHANGE_GAP = 1,
	/* Each part's pages come in order, so a later stream can go on from the middle. */
	TT_CHANGE_RESUMABLE = 2,
	/* It has no parts, and says that nothing changed up to its seq; and a snapshot is there. */
	TT_CHANGE_IDLE = 4,
	TT_CHANGE_FOR_SNAPSHOT = 8,
	/* A part does not build on an earlier state. */
	TT_PART_WHOLE = 16,
};

/* Each type has only some of the members. Pages are the source's. */
struct tt_item {
	enum tt_item_type type;
	uint64_t member;
	uint64_t flags;
	uint64_t seq;
	uint64_t wall;
	uint64_t page;
	uint64_t count;
	uint64_t source_page;
	/* A snapshot's, in microseconds, or 0 if it does not expire. */
	uint64_t life;
	/* A purge's. Its seq is that by which the versions had ended. */
	uint64_t serial;
	uint64_t after;
	uint64_t through;
	struct spdk_uuid source;
	char name[TT_NAME_SIZE];
};

void tt_item_encode(const struct tt_item *item, struct tt_encoder *out);
/* False if it is malformed. Of a header, it reads only the type. */
bool tt_item_decode(struct tt_item *item, struct tt_decoder *in);

struct tt_stream_header {
	uint32_t page_size;
	/* The source's newest seq, store time and note when the stream began. */
	uint64_t until;
	uint64_t time;
	uint64_t notes;
	char group_name[TT_NAME_SIZE];
	uint32_t member_count;
	struct tt_stream_member {
		/* With the size that it began with. */
		struct tt_volume_info info;
		/* The receiver must have its state at this seq or a later one, unless it is 0. */
		uint64_t since;
		/* If it was promoted: of which volume it was a replica, and its two seqs for that
		 * point. */
		struct tt_descent {
			struct spdk_uuid origin;
			struct tt_epoch epoch;
			uint64_t origin_seq;
			uint64_t seq;
			int64_t wall;
		} descent;
	} members[TT_MAX_GROUP_VOLUMES];
	/* The latest of the source's clock periods, with only their two times. */
	uint32_t period_count;
	struct tt_clock_period periods[TT_STREAM_PERIODS];
};

void tt_stream_header_encode(const struct tt_stream_header *header, struct tt_encoder *out);
bool tt_stream_header_decode(struct tt_stream_header *header, struct tt_decoder *in);

/* Whether a clock has lived through the epoch, or has forgotten too much to say. */
bool tt_epoch_is_known(const struct tt_clock *clock, struct tt_epoch epoch);

#endif
