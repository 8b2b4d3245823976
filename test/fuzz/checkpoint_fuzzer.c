/* SPDX-License-Identifier: BSD-3-Clause */

/* Edits the records or the header of the newer checkpoint, and seals it again. */

#include "edits.h"
#include "specimen.h"

#define EDITS_HEADER 0xf0

static struct records g_records;

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct tt_decoder input = tt_decoder(data, size);
	struct tt_superblock super = specimen_restore();
	struct tt_checkpoint_ref *ref = &super.checkpoints[TT_NEWER];
	uint8_t *piece =
		g_specimen.disk.visible + tt_piece_offset(&super.geometry, ref->first_segment, 0);
	struct tt_encoder out = tt_encoder(piece, tt_piece_size(&super.geometry)),
			  size_field = tt_encoder(piece + TT_SEAL_SIZE, 4);
	uint8_t choice = tt_get(&input, 1);
	struct tt_piece_header header;
	bool is_sound = tt_piece_parse(piece, &super, ref->id, 0, &header);

	assert(is_sound && ref->pieces == 1);
	out.next += TT_PIECE_HEADER_SIZE;
	g_records.count = 0;
	records_add(&g_records, tt_decoder(out.next, header.size - TT_PIECE_HEADER_SIZE));
	if (choice < EDITS_HEADER) {
		records_edit(&g_records, &input);
	}
	records_put(&g_records, &(uint32_t){0}, &out);
	tt_put(&size_field, out.next - piece, 4);
	if (choice >= EDITS_HEADER) {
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
	specimen_try(choice);
	assert(size > 0 || g_specimen.error.code != -EILSEQ);
	return 0;
}
