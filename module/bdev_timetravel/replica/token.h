/* SPDX-License-Identifier: BSD-3-Clause */

/* A *token* says where a destination stands, so that a stream can go on from there. */

#ifndef TT_REPLICA_TOKEN_H
#define TT_REPLICA_TOKEN_H

#include "index/replica.h"
#include "index/volume_info.h"

#define TT_TOKEN_PREFIX "resume:"
#define TT_TOKEN_TEXT_SIZE 12288U

/* For one volume. The members mean what a replica's do. */
struct tt_bookmark {
	/* Stands for the source's UUID; or for the destination's own, if that was once the source.
	 */
	uint64_t key;
	uint64_t is_former_source;
	uint64_t position;
	uint64_t as_of;
	struct tt_epoch epoch;
	uint64_t notes;
	uint64_t noted_seq;
	uint64_t least_reference;
	uint64_t pending_seq;
	uint64_t pending_offset;
};

struct tt_token {
	uint32_t count;
	struct tt_bookmark bookmarks[TT_MAX_GROUP_VOLUMES];
};

uint32_t tt_bookmark_key(const struct spdk_uuid *uuid);
/* NULL if it has none for that volume. */
const struct tt_bookmark *tt_token_find(const struct tt_token *token, const struct spdk_uuid *uuid);
/* Adds what it says of a replica, if that has anything to go on from. */
void tt_token_add(struct tt_token *token, const struct tt_replica *replica,
		  const struct spdk_uuid *uuid);

const char *tt_token_text(char text[TT_TOKEN_TEXT_SIZE], const struct tt_token *token);
int tt_token_parse(struct tt_token *token, const char *text, struct tt_error *error);

#endif
