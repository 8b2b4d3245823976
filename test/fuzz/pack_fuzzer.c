/* SPDX-License-Identifier: BSD-3-Clause */

/* Edits a pack, and corrects its CRC. Every version must then read exactly, or fail. */

#include "edits.h"
#include "specimen.h"

#include "store/pack.h"

#include <sanitizer/lsan_interface.h>

#define MAX_SAMPLES 64U

static struct sample {
	uint64_t page;
	uint64_t seq;
	uint8_t bytes[SPECIMEN_PAGE];
} g_samples[MAX_SAMPLES];
static uint32_t g_sample_count;
static uint32_t g_packs[MAX_SAMPLES];

static void
take_samples(struct tt_volume *volume, uint64_t page)
{
	const struct tt_contents *contents = &g_specimen.history->store.contents;

	for (uint32_t id = tt_versions_oldest(volume, page); id != 0;
	     id = tt_versions_next(volume, page, id)) {
		const struct tt_version *version = tt_version(g_specimen.history, id);
		struct sample *sample = &g_samples[g_sample_count];

		if (tt_content_has_data(version->content) &&
		    tt_refcounts(contents, version->content).form == TT_PACKED) {
			int rc =
				specimen_read(volume, page, tt_version_seq(version), sample->bytes);

			assert(rc == 0 && g_sample_count + 1 < MAX_SAMPLES);
			sample->page = page;
			sample->seq = tt_version_seq(version);
			g_packs[g_sample_count++] = tt_content(contents, version->content)->pack;
		}
	}
}

static void
set_up(void)
{
	int rc;

	specimen_restore();
	g_specimen.mode = TT_LOAD_READ_ONLY;
	rc = tt_sim_load(&g_specimen);
	assert(rc == 0);
	for (uint64_t page = 0; page < SPECIMEN_PAGES; page++) {
		take_samples(TAILQ_FIRST(&g_specimen.history->volumes), page);
	}
	assert(g_sample_count > 0);
}

/* The input itself as a pack, where the sanitizer sees a read past its end. */
static void
decode_input(const uint8_t *data, size_t size)
{
	static uint8_t page[SPECIMEN_PAGE], scratch[SPECIMEN_PAGE];
	struct tt_decoder in = tt_decoder(data, size);
	struct tt_slot slot;

	while (tt_slot_get(&in, &slot)) {
		tt_slot_decode(&slot, page, scratch, SPECIMEN_PAGE);
	}
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	uint8_t saved[SPECIMEN_PAGE], bytes[SPECIMEN_PAGE], *pack;
	struct tt_decoder input = tt_decoder(data, size);
	struct tt_content *entry;
	size_t used = SPECIMEN_PAGE;

	if (g_sample_count == 0) {
		/* The store stays loaded, and the leak checker cannot see into its mapped tables.
		 */
		__lsan_disable();
		set_up();
		__lsan_enable();
	}
	decode_input(data, size);
	entry = tt_content(&g_specimen.history->store.contents,
			   g_packs[tt_get(&input, 1) % g_sample_count]);
	pack = g_specimen.disk.visible + (size_t)entry->location * SPECIMEN_PAGE;
	memcpy(saved, pack, SPECIMEN_PAGE);
	while (pack[used - 1] == 0) {
		used--;
	}
	while (tt_decoder_left(&input) > 0) {
		bytes_edit(pack, used, &input);
	}
	entry->crc = tt_crc(pack, SPECIMEN_PAGE);
	for (uint32_t i = 0; i < g_sample_count; i++) {
		const struct sample *sample = &g_samples[i];
		int rc = specimen_read(TAILQ_FIRST(&g_specimen.history->volumes), sample->page,
				       sample->seq, bytes);

		assert(rc == 0 ? memcmp(bytes, sample->bytes, SPECIMEN_PAGE) == 0 :
				 rc == -EIO && size > 1);
	}
	memcpy(pack, saved, SPECIMEN_PAGE);
	entry->crc = tt_crc(pack, SPECIMEN_PAGE);
	return 0;
}
