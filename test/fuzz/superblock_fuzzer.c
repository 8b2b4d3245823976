/* SPDX-License-Identifier: BSD-3-Clause */

/* Edits the fields of both superblocks, and seals them again. */

#include "edits.h"
#include "specimen.h"

/* Beyond the last field of a closed store. */
#define FIELDS_SIZE 152U

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct tt_decoder input = tt_decoder(data, size);
	uint8_t choice = tt_get(&input, 1), *block;
	bool is_loaded;

	specimen_restore(choice % 8 < 6 ? TT_FORMAT_VERSION : 1);
	block = g_specimen.disk.visible;
	while (tt_decoder_left(&input) > 0) {
		bytes_edit(block + TT_SEAL_SIZE, FIELDS_SIZE, &input);
	}
	tt_seal(block, "TTSTORE\n", TT_BLOCK_SIZE);
	memcpy(block + TT_SUPERBLOCK_STRIDE, block, TT_BLOCK_SIZE);
	is_loaded = specimen_try(choice);
	assert(size > 1 || is_loaded);
	return 0;
}
