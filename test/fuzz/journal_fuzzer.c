/* SPDX-License-Identifier: BSD-3-Clause */

/* Edits the records after the newer checkpoint, and seals them in new frames. */

#include "edits.h"
#include "specimen.h"

/* Each holds the largest record, and there are several. */
#define FRAME_SIZE (TT_FRAME_HEADER_SIZE + TT_RECORD_HEADER_SIZE + MAX_RECORD_SIZE)
#define EDITS_HEADER 0xe0

static struct records g_records;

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
		records_add(&g_records, tt_frame_records(frame_at(super, position), &header));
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

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct tt_decoder input = tt_decoder(data, size);
	struct tt_superblock super = specimen_restore();
	uint64_t start = super.checkpoints[TT_NEWER].position, end;
	uint8_t choice = tt_get(&input, 1);

	take_frames(&super);
	if (choice < EDITS_HEADER) {
		records_edit(&g_records, &input);
	}
	end = put_frames(&super);
	if (choice >= EDITS_HEADER) {
		edit_header(frame_at(&super, start), &input);
	}
	/* Now and then all of it is an unflushed tail, whose pages are checked. */
	super.flushed = choice % 16 >= 14 ? start : end;
	specimen_write_superblock(&super);
	specimen_try(choice);
	assert(size > 0 || g_specimen.error.code != -EILSEQ);
	return 0;
}
