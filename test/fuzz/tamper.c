/* SPDX-License-Identifier: BSD-3-Clause */

#include "tamper.h"

#include "edits.h"

#include "records/records.h"

/* Each holds the largest record, and there are several. */
#define FRAME_SIZE (TT_FRAME_HEADER_SIZE + TT_RECORD_HEADER_SIZE + MAX_RECORD_SIZE)
#define EDITS_FRAME_HEADER 0xe0
#define EDITS_PIECE_HEADER 0xf0

static struct records g_records;

/* A change to the engine must not leave the specimen without these. Each list ends in 0. */
static const uint16_t g_journal_types[] = {
	TT_RECORD_MOVE,	       TT_RECORD_STAGE,	 TT_RECORD_WRITE,
	TT_RECORD_VERSIONS,    TT_RECORD_BULK,	 TT_RECORD_EXPIRE,
	TT_RECORD_CLOSE_BATCH, TT_RECORD_COMMIT, 0};
static const uint16_t g_checkpoint_types[] = {
	TT_RECORD_RUNS,	  TT_RECORD_LOAN,   TT_RECORD_STAGED, TT_RECORD_BATCH,
	TT_RECORD_GROUPS, TT_RECORD_RECENT, TT_RECORD_KEYS,   0};

static void
check_has(const uint16_t *types)
{
	for (; *types != 0; types++) {
		uint32_t i = 0;

		while (i < g_records.count && g_records.entries[i].type != *types) {
			i++;
		}
		if (i == g_records.count) {
			fprintf(stderr,
				"The specimen has no record of type %u. See specimen_history.c\n",
				*types);
			abort();
		}
	}
}

static uint8_t *
frame_at(const struct tt_superblock *super, uint64_t position)
{
	return g_specimen.disk.visible + tt_frame_offset(&super->geometry, position);
}

static void
take_frames(const struct tt_superblock *super)
{
	uint64_t position = super->checkpoints[TT_NEWER].position;
	struct tt_frame_header header;

	g_records.count = 0;
	for (; tt_frame_parse(frame_at(super, position), super, position, &header);
	     position += tt_frame_blocks(&header)) {
		records_add(&g_records, tt_frame_records(frame_at(super, position), &header),
			    super->version);
		memset(frame_at(super, position), 0, header.size);
	}
}

/* Returns where they end. */
static uint64_t
put_frames(const struct tt_superblock *super)
{
	struct tt_frame_header header = {.load = super->load,
					 .position = super->checkpoints[TT_NEWER].position};

	for (uint32_t next = 0; next < g_records.count; header.position++) {
		uint8_t *frame = frame_at(super, header.position);
		struct tt_encoder out = tt_encoder(frame, FRAME_SIZE);

		out.next += TT_FRAME_HEADER_SIZE;
		records_put(&g_records, &next, &out);
		header.size = out.next - frame;
		tt_frame_seal(frame, super, &header);
	}
	return header.position;
}

static void
edit_header(uint8_t *frame, struct tt_decoder *input)
{
	struct tt_decoder in = tt_decoder(frame + TT_SEAL_SIZE, 4);
	size_t size;

	bytes_edit(frame + TT_SEAL_SIZE, TT_FRAME_HEADER_SIZE - TT_SEAL_SIZE, input);
	size = tt_get(&in, 4);
	tt_seal(frame, "TTFRAME\n", spdk_min(spdk_max(size, TT_SEAL_SIZE), TT_FRAME_SIZE));
}

void
tamper_with_journal(uint32_t format, const uint8_t *data, size_t size)
{
	struct tt_decoder input = tt_decoder(data, size);
	struct tt_superblock super = specimen_restore(format);
	uint64_t start = super.checkpoints[TT_NEWER].position, end;
	uint8_t choice = tt_get(&input, 1);
	bool is_loaded;

	take_frames(&super);
	if (format == TT_FORMAT_VERSION) {
		check_has(g_journal_types);
	}
	if (choice < EDITS_FRAME_HEADER) {
		records_edit(&g_records, &input);
	}
	end = put_frames(&super);
	if (choice >= EDITS_FRAME_HEADER) {
		edit_header(frame_at(&super, start), &input);
	}
	/* Now and then all of it is an unflushed tail, whose pages are checked. */
	super.flushed = choice % 16 >= 14 ? start : end;
	specimen_write_superblock(&super);
	is_loaded = specimen_try(choice);
	assert(size > 0 || is_loaded);
}

void
tamper_with_checkpoint(uint32_t format, const uint8_t *data, size_t size)
{
	struct tt_decoder input = tt_decoder(data, size);
	struct tt_superblock super = specimen_restore(format);
	struct tt_checkpoint_ref *ref = &super.checkpoints[TT_NEWER];
	uint8_t *piece =
		g_specimen.disk.visible + tt_piece_offset(&super.geometry, ref->first_segment, 0);
	struct tt_encoder out = tt_encoder(piece, tt_piece_size(&super.geometry)),
			  size_field = tt_encoder(piece + TT_SEAL_SIZE, 4);
	uint8_t choice = tt_get(&input, 1);
	bool is_loaded;
	struct tt_piece_header header;
	bool is_sound = tt_piece_parse(piece, &super, ref->id, 0, &header);

	assert(is_sound && ref->pieces == 1);
	out.next += TT_PIECE_HEADER_SIZE;
	g_records.count = 0;
	records_add(&g_records, tt_decoder(out.next, header.size - TT_PIECE_HEADER_SIZE), format);
	if (format == TT_FORMAT_VERSION) {
		check_has(g_checkpoint_types);
	}
	if (choice < EDITS_PIECE_HEADER) {
		records_edit(&g_records, &input);
	}
	records_put(&g_records, &(uint32_t){0}, &out);
	tt_put(&size_field, out.next - piece, 4);
	if (choice >= EDITS_PIECE_HEADER) {
		bytes_edit(piece + TT_SEAL_SIZE, TT_PIECE_HEADER_SIZE - TT_SEAL_SIZE, &input);
	}
	tt_seal(piece, "TTPIECE\n", out.next - piece);

	/* Without the journal, which would refuse most edits, what it says is put to use. */
	if (choice % 8 >= 2) {
		memset(g_specimen.disk.visible + super.geometry.journal_offset, 0,
		       (size_t)super.geometry.journal_blocks * TT_BLOCK_SIZE);
		super.flushed = ref->position;
		super.checkpoints[TT_OLDER] = (struct tt_checkpoint_ref){0};
		specimen_write_superblock(&super);
	}
	is_loaded = specimen_try(choice);
	assert(size > 0 || is_loaded);
}
