/* SPDX-License-Identifier: BSD-3-Clause */

#include "tt_sim/training.h"

int
tt_training_open(struct tt_training *training, const struct tt_engine *engine, const char *path,
		 struct tt_error *error)
{
	const struct tt_segments *segments = &engine->history.store.segments;
	uint64_t pages = (uint64_t)segments->end * segments->pages_each;
	char shown[TT_PRINTABLE_SIZE];

	if (tt_space_erases(&engine->space)) {
		return tt_fail(
			error, -EINVAL,
			"--samples needs sanitize=off, as a scrub moves the pages that it watches");
	}
	*training = (struct tt_training){.file = fopen(path, "w"), .engine = engine};
	if (training->file == NULL) {
		const char *reason = strerror(errno);

		return tt_fail(error, -EIO, "cannot write the samples to %s: %s",
			       tt_printable(shown, path), reason);
	}
	training->segments = tt_must_alloc(segments->end * sizeof(*training->segments));
	training->neighbours = tt_must_alloc(SPDK_CEIL_DIV(pages, 64) * sizeof(uint64_t));
	fputs("cleaned,leveled,written,invalid,later_invalid\n", training->file);
	return 0;
}

int
tt_training_close(struct tt_training *training, struct tt_error *error)
{
	bool failed = ferror(training->file) != 0;

	free(training->segments);
	free(training->neighbours);
	if (fclose(training->file) != 0 || failed) {
		return tt_fail(error, -EIO, "cannot write all the samples. Is the disk full?");
	}
	return 0;
}

static void
write_sample(struct tt_training *training, const struct tt_segment *segment)
{
	const struct tt_store *store = &training->engine->history.store;
	const struct tt_watched_segment *watched = &training->segments[segment->index];
	uint64_t at = tt_segment_start(&store->segments, segment),
		 end = at + store->segments.pages_each;
	uint32_t neighbours = 0, invalid = 0;

	for (; (at = tt_bit_next(training->neighbours, at, end)) < end; at++) {
		tt_bit_set(training->neighbours, at, false);
		neighbours++;
		invalid += segment->erases != watched->erases || !tt_bit(store->bitmaps.needed, at);
	}
	if (neighbours > 0) {
		fprintf(training->file, "%d,%d,%u,%u,%.3f\n", watched->features.holds_cleaned,
			watched->features.holds_leveled, watched->features.written,
			watched->features.invalid, (double)invalid / neighbours);
	}
}

static void
watch(struct tt_training *training, const struct tt_segment *segment)
{
	const struct tt_store *store = &training->engine->history.store;
	uint32_t unit_pages = training->engine->space.policy.values[TT_SCRUB_UNIT_PAGES];
	uint64_t at = tt_segment_start(&store->segments, segment),
		 end = at + store->segments.pages_each;

	training->segments[segment->index] = (struct tt_watched_segment){
		tt_features_of(&store->segments, segment), segment->erases};
	while ((at = tt_bit_next(store->bitmaps.unsafe, at, end)) < end) {
		struct tt_unit unit = tt_unit_of(store, at, unit_pages);

		for (at = unit.first; at < unit.end; at++) {
			tt_bit_set(training->neighbours, at, tt_bit(store->bitmaps.needed, at));
		}
	}
}

void
tt_training_note_request(struct tt_training *training)
{
	const struct tt_store *store = &training->engine->history.store;

	if (++training->requests % TT_SANITIZE_PERIOD != 0) {
		return;
	}
	for (uint32_t i = store->super.geometry.first_segment; i < store->segments.end; i++) {
		const struct tt_segment *segment = tt_segment(&store->segments, i);

		write_sample(training, segment);
		if (segment->state != TT_SEGMENT_CHECKPOINT) {
			watch(training, segment);
		}
	}
}
