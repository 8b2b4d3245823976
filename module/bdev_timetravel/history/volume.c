/* SPDX-License-Identifier: BSD-3-Clause */

#include "history/history.h"

int
tt_name_check(const char *parameter, const char *name, struct tt_error *error)
{
	char shown[TT_PRINTABLE_SIZE];

	tt_printable(shown, name);
	if (name[0] == '\0' || strlen(name) >= TT_NAME_SIZE || strcmp(shown, name) != 0) {
		return tt_fail(error, -EINVAL,
			       "%s '%s' must have 1 to %u bytes, and no control characters",
			       parameter, shown, TT_NAME_SIZE - 1);
	}
	return 0;
}

int
tt_volume_check(const struct tt_volume_info *info, uint32_t page_size, struct tt_error *error)
{
	if (info->block_size != 512 && info->block_size != 4096) {
		return tt_fail(error, -EINVAL, "block_size %u is not 512 or 4096",
			       info->block_size);
	}
	if (info->size == 0 || info->size % page_size != 0 ||
	    info->size / page_size > TT_MAX_PAGES) {
		return tt_fail(error, -EINVAL, "size_mib %" PRIu64 " is not between 1 and %" PRIu64,
			       info->size / TT_MIB, TT_MAX_PAGES * page_size / TT_MIB);
	}
	return tt_name_check("name", info->name, error);
}

int
tt_volume_check_range(const struct tt_volume *volume, uint64_t lba, uint64_t count,
		      struct tt_error *error)
{
	uint64_t blocks = volume->size / volume->block_size;

	if (count == 0) {
		return tt_fail(error, -EINVAL, "count 0 is an empty range. Give 1 or more blocks");
	}
	if (lba >= blocks || count > blocks - lba) {
		return tt_fail(error, -EINVAL,
			       "lba %" PRIu64 " with count %" PRIu64
			       " is past the end of %s, which "
			       "has %" PRIu64 " blocks of %u bytes. Keep lba + count within that",
			       lba, count, volume->name, blocks, volume->block_size);
	}
	return 0;
}

struct tt_volume *
tt_volume_add(struct tt_history *history, uint32_t id, const struct tt_volume_info *info,
	      struct tt_point created)
{
	struct tt_volume *volume = tt_must_alloc(sizeof(*volume));

	volume->history = history;
	volume->id = id;
	memcpy(volume->name, info->name, sizeof(volume->name));
	volume->uuid = info->uuid;
	volume->block_size = info->block_size;
	volume->size = info->size;
	volume->created = created;
	tt_table_init(&volume->pages, sizeof(struct tt_page), TT_MAX_PAGES);
	tt_table_init(&volume->signpost_roots, sizeof(uint32_t), TT_MAX_PAGES / TT_SIGNPOST_GROUP);
	tt_changes_init(&volume->changes);

	history->volume_by_id[id] = volume;
	TAILQ_INSERT_TAIL(&history->volumes, volume, link);
	history->volume_count++;
	return volume;
}

bool
tt_volume_shrink(struct tt_volume *volume, uint32_t *budget)
{
	uint64_t before = volume->pages.bytes + volume->signpost_roots.bytes;
	bool empty = tt_table_shrink(&volume->pages, budget) &&
		     tt_table_shrink(&volume->signpost_roots, budget) &&
		     tt_table_shrink(&volume->changes.entries, budget);

	volume->history->page_table_bytes -=
		before - volume->pages.bytes - volume->signpost_roots.bytes;
	return empty;
}

void
tt_volume_free(struct tt_volume *volume)
{
	struct tt_history *history = volume->history;

	history->volume_by_id[volume->id] = NULL;
	TAILQ_REMOVE(&history->volumes, volume, link);
	history->volume_count--;
	tt_table_fini(&volume->pages);
	tt_table_fini(&volume->signpost_roots);
	tt_changes_fini(&volume->changes);
	free(volume->pins.entries);
	free(volume);
}

uint64_t
tt_volume_pages(const struct tt_volume *volume)
{
	return volume->size >> volume->history->page_shift;
}

void *
tt_volume_ensure(struct tt_volume *volume, struct tt_table *table, uint64_t index)
{
	uint64_t before = table->bytes;
	void *entry = tt_table_ensure(table, index);

	volume->history->page_table_bytes += table->bytes - before;
	return entry;
}

void
tt_volume_change(struct tt_volume *volume, const struct tt_change *change, uint32_t content)
{
	assert(change->count == 1);
	tt_versions_append(volume, change->page, tt_stamp(change), content);
	volume->history->change_count += tt_changes_add(&volume->changes, change);
}

void
tt_volume_unpin(struct tt_volume *volume, uint32_t index)
{
	/* A pin inside the window has kept nothing yet. A pass that has begun must be repeated. */
	if (volume->pins.entries[index].point.seq < volume->history->horizon.seq) {
		volume->sweeps = volume->sweep_page == 0 ? 1 : 2;
	}
	tt_pins_remove(&volume->pins, index);
	volume->history->pin_count--;
}
