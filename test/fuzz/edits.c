/* SPDX-License-Identifier: BSD-3-Clause */

#include "edits.h"

/* One bad record refuses the load, so more edits would reach less. */
#define MAX_EDITS 3U

void
records_add(struct records *records, struct tt_decoder in, uint32_t format)
{
	struct tt_record record;

	while (tt_record_get(&in, &record, format)) {
		struct record *entry = &records->entries[records->count++];

		records->placement_size = record.placement_size;
		entry->type = record.type;
		entry->page_count = record.page_count;
		entry->size = record.body.end - record.placements;
		assert(records->count < MAX_RECORDS && entry->size <= MAX_RECORD_SIZE);
		memcpy(entry->bytes, record.placements, entry->size);
	}
}

void
bytes_edit(uint8_t *bytes, size_t size, struct tt_decoder *input)
{
	size_t offset = tt_get(input, 2), kind = tt_get(input, 1);
	uint8_t value = tt_get(input, 1);

	if (size == 0) {
		return;
	}
	offset %= size;
	switch (kind % 4) {
	case 0:
		bytes[offset] = value;
		break;
	case 1:
		bytes[offset] += value % 8 - 4;
		break;
	default:
		memset(bytes + offset, kind % 2 == 0 ? 0 : UINT8_MAX,
		       spdk_min(value % 8 + 1U, size - offset));
	}
}

static void
edit_one(struct records *records, struct tt_decoder *input)
{
	uint32_t kind = tt_get(input, 1) % 12, index = tt_get(input, 2) % records->count;
	struct record *entry = &records->entries[index];
	struct record old = *entry;

	switch (kind) {
	case 0:
		memmove(entry, entry + 1, (--records->count - index) * sizeof(*entry));
		break;
	case 1:
		if (records->count < MAX_RECORDS) {
			old = records->entries[tt_get(input, 2) % records->count];
			memmove(entry + 1, entry, (records->count++ - index) * sizeof(*entry));
			*entry = old;
		}
		break;
	case 2:
		index = tt_get(input, 2) % records->count;
		*entry = records->entries[index];
		records->entries[index] = old;
		break;
	case 3:
		entry->type = tt_get(input, 1) % 80;
		break;
	case 4:
		entry->size += tt_get(input, 1) % 32 - 16;
		entry->size = spdk_min(entry->size, MAX_RECORD_SIZE);
		entry->page_count =
			spdk_min(entry->page_count, entry->size / records->placement_size);
		memset(entry->bytes + old.size, 0, tt_sub_or_zero(entry->size, old.size));
		break;
	case 5:
		entry->page_count = tt_get(input, 1) % (entry->size / records->placement_size + 1);
		break;
	default:
		bytes_edit(entry->bytes, entry->size, input);
	}
}

void
records_edit(struct records *records, struct tt_decoder *input)
{
	for (uint32_t i = 0; i < MAX_EDITS && tt_decoder_left(input) > 0; i++) {
		edit_one(records, input);
	}
}

void
records_put(const struct records *records, uint32_t *next, struct tt_encoder *out)
{
	for (; *next < records->count &&
	       TT_RECORD_HEADER_SIZE + records->entries[*next].size <= tt_encoder_room(out);
	     ++*next) {
		const struct record *entry = &records->entries[*next];

		tt_record_put_header(out, entry->type, entry->page_count,
				     entry->size - entry->page_count * records->placement_size);
		tt_put_bytes(out, entry->bytes, entry->size);
	}
}
