/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Edits a pack of either format, and corrects its CRC in the recipes. Every version must then read
 * exactly, or fail.
 */

#include "edits.h"
#include "specimen.h"

#include "store/pack.h"

#define MAX_SAMPLES 64U

static struct sample {
	struct tt_recipe recipe;
	uint8_t bytes[SPECIMEN_PAGE];
} g_samples[MAX_SAMPLES];
static uint32_t g_sample_count;
static uint32_t g_format;
static struct tt_unpacker g_unpacker;
static int g_status;

static void
fetched(struct tt_fetch *fetch, int status)
{
	g_status = status;
}

static int
fetch_version(const struct tt_recipe *recipe, void *buffer)
{
	struct tt_store *store = &g_specimen.history->store;
	struct tt_fetch fetch = {.store = store, .done = fetched, .unpacker = &g_unpacker};
	bool is_known = tt_fetch_add_recipe(&fetch, recipe, buffer);

	assert(is_known);
	g_status = -EINPROGRESS;
	tt_fetch_start(&fetch, &g_specimen.disk.media);
	return tt_sim_await(&g_specimen, &g_status, TT_SEC);
}

static void
take_sample(struct tt_volume *volume, uint64_t page, const struct tt_version *version)
{
	struct sample *sample = &g_samples[g_sample_count++];
	int rc;

	assert(g_sample_count < MAX_SAMPLES);
	while ((rc = tt_content_recipe(&version->content, &sample->recipe)) == -EINPROGRESS) {
		tt_sim_step(&g_specimen);
	}
	assert(rc == 0);
	rc = specimen_read(volume, page, version->seq, sample->bytes);
	assert(rc == 0);
}

static void
take_samples(struct tt_volume *volume)
{
	for (struct tt_cursor cursor = {.volume = volume}; cursor.page < SPECIMEN_PAGES;) {
		struct tt_version version;
		int rc = tt_cursor_next_version(&cursor, &version);

		assert(rc == 0 || rc == -EINPROGRESS);
		if (rc == 0 && version.seq != 0 &&
		    (version.content.form == TT_PACKED || version.content.form == TT_LEGACY)) {
			take_sample(volume, cursor.page, &version);
		}
		tt_sim_step(&g_specimen);
	}
	assert(g_sample_count > 0);
}

/* The store stays loaded until an input wants the other. */
static void
load(uint32_t format)
{
	int rc;

	if (g_format != 0) {
		tt_unpacker_fini(&g_unpacker, &g_specimen.history->store);
	}
	g_format = format;
	g_sample_count = 0;
	specimen_restore(format);
	g_specimen.mode = TT_LOAD_READ_ONLY;
	rc = tt_sim_load(&g_specimen);
	assert(rc == 0);
	rc = tt_unpacker_init(&g_unpacker, &g_specimen.history->store, 1);
	assert(rc == 0);
	take_samples(TAILQ_FIRST(&g_specimen.history->volumes));
}

/* The input itself as a pack, where the sanitizer sees a read past its end. */
static void
decode_input(const uint8_t *data, size_t size)
{
	static uint8_t page[SPECIMEN_PAGE], scratch[SPECIMEN_PAGE];
	struct tt_slot_ref ref = {.is_format1 = g_format == 1};
	struct tt_slot slot;

	for (; tt_slot_find(data, size, &ref, &slot); ref.slot++) {
		tt_slot_decode(&slot, page, scratch, SPECIMEN_PAGE);
	}
}

static void
check_sample(const struct sample *sample, uint64_t pack, bool is_edited)
{
	struct tt_recipe recipe = sample->recipe;
	uint8_t bytes[SPECIMEN_PAGE];
	int rc;

	for (uint32_t i = 0; i < recipe.slot_count; i++) {
		if (recipe.slots[i].pack == pack) {
			recipe.slots[i].pack_crc = tt_crc(specimen_content(pack), SPECIMEN_PAGE);
		}
	}
	rc = fetch_version(&recipe, bytes);
	assert(rc == 0 ? memcmp(bytes, sample->bytes, SPECIMEN_PAGE) == 0 :
			 rc == -EIO && is_edited);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct tt_decoder input = tt_decoder(data, size);
	uint8_t choice = tt_get(&input, 1), saved[SPECIMEN_PAGE], *pack;
	uint32_t format = choice % 4 == 3 ? 1 : TT_FORMAT_VERSION;
	size_t used = SPECIMEN_PAGE;
	uint64_t id;

	if (format != g_format) {
		load(format);
	}
	decode_input(data, size);
	id = g_samples[choice / 4 % g_sample_count].recipe.slots[0].pack;
	pack = specimen_content(id);
	memcpy(saved, pack, SPECIMEN_PAGE);
	while (pack[used - 1] == 0) {
		used--;
	}
	while (tt_decoder_left(&input) > 0) {
		bytes_edit(pack, used, &input);
	}
	for (uint32_t i = 0; i < g_sample_count; i++) {
		check_sample(&g_samples[i], id, size > 1);
	}
	memcpy(pack, saved, SPECIMEN_PAGE);
	return 0;
}
