/* SPDX-License-Identifier: BSD-3-Clause */

/* Any text is a point that the specimen keeps, or is refused with a reason. */

#include "specimen.h"

static void
check_round_trip(int64_t wall)
{
	char text[TT_TIME_TEXT_SIZE];
	struct tt_error error;
	struct tt_when again;

	/* Years before 1000 and after 9999 do not print with four digits. */
	if (tt_when_parse(&again, "at", tt_format_time(text, wall), &error) == 0) {
		assert(again.kind == TT_WHEN_WALL && again.value == wall);
	}
}

static int
resolve(const struct tt_volume *volume, const struct tt_when *when, unsigned int reach,
	struct tt_point *point, struct tt_error *error)
{
	int rc;

	while ((rc = tt_point_resolve(volume, when, reach, point, error)) == -EINPROGRESS) {
		tt_sim_step(&g_specimen);
	}
	return rc;
}

static void
check_resolves(const struct tt_volume *volume, const struct tt_when *when)
{
	struct tt_error error = {0};
	struct tt_point point;
	uint64_t time;

	if (resolve(volume, when, TT_OR_PINNED, &point, &error) == 0) {
		assert(point.seq <= volume->history->seq && tt_volume_keeps(volume, point.seq));
	} else {
		assert(strstr(error.message, when->label) != NULL);
	}
	resolve(volume, when, TT_OR_CREATION | TT_OR_GUARDED, &point, &error);
	tt_when_time(volume, when, &time, &error);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size);
	struct tt_error error;
	struct tt_when when;

	if (g_specimen.history == NULL) {
		specimen_restore(TT_FORMAT_VERSION);
		/* A day of downtime, so that times fall before, in and between its runs. */
		g_specimen.wall_offset += 86400 * TT_SEC;
		tt_sim_load(&g_specimen);
		assert(g_specimen.history != NULL);
	}
	if (tt_when_parse(&when, "at", text, &error) != 0) {
		assert(strstr(error.message, "is not a point") != NULL);
	} else {
		check_resolves(TAILQ_FIRST(&g_specimen.history->volumes), &when);
		if (when.kind == TT_WHEN_WALL) {
			check_round_trip(when.value);
		}
	}
	free(text);
	return 0;
}
