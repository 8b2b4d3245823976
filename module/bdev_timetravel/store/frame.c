/* SPDX-License-Identifier: BSD-3-Clause */

#include "store/frame.h"

#define MAGIC "TTFRAME\n"

void
tt_frame_seal(void *frame, const struct tt_superblock *super, const struct tt_frame_header *header)
{
	struct tt_encoder out = tt_encoder(frame, TT_FRAME_HEADER_SIZE);

	out.next += TT_SEAL_SIZE;
	tt_put(&out, header->size, 4);
	tt_put_bytes(&out, &super->uuid, sizeof(super->uuid));
	tt_put(&out, header->load, 8);
	tt_put(&out, header->position, 8);
	tt_put(&out, header->flushed, 8);
	memset((uint8_t *)frame + header->size, 0,
	       tt_frame_blocks(header) * TT_BLOCK_SIZE - header->size);
	tt_seal(frame, MAGIC, header->size);
}

bool
tt_frame_parse(const void *frame, const struct tt_superblock *super, uint64_t position,
	       struct tt_frame_header *header)
{
	struct tt_decoder in = tt_decoder(frame, TT_FRAME_HEADER_SIZE);
	struct spdk_uuid uuid;

	in.next += TT_SEAL_SIZE;
	header->size = tt_get(&in, 4);
	tt_get_bytes(&in, &uuid, sizeof(uuid));
	header->load = tt_get(&in, 8);
	header->position = tt_get(&in, 8);
	header->flushed = tt_get(&in, 8);
	if (memcmp(&uuid, &super->uuid, sizeof(uuid)) != 0) {
		*header = (struct tt_frame_header){0};
	}
	return header->position == position && header->flushed <= position &&
	       (position < super->load_start ? header->load < super->load :
					       header->load == super->load) &&
	       header->size >= TT_FRAME_HEADER_SIZE && header->size <= TT_FRAME_SIZE &&
	       tt_is_sealed(frame, MAGIC, header->size);
}
