/* SPDX-License-Identifier: BSD-3-Clause */

#include "store/geometry.h"

#include "store/frame.h"

#define MIN_SEGMENT_SIZE (256 * TT_KIB)
#define LARGE_SEGMENT_SIZE (16 * TT_MIB)
/* Segments grow past that only to keep their number, and so their memory, down. */
#define MANY_SEGMENTS (UINT64_C(1) << 22)
#define MAX_SEGMENT_SIZE (256 * TT_MIB)
#define MAX_BASE_SIZE (UINT64_C(1) << 52)
#define MIN_SEGMENT_PAGES 16U
#define WANTED_SEGMENTS 8192U
/* Open segments cannot be cleaned, so they must stay a small share of all. */
#define SEGMENTS_PER_CHANNEL 16U

/* A lone write takes a whole block of it, and each quarter that is written costs a checkpoint. */
#define JOURNAL_SHARE 32U
#define MAX_JOURNAL_SIZE (16384 * TT_MIB)
#define MIN_JOURNAL_BLOCKS (16 * TT_FRAME_BLOCKS)

static bool
is_page_size(uint32_t size)
{
	return spdk_u32_is_pow2(size) && size >= TT_MIN_PAGE_SIZE && size <= TT_MAX_PAGE_SIZE;
}

int
tt_geometry_plan(struct tt_geometry *geometry, uint64_t base_size, uint32_t page_size,
		 uint32_t channels, struct tt_error *error)
{
	uint64_t segment_size, journal_size, most_channels;

	if (!is_page_size(page_size)) {
		return tt_fail(error, -EINVAL,
			       "page_size %u is not one of 4096, 8192, 16384, 32768 and 65536",
			       page_size);
	}
	if (base_size < TT_MIN_BASE_SIZE) {
		return tt_fail(error, -EINVAL,
			       "it is too small: it has %" PRIu64 " MiB, and a store needs 256 MiB "
			       "or more",
			       base_size / TT_MIB);
	}
	if (base_size > MAX_BASE_SIZE) {
		return tt_fail(
			error, -EINVAL,
			"it is too large: a store takes at most 4 PiB. Choose a part of the device");
	}

	segment_size = spdk_align64pow2(base_size / WANTED_SEGMENTS);
	segment_size = spdk_min(spdk_max(segment_size, MIN_SEGMENT_SIZE), LARGE_SEGMENT_SIZE);
	segment_size = spdk_max(segment_size, spdk_min(spdk_align64pow2(base_size / MANY_SEGMENTS),
						       MAX_SEGMENT_SIZE));
	segment_size = spdk_max(segment_size, (uint64_t)MIN_SEGMENT_PAGES * page_size);
	journal_size = spdk_min(base_size / JOURNAL_SHARE, MAX_JOURNAL_SIZE);

	*geometry = (struct tt_geometry){
		.page_size = page_size,
		.segment_size = segment_size,
		.channels = channels,
		.first_segment = SPDK_CEIL_DIV(TT_LABEL_SIZE + journal_size, segment_size),
		.end_segment = base_size / segment_size,
		.journal_offset = TT_LABEL_SIZE,
		.journal_blocks = journal_size / TT_BLOCK_SIZE,
	};

	most_channels = (geometry->end_segment - geometry->first_segment) / SEGMENTS_PER_CHANNEL;
	most_channels = spdk_min(most_channels, TT_MAX_CHANNELS);
	if (channels == 0 || channels > most_channels) {
		return tt_fail(error, -EINVAL, "channels %u is not between 1 and %" PRIu64,
			       channels, most_channels);
	}
	assert(tt_geometry_is_valid(geometry));
	return 0;
}

bool
tt_geometry_is_valid(const struct tt_geometry *geometry)
{
	uint64_t data_offset = (uint64_t)geometry->first_segment * geometry->segment_size;

	return is_page_size(geometry->page_size) && spdk_u32_is_pow2(geometry->segment_size) &&
	       geometry->segment_size >= spdk_max(geometry->page_size, 8 * TT_BLOCK_SIZE) &&
	       geometry->segment_size <= MAX_SEGMENT_SIZE && geometry->channels >= 1 &&
	       geometry->channels <= TT_MAX_CHANNELS &&
	       geometry->first_segment < geometry->end_segment &&
	       tt_geometry_size(geometry) / geometry->page_size <=
		       tt_geometry_max_pages(geometry) &&
	       geometry->journal_blocks >= MIN_JOURNAL_BLOCKS &&
	       geometry->journal_offset >= TT_LABEL_SIZE &&
	       geometry->journal_offset % TT_BLOCK_SIZE == 0 &&
	       (uint64_t)geometry->journal_blocks * TT_BLOCK_SIZE <=
		       tt_sub_or_zero(data_offset, geometry->journal_offset);
}
