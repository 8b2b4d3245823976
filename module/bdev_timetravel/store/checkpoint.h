/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A checkpoint is what the store keeps in RAM, as a stream of records, cut into pieces that fill a
 * chain of segments. It is written beside I/O and needs no copy. Records that would change what is
 * already there wait until it is saved, and whatever is added after its *cut* is left out.
 *
 * Moves are among those that wait, so it takes its segments at the cut and never needs the cleaner.
 */

#ifndef TT_STORE_CHECKPOINT_H
#define TT_STORE_CHECKPOINT_H

#include "store/record.h"
#include "store/contents.h"
#include "store/segments.h"
#include "store/superblock.h"

#define TT_PIECE_HEADER_SIZE 48U
#define TT_MAX_PIECE_SIZE 65536U
#define TT_PIECE_BUFFERS 4U
/* With its header. */
#define TT_MAX_CHECKPOINT_RECORD 65536U

struct tt_piece_header {
	/* With the header, without the padding. */
	uint32_t size;
	uint64_t id;
	uint32_t index;
	/* Of the next piece. */
	uint32_t next_segment;
};

struct tt_chain {
	struct tt_segment_list segments;
	uint32_t count;
};

enum tt_checkpoint_stage {
	TT_CHECKPOINT_IDLE,
	TT_CHECKPOINT_SAVING,
	TT_CHECKPOINT_DRAINING,
	TT_CHECKPOINT_PUBLISHING,
};

struct tt_checkpoint {
	enum tt_checkpoint_stage stage;
	struct tt_chain chains[TT_CHECKPOINT_SLOTS];
	/* The oldest journal position that either superblock on the base may need. */
	uint64_t oldest_position;
	/* Pages touched by records since the newer checkpoint's cut: the cost of a replay. */
	uint64_t work;
	/* How many segments the next checkpoint may need. */
	uint32_t planned_segments;
	/* There is no room to keep an older one, so the next replaces both. */
	bool keeps_one;
	uint64_t written;

	/* The one being written. */
	struct tt_checkpoint_ref ref;
	struct tt_chain chain;
	struct tt_segment *next_listed;
	uint32_t next_segment;
	struct tt_contents_saver runs;
	bool complete;
	/* The segment for the next piece. */
	struct tt_segment *segment;
	/* Records on their way into pieces, or in a load out of them; and what is left of them. */
	uint8_t *records;
	struct tt_decoder unsaved;
	/* Over the piece being filled; next is NULL between pieces. */
	struct tt_encoder out;
	uint8_t *buffers[TT_PIECE_BUFFERS];
	struct tt_transfer transfers[TT_PIECE_BUFFERS];
};

int tt_checkpoint_init(struct tt_store *store);
void tt_checkpoint_fini(struct tt_store *store);

/* Pauses other work as far as the next checkpoint needs it. Called after each change of state. */
void tt_checkpoint_update_pauses(struct tt_store *store);
/* Whether one is due, has its segments, and no record that it must wait for is in flight. */
bool tt_checkpoint_may_start(const struct tt_store *store);
/* Cuts now. The client's save() is then called until it is done. */
void tt_checkpoint_start(struct tt_store *store);
bool tt_checkpoint_poll(struct tt_store *store);

/* How many segments a checkpoint takes, given a bound on the bytes of the client's records. */
uint32_t tt_checkpoint_segments(const struct tt_store *store, uint64_t client_bytes);

/* Two checkpoints stay whole while a third is written. */
#define TT_CHECKPOINTS_HELD 3U

/* How many of the free segments are promised to checkpoints. */
uint32_t tt_checkpoint_segments_owed(const struct tt_store *store);

void tt_chain_add(struct tt_chain *chain, struct tt_segment *segment);

static inline uint32_t
tt_piece_size(const struct tt_geometry *geometry)
{
	return spdk_min(geometry->segment_size, TT_MAX_PIECE_SIZE);
}

static inline uint64_t
tt_piece_offset(const struct tt_geometry *geometry, uint32_t segment, uint32_t index)
{
	return (uint64_t)segment * geometry->segment_size +
	       (uint64_t)index * tt_piece_size(geometry) % geometry->segment_size;
}

/* Whether the buffer holds this piece of this checkpoint, undamaged. */
bool tt_piece_parse(const void *piece, const struct tt_superblock *super, uint64_t id,
		    uint32_t index, struct tt_piece_header *header);

#endif
