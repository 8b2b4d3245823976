/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Makes up what a guest writes, since traces hold no contents. A block is random text of 6 bits a
 * byte: LZF cannot shrink it, yet it does not look encrypted. An overwrite changes one stretch of
 * it, so long that LZF of the XOR of the two versions takes the stated share of the block.
 */

#ifndef TT_SIM_PAYLOADS_H
#define TT_SIM_PAYLOADS_H

#include "util/random.h"

/* Entropy is in thousandths of 8 bits a byte. */
#define TT_MAX_ENTROPY 1000U
#define TT_NO_ENTROPY UINT16_MAX

struct tt_payloads {
	struct tt_random random;
	uint64_t size;
	/* What the volume holds now, and the entropy that each block was made with. */
	uint8_t *volume;
	uint16_t *entropies;
	/* The bytes that an overwrite of a whole block changes. */
	uint32_t stretch;
	/* For each entropy: how many byte values beside 0 occur, each once in 256 bytes. */
	uint8_t symbols[TT_MAX_ENTROPY + 1];

	/* A sample of the overwrites of whole blocks is compressed, to show what was achieved. */
	uint64_t overwrites;
	uint64_t sampled_bytes;
	uint64_t sampled_delta_bytes;
};

void tt_payloads_init(struct tt_payloads *payloads, uint64_t size, double delta_ratio);
void tt_payloads_fini(struct tt_payloads *payloads);

/* Returns the range's new contents, which last until the next call. */
const void *tt_payloads_write(struct tt_payloads *payloads, uint64_t offset, uint64_t length,
			      uint16_t entropy);

void tt_payloads_trim(struct tt_payloads *payloads, uint64_t offset, uint64_t length);

#endif
