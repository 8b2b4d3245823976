/* SPDX-License-Identifier: BSD-3-Clause */

#include "tt_sim/payloads.h"

#include "store/geometry.h"

#include <lzf.h>

/* Never written, or trimmed. It is far from every entropy. */
#define BLANK (TT_NO_ENTROPY / 2)
/* A write this random is encrypted or compressed, and has nothing in common with the last one. */
#define RANDOM_ENTROPY 950
/* A write whose entropy is further than this from the last one's is other data, not an edit. */
#define SIMILAR_ENTROPY 30
#define SAMPLE_PERIOD 64U
#define CALIBRATION_ROUNDS 16U

static void
make_up(struct tt_payloads *payloads, uint8_t *data, size_t length, uint16_t entropy)
{
	uint64_t noise[TT_BLOCK_SIZE / sizeof(uint64_t)];
	uint64_t mask = entropy == TT_NO_ENTROPY ? UINT64_C(0x3f3f3f3f3f3f3f3f) : UINT64_MAX;
	uint64_t first = entropy == TT_NO_ENTROPY ? UINT64_C(0x3030303030303030) : 0;
	uint8_t symbols;

	for (size_t i = 0; i < SPDK_CEIL_DIV(length, sizeof(*noise)); i++) {
		noise[i] = (tt_random(&payloads->random) & mask) + first;
	}
	memcpy(data, noise, length);
	if (entropy == TT_NO_ENTROPY) {
		return;
	}
	symbols = payloads->symbols[entropy];
	for (size_t i = 0; i < length; i++) {
		data[i] &= -(data[i] <= symbols);
	}
}

static void
edit(struct tt_payloads *payloads, uint8_t *data, size_t length, uint16_t entropy)
{
	size_t stretch = SPDK_CEIL_DIV(payloads->stretch * length, TT_BLOCK_SIZE);

	make_up(payloads, data + tt_random_between(&payloads->random, 0, length - stretch), stretch,
		entropy);
}

/* The size of LZF of the XOR, or of the block if that is no gain. Destroys the older version. */
static uint32_t
delta_size(uint8_t *older, const uint8_t *newer)
{
	uint8_t packed[TT_BLOCK_SIZE];
	uint32_t size;

	for (size_t i = 0; i < TT_BLOCK_SIZE; i++) {
		older[i] ^= newer[i];
	}
	size = lzf_compress(older, TT_BLOCK_SIZE, packed, sizeof(packed));
	return size == 0 ? TT_BLOCK_SIZE : size;
}

static double
try_stretch(struct tt_payloads *payloads)
{
	uint8_t older[TT_BLOCK_SIZE], newer[TT_BLOCK_SIZE];
	uint32_t total = 0;

	for (uint32_t i = 0; i < CALIBRATION_ROUNDS; i++) {
		make_up(payloads, newer, TT_BLOCK_SIZE, TT_NO_ENTROPY);
		memcpy(older, newer, TT_BLOCK_SIZE);
		edit(payloads, newer, TT_BLOCK_SIZE, TT_NO_ENTROPY);
		total += delta_size(older, newer);
	}
	return (double)total / CALIBRATION_ROUNDS / TT_BLOCK_SIZE;
}

static void
calibrate_stretch(struct tt_payloads *payloads, double delta_ratio)
{
	uint32_t least = 1, most = TT_BLOCK_SIZE;

	while (least < most) {
		payloads->stretch = (least + most) / 2;
		if (try_stretch(payloads) < delta_ratio) {
			least = payloads->stretch + 1;
		} else {
			most = payloads->stretch;
		}
	}
	payloads->stretch = delta_ratio < 1 ? least : TT_BLOCK_SIZE;
}

static double
entropy_of(uint32_t symbols)
{
	double zeros = (256.0 - symbols) / 256;

	return (symbols / 256.0 - zeros * log2(zeros) / 8) * TT_MAX_ENTROPY;
}

void
tt_payloads_init(struct tt_payloads *payloads, uint64_t size, double delta_ratio)
{
	uint32_t symbols = 0;

	*payloads = (struct tt_payloads){
		.size = size,
		.volume = tt_must_map(size),
		.entropies = tt_must_alloc(size / TT_BLOCK_SIZE * sizeof(uint16_t)),
	};
	for (uint64_t block = 0; block < size / TT_BLOCK_SIZE; block++) {
		payloads->entropies[block] = BLANK;
	}
	for (uint32_t entropy = 0; entropy <= TT_MAX_ENTROPY; entropy++) {
		while (symbols < UINT8_MAX && entropy_of(symbols) < entropy) {
			symbols++;
		}
		payloads->symbols[entropy] = symbols;
	}
	calibrate_stretch(payloads, delta_ratio);
}

void
tt_payloads_fini(struct tt_payloads *payloads)
{
	munmap(payloads->volume, payloads->size);
	free(payloads->entropies);
}

static bool
is_edit(int before, int entropy)
{
	return abs(before - entropy) <= SIMILAR_ENTROPY &&
	       (entropy == TT_NO_ENTROPY || entropy < RANDOM_ENTROPY);
}

static void
write_in_block(struct tt_payloads *payloads, uint64_t offset, size_t length, uint16_t entropy)
{
	uint16_t *before = &payloads->entropies[offset / TT_BLOCK_SIZE];
	uint8_t *data = payloads->volume + offset, older[TT_BLOCK_SIZE];
	bool sampled = length == TT_BLOCK_SIZE && *before != BLANK &&
		       payloads->overwrites++ % SAMPLE_PERIOD == 0;

	if (sampled) {
		memcpy(older, data, TT_BLOCK_SIZE);
	}
	if (is_edit(*before, entropy)) {
		edit(payloads, data, length, entropy);
	} else {
		make_up(payloads, data, length, entropy);
		*before = entropy;
	}
	if (sampled) {
		payloads->sampled_bytes += TT_BLOCK_SIZE;
		payloads->sampled_delta_bytes += delta_size(older, data);
	}
}

const void *
tt_payloads_write(struct tt_payloads *payloads, uint64_t offset, uint64_t length, uint16_t entropy)
{
	for (uint64_t at = offset, part; at < offset + length; at += part) {
		part = spdk_min(offset + length - at, TT_BLOCK_SIZE - at % TT_BLOCK_SIZE);
		write_in_block(payloads, at, part, entropy);
	}
	return payloads->volume + offset;
}

void
tt_payloads_trim(struct tt_payloads *payloads, uint64_t offset, uint64_t length)
{
	memset(payloads->volume + offset, 0, length);
	for (uint64_t block = SPDK_CEIL_DIV(offset, TT_BLOCK_SIZE);
	     block < (offset + length) / TT_BLOCK_SIZE; block++) {
		payloads->entropies[block] = BLANK;
	}
}
